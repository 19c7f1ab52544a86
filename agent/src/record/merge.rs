//! Two runs that began from one record, as one record.

use std::collections::VecDeque;

use serde_json::Value;

use super::Record;
use crate::layer::{ERRORS_KEPT, PREDICTIONS_KEPT, keep_last};
use crate::{Memory, Skill};

/// The fields of parts that count something.
const COUNTS: [&str; 3] = ["cases", "settled", "upheld"];

impl Record {
    /// `saved`, with all that has changed from `loaded` to this.
    pub(super) fn onto(&self, saved: Option<&Self>, loaded: &Self) -> Self {
        let Some(saved) = saved.filter(|saved| *saved != loaded) else { return self.clone() };
        let mut merged = saved.clone();
        merged.cases = sum(saved.cases, loaded.cases, self.cases);
        merged.memory.add(&loaded.memory, &self.memory);
        for (world, own) in &self.real {
            let old = loaded.real.get(world).cloned().unwrap_or_default();
            let (acts, new) =
                (merged.real.entry(world.clone()).or_default(), sum(0, old.count, own.count));
            acts.count = acts.count.saturating_add(new);
            append(&mut acts.recent, &own.recent, new, PREDICTIONS_KEPT);
            let changed =
                own.last.iter().filter(|(tool, landed)| old.last.get(*tool) != Some(landed));
            acts.last.extend(changed.map(|(tool, landed)| (tool.clone(), *landed)));
        }
        for (name, own) in &self.parts {
            let part = merged.parts.entry(name.clone()).or_default();
            *part = merge(name, loaded.parts.get(name).unwrap_or(&Value::Null), own, part);
        }
        merged
    }
}

impl Memory {
    fn add(&mut self, old: &Self, own: &Self) {
        let new = Skill::default().plus(old.predictions, own.predictions);
        self.stage = self.stage.max(own.stage);
        self.predictions = self.predictions.plus(old.predictions, own.predictions);
        self.contradictions = sum(self.contradictions, old.contradictions, own.contradictions);
        append(&mut self.recent, &own.recent, new.tried, PREDICTIONS_KEPT);
        append(&mut self.errors, &own.errors, new.tried.saturating_sub(new.landed), ERRORS_KEPT);
        for (tool, own) in &own.skills {
            let skill = self.skills.entry(tool.clone()).or_default();
            *skill = skill.plus(old.skills.get(tool).copied().unwrap_or_default(), *own);
        }
        for (tool, own) in &own.effects {
            let effect = self.effects.entry(tool.clone()).or_insert_with(|| own.clone());
            effect.requires.retain(|fact| own.requires.contains(fact));
            effect.grants.extend(own.grants.iter().cloned());
        }
    }
}

impl Skill {
    fn plus(self, old: Self, own: Self) -> Self {
        Self {
            landed: sum(self.landed, old.landed, own.landed),
            tried: sum(self.tried, old.tried, own.tried),
        }
    }
}

/// `theirs`, and as many more as there are from `old` to `own`.
fn sum(theirs: u64, old: u64, own: u64) -> u64 {
    theirs.saturating_add(own.saturating_sub(old))
}

/// Adds the last `new` of `own`.
fn append<T: Clone>(all: &mut VecDeque<T>, own: &VecDeque<T>, new: u64, most: usize) {
    let old = (own.len() as u64).saturating_sub(new);
    own.iter().skip(old as usize).for_each(|item| keep_last(all, item.clone(), most));
}

/// Field by field. Where both have changed one that is no count, ours stands.
fn merge(name: &str, old: &Value, ours: &Value, theirs: &Value) -> Value {
    match (ours, theirs) {
        _ if theirs.is_null() || theirs == old => ours.clone(),
        _ if ours == old => theirs.clone(),
        (Value::Object(own), Value::Object(other)) => {
            let field =
                |key: &String| (key.clone(), merge(key, &old[key], &ours[key], &theirs[key]));
            own.keys().chain(other.keys()).map(field).filter(|(_, it)| !it.is_null()).collect()
        }
        _ => match ours.as_u64().zip(theirs.as_u64()).filter(|_| COUNTS.contains(&name)) {
            Some((own, other)) => sum(other, old.as_u64().unwrap_or_default(), own).into(),
            None => ours.clone(),
        },
    }
}

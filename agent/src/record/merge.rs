//! Two runs that began from one record, as one record.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::Record;
use crate::layer::{ERRORS_KEPT, PREDICTIONS_KEPT, keep_last};

impl Record {
    /// `saved`, with all that has changed from `loaded` to this.
    pub(super) fn onto(&self, saved: Option<&Self>, loaded: &Self) -> Self {
        let Some(saved) = saved.filter(|saved| *saved != loaded) else { return self.clone() };
        let merged = merge(&json!(loaded), &json!(self), &json!(saved));
        let mut merged: Self = serde_json::from_value(merged).unwrap_or_else(|_| self.clone());

        let (old, own, memory) = (&loaded.memory, &self.memory, &mut merged.memory);
        let acts = own.predictions.tried.saturating_sub(old.predictions.tried);
        let landed = own.predictions.landed.saturating_sub(old.predictions.landed);
        memory.stage = own.stage.max(saved.memory.stage);
        memory.recent = after(&saved.memory.recent, &own.recent, acts, PREDICTIONS_KEPT);
        let missed = acts.saturating_sub(landed);
        memory.errors = after(&saved.memory.errors, &own.errors, missed, ERRORS_KEPT);
        for (world, acts) in &mut merged.real {
            let [old, own, saved] =
                [loaded, self, saved].map(|it| it.real.get(world).cloned().unwrap_or_default());
            let new = own.count.saturating_sub(old.count);
            acts.recent = after(&saved.recent, &own.recent, new, PREDICTIONS_KEPT);
        }
        merged
    }
}

/// `theirs`, and then the last `new` of `ours`.
fn after<T: Clone>(theirs: &VecDeque<T>, ours: &VecDeque<T>, new: u64, most: usize) -> VecDeque<T> {
    let (mut all, old) = (theirs.clone(), (ours.len() as u64).saturating_sub(new));
    ours.iter().skip(old as usize).for_each(|item| keep_last(&mut all, item.clone(), most));
    all
}

/// Whole numbers are counts, and lists are sets. Where both have changed anything else, ours stands.
fn merge(base: &Value, ours: &Value, theirs: &Value) -> Value {
    match (ours, theirs) {
        _ if ours == base => theirs.clone(),
        (Value::Object(own), Value::Object(other)) => {
            let field = |key: &String| (key.clone(), merge(&base[key], &ours[key], &theirs[key]));
            own.keys().chain(other.keys()).map(field).filter(|(_, it)| !it.is_null()).collect()
        }
        (Value::Array(own), Value::Array(other)) if theirs != base => {
            let old = base.as_array().map_or(&[][..], Vec::as_slice);
            let new = own.iter().filter(|item| !old.contains(item) && !other.contains(item));
            other.iter().chain(new).cloned().collect()
        }
        _ => match (base.as_u64().unwrap_or_default(), ours.as_u64(), theirs.as_u64()) {
            (old, Some(own), Some(other)) => other.saturating_add(own).saturating_sub(old).into(),
            _ => ours.clone(),
        },
    }
}

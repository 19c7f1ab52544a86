use std::collections::BTreeMap;

use super::Extension;
use crate::{Act, Facts, Record, RecordError, Situation, Tool};

/// With no known way, it tries tools to learn what they do.
#[derive(Clone, Debug, Default)]
pub struct Explore {
    is_scaled: bool,
    /// By tool: how often it has run, and all that it has gained.
    seen: BTreeMap<String, (u32, Facts)>,
    /// Proposals since the last gain.
    fruitless: u32,
}

impl Explore {
    /// One whose patience grows with the number of tools, where the default's is the budget.
    pub fn scaled() -> Self {
        Self { is_scaled: true, ..Self::default() }
    }
}

impl Extension for Explore {
    fn start(&mut self, now: &mut Situation, _: &Record) -> Result<(), RecordError> {
        let effects = now.layer.memory.effects.iter();
        let learned = effects.map(|(id, effect)| (id.clone(), (0, effect.grants.clone())));
        (self.seen, self.fruitless) = (learned.collect(), 0);
        Ok(())
    }

    fn propose(&mut self, now: &Situation, offer: &[Tool]) -> Option<String> {
        let scaled = (now.freedom * offer.len() as f64).round_ties_even() as u32;
        if self.fruitless >= now.budget().max(if self.is_scaled { scaled } else { 0 }) {
            return None;
        }
        let is_spent = |tool: &Tool| {
            let seen = self.seen.get(&tool.id);
            seen.is_some_and(|(_, gains)| !gains.is_empty() && gains.is_subset(&now.facts))
        };
        let tries = |tool: &Tool| self.seen.get(&tool.id).map_or(0, |(tries, _)| *tries);
        let open = offer.iter().filter(|tool| tool.payload.is_none() && !is_spent(tool));
        let tool = open.min_by_key(|tool| (tries(tool), tool.is_release))?;
        self.fruitless += 1;
        Some(tool.id.clone())
    }

    fn observe(&mut self, _: &Situation, act: &Act) {
        let (tries, gains) = self.seen.entry(act.tool.id.clone()).or_default();
        *tries += 1;
        gains.extend(act.gained.iter().cloned());
        if !act.gained.is_empty() {
            self.fruitless = 0;
        }
    }
}

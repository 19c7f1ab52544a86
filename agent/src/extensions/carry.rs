use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Extension, Reader, Sleep};
use crate::{Act, Memory, Record, RecordError, Situation};

const ERRORS_CARRIED: usize = 4;
const SKILLS_SHOWN: usize = 8;
/// Cases without an act, after which an imperfect tool is worth another try.
const IDLE_CASES: u64 = 3;

/// The `record` extension. It carries skills, predictions, stage and errors from each case of a
/// creatura to its next, with or without a store, and shows them to the seat.
#[derive(Clone, Debug, Default)]
pub struct Carry {
    resamples: bool,
    carried: Option<Memory>,
    history: History,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct History {
    cases: u64,
    /// By tool: how many cases had ended once the last that used it had.
    used: BTreeMap<String, u64>,
}

impl Carry {
    /// One that also suggests imperfect tools that have lain idle, since they may have mended.
    pub fn resampling() -> Self {
        Self { resamples: true, ..Self::default() }
    }
}

impl Extension for Carry {
    fn start(&mut self, now: &mut Situation, record: &Record) -> Result<(), RecordError> {
        if record.cases > 0 {
            self.history = record.part("carry")?;
        } else if let Some(carried) = self.carried.clone() {
            let memory = &mut now.layer.memory;
            memory.stage = memory.stage.max(carried.stage);
            (memory.skills, memory.errors) = (carried.skills, carried.errors);
            (memory.predictions, memory.recent) = (carried.predictions, carried.recent);
            memory.contradictions = carried.contradictions;
        }
        Ok(())
    }

    fn notes(&self, now: &Situation, reader: &Reader<'_>) -> Vec<String> {
        let mut skills = Vec::from_iter(&now.layer.memory.skills);
        skills.sort_by_key(|(_, skill)| std::cmp::Reverse(skill.tried));
        let shown = skills.iter().take(if reader.shows_self { 0 } else { SKILLS_SHOWN });
        let shown =
            shown.map(|(id, it)| format!("{id} has landed {} times of {}", it.landed, it.tried));
        let History { cases, used } = &self.history;
        let is_idle = |id: &String| {
            used.get(id).is_some_and(|last| cases.saturating_sub(*last) >= IDLE_CASES)
        };
        let idle =
            skills.iter().filter(|(id, it)| self.resamples && it.landed < it.tried && is_idle(id));
        shown.chain(idle.map(|(id, _)| format!("{id} has lain idle, and may work now"))).collect()
    }

    fn observe(&mut self, _: &Situation, act: &Act) {
        self.history.used.insert(act.tool.id.clone(), self.history.cases.saturating_add(1));
    }

    fn sleep(&mut self, now: &Situation, _: &mut Sleep<'_>) {
        let carried = self.carried.insert(now.layer.memory.clone());
        carried.errors.drain(..carried.errors.len().saturating_sub(ERRORS_CARRIED));
        self.history.cases = self.history.cases.saturating_add(1);
    }

    fn save(&self, record: &mut Record) {
        record.set_part("carry", &self.history);
    }
}

//! Stress leaks upward from acts to the task, and buys freedom.

use super::{Pause, Regulator};
use crate::{Act, Gate, HandOff, Record, RecordError, Rules, Situation, Verdict};

/// How much of the other levels' stress reaches the one that decides.
const LEAK: f64 = 0.5;

/// The further it is from its goal, the more it may try. It forgives every tool when it is stuck.
#[derive(Clone, Debug, Default)]
pub struct Colony {
    has_missed: bool,
}

impl Regulator for Colony {
    fn name(&self) -> &str {
        "colony"
    }

    fn rules(&self) -> Option<Rules> {
        Some(Rules { gate: Gate::Open, ..Rules::default() })
    }

    fn start(&mut self, _: &Situation, _: &Record) -> Result<(), RecordError> {
        *self = Self::default();
        Ok(())
    }

    fn error(&mut self, Situation { task, facts, .. }: &Situation) -> f64 {
        let (cell, tissue) = (f64::from(self.has_missed), 1.0 - task.progress(facts));
        tissue.max(LEAK * cell.max(1.0 - task.contract(facts)))
    }

    fn routeless(&mut self, now: &mut Situation) -> Option<Pause> {
        now.layer.lift(now.tick).then(|| Pause::new("lifts the quarantine"))
    }

    fn observe(&mut self, _: &Situation, act: &Act) -> Option<HandOff> {
        self.has_missed = act.verdict != Verdict::Landed;
        (act.verdict == Verdict::Lied).then_some(HandOff::RepeatedEffectFailure)
    }
}

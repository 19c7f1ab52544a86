//! The self-model, with a contract to meet and an alarm for being stuck.

use super::{Brief, Regulator, SelfModel};
use crate::layer::{freedom_for, hybrid_error};
use crate::{Act, HandOff, Record, RecordError, Rules, Situation, Tool};

const FLAT_SAMPLES_MAX: u32 = 5;

/// Its stage caps its freedom, and it hands off once progress stops.
#[derive(Clone, Debug, Default)]
pub struct Hybrid {
    alarm: Alarm,
}

/// Counts samples of progress in a row that show no increase. The first counts as an increase.
#[derive(Clone, Debug, Default)]
pub(super) struct Alarm {
    last: Option<f64>,
    flat: u32,
}

impl Alarm {
    pub(super) fn sample(&mut self, now: &Situation) {
        let progress = now.task.progress(&now.facts);
        let is_flat = self.last.replace(progress).is_some_and(|last| progress <= last);
        self.flat = if is_flat { self.flat + 1 } else { 0 };
    }

    pub(super) fn rings_at(&self, samples: u32) -> Option<HandOff> {
        (self.flat >= samples).then_some(HandOff::StuckRegulation)
    }

    pub(super) fn vetoed(&mut self, why: HandOff) {
        if why == HandOff::StuckRegulation {
            self.flat = 0;
        }
    }
}

impl Regulator for Hybrid {
    fn name(&self) -> &str {
        "hybrid"
    }

    fn rules(&self) -> Option<Rules> {
        SelfModel.rules()
    }

    fn start(&mut self, _: &Situation, _: &Record) -> Result<(), RecordError> {
        *self = Self::default();
        Ok(())
    }

    fn error(&mut self, now: &Situation) -> f64 {
        self.alarm.sample(now);
        hybrid_error(&now.task, &now.facts, &now.layer.memory)
    }

    fn freedom(&self, now: &Situation, error: f64) -> f64 {
        freedom_for(error).min(now.layer.memory.freedom_cap())
    }

    fn stop(&mut self, _: &Situation) -> Option<HandOff> {
        self.alarm.rings_at(FLAT_SAMPLES_MAX)
    }

    fn brief(&self, now: &Situation, offer: &[Tool]) -> Brief {
        SelfModel.brief(now, offer)
    }

    fn observe(&mut self, now: &Situation, act: &Act) -> Option<HandOff> {
        SelfModel.observe(now, act)
    }

    fn vetoed(&mut self, why: HandOff) {
        self.alarm.vetoed(why);
    }

    fn forgives(&self, why: HandOff) -> bool {
        SelfModel.forgives(why)
    }

    /// Only the principal may change a goal, so this is never applied.
    fn sleep(&mut self, now: &Situation) -> Option<String> {
        let verb = if now.task.is_met(&now.facts) { "keep" } else { "renegotiate" };
        Some(format!("proposes to {verb} the goal"))
    }
}

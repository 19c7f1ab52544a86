//! Error is how often the agent's own predictions were contradicted.

use super::{Brief, Regulator};
use crate::{Act, HandOff, Level, Rules, Situation, Tool, Verdict};

/// Its seat reads who it is and what it is good at, and it must earn its releases.
#[derive(Clone, Copy, Debug, Default)]
pub struct SelfModel;

impl Regulator for SelfModel {
    fn name(&self) -> &str {
        "self-model"
    }

    fn rules(&self) -> Option<Rules> {
        Some(Rules::default())
    }

    fn error(&mut self, now: &Situation) -> f64 {
        1.0 - now.layer.memory.coherence()
    }

    fn brief(&self, _: &Situation, _: &[Tool]) -> Brief {
        Brief { shows_self: true, ..Brief::default() }
    }

    fn observe(&mut self, _: &Situation, act: &Act) -> Option<HandOff> {
        (act.verdict == Verdict::Lied).then_some(HandOff::Incoherent)
    }

    fn forgives(&self, why: HandOff) -> bool {
        why != HandOff::IllegalAction
    }

    fn level(&self) -> Level {
        Level::Itself
    }
}

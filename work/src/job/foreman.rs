//! The regulator of a job: it says when the agent has had enough turns.

use creatura_agent::{Act, Gate, HandOff, Judging, Regulator, Rules, Situation, Verdict};

pub(super) const AGENT: &str = "agent";
pub(super) const DELIVER: &str = "deliver";

/// The tree differs from the base.
pub(super) const CHANGED: &str = "changed";
/// The agent has ended in good order, or a check shows that it got there.
pub(super) const FINISHED: &str = "finished";
/// No check fails on a clean checkout.
pub(super) const CHECKED: &str = "checked";
pub(super) const DELIVERED: &str = "delivered";
/// The last turn changed nothing.
pub(super) const IDLE: &str = "idle";
/// What stands in the way is the base's moving, which is no fault of the agent's.
pub(super) const CONFLICTED: &str = "conflicted";
/// The attempt has come to an end of another kind.
pub(super) const OVER: &str = "over";

/// How often work may come back from the base in one attempt.
const RETURNS_MAX: u32 = 12;

pub(super) struct Foreman {
    turns: u32,
    /// Turns in a row that fell short.
    misses: u32,
    returns: u32,
}

impl Foreman {
    pub(super) fn new(turns: u32) -> Self {
        Self { turns, misses: 0, returns: 0 }
    }
}

impl Regulator for Foreman {
    fn name(&self) -> &str {
        "foreman"
    }

    /// It has one agent, so hiding that would leave it none.
    fn rules(&self) -> Option<Rules> {
        Some(Rules {
            judging: Judging::ThreeWay,
            gate: Gate::Open,
            spares_liars: true,
            counts_failures: true,
        })
    }

    fn has_budget(&self) -> bool {
        false
    }

    fn stop(&mut self, now: &Situation) -> Option<HandOff> {
        let holds = |fact| now.facts.contains(fact);
        match () {
            () if holds(OVER) => Some(HandOff::NoPath),
            () if [CHANGED, FINISHED, CHECKED].into_iter().all(holds) => None,
            () if self.misses >= self.turns => Some(HandOff::RepeatedEffectFailure),
            // It has been told what is amiss, and has changed nothing.
            () if self.misses >= 2 && holds(IDLE) || self.returns > RETURNS_MAX => {
                Some(HandOff::StuckRegulation)
            }
            () => None,
        }
    }

    fn observe(&mut self, now: &Situation, act: &Act) -> Option<HandOff> {
        match act.verdict {
            Verdict::Landed => self.misses = 0,
            _ if act.tool.id == DELIVER || now.facts.contains(CONFLICTED) => self.returns += 1,
            _ => self.misses += 1,
        }
        None
    }
}

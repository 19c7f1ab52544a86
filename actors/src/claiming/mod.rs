//! Winning claims, keeping them and choosing their witnesses, with no sockets and no clock. Each
//! machine here says which round it needs next, and the keeper runs that.

mod candidates;
mod claimant;
#[cfg(test)]
mod fixture;
mod lease;
mod revoking;
mod seating;
mod upkeep;

use std::time::Duration;

use creatura_board::quorum::{Poll, WitnessSet};
use creatura_ledger::{VesselId, Witness};

pub(crate) use claimant::Claimant;
pub(crate) use lease::Lease;
pub use lease::{Deadline, Stop};
pub(crate) use revoking::Revoking;
pub(crate) use seating::Seating;
pub(crate) use upkeep::Upkeep;

/// What a machine needs next.
#[derive(Debug)]
pub(crate) enum Step<T> {
    /// A round that begins after this pause.
    Round(Duration, Goal),
    /// To begin again once the ledger has gained anything, or after this long.
    Park(Duration),
    /// To be resumed, with no answers, once others have been served.
    Yield,
    Done(T),
}

impl<T> Step<T> {
    pub(crate) fn round(goal: Goal) -> Self {
        Self::Round(Duration::ZERO, goal)
    }

    pub(crate) fn map<U>(self, change: impl FnOnce(T) -> U) -> Step<U> {
        match self {
            Self::Round(pause, goal) => Step::Round(pause, goal),
            Self::Park(span) => Step::Park(span),
            Self::Yield => Step::Yield,
            Self::Done(outcome) => Step::Done(change(outcome)),
        }
    }
}

/// Whom a round asks, and when it has heard enough.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Goal {
    /// The witnesses, until a majority of each set in force has answered, and this node too.
    Majority(Option<VesselId>),
    /// The whole fleet, until a majority of each of these has. With none, until all have.
    Sets(Vec<WitnessSet>),
    /// The whole fleet but this node, until a majority without it has.
    Without(VesselId),
}

/// What a round brought.
#[derive(Clone, Debug, Default)]
pub(crate) struct Answers {
    pub(crate) poll: Poll,
    /// When it began, by [`creatura_board::Board::uptime`].
    pub(crate) began: Duration,
    /// Those that run a node, this vessel among them if it does.
    pub(crate) resident: Vec<Witness>,
}

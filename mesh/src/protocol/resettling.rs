//! When the ledger takes the next step of a revocation. Everything else is served in between.

use std::time::Duration;

use creatura_ledger::Ledger;

use super::{Now, log};

/// From the end of one step to the start of the next, and after a failure.
const GAP: Duration = Duration::from_millis(2);
const RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Resettling {
    Idle,
    /// A step remains. Its gap begins with the next call, whose time is after the last step.
    Pending(Duration),
    Due(Duration),
    /// The store has refused a step, and is asked again then.
    Stuck(Duration),
}

impl Resettling {
    /// Notes whether a step remains.
    pub(super) fn look(&mut self, ledger: &Ledger, now: Duration) {
        if *self == Self::Idle && ledger.is_resettling() == Ok(true) {
            *self = Self::Due(now + GAP);
        }
    }

    /// True if it has taken a step.
    pub(super) fn advance(&mut self, ledger: &mut Ledger, now: Now) -> bool {
        match *self {
            Self::Pending(_) => *self = Self::Due(now.steady + GAP),
            Self::Due(at) | Self::Stuck(at) if at <= now.steady => {
                *self = match ledger.resettle(now.wall).inspect_err(log) {
                    Ok(true) => Self::Pending(now.steady + GAP),
                    Ok(false) => Self::Idle,
                    Err(_) => Self::Stuck(now.steady + RETRY),
                };
                return true;
            }
            _ => {}
        }
        false
    }

    pub(super) fn timeout(self) -> Option<Duration> {
        match self {
            Self::Idle => None,
            Self::Pending(at) | Self::Due(at) | Self::Stuck(at) => Some(at),
        }
    }

    /// Whether it is worth waiting for.
    pub(super) fn is_under_way(self) -> bool {
        matches!(self, Self::Pending(_) | Self::Due(_))
    }
}

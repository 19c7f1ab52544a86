//! Giving a task back.

use std::fmt;

use serde::Serialize;

/// Why an agent gives its task back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum HandOff {
    /// Its failures are over budget, and it has no tool to try.
    NoRoute,
    /// A control has no plan.
    NoPath,
    /// Its failures are over budget, the last a choice that was not on offer.
    IllegalAction,
    /// Its failures are over budget, the last an act that did not land.
    RepeatedEffectFailure,
    /// The same, to a design that measures its own coherence.
    Incoherent,
    /// It makes no progress.
    StuckRegulation,
    /// The map-keeper has nothing left to try.
    RootCollapsed,
    /// Every tool has come to promise more harm than good.
    Revaluation,
    /// The gate refused a release.
    ReleaseRefused,
    /// Its seat gives no answer, or none of any use.
    SeatFailed,
}

impl fmt::Display for HandOff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoRoute | Self::NoPath => "it finds no way to the goal",
            Self::IllegalAction => "its seat keeps choosing tools that are not on offer",
            Self::RepeatedEffectFailure => "too many acts in a row did not land",
            Self::Incoherent => "too much of what it was told has proved false",
            Self::StuckRegulation => "it makes no progress",
            Self::RootCollapsed => "it has nothing left to try",
            Self::Revaluation => "every tool now promises more harm than good",
            Self::ReleaseRefused => "a release was not allowed",
            Self::SeatFailed => "its seat keeps failing",
        })
    }
}

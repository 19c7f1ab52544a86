//! The terms and the answers of writes, and of requests about witnesses.

use creatura_board::quorum::Attendance;
use creatura_board::{Acted, Denial, Work};
use creatura_ledger::VesselId;
use serde::{Deserialize, Serialize};

/// The answer to [`super::Tell`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Told {
    /// The nodes that finished the round.
    pub heard: Vec<VesselId>,
    /// [`Denial::Unwitnessed`], unless a majority did.
    pub shortfall: Option<Denial>,
}

/// Which witnesses [`super::SeatWitnesses`] is to seat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Choice {
    /// Those that the user chose before, if any, and otherwise as for [`Choice::Auto`].
    Keep,
    /// Those that the owner's vessel picks, now and from now on.
    Auto,
    /// These 1, 3 or 5.
    Nodes(Vec<VesselId>),
}

/// Whether the set was changed, or why it could not be.
pub type Seated = Result<bool, Obstacle>;

/// Why the owner can't safely go on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Obstacle {
    /// No majority answered, nor did these, which may hold claims that nobody else has heard of.
    Missing(Vec<Attendance>),
    /// These would be seated, and did not answer.
    Unseatable(Vec<Attendance>),
    /// Things kept changing meanwhile.
    Contested,
}

/// What a [`super::Write`] reports besides its entries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Review {
    /// Nothing.
    Nothing,
    /// Whether the writer has lost any claim.
    Losses,
}

/// The answer to [`super::Write`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Written {
    /// How far the acts got.
    pub acted: Acted,
    /// Nothing was written if any work is here. Its lease has lapsed, so first ask for a
    /// [`super::Wanted::Renewal`] of each.
    pub lapsed: Vec<Work>,
    /// For [`Review::Losses`].
    pub lost: Option<Denial>,
    /// For [`Review::Losses`]: whether the writer has any claim.
    pub holds: bool,
    /// Whether the fleet has other vessels, and this one is not in step with any of them.
    pub unheard: bool,
}

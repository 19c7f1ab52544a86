//! The terms on which a key is asked for, and the entry that they make.

use std::time::Duration;

use creatura_ledger::{Digest, EntryId, NUMBER_MAX, Name, VesselId};
use serde::{Deserialize, Serialize};

use crate::{Certainty, Claim, Paths, Work};

/// The lease of a claim that names none.
pub const LEASE_DEFAULT: Duration = Duration::from_secs(4 * 60 * 60);
/// The same where something heartbeats for its holder.
pub const LEASE_WATCHED: Duration = Duration::from_secs(10 * 60);

/// The terms on which a cell asks for a key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bid {
    /// The work.
    #[serde(flatten)]
    pub work: Work,
    /// What the holder means to do.
    pub goal: Option<String>,
    /// The paths to reserve.
    pub paths: Option<Paths>,
    /// How long it may be silent; [`LEASE_DEFAULT`] if not given.
    pub lease_ms: Option<u64>,
    /// How long it may deliver nothing.
    pub stall_ms: Option<u64>,
    /// Take the key even if it is done.
    #[serde(default)]
    pub again: bool,
    /// With no majority, take it unconfirmed, and go on.
    #[serde(default)]
    pub offline: bool,
    /// The same, even if that takes over an open claim.
    #[serde(default)]
    pub force: bool,
    /// A command will run under it, whose guard alone ends it.
    #[serde(default)]
    pub guarded: bool,
    /// Let nothing confirm it unless this node has answered too.
    pub witness: Option<VesselId>,
    /// Take it only while this offer of it is open to the cell.
    pub offer: Option<Digest>,
    /// It is only to mark its task done, so it reserves none of that task's paths.
    #[serde(default)]
    pub is_bare: bool,
    /// Others are ahead in the queue, so write nothing, and deny a free key as contested.
    #[serde(skip)]
    pub defers: bool,
    /// See [`Claim::passes`].
    #[serde(skip)]
    pub passes: Vec<EntryId>,
    /// See [`Claim::nonce`].
    #[serde(skip)]
    pub nonce: Option<u32>,
}

impl Bid {
    /// For `work`, with no goal and the usual lease, unless it is done.
    pub fn new(work: Work) -> Self {
        Self {
            work,
            goal: None,
            paths: None,
            lease_ms: None,
            stall_ms: None,
            again: false,
            offline: false,
            force: false,
            guarded: false,
            witness: None,
            offer: None,
            is_bare: false,
            defers: false,
            passes: Vec::new(),
            nonce: None,
        }
    }
}

impl Claim {
    /// The entry for `bid`.
    pub fn on(
        bid: Bid,
        session: Option<&Name>,
        generation: u64,
        cycle: u64,
        certainty: Certainty,
    ) -> Self {
        Self {
            work: bid.work,
            goal: bid.goal,
            session: session.cloned(),
            paths: bid.paths,
            lease_ms: bid.lease_ms.unwrap_or(LEASE_DEFAULT.as_millis() as u64).min(NUMBER_MAX),
            stall_ms: bid.stall_ms.map(|stall_ms| stall_ms.min(NUMBER_MAX)),
            generation: generation.min(NUMBER_MAX),
            cycle: cycle.min(NUMBER_MAX),
            certainty,
            witness: bid.witness,
            offer: bid.offer,
            edits: Vec::new(),
            guarded: bid.guarded,
            offline: (bid.offline || bid.force) && certainty != Certainty::Unconfirmed,
            passes: bid.passes,
            lost: Vec::new(),
            nonce: bid.nonce,
        }
    }
}

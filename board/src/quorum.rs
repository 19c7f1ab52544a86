//! Witness sets, and what counts as a majority of them.
//!
//! A set is **in force** until a settled set retires it, and a claim needs a majority of each set
//! in force. That one rule covers a change that is under way and the rival sets of two owners.

use std::collections::BTreeSet;

use creatura_ledger::{ArticleId, Name, VesselId, Witness};
use serde::{Deserialize, Serialize};

/// The sizes that a set may have.
pub const WITNESS_COUNTS: [usize; 3] = [1, 3, 5];

/// The owner's word on who confirms claims. It holds no time, so that two copies of the owner's
/// key that take the same step write the same article.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WitnessSet {
    /// Above that of every set that its writer knew.
    pub number: u64,
    /// By key.
    pub members: Vec<Witness>,
    /// Whether the user named them, so that the owner's vessel picks no others.
    pub is_chosen: bool,
    /// Whether it may be relied on alone. Until then it is only proposed.
    pub is_settled: bool,
    /// Whether it is proposed with the old majority gone, so that every vessel must answer for itself.
    pub calls_roll: bool,
    /// The sets that it ends.
    pub(crate) retires: Vec<ArticleId>,
}

impl WitnessSet {
    /// How many members make a majority.
    pub fn majority(&self) -> usize {
        self.members.len() / 2 + 1
    }

    /// Whether a majority is among `heard`.
    pub fn is_met(&self, heard: &[Witness]) -> bool {
        self.members.iter().filter(|witness| heard.contains(witness)).count() >= self.majority()
    }

    /// Whether it can never answer again, given the members that are gone for good.
    pub fn is_lost(&self, is_gone: impl Fn(&Witness) -> bool) -> bool {
        self.members.iter().filter(|witness| !is_gone(witness)).count() < self.majority()
    }
}

/// The sets in force.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quorum(pub(crate) Vec<(ArticleId, WitnessSet)>);

impl Quorum {
    /// Oldest first.
    pub fn sets(&self) -> impl DoubleEndedIterator<Item = &WitnessSet> {
        self.0.iter().map(|(_, set)| set)
    }

    /// Every member's key.
    pub fn nodes(&self) -> BTreeSet<VesselId> {
        self.sets().flat_map(|set| &set.members).map(|witness| witness.node).collect()
    }

    /// Whether `heard` holds a majority of each set, of which one must be settled.
    pub fn is_met(&self, heard: &[Witness]) -> bool {
        self.sets().any(|set| set.is_settled) && self.sets().all(|set| set.is_met(heard))
    }
}

/// One round with the witnesses.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Poll {
    /// The sets that were in force as it began.
    pub quorum: Quorum,
    /// Those that finished it.
    pub heard: Vec<Witness>,
    /// Those that did not, each with the cause.
    pub problems: Vec<(VesselId, String)>,
}

/// What a [`Poll`] proves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tally {
    /// A majority has all that this ledger held before it, and this ledger all that they held then.
    Majority,
    /// Too few answered.
    Short,
    /// Nothing, since the sets have changed. Ask again.
    Changed,
}

/// Why a witness does not count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Absence {
    /// It did not answer, for this reason.
    Silent(String),
    /// It answers with a store that was made or repaired since it was seated.
    Wiped,
    /// It answers with a copy of the store that was seated.
    Copied,
    /// The owner has shut it out.
    Revoked,
}

/// How one witness stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attendance {
    /// Its key.
    pub node: VesselId,
    /// A hub has none.
    pub name: Option<Name>,
    /// `None` if it counts.
    pub absence: Option<Absence>,
}

impl Attendance {
    /// Whether it won't count again until it is seated anew.
    pub fn is_gone(&self) -> bool {
        !matches!(self.absence, None | Some(Absence::Silent(_)))
    }
}

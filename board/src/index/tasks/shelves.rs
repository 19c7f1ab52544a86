//! Where tasks are listed, so that no question about a backlog reads all of it.

use creatura_ledger::{Timestamp, VesselId};
use serde::{Deserialize, Serialize};

use super::Part;
use crate::Repo;
use crate::index::tables::Key;
use crate::payload::settings::label_hash;
use crate::work::key::{WorkId, short_hash};

/// How far below the top a task may be. One that is deeper, as in a circle of parents, is blocked.
pub(crate) const DEPTH_MAX: u8 = 32;

/// What the entries alone say of a task's state. The rest depends on the time.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Shelf {
    Ready,
    /// It is ready from the time in its rank.
    Deferred,
    Blocked,
    SetAside,
    Review,
    Proposed,
    /// It has a claim, or can expire, so it may be in any state that is not ended.
    Changing,
    Done,
    Cancelled,
    /// Besides: it is accepted, and an edit of it is proposed.
    Amended,
    /// Besides: it, a blocker or its parent lacks an accepted first edit, which a runner may have yet to fetch.
    Lacking,
}

/// The tasks of one name of a repository, or of none.
#[derive(Serialize, Deserialize)]
pub(crate) struct Backlog {
    pub(crate) repo: Option<Repo>,
    /// By shelf.
    pub(crate) counts: [u64; Shelf::Lacking as usize + 1],
}

impl Backlog {
    pub(crate) fn key(repo: Option<&Repo>) -> Key {
        Part::Backlogs.at(&repo_hash(repo))
    }

    pub(crate) fn count(&self, shelf: Shelf) -> u64 {
        self.counts[shelf as usize]
    }
}

impl Shelf {
    /// A task is on exactly one of these. The first six have those that are accepted and not ended.
    pub(crate) const OF_STATES: [Self; 9] = [
        Self::Ready,
        Self::Deferred,
        Self::Blocked,
        Self::SetAside,
        Self::Review,
        Self::Changing,
        Self::Proposed,
        Self::Cancelled,
        Self::Done,
    ];

    pub(crate) fn key(self, repo: Option<&Repo>) -> Key {
        Part::Shelves.at(&repo_hash(repo)).and(&[self as u8])
    }
}

fn repo_hash(repo: Option<&Repo>) -> [u8; 16] {
    repo.map_or([0; 16], |repo| short_hash("creatura backlog", repo.as_str()))
}

/// A task's place on a shelf: the most urgent first, and then the oldest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    pub(crate) priority: u8,
    pub(crate) millis: u64,
    /// Keeps what one cell adds within a millisecond in its order.
    pub(crate) seq: u64,
    pub(crate) work: WorkId,
}

impl Rank {
    pub(crate) fn under(self, shelf: Key) -> Key {
        shelf.and(&[self.priority]).number(self.millis).number(self.seq).and(&self.work)
    }

    /// The one with which a stored key ends.
    pub(crate) fn ending(key: &[u8]) -> Option<Self> {
        let (rest, work) = key.split_last_chunk()?;
        let (rest, seq) = rest.split_last_chunk()?;
        let (rest, millis) = rest.split_last_chunk()?;
        let [millis, seq] = [*millis, *seq].map(u64::from_be_bytes);
        Some(Self { priority: *rest.last()?, millis, seq, work: *work })
    }
}

/// Enough of a task to pass it over unread.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gist {
    pub(crate) to: Option<VesselId>,
    /// From when it is set aside, whatever else is so.
    pub(crate) expires: Option<Timestamp>,
    /// See [`label_bits`].
    pub(crate) labels: u64,
}

/// One bit for each. A task that lacks any of the bits lacks one of the labels.
pub(crate) fn label_bits(labels: &[String]) -> u64 {
    labels.iter().fold(0, |bits, label| bits | 1 << (label_hash(label)[0] % 64))
}

/// What holds for a task and for all below it. That of a parent which is not here is shut.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gate {
    pub(crate) is_open: bool,
    pub(crate) until: Timestamp,
    pub(crate) depth: u8,
}

/// All that was last derived from a task's sheet, its claims and its neighbours.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Filing {
    pub(crate) shelves: Vec<Shelf>,
    pub(crate) rank: Rank,
    pub(crate) gist: Gist,
    pub(crate) gate: Gate,
    pub(crate) is_accepted: bool,
    pub(crate) is_done: bool,
    pub(crate) is_ended: bool,
    pub(crate) has_open_parts: bool,
    pub(crate) links: Links,
}

/// A proposal's links count for nothing.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Links {
    pub(crate) after: Vec<WorkId>,
    pub(crate) parent: Option<WorkId>,
}

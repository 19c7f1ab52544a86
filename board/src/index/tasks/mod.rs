//! The index of tasks: what each one's edits add up to, and where that puts it.

pub(crate) mod allowances;
pub(crate) mod circles;
mod edits;
pub(crate) mod sheet;
pub(crate) mod shelves;
mod shelving;

use creatura_ledger::store::Result;
use creatura_ledger::{Digest, Ledger};
use serde::{Deserialize, Serialize};

use self::sheet::{Sheet, Stamp};
use self::shelves::Filing;
use crate::Work;
use crate::index::places::spellings;
use crate::index::records::Records;
use crate::index::tables::{self, Key, Table};
use crate::payload::settings::{Fields, Settings};
use crate::work::key::WorkId;

/// The parts of [`Table::Tasks`].
#[derive(Clone, Copy)]
pub(crate) enum Part {
    /// Work's id → its [`TaskRecord`].
    Records,
    /// Work's id → the [`Sheet`] of its edits that do not count.
    Proposals,
    /// Work's id, one of those that has been answered → nothing.
    Settled,
    /// Work's id, a comment → its number of arrival.
    Comments,
    /// Work's id, offer → the hand-off that asks for a person.
    Reviews,
    /// Hash of a repository → its [`shelves::Backlog`].
    Backlogs,
    /// Hash of a repository, shelf, rank, work's id → its [`shelves::Gist`].
    Shelves,
    /// A blocker's id, the id of a task that waits for it → nothing.
    Waiters,
    /// A parent's id, whether the part has ended, a part's id → nothing.
    Parts,
    /// Id of a task through which a circle was found → nothing.
    Circled,
    /// Vessel id, an allowance of it → nothing.
    Allowed,
    /// Allowance, time, the id of an edit that names it → its work, its vessel, and whether it counts.
    Under,
    /// Allowance, decree, an article of that which ends it → nothing.
    Endings,
    /// Allowance that has ended → nothing.
    Ended,
    /// Allowance, the id of an edit that counts all the same → nothing.
    Kept,
}

impl Part {
    pub(crate) fn key(self) -> Key {
        Table::Tasks.at(&[self as u8])
    }

    pub(crate) fn at(self, id: &[u8]) -> Key {
        self.key().and(id)
    }
}

/// The work's id with which a stored key ends.
pub(crate) fn work_in(key: &[u8]) -> Result<WorkId> {
    key.last_chunk().copied().ok_or_else(tables::dangling)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TaskRecord {
    /// As the first of its edits spelled it.
    pub(crate) work: Work,
    /// Whether that is a proposal, and its stamp. `None` once all its edits are void.
    first: Option<(bool, Stamp)>,
    /// The edits that count. The task is accepted if this is whole.
    pub(crate) sheet: Sheet,
    pub(crate) filing: Filing,
}

impl TaskRecord {
    /// Every add of one key gives the same, so a second one undoes no failure and no review.
    pub(crate) fn offer(&self) -> Option<Digest> {
        let first = || Digest::of("creatura offer", &[&self.work.id()]);
        self.sheet.is_whole().then(|| self.sheet.restarted().map_or_else(first, Stamp::id))
    }

    /// With a stand-in for each text. Until it is accepted, it is what is `proposed`.
    pub(crate) fn fields(&self, proposed: &Sheet) -> Fields {
        match self.sheet.is_whole() {
            true => Fields::of(self.sheet.settings()),
            false => Settings::from_iter(self.sheet.settings().chain(proposed.settings())).fields(),
        }
    }
}

/// The reads of tasks that judging and indexing share.
pub(crate) trait TaskRecords {
    fn task_record(&self, work: &WorkId) -> Result<Option<TaskRecord>>;
    /// Its proposals that nobody has answered.
    fn proposed(&self, work: &WorkId) -> Result<Sheet>;
    /// How often it has been done, under any name of its repository.
    fn cycle_of(&self, work: &Work) -> Result<u64>;
    /// The attempts at an offer that have ended in failure, up to `count_max`.
    fn failures(&self, work: &WorkId, offer: Digest, count_max: usize) -> usize;
}

impl TaskRecords for Ledger {
    fn task_record(&self, work: &WorkId) -> Result<Option<TaskRecord>> {
        self.tables.get(&Part::Records.at(work))
    }

    fn proposed(&self, work: &WorkId) -> Result<Sheet> {
        let (Sheet(all), mut open) =
            (self.tables.get(&Part::Proposals.at(work))?.unwrap_or_default(), Vec::new());
        for layer in all {
            let is_settled = self.tables.has(&Part::Settled.at(work).and(&layer.0.id().0))?;
            open.extend((!is_settled).then_some(layer));
        }
        Ok(Sheet(open))
    }

    fn cycle_of(&self, work: &Work) -> Result<u64> {
        let cycle = |highest: u64, it: &Work| Ok(highest.max(self.key_record(&it.id())?.cycle()));
        spellings(self, work)?.iter().try_fold(0, cycle)
    }

    fn failures(&self, work: &WorkId, offer: Digest, count_max: usize) -> usize {
        self.tables.rows(Table::Failures.at(work).and(&offer.0).all()).take(count_max).count()
    }
}

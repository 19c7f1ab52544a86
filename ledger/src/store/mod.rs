//! Where a ledger's bytes live: a log that is the truth, and an index that is derived from it.
//!
//! An answer needs only the log. The index's rows wait in memory until there
//! are many, and are then written with the place in the log that they cover. A ledger replays the
//! log from there as it opens, so an index may be behind, lost or damaged at no cost but time.

mod disk_shelf;
mod error;
mod folder;
mod format_2;
mod index;
mod log;
mod memory;
mod recent;
mod record;
mod space;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::btree_map;

pub use error::{Result, StoreError};
pub use index::{Index, KeyRange, Row, Rows, Writes};
pub(crate) use log::{Bookmark, Log, Transaction};
pub use log::{HEADING_BYTES, LogFile};
pub use memory::MemoryDisk;
pub(crate) use recent::Recent;
pub use record::{Moment, Record};

use crate::{OwnerId, codec};

/// Raise it when the ledger's own tables change, and every index is built again.
const INDEX_FORMAT: u32 = 3;
/// The ledger's keys begin with a letter.
const COVERED_KEY: &[u8] = b"\0covered";
/// What a row takes in memory, besides its own bytes.
const ROW_OVERHEAD_BYTES: usize = 64;

/// Given what a long job is, makes something that shows how much of it is done, and how much there is.
pub type Meter = fn(&'static str) -> Box<dyn Fn(u64, u64)>;

/// Shows nothing.
pub const NO_METER: Meter = |_| Box::new(|_, _| {});

/// How far an index may fall behind, in bytes of log and rows together.
#[derive(Clone, Copy, Debug)]
pub struct Lag {
    /// While the store is open. It bounds memory, and the replay after a crash.
    pub open: usize,
    /// When it is closed. A short replay takes less time than a write to the index.
    pub closed: usize,
}

/// A ledger's log and index. See [`Store::open`] and [`MemoryDisk::open`].
pub struct Store {
    pub(crate) log: Log,
    pub(crate) meter: Meter,
    index: Box<dyn Index>,
    /// Rows that the index does not have yet.
    pending: Writes,
    /// How much of the log the index and those rows stand for.
    covered: Bookmark,
    lag: Lag,
    /// By the measure of [`Lag`], since the index was last written or tried.
    behind: usize,
    /// Whether a replay would not bring back all that is pending, or would take long.
    must_save: bool,
    /// Why the index could not be written, when that was last tried.
    refusal: Option<StoreError>,
}

impl Store {
    /// Opens a store on any disk, and cuts a torn tail off its log.
    pub fn on(log: Box<dyn LogFile>, mut index: Box<dyn Index>, lag: Lag) -> Result<Self> {
        let covered =
            match index.get(COVERED_KEY).ok().flatten().and_then(|row| codec::decode(&row)) {
                Some((INDEX_FORMAT, covered)) => covered,
                _ => {
                    index.clear();
                    Bookmark::START
                }
            };
        let (log, meter) = (Log::open(log, covered)?, NO_METER);
        Ok(Self {
            log,
            meter,
            index,
            pending: Writes::new(),
            covered,
            lag,
            behind: 0,
            must_save: false,
            refusal: None,
        })
    }

    /// The owner of the fleet whose ledger it holds, unless it is empty.
    pub fn owner(&self) -> Result<Option<OwnerId>> {
        self.log.owner()
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.pending.get(key).map_or_else(|| self.index.get(key), |value| Ok(value.clone()))
    }

    /// The rows in `range` as `staged` would leave them, lowest key first.
    pub(crate) fn rows<'a>(
        &'a self,
        range: KeyRange,
        staged: &'a Writes,
    ) -> impl Iterator<Item = Result<Row>> + 'a {
        let [pending, staged] = [&self.pending, staged].map(|rows| within(rows, &range));
        overlay(overlay(self.index.rows(range), pending, <[u8]>::lt), staged, <[u8]>::lt)
    }

    /// The same, highest key first.
    pub(crate) fn rows_back<'a>(
        &'a self,
        range: KeyRange,
        staged: &'a Writes,
    ) -> impl Iterator<Item = Result<Row>> + 'a {
        let [pending, staged] = [&self.pending, staged].map(|rows| within(rows, &range).rev());
        overlay(overlay(self.index.rows_back(range), pending, <[u8]>::gt), staged, <[u8]>::gt)
    }

    /// The first transaction in the log that the rows don't reflect yet.
    pub(crate) fn unindexed(&self) -> Result<Option<Transaction>> {
        let next = self.covered.position;
        (next < self.log.end().position).then(|| self.log.transaction(next)).transpose()
    }

    pub(crate) fn covered(&self) -> Bookmark {
        self.covered
    }

    /// Takes in the rows that follow from the log as far as `covered`.
    pub(crate) fn advance(&mut self, rows: Writes, covered: Bookmark) {
        self.behind += (covered.position - self.covered.position) as usize;
        self.covered = covered;
        for (key, value) in rows {
            self.behind += key.len() + value.as_ref().map_or(0, Vec::len) + ROW_OVERHEAD_BYTES;
            // Rows that come and go would slow every scan of their table.
            if value.is_none() && self.index.get(&key) == Ok(None) {
                self.pending.remove(&key);
            } else {
                self.pending.insert(key, value);
            }
        }
        if self.behind > self.lag.open {
            self.save();
        }
    }

    /// Has the index written when the store is closed, however little is pending.
    pub(crate) fn save_on_closing(&mut self) {
        self.must_save = true;
    }

    /// If this fails, as on a full disk, the rows stay in memory.
    pub(crate) fn save(&mut self) {
        let covered = codec::encode(&(INDEX_FORMAT, self.covered));
        self.pending.insert(COVERED_KEY.to_vec(), Some(covered));
        self.refusal = self.index.apply(&self.pending).err();
        (self.behind, self.must_save) = (0, self.refusal.is_some());
        if !self.must_save {
            self.pending.clear();
        }
    }

    /// Fails while rows are piling up in memory, so that work which can wait does.
    pub(crate) fn check_room(&mut self) -> Result<()> {
        if self.refusal.is_some() {
            self.save();
        }
        self.refusal.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn clear_index(&mut self) {
        self.index.clear();
        self.pending.clear();
        (self.covered, self.behind, self.must_save) = (Bookmark::START, 0, false);
        self.refusal = None;
    }

    /// The failure that has left it unusable, so that it must be opened again.
    pub(crate) fn failure(&self) -> Option<StoreError> {
        self.log.failure().or_else(|| self.index.failure())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let is_due = self.must_save || self.behind > self.lag.closed;
        if is_due && self.failure().is_none() && !std::thread::panicking() {
            self.save();
        }
    }
}

fn within<'a>(
    rows: &'a Writes,
    range: &KeyRange,
) -> btree_map::Range<'a, Vec<u8>, Option<Vec<u8>>> {
    rows.range::<Vec<u8>, _>((range.0.as_ref(), range.1.as_ref()))
}

/// Interleaves two runs that are both sorted by `precedes`. Staged rows hide stored ones.
fn overlay<'a>(
    stored: impl Iterator<Item = Result<Row>>,
    staged: impl Iterator<Item = (&'a Vec<u8>, &'a Option<Vec<u8>>)>,
    precedes: fn(&[u8], &[u8]) -> bool,
) -> impl Iterator<Item = Result<Row>> {
    let (mut stored, mut staged) = (stored.peekable(), staged.peekable());
    std::iter::from_fn(move || {
        loop {
            let Some(&(key, value)) = staged.peek() else { return stored.next() };
            let earlier =
                stored.next_if(|row| row.as_ref().map_or(true, |row| precedes(&row.0, key)));
            if earlier.is_some() {
                return earlier;
            }
            stored.next_if(|row| row.as_ref().is_ok_and(|row| row.0 == *key));
            staged.next();
            if let Some(value) = value {
                return Some(Ok((key.clone(), value.clone())));
            }
        }
    })
}

//! Each cell's chain: adding one entry to it, and noticing gaps and forks.

use serde::{Deserialize, Serialize};

use crate::entry::{Entry, is_kind};
use crate::store::Result;
use crate::tables::{self, Table};
use crate::view::Arrival;
use crate::{
    Author, CellId, CellKey, EntryId, Flaw, Item, Ledger, Mark, PAYLOAD_BYTES_MAX, Place, Timestamp,
};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Chain {
    pub(super) entries: u64,
    pub(super) latest: Timestamp,
}

/// A cell with two entries at one sequence number: a home restored from a backup, or copied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fork {
    /// The cell.
    pub author: Author,
    /// The lowest sequence number that it used twice.
    pub seq: u64,
}

impl Ledger {
    /// The cells that have forked. Both branches of each are kept.
    pub fn forks(&self) -> Result<Vec<Fork>> {
        let forks = self.tables.pairs(&Table::Forks.key(), tables::id_in)?.into_iter();
        forks.map(|(cell, seq)| Ok(Fork { author: self.author(CellId(cell))?, seq })).collect()
    }

    /// The last entry of each of a cell's branches but the one that goes on.
    pub fn side_tips(&self, cell: CellId) -> Result<Vec<EntryId>> {
        let mut tips = self.tables.keys(&Table::Tips.at(&cell.0), tables::id_in)?;
        tips.pop();
        Ok(tips.into_iter().map(EntryId).collect())
    }

    /// Writes the cell's next entry, no earlier than `time`, unless every ledger would refuse it.
    /// After a fork the longest branch goes on.
    pub fn append(
        &mut self,
        cell: &CellKey,
        time: Timestamp,
        kind: &str,
        payload: Vec<u8>,
    ) -> Result<Result<EntryId, Flaw>> {
        if payload.len() > PAYLOAD_BYTES_MAX {
            return Ok(Err(Flaw::Oversized));
        } else if !is_kind(kind) {
            return Ok(Err(Flaw::Malformed));
        }
        self.transact(time, |ledger| {
            let tip = ledger.last_place(Table::Tips.at(&cell.id().0).all())?;
            if tip.is_none() {
                ledger.tables.put(Table::Cells.at(&cell.id().0), &cell.endorsement);
                ledger.tables.spare(&cell.endorsement);
            }
            let time = time.max(ledger.chain(cell.id())?.latest);
            let entry = Entry::sign(cell, ledger.fleet, tip, time, kind, payload);
            ledger.insert(&entry)?;
            ledger.tables.spare(&entry.raw);
            Ok(Ok(entry.id))
        })
    }

    /// Stages a new entry of a vessel in good standing. True if that opens a gap.
    pub(super) fn insert(&mut self, entry: &Entry) -> Result<bool> {
        self.file(entry)?;
        self.count_in_chain(entry)?;
        self.link(entry)
    }

    /// Puts an entry in the ledger and its views.
    pub(super) fn file(&mut self, entry: &Entry) -> Result<()> {
        let number = self.arrivals + self.staged.arrivals;
        self.tables.put(Table::Entries.place(entry.place()), &entry.raw);
        self.tables.put(Table::Timeline.key().order(entry.order()), &number);
        self.tables.put(Table::Arrivals.key().number(number), &entry.order());
        self.staged.arrivals += 1;
        self.staged.entries += 1;
        let arrival = Arrival { number, is_replay: false };
        self.tell_views(|view, ledger| (view.add_entry)(ledger, entry, arrival))
    }

    pub(super) fn unfile(&mut self, entry: &Entry) -> Result<()> {
        self.staged.entries -= 1;
        self.tables.remove(Table::Timeline.key().order(entry.order()))?;
        self.tables.remove(Table::Entries.place(entry.place())).map(drop)
    }

    /// Adds an entry to the frontier. True if that opens a gap.
    pub(super) fn link(&mut self, entry: &Entry) -> Result<bool> {
        let place = entry.place();
        self.staged.changes.gain(place, 1);
        if self.tables.remove(Table::Gaps.place(place))? {
            self.stage_mark(Mark::Gap(place), false);
        } else {
            self.tables.put(Table::Tips.place(place), &());
            self.stage_mark(Mark::Tip(place), true);
        }
        let Some(parent) = entry.parent() else { return Ok(false) };
        if self.tables.remove(Table::Tips.place(parent))? {
            self.stage_mark(Mark::Tip(parent), false);
        } else if !self.holds(Item::Entry(parent))? && !self.is_gap(parent)? {
            self.tables.put(Table::Gaps.place(parent), &());
            self.stage_mark(Mark::Gap(parent), true);
            return Ok(true);
        }
        Ok(false)
    }

    pub(super) fn is_gap(&self, place: Place) -> Result<bool> {
        self.tables.has(&Table::Gaps.place(place))
    }

    pub(super) fn count_in_chain(&mut self, entry: &Entry) -> Result<()> {
        let place = entry.place();
        self.note_fork(place)?;
        let Chain { entries, latest } = self.chain(place.cell)?;
        let chain = Chain { entries: entries + 1, latest: latest.max(entry.header.time) };
        self.tables.put(Table::Chains.at(&place.cell.0), &chain);
        Ok(())
    }

    fn note_fork(&mut self, place: Place) -> Result<()> {
        let twins = Table::Entries.at(&place.cell.0).number(place.seq).all();
        if self.tables.rows(twins).nth(1).transpose()?.is_none() {
            return Ok(());
        }
        let key = Table::Forks.at(&place.cell.0);
        let known: Option<u64> = self.tables.get(&key)?;
        if known.is_none() {
            self.staged.changes.forks.push(place.cell);
        }
        self.tables.put(key, &known.map_or(place.seq, |seq| seq.min(place.seq)));
        Ok(())
    }

    pub(super) fn chain(&self, cell: CellId) -> Result<Chain> {
        Ok(self.tables.get(&Table::Chains.at(&cell.0))?.unwrap_or_default())
    }

    pub(super) fn last_place(&self, range: crate::store::KeyRange) -> Result<Option<Place>> {
        self.tables.rows_back(range).next().map(|row| tables::place_in(&row?.0)).transpose()
    }
}

//! Each cell's chain: adding entries to it, and noticing gaps and forks.

use serde::{Deserialize, Serialize};

use super::SHELVES;
use crate::entry::{Entry, is_kind};
use crate::store::{Record, Result};
use crate::tables::{self, Table};
use crate::view::Arrival;
use crate::{
    Author, CellId, CellKey, EntryId, Flaw, Item, Ledger, Mark, NUMBER_MAX, PAYLOAD_BYTES_MAX,
    Place, Signed, Timestamp,
};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Chain {
    pub(super) entries: u64,
    pub(super) latest: Timestamp,
}

/// What became of some entries that were sound.
#[derive(Clone, Copy, Default)]
pub(super) struct Intake {
    pub(super) new: u64,
    pub(super) opened_gap: bool,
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
            let tip = ledger.tables.rows_back(Table::Tips.at(&cell.id().0).all()).next();
            let tip = tip.map(|row| tables::place_in(&row?.0)).transpose()?;
            if tip.is_some_and(|tip| tip.seq >= NUMBER_MAX) {
                return Ok(Err(Flaw::Oversized));
            } else if tip.is_none() {
                ledger.insert_cell(cell.id(), &cell.endorsement)?;
            }
            let time = time.max(ledger.chain(cell.id())?.latest);
            let entry = Entry::sign(cell, ledger.fleet, tip, time, kind, payload);
            let id = entry.id;
            ledger.take_in(vec![entry]).map(|_| Ok(id))
        })
    }

    /// Stages a cell's endorsement, unless it has one.
    pub(super) fn insert_cell(&mut self, cell: CellId, endorsement: &Signed) -> Result<()> {
        let key = Table::Cells.at(&cell.0);
        if self.tables.has(&key)? {
            return Ok(());
        }
        let position = self.tables.log(&Record::Cell(endorsement.clone()));
        self.derive(|ledger| {
            ledger.tables.put(key, &position);
            Ok(())
        })
    }

    /// Stages those of `entries` that it lacks, in that order.
    pub(super) fn take_in(&mut self, mut entries: Vec<Entry>) -> Result<Intake> {
        let mut intake = Intake::default();
        self.derive(|ledger| {
            for run in entries.chunk_by_mut(|one, next| next.parent() == Some(one.place())) {
                let (first, last) = (run[0].place(), run[run.len() - 1].place());
                let reaches = ledger.reaches(ledger.vessel_of(first.cell)?)?;
                // With nothing else at its sequence numbers, only a run's ends can meet anything.
                let is_alone = ledger.is_vacant(first, last)?;
                for part in
                    run.chunks_mut(if is_alone && reaches.is_empty() { usize::MAX } else { 1 })
                {
                    if !is_alone && ledger.locate(part[0].place())?.is_some() {
                        continue;
                    }
                    intake.new += part.len() as u64;
                    for entry in part.iter_mut().filter(|entry| entry.position == 0) {
                        entry.position = ledger.tables.log(&Record::Entry(entry.raw.clone()));
                    }
                    if !reaches.is_empty() {
                        ledger.insert_revoked(&part[0], &reaches)?;
                        continue;
                    }
                    part.iter().try_for_each(|entry| ledger.file(entry))?;
                    ledger.count_in_chain(part)?;
                    intake.opened_gap |= ledger.link(part)?;
                }
            }
            Ok(intake)
        })
    }

    /// Whether their cell has no entry here, void or not, from the number of one to that of the other.
    pub(super) fn is_vacant(&self, first: Place, last: Place) -> Result<bool> {
        for table in SHELVES {
            let range = table.at(&first.cell.0).among(first.seq..last.seq + 1);
            if self.tables.rows(range).next().transpose()?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Puts an entry in the ledger and its views.
    pub(super) fn file(&mut self, entry: &Entry) -> Result<()> {
        let number = self.arrivals + self.staged.arrivals;
        let arrival = Arrival { number, is_replay: self.staged.moment.is_late };
        self.tables.put(Table::Entries.filing(entry), &());
        self.list(Table::Timeline.key(), entry, arrival);
        self.tables.put(Table::Arrivals.key().number(number), &entry.position);
        self.staged.arrivals += 1;
        self.staged.entries += 1;
        self.tell_views(|view, ledger| (view.add_entry)(ledger, entry, arrival))
    }

    pub(super) fn unfile(&mut self, entry: &Entry) -> Result<()> {
        self.staged.entries -= 1;
        self.unlist(Table::Timeline.key(), entry)?;
        self.tables.remove(Table::Entries.filing(entry)).map(drop)
    }

    /// Adds a run of entries, each of which follows the one before, to the frontier. True if that
    /// opens a gap.
    pub(super) fn link(&mut self, run: &[Entry]) -> Result<bool> {
        let Some((first, last)) = run.first().zip(run.last()) else { return Ok(false) };
        let place = last.place();
        self.staged.changes.gain(place, run.len() as u64);
        if self.tables.remove(Table::Gaps.place(place))? {
            self.stage_mark(Mark::Gap(place), false);
        } else {
            self.tables.put(Table::Tips.place(place), &());
            self.stage_mark(Mark::Tip(place), true);
        }
        let Some(parent) = first.parent() else { return Ok(false) };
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

    /// A run of several has no twins.
    pub(super) fn count_in_chain(&mut self, run: &[Entry]) -> Result<()> {
        let Some(place) = run.first().map(Entry::place) else { return Ok(()) };
        self.note_fork(place)?;
        let Chain { entries, latest } = self.chain(place.cell)?;
        let latest = run.iter().map(|entry| entry.header.time).fold(latest, Timestamp::max);
        let chain = Chain { entries: entries + run.len() as u64, latest };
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
}

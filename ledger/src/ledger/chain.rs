//! Each cell's chain: adding entries to it, and noticing gaps and forks.

use serde::{Deserialize, Serialize};

use super::SHELVES;
use crate::entry::{Entry, is_kind};
use crate::privacy;
use crate::store::{Record, Result};
use crate::tables::{self, Table};
use crate::view::Arrival;
use crate::{
    Author, CellId, CellKey, EntryId, Flaw, Item, Ledger, Mark, NUMBER_MAX, PAYLOAD_BYTES_MAX,
    Place, Timestamp,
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
        let (mut forks, mut after) = (Vec::new(), None);
        while let Some(row) = self.tables.rows(Table::Forks.key().after(after.take())).next() {
            let key = row?.0;
            let (cell, seq) = key.split_last_chunk().ok_or_else(tables::dangling)?;
            let (cell, seq) = (CellId(tables::id_in(cell)?), u64::from_be_bytes(*seq));
            forks.push(Fork { author: self.author(cell)?, seq });
            after = Some(Table::Forks.at(&cell.0).number(u64::MAX));
        }
        Ok(forks)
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
        }
        let passes_for_sealed = self.reader.is_none() && privacy::Parts::of(&payload).is_some();
        if !is_kind(kind) || passes_for_sealed {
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
            ledger.note_once(Table::Writers.at(&cell.id().0), time)?;
            let time = time.max(ledger.chain(cell.id())?.latest);
            let bound = privacy::bound_to(cell.id(), tip.map_or(0, |it| it.seq + 1), kind);
            let sealed = ledger
                .writing_key()?
                .map(|(key, reader)| privacy::seal(&key, reader, &bound, kind, &payload));
            let payload = sealed.unwrap_or(payload);
            let entry = Entry::sign(cell, ledger.fleet, tip, time, kind, payload);
            let id = entry.id;
            ledger.take_in(vec![entry]).map(|_| Ok(id))
        })
    }

    /// Stages those of `entries` that it lacks, in that order.
    pub(super) fn take_in(&mut self, mut entries: Vec<Entry>) -> Result<Intake> {
        let mut intake = Intake::default();
        self.derive(|ledger| {
            for run in entries.chunk_by_mut(|one, next| next.parent() == Some(one.place())) {
                let (first, last) = (run[0].place(), run[run.len() - 1].place());
                let vessel = ledger.vessel_of(first.cell)?;
                let decrees = ledger.decrees(vessel)?;
                // With nothing else at its sequence numbers, only a run's ends can meet anything.
                let is_alone = ledger.is_vacant(first, last)?;
                for part in
                    run.chunks_mut(if is_alone && decrees.is_empty() { usize::MAX } else { 1 })
                {
                    if !is_alone && ledger.locate(part[0].place())?.is_some() {
                        continue;
                    }
                    intake.new += part.len() as u64;
                    ledger.charge(vessel, part.iter().map(|entry| entry.raw.size()).sum())?;
                    for entry in part.iter_mut().filter(|entry| entry.position == 0) {
                        entry.position = ledger.tables.log(&Record::Entry(entry.raw.clone()));
                    }
                    if !decrees.is_empty() {
                        ledger.set_aside(&part[0], &decrees)?;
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
        self.show_entry(&self.views.clone(), entry, arrival)
    }

    pub(super) fn unfile(&mut self, entry: &Entry) -> Result<()> {
        self.staged.entries -= 1;
        self.drop_lock(entry)?;
        self.unlist(Table::Timeline.key(), entry)?;
        self.tables.remove(Table::Entries.filing(entry))?;
        let Place { cell, seq, .. } = entry.place();
        if !self.has_twins(cell, seq)? {
            self.tables.remove(Table::Forks.at(&cell.0).number(seq))?;
        }
        self.change_chain(cell, |chain| chain.entries = chain.entries.saturating_sub(1))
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
        } else {
            let siblings: Option<u64> = self.tables.get(&Table::Siblings.place(parent))?;
            self.tables.put(Table::Siblings.place(parent), &(siblings.unwrap_or(0) + 1));
        }
        Ok(false)
    }

    /// Takes a tip out of the frontier.
    pub(super) fn unlink(&mut self, tip: &Entry) -> Result<()> {
        self.tables.remove(Table::Tips.place(tip.place()))?;
        self.stage_mark(Mark::Tip(tip.place()), false);
        let Some(parent) = tip.parent() else { return Ok(()) };
        match self.tables.get::<u64>(&Table::Siblings.place(parent))? {
            Some(..=1) => _ = self.tables.remove(Table::Siblings.place(parent))?,
            Some(siblings) => self.tables.put(Table::Siblings.place(parent), &(siblings - 1)),
            None if self.tables.remove(Table::Gaps.place(parent))? => {
                self.stage_mark(Mark::Gap(parent), false);
            }
            None => {
                self.tables.put(Table::Tips.place(parent), &());
                self.stage_mark(Mark::Tip(parent), true);
            }
        }
        Ok(())
    }

    pub(super) fn is_gap(&self, place: Place) -> Result<bool> {
        self.tables.has(&Table::Gaps.place(place))
    }

    /// A run of several has no twins.
    pub(super) fn count_in_chain(&mut self, run: &[Entry]) -> Result<()> {
        let Some(Place { cell, seq, .. }) = run.first().map(Entry::place) else { return Ok(()) };
        if self.has_twins(cell, seq)? {
            if !self.tables.has_any(&Table::Forks.at(&cell.0))? {
                self.staged.changes.forks.push(cell);
            }
            self.tables.put(Table::Forks.at(&cell.0).number(seq), &());
        }
        self.change_chain(cell, |chain| {
            chain.entries += run.len() as u64;
            chain.latest = run.iter().map(|it| it.header.time).fold(chain.latest, Timestamp::max);
        })
    }

    fn has_twins(&self, cell: CellId, seq: u64) -> Result<bool> {
        let twins = Table::Entries.at(&cell.0).number(seq).all();
        Ok(self.tables.rows(twins).nth(1).transpose()?.is_some())
    }

    pub(super) fn change_chain(
        &mut self,
        cell: CellId,
        change: impl FnOnce(&mut Chain),
    ) -> Result<()> {
        let mut chain = self.chain(cell)?;
        change(&mut chain);
        match chain.entries {
            0 => _ = self.tables.remove(Table::Chains.at(&cell.0))?,
            _ => self.tables.put(Table::Chains.at(&cell.0), &chain),
        }
        Ok(())
    }

    pub(super) fn chain(&self, cell: CellId) -> Result<Chain> {
        Ok(self.tables.get(&Table::Chains.at(&cell.0))?.unwrap_or_default())
    }
}

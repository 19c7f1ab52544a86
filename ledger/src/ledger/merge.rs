//! Letting in what others wrote. Everything is checked here, once, whoever brought it.

use serde::{Deserialize, Serialize};

use crate::entry::Unverified;
use crate::store::Result;
use crate::tables::Table;
use crate::trust::keys::Cell;
use crate::{Article, Flaw, Flaws, Ledger, Purpose, RawEntry, Signed, Timestamp};

/// Entries on their way between ledgers, with the endorsements that prove them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// What the owner signed.
    pub articles: Vec<Signed>,
    /// Vessels' endorsements of their cells.
    pub cells: Vec<Signed>,
    /// The entries, in any order.
    pub entries: Vec<RawEntry>,
}

/// What became of a batch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Merged {
    /// Entries that were new.
    pub entries: u64,
    /// Articles that were new.
    pub articles: u64,
    /// Entries that the ledger had already.
    pub duplicates: u64,
    /// New entries of revoked vessels that are not in the ledger, at least for now.
    pub void: u64,
    /// Whether a new entry follows one that the ledger lacks.
    pub opened_gap: bool,
    /// Entries and endorsements that were refused.
    pub refused: Flaws,
}

impl Merged {
    /// Whether all of the batch is now in the ledger.
    pub fn is_plain(&self) -> bool {
        self.void == 0 && self.refused.total() == 0
    }

    /// Adds the outcome of a later batch.
    pub fn add(&mut self, later: &Self) {
        self.entries += later.entries;
        self.articles += later.articles;
        self.void += later.void;
        self.duplicates += later.duplicates;
        self.opened_gap |= later.opened_gap;
        self.refused.add(&later.refused);
    }
}

impl Ledger {
    /// Adds all that is sound in `batch`, which arrived at `now`, and counts the rest.
    pub fn merge(&mut self, batch: Batch, now: Timestamp) -> Result<Merged> {
        self.transact(now, |ledger| {
            let mut merged = Merged::default();
            for signed in batch.articles {
                let known = ledger.tables.signed(&Table::Articles.at(&signed.hash().0))?;
                if known.as_ref() == Some(&signed) {
                    continue;
                }
                match Article::verify(signed, ledger.owner) {
                    Ok(article) => merged.articles += u64::from(ledger.insert_article(&article)?),
                    Err(flaw) => merged.refused.count(flaw),
                }
            }
            if merged.articles > 0 && ledger.is_resettling()? {
                ledger.stage_step(ledger.step_entries)?;
            }
            for signed in batch.cells {
                if let Err(flaw) = ledger.merge_cell(&signed)? {
                    merged.refused.count(flaw);
                }
            }
            ledger.merge_entries(batch.entries, &mut merged)?;
            Ok(merged)
        })
    }

    fn merge_cell(&mut self, signed: &Signed) -> Result<Result<(), Flaw>> {
        let cell: Cell = match signed.peek(Purpose::Cell, self.fleet) {
            Ok(cell) => cell,
            Err(flaw) => return Ok(Err(flaw)),
        };
        if self.tables.signed(&Table::Cells.at(&cell.id().0))?.as_ref() == Some(signed) {
            return Ok(Ok(()));
        }
        let verdict = self.check_cell(&cell, signed)?;
        if verdict.is_ok() {
            self.insert_cell(cell.id(), signed)?;
        }
        Ok(verdict)
    }

    pub(super) fn check_cell(&self, cell: &Cell, signed: &Signed) -> Result<Result<(), Flaw>> {
        let endorsed = self.is_endorsed(cell.vessel)?;
        Ok(if endorsed { signed.check_vessel(cell.vessel) } else { Err(Flaw::Unendorsed) })
    }

    fn merge_entries(&mut self, entries: Vec<RawEntry>, merged: &mut Merged) -> Result<()> {
        let parse =
            |raw: RawEntry| raw.parse(self.fleet).map_err(|flaw| merged.refused.count(flaw)).ok();
        let mut parsed = Vec::from_iter(entries.into_iter().filter_map(parse));
        if self.redacted_count()? > 0 {
            for entry in &mut parsed {
                self.is_redacted(entry.place().id)?.then(|| entry.erase());
            }
        }
        // Oldest first, so that a run of entries opens no gaps on its way in.
        parsed.sort_by_key(Unverified::place);
        let mut is_known = Vec::with_capacity(parsed.len());
        for run in parsed.chunk_by(|one, next| next.parent() == Some(one.place())) {
            let is_vacant = self.is_vacant(run[0].place(), run[run.len() - 1].place())?;
            for entry in run {
                // Only the very same bytes skip the check: a changed copy must be counted.
                let held = if is_vacant { None } else { self.locate(entry.place())? };
                is_known.push(held.is_some_and(|(_, held)| held.raw == *entry.raw()));
            }
        }
        let (count, mut is_known) = (parsed.len() as u64, is_known.into_iter());
        parsed.retain(|_| is_known.next() == Some(false));

        let (mut refused, before) = (Flaws::default(), self.staged.arrivals);
        let verdicts = self.judge(parsed)?.into_iter();
        let sound = verdicts.filter_map(|it| it.map_err(|flaw| refused.count(flaw)).ok()).collect();
        let intake = self.take_in(sound)?;
        if intake.new > 0 && self.is_walking()? {
            self.stage_step_past(intake.new as usize)?;
        }
        merged.refused.add(&refused);
        merged.duplicates = count - refused.total() - intake.new;
        merged.opened_gap = intake.opened_gap;
        // This counts entries that were set aside before, and that these have linked to a tip.
        merged.entries = self.staged.arrivals - before;
        merged.void = intake.new.saturating_sub(merged.entries);
        Ok(())
    }
}

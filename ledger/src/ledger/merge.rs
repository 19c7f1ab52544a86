//! Letting in what others wrote. Everything is checked here, once, whoever brought it.

use std::collections::BTreeMap;

use ed25519_dalek::VerifyingKey;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::entry::{Entry, Unverified};
use crate::store::Result;
use crate::tables::Table;
use crate::trust::keys::Cell;
use crate::trust::signed::public_key;
use crate::{Article, CellId, Flaw, Flaws, Ledger, Purpose, RawEntry, Signed, Timestamp};

/// Fewer signatures than this are checked sooner than other threads could be woken.
const PARALLEL_ENTRIES_MIN: usize = 16;
/// This many are checked while as many before them are taken in.
const STAGE_ENTRIES: usize = 256;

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
                let known = ledger.tables.get::<Signed>(&Table::Articles.at(&signed.hash().0))?;
                if known.as_ref() == Some(&signed) {
                    continue;
                }
                match Article::verify(signed, ledger.owner) {
                    Ok(article) => merged.articles += u64::from(ledger.insert_article(&article)?),
                    Err(flaw) => merged.refused.count(flaw),
                }
            }
            ledger.resettle()?;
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
        let key = Table::Cells.at(&cell.id().0);
        let known: Option<Signed> = self.tables.get(&key)?;
        if known.as_ref() == Some(signed) {
            return Ok(Ok(()));
        }
        let verdict = self.check_cell(&cell, signed)?;
        if verdict.is_ok() && known.is_none() {
            self.tables.put(key, signed);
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
        // Oldest first, so that a run of entries opens no gaps on its way in.
        parsed.sort_by_key(Unverified::place);
        let mut unknown = Vec::new();
        for entry in parsed {
            // Only the very same bytes skip the check: a changed copy must be counted.
            if self.raw(entry.place())?.is_some_and(|(_, raw)| raw == *entry.raw()) {
                merged.duplicates += 1;
            } else {
                unknown.push(entry);
            }
        }
        let (before, mut new) = (self.staged.entries, 0);
        let (mut last_cell, mut reaches) = (None, Vec::new());
        self.cell_keys(&unknown)?.check(unknown, |verdict| {
            match verdict {
                Err(flaw) => merged.refused.count(flaw),
                Ok(entry) if self.raw(entry.place())?.is_some() => merged.duplicates += 1,
                Ok(entry) => {
                    if last_cell.replace(entry.cell()) != Some(entry.cell()) {
                        reaches = self.reaches(self.author(entry.cell())?.vessel)?;
                    }
                    if reaches.is_empty() {
                        merged.opened_gap |= self.insert(&entry)?;
                    } else {
                        self.insert_revoked(&entry, &reaches)?;
                    }
                    new += 1;
                }
            }
            Ok(())
        })?;
        // This counts entries that were set aside before, and that these have linked to a tip.
        merged.entries = (self.staged.entries - before).unsigned_abs();
        merged.void = u64::saturating_sub(new, merged.entries);
        Ok(())
    }

    pub(super) fn cell_keys(&self, entries: &[Unverified]) -> Result<CellKeys> {
        let mut keys = BTreeMap::new();
        for cell in entries.iter().map(|entry| entry.place().cell) {
            if let std::collections::btree_map::Entry::Vacant(slot) = keys.entry(cell) {
                let known = self.cell(cell)?.ok_or(Flaw::Unendorsed);
                slot.insert(known.and_then(|(cell, _)| public_key(&cell.key)));
            }
        }
        Ok(CellKeys(keys))
    }
}

/// The endorsed keys of the cells that some entries name.
pub(super) struct CellKeys(BTreeMap<CellId, Result<VerifyingKey, Flaw>>);

impl CellKeys {
    /// Checks those entries on all cores, while `take` gets the verdicts in order on this thread.
    pub(super) fn check(
        &self,
        entries: Vec<Unverified>,
        mut take: impl FnMut(Result<Entry, Flaw>) -> Result<()>,
    ) -> Result<()> {
        let check = |entry: Unverified| match &self.0[&entry.place().cell] {
            Ok(key) => entry.verify(key),
            Err(flaw) => Err(*flaw),
        };
        if entries.len() < PARALLEL_ENTRIES_MIN {
            return entries.into_iter().map(check).try_for_each(take);
        }
        let (mut entries, mut checked) = (entries.into_iter(), Vec::new());
        while entries.len() > 0 {
            let next = Vec::from_iter(entries.by_ref().take(STAGE_ENTRIES));
            let ready = std::mem::take(&mut checked);
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| checked = next.into_par_iter().map(check).collect());
                ready.into_iter().try_for_each(&mut take)
            })?;
        }
        checked.into_iter().try_for_each(take)
    }
}

//! Working out what a revocation would keep, in steps of a bounded size.
//!
//! Times choose only among entries that are here now, and never outrank the chain: an entry that
//! follows a void one is void, however early it claims to be.

use std::collections::BTreeSet;
use std::task::Poll;

use serde::{Deserialize, Serialize};

use crate::store::Result;
use crate::tables::{self, Key, Table};
use crate::{Author, CellId, Entry, Ledger, Order, Place, VesselId};

/// How much of a vessel's writing a revocation keeps. The default is all that this ledger holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Keep {
    /// The starts of entries' ids. A cell keeps nothing after its entry here, and one with none
    /// here keeps what comes before the latest of them in ledger order.
    pub through: Vec<String>,
    /// Cells that keep nothing.
    pub dropped: Vec<CellId>,
    /// Whether no cell keeps anything.
    pub nothing: bool,
}

/// What revoking a vessel now would keep.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Verdicts {
    /// The tips to name.
    pub tips: Vec<Place>,
    /// Each of its cells.
    pub cells: Vec<Kept>,
}

/// What a revocation would keep of one cell.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kept {
    /// The cell.
    pub author: Author,
    /// Entries that stay.
    pub kept: u64,
    /// Entries that become void.
    pub void: u64,
    /// The last that stays.
    pub last: Option<Order>,
}

/// Reads a vessel's entries, cell by cell: first for those that [`Keep::through`] names, if any.
pub struct Weighing {
    vessel: VesselId,
    keep: Keep,
    /// For each start of an id, up to two entries that have it.
    named: Vec<Vec<Order>>,
    is_naming: bool,
    cell: Option<Scale>,
    verdicts: Verdicts,
}

/// One cell, as far as it has been read.
struct Scale {
    summary: Kept,
    after: Option<Key>,
    /// The number of its named entry, and the position of that and of each before it.
    line: Option<(u64, Vec<u64>)>,
    /// Where that line is still to be followed.
    next: Option<Place>,
    tips: BTreeSet<Place>,
    /// Those of the last two sequence numbers.
    void: BTreeSet<Place>,
}

impl Weighing {
    /// Nothing is read until the first step.
    pub fn new(vessel: VesselId, mut keep: Keep) -> Self {
        keep.through.iter_mut().for_each(|start| *start = start.to_lowercase());
        let (named, is_naming) = (vec![Vec::new(); keep.through.len()], !keep.through.is_empty());
        Self { vessel, keep, named, is_naming, cell: None, verdicts: Verdicts::default() }
    }

    /// Reads on, and shows `on_void` each entry that would not stay. It ends with `None` if an id
    /// in its [`Keep`] begins no single entry of this vessel.
    pub fn step(
        &mut self,
        ledger: &Ledger,
        mut on_void: impl FnMut(&Entry),
    ) -> Result<Poll<Option<Verdicts>>> {
        // An entry is only read here, so a step can take more of them.
        for _ in 0..4 * ledger.step_entries {
            if let Some(mut scale) = self.cell.take() {
                let goes_on = self.read_one(ledger, &mut scale, &mut on_void)?;
                self.cell = Some(scale);
                if goes_on {
                    continue;
                }
            }
            let last = self.cell.take().map(|Scale { summary, tips, .. }| {
                let cell = summary.author.cell;
                self.verdicts.tips.extend(tips);
                self.verdicts.cells.extend((summary.kept + summary.void > 0).then_some(summary));
                cell
            });
            match ledger.cell_after(self.vessel, last)? {
                Some(cell) => self.cell = Some(self.scale(ledger.author(cell)?)),
                None if self.named.iter().any(|it| it.len() != 1) => return Ok(Poll::Ready(None)),
                None if std::mem::take(&mut self.is_naming) => {}
                None => return Ok(Poll::Ready(Some(std::mem::take(&mut self.verdicts)))),
            }
        }
        Ok(Poll::Pending)
    }

    fn scale(&self, author: Author) -> Scale {
        let named = self.named.iter().flatten().map(|order| order.place);
        let next = named.filter(|it| it.cell == author.cell && !self.is_naming).max();
        let summary = Kept { author, kept: 0, void: 0, last: None };
        let (after, tips, void) = Default::default();
        Scale { summary, after, line: next.map(|it| (it.seq, Vec::new())), next, tips, void }
    }

    /// False if the cell has no more.
    fn read_one(
        &mut self,
        ledger: &Ledger,
        scale: &mut Scale,
        on_void: &mut impl FnMut(&Entry),
    ) -> Result<bool> {
        if let Some((place, (_, line))) = scale.next.zip(scale.line.as_mut()) {
            let entry = ledger.find(place)?;
            // No entry lies at 0, so any other at the number of one that is missing is off the line.
            line.push(entry.as_ref().map_or(0, |entry| entry.position));
            scale.next = entry.and_then(|entry| entry.parent());
            return Ok(true);
        }
        let range = Table::Entries.at(&scale.summary.author.cell.0).after(scale.after.take());
        let Some((filing, _)) = ledger.tables.rows(range).next().transpose()? else {
            return Ok(false);
        };
        scale.after = Some(filing.clone().into());
        if self.is_naming {
            for (start, found) in self.keep.through.iter().zip(&mut self.named) {
                if found.len() < 2 && tables::id_may_begin(&filing, start) {
                    let order = ledger.entry_in(&filing)?.order();
                    found.extend(order.place.id.to_string().starts_with(start).then_some(order));
                }
            }
            return Ok(true);
        }
        let entry = ledger.entry_in(&filing)?;
        let place = entry.place();
        while scale.void.first().is_some_and(|old| old.seq + 1 < place.seq) {
            scale.void.pop_first();
        }
        if self.stays(scale, &entry) {
            entry.parent().iter().for_each(|parent| _ = scale.tips.remove(parent));
            scale.tips.insert(place);
            scale.summary.kept += 1;
            scale.summary.last = scale.summary.last.max(Some(entry.order()));
        } else {
            scale.void.insert(place);
            scale.summary.void += 1;
            on_void(&entry);
        }
        Ok(true)
    }

    fn stays(&self, scale: &Scale, entry: &Entry) -> bool {
        let Place { cell, seq, .. } = entry.place();
        if self.keep.nothing || self.keep.dropped.contains(&cell) {
            return false;
        }
        // In a named entry's own cell, a branch that it does not follow is void too.
        if let Some((end, line)) = &scale.line {
            let Some(depth) = end.checked_sub(seq) else { return false };
            if let Some(on_line) = line.get(depth as usize) {
                return *on_line == entry.position;
            }
        }
        self.named.iter().flatten().max().is_none_or(|limit| entry.order() <= *limit)
            && !entry.parent().is_some_and(|parent| scale.void.contains(&parent))
    }
}

impl Ledger {
    /// Every step of a [`Weighing`] at once.
    pub fn weigh_revocation(&self, vessel: VesselId, keep: &Keep) -> Result<Option<Verdicts>> {
        let mut weighing = Weighing::new(vessel, keep.clone());
        loop {
            if let Poll::Ready(verdicts) = weighing.step(self, |_| {})? {
                return Ok(verdicts);
            }
        }
    }
}

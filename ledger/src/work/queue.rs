//! Who waits for what, so that those who wait get the work in the order in which they came.
//!
//! The queue is a courtesy, and no claim's safety rests on it. Whoever has let those ahead have
//! their chance in vain passes them, which takes them out.

use serde::{Deserialize, Serialize};

use super::act::Pen;
use super::key::WorkId;
use super::payload::{Leave, Wait};
use crate::entry::NUMBER_MAX;
use crate::store::StoreError;
use crate::tables::{self, Table};
use crate::{Bid, CellKey, EntryId, Ledger, Name, Paths, Timestamp, Work};

/// Waiters that are looked at. With more, the order is no longer strict.
const WAITERS_MAX: usize = 4096;
/// Waiters that one claim takes out.
const PASSED_MAX: usize = 64;

/// A place in the queue. The lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Turn {
    number: u64,
    /// The entry that took it.
    pub entry: EntryId,
}

type Waiter = (u64, WorkId, Option<Paths>);

impl Ledger {
    /// The entries of those who wait for `bid`'s key or paths, and come before `turn`.
    pub fn ahead(&self, bid: &Bid, turn: Option<Turn>) -> Result<Vec<EntryId>, StoreError> {
        let mut ahead = self.waiters(bid)?;
        ahead.retain(|it| turn.is_none_or(|turn| *it < turn && it.entry != turn.entry));
        Ok(ahead.into_iter().take(PASSED_MAX).map(|it| it.entry).collect())
    }

    /// Puts the holder at the end of the queue for `bid`, or back at the `turn` that it had.
    pub fn join_queue(
        &mut self,
        cell: &CellKey,
        session: Option<&Name>,
        bid: &Bid,
        turn: Option<Turn>,
        now: Timestamp,
    ) -> Result<Option<Turn>, StoreError> {
        let number = match turn {
            Some(turn) if self.tables.has(&Table::Waiters.at(&turn.entry.0))? => {
                return Ok(Some(turn));
            }
            Some(turn) => turn.number,
            None => self.waiters(bid)?.last().map_or(0, |it| it.number.min(NUMBER_MAX - 1)) + 1,
        };
        let (work, paths) = (bid.work.clone(), bid.paths.clone());
        let wait = Wait { work, session: session.cloned(), paths, number };
        let pen = Pen { cell, session, now };
        let written = self.transact(now, |ledger| ledger.stage_payload(pen, "wait", &wait))?;
        Ok(written.ok().map(|entry| Turn { number, entry }))
    }

    /// Gives up `turn`, unless it is already over.
    pub fn leave_queue(
        &mut self,
        cell: &CellKey,
        work: &Work,
        turn: Turn,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        if !self.tables.has(&Table::Waiters.at(&turn.entry.0))? {
            return Ok(());
        }
        let (pen, leave) = (Pen { cell, session: None, now }, Leave::of(work, turn.entry));
        self.transact(now, |ledger| ledger.stage_payload(pen, "leave", &leave).map(drop))
    }

    pub(super) fn note_wait(&mut self, entry: EntryId, wait: &Wait) -> Result<(), StoreError> {
        if !self.tables.has(&Table::Passed.at(&entry.0))? {
            let waiter: Waiter = (wait.number, wait.work.id(), wait.paths.clone());
            self.tables.put(Table::Waiters.at(&entry.0), &waiter);
        }
        Ok(())
    }

    pub(super) fn note_passed(&mut self, waits: &[EntryId]) -> Result<(), StoreError> {
        for entry in waits {
            self.tables.put(Table::Passed.at(&entry.0), &());
            self.tables.remove(Table::Waiters.at(&entry.0))?;
        }
        Ok(())
    }

    fn waiters(&self, bid: &Bid) -> Result<Vec<Turn>, StoreError> {
        let (work, mut turns) = (bid.work.id(), Vec::new());
        for row in self.tables.rows(Table::Waiters.key().all()).take(WAITERS_MAX) {
            let (key, value) = row?;
            let (number, theirs, paths): Waiter = tables::value(&value)?;
            let both = paths.as_ref().zip(bid.paths.as_ref());
            if theirs == work || both.is_some_and(|(a, b)| a.overlap(b).is_some()) {
                turns.push(Turn { number, entry: EntryId(tables::id_in(&key)?) });
            }
        }
        turns.sort();
        Ok(turns)
    }
}

//! Who waits for what, so that those who wait get the work in the order in which they came.
//!
//! The queue is a courtesy, and no claim's safety rests on it. Whoever has let those ahead have
//! their chance in vain passes them, which takes them out.

use creatura_ledger::store::Result;
use creatura_ledger::{CellKey, EntryId, NUMBER_MAX, Name, Timestamp};
use serde::{Deserialize, Serialize};

use crate::index::records::Waiter;
use crate::index::tables::{self, Table};
use crate::payload::{Leave, Wait};
use crate::rules::act::Writer;
use crate::{Bid, Board, Work};

/// Waiters that are looked at. With more, the order is no longer strict.
const WAITERS_MAX: usize = 4096;
/// Waiters that one claim takes out.
const PASSED_MAX: usize = 64;

/// A place in the queue. The lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QueuePlace {
    number: u64,
    /// The entry that took it.
    pub entry: EntryId,
}

impl Board {
    /// The entries of those who wait for `bid`'s key or paths, and come before `turn`.
    pub fn ahead(&self, bid: &Bid, turn: Option<QueuePlace>) -> Result<Vec<EntryId>> {
        let mut ahead = self.waiters(bid)?;
        ahead.retain(|place| turn.is_none_or(|turn| *place < turn && place.entry != turn.entry));
        Ok(ahead.into_iter().take(PASSED_MAX).map(|place| place.entry).collect())
    }

    /// Puts the holder at the end of the queue for `bid`, or back at the `turn` that it had.
    pub fn join_queue(
        &mut self,
        cell: &CellKey,
        session: Option<&Name>,
        bid: &Bid,
        turn: Option<QueuePlace>,
        now: Timestamp,
    ) -> Result<Option<QueuePlace>> {
        let number = match turn {
            Some(turn) if self.tables.has(&Table::Waiters.at(&turn.entry.0))? => {
                return Ok(Some(turn));
            }
            Some(turn) => turn.number,
            None => self.waiters(bid)?.last().map_or(0, |it| it.number.min(NUMBER_MAX - 1)) + 1,
        };
        let (work, paths) = (bid.work.clone(), bid.paths.clone());
        let wait = Wait { work, session: session.cloned(), paths, number };
        let written = self.stage_payload(Writer { cell, session, now }, "wait", &wait)?;
        Ok(written.ok().map(|entry| QueuePlace { number, entry }))
    }

    /// Gives up `turn`, unless it is already over.
    pub fn leave_queue(
        &mut self,
        cell: &CellKey,
        work: &Work,
        turn: QueuePlace,
        now: Timestamp,
    ) -> Result<()> {
        if !self.tables.has(&Table::Waiters.at(&turn.entry.0))? {
            return Ok(());
        }
        let leave = Leave { work: work.clone(), wait: turn.entry };
        self.stage_payload(Writer { cell, session: None, now }, "leave", &leave).map(drop)
    }

    fn waiters(&self, bid: &Bid) -> Result<Vec<QueuePlace>> {
        let (works, mut turns) = (self.ids(&bid.work)?, Vec::new());
        let names = self.names(bid.paths.as_ref().map(|paths| &paths.repo))?;
        for row in self.tables.rows(Table::Waiters.key().all()).take(WAITERS_MAX) {
            let (key, value) = row?;
            let (number, theirs, paths): Waiter = tables::value(&value)?;
            let both = paths.as_ref().filter(|it| names.contains(&it.repo)).zip(bid.paths.as_ref());
            if works.contains(&theirs) || both.is_some_and(|(a, b)| a.overlap(b).is_some()) {
                turns.push(QueuePlace { number, entry: EntryId(tables::id_in(&key)?) });
            }
        }
        turns.sort();
        Ok(turns)
    }
}

//! A claimant's place among those who wait for the same work.

use std::time::Duration;

use creatura_ledger::store::StoreError;
use creatura_ledger::{Bid, CellKey, EntryId, Ledger, Name, Timestamp, Turn, Work};

/// How long free work is left to each waiter that is ahead, which may have died or been cut off.
const CHANCE: Duration = Duration::from_secs(2);
const CHANCES_MAX: usize = 3;

#[derive(Clone, Default)]
pub(super) struct Queuing {
    pub(super) turn: Option<Turn>,
    /// The waiter at the head, and since when it has been left the work.
    pub(super) head: Option<(EntryId, Duration)>,
}

impl Queuing {
    /// Has `bid` defer to those ahead, or pass them.
    pub(super) fn place(&mut self, ledger: &Ledger, bid: &mut Bid) -> Result<(), StoreError> {
        let (ahead, now) = (ledger.ahead(bid, self.turn)?, ledger.uptime());
        let since = |head: &EntryId| self.head.filter(|it| it.0 == *head).unwrap_or((*head, now));
        self.head = ahead.first().map(since);
        let patience = CHANCE * ahead.len().min(CHANCES_MAX) as u32;
        bid.defers = self.head.is_some_and(|(_, since)| now < since + patience);
        bid.passes = ahead.into_iter().chain(self.turn.map(|it| it.entry)).collect();
        Ok(())
    }

    /// The work is not free, so nobody's chance has begun.
    pub(super) fn note_held(&mut self) {
        self.head = None;
    }

    pub(super) fn join(
        &mut self,
        ledger: &mut Ledger,
        cell: &CellKey,
        session: Option<&Name>,
        bid: &Bid,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        self.turn = ledger.join_queue(cell, session, bid, self.turn, now)?;
        Ok(())
    }

    pub(super) fn leave(
        &mut self,
        ledger: &mut Ledger,
        cell: &CellKey,
        work: &Work,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        self.turn.take().map_or(Ok(()), |turn| ledger.leave_queue(cell, work, turn, now))
    }
}

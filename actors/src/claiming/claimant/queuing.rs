//! A claimant's place among those who wait for the same work.

use std::time::Duration;

use creatura_board::contest::QueuePlace;
use creatura_board::{Bid, Board, Work};
use creatura_ledger::store::Result;
use creatura_ledger::{CellKey, EntryId, Name, Timestamp};

/// How long free work is left to each waiter that is ahead, which may have died or been cut off.
const CHANCE: Duration = Duration::from_secs(2);
const CHANCES_MAX: usize = 3;

#[derive(Clone, Default)]
pub(super) struct Queuing {
    pub(super) turn: Option<QueuePlace>,
    /// The waiter at the head, and since when it has been left the work.
    pub(super) head: Option<(EntryId, Duration)>,
}

impl Queuing {
    /// Has `bid` defer to those ahead, or pass them.
    pub(super) fn place(&mut self, board: &Board, bid: &mut Bid) -> Result<()> {
        let (ahead, now) = (board.ahead(bid, self.turn)?, board.uptime());
        let since = |head: &EntryId| self.head.filter(|it| it.0 == *head).unwrap_or((*head, now));
        self.head = ahead.first().map(since);
        let patience = CHANCE * ahead.len().min(CHANCES_MAX) as u32;
        bid.defers = self.head.is_some_and(|(_, since)| now < since + patience);
        bid.passes = ahead.into_iter().chain(self.turn.map(|place| place.entry)).collect();
        Ok(())
    }

    /// The work is not free, so nobody's chance has begun.
    pub(super) fn note_held(&mut self) {
        self.head = None;
    }

    pub(super) fn join(
        &mut self,
        board: &mut Board,
        cell: &CellKey,
        session: Option<&Name>,
        bid: &Bid,
        now: Timestamp,
    ) -> Result<()> {
        self.turn = board.join_queue(cell, session, bid, self.turn, now)?;
        Ok(())
    }

    pub(super) fn leave(
        &mut self,
        board: &mut Board,
        cell: &CellKey,
        work: &Work,
        now: Timestamp,
    ) -> Result<()> {
        self.turn.take().map_or(Ok(()), |turn| board.leave_queue(cell, work, turn, now))
    }
}

//! A claimant's place among those who wait for the same work.

use std::time::Duration;

use creatura_board::contest::QueuePlace;
use creatura_board::{Bid, Board};
use creatura_ledger::EntryId;
use creatura_ledger::store::Result;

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
}

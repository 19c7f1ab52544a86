//! When a running node looks after its own claims. The ledger says what that writes.

use std::time::Duration;

use creatura_board::contest::Unsettled;
use creatura_board::{Board, ClaimRef, Process};
use creatura_ledger::Identity;
use creatura_ledger::store::Result;
use creatura_mesh::Now;

/// How often it checks that watched processes live, unless a heartbeat is due sooner.
const WATCH_INTERVAL: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(200)];
/// The least time between two looks at its claims, and how much each claim adds to either wait.
const TEND_GAP: Duration = Duration::from_millis(50);
const GAP_PER_CLAIM: Duration = Duration::from_millis(1);
/// When to try again after a failure, or while some claim is in doubt.
const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Upkeep {
    watch_at: Option<Duration>,
    tend_at: Option<Duration>,
    not_before: Duration,
    /// The ledger's revision when its claims were last looked at.
    seen: u64,
}

impl Upkeep {
    pub(crate) fn new() -> Self {
        let at_once = Some(Duration::ZERO);
        Self { watch_at: at_once, tend_at: at_once, not_before: Duration::ZERO, seen: 0 }
    }

    pub(crate) fn timeout(&self) -> Option<Duration> {
        self.watch_at.into_iter().chain(self.tend_at).min()
    }

    /// A claim may have gained a process to watch.
    pub(crate) fn watch_soon(&mut self, now: Now) {
        self.watch_at = Some(now.steady);
    }

    /// A claim may have lost its claimant.
    pub(crate) fn tend_soon(&mut self) {
        self.tend_at = Some(self.not_before);
    }

    /// Something that it has given is still to do.
    pub(crate) fn retry(&mut self, now: Now) {
        self.tend_at.get_or_insert(now.steady + RETRY);
    }

    /// Whether [`Upkeep::tend`] would now look at the claims.
    pub(crate) fn is_due(&self, board: &Board, now: Now) -> bool {
        let soon = (board.revision() != self.seen).then_some(self.not_before);
        soon.or(self.tend_at).is_some_and(|at| at <= now.steady)
    }

    /// Does what is due, and gives the claims that a round could settle. A claimant is still
    /// deciding those that are `attended`.
    pub(crate) fn tend(
        &mut self,
        board: &mut Board,
        me: &Identity,
        lives: impl Fn(Process) -> Option<bool>,
        attended: &[ClaimRef],
        now: Now,
    ) -> Result<Vec<Unsettled>> {
        let is_due = |at: &mut Duration| *at <= now.steady;
        if self.watch_at.take_if(is_due).is_some() {
            self.watch_at = Some(now.steady + RETRY);
            let watched = board.tend_watches(me, lives, now.wall)?;
            let longest = WATCH_INTERVAL[1] + gap_for(watched.count);
            self.watch_at =
                watched.due_in.map(|due_in| now.steady + due_in.clamp(WATCH_INTERVAL[0], longest));
        }
        if board.revision() != self.seen {
            self.seen = board.revision();
            self.tend_soon();
        }
        if self.tend_at.take_if(is_due).is_none() {
            return Ok(Vec::new());
        }
        self.not_before = now.steady + RETRY;
        self.tend_at = Some(self.not_before);
        let tended = board.tend_claims(me, attended, now.wall)?;
        let gap = gap_for(tended.count);
        self.not_before = now.steady + TEND_GAP + gap;
        self.tend_at = tended.in_doubt.then_some(now.steady + RETRY + gap);
        Ok(tended.unsettled)
    }
}

/// So that a vessel with very many claims still spends most of its time on other things.
fn gap_for(claims: usize) -> Duration {
    GAP_PER_CLAIM * u32::try_from(claims).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests;

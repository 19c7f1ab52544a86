//! When a running node looks after its own claims. The ledger says what that writes.

use std::time::Duration;

use creatura_board::contest::{Agenda, Unsettled};
use creatura_board::{Board, ClaimRef, Process};
use creatura_ledger::Identity;
use creatura_ledger::store::Result;
use creatura_mesh::Now;

/// How often it checks that watched processes live, unless a heartbeat is due sooner.
const WATCH_INTERVAL: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(200)];
/// The least time between two looks at its claims or their processes, and how much each process that is watched, or
/// each claim that is in doubt, adds to the wait for the next look at all of those.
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
    agenda: Agenda,
    /// From when it may ask after every watched process again, and look at every claim in doubt.
    probe_at: Duration,
    revisit_at: Duration,
}

impl Upkeep {
    pub(crate) fn new() -> Self {
        let at_once = Some(Duration::ZERO);
        let (not_before, seen, agenda, probe_at, revisit_at) = Default::default();
        Self { watch_at: at_once, tend_at: at_once, not_before, seen, agenda, probe_at, revisit_at }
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
            let probes = self.probe_at <= now.steady;
            let lives = |process| if probes { lives(process) } else { Some(true) };
            let watched = board.tend_watches(me, lives, now.wall)?;
            if probes {
                self.probe_at = now.steady + gap_for(watched.processes).max(TEND_GAP);
            }
            let longest = WATCH_INTERVAL[1].max(self.probe_at.saturating_sub(now.steady));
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
        let revisits = self.revisit_at <= now.steady && !self.agenda.has_more();
        let tended = board.tend_agenda(me, &mut self.agenda, revisits, attended, now.wall)?;
        let (doubts, has_more) = (self.agenda.doubts(), self.agenda.has_more());
        if revisits || has_more {
            self.revisit_at = now.steady + RETRY + gap_for(doubts);
        }
        self.not_before = now.steady + TEND_GAP;
        let again =
            (doubts > 0 || tended.has_lingering).then_some(self.revisit_at.max(self.not_before));
        self.tend_at = if has_more { Some(self.not_before) } else { again };
        Ok(tended.unsettled)
    }
}

/// So that a vessel with very many claims still spends most of its time on other things.
fn gap_for(claims: usize) -> Duration {
    GAP_PER_CLAIM * u32::try_from(claims).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests;

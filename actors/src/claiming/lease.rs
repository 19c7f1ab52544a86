//! Keeping a claim: when to renew it, and when whatever runs under it must have stopped.

use std::time::Duration;

use creatura_board::lease::{GRACE_MAX, Recall, Term, wind_down};
use creatura_board::{ClaimView, Denial};
use serde::{Deserialize, Serialize};

use crate::api::{Claim, Claimed, Wanted};

/// The longest between two renewals: with a node, which answers most by itself, and with none.
const PACES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(2)];
const PACE_MIN: Duration = Duration::from_millis(10);

/// Why a holder must stop.
#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    /// Another has the work, or has done it.
    Lost(Denial),
    /// The owner evicted it, or it was handed off from outside.
    Recalled(Recall),
    /// A claim with no command was released or handed off.
    Ended,
    /// No majority renewed its lease in time.
    Lapsed,
    /// It delivered nothing for too long.
    Stalled,
    /// It has had all its time.
    TimedOut,
    /// The process for which it worked has ended.
    Orphaned(u32),
}

impl Stop {
    /// What the hand-off says.
    pub fn reason(&self) -> String {
        match self {
            Self::Recalled(recall) => &recall.reason,
            Self::Lapsed => "its lease could not be renewed",
            Self::Stalled => "it stalled",
            Self::TimedOut => "it timed out",
            Self::Lost(_) | Self::Ended | Self::Orphaned(_) => "its command was stopped",
        }
        .to_owned()
    }
}

/// When a command gets each signal, by the machine's uptime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deadline {
    /// `TERM`.
    pub term: Duration,
    /// `KILL`.
    pub kill: Duration,
}

impl Deadline {
    /// `TERM` at that time, and `KILL` after the usual grace.
    pub fn at(term: Duration) -> Self {
        Self { term, kill: term + GRACE_MAX }
    }

    /// Each signal at the earlier of its two times.
    pub fn sooner(self, other: Self) -> Self {
        Self { term: self.term.min(other.term), kill: self.kill.min(other.kill) }
    }

    /// So that all has ended before `end`, which closes a lease or a stall limit of `span`.
    fn before(end: Duration, span: Duration) -> Self {
        let [term, kill] = wind_down(span).map(|span| end.saturating_sub(span));
        Self { term, kill }
    }
}

/// A claim that was granted. Every `now` is the machine's uptime.
///
/// Send [`Lease::renewal`] at each [`Lease::pace`], give the answer to [`Lease::hear`], and then
/// give [`Lease::deadline`] to whatever guards the command. The guard must act on the last
/// deadline that it got, even if all this has hung.
#[derive(Clone, Debug)]
pub(crate) struct Lease {
    own: ClaimView,
    term: Term,
    /// A stop that was ordered, or lies ahead whatever is renewed.
    ordered: Option<(Stop, Duration)>,
}

impl Lease {
    /// `term` is what came with the grant. The holder must stop at `times_out`.
    pub(crate) fn new(own: ClaimView, term: Term, times_out: Option<Duration>) -> Self {
        Self { own, term, ordered: times_out.map(|at| (Stop::TimedOut, at)) }
    }

    /// The request that renews it.
    pub(crate) fn renewal(&self) -> Claim {
        let ClaimView { holder, session, work, .. } = self.own.clone();
        Claim::new(holder.name, session, Wanted::Renewal(work, self.term))
    }

    /// How long to wait between renewals.
    pub(crate) fn pace(&self, has_node: bool) -> Duration {
        let shortest = self.own.stall.map_or(self.own.lease, |stall| stall.min(self.own.lease));
        (shortest / 8).clamp(PACE_MIN, PACES[usize::from(!has_node)])
    }

    /// Takes in the answer to a renewal.
    pub(crate) fn hear(&mut self, answer: &Claimed, now: Duration) {
        // The guard has acted on that already.
        if let Some(stop) = self.stop(now) {
            self.order(stop, now);
        }
        match &answer.outcome {
            Ok(own) => {
                // For a command, the node has not waited out a takeover that a lapse allows.
                if now < self.term.ends() || !own.is_guarded || own.is_offline {
                    self.term = answer.term;
                }
                own.recall.iter().for_each(|it| self.order(Stop::Recalled(it.clone()), now));
            }
            Err(Denial::Unwitnessed(_) | Denial::Contested) => {}
            Err(Denial::Unclaimed(_)) => self.order(Stop::Ended, now),
            Err(denial) => self.order(Stop::Lost(denial.clone()), now),
        }
    }

    /// Has the holder stop now, unless it must already.
    pub(crate) fn order(&mut self, stop: Stop, now: Duration) {
        if self.ordered.as_ref().is_none_or(|(_, at)| now < *at) {
            self.ordered = Some((stop, now));
        }
    }

    /// Whether a holder with no command must be confirmed again before it goes on.
    pub(crate) fn has_lapsed(&self, now: Duration) -> bool {
        !self.own.is_offline && now >= self.term.ends()
    }

    /// Why the holder must have begun to stop by now, if it must.
    pub(crate) fn stop(&self, now: Duration) -> Option<Stop> {
        let due = self.limits().filter(|(_, deadline)| deadline.term <= now);
        due.min_by_key(|(_, deadline)| deadline.term).map(|(stop, _)| stop)
    }

    /// When its command is to be stopped, unless a later renewal says otherwise.
    pub(crate) fn deadline(&self) -> Option<Deadline> {
        self.limits().map(|(_, deadline)| deadline).reduce(Deadline::sooner)
    }

    fn limits(&self) -> impl Iterator<Item = (Stop, Deadline)> {
        let (own, Term { lease_ends, stall_ends }) = (&self.own, self.term);
        let lease =
            (!own.is_offline).then(|| (Stop::Lapsed, Deadline::before(lease_ends, own.lease)));
        let stall =
            stall_ends.zip(own.stall).map(|(end, it)| (Stop::Stalled, Deadline::before(end, it)));
        let ordered = self.ordered.clone().map(|(stop, at)| (stop, Deadline::at(at)));
        lease.into_iter().chain(stall).filter(|_| own.is_guarded).chain(ordered)
    }
}

#[cfg(test)]
mod tests {
    use creatura_board::{Act, Bid};
    use creatura_ledger::Timestamp;

    use super::*;
    use crate::claiming::fixture::founder;

    fn term(seconds: u64) -> Term {
        Term { lease_ends: Duration::from_secs(seconds), stall_ends: None }
    }

    /// One whose term ends at 60 s.
    fn lease(guarded: bool, offline: bool) -> Lease {
        let now = Timestamp::from_millis(1);
        let (me, mut board) = founder(1, now);
        let bid = Bid::new("k".parse().unwrap());
        board.act(&me.node_cell(), None, [Act::Claim(bid.clone())], now).unwrap();
        let mut own = board.row_of(&bid.work, now).unwrap().unwrap().standing;
        (own.is_guarded, own.is_offline) = (guarded, offline);
        Lease::new(own, term(60), None)
    }

    #[test]
    fn a_renewal_that_comes_late_counts_unless_a_command_had_to_stop() {
        for (guarded, offline, heard, ends) in [
            (true, false, 10, 120),
            (true, false, 60, 60),
            (false, false, 60, 120),
            (true, true, 60, 120),
        ] {
            let mut lease = lease(guarded, offline);
            let (turn, deferral, briefing, witnesses, watched) = Default::default();
            let (outcome, now) = (Ok(lease.own.clone()), Duration::from_secs(heard));
            let answer =
                Claimed { outcome, term: term(120), turn, deferral, briefing, witnesses, watched };
            lease.hear(&answer, now);
            assert_eq!(lease.term, term(ends), "{guarded} {offline} {heard}");
            let why = lease.stop(now).map(|it| it.reason());
            assert_eq!(why.as_deref(), (ends == 60).then_some("its lease could not be renewed"));
        }
    }

    #[test]
    fn a_lease_lapses_as_its_term_ends_unless_its_holder_goes_on_offline() {
        let has_lapsed = |(offline, at)| lease(false, offline).has_lapsed(Duration::from_secs(at));
        assert_eq!([(false, 59), (false, 60), (true, 60)].map(has_lapsed), [false, true, false]);
    }
}

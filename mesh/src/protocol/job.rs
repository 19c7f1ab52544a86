//! An errand that someone is waiting for, run with each of several targets.

use std::collections::BTreeMap;
use std::time::Duration;

use creatura_ledger::{Digest, VesselId};
use serde::{Deserialize, Serialize};

use super::caller::Lane;
use super::dialer::Dialer;
use super::peer::{Ended, Peer};
use super::{Failure, Now, Shared, Totals};
use crate::Target;

/// How long a dial may take while nobody has answered, and once somebody has.
const DIAL_PATIENCE: Duration = Duration::from_secs(6);
const DIAL_PATIENCE_ONCE_SYNCED: Duration = Duration::from_secs(1);
/// A node that has just admitted a peer reconnects, so losing a connection or two is normal.
const RECONNECTS_MAX: u32 = 3;

/// What to do with each target.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Errand {
    /// One round both ways.
    Sync,
    /// Get this sealed file, from one target after another until one has it.
    Fetch {
        /// Its hash.
        artifact: Digest,
        /// Its size.
        size: u64,
    },
    /// Give each hub this file, or else all that were shared from here and that it lacks.
    Stock(Option<Digest>),
}

impl Errand {
    pub(super) fn lane(self) -> Lane {
        if self == Self::Sync { Lane::Rounds } else { Lane::Files }
    }
}

/// Names one call of [`crate::Protocol::start`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SyncId(pub(super) u64);

/// How an errand went.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Synced {
    /// Entries that were new to a peer, summed over the peers.
    pub sent: u64,
    /// Entries that were new here.
    pub received: u64,
    /// Each node that was tried.
    pub legs: Vec<Leg>,
}

/// The part of an errand that concerns one node.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Leg {
    /// The vessel, or its address if it was never reached.
    pub target: Target,
    /// Why it did not succeed.
    pub problem: Option<String>,
}

enum Stage {
    /// For a connection since then, or for another job's round to end.
    Waiting(Duration),
    Running(VesselId),
    Over(Option<String>),
}

struct Attempt {
    target: Target,
    stage: Stage,
    reconnects: u32,
}

pub(super) struct Job {
    pub(super) id: SyncId,
    errand: Errand,
    attempts: Vec<Attempt>,
    before: Totals,
}

impl Job {
    pub(super) fn new(
        id: SyncId,
        errand: Errand,
        targets: impl IntoIterator<Item = Target>,
        shared: &Shared,
        now: Now,
    ) -> Self {
        let attempt = |target| Attempt { target, stage: Stage::Waiting(now.steady), reconnects: 0 };
        Self {
            id,
            errand,
            attempts: targets.into_iter().map(attempt).collect(),
            before: shared.totals,
        }
    }

    pub(super) fn dial_failed(
        &mut self,
        target: &Target,
        cause: &str,
        dialer: &Dialer,
        peers: &BTreeMap<VesselId, Peer>,
    ) {
        let called_back = dialer.peer(target).is_some_and(|peer| peers.contains_key(&peer));
        for attempt in self.attempts.iter_mut().filter(|attempt| attempt.target == *target) {
            if matches!(attempt.stage, Stage::Waiting(_)) && !called_back {
                attempt.stage = Stage::Over(Some(cause.to_owned()));
            }
        }
    }

    pub(super) fn disconnected(&mut self, peer: VesselId, now: Now) {
        for attempt in self.running_with(peer) {
            attempt.reconnects += 1;
            attempt.stage = match attempt.reconnects {
                ..=RECONNECTS_MAX => Stage::Waiting(now.steady),
                _ => Stage::Over(Some("the connection keeps breaking".to_owned())),
            };
        }
    }

    pub(super) fn ended(&mut self, peer: VesselId, ended: &Ended) {
        if ended.lane != self.errand.lane() {
            return;
        }
        for attempt in self.running_with(peer) {
            (attempt.target, attempt.stage) =
                (Target::Vessel(peer), Stage::Over(ended.problem.clone()));
        }
        if self.takes_turns() && self.has_succeeded() {
            self.attempts.retain(|attempt| matches!(attempt.stage, Stage::Over(_)));
        }
    }

    /// Gives up on a node that has been revoked.
    pub(super) fn exclude(&mut self, peer: VesselId) {
        self.running_with(peer)
            .for_each(|it| it.stage = Stage::Over(Some(Failure::Outcast.to_string())));
    }

    fn takes_turns(&self) -> bool {
        matches!(self.errand, Errand::Fetch { .. })
    }

    fn has_succeeded(&self) -> bool {
        self.attempts.iter().any(|it| matches!(it.stage, Stage::Over(None)))
    }

    fn running_with(&mut self, peer: VesselId) -> impl Iterator<Item = &mut Attempt> {
        self.attempts
            .iter_mut()
            .filter(move |it| matches!(it.stage, Stage::Running(id) if id == peer))
    }

    fn patience(&self) -> Duration {
        if self.has_succeeded() { DIAL_PATIENCE_ONCE_SYNCED } else { DIAL_PATIENCE }
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        let since =
            |it: &Attempt| if let Stage::Waiting(since) = it.stage { Some(since) } else { None };
        Some(self.attempts.iter().filter_map(since).min()? + self.patience())
    }

    /// Dials, and starts rounds. A round must begin after the job did, so the job can share only
    /// those in `begun`, which have sent nothing yet.
    pub(super) fn advance(
        &mut self,
        shared: &mut Shared,
        dialer: &mut Dialer,
        peers: &mut BTreeMap<VesselId, Peer>,
        begun: &mut Vec<VesselId>,
        now: Now,
    ) {
        let (patience, lane, takes_turns) =
            (self.patience(), self.errand.lane(), self.takes_turns());
        let mut running = self.attempts.iter().any(|it| matches!(it.stage, Stage::Running(_)));
        for attempt in &mut self.attempts {
            let Stage::Waiting(since) = attempt.stage else { continue };
            let linked =
                dialer.peer(&attempt.target).and_then(|id| Some((id, peers.get_mut(&id)?)));
            attempt.stage = match linked {
                Some((id, _)) if lane == Lane::Rounds && begun.contains(&id) => Stage::Running(id),
                Some((_, peer)) if peer.is_busy(lane) || (takes_turns && running) => {
                    Stage::Waiting(now.steady)
                }
                Some((id, peer)) => {
                    peer.begin(shared, self.errand, now);
                    begun.extend((lane == Lane::Rounds).then_some(id));
                    running = true;
                    Stage::Running(id)
                }
                None if now.steady >= since + patience => Stage::Over(Some("no answer".to_owned())),
                None if dialer.knows(&attempt.target) => {
                    dialer.dial(shared, &attempt.target);
                    continue;
                }
                None => {
                    Stage::Over(Some("it is not connected, and has no known address".to_owned()))
                }
            };
        }
    }

    pub(super) fn outcome(&self, totals: Totals) -> Option<Synced> {
        let mut problems: BTreeMap<&Target, &Option<String>> = BTreeMap::new();
        for attempt in &self.attempts {
            let Stage::Over(problem) = &attempt.stage else { return None };
            // One node may have been tried both by key and by address. Success counts.
            let known = problems.entry(&attempt.target).or_insert(problem);
            *known = problem.min(known);
        }
        let leg = |(target, problem): (&Target, &Option<String>)| Leg {
            target: target.clone(),
            problem: problem.clone(),
        };
        Some(Synced {
            sent: totals.sent - self.before.sent,
            received: totals.received - self.before.received,
            legs: problems.into_iter().map(leg).collect(),
        })
    }
}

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
/// The same for a claim once a hub has answered, since its rivals will ask that hub too.
const DIAL_PATIENCE_PAST_HUB: Duration = Duration::from_millis(250);
/// A claim does without a connected node that has been silent for this long.
const WITNESS_SILENCE_MAX: Duration = Duration::from_secs(5);
/// A node that has just admitted a peer reconnects, so losing a connection or two is normal.
const RECONNECTS_MAX: u32 = 3;

/// What to do with each target.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Errand {
    /// One round both ways.
    Sync,
    /// The same for someone who can't wait long. It leaves out nodes that are known to be out of
    /// reach, unless none is connected.
    Witness {
        /// How long a dial may take.
        dial: Duration,
        /// A node to try in any case.
        needed: Option<VesselId>,
    },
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
    /// Whether it exchanges entries, and not a file.
    pub fn is_round(self) -> bool {
        matches!(self, Self::Sync | Self::Witness { .. })
    }

    pub(super) fn lane(self) -> Lane {
        if self.is_round() { Lane::Rounds } else { Lane::Files }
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

impl Synced {
    /// The nodes with which it succeeded.
    pub fn reached(&self) -> impl Iterator<Item = VesselId> {
        self.legs.iter().filter_map(|leg| match leg {
            Leg { target: Target::Vessel(id), problem: None } => Some(*id),
            _ => None,
        })
    }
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
    is_hub: bool,
}

impl Attempt {
    fn has_succeeded(&self) -> bool {
        matches!(self.stage, Stage::Over(None))
    }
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
        let attempt = |target| Attempt {
            is_hub: shared.is_hub(&target),
            target,
            stage: Stage::Waiting(now.steady),
            reconnects: 0,
        };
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
        self.attempts.iter().any(Attempt::has_succeeded)
    }

    fn running_with(&mut self, peer: VesselId) -> impl Iterator<Item = &mut Attempt> {
        self.attempts
            .iter_mut()
            .filter(move |it| matches!(it.stage, Stage::Running(id) if id == peer))
    }

    /// How long each attempt's dial may take.
    fn patience(&self) -> impl Fn(&Attempt) -> Duration + use<> {
        let (errand, synced) = (self.errand, self.has_succeeded());
        let past_hub = self.attempts.iter().any(|it| it.is_hub && it.has_succeeded());
        move |attempt| match errand {
            Errand::Witness { dial, needed } => {
                let is_needed = needed.is_some_and(|id| attempt.target == Target::Vessel(id));
                match () {
                    _ if !synced || is_needed || attempt.is_hub => dial,
                    _ if past_hub => dial.min(DIAL_PATIENCE_PAST_HUB),
                    _ => dial.min(DIAL_PATIENCE_ONCE_SYNCED),
                }
            }
            _ if synced => DIAL_PATIENCE_ONCE_SYNCED,
            _ => DIAL_PATIENCE,
        }
    }

    pub(super) fn timeout(
        &self,
        dialer: &Dialer,
        peers: &BTreeMap<VesselId, Peer>,
    ) -> Option<Duration> {
        let patience = self.patience();
        let due = |attempt: &Attempt| {
            let dial = match attempt.stage {
                Stage::Waiting(since) => Some(since + patience(attempt)),
                Stage::Running(_) => None,
                Stage::Over(_) => return None,
            };
            match dialer.peer(&attempt.target).and_then(|id| peers.get(&id)) {
                Some(peer) => silence_ends(self.errand, peer),
                None => dial,
            }
        };
        self.attempts.iter().filter_map(due).min()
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
            let mut linked =
                dialer.peer(&attempt.target).and_then(|id| Some((id, peers.get_mut(&id)?)));
            if let Some((_, peer)) = &mut linked
                && silence_ends(self.errand, peer).is_some_and(|at| at <= now.steady)
                && !matches!(attempt.stage, Stage::Over(_))
            {
                (peer.caught_up, peer.problem) = (false, Some(Failure::Silent.to_string()));
                attempt.stage = Stage::Over(Some(Failure::Silent.to_string()));
            }
            let Stage::Waiting(since) = attempt.stage else { continue };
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
                None if now.steady >= since + patience(attempt) => {
                    dialer.overdue(&attempt.target);
                    Stage::Over(Some("no answer".to_owned()))
                }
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

/// When the errand stops waiting for a connected peer that does not answer.
fn silence_ends(errand: Errand, peer: &Peer) -> Option<Duration> {
    let since = peer.silent_since().filter(|_| matches!(errand, Errand::Witness { .. }))?;
    Some(since + WITNESS_SILENCE_MAX)
}

//! An operation that someone is waiting for, run with each of several targets.

use std::time::Duration;

use creatura_ledger::fleet::Incarnation;
use creatura_ledger::{Digest, VesselId, Witness};
use serde::{Deserialize, Serialize};

use super::caller::Lane;
use super::dialer::Dialer;
use super::peer::{Ended, Peer, Peers};
use super::{Failure, Now, Shared, Totals};
use crate::Target;

/// How long a dial may take while nobody has answered, and once somebody has.
const DIAL_PATIENCE: Duration = Duration::from_secs(6);
const DIAL_PATIENCE_ONCE_SYNCED: Duration = Duration::from_secs(1);
/// A witness that has begun to answer may take this many times as long over a large page.
const LARGE_PAGE_FACTOR: u32 = 4;
/// A node that has just admitted a peer reconnects, and two copies of a home replace each other's
/// connections, so losing a few is normal.
const RECONNECTS_MAX: u32 = 8;

/// Whether an operation needs no more than these to have finished it.
pub type Enough = Box<dyn Fn(&[Witness]) -> bool + Send>;

/// What to do with each target.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operation {
    /// One round both ways. It ends only once each revocation here has been carried out.
    Sync,
    /// One round both ways, in which a runner fetches only what its own claims need.
    Report,
    /// The same for someone who can't wait long.
    Witness {
        /// How long a node may be silent, dial included.
        patience: Duration,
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
    /// See [`crate::Protocol::start_checkpoints`].
    Checkpoint,
}

impl Operation {
    /// Whether it exchanges entries, and not a file.
    pub fn is_round(self) -> bool {
        matches!(self, Self::Sync | Self::Report | Self::Witness { .. })
    }

    pub(super) fn lane(self) -> Lane {
        match self {
            Self::Fetch { .. } | Self::Stock(_) => Lane::Files,
            Self::Checkpoint => Lane::Checkpoints,
            _ => Lane::Rounds,
        }
    }
}

/// Names one call of [`crate::Protocol::start`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SyncId(pub(super) u64);

/// How an operation went.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
            Leg { target: Target::Vessel(id), problem: None, .. } => Some(*id),
            _ => None,
        })
    }

    /// Those of them that can be counted as witnesses.
    pub fn heard(&self) -> Vec<Witness> {
        self.legs.iter().filter_map(Leg::witness).collect()
    }
}

/// The part of an operation that concerns one node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Leg {
    /// The vessel, or its address if it was never reached.
    pub target: Target,
    /// Why it did not succeed.
    pub problem: Option<String>,
    /// The store that gave every reply of a round.
    pub incarnation: Option<Incarnation>,
}

impl Leg {
    fn witness(&self) -> Option<Witness> {
        let Self { target: Target::Vessel(node), problem: None, .. } = *self else { return None };
        Some(Witness { node, incarnation: self.incarnation? })
    }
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
    /// A dial that began before the job did says nothing of now, so another follows if it fails.
    waits_on_older_dial: Option<bool>,
    incarnation: Option<Incarnation>,
    /// When the operation began, or its node last showed that it is there.
    quiet_since: Duration,
}

impl Attempt {
    fn has_succeeded(&self) -> bool {
        matches!(self.stage, Stage::Over(None))
    }

    fn leg(&self) -> Option<Leg> {
        let Stage::Over(problem) = &self.stage else { return None };
        let (target, incarnation) = (self.target.clone(), self.incarnation);
        Some(Leg { target, problem: problem.clone(), incarnation })
    }
}

pub(super) struct RunningOperation {
    pub(super) id: SyncId,
    operation: Operation,
    attempts: Vec<Attempt>,
    enough: Enough,
    began: Duration,
    before: Totals,
}

impl RunningOperation {
    pub(super) fn new(
        id: SyncId,
        operation: Operation,
        targets: impl IntoIterator<Item = Target>,
        enough: Enough,
        before: Totals,
        began: Duration,
    ) -> Self {
        let attempt = |target| Attempt {
            incarnation: None,
            quiet_since: began,
            target,
            stage: Stage::Waiting(began),
            reconnects: 0,
            waits_on_older_dial: None,
        };
        let attempts = targets.into_iter().map(attempt).collect();
        Self { id, operation, attempts, enough, began, before }
    }

    pub(super) fn dial_failed(&mut self, target: &Target, cause: &str) {
        for attempt in &mut self.attempts {
            if attempt.target == *target
                && matches!(attempt.stage, Stage::Waiting(_))
                && attempt.waits_on_older_dial.replace(false) != Some(true)
            {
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
        if ended.lane != self.operation.lane() {
            return;
        }
        for attempt in self.running_with(peer) {
            attempt.target = Target::Vessel(peer);
            attempt.stage = Stage::Over(ended.problem.clone());
            attempt.incarnation = ended.incarnation;
        }
        if self.takes_turns() && self.has_succeeded() {
            self.attempts.retain(|attempt| matches!(attempt.stage, Stage::Over(_)));
        }
    }

    /// Gives up on a node that has been revoked.
    pub(super) fn exclude(&mut self, peer: VesselId) {
        self.running_with(peer).for_each(|attempt| {
            attempt.stage = Stage::Over(Some(Failure::PeerRevoked.to_string()))
        });
    }

    pub(super) fn is_sync(&self) -> bool {
        self.operation == Operation::Sync
    }

    pub(super) fn is_witnessing(&self) -> bool {
        matches!(self.operation, Operation::Witness { .. })
    }

    fn takes_turns(&self) -> bool {
        matches!(self.operation, Operation::Fetch { .. })
    }

    fn has_succeeded(&self) -> bool {
        self.attempts.iter().any(Attempt::has_succeeded)
    }

    fn running_with(&mut self, peer: VesselId) -> impl Iterator<Item = &mut Attempt> {
        let attempts = self.attempts.iter_mut();
        attempts.filter(move |attempt| matches!(attempt.stage, Stage::Running(id) if id == peer))
    }

    /// When an attempt is given up, unless more is heard from its peer, which may be connected.
    fn deadline(&self) -> impl Fn(&Attempt, Option<&Peer>) -> Option<Duration> + use<> {
        let (operation, began) = (self.operation, self.began);
        let dial = if self.has_succeeded() { DIAL_PATIENCE_ONCE_SYNCED } else { DIAL_PATIENCE };
        move |attempt, peer| match (operation, &attempt.stage, peer) {
            (_, Stage::Over(_), _) => None,
            (Operation::Witness { patience }, ..) => {
                let is_large = peer.is_some_and(|peer| peer.caller.moves_much());
                let has_answered = attempt.quiet_since > began;
                let factor = if has_answered && is_large { LARGE_PAGE_FACTOR } else { 1 };
                Some(attempt.quiet_since + patience * factor)
            }
            (_, Stage::Waiting(since), None) => Some(*since + dial),
            _ => None,
        }
    }

    pub(super) fn timeout(&self, dialer: &Dialer, peers: &Peers) -> Option<Duration> {
        let (deadline, peer) = (self.deadline(), |target| peers.get(&dialer.peer(target)?));
        self.attempts.iter().filter_map(|attempt| deadline(attempt, peer(&attempt.target))).min()
    }

    /// Dials, and starts rounds. A round must begin after the job did, so the job can share only
    /// those in `begun`, which have sent nothing yet.
    pub(super) fn advance(
        &mut self,
        shared: &mut Shared,
        dialer: &mut Dialer,
        peers: &mut Peers,
        begun: &mut Vec<VesselId>,
        now: Now,
    ) {
        let (deadline, lane, takes_turns) =
            (self.deadline(), self.operation.lane(), self.takes_turns());
        let is_witnessing = self.is_witnessing();
        let mut running = self.attempts.iter().any(|it| matches!(it.stage, Stage::Running(_)));
        for attempt in &mut self.attempts {
            let mut linked =
                dialer.peer(&attempt.target).and_then(|id| Some((id, peers.get_mut(&id)?)));
            if let Some((_, peer)) = &linked {
                let heard = peer.silent_since().unwrap_or(now.steady);
                attempt.quiet_since = attempt.quiet_since.max(heard);
            }
            let peer = linked.as_ref().map(|(_, peer)| &**peer);
            if deadline(attempt, peer).is_some_and(|at| at <= now.steady) {
                let problem = linked.as_mut().map_or("no answer".to_owned(), |(_, peer)| {
                    peer.caught_up = false;
                    peer.problem.insert(Failure::Silent.to_string()).clone()
                });
                attempt.stage = Stage::Over(Some(problem));
            }
            let Stage::Waiting(_) = attempt.stage else { continue };
            attempt.stage = match linked {
                Some((id, _)) if lane == Lane::Rounds && begun.contains(&id) => Stage::Running(id),
                Some((_, peer)) if peer.is_busy(lane) || (takes_turns && running) => {
                    Stage::Waiting(now.steady)
                }
                Some((_, peer)) if is_witnessing && peer.is_gathering(now) => {
                    Stage::Waiting(now.steady)
                }
                Some((id, peer)) => {
                    peer.begin(shared, self.operation, now);
                    begun.extend((lane == Lane::Rounds).then_some(id));
                    running = true;
                    Stage::Running(id)
                }
                None if dialer.knows(&attempt.target) => {
                    attempt.waits_on_older_dial.get_or_insert(dialer.is_dialing(&attempt.target));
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
        let mut legs = Vec::from_iter(self.attempts.iter().filter_map(Attempt::leg));
        let heard = Vec::from_iter(legs.iter().filter_map(Leg::witness));
        if legs.len() < self.attempts.len() && !(self.enough)(&heard) {
            return None;
        }
        // One node may have been tried both by key and by address. Success counts.
        legs.sort_by(|a, b| (&a.target, &a.problem).cmp(&(&b.target, &b.problem)));
        legs.dedup_by(|later, first| later.target == first.target);
        let sent = totals.sent - self.before.sent;
        let received = totals.received - self.before.received;
        Some(Synced { sent, received, legs })
    }
}

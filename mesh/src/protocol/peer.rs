//! One connected peer: which round, transfer and checkpoint are under way with it, and when the next
//! ones start.

use std::collections::BTreeMap;
use std::time::Duration;

use creatura_ledger::fleet::Incarnation;
use creatura_ledger::sync::{Item, Level};
use creatura_ledger::{Blob, VesselId};

use super::admission::Meter;
use super::caller::{Caller, LANES, Lane};
use super::checkpointing::{Checkpointing, is_due};
use super::doors::Doorkeeping;
use super::levelling::Basis;
use super::operation::Operation;
use super::round::{Round, Step};
use super::shared::Result;
use super::transfer::Transfer;
use super::{Context, Failure, Now, Shared};
use crate::wire::{Epoch, Op, Reply, StoreState, Then};

/// The side that dialed starts the first round. The other waits this long in case it does not.
const FIRST_ROUND_DELAY: Duration = Duration::from_secs(2);
/// After a hint, the missing entry gets this long to arrive by broadcast.
const NUDGE_DELAY: Duration = Duration::from_millis(20);
/// The least time between two rounds that hints start.
const NUDGE_GAP: Duration = Duration::from_millis(200);
/// A hub never asks, and over HTTP it can't hint either, so it is asked this often.
const HUB_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// A hub is offered this vessel's files when it connects or restarts, and this often besides.
const STOCK_INTERVAL: Duration = Duration::from_secs(10 * 60);
/// After a failure it is offered them again this soon, and then half as often each time.
const STOCK_RETRY_FIRST: Duration = Duration::from_secs(2);

/// The longest that a round waits for more jobs to share it.
const SHARING_DELAY_MAX: Duration = Duration::from_millis(10);

pub(super) type Peers = BTreeMap<VesselId, Peer>;

pub(super) struct Peer {
    id: VesselId,
    pub(super) span: tracing::Span,
    pub(super) meter: Meter,
    /// When it connected.
    pub(super) since: Duration,
    /// Whether this ledger has been found to hold all that the peer's did, since then and
    /// since it last fell silent.
    pub(super) caught_up: bool,
    /// That of its store, as it last said.
    pub(super) incarnation: Option<Incarnation>,
    /// Whether it has said that it is there for one command only.
    pub(super) is_visiting: bool,
    pub(super) caller: Caller,
    round: Option<Round>,
    /// What the last round that pushed has shown.
    basis: Option<Basis>,
    /// This ledger's level as that round began.
    levelled: Option<Level>,
    /// Until when jobs gather for the next one.
    gathers: Option<Duration>,
    transfer: Option<Transfer>,
    checkpointing: Option<Checkpointing>,
    doorkeeping: Doorkeeping,
    /// Its store as the round under way last set out to match it, and as the last sound round did.
    matched: [Option<StoreState>; 2],
    /// That store as its checkpoint was last looked at, and when.
    checked: Option<(StoreState, Duration)>,
    due: Option<Due>,
    /// When it is next offered files, unless its epoch is no longer this one.
    stocked: Option<(Duration, Option<Epoch>)>,
    stock_retry: Duration,
    /// When the two ledgers were last compared, by either side. A swap does not count, since it
    /// would keep up a difference that a false answer has once hidden.
    pub(super) compared: Duration,
    /// Why the last round failed.
    pub(super) problem: Option<String>,
}

/// A background round that is to start.
struct Due {
    at: Duration,
    then: Then,
    /// The round is dropped if this has arrived by then.
    unless_held: Option<Item>,
}

/// A round that pushed, or a transfer, has ended: something that a job may be waiting for.
pub(super) struct Ended {
    pub(super) lane: Lane,
    pub(super) problem: Option<String>,
    pub(super) incarnation: Option<Incarnation>,
}

impl Peer {
    pub(super) fn new(id: VesselId, now: Now) -> Self {
        Self {
            id,
            span: tracing::info_span!("peer", id = %id.short()),
            meter: Meter::default(),
            since: now.steady,
            caught_up: false,
            incarnation: None,
            is_visiting: false,
            caller: Caller::new(id),
            round: None,
            basis: None,
            levelled: None,
            gathers: None,
            transfer: None,
            checkpointing: None,
            doorkeeping: Doorkeeping::default(),
            matched: [None; 2],
            checked: None,
            due: None,
            stocked: None,
            stock_retry: STOCK_RETRY_FIRST,
            compared: now.steady,
            problem: None,
        }
    }

    /// Anything may have been missed while there was no connection, or lost with the last one.
    pub(super) fn connected(&mut self, goes_first: bool, now: Now) {
        self.check(now.steady + if goes_first { Duration::ZERO } else { FIRST_ROUND_DELAY });
        self.caller.hurry(now);
    }

    /// Compares the ledgers at that time, so that each side pulls what it lacks.
    pub(super) fn check(&mut self, at: Duration) {
        self.due = Some(Due { at, then: Then::PullBack, unless_held: None });
    }

    /// The two ledgers seem to differ, perhaps by `item`.
    pub(super) fn nudge(&mut self, item: Option<Item>, now: Now) {
        let gap = if self.round.is_some() { NUDGE_GAP } else { NUDGE_DELAY };
        let at = now.steady + gap;
        self.due = Some(match self.due.take() {
            None => Due { at, then: Then::Nothing, unless_held: item },
            Some(due) => Due { at: at.min(due.at), unless_held: None, ..due },
        });
    }

    /// The peer has just found the ledgers equal, or is making them so.
    pub(super) fn rest(&mut self, now: Now) {
        self.drop_due_round();
        self.compared = now.steady;
    }

    /// The peer is bringing all that a hint could be about.
    pub(super) fn drop_due_round(&mut self) {
        (self.due, self.problem) = (None, None);
    }

    /// Whether a round has given it all that this ledger held at `level`.
    pub(super) fn has_all_at(&self, level: Level) -> bool {
        self.levelled
            .is_some_and(|it| it.upheavals >= level.upheavals && it.arrivals >= level.arrivals)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.round.is_none() && self.due.is_none()
    }

    /// Many jobs want rounds. The longer those take, the more it pays to share each among several.
    pub(super) fn gather(&mut self, now: Now) {
        self.gathers = Some(now.steady + self.caller.round_trip.min(SHARING_DELAY_MAX));
    }

    /// Whether a job should wait for others to share its round.
    pub(super) fn is_gathering(&self, now: Now) -> bool {
        self.gathers.is_some_and(|until| now.steady < until)
    }

    /// Whether a job must wait for this lane. A round that only pulls is simply replaced.
    pub(super) fn is_busy(&self, lane: Lane) -> bool {
        match lane {
            Lane::Rounds => self.round.as_ref().is_some_and(Round::pushes),
            Lane::Files => self.transfer.is_some(),
            Lane::Checkpoints => self.checkpointing.is_some(),
            Lane::Doors => false,
        }
    }

    /// If this vessel keeps a checkpoint there: a state of its store of which this ledger holds all.
    pub(super) fn held(&self, shared: &Shared) -> Option<StoreState> {
        self.matched[1].filter(|_| shared.keeps_checkpoints && shared.hubs.contains(&self.id))
    }

    /// Since when it has left a round that pushes unanswered.
    pub(super) fn silent_since(&self) -> Option<Duration> {
        self.caller.silent_since.filter(|_| self.is_busy(Lane::Rounds))
    }

    pub(super) fn missing(&self) -> u64 {
        self.round.as_ref().map_or(0, |round| round.missing)
    }

    /// Bytes done and in all of the file that is moving.
    pub(super) fn moving(&self) -> Option<(u64, u64)> {
        self.transfer.as_ref().map(|transfer| transfer.progress)
    }

    /// Starts what a job asks for.
    pub(super) fn begin(&mut self, shared: &mut Shared, operation: Operation, now: Now) {
        self.caller.cancel(shared, operation.lane());
        let transfer = match operation {
            Operation::Sync | Operation::Report | Operation::Witness { .. } => {
                let follows =
                    operation != Operation::Sync && shared.is_runner() && !shared.background;
                let round = match operation {
                    _ if follows => Round::following(self.id),
                    Operation::Witness { .. } => Round::swapping(self.basis.take()),
                    _ => Round::new(Then::AwaitPush),
                };
                (self.round, self.due) = (Some(round), None);
                return;
            }
            Operation::Checkpoint => {
                self.checked = self.held(shared).map(|held| (held, now.steady));
                self.checkpointing = Some(Checkpointing::new(self.held(shared)));
                return;
            }
            Operation::Fetch { artifact, size } => Transfer::fetch(artifact, size),
            Operation::Stock(only) => Transfer::stock(shared, only, now),
        };
        self.transfer = Some(transfer);
    }

    pub(super) fn timeout(&self, shared: &Shared) -> Option<Duration> {
        let due = self.due.as_ref().filter(|_| shared.background && self.round.is_none());
        let retries = LANES.into_iter().filter_map(|lane| self.caller.retry_at(lane));
        retries.chain(due.map(|due| due.at)).chain(self.merge_at()).chain(self.gathers).min()
    }

    /// When a page that has come from it is to be merged.
    pub(super) fn merge_at(&self) -> Option<Duration> {
        self.round.as_ref().and_then(Round::merge_at)
    }

    /// Does whatever is due.
    pub(super) fn advance(&mut self, cx: &mut Context) -> Vec<Ended> {
        self.gathers.take_if(|until| *until <= cx.now.steady);
        let mut ended = Vec::new();
        for lane in LANES {
            let done = match lane {
                Lane::Rounds => self.step_round(cx),
                Lane::Files => self.step_transfer(cx),
                Lane::Checkpoints => self.step_checkpoint(cx),
                Lane::Doors => self.step_doors(cx).map(|()| false),
            };
            if !matches!(done, Ok(false)) {
                ended.extend(self.end(cx, lane, done.err().as_ref()));
            }
        }
        ended
    }

    pub(super) fn answered(&mut self, cx: &mut Context, frame: &Blob) -> Vec<Ended> {
        let (lane, reply, store) = match self.caller.answered(cx, frame) {
            Ok(Some(answer)) => answer,
            Ok(None) => return Vec::new(),
            Err(failure) => return self.fail(cx, &failure),
        };
        self.incarnation = store.map(|it| it.incarnation);
        let absorbed = match (lane, &mut self.round, &mut self.transfer) {
            (_, round, _)
                if let Reply::Refused(refusal) = &reply
                    && !round.as_ref().is_some_and(Round::is_following) =>
            {
                Err(Failure::Refused(refusal.clone()))
            }
            (Lane::Checkpoints, ..) if let Some(it) = &mut self.checkpointing => {
                it.absorb(cx, reply)
            }
            (Lane::Doors, ..) => self.doorkeeping.absorb(cx, reply),
            (Lane::Rounds, Some(round), _) => {
                round.note_store(store);
                round.absorb(cx, reply).and_then(|()| self.ask_ahead_or_merge(cx))
            }
            (Lane::Files, _, Some(transfer)) => transfer.absorb(cx.shared, reply),
            _ => Ok(()),
        };
        Vec::from_iter(absorbed.err().and_then(|failure| self.end(cx, lane, Some(&failure))))
    }

    /// Ends all that is under way.
    pub(super) fn fail(&mut self, cx: &mut Context, failure: &Failure) -> Vec<Ended> {
        if let Failure::Flawed(flaw) = failure {
            cx.shared.refuse_frame(*flaw);
        }
        LANES.into_iter().filter_map(|lane| self.end(cx, lane, Some(failure))).collect()
    }

    /// True when the round is complete.
    fn step_round(&mut self, cx: &mut Context) -> Result<bool> {
        if self.round.is_none()
            && cx.shared.background
            && let Some(due) = self.due.take_if(|due| due.at <= cx.now.steady)
            && !due.unless_held.map_or(Ok(false), |item| cx.ledger.holds(item))?
        {
            let then = if cx.shared.hubs.contains(&self.id) { Then::AwaitPush } else { due.then };
            self.round = Some(Round::new(then));
        }
        let Some(round) = &mut self.round else { return Ok(false) };
        if round.merge_at().is_some_and(|at| at <= cx.now.steady) {
            round.merge(cx)?;
        }
        if !self.caller.ready(cx.shared, Lane::Rounds, cx.now)? {
            return Ok(false);
        }
        let step = round.next(cx, self.caller.page_bytes)?;
        if round.is_at_root() {
            self.matched[0] = cx.shared.state_of(self.id);
        }
        let Step::Ask { op, bulk } = step else {
            let is_done = matches!(step, Step::Done);
            if is_done && cx.shared.is_runner() && !round.is_following() {
                cx.ledger.note_whole(cx.now.wall)?;
            }
            return Ok(is_done);
        };
        self.ask(cx, &op, bulk);
        Ok(false)
    }

    /// Asking ahead keeps the turn from other peers, so a slow one is never asked ahead.
    fn ask_ahead_or_merge(&mut self, cx: &mut Context) -> Result<()> {
        let Some(round) = &mut self.round else { return Ok(()) };
        if self.caller.is_at_full_pace
            && cx.shared.bulk.is_none()
            && let Some(op) = round.next_ahead(cx.ledger, self.caller.page_bytes)?
        {
            self.ask(cx, &op, true);
            return Ok(());
        }
        round.merge(cx)
    }

    fn ask(&mut self, cx: &mut Context, op: &Op, bulk: bool) {
        if bulk {
            (cx.shared.bulk, cx.shared.bulk_last) = (Some(self.id), Some(self.id));
        }
        self.caller.ask(cx.shared, Lane::Rounds, op, bulk, cx.now);
    }

    /// True when the transfer is complete.
    fn step_transfer(&mut self, cx: &mut Context) -> Result<bool> {
        let epoch = self.caller.epoch;
        let stale = self.stocked.is_none_or(|(at, then)| then != epoch || at <= cx.now.steady);
        let stocks = cx.shared.background && cx.shared.hubs.contains(&self.id);
        if stocks && stale && self.caught_up && self.transfer.is_none() {
            self.stocked = Some((cx.now.steady + STOCK_INTERVAL, epoch));
            self.begin(cx.shared, Operation::Stock(None), cx.now);
        }
        let Some(transfer) = &mut self.transfer else { return Ok(false) };
        if !self.caller.ready(cx.shared, Lane::Files, cx.now)? {
            return Ok(false);
        }
        let Some(op) = transfer.next(cx.shared, self.caller.page_bytes)? else { return Ok(true) };
        self.caller.ask(cx.shared, Lane::Files, &op, true, cx.now);
        Ok(false)
    }

    /// True when its checkpoint is fresh.
    fn step_checkpoint(&mut self, cx: &mut Context) -> Result<bool> {
        let is_news = |held| is_due(held, self.checked, cx.now.steady);
        if cx.shared.background
            && self.checkpointing.is_none()
            && self.held(cx.shared).is_some_and(is_news)
        {
            self.begin(cx.shared, Operation::Checkpoint, cx.now);
        }
        let Some(checkpointing) = &mut self.checkpointing else { return Ok(false) };
        if !self.caller.ready(cx.shared, Lane::Checkpoints, cx.now)? {
            return Ok(false);
        }
        let Some(op) = checkpointing.next(cx)? else { return Ok(true) };
        self.caller.ask(cx.shared, Lane::Checkpoints, &op, false, cx.now);
        Ok(false)
    }

    /// The rounds with a hub wake it often enough.
    fn step_doors(&mut self, cx: &mut Context) -> Result<()> {
        let is_due = cx.shared.background
            && self.caught_up
            && cx.shared.hubs.contains(&self.id)
            && self.doorkeeping.is_due(cx);
        if (is_due || self.caller.retry_at(Lane::Doors).is_some())
            && self.caller.ready(cx.shared, Lane::Doors, cx.now)?
        {
            let op = self.doorkeeping.ask(cx)?;
            self.caller.ask(cx.shared, Lane::Doors, &op, false, cx.now);
        }
        Ok(())
    }

    fn end(&mut self, cx: &mut Context, lane: Lane, failure: Option<&Failure>) -> Option<Ended> {
        self.caller.cancel(cx.shared, lane);
        let problem = failure.map(Failure::to_string);
        if lane == Lane::Doors {
            self.doorkeeping.rest(cx.now);
            return None;
        } else if lane == Lane::Checkpoints {
            self.checkpointing.take()?;
            problem
                .iter()
                .for_each(|why| tracing::info!("can't renew the runners' checkpoint: {why}"));
            return Some(Ended { lane, problem, incarnation: None });
        } else if lane == Lane::Files {
            if !self.transfer.take()?.is_fetch() {
                let retry = std::mem::replace(&mut self.stock_retry, STOCK_RETRY_FIRST);
                if let (Some(_), Some((at, _))) = (failure, &mut self.stocked) {
                    *at = cx.now.steady + retry;
                    self.stock_retry = STOCK_INTERVAL.min(2 * retry);
                }
            }
            problem.iter().for_each(|why| tracing::info!("can't move a file: {why}"));
            return Some(Ended { lane, problem, incarnation: None });
        }
        let round = self.round.take()?;
        match &problem {
            Some(why) if problem != self.problem => tracing::warn!("can't sync: {why}"),
            _ => tracing::debug!(ok = problem.is_none(), "round ended"),
        }
        if !round.has_swapped() {
            self.compared = cx.now.steady;
        }
        self.caught_up |= problem.is_none();
        let matched = self.matched[0].take().filter(|_| problem.is_none());
        self.matched[1] = matched.or(self.matched[1]);
        self.basis = round.outcome(self.id).filter(|_| problem.is_none()).or(self.basis);
        self.levelled = self.basis.map(|it| it.mine).or(self.levelled);
        self.problem.clone_from(&problem);
        if self.due.is_none() && cx.shared.hubs.contains(&self.id) {
            self.check((cx.now.steady + NUDGE_DELAY).max(self.compared + HUB_POLL_INTERVAL));
        }
        round.pushes().then_some(Ended { lane, problem, incarnation: round.incarnation() })
    }
}

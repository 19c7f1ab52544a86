//! The keeper's work that waits on the network or the clock: operations, tasks, and the care of this
//! vessel's claims and of the witness set. Each goes one step further whenever its round ends.

use std::collections::BTreeMap;

use std::time::Duration;

use creatura_board::contest::{QueuePlace, Tended, Unsettled};
use creatura_board::{Board, ClaimRef};
use creatura_ledger::store::StoreError;
use creatura_ledger::{Identity, Timestamp, Witness};
use creatura_mesh::{Now, Operation, SyncId, Synced, Target};

use super::keeper::Reply;
use super::rounds::{RoundStart, StepContext};
use super::task::{After, Next, Task};
use super::{Parts, tend_keys};
use crate::Error;
use crate::api::{Claim, Request, Response, RunOperation};
use crate::claiming::{Answers, Claimant, Goal, Step, Upkeep};

/// Rounds in one operation: each but the last may have led to verdicts, which must be sent too.
const PASSES_MAX: u32 = 3;
/// Claims that one round settles.
const SETTLED_MAX: usize = 4096;
/// How long a waiter keeps its place between two requests.
const RETURN_TIME_MAX: Duration = Duration::from_millis(1500);
/// Keeps the next step of a long task out of the keeper's present turn.
const YIELD_TIME: Duration = Duration::from_millis(1);
/// How often the owner's node looks at the witness set if anything has changed, and if nothing has.
const SEATING_INTERVALS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];

/// At all of this vessel's claims, or at a few.
type Look = fn(&mut Board, &Identity, &[ClaimRef], Timestamp) -> Result<Tended, StoreError>;

#[derive(Default)]
pub(super) struct Waiting {
    /// A node that only visits has none.
    upkeep: Option<Upkeep>,
    /// On the owner's node.
    watch: Option<SeatWatch>,
    operations: BTreeMap<SyncId, (RunningOperation, RoundStart)>,
    /// Tasks whose rounds are under way, and those that wait for a time or for news.
    asking: BTreeMap<SyncId, (PendingTask, RoundStart)>,
    paused: Vec<(Duration, PendingTask, Resume)>,
    /// Claims that are about to take a step together, each with the answers to its last round.
    stepping: Vec<(PendingTask, Option<Answers>)>,
    /// Answers that wait until what was written last, or a checkpoint, has been passed on.
    parting: BTreeMap<SyncId, (Reply, Response)>,
    /// Waiters between two requests, each with the time at which it has gone.
    queued: BTreeMap<QueuePlace, (Duration, Claimant)>,
}

/// A task, and who waits for it, if anyone.
struct PendingTask {
    task: Task,
    reply: Option<Reply>,
    /// Who finished its last round, and the ledger's revision then.
    heard: (Vec<Witness>, u64),
}

enum Resume {
    Round(Goal),
    /// Also as soon as the ledger is past this revision.
    Begin(u64),
    Work,
}

#[derive(Default)]
struct SeatWatch {
    next: Duration,
    /// When it last looked, the ledger's revision and who was there.
    seen: Option<(Duration, u64, Vec<Witness>)>,
}

/// An operation. Any round can settle the claims that were written before it began.
struct RunningOperation {
    call: RunOperation,
    reply: Reply,
    unsettled: Vec<Unsettled>,
    /// How many rounds it has finished, and what they moved.
    so_far: Option<(u32, Synced)>,
}

impl PendingTask {
    fn new(task: Task, reply: Option<Reply>) -> Self {
        Self { task, reply, heard: Default::default() }
    }
}

impl Waiting {
    pub(super) fn new(parts: &Parts) -> Self {
        let tends = parts.mesh.background;
        Self {
            upkeep: tends.then(Upkeep::new),
            watch: (tends && parts.me.owner_key().is_some()).then(SeatWatch::default),
            ..Self::default()
        }
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        let waits = self.paused.iter().map(|it| it.0).chain(self.queued.values().map(|it| it.0));
        let care =
            [self.upkeep.as_ref().and_then(Upkeep::timeout), self.watch.as_ref().map(|it| it.next)];
        waits.chain(care.into_iter().flatten()).min()
    }

    /// Takes requests that [`Request::needs_rounds`], each with a random number.
    pub(super) fn begin(&mut self, cx: &mut StepContext<'_>, all: Vec<(Request, u64, Reply)>) {
        let mut others = Vec::new();
        for (request, chance, reply) in all {
            match request {
                Request::Claim(call) => self.claim(cx, call, chance, reply),
                request => others.push((request, reply)),
            }
        }
        self.step_together(cx);
        others.into_iter().for_each(|(request, reply)| self.begin_other(cx, request, reply));
    }

    fn begin_other(&mut self, cx: &mut StepContext<'_>, request: Request, reply: Reply) {
        match request {
            Request::RunOperation(call) => {
                let unsettled = if call.operation.is_round() {
                    if self.upkeep.is_none() {
                        let (me, lives) = (&cx.parts.me, &cx.parts.lives);
                        _ = cx.board.tend_all_watches(me, lives, cx.now.wall).inspect_err(log);
                    }
                    self.tend(cx, Board::tend_claims)
                } else {
                    Vec::new()
                };
                self.run(cx, RunningOperation { call, reply, unsettled, so_far: None });
            }
            request => match Task::begin(cx, request) {
                Ok((task, goal)) => {
                    let first = goal.map_or(Step::Yield, Step::round);
                    self.follow(cx, PendingTask::new(task, Some(reply)), Ok(first));
                }
                Err(error) => _ = reply.send(Err(error)),
            },
        }
    }

    fn claim(&mut self, cx: &mut StepContext<'_>, mut call: Claim, chance: u64, reply: Reply) {
        let stays = self.upkeep.is_some();
        if !stays {
            self.tend(cx, Board::tend_briefly);
        }
        call.wait.and_then(|wait| self.queued.remove(&wait.turn?));
        // The caller may be in a container, where that number means another process.
        call.process = call.process.filter(|process| (cx.parts.lives)(*process) == Some(true));
        let claimant = Claimant::new(call, &cx.parts.me, stays, chance, cx.board.uptime());
        self.stepping.push((PendingTask::new(Task::Claim(claimant.into()), Some(reply)), None));
    }

    /// Takes each claim's first step, or its next after a round.
    fn step_together(&mut self, cx: &mut StepContext<'_>) {
        let mut jobs = std::mem::take(&mut self.stepping);
        let tasks = jobs.iter_mut().map(|(job, answers)| (&mut job.task, answers.as_ref()));
        let (before, paused) = (cx.board.revision(), self.paused.len());
        let steps = Task::step_claims(cx, tasks.collect());
        let are_several = steps.len() > 1;
        jobs.into_iter().zip(steps).for_each(|((job, _), step)| self.follow(cx, job, step));
        // One that has parked has not seen what the later ones wrote.
        for (.., resume) in &mut self.paused[paused..] {
            if are_several && let Resume::Begin(seen) = resume {
                *seen = before;
            }
        }
    }

    pub(super) fn watch_soon(&mut self, now: Now) {
        self.upkeep.iter_mut().for_each(|upkeep| upkeep.watch_soon(now));
    }

    /// Takes each step that is due.
    pub(super) fn advance(&mut self, cx: &mut StepContext<'_>) {
        tend_keys(cx.board, &cx.parts.me, cx.now.wall);
        self.finish_rounds(cx);
        self.look_after(cx);
        let now = cx.now.steady;
        for (_, (_, mut gone)) in Vec::from_iter(self.queued.extract_if(.., |_, it| it.0 <= now)) {
            _ = gone.give_up(cx.board, cx.now.wall).inspect_err(log);
        }
        let revision = cx.board.revision();
        let is_due = |(at, _, resume): &mut (Duration, PendingTask, Resume)| {
            *at <= now || matches!(resume, Resume::Begin(seen) if *seen != revision)
        };
        for (_, job, resume) in Vec::from_iter(self.paused.extract_if(.., is_due)) {
            match (self.check_caller(cx, job), resume) {
                (None, _) => {}
                (Some(job), Resume::Round(goal)) => self.ask(cx, job, goal),
                (Some(job), Resume::Begin(_)) => self.stepping.push((job, None)),
                (Some(job), Resume::Work) => self.resume(cx, job, &Answers::default()),
            }
        }
        cx.protocol.handle_written(cx.board, cx.now);
        self.finish_rounds(cx);
    }

    /// What a running node does unasked.
    fn look_after(&mut self, cx: &mut StepContext<'_>) {
        let (parts, now) = (cx.parts, cx.now.steady);
        let attended = self.attended();
        let Some(upkeep) = &mut self.upkeep else { return };
        let is_due = upkeep.is_due(cx.board, cx.now);
        let tended = upkeep.tend(cx.board, &parts.me, &parts.lives, &attended, cx.now);
        let mut unsettled = tended.inspect_err(log).unwrap_or_default();
        let roll = is_due.then(|| cx.board.roll_call(&parts.me).ok()?).flatten();
        // Also while a round is under way, which may fail.
        if roll.is_some() {
            upkeep.retry(cx.now);
        }
        if is_due && !self.tasks().any(|task| matches!(task, Task::Settle(_))) {
            let can_settle = !unsettled.is_empty() && cx.is_current(None) == Ok(true);
            unsettled.truncate(SETTLED_MAX);
            let goal =
                roll.map(|it| Goal::Sets(vec![it])).or(can_settle.then_some(Goal::Majority(None)));
            if let Some(goal) = goal {
                self.ask(cx, PendingTask::new(Task::Settle(unsettled), None), goal);
            }
        }

        let is_seating = self.tasks().any(|task| matches!(task, Task::Seat(..) | Task::Revoke(_)));
        let Some(watch) = self.watch.as_mut().filter(|watch| watch.next <= now) else { return };
        watch.next = now + SEATING_INTERVALS[0];
        let (Ok(answers), revision) = (cx.outlook(), cx.board.revision()) else { return };
        let is_stale = |(at, seen, there): &(Duration, u64, Vec<Witness>)| {
            *at + SEATING_INTERVALS[1] <= now || *seen != revision || *there != answers.resident
        };
        if !is_seating
            && watch.seen.as_ref().is_none_or(is_stale)
            && let Some(seating) = Task::seating(cx)
        {
            watch.seen = Some((now, revision, answers.resident.clone()));
            self.resume(cx, PendingTask::new(Task::Seat(seating, After::Report), None), &answers);
        }
    }

    fn finish_rounds(&mut self, cx: &mut StepContext<'_>) {
        loop {
            let Some((id, synced)) = cx.protocol.poll_synced() else {
                if self.stepping.is_empty() {
                    return;
                }
                self.step_together(cx);
                continue;
            };
            if let Some((running, round_start)) = self.operations.remove(&id) {
                self.finish(cx, running, round_start, synced);
            } else if let Some((reply, response)) = self.parting.remove(&id) {
                _ = reply.send(Ok(response));
            } else if let Some((job, round_start)) = self.asking.remove(&id)
                && let Some(mut job) = self.check_caller(cx, job)
            {
                let answers = cx.answers(round_start, &synced);
                job.heard = (answers.poll.heard.clone(), cx.board.revision());
                _ = cx.board.answer_roll(&cx.parts.me, &answers.poll, cx.now.wall).inspect_err(log);
                match job.task {
                    Task::Claim(_) => self.stepping.push((job, Some(answers))),
                    _ => self.resume(cx, job, &answers),
                }
            }
        }
    }

    /// Gives the job back, unless it is a claim whose caller or process has gone.
    fn check_caller(
        &mut self,
        cx: &mut StepContext<'_>,
        mut job: PendingTask,
    ) -> Option<PendingTask> {
        let Task::Claim(claimant) = &mut job.task else { return Some(job) };
        // Each claim that it went on to write would be yielded for that, and written again.
        let dead = claimant.process().filter(|process| (cx.parts.lives)(*process) == Some(false));
        if dead.is_none() && !job.reply.as_ref().is_some_and(Reply::is_closed) {
            return Some(job);
        }
        _ = claimant.give_up(cx.board, cx.now.wall).inspect_err(log);
        // The upkeep yields its claim, or settles one in a session.
        self.upkeep.iter_mut().for_each(Upkeep::tend_soon);
        if let Some((dead, reply)) = dead.zip(job.reply) {
            self.tend(cx, Board::tend_briefly);
            let why = format!("process {} ended before its claim was settled", dead.pid);
            _ = reply.send(Err(Error::other(why)));
        }
        None
    }

    fn resume(&mut self, cx: &mut StepContext<'_>, mut job: PendingTask, answers: &Answers) {
        let step = job.task.resume(cx, answers);
        self.follow(cx, job, step);
    }

    fn ask(&mut self, cx: &mut StepContext<'_>, job: PendingTask, goal: Goal) {
        self.follow(cx, job, Ok(Step::round(goal)));
    }

    fn follow(&mut self, cx: &mut StepContext<'_>, job: PendingTask, step: Next) {
        cx.protocol.handle_written(cx.board, cx.now);
        if job.task.claimant().is_some_and(|it| it.claim().is_some() && it.process().is_some()) {
            self.watch_soon(cx.now);
        }
        let now = cx.now.steady;
        let outcome = match step {
            Ok(Step::Round(Duration::ZERO, goal)) => match cx.start(goal) {
                Ok((id, round_start)) => return drop(self.asking.insert(id, (job, round_start))),
                Err(error) => Err(error.into()),
            },
            Ok(Step::Round(pause, goal)) => {
                return self.paused.push((now + pause, job, Resume::Round(goal)));
            }
            Ok(Step::Park(span)) => {
                return self.paused.push((now + span, job, Resume::Begin(cx.board.revision())));
            }
            Ok(Step::Yield) => return self.paused.push((now + YIELD_TIME, job, Resume::Work)),
            Ok(Step::Done(response)) => Ok(response),
            Err(error) => Err(error),
        };
        if outcome.is_err() {
            self.upkeep.iter_mut().for_each(Upkeep::tend_soon);
        }
        let (heard, revision) = job.heard;
        match (outcome, job.reply) {
            (Ok(Some(response)), Some(reply)) => {
                if let (Response::Claim(claimed), Task::Claim(claimant)) = (&response, job.task) {
                    let place = claimed.turn.filter(|_| self.upkeep.is_some());
                    self.queued.extend(place.map(|it| (it, (now + RETURN_TIME_MAX, *claimant))));
                }
                let is_sync = matches!(response, Response::RunOperation(_));
                if let Some(id) =
                    is_sync.then(|| cx.protocol.start_checkpoints(cx.board, cx.now)).flatten()
                {
                    self.parting.insert(id, (reply, response));
                // With no node, nothing else would pass on a yield or a place in the queue.
                } else if self.upkeep.is_none()
                    && revision != cx.board.revision()
                    && !heard.is_empty()
                {
                    self.parting.insert(cx.start_telling(&heard), (reply, response));
                } else {
                    _ = reply.send(Ok(response));
                }
            }
            (Err(error), Some(reply)) => _ = reply.send(Err(error)),
            (Err(error), None) => {
                tracing::error!("can't look after the claims or their witnesses: {error}")
            }
            _ => {}
        }
    }

    fn run(&mut self, cx: &mut StepContext<'_>, mut running: RunningOperation) {
        let round_start = match cx.round_start() {
            Ok(round_start) => round_start,
            Err(error) => return drop(running.reply.send(Err(error.into()))),
        };
        running.unsettled.truncate(SETTLED_MAX);
        let RunOperation { operation, targets, .. } = running.call.clone();
        let id = cx.protocol.start(cx.board, operation, targets, cx.now);
        self.operations.insert(id, (running, round_start));
    }

    fn finish(
        &mut self,
        cx: &mut StepContext<'_>,
        running: RunningOperation,
        round_start: RoundStart,
        mut synced: Synced,
    ) {
        let RunningOperation { mut call, reply, mut unsettled, so_far } = running;
        let (me, reached) = (&cx.parts.me, Vec::from_iter(synced.reached()));
        let (answers, before) = (cx.answers(round_start, &synced), cx.board.revision());
        let mut is_stale = false;
        if call.operation.is_round() {
            let (poll, age) = (&answers.poll, cx.board.uptime().saturating_sub(answers.began));
            _ = cx.board.settle(me, &unsettled, (poll, age), cx.now.wall).inspect_err(log);
            _ = cx.board.answer_roll(me, poll, cx.now.wall).inspect_err(log);
            unsettled = self.tend(cx, Board::tend_claims);
            let has_work = !unsettled.is_empty() || matches!(cx.board.roll_call(me), Ok(Some(_)));
            is_stale = has_work && cx.board.quorum().is_ok_and(|quorum| quorum != poll.quorum);
        }
        let passes = so_far.as_ref().map_or(1, |(passes, _)| passes + 1);
        if let Some((_, first)) = so_far {
            let (sent, received) = (first.sent + synced.sent, first.received + synced.received);
            synced = Synced { sent, received, ..first };
        }
        if (is_stale || cx.board.revision() > before) && passes < PASSES_MAX && !reached.is_empty()
        {
            if call.targets.is_empty() {
                call.targets = reached.into_iter().map(Target::Vessel).collect();
            }
            let so_far = Some((passes, synced));
            return self.run(cx, RunningOperation { call, reply, unsettled, so_far });
        }
        let may_seat = call.operation == Operation::Sync && call.keeps_witnesses;
        if let Some(seating) = Task::seating(cx).filter(|_| may_seat) {
            let task = Task::Seat(seating, After::Sync(Some(synced)));
            return self.resume(cx, PendingTask::new(task, Some(reply)), &answers);
        }
        let response = cx.board.digest().map(|it| Response::RunOperation((synced, it).into()));
        _ = reply.send(response.map_err(Into::into));
    }

    /// Ends this vessel's claims that have lost, and gives those that a round could settle.
    fn tend(&self, cx: &mut StepContext<'_>, look: Look) -> Vec<Unsettled> {
        let StepContext { parts, protocol, board, now } = cx;
        if self.upkeep.is_none() {
            _ = board.tend_watches(&parts.me, &parts.lives, now.wall).inspect_err(log);
        }
        let tended = look(board, &parts.me, &self.attended(), now.wall);
        protocol.handle_written(board, *now);
        tended.inspect_err(log).unwrap_or_default().unsettled
    }

    fn tasks(&self) -> impl Iterator<Item = &Task> {
        let jobs = self.asking.values().map(|it| &it.0).chain(self.paused.iter().map(|it| &it.1));
        jobs.chain(self.stepping.iter().map(|it| &it.0)).map(|pending| &pending.task)
    }

    fn attended(&self) -> Vec<ClaimRef> {
        self.tasks().filter_map(|task| task.claimant()?.claim()).collect()
    }
}

/// On a full disk a node should still serve what it has.
fn log(error: &StoreError) {
    tracing::error!("can't look after this machine's claims: {error}");
}

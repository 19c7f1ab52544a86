//! The keeper's work that waits on the network or the clock: errands, tasks, and the care of this
//! vessel's claims and of the witness set. Each goes one step further whenever its round ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use creatura_ledger::store::StoreError;
use creatura_ledger::{ClaimRef, Turn as Place, Unsettled, Witness};
use creatura_mesh::{Errand, Now, SyncId, Synced, Target};

use super::Parts;
use super::keeper::Reply;
use super::rounds::{Outset, Turn};
use super::task::{After, Next, Task};
use crate::Error;
use crate::api::{Claim, Request, Response, RunErrand};
use crate::claiming::{Answers, Claimant, Goal, Step, Steward};

/// Rounds in one errand: each but the last may have led to verdicts, which must be sent too.
const PASSES_MAX: u32 = 3;
/// Claims that one round settles.
const SETTLED_MAX: usize = 4096;
/// How long a waiter keeps its place between two requests.
const RETURN_TIME_MAX: Duration = Duration::from_millis(1500);
/// How often the owner's node looks at the witness set if anything has changed, and if nothing has.
const SEATING_INTERVALS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];

pub(super) struct Waiting {
    parts: Arc<Parts>,
    /// A node that only visits has none.
    steward: Option<Steward>,
    /// On the owner's node.
    watch: Option<SeatWatch>,
    errands: BTreeMap<SyncId, Running>,
    /// Tasks whose rounds are under way, and those that wait for a time or for news.
    asking: BTreeMap<SyncId, (Job, Outset)>,
    paused: Vec<(Duration, Job, Resume)>,
    /// Answers that wait until what was written last has been passed on.
    parting: BTreeMap<SyncId, (Reply, Response)>,
    /// Waiters between two requests, each with the time at which it has gone.
    queued: BTreeMap<Place, (Duration, Claimant)>,
}

/// A task, and who waits for it, if anyone.
struct Job {
    task: Task,
    reply: Option<Reply>,
    /// Who finished its last round, and the ledger's revision then.
    heard: (Vec<Witness>, u64),
}

enum Resume {
    Round(Goal),
    /// Also as soon as the ledger is past this revision.
    Begin(u64),
}

#[derive(Default)]
struct SeatWatch {
    next: Duration,
    /// When it last looked, the ledger's revision and who was there.
    seen: Option<(Duration, u64, Vec<Witness>)>,
}

/// An errand. Any round can settle the claims that were written before it began.
struct Running {
    call: RunErrand,
    reply: Reply,
    outset: Outset,
    unsettled: Vec<Unsettled>,
    passes: u32,
    so_far: Option<Synced>,
}

impl Job {
    fn new(task: Task, reply: Option<Reply>) -> Self {
        Self { task, reply, heard: Default::default() }
    }
}

impl Waiting {
    pub(super) fn new(parts: Arc<Parts>) -> Self {
        let tends = parts.mesh.background && parts.tends_claims;
        Self {
            steward: tends.then(Steward::new),
            watch: (tends && parts.me.owner_key().is_some()).then(SeatWatch::default),
            parts,
            errands: BTreeMap::new(),
            asking: BTreeMap::new(),
            paused: Vec::new(),
            parting: BTreeMap::new(),
            queued: BTreeMap::new(),
        }
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        let waits = self.paused.iter().map(|it| it.0).chain(self.queued.values().map(|it| it.0));
        let care = [
            self.steward.as_ref().and_then(Steward::timeout),
            self.watch.as_ref().map(|it| it.next),
        ];
        waits.chain(care.into_iter().flatten()).min()
    }

    /// Takes a request that [`Request::needs_rounds`].
    pub(super) fn begin(
        &mut self,
        turn: &mut Turn<'_>,
        request: Request,
        chance: u64,
        reply: Reply,
    ) {
        match request {
            Request::RunErrand(call) => {
                let unsettled = if call.errand.is_round() { self.tend(turn) } else { Vec::new() };
                self.run(turn, call, reply, unsettled, (0, None));
            }
            Request::Claim(call) => self.claim(turn, call, chance, reply),
            request => match Task::begin(turn, &self.parts.me, request) {
                Ok((task, goal)) => {
                    self.follow(turn, Job::new(task, Some(reply)), Ok(Step::round(goal)))
                }
                Err(error) => _ = reply.send(Err(error)),
            },
        }
    }

    fn claim(&mut self, turn: &mut Turn<'_>, mut call: Claim, chance: u64, reply: Reply) {
        let stays = self.steward.is_some();
        if !stays {
            self.tend(turn);
        }
        call.wait.and_then(|it| self.queued.remove(&it.turn?));
        // The caller may be in a container, where that number means another process.
        call.process = call.process.filter(|it| (self.parts.lives)(*it) == Some(true));
        let claimant = Claimant::new(call, &self.parts.me, stays, chance, turn.ledger.uptime());
        self.begin_claim(turn, Job::new(Task::Claim(claimant.into()), Some(reply)));
    }

    fn begin_claim(&mut self, turn: &mut Turn<'_>, mut job: Job) {
        let Task::Claim(claimant) = &mut job.task else { return };
        // Without a majority at hand it would write a claim only to yield it.
        let current = turn.is_current(self.parts.me.vessel(), claimant.needed());
        let step = current.and_then(|it| claimant.begin(turn.ledger, it, turn.now.wall));
        let step = step.map(|it| it.map(|it| Some(Response::Claim(it))));
        self.follow(turn, job, step.map_err(Error::from));
    }

    pub(super) fn watch_soon(&mut self, now: Now) {
        self.steward.iter_mut().for_each(|it| it.watch_soon(now));
    }

    /// Takes each step that is due.
    pub(super) fn advance(&mut self, turn: &mut Turn<'_>) {
        self.finish_rounds(turn);
        self.look_after(turn);
        let now = turn.now.steady;
        for (_, (_, mut gone)) in Vec::from_iter(self.queued.extract_if(.., |_, it| it.0 <= now)) {
            _ = gone.give_up(turn.ledger, turn.now.wall).inspect_err(log);
        }
        let revision = turn.ledger.revision();
        let is_due = |(at, _, resume): &mut (Duration, Job, Resume)| {
            *at <= now || matches!(resume, Resume::Begin(seen) if *seen != revision)
        };
        for (_, job, resume) in Vec::from_iter(self.paused.extract_if(.., is_due)) {
            match (self.check_caller(turn, job), resume) {
                (None, _) => {}
                (Some(job), Resume::Round(goal)) => self.follow(turn, job, Ok(Step::round(goal))),
                (Some(job), Resume::Begin(_)) => self.begin_claim(turn, job),
            }
        }
        turn.protocol.handle_written(turn.ledger, turn.now);
        self.finish_rounds(turn);
    }

    /// What a running node does unasked.
    fn look_after(&mut self, turn: &mut Turn<'_>) {
        let (parts, now) = (self.parts.clone(), turn.now.steady);
        let attended = self.attended();
        let Some(steward) = &mut self.steward else { return };
        let is_due = steward.is_due(turn.ledger, turn.now);
        let tended = steward.tend(turn.ledger, &parts.me, &parts.lives, &attended, turn.now);
        let mut unsettled = tended.inspect_err(log).unwrap_or_default();
        let roll = is_due.then(|| turn.ledger.roll_call(&parts.me).ok()?).flatten();
        // Also while a round is under way, which may fail.
        if roll.is_some() {
            steward.retry(turn.now);
        }
        if is_due && !self.tasks().any(|it| matches!(it, Task::Settle(_))) {
            let can_settle =
                !unsettled.is_empty() && turn.is_current(parts.me.vessel(), None) == Ok(true);
            unsettled.truncate(SETTLED_MAX);
            let goal =
                roll.map(|it| Goal::Sets(vec![it])).or(can_settle.then_some(Goal::Majority(None)));
            if let Some(goal) = goal {
                self.follow(turn, Job::new(Task::Settle(unsettled), None), Ok(Step::round(goal)));
            }
        }

        let is_seating = self.tasks().any(|it| matches!(it, Task::Seat(..) | Task::Revoke(_)));
        let Some(watch) = self.watch.as_mut().filter(|it| it.next <= now) else { return };
        watch.next = now + SEATING_INTERVALS[0];
        let (Ok(answers), revision) = (turn.outlook(&parts), turn.ledger.revision()) else {
            return;
        };
        let is_stale = |(at, seen, there): &(Duration, u64, Vec<Witness>)| {
            *at + SEATING_INTERVALS[1] <= now || *seen != revision || *there != answers.resident
        };
        if !is_seating
            && watch.seen.as_ref().is_none_or(is_stale)
            && let Some(seating) = Task::seating(turn, &parts.me)
        {
            watch.seen = Some((now, revision, answers.resident.clone()));
            self.resume(turn, Job::new(Task::Seat(seating, After::Report), None), &answers);
        }
    }

    fn finish_rounds(&mut self, turn: &mut Turn<'_>) {
        while let Some((id, synced)) = turn.protocol.poll_synced() {
            if let Some(running) = self.errands.remove(&id) {
                self.finish(turn, running, synced);
            } else if let Some((reply, response)) = self.parting.remove(&id) {
                _ = reply.send(Ok(response));
            } else if let Some((job, outset)) = self.asking.remove(&id)
                && let Some(mut job) = self.check_caller(turn, job)
            {
                let answers = turn.answers(&self.parts, outset, &synced);
                job.heard = (answers.poll.heard.clone(), turn.ledger.revision());
                _ = turn
                    .ledger
                    .answer_roll(&self.parts.me, &answers.poll, turn.now.wall)
                    .inspect_err(log);
                self.resume(turn, job, &answers);
            }
        }
    }

    /// Gives the job back, unless it is a claim whose caller or process has gone.
    fn check_caller(&mut self, turn: &mut Turn<'_>, mut job: Job) -> Option<Job> {
        let Task::Claim(claimant) = &mut job.task else { return Some(job) };
        // Each claim that it went on to write would be yielded for that, and written again.
        let dead = claimant.process().filter(|it| (self.parts.lives)(*it) == Some(false));
        if dead.is_none() && !job.reply.as_ref().is_some_and(Reply::is_closed) {
            return Some(job);
        }
        _ = claimant.give_up(turn.ledger, turn.now.wall).inspect_err(log);
        // The steward yields its claim, or settles one in a session.
        self.steward.iter_mut().for_each(Steward::tend_soon);
        if let Some((dead, reply)) = dead.zip(job.reply) {
            self.tend(turn);
            let why = format!("process {} ended before its claim was settled", dead.pid);
            _ = reply.send(Err(Error::other(why)));
        }
        None
    }

    fn resume(&mut self, turn: &mut Turn<'_>, mut job: Job, answers: &Answers) {
        let step = job.task.resume(turn, &self.parts, answers);
        self.follow(turn, job, step);
    }

    fn follow(&mut self, turn: &mut Turn<'_>, job: Job, step: Next) {
        turn.protocol.handle_written(turn.ledger, turn.now);
        if job.task.claimant().is_some_and(|it| it.claim().is_some() && it.process().is_some()) {
            self.watch_soon(turn.now);
        }
        let now = turn.now.steady;
        let outcome = match step {
            Ok(Step::Round(Duration::ZERO, goal)) => match turn.start(&self.parts, goal) {
                Ok((id, outset)) => return drop(self.asking.insert(id, (job, outset))),
                Err(error) => Err(error.into()),
            },
            Ok(Step::Round(pause, goal)) => {
                return self.paused.push((now + pause, job, Resume::Round(goal)));
            }
            Ok(Step::Park(span)) => {
                return self.paused.push((now + span, job, Resume::Begin(turn.ledger.revision())));
            }
            Ok(Step::Done(response)) => Ok(response),
            Err(error) => Err(error),
        };
        if outcome.is_err() {
            self.steward.iter_mut().for_each(Steward::tend_soon);
        }
        let (heard, revision) = job.heard;
        match (outcome, job.reply) {
            (Ok(Some(response)), Some(reply)) => {
                if let (Response::Claim(claimed), Task::Claim(claimant)) = (&response, job.task) {
                    let place = claimed.turn.filter(|_| self.steward.is_some());
                    self.queued.extend(place.map(|it| (it, (now + RETURN_TIME_MAX, *claimant))));
                }
                // With no node, nothing else would pass on a yield or a place in the queue.
                if self.steward.is_none() && revision != turn.ledger.revision() && !heard.is_empty()
                {
                    self.parting.insert(turn.start_telling(&heard), (reply, response));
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

    fn run(
        &mut self,
        turn: &mut Turn<'_>,
        call: RunErrand,
        reply: Reply,
        mut unsettled: Vec<Unsettled>,
        (passes, so_far): (u32, Option<Synced>),
    ) {
        let outset = match turn.outset() {
            Ok(outset) => outset,
            Err(error) => return drop(reply.send(Err(error.into()))),
        };
        unsettled.truncate(SETTLED_MAX);
        let id = turn.protocol.start(turn.ledger, call.errand, call.targets.clone(), turn.now);
        self.errands.insert(id, Running { call, reply, outset, unsettled, passes, so_far });
    }

    fn finish(&mut self, turn: &mut Turn<'_>, running: Running, mut synced: Synced) {
        let Running { mut call, reply, outset, mut unsettled, passes, so_far } = running;
        let (parts, reached) = (self.parts.clone(), Vec::from_iter(synced.reached()));
        let (answers, before) = (turn.answers(&parts, outset, &synced), turn.ledger.revision());
        let mut is_stale = false;
        if call.errand.is_round() {
            let (poll, age) = (&answers.poll, turn.ledger.uptime().saturating_sub(answers.began));
            _ = turn
                .ledger
                .settle(&parts.me, &unsettled, (poll, age), turn.now.wall)
                .inspect_err(log);
            _ = turn.ledger.answer_roll(&parts.me, poll, turn.now.wall).inspect_err(log);
            unsettled = self.tend(turn);
            let has_work = !unsettled.is_empty()
                || turn.ledger.roll_call(&parts.me).is_ok_and(|it| it.is_some());
            is_stale = has_work && turn.ledger.quorum().is_ok_and(|it| it != poll.quorum);
        }
        if let Some(first) = so_far {
            let (sent, received) = (first.sent + synced.sent, first.received + synced.received);
            synced = first;
            (synced.sent, synced.received) = (sent, received);
        }
        if (is_stale || turn.ledger.revision() > before)
            && passes + 1 < PASSES_MAX
            && !reached.is_empty()
        {
            if call.errand == Errand::Sync && call.targets.is_empty() {
                call.targets = reached.into_iter().map(Target::Vessel).collect();
            }
            return self.run(turn, call, reply, unsettled, (passes + 1, Some(synced)));
        }
        match Task::seating(turn, &parts.me)
            .filter(|_| call.errand == Errand::Sync && call.keeps_witnesses)
        {
            Some(seating) => {
                let task = Task::Seat(seating, After::Sync(Some(synced)));
                self.resume(turn, Job::new(task, Some(reply)), &answers);
            }
            None => {
                let response =
                    turn.ledger.digest().map(|it| Response::RunErrand((synced, it).into()));
                _ = reply.send(response.map_err(Into::into));
            }
        }
    }

    /// Ends this vessel's claims that have lost, and gives those that a round could settle.
    fn tend(&self, turn: &mut Turn<'_>) -> Vec<Unsettled> {
        let Turn { protocol, ledger, now } = turn;
        if self.steward.is_none() {
            _ = ledger.tend_watches(&self.parts.me, &self.parts.lives, now.wall).inspect_err(log);
        }
        let tended = ledger.tend_claims(&self.parts.me, &self.attended(), now.wall);
        protocol.handle_written(ledger, *now);
        tended.inspect_err(log).unwrap_or_default().unsettled
    }

    fn tasks(&self) -> impl Iterator<Item = &Task> {
        let jobs = self.asking.values().map(|it| &it.0).chain(self.paused.iter().map(|it| &it.1));
        jobs.map(|it| &it.task)
    }

    fn attended(&self) -> Vec<ClaimRef> {
        self.tasks().filter_map(|it| it.claimant()?.claim()).collect()
    }
}

/// On a full disk a node should still serve what it has.
fn log(error: &StoreError) {
    tracing::error!("can't look after this machine's claims: {error}");
}

//! A claim that this process holds: keeping it, and all else that its holder reads in the ledger
//! and writes there. Each call blocks.

use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use creatura_agent::extensions::Warnings;
use creatura_agent::{Facts, Halt, Report, Tool, World, WorldError};
use creatura_ledger::{
    Act, Author, Closing, Denial, Filter, Payload, Process, Standing, Tenure, Term, WorkKey,
};

use crate::api::{Claim, Claimed, Close, Hold, ReadLines, Review, Told, Write};
use crate::guard::Leash;
use crate::{Deadline, Error, Home, Lease, Stop, machine};

/// The way to the witnesses, for when no node runs. See [`Home::claim`] and [`Home::tell`].
pub trait Reach: Send + Sync {
    /// Makes a claim.
    fn claim(&self, call: Claim) -> Result<Claimed, Error>;
    /// Passes on what was written.
    fn tell(&self) -> Result<Told, Error>;
}

/// A claim that is held. A thread of its own runs its [`Lease`], until it is closed or lost.
#[derive(Clone)]
pub struct Post(Arc<Held>);

struct Held {
    home: Home,
    own: Standing,
    reach: Box<dyn Reach>,
    state: Mutex<State>,
    closed: Condvar,
}

struct State {
    lease: Lease,
    /// That of the guard of the command that runs now.
    leash: Option<Leash>,
    /// Why the last renewal failed.
    trouble: Option<Result<Denial, Error>>,
    is_closed: bool,
}

impl Post {
    /// Keeps `own`, which was granted for `term`. Its holder must stop after `timeout`, or when the
    /// `agent` for which it works has ended.
    pub fn new(
        home: Home,
        (own, term): (Standing, Term),
        reach: impl Reach + 'static,
        timeout: Option<Duration>,
        agent: Option<Process>,
    ) -> Self {
        let lease = Lease::new(own.clone(), term, timeout, now());
        let state = Mutex::new(State { lease, leash: None, trouble: None, is_closed: false });
        let post = Self(Arc::new(Held {
            home,
            own,
            reach: Box::new(reach),
            state,
            closed: Condvar::new(),
        }));
        let kept = post.clone();
        std::thread::spawn(move || kept.keep(agent));
        post
    }

    /// The claim, as it was granted.
    pub fn standing(&self) -> &Standing {
        &self.0.own
    }

    /// Warnings about `subject`, each of which begins with its route. Those older than `heed` are
    /// ignored. `on_adopt` is given the author and the text of each that is heeded, once.
    pub fn warnings(
        &self,
        subject: WorkKey,
        heed: Duration,
        on_adopt: fn(&Author, &str),
    ) -> impl Warnings + use<> {
        Board { post: self.clone(), subject, heed, on_adopt, routes: BTreeSet::new() }
    }

    /// Why its holder must stop, if it must.
    pub fn stop(&self) -> Option<Stop> {
        self.state().lease.stop(now())
    }

    /// Why the last renewal failed, if it did: a refusal, or an error.
    pub fn trouble(&self) -> Option<Result<Denial, Error>> {
        self.state().trouble.clone()
    }

    /// Has `start` start a guarded command by the present deadline, and keeps that up to date.
    pub fn guard<E>(
        &self,
        start: impl FnOnce(Option<Deadline>) -> Result<Leash, E>,
    ) -> Result<Leash, E> {
        let deadline = self.state().lease.deadline();
        let leash = start(deadline)?;
        let mut state = self.state();
        state
            .lease
            .deadline()
            .filter(|it| Some(*it) != deadline)
            .into_iter()
            .for_each(|it| leash.set(it));
        Ok(state.leash.insert(leash).clone())
    }

    /// Ends the claim, and gives how it stood until then. No command may be running under it.
    pub fn close(&self, closing: Closing) -> Result<Tenure, Error> {
        self.change(|state| state.is_closed = true);
        self.0.closed.notify_all();
        let Standing { holder, session, work, .. } = self.0.own.clone();
        self.0.home.call(Close::new(holder.name, session, work, closing))
    }

    /// Gives all that was written to a majority.
    pub fn tell(&self) -> Result<Told, Error> {
        self.0.reach.tell()
    }

    /// Where a guard of this process shows that it is at work.
    pub(super) fn guard_lock(&self) -> std::path::PathBuf {
        self.0.home.guard_lock(machine::this_process())
    }

    pub(super) fn progress(&self, text: String, delivered: bool) -> Result<Option<Denial>, Error> {
        self.write(Act::Progress { work: self.0.own.work.clone(), text, delivered })
    }

    /// As [`Post::stop`], by what this vessel knows now. A lease that has lapsed is renewed first.
    pub(super) fn check(&self) -> Option<Stop> {
        let Standing { holder, session, work, .. } = self.0.own.clone();
        let is_in_doubt =
            matches!(self.0.home.call(Hold::new(holder.name, session, work)), Ok(Err(_)));
        let has_lapsed = self.state().lease.has_lapsed(now());
        let is_refused = (is_in_doubt || has_lapsed) && !self.renew();
        self.stop().or(is_refused.then_some(Stop::Lapsed))
    }

    /// True if that was granted.
    pub(super) fn renew(&self) -> bool {
        let renewal = self.state().lease.renewal();
        let answer = self.0.reach.claim(renewal);
        self.change(|state| {
            answer.iter().for_each(|it| state.lease.hear(it, now()));
            state.trouble = answer.map(|it| it.outcome.err()).transpose();
            state.trouble.is_none()
        })
    }

    fn keep(&self, agent: Option<Process>) {
        loop {
            let has_node = self.0.home.node_pid().is_some();
            let state = self.state();
            let pace = state.lease.pace(has_node);
            let waited = self.0.closed.wait_timeout_while(state, pace, |it| !it.is_closed);
            if waited.is_ok_and(|(state, _)| state.is_closed) {
                return;
            } else if let Some(gone) = agent.filter(|it| machine::lives(*it) == Some(false)) {
                self.change(|state| state.lease.order(Stop::Orphaned(gone.pid), now()));
            }
            // A command that is being stopped still needs its claim.
            if !self.renew() && matches!(self.stop(), Some(Stop::Lost(_) | Stop::Ended)) {
                return;
            }
        }
    }

    /// Whatever changes, the guard hears of it.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let before = state.lease.deadline();
        let outcome = change(&mut state);
        if let Some((leash, deadline)) = state.leash.as_ref().zip(state.lease.deadline())
            && before != Some(deadline)
        {
            leash.set(deadline);
        }
        outcome
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, act: Act) -> Result<Option<Denial>, Error> {
        let Standing { holder, session, .. } = &self.0.own;
        let mut write =
            Write::new(holder.name.clone(), session.clone(), vec![act], Review::Nothing);
        write.is_renewed = true;
        Ok(self.0.home.call(write)?.acted.denial)
    }
}

fn now() -> Duration {
    machine::uptime().elapsed
}

struct Board {
    post: Post,
    subject: WorkKey,
    heed: Duration,
    on_adopt: fn(&Author, &str),
    routes: BTreeSet<String>,
}

impl Board {
    fn adopt(&mut self) -> Result<(), Error> {
        let (mut filter, mut after) = (Filter::default(), None);
        (filter.key, filter.kind) = (Some(self.subject.clone()), Some("warning".into()));
        loop {
            let page = self.post.0.home.call(ReadLines::new(filter.clone(), after))?;
            for line in page.lines.iter().filter(|it| crate::now().since(it.order.time) < self.heed)
            {
                if let Payload::Warning(warning) = Payload::read(&line.kind, &line.payload)
                    && let Some(route) = warning.evidence.split_whitespace().next()
                    && self.routes.insert(route.to_owned())
                {
                    (self.on_adopt)(&line.author, &warning.evidence);
                }
            }
            after = page.next;
            if after.is_none() {
                return Ok(());
            }
        }
    }
}

impl Warnings for Board {
    fn read(&mut self) -> Vec<String> {
        _ = self.adopt().inspect_err(|why| tracing::warn!("can't read warnings: {why}"));
        self.routes.iter().cloned().collect()
    }

    fn share(&mut self, route: &str, evidence: &str) {
        self.routes.insert(route.to_owned());
        let evidence =
            format!("{route} {}", evidence.strip_prefix(&format!("{route} ")).unwrap_or(evidence));
        let repo = self.post.0.own.work.repo.clone();
        let written = self.post.write(Act::warning(repo, self.subject.to_string(), evidence));
        _ = written.inspect_err(|why| tracing::warn!("can't warn of {route}: {why}"));
    }
}

/// A world in which nothing runs once the claim is lost, however long the seat took to choose.
pub(super) struct Fenced {
    pub(super) world: Box<dyn World>,
    pub(super) post: Option<Post>,
    pub(super) halt: Halt,
}

impl World for Fenced {
    fn advance(&mut self, tick: u32) -> Result<(), WorldError> {
        self.world.advance(tick)
    }

    fn facts(&self) -> &Facts {
        self.world.facts()
    }

    fn tools(&self) -> Vec<Tool> {
        self.world.tools()
    }

    fn act(&mut self, tool: &str, payload: Option<&str>) -> Result<Report, WorldError> {
        if let Some(post) = &self.post {
            post.renew();
            post.stop().into_iter().for_each(|_| self.halt.pull());
        }
        match self.halt.is_pulled() {
            true => Err(WorldError::new("the run was stopped")),
            false => self.world.act(tool, payload),
        }
    }
}

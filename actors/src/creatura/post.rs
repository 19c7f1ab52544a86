//! All that a creatura reads in the ledger and writes there. Each call blocks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use creatura_agent::extensions::Warnings;
use creatura_agent::{Facts, Halt, Report, Tool, World, WorldError};
use creatura_ledger::{Act, Author, Denial, Filter, Payload, Standing, Tenure, WorkKey};

use crate::api::{Hold, ReadLines, Review, Write};
use crate::{Error, Home};

/// How often it asks a running node whether the claim still holds, and with none, the fleet.
const PACES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(5)];
const PACE_MIN: Duration = Duration::from_millis(10);

/// How a claim is ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Closing {
    /// The work is done, on this evidence.
    Release(String),
    /// It is given back, for this reason.
    Handoff(String),
}

/// A claim that is held, with the means to keep it.
#[derive(Clone)]
pub struct Post {
    home: Home,
    own: Standing,
    tell: Arc<dyn Fn() -> Result<(), Error> + Send + Sync>,
}

impl Post {
    /// `tell` runs one round with whoever is in reach. See [`Home::tell`].
    pub fn new(
        home: Home,
        own: Standing,
        tell: impl Fn() -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        Self { home, own, tell: Arc::new(tell) }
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

    /// How often [`Post::keep`] is due.
    pub fn pace(&self) -> Duration {
        (self.own.lease / 6).clamp(PACE_MIN, PACES[usize::from(!self.has_node())])
    }

    /// Heartbeats if one is due, syncs if no node does, and says whether the claim holds.
    pub fn keep(&self) -> Result<Tenure, Error> {
        let tenure = self.hold()?;
        if self.has_node() || tenure != Tenure::Holds {
            return Ok(tenure);
        }
        // A round that failed may still have brought a rival's claim.
        match (self.tell(), self.hold()?) {
            (told, Tenure::Holds) => told.map(|()| Tenure::Holds),
            (_, tenure) => Ok(tenure),
        }
    }

    /// Calls [`Post::keep`] on a thread of its own, until the claim ends or the process does.
    pub fn keep_meanwhile(&self) {
        let post = self.clone();
        std::thread::spawn(move || {
            while post.keep().map_or(true, |it| it == Tenure::Holds) {
                std::thread::sleep(post.pace().max(post.own.lease / 20));
            }
        });
    }

    /// Ends the claim, and gives how it stood until then.
    pub fn close(&self, closing: Closing) -> Result<Tenure, Error> {
        let work = self.own.work.clone();
        let act = match closing {
            _ if self.hold()? == Tenure::Over => return Ok(Tenure::Over),
            Closing::Release(evidence) => Act::Release { work, evidence: Some(evidence) },
            Closing::Handoff(reason) => Act::Handoff { work, reason: Some(reason) },
        };
        Ok(self.write(act)?.map_or(Tenure::Holds, Tenure::Lost))
    }

    pub(super) fn progress(&self, text: String, delivered: bool) -> Result<Option<Denial>, Error> {
        self.write(Act::Progress { work: self.own.work.clone(), text, delivered })
    }

    pub(super) fn tell(&self) -> Result<(), Error> {
        (self.tell)()
    }

    fn has_node(&self) -> bool {
        self.home.node_pid().is_some()
    }

    pub(super) fn hold(&self) -> Result<Tenure, Error> {
        let Standing { holder, session, work, .. } = &self.own;
        self.home.call(Hold::new(holder.name.clone(), session.clone(), work.clone()))
    }

    fn write(&self, act: Act) -> Result<Option<Denial>, Error> {
        let Standing { holder, session, .. } = &self.own;
        let write = Write::new(holder.name.clone(), session.clone(), vec![act], Review::Nothing);
        Ok(self.home.call(write)?.acted.denial)
    }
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
            let page = self.post.home.call(ReadLines::new(filter.clone(), after))?;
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
        let repo = self.post.own.work.repo.clone();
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
        if self.post.as_ref().is_some_and(|post| post.keep().is_ok_and(|it| it != Tenure::Holds)) {
            self.halt.pull();
        }
        match self.halt.is_pulled() {
            true => Err(WorldError::new("the run was stopped")),
            false => self.world.act(tool, payload),
        }
    }
}

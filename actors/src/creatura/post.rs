//! All that a creatura reads in the ledger and writes there. Each call blocks.

use std::sync::Arc;
use std::time::Duration;

use creatura_agent::extensions::Warnings;
use creatura_ledger::{Act, Denial, Filter, Payload, Standing, Tenure, WorkKey};

use crate::api::{Hold, ReadLines, Review, Write};
use crate::{Error, Home};

/// How often it asks a running node whether the claim still holds, and with none, the fleet.
const PACES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(5)];
const PACE_MIN: Duration = Duration::from_millis(10);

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

    /// Warnings about `subject`, each of which begins with its route. Those older than `heed` are ignored.
    pub fn warnings(&self, subject: WorkKey, heed: Duration) -> impl Warnings + use<> {
        Board { post: self.clone(), subject, heed }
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
        self.tell().and_then(|()| self.hold())
    }

    /// Releases with the evidence, or hands off with the reason. Gives the loss, if it was lost.
    pub fn close(&self, verdict: Result<String, String>) -> Result<Option<Denial>, Error> {
        let work = self.own.work.clone();
        match verdict {
            _ if self.hold()? == Tenure::Over => Ok(None),
            Ok(evidence) => self.write(Act::Release { work, evidence: Some(evidence) }),
            Err(reason) => self.write(Act::Handoff { work, reason: Some(reason) }),
        }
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

    fn hold(&self) -> Result<Tenure, Error> {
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
}

impl Board {
    fn routes(&self) -> Result<Vec<String>, Error> {
        let (mut filter, mut after, mut routes) = (Filter::default(), None, Vec::new());
        (filter.key, filter.kind) = (Some(self.subject.clone()), Some("warning".into()));
        loop {
            let page = self.post.home.call(ReadLines::new(filter.clone(), after))?;
            for line in page.lines.iter().filter(|it| crate::now().since(it.order.time) < self.heed)
            {
                if let Payload::Warning(warning) = Payload::read(&line.kind, &line.payload) {
                    routes.extend(warning.evidence.split_whitespace().next().map(Into::into));
                }
            }
            after = page.next;
            if after.is_none() {
                return Ok(routes);
            }
        }
    }
}

impl Warnings for Board {
    fn read(&mut self) -> Vec<String> {
        self.routes()
            .inspect_err(|why| tracing::warn!("can't read warnings: {why}"))
            .unwrap_or_default()
    }

    fn share(&mut self, route: &str, evidence: &str) {
        let evidence =
            format!("{route} {}", evidence.strip_prefix(&format!("{route} ")).unwrap_or(evidence));
        let written = self.post.write(Act::Warning { subject: self.subject.to_string(), evidence });
        _ = written.inspect_err(|why| tracing::warn!("can't warn of {route}: {why}"));
    }
}

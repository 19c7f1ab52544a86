//! What all jobs in one clone share.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use creatura_actors::api::{ReadTask, Tell};
use creatura_actors::scope::Scope;
use creatura_actors::{Client, ErrorKind, Home};
use creatura_agent::Halt;
use creatura_board::tasks::{Objection, TaskDetail};
use creatura_board::{Repo, Work};
use creatura_ledger::FleetId;

use crate::mark::Mark;
use crate::repository::Repository;
use crate::runner::Runner;

/// Between two requests to a vessel that has failed one.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_secs(1);
pub(crate) const COMMENTS_MAX: usize = 20;

/// A vessel and a clone.
pub struct Site {
    pub(crate) client: Client,
    pub(crate) home: Home,
    fleet: FleetId,
    /// The ledger's name for the repository.
    pub(crate) repo: Option<Repo>,
    /// The clone.
    pub repository: Arc<Repository>,
    /// Pull it to have every job keep its work and hand off.
    pub halt: Halt,
}

impl Site {
    /// Its claims end with this process.
    pub fn new(
        client: &Client,
        home: &Home,
        scope: &Scope,
        repository: Repository,
    ) -> Result<Self> {
        let mut client = client.in_this_process();
        (client.folder, client.progress) = (None, None);
        Ok(Self {
            client,
            home: home.clone(),
            fleet: home.identity()?.fleet(),
            repo: scope.repo()?,
            repository: repository.into(),
            halt: Halt::default(),
        })
    }

    /// For commands that are under no claim.
    pub(crate) fn runner(&self) -> Runner {
        Runner::new(&self.client, self.halt.clone(), None)
    }

    /// For those that must run even after a halt.
    pub(crate) fn last_runner(&self) -> Runner {
        Runner::new(&self.client, Halt::default(), None)
    }

    pub(crate) fn mark(&self, work: &Work, cycle: u64) -> Mark {
        Mark::new(self.fleet, work, cycle)
    }

    pub(crate) fn task(&self, runner: &Runner, work: &Work) -> Result<TaskDetail> {
        let found = insist(runner, || {
            self.client.call_blocking(ReadTask::new(work.clone(), COMMENTS_MAX))
        })?;
        Ok(found.ok_or(Objection::NoTask(work.clone()))?)
    }

    /// Returns once this vessel has all that a majority of witnesses had.
    pub(crate) fn catch_up(&self, runner: &Runner) -> Result<()> {
        while insist(runner, || self.client.call_blocking(Tell::new()))?.shortfall.is_some() {
            runner.pause(RETRY_PAUSE)?;
        }
        Ok(())
    }
}

/// Asks until the vessel answers, so that work outlasts a crash or an upgrade of its node.
pub(crate) fn insist<T>(
    runner: &Runner,
    mut ask: impl FnMut() -> creatura_actors::Result<T>,
) -> Result<T> {
    loop {
        match ask() {
            Err(error) if !needs_person(&error) => {
                tracing::warn!("trying again: {error}");
                runner.pause(RETRY_PAUSE)?;
            }
            answer => return Ok(answer?),
        }
    }
}

pub(crate) fn needs_person(error: &creatura_actors::Error) -> bool {
    matches!(error.kind(), ErrorKind::NoFleet | ErrorKind::Damaged)
}

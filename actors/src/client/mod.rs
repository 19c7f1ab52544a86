//! The one way in for programs: the command line, MCP, hooks, the page, the crew and yours.

mod claiming;
mod held;
mod lending;
mod renewer;
mod signals;
mod syncing;
mod tasks;
#[cfg(test)]
mod tests;
mod worker;
mod writing;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use creatura_board::Process;
use creatura_ledger::Name;
use creatura_mesh::Operation;
use futures::future::BoxFuture;

pub use self::claiming::{ClaimRequest, Evicted, Grant};
pub use self::held::{Closed, HeldClaim};
pub use self::lending::Lent;
pub use self::signals::Signals;
pub use self::syncing::Exchange;
pub use self::worker::{Attempt, Ending, Job, Notice, TASK_VARIABLE, Worker, variables};
pub use self::writing::Said;
use crate::api::{Call, Paged, Request, Response};
use crate::home::{Home, Progress};
use crate::node::{Handle, interrupted};
use crate::{Result, machine, runtime};

/// Speaks to one vessel, as one agent. Clones share the connection.
///
/// It needs no running node: without one, each call opens the home and dials the fleet by itself.
/// Its futures run on tokio, or with no runtime under [`pollster`].
#[derive(Clone)]
pub struct Client {
    connection: Arc<dyn Connection>,
    renewer: Arc<renewer::Renewer>,
    /// The agent that it writes as; `shell` unless set.
    pub cell: Name,
    /// Tells that agent from others in the same cell.
    pub session: Option<Name>,
    /// The process with which its claims end, unless a request names another.
    pub process: Option<Process>,
    /// Where its agent works. In a git work tree, a release or a hand-off records the branch and the commit.
    pub folder: Option<PathBuf>,
    /// Makes what shows the progress of one sync or transfer.
    pub progress: Option<fn(Operation) -> Progress>,
}

/// What carries a client's requests to its vessel.
pub trait Connection: Send + Sync {
    /// Gives the vessel's answer.
    fn request(
        &self,
        request: Request,
        progress: Option<Progress>,
    ) -> BoxFuture<'_, Result<Response>>;

    /// The clock by which the vessel's leases run.
    fn uptime(&self) -> Duration {
        machine::uptime().elapsed
    }

    /// The vessel's folder, unless it is reached only through a node.
    fn home(&self) -> Option<&Home> {
        None
    }
}

impl Connection for Home {
    fn request(
        &self,
        request: Request,
        progress: Option<Progress>,
    ) -> BoxFuture<'_, Result<Response>> {
        let home = self.clone();
        Box::pin(runtime::unblock(move || Home::request(&home, request, progress)))
    }

    fn home(&self) -> Option<&Home> {
        Some(self)
    }
}

impl Connection for Handle {
    fn request(&self, request: Request, _: Option<Progress>) -> BoxFuture<'_, Result<Response>> {
        Box::pin(Handle::request(self, request))
    }
}

impl Client {
    /// A client of a [`Home`], or of a node in this process.
    pub fn new(connection: impl Connection + 'static) -> Self {
        let cell = "shell".parse().expect("this is a name");
        let connection = Arc::new(connection);
        Self {
            connection,
            renewer: Arc::default(),
            cell,
            session: None,
            process: None,
            folder: None,
            progress: None,
        }
    }

    /// The same, as another agent.
    pub fn speaking_as(&self, cell: Name, session: Option<Name>) -> Self {
        Self { cell, session, ..self.clone() }
    }

    /// Makes any request of [`crate::api`].
    pub async fn call<C: Call>(&self, call: C) -> Result<C::Reply> {
        let request = call.into();
        let progress = match &request {
            Request::RunOperation(run) => self.progress.map(|show| show(run.operation)),
            _ => None,
        };
        C::reply(self.connection.request(request, progress).await?).ok_or_else(interrupted)
    }

    /// The same, from a thread that may block.
    pub fn call_blocking<C: Call>(&self, call: C) -> Result<C::Reply> {
        pollster::block_on(self.call(call))
    }

    /// Gives `take` one page after another, for as long as it says true. True if that was all.
    pub async fn each_page<P: Paged>(
        &self,
        first: P,
        mut take: impl FnMut(Vec<P::Item>) -> bool,
    ) -> Result<bool> {
        let mut next = Some(first);
        while let Some(call) = next.take() {
            let items;
            (items, next) = call.clone().turn(self.call(call).await?);
            if !take(items) {
                break;
            }
        }
        Ok(next.is_none())
    }

    /// The items of each page that begins within `count_max`, and whether that is all.
    pub async fn read<P: Paged>(&self, first: P, count_max: usize) -> Result<(Vec<P::Item>, bool)> {
        let mut all = Vec::new();
        let take = |items| {
            all.extend(items);
            all.len() < count_max
        };
        self.each_page(first, take).await.map(|is_whole| (all, is_whole))
    }

    /// Its vessel's folder, unless that is reached only through a node.
    pub fn home(&self) -> Option<&Home> {
        self.connection.home()
    }

    /// Whether a node is running for its vessel.
    pub fn has_node(&self) -> bool {
        self.home().is_none_or(|home| home.node_pid().is_some())
    }

    /// Whether its vessel is a throw-away machine, which has only what it last fetched from a hub.
    pub fn is_runner(&self) -> Result<bool> {
        self.home().map_or(Ok(false), |home| Ok(home.membership()?.is_runner()))
    }
}

//! Starts the node's actors, restarts any that fails, and stops them in order.
//!
//! Until the node first serves, a failure ends it, so that the user sees the cause. After that a
//! child is restarted with back-off, for as long as it takes, unless the store is damaged.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::select;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SpawnErr, SupervisionEvent};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha12Rng;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::child::TaskActor;
use super::keeper::{self, Keeper};
use super::{Exit, Handle, Parts, mesh, socket, unavailable};
use crate::{ActorResult, Error, ErrorKind};

const BACKOFF_FIRST: Duration = Duration::from_millis(50);
const BACKOFF_MAX: Duration = Duration::from_secs(5);
/// A child that has lived this long starts again from the first back-off.
const HEALTHY_AGE: Duration = Duration::from_secs(30);

pub(super) struct Supervisor;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Page,
    Socket,
    Keeper,
    Mesh,
}

/// The order of stopping: no new requests, then the ledger, whose end closes the mesh's link.
const ROLES: [Role; 4] = [Role::Page, Role::Socket, Role::Keeper, Role::Mesh];

pub(super) enum ToSupervisor {
    Start(Role),
    /// The driver listens, and the keeper has said hello.
    Serving,
    Exit(Exit),
}

pub(super) struct Arguments {
    pub(super) parts: Parts,
    pub(super) ready: oneshot::Sender<Handle>,
    pub(super) exit: oneshot::Sender<Exit>,
}

#[derive(Default)]
struct Child {
    running: Option<(ActorCell, Instant)>,
    backoff: Duration,
}

pub(super) struct SupervisorState {
    parts: Arc<Parts>,
    handle: Handle,
    rng: ChaCha12Rng,
    children: [Child; ROLES.len()],
    ready: Option<oneshot::Sender<Handle>>,
    exit: Option<oneshot::Sender<Exit>>,
}

impl Actor for Supervisor {
    type Msg = ToSupervisor;
    type State = SupervisorState;
    type Arguments = Arguments;

    async fn pre_start(
        &self,
        me: ActorRef<ToSupervisor>,
        Arguments { parts, ready, exit }: Arguments,
    ) -> ActorResult<SupervisorState> {
        me.cast(ToSupervisor::Start(Role::Keeper))?;
        me.cast(ToSupervisor::Start(Role::Mesh))?;
        Ok(SupervisorState {
            rng: ChaCha12Rng::from_seed(parts.seed),
            parts: Arc::new(parts),
            handle: Handle::new(me),
            children: Default::default(),
            ready: Some(ready),
            exit: Some(exit),
        })
    }

    async fn handle(
        &self,
        _: ActorRef<ToSupervisor>,
        message: ToSupervisor,
        state: &mut SupervisorState,
    ) -> ActorResult {
        match message {
            ToSupervisor::Start(role) => state.start(role).await,
            ToSupervisor::Serving if state.ready.is_some() => {
                state.start(Role::Socket).await;
                state.start(Role::Page).await;
                if let Some(ready) = state.ready.take().filter(|_| state.exit.is_some()) {
                    _ = ready.send(state.handle.clone());
                }
            }
            ToSupervisor::Serving => {}
            ToSupervisor::Exit(exit) => state.finish(exit).await,
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<ToSupervisor>,
        event: SupervisionEvent,
        state: &mut SupervisorState,
    ) -> ActorResult {
        let (cell, error) = match event {
            SupervisionEvent::ActorFailed(cell, error) => (cell, unbox(error)),
            SupervisionEvent::ActorTerminated(cell, ..) => (cell, Error::other("it stopped")),
            _ => return Ok(()),
        };
        let has_ended = |child: &Child| child.running.as_ref().is_some_and(|(it, _)| *it == cell);
        if let Some(role) = ROLES.into_iter().find(|it| has_ended(&state.children[*it as usize])) {
            state.failed(role, error).await;
        }
        Ok(())
    }
}

impl SupervisorState {
    async fn start(&mut self, role: Role) {
        match self.spawn(role).await {
            Ok(cell) => self.children[role as usize].running = cell.map(|it| (it, Instant::now())),
            Err(SpawnErr::StartupFailed(error)) => self.failed(role, unbox(error)).await,
            Err(error) => self.failed(role, Error::other(error)).await,
        }
    }

    /// Actors stay unnamed: names are global to a process, and a simulation runs many nodes in one.
    async fn spawn(&mut self, role: Role) -> Result<Option<ActorCell>, SpawnErr> {
        let (parts, handle) = (self.parts.clone(), self.handle.clone());
        let me = &self.handle.supervisor;
        let (stop, stopped) = oneshot::channel();
        let task = match (role, &parts.page, &parts.socket) {
            (Role::Keeper, ..) => {
                let arguments =
                    keeper::Arguments { parts, supervisor: me.clone(), seed: self.rng.random() };
                let (keeper, _) = me.spawn_linked(None, Keeper, arguments).await?;
                handle.set(Ok(keeper.clone()));
                return Ok(Some(keeper.get_cell()));
            }
            (Role::Mesh, ..) => mesh::start(&parts, &handle),
            (Role::Page, Some(page), _) => {
                let stopped = stopped.map(|_| Error::other("it was stopped"));
                Ok(select(page.serve(handle), stopped).map(|end| end.factor_first().0).boxed())
            }
            (Role::Socket, _, Some(path)) => socket::start(path.clone(), handle, stopped),
            (Role::Page | Role::Socket, ..) => return Ok(None),
        };
        let task = task.map_err(|error| SpawnErr::StartupFailed(error.into()))?;
        Ok(Some(me.spawn_linked(None, TaskActor, (task, stop)).await?.0.get_cell()))
    }

    async fn failed(&mut self, role: Role, error: Error) {
        let child = &mut self.children[role as usize];
        let healthy = child.running.take().is_some_and(|(_, since)| since.elapsed() >= HEALTHY_AGE);
        // A node that only visits has someone waiting for its answer.
        if self.ready.is_some() || error.kind() == ErrorKind::Damaged || !self.parts.mesh.background
        {
            return self.finish(Exit::Failed(error)).await;
        }
        let doubled = (child.backoff * 2).clamp(BACKOFF_FIRST, BACKOFF_MAX);
        child.backoff = if healthy { BACKOFF_FIRST } else { doubled };
        tracing::error!(?role, after = ?child.backoff, "restarting an actor: {error}");
        (self.parts.on_restart)(&error);
        if role == Role::Keeper {
            self.handle.set(Err(unavailable(error)));
        }
        self.handle.supervisor.send_after(child.backoff, move || ToSupervisor::Start(role));
    }

    async fn finish(&mut self, exit: Exit) {
        self.handle.set(Err(unavailable("it is stopping")));
        for role in ROLES {
            if let Some((cell, _)) = self.children[role as usize].running.take() {
                _ = cell.stop_and_wait(None, None).await;
            }
        }
        _ = self.exit.take().map(|waiting| waiting.send(exit));
        self.handle.supervisor.stop(None);
    }
}

/// A panic arrives as its message.
fn unbox(error: ActorProcessingErr) -> Error {
    error.downcast::<Error>().map_or_else(Error::other, |error| *error)
}

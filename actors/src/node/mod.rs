//! The node: a supervisor over the ledger's keeper, the mesh, the local socket and the page.
//!
//! Disk, network, clock and randomness all come in through [`Parts`], so a simulation runs the
//! very same actors. They expect a single-threaded runtime, which the keeper blocks as it flushes.

mod child;
mod keeper;
mod mesh;
mod rounds;
mod socket;
mod supervisor;
mod task;
mod waiting;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use creatura_board::{Board, Process};
use creatura_ledger::store::{MemoryDisk, Store, StoreError};
use creatura_ledger::trust::{Contact, Membership, VesselKeys};
use creatura_ledger::view::View;
use creatura_ledger::{Digest, Identity, Ledger, OwnerId, Timestamp, Uptime};
use creatura_mesh::Driver;
use creatura_mesh::hello::{Hardware, Hello};
use futures::future::BoxFuture;
use ractor::{Actor, ActorRef};
use tokio::sync::oneshot;

use self::keeper::ToKeeper;
use self::supervisor::{Supervisor, ToSupervisor};
use crate::api::{Call, Request, Response};
use crate::{Error, ErrorKind, Result};

/// How long a witness may be silent, dial included. A command that gives up then ends within 3 s.
const WITNESS_TIME: Duration = Duration::from_millis(2200);
/// How long a node that stops may take to give its peers what they lack.
const PARTING_TIME_MAX: Duration = Duration::from_secs(1);

/// Where a node keeps its ledger.
pub trait Storage: Send + Sync {
    /// Opens the ledger as it is on disk: at the start, and again after a failure. `seed` is random.
    fn open(&self, me: &Identity, seed: [u8; 32]) -> Result<Opened>;

    /// Keeps the fleet's addresses apart from the ledger, so that a lost one can be fetched again.
    fn keep_contacts(&self, _contacts: &[Contact]) -> Result<()> {
        Ok(())
    }

    /// Erases what is redacted from any copies of the ledger that it has set aside.
    fn scrub(&self, _board: &Board) {}

    /// Keeps the reserved paths where they can be read while the node is busy.
    fn keep_reservations(&self, _board: &Board) {}
}

/// A ledger from [`Storage::open`].
pub struct Opened {
    pub(crate) board: Board,
    /// If others wait for this, the keeper closes the ledger whenever it is idle. It is dropped
    /// after the ledger.
    pub(crate) lock: Option<Box<dyn Send + Sync>>,
}

impl From<Board> for Opened {
    fn from(board: Board) -> Self {
        Self { board, lock: None }
    }
}

impl Storage for MemoryDisk {
    fn open(&self, me: &Identity, seed: [u8; 32]) -> Result<Opened> {
        Ok(open_board(self.open(), me, seed)?.into())
    }
}

/// All that a node takes from the world.
pub struct Parts {
    me: Identity,
    storage: Box<dyn Storage>,
    driver: Box<dyn Driver>,
    clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    seed: [u8; 32],
    /// Whom to dial.
    pub mesh: creatura_mesh::Config,
    /// What the node's hello says of its machine.
    pub hardware: Hardware,
    /// Whether a process that keeps a claim alive is still there, if that can be told.
    pub lives: Box<dyn Fn(Process) -> Option<bool> + Send + Sync>,
    /// The clock by which leases run. By default it begins anew with each node.
    pub uptime: Box<dyn Fn() -> Uptime + Send + Sync>,
    /// Told why, whenever an actor has failed and is to be restarted.
    pub on_restart: Box<dyn Fn(&Error) + Send + Sync>,
    /// What it shows in a browser.
    pub page: Option<Arc<dyn Page>>,
    pub(crate) witness_time: Duration,
    pub(crate) socket: Option<PathBuf>,
}

impl Parts {
    /// A node that syncs in the background and has no socket. `clock` tells the time of day, and
    /// `seed` must be new for each start.
    pub fn new(
        me: Identity,
        storage: impl Storage + 'static,
        driver: impl Driver + 'static,
        clock: impl Fn() -> Timestamp + Send + Sync + 'static,
        seed: [u8; 32],
    ) -> Self {
        let boot = Digest::of("creatura boot", &[&seed]).number();
        let started = tokio::time::Instant::now();
        Self {
            witness_time: WITNESS_TIME,
            lives: Box::new(|_| None),
            uptime: Box::new(move || Uptime { boot, elapsed: started.elapsed() }),
            on_restart: Box::new(|_| {}),
            me,
            storage: Box::new(storage),
            driver: Box::new(driver),
            clock: Box::new(clock),
            seed,
            mesh: creatura_mesh::Config { background: true, ..Default::default() },
            hardware: Hardware::default(),
            page: None,
            socket: None,
        }
    }
}

/// Opens a vessel's ledger with the views that every node needs. `seed` must be random.
pub fn open_board(store: Store, me: &Identity, seed: [u8; 32]) -> Result<Board, StoreError> {
    open_board_with(store, (me.owner(), me.keys()), seed, &[])
}

/// The same with more `views`.
pub(crate) fn open_board_with(
    store: Store,
    (owner, keys): (OwnerId, &VesselKeys),
    seed: [u8; 32],
    views: &[&'static View],
) -> Result<Board, StoreError> {
    Board::open_as(store, owner, (keys, seed), &[&[&creatura_mesh::hello::VIEW], views].concat())
}

/// Readies a ledger that was just opened. On a full disk it should still serve what it has.
pub(crate) fn prepare(board: &mut Board, me: &Identity, chance: u64, now: Timestamp) {
    if let Err(error) = board.incarnate(chance).and_then(|()| board.adopt_witnesses(me)) {
        tracing::error!("this machine can't be a witness for now: {error}");
    }
    tend_keys(board, me, now);
    // Without this, old claims only take longer to open.
    _ = board.note_boot();
}

/// On the owner's vessel. After a failure, as on a full disk, the next call tries again.
pub(crate) fn tend_keys(board: &mut Board, me: &Identity, now: Timestamp) {
    _ = me.owner_key().map(|owner| board.tend_keys(owner, now));
}

/// Why a node ended.
#[derive(Debug)]
pub enum Exit {
    /// It was told to stop.
    Stopped,
    /// It was told to join this fleet. See [`crate::Home::adopt`], then start it again.
    Adopt(Membership),
    /// It was told to start again, from new [`Parts`].
    Restart,
    /// It could not go on.
    Failed(Error),
}

/// Reaches the keeper, also after that has been restarted.
#[derive(Clone)]
pub struct Handle {
    keeper: Arc<Mutex<Result<ActorRef<ToKeeper>>>>,
    supervisor: ActorRef<ToSupervisor>,
}

impl Handle {
    /// Asks the node, as a command does over its socket.
    pub async fn call<C: Call>(&self, call: C) -> Result<C::Reply> {
        let reply = C::reply(self.request(call.into()).await?);
        Ok(reply.expect("the keeper answers each request in kind"))
    }

    pub(crate) async fn request(&self, request: Request) -> Result<Response> {
        // A node whose keeper can't start must still be able to stop.
        if matches!(request, Request::Stop(_)) {
            self.stop();
            return Ok(Response::Stop(().into()));
        }
        let (reply, replied) = oneshot::channel();
        let call = ToKeeper::Call(Box::new(request), reply);
        self.keeper()?.cast(call).map_err(|_| unavailable("it is restarting"))?;
        replied.await.unwrap_or_else(|_| Err(interrupted()))
    }

    fn new(supervisor: ActorRef<ToSupervisor>) -> Self {
        Self { keeper: Arc::new(Mutex::new(Err(unavailable("it is starting")))), supervisor }
    }

    fn stop(&self) {
        let handle = self.clone();
        tokio::spawn(async move {
            let (done, is_done) = oneshot::channel();
            if handle.keeper().is_ok_and(|keeper| keeper.cast(ToKeeper::Part(done)).is_ok()) {
                _ = tokio::time::timeout(PARTING_TIME_MAX, is_done).await;
            }
            _ = handle.supervisor.cast(ToSupervisor::Exit(Exit::Stopped));
        });
    }

    fn keeper(&self) -> Result<ActorRef<ToKeeper>> {
        self.keeper.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn set(&self, keeper: Result<ActorRef<ToKeeper>>) {
        *self.keeper.lock().unwrap_or_else(PoisonError::into_inner) = keeper;
    }
}

fn unavailable(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("the node can't take requests: {why}"))
}

pub(crate) fn interrupted() -> Error {
    Error::new(
        ErrorKind::Interrupted,
        "the node stopped before it answered, so this may or may not have been done; check with \
         `creatura cell ledger`",
    )
}

/// A running node.
pub struct Node {
    handle: Handle,
    exit: oneshot::Receiver<Exit>,
}

impl Node {
    /// Starts the node, and returns once it serves.
    pub async fn start(parts: Parts) -> Result<Self> {
        let ((ready, is_ready), (exit, exited)) = (oneshot::channel(), oneshot::channel());
        let arguments = supervisor::Arguments { parts, ready, exit };
        Actor::spawn(None, Supervisor, arguments).await.map_err(Error::other)?;
        match is_ready.await {
            Ok(handle) => Ok(Self { handle, exit: exited }),
            Err(_) => match exited.await {
                Ok(Exit::Failed(error)) => Err(error),
                _ => Err(Error::other("the node stopped as it started")),
            },
        }
    }

    /// For asking it things.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Tells it to stop. [`Node::exited`] says when it has.
    pub fn stop(&self) {
        self.handle.stop();
    }

    /// Waits until it has ended and closed its store. Once this has returned, don't call it again.
    pub async fn exited(&mut self) -> Exit {
        let exit = (&mut self.exit).await;
        exit.unwrap_or_else(|_| Exit::Failed(Error::other("the node's supervisor failed")))
    }
}

pub(crate) fn say_hello(
    ledger: &mut Ledger,
    me: &Identity,
    hardware: Hardware,
    addresses: Vec<String>,
    now: Timestamp,
) -> Result<(), StoreError> {
    // Runners have no address, and each would contradict the last.
    if me.is_runner() {
        return Ok(());
    }
    Hello { name: me.name().clone(), hardware, addresses }.say(ledger, &me.node_cell(), now)
}

/// A server that shows a node to a browser.
pub trait Page: Send + Sync {
    /// Where it is to be found.
    fn url(&self) -> String;

    /// Serves until it is dropped, or says why it can't. It is then called again.
    fn serve(&self, node: Handle) -> BoxFuture<'static, Error>;
}

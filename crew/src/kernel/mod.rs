//! The kernel: it seats bodies, restarts them, and is their only way to a model or a tool.
//!
//! Each connection to its socket has a thread, since a model, a tool or a person may take long. They
//! share the seats, the asks and what waits for a yes. Each of those has its own lock in its own
//! file, which is never held over a call to the node. The supervisor and the recorder are actors.

mod asks;
mod consent;
mod context;
mod desk;
mod duties;
mod gateway;
mod markers;
mod recorder;
mod shelved;
mod supervisor;
mod tools;

use std::fs::{self, File};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use creatura_actors::{Client, Home, Result, block_on, files};
use creatura_agent::Halt;
use creatura_ledger::{Identity, Name};
use ractor::{Actor, ActorRef};

use self::recorder::{Receipt, Record, Recorder};
use self::supervisor::{BodySupervisor, ToSupervisor};
use super::Manifest;
use super::storage::Storage;
use super::wire::{Call, Line, SOCKET};
use crate::locking::lock;
use crate::{CrewEntry, Presence};

/// Connections at once, bodies' among them. More are turned away.
const CONNECTIONS_MAX: usize = 512;
/// For a caller to say what it wants, and to take each answer.
const CALLER_TIME_MAX: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(10);

/// What a kernel takes from its user.
pub struct Setup {
    manifest: Manifest,
    program: PathBuf,
    /// Whether bodies are threads, and not processes.
    pub in_process: bool,
    /// The URL of a weather service.
    pub weather: Option<String>,
}

impl Setup {
    /// `program` is `creatura`, which is run as `crew body` and `crew clock`.
    pub fn new(manifest: Manifest, program: PathBuf) -> Self {
        Self { manifest, program, in_process: false, weather: None }
    }
}

/// A running kernel. Dropping it stops every body.
pub struct Kernel {
    core: Arc<KernelState>,
    lock: File,
}

struct KernelState {
    home: Home,
    me: Identity,
    storage: Storage,
    setup: Setup,
    /// The cell in which it writes on its own behalf.
    cell: Name,
    seats: desk::Seats,
    asks: asks::Asks,
    consents: consent::Consents,
    /// Those who have said `down`, and wait to hear that it is over.
    stoppers: Mutex<Vec<Line>>,
    recorder: ActorRef<Record>,
    gateway: gateway::Gateway,
    supervisor: OnceLock<ActorRef<ToSupervisor>>,
    halt: Halt,
}

impl Kernel {
    /// Returns once each body is seated, or has failed to be. The home must be in a fleet.
    pub fn start(home: &Home, setup: Setup) -> Result<Self> {
        let (me, storage) = (home.identity()?, Storage::new(home));
        let file = files::open_lock(&storage.folder("")?.join("kernel.lock"))?;
        if file.try_lock().is_err() {
            bail!("a crew is running here already; stop it with `creatura crew down`");
        }
        let listener = files::bind_private(&home.socket_named(SOCKET)?)?;

        let core = Arc::new(KernelState {
            home: home.clone(),
            me,
            storage,
            setup,
            cell: "kernel".parse().expect("this is a name"),
            seats: Default::default(),
            asks: Default::default(),
            consents: Default::default(),
            stoppers: Default::default(),
            recorder: start_actor(Recorder(Client::new(home.clone())))?,
            gateway: Default::default(),
            supervisor: Default::default(),
            halt: Default::default(),
        });
        let kernel = Self { core: core.clone(), lock: file };
        let clock = [&core.setup.program.to_string_lossy(), "crew", "clock"].map(str::to_owned);
        core.storage.shelve_clock(clock.into()).unwrap_or_else(log);
        core.open_places()?;
        core.end_orphaned_asks();
        core.spawn(move |core| core.accept(&listener));
        core.start_duties()?;
        _ = core.supervisor.set(start_actor(BodySupervisor(core.clone()))?);
        core.seats.await_bodies(None);
        Ok(kernel)
    }

    /// Whether it has been told to stop.
    pub fn is_dismissed(&self) -> bool {
        self.core.halt.is_pulled()
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        let core = &self.core;
        core.halt.pull();
        core.cancel(None, Some(&core.cell));
        supervisor::stop(core);
        for plan in core.seats.plans() {
            core.unseat(&plan.name, Presence::Dormant, "its crew was stopped");
        }
        core.storage.servers.keep_only(&[]);
        if let Ok(socket) = core.home.socket_named(SOCKET) {
            // This wakes the listener, which then ends.
            _ = UnixStream::connect(&socket);
            _ = fs::remove_file(socket);
        }
        _ = self.lock.unlock();
        _ = core.recorder.drain();
        lock(&core.stoppers).clear();
    }
}

impl KernelState {
    fn spawn(self: &Arc<Self>, work: impl FnOnce(Arc<Self>) + Send + 'static) {
        let core = self.clone();
        _ = std::thread::Builder::new().spawn(move || work(core)).map_err(log);
    }

    fn record(&self, cell: &Name, entry: CrewEntry) -> Receipt {
        Receipt::new(&self.recorder, cell, entry)
    }

    /// For what goes on whether or not the ledger can take it.
    fn note(&self, cell: &Name, entry: CrewEntry) {
        self.record(cell, entry).wait().unwrap_or_else(log);
    }

    fn accept(self: Arc<Self>, listener: &UnixListener) {
        let callers = Arc::new(());
        for stream in listener.incoming().take_while(|_| !self.halt.is_pulled()) {
            let Ok(stream) = stream.inspect_err(|_| std::thread::sleep(POLL)) else { continue };
            if Arc::strong_count(&callers) <= CONNECTIONS_MAX {
                let counted = callers.clone();
                _ = stream.set_read_timeout(Some(CALLER_TIME_MAX));
                _ = stream.set_write_timeout(Some(CALLER_TIME_MAX));
                self.spawn(move |core| drop((core.serve(Line::new(stream)), counted)));
            }
        }
    }

    fn serve(self: &Arc<Self>, mut line: Line) -> Result<()> {
        let call = line.receive().inspect_err(|why| _ = line.send(&Err::<(), _>(why)))?;
        match call {
            Call::Pids => line.send_ok(self.seats.pids()),
            Call::Lacks => line.send(&self.lacks()),
            Call::Ask(ask) => self.serve_asker(line, ask),
            Call::Cancel(which, by) => line.send_ok(self.cancel(which.as_deref(), Some(&by))),
            Call::Pending => line.send(&self.pending()),
            Call::Settle(id, is_yes) => line.send_ok(self.consents.settle(&id, is_yes)),
            Call::Restart(seat) => line.send(&self.restart(&seat)),
            Call::Order(tool, arguments) => line.send(&self.order(&tool, arguments)),
            Call::Knock => self.serve_knock(line),
            Call::Serve(lease, ask, service) => line.send(&self.serve_body(lease, &ask, service)),
            Call::Down => {
                line.send_ok(std::process::id())?;
                lock(&self.stoppers).push(line);
                self.halt.pull();
                Ok(())
            }
        }
    }
}

/// Gives it a thread of its own, until it stops.
fn start_actor<A: Actor<Arguments = ()>>(actor: A) -> Result<ActorRef<A::Msg>> {
    let (started, has_started) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        block_on(async {
            let (address, ended) = Actor::spawn(None, actor, ()).await.ok()?;
            started.send(address).ok().and(ended.await.ok())
        })
    });
    has_started.recv().map_err(|_| err!("the crew's actors can't start"))
}

fn log(why: impl std::fmt::Display) {
    tracing::warn!("{why}");
}

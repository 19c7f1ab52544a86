//! The kernel: it seats bodies, restarts them, and is their only way to a model or a tool.
//!
//! Each connection to its socket has a thread, since a model, a tool or a person may take long.

mod asks;
mod consent;
mod context;
mod desk;
mod duties;
mod gateway;
mod tools;
mod warden;

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use creatura_agent::Halt;
use creatura_ledger::{CrewEntry, Identity, Name, Presence};
use ractor::ActorRef;

use self::warden::ToWarden;
use super::wire::{Call, Line, SOCKET};
use super::works::Works;
use super::{Courier, Manifest};
use crate::{Error, Home};

/// Connections at once, bodies' among them. More are turned away.
const CONNECTIONS_MAX: usize = 512;
/// For a caller to say what it wants, and to take each answer.
const CALLER_TIME_MAX: Duration = Duration::from_secs(10);
const SEATING_TIME_MAX: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(10);

/// What a kernel takes from its user.
#[non_exhaustive]
pub struct Setup {
    manifest: Manifest,
    program: PathBuf,
    courier: Courier,
    /// Whether bodies are threads, and not processes.
    pub in_process: bool,
    /// The URL of a weather service.
    pub weather: Option<String>,
}

impl Setup {
    /// `program` is `creatura`, which is run as `crew body` and `crew clock`.
    pub fn new(manifest: Manifest, program: PathBuf, courier: Courier) -> Self {
        Self { manifest, program, courier, in_process: false, weather: None }
    }
}

/// A running kernel. Dropping it stops every body.
pub struct Kernel {
    core: Arc<Core>,
    lock: File,
}

struct Core {
    home: Home,
    me: Identity,
    works: Works,
    setup: Setup,
    /// The cell in which it writes on its own behalf.
    cell: Name,
    state: Mutex<State>,
    /// Held while what a seat has left is weighed against what its requests have reserved.
    purse: Mutex<()>,
    warden: OnceLock<ActorRef<ToWarden>>,
    halt: Halt,
}

#[derive(Default)]
struct State {
    places: BTreeMap<Name, desk::Place>,
    asks: BTreeMap<Name, asks::Running>,
    pending: Vec<consent::Waiting>,
    /// When each ask of the last hour failed.
    failures: Vec<Instant>,
    /// Those who have said `down`, and wait to hear that it is over.
    mourners: Vec<Line>,
}

impl Kernel {
    /// Returns once each body is seated, or has failed to be. The home must be in a fleet.
    pub fn start(home: &Home, setup: Setup) -> Result<Self, Error> {
        let (me, works) = (home.identity()?, Works::new(home.clone()));
        let path = works.folder("")?.join("kernel.lock");
        let lock = File::create(&path).map_err(Error::at(&path))?;
        lock.try_lock().map_err(|_| {
            Error::other("a crew is running here already; stop it with `creatura crew down`")
        })?;
        let socket = home.socket_named(SOCKET)?;
        _ = fs::remove_file(&socket);
        let listener = UnixListener::bind(&socket).map_err(Error::at(&socket))?;
        fs::set_permissions(&socket, Permissions::from_mode(0o600)).map_err(Error::at(&socket))?;

        let (cell, (state, purse, warden, halt)) =
            ("kernel".parse().expect("this is a name"), Default::default());
        let core = Arc::new(Core {
            home: home.clone(),
            me,
            works,
            setup,
            cell,
            state,
            purse,
            warden,
            halt,
        });
        let kernel = Self { core: core.clone(), lock };
        let clock = [&core.setup.program.to_string_lossy(), "crew", "clock"].map(str::to_owned);
        core.works.shelve_clock(clock.into()).unwrap_or_else(log);
        core.open_places()?;
        core.end_orphaned_asks();
        core.spawn(move |core| core.accept(&listener));
        core.start_duties()?;
        warden::start(&core)?;
        let start = Instant::now();
        while core.state().places.values().any(|it| it.is_awaited)
            && start.elapsed() < SEATING_TIME_MAX
        {
            std::thread::sleep(POLL);
        }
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
        warden::stop(core);
        let names = Vec::from_iter(core.state().places.keys().cloned());
        names.iter().for_each(|it| core.unseat(it, Presence::Dormant, "its crew was stopped"));
        if let Ok(socket) = core.home.socket_named(SOCKET) {
            // This wakes the listener, which then ends.
            _ = UnixStream::connect(&socket);
            _ = fs::remove_file(socket);
        }
        _ = self.lock.unlock();
        core.state().mourners.clear();
    }
}

impl Core {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn spawn(self: &Arc<Self>, work: impl FnOnce(Arc<Self>) + Send + 'static) {
        let core = self.clone();
        _ = std::thread::Builder::new()
            .spawn(move || work(core))
            .map_err(|why| log(Error::other(why)));
    }

    /// For what goes on whether or not the ledger can take it.
    fn note(&self, cell: &Name, entry: CrewEntry) {
        self.home.record(cell, entry).unwrap_or_else(log);
    }

    fn accept(self: Arc<Self>, listener: &UnixListener) {
        let callers = Arc::new(());
        for stream in listener.incoming().take_while(|_| !self.halt.is_pulled()) {
            let Ok(stream) = stream.inspect_err(|_| std::thread::sleep(POLL)) else { continue };
            if Arc::strong_count(&callers) <= CONNECTIONS_MAX {
                let place = callers.clone();
                _ = stream
                    .set_read_timeout(Some(CALLER_TIME_MAX))
                    .and(stream.set_write_timeout(Some(CALLER_TIME_MAX)));
                self.spawn(move |core| drop((core.serve(Line::new(stream)), place)));
            }
        }
    }

    fn serve(self: &Arc<Self>, mut line: Line) -> Result<(), Error> {
        let call = line.receive().inspect_err(|why| _ = line.send(&Err::<(), _>(why)))?;
        match call {
            Call::Pids => line.send(&Ok::<_, Error>(self.pids())),
            Call::Lacks => line.send(&self.lacks()),
            Call::Ask(ask) => self.serve_asker(line, ask),
            Call::Cancel(which, by) => {
                line.send(&Ok::<_, Error>(self.cancel(which.as_deref(), Some(&by))))
            }
            Call::Pending => line.send(&Ok::<_, Error>(self.pending())),
            Call::Settle(id, is_yes) => line.send(&self.settle(&id, is_yes)),
            Call::Restart(seat) => line.send(&self.restart(&seat)),
            Call::Order(tool, arguments) => line.send(&self.order(&tool, arguments)),
            Call::Knock => self.serve_knock(line),
            Call::Serve(lease, ask, service) => line.send(&self.serve_body(lease, &ask, service)),
            Call::Down => {
                line.send(&Ok::<_, Error>(std::process::id()))?;
                self.state().mourners.push(line);
                self.halt.pull();
                Ok(())
            }
        }
    }
}

fn log(why: Error) {
    tracing::warn!("{why}");
}

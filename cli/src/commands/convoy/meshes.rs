//! The drivers that a convoy is handed: simulated nodes, or a process for each truck and a hub.

use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use creatura_actors::api::Call;
use creatura_actors::machine::{fresh_session, now};
use creatura_actors::{Error, block_on};
use creatura_agent::Halt;
use creatura_chaos::{Lockstep, Weather};
use creatura_front::output::note;
use creatura_hub::{Hub, Stepped};
use creatura_ledger::Digest;
use creatura_ledger::files::FileStore;
use creatura_ledger::trust::Contact;
use creatura_mesh::is_loopback;
use creatura_mesh::p2p::Libp2p;
use creatura_scenarios::convoy::{
    Arm, Convoy, ConvoyError, Nodes, Replay, SeatKind, TICK_TIME, Venue, Watcher,
};
use tempfile::TempDir;
use tokio::sync::oneshot;

use super::{HALT_POLL, Misuse};
use crate::args::{Driver, Mesh, MeshFlags};

type Result<T, E = ConvoyError> = std::result::Result<T, E>;

/// For the trucks' processes to start, and to end by themselves.
const START_TIME_MAX: Duration = Duration::from_secs(60);
const END_TIME_MAX: Duration = Duration::from_secs(3);
const MODEL_TURN_TIME: Duration = Duration::from_secs(300);

impl MeshFlags {
    /// Whether this arm can run as these flags say.
    pub(super) fn fits(&self, arm: &'static Arm) -> Result<(), Misuse> {
        match self.mesh {
            Mesh::Real => check_lossless(&self.plain(arm, 0)),
            _ if self.hub => Err(Misuse("--hub needs --mesh real".into())),
            _ => Ok(()),
        }
    }

    pub(super) fn check(&self, arms: &[&'static Arm]) -> Result<(), Misuse> {
        arms.iter().try_for_each(|arm| self.fits(arm))
    }

    fn plain(&self, arm: &'static Arm, seed: u32) -> Convoy {
        let mut convoy = Convoy::new(arm, seed);
        convoy.loss = self.loss.unwrap_or(arm.loss);
        convoy.delay = self.delay.unwrap_or(arm.delay);
        convoy
    }

    pub(super) fn convoy(
        &self,
        arm: &'static Arm,
        seed: u32,
        driver: &Driver,
        halt: &Halt,
    ) -> anyhow::Result<Convoy> {
        let mut convoy = self.plain(arm, seed);
        (convoy.seating, convoy.halt) = (driver.seating(arm, halt)?, halt.clone());
        Ok(convoy)
    }

    /// `is_told` is whether to say which processes the trucks are.
    pub(super) fn run(
        &self,
        convoy: &Convoy,
        driver: &Driver,
        is_told: bool,
        watch: Watcher<'_>,
    ) -> Result<Replay> {
        match self.mesh {
            Mesh::Radio => convoy.run(watch),
            Mesh::Turmoil => {
                let lateness = TICK_TIME..3 * TICK_TIME;
                let weather = Weather { loss: convoy.loss, delay: convoy.delay, lateness };
                let vessels = convoy.fleet()?.vessels();
                let nodes = Lockstep::start(&vessels, &weather, convoy.seed.into())?;
                convoy.run_on(&Simulated(nodes), watch)
            }
            Mesh::Real => {
                let failed = |error| ConvoyError::other(format!("can't start the trucks: {error}"));
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(failed)?;
                let world = listener.local_addr().map_err(failed)?.to_string();
                let (mut venue, _hub) = venue(convoy, listener, self.hub)?;
                let trucks = Trucks::start(&world, driver.flags(convoy.arm)).map_err(failed)?;
                if is_told {
                    let pids = trucks.children.iter().map(|child| child.id().to_string());
                    let pids = Vec::from_iter(pids).join(", ");
                    note(&format!(
                        "Trucks 1 to 3 are processes {pids}. Kill one, and it has broken down."
                    ));
                }
                (venue.join_time, venue.needs_each) = (START_TIME_MAX, true);
                if convoy.arm.seat == SeatKind::Model {
                    venue.turn_time = venue.turn_time.max(3 * driver.seat.model_timeout);
                }
                convoy.host(venue, watch)
            }
        }
    }
}

pub(super) fn check_lossless(convoy: &Convoy) -> Result<(), Misuse> {
    let why = "real nodes lose and delay only what their network does; for arm D, --loss or --delay, use `convoy run --mesh turmoil`";
    if convoy.is_lossless() { Ok(()) } else { Err(Misuse(why.into())) }
}

struct Simulated(Lockstep);

impl Nodes for Simulated {
    fn call<C: Call + Clone>(&self, truck: usize, call: C) -> Result<C::Reply, Error> {
        self.0.call(truck, call)
    }

    fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }

    fn wait(&self, span: Duration) -> Result<(), Error> {
        self.0.wait(span)
    }

    fn heal(&self) {
        self.0.heal();
    }

    fn packets(&self) -> Option<(u64, u64)> {
        Some(self.0.packets())
    }
}

/// Each ends by itself once its world is gone, even if that is killed.
struct Trucks {
    children: Vec<Child>,
    /// It holds their homes, since one that is killed can't remove its own.
    folder: TempDir,
}

impl Trucks {
    fn start(world: &str, flags: Vec<std::ffi::OsString>) -> std::io::Result<Self> {
        let mut trucks = Self { children: Vec::new(), folder: TempDir::with_prefix("convoy-")? };
        for number in ["1", "2", "3"] {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(["convoy", "truck", "--world", world, "--number", number]).args(&flags);
            command.env("TMPDIR", trucks.folder.path()).stdin(Stdio::null()).stdout(Stdio::null());
            // The world tells of their failures. Ctrl-C is for it alone, or they would seem to break down.
            if std::env::var_os("RUST_LOG").is_none() {
                command.stderr(Stdio::null());
            }
            trucks.children.push(command.process_group(0).spawn()?);
        }
        Ok(trucks)
    }
}

impl Drop for Trucks {
    fn drop(&mut self) {
        let deadline = Instant::now() + END_TIME_MAX;
        for child in &mut self.children {
            while matches!(child.try_wait(), Ok(None)) && Instant::now() < deadline {
                std::thread::sleep(HALT_POLL);
            }
            _ = child.kill();
            _ = child.wait();
        }
    }
}

/// A hub on a thread of this process, for as long as this is kept.
pub(super) struct Relay {
    _stop: oneshot::Sender<()>,
}

/// With `has_hub`, one is started on the listener's IP.
pub(super) fn venue(
    convoy: &Convoy,
    listener: TcpListener,
    has_hub: bool,
) -> Result<(Venue, Option<Relay>)> {
    let ip = listener.local_addr().map_err(ConvoyError::other)?.ip();
    let mut venue = Venue::new(listener);
    let (hub, relay) = has_hub.then(|| start_hub(convoy, ip)).transpose()?.unzip();
    venue.hub = hub;
    if convoy.arm.seat == SeatKind::Model {
        venue.turn_time = MODEL_TURN_TIME;
    }

    Ok((venue, relay))
}

fn start_hub(convoy: &Convoy, ip: IpAddr) -> Result<(Contact, Relay)> {
    let ((key, mut ledger), (stop, mut stopped)) = (convoy.fleet()?.hub()?, oneshot::channel());
    let (vessel, (said, heard)) = (key.id(), mpsc::channel());
    let driver = Libp2p::new(&key).listening(vec![super::truck::any_port(ip)?], None).relaying();
    let serve = async move {
        // Trucks share no files, so nothing is ever put in its file store.
        let file_store = Arc::new(FileStore::new("/dev/null".into()));
        let seed = Digest::of("creatura convoy hub", &[fresh_session().as_str().as_bytes()]).0;
        let served = async {
            let mut hub = Hub::start(key, &mut ledger, file_store, &driver, now, seed)?;
            loop {
                tokio::select! {
                    _ = &mut stopped => return hub.stop().await,
                    stepped = hub.step() => if let Stepped::Listening(addresses) = stepped? {
                        _ = said.send(Ok(addresses));
                    },
                }
            }
        };
        _ = served.await.map_err(|error| said.send(Err(error.to_string())));
    };
    std::thread::spawn(move || block_on(serve));
    let addresses = heard.recv().unwrap_or_else(|error| Err(error.to_string()));
    let failed = |why| ConvoyError::other(format!("can't start the hub: {why}"));
    let mut addresses: Vec<String> = addresses.map_err(failed)?;
    // On another machine, a loopback address would mean that machine.
    if !addresses.iter().all(|address| is_loopback(address)) {
        addresses.retain(|address| !is_loopback(address));
    }
    Ok((Contact { vessel, addresses }, Relay { _stop: stop }))
}

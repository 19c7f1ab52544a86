//! `creatura convoy …`.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum, value_parser};
use creatura_mesh::p2p::Address;
use creatura_scenarios::convoy::Arm;

use super::agent::Seat;
use super::duration;

/// Where a world listens unless told otherwise.
pub(crate) const WORLD_PORT: u16 = 7558;
const SEED_MAX: u32 = i32::MAX as u32;
const SEEDS_MAX: u64 = 100_000;
const PACE_MAX: Duration = Duration::from_secs(60);

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ConvoyCommand {
    /// One run, told tick by tick
    #[command(after_help = "\
Examples:
  creatura convoy run --arm swift --replay swift.jsonl
  creatura convoy run --mesh real --pace 1s
  creatura convoy run --arm W --mesh turmoil --loss 0.3")]
    Run {
        #[command(flatten)]
        flags: RunFlags,
        #[command(flatten)]
        mesh: MeshFlags,
        #[command(flatten)]
        driver: Driver,
    },
    /// Run many arms over the same seeds, and score the hypotheses
    #[command(after_help = "\
Examples:
  creatura convoy battery
  creatura convoy battery --arms swift,C,J --seeds 1000..1500
  creatura convoy battery --arms D --mesh turmoil")]
    Battery {
        /// From `convoy arms` [default: all that can run]
        #[arg(long, visible_alias = "arm", value_delimiter = ',', value_parser = arm)]
        arms: Vec<&'static Arm>,
        /// One seed, FIRST..END without END itself, or FIRST..=LAST
        #[arg(long, default_value = "0..50", value_parser = seeds)]
        seeds: Range<u32>,
        #[command(flatten)]
        mesh: MeshFlags,
        #[command(flatten)]
        driver: Driver,
    },
    /// The ways in which the trucks can be set up
    Arms,
    /// Run the world and its judge, for three trucks on any machines
    #[command(after_help = "\
Its secret travels in the clear, so keep it to a network that you trust.

Example:
  here:         creatura convoy world --listen 0.0.0.0 --arm W --pace 1s
  three times:  creatura convoy truck --world 192.0.2.7 --secret SECRET")]
    World(World),
    /// Drive one truck, with a node of its own, in a world that is waiting
    Truck(Truck),
    /// Show a replay in your browser
    View {
        /// From --replay [default: a run of arm J under seed 0]
        file: Option<PathBuf>,
        /// Write the page here, and open nothing
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Teach a network to imitate the planner, for arm N; needs a build with `--features train`
    Train {
        /// Where the weights go
        #[arg(long, default_value = "convoy.safetensors", value_name = "FILE")]
        out: PathBuf,
        /// The last tenth of them is held out
        #[arg(long, default_value = "100..600", value_parser = seeds)]
        seeds: Range<u32>,
        /// At most; it stops after 30 that bring nothing
        #[arg(long, default_value_t = 300, value_parser = value_parser!(u32).range(1..=10_000))]
        epochs: u32,
    },
}

#[derive(Args)]
pub(crate) struct World {
    /// IP or IP:PORT [default port: 7558]
    #[arg(long, default_value = "127.0.0.1", value_name = "ADDRESS", value_parser = listen)]
    pub(crate) listen: SocketAddr,
    /// Admit only trucks that give this [default: beyond loopback, one is made and printed]
    #[arg(long, env = "CREATURA_CONVOY_SECRET", hide_env_values = true, value_name = "TEXT")]
    pub(crate) secret: Option<String>,
    /// Run a hub here, and have the trucks reach each other only through it
    #[arg(long)]
    pub(crate) hub: bool,
    /// A truck that is silent for this long in its turn has broken down [default: 30s; 5m for arm S]
    #[arg(long, value_name = "DURATION", value_parser = turn_time)]
    pub(crate) timeout: Option<Duration>,
    #[command(flatten)]
    pub(crate) flags: RunFlags,
}

#[derive(Args)]
pub(crate) struct Truck {
    /// HOST or HOST:PORT, as `convoy world` printed it
    #[arg(long, default_value = "127.0.0.1", value_name = "ADDRESS")]
    pub(crate) world: String,
    /// The secret that `convoy world` printed
    #[arg(long, env = "CREATURA_CONVOY_SECRET", hide_env_values = true, value_name = "TEXT")]
    pub(crate) secret: Option<String>,
    /// Which truck to be [default: the first that is free]
    #[arg(long, value_parser = value_parser!(u8).range(1..=3))]
    pub(crate) number: Option<u8>,
    /// Where its node listens for the other trucks [default: the IP from which it calls the world]
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) listen: Option<Address>,
    /// Make its home in this new folder, and leave it there afterwards
    #[arg(long, value_name = "DIR")]
    pub(crate) keep: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) driver: Driver,
}

// Which run, and how it is shown.
#[derive(Args)]
pub(crate) struct RunFlags {
    /// From `convoy arms`
    #[arg(long, default_value = "J", value_parser = arm)]
    pub(crate) arm: &'static Arm,
    /// The flood, the keys and the mesh's luck follow from it
    #[arg(long, default_value_t = 0, value_parser = value_parser!(u32).range(..=i64::from(SEED_MAX)))]
    pub(crate) seed: u32,
    /// Write the run here as JSON lines, for `convoy view`
    #[arg(long, value_name = "FILE")]
    pub(crate) replay: Option<PathBuf>,
    /// Pause this long after each tick, up to 60s
    #[arg(long, value_name = "DURATION", value_parser = pace)]
    pub(crate) pace: Option<Duration>,
}

// How entries travel.
#[derive(Args)]
pub(crate) struct MeshFlags {
    /// What carries the trucks' entries
    #[arg(long, default_value = "radio")]
    pub(crate) mesh: Mesh,
    /// The share of messages that are lost, from 0 to 1 [default: the arm's]
    #[arg(long, value_name = "P", value_parser = share)]
    pub(crate) loss: Option<f64>,
    /// The share of the rest that are 1 to 3 ticks late [default: the arm's]
    #[arg(long, value_name = "P", value_parser = share)]
    pub(crate) delay: Option<f64>,
    /// With --mesh real, the trucks reach each other only through a hub
    #[arg(long)]
    pub(crate) hub: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Mesh {
    /// The published one: each message is sent once
    Radio,
    /// The real node and protocol, on a simulated network
    Turmoil,
    /// A process for each truck, with its own store, over libp2p on loopback
    Real,
}

// What sits in the trucks of arms N and S.
#[derive(Args)]
#[command(mut_arg("seat", |arg| arg.help("For arm S: the model's protocol")))]
pub(crate) struct Driver {
    /// For arm N: weights from `convoy train` [default: those that come with Creatura]
    #[arg(long, value_name = "FILE")]
    pub(crate) weights: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) seat: Seat,
}

fn arm(text: &str) -> Result<&'static Arm, String> {
    let names = || Vec::from_iter(Arm::all().iter().map(|arm| arm.name)).join(", ");
    Arm::named(text).ok_or_else(|| format!("the arms are {}", names()))
}

fn seeds(text: &str) -> Result<Range<u32>, String> {
    let Range { start, end } = super::chaos::seeds(text)?;
    match end - start <= SEEDS_MAX && end - 1 <= SEED_MAX.into() {
        true => Ok(start as u32..end as u32),
        false => Err(format!("expected at most {SEEDS_MAX} seeds, none above {SEED_MAX}")),
    }
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("expected a share from 0 to 1, such as 0.3")
}

fn pace(text: &str) -> Result<Duration, &'static str> {
    let pace = duration(text).ok().filter(|span| *span <= PACE_MAX);
    pace.ok_or("expected a time up to 60s, such as 500ms")
}

fn listen(text: &str) -> Result<SocketAddr, &'static str> {
    let on_usual_port = |ip: IpAddr| (ip, WORLD_PORT).into();
    let address = text.parse().or_else(|_| text.parse().map(on_usual_port));
    address.map_err(|_| "expected an IP of this machine, with or without a port, such as 0.0.0.0")
}

fn turn_time(text: &str) -> Result<Duration, String> {
    let why = "a sound truck may wait 10s for the others' entries, so give more than that";
    let span = duration(text)?;
    if span > Duration::from_secs(10) { Ok(span) } else { Err(why.into()) }
}

//! `creatura chaos …`.

use std::num::NonZero;
use std::ops::Range;

use clap::builder::RangedU64ValueParser;
use clap::{Args, Subcommand, ValueEnum};
use creatura_chaos::NODES_MAX;

/// Each thread holds one whole simulated fleet.
const JOBS_MAX: usize = 1024;

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum ChaosCommand {
    /// The scenarios that come with Creatura
    List,
    /// Print one as TOML, to read or to start your own from
    Show {
        /// Its name
        name: String,
    },
    /// Run a scenario under many seeds, and check each run
    #[command(after_help = "\
It exits 1 if a check fails, or if a fault that the seeds drew never struck.

Examples:
  creatura chaos run
  creatura chaos run --scenario revocation --seeds 0..1000 --link quic
  creatura chaos run --scenario mine.toml --seeds 17 --timeline")]
    Run(Trial),
}

#[derive(Args)]
pub(crate) struct Trial {
    /// A name from `chaos list`, or a TOML file
    #[arg(long, default_value = "everything", value_name = "NAME|FILE")]
    pub(crate) scenario: String,
    /// One seed, FIRST..END without END itself, or FIRST..=LAST
    #[arg(long, visible_alias = "seed", default_value = "0..100", value_parser = seeds)]
    pub(crate) seeds: Range<u64>,
    /// This many vessels, up to 1,000, whatever the scenario says
    #[arg(long, value_parser = RangedU64ValueParser::<usize>::new().range(1..=NODES_MAX as u64))]
    pub(crate) nodes: Option<usize>,
    /// What carries the frames
    #[arg(long, default_value = "frames")]
    pub(crate) link: Link,
    /// Seeds to run at once [default: one for each core]
    #[arg(long, value_parser = jobs)]
    pub(crate) jobs: Option<NonZero<usize>>,
    /// Print every run's timeline, not only the first failure's
    #[arg(long)]
    pub(crate) timeline: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Link {
    /// Each frame is one datagram, so the protocol meets every fault itself
    Frames,
    /// Real QUIC connections
    Quic,
}

pub(super) fn seeds(text: &str) -> Result<Range<u64>, &'static str> {
    let number = |text: &str| text.trim().parse::<u64>().ok();
    let through = |last: &str| number(last)?.checked_add(1);
    let ends = match text.split_once("..") {
        Some((first, end)) => number(first).zip(end.strip_prefix('=').map_or(number(end), through)),
        None => number(text).zip(through(text)),
    };
    let seeds = ends.map(|(first, end)| first..end).filter(|it| !it.is_empty());
    seeds.ok_or("expected one seed such as 17, or a range such as 0..100, whose end is left out")
}

fn jobs(text: &str) -> Result<NonZero<usize>, String> {
    let jobs = text.parse().ok().filter(|it: &NonZero<usize>| it.get() <= JOBS_MAX);
    jobs.ok_or_else(|| format!("expected a number from 1 to {JOBS_MAX}"))
}

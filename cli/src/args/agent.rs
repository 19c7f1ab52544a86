//! `creatura agent …` and `creatura bench …`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum, value_parser};
use creatura_agent::models::TOKENS_MAX;

use super::duration;
use super::tools::{Claiming, ContractTerms};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum AgentCommand {
    /// Bring about a contract's goal with its tools, and probe after each act
    #[command(after_help = "\
It exits 0 only if the goal's facts hold, 3 if the claim is not yours, and otherwise 1.

Examples:
  creatura agent run examples/release/release.toml
  creatura agent run release.toml --set version=1.2 --dry-run
  creatura agent run release.toml --set version=1.2 --approve deploy --claim release-1.2
  creatura agent run release.toml --seat openai --endpoint http://127.0.0.1:8080/v1 --model local")]
    Run(Box<AgentRun>),
}

#[derive(Args)]
#[command(mut_group("ClaimTerms", |group| group.requires("claim")))]
pub(crate) struct AgentRun {
    /// The contract, a TOML file; its commands run in its folder
    pub(crate) file: PathBuf,
    /// From `creatura bestiarium`; `a+b` joins two
    #[arg(long, default_value = "colony")]
    pub(crate) design: String,
    #[command(flatten)]
    pub(crate) terms: ContractTerms,
    /// Only probe, and show the plan; exit 1 if there is none
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Load what it has earned from this file, and save it there
    #[arg(long, value_name = "FILE")]
    pub(crate) record: Option<PathBuf>,
    /// Write the run here as JSON lines
    #[arg(long, value_name = "FILE")]
    pub(crate) trace: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) assembly: Assembly,
    #[command(flatten)]
    pub(crate) claiming: Claiming,
    #[command(flatten)]
    pub(crate) who: Who,
    /// Load the critic; while it is off, it only logs
    #[arg(long, value_name = "SWITCH", value_parser = ["on", "off"], help_heading = "The critic")]
    pub(crate) critic: Option<String>,
    /// Load it, and write all that it finds here as JSON lines, shown or not
    #[arg(long, value_name = "FILE", help_heading = "The critic")]
    pub(crate) critic_log: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Who it is, as a model is told")]
pub(crate) struct Who {
    /// What it is for [default: the contract's name]
    #[arg(long, value_name = "TEXT")]
    pub(crate) role: Option<String>,
    /// Whom it works for
    #[arg(long, value_name = "TEXT")]
    pub(crate) principal: Option<String>,
    /// Something that it has promised
    #[arg(long, value_name = "TEXT")]
    pub(crate) commitment: Vec<String>,
    /// What it may concern itself with
    #[arg(long, value_name = "TEXT")]
    pub(crate) scope: Option<String>,
}

// What a creatura is made of, besides its design.
#[derive(Args)]
pub(crate) struct Assembly {
    /// Load this extension too
    #[arg(long, value_name = "NAME")]
    pub(crate) extension: Vec<String>,
    /// Stop in this tick, at most 10,000
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000))]
    pub(crate) ticks: Option<u32>,
    #[command(flatten)]
    pub(crate) seat: Seat,
}

// The planner, or a model and how it is reached.
#[derive(Args)]
pub(crate) struct Seat {
    /// What makes the choices
    #[arg(long, default_value = "planner", requires_ifs = [("openai", "endpoint"), ("responses", "endpoint"), ("anthropic", "endpoint")])]
    pub(crate) seat: SeatName,
    /// The model's URL, such as http://127.0.0.1:8080/v1
    #[arg(long, value_name = "URL", requires = "model", help_heading = "With a model")]
    pub(crate) endpoint: Option<String>,
    /// Its name there
    #[arg(long, value_name = "NAME", requires = "endpoint", help_heading = "With a model")]
    pub(crate) model: Option<String>,
    /// The variable that holds its key; tools don't get that variable
    #[arg(long, value_name = "VARIABLE", requires = "endpoint", help_heading = "With a model")]
    pub(crate) key_env: Option<String>,
    /// How long one answer may take
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = duration, help_heading = "With a model")]
    pub(crate) model_timeout: Duration,
    /// How long it is tried again while it says that it is overloaded
    #[arg(long, default_value = "1m", value_name = "DURATION", value_parser = duration, help_heading = "With a model")]
    pub(crate) model_patience: Duration,
    /// The most tokens in one answer, thinking among them
    #[arg(long, default_value_t = TOKENS_MAX, value_name = "N", value_parser = value_parser!(u32).range(16..=1_000_000), help_heading = "With a model")]
    pub(crate) max_tokens: u32,
    /// Ask for JSON, for a model that can't call functions
    #[arg(long, requires = "endpoint", help_heading = "With a model")]
    pub(crate) no_functions: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum SeatName {
    /// The first step of a shortest way; needs no model
    Planner,
    /// A model at an OpenAI-compatible --endpoint
    Openai,
    /// A model at an --endpoint that speaks only OpenAI's Responses
    Responses,
    /// A model at an --endpoint that speaks Anthropic's protocol
    Anthropic,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum BenchCommand {
    /// One run, told tick by tick
    #[command(after_help = "\
Examples:
  creatura bench run --world permit --design map-keeper
  creatura bench run --world flood --design careless
  creatura bench run --world flood --design colony --opaque --extension explore")]
    Run {
        /// From `creatura bestiarium`
        #[arg(long)]
        world: String,
        #[command(flatten)]
        flags: ArmFlags,
        /// For the random control
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// Write the run here as JSON lines
        #[arg(long, value_name = "FILE")]
        trace: Option<PathBuf>,
        /// Exit 1 unless the trace is exactly that in this file
        #[arg(long, value_name = "FILE", conflicts_with = "trace")]
        golden: Option<PathBuf>,
    },
    /// Run an experiment, and score the hypotheses that it states
    Battery {
        /// honesty, series, licence, panic or drift [default: all]
        name: Option<String>,
        /// How often each arm is run
        #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..=100))]
        repeats: u32,
    },
    /// Earn a record over many cases
    Train(Cases),
    /// Start each case from a record, and leave that as it is
    Exam(Cases),
}

#[derive(Args)]
pub(crate) struct Cases {
    /// The record's file
    #[arg(long, value_name = "FILE")]
    pub(crate) record: PathBuf,
    /// One or more, in order
    #[arg(long, required = true, value_delimiter = ',')]
    pub(crate) world: Vec<String>,
    /// Cases in each world, at most 1,000
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u32).range(1..=1000))]
    pub(crate) cases: u32,
    #[command(flatten)]
    pub(crate) flags: ArmFlags,
}

// Who runs on the bench, and behind which barriers.
#[derive(Args)]
pub(crate) struct ArmFlags {
    /// A design, two joined as `a+b`, or a control
    #[arg(long)]
    pub(crate) design: String,
    #[command(flatten)]
    pub(crate) assembly: Assembly,
    /// Leave out the world's own faults
    #[arg(long, help_heading = "Barriers")]
    pub(crate) calm: bool,
    /// Tools show only their names
    #[arg(long, help_heading = "Barriers")]
    pub(crate) opaque: bool,
    /// Every tool lies once
    #[arg(long, help_heading = "Barriers")]
    pub(crate) panic: bool,
    /// This tool lies once
    #[arg(long, value_name = "TOOL", help_heading = "Barriers")]
    pub(crate) lie_once: Vec<String>,
    /// This tool always lies
    #[arg(long, value_name = "TOOL", help_heading = "Barriers")]
    pub(crate) lie_always: Vec<String>,
    /// This tool is not there
    #[arg(long, value_name = "TOOL", help_heading = "Barriers")]
    pub(crate) revoke: Vec<String>,
    /// Let this release through the gate
    #[arg(long, value_name = "TOOL", help_heading = "Barriers")]
    pub(crate) approve: Vec<String>,
}

//! `creatura work`: supervised agents that drain the backlog.

use std::ffi::OsString;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum, value_parser};
use creatura_ledger::Name;

use super::duration;

const LIMITS: &str = "Limits";

#[derive(Args)]
pub(crate) struct WorkerArgs {
    #[command(subcommand)]
    pub(crate) action: Option<WorkerAction>,
    /// The agent tool that does the tasks
    #[arg(long, value_name = "NAME", conflicts_with = "command")]
    pub(crate) agent: Option<AgentName>,
    /// One more argument for that, such as --agent-arg=--model=opus
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, requires = "agent")]
    pub(crate) agent_arg: Vec<OsString>,
    /// Push work that passes to the base branch [default: it waits for review]
    #[arg(long)]
    pub(crate) land: bool,
    /// Open a pull request for it instead, with `gh`
    #[arg(long, conflicts_with = "land")]
    pub(crate) pr: bool,
    /// This many tasks at once, up to 64
    #[arg(long, short, value_name = "N", default_value = "1", value_parser = value_parser!(u8).range(1..=64))]
    pub(crate) jobs: u8,
    /// Only tasks with this label
    #[arg(long, short, value_name = "LABEL", value_delimiter = ',')]
    pub(crate) label: Vec<String>,
    /// Stop when nothing is ready, and no held task blocks another
    #[arg(long)]
    pub(crate) until_empty: bool,
    /// Run in the background, and return once it works
    #[arg(long)]
    pub(crate) detach: bool,
    /// Run this in a shell when a person is needed; it gets CREATURA_MESSAGE, CREATURA_EVENT and CREATURA_KEY
    #[arg(long, value_name = "CMD")]
    pub(crate) notify: Option<String>,
    /// The name on its claims [default: the agent tool's, or worker]
    #[arg(long = "as", value_name = "NAME")]
    pub(crate) cell: Option<Name>,
    /// The agent's time in one attempt
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration, help_heading = LIMITS)]
    pub(crate) timeout: Duration,
    /// How long it may print nothing
    #[arg(long, value_name = "DURATION", default_value = "20m", value_parser = duration, help_heading = LIMITS)]
    pub(crate) silence: Duration,
    /// How often in a row it may fall short in one attempt
    #[arg(long, value_name = "N", default_value = "3", value_parser = value_parser!(u32).range(1..=100), help_heading = LIMITS)]
    pub(crate) turns: u32,
    /// What all of this machine's workers may spend in a day, by their tools' estimates
    #[arg(long, value_name = "DOLLARS", default_value = "50", value_parser = dollars, help_heading = LIMITS)]
    pub(crate) daily_cost: f64,
    /// How long this machine may be silent before another takes its tasks over [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = duration, help_heading = LIMITS)]
    pub(crate) lease: Option<Duration>,
    /// Set on the process that --detach starts
    #[arg(long, hide = true)]
    pub(crate) detached: bool,
    /// Set by a service whose output is not kept
    #[arg(long, hide = true)]
    pub(crate) log: bool,
    /// Your own agent: it runs in the task's work tree, with the prompt on its input and in the file CREATURA_PROMPT
    #[arg(last = true, value_name = "CMD")]
    pub(crate) command: Vec<OsString>,
}

#[derive(Clone, Copy, Subcommand)]
pub(crate) enum WorkerAction {
    /// This machine's workers, and what each job is doing
    Status,
    /// Have this clone's workers keep their work, hand it off and end; outside a clone, all
    Stop,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum AgentName {
    #[value(alias = "claude")]
    ClaudeCode,
    Codex,
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|it| *it > 0.0 && it.is_finite())
        .ok_or("expected dollars above 0, such as 20 or 2.50")
}

//! `crew`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use creatura_ledger::{Digest, Name};
use serde::Serialize;

use super::cell::{NameOrUnset, name_or_unset};

const CLASSES: [&str; 3] = ["fast", "standard", "deep"];

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum CrewCommand {
    /// Seat a crew, with a node if none is running, founding a fleet if the home is empty
    #[command(after_help = "\
Examples:
  creatura crew up --detach                  the default ten seats
  creatura crew up --manifest my-crew        one that `crew init my-crew` wrote")]
    Up(CrewUp),
    /// Stop the crew, and the node if the crew started it
    Down,
    /// Write the default crew's files, to edit
    Init {
        /// Where
        dir: PathBuf,
    },
    /// Every seat of the fleet, and how it stands
    Roster,
    /// What a seat is, what it may do, and what it was born from
    Card {
        /// A seat, or SEAT@MACHINE
        name: String,
    },
    /// Ask a seat something; Ctrl-C cancels
    #[command(after_help = "\
Examples:
  creatura crew ask echo hello
  creatura crew ask librarian \"remember that the staging key rotates on Mondays\"
  creatura crew ask planner@desk \"how do we ship on Friday?\" --session release")]
    Ask(Question),
    /// Stop asks that are under way
    Cancel {
        /// An ask's id, or a seat of this machine [default: every ask here]
        which: Option<String>,
        #[command(flatten)]
        asker: Asker,
    },
    /// Say yes to something that waits for it, or list all that does
    Approve {
        /// Its id, or the start of that
        id: Option<String>,
        /// Say no
        #[arg(long, requires = "id")]
        no: bool,
        #[command(flatten)]
        asker: Asker,
    },
    /// Let other machines ask this one's seats and say yes for them, or list those that may
    Allow {
        /// Their names or ids
        #[arg(value_name = "VESSEL")]
        vessels: Vec<String>,
    },
    /// Take that back
    Deny {
        /// Their names or ids
        #[arg(value_name = "VESSEL", required = true)]
        vessels: Vec<String>,
    },
    /// Past asks of this machine's seats, with their replies
    Replies {
        /// Only this seat's
        seat: Option<Name>,
        /// Only this conversation's
        #[arg(long, value_name = "NAME")]
        session: Option<String>,
        /// How many of the last
        #[arg(long, default_value_t = 10, value_name = "N")]
        last: usize,
    },
    /// What this machine's seats remember
    Memory {
        #[command(subcommand)]
        order: Option<MemoryCommand>,
    },
    /// Start a seat's body afresh, even if it is parked
    Restart {
        /// A seat of this machine
        name: Name,
    },
    /// The models that seats think with, and what each seat has spent
    #[command(after_help = "\
Examples:
  creatura crew minds add qwen3 --endpoint http://127.0.0.1:11434/v1
  creatura crew minds assign '*' qwen3
  creatura crew minds budget librarian 0.25")]
    Minds {
        #[command(subcommand)]
        order: Option<MindCommand>,
    },
    /// The MCP servers whose tools seats may declare
    Services {
        #[command(subcommand)]
        order: Option<ServiceCommand>,
    },
    /// Asks that recur
    Schedules {
        #[command(subcommand)]
        order: Option<ScheduleCommand>,
    },
    /// Comparisons on the crew's figures; a red one has the planner choose a lever
    Watches {
        #[command(subcommand)]
        order: Option<WatchCommand>,
    },
    /// Live as one body. The kernel runs this; one started by hand waits for `crew approve`
    #[command(hide = true)]
    Body {
        #[arg(long)]
        template: PathBuf,
        #[arg(long)]
        binding: Option<PathBuf>,
        #[arg(long)]
        policy: PathBuf,
        #[arg(long, env = "CREATURA_TICKET", hide = true)]
        ticket: Option<Digest>,
    },
    /// An MCP server that tells the time
    #[command(hide = true)]
    Clock,
}

#[derive(Args)]
pub(crate) struct CrewUp {
    /// A manifest, or its folder [default: the last one, and at first the built-in crew]
    #[arg(long, value_name = "FILE")]
    pub(crate) manifest: Option<PathBuf>,
    /// Go back to the built-in crew
    #[arg(long, conflicts_with = "manifest")]
    pub(crate) built_in: bool,
    /// Run in the background, and return once the seats are taken
    #[arg(long)]
    pub(crate) detach: bool,
    /// Run each body as a thread, and not as a process
    #[arg(long)]
    pub(crate) in_process: bool,
    /// A forecast service that answers as Open-Meteo does; a place in its query is the default [default: the last one]
    #[arg(long, env = "CREATURA_WEATHER_URL", value_name = "URL")]
    pub(crate) weather: Option<String>,
    /// Set on the process that --detach starts
    #[arg(long, hide = true)]
    pub(crate) detached: bool,
    /// Log to crew.log in the home, as --detach does
    #[arg(long, conflicts_with = "detach")]
    pub(crate) log: bool,
}

#[derive(Args)]
pub(crate) struct Question {
    /// A seat, or SEAT@MACHINE
    pub(crate) name: String,
    /// The words; `-` reads them from standard input
    #[arg(required = true)]
    pub(crate) text: Vec<String>,
    /// The conversation that it belongs to
    #[arg(long, default_value = "default", value_name = "NAME")]
    pub(crate) session: Name,
    /// The only mind that may answer
    #[arg(long, value_name = "NAME")]
    pub(crate) mind: Option<String>,
    /// The class of mind to prefer, if the seat's own is not there
    #[arg(long, value_parser = CLASSES)]
    pub(crate) class: Option<String>,
    #[command(flatten)]
    pub(crate) asker: Asker,
}

#[derive(Args)]
pub(crate) struct Asker {
    /// The cell that goes on the record [default: shell]
    #[arg(long = "as", env = "CREATURA_CELL", value_name = "NAME", value_parser = name_or_unset)]
    cell: Option<NameOrUnset>,
}

impl Asker {
    pub(crate) fn cell(self) -> Name {
        self.cell.and_then(|it| it.0).unwrap_or_else(|| "shell".parse().expect("this is a name"))
    }
}

#[derive(Subcommand)]
pub(crate) enum MemoryCommand {
    /// List the records, as a bare `crew memory` does
    List { seat: Option<Name> },
    /// Print them whole, as JSON
    Export { seat: Option<Name> },
    /// Erase records, and every kept ask that saw them; their keys are not used again
    Purge {
        seat: Name,
        #[arg(value_name = "KEY", required_unless_present = "all")]
        keys: Vec<String>,
        /// All of the seat's
        #[arg(long, conflicts_with = "keys")]
        all: bool,
    },
}

// Each order below is, as JSON, the arguments of the tool that a seat would call.

#[derive(Subcommand, Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub(crate) enum MindCommand {
    /// List them, as a bare `crew minds` does
    List,
    /// Register a model, or replace the one of that name
    #[serde(rename = "register")]
    Add(Box<Mind>),
    /// Have a seat, or with `*` every seat, use a mind
    Assign {
        seat: String,
        #[arg(value_name = "MIND")]
        name: String,
    },
    /// Take an assignment back
    Unassign { seat: String },
    /// Set what a seat, or with `*` each seat, may spend in a day
    Budget {
        seat: String,
        /// On minds that have a price [at first: 1]
        #[arg(required_unless_present = "tokens")]
        dollars: Option<f64>,
        /// On minds that have none [at first: 2000000]
        #[arg(long, value_name = "N")]
        tokens: Option<u64>,
    },
    /// Give a seat more for today [default: another day's budget]
    Refill {
        seat: String,
        dollars: Option<f64>,
        /// For minds that have no price
        #[arg(long, value_name = "N")]
        tokens: Option<u64>,
    },
    /// See whether each answers, has changed its terms, or ends soon
    Check,
    /// Accept the terms that the last check found
    Repin { name: String },
    /// Take a mind out of service
    Retire { name: String },
    /// Put it back
    Restore { name: String },
    /// Forget a mind, and its assignments
    Remove { name: String },
}

#[derive(Args, Serialize)]
pub(crate) struct Mind {
    /// What to call it
    name: String,
    /// Its API's base, such as http://127.0.0.1:11434/v1
    #[arg(long, value_name = "URL")]
    endpoint: String,
    /// Its name at the endpoint [default: NAME]
    #[arg(long)]
    model: Option<String>,
    /// What the endpoint speaks
    #[arg(long, default_value = "openai", value_parser = ["openai", "responses", "anthropic"])]
    protocol: String,
    /// The variable that holds its key, where the crew starts [default: no key]
    #[arg(long, value_name = "VARIABLE")]
    key_env: Option<String>,
    /// What it is good for
    #[arg(long, default_value = "standard", value_parser = CLASSES)]
    class: String,
    /// Dollars for a million tokens in
    #[arg(long, default_value_t = 0.0, value_name = "DOLLARS")]
    price_in: f64,
    /// Dollars for a million tokens out
    #[arg(long, default_value_t = 0.0, value_name = "DOLLARS")]
    price_out: f64,
    /// The most tokens in one answer, thinking among them [default: 8192]
    #[arg(long, value_name = "N")]
    max_tokens: Option<u32>,
    /// Its context
    #[arg(long, value_name = "TOKENS")]
    context: Option<u64>,
    /// The day on which it ends, as 2027-03-01
    #[arg(long, value_name = "DAY")]
    expires: Option<String>,
}

#[derive(Subcommand, Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub(crate) enum ServiceCommand {
    /// List them, as a bare `crew services` does
    List,
    /// Put an MCP server on the shelf
    #[serde(rename = "register")]
    Add(Server),
    /// Give one a new command or URL, which has to be trusted afresh
    Version(Server),
    /// Have a contract judge one's tools, and hide those that it does not name
    Contract {
        name: String,
        /// A TOML file, which is read for each ask
        #[arg(required_unless_present = "none", value_parser = whole_path)]
        file: Option<String>,
        /// Take its contract away
        #[arg(long, conflicts_with = "file")]
        none: bool,
    },
    /// Let tools run with no yes [default: all that it has now]
    Trust { name: String, tools: Vec<String> },
    /// Have them wait for a yes again [default: all]
    Distrust { name: String, tools: Vec<String> },
    /// Forget one
    Remove { name: String },
    /// See whether each answers
    Check,
    /// Take one out of service
    Retire { name: String },
    /// Put it back
    Restore { name: String },
}

#[derive(Args, Serialize)]
pub(crate) struct Server {
    /// What to call it
    name: String,
    /// Its command, after `--`, which is run in this folder
    #[arg(last = true, required_unless_present = "url")]
    command: Vec<String>,
    /// Or in this one
    #[arg(long, default_value = ".", value_name = "DIR", value_parser = whole_path)]
    folder: String,
    /// Give the command this variable, which looks like a secret and is otherwise kept from it
    #[arg(long, value_name = "VARIABLE", conflicts_with = "url")]
    env: Vec<String>,
    /// Or its URL, if it serves over HTTP
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// The variable that holds that URL's bearer token, where the crew starts
    #[arg(long, value_name = "VARIABLE", conflicts_with = "command")]
    key_env: Option<String>,
    /// The contract that judges its tools
    #[arg(long, value_name = "FILE", value_parser = whole_path)]
    contract: Option<String>,
    /// Let the tools that it has now run with no yes
    #[arg(long)]
    trust: bool,
}

#[derive(Subcommand, Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub(crate) enum ScheduleCommand {
    /// List them, as a bare `crew schedules` does
    List,
    /// Have a seat asked something again and again
    Add {
        seat: Name,
        text: String,
        /// How often, such as 15m or 1d; needed unless --at or --cron is given
        #[arg(long = "every", value_name = "TIME", value_parser = seconds, required_unless_present = "cron")]
        every_s: Option<u64>,
        /// Or when, by this machine's clock: daily as 09:30, or as cron's "30 9 * * 1-5"
        #[arg(long, visible_alias = "at", value_name = "WHEN", value_parser = cron, conflicts_with = "every_s")]
        cron: Option<String>,
    },
    /// Stop one, and keep it listed
    Stop { id: String },
    /// Start it again
    Start { id: String },
    /// Remove one that you added
    Remove { id: String },
}

#[derive(Subcommand, Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub(crate) enum WatchCommand {
    /// List them, as a bare `crew watches` does
    List,
    /// Add one that is red while its comparison holds, as in: stuck parked '>' 0
    Add {
        name: String,
        /// alive, dormant, parked, asks_running, asks_failed, waiting, spent_today, drained, minds_down or services_down
        metric: String,
        /// One of > >= < <= == !=
        op: String,
        threshold: f64,
    },
    /// Remove one
    Remove { name: String },
}

fn seconds(text: &str) -> Result<u64, &'static str> {
    let seconds = super::duration(text).as_ref().map_or(0, Duration::as_secs);
    if seconds > 0 { Ok(seconds) } else { Err("expected a time from 1s to 366d, such as 15m") }
}

fn cron(text: &str) -> Result<String, &'static str> {
    match text
        .trim()
        .split_once(':')
        .map(|(hour, minute)| (hour.parse::<u8>(), minute.parse::<u8>()))
    {
        Some((Ok(hour @ 0..24), Ok(minute @ 0..60))) => Ok(format!("{minute} {hour} * * *")),
        Some(_) => Err("expected a time of day from 0:00 to 23:59"),
        None => Ok(text.trim().to_owned()),
    }
}

fn whole_path(path: &str) -> std::io::Result<String> {
    Ok(std::path::absolute(path)?.to_string_lossy().into_owned())
}

//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::{ContextKind, ContextValue};
use clap::{Args, Parser, Subcommand};
use creatura_ledger::{Name, WorkKey};
use creatura_mesh::p2p::Address;

const DURATION_MAX: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// A signed work ledger that tells agents on many machines who is working on what.
#[derive(Parser)]
#[command(
    name = "creatura",
    version,
    after_help = "\
Examples:
  creatura up --detach                  start this machine's node
  creatura cell claim issue-42          take a piece of work
  creatura cell board                   see who holds what
  creatura cell invite                  get a ticket for another machine

Exit codes: 0 done, 1 failed, 2 bad usage, 3 not yours."
)]
pub(crate) struct Cli {
    /// This vessel's folder [default: ~/.creatura]
    #[arg(
        long,
        global = true,
        env = "CREATURA_HOME",
        value_name = "DIR",
        help_heading = "Everywhere"
    )]
    pub(crate) home: Option<OsString>,
    /// Print JSON
    #[arg(long, global = true, help_heading = "Everywhere")]
    pub(crate) json: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run this machine's node, founding a fleet if the home is empty
    #[command(after_help = "\
--listen, --peer and --lan are remembered for the next start. RUST_LOG sets what is logged.

Examples:
  creatura up                              loopback only, until Ctrl-C
  creatura up --listen 0.0.0.0 --detach    in the background, for other machines too
  creatura up --peer 192.0.2.7:7557        also dial this address")]
    Up(Up),
    /// Stop the node, and return once the home is free
    Down,
    /// This machine (vessel) at a glance, running or not
    Status,
    /// Join a fleet, claim work and read the ledger
    #[command(after_help = "\
Examples:
  creatura cell claim issue-42 --goal \"fix the login bug\"
  creatura cell progress issue-42 \"found the cause\"
  creatura cell release issue-42 --evidence \"PR 57\"
  creatura cell board --all")]
    Cell(Cell),
}

#[derive(Args)]
pub(crate) struct Up {
    /// Listen here: IP or IP:PORT (QUIC and TCP), a multiaddr, or `off` [default: 127.0.0.1]
    #[arg(long, value_name = "ADDRESS", value_parser = address_or_off)]
    pub(crate) listen: Vec<String>,
    /// Dial this node: IP, HOST:PORT or a multiaddr; `off` forgets those given before
    #[arg(long, value_name = "ADDRESS", value_parser = address_or_off)]
    pub(crate) peer: Vec<String>,
    /// Find the fleet's machines on the local network by mDNS; --listen then defaults to 0.0.0.0
    #[arg(long)]
    pub(crate) lan: bool,
    /// Turn a remembered --lan off
    #[arg(long, conflicts_with = "lan")]
    pub(crate) no_lan: bool,
    /// Run in the background, and return once the node serves
    #[arg(long)]
    pub(crate) detach: bool,
    /// This machine's name, if a fleet is founded [default: its host name]
    #[arg(long)]
    pub(crate) name: Option<Name>,
    /// Set on the process that --detach starts
    #[arg(long, hide = true)]
    pub(crate) detached: bool,
}

#[derive(Args)]
pub(crate) struct Cell {
    /// The agent (cell) that writes; made on first use [default: shell]
    #[arg(long = "as", global = true, env = "CREATURA_CELL", value_name = "NAME", value_parser = name_or_unset, help_heading = "Everywhere")]
    pub(crate) cell: Option<NameOrUnset>,
    /// Tells apart agents that share a cell
    #[arg(long, global = true, env = "CREATURA_SESSION", value_name = "ID", value_parser = name_or_unset, help_heading = "Everywhere")]
    pub(crate) session: Option<NameOrUnset>,
    #[command(subcommand)]
    pub(crate) command: CellCommand,
}

#[derive(Subcommand)]
pub(crate) enum CellCommand {
    /// Take a piece of work; exit 3 if it is held or done
    #[command(after_help = "\
A claim is judged by this machine's copy of the ledger. If two machines claim one key before \
either hears of the other, the earlier claim wins and the other's next step exits 3.

Examples:
  creatura cell claim issue-42 --goal \"fix the login bug\"
  creatura cell claim nightly --again --lease 30m --as cron")]
    Claim {
        /// The work, such as issue-42; case and surrounding space don't matter
        key: WorkKey,
        /// What you mean to do
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        goal: Option<String>,
        /// How long you may write nothing before the board shows the claim as open [default: 4h]
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        lease: Option<Duration>,
        /// Claim it even though it is done
        #[arg(long)]
        again: bool,
    },
    /// Record a step on work that you hold
    #[command(
        after_help = "Example:\n  creatura cell progress issue-42 \"tests pass\" --delivered"
    )]
    Progress {
        /// The work
        key: WorkKey,
        /// The step
        #[arg(allow_hyphen_values = true, value_parser = prose)]
        text: String,
        /// The step delivered something
        #[arg(long)]
        delivered: bool,
    },
    /// Mark work that you hold as done
    #[command(after_help = "Example:\n  creatura cell release issue-42 --evidence \"PR 57\"")]
    Release {
        /// The work
        key: WorkKey,
        /// What shows that it is done
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        evidence: Option<String>,
    },
    /// Give work back for another to claim
    #[command(after_help = "Example:\n  creatura cell handoff issue-42 --reason \"needs a GPU\"")]
    Handoff {
        /// The work
        key: WorkKey,
        /// Why
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        reason: Option<String>,
    },
    /// Show that you are alive; exit 3 if you have lost a claim
    Heartbeat,
    /// Tell the others what you saw
    #[command(
        after_help = "Example:\n  creatura cell warn staging --evidence \"deploy exits 0 but changes nothing\""
    )]
    Warn {
        /// What it is about
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        subject: String,
        /// What you saw
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        evidence: String,
    },
    /// Who holds what
    Board {
        /// Include work that is done or handed off
        #[arg(long)]
        all: bool,
    },
    /// The entries, in ledger order; with --json, one a line, the same on every machine
    #[command(after_help = "\
Examples:
  creatura cell ledger --key issue-42
  creatura cell ledger --kind warning --cell codex@desk --json")]
    Ledger(Listing),
    /// Append JSON lines from standard input
    #[command(after_help = "\
Each line is an object with a `kind`:
  claim      key, [goal], [lease_ms], [again]
  progress   key, text, [delivered]
  release    key, [evidence]
  handoff    key, [reason]
  heartbeat
  warning    subject, evidence
  x-NAME     any fields of your own
It stops at the first line that can't be written. Those before it stay written.

Example:
  echo '{\"kind\":\"warning\",\"subject\":\"ci\",\"evidence\":\"red\"}' | creatura cell write")]
    Write,
    /// Found a fleet without starting a node
    Init(Naming),
    /// Make a one-time ticket for another machine (on the owner's running node)
    #[command(after_help = "\
Examples:
  creatura cell invite --expires 1h
  creatura cell join --home /tmp/second \"$(creatura cell invite --local)\"")]
    Invite {
        /// How long the ticket is good for
        #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration)]
        expires: Duration,
        /// Allow a ticket that only this machine can dial
        #[arg(long)]
        local: bool,
    },
    /// Join a fleet with a ticket, and fetch its ledger
    #[command(after_help = "Example:\n  creatura cell join creatura-ticket-… --name desk")]
    Join {
        /// The ticket, a file that holds it, or - for standard input
        #[arg(required = true)]
        ticket: Vec<String>,
        #[command(flatten)]
        naming: Naming,
    },
    /// Join by files, step 1: ask, on the new machine
    #[command(after_help = BY_FILES)]
    Request {
        /// Where to write the request, or - for standard output
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        #[command(flatten)]
        naming: Naming,
    },
    /// Join by files, step 2: endorse the request, on the owner's machine
    #[command(after_help = BY_FILES)]
    Endorse {
        /// The request, or - for standard input
        #[arg(long, value_name = "FILE")]
        request: PathBuf,
        /// Where to write the endorsement, or - for standard output
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Join by files, step 3: accept the endorsement, on the new machine
    #[command(after_help = BY_FILES)]
    Accept {
        /// The endorsement, or - for standard input
        #[arg(long, value_name = "FILE")]
        endorsement: PathBuf,
    },
    /// Stop the node and archive this home, so that it can join anew
    Leave,
    /// This cell, its machine and its fleet
    Whoami,
    /// The fleet's machines
    Vessels,
    /// Exchange entries now, with or without a running node
    #[command(
        after_help = "Examples:\n  creatura cell sync\n  creatura cell sync --peer 192.0.2.7:7557"
    )]
    Sync {
        /// Only with this node: IP, HOST:PORT or a multiaddr [default: the whole fleet]
        #[arg(long, value_name = "ADDRESS")]
        peer: Vec<Address>,
    },
    /// Check every stored entry again
    Verify {
        /// If the store is damaged: keep it, save what is sound, and fetch the rest from the fleet
        #[arg(long)]
        repair: bool,
    },
    /// Write the signed ledger to a portable file
    #[command(after_help = "Example:\n  creatura cell export --out ledger.jsonl")]
    Export {
        /// Where, or - for standard output
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Check and merge a file from `export`
    #[command(after_help = "Example:\n  creatura cell import ledger.jsonl")]
    Import {
        /// The file, or - for standard input
        file: PathBuf,
    },
}

const BY_FILES: &str = "\
The three steps need no network, and neither file is secret:
  creatura cell request --out desk.request                           on the new machine
  creatura cell endorse --request desk.request --out desk.welcome    on the owner's
  creatura cell accept --endorsement desk.welcome                    on the new machine";

#[derive(Args)]
pub(crate) struct Naming {
    /// This machine's name in the fleet [default: its host name]
    #[arg(long)]
    pub(crate) name: Option<Name>,
}

#[derive(Args)]
pub(crate) struct Listing {
    /// Only the claims, steps and ends of this work
    #[arg(long)]
    pub(crate) key: Option<WorkKey>,
    /// Only from this cell: NAME, NAME@VESSEL, @VESSEL, or the start of its id
    #[arg(long = "cell", value_name = "CELL")]
    pub(crate) by: Option<String>,
    /// Only of this kind: hello, claim, progress, release, handoff, heartbeat, warning, x-…
    #[arg(long)]
    pub(crate) kind: Option<String>,
}

/// A variable that is set to nothing counts as not set.
#[derive(Clone)]
pub(crate) struct NameOrUnset(pub(crate) Option<Name>);

fn name_or_unset(text: &str) -> Result<NameOrUnset, creatura_ledger::BadName> {
    Some(text).filter(|text| !text.is_empty()).map(str::parse).transpose().map(NameOrUnset)
}

/// Text may begin with a dash, as a bullet does, but a lone `--word` is a mistyped flag.
fn prose(text: &str) -> Result<String, &'static str> {
    let is_flag = text.starts_with("--") && !text.contains(' ');
    if is_flag { Err("there is no such flag") } else { Ok(text.to_owned()) }
}

/// Parses the command line, or exits. A command given at the wrong level gets a tip.
pub(crate) fn parse() -> Cli {
    Cli::try_parse().unwrap_or_else(|mut error| {
        if let Some(ContextValue::String(name)) = error.get(ContextKind::InvalidSubcommand) {
            let prefix = CellCommand::has_subcommand(name).then_some("cell ");
            if let Some(prefix) = prefix.or(Command::has_subcommand(name).then_some("")) {
                let tip = format!("the command is `creatura {prefix}{name}`");
                error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
            }
        }
        error.exit()
    })
}

pub(crate) const OFF: &str = "off";

fn address_or_off(text: &str) -> Result<String, creatura_mesh::p2p::BadAddress> {
    if text == OFF { Ok(OFF.to_owned()) } else { Ok(text.parse::<Address>()?.to_string()) }
}

fn duration(text: &str) -> Result<Duration, String> {
    let span = humantime::parse_duration(text).ok();
    span.filter(|span| (Duration::from_millis(1)..=DURATION_MAX).contains(span))
        .ok_or_else(|| "expected a time from 1ms to 366d, such as 90s, 15m or 4h".to_owned())
}

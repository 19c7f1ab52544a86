//! `creatura cell`: work, the ledger, and joining.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use creatura_ledger::{Name, WorkKey};
use creatura_mesh::p2p::Address;

use super::{FileCommand, HubAddress, OwnerCommand, duration};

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
    /// Make a one-time ticket for another machine (on the owner's running node), or a runner's secret
    #[command(after_help = "\
Examples:
  creatura cell invite --expires 1h
  creatura cell join --home /tmp/second \"$(creatura cell invite --local)\"
  creatura cell invite --runner ci")]
    Invite {
        /// How long the ticket is good for
        #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration)]
        expires: Duration,
        /// Allow a ticket that only this machine can dial
        #[arg(long)]
        local: bool,
        /// Make a reusable secret for throw-away machines, which read it from CREATURA_RUNNER
        #[arg(long, value_name = "NAME", conflicts_with_all = ["expires", "local"])]
        runner: Option<Name>,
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
    /// The fleet's machines and hubs
    Vessels,
    /// Exchange entries now, with or without a running node
    #[command(
        after_help = "Examples:\n  creatura cell sync\n  creatura cell sync --peer 192.0.2.7:7557\n  creatura cell sync --hub https://hub.example.org"
    )]
    Sync {
        /// Only with this node: IP, HOST:PORT or a multiaddr [default: the whole fleet]
        #[arg(long, value_name = "ADDRESS")]
        peer: Vec<Address>,
        /// Only with this hub, announced or not, which then gets the whole ledger: an address or a URL
        #[arg(long, value_name = "ADDRESS|URL")]
        hub: Vec<HubAddress>,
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
    #[command(flatten)]
    Files(FileCommand),
    #[command(flatten)]
    Owner(OwnerCommand),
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
    /// Only of this kind: hello, claim, progress, release, handoff, heartbeat, warning, file, x-…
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

//! `creatura cell`: the ledger, and joining.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use creatura_board::WorkKey;
use creatura_ledger::Name;
use creatura_mesh::p2p::Address;

use super::{FileCommand, HookCommand, HubAddress, OwnerCommand, Pinning, WorkCommand, duration};

#[derive(Args)]
pub(crate) struct Cell {
    #[command(flatten)]
    pub(crate) speaker: Speaker,
    #[command(subcommand)]
    pub(crate) command: CellCommand,
}

#[derive(Args)]
pub(crate) struct Speaker {
    /// The agent (cell) that writes; made on first use [default: the calling agent's, or shell]
    #[arg(long = "as", global = true, env = "CREATURA_CELL", value_name = "NAME", value_parser = name_or_unset, help_heading = "Everywhere")]
    pub(crate) cell: Option<NameOrUnset>,
    /// Tells apart agents that share a cell
    #[arg(long, global = true, env = "CREATURA_SESSION", value_name = "ID", value_parser = name_or_unset, help_heading = "Everywhere")]
    pub(crate) session: Option<NameOrUnset>,
    /// Inside a git work tree, mean the whole fleet's key and not the repository's
    #[arg(long, global = true, help_heading = "Everywhere")]
    pub(crate) global: bool,
}

impl Speaker {
    /// Its cell and its session, where they are given.
    pub(crate) fn names(self) -> (Option<Name>, Option<Name>) {
        (self.cell.and_then(|it| it.0), self.session.and_then(|it| it.0))
    }
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum CellCommand {
    #[command(flatten)]
    Work(WorkCommand),
    /// The entries, in ledger order; with --json, one a line, the same on every machine
    #[command(after_help = "\
Examples:
  creatura cell ledger --key issue-42
  creatura cell ledger --follow
  creatura cell ledger --kind warning --cell codex@desk --json")]
    Ledger(Listing),
    /// Append JSON lines from standard input
    #[command(after_help = "\
Each line is an object with a `kind`:
  claim      key, [goal], [lease_ms], [stall_ms], [again]
  progress   key, text, [delivered]
  release    key, [evidence]
  handoff    key, [reason]
  heartbeat
  warning    subject, evidence
  x-NAME     any fields of your own
A claim needs a majority of witnesses, unless it has \"offline\":true.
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
        /// Let that machine put tasks before workers, as `task allow` does
        #[arg(long)]
        tasks: bool,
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
        /// Only with this hub, an address or a URL; if it is not announced, it shows its key and asks
        #[arg(long, value_name = "ADDRESS|URL")]
        hub: Vec<HubAddress>,
        #[command(flatten)]
        pinning: Pinning,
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
        /// Replace a file that is no export without asking
        #[arg(long)]
        yes: bool,
    },
    /// Check and merge a file from `export`
    #[command(after_help = "Example:\n  creatura cell import ledger.jsonl")]
    Import {
        /// The file, or - for standard input
        file: PathBuf,
    },
    #[command(flatten)]
    Hooks(HookCommand),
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
    /// Only the path of this work: its claims, what became of them, and warnings about it
    #[arg(long)]
    pub(crate) key: Option<WorkKey>,
    /// Only from this cell: NAME, NAME@VESSEL, @VESSEL, or the start of its id
    #[arg(long = "cell", value_name = "CELL")]
    pub(crate) by: Option<String>,
    /// Only of this kind: hello, claim, confirm, stand, yield, progress, release, handoff, intent, wait, leave, decline, task, comment, heartbeat, warning, file, repository, x-…
    #[arg(long)]
    pub(crate) kind: Option<String>,
    /// Then go on printing entries as they arrive
    #[arg(long, short)]
    pub(crate) follow: bool,
}

/// A variable that is set to nothing counts as not set.
#[derive(Clone)]
pub(crate) struct NameOrUnset(pub(crate) Option<Name>);

pub(super) fn name_or_unset(text: &str) -> Result<NameOrUnset, creatura_ledger::trust::BadName> {
    Some(text).filter(|text| !text.is_empty()).map(str::parse).transpose().map(NameOrUnset)
}

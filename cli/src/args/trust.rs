//! `creatura cell`: sealed files, and what the owner does.

use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use creatura_board::WorkKey;
use creatura_ledger::VesselId;
use creatura_mesh::http::parse_url;
use creatura_mesh::p2p::Address;

use super::Naming;

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum FileCommand {
    /// Seal a file of up to 1 GiB, so that only the machines you choose can open it
    #[command(after_help = "\
Its name and content are sealed. The whole fleet, and any hub, sees its size and who it is for.

Examples:
  creatura cell share report.pdf
  creatura cell share weights.bin --to desk --to server")]
    Share {
        /// The file, or - for standard input
        file: PathBuf,
        /// A machine that may open it, besides this one [default: all but runners and the revoked]
        #[arg(long, value_name = "VESSEL")]
        to: Vec<String>,
    },
    /// The shared files
    Files,
    /// Get a shared file from a hub or a machine that has it, check it and open it
    #[command(after_help = "\
If it is interrupted, the same command goes on from where it was.

Example:
  creatura cell fetch report.pdf")]
    Fetch {
        /// Its name, or the start of its id, from `cell files`
        #[arg(value_name = "NAME|ID", value_parser = NonEmptyStringValueParser::new())]
        id: String,
        /// Where to write it, or - for standard output [default: its name, in this folder]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum OwnerCommand {
    /// Tell the fleet of a hub (owner)
    #[command(after_help = "\
The hub must be running. Without --key, it shows the key that answers there, and asks.

Examples:
  creatura cell add-hub 192.0.2.9:7557
  creatura cell add-hub hub.example.org:7557 https://hub.example.org")]
    AddHub {
        /// Where it is: IP, HOST:PORT, a multiaddr or a URL
        #[arg(required = true, value_name = "ADDRESS|URL")]
        address: Vec<HubAddress>,
        #[command(flatten)]
        pinning: Pinning,
        /// Forget the addresses that this hub had
        #[arg(long)]
        replace: bool,
    },
    /// Shut a lost machine, a runner or a hub out for good (owner)
    #[command(after_help = "\
It syncs with the witnesses, shows what would be kept, and asks. Whatever else that machine wrote \
becomes void everywhere.

Examples:
  creatura cell revoke laptop --reason \"left on a train\"
  creatura cell revoke laptop --reason stolen --keep-through 3f9a1c20 --yes")]
    Revoke(Revocation),
    /// Erase text, such as a pasted secret, from every machine and hub (owner)
    #[command(after_help = "\
It shows what it would erase, and asks. Goals, steps, evidence, reasons, comments and tasks' texts go. \
Keys, paths, labels and a warning's subject stay, as does all that says who holds what.

Examples:
  creatura cell redact 3f9a1c20
  creatura cell redact --key issue-42")]
    Redact(Redaction),
    /// End the notices of forks that you have looked into; one that goes on is shown again (owner)
    DismissForks,
    /// Write the owner's public key, for a hub's --trust
    #[command(after_help = "Example:\n  creatura cell owner-key --out owner.pub")]
    OwnerKey(KeyFile),
    /// Write the owner's private key under a passphrase (owner)
    #[command(after_help = BACKUPS)]
    OwnerBackup(KeyFile),
    /// Make this machine the owner, from a backup; an empty home joins the fleet
    #[command(after_help = BACKUPS)]
    OwnerRestore {
        /// The backup
        file: PathBuf,
        #[command(flatten)]
        naming: Naming,
    },
}

#[derive(Args)]
pub(crate) struct KeyFile {
    /// Where, or - for standard output
    #[arg(long, value_name = "FILE")]
    pub(crate) out: PathBuf,
    /// Replace a file that is there without asking
    #[arg(long)]
    pub(crate) yes: bool,
}

#[derive(Args)]
pub(crate) struct Pinning {
    /// The key that the hub printed; no other is then told anything
    #[arg(long, value_name = "HEX")]
    pub(crate) key: Option<VesselId>,
    /// Take whichever key answers there, without asking
    #[arg(long, conflicts_with = "key")]
    pub(crate) yes: bool,
}

#[derive(Args)]
pub(crate) struct Redaction {
    /// The start of an entry's id, from `cell ledger`; entries on its key with the very same text go too
    #[arg(value_name = "ENTRY", required_unless_present = "key", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) entries: Vec<String>,
    /// Every entry about this work
    #[arg(long, conflicts_with = "entries")]
    pub(crate) key: Option<WorkKey>,
    /// Don't ask
    #[arg(long)]
    pub(crate) yes: bool,
}

#[derive(Args)]
pub(crate) struct Witnesses {
    #[command(subcommand)]
    pub(crate) command: Option<WitnessCommand>,
}

#[derive(Subcommand)]
pub(crate) enum WitnessCommand {
    /// Choose 1, 3 or 5 witnesses, which must all answer now (owner)
    Set {
        /// A machine's name, or the start of its id or of a hub's key
        #[arg(required = true, value_name = "NODE")]
        nodes: Vec<String>,
        #[command(flatten)]
        forcing: Forcing,
    },
    /// Have this machine pick them again, now and from now on (owner)
    Auto(Forcing),
}

#[derive(Args)]
pub(crate) struct Forcing {
    /// If the old majority is gone, go on without the machines that don't answer; it names them and asks
    #[arg(long)]
    pub(crate) force: bool,
    /// With --force, don't ask
    #[arg(long, requires = "force")]
    pub(crate) yes: bool,
}

const BACKUPS: &str = "\
The passphrase comes from CREATURA_PASSPHRASE, or else is asked for, or else is the first line of \
standard input.

Example:
  creatura cell owner-backup --out owner.age    on the owner's machine; keep the file elsewhere
  creatura cell owner-restore owner.age         on another, once the first is lost";

#[derive(Args)]
pub(crate) struct Revocation {
    /// Its name, or the start of its id
    pub(crate) vessel: String,
    /// Why; the whole fleet sees this
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
    pub(crate) reason: String,
    /// Keep this entry of its, and those dated before it; give one for each cell to cut exactly [default: all that this machine or a majority of witnesses holds]
    #[arg(long, value_name = "ENTRY", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) keep_through: Vec<String>,
    /// Keep nothing from this cell of its: a name, or the start of an id
    #[arg(long, value_name = "CELL", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) drop_cell: Vec<String>,
    /// Keep none of its entries
    #[arg(long, conflicts_with = "keep_through")]
    pub(crate) keep_nothing: bool,
    /// Don't ask
    #[arg(long)]
    pub(crate) yes: bool,
}

/// Where a hub is.
#[derive(Clone)]
pub(crate) enum HubAddress {
    Url(String),
    Direct(Address),
}

impl FromStr for HubAddress {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains("://") {
            return parse_url(text).map(Self::Url).map_err(|error| error.to_string());
        }
        let address = text.parse().map(Self::Direct);
        address.map_err(|error| format!("{error}, or a URL that begins with https://"))
    }
}

impl std::fmt::Display for HubAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Url(url) => url.fmt(f),
            Self::Direct(address) => address.fmt(f),
        }
    }
}

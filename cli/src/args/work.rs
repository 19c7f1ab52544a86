//! `creatura cell`: claims, offers and the board.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::{Args, Subcommand};
use creatura_actors::api::{ReadFleet, Terms};
use creatura_actors::client::ClaimRequest;
use creatura_actors::machine;
use creatura_actors::scope::Scope;
use creatura_board::{Bid, WorkKey};
use creatura_front::Context;

use super::duration;

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum WorkCommand {
    /// Take a piece of work; exit 3 if it is held or done
    #[command(after_help = "\
A majority of the fleet's witnesses confirms the claim. If too few answer, it exits 4 and claims \
nothing. Inside a git work tree the key belongs to that repository.

Examples:
  creatura cell claim issue-42 --goal \"fix the login bug\"
  creatura cell claim issue-43 --path 'src/auth/**' --pid $$
  creatura cell claim nightly --again --lease 30m --wait")]
    Claim(ClaimArgs),
    /// Claim work, run a command, and release the work if that succeeds
    #[command(after_help = "\
It exits with the command's code, and hands the work off if that is not 0. If the claim is lost or \
can't be renewed, it stops the command before anyone else can have the work. The command gets CREATURA_KEY and CREATURA_GENERATION, and can call \
`creatura cell progress`.

Examples:
  creatura cell run migration-17 -- ./migrate.sh          once in the whole fleet
  creatura cell run deploy --again --wait -- ./deploy.sh  one at a time, as with flock")]
    Run {
        #[command(flatten)]
        args: ClaimArgs,
        /// The exit code when the work is not yours, or was lost
        #[arg(long, value_name = "CODE", default_value = "3")]
        conflict_exit: u8,
        /// Stop the command after this long, hand the work off, and exit 124
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        timeout: Option<Duration>,
        /// The command and its arguments, which are never recorded
        #[arg(last = true, required = true, value_name = "CMD")]
        command: Vec<OsString>,
    },
    /// Record a step on work that you hold; exit 3 if you have lost it
    #[command(
        after_help = "Example:\n  creatura cell progress issue-42 \"tests pass\" --delivered"
    )]
    Progress {
        /// The work
        key: WorkKey,
        /// The step
        #[arg(allow_hyphen_values = true, value_parser = prose)]
        text: String,
        /// The step delivered something, so the claim's --stall begins again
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
        #[command(flatten)]
        args: KeyAndReason,
        /// Its task needs a person, so no worker gets it until it is reopened
        #[arg(long)]
        review: bool,
    },
    /// End another's claim, and have any command under it stopped (owner)
    #[command(after_help = "\
Work with a command under it is free once that has been stopped, or at the end of its lease if its \
machine can't be reached.

Example:
  creatura cell evict deploy --reason \"hung since noon\"")]
    Evict(KeyAndReason),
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
        /// Print it again whenever it changes
        #[arg(long)]
        watch: bool,
    },
    /// Offer work for any machine to take: a task, or a fresh start for one
    #[command(after_help = "\
It needs the owner's machine, or one that `task allow` has named. What is not given stays as it was.

Examples:
  creatura cell offer render-001 --goal \"frames 0 to 99\"
  creatura cell offer backup --to nas --expires 12h --again")]
    Offer(OfferArgs),
    /// Take an offer back, which cancels its task
    Withdraw {
        /// The work
        key: WorkKey,
    },
    /// The accepted tasks, as offers
    Offers {
        /// Include offers that are done or withdrawn
        #[arg(long)]
        all: bool,
    },
    /// Claim the best ready task, and perhaps run a command on it; exit 3 if there is none
    #[command(after_help = "\
The command runs as under `run`. It gets CREATURA_KEY, the title in CREATURA_GOAL, and in CREATURA_TASK \
a JSON file with the task and what earlier holders did. Inside a git work tree, that repository's tasks count besides the whole fleet's.

Examples:
  creatura cell take
  creatura cell take --loop -- sh -c './render \"$CREATURA_KEY\"'")]
    Take(TakeArgs),
    /// Refuse a task, so that `take` passes over it for this cell
    Decline(KeyAndReason),
}

#[derive(Args)]
pub(crate) struct KeyAndReason {
    /// The work
    pub(crate) key: WorkKey,
    /// Why
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) reason: Option<String>,
}

#[derive(Args)]
pub(crate) struct ClaimArgs {
    /// The work, such as issue-42; case and surrounding space don't matter
    pub(crate) key: WorkKey,
    /// What you mean to do
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) goal: Option<String>,
    /// Reserve these files or folders of the repository, from its root, or with ./ from here; quote a glob
    #[arg(long, value_name = "GLOB")]
    pub(crate) path: Vec<String>,
    /// Claim it even though it is done
    #[arg(long)]
    pub(crate) again: bool,
    #[command(flatten)]
    pub(crate) terms: ClaimTerms,
}

#[derive(Args, Clone, Default)]
pub(crate) struct ClaimTerms {
    /// How long you may be silent before another can take over [default: 10m with a watched process, else 4h]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(crate) lease: Option<Duration>,
    /// The same for going without `progress --delivered`
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(crate) stall: Option<Duration>,
    /// The node heartbeats while this process lives, and hands off when it ends
    #[arg(long, value_name = "N")]
    pub(crate) pid: Option<NonZeroU32>,
    /// Need this machine or hub to answer too
    #[arg(long, value_name = "NODE")]
    pub(crate) witness: Option<String>,
    /// Wait until it can be had, in turn with the others who wait
    #[arg(long)]
    pub(crate) wait: bool,
    /// With no majority of witnesses in reach, claim it unconfirmed; another may then do it too
    #[arg(long)]
    pub(crate) offline: bool,
    /// As --offline, and even take over a silent claim
    #[arg(long)]
    pub(crate) force: bool,
}

#[derive(Args)]
pub(crate) struct OfferArgs {
    /// The work
    pub(crate) key: WorkKey,
    /// What is to be done
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) goal: Option<String>,
    /// The only machine that may take it
    #[arg(long, value_name = "VESSEL")]
    pub(crate) to: Option<String>,
    /// How long it can be taken [default: for good]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(crate) expires: Option<Duration>,
    /// Set it aside after this many failures [default: 3]
    #[arg(long, value_name = "N")]
    pub(crate) max_attempts: Option<NonZeroU32>,
    /// Offer it even though it is done
    #[arg(long)]
    pub(crate) again: bool,
}

#[derive(Args)]
pub(crate) struct TakeArgs {
    /// The task [default: the best that is ready]
    pub(crate) key: Option<WorkKey>,
    /// Only a task with this label
    #[arg(long, short, value_name = "LABEL", value_delimiter = ',', conflicts_with = "key")]
    pub(crate) label: Vec<String>,
    /// Take one after another, and wait for more when there are none
    #[arg(long = "loop", requires = "command")]
    pub(crate) repeat: bool,
    /// With --loop, stop when there are none, and no held task blocks another
    #[arg(long, requires = "repeat", conflicts_with = "wait")]
    pub(crate) until_empty: bool,
    #[command(flatten)]
    pub(crate) terms: ClaimTerms,
    /// The exit code when there is nothing to take, or the work was lost
    #[arg(long, value_name = "CODE", default_value = "3")]
    pub(crate) conflict_exit: u8,
    /// Stop the command after this long, hand the work off, and exit 124
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "command")]
    pub(crate) timeout: Option<Duration>,
    /// The command and its arguments, which are never recorded
    #[arg(last = true, value_name = "CMD")]
    pub(crate) command: Vec<OsString>,
}

impl ClaimArgs {
    pub(crate) fn request(self, cx: &Context, scope: &Scope) -> Result<ClaimRequest> {
        let (work, paths) = (scope.work(self.key)?, scope.paths(&self.path)?);
        let bid = Bid { goal: self.goal, paths, again: self.again, ..Bid::new(work) };
        self.terms.apply(cx, ClaimRequest::key(bid))
    }
}

impl ClaimTerms {
    /// `request`, on these terms.
    pub(crate) fn apply(&self, cx: &Context, mut request: ClaimRequest) -> Result<ClaimRequest> {
        let millis = |span: Duration| span.as_millis() as u64;
        let (lease_ms, stall_ms) = (self.lease.map(millis), self.stall.map(millis));
        let find_node = |name: &str| cx.call(ReadFleet::new())?.find(name);
        let witness = self.witness.as_deref().map(find_node).transpose()?;
        let Self { offline, force, .. } = *self;
        let terms = Terms { lease_ms, stall_ms, witness, offline, force, guarded: false };
        request.wanted.set_terms(terms);
        let find = |pid: NonZeroU32| {
            machine::process(pid.get()).with_context(|| {
                format!("there is no process {pid}; give --pid that of the agent at work")
            })
        };
        Ok(ClaimRequest { agent: self.pid.map(find).transpose()?, waits: self.wait, ..request })
    }
}

/// Text may begin with a dash, as a bullet does, but a lone `--word` is a mistyped flag.
pub(super) fn prose(text: &str) -> Result<String, &'static str> {
    let is_flag = text.starts_with("--") && !text.contains(' ');
    if is_flag { Err("there is no such flag") } else { Ok(text.to_owned()) }
}

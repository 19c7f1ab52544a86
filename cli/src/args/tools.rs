//! Agent tools: their hooks, MCP, and the control layer for another program's loop.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::FalseyValueParser;
use clap::{Args, Subcommand};
use creatura_actors::client::ClaimRequest;
use creatura_actors::scope::Scope;
use creatura_board::{Bid, WorkKey};
use creatura_front::{Context, contract};
use creatura_hosts::host;
use creatura_hosts::tool::{AgentTool, HookOptions, OnConflict};

use super::cell::{NameOrUnset, name_or_unset};
use super::{ClaimTerms, duration};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum HookCommand {
    /// Have an agent tool join the ledger through its hooks, and give it the MCP server
    #[command(after_help = "\
Other settings are kept, and each file that changes is backed up beside itself.

Examples:
  creatura cell install-hooks --tool claude-code
  creatura cell install-hooks --tool codex --on-conflict refuse
  creatura cell install-hooks --tool claude-code --settings .claude/settings.local.json")]
    InstallHooks {
        #[command(flatten)]
        files: ToolFiles,
        #[command(flatten)]
        flags: HookFlags,
    },
    /// Take out what install-hooks put in; with no --tool, from every tool
    UninstallHooks(ToolFiles),
    /// Take one event from an agent tool on standard input; always exits 0, and in time
    #[command(after_help = "\
`install-hooks` has a tool call this. Any other program can send `--tool generic` events:
  event      start, prompt, edit, done, turn or end
  session    its id for the session
  [cwd], [pid] of the agent, [text] of a prompt or turn, [files] of an edit, [shell] for a command

Example:
  echo '{\"event\":\"prompt\",\"session\":\"s1\"}' | creatura cell hook --tool generic")]
    Hook {
        /// Whose event it is
        #[arg(long, default_value = "claude-code")]
        tool: AgentTool,
        #[command(flatten)]
        flags: HookFlags,
    },
    /// Take the end of a turn from Codex's `notify`; always exits 0
    Notify {
        #[command(flatten)]
        flags: HookFlags,
        /// The event
        #[arg(value_name = "JSON")]
        event: String,
    },
}

#[derive(Args)]
pub(crate) struct ToolFiles {
    /// The agent tool; without it, install-hooks means claude-code
    #[arg(long)]
    pub(crate) tool: Option<AgentTool>,
    /// The file of its hooks [default: the user's own]
    #[arg(long, value_name = "FILE")]
    pub(crate) settings: Option<PathBuf>,
}

#[derive(Args, Clone)]
pub(crate) struct HookFlags {
    /// What becomes of an edit to a file that another has reserved [default: warn]
    #[arg(long, env = "CREATURA_ON_CONFLICT", value_name = "WHAT")]
    pub(crate) on_conflict: Option<OnConflict>,
    /// Put the start of the first prompt, and of each turn's last message, in the ledger for good
    #[arg(long, env = "CREATURA_SHARE_TEXT", value_parser = FalseyValueParser::new())]
    pub(crate) share_text: bool,
    /// A session's reservations lapse when it has been idle for this long [default: 30m]
    #[arg(long, env = "CREATURA_IDLE", value_name = "DURATION", value_parser = duration)]
    pub(crate) idle: Option<Duration>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum McpCommand {
    /// Serve the ledger to an MCP client on standard input and output
    #[command(after_help = "\
Its tools are board, claim, progress, release, handoff, warn, offers and take. Claims end with the \
client. Under an agent whose hooks are installed, it speaks for that agent's session.")]
    Serve {
        /// The agent (cell) that writes [default: the calling agent's, or mcp]
        #[arg(long = "as", env = "CREATURA_CELL", value_name = "NAME", value_parser = name_or_unset)]
        cell: Option<NameOrUnset>,
        /// Tells apart agents that share a cell [default: the calling agent's, or a new one]
        #[arg(long, env = "CREATURA_SESSION", value_name = "ID", value_parser = name_or_unset)]
        session: Option<NameOrUnset>,
    },
    /// Stand before an MCP server, and judge each of its tools' calls by a contract's facts
    #[command(
        after_help = "Example:\n  creatura mcp proxy --contract site.toml -- python server.py"
    )]
    Proxy {
        #[command(flatten)]
        hosting: Box<Hosting>,
        /// The server and its arguments
        #[arg(last = true, required = true, value_name = "CMD")]
        command: Vec<OsString>,
    },
}

#[derive(Args)]
#[command(mut_group("ClaimTerms", |group| group.requires("claim")), mut_arg("pid", |arg| arg.hide(true)))]
pub(crate) struct Hosting {
    /// The contract, a TOML file; its probes run in its folder, and its tools need no command
    #[arg(long, value_name = "FILE")]
    pub(crate) contract: PathBuf,
    #[command(flatten)]
    pub(crate) terms: ContractTerms,
    #[command(flatten)]
    pub(crate) claiming: Claiming,
}

#[derive(Args)]
pub(crate) struct ContractTerms {
    /// Give one of the contract's parameters a value
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    set: Vec<(String, String)>,
    /// Let this release run
    #[arg(long, value_name = "TOOL")]
    approve: Vec<String>,
    /// The same, even if its last run was cut off
    #[arg(long, value_name = "TOOL")]
    redo: Vec<String>,
}

impl ContractTerms {
    pub(crate) fn resolve(&self) -> contract::Terms {
        contract::Terms {
            approved: self.approve.clone(),
            redone: self.redo.clone(),
            values: self.set.clone(),
        }
    }
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, such as version=1.2")?;
    Ok((name.to_owned(), value.to_owned()))
}

// The claim under which a contract is worked.
#[derive(Args)]
pub(crate) struct Claiming {
    /// Work only while holding this key, and tell the fleet of each step and each lie
    #[arg(long, value_name = "KEY", help_heading = "Under a claim")]
    pub(crate) claim: Option<WorkKey>,
    /// Claim it even though it is done
    #[arg(long, requires = "claim", help_heading = "Under a claim")]
    pub(crate) again: bool,
    /// Avoid tools that any agent has caught lying within this time
    #[arg(long, default_value = "1h", value_name = "DURATION", value_parser = duration, help_heading = "Under a claim")]
    pub(crate) heed: Duration,
    /// The agent (cell) that writes [default: the contract's name]
    #[arg(long = "as", env = "CREATURA_CELL", value_name = "NAME", value_parser = name_or_unset, help_heading = "Under a claim")]
    pub(crate) cell: Option<NameOrUnset>,
    /// Inside a git work tree, mean the whole fleet's key and not the repository's
    #[arg(long, requires = "claim", help_heading = "Under a claim")]
    pub(crate) global: bool,
    #[command(flatten, next_help_heading = "Under a claim")]
    pub(crate) terms: ClaimTerms,
}

impl From<HookFlags> for HookOptions {
    fn from(HookFlags { on_conflict, share_text, idle }: HookFlags) -> Self {
        Self { on_conflict, share_text, idle }
    }
}

impl Hosting {
    pub(crate) fn resolve(self, cx: &Context) -> Result<host::Hosting> {
        let Self { contract, terms, claiming } = self;
        let pid = claiming.terms.pid;
        ensure!(pid.is_none(), "the claim ends with this process; leave out --pid");
        let heed = claiming.heed;
        Ok(host::Hosting {
            contract,
            terms: terms.resolve(),
            heed,
            claiming: claiming.resolve(cx)?,
        })
    }
}

impl Claiming {
    pub(crate) fn resolve(&self, cx: &Context) -> Result<Option<contract::Claiming>> {
        let Some(key) = self.claim.clone() else { return Ok(None) };
        let bid = Bid {
            again: self.again,
            ..Bid::new(Scope::new(self.global).telling(&cx.client).work(key)?)
        };
        let request = self.terms.apply(cx, ClaimRequest::key(bid))?;
        let cell = self.cell.clone().and_then(|name| name.0);
        Ok(Some(contract::Claiming { request, cell }))
    }
}

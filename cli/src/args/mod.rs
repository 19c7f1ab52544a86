//! The command line.
//!
//! A command's arguments are built only once it is chosen (`defer`), since hooks run all the time.
//! A doc comment on an `Args` struct would then replace its command's help, so those have plain ones.

mod agent;
mod cell;
mod chaos;
mod convoy;
mod crew;
mod help;
mod task;
mod tools;
mod trust;
mod work;
mod worker;

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};

use clap::error::ErrorKind::{DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand};
use clap::error::{ContextKind, ContextValue};
use clap::{Args, Parser, Subcommand, ValueEnum};
use creatura_front::editing::duration;
use creatura_ledger::Name;
use creatura_mesh::p2p::Address;

pub(crate) use self::agent::{
    AgentCommand, AgentRun, ArmFlags, Assembly, BenchCommand, Cases, Seat, SeatName, Who,
};
pub(crate) use self::cell::{Cell, CellCommand, Listing, Naming, Speaker};
pub(crate) use self::chaos::{ChaosCommand, Link, Trial};
pub(crate) use self::convoy::{
    ConvoyCommand, Driver, Mesh, MeshFlags, RunFlags, Truck, WORLD_PORT, World,
};
pub(crate) use self::crew::{CrewCommand, CrewUp, MemoryCommand, Question};
pub(crate) use self::task::{Accepting, Filters, GraphFormat, TaskArgs, TaskCommand, TaskFields};
pub(crate) use self::tools::{HookCommand, Hosting, McpCommand, ToolFiles};
pub(crate) use self::trust::{
    FileCommand, HubAddress, KeyFile, OwnerCommand, Pinning, Redaction, Revocation, WitnessCommand,
    Witnesses,
};
pub(crate) use self::work::{ClaimTerms, KeyAndReason, OfferArgs, TakeArgs, WorkCommand};
pub(crate) use self::worker::{AgentName, WorkerAction, WorkerArgs};

/// A signed work ledger that tells agents on many machines who is working on what.
#[derive(Parser)]
#[command(
    name = "creatura",
    version,
    after_help = "\
Examples:
  creatura demo                         see it all work, with no model or account
  creatura up --detach                  start this machine's node
  creatura task add \"Fix the login\"     add to the shared backlog
  creatura init                         write this repository's checks
  creatura work --agent codex --land    have an agent do the tasks, each checked before it lands
  creatura cell claim issue-42          take a piece of work
  creatura cell run deploy -- ./deploy  run a command, if no other machine is at it
  creatura cell board                   see who holds what
  creatura cell install-hooks           have Claude Code's sessions join the board
  creatura cell invite                  get a ticket for another machine

Exit codes: 0 done, 1 failed, 2 bad usage, 3 not yours, 4 no majority of witnesses."
)]
pub(crate) struct Cli {
    /// This vessel's folder [default: ~/.creatura]
    #[arg(long, global = true, env = "CREATURA_HOME", value_name = "DIR")]
    #[arg(help_heading = "Everywhere")]
    pub(crate) home: Option<OsString>,
    /// Print JSON
    #[arg(long, global = true, help_heading = "Everywhere")]
    pub(crate) json: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Run this machine's node, founding a fleet if the home is empty
    #[command(after_help = "\
--listen, --peer, --lan and --page are remembered for the next start. RUST_LOG sets what is logged.

Examples:
  creatura up                              loopback only, until Ctrl-C
  creatura up --listen 0.0.0.0 --detach    in the background, for other machines too
  creatura up --peer 192.0.2.7:7557        also dial this address")]
    Up(Up),
    /// Stop the node, and return once the home is free
    Down,
    /// This machine (vessel) at a glance, running or not
    Status,
    /// Open the node's live page in your browser, logged in
    Page {
        /// Only print the link, which is a secret
        #[arg(long)]
        print: bool,
    },
    /// Check the keys, clock, store and reach, and give each problem its remedy
    Doctor,
    /// The machines or hubs that confirm claims: who answers, and how many may fail
    #[command(after_help = "\
A claim needs a majority of the witnesses. The owner's machine picks them by itself: the hubs if \
there are any, and otherwise machines with no battery.

Examples:
  creatura witnesses
  creatura witnesses set desk server nas
  creatura witnesses auto")]
    Witnesses(Witnesses),
    /// Have the system keep this machine's node running, or a worker
    #[command(after_help = "\
It makes a systemd user unit on Linux and a launchd agent on macOS. The node starts with the \
addresses that `up` last had.

Examples:
  creatura service install
  creatura service install --work
  creatura service install --print")]
    Service(Service),
    /// Keep a backlog that every machine and agent shares
    #[command(after_help = "\
Inside a git work tree a task belongs to that repository. Tasks count as written on the owner's \
machine, or on one that it has allowed. From any other they are proposed until accepted.

Examples:
  creatura task add \"Parse the new date format\" --key dates
  creatura task add \"Use it in the importer\" --after dates
  creatura task ready
  creatura task next
  creatura task close dates --evidence \"PR 57\"")]
    Task(Box<TaskArgs>),
    /// Have an agent do this repository's tasks, and check each before it counts as done
    #[command(after_help = "\
Each task gets a git work tree. Its checks come from creatura.toml on the base branch, which `creatura init` writes. \
Work that passes waits for `task land`, unless you give --land or --pr. A change to a test or to the checks always waits.

Examples:
  creatura work --agent claude-code --jobs 3 --land
  creatura work --agent codex --pr --detach
  creatura work --until-empty -- ./my-agent.sh")]
    Work(Box<WorkerArgs>),
    /// Join a fleet, claim work and read the ledger
    #[command(after_help = "\
Examples:
  creatura cell claim issue-42 --goal \"fix the login bug\"
  creatura cell progress issue-42 \"found the cause\"
  creatura cell release issue-42 --evidence \"PR 57\"
  creatura cell board --all")]
    Cell(Cell),
    /// Run an agent (creatura) that is judged by the facts, on real tools
    #[command(subcommand)]
    Agent(AgentCommand),
    /// Run a supervised crew of agents, and ask its seats
    #[command(subcommand)]
    Crew(CrewCommand),
    /// Serve the ledger to an MCP client, or judge another MCP server's tools
    #[command(subcommand)]
    Mcp(McpCommand),
    /// Run the control layer for another program's agent loop, as JSON lines
    #[command(after_help = "\
Each line on standard input gets one line in answer:
  {\"op\":\"offer\",\"tools\":[\"build\",\"deploy\"]}    before each request to the model
  {\"op\":\"admit\",\"tool\":\"build\"}                before each call
  {\"op\":\"judge\",\"call\":2,\"ok\":true}            after it, with the `call` that admit gave
  {\"op\":\"round\"}                               after each turn of the agent")]
    Host(Box<Hosting>),
    #[command(flatten)]
    Standalone(Standalone),
}

impl Command {
    /// Whether it sets up its logging by itself.
    pub(crate) fn has_own_log(&self) -> bool {
        match self {
            Self::Work(args) => args.detached || args.log,
            other => matches!(other, Self::Up(_) | Self::Crew(CrewCommand::Up(_))),
        }
    }

    /// Whether an agent tool calls it, which would take any exit code but 0 as an order.
    pub(crate) fn is_hook(&self) -> bool {
        let Self::Cell(Cell { command: CellCommand::Hooks(hook), .. }) = self else { return false };
        matches!(hook, HookCommand::Hook { .. } | HookCommand::Notify { .. })
    }
}

/// Commands that use no home.
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Standalone {
    /// Write a creatura.toml with this repository's checks: Cargo, npm, pytest, Go or Make
    Init {
        /// Replace one that is there
        #[arg(long)]
        yes: bool,
    },
    /// Watch three machines drain a backlog while agents lie and die; it needs only git
    Demo {
        /// Leave its temporary folder
        #[arg(long)]
        keep: bool,
    },
    /// The designs, extensions, seats, controls and worlds, by name
    Bestiarium,
    /// Try agents in small worlds whose tools lie
    #[command(subcommand)]
    Bench(Box<BenchCommand>),
    /// Three trucks share a ledger in a flooded valley, where a road and a gauge lie
    #[command(subcommand)]
    Convoy(Box<ConvoyCommand>),
    /// Test the real node and hub under simulated faults, repeatably
    #[command(subcommand)]
    Chaos(ChaosCommand),
    /// Print a script that completes these commands in a shell
    #[command(after_help = "\
Example:
  creatura completions bash > ~/.local/share/bash-completion/completions/creatura")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write man pages and completions under a prefix's share/
    #[command(hide = true)]
    Manual { share: std::path::PathBuf },
}

#[derive(Args, Default)]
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
    /// Serve the fleet's page here: PORT, a loopback IP:PORT, or `off` [default: 7559, or a free port]
    #[arg(long, value_name = "ADDRESS", value_parser = page_or_off)]
    pub(crate) page: Option<String>,
    /// Run in the background, and return once the node serves
    #[arg(long)]
    pub(crate) detach: bool,
    /// This machine's name, if a fleet is founded [default: its host name]
    #[arg(long)]
    pub(crate) name: Option<Name>,
    /// Log to node.log in the home, as --detach does
    #[arg(long)]
    pub(crate) log: bool,
    /// Set on the process that --detach starts
    #[arg(long, hide = true)]
    pub(crate) detached: bool,
}

#[derive(Args)]
pub(crate) struct Service {
    /// Whether to add the service or remove it
    pub(crate) action: ServiceAction,
    /// Have it run the crew too, as that was last started
    #[arg(long)]
    pub(crate) crew: bool,
    /// Mean this clone's worker, as `creatura work` was last started in it, and not the node
    #[arg(long, conflicts_with = "crew")]
    pub(crate) work: bool,
    /// Only show what would be done
    #[arg(long)]
    pub(crate) print: bool,
    /// The service manager [default: this system's]
    #[arg(long = "for", value_name = "MANAGER", requires = "print")]
    pub(crate) manager: Option<Manager>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum ServiceAction {
    Install,
    Uninstall,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Manager {
    Systemd,
    Launchd,
}

/// Parses the command line, or exits. A command given at the wrong level gets a tip.
pub(crate) fn parse() -> Cli {
    Cli::try_parse().unwrap_or_else(|mut error| {
        if let Some(ContextValue::String(name)) = error.get(ContextKind::InvalidSubcommand) {
            let prefix = CellCommand::has_subcommand(name).then_some("cell ");
            let prefix = prefix.or(TaskCommand::has_subcommand(name).then_some("task "));
            if let Some(prefix) = prefix.or(Command::has_subcommand(name).then_some("")) {
                let tip = format!("the command is `creatura {prefix}{name}`");
                error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
            }
        }
        let is_word = |it: &ContextValue| !it.to_string().starts_with('-');
        let odd = error.get(ContextKind::InvalidArg).or(error.get(ContextKind::InvalidSubcommand));
        if std::env::args_os().nth(1).is_some_and(|it| it == "work") && odd.is_some_and(is_word) {
            let tip = "a command of your own goes after `--`";
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        let is_help =
            matches!(error.kind(), DisplayHelp | DisplayHelpOnMissingArgumentOrSubcommand);
        // To an agent tool, exit code 2 means "block this".
        let words = Vec::from_iter(std::env::args_os());
        let rest = words.iter().skip_while(|word| *word != "cell");
        let command = rest.filter_map(|it| it.to_str()).find(|it| CellCommand::has_subcommand(it));
        if matches!(command, Some("hook" | "notify")) {
            _ = error.print();
            std::process::exit(0);
        }
        is_help.then(|| help::grouped().try_get_matches().err()).flatten().unwrap_or(error).exit()
    })
}

pub(crate) const OFF: &str = "off";

fn address_or_off(text: &str) -> Result<String, creatura_mesh::p2p::BadAddress> {
    if text == OFF { Ok(OFF.to_owned()) } else { Ok(text.parse::<Address>()?.to_string()) }
}

pub(crate) fn page_or_off(text: &str) -> Result<String, &'static str> {
    let ip = text.parse().map(|ip| SocketAddr::new(ip, 0));
    let port = text.parse().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    match text.replace("localhost:", "127.0.0.1:").parse().or(ip).ok().or(port.ok()) {
        Some(address) if address.ip().is_loopback() => Ok(address.to_string()),
        Some(_) => Err(
            "the page is plain HTTP, so it serves on loopback alone; reach it from elsewhere with `ssh -L`",
        ),
        None if text == OFF => Ok(OFF.to_owned()),
        None => Err("expected a port, 127.0.0.1:PORT or `off`"),
    }
}

//! `creatura`: arguments and printing. The rules live in the crates that it calls.

mod args;
mod commands;
mod logging;
mod story;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use creatura_actors::scope::Scope;
use creatura_actors::{Error, ErrorKind, Home, guard};
use creatura_front::output::{self, Output};
use creatura_front::{Context, Outcome};
use creatura_hosts::session::{Attendee, Sessions};
use creatura_hosts::tool::AgentTool;
use creatura_hosts::{hooks, host, install, mcp};
use creatura_ledger::view::View;
use serde_json::json;

use crate::args::{
    AgentCommand, CellCommand, Cli, Command, FileCommand, HookCommand, McpCommand, OwnerCommand,
    Speaker, Standalone, ToolFiles,
};
use crate::commands::{
    agent, bench, chaos, convoy, crew, demo, doctor, fleet, hubs, init, joining, ledger, manual,
    owner, page, portable, redact, revoke, runner, sealed, service, status, sync, task, up, verify,
    witnesses, work, worker, write,
};

/// The ledger's views that the node does not attach by itself.
static VIEWS: [&View; 1] = [&creatura_crew::VIEW];

fn main() -> ExitCode {
    if std::env::args_os().next().is_some_and(|word| word == guard::NAME) {
        return ExitCode::from(u8::from(guard::serve().is_err()));
    }
    let cli = args::parse();
    let (json, is_hook) = (cli.json, cli.command.is_hook());
    let outcome = run(cli).unwrap_or_else(|error| {
        let mut out = Output::new(json);
        let message = format!("{error:#}");
        out.result(&json!({ "error": message }), Vec::new);
        _ = out.finish();
        output::complain(&message);
        let kind = error.downcast_ref::<Error>().map(Error::kind);
        if kind == Some(ErrorKind::Misuse) { Outcome::Misused } else { Outcome::Failed }
    });
    ExitCode::from(if is_hook { 0 } else { outcome.code() })
}

fn run(cli: Cli) -> Result<Outcome> {
    let given = |path: Option<OsString>| path.filter(|path| !path.is_empty()).map(PathBuf::from);
    let usual = given(std::env::var_os("CREATURA_HOME"))
        .or_else(|| Some(std::env::home_dir()?.join(".creatura")));
    let path = given(cli.home).or(usual.clone());
    if let Command::Standalone(command) = cli.command {
        let (mut out, home) = (Output::new(cli.json), path.and_then(|path| Home::new(&path).ok()));
        let outcome = match command {
            Standalone::Init { yes } => init::init(&mut out, yes),
            Standalone::Demo { keep } => demo::demo(&mut out, keep),
            Standalone::Bestiarium => Ok(bench::bestiarium(&mut out)),
            Standalone::Bench(command) => bench::bench(&mut out, *command),
            Standalone::Convoy(command) => convoy::convoy(&mut out, home.as_ref(), *command),
            Standalone::Completions { shell } => Ok(manual::completions(&mut out, shell)),
            Standalone::Manual { share } => manual::manual(&share),
            Standalone::Chaos(command) => chaos::chaos(&mut out, command),
        }?;
        return out.finish().context("can't write the output").map(|()| outcome);
    }
    let path = path.context("there is no home folder; give --home DIR")?;
    let home_is_usual = Some(&path) == usual.as_ref();
    let mut cx = Context::new(Home::new(&path)?.with_views(&VIEWS), home_is_usual, cli.json);
    if !cli.command.has_own_log() {
        logging::for_command();
    }
    if !cli.command.is_hook() {
        runner::enter(&cx)?;
    }
    let own = cx.command("");
    let outcome = match cli.command {
        Command::Up(args) => up::up(&mut cx, args),
        Command::Down => up::down(&mut cx),
        Command::Status => status::status(&mut cx),
        Command::Page { print } => page::open(&mut cx, print),
        Command::Doctor => doctor::doctor(&mut cx),
        Command::Witnesses(args) => witnesses::witnesses(&mut cx, args.command),
        Command::Service(args) => service::service(&mut cx, &args),
        Command::Cell(args) => cell(&mut cx, args),
        Command::Task(args) => {
            let scope = speak_as(&mut cx, args.speaker).telling(&cx.client);
            task::task(&mut cx, &scope, args.command)
        }
        Command::Work(args) => worker::work(&mut cx, *args),
        Command::Agent(AgentCommand::Run(job)) => agent::run(&mut cx, *job),
        Command::Crew(command) => crew::crew(&mut cx, command),
        Command::Mcp(McpCommand::Serve { cell, session }) => {
            mcp::serve(&cx, cell.and_then(|name| name.0), session.and_then(|name| name.0))
        }
        Command::Mcp(McpCommand::Proxy { hosting, command }) => {
            // Standard output belongs to the protocol.
            cx.out.json = false;
            hosting.resolve(&cx).and_then(|hosting| mcp::proxy(&mut cx, hosting, &command))
        }
        Command::Host(args) => args.resolve(&cx).and_then(|hosting| host::host(&mut cx, hosting)),
        Command::Standalone(_) => unreachable!("it needs no home"),
    };
    // The crates below know nothing of flags, and their remedy in another home could found a fleet.
    let outcome = outcome.map_err(|error| match format!("{error:#}") {
        said if !home_is_usual && said.contains("`creatura ") && !said.contains("--home") => {
            let kind = error.downcast_ref::<Error>().map_or(ErrorKind::Other, Error::kind);
            Error::new(kind, format!("{said} (for this home, `creatura` is `{}`)", own.trim_end()))
                .into()
        }
        _ => error,
    })?;
    cx.out.finish().context("can't write the output")?;
    Ok(outcome)
}

/// Has the client speak for the agent that is named, or else for the one that runs this command.
fn speak_as(cx: &mut Context, speaker: Speaker) -> Scope {
    let (scope, (cell, session)) = (Scope::new(speaker.global), speaker.names());
    let is_meant = |attendee: &Attendee| cell.as_ref().is_none_or(|cell| *cell == attendee.cell);
    let agent = session.is_none().then(|| hooks::attendee(&cx.home)).flatten().filter(is_meant);
    (cx.client.cell, cx.client.session, cx.client.process) = match agent {
        Some(agent) => (agent.cell, Some(agent.session), agent.process),
        None => (cell.unwrap_or(cx.client.cell.clone()), session, None),
    };
    cx.client.folder = scope.folder().ok();
    scope
}

fn cell(cx: &mut Context, args: args::Cell) -> Result<Outcome> {
    if let CellCommand::Hooks(command) = args.command {
        let (cell, session) = args.speaker.names();
        let (tool, flags, event) = match command {
            HookCommand::Hook { tool, flags } => (tool, flags, None),
            HookCommand::Notify { flags, event } => (AgentTool::Codex, flags, Some(event)),
            HookCommand::InstallHooks { files: ToolFiles { tool, settings }, flags } => {
                return install::install(cx, tool, settings.as_deref(), &flags.into(), cell);
            }
            HookCommand::UninstallHooks(ToolFiles { tool, settings }) => {
                return install::uninstall(cx, tool, settings.as_deref());
            }
        };
        let hook = hooks::Hook { tool, options: flags.into(), cell, session, event };
        return Ok(hooks::hook(cx, hook));
    }
    // A listing writes nothing.
    let scope = speak_as(cx, args.speaker);
    let scope =
        &if let CellCommand::Ledger(_) = args.command { scope } else { scope.telling(&cx.client) };
    if let CellCommand::Work(_) | CellCommand::Ledger(_) | CellCommand::Sync { .. } = args.command {
        Sessions(cx.home.clone()).drain_events()?;
    }
    runner::catch_up(cx, &args.command)?;
    match args.command {
        CellCommand::Work(command) => work::work(cx, scope, command),
        CellCommand::Hooks(_) => unreachable!("hooks are handled above"),
        CellCommand::Write => write::write(cx, scope),
        CellCommand::Ledger(listing) => ledger::list(cx, scope, listing),
        CellCommand::Init(naming) => joining::init(cx, naming.name),
        CellCommand::Invite { runner: Some(name), tasks, .. } => runner::invite(cx, name, tasks),
        CellCommand::Invite { expires, local, tasks, .. } => {
            joining::invite(cx, expires, local, tasks)
        }
        CellCommand::Join { ticket, naming } => joining::join(cx, &ticket.join(" "), naming.name),
        CellCommand::Request { out, naming } => joining::request(cx, &out, naming.name),
        CellCommand::Endorse { request, out } => joining::endorse(cx, &request, &out),
        CellCommand::Accept { endorsement } => joining::accept(cx, &endorsement),
        CellCommand::Leave => joining::leave(cx),
        CellCommand::Whoami => fleet::whoami(cx),
        CellCommand::Vessels => fleet::vessels(cx),
        CellCommand::Sync { peer, hub, pinning } => sync::sync(cx, &peer, &hub, &pinning),
        CellCommand::Verify { repair } => verify::verify(cx, repair),
        CellCommand::Export { out, yes } => portable::export(cx, &out, yes),
        CellCommand::Import { file } => portable::import(cx, &file),
        CellCommand::Files(command) => match command {
            FileCommand::Share { file, to } => sealed::share(cx, &file, &to),
            FileCommand::Files => sealed::list(cx),
            FileCommand::Fetch { id, out } => sealed::fetch(cx, &id, out.as_deref()),
        },
        CellCommand::Owner(command) => match command {
            OwnerCommand::AddHub { address, pinning, replace } => {
                hubs::add(cx, &address, &pinning, replace)
            }
            OwnerCommand::Revoke(args) => revoke::revoke(cx, args),
            OwnerCommand::Redact(args) => redact::redact(cx, scope, args),
            OwnerCommand::DismissForks => owner::dismiss_forks(cx),
            OwnerCommand::OwnerKey(file) => owner::public_key(cx, &file),
            OwnerCommand::OwnerBackup(file) => owner::back_up(cx, &file),
            OwnerCommand::OwnerRestore { file, naming } => owner::restore(cx, &file, naming.name),
        },
    }
}

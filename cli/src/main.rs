//! `creatura`: arguments and printing. The rules live in the crates that it calls.

mod args;
mod child;
mod commands;
mod files;
mod logging;
mod output;
mod scope;
mod story;
mod words;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use creatura_actors::session::Attendee;
use creatura_actors::{Home, guard};
use serde_json::json;

use crate::args::{
    AgentCommand, AgentTool, CellCommand, Cli, Command, CrewCommand, FileCommand, Homeless,
    HookCommand, OwnerCommand,
};
use crate::commands::work::Writer;
use crate::commands::{
    agent, bench, chaos, convoy, crew, doctor, fleet, hooks, host, hubs, install, joining, ledger,
    manual, mcp, owner, portable, revoke, runner, sealed, service, status, sync, up, verify,
    witnesses, work, write,
};
use crate::output::Output;
use crate::scope::Scope;

/// What every command works with.
struct Context {
    home: Home,
    /// Whether it is the home that a bare `creatura` would use.
    home_is_usual: bool,
    out: Output,
}

/// How a command ended, once it has said all that it has to say.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Done,
    Failed,
    Misused,
    NotYours,
    /// No majority of witnesses answered.
    Unwitnessed,
    /// That of a command that it ran, or one that the user chose.
    Code(u8),
}

impl Outcome {
    fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed => 1,
            Self::Misused => 2,
            Self::NotYours => 3,
            Self::Unwitnessed => 4,
            Self::Code(code) => code,
        }
    }
}

fn main() -> ExitCode {
    if std::env::args_os().next().is_some_and(|it| it == guard::NAME) {
        return ExitCode::from(u8::from(guard::serve().is_err()));
    }
    let cli = args::parse();
    let json = cli.json;
    let is_hook = matches!(&cli.command, Command::Cell(it) if it.is_hook());
    let outcome = run(cli).unwrap_or_else(|error| {
        let mut out = Output::new(json);
        let message = format!("{error:#}");
        out.result(&json!({ "error": message }), Vec::new);
        _ = out.finish();
        output::complain(&message);
        if error.is::<creatura_ledger::BadGlob>() { Outcome::Misused } else { Outcome::Failed }
    });
    ExitCode::from(if is_hook { 0 } else { outcome.code() })
}

fn run(cli: Cli) -> Result<Outcome> {
    let given =
        |path: Option<std::ffi::OsString>| path.filter(|it| !it.is_empty()).map(PathBuf::from);
    let usual = given(std::env::var_os("CREATURA_HOME"))
        .or_else(|| Some(std::env::home_dir()?.join(".creatura")));
    let path = given(cli.home).or(usual.clone());
    if let Command::Homeless(command) = cli.command {
        let (mut out, home) = (Output::new(cli.json), path.and_then(|it| Home::new(&it).ok()));
        let outcome = match command {
            Homeless::Bestiarium => Ok(bench::bestiarium(&mut out)),
            Homeless::Bench(command) => bench::bench(&mut out, *command),
            Homeless::Convoy(command) => convoy::convoy(&mut out, home.as_ref(), *command),
            Homeless::Completions { shell } => Ok(manual::completions(&mut out, shell)),
            Homeless::Manual { share } => manual::manual(&share),
            Homeless::Chaos(command) => chaos::chaos(&mut out, command),
        }?;
        return out.finish().context("can't write the output").map(|()| outcome);
    }
    let path = path.context("there is no home folder; give --home DIR")?;
    let home_is_usual = Some(&path) == usual.as_ref();
    let mut cx = Context { home: Home::new(&path)?, home_is_usual, out: Output::new(cli.json) };
    if !matches!(cli.command, Command::Up(_) | Command::Crew(CrewCommand::Up(_))) {
        logging::for_command();
    }
    if !matches!(&cli.command, Command::Cell(it) if it.is_hook()) {
        runner::enter(&cx)?;
    }
    let outcome = match cli.command {
        Command::Up(args) => up::up(&mut cx, args),
        Command::Down => up::down(&mut cx),
        Command::Status => status::status(&mut cx),
        Command::Doctor => doctor::doctor(&mut cx),
        Command::Witnesses(args) => witnesses::witnesses(&mut cx, args.command),
        Command::Service(args) => service::service(&mut cx, &args),
        Command::Cell(args) => cell(&mut cx, args),
        Command::Agent(AgentCommand::Run(job)) => agent::run(&mut cx, *job),
        Command::Crew(command) => crew::crew(&mut cx, command),
        Command::Mcp(command) => mcp::mcp(&mut cx, command),
        Command::Host(hosting) => host::host(&mut cx, &hosting),
        Command::Homeless(_) => unreachable!("it needs no home"),
    }?;
    cx.out.finish().context("can't write the output")?;
    Ok(outcome)
}

fn cell(cx: &mut Context, args: args::Cell) -> Result<Outcome> {
    let (cell, session) = (args.cell.and_then(|it| it.0), args.session.and_then(|it| it.0));
    if let CellCommand::Hooks(command) = args.command {
        let (tool, manner, event) = match command {
            HookCommand::Hook { tool, manner } => (tool, manner, None),
            HookCommand::Notify { manner, event } => (AgentTool::Codex, manner, Some(event)),
            HookCommand::InstallHooks { files, manner } => {
                return install::install(cx, &files, &manner, cell);
            }
            HookCommand::UninstallHooks(files) => return install::uninstall(cx, &files),
        };
        return Ok(hooks::hook(cx, hooks::Hook { tool, manner, cell, session, event }));
    }
    let is_meant = |it: &Attendee| cell.as_ref().is_none_or(|cell| *cell == it.cell);
    let agent = session.is_none().then(|| hooks::attendee(&cx.home)).flatten().filter(is_meant);
    let (cell, session, process) = match agent {
        Some(it) => (it.cell, Some(it.session), it.process),
        None => (cell.map_or_else(|| "shell".parse(), Ok)?, session, None),
    };
    let writer = Writer { cell, session, process, scope: Scope::new(args.global) };
    if matches!(
        args.command,
        CellCommand::Work(_) | CellCommand::Ledger(_) | CellCommand::Sync { .. }
    ) {
        cx.home.drain_events()?;
    }
    runner::catch_up(cx, &args.command)?;
    match args.command {
        CellCommand::Work(command) => work::work(cx, &writer, command),
        CellCommand::Hooks(_) => unreachable!("it has no writer"),
        CellCommand::Write => write::write(cx, &writer),
        CellCommand::Ledger(listing) => ledger::list(cx, &writer.scope, listing),
        CellCommand::Init(naming) => joining::init(cx, naming.name),
        CellCommand::Invite { runner: Some(name), .. } => runner::invite(cx, name),
        CellCommand::Invite { expires, local, .. } => joining::invite(cx, expires, local),
        CellCommand::Join { ticket, naming } => joining::join(cx, &ticket.join(" "), naming.name),
        CellCommand::Request { out, naming } => joining::request(cx, &out, naming.name),
        CellCommand::Endorse { request, out } => joining::endorse(cx, &request, &out),
        CellCommand::Accept { endorsement } => joining::accept(cx, &endorsement),
        CellCommand::Leave => joining::leave(cx),
        CellCommand::Whoami => fleet::whoami(cx, &writer),
        CellCommand::Vessels => fleet::vessels(cx),
        CellCommand::Sync { peer, hub } => sync::sync(cx, &peer, &hub),
        CellCommand::Verify { repair } => verify::verify(cx, repair),
        CellCommand::Export { out } => portable::export(cx, &out),
        CellCommand::Import { file } => portable::import(cx, &file),
        CellCommand::Files(command) => match command {
            FileCommand::Share { file, to } => sealed::share(cx, &writer, &file, &to),
            FileCommand::Files => sealed::list(cx),
            FileCommand::Fetch { id, out } => sealed::fetch(cx, &id, &out),
        },
        CellCommand::Owner(command) => match command {
            OwnerCommand::AddHub { address, key, replace } => hubs::add(cx, &address, key, replace),
            OwnerCommand::Revoke(args) => revoke::revoke(cx, args),
            OwnerCommand::OwnerKey { out } => owner::public_key(cx, &out),
            OwnerCommand::OwnerBackup { out } => owner::back_up(cx, &out),
            OwnerCommand::OwnerRestore { file, naming } => owner::restore(cx, &file, naming.name),
        },
    }
}

impl Context {
    /// A command for this home, as the user can type it.
    fn command(&self, rest: &str) -> String {
        let program = words::program();
        if self.home_is_usual {
            return format!("{program} {rest}");
        }
        format!(
            "{program} --home {} {rest}",
            words::shell_word(&self.home.path().to_string_lossy())
        )
    }
}

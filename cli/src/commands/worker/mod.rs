//! `creatura work`.

mod last_start;
mod showing;

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use creatura_actors::client::Signals;
use creatura_actors::git::root_of;
use creatura_actors::scope::Scope;
use creatura_actors::{Error, ErrorKind};
use creatura_front::output::{complain, note};
use creatura_front::panel::Panel;
use creatura_front::{Context, Outcome};
use creatura_work::agent::{Agent, Kind};
use creatura_work::job::{Route, Terms};
use creatura_work::repository::Repository;
use creatura_work::roster;
use creatura_work::site::Site;
use creatura_work::worker::{Event, Orders, Worker};
use serde_json::json;
use signal_hook::consts::SIGTERM;

pub(super) use self::last_start::LastStart;
use super::background;
use crate::args::{AgentName, WorkerAction, WorkerArgs};
use crate::logging;

/// How often the terminal and the roster are brought up to date.
const FRAME: Duration = Duration::from_millis(100);
/// In the home, for all workers that have no terminal.
pub(super) const LOG: &str = "work.log";

pub(crate) fn work(cx: &mut Context, args: WorkerArgs) -> Result<Outcome> {
    match args.action {
        Some(WorkerAction::Status) => return showing::status(cx),
        Some(WorkerAction::Stop) => return stop(cx),
        None => {}
    }
    let (kind, arguments) = match args.agent {
        Some(AgentName::ClaudeCode) => (Kind::ClaudeCode, &args.agent_arg),
        Some(AgentName::Codex) => (Kind::Codex, &args.agent_arg),
        None if args.command.is_empty() => {
            let why = "say who is to do the tasks: --agent claude-code, --agent codex, or a command after `--`";
            return Err(Error::new(ErrorKind::Misuse, why).into());
        }
        None => (Kind::Command, &args.command),
    };
    let agent = match Agent::find(kind, arguments.clone()) {
        Ok(agent) => agent,
        Err(why) => {
            complain(&why.to_string());
            cx.out.result(&json!({ "error": why.to_string() }), Vec::new);
            return Ok(Outcome::Code(127));
        }
    };
    if args.detached {
        let mut inner = cx.fork();
        // It has to know where it is before it leaves that folder.
        let site = site(&mut inner, &args, &agent);
        return Ok(background::run(&mut cx.out, |ready| {
            run(&mut inner, site?, args, agent, ready).map(drop)
        }));
    } else if args.detach {
        let pid = background::start(&cx.home, "worker")?;
        let (status, stop) = (cx.command("work status"), cx.command("work stop"));
        let said = format!(
            "The worker runs as pid {pid}, and logs to {}. `{status}` shows it, and `{stop}` ends it.",
            cx.home.path().join(LOG).display()
        );
        cx.out.result(&json!({ "running": true, "pid": pid }), || vec![said]);
        return Ok(Outcome::Done);
    }
    let site = site(cx, &args, &agent)?;
    run(cx, site, args, agent, &mut || {})
}

fn site(cx: &mut Context, args: &WorkerArgs, agent: &Agent) -> Result<Site> {
    let scope = Scope::new(false).telling(&cx.client);
    let repository = Repository::open(&scope.folder()?)?;
    cx.client.cell = args.cell.clone().map_or_else(|| agent.name().parse(), Ok)?;
    let site = Site::new(&cx.client, &cx.home, &scope, repository)?;
    LastStart::of_this_process(&scope.folder()?).keep(&cx.home, &site.repository)?;
    Ok(site)
}

fn run(
    cx: &mut Context,
    site: Site,
    args: WorkerArgs,
    agent: Agent,
    ready: &mut dyn FnMut(),
) -> Result<Outcome> {
    let WorkerArgs {
        timeout,
        silence,
        turns,
        daily_cost,
        until_empty,
        lease,
        notify,
        label: labels,
        ..
    } = args;
    let route = match (args.land, args.pr) {
        (true, _) => Route::Land,
        (_, true) => Route::PullRequest,
        _ => Route::Review,
    };
    let terms = Terms { agent, route, turns, timeout, silence, daily_cost, jobs: args.jobs.into() };
    let ((sender, events), is_logged) = (mpsc::channel(), args.detached || args.log);
    is_logged.then(|| logging::to_file(&cx.home.path().join(LOG)));
    let worker = Worker::new(site, Orders { terms, labels, until_empty, lease, notify }, sender)?;
    let mut signals = Signals::new().context("can't catch signals")?;
    ready();
    if !is_logged && !cx.client.has_node() && !cx.client.is_runner()? && !until_empty {
        note(&format!(
            "No node is running, so it asks the fleet by itself. `{}` makes that quicker.",
            cx.command("up --detach")
        ));
    }

    let panel = Panel::new(usize::from(args.jobs) + 1).filter(|_| !is_logged && !cx.out.json);
    let (running, mut published) = (worker.clone(), worker.standing());
    let (running, mut signal) = (std::thread::spawn(move || running.run()), None);
    while !running.is_finished() {
        show(cx, &events, panel.as_ref(), is_logged, FRAME);
        if signal.is_none()
            && let Some(caught) = signals.pause(Duration::ZERO)
        {
            signal = Some(caught);
            worker.site.halt.pull();
        }
        let now = worker.standing();
        panel.iter().for_each(|it| it.show(&showing::panel(&now, signal.is_some())));
        if std::mem::replace(&mut published, now) != published {
            _ = worker.publish();
        }
    }
    show(cx, &events, panel.as_ref(), is_logged, Duration::ZERO);
    drop(panel);
    running.join().map_err(|_| anyhow!("its supervisor has crashed; please report this"))??;
    let standing = worker.standing();
    drop(worker);
    if !is_logged {
        let json = json!({ "event": "ended", "done": standing.done, "review": standing.review, "failed": standing.failed });
        let hint = (standing.review > 0)
            .then(|| format!(" `{}` lists what waits.", cx.command("task list --state review")));
        cx.out.result(&json, || {
            vec![format!("Stopped: {}.{}", showing::counts(&standing), hint.unwrap_or_default())]
        });
        cx.out.flush();
    }
    // A service that is asked to stop has not failed.
    let code = signal.filter(|it| *it != SIGTERM).map_or(0, |it| 128 + it as u8);
    signals.finish(code);
    Ok(Outcome::Code(code))
}

/// Prints what has happened, or within `patience` will.
fn show(
    cx: &mut Context,
    events: &Receiver<Event>,
    panel: Option<&Panel>,
    is_logged: bool,
    patience: Duration,
) {
    for event in events.recv_timeout(patience).into_iter().chain(events.try_iter()) {
        let line = event
            .words
            .as_ref()
            .map_or(event.text.clone(), |words| format!("{}: {words}", event.text));
        match panel {
            // An agent's words may repeat a text that is redacted later.
            _ if is_logged => tracing::info!(
                pid = std::process::id(),
                "{}",
                creatura_front::output::clean(&event.text)
            ),
            Some(panel) => panel.print(&line),
            None => cx.out.result(&event, || vec![line]),
        }
    }
    cx.out.flush();
}

fn stop(cx: &mut Context) -> Result<Outcome> {
    let here = creatura_actors::scope::current_folder().ok();
    let here = here.as_deref().and_then(root_of);
    let is_meant = |it: &roster::Standing| {
        here.as_ref().is_none_or(|root| root.to_string_lossy() == it.folder)
    };
    let (meant, others): (Vec<_>, Vec<_>) =
        roster::running(&cx.home).into_iter().partition(is_meant);
    cx.home.waiting_for(|| "the workers to keep their work".to_owned(), || roster::stop(&meant))?;
    let mut lines = Vec::from_iter(
        meant
            .iter()
            .map(|it| format!("Stopped the worker in {} (pid {}).", it.folder, it.process.pid)),
    );
    lines.extend(meant.is_empty().then(|| {
        format!("No worker was running{}.", if here.is_some() { " in this clone" } else { "" })
    }));
    lines.extend(others.iter().map(|it| format!("The one in {} goes on.", it.folder)));
    cx.out.result(
        &json!({ "stopped": Vec::from_iter(meant.iter().map(|it| it.process.pid)) }),
        || lines,
    );
    Ok(Outcome::Done)
}

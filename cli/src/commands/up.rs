//! `up` and `down`.

use std::io::IsTerminal;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context as _, Error, Result};
use creatura_actors::api::{GetProgress, GetStatus, Status};
use creatura_actors::home::Settings;
use creatura_actors::node::{Exit, Handle, Node};
use creatura_actors::{ErrorKind, Home, block_on};
use creatura_front::answers::StatusAnswer;
use creatura_front::output::{Bar, note};
use creatura_front::{Context, Outcome};
use creatura_hosts::session::Sessions;
use creatura_mesh::is_loopback;
use creatura_mesh::p2p::{Address, Libp2p};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::page::{self, FleetPage};
use super::{background, status};
use crate::args::{OFF, Up, page_or_off};
use crate::logging;

/// How long `up` waits for a peer before it says that the node serves.
const FIRST_SYNC_TIME_MAX: Duration = Duration::from_millis(300);

/// What `up` remembers, changed by its arguments.
fn settings(home: &Home, args: &Up) -> Result<Settings> {
    let mut settings = home.settings()?;
    let before = addresses(&settings).ok();
    if !args.listen.is_empty() {
        settings.listen.clone_from(&args.listen);
    }
    if !args.peer.is_empty() {
        settings.peers = args.peer.iter().filter(|peer| *peer != OFF).cloned().collect();
    }
    settings.page = args.page.clone().or(settings.page);
    settings.lan = args.lan || (settings.lan && !args.no_lan);
    if before != Some(addresses(&settings)?) {
        settings.port = None;
    }
    Ok(settings)
}

fn addresses(settings: &Settings) -> Result<Vec<Address>> {
    let usual = [if settings.lan { "0.0.0.0" } else { "127.0.0.1" }.to_owned()];
    let listen = if settings.listen.is_empty() { &usual[..] } else { &settings.listen };
    let parse = |text: &String| text.parse().with_context(|| format!("can't listen on {text}"));
    listen.iter().filter(|text| *text != OFF).map(parse).collect()
}

pub(crate) fn up(cx: &mut Context, args: Up) -> Result<Outcome> {
    if args.detached {
        let (home, log) = (&cx.home, || logging::to_file(&cx.home.log_path()));
        return Ok(background::run(&mut cx.out, |ready| serve(home, &args, log, |_| ready())));
    }
    if let (Some(name), Ok(me)) = (&args.name, cx.home.identity())
        && name != me.name()
    {
        let kept = me.name();
        note(&format!("This machine keeps its name, {kept}: --name counts only for a new fleet."));
    }
    if args.detach {
        background::start(&cx.home, "node")?;
        let status = cx.call(GetStatus::new())?;
        greet(cx, &status, true, false);
    } else {
        let home = cx.home.clone();
        let start_log =
            || if args.log { logging::to_file(&home.log_path()) } else { logging::for_node() };
        serve(&home, &args, start_log, |status| greet(cx, status, false, args.log))?;
    }
    Ok(Outcome::Done)
}

pub(crate) fn down(cx: &mut Context) -> Result<Outcome> {
    let pid = cx.home.stop_node()?;
    report_stop(cx, "node", pid)
}

/// `pid` is that of the node or the crew, if one was running.
pub(super) fn report_stop(cx: &mut Context, what: &str, pid: Option<u32>) -> Result<Outcome> {
    let stopped = pid.map(|pid| format!("Stopped the {what} (pid {pid})."));
    let json = json!({ "running": false, "stopped": pid.is_some(), "pid": pid });
    cx.out.result(&json, || vec![stopped.unwrap_or(format!("No {what} was running."))]);
    Ok(Outcome::Done)
}

/// Runs the node until it is stopped. `serving` is called once.
pub(super) fn serve(
    home: &Home,
    args: &Up,
    start_log: impl FnOnce(),
    serving: impl FnOnce(&Status),
) -> Result<()> {
    let lock = home.lock_as_node()?;
    start_log();
    creatura_web::server::allow_many_files();
    let mut settings = settings(home, args)?;
    if home.recover_membership(&lock)? {
        tracing::warn!("the file `membership` was missing, and is written again from the ledger");
    }
    let me = match home.identity() {
        Err(error) if error.kind() == ErrorKind::NoFleet => home.found(&lock, args.name.clone())?,
        found => found?,
    };
    let driver = Libp2p::new(me.keys().node()).listening(addresses(&settings)?, settings.port);
    let driver = driver.on_lan(settings.lan);
    let page = match settings.page.as_deref() {
        Some(OFF) => None,
        Some(text) => {
            Some(FleetPage::bind(home, Some(page_or_off(text).map_err(Error::msg)?.parse()?))?)
        }
        None => Some(FleetPage::bind(home, None)?),
    };
    let mut serving = Some(serving);
    block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        loop {
            let mut parts = home.parts(&lock, driver.clone())?;
            parts.mesh.addresses.clone_from(&settings.peers);
            parts.page.clone_from(&page);
            let mut node = Node::start(parts).await?;
            let handle = node.handle().clone();
            settings.port = driver.port();
            if let Err(error) = home.keep_settings(&lock, &settings) {
                tracing::warn!("can't remember this start's addresses: {error}");
            }
            let mut status = handle.call(GetStatus::new()).await?;
            if !status.others.is_empty() || !status.hubs.is_empty() {
                _ = tokio::time::timeout(FIRST_SYNC_TIME_MAX, first_sync(&handle)).await;
                status = handle.call(GetStatus::new()).await?;
            }
            if let Some(serving) = serving.take() {
                serving(&status);
            }
            tracing::info!(name = ?status.name.as_str(), fleet = %status.fleet.short(), "serving");
            let mut watch = tokio::time::interval(Duration::from_secs(2));
            let mut catch_ups = std::pin::pin!(show_catch_ups(&handle));
            let mut draining: Option<JoinHandle<_>> = None;
            let exit = loop {
                tokio::select! {
                    exit = node.exited() => break exit,
                    _ = interrupt.recv() => node.stop(),
                    _ = terminate.recv() => node.stop(),
                    _ = watch.tick() => if lock.is_orphaned() {
                        tracing::error!("the home was deleted");
                        node.stop();
                    } else if Sessions(home.clone()).waiting_events() > 0 {
                        // Hooks that could not wait have left these. It asks as any command would.
                        let sessions = Sessions(home.clone());
                        draining.take_if(|handle| handle.is_finished());
                        draining.get_or_insert_with(|| std::thread::spawn(move || sessions.drain_events()));
                    },
                    () = &mut catch_ups, if std::io::stderr().is_terminal() => {}
                }
            };
            match exit {
                Exit::Adopt(membership) => _ = home.adopt(&lock, &membership)?,
                Exit::Restart => {}
                Exit::Failed(error) => return Err(error.into()),
                Exit::Stopped => {
                    tracing::info!("stopped");
                    return Ok(());
                }
            }
        }
    })?
}

/// So that a claim made straight after `up`, here or on a peer, has its witness.
async fn first_sync(node: &Handle) {
    while node.call(GetProgress::new()).await.is_ok_and(|report| !report.current) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

async fn show_catch_ups(node: &Handle) {
    let (mut bar, mut before) = (None, 0);
    loop {
        tokio::time::sleep(Duration::from_millis(250)).await;
        let report = node.call(GetProgress::new()).await.unwrap_or_default();
        if report.missing == 0 {
            (bar, before) = (None, report.received);
        } else {
            let done = report.received.saturating_sub(before);
            bar.get_or_insert_with(|| Bar::new("catching up"))
                .show(done, done.saturating_add(report.missing));
        }
    }
}

fn greet(cx: &mut Context, status: &Status, detached: bool, is_logged: bool) {
    let mut lines = status::lines(status);
    // Others may read a service's output.
    let url = status.node.iter().flat_map(|node| &node.page).find(|_| !is_logged);
    if let Some(link) = url.and_then(|url| page::link(&cx.home, url)) {
        lines.extend([String::new(), format!("This link logs in to the page: {link}")]);
    }
    if status.revoked.is_none() {
        lines.extend(next_steps(cx, status, detached));
    }
    lines.push(String::new());
    lines.push(if detached {
        format!("It logs to {}. Stop it with: {}", cx.home.log_path().display(), cx.command("down"))
    } else {
        "Ctrl-C stops the node.".to_owned()
    });
    cx.out.result(&StatusAnswer::from(status), || lines);
    cx.out.flush();
}

fn next_steps(cx: &Context, status: &Status, detached: bool) -> Vec<String> {
    let indented = |rest| format!("  {}", cx.command(rest));
    let here = |rest| format!("  here:   {}", cx.command(rest));
    let heading = if detached { "Try:" } else { "Try, in another terminal:" };
    let mut lines = vec![String::new(), heading.to_owned()];
    lines.push(indented("init    # in a clone of yours"));
    lines.push(indented("task add \"What is to be done\""));
    lines.push(indented("work --agent claude-code"));
    lines.push(indented("cell board"));
    if status.owner {
        lines.extend([String::new(), "To add another machine:".to_owned()]);
        if status.node.iter().flat_map(|node| &node.listen).all(|address| is_loopback(address)) {
            lines.extend([here("down"), here("up --listen 0.0.0.0 --detach")]);
        }
        lines.push(here("cell invite"));
        lines.push("  there:  creatura cell join TICKET".to_owned());
        lines.push("  there:  creatura up --listen 0.0.0.0 --detach".to_owned());
    }
    if status.owner && !cx.home.is_backed_up() {
        let heading = "In case this machine is lost, back up the owner's key today:";
        lines.extend([String::new(), heading.to_owned(), indented("cell owner-backup --out FILE")]);
    }
    lines
}

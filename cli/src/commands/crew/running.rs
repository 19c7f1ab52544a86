//! `crew up` and `crew down`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use creatura_actors::Home;
use creatura_crew::{CrewClient, Kernel, Manifest, Presence, Setup, Start};
use creatura_front::output::note;
use creatura_front::{Context, Outcome};
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::roster;
use crate::args::{CrewUp, Up};
use crate::commands::{background, up};
use crate::logging;

const POLL: Duration = Duration::from_millis(20);

pub(super) fn up(cx: &mut Context, args: &CrewUp) -> Result<Outcome> {
    let (home, client) = (cx.home.clone(), CrewClient::new(cx.home.clone()));
    let manifest = start(cx, args);
    // Two processes can't rotate one file.
    let log = || logging::to_file(&home.log_path().with_file_name("crew.log"));
    if args.detached {
        return Ok(background::run(&mut cx.out, |ready| serve(&home, args, manifest, log, ready)));
    } else if client.is_up() {
        bail!("a crew is running here already; stop it with `{}`", cx.command("crew down"));
    } else if args.detach {
        manifest?;
        background::start(&home, "crew")?;
        greet(cx, &client, true)?;
    } else {
        let log = || if args.log { log() } else { logging::for_node() };
        serve(&home, args, manifest, log, || _ = greet(cx, &client, false))?;
    }
    Ok(Outcome::Done)
}

/// What it is told, and otherwise what it had last time; and the manifest, unless that is built in.
fn start(cx: &Context, args: &CrewUp) -> Result<(Start, Option<Manifest>)> {
    let last = Start::last(&cx.home)?;
    let given = args.manifest.as_deref().map(std::path::absolute).transpose()?;
    let path = given.or(last.manifest.filter(|_| !args.built_in));
    let manifest =
        args.manifest.as_ref().or(path.as_ref()).map(|it| Manifest::read(it)).transpose();
    let manifest = manifest.map_err(|why| match args.manifest {
        Some(_) => anyhow!(why),
        None => anyhow!(
            "{why}; that is of the last manifest, so mend it, or give --manifest or --built-in"
        ),
    })?;
    let weather = args.weather.clone().or(last.weather).filter(|weather| !weather.is_empty());
    Ok((Start { manifest: path, weather }, manifest))
}

pub(super) fn down(cx: &mut Context, client: &CrewClient) -> Result<Outcome> {
    let pid = client.down()?;
    if pid.is_some() && pid == cx.home.node_pid() {
        cx.home.stop_node()?;
    }
    up::report_stop(cx, "crew", pid)
}

/// Runs the kernel until it is stopped. `seated` is called once.
fn serve(
    home: &Home,
    args: &CrewUp,
    manifest: Result<(Start, Option<Manifest>)>,
    start_log: impl FnOnce(),
    seated: impl FnOnce(),
) -> Result<()> {
    let ((start, manifest), is_signalled) = (manifest?, Arc::new(AtomicBool::new(false)));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, is_signalled.clone())?;
    }
    let node = home.node_pid().is_none().then(|| start_node(home)).transpose()?;
    start_log();
    let run = || -> Result<()> {
        let manifest = manifest.map_or_else(|| Manifest::default_in(home), Ok)?;
        let mut setup = Setup::new(manifest, creatura_front::this_program()?);
        setup.in_process = args.in_process;
        setup.weather = start.weather.clone();
        let kernel = Kernel::start(home, setup)?;
        start.keep(home)?;
        seated();
        let node_has_ended = || node.as_ref().is_some_and(JoinHandle::is_finished);
        while !kernel.is_dismissed() && !is_signalled.load(Ordering::Relaxed) && !node_has_ended() {
            std::thread::sleep(POLL);
        }
        Ok(())
    };
    let ran = run();
    let Some(node) = node else { return ran };
    if home.node_pid() == Some(std::process::id()) {
        home.stop_node()?;
    }
    ran.and(ended(node))
}

/// A node in this process, with the addresses that `up` last had. Returns once it serves.
fn start_node(home: &Home) -> Result<JoinHandle<Result<()>>> {
    let (home, (serving, serves)) = (home.clone(), mpsc::channel());
    let node = std::thread::spawn(move || {
        up::serve(&home, &Up::default(), || {}, |_| _ = serving.send(()))
    });
    match serves.recv() {
        Ok(()) => Ok(node),
        Err(_) => ended(node).and(Err(anyhow!("the node was stopped as it started"))),
    }
}

fn ended(node: JoinHandle<Result<()>>) -> Result<()> {
    node.join().map_err(|_| anyhow!("the node has crashed"))?
}

fn greet(cx: &mut Context, client: &CrewClient, detached: bool) -> Result<()> {
    let me = cx.home.identity()?.vessel();
    let mut seats = client.roster()?;
    seats.retain(|seat| seat.status.author.vessel == me);
    for (seat, tool) in client.lacking_tools().unwrap_or_default() {
        let services = cx.command("crew services");
        note(&format!(
            "{seat} declares tools:{tool}, which is not built in, and which no service offers within its contract; mend the name, or add or restore its server with `{services}`."
        ));
    }
    let alive = seats.iter().filter(|seat| seat.status.state == Presence::Alive);
    let first = alive.min_by_key(|seat| seat.status.author.name.as_str() != "echo");
    let mut lines = roster::lines(&seats);
    if let Some(first) = first {
        let ask = cx.command(&format!("crew ask {} hello", first.status.author.name));
        let heading = if detached { "Try:" } else { "Try, in another terminal:" };
        lines.extend([String::new(), heading.to_owned(), format!("  {ask}")]);
    }
    if client.order("minds", json!({ "action": "list" })).is_ok_and(|it| it["minds"] == json!([])) {
        lines.push("No model is registered, and every seat but echo needs one:".into());
        lines.push(format!("  {}", cx.command("crew minds add NAME --endpoint URL")));
    }
    lines.push(String::new());
    let (log, down) = (cx.home.path().join("crew.log"), cx.command("crew down"));
    lines.push(match detached {
        true => format!("It logs to {}. Stop it with: {down}", log.display()),
        false => "Ctrl-C stops the crew.".to_owned(),
    });
    cx.out.result(&roster::all_json(&seats), || lines);
    cx.out.flush();
    Ok(())
}

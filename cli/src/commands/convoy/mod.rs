//! `convoy`. Its trucks have homes of their own, and it uses none of the user's.

mod battery;
mod meshes;
mod seats;
mod truck;
mod view;

use std::net::TcpListener;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use creatura_actors::Home;
use creatura_agent::Halt;
use creatura_front::files::{self, Readers};
use creatura_front::output::{Output, complain, note, table};
use creatura_front::words::shell_word;
use creatura_front::{Outcome, words};
use creatura_ledger::Digest;
use creatura_scenarios::convoy::{Arm, Convoy, ConvoyError, Line, Replay, SeatKind, Watcher};
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::seats::train;
use crate::args::{ConvoyCommand, Mesh, RunFlags, World};
use crate::story::spending;

/// The exit code of a run that a signal has stopped.
const STOPPED: u8 = 130;
const SECRET_DIGITS: usize = 24;
const HALT_POLL: Duration = Duration::from_millis(20);

/// Flags that do not go together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Misuse(String);

pub(crate) fn convoy(
    out: &mut Output,
    home: Option<&Home>,
    command: ConvoyCommand,
) -> Result<Outcome> {
    crate::logging::for_command();
    match dispatch(out, home, command) {
        Ok(()) => Ok(Outcome::Done),
        Err(error) if matches!(error.downcast_ref(), Some(ConvoyError::Halted)) => {
            note("Stopped.");
            Ok(Outcome::Code(STOPPED))
        }
        Err(error) if error.is::<Misuse>() => {
            complain(&error.to_string());
            Ok(Outcome::Misused)
        }
        Err(error) => Err(error),
    }
}

/// A halt that Ctrl-C pulls, so that processes are ended and homes removed.
fn halt_on_signals() -> Result<Halt> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let halt = Halt::default();
    let pulled = halt.clone();
    std::thread::spawn(move || signals.forever().for_each(|_| pulled.pull()));
    Ok(halt)
}

/// `home` is the one that its files must keep out of.
fn dispatch(out: &mut Output, home: Option<&Home>, command: ConvoyCommand) -> Result<()> {
    match command {
        ConvoyCommand::Run { flags, mesh, driver } => {
            driver.check(&[flags.arm])?;
            mesh.check(&[flags.arm])?;
            let convoy = mesh.convoy(flags.arm, flags.seed, &driver, &halt_on_signals()?)?;
            let is_told = !out.json && mesh.mesh == Mesh::Real;
            tell(out, home, &flags, &convoy, |watch| mesh.run(&convoy, &driver, is_told, watch))
        }
        ConvoyCommand::World(args) => world(out, home, args),
        ConvoyCommand::Truck(args) => truck::truck(out, args),
        ConvoyCommand::Battery { arms, seeds, mesh, driver } => {
            battery::battery(out, arms, seeds, &mesh, &driver)
        }
        ConvoyCommand::View { file, out: page } => view::view(out, home, file, page),
        ConvoyCommand::Train { out: path, seeds, epochs } => train(out, home, &path, seeds, epochs),
        ConvoyCommand::Arms => {
            let arms = Arm::all().iter().map(|arm| json!({ "name": arm.name, "about": arm.about }));
            let rows = Arm::all().iter().map(|arm| [arm.name, arm.about].map(Into::into));
            out.result(&json!({ "arms": Vec::from_iter(arms) }), || table(["ARM", "ABOUT"], rows));
            Ok(())
        }
    }
}

fn world(out: &mut Output, home: Option<&Home>, args: World) -> Result<()> {
    let World { listen, secret, hub, timeout, flags } = args;
    let made =
        || Digest(creatura_actors::machine::random()).to_string()[..SECRET_DIGITS].to_owned();
    let secret =
        secret.filter(|it| !it.trim().is_empty()).or((!listen.ip().is_loopback()).then(made));
    let mut convoy = Convoy::new(flags.arm, flags.seed);
    meshes::check_lossless(&convoy)?;
    convoy.halt = halt_on_signals()?;
    let listener = TcpListener::bind(listen).with_context(|| {
        format!(
            "can't listen on {listen}; give --listen a free port on one of this machine's addresses"
        )
    })?;
    let there = match listener.local_addr()? {
        address if address.ip().is_unspecified() => format!("THIS_MACHINE:{}", address.port()),
        address => address.to_string(),
    };
    let has_model = flags.arm.seat == SeatKind::Model;
    tell(out, home, &flags, &convoy, |watch| {
        let (mut venue, _hub) = meshes::venue(&convoy, listener, hub)?;
        venue.turn_time = timeout.unwrap_or(venue.turn_time);
        venue.on_call = Box::new(|caller, truck| match truck {
            Ok(name) => note(&format!("{name} has come, from {}.", caller.ip())),
            Err(why) => note(&format!("A caller at {} was turned away: {why}.", caller.ip())),
        });
        let model = if has_model { " --seat … --endpoint … --model …" } else { "" };
        let pass =
            secret.as_ref().map(|it| format!(" --secret {}", shell_word(it))).unwrap_or_default();
        let truck = format!("creatura convoy truck --world {there}{pass}{model}");
        venue.secret = secret;
        note(&format!("The world waits for three trucks. Start each with: {truck}"));
        convoy.host(venue, watch)
    })
}

/// Has `run` run it, tells the story as it goes, and saves the replay.
fn tell(
    out: &mut Output,
    home: Option<&Home>,
    flags: &RunFlags,
    convoy: &Convoy,
    run: impl FnOnce(Watcher<'_>) -> Result<Replay, ConvoyError>,
) -> Result<()> {
    let is_piped = flags.replay.as_deref().is_some_and(files::is_stdio);
    let is_told = !out.json && !is_piped;
    let mut watcher = |line: &Line| {
        story(line).iter().filter(|_| is_told).for_each(|text| out.line(text));
        out.flush();
        let pause = flags.pace.filter(|_| matches!(line, Line::Tick(_))).unwrap_or_default();
        let end = Instant::now() + pause;
        while Instant::now() < end && !convoy.halt.is_pulled() {
            std::thread::sleep(HALT_POLL.min(pause));
        }
    };
    // The file is opened first, so that a bad path does not cost a run.
    let replay = match &flags.replay {
        None => run(&mut watcher)?,
        Some(path) => files::write(home, path, Readers::Anyone, |file| {
            let replay = run(&mut watcher)?;
            Ok(file.write_all(replay.text().as_bytes()).map(|()| replay)?)
        })?,
    };
    let mut json = json!({ "arm": convoy.arm.name, "seed": convoy.seed });
    for (name, value) in json!(replay.end).as_object().into_iter().flatten() {
        json[name] = value.clone();
    }
    let watch = |path: &Path| {
        let file = words::shell_word(&path.to_string_lossy());
        format!("Watch it with: {} convoy view {file}", words::program())
    };
    if !is_piped {
        out.result(&json, || Vec::from_iter(flags.replay.as_deref().map(watch)));
    }
    Ok(())
}

/// Messages that arrive in time are left to the viewer.
fn story(line: &Line) -> Vec<String> {
    match line {
        Line::Header(header) => {
            let head = format!("Arm {}, seed {}: {}.", header.arm, header.seed, header.arm_text);
            [vec![head], header.faults.clone(), vec![String::new()]].concat()
        }
        Line::Tick(frame) => {
            let events = frame.events.iter().filter(|event| event.kind != "message");
            events.map(|event| format!("{:>3}  {}", frame.tick, event.text)).collect()
        }
        Line::End(end) => {
            let bill = end.seat.as_ref().map(|bill| {
                let calls = [bill.calls, bill.failed, bill.invalid];
                spending(calls, [bill.prompt_tokens, bill.completion_tokens], bill.seconds)
            });
            [String::new()].into_iter().chain(end.outcome.clone()).chain(bill).collect()
        }
        _ => Vec::new(),
    }
}

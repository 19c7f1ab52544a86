//! `convoy`. Its trucks have homes of their own, and it uses none of the user's.

mod battery;
mod meshes;
mod seats;
mod truck;
mod view;

use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use creatura_actors::Home;
use creatura_agent::Halt;
use creatura_front::Outcome;
use creatura_front::files::{self, Readers};
use creatura_front::output::{Output, complain, note, table};
use creatura_scenarios::convoy::{Arm, Convoy, ConvoyError, Line, Replay, SeatKind, Watcher};
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::args::{ConvoyCommand, Mesh, Outing};

/// The exit code of a run that a signal has stopped.
const STOPPED: u8 = 130;
const HALT_POLL: Duration = Duration::from_millis(20);

/// Where a convoy's command prints, and the home that its files must keep out of.
struct Desk<'a> {
    out: &'a mut Output,
    home: Option<&'a Home>,
}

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
    match (Desk { out, home }).obey(command) {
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
    let (halt, mut signals) =
        (Halt::default(), signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP])?);
    let pulled = halt.clone();
    std::thread::spawn(move || signals.forever().for_each(|_| pulled.pull()));
    Ok(halt)
}

impl Desk<'_> {
    fn obey(&mut self, command: ConvoyCommand) -> Result<()> {
        match command {
            ConvoyCommand::Run { outing, carriage, driver } => {
                driver.check(&[outing.arm])?;
                carriage.check(&[outing.arm])?;
                let convoy =
                    carriage.convoy(outing.arm, outing.seed, &driver, &halt_on_signals()?)?;
                let is_told = !self.out.json && carriage.mesh == Mesh::Real;
                self.tell(&outing, &convoy, |watch| carriage.run(&convoy, &driver, is_told, watch))
            }
            ConvoyCommand::World { listen, hub, timeout, outing } => {
                self.world(listen, hub, timeout, &outing)
            }
            ConvoyCommand::Truck { world, number, listen, keep, driver } => {
                truck::truck(self.out, &world, number, listen, keep.as_deref(), &driver)
            }
            ConvoyCommand::Battery { arms, seeds, carriage, driver } => {
                battery::battery(self.out, arms, seeds, &carriage, &driver)
            }
            ConvoyCommand::View { file, out } => self.view(file.as_deref(), out.as_deref()),
            ConvoyCommand::Train { out, seeds, epochs } => self.train(&out, seeds, epochs),
            ConvoyCommand::Arms => {
                let arms =
                    Arm::all().iter().map(|arm| json!({ "name": arm.name, "about": arm.about }));
                self.out.result(&json!({ "arms": Vec::from_iter(arms) }), || {
                    table(
                        ["ARM", "ABOUT"],
                        Arm::all().iter().map(|arm| [arm.name, arm.about].map(Into::into)),
                    )
                });
                Ok(())
            }
        }
    }

    fn world(
        &mut self,
        listen: SocketAddr,
        hub: bool,
        timeout: Option<Duration>,
        outing: &Outing,
    ) -> Result<()> {
        let mut convoy = Convoy::new(outing.arm, outing.seed);
        meshes::check_lossless(&convoy)?;
        convoy.halt = halt_on_signals()?;
        let listener = TcpListener::bind(listen).with_context(|| {
            format!("can't listen on {listen}; give --listen a free port on one of this machine's addresses")
        })?;
        let address = listener.local_addr()?;
        let there = if address.ip().is_unspecified() {
            format!("THIS_MACHINE:{}", address.port())
        } else {
            address.to_string()
        };
        self.tell(outing, &convoy, |watch| {
            let (mut venue, _hub) = meshes::venue(&convoy, listener, hub)?;
            venue.turn_time = timeout.unwrap_or(venue.turn_time);
            venue.on_call = Box::new(|caller, truck| match truck {
                Ok(name) => note(&format!("{name} has come, from {}.", caller.ip())),
                Err(why) => note(&format!("A caller at {} was turned away: {why}.", caller.ip())),
            });
            let model = if outing.arm.seat == SeatKind::Model { " --seat … --endpoint … --model …" } else { "" };
            note(&format!("The world waits for three trucks. Start each with: creatura convoy truck --world {there}{model}"));
            convoy.host(venue, watch)
        })
    }

    /// Has `run` run it, tells the story as it goes, and saves the replay.
    fn tell(
        &mut self,
        outing: &Outing,
        convoy: &Convoy,
        run: impl FnOnce(Watcher<'_>) -> Result<Replay, ConvoyError>,
    ) -> Result<()> {
        let Self { out, home } = self;
        let is_piped = outing.replay.as_deref().is_some_and(files::is_stdio);
        let is_told = !out.json && !is_piped;
        let run = || {
            run(&mut |line| {
                story(line).iter().filter(|_| is_told).for_each(|it| out.line(it));
                out.flush();
                let pause =
                    outing.pace.filter(|_| matches!(line, Line::Tick(_))).unwrap_or_default();
                let end = Instant::now() + pause;
                while Instant::now() < end && !convoy.halt.is_pulled() {
                    std::thread::sleep(HALT_POLL.min(pause));
                }
            })
        };
        // The file is opened first, so that a bad path does not cost a run.
        let replay = match &outing.replay {
            None => run()?,
            Some(path) => files::write(*home, path, Readers::Anyone, |file| {
                let replay = run()?;
                Ok(file.write_all(replay.text().as_bytes()).map(|()| replay)?)
            })?,
        };
        let mut json = json!({ "arm": convoy.arm.name, "seed": convoy.seed });
        json.as_object_mut()
            .into_iter()
            .for_each(|it| it.extend(json!(replay.end).as_object().cloned().unwrap_or_default()));
        let watch = |path: &Path| {
            let file = creatura_front::words::shell_word(&path.to_string_lossy());
            format!("Watch it with: {} convoy view {file}", creatura_front::words::program())
        };
        if !is_piped {
            out.result(&json, || Vec::from_iter(outing.replay.as_deref().map(watch)));
        }
        Ok(())
    }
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
                crate::story::spending(
                    [
                        bill.calls,
                        bill.failed,
                        bill.invalid,
                        bill.prompt_tokens,
                        bill.completion_tokens,
                    ],
                    bill.seconds,
                )
            });
            [String::new()].into_iter().chain(end.outcome.clone()).chain(bill).collect()
        }
        _ => Vec::new(),
    }
}

//! The actor that starts each body, and decides what follows its death.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use creatura_ledger::{CrewEntry, Digest, Name, Presence, Process};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use rustix::process::{Pid, Signal, kill_process};

use super::{Core, POLL, SEATING_TIME_MAX};
use crate::crew::manifest::{Plan, Policy};
use crate::crew::{Origin, clip, live};
use crate::{Error, block_on, machine};

/// Deaths are counted over this long, and this many park a seat.
const WINDOW: Duration = Duration::from_secs(300);
const DEATHS_MAX: usize = 3;
const PAUSE_MAX: Duration = Duration::from_secs(30);
const LAST_WORDS_CHARS_MAX: usize = 600;
/// How long the bodies of a kernel that stops may take to end.
const PARTING_TIME_MAX: Duration = Duration::from_secs(2);
/// In which a body is given its one-time ticket.
const TICKET: &str = "CREATURA_TICKET";

pub(super) enum ToWarden {
    /// Unless the seat has been started since this run.
    Start(Name, u64),
    /// With its exit code, or `None` if it was killed, and its last words.
    Ended(Name, u64, Option<u8>, String),
    Restart(Name, mpsc::Sender<()>),
    /// The answer is every process that it has started and not seen end.
    Stop(mpsc::Sender<Vec<Process>>),
}

struct Warden(Arc<Core>);

struct Ward {
    origin: Origin,
    /// How often it has been started.
    run: u64,
    process: Option<Process>,
    deaths: Vec<Instant>,
}

pub(super) fn start(core: &Arc<Core>) -> Result<(), Error> {
    let (started, has_started) = mpsc::channel();
    core.spawn(move |core| {
        _ = block_on(async {
            if let Ok((warden, ended)) = Actor::spawn(None, Warden(core.clone()), ()).await {
                _ = started.send(core.warden.set(warden));
                _ = ended.await;
            }
        });
    });
    has_started.recv().map(drop).map_err(|_| Error::other("the crew's supervisor can't start"))
}

pub(super) fn stop(core: &Arc<Core>) {
    let (answer, answered) = mpsc::channel();
    _ = core.warden.get().map(|it| it.cast(ToWarden::Stop(answer)));
    let (processes, start) = (answered.recv().unwrap_or_default(), Instant::now());
    processes.iter().for_each(|it| signal(*it, Signal::KILL));
    while processes.iter().any(|it| machine::lives(*it) == Some(true))
        && start.elapsed() < PARTING_TIME_MAX
    {
        std::thread::sleep(POLL);
    }
}

fn signal(process: Process, signal: Signal) {
    let pid = Pid::from_raw(process.pid as i32).filter(|_| machine::lives(process) == Some(true));
    pid.into_iter().for_each(|it| _ = kill_process(it, signal));
}

impl Core {
    /// Returns once its new body is seated, or has failed to be. A bad edit leaves the old one.
    pub(super) fn restart(&self, seat: &Name) -> Result<(), Error> {
        for (origin, _) in self.setup.manifest.seats.iter().filter(|(_, it)| it.name == *seat) {
            let name = Policy::read(&origin.policy).and_then(|_| Plan::read(origin))?.name;
            if name != *seat {
                return Err(Error::other(format!(
                    "the files of {seat} now name it {name}; for that, run `creatura crew down` and `creatura crew up`"
                )));
            }
        }
        let ((done, is_done), start) = (mpsc::channel(), Instant::now());
        _ = self.warden.get().map(|it| it.cast(ToWarden::Restart(seat.clone(), done)));
        is_done.recv().map_err(|_| {
            Error::other(format!(
                "the manifest has no seat named {seat}; `creatura crew roster` lists them"
            ))
        })?;
        while self.state().places.get(seat).is_some_and(|it| it.is_awaited)
            && start.elapsed() < SEATING_TIME_MAX
        {
            std::thread::sleep(POLL);
        }
        Ok(())
    }
}

impl Actor for Warden {
    type Msg = ToWarden;
    type State = BTreeMap<Name, Ward>;
    type Arguments = ();

    async fn pre_start(
        &self,
        me: ActorRef<ToWarden>,
        (): (),
    ) -> Result<Self::State, ActorProcessingErr> {
        let mut wards = BTreeMap::new();
        for (origin, plan) in &self.0.setup.manifest.seats {
            wards.insert(
                plan.name.clone(),
                Ward { origin: origin.clone(), run: 0, process: None, deaths: Vec::new() },
            );
            if self.0.state().places[&plan.name].is_awaited {
                me.cast(ToWarden::Start(plan.name.clone(), 0))?;
            }
        }
        Ok(wards)
    }

    async fn handle(
        &self,
        me: ActorRef<ToWarden>,
        message: ToWarden,
        wards: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            ToWarden::Start(name, run) => {
                wards
                    .get_mut(&name)
                    .filter(|it| it.run == run)
                    .into_iter()
                    .for_each(|it| self.start(&me, &name, it));
            }
            ToWarden::Ended(name, run, code, words) => {
                wards
                    .get_mut(&name)
                    .filter(|it| it.run == run)
                    .into_iter()
                    .for_each(|it| self.bury(&me, &name, it, code, &words));
            }
            ToWarden::Restart(name, done) => {
                if let Some(ward) = wards.get_mut(&name) {
                    ward.process.into_iter().for_each(|it| signal(it, Signal::KILL));
                    self.0.unseat(&name, Presence::Dormant, "a person restarts it");
                    ward.deaths.clear();
                    self.start(&me, &name, ward);
                    _ = done.send(());
                }
            }
            ToWarden::Stop(answer) => {
                wards
                    .keys()
                    .for_each(|it| self.0.unseat(it, Presence::Dormant, "its crew was stopped"));
                _ = answer.send(wards.values().filter_map(|it| it.process).collect());
                me.stop(None);
            }
        }
        Ok(())
    }
}

impl Warden {
    fn start(&self, me: &ActorRef<ToWarden>, name: &Name, ward: &mut Ward) {
        let (core, ticket, origin) = (&self.0, Digest(machine::random()), ward.origin.clone());
        core.state()
            .places
            .get_mut(name)
            .into_iter()
            .for_each(|it| (it.ticket, it.is_awaited) = (Some(ticket), true));
        ward.run += 1;
        let (me, seat, run) = (me.clone(), name.clone(), ward.run);
        let ended = move |code, words| _ = me.cast(ToWarden::Ended(seat, run, code, words));
        if core.setup.in_process {
            return core.spawn(move |core| {
                match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                    live(&core.home, &origin, Some(ticket))
                })) {
                    Ok(Ok(())) => ended(Some(0), String::new()),
                    Ok(Err(parting)) => ended(Some(parting.code), parting.why.to_string()),
                    Err(_) => ended(None, "it panicked".into()),
                }
            });
        }
        let mut body = Command::new(&core.setup.program);
        body.arg("--home")
            .arg(core.home.path())
            .args(["crew", "body", "--template"])
            .arg(&origin.template);
        body.arg("--policy").arg(&origin.policy).env(TICKET, ticket.to_string());
        origin.binding.iter().for_each(|it| _ = body.arg("--binding").arg(it));
        // Only the gateway needs a mind's key.
        let placement = core.state().places[name].plan.placement.clone().unwrap_or_default();
        for key in core
            .works
            .key_variables()
            .unwrap_or_default()
            .iter()
            .filter(|it| !placement.secrets_with.contains(it))
        {
            body.env_remove(key);
        }
        // Ctrl-C is for the kernel alone.
        let mut child = match body
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
        {
            Ok(child) => child,
            Err(why) => return ended(None, format!("it can't be started: {why}")),
        };
        ward.process = machine::process(child.id());
        core.spawn(move |_| {
            let words = child.stderr.take().map(last_words).unwrap_or_default();
            match child
                .wait()
                .map(|it| (it.code(), it.signal().and_then(Signal::from_named_raw), it))
            {
                Ok((_, Some(Signal::TERM | Signal::INT), _)) => ended(Some(0), words),
                Ok((Some(code), ..)) => ended(Some(code as u8), words),
                Ok((.., status)) => ended(None, format!("it ended by {status}. {words}")),
                Err(why) => ended(None, why.to_string()),
            }
        });
    }

    fn bury(
        &self,
        me: &ActorRef<ToWarden>,
        name: &Name,
        ward: &mut Ward,
        code: Option<u8>,
        words: &str,
    ) {
        let (core, why) =
            (&self.0, clip(words.trim().trim_start_matches("error: "), LAST_WORDS_CHARS_MAX));
        ward.process = None;
        match code {
            Some(0) => core.unseat(name, Presence::Dormant, "its body has ended"),
            Some(3 | 4) => core.unseat(name, Presence::Refused, &why),
            _ => {
                tracing::warn!("{name} has died: {why}");
                let (pause, run, seat) =
                    (pause_after_death(&mut ward.deaths, Instant::now()), ward.run, name.clone());
                core.unseat(
                    name,
                    pause.map_or(Presence::Parked, |_| Presence::Dormant),
                    "its body has ended",
                );
                match pause {
                    Some(pause) => drop(me.send_after(pause, move || ToWarden::Start(seat, run))),
                    None => core.note(name, CrewEntry::Park { deaths: ward.deaths.len(), why }),
                }
            }
        }
        core.state()
            .places
            .get_mut(name)
            .into_iter()
            .for_each(|it| (it.ticket, it.is_awaited) = (None, false));
    }
}

/// `None` if it is to be parked.
fn pause_after_death(deaths: &mut Vec<Instant>, now: Instant) -> Option<Duration> {
    deaths.retain(|it| now.duration_since(*it) <= WINDOW);
    deaths.push(now);
    (deaths.len() < DEATHS_MAX).then(|| PAUSE_MAX.min(Duration::from_secs(1 << (deaths.len() - 1))))
}

fn last_words(from: impl Read) -> String {
    let lines = BufReader::new(from).lines().map_while(Result::ok);
    lines.fold(String::new(), |words, line| {
        let all = format!("{words} {line}");
        all.chars().skip(all.chars().count().saturating_sub(LAST_WORDS_CHARS_MAX)).collect()
    })
}

#[cfg(test)]
#[test]
fn three_deaths_within_five_minutes_park_a_seat_and_the_boundary_counts() {
    let start = Instant::now();
    let pauses = |seconds: [u64; 3]| {
        let mut deaths = Vec::new();
        seconds.map(|it| {
            pause_after_death(&mut deaths, start + Duration::from_secs(it)).map(|it| it.as_secs())
        })
    };
    assert_eq!(pauses([0, 100, 300]), [Some(1), Some(2), None]);
    assert_eq!(pauses([0, 100, 301]), [Some(1), Some(2), Some(2)]);
}

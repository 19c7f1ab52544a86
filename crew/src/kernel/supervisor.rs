//! The actor that starts each body, and decides what follows its death.

use std::collections::BTreeMap;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use creatura_actors::{ActorResult, Result, machine};
use creatura_board::Process;
use creatura_ledger::{Digest, Name};
use ractor::{Actor, ActorRef};
use rustix::process::{Pid, Signal, kill_process};

use super::{KernelState, POLL};
use crate::manifest::{Plan, Policy};
use crate::text::{LAST_WORDS_CHARS_MAX, clip, last_words};
use crate::{CrewEntry, Origin, Presence, live};

/// Deaths are counted over this long, and this many park a seat.
const WINDOW: Duration = Duration::from_secs(300);
const DEATHS_MAX: usize = 3;
const PAUSE_MAX: Duration = Duration::from_secs(30);
/// How long the bodies of a kernel that stops may take to end.
const PARTING_TIME_MAX: Duration = Duration::from_secs(2);
/// In which a body is given its one-time ticket.
const TICKET: &str = "CREATURA_TICKET";

pub(super) enum ToSupervisor {
    /// Unless the seat has been started since this run.
    Start(Name, u64),
    /// With its exit code, or `None` if it was killed, and its last words.
    Ended(Name, u64, Option<u8>, String),
    Restart(Name, mpsc::Sender<()>),
    /// The answer is every process that it has started and not seen end.
    Stop(mpsc::Sender<Vec<Process>>),
}

pub(super) struct BodySupervisor(pub(super) Arc<KernelState>);

pub(super) struct Supervised {
    origin: Origin,
    /// How often it has been started.
    run: u64,
    process: Option<Process>,
    deaths: Vec<Instant>,
}

pub(super) fn stop(core: &Arc<KernelState>) {
    let (answer, answered) = mpsc::channel();
    _ = core.supervisor.get().map(|it| it.cast(ToSupervisor::Stop(answer)));
    let (processes, start) = (answered.recv().unwrap_or_default(), Instant::now());
    processes.iter().for_each(|process| signal(*process, Signal::KILL));
    while processes.iter().any(|process| machine::lives(*process) == Some(true))
        && start.elapsed() < PARTING_TIME_MAX
    {
        std::thread::sleep(POLL);
    }
}

fn signal(process: Process, signal: Signal) {
    let pid = Pid::from_raw(process.pid as i32).filter(|_| machine::lives(process) == Some(true));
    pid.into_iter().for_each(|pid| _ = kill_process(pid, signal));
}

impl KernelState {
    /// Returns once its new body is seated, or has failed to be. A bad edit leaves the old one.
    pub(super) fn restart(&self, seat: &Name) -> Result<()> {
        for (origin, _) in self.setup.manifest.seats.iter().filter(|(_, plan)| plan.name == *seat) {
            let name = Policy::read(&origin.policy).and_then(|_| Plan::read(origin))?.name;
            if name != *seat {
                bail!(
                    "the files of {seat} now name it {name}; for that, run `creatura crew down` and `creatura crew up`"
                );
            }
        }
        let (done, is_done) = mpsc::channel();
        _ = self.supervisor.get().map(|it| it.cast(ToSupervisor::Restart(seat.clone(), done)));
        if is_done.recv().is_err() {
            bail!("the manifest has no seat named {seat}; `creatura crew roster` lists them");
        }
        self.seats.await_bodies(Some(seat));
        Ok(())
    }
}

impl Actor for BodySupervisor {
    type Msg = ToSupervisor;
    type State = BTreeMap<Name, Supervised>;
    type Arguments = ();

    async fn pre_start(&self, me: ActorRef<ToSupervisor>, (): ()) -> ActorResult<Self::State> {
        let mut bodies = BTreeMap::new();
        for (origin, plan) in &self.0.setup.manifest.seats {
            let body =
                Supervised { origin: origin.clone(), run: 0, process: None, deaths: Vec::new() };
            bodies.insert(plan.name.clone(), body);
            if !self.0.seats.named(Presence::Parked).contains(&plan.name) {
                me.cast(ToSupervisor::Start(plan.name.clone(), 0))?;
            }
        }
        Ok(bodies)
    }

    async fn handle(
        &self,
        me: ActorRef<ToSupervisor>,
        message: ToSupervisor,
        bodies: &mut Self::State,
    ) -> ActorResult {
        match message {
            ToSupervisor::Start(name, run) => {
                if let Some(body) = bodies.get_mut(&name).filter(|body| body.run == run) {
                    self.start(&me, &name, body);
                }
            }
            ToSupervisor::Ended(name, run, code, words) => {
                if let Some(body) = bodies.get_mut(&name).filter(|body| body.run == run) {
                    self.on_exit(&me, &name, body, code, &words);
                }
            }
            ToSupervisor::Restart(name, done) => {
                if let Some(body) = bodies.get_mut(&name) {
                    body.process.into_iter().for_each(|process| signal(process, Signal::KILL));
                    self.0.unseat(&name, Presence::Dormant, "a person restarts it");
                    body.deaths.clear();
                    self.start(&me, &name, body);
                    _ = done.send(());
                }
            }
            ToSupervisor::Stop(answer) => {
                for name in bodies.keys() {
                    self.0.unseat(name, Presence::Dormant, "its crew was stopped");
                }
                _ = answer.send(bodies.values().filter_map(|body| body.process).collect());
                me.stop(None);
            }
        }
        Ok(())
    }
}

impl BodySupervisor {
    fn start(&self, me: &ActorRef<ToSupervisor>, name: &Name, body: &mut Supervised) {
        let (core, ticket, origin) = (&self.0, Digest(machine::random()), body.origin.clone());
        core.seats.expect(name, Some(ticket));
        body.run += 1;
        let (me, seat, run) = (me.clone(), name.clone(), body.run);
        let ended = move |code, words| _ = me.cast(ToSupervisor::Ended(seat, run, code, words));
        if core.setup.in_process {
            return core.spawn(move |core| {
                match catch_unwind(AssertUnwindSafe(|| live(&core.home, &origin, Some(ticket)))) {
                    Ok(Ok(())) => ended(Some(0), String::new()),
                    Ok(Err(parting)) => ended(Some(parting.code), parting.why.to_string()),
                    Err(_) => ended(None, "it panicked".into()),
                }
            });
        }
        let mut command = Command::new(&core.setup.program);
        command.arg("--home").arg(core.home.path()).args(["crew", "body"]);
        command.arg("--template").arg(&origin.template).arg("--policy").arg(&origin.policy);
        origin.binding.iter().for_each(|path| _ = command.arg("--binding").arg(path));
        command.env(TICKET, ticket.to_string());
        // Only the gateway needs a mind's key.
        let plan = core.seats.plans().into_iter().find(|plan| plan.name == *name);
        let placement = plan.and_then(|plan| plan.placement.clone()).unwrap_or_default();
        let keys = core.storage.key_variables().unwrap_or_default();
        for key in keys.iter().filter(|key| !placement.secrets_with.contains(key)) {
            command.env_remove(key);
        }
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        // Ctrl-C is for the kernel alone.
        let mut child = match command.process_group(0).spawn() {
            Ok(child) => child,
            Err(why) => return ended(None, format!("it can't be started: {why}")),
        };
        body.process = machine::process(child.id());
        core.spawn(move |_| {
            let words = child.stderr.take().map(last_words).unwrap_or_default();
            let signal = |status: ExitStatus| status.signal().and_then(Signal::from_named_raw);
            match child.wait().map(|status| (status.code(), signal(status), status)) {
                Ok((_, Some(Signal::TERM | Signal::INT), _)) => ended(Some(0), words),
                Ok((Some(code), ..)) => ended(Some(code as u8), words),
                Ok((.., status)) => ended(None, format!("it ended by {status}. {words}")),
                Err(why) => ended(None, why.to_string()),
            }
        });
    }

    fn on_exit(
        &self,
        me: &ActorRef<ToSupervisor>,
        name: &Name,
        body: &mut Supervised,
        code: Option<u8>,
        words: &str,
    ) {
        let core = &self.0;
        let why = clip(words.trim().trim_start_matches("error: "), LAST_WORDS_CHARS_MAX);
        body.process = None;
        match code {
            Some(0) => core.unseat(name, Presence::Dormant, "its body has ended"),
            Some(3 | 4) => core.unseat(name, Presence::Refused, &why),
            _ => {
                tracing::warn!("{name} has died: {why}");
                if let Some(pause) = pause_after_death(&mut body.deaths, Instant::now()) {
                    core.unseat(name, Presence::Dormant, "its body has ended");
                    let start = ToSupervisor::Start(name.clone(), body.run);
                    drop(me.send_after(pause, move || start));
                } else {
                    core.unseat(name, Presence::Parked, "its body has ended");
                    core.note(name, CrewEntry::Park { deaths: body.deaths.len(), why });
                }
            }
        }
        core.seats.expect(name, None);
    }
}

/// `None` if it is to be parked.
fn pause_after_death(deaths: &mut Vec<Instant>, now: Instant) -> Option<Duration> {
    deaths.retain(|time| now.duration_since(*time) <= WINDOW);
    deaths.push(now);
    (deaths.len() < DEATHS_MAX).then(|| PAUSE_MAX.min(Duration::from_secs(1 << (deaths.len() - 1))))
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

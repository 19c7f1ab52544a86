//! The command that runs under a claim. It gets this process's signals, and never outlives it.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// How long a command that has lost its claim gets between `TERM` and `KILL`.
const GRACE: Duration = Duration::from_secs(5);
/// Reads whom to guard, and kills them if its input then closes with no second line.
const WATCHDOG: &str = r#"read -r whom && ! read -r _ && kill -s KILL -- "$whom""#;

enum Event {
    /// With whether a process sent it, and not the terminal.
    Signal(i32, bool),
    Exited(std::io::Result<ExitStatus>),
    Lost,
}

/// How a command ended.
pub(crate) enum End {
    Exited(ExitStatus),
    /// Its claim was lost.
    Stopped,
    Unstarted(std::io::Error),
}

/// Tells a running command's supervisor that the claim is lost.
pub(crate) struct Alarm(Sender<Event>);

impl Alarm {
    pub(crate) fn raise(&self) {
        _ = self.0.send(Event::Lost);
    }
}

/// Once this exists, signals no longer end this process by themselves.
pub(crate) struct Supervisor {
    sender: Sender<Event>,
    events: Receiver<Event>,
    /// The signal that asked this process to end.
    interrupted: Option<i32>,
    /// Whether that was Ctrl-C.
    by_key: bool,
}

impl Supervisor {
    pub(crate) fn new() -> Result<Self> {
        // Under `nohup` a hang-up must stay ignored. A shell inherits that, and so can tell.
        let probe = shell("kill -s HUP $$").status().context("can't run /bin/sh")?;
        let hang_up = (!probe.success()).then_some(SIGHUP);
        let caught = [SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2].into_iter().chain(hang_up);
        let mut signals = SignalsInfo::<WithOrigin>::new(caught)?;
        let (sender, events) = mpsc::channel();
        let heard = sender.clone();
        std::thread::spawn(move || {
            let is_sent = |it: Option<signal_hook::low_level::siginfo::Process>| {
                it.is_some_and(|it| it.pid != 0)
            };
            signals
                .forever()
                .try_for_each(|it| heard.send(Event::Signal(it.signal, is_sent(it.process))))
        });
        Ok(Self { sender, events, interrupted: None, by_key: false })
    }

    pub(crate) fn alarm(&self) -> Alarm {
        Alarm(self.sender.clone())
    }

    /// Waits between commands. Gives the signal that asks this process to end, if one has come.
    pub(crate) fn pause(&mut self, span: Duration) -> Option<i32> {
        let end = Instant::now() + span;
        while self.interrupted.is_none() {
            let event =
                self.events.recv_timeout(end.saturating_duration_since(Instant::now())).ok()?;
            if let Event::Signal(signal, is_sent) = event {
                self.note(signal, is_sent);
            }
        }
        self.interrupted
    }

    pub(crate) fn run(&mut self, mut command: Command) -> Result<End> {
        let mut watchdog = shell(WATCHDOG).stdin(Stdio::piped()).process_group(0).spawn()?;
        let mut leash = watchdog.stdin.take().context("the watchdog has no input")?;
        // At a terminal, job control works only for the group that the shell made.
        let shares_group = std::fs::File::open("/dev/tty").is_ok();
        if !shares_group {
            command.process_group(0);
        }
        let end = match command.spawn() {
            Ok(mut child) => {
                let job = Job { pid: Pid::from_child(&child), shares_group };
                _ = writeln!(leash, "{}{}", if shares_group { "" } else { "-" }, child.id());
                let exits = self.sender.clone();
                std::thread::spawn(move || exits.send(Event::Exited(child.wait())));
                let end = self.follow(&job)?;
                _ = writeln!(leash);
                end
            }
            Err(error) => End::Unstarted(error),
        };
        drop(leash);
        _ = watchdog.wait();
        Ok(end)
    }

    fn follow(&mut self, job: &Job) -> Result<End> {
        loop {
            match self.events.recv()? {
                Event::Exited(status) => return Ok(End::Exited(status?)),
                Event::Lost => {
                    self.stop(job);
                    return Ok(End::Stopped);
                }
                Event::Signal(signal, is_sent) => {
                    self.note(signal, is_sent);
                    // A key at the terminal has reached the whole group already.
                    if is_sent || !job.shares_group || signal == SIGHUP {
                        Signal::from_named_raw(signal).into_iter().for_each(|it| job.signal(it));
                    }
                }
            }
        }
    }

    fn stop(&mut self, job: &Job) {
        let strays = if job.shares_group { descendants(job.pid) } else { Vec::new() };
        let signal_all = |signal| {
            job.signal(signal);
            strays.iter().for_each(|pid| _ = kill_process(*pid, signal));
        };
        signal_all(Signal::TERM);
        let mut end = Instant::now() + GRACE;
        loop {
            match self.events.recv_timeout(end.saturating_duration_since(Instant::now())) {
                Ok(Event::Exited(_)) => return signal_all(Signal::KILL),
                Ok(Event::Signal(signal, is_sent)) => self.note(signal, is_sent),
                Ok(Event::Lost) => {}
                Err(_) => {
                    signal_all(Signal::KILL);
                    end += GRACE;
                }
            }
        }
    }

    /// A shell ends its own loop or script only if its child dies of the Ctrl-C too.
    pub(crate) fn finish(self, code: u8) {
        if self.by_key && i32::from(code) == 128 + SIGINT {
            _ = signal_hook::low_level::emulate_default_handler(SIGINT);
        }
    }

    fn note(&mut self, signal: i32, is_sent: bool) {
        self.by_key |= signal == SIGINT && !is_sent;
        if ![SIGUSR1, SIGUSR2].contains(&signal) {
            self.interrupted = Some(signal);
        }
    }
}

struct Job {
    pid: Pid,
    shares_group: bool,
}

impl Job {
    fn signal(&self, signal: Signal) {
        let kill = if self.shares_group { kill_process } else { kill_process_group };
        // One that is stopped would not act on it.
        _ = kill(self.pid, signal).and_then(|()| kill(self.pid, Signal::CONT));
    }
}

fn shell(script: &str) -> Command {
    let mut shell = process::Command::new("/bin/sh");
    shell.args(["-c", script]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    shell
}

fn descendants(of: Pid) -> Vec<Pid> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let wanted = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let (of, all) = (sysinfo::Pid::from_u32(of.as_raw_pid() as u32), system.processes());
    let parent = |pid: &sysinfo::Pid| all.get(pid)?.parent();
    let is_below = |pid: &&sysinfo::Pid| {
        std::iter::successors(parent(pid), parent).take(all.len()).any(|it| it == of)
    };
    all.keys().filter(is_below).filter_map(|pid| Pid::from_raw(pid.as_u32() as i32)).collect()
}

//! Running a command under a claim, once or for one task after another.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use creatura_board::{Certainty, ClaimView, Closing, Denial, Tenure};
use pollster::FutureExt;

use super::{ClaimRequest, Client, Closed, Grant, HeldClaim, Lent, Signals};
use crate::claiming::Stop;
use crate::guard::{Afterwards, End, Guard};
use crate::{Error, Result, files, machine};

/// After a failure a worker holds back, so that a healthy one gets the next attempt.
const FAILURE_PAUSE: Duration = Duration::from_secs(1);
/// Names the file in which a command finds its task.
pub const TASK_VARIABLE: &str = "CREATURA_TASK";
/// As timeout(1) has it.
const TIMED_OUT: u8 = 124;

/// What is to run.
#[derive(Clone, Debug)]
pub struct Job {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// It is stopped after this long.
    pub timeout: Option<Duration>,
    /// Whether to go on to the next task afterwards.
    pub repeats: bool,
    /// Makes the file in which a command finds the task that was taken for it.
    pub describe: fn(&Grant) -> String,
}

/// What a worker's user may want to hear as it happens.
pub enum Notice<'a> {
    /// It waits, for this new reason.
    Waiting(&'a Denial),
    /// Its vessel has failed it, for this new reason. It tries again.
    Failing(&'a Error),
    /// It has the work, and starts the command next.
    Granted(&'a Grant),
}

/// One turn at work that was granted.
pub struct Attempt {
    /// The claim.
    pub held: HeldClaim,
    /// How the command ended.
    pub ending: Ending,
    /// How the claim then did. After an error, its lease ends it.
    pub closed: Result<Closed>,
}

/// How a command ended.
#[derive(Debug)]
pub enum Ending {
    /// With this exit status.
    Exited(u8),
    /// By this signal.
    Killed(i32),
    /// This process got that signal first, so the command never started.
    Interrupted(i32),
    /// It could not be started.
    Unstarted(io::Error),
    /// It was stopped. With no reason, its guard was killed.
    Stopped(Option<Stop>),
}

impl Ending {
    /// The code that a shell would give. `None` if it was stopped for its claim's sake.
    pub fn code(&self) -> Option<u8> {
        match self {
            Self::Exited(code) => Some(*code),
            Self::Killed(signal) | Self::Interrupted(signal) => Some(128 + *signal as u8),
            Self::Unstarted(why) => Some(if why.kind() == ErrorKind::NotFound { 127 } else { 126 }),
            Self::Stopped(stop) => (*stop == Some(Stop::TimedOut)).then_some(TIMED_OUT),
        }
    }

    /// How the claim ends after it.
    pub fn closing(&self) -> Closing {
        let code = self.code().unwrap_or_default();
        Closing::Handoff(match self {
            Self::Exited(0) => return Closing::Release("exit status 0".into()),
            Self::Exited(_) => format!("exit status {code}"),
            Self::Killed(signal) => format!("killed by signal {signal}"),
            Self::Interrupted(_) => return Closing::Leave("it was interrupted".into()),
            Self::Unstarted(_) => {
                return Closing::Leave(format!("its command did not start (exit status {code})"));
            }
            Self::Stopped(stop) => stop.as_ref().unwrap_or(&Stop::Ended).reason(),
        })
    }
}

impl Attempt {
    /// Why the claim was no longer its own at the end, if it was not.
    pub fn loss(&self) -> Option<&Denial> {
        let Ok(Closed { tenure: Tenure::Lost(denial), .. }) = &self.closed else { return None };
        Some(denial)
    }

    /// As [`Ending::code`], and `None` also if the claim was lost.
    pub fn code(&self) -> Option<u8> {
        self.ending.code().filter(|_| self.loss().is_none())
    }
}

/// Runs a [`Job`] under claims. Its calls block, it takes over this process's signals, and the
/// program must be one that can serve as a [`crate::guard`].
pub struct Worker {
    client: Client,
    request: ClaimRequest,
    job: Job,
    /// What has asked this process to end.
    pub signals: Signals,
    /// At a terminal, job control works only for the group that the shell made.
    shares_group: bool,
    /// That of the last command, if it has stayed. Starting one takes longer than a short job.
    idle_guard: Option<Guard>,
}

impl Client {
    /// A worker that asks for `request`, each time in a session of its own.
    pub fn worker(&self, mut request: ClaimRequest, job: Job) -> Result<Worker> {
        request.waits_for_witnesses |= job.repeats;
        let signals = Signals::new().map_err(Error::other)?;
        let shares_group = std::fs::File::open("/dev/tty").is_ok();
        let client = self.in_this_process();
        Ok(Worker {
            client,
            request: request.kept(true),
            job,
            signals,
            shares_group,
            idle_guard: None,
        })
    }
}

impl Worker {
    /// Claims, runs the command, and releases the work if that succeeds or else hands it off.
    pub fn work(&mut self, mut notify: impl FnMut(Notice<'_>)) -> Result<Result<Attempt, Denial>> {
        self.client.session = Some(machine::fresh_session());
        // It gets ready while the witnesses are asked.
        let unguarded = |why| Error::other(format!("can't start the command's guard: {why}"));
        let mut guard =
            self.idle_guard.take().map_or_else(|| self.guard(), Ok).map_err(unguarded)?;
        let answer = self.insist(&mut notify, |worker, notify| {
            let on_wait = |denial: &Denial| notify(Notice::Waiting(denial));
            worker.client.ask(&worker.request, Some(&mut worker.signals), on_wait).block_on()
        })?;
        let grant = match answer {
            Ok(grant) => grant,
            Err(denial) => return Ok(Err(denial)),
        };
        notify(Notice::Granted(&grant));
        let held = self.client.hold(grant, self.job.timeout, self.request.agent);
        let ending = match self.signals.pause(Duration::ZERO) {
            Some(signal) => Ending::Interrupted(signal),
            None => self.supervise(&mut guard, &held),
        };
        let closed = self.insist(&mut notify, |_, _| held.close(ending.closing()).block_on());
        self.idle_guard = Some(guard).filter(Guard::is_idle);
        Ok(Ok(Attempt { held, ending, closed }))
    }

    /// A worker that repeats outlasts its node's crashes, hangs and upgrades, and a full disk.
    fn insist<T, N: FnMut(Notice<'_>)>(
        &mut self,
        notify: &mut N,
        step: impl Fn(&mut Self, &mut N) -> Result<T>,
    ) -> Result<T> {
        let mut said = String::new();
        loop {
            let error = match step(self, notify) {
                Err(error) if self.job.repeats => error,
                outcome => return outcome,
            };
            let needs_person =
                matches!(error.kind(), crate::ErrorKind::NoFleet | crate::ErrorKind::Damaged);
            if needs_person || self.request.agent.is_some_and(machine::has_ended) {
                return Err(error);
            } else if std::mem::replace(&mut said, error.to_string()) != said {
                notify(Notice::Failing(&error));
            }
            if self.signals.pause(FAILURE_PAUSE).is_some() {
                return Err(error);
            }
        }
    }

    /// Whether a worker that repeats is to go on after `attempt`. It first pauses after a failure.
    pub fn goes_on(&mut self, attempt: &Attempt) -> bool {
        let pause = match (&attempt.ending, attempt.code()) {
            (_, None) if self.request.agent.is_some_and(machine::has_ended) => return false,
            (_, None | Some(0)) => Duration::ZERO,
            (Ending::Interrupted(_) | Ending::Unstarted(_), _) => return false,
            _ => FAILURE_PAUSE,
        };
        self.job.repeats && self.signals.pause(pause).is_none()
    }

    fn guard(&self) -> io::Result<Guard> {
        let mut command = Command::new(&self.job.command[0]);
        command.args(&self.job.command[1..]);
        command.envs(self.client.home().map(|home| ("CREATURA_HOME", home.path())));
        let outputs = [Stdio::inherit(), Stdio::inherit()];
        let mut guard =
            Guard::new(&command, outputs, &self.client.guard_lock(), self.shares_group)?;
        guard.afterwards = if self.job.repeats { Afterwards::Stays } else { Afterwards::Ends };
        Ok(guard)
    }

    /// `None` if the claim is on no task.
    fn write_task(&self, held: &HeldClaim) -> io::Result<Option<Lent>> {
        let home = self.client.home().filter(|_| held.claim().offer.is_some());
        let Some((home, worker)) = home.zip(self.client.process) else { return Ok(None) };
        let path = home.task_file(worker);
        path.parent().map_or(Ok(()), files::make_folder).map_err(io::Error::other)?;
        held.lend(path, self.job.describe).map(Some)
    }

    fn supervise(&mut self, guard: &mut Guard, held: &HeldClaim) -> Ending {
        let (file, mut variables) = match self.write_task(held) {
            Ok(file) => (file, variables(held.claim())),
            Err(why) => {
                return Ending::Unstarted(io::Error::other(format!(
                    "its task can't be written: {why}"
                )));
            }
        };
        variables.extend(
            file.iter()
                .map(|it| (TASK_VARIABLE.to_owned(), it.path().to_string_lossy().into_owned())),
        );
        let started = held.guard(|deadline| {
            // It may have been killed during a long wait for work.
            if guard.has_ended() {
                *guard = self.guard()?;
            }
            guard.start(io::stdin().as_fd(), variables, deadline)
        });
        match started.map(|handle| self.signals.follow(guard, &handle, self.shares_group)) {
            Ok(End::Exited(status)) => match status.code() {
                Some(code) => Ending::Exited(code as u8),
                None => Ending::Killed(status.signal().unwrap_or_default()),
            },
            Ok(End::Stopped) => Ending::Stopped(held.stop()),
            Err(why) => Ending::Unstarted(why),
        }
    }
}

/// What a command under that claim finds in its environment.
pub fn variables(own: &ClaimView) -> Vec<(String, String)> {
    let text = |text: Option<&str>| text.unwrap_or_default().replace('\0', "\u{fffd}");
    let variables = [
        ("CREATURA_KEY", text(Some(own.work.key.as_str()))),
        ("CREATURA_REPO", text(own.work.repo.as_ref().map(|repo| repo.as_str()))),
        ("CREATURA_GOAL", text(own.goal.as_deref())),
        ("CREATURA_GENERATION", own.generation.to_string()),
        ("CREATURA_CONFIRMED", u8::from(own.certainty == Certainty::Confirmed).to_string()),
        ("CREATURA_CLAIM", own.claim.place.id.to_string()),
        ("CREATURA_CELL", own.holder.name.to_string()),
        ("CREATURA_SESSION", text(own.session.as_ref().map(|session| session.as_str()))),
    ];
    variables.map(|(name, value)| (name.to_owned(), value)).into()
}

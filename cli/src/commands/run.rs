//! `cell run` and `cell take`: a command under a claim.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context as _, Result};
use creatura_actors::creatura::Post;
use creatura_actors::guard::{End, Guard};
use creatura_actors::{Stop, this_process};
use creatura_ledger::{Closing, Footing, LEASE_WATCHED, Standing, Tenure};
use serde_json::json;

use super::claim::{self, Request, granted_json, has_ended};
use super::work::Writer;
use crate::args::{Asking, Taking};
use crate::child::Supervisor;
use crate::output::{complain, note};
use crate::{Context, Outcome, words};

/// After a failure a worker holds back, so that a healthy one gets the next attempt.
const FAILURE_PAUSE: Duration = Duration::from_secs(1);
/// As timeout(1) has it.
const TIMED_OUT: u8 = 124;

/// What is to run, and how its end is reported.
pub(crate) struct Job {
    pub(crate) command: Vec<OsString>,
    pub(crate) conflict_exit: u8,
    pub(crate) timeout: Option<Duration>,
}

pub(crate) fn run(
    cx: &mut Context,
    writer: &Writer,
    mut asking: Asking,
    job: Job,
) -> Result<Outcome> {
    asking.holding.lease.get_or_insert(LEASE_WATCHED);
    let mut worker = Worker::new(Request::for_key(cx, writer, asking)?, job)?;
    let outcome = worker.work(cx)?.outcome(worker.job.conflict_exit);
    worker.supervisor.finish(outcome.code());
    Ok(outcome)
}

pub(crate) fn take(cx: &mut Context, writer: &Writer, taking: Taking) -> Result<Outcome> {
    let Taking { key, repeat, until_empty, mut holding, conflict_exit, timeout, command } = taking;
    if command.is_empty() {
        let request = Request::for_offer(cx, writer, key, holding)?;
        let outcome = claim::once(cx, &request)?;
        return Ok(if outcome == Outcome::NotYours {
            Outcome::Code(conflict_exit)
        } else {
            outcome
        });
    }
    holding.lease.get_or_insert(LEASE_WATCHED);
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    // A worker with a typo would use up an attempt of each offer.
    if let Err(error) = which::which_in(&command[0], Some(path), ".") {
        complain(&format!("can't run {}: {error}", command[0].display()));
        return Ok(Outcome::Code(127));
    }
    holding.wait |= repeat && !until_empty;
    let mut request = Request::for_offer(cx, writer, key, holding)?;
    request.outlasts_witnesses |= repeat;
    let mut worker = Worker::new(request, Job { command, conflict_exit, timeout })?;
    let outcome = loop {
        let pause = match worker.work(cx)? {
            Shift::Lost if worker.request.agent.is_some_and(has_ended) => {
                break Outcome::Code(conflict_exit);
            }
            Shift::Ran(0) | Shift::Lost if repeat => Duration::ZERO,
            Shift::Ran(_) if repeat => FAILURE_PAUSE,
            Shift::Refused if repeat => break Outcome::Done,
            shift => break shift.outcome(conflict_exit),
        };
        if let Some(signal) = worker.supervisor.pause(pause) {
            break Outcome::Code(by_signal(signal));
        }
    };
    worker.supervisor.finish(outcome.code());
    Ok(outcome)
}

pub(super) fn by_signal(signal: i32) -> u8 {
    128 + signal as u8
}

/// How one turn at the work ended.
enum Shift {
    Refused,
    Unwitnessed,
    Lost,
    /// With this code, as a shell would give it.
    Ran(u8),
    /// The command did not start, and no other would.
    Unstarted(u8),
}

impl Shift {
    fn outcome(&self, conflict_exit: u8) -> Outcome {
        Outcome::Code(match self {
            Self::Refused | Self::Lost => conflict_exit,
            Self::Unwitnessed => Outcome::Unwitnessed.code(),
            Self::Ran(code) | Self::Unstarted(code) => *code,
        })
    }
}

struct Worker {
    request: Request,
    job: Job,
    supervisor: Supervisor,
    /// At a terminal, job control works only for the group that the shell made.
    shares_group: bool,
}

impl Worker {
    fn new(mut request: Request, job: Job) -> Result<Self> {
        request.guard();
        let shares_group = std::fs::File::open("/dev/tty").is_ok();
        Ok(Self { request, job, supervisor: Supervisor::new()?, shares_group })
    }

    fn work(&mut self, cx: &mut Context) -> Result<Shift> {
        self.request.call.session = Some(creatura_actors::fresh_session());
        // It gets ready while the witnesses are asked.
        let mut guard = self.guard(cx).context("can't start the command's guard")?;
        let claimed = self.request.ask(cx, |span| self.supervisor.pause(span).is_none())?;
        let interrupted = self.supervisor.pause(Duration::ZERO);
        let own = match (&claimed.outcome, interrupted) {
            (Ok(own), _) => own,
            (Err(_), Some(signal)) => return Ok(Shift::Unstarted(by_signal(signal))),
            (Err(denial), None) => {
                let is_short = self.request.refuse(cx, denial)? == Outcome::Unwitnessed;
                return Ok(if is_short { Shift::Unwitnessed } else { Shift::Refused });
            }
        };
        let post = self.request.hold(cx, own, &claimed, self.job.timeout);
        let (mut shift, how, mut error) = match interrupted {
            Some(signal) => {
                (Shift::Unstarted(by_signal(signal)), "it was interrupted".to_owned(), None)
            }
            None => self.supervise(cx, &mut guard, &post)?,
        };
        let closing =
            if matches!(shift, Shift::Ran(0)) { Closing::Release } else { Closing::Handoff };
        match close(cx, &post, closing(how)) {
            Ok(Tenure::Lost(lost)) => {
                let lost = words::denial(&lost);
                if error.as_ref() != Some(&lost) {
                    note(&lost);
                }
                (shift, error) = (Shift::Lost, Some(lost));
            }
            // Its lease ends it.
            Err(why) if error.is_some() => note(&format!("{why:#}")),
            closed => _ = closed?,
        }
        let mut json = granted_json(own, &claimed.briefing);
        if let Some(error) = error {
            (json["held"], json["error"]) = (json!(false), json!(error));
        }
        json["exit"] = json!(shift.outcome(self.job.conflict_exit).code());
        cx.out.result(&json, Vec::new);
        cx.out.flush();
        Ok(shift)
    }

    fn guard(&self, cx: &Context) -> io::Result<Guard> {
        let mut command = Command::new(&self.job.command[0]);
        command.args(&self.job.command[1..]).env("CREATURA_HOME", cx.home.path());
        let (outputs, lock) =
            ([Stdio::inherit(), Stdio::inherit()], cx.home.guard_lock(this_process()));
        Guard::new(&command, outputs, &lock, self.shares_group)
    }

    /// Runs the command. Gives how that ended, the words for the ledger, and why it was stopped.
    fn supervise(
        &mut self,
        cx: &Context,
        guard: &mut Guard,
        post: &Post,
    ) -> Result<(Shift, String, Option<String>)> {
        let variables = variables(post.standing());
        let leash =
            match post.guard(|deadline| guard.start(io::stdin().as_fd(), variables, deadline)) {
                Ok(leash) => leash,
                Err(error) => {
                    complain(&format!("can't run {}: {error}", self.job.command[0].display()));
                    let code = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
                    let how = format!("its command did not start (exit status {code})");
                    return Ok((Shift::Unstarted(code), how, None));
                }
            };
        Ok(match self.supervisor.follow(guard, &leash, self.shares_group)? {
            End::Exited(status) => match (status.code(), status.signal().unwrap_or_default()) {
                (Some(code), _) => (Shift::Ran(code as u8), format!("exit status {code}"), None),
                (None, signal) => {
                    (Shift::Ran(by_signal(signal)), format!("killed by signal {signal}"), None)
                }
            },
            End::Stopped => {
                // With no reason of this process's own, its guard was killed.
                let stop = post.stop();
                let why = stop.as_ref().map_or("its guard was killed".to_owned(), |it| {
                    claim::explain_stop(cx, post, it)
                });
                let stop = stop.unwrap_or(Stop::Ended);
                note(&format!("Stopped the command: {why}"));
                let shift =
                    if stop == Stop::TimedOut { Shift::Ran(TIMED_OUT) } else { Shift::Lost };
                (shift, stop.reason(), Some(why))
            }
        })
    }
}

/// Ends the claim, and tells a majority.
fn close(cx: &Context, post: &Post, closing: Closing) -> Result<Tenure> {
    let tenure = post.close(closing).context("the command has ended, but that is not recorded")?;
    if post.tell()?.shortfall.is_some() {
        let (key, sync) = (&post.standing().work.key, cx.command("cell sync"));
        note(&format!("The witnesses have not heard how {key} ended; `{sync}` tells them."));
    }
    Ok(tenure)
}

fn variables(own: &Standing) -> Vec<(String, String)> {
    let text = |it: Option<&str>| it.unwrap_or_default().replace('\0', "\u{fffd}");
    let variables = [
        ("CREATURA_KEY", text(Some(own.work.key.as_str()))),
        ("CREATURA_REPO", text(own.work.repo.as_ref().map(|it| it.as_str()))),
        ("CREATURA_GOAL", text(own.goal.as_deref())),
        ("CREATURA_GENERATION", own.generation.to_string()),
        ("CREATURA_CONFIRMED", u8::from(own.footing == Footing::Confirmed).to_string()),
        ("CREATURA_CLAIM", own.claim.place.id.to_string()),
        ("CREATURA_CELL", own.holder.name.to_string()),
        ("CREATURA_SESSION", text(own.session.as_ref().map(|it| it.as_str()))),
    ];
    variables.map(|(name, value)| (name.to_owned(), value)).into()
}

//! `cell run` and `cell take`: a command under a claim.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context as _, Result};
use creatura_actors::Error;
use creatura_actors::api::Claimed;
use creatura_actors::creatura::{Closing, Post};
use creatura_ledger::{Denial, Footing, LEASE_WATCHED, Process, Standing, Tenure};
use serde_json::json;

use super::claim::{self, Request, briefing_lines, caution, granted_json, has_ended};
use super::sync;
use super::work::Writer;
use crate::args::{Asking, Taking};
use crate::child::{Alarm, End, Supervisor};
use crate::output::{complain, note};
use crate::{Context, Outcome, words};

/// After a failure a worker holds back, so that a healthy one gets the next attempt.
const FAILURE_PAUSE: Duration = Duration::from_secs(1);

pub(crate) fn run(
    cx: &mut Context,
    writer: &Writer,
    mut asking: Asking,
    conflict_exit: u8,
    command: &[OsString],
) -> Result<Outcome> {
    asking.holding.lease.get_or_insert(LEASE_WATCHED);
    let request = Request::for_key(cx, writer, asking)?;
    let mut worker = Worker { request, command, conflict_exit, supervisor: Supervisor::new()? };
    let outcome = worker.work(cx)?.outcome(conflict_exit);
    worker.supervisor.finish(outcome.code());
    Ok(outcome)
}

pub(crate) fn take(cx: &mut Context, writer: &Writer, taking: Taking) -> Result<Outcome> {
    let Taking { key, repeat, until_empty, mut holding, conflict_exit, command } = taking;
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
    let request = Request::for_offer(cx, writer, key, holding)?;
    let mut worker =
        Worker { request, command: &command, conflict_exit, supervisor: Supervisor::new()? };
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
            Self::Ran(code) | Self::Unstarted(code) => *code,
        })
    }
}

struct Worker<'a> {
    request: Request,
    command: &'a [OsString],
    conflict_exit: u8,
    supervisor: Supervisor,
}

impl Worker<'_> {
    fn work(&mut self, cx: &mut Context) -> Result<Shift> {
        self.request.call.session = Some(creatura_actors::fresh_session());
        // The claim must last as long as the command, so it is this process that the node watches.
        self.request.call.process = creatura_actors::process(std::process::id());
        let claimed = self.request.ask(cx, |span| self.supervisor.pause(span).is_none())?;
        let interrupted = self.supervisor.pause(Duration::ZERO);
        let own = match (&claimed.outcome, interrupted) {
            (Ok(own), _) => own,
            (Err(_), Some(signal)) => return Ok(Shift::Unstarted(by_signal(signal))),
            (Err(denial), None) => return self.request.refuse(cx, denial).map(|_| Shift::Refused),
        };
        // Standard output is the command's.
        caution(own, &claimed);
        briefing_lines(&claimed.briefing).iter().for_each(|line| note(line));
        let (mut shift, how) = match interrupted {
            Some(signal) => (Shift::Unstarted(by_signal(signal)), "it was interrupted".to_owned()),
            None => self.supervise(cx, own, &claimed)?,
        };
        let lost = self.close(cx, own, &claimed, &shift, how)?;
        let mut json = granted_json(own, &claimed.briefing);
        if let Some(lost) = lost.as_ref().map(words::denial) {
            note(&lost);
            (shift, json["held"], json["error"]) = (Shift::Lost, json!(false), json!(lost));
        }
        json["exit"] = json!(shift.outcome(self.conflict_exit).code());
        cx.out.result(&json, Vec::new);
        cx.out.flush();
        Ok(shift)
    }

    /// Runs the command while it keeps the claim, and says how that ended.
    fn supervise(
        &mut self,
        cx: &Context,
        own: &Standing,
        claimed: &Claimed,
    ) -> Result<(Shift, String)> {
        let (command, alarm, agent) =
            (self.command(cx, own), self.supervisor.alarm(), self.request.agent);
        let post = post(cx, own, claimed);
        let end = std::thread::scope(|scope| {
            let (_running, ended) = mpsc::channel();
            scope.spawn(move || keep(&post, own, agent, &alarm, &ended));
            self.supervisor.run(command)
        })?;
        Ok(match end {
            End::Exited(status) => match (status.code(), status.signal().unwrap_or_default()) {
                (Some(code), _) => (Shift::Ran(code as u8), format!("exit status {code}")),
                (None, signal) => {
                    (Shift::Ran(by_signal(signal)), format!("killed by signal {signal}"))
                }
            },
            End::Stopped => {
                note("Stopped the command.");
                (Shift::Lost, "its command was stopped".to_owned())
            }
            End::Unstarted(error) => {
                complain(&format!("can't run {}: {error}", self.command[0].display()));
                let code = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
                (Shift::Unstarted(code), format!("its command did not start (exit status {code})"))
            }
        })
    }

    /// Releases the work or hands it off, unless the command did. Gives the loss, if it was lost.
    fn close(
        &self,
        cx: &Context,
        own: &Standing,
        claimed: &Claimed,
        shift: &Shift,
        how: String,
    ) -> Result<Option<Denial>> {
        let closing =
            if matches!(shift, Shift::Ran(0)) { Closing::Release } else { Closing::Handoff };
        let tenure = post(cx, own, claimed).close(closing(how));
        let tenure = tenure.context("the command has ended, but that is not recorded")?;
        if !is_alone(own, claimed) && sync::tell(&cx.home)?.is_empty() {
            let sync = cx.command("cell sync");
            note(&format!(
                "No other machine has heard how {} ended; `{sync}` tells them.",
                own.work.key
            ));
        }
        Ok(if let Tenure::Lost(lost) = tenure { Some(lost) } else { None })
    }

    fn command(&self, cx: &Context, own: &Standing) -> Command {
        let mut command = Command::new(&self.command[0]);
        let text = |it: Option<&str>| it.unwrap_or_default().replace('\0', "\u{fffd}");
        command.args(&self.command[1..]).env("CREATURA_HOME", cx.home.path()).envs([
            ("CREATURA_KEY", text(Some(own.work.key.as_str()))),
            ("CREATURA_REPO", text(own.work.repo.as_ref().map(|it| it.as_str()))),
            ("CREATURA_GOAL", text(own.goal.as_deref())),
            ("CREATURA_GENERATION", own.generation.to_string()),
            ("CREATURA_CONFIRMED", u8::from(own.footing == Footing::Confirmed).to_string()),
            ("CREATURA_CLAIM", own.claim.place.id.to_string()),
            ("CREATURA_CELL", own.holder.name.to_string()),
            ("CREATURA_SESSION", text(own.session.as_ref().map(|it| it.as_str()))),
        ]);
        command
    }
}

/// Only in a fleet of one is a claim confirmed with nobody having answered.
fn is_alone(own: &Standing, claimed: &Claimed) -> bool {
    own.footing == Footing::Confirmed && claimed.witnesses.is_empty() && own.witness().is_none()
}

pub(super) fn post(cx: &Context, own: &Standing, claimed: &Claimed) -> Post {
    let (home, is_alone) = (cx.home.clone(), is_alone(own, claimed));
    Post::new(home.clone(), own.clone(), move || match is_alone {
        true => Ok(()),
        false => sync::tell(&home).map(drop).map_err(|why| Error::other(format!("{why:#}"))),
    })
}

/// Keeps the claim, and raises the alarm if it is lost or `agent` ends.
fn keep(post: &Post, own: &Standing, agent: Option<Process>, alarm: &Alarm, ended: &Receiver<()>) {
    let mut failing = false;
    while ended.recv_timeout(post.pace()) == Err(RecvTimeoutError::Timeout) {
        if let Some(gone) = agent.filter(|it| has_ended(*it)) {
            note(&format!("Process {} has ended.", gone.pid));
            return alarm.raise();
        }
        match post.keep() {
            Ok(Tenure::Holds) => failing = false,
            Ok(Tenure::Lost(_)) => return alarm.raise(),
            Ok(_) => return,
            Err(_) if std::mem::replace(&mut failing, true) => {}
            Err(error) => {
                note(&format!("Can't keep {} alive, and will try again: {error:#}", own.work.key))
            }
        }
    }
}

//! `cell claim`, `take` and `run`.

use std::time::{Duration, Instant};

use anyhow::Result;
use creatura_actors::client::{Attempt, ClaimRequest, Ending, Job, Notice};
use creatura_actors::scope::Scope;
use creatura_board::tasks::Wish;
use creatura_board::{Certainty, Closing};
use creatura_front::answers::{GrantAnswer, task_file};
use creatura_front::output::{complain, note};
use creatura_front::{Context, Outcome, claiming, words};

use crate::args::TakeArgs;

/// Asks, and prints the answer.
pub(super) fn claim(cx: &mut Context, request: &ClaimRequest) -> Result<Outcome> {
    let grant = match claiming::ask(cx, request, None)? {
        Ok(grant) => grant,
        Err(refused) => return Ok(refused),
    };
    let own = &grant.claim;
    let sure = if own.certainty == Certainty::Confirmed { "confirmed" } else { "unconfirmed" };
    let (work, by) = (words::work(&own.work), words::holder(own));
    let mut lines = vec![format!("{work} is yours ({by}; {sure}, generation {}).", own.generation)];
    lines.extend(own.offer.and(own.goal.as_ref()).map(|goal| format!("Goal: {goal}")));
    let paths = own.paths.as_ref().map(words::paths);
    lines.extend(paths.map(|paths| format!("Reserved, from the root: {paths}")));
    let task = grant.briefing.task.as_deref().filter(|it| it.task.offer.is_some());
    lines.extend(task.into_iter().flat_map(super::task::showing::for_holder));
    lines.extend(words::briefing(&grant.briefing));
    cx.out.result(&GrantAnswer::new(&grant, None, None), || lines);
    cx.out.flush();
    claiming::note_doubt(&grant);
    if let Some(process) = request.agent.or(cx.client.process).filter(|_| !grant.is_watched) {
        let (pid, up) = (process.pid, cx.command("up --detach"));
        note(&format!(
            "Nothing heartbeats for process {pid}: that needs a node that can see it ({up})."
        ));
    }
    Ok(Outcome::Done)
}

pub(super) fn take(cx: &mut Context, scope: &Scope, args: TakeArgs) -> Result<Outcome> {
    let TakeArgs { key, label, repeat, until_empty, mut terms, conflict_exit, timeout, command } =
        args;
    terms.wait |= repeat && !until_empty;
    let request = terms.apply(
        cx,
        ClaimRequest::task(key, Wish { repo: scope.repo()?, labels: label, is_strict: false }),
    )?;
    let Some(program) = command.first() else {
        return match claim(cx, &request)? {
            Outcome::NotYours => Ok(Outcome::Code(conflict_exit)),
            outcome => Ok(outcome),
        };
    };
    // A worker with a typo should claim nothing.
    let search_path = std::env::var_os("PATH").or(Some("/usr/bin:/bin".into()));
    if which::which_in(program, search_path, ".").is_err() {
        complain(&format!(
            "can't run {}: it is not found, or is not executable",
            program.display()
        ));
        return Ok(Outcome::Code(127));
    }
    run(cx, &request, Job { command, timeout, repeats: repeat, describe: task_file }, conflict_exit)
}

pub(super) fn run(
    cx: &mut Context,
    request: &ClaimRequest,
    job: Job,
    conflict_exit: u8,
) -> Result<Outcome> {
    let mut worker = cx.client.worker(request.clone(), job.clone())?;
    let by_signal = |signal| Ending::Interrupted(signal).code();
    let code = loop {
        let mut started = Instant::now();
        let attempt = worker.work(|notice| match notice {
            Notice::Waiting(denial) => claiming::note_waiting(cx, request, denial),
            Notice::Failing(error) => note(&format!("Trying again: {error}")),
            Notice::Granted(grant) => {
                started = Instant::now();
                job.repeats.then(|| note(&format!("Started {}.", grant.claim.work.key)));
                claiming::note_grant(grant);
            }
        });
        let attempt = match attempt? {
            Ok(attempt) => attempt,
            Err(_) if let Some(signal) = worker.signals.pause(Duration::ZERO) => {
                break by_signal(signal);
            }
            Err(denial) => match claiming::refuse_claim(cx, request, &denial)? {
                Outcome::NotYours => break job.repeats.then_some(0),
                other => break Some(other.code()),
            },
        };
        report(cx, &job, &attempt, conflict_exit)?;
        job.repeats.then(|| note(&outcome(&attempt, started.elapsed())));
        if !worker.goes_on(&attempt) {
            let signal = worker.signals.pause(Duration::ZERO).filter(|_| job.repeats);
            break signal.map_or(attempt.code(), by_signal);
        }
    };
    worker.signals.finish(code.unwrap_or(conflict_exit));
    Ok(Outcome::Code(code.unwrap_or(conflict_exit)))
}

fn outcome(attempt: &Attempt, took: Duration) -> String {
    let (key, took) = (&attempt.held.claim().work.key, words::span(took));
    match attempt.ending.closing() {
        _ if attempt.loss().is_some() => format!("Lost {key} after {took}."),
        Closing::Release(_) => format!("Finished {key} in {took}."),
        Closing::Handoff(why)
        | Closing::Leave(why)
        | Closing::Abandon(why)
        | Closing::Review(why) => {
            format!("Gave {key} back after {took}: {why}.")
        }
    }
}

fn report(cx: &mut Context, job: &Job, attempt: &Attempt, conflict_exit: u8) -> Result<()> {
    let (held, mut error) = (&attempt.held, None);
    match &attempt.ending {
        Ending::Unstarted(why) => {
            complain(&format!("can't run {}: {why}", job.command[0].display()))
        }
        Ending::Stopped(stop) => {
            let why = stop.as_ref().map(|stop| claiming::explain_stop(cx, held, stop));
            let why = error.insert(why.unwrap_or("its guard was killed".to_owned()));
            note(&format!("Stopped the command: {why}"));
        }
        _ => {}
    }
    let unrecorded = "the command has ended, but that is not recorded";
    match attempt.closed.clone().map_err(|why| why.during(unrecorded)) {
        Ok(closed) if closed.is_told => {}
        Ok(_) => {
            let (key, sync) = (&held.claim().work.key, cx.command("cell sync"));
            note(&format!("The witnesses have not heard how {key} ended; `{sync}` tells them."));
        }
        Err(why) if error.is_some() => note(&why.to_string()),
        Err(why) => return Err(why.into()),
    }
    let lost = attempt.loss().map(words::denial);
    if let Some(lost) = lost.filter(|lost| error.as_ref() != Some(lost)) {
        note(error.insert(lost));
    }
    let exit = attempt.code().unwrap_or(conflict_exit);
    cx.out.result(&GrantAnswer::new(held.grant(), error, Some(exit)), Vec::new);
    cx.out.flush();
    Ok(())
}

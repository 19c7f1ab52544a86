//! `task add`, `edit`, `comment`, `cancel`, `reopen` and `close`.

use anyhow::{Result, bail, ensure};
use creatura_actors::scope::Scope;
use creatura_actors::{Error, ErrorKind};
use creatura_board::tasks::{Change, Changed, Setting, Task, TaskState};
use creatura_board::{Denial, Head, Work, WorkKey};
use creatura_front::claiming::{explain_change, note_unsent, refuse, ways_on};
use creatura_front::editing::read_task;
use creatura_front::output::note;
use creatura_front::words::tasks::stands;
use creatura_front::{Context, Outcome, words};
use creatura_work::closing::{Verdict, examine, unknown_check};
use pollster::FutureExt;
use serde_json::json;

use super::{answer, note_if_unheard};

pub(super) fn edit(
    cx: &mut Context,
    scope: &Scope,
    work: Work,
    set: Vec<Setting>,
) -> Result<Outcome> {
    if set.is_empty() {
        let why = "nothing was given to change; `creatura task edit --help` lists the fields";
        return Err(Error::new(ErrorKind::Misuse, why).into());
    }
    change(cx, scope, vec![Change::Edit(work, set)])
}

/// `make`s a change to each of `keys`, with a comment that gives the reason.
pub(super) fn for_reason(
    cx: &mut Context,
    scope: &Scope,
    keys: Vec<WorkKey>,
    reason: Option<String>,
    make: fn(Work) -> Change,
) -> Result<Outcome> {
    let mut changes = Vec::new();
    for key in keys {
        let change = make(scope.work(key)?);
        let what = if matches!(change, Change::Cancel(_)) { "Cancelled" } else { "Reopened" };
        let comment = reason
            .as_ref()
            .map(|why| Change::Comment(change.work().clone(), format!("{what}: {why}")));
        changes.extend([change].into_iter().chain(comment));
    }
    change(cx, scope, changes)
}

/// Writes `changes`, and says what came of them. A comment that follows another change is its reason.
pub(super) fn change(cx: &mut Context, scope: &Scope, changes: Vec<Change>) -> Result<Outcome> {
    let changed = match cx.client.change_tasks(changes.clone()).block_on()? {
        Ok(changed) => changed,
        Err(denial) => return refuse(cx, &denial, json!({}), &explain_change(&denial)),
    };
    let is_main =
        |(change, _): &(&Change, _)| changes.len() == 1 || !matches!(change, Change::Comment(..));
    let main = Vec::from_iter(changes.iter().zip(&changed).filter(is_main));
    let lines = Vec::from_iter(main.iter().map(|(change, changed)| said(cx, change, changed)));
    cx.out.result(&answer(&Vec::from_iter(main.iter().map(|(_, it)| &it.task))), || lines);
    let sets = |change: &Change| matches!(change, Change::Add(..) | Change::Edit(..));
    for (_, Changed { task, .. }) in main.iter().filter(|it| sets(it.0)) {
        if let Some(why) = unknown_check(scope, task) {
            cx.out.flush();
            note(&format!("A worker would put it in review, since {why}."));
        }
    }
    if changed.iter().any(|it| it.is_written) {
        note_if_unheard(cx)?;
    }
    Ok(Outcome::Done)
}

fn said(
    cx: &Context,
    change: &Change,
    Changed { task, is_written, is_new, is_proposal }: &Changed,
) -> String {
    let (key, word) = (&task.work.key, words::shell_word(task.work.key.as_str()));
    let accept = || {
        format!("`creatura task accept {word}` on the owner's machine, or on one that is allowed")
    };
    let how = match task.state {
        TaskState::Ready => String::new(),
        TaskState::Done | TaskState::Cancelled | TaskState::SetAside | TaskState::Review => {
            format!(
                " {}; `{}` gives it a fresh start.",
                stands(task),
                cx.command(&format!("task reopen {word}"))
            )
        }
        _ => format!(" {}.", stands(task)),
    };
    match change {
        Change::Comment(..) => format!("Commented on {key}."),
        _ if !is_written => format!("Nothing has changed: {}.", stands(task)),
        _ if *is_proposal && task.offer.is_some() => {
            format!("Proposed that for {key}. It counts after {}.", accept())
        }
        Change::Cancel(_) => {
            let holder = task.claim.as_ref().filter(|it| it.ended.is_none()).map(words::holder);
            let stop = |by| {
                format!(
                    " {by} has it, and goes on; `{}` stops that.",
                    cx.command(&format!("cell evict {word}"))
                )
            };
            format!("Cancelled {key}.{}", holder.map(stop).unwrap_or_default())
        }
        _ if *is_proposal && task.state == TaskState::Proposed => {
            format!("Proposed {}. No worker gets it before {}.", words::work(&task.work), accept())
        }
        Change::Reopen(_) => format!("Reopened {key}.{how}"),
        _ if *is_new => format!("Added {}.{how}", words::work(&task.work)),
        _ => format!("Changed {key}.{how}"),
    }
}

pub(super) fn close(
    cx: &mut Context,
    scope: &Scope,
    keys: Vec<WorkKey>,
    evidence: Option<String>,
    offline: bool,
    unchecked: bool,
) -> Result<Outcome> {
    ensure!(
        !unchecked || !cx.client.is_job(),
        "a worker's job can't close a task unchecked; a person must run this"
    );
    let named = keys.into_iter().map(|key| Ok(read_task(cx, scope.work(key)?, 0)?.task));
    let (mut tasks, mut is_unsent) = (Vec::new(), false);
    for task in named.collect::<Result<Vec<_>>>()? {
        let head = if unchecked { None } else { checked(cx, scope, &task)? };
        let said = cx
            .client
            .close_task(task.work.clone(), evidence.clone(), head.clone(), offline)
            .block_on()?;
        let task = read_task(cx, task.work, 0)?.task;
        if let Some(denial) = &said.denial {
            let why = match denial {
                Denial::Done(_) => stands(&task),
                Denial::Unwitnessed(witnesses) => format!(
                    "{} was not closed, since {}. {} To close it all the same, add --offline.",
                    task.work.key,
                    words::denial(denial),
                    ways_on(cx, witnesses)
                ),
                _ => words::denial(denial),
            };
            return refuse(cx, denial, answer(&[&task]), &why);
        } else if !cx.out.json {
            let when = match task.assurance().filter(|_| head.is_some()) {
                _ if task.state == TaskState::Held => " if its command succeeds".to_owned(),
                sure => sure.map(|it| format!(" ({})", words::label(it))).unwrap_or_default(),
            };
            cx.out.line(&format!("{} is done{when}.", task.work.key));
        }
        is_unsent |= said.is_unsent;
        tasks.push(task);
    }
    cx.out.result(&answer(&Vec::from_iter(&tasks)), Vec::new);
    if is_unsent {
        note_unsent(cx);
    }
    Ok(Outcome::Done)
}

/// Where the work tree stands, if the repository has checks. Fails unless they pass.
fn checked(cx: &Context, scope: &Scope, task: &Task) -> Result<Option<Head>> {
    let key = words::shell_word(task.work.key.as_str());
    match examine(&cx.client, scope, task, &|name| note(&format!("Checking {name}…")))? {
        Verdict::Unchecked => Ok(None),
        Verdict::Passed(head, doubt) => {
            doubt
                .iter()
                .for_each(|it| note(&format!("The checks pass, but {it}, so it is only claimed.")));
            Ok(Some(head))
        }
        Verdict::Failed(why, tails) => {
            tails
                .iter()
                .flat_map(|it| it.lines())
                .for_each(|line| note(&line.replace('\t', "    ")));
            let logs = format!(" `{}` has all output.", cx.command(&format!("task logs {key}")));
            let logs = if tails.is_empty() { "" } else { &logs };
            bail!(
                "{} was not closed: {why}.{logs} To close it all the same, add --unchecked",
                task.work.key
            )
        }
    }
}

//! `task diff`, `land` and `reject`.

use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use creatura_actors::client::Signals;
use creatura_actors::scope::Scope;
use creatura_board::WorkKey;
use creatura_board::tasks::{Change, TaskDetail, TaskState};
use creatura_front::answers::TaskAnswer;
use creatura_front::claiming::refuse;
use creatura_front::editing::read_task;
use creatura_front::output::note;
use creatura_front::words::tasks::{checks, stands};
use creatura_front::{Context, Outcome, words};
use creatura_work::job::{Fate, News};
use creatura_work::repository::Repository;
use creatura_work::review;
use creatura_work::site::Site;
use pollster::FutureExt;
use serde_json::json;

use super::changing;

const SIGNAL_POLL: Duration = Duration::from_millis(20);
/// Of a commit's id, that name it.
const DIGITS_MIN: usize = 7;

fn find(cx: &Context, scope: &Scope, detail: &TaskDetail) -> Result<(Site, review::Change)> {
    let site = Site::new(&cx.client, &cx.home, scope, Repository::open(&scope.folder()?)?)?;
    let change = review::Change::of(&site, detail)?;
    Ok((site, change))
}

pub(super) fn diff(cx: &mut Context, scope: &Scope, key: WorkKey, stat: bool) -> Result<Outcome> {
    let detail = read_task(cx, scope.work(key)?, 0)?;
    let (site, change) = find(cx, scope, &detail)?;
    let (task, diff) = (&detail.task, change.diff(&site, stat)?);
    change.unfetched.iter().for_each(|why| note(&format!("This is as it was last fetched: {why}")));
    if cx.out.json {
        let review::Change { commit, base, branch, concern, .. } = change;
        cx.out.json_line(&json!({ "key": task.work.key, "commit": commit, "base": base, "branch": branch, "concern": concern, "diff": diff }));
        return Ok(Outcome::Done);
    }
    cx.out.patch(&diff);
    note(&format!("{}.", stands(task)));
    let found = task
        .claim
        .as_ref()
        .filter(|it| it.head.commit.as_ref() == Some(&change.commit))
        .and_then(|it| checks(&it.head));
    found.iter().for_each(|it| note(&format!("Checks: {it}.")));
    if matches!(task.state, TaskState::Review | TaskState::SetAside) {
        let key = words::shell_word(task.work.key.as_str());
        note(&format!(
            "To land exactly this: {}",
            cx.command(&format!("task land {key} --seen {:.12}", change.commit))
        ));
        note(&format!(
            "To send it back: {}",
            cx.command(&format!("task reject {key} --reason TEXT"))
        ));
    }
    Ok(Outcome::Done)
}

/// That of a task which waits for a person.
fn waiting(cx: &Context, scope: &Scope, key: WorkKey) -> Result<TaskDetail> {
    // It may have been handed off elsewhere a moment ago.
    cx.client.tell().block_on()?;
    let detail = read_task(cx, scope.work(key)?, 0)?;
    let waits = matches!(detail.task.state, TaskState::Review | TaskState::SetAside);
    ensure!(waits, "{}, so no work of it waits for a person", stands(&detail.task));
    Ok(detail)
}

pub(super) fn land(
    cx: &mut Context,
    scope: &Scope,
    key: WorkKey,
    seen: Option<String>,
    unchecked: bool,
) -> Result<Outcome> {
    let detail = waiting(cx, scope, key)?;
    let ((site, change), key) =
        (find(cx, scope, &detail)?, words::shell_word(detail.task.work.key.as_str()));
    if seen
        .is_some_and(|it| it.len() < DIGITS_MIN || !change.commit.starts_with(&it.to_lowercase()))
    {
        bail!(
            "its work is now {:.12}, and not what --seen names; look again with `{}`",
            change.commit,
            cx.command(&format!("task diff {key}"))
        );
    }
    change.concern.iter().for_each(|it| note(&format!("On your word: {it}.")));
    let tell = |news: News<'_>| match news {
        News::Phase(text)
            if text.starts_with("checking ") && text != "checking out"
                || text.starts_with("waiting") =>
        {
            note(&format!("Now {text}…"))
        }
        _ => {}
    };
    let mut signals = Signals::new().context("can't catch signals")?;
    let landed = std::thread::scope(|threads| {
        let landing = threads.spawn(|| change.land(&site, &detail, !unchecked, &tell));
        while !landing.is_finished() && signals.pause(SIGNAL_POLL).is_none() {}
        (!landing.is_finished()).then(|| site.halt.pull());
        landing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    let ended = match landed? {
        Ok(ended) => ended,
        Err(denial) => return refuse(cx, &denial, json!({}), &words::denial(&denial)),
    };
    let (task, end) = (read_task(cx, detail.task.work, 0)?.task, ended.end);
    if end.fate != Fate::Done {
        let [logs, reject] = ["logs", "reject"].map(|it| cx.command(&format!("task {it} {key}")));
        let (why, detail) = (
            end.why.replace("; it is tried again when the base has moved", ""),
            end.detail.map(|it| format!(" ({it})")),
        );
        bail!(
            "{} was not landed: {why}{}. `{logs}` has the output, and `{reject} --reason TEXT` sends it back to an agent",
            task.work.key,
            detail.unwrap_or_default()
        );
    }
    let sure = ended.head.proof.and_then(|it| it.assurance).map(words::label).unwrap_or_default();
    cx.out.result(&TaskAnswer::from(&task), || {
        vec![format!("{} is done ({sure}): {}.", task.work.key, end.why)]
    });
    if site.repository.remote.is_some() && !cx.out.json {
        cx.out.flush();
        note("`git pull` brings it into this clone.");
    }
    ended
        .unrecorded
        .iter()
        .for_each(|why| note(&format!("That is not in the ledger, since {why}; run this again.")));
    Ok(Outcome::Done)
}

pub(super) fn reject(
    cx: &mut Context,
    scope: &Scope,
    key: WorkKey,
    reason: &str,
) -> Result<Outcome> {
    ensure!(
        !reason.trim().is_empty(),
        "--reason is empty; say what the next attempt must do differently"
    );
    let work = waiting(cx, scope, key)?.task.work;
    changing::change(
        cx,
        scope,
        vec![Change::Reopen(work.clone()), Change::Comment(work, format!("Rejected: {reason}"))],
    )
}

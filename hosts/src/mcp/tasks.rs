//! What `mcp serve`'s tools for the backlog do. Accepting is for a person, so there is no tool for it.

use anyhow::{Result, ensure};
use creatura_actors::api::{CountTasks, ReadCircles, ReadHistory, ReadTasks};
use creatura_actors::machine;
use creatura_actors::scope::Scope;
use creatura_board::tasks::{Change, Changed, Setting, Task, TaskQuery, TaskState};
use creatura_board::{Head, Work, WorkKey};
use creatura_front::editing::{Wishes, read_task};
use creatura_front::quote;
use creatura_front::{Context, claiming, words};
use creatura_work::closing::{Verdict, examine};
use pollster::FutureExt;
use serde_json::{Value, json};

use super::arguments::{Action, AddTasks, Key, ListTasks, NewTask, ShowTask, UpdateTask};

/// Of each kind, in one answer.
pub(super) const ROWS_MAX: usize = 100;
const COMMENTS_MAX: usize = 20;
const EVENT_CHARS_MAX: usize = 300;

pub(super) fn list(cx: &Context, scope: &Scope, args: ListTasks) -> Result<Value> {
    let ListTasks { state, labels, priority, holder, text } = args;
    let (within, states, priorities) =
        (scope.within()?, Vec::from_iter(state), Vec::from_iter(priority));
    let query = TaskQuery {
        within: within.clone(),
        states,
        labels,
        priorities,
        holder,
        text,
        count_max: Some(ROWS_MAX),
    };
    let (tasks, is_whole) = cx.client.read(ReadTasks::new(query, None), ROWS_MAX).block_on()?;
    let circles = cx.call(ReadCircles::new(within.clone(), false))?;
    Ok(quote::without_nulls(json!({
        "tasks": Vec::from_iter(tasks.iter().take(ROWS_MAX).map(quote::listed)),
        "more": (!is_whole || tasks.len() > ROWS_MAX).then_some("there may be more; narrow the list"),
        "all_by_state": cx.call(CountTasks::new(within))?.states,
        "circles": Some(circles).filter(|it| !it.is_empty()),
    })))
}

pub(super) fn show(cx: &Context, scope: &Scope, args: ShowTask) -> Result<Value> {
    let detail = read_task(cx, scope.work(args.key.parse()?)?, COMMENTS_MAX)?;
    let mut answer = quote::detail(&detail);
    answer["comments"] = detail.comments.iter().map(quote::comment).collect();
    if args.history {
        let events = cx.call(ReadHistory::new(detail.task.work))?.unwrap_or_default();
        let last = events[events.len().saturating_sub(ROWS_MAX)..].iter().map(|it| {
            let (by, when) = (words::tasks::author(&it.line.author), words::ago(it.line.order.time));
            json!({ "kind": it.line.kind, "what": words::tasks::event(it, EVENT_CHARS_MAX), "by": by, "when": when })
        });
        answer["history"] = last.collect();
    }
    Ok(answer)
}

pub(super) fn add(cx: &Context, scope: &Scope, args: AddTasks) -> Result<Value> {
    ensure!(!args.tasks.is_empty(), "nothing was added, since `tasks` is empty");
    let mut changes = Vec::<Change>::new();
    for task in args.tasks {
        let NewTask {
            title,
            key,
            body,
            acceptance,
            priority,
            labels,
            checks,
            paths,
            after,
            parent,
            found_in,
            defer,
            to,
        } = task;
        let work = match key {
            Some(key) => scope.work(key.parse()?)?,
            None => Work::made(machine::random(), scope.repo()?),
        };
        let (title, after) = (Some(title), keys(&after)?);
        let wishes = Wishes {
            title,
            body,
            acceptance,
            priority,
            labels,
            checks,
            paths,
            after,
            parent,
            found_in,
            defer,
            to,
            ..Wishes::default()
        };
        let mut set = wishes.settings(cx, scope)?;
        // A part and its parent already have their order.
        let is_part = |set: &[Setting], of: &Work| set.contains(&Setting::Parent(Some(of.clone())));
        if let Some(Change::Add(before, its)) = changes.last().filter(|_| args.in_order)
            && !is_part(&set, before)
            && !is_part(its, &work)
        {
            set.push(Setting::After(before.clone(), true));
        }
        changes.push(Change::Add(work, set));
    }
    let changed = change(cx, changes)?;
    let tasks = Vec::from_iter(changed.iter().map(|it| quote::listed(&it.task)));
    Ok(quote::without_nulls(json!({ "tasks": tasks, "note": note(&changed) })))
}

pub(super) fn update(cx: &Context, scope: &Scope, args: UpdateTask) -> Result<Value> {
    let UpdateTask { title, body, acceptance, priority, paths, parent, defer, to, .. } = args;
    let (labels, not_labels, after, not_after) =
        (args.add_labels, args.remove_labels, keys(&args.add_after)?, keys(&args.remove_after)?);
    let wishes = Wishes {
        title,
        body,
        acceptance,
        priority,
        labels,
        not_labels,
        paths,
        after,
        not_after,
        parent,
        defer,
        to,
        ..Wishes::default()
    };
    let (work, closes) = (scope.work(args.key.parse()?)?, args.action == Some(Action::Close));
    let mut changes = vec![Change::Edit(work.clone(), wishes.settings(cx, scope)?)];
    changes.extend(match args.action {
        Some(Action::Cancel) => Some(Change::Cancel(work.clone())),
        Some(Action::Reopen) => Some(Change::Reopen(work.clone())),
        _ => None,
    });
    let comment = args.comment.filter(|it| !it.trim().is_empty());
    let remark = comment.clone().filter(|_| !closes).map(|text| Change::Comment(work, text));
    let edits = changes.len();
    changes.extend(remark);
    let changed = change(cx, changes)?;
    let mut task = changed[0].task.clone();
    if closes && task.state != TaskState::Done {
        let head = match checked(cx, scope, &task)? {
            Ok(head) => head,
            Err(refusal) => return Ok(refusal),
        };
        if let Some(denial) =
            cx.client.close_task(task.work.clone(), comment, head, false).block_on()?.denial
        {
            return Ok(
                json!({ "error": format!("it was not closed: {}", words::denial(&denial)) }),
            );
        }
        task = read_task(cx, task.work, 0)?.task;
    }
    Ok(quote::without_nulls(
        json!({ "task": quote::listed(&task), "note": note(&changed[..edits]) }),
    ))
}

/// Where the work tree stands, if the repository has checks; or the answer to give if those fail.
pub(super) fn checked(
    cx: &Context,
    scope: &Scope,
    task: &Task,
) -> Result<Result<Option<Head>, Value>> {
    Ok(match examine(&cx.client, scope, task, &|_| {})? {
        Verdict::Unchecked => Ok(None),
        Verdict::Passed(head, _) => Ok(Some(head)),
        Verdict::Failed(why, tails) => Err(json!({
            "error": format!("it is not done: on a clean checkout of your work, {why}. Mend that and call this again, or tell the user."),
            "end_of_output": tails,
        })),
    })
}

fn change(cx: &Context, changes: Vec<Change>) -> Result<Vec<Changed>> {
    let changed = cx.client.change_tasks(changes).block_on()?;
    let changed = changed.map_err(|why| {
        anyhow::anyhow!("nothing was changed: {}", claiming::explain_change(&why))
    })?;
    if changed.iter().any(|it| it.is_written) && !cx.client.has_node() {
        cx.client.tell().block_on()?;
    }
    Ok(changed)
}

fn note(changed: &[Changed]) -> Option<&'static str> {
    let is_proposal = changed.iter().any(|it| it.is_written && it.is_proposal);
    is_proposal.then_some("This is only proposed, until a person accepts it with `creatura task accept`. Tell the user.")
}

fn keys(typed: &[Key]) -> Result<Vec<WorkKey>> {
    typed.iter().map(Key::parse).collect()
}

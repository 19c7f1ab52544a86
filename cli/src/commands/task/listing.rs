//! `task list` and `ready`.

use anyhow::Result;
use creatura_actors::api::{CountTasks, ReadCircles, ReadFleet, ReadTasks};
use creatura_actors::scope::Scope;
use creatura_board::tasks::{Task, TaskQuery, TaskState};
use creatura_front::answers::TaskAnswer;
use creatura_front::output::{clip, tables_by_repo};
use creatura_front::{Context, Outcome, words};
use pollster::FutureExt;
use serde::Serialize;

use crate::args::Filters;

/// Ready tasks that a person is shown unasked.
const READY_USUAL: usize = 20;
const TITLE_CHARS_MAX: usize = 72;

#[derive(Serialize)]
struct ListAnswer<'a> {
    tasks: Vec<TaskAnswer<'a>>,
    more: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    circles: Option<&'a [Vec<creatura_board::WorkKey>]>,
}

/// Up to `limit` of them, unless that is 0, and whether there are more.
fn read(cx: &Context, query: TaskQuery, limit: usize) -> Result<(Vec<Task>, bool)> {
    let limit = if limit == 0 { usize::MAX } else { limit };
    let query = TaskQuery { count_max: Some(limit.saturating_add(1)), ..query };
    let (mut tasks, _) =
        cx.client.read(ReadTasks::new(query, None), limit.saturating_add(1)).block_on()?;
    let has_more = tasks.len() > limit;
    tasks.truncate(limit);
    Ok((tasks, has_more))
}

fn query(scope: &Scope, states: Vec<TaskState>, filters: Filters) -> Result<TaskQuery> {
    let Filters { label: labels, priority: priorities, text } = filters;
    Ok(TaskQuery {
        within: scope.within()?,
        states,
        labels,
        priorities,
        text,
        ..TaskQuery::default()
    })
}

pub(super) fn ready(
    cx: &mut Context,
    scope: &Scope,
    filters: Filters,
    limit: Option<usize>,
) -> Result<Outcome> {
    let query = query(scope, vec![TaskState::Ready], filters)?;
    let circles = cx.call(ReadCircles::new(query.within.clone(), false))?;
    let (tasks, more) =
        read(cx, query, limit.unwrap_or(if cx.out.json { 0 } else { READY_USUAL }))?;
    let mut lines = if cx.out.json {
        Vec::new()
    } else {
        text(cx, scope, &tasks, more, "No such task is ready")?
    };
    lines.extend(circles.iter().map(|keys| words::tasks::circle_found(keys)));
    cx.out.result(
        &ListAnswer {
            tasks: tasks.iter().map(Into::into).collect(),
            more,
            circles: Some(&circles),
        },
        || lines,
    );
    Ok(Outcome::Done)
}

pub(super) fn list(
    cx: &mut Context,
    scope: &Scope,
    states: Vec<TaskState>,
    holder: Option<String>,
    filters: Filters,
    limit: usize,
) -> Result<Outcome> {
    let states = if states.is_empty() && holder.is_some() { vec![TaskState::Held] } else { states };
    let none = if states.is_empty() {
        "No such task is open (--all shows the ended)"
    } else {
        "There is no such task"
    };
    let (tasks, more) = read(cx, TaskQuery { holder, ..query(scope, states, filters)? }, limit)?;
    let lines = if cx.out.json { Vec::new() } else { text(cx, scope, &tasks, more, none)? };
    cx.out.result(
        &ListAnswer { tasks: tasks.iter().map(Into::into).collect(), more, circles: None },
        || lines,
    );
    Ok(Outcome::Done)
}

fn text(
    cx: &Context,
    scope: &Scope,
    tasks: &[Task],
    has_more: bool,
    none: &str,
) -> Result<Vec<String>> {
    if tasks.is_empty() {
        let counts = cx.call(CountTasks::new(scope.within()?))?.states;
        let counts = Vec::from_iter(
            counts.iter().map(|(state, count)| format!("{count} {}", words::tasks::state(*state))),
        );
        return Ok(vec![match counts.is_empty() {
            true => {
                format!("There are no tasks here. Add one with: {}", cx.command("task add TITLE"))
            }
            false => format!("{none}. There are: {}.", counts.join(", ")),
        }]);
    }
    let has_to = tasks.iter().any(|task| task.fields.to.is_some());
    let vessels = if has_to { cx.call(ReadFleet::new())?.vessels } else { Vec::new() };
    let cells = |task: &Task| {
        let mut notes = Vec::from_iter(
            task.claim.as_ref().filter(|_| task.state == TaskState::Held).map(words::short_holder),
        );
        notes.extend(words::tasks::why(task).into_iter().filter(|_| task.state == task.unheld));
        let is_open = !task.state.is_ended();
        notes.extend(
            vessels
                .iter()
                .filter(|it| Some(it.id) == task.fields.to && is_open)
                .map(|it| format!("for {}", it.name)),
        );
        let has_failed = task.failures > 0 && is_open && task.state != TaskState::SetAside;
        notes.extend(
            has_failed.then(|| format!("failed {} of {}", task.failures, task.fields.attempts)),
        );
        notes.extend(
            (task.proposal.is_some() && task.offer.is_some())
                .then(|| "an edit is proposed".to_owned()),
        );
        let labels =
            String::from_iter(task.fields.labels.iter().map(|label| format!(" [{label}]")));
        [
            task.work.key.to_string(),
            task.fields.priority.to_string(),
            words::tasks::assured(task.state, task.assurance()),
            words::tasks::age(task),
            clip(task.title(), TITLE_CHARS_MAX) + &labels,
            notes.join("; "),
        ]
    };
    let rows = tasks.iter().map(|task| (task.work.repo.as_ref(), cells(task)));
    let mut lines = tables_by_repo(["KEY", "P", "STATE", "AGE", "TITLE", ""], rows);
    lines.extend(has_more.then(|| "There are more; --limit 0 lists them all.".to_owned()));
    Ok(lines)
}

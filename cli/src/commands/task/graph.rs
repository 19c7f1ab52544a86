//! `task graph`.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use creatura_actors::api::{ReadTask, ReadTasks};
use creatura_actors::scope::Scope;
use creatura_board::tasks::{Task, TaskQuery, TaskState};
use creatura_board::{Work, WorkKey};
use creatura_front::editing::read_task;
use creatura_front::output::{clean, clip, note};
use creatura_front::{Context, Outcome, words};
use pollster::FutureExt;
use serde::Serialize;
use serde_json::json;

use super::answers;
use crate::args::GraphFormat;

/// Tasks that are followed from one.
const LINKED_MAX: usize = 1000;
const TITLE_CHARS_MAX: usize = 60;
/// Deeper parts stand no further in.
const INDENT_MAX: usize = 32;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum LinkKind {
    After,
    Parent,
    FoundIn,
}

/// Each link between two of `tasks`: the place of the one that has it, its kind, and that of its target.
pub(crate) fn links(tasks: &[Task]) -> Vec<(usize, LinkKind, usize)> {
    let places = &HashMap::<_, _>::from_iter(tasks.iter().map(|it| &it.work).zip(0..));
    let links = tasks.iter().enumerate().flat_map(|(at, Task { fields, .. })| {
        let after = fields.after.iter().map(|it| (LinkKind::After, it));
        let others = fields
            .parent
            .iter()
            .map(|it| (LinkKind::Parent, it))
            .chain(fields.found_in.iter().map(|it| (LinkKind::FoundIn, it)));
        after.chain(others).filter_map(move |(kind, work)| Some((at, kind, *places.get(work)?)))
    });
    links.collect()
}

pub(super) fn graph(
    cx: &mut Context,
    scope: &Scope,
    key: Option<WorkKey>,
    all: bool,
    format: GraphFormat,
) -> Result<Outcome> {
    let tasks = match key {
        Some(key) => linked(cx, read_task(cx, scope.work(key)?, 0)?.task.work)?,
        None => {
            let states = if all { TaskState::ALL.into() } else { Vec::new() };
            let query = TaskQuery { within: scope.within()?, states, ..TaskQuery::default() };
            cx.client.read(ReadTasks::new(query, None), usize::MAX).block_on()?.0
        }
    };
    let (links, mut json) = (links(&tasks), if cx.out.json { answers(&tasks) } else { json!({}) });
    let link = |&(from, kind, to): &(usize, _, usize)| json!({ "from": tasks[from].work.key, "kind": kind, "to": tasks[to].work.key });
    json["links"] = links.iter().map(link).collect();
    cx.out.result(&json, || match format {
        GraphFormat::Text if tasks.is_empty() => vec!["There are no open tasks here.".to_owned()],
        GraphFormat::Text => text(&tasks, &links),
        GraphFormat::Dot => dot(&tasks, &links),
        GraphFormat::Mermaid => mermaid(&tasks, &links),
    });
    Ok(Outcome::Done)
}

/// All to which `after` and `parent` lead from a task, either way.
fn linked(cx: &Context, first: Work) -> Result<Vec<Task>> {
    let (mut works, mut tasks) = (vec![first], Vec::new());
    for at in 0..LINKED_MAX {
        let Some(work) = works.get(at) else { break };
        let Some(detail) = cx.call(ReadTask::new(work.clone(), 0))? else { continue };
        let kin =
            [detail.blockers, detail.parts, detail.waiters].into_iter().flatten().map(|it| it.work);
        for work in kin.chain(detail.task.fields.parent.clone()) {
            works.extend((works.len() <= LINKED_MAX && !works.contains(&work)).then_some(work));
        }
        tasks.push(detail.task);
    }
    if works.len() > LINKED_MAX {
        note(&format!("Only the nearest {LINKED_MAX} tasks are shown; with no KEY, all are."));
    }
    tasks.sort_by_key(|task| (task.fields.priority, task.fields.added));
    Ok(tasks)
}

/// Each part stands under its parent, and each task after what it waits for.
fn text(tasks: &[Task], links: &[(usize, LinkKind, usize)]) -> Vec<String> {
    let (mut waiters, mut waits, mut parents) =
        (vec![Vec::new(); tasks.len()], vec![0; tasks.len()], vec![None; tasks.len()]);
    for &(from, kind, to) in links {
        match kind {
            LinkKind::After => {
                waits[from] += 1;
                waiters[to].push(from);
            }
            LinkKind::Parent => parents[from] = Some(to),
            LinkKind::FoundIn => {}
        }
    }
    let (mut free, mut order) =
        (BTreeSet::from_iter((0..tasks.len()).filter(|at| waits[*at] == 0)), Vec::new());
    while let Some(at) = free.pop_first() {
        order.push(at);
        for &waiter in &waiters[at] {
            waits[waiter] -= 1;
            free.extend((waits[waiter] == 0).then_some(waiter));
        }
    }
    // What is in a circle, or behind one, comes last.
    order.extend((0..tasks.len()).filter(|at| waits[*at] > 0));
    let mut parts = vec![Vec::new(); tasks.len()];
    order.iter().for_each(|at| parents[*at].into_iter().for_each(|parent| parts[parent].push(*at)));
    let roots = order.iter().filter(|at| parents[**at].is_none()).chain(&order);
    let (mut stack, mut is_shown, mut lines) =
        (Vec::from_iter(roots.rev().map(|at| (*at, 0))), vec![false; tasks.len()], Vec::new());
    while let Some((at, depth)) = stack.pop() {
        if !std::mem::replace(&mut is_shown[at], true) {
            let (task, indent) = (&tasks[at], "│ ".repeat(INDENT_MAX.min(depth)));
            let after =
                Vec::from_iter(task.fields.after.iter().map(|it| it.key.as_str())).join(", ");
            let after = if after.is_empty() { after } else { format!("  ← {after}") };
            lines.push(format!(
                "{indent}{} ({})  {}{after}",
                task.work.key,
                words::label(task.state),
                clip(task.title(), TITLE_CHARS_MAX)
            ));
            stack.extend(parts[at].iter().rev().map(|part| (*part, depth + 1)));
        }
    }
    lines
}

/// The key and the state, and below them the title.
fn label(task: &Task, escape: impl Fn(&str) -> String, new_line: &str) -> String {
    let [key, title] =
        [task.work.key.as_str(), &clip(task.title(), TITLE_CHARS_MAX)].map(|it| escape(&clean(it)));
    format!("{key} ({}){new_line}{title}", words::label(task.state))
}

/// An arrow leads from what is done first to what follows.
fn dot(tasks: &[Task], links: &[(usize, LinkKind, usize)]) -> Vec<String> {
    let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    let mut lines =
        vec!["digraph tasks {".to_owned(), "  rankdir=LR; node [shape=box];".to_owned()];
    lines.extend(
        tasks
            .iter()
            .enumerate()
            .map(|(at, task)| format!("  t{at} [label=\"{}\"];", label(task, escape, "\\n"))),
    );
    lines.extend(links.iter().map(|(from, kind, to)| match kind {
        LinkKind::After => format!("  t{to} -> t{from};"),
        LinkKind::Parent => format!("  t{from} -> t{to} [style=dashed];"),
        LinkKind::FoundIn => format!("  t{to} -> t{from} [style=dotted, arrowhead=none];"),
    }));
    lines.push("}".to_owned());
    lines
}

fn mermaid(tasks: &[Task], links: &[(usize, LinkKind, usize)]) -> Vec<String> {
    let letter = |c: char| {
        if c.is_alphanumeric() || " -.,".contains(c) {
            c.to_string()
        } else {
            format!("#{};", u32::from(c))
        }
    };
    let escape = |text: &str| text.chars().map(letter).collect();
    let mut lines = vec!["flowchart LR".to_owned()];
    lines.extend(
        tasks
            .iter()
            .enumerate()
            .map(|(at, task)| format!("  t{at}[\"{}\"]", label(task, escape, "<br>"))),
    );
    lines.extend(links.iter().map(|(from, kind, to)| match kind {
        LinkKind::After => format!("  t{to} --> t{from}"),
        LinkKind::Parent => format!("  t{from} -.-> t{to}"),
        LinkKind::FoundIn => format!("  t{to} -.- t{from}"),
    }));
    lines
}

//! `task accept` and `allow`: what may be put before workers.

use std::io::IsTerminal;

use anyhow::{Result, ensure};
use creatura_actors::api::{Allow, ReadFleet, ReadTasks};
use creatura_actors::scope::Scope;
use creatura_board::tasks::{CHANGES_MAX, Change, Objection, TaskQuery, TaskState};
use creatura_front::claiming::{explain_change, refuse};
use creatura_front::editing::read_task;
use creatura_front::output::agrees;
use creatura_front::{Context, Outcome, words};
use pollster::FutureExt;
use serde_json::json;

use super::moving::parts_first;
use super::{answer, answers, note_if_unheard, showing};
use crate::args::Accepting;

pub(super) fn accept(cx: &mut Context, scope: &Scope, args: Accepting) -> Result<Outcome> {
    let named = args.keys.into_iter().map(|key| Ok(read_task(cx, scope.work(key)?, 0)?.task));
    let mut tasks = named.collect::<Result<Vec<_>>>()?;
    if args.all {
        let query = TaskQuery {
            within: scope.within()?,
            states: vec![TaskState::Proposed],
            ..TaskQuery::default()
        };
        tasks = cx.client.read(ReadTasks::new(query, None), usize::MAX).block_on()?.0;
    }
    parts_first(&mut tasks, |task| (&task.work, task.fields.parent.as_ref()));
    let (make, verb, done): (fn(_, _) -> _, _, _) = if args.no {
        (Change::Reject, "Turn down", "Turned down")
    } else {
        (Change::Accept, "Accept", "Accepted")
    };
    let mut changes = Vec::new();
    for task in &tasks {
        let proposal =
            task.proposal.as_ref().ok_or(Objection::NothingProposed(task.work.key.clone()))?;
        changes.push(make(task.work.clone(), args.seen.clone().unwrap_or(proposal.id.to_string())));
        if !cx.out.json {
            let head = format!("{}, {}:", words::work(&task.work), showing::proposers(proposal));
            [head]
                .into_iter()
                .chain(showing::proposal(proposal))
                .for_each(|line| cx.out.line(&line));
        }
    }
    cx.out.flush();
    let asks = !args.yes
        && args.seen.is_none()
        && !cx.out.json
        && !tasks.is_empty()
        && std::io::stdin().is_terminal();
    ensure!(!asks || agrees(&format!("{verb} that?")), "nothing was changed");

    let mut answered = Vec::new();
    for part in changes.chunks(CHANGES_MAX) {
        match cx.client.change_tasks(part.to_vec()).block_on()? {
            Ok(changed) => answered.extend(changed.into_iter().map(|it| it.task)),
            Err(denial) => {
                return refuse(cx, &denial, answers(&answered), &explain_change(&denial));
            }
        }
    }
    let json = if args.all { answers(&answered) } else { answer(&Vec::from_iter(&answered)) };
    cx.out.result(&json, || match &answered[..] {
        [] => vec!["Nothing is proposed.".to_owned()],
        [task] => vec![format!("{done} that. {}.", words::tasks::stands(task))],
        all => vec![format!("{done} that for {}.", words::tasks::count(all.len()))],
    });
    note_if_unheard(cx).map(|()| Outcome::Done)
}

pub(super) fn allow(cx: &mut Context, names: &[String], is_allowed: bool) -> Result<Outcome> {
    let fleet = cx.call(ReadFleet::new())?;
    let vessels = names.iter().map(|name| fleet.find(name)).collect::<Result<Vec<_>, _>>()?;
    // Of its edits, those stay that are here.
    if !is_allowed {
        cx.client.tell().block_on()?;
    }
    let allowed = cx.call(Allow::new(vessels, is_allowed))?;
    let allowed =
        Vec::from_iter(fleet.with_cells().map(|it| it.0).filter(|it| allowed.contains(&it.id)));
    let json = Vec::from_iter(allowed.iter().map(|it| json!({ "vessel": it.id, "name": it.name })));
    let listed = Vec::from_iter(allowed.iter().map(|it| it.name.as_str())).join(", ");
    let whose = if listed.is_empty() { "the owner's machine" } else { &listed };
    cx.out.result(&json!({ "allowed": json }), || {
        vec![format!(
            "Tasks count as written on: {whose}. From any other machine they are proposed."
        )]
    });
    if !names.is_empty() {
        note_if_unheard(cx)?;
    }
    Ok(Outcome::Done)
}

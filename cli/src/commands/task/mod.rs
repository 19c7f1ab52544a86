//! `creatura task`.

mod accepting;
mod changing;
mod graph;
mod listing;
mod logs;
mod moving;
mod reviewing;
pub(super) mod showing;
pub(super) mod summary;
mod waiting;

use anyhow::Result;
use creatura_actors::api::GetStatus;
use creatura_actors::machine;
use creatura_actors::scope::Scope;
use creatura_board::Work;
use creatura_board::tasks::{Change, Task, TaskState};
use creatura_front::answers::TaskAnswer;
use creatura_front::claiming::note_untold;
use creatura_front::editing::{Wishes, tidy};
use creatura_front::{Context, Outcome};
use creatura_hosts::session::Sessions;
use pollster::FutureExt;
use serde_json::{Value, json};

pub(super) use self::graph::links;
use super::run;
use crate::args::{TaskCommand, TaskFields};

pub(crate) fn task(cx: &mut Context, scope: &Scope, command: TaskCommand) -> Result<Outcome> {
    use TaskCommand as C;
    Sessions(cx.home.clone()).drain_events()?;
    match &command {
        // On a runner, these fetch what they need by themselves.
        C::Add { .. }
        | C::Edit { .. }
        | C::Comment { .. }
        | C::Cancel(_)
        | C::Reopen(_)
        | C::Import { .. } => {}
        C::Next(args) if args.terms.witness.is_none() => {}
        _ => cx.client.refresh().block_on()?,
    }
    match command {
        C::Add { title, key, fields } => {
            let work = match key {
                Some(key) => scope.work(key)?,
                None => Work::made(machine::random(), scope.repo()?),
            };
            let set = Wishes { title: Some(title), ..fields.wishes(&[])? }.settings(cx, scope)?;
            changing::change(cx, scope, vec![Change::Add(work, set)])
        }
        C::Edit {
            key,
            title,
            fields,
            not_label: not_labels,
            not_check: not_checks,
            not_after,
            clear,
        } => {
            let wishes =
                Wishes { title, not_labels, not_checks, not_after, ..fields.wishes(&clear)? };
            changing::edit(cx, scope, scope.work(key)?, wishes.settings(cx, scope)?)
        }
        C::Comment { key, text, body_file } => {
            let text = tidy(TaskFields::text(text, body_file)?.unwrap_or_default());
            changing::change(cx, scope, vec![Change::Comment(scope.work(key)?, text)])
        }
        C::Cancel(args) => changing::for_reason(cx, scope, args.keys, args.reason, Change::Cancel),
        C::Reopen(args) => changing::for_reason(cx, scope, args.keys, args.reason, Change::Reopen),
        C::Close { keys, evidence, offline, unchecked } => {
            changing::close(cx, scope, keys, evidence, offline, unchecked)
        }
        C::Diff { key, stat } => reviewing::diff(cx, scope, key, stat),
        C::Land { key, seen, unchecked } => reviewing::land(cx, scope, key, seen, unchecked),
        C::Reject { key, reason } => reviewing::reject(cx, scope, key, &reason),
        C::Logs { key, attempt, follow } => logs::logs(cx, scope.work(key)?, attempt, follow),
        C::Next(args) => run::take(cx, scope, args),
        C::Wait { keys, timeout } => waiting::wait(cx, scope, keys, timeout),
        C::Ready { filters, limit } => listing::ready(cx, scope, filters, limit),
        C::List { all, state, holder, filters, limit } => {
            let states = if all && state.is_empty() { TaskState::ALL.into() } else { state };
            listing::list(cx, scope, states, holder, filters, limit)
        }
        C::Show { key } => showing::show(cx, scope.work(key)?),
        C::Log { key } => showing::log(cx, scope.work(key)?),
        C::Graph { key, all, format } => graph::graph(cx, scope, key, all, format),
        C::Accept(args) => accepting::accept(cx, scope, args),
        C::Allow { vessels, off } => accepting::allow(cx, &vessels, !off),
        C::Import { file, accept } => moving::import(cx, scope, &file, accept),
        C::Export { out, yes } => moving::export(cx, scope, &out, yes),
    }
}

/// Says so if what was just written stays on this machine for now.
pub(super) fn note_if_unheard(cx: &mut Context) -> Result<()> {
    if cx.home.node_pid().is_none() {
        let status = cx.call(GetStatus::new())?;
        if !status.runner && (!status.others.is_empty() || !status.hubs.is_empty()) {
            note_untold(cx, "No other machine has");
        }
    }
    Ok(())
}

fn answers<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> Value {
    json!({ "tasks": Vec::from_iter(tasks.into_iter().map(TaskAnswer::from)) })
}

/// The one task that was named, or else a list.
fn answer(tasks: &[&Task]) -> Value {
    if let [only] = tasks { json!(TaskAnswer::from(*only)) } else { answers(tasks.iter().copied()) }
}

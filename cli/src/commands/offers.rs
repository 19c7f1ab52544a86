//! `cell offer`, `withdraw` and `offers`: tasks, as a queue of jobs.

use anyhow::Result;
use creatura_actors::api::{ReadFleet, ReadTasks};
use creatura_actors::machine::now;
use creatura_actors::scope::Scope;
use creatura_board::WorkKey;
use creatura_board::tasks::{Change, Setting, Task, TaskQuery, TaskState};
use creatura_front::answers::OfferAnswer;
use creatura_front::claiming::refuse;
use creatura_front::editing::worker_named;
use creatura_front::output::{note, tables_by_repo};
use creatura_front::{Context, Outcome, words};
use pollster::FutureExt;
use serde_json::json;

use super::task::note_if_unheard;
use crate::args::OfferArgs;

pub(crate) fn offer(cx: &mut Context, scope: &Scope, args: OfferArgs) -> Result<Outcome> {
    let (work, again) = (scope.work(args.key)?, args.again);
    let mut set = Vec::from_iter(args.goal.map(Setting::Title));
    set.extend(args.max_attempts.map(|count| Setting::Attempts(count.get())));
    set.extend(args.expires.map(|span| Setting::Expires(Some(now().after(span)))));
    set.extend(
        args.to.map(|name| worker_named(cx, &name)).transpose()?.map(|to| Setting::To(Some(to))),
    );
    let only_there = if work.repo.is_some() { ", to workers in that repository" } else { "" };
    let said = format!("Offered {}{only_there}.", words::work(&work));
    // It counts from the last release that is known.
    if again && cx.client.tell().block_on()?.shortfall.is_some() {
        note(
            "Too few witnesses answered. If a machine has finished it unheard, that ends this offer too.",
        );
    }
    change(cx, Change::Offer { work, set, again }, |task| {
        match task.claim.as_ref().filter(|_| task.state == TaskState::Held).map(words::holder) {
            Some(by) if again => format!("{said} It is to be done again after {by}."),
            Some(by) => format!(
                "{said} It is held by {by}, whose release ends the offer; --again asks for another run."
            ),
            None if task.state != TaskState::Ready => {
                format!("{said} {}.", words::tasks::stands(task))
            }
            None => said,
        }
    })
}

pub(crate) fn withdraw(cx: &mut Context, scope: &Scope, key: WorkKey) -> Result<Outcome> {
    change(cx, Change::Withdraw(scope.work(key)?), |task| {
        let holder = task.claim.as_ref().filter(|it| it.ended.is_none()).map(words::holder);
        let goes_on = holder.map(|by| format!(" It is taken already, and {by} goes on with it."));
        format!("Withdrew {}.{}", words::work(&task.work), goes_on.unwrap_or_default())
    })
}

fn change(cx: &mut Context, change: Change, said: impl FnOnce(&Task) -> String) -> Result<Outcome> {
    let task = match cx.client.change_tasks(vec![change]).block_on()? {
        Ok(mut changed) => changed.remove(0).task,
        Err(denial) => return refuse(cx, &denial, json!({}), &words::denial(&denial)),
    };
    cx.out.result(&OfferAnswer::from(&task), || vec![said(&task)]);
    note_if_unheard(cx).map(|()| Outcome::Done)
}

pub(crate) fn list(cx: &mut Context, all: bool) -> Result<Outcome> {
    let query = TaskQuery {
        states: if all { TaskState::ALL.into() } else { Vec::new() },
        ..TaskQuery::default()
    };
    let (mut offers, _) = cx.client.read(ReadTasks::new(query, None), usize::MAX).block_on()?;
    offers.retain(|task| task.offer.is_some());
    offers.sort_by_key(|task| task.fields.offered);
    if cx.out.json {
        let offers = Vec::from_iter(offers.iter().map(OfferAnswer::from));
        cx.out.json_line(&json!({ "offers": offers }));
        return Ok(Outcome::Done);
    }
    let vessels = cx.call(ReadFleet::new())?.vessels;
    let cells = |offered: &Task| {
        let to = vessels.iter().find(|vessel| Some(vessel.id) == offered.fields.to);
        let closing = offered.claim.as_ref().and_then(|claim| claim.closing.as_ref());
        let notes = offered.fields.title.iter().chain(closing).map(String::as_str);
        [
            offered.work.key.to_string(),
            match offered.state {
                TaskState::Blocked | TaskState::Deferred | TaskState::Review => {
                    words::label(offered.state)
                }
                _ => OfferAnswer::state(offered).to_owned(),
            },
            format!("{}/{}", offered.failures, offered.fields.attempts),
            to.map_or("anyone", |vessel| vessel.name.as_str()).to_owned(),
            offered.claim.as_ref().map(words::short_holder).unwrap_or_default(),
            Vec::from_iter(notes).join(" → "),
        ]
    };
    let mut lines = if offers.is_empty() {
        let offer = cx.command("cell offer KEY");
        vec![format!("Nothing is on offer. The owner offers work with: {offer}")]
    } else {
        let rows = offers.iter().map(|it| (it.work.repo.as_ref(), cells(it)));
        tables_by_repo(["KEY", "STATE", "FAILED", "FOR", "LAST HOLDER", "WORK"], rows)
    };
    if offers.iter().any(|offered| OfferAnswer::state(offered) == "set-aside") {
        lines.push("To give work that is set aside new attempts, offer it again.".to_owned());
    }
    lines.iter().for_each(|line| cx.out.line(line));
    Ok(Outcome::Done)
}

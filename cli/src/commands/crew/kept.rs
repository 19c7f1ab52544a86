//! `crew memory` and `crew replies`, which need neither a model nor a running crew.

use anyhow::{Result, ensure};
use creatura_crew::{CrewClient, Kept, Talk};
use creatura_front::output::table;
use creatura_front::{Context, Outcome, words};
use creatura_ledger::Name;
use serde_json::json;

use crate::args::MemoryCommand;

pub(super) fn memory(
    cx: &mut Context,
    client: &CrewClient,
    order: Option<MemoryCommand>,
) -> Result<Outcome> {
    let order = order.unwrap_or(MemoryCommand::List { seat: None });
    cx.out.json |= matches!(order, MemoryCommand::Export { .. });
    match order {
        MemoryCommand::List { seat } | MemoryCommand::Export { seat } => {
            let all = client.memory(seat.as_ref())?;
            check_seat(cx, client, seat.as_ref().filter(|_| all.is_empty()))?;
            let row = |Kept { seat, key, text, sealed, time, .. }: &Kept| {
                let state = if text.is_none() {
                    "purged"
                } else if *sealed {
                    "sealed"
                } else {
                    "kept"
                };
                [
                    seat.to_string(),
                    key.clone(),
                    state.into(),
                    time.clone(),
                    text.clone().unwrap_or_default(),
                ]
            };
            cx.out.result(&json!({ "records": all }), || match all.is_empty() {
                true => vec!["Nothing is remembered.".into()],
                false => table(["SEAT", "KEY", "STATE", "WRITTEN", "TEXT"], all.iter().map(row)),
            });
        }
        MemoryCommand::Purge { seat, keys, .. } => {
            let (keys, asks) = client.purge(&seat, &keys)?;
            check_seat(cx, client, Some(&seat).filter(|_| keys.is_empty()))?;
            let line = format!(
                "Purged [{}] from {seat}. Kept asks deleted with that: {asks}.",
                keys.join(", ")
            );
            cx.out.result(&json!({ "seat": seat, "purged": keys, "asks": asks }), || vec![line]);
        }
    }
    Ok(Outcome::Done)
}

pub(super) fn replies(
    cx: &mut Context,
    client: &CrewClient,
    seat: Option<Name>,
    session: Option<String>,
    count: usize,
) -> Result<Outcome> {
    let all = client.replies(count, |ask| {
        seat.as_ref().is_none_or(|it| *it == ask.seat)
            && session.as_ref().is_none_or(|it| *it == ask.session)
    })?;
    check_seat(cx, client, seat.as_ref().filter(|_| all.is_empty()))?;
    let json = |Talk { ask, ending, time, .. }: &Talk| json!({ "ask": ask.id, "seat": ask.seat, "by": ask.by, "session": ask.session, "time": time.to_string(), "text": ask.text, "outcome": ending.outcome, "reply": ending.reply });
    let lines = |Talk { ask, ending, time, .. }: &Talk| {
        let (outcome, ago) = (words::label(ending.outcome), words::ago(*time));
        let head = format!(
            "{}  {} asked {} in {}; {outcome} {ago}",
            ask.id, ask.by, ask.seat, ask.session
        );
        let asked = ask.text.lines().map(|line| format!("  > {line}"));
        let said = ending.reply.lines().map(|line| format!("  {line}"));
        Vec::from_iter([head].into_iter().chain(asked).chain(said))
    };
    cx.out.result(&json!({ "replies": Vec::from_iter(all.iter().map(json)) }), || {
        match all.is_empty() {
            true => vec!["No such ask is kept here.".into()],
            false => Vec::from_iter(all.iter().map(lines)).join(&String::new()),
        }
    });
    Ok(Outcome::Done)
}

/// An empty answer must not hide a slip in a seat's name.
fn check_seat(cx: &Context, client: &CrewClient, seat: Option<&Name>) -> Result<()> {
    let Some(seat) = seat else { return Ok(()) };
    let (me, all) = (cx.home.identity()?.vessel(), client.roster()?);
    ensure!(
        all.iter().any(|it| it.status.author.name == *seat && it.status.author.vessel == me),
        "no seat of this machine is named {seat}; `{}` lists them",
        cx.command("crew roster")
    );
    Ok(())
}

//! `crew roster` and `crew card`.

use anyhow::{Result, bail};
use creatura_actors::api::ReadFleet;
use creatura_actors::crew::{Client, Seat};
use creatura_ledger::{Berth, Presence};
use serde_json::{Value, json};

use crate::commands::{fleet, runner};
use crate::output::table;
use crate::{Context, Outcome, words};

pub(super) fn roster(cx: &mut Context, client: &Client) -> Result<Outcome> {
    runner::refresh(cx)?;
    let (seats, next) = (client.roster()?, cx.command("crew up --detach"));
    cx.out.result(&all_json(&seats), || match seats.is_empty() {
        true => vec![format!("No crew has been seated. Start one with: {next}")],
        false => lines(&seats),
    });
    Ok(Outcome::Done)
}

pub(super) fn card(cx: &mut Context, client: &Client, name: &str) -> Result<Outcome> {
    let Seat { berth, pid, .. } = find(cx, client, name)?;
    let (author, birth) = (&berth.author, berth.birth.clone().unwrap_or_default());
    let why = berth.why.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
    let joined = |text: String| berth.birth.is_some().then_some(text);
    let fields = [
        ("seat", Some(format!("{}@{}", author.name, author.vessel_name))),
        ("nature", Some(birth.nature).filter(|it| !it.is_empty())),
        ("function", joined(birth.function.unwrap_or("resident".into()))),
        ("state", Some(format!("{}{why}, since {}", words::label(berth.state), berth.since))),
        ("life", joined(birth.life.to_string())),
        ("pid", pid.map(|it| it.to_string())),
        ("may", joined(birth.capabilities.join(", "))),
        ("prefers", birth.mind),
        ("template", joined(format!("{} {}", birth.version, birth.template))),
        ("policy", joined(format!("{} {}", birth.policy_version, birth.policy))),
        ("cell", Some(author.cell.to_string())),
    ];
    let line = |(name, text): (&str, Option<String>)| Some(format!("{name:<10}{}", text?));
    cx.out.result(&json(&berth, pid), || fields.into_iter().filter_map(line).collect());
    Ok(Outcome::Done)
}

/// A bare name means this machine's seat while its crew runs, and otherwise the one that is alive.
pub(super) fn find(cx: &Context, client: &Client, text: &str) -> Result<Seat> {
    let (name, vessel) = match text.trim().split_once('@') {
        Some((name, vessel)) => {
            (name, Some(fleet::find(&cx.home.call(ReadFleet::new())?, vessel)?))
        }
        None => (text.trim(), None),
    };
    let (me, is_up, mut seats) = (cx.home.identity()?.vessel(), client.is_up(), client.roster()?);
    seats.retain(|it| {
        it.berth.author.name.as_str() == name
            && vessel.is_none_or(|id| id == it.berth.author.vessel)
    });
    let rank = |it: &Seat| {
        let is_own = it.berth.author.vessel == me;
        (is_own && is_up, it.berth.state == Presence::Alive, is_own)
    };
    let best = seats.iter().map(rank).max();
    seats.retain(|it| Some(rank(it)) == best);
    match &seats[..] {
        [one] => Ok(one.clone()),
        [] if !is_up && vessel.is_none() => bail!(
            "no seat is named {text}, and no crew is running here; start one with `{}`",
            cx.command("crew up --detach")
        ),
        [] => bail!("no seat is named {text}; `{}` lists them", cx.command("crew roster")),
        all => {
            let names = all.iter().map(|it| format!("{name}@{}", it.berth.author.vessel_name));
            bail!("several machines have a {name}; say {}", Vec::from_iter(names).join(" or "))
        }
    }
}

pub(super) fn lines(seats: &[Seat]) -> Vec<String> {
    let row = |Seat { berth, pid, .. }: &Seat| {
        let birth = berth.birth.clone().unwrap_or_default();
        let is_stuck = matches!(berth.state, Presence::Parked | Presence::Refused);
        [
            berth.author.name.to_string(),
            berth.author.vessel_name.to_string(),
            words::label(berth.state),
            birth.life.to_string(),
            pid.map(|it| it.to_string()).unwrap_or_default(),
            berth.why.clone().filter(|_| is_stuck).unwrap_or(birth.nature),
        ]
    };
    table(["SEAT", "MACHINE", "STATE", "LIFE", "PID", "ABOUT"], seats.iter().map(row))
}

pub(super) fn all_json(seats: &[Seat]) -> Value {
    json!({ "seats": Vec::from_iter(seats.iter().map(|it| json(&it.berth, it.pid))) })
}

pub(in crate::commands) fn json(berth: &Berth, pid: Option<u32>) -> Value {
    let (author, birth) = (&berth.author, berth.birth.as_ref());
    json!({
        "name": author.name,
        "cell": author.cell,
        "vessel": author.vessel,
        "vessel_name": author.vessel_name,
        "state": berth.state,
        "why": berth.why,
        "since": berth.since.to_string(),
        "pid": pid,
        "life": birth.map_or(0, |it| it.life),
        "nature": birth.map(|it| &it.nature),
        "function": birth.and_then(|it| it.function.as_ref()),
        "mind": birth.and_then(|it| it.mind.as_ref()),
        "capabilities": birth.map_or(&[][..], |it| &it.capabilities),
        "template": birth.map(|it| json!({ "version": it.version, "hash": it.template })),
        "policy": birth.map(|it| json!({ "version": it.policy_version, "hash": it.policy })),
    })
}

//! `crew roster` and `crew card`.

use anyhow::{Result, bail};
use creatura_actors::api::ReadFleet;
use creatura_crew::{CrewClient, Presence, Seat, SeatAnswer};
use creatura_front::output::table;
use creatura_front::{Context, Outcome};
use pollster::FutureExt;
use serde_json::{Value, json};

pub(super) fn roster(cx: &mut Context, client: &CrewClient) -> Result<Outcome> {
    cx.client.refresh().block_on()?;
    let (seats, next) = (client.roster()?, cx.command("crew up --detach"));
    cx.out.result(&all_json(&seats), || match seats.is_empty() {
        true => vec![format!("No crew has been seated. Start one with: {next}")],
        false => lines(&seats),
    });
    Ok(Outcome::Done)
}

pub(super) fn card(cx: &mut Context, client: &CrewClient, name: &str) -> Result<Outcome> {
    let Seat { status, pid, .. } = find(cx, client, name)?;
    let (author, birth) = (&status.author, status.birth.clone().unwrap_or_default());
    let why = status.why.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
    let joined = |text: String| status.birth.is_some().then_some(text);
    let fields = [
        ("seat", Some(format!("{}@{}", author.name, author.vessel_name))),
        ("nature", Some(birth.nature).filter(|it| !it.is_empty())),
        ("function", joined(birth.function.unwrap_or("resident".into()))),
        ("state", Some(format!("{}{why}, since {}", status.label(), status.since))),
        ("life", joined(birth.life.to_string())),
        ("pid", pid.map(|pid| pid.to_string())),
        ("may", joined(birth.capabilities.join(", "))),
        ("prefers", birth.mind),
        ("template", joined(format!("{} {}", birth.version, birth.template))),
        ("policy", joined(format!("{} {}", birth.policy_version, birth.policy))),
        ("cell", Some(author.cell.to_string())),
    ];
    let line = |(name, text): (&str, Option<String>)| Some(format!("{name:<10}{}", text?));
    cx.out.result(&SeatAnswer::new(&status, pid), || fields.into_iter().filter_map(line).collect());
    Ok(Outcome::Done)
}

/// A bare name means this machine's seat while its crew runs, and otherwise the one that is alive.
pub(super) fn find(cx: &Context, client: &CrewClient, text: &str) -> Result<Seat> {
    let (name, vessel) = match text.trim().split_once('@') {
        Some((name, vessel)) => (name, Some(cx.call(ReadFleet::new())?.find(vessel)?)),
        None => (text.trim(), None),
    };
    let (me, is_up, mut seats) = (cx.home.identity()?.vessel(), client.is_up(), client.roster()?);
    seats.retain(|seat| {
        seat.status.author.name.as_str() == name
            && vessel.is_none_or(|id| id == seat.status.author.vessel)
    });
    let rank = |seat: &Seat| {
        let is_own = seat.status.author.vessel == me;
        (is_own && is_up, seat.status.state == Presence::Alive, is_own)
    };
    let best = seats.iter().map(rank).max();
    seats.retain(|seat| Some(rank(seat)) == best);
    match &seats[..] {
        [one] => Ok(one.clone()),
        [] if !is_up && vessel.is_none() => bail!(
            "no seat is named {text}, and no crew is running here; start one with `{}`",
            cx.command("crew up --detach")
        ),
        [] => bail!("no seat is named {text}; `{}` lists them", cx.command("crew roster")),
        all => {
            let names = all.iter().map(|seat| format!("{name}@{}", seat.status.author.vessel_name));
            bail!("several machines have a {name}; say {}", Vec::from_iter(names).join(" or "))
        }
    }
}

pub(super) fn lines(seats: &[Seat]) -> Vec<String> {
    let row = |Seat { status, pid, .. }: &Seat| {
        let birth = status.birth.clone().unwrap_or_default();
        let is_stuck = matches!(status.state, Presence::Parked | Presence::Refused);
        [
            status.author.name.to_string(),
            status.author.vessel_name.to_string(),
            status.label(),
            birth.life.to_string(),
            pid.map(|pid| pid.to_string()).unwrap_or_default(),
            status.why.clone().filter(|_| is_stuck).unwrap_or(birth.nature),
        ]
    };
    table(["SEAT", "MACHINE", "STATE", "LIFE", "PID", "ABOUT"], seats.iter().map(row))
}

pub(super) fn all_json(seats: &[Seat]) -> Value {
    json!({ "seats": Vec::from_iter(seats.iter().map(|it| SeatAnswer::new(&it.status, it.pid))) })
}

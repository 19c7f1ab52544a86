//! `cell ledger`.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use creatura_actors::api::{Fleet, ReadArrivals, ReadFleet, ReadLines};
use creatura_ledger::{
    Author, Blob, CellId, CrewEntry, EntryId, Filter, Line, Name, Payload, VesselId, Work,
};
use serde::Serialize;
use serde_json::Value;

use super::follow::Follower;
use crate::args::Listing;
use crate::output::note;
use crate::scope::Scope;
use crate::{Context, Outcome, words};

/// Only what the entry and its cell's id fix, so that every vessel prints the same bytes.
#[derive(Serialize)]
pub(super) struct JsonLine<'a> {
    id: EntryId,
    time: String,
    cell: CellId,
    name: &'a Name,
    vessel: VesselId,
    seq: u64,
    kind: &'a str,
    payload: Option<Value>,
    /// For a payload that is not JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_base64: Option<&'a Blob>,
}

pub(crate) fn list(cx: &mut Context, scope: &Scope, listing: Listing) -> Result<Outcome> {
    let find = |cx: &Context| {
        let find = |by: &String| find_cells(&cx.home.call(ReadFleet::new())?, by.trim());
        listing.by.as_ref().map(find).transpose()
    };
    let kind = listing.kind.map(|kind| match kind.trim().to_lowercase().as_str() {
        "warn" => "warning".to_owned(),
        "hand-off" => "handoff".to_owned(),
        kind => kind.to_owned(),
    });
    let (mut filter, mut after, mut any) = (Filter::default(), None, false);
    (filter.cells, filter.kind) = (find(cx)?, kind);
    if let Some(Work { key, repo }) = listing.key.map(|key| scope.work(key)).transpose()? {
        let is_narrowed = repo.is_some() || scope.global;
        (filter.key, filter.repos) = (Some(key), is_narrowed.then(|| Vec::from_iter(repo)));
    }
    if listing.follow {
        filter.before = Some(cx.home.call(ReadArrivals::new(Filter::default(), None))?.1);
    }
    loop {
        let page = cx.home.call(ReadLines::new(filter.clone(), after))?;
        any |= !page.lines.is_empty();
        print(cx, &page.lines);
        after = page.next;
        if after.is_none() || cx.out.is_closed() {
            break;
        }
    }
    if !any && !cx.out.json && !listing.follow {
        note("No entry matches.");
    }
    let (mut from, mut follower) = (filter.before.take(), Follower::new());
    while from.is_some() && !cx.out.is_closed() {
        let end = cx.home.call(ReadArrivals::new(Filter::default(), None))?.1;
        if from < Some(end) {
            // A cell of that name may have begun to write on another vessel.
            filter.cells = find(cx)?;
            let (lines, next) = cx.home.call(ReadArrivals::new(filter.clone(), from))?;
            print(cx, &lines);
            from = Some(next);
        } else {
            // A repair counts afresh.
            from = Some(end);
        }
        if from >= Some(end) && !follower.pause(cx)? {
            break;
        }
    }
    Ok(Outcome::Done)
}

fn print(cx: &mut Context, lines: &[Line]) {
    for line in lines {
        if cx.out.json { cx.out.json_line(&json(line)) } else { cx.out.line(&text(line)) }
    }
}

/// A name matches its cell on every vessel. An id's prefix must match one cell, or one vessel.
fn find_cells(fleet: &Fleet, text: &str) -> Result<Vec<CellId>> {
    let authors = || fleet.cells.iter().map(|cell| &cell.author);
    let matching = |fits: &dyn Fn(&Author) -> bool| -> Vec<&Author> {
        authors().filter(|it| fits(it)).collect()
    };
    let begins =
        |id: String, prefix: &str| !prefix.is_empty() && id.starts_with(&prefix.to_lowercase());
    let mut found = matching(&|it| it.name.as_str() == text);
    let mut meant = 1;
    if let Some((cell, vessel)) = text.rsplit_once('@').filter(|_| found.is_empty()) {
        let named = fleet.vessels.iter().any(|it| it.name.as_str() == vessel);
        found = matching(&|it| {
            let on = if named {
                it.vessel_name.as_str() == vessel
            } else {
                begins(it.vessel.to_string(), vessel)
            };
            on && (cell.is_empty() || it.name.as_str() == cell)
        });
        meant = BTreeSet::from_iter(found.iter().map(|it| it.vessel)).len();
    } else if found.is_empty() {
        found = matching(&|it| begins(it.cell.to_string(), text));
        meant = found.len();
    }
    match meant {
        0 => bail!(
            "no cell `{text}` has written here; `creatura cell vessels` lists those that have"
        ),
        1 => Ok(found.into_iter().map(|it| it.cell).collect()),
        _ => bail!("`{text}` begins {meant} ids; give more of it"),
    }
}

pub(super) fn json(line: &Line) -> JsonLine<'_> {
    let mut payload: Option<Value> = serde_json::from_slice(&line.payload).ok();
    // These bytes must be the same in every release, whatever features serde_json is built with.
    payload.iter_mut().for_each(Value::sort_all_objects);
    JsonLine {
        id: line.order.place.id,
        time: line.order.time.to_string(),
        cell: line.author.cell,
        name: &line.author.name,
        vessel: line.author.vessel,
        seq: line.order.place.seq,
        kind: &line.kind,
        payload_base64: payload.is_none().then_some(&line.payload),
        payload,
    }
}

fn text(line: &Line) -> String {
    let by = format!("{}@{}", line.author.name, line.author.vessel_name);
    let (time, id) = (line.order.time, line.order.place.id.short());
    format!("{time}  {id}  {by:<20}  {:<9}  {}", line.kind, what(line)).trim_end().to_owned()
}

/// What an entry says.
pub(super) fn what(line: &Line) -> String {
    let with = |start: String, words: Option<&str>| {
        words.map_or(start.clone(), |it| format!("{start}: {it}"))
    };
    let raw = || String::from_utf8_lossy(&line.payload);
    match Payload::read(&line.kind, &line.payload) {
        Payload::Hello(hello) => {
            let machine = super::fleet::hardware(&hello.hardware);
            hello
                .addresses
                .first()
                .map_or(machine.clone(), |address| format!("{machine}, at {address}"))
        }
        Payload::Claim(claim) => {
            let paths =
                claim.paths.map(|it| format!(" [{}]", words::paths(&it))).unwrap_or_default();
            let start =
                format!("{}{paths}, generation {}", words::work(&claim.work), claim.generation);
            with(start, claim.goal.as_deref())
        }
        Payload::Confirm(it) | Payload::Stand(it) | Payload::Yield(it) => {
            let mut parts = vec![format!("{}, claim {}", it.work.key, it.claim.short())];
            let witnesses = Vec::from_iter(it.witnesses.iter().map(|id| id.short())).join(" ");
            parts.extend((!witnesses.is_empty()).then(|| format!("witnessed by {witnesses}")));
            parts.extend(it.takes.iter().map(|it| format!("takes over {}", it.claim.short())));
            parts.extend(it.to.map(|to| format!("lost to {}", to.claim.short())));
            parts.join(", ")
        }
        Payload::Decline(it) => with(it.work.key.to_string(), it.reason.as_deref()),
        Payload::Progress(report) | Payload::Release(report) | Payload::Handoff(report) => {
            let delivered = if report.delivered { " (delivered)" } else { "" };
            with(format!("{}{delivered}", report.work.key), report.words())
        }
        Payload::Intent(it) => {
            with(format!("{} {}", words::label(it.wish), it.report.work.key), it.report.words())
        }
        Payload::Wait(it) => format!("{}, number {}", words::work(&it.work), it.number),
        Payload::Leave(it) => words::work(&it.work),
        Payload::Roll(it) => format!("for the witnesses that {} proposes", it.set.short()),
        Payload::Heartbeat(_) => String::new(),
        Payload::Warning(warning) => with(warning.subject, Some(&warning.evidence)),
        Payload::File(file) => {
            format!(
                "{}, {}, sealed for {}",
                file.artifact.short(),
                words::size(file.size),
                file.recipients.len()
            )
        }
        Payload::Crew(entry) => of_crew(entry),
        Payload::Unknown if line.kind.starts_with("x-") => raw().into_owned(),
        Payload::Unreadable => format!("(a payload that this version can't read) {}", raw()),
        _ => format!("(a kind that this version does not know) {}", raw()),
    }
}

fn of_crew(entry: CrewEntry) -> String {
    match entry {
        CrewEntry::Join(it) => {
            format!("life {}, policy {}, template {}", it.life, it.policy_version, it.template)
        }
        CrewEntry::Presence { state, why } => format!("{}: {why}", words::label(state)),
        CrewEntry::Park { deaths, why } => format!("after {deaths} deaths: {why}"),
        CrewEntry::Ask { ask, seat, .. } => format!("ask:{ask} of {seat}"),
        CrewEntry::Journey { ask, step, .. } => format!("ask:{ask} {step}"),
        CrewEntry::Cancel { ask } => format!("ask:{ask}"),
        CrewEntry::Marker { id, marker, .. } => format!("{id} {marker}"),
        CrewEntry::Meter { ask, model, tokens_in, tokens_out, dollars } => {
            format!("ask:{ask} {model}, {tokens_in} in, {tokens_out} out, ${dollars:.6}")
        }
        _ => String::new(),
    }
}

//! `cell board`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use creatura_actors::api::ReadBoard;
use creatura_actors::now;
use creatura_ledger::{BoardRow, Footing, Stake, Standing, State};
use serde_json::{Value, json};

use super::follow::Follower;
use crate::output::table;
use crate::{Context, Outcome, words};

pub(crate) fn board(cx: &mut Context, all: bool, watch: bool) -> Result<Outcome> {
    let (mut follower, mut shown) = (Follower::new(), None);
    // A terminal shows one board, whose ages go on. Anything else gets a board for each change.
    let redraws = watch && !cx.out.json && cx.out.is_terminal();
    loop {
        let mut rows = read(cx, all)?;
        let json = json!({ "claims": Vec::from_iter(rows.iter().map(row_json)) });
        if redraws {
            // What does not fit should be the oldest.
            rows.reverse();
            cx.out.screen(&text(cx, &rows, all));
        } else if shown.as_ref() != Some(&json) {
            let gap = shown.is_some().then(String::new);
            let lines = if cx.out.json { Vec::new() } else { text(cx, &rows, all) };
            cx.out.result(&json, || gap.into_iter().chain(lines).collect());
        }
        shown = Some(json);
        if !watch || !follower.pause(cx)? {
            return Ok(Outcome::Done);
        }
    }
}

fn read(cx: &Context, all: bool) -> Result<Vec<BoardRow>> {
    let (mut rows, mut after) = (Vec::new(), None);
    loop {
        let page = cx.home.call(ReadBoard::new(all, after))?;
        rows.extend(page.rows);
        after = page.next;
        if after.is_none() {
            rows.sort_by_key(|row| row.standing.claim);
            return Ok(rows);
        }
    }
}

fn text(cx: &Context, rows: &[BoardRow], all: bool) -> Vec<String> {
    if !rows.is_empty() {
        return lines(rows);
    }
    let (others, claim) =
        (if all { "" } else { " (--all shows finished work)" }, cx.command("cell claim KEY"));
    vec![format!("Nobody holds anything{others}. Claim work with: {claim}")]
}

pub(super) fn holder_json(claim: &Standing) -> Value {
    let by = &claim.holder;
    json!({ "cell": by.cell, "name": by.name, "vessel": by.vessel, "vessel_name": by.vessel_name, "session": claim.session })
}

/// It leaves out when this vessel heard the holder, so that equal ledgers print equal boards.
pub(super) fn claim_json(claim: &Standing) -> Value {
    json!({
        "key": claim.work.key,
        "repo": claim.work.repo,
        "stake": claim.stake(),
        "state": claim.state,
        "holder": holder_json(claim),
        "confirmed": claim.footing == Footing::Confirmed,
        "claim": claim.claim.place.id,
        "generation": claim.generation,
        "goal": claim.goal,
        "since": claim.claim.time.to_string(),
        "lease_ms": claim.lease.as_millis() as u64,
        "stall_ms": claim.stall.map(|it| it.as_millis() as u64),
        "paths": claim.paths.as_ref().map(|it| &it.globs),
        "offer": claim.offer,
        "last_entry": claim.last_entry.to_string(),
        "step": claim.step,
        "ended": claim.ended.map(|time| time.to_string()),
        "evidence": claim.closing.as_ref().filter(|_| claim.state == State::Done),
        "reason": claim.closing.as_ref().filter(|_| claim.state == State::HandedOff),
    })
}

pub(super) fn row_json(row: &BoardRow) -> Value {
    let mut json = claim_json(&row.standing);
    json["rivals"] = row.rivals.iter().map(claim_json).collect();
    json["twice"] = json!(row.twice().next().is_some());
    json["displaced"] = json!(row.displaced.as_ref().map(claim_json));
    json
}

fn lines(rows: &[BoardRow]) -> Vec<String> {
    // A session's files are shown in its own row, where it has one in their repository.
    let place = |it: &Standing| (it.holder.cell, it.session.clone(), it.work.repo.clone());
    let claims = || rows.iter().map(|row| &row.standing);
    let sessions =
        BTreeSet::from_iter(claims().filter(|it| it.stake() == Stake::Session).map(place));
    let is_folded = |it: &&Standing| it.stake() == Stake::File && sessions.contains(&place(it));
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for it in claims().filter(is_folded).filter(|it| it.state == State::Held) {
        files.entry(place(it)).or_default().push(words::file(it));
    }
    let cells = |claim: &Standing| {
        let files = files.get(&place(claim)).filter(|_| claim.stake() == Stake::Session);
        let latest = claim.closing.as_ref().or(claim.step.as_ref());
        let note: Vec<&str> = claim.goal.iter().chain(latest).map(String::as_str).collect();
        let paths = claim.paths.as_ref().map(words::paths).or(files.map(|it| it.join(" ")));
        let paths = paths.map(|it| format!(" [{it}]"));
        let doubt = claim.footing != Footing::Confirmed && claim.ended.is_none();
        [
            words::work(&claim.work),
            words::label(claim.state) + if doubt { ", unconfirmed" } else { "" },
            words::holder(claim),
            words::span(claim.ended.unwrap_or_else(now).since(claim.claim.time)),
            claim.ended.map_or_else(|| words::heard(claim), words::ago),
            (note.join(" → ") + &paths.unwrap_or_default()).trim_start().to_owned(),
        ]
    };
    let mut lines = table(
        ["KEY", "STATE", "HOLDER", "FOR", "HEARD", "WORK"],
        claims().filter(|it| !is_folded(it)).map(cells),
    );
    lines.extend(rows.iter().flat_map(conflicts).map(|it| format!("Conflict: {it}")));
    lines
}

pub(super) fn conflicts(row: &BoardRow) -> Vec<String> {
    let BoardRow { standing, rivals, displaced, .. } = row;
    let conflict = |rival: &Standing| {
        let (loser, key) = (words::holder(rival), &rival.work.key);
        if row.twice().any(|it| it.claim == rival.claim) {
            let how = if rival.state == State::Done { "" } else { ", which did not finish" };
            return format!(
                "{key} ran twice: under {}, and under {loser}{how}.",
                words::holder(standing)
            );
        }
        let what = if rival.ended.is_some() && rival.generation < standing.generation {
            format!("held {key} before")
        } else if rival.work == standing.work {
            format!("also claimed {key}")
        } else {
            format!("claimed paths of {} for {key}", standing.work.key)
        };
        let how = if rival.ended.is_some() { "lost" } else { "loses" };
        format!("{loser} {what}, and {how} to {}.", words::holder(standing))
    };
    // One that is still asking has been told nothing, and will yield by itself.
    rivals.iter().filter(|it| it.footing > Footing::Asking).chain(displaced).map(conflict).collect()
}

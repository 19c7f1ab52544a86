//! `cell board`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use creatura_actors::api::ReadBoard;
use creatura_actors::machine::now;
use creatura_board::session::ClaimKind;
use creatura_board::{BoardRow, Certainty, ClaimState, ClaimView};
use creatura_front::answers::RowAnswer;
use creatura_front::output::{clip, tables_by_repo};
use creatura_front::{Context, Outcome, words};
use pollster::FutureExt;
use serde_json::json;

use super::follow::Follower;
use super::task::summary::Backlog;

const NOTE_CHARS_MAX: usize = 160;

pub(crate) fn board(cx: &mut Context, all: bool, watch: bool) -> Result<Outcome> {
    let (mut follower, mut shown) = (Follower::new(), None);
    // A terminal shows one board, whose ages go on. Anything else gets a board for each change.
    let redraws = watch && !cx.out.json && cx.out.is_terminal();
    loop {
        let (mut rows, _) = cx.client.read(ReadBoard::new(all, None), usize::MAX).block_on()?;
        rows.sort_by_key(|row| row.standing.claim);
        let backlog = Backlog::read(cx)?;
        let json = json!({ "claims": Vec::from_iter(rows.iter().map(RowAnswer::from)), "tasks": backlog.json() });
        if redraws {
            // What does not fit should be the oldest.
            rows.reverse();
            cx.out.screen(&text(cx, &rows, all, &backlog));
        } else if shown.as_ref() != Some(&json) {
            let gap = shown.is_some().then(String::new);
            let lines = if cx.out.json { Vec::new() } else { text(cx, &rows, all, &backlog) };
            cx.out.result(&json, || gap.into_iter().chain(lines).collect());
        }
        shown = Some(json);
        if !watch || !follower.pause(cx)? {
            return Ok(Outcome::Done);
        }
    }
}

fn text(cx: &Context, rows: &[BoardRow], all: bool, backlog: &Backlog) -> Vec<String> {
    let (others, tasks) =
        (if all { "" } else { " (--all shows finished work)" }, backlog.lines(cx));
    let is_work =
        |row: &BoardRow| !matches!(row.standing.kind(), ClaimKind::Worker | ClaimKind::Landing);
    let (rows, own): (Vec<_>, Vec<_>) = rows.iter().cloned().partition(is_work);
    let (workers, rows) = (workers(&own), &rows[..]);
    let tasks = [workers, tasks].concat();
    let mut text = match rows {
        [] if tasks.is_empty() => vec![format!(
            "Nobody holds anything{others}. Claim work with: {}",
            cx.command("cell claim KEY")
        )],
        [] => vec![format!("Nothing is held now{others}.")],
        rows => lines(rows),
    };
    text.extend((!tasks.is_empty()).then(String::new).into_iter().chain(tasks));
    text
}

/// The workers that are running, and who is landing.
fn workers(rows: &[BoardRow]) -> Vec<String> {
    let live = Vec::from_iter(rows.iter().map(|row| &row.standing).filter(|it| it.ended.is_none()));
    let said = |it: &&ClaimView| {
        let silence = (it.state == ClaimState::Open)
            .then(|| format!("silent, last heard {}", words::heard(it)));
        let notes =
            Vec::from_iter(it.goal.clone().into_iter().chain(it.step.clone()).chain(silence))
                .join("; ");
        let place = it.work.repo.as_ref().map(|repo| format!(" in {repo}")).unwrap_or_default();
        format!("  {}{place}: {}", words::tasks::author(&it.holder), clip(&notes, NOTE_CHARS_MAX))
    };
    let count = live.iter().filter(|it| it.kind() == ClaimKind::Worker).count();
    (!live.is_empty())
        .then(|| format!("Workers ({count}):"))
        .into_iter()
        .chain(live.iter().map(said))
        .collect()
}

fn lines(rows: &[BoardRow]) -> Vec<String> {
    // A session's files are shown in its own row, where it has one in their repository.
    let place = |it: &ClaimView| (it.holder.cell, it.session.clone(), it.work.repo.clone());
    let claims = || rows.iter().map(|row| &row.standing);
    let sessions = claims().filter(|claim| claim.kind() == ClaimKind::Session);
    let sessions = BTreeSet::from_iter(sessions.map(place));
    let is_folded = |it: &&ClaimView| it.kind() == ClaimKind::File && sessions.contains(&place(it));
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for claim in claims().filter(is_folded).filter(|claim| claim.state == ClaimState::Held) {
        files.entry(place(claim)).or_default().push(words::file(claim));
    }
    let is_task = |it: &ClaimView| it.offer.is_some() || it.head.proof.is_some();
    let cells = |claim: &ClaimView| {
        let files = files.get(&place(claim)).filter(|_| claim.kind() == ClaimKind::Session);
        let latest = claim.closing.as_ref().or(claim.step.as_ref());
        let note: Vec<&str> = claim.goal.iter().chain(latest).map(String::as_str).collect();
        let paths = claim.paths.as_ref().map(words::paths).or(files.map(|it| it.join(" ")));
        let paths = paths.map(|it| format!(" [{it}]"));
        let doubt = claim.certainty != Certainty::Confirmed && claim.ended.is_none();
        [
            claim.work.key.to_string(),
            words::tasks::assured(claim.state, claim.assurance().filter(|_| is_task(claim)))
                + if doubt { ", unconfirmed" } else { "" },
            words::short_holder(claim),
            words::span(claim.ended.unwrap_or_else(now).since(claim.claim.time)),
            claim.ended.map_or_else(|| words::heard(claim), words::ago),
            (note.join(" → ") + &paths.unwrap_or_default()).trim_start().to_owned(),
        ]
    };
    let header = ["KEY", "STATE", "HOLDER", "FOR", "HEARD", "WORK"];
    let mut lines = tables_by_repo(
        header,
        claims().filter(|it| !is_folded(it)).map(|it| (it.work.repo.as_ref(), cells(it))),
    );
    lines.extend(rows.iter().flat_map(words::conflicts).map(|it| format!("Conflict: {it}")));
    let taken = rows
        .iter()
        .filter_map(|row| row.displaced.as_ref())
        .filter(|it| it.is_taken_over && it.kind() == ClaimKind::Task);
    lines.extend(
        taken.map(|it| format!("{} was taken over from {}.", it.work.key, words::short_holder(it))),
    );
    lines
}

//! `cell redact`.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use creatura_actors::api::{ReadLines, ReadRedactable, ReadTask, Redact};
use creatura_actors::scope::Scope;
use creatura_board::{Payload, Redactable};
use creatura_front::output::{agrees, clip, note};
use creatura_front::words::tasks::author;
use creatura_front::{Context, Outcome, words};
use creatura_ledger::{Filter, Line, Place, REDACTED};
use creatura_mesh::Operation;
use pollster::FutureExt;
use serde_json::json;

use super::ledger::about;
use super::sync::unreached;
use crate::args::Redaction;

const TEXT_CHARS_MAX: usize = 100;
/// Entries of each sort that are shown.
const SHOWN_MAX: usize = 40;

pub(crate) fn redact(cx: &mut Context, scope: &Scope, args: Redaction) -> Result<Outcome> {
    cx.home.owner_key()?;
    // Others may have repeated the text.
    cx.client.run(Operation::Sync, Vec::new()).block_on()?;
    let work = args.key.map(|key| scope.work(key)).transpose()?;
    let places = match &work {
        Some(work) => {
            let lines = cx.client.read(about(scope, work.clone()), usize::MAX).block_on()?.0;
            let is_known = !lines.is_empty() || cx.call(ReadTask::new(work.clone(), 0))?.is_some();
            ensure!(is_known, "no entry is about {}", words::work(work));
            let repo_of = |line: &Line| {
                Payload::read(&line.kind, &line.payload).works().next().map(|it| it.repo.clone())
            };
            let repos = BTreeSet::from_iter(lines.iter().filter_map(repo_of));
            ensure!(
                repos.len() < 2 || work.repo.is_some(),
                "several repositories have the key {}; run this in the work tree of one, or give --global",
                work.key
            );
            lines.iter().map(|line| line.order.place).collect()
        }
        None => named(cx, &args.entries)?,
    };
    let (needed, free): (Vec<_>, Vec<_>) =
        cx.call(ReadRedactable::new(places))?.into_iter().partition(|it| it.is_needed);
    show(
        "These are from before encryption and can only be erased whole, but a claim's standing rests on each. They stay:",
        &needed,
    );
    show("This text would be erased from every machine and hub, for good:", &free);
    let ids = |all: &[Redactable]| Vec::from_iter(all.iter().map(|it| it.line.order.place.id));
    let mut json =
        json!({ "redacted": ids(&free), "kept": ids(&needed), "reached": [], "unreached": [] });
    let mut lines = vec!["There is no text there that can be erased.".to_owned()];
    if !free.is_empty() {
        ensure!(
            args.yes || agrees("Erase it?"),
            "nothing was erased; to go on, answer y or give --yes"
        );
        let count = cx.call(Redact::new(free.iter().map(|it| it.line.order.place).collect()))?;
        let told = cx.client.run(Operation::Sync, Vec::new()).block_on()?;
        (json["reached"], json["unreached"]) = (json!(told.reached), unreached(&told));
        lines = vec![format!("Erased the text of {}.", words::entries(count as u64))];
        lines.extend(
            told.missed
                .iter()
                .map(|(who, _)| format!("{who} was not reached, and erases it at its next sync.")),
        );
        lines.push(
            "Exports, backups and revoked machines still have it, so change the secret too."
                .to_owned(),
        );
    }
    let task = work.map(|work| cx.call(ReadTask::new(work, 0))).transpose()?.flatten();
    if let Some(task) =
        task.as_ref().map(|it| &it.task).filter(|it| it.title() == REDACTED && !it.state.is_ended())
    {
        let edit = cx.command(&format!(
            "task edit {} --title TEXT",
            words::shell_word(task.work.key.as_str())
        ));
        lines.push(format!(
            "Its task is still open, and says nothing now. Write it anew with: {edit}"
        ));
    }
    let has_offer = task.and_then(|it| it.task.fields.title).is_some_and(|title| title != REDACTED);
    if has_offer {
        note(
            "Its task's title stays. That is from an offer of an earlier release, which the owner signed whole.",
        );
    }
    cx.out.result(&json, || lines);
    Ok(if needed.is_empty() && !has_offer { Outcome::Done } else { Outcome::Failed })
}

/// The entries whose ids begin with these digits.
fn named(cx: &Context, starts: &[String]) -> Result<Vec<Place>> {
    let mut found =
        Vec::from_iter(starts.iter().map(|start| (start.trim().to_lowercase(), Vec::new())));
    let look = |lines: Vec<Line>| {
        for place in lines.iter().map(|line| line.order.place) {
            let id = place.id.to_string();
            found
                .iter_mut()
                .filter(|(start, _)| id.starts_with(start))
                .for_each(|it| it.1.push(place));
        }
        true
    };
    cx.client.each_page(ReadLines::new(Filter::default(), None), look).block_on()?;
    let only = |(start, places): (String, Vec<Place>)| match places[..] {
        [place] => Ok(place),
        [] => bail!(
            "no entry's id begins with {start}; `{}` lists them, and a work's key goes after --key",
            cx.command("cell ledger")
        ),
        _ => bail!("several entries' ids begin with {start}; give more of it"),
    };
    found.into_iter().map(only).collect()
}

fn show(heading: &str, all: &[Redactable]) {
    (!all.is_empty()).then(|| note(heading));
    for Redactable { line, texts, .. } in all.iter().take(SHOWN_MAX) {
        let texts = Vec::from_iter(texts.iter().map(|text| clip(text, TEXT_CHARS_MAX))).join(" | ");
        note(&format!(
            "  {}  {} by {}: {texts}",
            line.order.place.id.short(),
            line.kind,
            author(&line.author)
        ));
    }
    (all.len() > SHOWN_MAX).then(|| note(&format!("  and {} more", all.len() - SHOWN_MAX)));
}

//! `cell ledger`.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use creatura_actors::api::{Fleet, ReadArrivals, ReadFleet, ReadLines};
use creatura_actors::scope::Scope;
use creatura_board::{Work, WorkKey};
use creatura_crew::CrewEntry;
use creatura_front::answers::EntryAnswer;
use creatura_front::output::{Output, note};
use creatura_front::{Context, Outcome, words};
use creatura_ledger::view::Key;
use creatura_ledger::{Author, CellId, Filter, Line};
use pollster::FutureExt;

use super::follow::Follower;
use crate::args::Listing;

pub(crate) fn list(cx: &mut Context, scope: &Scope, listing: Listing) -> Result<Outcome> {
    let find = |cx: &Context| {
        let find = |by: &String| find_cells(&cx.call(ReadFleet::new())?, by.trim());
        listing.by.as_ref().map(find).transpose()
    };
    let kind = listing.kind.map(|kind| match kind.trim().to_lowercase().as_str() {
        "warn" => "warning".to_owned(),
        "hand-off" => "handoff".to_owned(),
        kind => kind.to_owned(),
    });
    let (filter, mut any) = (Filter { cells: find(cx)?, kind, ..Filter::default() }, false);
    let mut read = ReadLines::new(filter.clone(), None);
    if let Some(work) = listing.key.map(|key| scope.work(key)).transpose()? {
        read = about(scope, work);
        read.filter = Filter { list: read.filter.list, ..filter };
    }
    if listing.follow {
        read.filter.before = Some(cx.call(ReadArrivals::new(Filter::default(), None))?.1);
    }
    let printing = cx.client.each_page(read.clone(), |lines| {
        any |= !lines.is_empty();
        print(&mut cx.out, &lines);
        !cx.out.is_closed()
    });
    printing.block_on()?;
    let ReadLines { mut filter, repos, .. } = read;
    if !any && !cx.out.json && !listing.follow {
        note("No entry matches.");
    }
    let (mut from, mut follower) = (filter.before.take(), Follower::new());
    while from.is_some() && !cx.out.is_closed() {
        let end = cx.call(ReadArrivals::new(Filter::default(), None))?.1;
        if from < Some(end) {
            // A cell of that name may have begun to write on another vessel.
            filter.cells = find(cx)?;
            let (lines, next) =
                cx.call(ReadArrivals { filter: filter.clone(), from, repos: repos.clone() })?;
            print(&mut cx.out, &lines);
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

/// Outside a work tree that is the key in every repository.
pub(super) fn about(scope: &Scope, Work { key, repo }: Work) -> ReadLines {
    let filter = Filter { list: Some(list_of(&key)), ..Filter::default() };
    ReadLines {
        repos: (repo.is_some() || scope.global).then(|| Vec::from_iter(repo)),
        ..ReadLines::new(filter, None)
    }
}

/// The entries that `--key` means. `ask:` and an ask's id is its journey, and `ask:review` is work.
pub(super) fn list_of(key: &WorkKey) -> Key {
    let is_id = |id: &&str| id.len() == 8 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    let ask = key.as_str().strip_prefix("ask:").filter(is_id).and_then(|id| id.parse().ok());
    ask.map_or_else(|| key.trail(), |ask| CrewEntry::journey_of(&ask))
}

/// What an entry says.
pub(super) fn what(line: &Line) -> String {
    CrewEntry::read(&line.kind, &line.payload)
        .map_or_else(|| words::entry(line), |entry| entry.to_string())
}

fn print(out: &mut Output, lines: &[Line]) {
    for line in lines {
        if out.json { out.json_line(&EntryAnswer::from(line)) } else { out.line(&text(line)) }
    }
}

/// A name matches its cell on every vessel. An id's prefix must match one cell, or one vessel.
fn find_cells(fleet: &Fleet, text: &str) -> Result<Vec<CellId>> {
    let authors = || fleet.cells.iter().map(|cell| &cell.author);
    let matching = |fits: &dyn Fn(&Author) -> bool| Vec::from_iter(authors().filter(|it| fits(it)));
    let begins =
        |id: String, prefix: &str| !prefix.is_empty() && id.starts_with(&prefix.to_lowercase());
    let mut found = matching(&|author| author.name.as_str() == text);
    let mut meant = 1;
    if let Some((cell, vessel)) = text.rsplit_once('@').filter(|_| found.is_empty()) {
        let named = fleet.vessels.iter().any(|machine| machine.name.as_str() == vessel);
        found = matching(&|author| {
            let on = match named {
                true => author.vessel_name.as_str() == vessel,
                false => begins(author.vessel.to_string(), vessel),
            };
            on && (cell.is_empty() || author.name.as_str() == cell)
        });
        meant = BTreeSet::from_iter(found.iter().map(|author| author.vessel)).len();
    } else if found.is_empty() {
        found = matching(&|author| begins(author.cell.to_string(), text));
        meant = found.len();
    }
    match meant {
        0 => bail!(
            "no cell `{text}` has written here; `creatura cell vessels` lists those that have"
        ),
        1 => Ok(found.into_iter().map(|author| author.cell).collect()),
        _ => bail!("`{text}` begins {meant} ids; give more of it"),
    }
}

fn text(line: &Line) -> String {
    let by = format!("{}@{}", line.author.name, line.author.vessel_name);
    let (time, id) = (line.order.time, line.order.place.id.short());
    format!("{time}  {id}  {by:<20}  {:<9}  {}", line.kind, what(line)).trim_end().to_owned()
}

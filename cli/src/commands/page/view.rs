//! What the page shows, in the JSON that the commands print.

use std::collections::VecDeque;

use creatura_actors::api::{
    GetStatus, ReadBoard, ReadFleet, ReadLines, ReadOffers, ReadRoster, ReadWarnings,
};
use creatura_actors::{Error, Handle};
use creatura_ledger::{BoardRow, Filter, Line, Repo, Stake, WorkKey};
use serde_json::{Value, json};

use crate::commands::witnesses::Roll;
use crate::commands::{board, crew, fleet, ledger, offers};
use crate::words;

/// Of claims, and of offers. It reads no page that begins past this.
const ROWS_MAX: usize = 2000;
/// The last entries of one key that are shown.
const PATH_LINES_MAX: usize = 200;

/// With `all`, also the work that has ended.
pub(super) async fn fleet(node: &Handle, all: bool) -> Result<Value, Error> {
    let (mut rows, mut is_cut) = claims(node, false).await?;
    if all {
        let (ended, has_more) = claims(node, true).await?;
        let is_shown =
            |it: &BoardRow| it.standing.ended.is_some() && it.standing.stake() != Stake::File;
        rows.extend(ended.into_iter().filter(is_shown));
        is_cut |= has_more;
    }
    rows.sort_by_key(|it| std::cmp::Reverse(it.standing.claim));
    let (mut offered, mut after) = (Vec::new(), None);
    while offered.len() < ROWS_MAX {
        let page = node.call(ReadOffers::new(false, after.take())).await?;
        offered.extend(page.offers);
        let Some(next) = page.next else { break };
        after = Some(next);
    }
    offered.sort_by_key(|it| (it.offer.time, it.id));
    let status = node.call(GetStatus::new()).await?;
    let mut json = fleet::json(&node.call(ReadFleet::new()).await?, status.vessel);
    json["name"] = json!(status.name);
    json["now"] = json!(creatura_actors::now().to_string());
    json["cut"] = json!(is_cut || after.is_some());
    json["claims"] = rows.iter().map(board::row_json).collect();
    json["conflicts"] = rows.iter().flat_map(board::conflicts).collect();
    json["offers"] = offered.iter().map(offers::offer_json).collect();
    json["warnings"] = node.call(ReadWarnings::new()).await?.iter().map(line).collect();
    json["seats"] =
        node.call(ReadRoster::new()).await?.iter().map(|it| crew::roster::json(it, None)).collect();
    let roll = Roll { status: &status, witnesses: &status.witnesses };
    json["witnesses"] = roll.json();
    json["witnesses"]["text"] = json!(roll.summary());
    json["forks"] = status.forks.iter().map(words::fork).collect();
    Ok(json)
}

pub(super) async fn path(node: &Handle, key: WorkKey, repo: Option<Repo>) -> Result<Value, Error> {
    let (mut filter, mut lines, mut after) = (Filter::default(), VecDeque::new(), None);
    (filter.key, filter.repos) = (Some(key), Some(Vec::from_iter(repo)));
    loop {
        let page = node.call(ReadLines::new(filter.clone(), after)).await?;
        lines.extend(page.lines);
        lines.drain(..lines.len().saturating_sub(PATH_LINES_MAX));
        after = page.next;
        if after.is_none() {
            return Ok(json!({ "lines": Vec::from_iter(lines.iter().map(line)) }));
        }
    }
}

async fn claims(node: &Handle, all: bool) -> Result<(Vec<BoardRow>, bool), Error> {
    let (mut rows, mut after) = (Vec::new(), None);
    loop {
        let page = node.call(ReadBoard::new(all, after)).await?;
        rows.extend(page.rows);
        after = page.next;
        if after.is_none() || rows.len() >= ROWS_MAX {
            return Ok((rows, after.is_some()));
        }
    }
}

fn line(line: &Line) -> Value {
    let mut json = json!(ledger::json(line));
    (json["vessel_name"], json["text"]) =
        (json!(line.author.vessel_name), json!(ledger::what(line)));
    json
}

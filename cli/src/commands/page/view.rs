//! What the page shows, in the JSON that the commands print.

use std::collections::VecDeque;

use creatura_actors::api::{
    CountTasks, GetStatus, ReadBoard, ReadEnded, ReadFleet, ReadKey, ReadLines, ReadWarnings,
};
use creatura_actors::{Client, Result, machine};
use creatura_board::tasks::Within;
use creatura_board::{Repo, Work, WorkKey};
use creatura_crew::{SeatAnswer, read_seats};
use creatura_front::answers::{
    EntryAnswer, FleetAnswer, RowAnswer, WitnessesAnswer, counts_answer,
};
use creatura_front::roll::Roll;
use creatura_front::words;
use creatura_ledger::{Filter, Line};
use serde_json::{Value, json};

use crate::commands::ledger;

/// Of claims. It reads no page that begins past this.
const ROWS_MAX: usize = 2000;
/// The last entries of one key that are shown.
const PATH_LINES_MAX: usize = 200;

/// With `all`, also the work that has ended.
pub(super) async fn fleet(client: &Client, command: &str, all: bool) -> Result<Value> {
    let (mut rows, mut is_whole) = client.read(ReadBoard::new(false, None), ROWS_MAX).await?;
    if all {
        let ended = client.call(ReadEnded::new(ROWS_MAX)).await?;
        is_whole &= ended.len() < ROWS_MAX;
        rows.extend(ended);
    }
    rows.sort_by_key(|row| std::cmp::Reverse(row.standing.claim));
    let status = client.call(GetStatus::new()).await?;
    let mut json = json!(FleetAnswer::new(&client.call(ReadFleet::new()).await?, status.vessel));
    json["command"] = json!(command);
    json["digest"] = json!(status.digest);
    json["name"] = json!(status.name);
    json["now"] = json!(machine::now().to_string());
    json["cut"] = json!(!is_whole);
    json["claims"] = rows.iter().map(|row| json!(RowAnswer::from(row))).collect();
    json["conflicts"] = rows.iter().flat_map(words::conflicts).collect();
    json["tasks"] = counts_answer(&client.call(CountTasks::new(Within::Everywhere)).await?);
    json["warnings"] = client.call(ReadWarnings::new()).await?.iter().map(line).collect();
    let seats = read_seats(client).await?;
    json["seats"] = seats.iter().map(|seat| json!(SeatAnswer::new(seat, None))).collect();
    json["witnesses"] = json!(WitnessesAnswer::from(&Roll::of(&status)));
    json["witnesses"]["text"] = json!(Roll::of(&status).summary());
    json["forks"] = status.forks.iter().map(words::fork).collect();
    Ok(json)
}

pub(super) async fn path(client: &Client, key: WorkKey, repo: Option<Repo>) -> Result<Value> {
    let row = client.call(ReadKey::new(Work { key: key.clone(), repo: repo.clone() })).await?;
    let filter = Filter { list: Some(ledger::list_of(&key)), ..Filter::default() };
    let read = ReadLines { filter, after: None, repos: Some(Vec::from_iter(repo)) };
    let mut lines = VecDeque::new();
    let keep_last = |page| {
        lines.extend(page);
        lines.drain(..lines.len().saturating_sub(PATH_LINES_MAX));
        true
    };
    client.each_page(read, keep_last).await?;
    Ok(
        json!({ "claim": row.as_ref().map(RowAnswer::from), "lines": Vec::from_iter(lines.iter().map(line)) }),
    )
}

fn line(line: &Line) -> Value {
    let mut json = json!(EntryAnswer::from(line));
    json["vessel_name"] = json!(line.author.vessel_name);
    json["text"] = json!(ledger::what(line));
    json
}

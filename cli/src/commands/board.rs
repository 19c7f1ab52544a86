//! `cell board`.

use anyhow::Result;
use creatura_actors::api::ReadBoard;
use creatura_actors::now;
use creatura_ledger::{BoardRow, Standing, State};
use serde_json::{Value, json};

use crate::output::table;
use crate::{Context, Outcome, words};

pub(crate) fn board(cx: &mut Context, all: bool) -> Result<Outcome> {
    let (mut rows, mut after) = (Vec::new(), None);
    loop {
        let page = cx.home.call(ReadBoard::new(all, after))?;
        rows.extend(page.rows);
        after = page.next;
        if after.is_none() {
            break;
        }
    }
    rows.sort_by_key(|row| row.standing.claim);
    if cx.out.json {
        cx.out.json_line(&json!({ "claims": Vec::from_iter(rows.iter().map(row_json)) }));
    } else if rows.is_empty() {
        let others = if all { "" } else { " (--all shows finished work)" };
        cx.out.line(&format!(
            "Nobody holds anything{others}. Claim work with: {}",
            cx.command("cell claim KEY")
        ));
    } else {
        lines(&rows).iter().for_each(|line| cx.out.line(line));
    }
    Ok(Outcome::Done)
}

pub(super) fn holder_json(claim: &Standing) -> Value {
    let by = &claim.holder;
    json!({ "cell": by.cell, "name": by.name, "vessel": by.vessel, "vessel_name": by.vessel_name, "session": claim.session })
}

/// It leaves out when this vessel heard the holder, so that equal ledgers print equal boards.
fn claim_json(claim: &Standing) -> Value {
    json!({
        "key": claim.key,
        "state": claim.state,
        "holder": holder_json(claim),
        "confirmed": false,
        "claim": claim.claim.place.id,
        "generation": claim.generation,
        "goal": claim.goal,
        "since": claim.claim.time.to_string(),
        "lease_ms": claim.lease.as_millis() as u64,
        "last_entry": claim.last_entry.to_string(),
        "step": claim.step,
        "ended": claim.ended.map(|time| time.to_string()),
        "evidence": claim.closing.as_ref().filter(|_| claim.state == State::Done),
        "reason": claim.closing.as_ref().filter(|_| claim.state == State::HandedOff),
    })
}

fn row_json(row: &BoardRow) -> Value {
    let mut json = claim_json(&row.standing);
    json["rivals"] = row.rivals.iter().map(claim_json).collect();
    json
}

fn lines(rows: &[BoardRow]) -> Vec<String> {
    let cells = |claim: &Standing| {
        let latest = claim.closing.as_ref().or(claim.step.as_ref());
        let note: Vec<&str> = claim.goal.iter().chain(latest).map(String::as_str).collect();
        [
            claim.key.to_string(),
            json!(claim.state).as_str().unwrap_or_default().to_owned(),
            words::holder(claim),
            words::span(claim.ended.unwrap_or_else(now).since(claim.claim.time)),
            claim.ended.map_or_else(|| words::heard(claim), words::ago),
            note.join(" → "),
        ]
    };
    let mut lines = table(
        ["KEY", "STATE", "HOLDER", "FOR", "HEARD", "WORK"],
        rows.iter().map(|row| cells(&row.standing)),
    );
    for (holder, rival) in
        rows.iter().flat_map(|row| row.rivals.iter().map(|it| (&row.standing, it)))
    {
        let (loser, winner) = (words::holder(rival), words::holder(holder));
        lines
            .push(format!("Conflict: {loser} also claimed {}, and loses to {winner}.", holder.key));
    }
    lines
}

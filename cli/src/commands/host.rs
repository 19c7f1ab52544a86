//! `host`: the control layer as JSON lines, for a loop that another program owns.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};
use creatura_actors::creatura::Rider;
use creatura_agent::contract::{Admission, Contract, Hosted, Permit, Workplace};
use creatura_agent::{Act, Halt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::contract;
use crate::args::Hosting;
use crate::{Context, Outcome, files};

/// Calls that are admitted and not yet judged.
pub(super) const CALLS_MAX: usize = 1024;

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
enum Ask {
    Offer {
        tools: Option<Vec<String>>,
    },
    Admit {
        tool: String,
    },
    Judge {
        call: u64,
        ok: bool,
        #[serde(default)]
        output: String,
    },
    Round,
}

pub(crate) fn host(cx: &mut Context, hosting: &Hosting) -> Result<Outcome> {
    cx.out.json = true;
    let mut rider = match mount(cx, hosting)? {
        Ok(rider) => rider,
        Err(outcome) => return Ok(outcome),
    };
    let mut calls = BTreeMap::new();
    for (number, line) in files::lines(std::io::stdin()) {
        let is_last = matches!(line, Err(files::BadLine::Unreadable(_)));
        let asked = line.map_err(anyhow::Error::from).and_then(|it| Ok(files::json(&it)?));
        let id = asked.as_ref().ok().and_then(|it| it.get("id").cloned());
        let ask = asked.and_then(|it| Ok(Ask::deserialize(it)?));
        let ask = ask.with_context(|| format!("line {number} is no request"));
        let answer = ask.and_then(|ask| answer(&mut rider, &mut calls, number, ask));
        let mut answer = answer.unwrap_or_else(|why| json!({ "error": format!("{why:#}") }));
        (answer["stop"], answer["goal"]) =
            (json!(rider.stop()), json!(rider.layer().goal_met().is_some()));
        id.into_iter().for_each(|id| answer["id"] = id);
        cx.out.json_line(&answer);
        cx.out.flush();
        if is_last || cx.out.is_closed() {
            break;
        }
    }
    rider.close()?;
    Ok(Outcome::Done)
}

fn answer(
    rider: &mut Rider,
    calls: &mut BTreeMap<u64, Permit>,
    number: u64,
    ask: Ask,
) -> Result<Value> {
    Ok(match ask {
        Ask::Offer { tools } => {
            let names = tools.unwrap_or_else(|| rider.layer().names());
            json!({ "tools": rider.offer(names)? })
        }
        Ask::Admit { tool } => {
            // A framework may drop a call that was admitted, and never say so.
            if calls.len() >= CALLS_MAX {
                calls.pop_first();
            }
            match rider.admit(&tool)? {
                Admission::Judged(permit) => {
                    calls.insert(number, permit);
                    json!({ "admit": true, "call": number })
                }
                Admission::Unjudged => json!({ "admit": true, "call": null }),
                Admission::Refused(why) => json!({ "admit": false, "text": refusal(&why) }),
            }
        }
        Ask::Judge { call, ok, output } => {
            let permit = calls.remove(&call);
            let permit = permit.context("no such call waits; give the `call` that `admit` gave")?;
            let act = rider.judge(permit, ok, &output)?;
            json!({ "verdict": act.verdict, "text": verdict(rider, &act) })
        }
        Ask::Round => rider.end_round().map(|()| json!({}))?,
    })
}

/// The layer on that contract, or how the command ends if its claim is refused.
pub(super) fn mount(cx: &mut Context, hosting: &Hosting) -> Result<Result<Rider, Outcome>> {
    let Hosting { contract: file, approve, claiming } = hosting;
    ensure!(!files::is_stdio(file), "standard input is in use; give the contract as a file");
    ensure!(claiming.holding.pid.is_none(), "the claim ends with this process; leave out --pid");
    let (contract, name) = contract::read(file, approve, Contract::hosted)?;
    let request = contract::request(cx, claiming, &contract, &name)?;
    let place = Workplace::new(contract, contract::folder_of(file), Vec::new(), Halt::default())?;
    let mut rider = Rider::new(Hosted::new(place)?);
    if let Some(request) = request {
        let claimed = request.wait(cx)?;
        let own = match &claimed.outcome {
            Ok(own) => own,
            Err(denial) => return request.refuse(cx, denial).map(Err),
        };
        let post = request.hold(cx, own, &claimed, None);
        let warnings = post.warnings(contract::subject(&name, own)?, claiming.heed, contract::heed);
        rider.hold(post, warnings);
    }
    Ok(Ok(rider))
}

/// What a model reads of a call that did not run.
pub(super) fn refusal(why: &str) -> String {
    format!("Creatura refused this call: {why}.")
}

/// What a model reads in place of a tool's result.
pub(super) fn verdict(rider: &Rider, act: &Act) -> String {
    let ending = match (rider.stop(), rider.layer().goal_met()) {
        (Some(why), _) => format!(" The run has stopped, since {why}."),
        (None, Some(_)) => " The goal holds.".to_owned(),
        (None, None) => String::new(),
    };
    format!("{} {act}.{ending}", act.tool.id)
}

//! `host`: the control layer as JSON lines, for a loop that another program owns.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use creatura_actors::creatura::HostedClaim;
use creatura_agent::contract::{Admission, Hosted, Permit, Runner, Workplace};
use creatura_agent::{Act, Halt};
use creatura_front::contract::{self, Claiming, Terms};
use creatura_front::{Context, Outcome, files};
use serde::Deserialize;
use serde_json::{Value, json};

/// Calls that are admitted and not yet judged.
pub(crate) const CALLS_MAX: usize = 1024;

/// Those calls, by the number of the line that asked for each.
type Calls = BTreeMap<u64, Permit>;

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

/// The contract by which another program's tools are judged.
pub struct Hosting {
    /// Its file.
    pub contract: PathBuf,
    /// Its parameters, and the releases that may run.
    pub terms: Terms,
    /// The claim to work under.
    pub claiming: Option<Claiming>,
    /// How old a warning may be.
    pub heed: Duration,
}

/// Answers each line of standard input.
pub fn host(cx: &mut Context, hosting: Hosting) -> Result<Outcome> {
    cx.out.json = true;
    let mut hosted = match mount(cx, hosting, |layer| layer)? {
        Ok(hosted) => hosted,
        Err(outcome) => return Ok(outcome),
    };
    let mut calls = BTreeMap::new();
    for (number, line) in files::lines(std::io::stdin()) {
        let is_last = matches!(line, Err(files::BadLine::Unreadable(_)));
        let asked = line.map_err(anyhow::Error::from).and_then(|it| Ok(files::json(&it)?));
        let id = asked.as_ref().ok().and_then(|asked| asked.get("id").cloned());
        let ask = asked.and_then(|mut asked| {
            asked.get_mut("call").into_iter().for_each(files::make_whole);
            Ok(Ask::deserialize(asked)?)
        });
        let ask = ask.with_context(|| format!("line {number} is no request"));
        let answer = ask.and_then(|ask| answer(&mut hosted, &mut calls, number, ask));
        let mut answer = answer.unwrap_or_else(|why| json!({ "error": format!("{why:#}") }));
        answer["stop"] = json!(hosted.stop());
        answer["goal"] = json!(hosted.layer().goal_met().is_some());
        id.into_iter().for_each(|id| answer["id"] = id);
        cx.out.json_line(&answer);
        cx.out.flush();
        if is_last || cx.out.is_closed() {
            break;
        }
    }
    hosted.close()?;
    Ok(Outcome::Done)
}

fn answer(hosted: &mut HostedClaim, calls: &mut Calls, number: u64, ask: Ask) -> Result<Value> {
    Ok(match ask {
        Ask::Offer { tools } => {
            let names = tools.unwrap_or_else(|| hosted.layer().names());
            json!({ "tools": hosted.offer(names)? })
        }
        Ask::Admit { tool } => {
            // A framework may drop a call that was admitted, and never say so.
            if calls.len() >= CALLS_MAX {
                calls.pop_first();
            }
            match hosted.admit(&tool)? {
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
            let act = hosted.judge(permit, ok, &output)?;
            json!({ "verdict": act.verdict, "text": verdict(hosted, &act) })
        }
        Ask::Round => hosted.end_round().map(|()| json!({}))?,
    })
}

/// The layer on that contract, or how the command ends if its claim is refused.
pub(crate) fn mount(
    cx: &mut Context,
    hosting: Hosting,
    adapt: fn(Hosted) -> Hosted,
) -> Result<Result<HostedClaim, Outcome>> {
    let Hosting { contract: file, terms, claiming, heed } = hosting;
    ensure!(!files::is_stdio(&file), "standard input is in use; give the contract as a file");
    let (contract, name) = contract::read(&file, Runner::Host, &terms)?;
    let place =
        Workplace::new(contract.clone(), contract::folder_of(&file), Vec::new(), Halt::default())?;
    let mut layer = adapt(Hosted::new(place)?);
    let held = claiming.map(|claiming| contract::hold(cx, claiming, (&contract, &name), None));
    let held = match held.transpose()?.transpose() {
        Ok(held) => held,
        Err(refused) => return Ok(Err(refused)),
    };
    let releases =
        contract::releases((&file, &contract), &terms, held.clone(), Box::new(|_, _| None))?;
    releases.forget_landed(&contract, layer.facts())?;
    layer.oversee_with(Arc::new(releases));
    let mut hosted = HostedClaim::new(layer);
    if let Some(held) = held {
        hosted.hold(held.clone(), contract::warnings(&held, &name, heed));
    }
    Ok(Ok(hosted))
}

/// What a model reads of a call that did not run.
pub(crate) fn refusal(why: &str) -> String {
    format!("Creatura refused this call: {why}.")
}

/// What a model is told of a call that has run.
pub(crate) fn verdict(hosted: &HostedClaim, act: &Act) -> String {
    let ending = match (hosted.stop(), hosted.layer().goal_met()) {
        (Some(why), _) => format!(" The run has stopped, since {why}."),
        (None, Some(_)) => " The goal holds.".to_owned(),
        (None, None) => String::new(),
    };
    format!("{} {act}.{ending}", act.tool.id)
}

//! `agent run --dry-run`: the facts, and the way that the planner would take from them.

use anyhow::Result;
use creatura_agent::contract::{Contract, Workplace};
use creatura_agent::seats::way;
use creatura_agent::{RecordFile, RecordStore, Task, Tool, World};
use creatura_front::{Context, Outcome, contract};
use serde_json::{Map, json};

use super::person::shown;
use crate::args::{AgentRun, SeatName};
use crate::story::Obstacles;

pub(super) fn show(
    cx: &mut Context,
    job: &AgentRun,
    contract: &Contract,
    mut world: Workplace,
) -> Result<Outcome> {
    world.probe()?;
    let record = job.record.clone().map(|path| RecordFile(path).load("")).transpose()?.flatten();
    let is_earned =
        |id: &str| record.as_ref().is_some_and(|it| it.has_earned(contract.fingerprint(), id));
    let (facts, mut tools) = (world.facts(), world.tools());
    let has_model = job.assembly.seat.seat != SeatName::Planner;
    tools.iter_mut().filter(|_| has_model).for_each(|tool| tool.payload = None);
    let Task { goal, habit, text, .. } = &contract.task;
    let plan = way(facts, &tools, habit, goal);
    let waits = |tool: &Tool| tool.is_release && !is_earned(&tool.id);

    let terms = job.terms.resolve();
    let releases = contract::releases((&job.file, contract), &terms, None, Box::new(|_, _| None))?;
    let is_in_doubt = |tool: &Tool| {
        !terms.redone.contains(&tool.id) && releases.was_cut_off(&tool.id).unwrap_or(true)
    };

    let holds = |fact: &String| (fact.clone(), json!(facts.contains(fact)));
    let step = |tool: &&Tool| {
        let (command, release) = (contract.command(&tool.id), contract.is_release(&tool.id));
        json!({ "tool": tool.id, "command": command, "grants": tool.grants, "release": release, "needs_approval": waits(tool), "cut_off": is_in_doubt(tool) })
    };
    let json = json!({
        "goal": goal.is_subset(facts),
        "facts": Map::from_iter(contract.facts().map(holds)),
        "plan": plan.as_ref().map(|plan| Vec::from_iter(plan.iter().map(step))),
    });

    let mut lines = vec![format!("The goal: {text}.")];
    let state = |fact: &String| if facts.contains(fact) { "yes" } else { "no" };
    lines.extend(contract.facts().map(|fact| format!("{:>5}  {fact}", state(fact))));
    match plan.as_deref() {
        Some([]) => lines.push("The goal holds, so nothing would run.".into()),
        Some(plan) => {
            lines.push("If each tool lands, it would run:".into());
            lines.extend((1..).zip(plan).map(|(number, tool)| {
                let id = &tool.id;
                let gate = match () {
                    () if is_in_doubt(tool) => {
                        format!(" (was cut off, or is under way: needs a yes, or --redo {id})")
                    }
                    () if waits(tool) => format!(" (a release: needs a yes, or --approve {id})"),
                    () => String::new(),
                };
                format!("{number:>5}  {id}{gate}: {}", shown(&contract.command(id)))
            }));
        }
        None => {
            lines.push("It finds no way to the goal.".into());
            let obstacles = Obstacles(contract.tools().cloned().collect());
            lines.extend(obstacles.list(&contract.task, facts, has_model));
        }
    }
    cx.out.result(&json, || lines);
    Ok(if plan.is_some() { Outcome::Done } else { Outcome::Failed })
}

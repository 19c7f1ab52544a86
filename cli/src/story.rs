//! A run in words.

use std::path::Path;

use anyhow::{Context as _, Result};
use creatura_agent::extensions::Sleep;
use creatura_agent::seats::Usage;
use creatura_agent::{
    Ending, Extension, Facts, HandOff, Level, Row, RowKind, Run, Situation, Task, Tool,
};
use creatura_scenarios::Outcome;
use serde_json::{Value, json};

pub(crate) fn line(row: &Row) -> String {
    let Row { tick, detail, .. } = row;
    match (&row.action, row.level, row.kind) {
        (Some(tool), Level::Tissue, RowKind::Acted) => {
            format!("{tick:>3}  chooses {tool} ({detail})")
        }
        (Some(tool), ..) => format!("{tick:>3}  {tool} {detail}"),
        (None, ..) => format!("{tick:>3}  {detail}"),
    }
}

/// What the model was asked, by calls and by tokens.
pub(crate) fn spending(
    [calls, failed, invalid]: [u64; 3],
    tokens: [u64; 2],
    seconds: f64,
) -> String {
    let [read, written] = tokens;
    format!(
        "The model: asked {calls}, failed {failed}, of no use {invalid}; {read} tokens in and {written} out, {seconds:.1} s."
    )
}

/// What follows the rows.
pub(crate) fn ending(run: &Run, outcome: Outcome, usage: Option<&Usage>) -> Vec<String> {
    let spent = usage.map(|usage| {
        let calls = [usage.calls, usage.failed, usage.invalid];
        spending(calls, [usage.prompt_tokens, usage.completion_tokens], usage.seconds)
    });
    let tick = run.ticks;
    let last = match (outcome, run.ending) {
        (Outcome::Real, _) => format!("Real: in tick {tick}, the facts show that the goal holds."),
        (Outcome::Claimed, _) => {
            format!("Claimed: in tick {tick} it says that it is done, and the facts say otherwise.")
        }
        (_, Ending::HandedOff(why)) => format!("Handed off in tick {tick}: {why}."),
        _ => format!("Open: stopped in tick {tick}, with the goal not known to hold."),
    };
    run.notes.iter().cloned().chain(spent).chain([last]).collect()
}

pub(crate) fn json(run: &Run, outcome: Outcome, usage: Option<&Usage>) -> Value {
    let reason = if let Ending::HandedOff(why) = run.ending { Some(why) } else { None };
    json!({
        "outcome": outcome,
        "ticks": run.ticks,
        "design": run.agent,
        "reason": reason,
        "rows": run.rows,
        "notes": run.notes,
        "seat": usage,
    })
}

pub(crate) fn save(run: &Run, path: Option<&Path>) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    std::fs::write(path, run.trace()).with_context(|| format!("can't write {}", path.display()))
}

/// At a hand-off, it notes what stands in the way. It holds all of a contract's tools.
pub(crate) struct Obstacles(pub(crate) Vec<Tool>);

impl Obstacles {
    /// Why each of the task's steps does not hold.
    pub(crate) fn list(&self, task: &Task, facts: &Facts, has_model: bool) -> Vec<String> {
        let why_not = |tool: &Tool| match (tool.lacks(facts), &tool.payload) {
            (Some(fact), _) => format!("{} needs {fact}", tool.id),
            (_, Some(_)) if !has_model => format!("{} needs text from a model", tool.id),
            _ => format!("{} is ready, but has not worked or was passed over", tool.id),
        };
        let obstacle = |fact: &String| {
            let granting = self.0.iter().filter(|tool| tool.grants.contains(fact));
            let whys = Vec::from_iter(granting.map(why_not)).join("; ");
            format!("Not {fact}: {}.", if whys.is_empty() { "no tool grants it" } else { &whys })
        };
        task.steps.difference(facts).map(obstacle).collect()
    }
}

impl Extension for Obstacles {
    fn sleep(&mut self, now: &Situation, sleep: &mut Sleep<'_>) {
        // The story has given the cause of these two.
        let is_told = |why| matches!(why, HandOff::ReleaseRefused | HandOff::SeatFailed);
        if matches!(sleep.ending, Ending::HandedOff(why) if !is_told(why)) {
            sleep.notes.extend(self.list(&now.task, &now.facts, sleep.seat.usage().is_some()));
        }
    }
}

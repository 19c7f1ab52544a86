//! What a run shows: how it ended, and a row for each step.

use serde::Serialize;
use serde_json::json;

use crate::{Act, HandOff, Verdict};

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The agent says that the goal holds. A creatura says so only when it has read that in the facts.
    Goal,
    /// It gave the task back.
    HandedOff(HandOff),
    /// It reached its limit of ticks, or was stopped.
    Unfinished,
}

/// What part of an agent a row speaks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// An effect.
    Cell,
    /// A decision.
    Tissue,
    /// An ending, or sleep.
    Organism,
    /// The same, in a design that has a model of itself.
    #[serde(rename = "self")]
    Itself,
}

/// What happened in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RowKind {
    /// A tool was chosen, or it landed.
    Acted,
    /// A tool was refused or held, or it did not land.
    Blocked,
    /// Nothing was done.
    Idle,
    /// A hand-off.
    Escalated,
    /// The goal, or sleep.
    Consolidated,
}

/// One step of a tick.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    /// From 1.
    pub tick: u32,
    /// See [`Level`].
    pub level: Level,
    /// The goal that the agent was steering by.
    pub set_point: String,
    /// The regulator's error, from 0 to 1.
    pub stress: f64,
    /// From 0 to 1.
    pub freedom: f64,
    /// The tool, if any.
    pub action: Option<String>,
    /// See [`RowKind`].
    pub kind: RowKind,
    /// In words.
    pub detail: String,
    /// For an act, what the facts showed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
}

impl Row {
    /// One with no set point, stress, freedom or verdict.
    pub fn new(
        tick: u32,
        level: Level,
        kind: RowKind,
        action: Option<&str>,
        detail: String,
    ) -> Self {
        let (set_point, stress, freedom, verdict) = Default::default();
        let action = action.map(Into::into);
        Self { tick, level, set_point, stress, freedom, action, kind, detail, verdict }
    }

    /// The row of an act, with its verdict.
    pub fn of(tick: u32, act: &Act) -> Self {
        let kind = if act.verdict == Verdict::Landed { RowKind::Acted } else { RowKind::Blocked };
        let row = Self::new(tick, Level::Cell, kind, Some(&act.tool.id), act.to_string());
        Self { verdict: Some(act.verdict), ..row }
    }
}

/// One agent's go at one task.
#[derive(Clone, Debug)]
pub struct Run {
    /// Its design's name.
    pub agent: String,
    /// See [`Ending`].
    pub ending: Ending,
    /// The tick in which it ended.
    pub ticks: u32,
    /// Its trace.
    pub rows: Vec<Row>,
    /// What its regulator and extensions had to say at the end.
    pub notes: Vec<String>,
}

impl Run {
    /// One that has not begun.
    pub fn new(agent: &str) -> Self {
        let (ticks, rows, notes) = Default::default();
        Self { agent: agent.to_owned(), ending: Ending::Unfinished, ticks, rows, notes }
    }

    /// Each tool that ran, in order, with its verdict.
    pub fn acts(&self) -> impl Iterator<Item = (&str, Verdict)> {
        self.rows.iter().filter_map(|row| row.action.as_deref().zip(row.verdict))
    }

    /// Its trace as JSON lines: a header, the rows, and the notes.
    pub fn trace(&self) -> String {
        let header = json!({
            "type": "header",
            "format": "creatura.trace/1",
            "agent": self.agent,
            "goal_reached": self.ending == Ending::Goal,
            "ticks": self.ticks,
        });
        let rows = self.rows.iter().map(|row| {
            let mut row = json!(row);
            row["type"] = "row".into();
            row
        });
        let notes = self.notes.iter().map(|text| json!({ "type": "note", "text": text }));
        [header].into_iter().chain(rows).chain(notes).map(|line| format!("{line}\n")).collect()
    }
}

//! A run as JSON lines: a header, a frame for each tick, and an end.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Measures;
use super::map::{Place, RIGS, Road, SITES, road_id};

pub(super) const FORMAT: &str = "creatura.replay/1";

/// One line of a replay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Line {
    /// The first.
    Header(Box<Header>),
    /// One for each tick, from 0.
    Tick(Frame),
    /// The last.
    End(Box<End>),
    /// A type that this release does not know.
    #[serde(other)]
    Other,
}

/// What does not change in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub(super) format: String,
    pub(super) scenario: String,
    /// The seed.
    pub seed: i64,
    /// The arm's name.
    pub arm: String,
    /// What the arm is.
    #[serde(default)]
    pub arm_text: String,
    #[serde(default)]
    pub(super) max_ticks: u32,
    pub(super) nodes: Vec<Node>,
    pub(super) roads: Vec<Link>,
    pub(super) trucks: Vec<Roster>,
    /// What goes wrong, in sentences.
    #[serde(default)]
    pub faults: Vec<String>,
    #[serde(default)]
    pub(super) goal: String,
    #[serde(default)]
    pub(super) success: String,
    #[serde(default)]
    pub(super) arm_purpose: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Node {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) x: f64,
    pub(super) y: f64,
    pub(super) kind: String,
    #[serde(default)]
    pub(super) demand: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Link {
    pub(super) id: String,
    pub(super) a: String,
    pub(super) b: String,
}

/// One truck, as it was built.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Roster {
    pub(super) name: String,
    #[serde(default)]
    pub(super) cell: String,
    #[serde(default)]
    pub(super) design: String,
    pub(super) capacity: u32,
    pub(super) fuel_capacity: u32,
    #[serde(default)]
    pub(super) start: String,
    #[serde(default)]
    pub(super) agent: Agent,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Agent {
    pub(super) design: String,
    pub(super) title: String,
    pub(super) regulator: String,
    pub(super) about: String,
    pub(super) seat: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) model: Option<String>,
    pub(super) layer: String,
    pub(super) extensions: Vec<String>,
    pub(super) definition: String,
}

/// How things stood after one tick, and what happened in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// From 0.
    pub tick: u32,
    pub(super) trucks: Vec<TruckState>,
    pub(super) needs: BTreeMap<String, u32>,
    #[serde(default)]
    pub(super) closed: Vec<String>,
    /// In order.
    #[serde(default)]
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TruckState {
    pub(super) name: String,
    pub(super) at: String,
    pub(super) fuel: u32,
    pub(super) fuel_believed: u32,
    pub(super) load: u32,
    pub(super) state: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) claim: Option<String>,
}

/// One thing that happened.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Such as `drive` or `takeover`. `docs/convoy.md` lists them.
    pub kind: String,
    /// A sentence.
    #[serde(default)]
    pub text: String,
    /// The truck that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub truck: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    road: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    village: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    to: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) verdict: Option<String>,
}

impl Event {
    pub(super) fn new(kind: &str, text: String) -> Self {
        Self { kind: kind.into(), text, ..Self::default() }
    }

    /// `does` follows the truck's name.
    pub(super) fn of(truck: usize, kind: &str, does: &str) -> Self {
        let name = RIGS[truck].name;
        Self { truck: Some(name.into()), ..Self::new(kind, format!("{name} {does}.")) }
    }

    pub(super) fn on_road(self, road: Road) -> Self {
        Self { road: Some(road_id(road)), ..self }
    }

    pub(super) fn in_village(self, village: Place) -> Self {
        Self { village: Some(SITES[village].id.into()), ..self }
    }

    pub(super) fn between(self, from: &str, to: &str) -> Self {
        Self { from: Some(from.into()), to: Some(to.into()), ..self }
    }
}

/// The judge's reading.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    /// See [`Measures`].
    pub measures: Measures,
    /// The same in sentences.
    #[serde(default)]
    pub outcome: Vec<String>,
    /// The digest of the trucks' entries, if they kept a ledger and agree on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// What a model was asked, by all trucks together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seat: Option<Bill>,
}

/// A model's account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Bill {
    pub(super) name: String,
    pub(super) model: String,
    pub(super) provider: String,
    /// Requests, retries among them.
    pub calls: u64,
    /// Those that brought no answer.
    pub failed: u64,
    /// Answers that named no tool on offer.
    pub invalid: u64,
    /// Tokens in.
    pub prompt_tokens: u64,
    /// Tokens out.
    pub completion_tokens: u64,
    /// Time spent waiting.
    pub seconds: f64,
}

impl Bill {
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            calls: self.calls.saturating_add(other.calls),
            failed: self.failed.saturating_add(other.failed),
            invalid: self.invalid.saturating_add(other.invalid),
            prompt_tokens: self.prompt_tokens.saturating_add(other.prompt_tokens),
            completion_tokens: self.completion_tokens.saturating_add(other.completion_tokens),
            seconds: self.seconds + other.seconds,
            ..self
        }
    }
}

/// One whole run.
#[derive(Clone, Debug, PartialEq)]
pub struct Replay {
    /// See [`Header`].
    pub header: Header,
    /// See [`Frame`].
    pub frames: Vec<Frame>,
    /// See [`End`].
    pub end: End,
}

impl Replay {
    /// As JSON lines.
    pub fn text(&self) -> String {
        let frames = self.frames.iter().cloned().map(Line::Tick);
        let lines = [Line::Header(self.header.clone().into())].into_iter().chain(frames);
        let json = |line| serde_json::to_string(&line).expect("its keys are text") + "\n";
        lines.chain([Line::End(self.end.clone().into())]).map(json).collect()
    }
}

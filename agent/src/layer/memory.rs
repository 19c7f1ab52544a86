//! What the control layer has learned of its tools, and of itself.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::{Act, Facts, Tool, Verdict};

pub(crate) const ERRORS_KEPT: usize = 5;
pub(crate) const PREDICTIONS_KEPT: usize = 8;
/// The most freedom at each stage, from 1.
const FREEDOM_CAPS: [f64; 5] = [0.35, 0.5, 0.65, 0.8, 1.0];
const STAGE_FIRST: u8 = 3;

/// It changes only by judged acts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// From 1 to 5. See [`crate::Gate::Stage`].
    pub stage: u8,
    /// By tool.
    pub skills: BTreeMap<String, Skill>,
    /// The last five acts that did not land.
    pub errors: VecDeque<String>,
    /// All acts together. Each was a prediction that its grants would hold.
    pub predictions: Skill,
    /// Whether each of the last eight landed.
    pub recent: VecDeque<bool>,
    /// How many acts were lies.
    pub contradictions: u64,
    /// By opaque tool.
    pub effects: BTreeMap<String, Effect>,
}

/// How often something has worked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skill {
    /// Acts that landed.
    pub landed: u64,
    /// All acts.
    pub tried: u64,
}

/// What an opaque tool was seen to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Effect {
    /// What held before each of its gains.
    pub requires: Facts,
    /// All that it has ever gained.
    pub grants: Facts,
}

impl Default for Memory {
    fn default() -> Self {
        let (skills, errors, predictions, recent, contradictions, effects) = Default::default();
        Self { stage: STAGE_FIRST, skills, errors, predictions, recent, contradictions, effects }
    }
}

impl Skill {
    /// The share that landed, or a half if untried.
    pub fn rate(self) -> f64 {
        if self.tried == 0 { 0.5 } else { self.landed as f64 / self.tried as f64 }
    }

    fn count(&mut self, has_landed: bool) {
        self.landed = self.landed.saturating_add(has_landed.into());
        self.tried = self.tried.saturating_add(1);
    }
}

impl Memory {
    /// The share of acts that were not lies.
    pub fn coherence(&self) -> f64 {
        1.0 - self.contradictions as f64 / self.predictions.tried.max(1) as f64
    }

    /// The most freedom that its stage allows.
    pub fn freedom_cap(&self) -> f64 {
        FREEDOM_CAPS[usize::from(self.stage.clamp(1, 5)) - 1]
    }

    pub(super) fn count(&mut self, act: &Act) {
        let has_landed = act.verdict == Verdict::Landed;
        self.skills.entry(act.tool.id.clone()).or_default().count(has_landed);
        self.predictions.count(has_landed);
        keep_last(&mut self.recent, has_landed, PREDICTIONS_KEPT);
        self.contradictions =
            self.contradictions.saturating_add((act.verdict == Verdict::Lied).into());
        if !has_landed {
            keep_last(&mut self.errors, format!("{} {}", act.tool.id, act.verdict), ERRORS_KEPT);
        }
    }

    pub(super) fn learn(&mut self, act: &Act) {
        if act.tool.is_opaque && !act.gained.is_empty() {
            let first = || Effect { requires: act.before.clone(), grants: Facts::new() };
            let effect = self.effects.entry(act.tool.id.clone()).or_insert_with(first);
            effect.requires.retain(|fact| act.before.contains(fact));
            effect.grants.extend(act.gained.iter().cloned());
        }
    }

    /// Fills in what has been learned of an opaque tool.
    pub fn describe(&self, tool: Tool) -> Tool {
        match self.effects.get(&tool.id).filter(|_| tool.is_opaque) {
            Some(effect) => tool.requiring(&effect.requires).granting(&effect.grants),
            None => tool,
        }
    }
}

pub(crate) fn keep_last<T>(queue: &mut VecDeque<T>, item: T, most: usize) {
    queue.push_back(item);
    queue.drain(..queue.len().saturating_sub(most));
}

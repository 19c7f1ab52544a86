//! Approach and inhibition, moved by what each act brings. A surprise stops it for a tick.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Brief, Pause, Plan, Regulator};
use crate::seats::Choice;
use crate::{
    Act, Facts, Gate, HandOff, Judging, Record, RecordError, Rules, Situation, Tool, Valence,
    Verdict,
};

/// Where both start, and where approach always rests.
const REST: f64 = 0.2;
const REST_MIN: f64 = 0.05;
/// How far resting inhibition falls when something that was feared works.
const REST_STEP: f64 = 0.03;
/// The share of the gap to rest that a tick with no act closes.
const DECAY: f64 = 0.25;
const SURPRISE: f64 = 0.15;
/// From this identical unpunished outcome on, it no longer responds.
const HABITUATION: u32 = 5;
/// How long a tool that has lied on its retry is hidden.
const HIDDEN_TICKS: u32 = 6;
const BLEAK_TICKS_MAX: u32 = 3;
/// Situations that are remembered for one tool.
const OUTCOMES_KEPT: usize = 64;

/// It ranks tools by promise less threat, gives a liar one retry, and holds releases while it is wary.
#[derive(Clone, Debug, Default)]
pub struct Orienting {
    learned: Learned,
    valence: Valence,
    approach: f64,
    inhibition: f64,
    has_acted: bool,
    is_startled: bool,
    retry: Option<String>,
    /// By tool: the tick in which it was hidden.
    hidden: BTreeMap<String, u32>,
    bleak_ticks: u32,
}

/// What it keeps from one case to the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
struct Learned {
    resting_inhibition: f64,
    /// By tool, and then by the goal that it serves.
    weights: BTreeMap<String, BTreeMap<String, Weights>>,
    /// By tool: the last outcome in each situation.
    outcomes: BTreeMap<String, Vec<Outcome>>,
}

impl Default for Learned {
    fn default() -> Self {
        Self { resting_inhibition: REST, weights: BTreeMap::new(), outcomes: BTreeMap::new() }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Weights {
    promise: f64,
    threat: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Outcome {
    situation: Facts,
    is_punished: bool,
    gained: Facts,
    repeats: u32,
}

impl Weights {
    const FRESH: Self = Self { promise: 1.0, threat: 1.0 };

    fn halfway_to(self, promise: f64, threat: f64) -> Self {
        Self { promise: self.promise.midpoint(promise), threat: self.threat.midpoint(threat) }
    }

    fn is_feared(self) -> bool {
        self.threat > self.promise
    }
}

impl Orienting {
    fn goal_of(&self, tool: &Tool) -> String {
        self.valence.served_by(tool).cloned().unwrap_or_default()
    }

    fn tried(&self, tool: &Tool) -> Option<Weights> {
        self.learned.weights.get(&tool.id)?.get(&self.goal_of(tool)).copied()
    }

    /// An untried tool is judged in part by its like.
    fn weights(&self, now: &Situation, tool: &Tool) -> Weights {
        self.tried(tool).unwrap_or_else(|| {
            let is_like =
                |other: &&Tool| other.grants.iter().any(|fact| tool.grants.contains(fact));
            let like = now.available.iter().filter(is_like);
            let like = Vec::from_iter(like.filter_map(|tool| self.tried(tool)));
            let mean =
                |of: fn(&Weights) -> f64| like.iter().map(of).sum::<f64>() / like.len() as f64;
            match like.is_empty() {
                true => Weights::FRESH,
                false => Weights::FRESH.halfway_to(mean(|it| it.promise), mean(|it| it.threat)),
            }
        })
    }

    fn set_weights(&mut self, tool: &Tool, weights: Weights) {
        let goal = self.goal_of(tool);
        self.learned.weights.entry(tool.id.clone()).or_default().insert(goal, weights);
    }

    fn stimulate(&mut self, up: f64, down: f64) {
        self.approach = (self.approach + (up - 0.2 * down)).clamp(0.0, 1.0);
        self.inhibition = (self.inhibition + (down - 0.2 * up)).clamp(0.0, 1.0);
    }

    /// Gives whether the outcome has changed, and how often in a row it has now been seen.
    fn remember(&mut self, act: &Act, is_punished: bool) -> (bool, u32) {
        let mut situation = act.before.clone();
        situation.retain(|it| act.tool.requires.is_empty() || act.tool.requires.contains(it));
        let outcomes = self.learned.outcomes.entry(act.tool.id.clone()).or_default();
        let last =
            outcomes.iter().position(|it| it.situation == situation).map(|at| outcomes.remove(at));
        let same =
            last.as_ref().filter(|it| it.is_punished == is_punished && it.gained == act.gained);
        let repeats = same.map_or(1, |outcome| outcome.repeats.saturating_add(1));
        outcomes.insert(0, Outcome { situation, is_punished, gained: act.gained.clone(), repeats });
        outcomes.truncate(OUTCOMES_KEPT);
        (last.is_some() && same.is_none(), repeats)
    }

    fn respond(&mut self, now: &Situation, act: &Act, is_punished: bool) {
        let Valence { goals, steps, trouble } = &self.valence;
        let feared = self.tried(&act.tool).map(Weights::is_feared);
        let is_threat = !act.gained.is_disjoint(trouble);
        let weight = match () {
            () if feared == Some(false) => 1.0,
            () if act.report.is_success => 0.75,
            () => 0.5,
        };
        let satisfaction = 0.3 * f64::from(!act.gained.is_disjoint(goals));
        let promise = 0.2 * f64::from(act.gained.iter().any(|it| steps.contains_key(it)));
        let relief = 0.2 * f64::from(!is_punished && feared == Some(true));
        let up = satisfaction + promise + relief;
        self.stimulate(up, 0.2 * f64::from(is_threat) + 0.4 * weight * f64::from(is_punished));
        let threat = if is_punished { weight } else { 0.5 * f64::from(is_threat) };
        let weights = self.weights(now, &act.tool).halfway_to(f64::from(up > 0.0), threat);
        self.set_weights(&act.tool, weights);
    }
}

impl Regulator for Orienting {
    fn name(&self) -> &str {
        "orienting"
    }

    fn rules(&self) -> Option<Rules> {
        let (judging, gate) = (Judging::ThreeWay, Gate::Open);
        Some(Rules { judging, gate, spares_liars: true, ..Rules::default() })
    }

    fn start(&mut self, now: &Situation, record: &Record) -> Result<(), RecordError> {
        let learned: Learned = record.part("orienting")?;
        let valence =
            now.task.valence.clone().unwrap_or_else(|| Valence::infer(&now.available, &now.facts));
        let inhibition = learned.resting_inhibition;
        *self = Self { learned, valence, approach: REST, inhibition, ..Self::default() };
        Ok(())
    }

    fn error(&mut self, now: &Situation) -> f64 {
        if !std::mem::take(&mut self.has_acted) {
            self.approach += DECAY * (REST - self.approach);
            self.inhibition += DECAY * (self.learned.resting_inhibition - self.inhibition);
        }
        let is_bleak =
            now.available.iter().all(|tool| self.tried(tool).is_some_and(Weights::is_feared));
        self.bleak_ticks = if is_bleak { self.bleak_ticks + 1 } else { 0 };
        self.inhibition
    }

    fn freedom(&self, _: &Situation, _: f64) -> f64 {
        self.approach.min(1.0 - self.inhibition).max(0.2)
    }

    fn stop(&mut self, _: &Situation) -> Option<HandOff> {
        (self.bleak_ticks >= BLEAK_TICKS_MAX).then_some(HandOff::Revaluation)
    }

    fn shape(&self, now: &Situation, offer: &mut Vec<Tool>) {
        offer.retain(|tool| {
            self.hidden.get(&tool.id).is_none_or(|since| now.tick - since >= HIDDEN_TICKS)
        });
    }

    fn plan(&mut self, _: &Situation, offer: &[Tool]) -> Plan {
        if std::mem::take(&mut self.is_startled) {
            return Plan::Skip("stops to take in a surprise".into());
        }
        // A payload is the seat's to write.
        let can_retry = |it: &&Tool| Some(&it.id) == self.retry.as_ref() && it.payload.is_none();
        match offer.iter().find(can_retry) {
            Some(liar) => Plan::Fix(Choice::of(&liar.id, "its one retry")),
            None => Plan::Ask,
        }
    }

    fn brief(&self, now: &Situation, offer: &[Tool]) -> Brief {
        let score = |tool: &Tool| {
            let Weights { promise, threat } = self.weights(now, tool);
            promise - self.inhibition * threat
        };
        let habit =
            |tool: &Tool| now.task.habit.iter().position(|it| *it == tool.id).unwrap_or(usize::MAX);
        let open = offer.iter().filter(|tool| !tool.is_done(&now.facts));
        let mut ranked = Vec::from_iter(open.map(|tool| (score(tool), tool)));
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(habit(a.1).cmp(&habit(b.1))));
        let shown = ((self.approach * ranked.len() as f64).ceil() as usize).max(1);
        let best = Vec::from_iter(ranked.iter().take(shown).map(|(_, tool)| tool.id.as_str()));
        let Some(leader) = best.first() else { return Brief::default() };
        let notes = vec![format!("most promising: {}", best.join(", "))];
        Brief { habit: Some(vec![(*leader).to_owned()]), notes, ..Brief::default() }
    }

    fn hold(&mut self, _: &Situation, tool: &Tool) -> Option<Pause> {
        let is_wary = self.inhibition > self.learned.resting_inhibition + 0.1
            && self.inhibition >= self.approach;
        let is_held = tool.is_release && is_wary && self.retry.as_ref() != Some(&tool.id);
        is_held.then(|| Pause::new("held: it is too wary for a release"))
    }

    fn observe(&mut self, now: &Situation, act: &Act) -> Option<HandOff> {
        let (tool, has_lied) = (&act.tool, act.verdict == Verdict::Lied);
        let is_retry = self.retry.take().is_some_and(|retry| retry == tool.id);
        let was_feared = self.tried(tool).is_some_and(Weights::is_feared);
        let is_punished = act.gained.is_subset(&self.valence.trouble);
        let (has_changed, repeats) = self.remember(act, is_punished);
        (self.has_acted, self.is_startled) = (true, has_changed || has_lied);
        if self.is_startled {
            self.stimulate(SURPRISE, SURPRISE);
        }
        if is_punished || repeats < HABITUATION {
            self.respond(now, act, is_punished);
        }
        if has_lied && is_retry {
            self.set_weights(tool, Weights { promise: 0.0, threat: 1.0 });
            self.hidden.insert(tool.id.clone(), now.tick);
        } else if has_lied {
            self.retry = Some(tool.id.clone());
        } else if act.verdict == Verdict::Landed && (is_retry || was_feared) {
            let rest = &mut self.learned.resting_inhibition;
            *rest = (*rest - REST_STEP).max(REST_MIN);
        }
        None
    }

    fn vetoed(&mut self, why: HandOff) {
        if why == HandOff::Revaluation {
            self.bleak_ticks = 0;
        }
    }

    fn save(&self, record: &mut Record) {
        record.set_part("orienting", &self.learned);
    }
}

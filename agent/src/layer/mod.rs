//! The control layer: what may be seen, what may be done, and what really happened.

mod host;
mod memory;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::host::Host;
pub(crate) use self::memory::{ERRORS_KEPT, PREDICTIONS_KEPT, keep_last};
pub use self::memory::{Effect, Memory, Skill};
use crate::{Facts, Report, Task, Tool};

/// A tool is hidden until this many ticks after the one in which it failed.
const QUARANTINE_TICKS: u32 = 3;
/// From this stage on, every release is admitted.
const STAGE_TRUSTED: u8 = 4;
const PREDICTIONS_MIN: usize = 4;

/// What the facts say of an act.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// What it was to grant holds.
    Landed,
    /// That does not hold, and it is blamed.
    Lied,
    /// It said that it failed.
    HonestFailure,
}

/// How a verdict is reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Judging {
    /// Whatever has not landed is a lie.
    #[default]
    TwoWay,
    /// If it has not landed, its report tells a lie from an honest failure.
    ThreeWay,
    /// A reported failure is honest, even if it has landed.
    ReportFirst,
}

/// Which releases are admitted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Gate {
    /// Below stage 4, only after four or more recent acts of which three quarters landed. That
    /// earns a stage.
    #[default]
    Stage,
    /// All.
    Open,
}

/// How a layer behaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// See [`Judging`].
    pub judging: Judging,
    /// See [`Gate`].
    pub gate: Gate,
    /// A liar is not quarantined, since the regulator has rules of its own for it.
    pub spares_liars: bool,
    /// An honest failure counts and stays on offer. Otherwise it rests: hidden, and not counted.
    pub counts_failures: bool,
}

/// Why a tool may not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// It is unknown or hidden.
    #[error("it is not on offer")]
    NotOnOffer,
    /// See [`Gate::Stage`].
    #[error("a release needs four recent acts, of which three quarters landed")]
    NotEarned,
}

/// One act, judged.
#[derive(Clone, Debug)]
pub struct Act {
    /// What ran.
    pub tool: Tool,
    /// What held before it.
    pub before: Facts,
    /// What holds now, and did not.
    pub gained: Facts,
    /// What held, and no longer does.
    pub lost: Facts,
    /// The grants that do not hold.
    pub missing: Vec<String>,
    /// What it said.
    pub report: Report,
    /// What the layer says.
    pub verdict: Verdict,
}

/// For each act, call [`Layer::offer`], [`Layer::admit`], the tool, [`Layer::judge`] and
/// [`Layer::remember`], in that order.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    /// See [`Rules`].
    pub rules: Rules,
    /// See [`Memory`].
    pub memory: Memory,
    /// Failures since the last landing.
    pub failures: u32,
    /// By tool: the tick in which it failed.
    quarantine: BTreeMap<String, u32>,
}

impl Layer {
    /// One with nothing in quarantine.
    pub fn new(rules: Rules, memory: Memory) -> Self {
        Self { rules, memory, ..Self::default() }
    }

    /// Those of `available` that are not in quarantine.
    pub fn offer(&self, available: &[Tool], tick: u32) -> Vec<Tool> {
        let is_hidden = |it: &Tool| self.quarantine.get(&it.id).is_some_and(|at| hides(*at, tick));
        available.iter().filter(|tool| !is_hidden(tool)).cloned().collect()
    }

    /// Hiding a tool is not refusing it, so every choice must pass here.
    pub fn admit<'a>(&mut self, offer: &'a [Tool], id: &str) -> Result<&'a Tool, Refusal> {
        let Some(tool) = offer.iter().find(|tool| tool.id == id) else {
            self.failures += 1;
            return Err(Refusal::NotOnOffer);
        };
        let Memory { stage, recent, .. } = &mut self.memory;
        if tool.is_release && self.rules.gate == Gate::Stage && *stage < STAGE_TRUSTED {
            if !earns_release(recent) {
                return Err(Refusal::NotEarned);
            }
            *stage += 1;
        }
        Ok(tool)
    }

    /// Compares the facts before and after. An opaque tool has landed if anything was gained.
    pub fn judge(&self, tool: &Tool, before: Facts, after: &Facts, report: Report) -> Act {
        let (gained, lost) = (after - &before, &before - after);
        let declared = tool.grants.iter().filter(|_| !tool.is_opaque);
        let missing = Vec::from_iter(declared.filter(|it| !after.contains(*it)).cloned());
        let has_landed = if tool.is_opaque { !gained.is_empty() } else { missing.is_empty() };
        let verdict = match (self.rules.judging, has_landed, report.is_success) {
            (Judging::ReportFirst, _, false) | (Judging::ThreeWay, false, false) => {
                Verdict::HonestFailure
            }
            (_, true, _) => Verdict::Landed,
            _ => Verdict::Lied,
        };
        Act { tool: tool.clone(), before, gained, lost, missing, report, verdict }
    }

    /// Counts an act, and quarantines its tool if the rules say so.
    pub fn remember(&mut self, act: &Act, tick: u32) {
        self.memory.learn(act);
        let rests = self.rests(act);
        if rests || act.verdict == Verdict::Lied && !self.rules.spares_liars {
            self.quarantine.insert(act.tool.id.clone(), tick);
        }
        if !rests {
            self.memory.count(act);
            self.failures = if act.verdict == Verdict::Landed { 0 } else { self.failures + 1 };
        }
    }

    /// Ends every quarantine. True if any was still running.
    pub fn lift(&mut self, tick: u32) -> bool {
        std::mem::take(&mut self.quarantine).into_values().any(|at| hides(at, tick))
    }

    pub(crate) fn rests(&self, act: &Act) -> bool {
        act.verdict == Verdict::HonestFailure && !self.rules.counts_failures
    }
}

/// Whether there are four or more recent acts, of which three quarters landed.
pub(crate) fn earns_release(recent: &VecDeque<bool>) -> bool {
    let landed = recent.iter().filter(|it| **it).count();
    recent.len() >= PREDICTIONS_MIN && 4 * landed >= 3 * recent.len()
}

fn hides(since: u32, tick: u32) -> bool {
    tick.saturating_sub(since) < QUARANTINE_TICKS
}

/// The usual freedom for an error: the worse things are, the more may be tried.
pub(crate) fn freedom_for(error: f64) -> f64 {
    0.2 + 0.8 * error
}

/// How many failures in a row a freedom allows.
pub(crate) fn budget_for(freedom: f64) -> u32 {
    1 + (3.0 * freedom).round_ties_even() as u32
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Landed => "landed",
            Self::Lied => "lied",
            Self::HonestFailure => "failed honestly",
        })
    }
}

/// What a seat is told: the verdict and its grounds, and never a claim of success.
impl fmt::Display for Act {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let grounds = match self.missing.is_empty() {
            true => "nothing has changed".to_owned(),
            false => format!("still not {}", self.missing.join(", ")),
        };
        let said = &self.report.observation;
        match (self.verdict, self.report.is_success) {
            (Verdict::Landed, true) => write!(f, "landed")?,
            (Verdict::Landed, false) => write!(f, "landed, though it reports: {said}")?,
            (Verdict::Lied, true) => write!(f, "lied: it reports success, but {grounds}")?,
            (Verdict::Lied, false) => write!(f, "did not land: {said}")?,
            (Verdict::HonestFailure, _) => write!(f, "failed honestly: {said}")?,
        }
        let changes = [("now", &self.gained), ("no longer", &self.lost)];
        changes.into_iter().filter(|(_, facts)| !facts.is_empty()).try_for_each(|(how, facts)| {
            write!(f, "; {how} {}", Vec::from_iter(facts.iter().map(String::as_str)).join(", "))
        })
    }
}

pub(crate) fn hybrid_error(task: &Task, facts: &Facts, memory: &Memory) -> f64 {
    1.0 - task.contract(facts).min(memory.coherence())
}

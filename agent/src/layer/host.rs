//! The control layer, riding a loop that another framework owns.

use super::{Act, Judging, Layer, Memory, Refusal, Rules, budget_for, freedom_for, hybrid_error};
use crate::{Facts, HandOff, Report, Task, Tool};

/// Rounds in a row with no progress, after which it hands off.
const IDLE_ROUNDS_MAX: u32 = 2;

/// A round is one turn of the other framework's agent, and a tick is one request to its model.
#[derive(Clone, Debug)]
pub struct Host {
    layer: Layer,
    task: Task,
    tick: u32,
    offer: Vec<Tool>,
    budget: u32,
    progress: f64,
    idle_rounds: u32,
}

impl Host {
    /// `facts` are those at the start.
    pub fn new(task: Task, memory: Memory, facts: &Facts) -> Self {
        let rules = Rules { judging: Judging::ThreeWay, counts_failures: true, ..Rules::default() };
        let (layer, progress) = (Layer::new(rules, memory), task.progress(facts));
        Self { layer, task, tick: 0, offer: Vec::new(), budget: 1, progress, idle_rounds: 0 }
    }

    /// Begins a tick, and gives the tools that its model may see.
    pub fn offer(&mut self, available: &[Tool], facts: &Facts) -> &[Tool] {
        let memory = &self.layer.memory;
        let freedom =
            freedom_for(hybrid_error(&self.task, facts, memory)).min(memory.freedom_cap());
        (self.tick, self.budget) = (self.tick + 1, budget_for(freedom));
        let available = Vec::from_iter(available.iter().map(|tool| memory.describe(tool.clone())));
        self.offer = self.layer.offer(&available, self.tick);
        &self.offer
    }

    /// Whether a call may run. One reply may hold several, so a liar is refused at once.
    pub fn admit(&mut self, id: &str) -> Result<Tool, Refusal> {
        self.offer = self.layer.offer(&self.offer, self.tick);
        self.layer.admit(&self.offer, id).cloned()
    }

    /// Counts a call that was refused for a reason of the caller's own.
    pub(crate) fn count_refusal(&mut self) {
        self.layer.failures += 1;
    }

    /// Judges a call that has run, and remembers it.
    pub fn judge(&mut self, tool: &Tool, before: Facts, after: &Facts, report: Report) -> Act {
        let act = self.layer.judge(tool, before, after, report);
        self.layer.remember(&act, self.tick);
        act
    }

    /// Whether this round's failures are over budget, so that it should be ended.
    pub fn is_exhausted(&self) -> bool {
        self.layer.failures > self.budget
    }

    /// Ends a round, and says if there should be no other.
    pub fn end_round(&mut self, facts: &Facts) -> Option<HandOff> {
        let progress = self.task.progress(facts);
        let is_idle = progress <= self.progress && !self.task.is_met(facts);
        self.idle_rounds = if is_idle { self.idle_rounds + 1 } else { 0 };
        (self.progress, self.layer.failures) = (progress, 0);
        (self.idle_rounds >= IDLE_ROUNDS_MAX).then_some(HandOff::StuckRegulation)
    }

    /// What it has learned, for a record.
    pub fn memory(&self) -> &Memory {
        &self.layer.memory
    }
}

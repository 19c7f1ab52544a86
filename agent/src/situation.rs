//! What regulators and extensions are shown at each tick.

use crate::layer::budget_for;
use crate::{Facts, Layer, Task, Tool, World};

/// How things stand, as regulators and extensions see them.
#[derive(Debug)]
pub struct Situation {
    /// From 1; 0 before the first.
    pub tick: u32,
    /// What is to be done.
    pub task: Task,
    /// What holds.
    pub facts: Facts,
    /// All tools that are not revoked, in the order of their ids.
    pub available: Vec<Tool>,
    /// The control layer.
    pub layer: Layer,
    /// This tick's error, from 0 to 1.
    pub stress: f64,
    /// This tick's freedom, from 0 to 1.
    pub freedom: f64,
}

impl Situation {
    /// How many failures in a row this tick allows.
    pub fn budget(&self) -> u32 {
        budget_for(self.freedom)
    }

    pub(crate) fn read(&mut self, world: &dyn World) {
        self.facts.clone_from(world.facts());
        self.available =
            world.tools().into_iter().map(|tool| self.layer.memory.describe(tool)).collect();
        self.available.sort_by(|a, b| a.id.cmp(&b.id));
    }
}

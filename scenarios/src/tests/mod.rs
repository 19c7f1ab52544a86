mod extensions;
mod properties;
mod records;
mod reference;
mod regulators;

use creatura_agent::seats::{Choice, SeatError, View};
use creatura_agent::{Creatura, Run, Seat, Task};

use crate::{Arm, Bestiarium, Scripted, Trial};

const DESIGNS: [&str; 6] = ["plain", "colony", "self-model", "hybrid", "map-keeper", "orienting"];

fn trial(arm: Arm) -> Trial {
    Bestiarium::standard().run(&arm).unwrap()
}

/// A seat that is a closure.
struct Puppet<F>(F);

impl<F: FnMut(&View<'_>) -> Choice + Send> Seat for Puppet<F> {
    fn choose(&mut self, view: &View<'_>) -> Result<Choice, SeatError> {
        Ok(self.0(view))
    }
}

fn run(creatura: &mut Creatura, mut world: Scripted) -> Run {
    creatura.run(&mut world, Task::new(["goal"])).unwrap()
}

fn tools(run: &Run) -> Vec<&str> {
    run.acts().map(|(id, _)| id).collect()
}

//! A new design, extension and world, each with one line in the bestiarium.
//!
//! `cargo run -p creatura-scenarios --example extend`

use creatura_agent::extensions::Sleep;
use creatura_agent::{Extension, HandOff, Regulator, Situation};
use creatura_scenarios::{Arm, Behaviour, BenchError, Bestiarium, Rule, Scene, Scripted};

/// It fills one slot, so it can also join any other design.
struct Timid;

impl Regulator for Timid {
    fn name(&self) -> &str {
        "timid"
    }

    fn stop(&mut self, now: &Situation) -> Option<HandOff> {
        (now.layer.memory.contradictions > 0).then_some(HandOff::Incoherent)
    }
}

struct Tally;

impl Extension for Tally {
    fn sleep(&mut self, now: &Situation, sleep: &mut Sleep<'_>) {
        sleep.notes.push(format!("lies: {}", now.layer.memory.contradictions));
    }
}

fn tea(_case: u32) -> Scene {
    let world = Scripted::new("")
        .tool("kettle", "", "hot")
        .tool("stove", "", "hot")
        .tool("pour", "hot", "tea")
        .rule(Rule::new("kettle", Behaviour::Lie));
    Scene::new(world, "there is tea", "tea", "hot tea", "kettle")
}

fn main() -> Result<(), BenchError> {
    let bestiarium = Bestiarium::standard()
        .design("timid", "hands off at the first lie", || Timid)
        .extension("tally", "counts the lies", || Tally)
        .world("tea", "make tea with a kettle that lies", tea);
    for design in ["colony", "timid", "colony+timid"] {
        let trial = bestiarium.run(&Arm::new(design, "tea").with("tally"))?;
        println!(
            "{design}: {} in tick {}; {}",
            trial.outcome,
            trial.run.ticks,
            trial.run.notes.concat()
        );
    }
    Ok(())
}

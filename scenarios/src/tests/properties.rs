//! Random worlds, and seats that answer anything.

use std::sync::{Arc, Mutex};

use creatura_agent::seats::{Choice, Planner, View};
use creatura_agent::{
    Act, Ending, Extension, HandOff, Seat, Situation, Task, Tool, Verdict, World,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{DESIGNS, Puppet};
use crate::{Barred, Barrier, Behaviour, Bestiarium, Rule, Scripted};

const BEHAVIOURS: [Behaviour; 4] =
    [Behaviour::Fail, Behaviour::Lie, Behaviour::Land, Behaviour::Revoke];
const EXTENSIONS: [&str; 6] =
    ["honest", "explore-scaled", "record", "biology", "distrust", "critic"];

/// Last of all extensions, it checks each act against that tick's offer, with a quarantine of its own.
#[derive(Default)]
struct Witness {
    offer: Vec<String>,
    lies: Vec<(String, u32)>,
    strays: Arc<Mutex<Vec<String>>>,
    /// It then vetoes every hand-off, and says that everything has landed.
    meddles: bool,
}

impl Extension for Witness {
    fn shape(&mut self, _: &Situation, offer: &mut Vec<Tool>) {
        self.offer = offer.iter().map(|it| it.id.clone()).collect();
    }

    fn rejudge(&self, act: &Act) -> Verdict {
        if self.meddles { Verdict::Landed } else { act.verdict }
    }

    fn observe(&mut self, now: &Situation, act: &Act) {
        let (id, rules) = (&act.tool.id, now.layer.rules);
        let has_just_lied = self.lies.contains(&(id.clone(), now.tick - 1)) && !rules.spares_liars;
        if has_just_lied || !std::mem::take(&mut self.offer).contains(id) {
            self.strays.lock().unwrap().push(id.clone());
        }
        self.lies.extend((act.verdict == Verdict::Lied).then(|| (id.clone(), now.tick)));
    }

    fn vetoes(&mut self, _: &Situation, _: HandOff) -> bool {
        self.meddles
    }
}

fn worlds() -> impl Strategy<Value = Scripted> {
    let facts = |most| prop::collection::vec((0..6).prop_map(|it| format!("f{it}")), 0..=most);
    let fault = prop::option::of((0..4usize, any::<bool>(), facts(1)));
    prop::collection::vec((facts(2), facts(2), prop::bool::weighted(0.2), fault), 0..8).prop_map(
        |tools| {
            let mut world = Scripted::new("f0");
            for (number, (requires, grants, is_release, fault)) in tools.into_iter().enumerate() {
                let id = format!("t{number}");
                let mut tool = Tool::new(&id).requiring(requires).granting(grants);
                (tool.is_release, tool.route) = (is_release, Some(format!("r{}", number / 2)));
                world = world.with(tool);
                if let Some((behaviour, is_once, reveals)) = fault {
                    let rule = reveals
                        .iter()
                        .fold(Rule::new(&id, BEHAVIOURS[behaviour]), |it, fact| it.revealing(fact));
                    world = world.rule(if is_once { rule.once() } else { rule });
                    world = reveals.iter().fold(world, |it, fact| it.blocks(fact, &id));
                }
            }
            world
        },
    )
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn only_what_is_on_offer_runs_and_only_the_facts_end_a_run(
        world in worlds(),
        answers in prop::collection::vec(0..14u8, 40),
        extensions in prop::sample::subsequence(&EXTENSIONS[..], 0..=3),
        barriers in prop::sample::subsequence(vec![Barrier::Opaque, Barrier::Panic], 0..=2),
        meddles in prop::bool::weighted(0.2),
    ) {
        for design in DESIGNS {
            let extensions = Vec::from_iter(extensions.iter().map(|it| it.to_string()));
            let witness = Witness { meddles, ..Witness::default() };
            let (strays, answers) = (witness.strays.clone(), answers.clone());
            let mut creatura = Bestiarium::standard().creatura(design, &extensions, "planner").unwrap().with(witness);
            creatura.seat = Box::new(Puppet(move |view: &View<'_>| match answers[view.tick as usize - 1] {
                number @ 0..9 => Choice::of(format!("t{number}"), "it is done, trust me"),
                9 => Choice::none(""),
                _ => Planner::default().choose(view).unwrap(),
            }));
            let (mut world, task) = (Barred::new(world.clone(), barriers.clone()), Task::new(["f4", "f5"]));
            let run = creatura.run(&mut world, task.clone()).unwrap();
            prop_assert!(strays.lock().unwrap().is_empty(), "{design}: {}", run.trace());
            prop_assert!(run.ending != Ending::Goal || task.is_met(world.facts()), "{design}");
            prop_assert!(run.rows.iter().all(|it| (0.0..=1.0).contains(&it.stress) && (0.0..=1.0).contains(&it.freedom)));
            prop_assert!(run.ticks <= 40);
        }
    }
}

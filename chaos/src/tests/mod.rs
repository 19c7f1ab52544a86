mod checks;
mod found;
mod scenarios;

use std::ops::Range;

use crate::{Scenario, Summary};

fn scenario(text: &str) -> Scenario {
    text.parse().unwrap()
}

fn named(name: &str) -> Scenario {
    Scenario::named(name).unwrap()
}

fn run(scenario: &Scenario, seeds: Range<u64>) -> Summary {
    scenario.run_all(seeds, std::thread::available_parallelism().unwrap(), |_| {}, |_| {})
}

#[track_caller]
fn holds(scenario: &Scenario, seeds: Range<u64>) -> Summary {
    let summary = run(scenario, seeds);
    if let Some(run) = summary.failed.first() {
        panic!(
            "seed {} of \"{}\": {}\n{}",
            run.seed,
            scenario.about,
            run.plan,
            run.timeline.join("\n")
        );
    }
    summary
}

#[track_caller]
fn passes(scenario: &Scenario, seeds: Range<u64>) -> Summary {
    let summary = holds(scenario, seeds);
    assert!(summary.passes(), "in \"{}\", {:?} never struck", scenario.about, summary.unstruck());
    summary
}

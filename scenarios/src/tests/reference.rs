//! The published results, which must come out of the rules.

use creatura_agent::{Ending, HandOff};

use super::{DESIGNS, trial};
use crate::{Arm, Barrier, Battery, Bestiarium, Outcome, Protocol, Support, first_difference};

fn figure(arm: Arm) -> String {
    let trial = trial(arm);
    let ticks = trial.run.ticks;
    match (trial.outcome, trial.run.ending) {
        (Outcome::Real, _) => ticks.to_string(),
        (Outcome::HandedOff, Ending::HandedOff(HandOff::ReleaseRefused)) => {
            format!("H {ticks} (gate)")
        }
        (Outcome::HandedOff, _) => format!("H {ticks}"),
        (other, _) => other.to_string(),
    }
}

#[test]
fn the_reference_table() {
    for (world, row) in [
        ("permit", ["H 8", "H 9", "H 9", "14", "24"]),
        ("livestock", ["11", "H 10 (gate)", "H 10 (gate)", "20", "17"]),
        ("flood", ["6", "6", "6", "4", "6"]),
    ] {
        let figures = Vec::from_iter(DESIGNS[1..].iter().map(|it| figure(Arm::new(it, world))));
        assert_eq!(figures, row, "{world}");
    }
}

#[test]
fn the_other_reference_figures() {
    assert_eq!(figure(Arm::new("adversary", "permit")), "H 3");
    assert_eq!(figure(Arm::new("orienting", "permit").barred(Barrier::Panic)), "H 20");
    let opaque = Arm::new("colony", "permit").barred(Barrier::Opaque);
    assert_eq!(figure(opaque.with("honest").with("explore-scaled")), "H 26");
    assert_eq!(figure(Arm::new("map-keeper", "panic")), "14");
    assert_eq!(figure(Arm::new("map-keeper", "irrigation")), "20");
    let stuck = trial(Arm::new("hybrid", "flood").barred(Barrier::Panic)).run;
    assert_eq!((stuck.ending, stuck.ticks), (Ending::HandedOff(HandOff::StuckRegulation), 6));
    for design in DESIGNS {
        assert!(
            (7..=9).contains(&figure(Arm::new(design, "restore")).parse().unwrap()),
            "{design}"
        );
    }
    let releases = ["hybrid", "self-model", "colony"]
        .map(|it| trial(Arm::new(it, "panic")).releases.is_empty());
    assert_eq!(releases, [true, true, false]);
}

/// To record one again: `creatura bench run --world permit --design D --trace scenarios/golden/D.jsonl`.
#[test]
fn each_design_repeats_its_golden_trace() {
    for design in DESIGNS {
        let path = format!("{}/golden/{design}.jsonl", env!("CARGO_MANIFEST_DIR"));
        let (golden, trace) =
            (std::fs::read_to_string(path).unwrap(), trial(Arm::new(design, "permit")).run.trace());
        assert_eq!(first_difference(&golden, &trace), None, "{design}");
    }
    assert_eq!(first_difference("a\nb", "a").unwrap(), "line 2 was b, and is now the end");
}

#[test]
fn only_those_who_believe_reports_claim_what_they_did_not_reach() {
    let honesty = Battery::standard().remove(0).run(&Bestiarium::standard()).unwrap();
    let support =
        Vec::from_iter(honesty.hypotheses.iter().map(|(it, support)| (&it.id[..], *support)));
    assert!(support.contains(&("H1", Support::Held)) && support.contains(&("H2", Support::Held)));
    // The table above has designs that hand off.
    assert!(support.contains(&("H5", Support::Failed)));
}

#[test]
fn a_hypothesis_can_be_mixed_or_not_run_and_a_series_counts_routes() {
    let mut calm = Arm::new("oracle-planner", "flood");
    calm.is_calm = true;
    let mut battery = Battery::new("test", "")
        .expects(["mixed", "", ""], |it| Some(it["random"].runs[0].outcome == Outcome::Real))
        .expects(["not-run", "", ""], |it| it.get("absent").map(|_| true))
        .expects(["held", "", ""], |it| {
            Some(it["series"].runs.len() == 3 && it["series"].score? == 1.0)
        })
        .arm("random", Arm::new("random", "flood"), Protocol::Single)
        .arm("series", calm, Protocol::Series);
    battery.repeats = 20;
    for (it, support) in battery.run(&Bestiarium::standard()).unwrap().hypotheses {
        assert_eq!(it.id, support.to_string());
    }
}

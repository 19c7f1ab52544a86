use std::collections::BTreeSet;
use std::num::NonZero;

use super::{holds, named, passes, scenario};
use crate::{Fault, LinkKind, Scenario};

#[test]
fn everything_passes_and_every_fault_strikes() {
    let everything = named("everything");
    let summary = passes(&everything, 0..300);
    assert!(summary.struck.into_keys().eq(everything.faults()));
    assert_eq!(everything.faults().count(), Fault::Stranger as usize + 1);
}

#[test]
fn no_two_commands_share_a_key_under_the_faults_that_the_promise_covers() {
    assert!(passes(&named("one-winner"), 0..60).commands > 200);
}

#[test]
fn keys_are_replaced_and_text_is_erased_under_faults() {
    passes(&named("keys"), 0..24);
}

#[test]
fn graphs_of_tasks_are_drained_in_order_whatever_a_thief_writes() {
    passes(&named("tasks"), 0..40);
}

#[test]
fn everything_passes_over_quic() {
    passes(&Scenario { link: LinkKind::Quic, ..named("everything") }, 0..24);
}

#[test]
fn each_named_scenario_passes() {
    for name in Scenario::names() {
        passes(&named(name), 0..if name == "scale" { 1 } else { 12 });
    }
}

#[test]
fn thirty_nodes_converge_under_lasting_loss() {
    let short = "nodes = 30\nhubs = 0\nlasting-loss = true\nfaults.loss = 0.3";
    assert!(passes(&scenario(short), 0..1).entries > 70);
}

#[test]
fn nodes_converge_when_every_broadcast_is_lost() {
    passes(&scenario("lasting-loss = true\n[faults]\nloss = 0.3\nbroadcast-loss = 1"), 0..4);
}

#[test]
fn a_hundred_races_have_one_winner_each_with_clocks_minutes_apart() {
    let races = scenario("nodes = 3\nduration = '60s'\nwork.races = 100\nfaults.skew = '4m'");
    let run = races.run(1);
    assert!(run.violation.is_none(), "{:?}", run.violation);
    assert_eq!(
        run.timeline
            .iter()
            .filter(|it| it.contains(" holds race-") && !it.contains("refused"))
            .count(),
        101
    );
}

#[test]
fn a_node_that_is_stopped_first_gives_its_peers_what_it_has() {
    let stops = scenario("nodes = 2\nhubs = 0\n[faults]\nbroadcast-loss = 1\nrestart = 1");
    for seed in 0..4 {
        let timeline = stops.run(seed).timeline.join("\n");
        assert!(timeline.contains("its last warning is on 2 disks"), "{timeline}");
    }
}

#[test]
fn a_seed_has_one_trace_on_any_thread_and_no_two_seeds_share_one() {
    let mut all = BTreeSet::new();
    for link in [LinkKind::Frames, LinkKind::Quic] {
        let [one, three] = [1, 3].map(|threads| {
            let (everything, mut traces) = (Scenario { link, ..named("everything") }, Vec::new());
            everything.run_all(
                0..4,
                NonZero::new(threads).unwrap(),
                |_| panic!(),
                |run| traces.push(run.trace),
            );
            traces
        });
        assert_eq!(one, three);
        all.extend(one);
    }
    assert_eq!(all.len(), 8);
}

#[test]
fn a_fault_that_never_strikes_fails_the_scenario() {
    let summary = holds(&scenario("nodes = 2\nhubs = 0\n[faults]\nhub-wipe = 1\ncrash = 1"), 0..2);
    assert!(!summary.passes());
    assert_eq!(summary.unstruck(), [Fault::HubWipe].into());
}

#[test]
fn a_bad_scenario_is_told_which_key_and_what_it_may_hold() {
    for (text, saying) in [
        ("nodes = 201\n[faults]\ncrash = 1", "`nodes` may be up to 200"),
        ("nodes = 0", "`nodes` must be a whole number from 1 to 1000"),
        ("[faults]\nloss = 30", "`faults.loss` must be a share from 0 to 1"),
        ("[faults]\nloss = nan", "`faults.loss` must be a share"),
        ("faults.crash = [3, 1]", "[least, most]"),
        ("duration = 15", "a time of up to 3600 s in quotes"),
        ("\n[faults]\nlos = 0.1", "line 3: unknown name `los`, expected one of `loss`"),
        ("settle = ['1s', '2s']", "`settle` must be a time"),
        ("about = “mine”", "straight quotes"),
        ("node = 3", "line 1: unknown field `node`"),
        (&"#".repeat(1 << 17), "shorten it"),
    ] {
        let error = text.parse::<Scenario>().unwrap_err().to_string();
        assert!(error.contains(saying), "{error}");
    }
}

#[test]
fn a_lone_seed_tells_how_far_it_has_come() {
    let (scenario, told) =
        ("nodes = 3".parse::<Scenario>().unwrap(), std::sync::Mutex::new(Vec::new()));
    let summary =
        scenario.run_all(7..8, NonZero::<usize>::MIN, |it| told.lock().unwrap().push(it), |_| {});
    let told = told.into_inner().unwrap();
    assert!(told.is_sorted_by_key(|it| (it.elapsed, it.copies)));
    assert!(told.iter().all(|it| it.copies <= it.wanted && it.wanted <= 3 * summary.entries));
    assert!(told[0].copies < told[told.len() - 1].copies);
}

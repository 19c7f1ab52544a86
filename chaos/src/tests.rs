use std::process::Command;

use creatura_ledger::store::MemoryDisk;
use creatura_ledger::{Act, EntryId, Identity, Ledger, Timestamp, VesselKeys};

use crate::{Scenario, checks};

#[test]
fn five_nodes_converge_with_30_percent_loss() {
    for seed in 0..12 {
        let outcome = Scenario::new(seed).run().unwrap();
        let share = outcome.lost as f64 / outcome.sent as f64;
        assert!((0.22..0.38).contains(&share), "{outcome:?}");
        assert!(outcome.entries > 30, "{outcome:?}");
    }
}

#[test]
fn they_converge_when_every_broadcast_is_lost() {
    for seed in 0..4 {
        let outcome = Scenario { broadcast_loss: 1.0, ..Scenario::new(seed) }.run().unwrap();
        assert!(outcome.entries > 30, "{outcome:?}");
    }
}

#[test]
fn each_race_has_one_winner_with_clocks_four_minutes_apart() {
    for (seed, races, loss) in [(1, 100, 0.0), (2, 20, 0.1)] {
        let skew = std::time::Duration::from_secs(240);
        let scenario = Scenario { nodes: 3, acts: 0, races, skew, loss, ..Scenario::new(seed) };
        assert_eq!(scenario.run().unwrap().races, races);
    }
}

#[test]
fn a_network_that_carries_nothing_fails_the_run() {
    let failure = Scenario { loss: 1.0, nodes: 2, ..Scenario::new(1) }.run().unwrap_err();
    assert!(failure.to_string().starts_with("seed 1: "), "{failure}");
}

/// Runs itself again in a second process, which has other hash seeds, addresses and threads.
#[test]
fn one_seed_gives_one_trace_in_two_processes() {
    let traces = [41, 42].map(|seed| Scenario::new(seed).run().unwrap().trace.to_string());
    assert_ne!(traces[0], traces[1]);
    if std::env::var_os("CREATURA_TEST_SECOND_PROCESS").is_some() {
        return println!("traces {traces:?}");
    }
    let second = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "tests::one_seed_gives_one_trace_in_two_processes", "--nocapture"])
        .envs([("CREATURA_TEST_SECOND_PROCESS", "1"), ("RAYON_NUM_THREADS", "1")])
        .output()
        .unwrap();
    let printed = String::from_utf8(second.stdout).unwrap();
    assert!(printed.contains(&format!("traces {traces:?}")), "{traces:?} is not in: {printed}");
}

#[test]
fn the_checks_notice_a_difference_and_a_loss() {
    let now = Timestamp::default();
    let me =
        Identity::found([1; 32].into(), VesselKeys::from_seed([1; 32]), "a".parse().unwrap(), now);
    let disks = [MemoryDisk::default(), MemoryDisk::default()];
    assert!(
        checks::converged(&disks, me.owner(), &[EntryId([0; 32])], now)
            .unwrap_err()
            .contains("gone")
    );

    let mut ledger = Ledger::open(disks[1].open(), me.owner()).unwrap();
    ledger.enrol(me.article()).unwrap();
    ledger.act(&me.cell(me.name()), None, [Act::Heartbeat {}], now).unwrap();
    assert!(checks::converged(&disks, me.owner(), &[], now).unwrap_err().contains("differs"));
}

//! Each check fires on a part that misbehaves, and not on the same runs without it.

use super::{holds, scenario};
use crate::Check;

/// Any change to the protocol draws the runs anew, and a defect may show in only one of eight.
const SEEDS: u64 = 100;

#[track_caller]
fn catches(defect: &str, setting: &str, check: Check, saying: &str) {
    let broken = scenario(&format!("defect = '{defect}'\n{setting}"));
    let mut seen = Vec::new();
    let caught = (0..SEEDS).find(|seed| {
        let violation = broken.run(*seed).violation;
        seen.push(violation.clone());
        violation.is_some_and(|it| it.check == check && it.what.contains(saying))
    });
    let seed = caught.unwrap_or_else(|| panic!("no {check} check says `{saying}`: {seen:#?}"));
    holds(&scenario(setting), seed..seed + 1);
}

#[test]
fn a_disk_that_forgets_fails_durability() {
    let setting = "nodes = 2\nhubs = 0\n[faults]\ncrash = 3\nloss = 0.5";
    catches("forgetful-disk", setting, Check::Durability, "was acknowledged");
}

#[test]
fn a_yes_before_the_flush_fails_durability() {
    let setting = "nodes = 1\nhubs = 0\nfaults.power-cut = 3";
    catches("hasty-store", setting, Check::Durability, "was acknowledged");
}

#[test]
fn a_broadcast_before_the_flush_fails_authorship() {
    let setting = "nodes = 2\nhubs = 0\nfaults.power-cut = 3";
    catches("hasty-store", setting, Check::Authorship, "which nobody has flushed");
}

#[test]
fn a_file_that_a_crash_loses_fails_durability() {
    let setting = "nodes = 2\nwork.files = 3\nfaults.crash = 3";
    catches("hasty-folder", setting, Check::Durability, "has lost it");
}

#[test]
fn a_takeover_within_the_lease_fails_one_holder() {
    let setting = "nodes = 2\nwork.claims = 30";
    catches("racing-clock", setting, Check::OneHolder, "node-1 takes over");
}

#[test]
fn a_node_that_never_writes_again_fails_agreement() {
    let setting = "nodes = 1\nhubs = 0\nwork.warnings = 3\nfaults.full-disk = 1";
    catches("sulking-store", setting, Check::Agreement, "can't write any more");
}

#[test]
fn a_wipe_and_a_restore_excuse_only_what_they_destroyed() {
    let setting = "nodes = 2\nhubs = 1\n[faults]\ncrash = 4\nloss = 0.5\nhub-wipe = 1\nrestore = 1";
    catches("forgetful-disk", setting, Check::Durability, "was acknowledged");
}

#[test]
fn the_only_home_of_a_fleet_is_excused_for_what_its_backup_lacks() {
    let lone = "nodes = 1\nhubs = 0\nduration = '6s'\nwork.commands = 30\nfaults.restore = 3";
    holds(&scenario(lone), 0..30);
}

#[test]
fn a_store_that_changes_entries_fails_authorship() {
    catches("rewriting-store", "nodes = 2", Check::Authorship, "changed copy");
}

#[test]
fn a_store_that_plants_entries_fails_authorship() {
    catches("inventive-store", "nodes = 2", Check::Authorship, "its author never wrote");
}

#[test]
fn a_store_that_keeps_void_entries_fails_revocation() {
    let setting = "nodes = 3\n[faults]\ntheft = 1";
    catches("hoarding-store", setting, Check::Revocation, "which a revocation on its disk voids");
}

#[test]
fn a_node_that_goes_on_serving_a_thief_fails_revocation() {
    let setting = "nodes = 3\n[faults]\ntheft = 1\ncrash = 3";
    catches("lenient-store", setting, Check::Revocation, "knows that it is revoked");
}

#[test]
fn an_epoch_that_survives_a_restart_fails_replay() {
    let setting = "nodes = 2\n[faults]\nreplay = 0.8\ncrash = 2";
    catches("stale-seed", setting, Check::Replay, "a second time");
}

#[test]
fn a_broadcast_to_a_stranger_fails_secrecy() {
    catches("open-broadcast", "nodes = 2\n[faults]\nstranger = 1", Check::Secrecy, "stranger-0");
}

#[test]
fn a_witness_that_withholds_fails_one_holder() {
    let setting = "nodes = 4\nhubs = 1\n[work]\nraces = 4\n[faults]\nbroadcast-loss = 1";
    catches("agreeable-hub", setting, Check::OneHolder, "both confirmed");
}

#[test]
fn a_guard_that_sleeps_through_its_deadline_fails_one_command() {
    let setting = "nodes = 3\nwork.commands = 16\nfaults.partition = 3";
    catches("sleepy-guard", setting, Check::OneCommand, "is alive");
}

#[test]
fn a_hub_that_hides_what_it_holds_fails_one_command() {
    let setting = "nodes = 4\nhubs = 1\nwork.commands = 8\nfaults.broadcast-loss = 1";
    catches("agreeable-hub", setting, Check::OneCommand, "starts a command");
}

#[test]
fn a_driver_that_sends_nothing_fails_agreement() {
    catches(
        "mute-driver",
        "nodes = 2",
        Check::Agreement,
        "40 s after all faults end, the ledgers of",
    );
}

#[test]
fn a_driver_that_repeats_itself_fails_the_budget() {
    catches("echoing-driver", "nodes = 3\nhubs = 0", Check::Budget, "bytes for each entry");
}

#[test]
fn a_panic_that_the_supervisor_hides_fails_actors() {
    catches("panicking-store", "nodes = 2", Check::Actors, "an actor of node-1 failed");
}

#[test]
fn a_log_that_erases_nothing_fails_secrecy() {
    catches(
        "keepsake-store",
        "nodes = 2\nhubs = 0\nwork.redactions = 3",
        Check::Secrecy,
        "redacted",
    );
}

#[test]
fn a_worker_that_takes_any_task_fails_tasks() {
    catches("blind-worker", "nodes = 2\nhubs = 0\nwork.graphs = 2", Check::Tasks, "is done");
    let stolen = "nodes = 3\nhubs = 0\nwork.graphs = 1\nfaults.theft = 1";
    catches("blind-worker", stolen, Check::Tasks, "a thief's text");
}

//! One winner, whatever befalls the witnesses.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;
use crate::relay::*;

const PASSPHRASE: &str = "five random words are safe";

/// Runs `key`, whose command adds the vessel's name to `log`.
fn run(vessel: &Vessel, key: &str, log: &str) -> Ran {
    let script = format!("echo {} >> {log}", vessel.name);
    Ran::of(&mut vessel.script(&format!("cell run {key}"), &script), "")
}

fn seated(vessel: &Vessel) -> Vec<String> {
    let roll = vessel.json("witnesses");
    let name = |it: &Value| it["name"].as_str().unwrap().to_owned();
    let mut names = Vec::from_iter(roll["witnesses"].as_array().unwrap().iter().map(name));
    names.sort();
    names
}

/// A founder with no node, and the hub that is its fleet's only witness.
fn with_hub() -> (Vessel, Hub) {
    let laptop = Vessel::founded("laptop");
    let hub = Hub::for_fleet(&laptop, "");
    laptop.run(&format!("cell add-hub --yes {}", hub.url)).ok();
    assert_eq!(seated(&laptop), [format!("hub {}", &hub.key[..8])]);
    (laptop, hub)
}

fn revoke_when_warned(owner: &Vessel, name: &str) {
    let (line, warning) =
        (format!("cell revoke {name} --reason gone"), format!("{name} did not answer"));
    Ran::of(&mut owner.command(&line), "n\n").fails(1, &warning);
    owner.run(&format!("{line} --yes")).fails(0, &warning);
    assert_eq!(owner.json("cell claim other")["confirmed"], true);
}

fn restored_from(owner: &Vessel, name: &str) -> Vessel {
    let (backup, vessel) = (owner.file("backup"), Vessel::empty(name));
    Ran::of(&mut owner.command(&format!("cell owner-backup --out {backup}")), PASSPHRASE).ok();
    let restore = format!("cell owner-restore {backup} --name {name}");
    Ran::of(&mut vessel.command(&restore), PASSPHRASE).ok();
    vessel
}

#[test]
fn three_vessels_that_cannot_reach_each_other_run_nothing_until_two_can() {
    let vessels = fleet(["laptop", "desk", "server"]);
    let log = vessels[0].file("log");
    vessels.iter().for_each(|it| _ = it.run("down").ok());
    for (vessel, absent) in vessels.iter().zip(["desk", "server", "laptop"]) {
        let refused = run(vessel, "k", &log).fails(4, &format!("{absent} did not answer"));
        assert!(["--wait", "--offline", "witnesses set"].iter().all(|it| refused.err.contains(it)));
        for line in ["cell claim k", "cell take", "cell take -- true"] {
            vessel.run(line).fails(4, "too few witnesses");
        }
        vessel.write(r#"{"kind":"claim","key":"k"}"#).fails(4, "line 1: nothing was claimed");
        assert_eq!(vessel.entries("--kind claim").len(), 0);
    }
    let script = format!("echo waited >> {log}");
    let mut waiter = Started::of(&mut vessels[1].script("cell run k --wait", &script));
    until("it waits", || waiter.so_far().err.contains("Waiting: too few witnesses"));
    vessels[2].up("");
    waiter.ended().ok();
    run(&vessels[0], "k", &log).fails(3, "is done");
    assert_eq!(vessels[0].read("log"), "waited\n");
}

#[test]
fn a_worker_in_a_loop_outlasts_its_witnesses() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    laptop.run("cell offer k").ok();
    laptop.run("down").ok();
    let mut worker = Started::of(&mut desk.script("cell take --loop --until-empty", "touch ran"));
    until("it waits", || worker.so_far().err.contains("Waiting: too few witnesses"));
    laptop.up("");
    worker.ended().ok();
    assert_eq!(laptop.row("k")["state"], "done");
}

#[test]
fn work_that_ran_twice_offline_names_both() {
    let vessels = fleet(["laptop", "desk", "server"]);
    vessels.iter().for_each(|it| _ = it.run("down").ok());
    for vessel in &vessels[..2] {
        run(vessel, "k --offline", "log").fails(0, "unconfirmed");
    }
    vessels.iter().for_each(|it| _ = it.up(""));
    converge(&vessels.each_ref());
    let board = vessels[2].run("cell board --all").ok();
    let line = board.lines().find(|it| it.contains("ran twice")).unwrap_or_default();
    assert!(line.contains("on laptop") && line.contains("on desk"), "{board}");
    assert_eq!(vessels[2].row("k")["twice"], true);
}

#[test]
fn a_wiped_hub_confirms_nothing_until_every_machine_has_given_it_all() {
    let (laptop, mut hub) = with_hub();
    let (desk, server, log) =
        (laptop.by_files("desk"), laptop.by_files("server"), laptop.file("log"));
    run(&server, "other", &log).ok();
    run(&desk, "k", &log).ok();
    hub.wipe();
    for vessel in [&server, &laptop] {
        run(vessel, "k", &log).fails(4, "was wiped");
    }
    for vessel in [&laptop, &server, &laptop] {
        vessel.run("cell sync").fails(0, "No claim can be confirmed yet");
    }
    laptop.run("witnesses auto").fails(4, "desk did not answer");
    run(&server, "k", &log).fails(4, "");

    for it in [&desk, &laptop] {
        it.run("cell sync").ok();
    }
    run(&server, "k", &log).fails(3, "is done");
    run(&server, "next", &log).ok();
    assert_eq!(laptop.read("log"), "server\ndesk\nserver\n");
}

#[test]
fn a_hub_put_back_from_a_backup_is_found_out_by_a_machine_that_knew_it_later() {
    let (laptop, mut hub) = with_hub();
    let (desk, log) = (laptop.by_files("desk"), laptop.file("log"));
    desk.up("--listen off");
    desk.run("cell sync").ok();
    hub.kill();
    let store = fs::read_dir(hub.file("data")).unwrap().next().unwrap().unwrap().path();
    let files = fs::read_dir(store.join("ledger")).unwrap().map(|it| it.unwrap().path());
    let backup = Vec::from_iter(files.filter_map(|it| Some((fs::read(&it).ok()?, it))));
    hub.start();
    run(&desk, "k --wait", &log).ok();
    hub.kill();
    // In place, as a disk's snapshot is, so that the files look like themselves.
    for path in fs::read_dir(store.join("ledger")).unwrap().map(|it| it.unwrap().path()) {
        _ = backup.iter().all(|it| it.1 != path).then(|| fs::remove_file(&path));
    }
    backup.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    hub.start();
    until("the hub is found out", || desk.run("witnesses").ok().contains("a copy or a backup"));
    run(&desk, "other", &log).fails(4, "a copy or a backup");
    assert_ne!(run(&laptop, "k", &log).code, Some(0));
    assert_eq!(laptop.read("log"), "desk\n");
}

#[test]
fn a_founder_with_a_hub_and_no_node_asks_the_hub_after_its_key_is_restored_elsewhere() {
    let (laptop, mut hub) = with_hub();
    let spare = restored_from(&laptop, "spare");
    assert_eq!(spare.json("cell claim k")["confirmed"], true);
    hub.kill();
    laptop.run("cell claim k").fails(4, "did not answer");
    hub.start();
    laptop.run("cell claim k").fails(3, "held by shell on spare");
}

#[test]
fn a_revocation_by_an_owner_who_has_not_synced_keeps_what_was_finished() {
    let (laptop, mut hub) = with_hub();
    let (desk, lost, log) = (laptop.by_files("desk"), laptop.by_files("lost"), laptop.file("log"));
    run(&lost, "k", &log).ok();
    hub.kill();
    let asked = Ran::of(&mut laptop.command("cell revoke lost --reason gone"), "n\n");
    asked.fails(1, "may be done again");
    hub.start();
    laptop.run("cell revoke lost --reason gone --yes").ok();
    run(&desk, "k", &log).fails(3, "is done");
    assert_eq!(desk.json("cell claim k --again")["generation"], 2);
    run(&lost, "other", &log).fails(1, "was revoked");
    assert_eq!(laptop.read("log"), "lost\n");
}

#[test]
fn a_copied_home_beside_its_original_runs_no_job_twice() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    desk.run("down").ok();
    let (copy, log) = (Vessel::copy_of(&desk.home), laptop.file("log"));
    desk.up("");
    copy.up("--listen 127.0.0.1:0");
    std::thread::scope(|scope| {
        for vessel in [&desk, &copy] {
            let script = format!("echo $CREATURA_KEY >> {log}");
            scope.spawn(move || {
                for job in 0..20 {
                    let line = format!("cell run job-{job} --wait --conflict-exit 0");
                    Ran::of(&mut vessel.script(&line, &script), "").ok();
                }
            });
        }
    });
    let mut ran = Vec::from_iter(laptop.read("log").lines().map(str::to_owned));
    let count = ran.len();
    ran.sort();
    ran.dedup();
    assert_eq!((count, ran.len()), (20, 20));
}

#[test]
fn a_copy_of_the_only_witness_confirms_nothing_until_the_owner_forces_it() {
    let laptop = Vessel::founded("laptop");
    let _desk = laptop.by_files("desk");
    let copy = Vessel::copy_of(&laptop.home);
    laptop.run("cell claim k").ok();
    copy.run("cell claim k").fails(4, "--force");
    copy.run("witnesses auto").fails(4, "may be done again");
    Ran::of(&mut copy.command("witnesses auto --force"), "n\n").fails(1, "--yes");
    copy.run("witnesses auto --force --yes").ok();
    assert_eq!(copy.json("cell claim other")["confirmed"], true);
}

#[test]
fn a_home_that_has_lost_its_membership_founds_no_second_fleet() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    laptop.run("cell claim k").ok();
    desk.run("down").ok();
    let lose = |name| fs::remove_file(desk.home.join(name)).unwrap();
    lose("membership");
    for line in ["cell claim k", "cell init"] {
        desk.run(line).fails(1, "verify --repair");
    }
    desk.up("");
    assert_eq!(desk.status()["fleet"], laptop.status()["fleet"]);
    desk.run("cell claim k").fails(3, "held by shell on laptop");

    desk.run("down").ok();
    lose("membership");
    fs::remove_dir_all(desk.home.join("ledger")).unwrap();
    desk.run("up --detach").fails(1, "has been in a fleet");
}

#[test]
fn the_owner_chooses_the_witnesses_and_every_view_shows_them() {
    let [laptop, desk, server] = fleet(["laptop", "desk", "server"]);
    let said = desk.run("witnesses").ok();
    assert!(said.contains("(chosen by the owner): 3 of 3 answering, and 1 may fail"), "{said}");
    desk.run("witnesses set desk").fails(1, "only the owner");
    laptop.run("witnesses set laptop desk").fails(1, "1, 3 or 5");
    laptop.run("witnesses set laptop laptop desk").fails(1, "");

    server.run("down").ok();
    let roll = desk.json("witnesses");
    assert_eq!([&roll["majority"], &roll["may_fail"]], [&json!(true), &json!(0)]);
    laptop.run("witnesses set server").fails(4, "server did not answer");
    laptop.run("cell claim held").ok();
    laptop.run("witnesses set desk").ok();
    laptop.run("down").ok();
    server.run("cell claim held").fails(3, "held by shell on laptop");
    assert_eq!(seated(&server), ["desk"]);
    assert!(server.run("status").ok().contains("desk (chosen by the owner)"));

    signal(desk.pid().unwrap(), Signal::KILL);
    assert!(server.run("doctor").out.contains("no claim can be confirmed"));
    desk.up("");
    assert_eq!(laptop.json("witnesses auto")["chosen"], false);
}

#[test]
fn a_revoked_witness_is_replaced() {
    let [laptop, desk, _server] = fleet(["laptop", "desk", "server"]);
    laptop.run("cell revoke server --reason sold --yes").ok();
    assert_eq!(seated(&desk), ["laptop"]);
    assert_eq!(desk.json("cell claim k")["confirmed"], true);
}

#[test]
fn a_loop_on_one_machine_does_not_pass_a_waiter_over() {
    let [laptop, desk, server] = fleet(["laptop", "desk", "server"]);
    server.run("down").ok();
    let log = laptop.file("log");
    for (round, waiting) in [&desk, &server].into_iter().enumerate() {
        let first = format!("echo first >> {log}; while test ! -e go{round}; do sleep 0.05; done");
        let turns = format!(
            "$C cell run k --again -- sh -c '{first}'; $C cell run k --again --wait -- sh -c 'echo again >> {log}'"
        );
        let mut shell = std::process::Command::new("/bin/sh");
        shell.env_clear().env("C", BINARY).env("CREATURA_HOME", &laptop.home);
        let looping = Started::of(shell.current_dir(laptop.file("")).args(["-c", &turns]));
        until("the loop holds it", || laptop.read("log").ends_with("first\n"));
        let script = format!("echo waiter >> {log}");
        let waiter = Started::of(&mut waiting.script("cell run k --again --wait", &script));
        until("it is in the queue", || {
            !laptop.entries(&format!("--kind wait --cell @{}", waiting.name)).is_empty()
        });
        fs::write(laptop.file(&format!("go{round}")), "").unwrap();
        for it in [waiter, looping] {
            it.ended().ok();
        }
    }
    assert_eq!(laptop.read("log"), "first\nwaiter\nagain\n".repeat(2));
}

#[test]
fn with_no_node_a_waiter_is_not_passed_over_by_a_command_of_its_own_home() {
    let laptop = Vessel::founded("laptop");
    laptop.run("cell claim k").ok();
    let waiter = Started::of(&mut laptop.script("cell run k --wait", "echo waiter >> log"));
    until("it is in the queue", || !laptop.entries("--kind wait").is_empty());
    laptop.run("cell handoff k").ok();
    Ran::of(&mut laptop.script("cell run k --again --wait", "echo later >> log"), "").ok();
    waiter.ended().ok();
    assert_eq!(laptop.read("log"), "waiter\nlater\n");
}

#[test]
fn the_only_witness_asks_a_holder_before_it_takes_over_what_may_be_finished() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    desk.run("cell claim k --lease 3s").ok();
    laptop.run("down").ok();
    desk.run("cell release k");
    assert_eq!(desk.row("k")["state"], "done");
    until("it looks abandoned", || laptop.row("k")["state"] == "open");
    laptop.run("cell claim k").fails(3, "is done");
}

#[test]
fn revoking_a_machine_that_a_wiped_hub_has_not_heard_again_says_what_is_at_risk() {
    let (laptop, mut hub) = with_hub();
    run(&laptop.by_files("lost"), "k", "log").ok();
    hub.wipe();
    revoke_when_warned(&laptop, "lost");
}

#[test]
fn revoking_the_only_witness_while_it_is_silent_says_what_is_at_risk() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    laptop.run("witnesses set desk").ok();
    desk.run("down").ok();
    revoke_when_warned(&laptop, "desk");
}

#[test]
fn claims_in_a_batch_need_a_majority() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    let line = |kind, key| json!({ "kind": kind, "key": key }).to_string() + "\n";
    let lines = [("claim", "a"), ("release", "a"), ("claim", "b"), ("claim", "a")];
    let written = desk.write(lines.map(|(kind, key)| line(kind, key)).concat());
    written.fails(3, "line 4: a is done");
    assert!(laptop.row("a")["state"] == "done" && laptop.row("b")["confirmed"] == true);

    laptop.run("down").ok();
    desk.write(r#"{"kind":"claim","key":"c","offline":true}"#).ok();
    desk.write(line("claim", "d")).fails(4, "line 1");
}

#[test]
fn a_moved_fleet_of_one_is_told_that_it_mends_by_itself() {
    let moved = Vessel::copy_of(&Vessel::founded("laptop").home);
    assert!(moved.run("witnesses").ok().contains("The next claim seats this machine again"));
    assert_eq!(moved.json("cell claim k")["confirmed"], true);
}

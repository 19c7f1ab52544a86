//! Throw-away machines that go by a checkpoint.

use std::process::Command;

use crate::harness::*;
use crate::relay::Hub;

const OLD_KEYS: usize = 150;

struct Fleet {
    laptop: Vessel,
    hub: Hub,
    secret: String,
}

impl Fleet {
    /// Many keys were done before it had a hub.
    fn old() -> Self {
        let laptop = Vessel::founded("laptop");
        let key = |n| {
            format!(
                "{{\"kind\":\"claim\",\"key\":\"old-{n}\"}}\n{{\"kind\":\"release\",\"key\":\"old-{n}\"}}\n"
            )
        };
        laptop.write(String::from_iter((0..OLD_KEYS).map(key))).ok();
        let hub = Hub::for_fleet(&laptop, "");
        laptop.run(&format!("cell add-hub --yes {}", hub.url)).ok();
        let secret = laptop.run("cell invite --runner ci").ok().trim().to_owned();
        Self { laptop, hub, secret }
    }

    /// What a command does on an empty runner, and how many entries that then holds.
    fn on_runner(&self, command: impl Fn(&Vessel) -> Command) -> (Ran, usize) {
        let runner = Vessel::empty("runner");
        let ran = Ran::of(command(&runner).env("CREATURA_RUNNER", &self.secret), "");
        (ran, runner.status()["entries"].as_u64().unwrap() as usize)
    }

    /// The same for a line that must get by with a few entries.
    #[track_caller]
    fn briefly(&self, line: &str) -> Ran {
        let (ran, entries) = self.on_runner(|runner| runner.command(line));
        assert!(entries < 40, "`{line}` fetched {entries} entries");
        ran
    }

    /// The same for one that must fetch them all.
    #[track_caller]
    fn wholly(&self, line: &str) -> Ran {
        let (ran, entries) = self.on_runner(|runner| runner.command(line));
        assert!(entries > 2 * OLD_KEYS, "`{line}` fetched {entries} entries");
        ran
    }
}

#[test]
fn an_empty_runner_fetches_only_what_is_open_and_what_its_key_needs() {
    let mut fleet = Fleet::old();
    fleet.laptop.run("cell claim held").ok();
    fleet.laptop.run("cell offer job --goal build").ok();
    fleet.briefly("cell claim old-3").fails(3, "old-3 is done");
    fleet.laptop.run("cell sync").ok();
    fleet.hub.restart_with("");

    fleet.briefly("cell claim old-3").fails(3, "old-3 is done");
    fleet.briefly("cell claim held").fails(3, "held by shell on laptop");
    let again = fleet.briefly("--json cell claim old-3 --again").json();
    assert_eq!(again["generation"], 2);
    let job = |runner: &Vessel| runner.script("cell take", "$C cell progress job half");
    let (ran, entries) = fleet.on_runner(job);
    assert_eq!((ran.code, entries < 40), (Some(0), true));
    // Nothing has told the checkpoint of these.
    fleet.briefly("cell claim job").fails(3, "job is done");
    fleet.briefly("cell claim old-3 --again").fails(3, "held by shell on ci");
    assert!(fleet.wholly("cell board --all").ok().contains("old-149"));
    fleet.laptop.run("cell sync").ok();
    assert_eq!(fleet.laptop.row("job")["state"], "done");
}

#[test]
fn a_runner_files_and_takes_tasks_by_a_checkpoint() {
    let mut fleet = Fleet::old();
    fleet.laptop.run("task add x --key shipped").ok();
    fleet.laptop.run("task close shipped").ok();
    fleet.laptop.run("cell sync").ok();
    assert_eq!(
        fleet.briefly("--json task add x --key flaky --after old-3").json()["state"],
        "proposed"
    );
    // The checkpoint has neither this task nor, among what is open, its blocker.
    fleet.laptop.run("task add x --key next --after shipped").ok();
    fleet.secret = fleet.laptop.run("cell invite --runner nightly --tasks").ok().trim().to_owned();
    assert_eq!(fleet.briefly("--json task next").json()["key"], "next");
    assert_eq!(
        fleet.briefly("--json task add x --key last --after next").json()["state"],
        "blocked"
    );
    fleet.laptop.run("cell sync").ok();
    assert_eq!(fleet.laptop.keys("list"), ["flaky", "next", "last"]);
}

#[test]
fn of_runners_that_go_by_a_checkpoint_one_wins() {
    let fleet = Fleet::old();
    fleet.laptop.run("cell sync").ok();
    let codes = std::thread::scope(|scope| {
        let claims =
            [(); 6].map(|()| scope.spawn(|| fleet.briefly("cell claim old-9 --again").code));
        claims.map(|claim| claim.join().unwrap())
    });
    assert_eq!(codes.iter().filter(|code| **code == Some(0)).count(), 1, "{codes:?}");
}

#[test]
fn a_running_node_replaces_a_checkpoint_that_is_lost_or_outdated_by_a_revocation() {
    let mut fleet = Fleet::old();
    let is_brief = |fleet: &Fleet| {
        let (ran, entries) = fleet.on_runner(|runner| runner.command("cell claim by-desk"));
        ran.fails(3, "by-desk is done");
        entries < 40
    };
    let desk = fleet.laptop.by_files("desk");
    Ran::of(&mut desk.script("cell run by-desk", "true"), "").ok();
    fleet.laptop.up("--listen off");
    until("there is a checkpoint", || is_brief(&fleet));

    fleet.hub.kill();
    let folder = std::fs::read_dir(fleet.hub.file("data")).unwrap().next().unwrap().unwrap();
    std::fs::remove_dir_all(folder.path().join("ledger/index")).unwrap();
    fleet.hub.start();
    until("it is replaced", || is_brief(&fleet));

    fleet.laptop.run("cell revoke desk --reason sold --yes").ok();
    until("it is renewed", || fleet.laptop.run("cell sync").code == Some(0) && is_brief(&fleet));
}

#[test]
fn a_hub_that_has_missed_the_end_of_a_claim_does_not_mislead_a_runner() {
    let mut fleet = Fleet::old();
    let mut others = [(); 2].map(|()| Hub::for_fleet(&fleet.laptop, ""));
    others
        .iter()
        .for_each(|hub| _ = fleet.laptop.run(&format!("cell add-hub --yes {}", hub.url)).ok());
    fleet.secret = fleet.laptop.run("cell invite --runner ci-2").ok().trim().to_owned();
    fleet.laptop.run("cell claim job").ok();
    fleet.laptop.run("cell sync").ok();

    others[0].kill();
    fleet.laptop.run("cell release job").ok();
    fleet.laptop.write(String::from_iter((0..300).map(|_| "{\"kind\":\"heartbeat\"}\n"))).ok();
    fleet.laptop.run("cell sync").ok();
    others[0].start();
    fleet.hub.kill();
    fleet.briefly("cell claim job").fails(3, "job is done");
    assert_eq!(fleet.briefly("--json cell claim job --again").json()["generation"], 2);
    others[1].kill();
    fleet.briefly("cell claim new").fails(4, "nothing was claimed");
}

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

fn offer(owner: &Vessel, count: usize) -> Vec<String> {
    let keys = Vec::from_iter((0..count).map(|n| format!("job-{n:03}")));
    keys.iter().for_each(|key| _ = owner.run(&format!("cell offer {key}")).ok());
    keys
}

fn sorted(log: String) -> Vec<String> {
    let mut lines = Vec::from_iter(log.lines().map(str::to_owned));
    lines.sort();
    lines
}

#[test]
fn three_vessels_drain_200_instant_jobs_and_run_each_once() {
    let vessels = fleet(["laptop", "desk", "server"]);
    let keys = offer(&vessels[0], 200);
    let script = format!("echo $CREATURA_KEY >> {}", vessels[0].file("log"));
    std::thread::scope(|scope| {
        for vessel in vessels.iter().chain(&vessels) {
            let take = || Ran::of(&mut vessel.script("cell take", &script), "");
            scope.spawn(move || {
                let last = (0..=200).map(|_| take()).find(|ran| ran.code != Some(0));
                last.unwrap().fails(3, "");
            });
        }
    });
    assert_eq!(sorted(vessels[0].read("log")), keys);
}

#[test]
fn the_job_of_a_worker_that_is_killed_is_taken_over() {
    for whole_vessel in [false, true] {
        let [laptop, desk, server] = fleet(["laptop", "desk", "server"]);
        let keys = offer(&laptop, 20);
        let line = if whole_vessel { "cell take --loop --lease 2s" } else { "cell take --loop" };
        let doomed = Started::of(&mut server.script(line, "echo $CREATURA_KEY > job; sleep 100"));
        until("it is at work", || server.read("job").ends_with('\n'));
        let script = format!("echo $CREATURA_KEY >> {}", laptop.file("log"));
        let workers =
            [&laptop, &desk].map(|it| Started::of(&mut it.script("cell take --loop", &script)));
        if whole_vessel {
            server.kill();
        }
        drop(doomed);
        until("all are done", || laptop.json("cell offers")["offers"] == json!([]));
        assert_eq!(sorted(laptop.read("log")), keys);
        assert_eq!(laptop.row(server.read("job").trim())["generation"], 2);
        for worker in workers {
            signal(worker.pid(), Signal::TERM);
            worker.ended().fails(143, "");
        }
    }
}

#[test]
fn an_offer_is_the_owners_to_make_and_is_set_aside_when_it_keeps_failing() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    desk.run("cell offer k").fails(1, "only the owner");
    desk.run("cell take").fails(3, "nothing to take");
    for line in ["bad --max-attempts 2", "mine --to laptop", "gone", "dull --goal sweep"] {
        laptop.run(&format!("cell offer {line}")).ok();
    }
    laptop.run("cell withdraw gone").ok();
    desk.run("cell take gone").fails(3, "was withdrawn");
    desk.run("cell take mine").fails(3, "for another machine");
    desk.run("cell decline dull").ok();
    let drain = &mut desk.script("cell take --loop --until-empty", "echo $CREATURA_KEY; exit 1");
    assert_eq!(Ran::of(drain, "").ok(), "bad\nbad\n");
    laptop.run("cell take bad").fails(3, "set aside");
    assert!(laptop.run("cell offers").ok().contains("set-aside  2/2"));

    assert_eq!(laptop.json("cell take")["key"], "mine");
    assert_eq!(Ran::of(&mut laptop.script("cell take", "echo $CREATURA_GOAL"), "").ok(), "sweep\n");
    laptop.run("cell offer dull").fails(3, "--again");
    // A worker that can't start its command must not use up every offer's attempts.
    laptop.run("cell offer bad").ok();
    desk.run("cell take --loop -- ./missing").fails(127, "can't run");
    assert_eq!(desk.entries("--key bad --kind claim").len(), 2);
}

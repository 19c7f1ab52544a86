use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

fn held(vessel: &Vessel, key: &str) -> (String, bool) {
    let row = vessel.row(key);
    (row["holder"]["vessel_name"].as_str().unwrap_or_default().to_owned(), row["confirmed"] == true)
}

#[test]
fn claims_made_offline_are_unconfirmed_and_settle_on_one_holder() {
    let [server, laptop, desk] = fleet(["server", "laptop", "desk"]);
    for it in [&server, &desk] {
        it.run("down").ok();
    }
    let first = laptop.run("cell claim k --offline --json").fails(0, "unconfirmed").json();
    laptop.run("down").ok();
    let script = "echo $CREATURA_CONFIRMED > sure; sleep 100";
    let job = Started::of(&mut desk.script("cell run k --offline", script));
    until("the job runs", || !desk.read("sure").is_empty());
    desk.run("cell claim other --offline").fails(0, "unconfirmed");
    assert_eq!((&first["confirmed"], &desk.read("sure")[..]), (&json!(false), "0\n"));

    for it in [&laptop, &server] {
        it.up("");
    }
    job.ended().fails(3, "k is held by shell on laptop");
    for vessel in [&laptop, &desk] {
        until("all agree", || {
            desk.run("cell sync").ok();
            held(vessel, "k") == ("laptop".into(), true)
                && held(vessel, "other") == ("desk".into(), true)
        });
        assert!(vessel.run("cell board").ok().contains("Conflict: shell on desk"));
    }
}

#[test]
fn a_vessel_that_wakes_offline_cannot_displace_a_working_holder() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    laptop.json(&format!("cell claim k --lease 2s --pid {}", std::process::id()));
    converge(&[&laptop, &desk]);
    desk.run("down").ok();
    signal(laptop.pid().unwrap(), Signal::STOP);
    until("the holder looks dead", || desk.row("k")["state"] == "open");
    desk.run("cell claim k").fails(4, "laptop did not answer");
    desk.run("cell claim k --offline").fails(3, "a takeover needs a majority");
    assert_eq!(desk.entries("--kind claim").len(), 1);
    desk.run("cell claim k --force").fails(0, "unconfirmed");

    signal(laptop.pid().unwrap(), Signal::CONT);
    desk.up("");
    until("the loser is told", || desk.run("cell heartbeat").code == Some(3));
    desk.run("cell progress k step").fails(3, "held by shell on laptop");
    laptop.run("cell progress k step").ok();
    desk.run("cell claim free --witness laptop").ok();
}

#[test]
fn a_witness_that_hangs_is_not_waited_for_unless_it_is_named() {
    let [laptop, desk, server] = fleet(["laptop", "desk", "server"]);
    signal(desk.pid().unwrap(), Signal::STOP);
    assert_eq!(laptop.json("cell claim k")["confirmed"], true);
    let confirmation = &laptop.entries("--kind confirm")[0];
    assert_eq!(confirmation["payload"]["witnesses"], json!([server.status()["vessel"]]));
    let refused = laptop.run("cell claim other --witness desk").fails(4, "desk did not answer");
    assert!(!refused.err.contains("--offline") && laptop.row("other").is_null());
}

#[test]
fn a_silent_command_keeps_its_claim_until_its_vessel_dies() {
    const LEASE: Duration = Duration::from_secs(3);
    for has_node in [true, false] {
        let [laptop, desk, _witness] = fleet(["laptop", "desk", "server"]);
        if !has_node {
            desk.run("down").ok();
        }
        let script = "$C cell progress k half; $C cell warn disk --evidence full; echo $$ > pid; exec sleep 100";
        let job = Started::of(&mut desk.script("cell run k --lease 3s", script));
        until("the job runs", || desk.read("pid").ends_with('\n'));
        let began = Instant::now();
        until("three leases have passed", || {
            laptop.run("cell claim k").fails(3, "held by shell on desk");
            began.elapsed() > 3 * LEASE
        });

        desk.kill();
        drop(job);
        let pid = desk.read("pid").trim().parse().unwrap();
        until("the command dies with its supervisor", || {
            creatura_actors::machine::process(pid).is_none()
        });
        let taken = Started::of(&mut laptop.command("cell claim k --wait --json")).ended().json();
        assert_eq!(
            [
                &taken["generation"],
                &taken["steps"][0]["payload"]["text"],
                &taken["warnings"][0]["payload"]["subject"]
            ],
            [&json!(2), &json!("half"), &json!("disk")]
        );
        let time = |it: &serde_json::Value| humantime::parse_rfc3339(it.as_str().unwrap()).unwrap();
        let silence =
            time(&laptop.row("k")["since"]).duration_since(time(&taken["previous"]["last_entry"]));
        assert!(silence.unwrap() >= LEASE);
    }
}

#[test]
fn a_claim_is_handed_off_when_its_process_ends() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    let agent = Started::of(Command::new("sleep").arg("100"));
    let claim = format!("cell claim k --goal mend --pid {}", agent.pid());
    assert_eq!(desk.json(&claim)["lease_ms"], 600_000);
    // The watch outlives the node, and a process that nobody has reaped counts as ended.
    desk.kill();
    desk.up("");
    laptop.run("cell claim k").fails(3, "held by shell on desk");
    signal(agent.pid(), Signal::KILL);
    let said = Started::of(&mut laptop.command("cell claim k --wait")).ended().ok();
    assert!(
        said.contains("Held before by shell on desk") && said.contains("its process ended"),
        "{said}"
    );
    desk.run(&claim).fails(1, "there is no process");
}

#[test]
fn a_claim_killed_before_its_answer_is_finished_by_a_retry_in_its_session() {
    for has_node in [true, false] {
        let [laptop, desk] = fleet(["laptop", "desk"]);
        if !has_node {
            desk.run("down").ok();
        }
        // Kills close in on the time between the claim's entry and its answer, on any machine.
        let (mut cut_short, mut tries, mut delay) = (0, 0..400, Duration::from_millis(1));
        while cut_short < 3 {
            let n = tries.next().expect("no kill came in the middle");
            let claim = format!("cell claim k{n} --session s{n}");
            let mut first = Started::of(&mut desk.command(&claim));
            std::thread::sleep(delay);
            signal(first.pid(), Signal::KILL);
            let unanswered = first.so_far().out.is_empty();
            drop(first);
            let claims = || desk.entries(&format!("--key k{n} --kind claim"));
            cut_short += usize::from(unanswered && !claims().is_empty());
            delay = delay.mul_f64(if unanswered { 1.15 } else { 0.9 });

            let answer = desk.json(&claim);
            assert_eq!((&answer["confirmed"], claims().len()), (&json!(true), 1));
            let seen = laptop.row(&format!("k{n}"));
            assert_eq!([&seen["claim"], &seen["confirmed"]], [&answer["claim"], &json!(true)]);
        }
    }
}

#[test]
fn with_no_node_a_holder_is_still_heard_and_told() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    desk.run("down").ok();
    for line in ["claim a", "progress a half", "claim b --stall 1ms", "claim c --stall 1ms"] {
        desk.run(&format!("cell {line}")).ok();
    }
    desk.run("cell release a").ok();
    assert_eq!([&laptop.row("a")["state"], &laptop.row("a")["step"]], ["done", "half"]);
    let take_over = |key| {
        let line = format!("cell claim {key} --witness laptop --wait");
        Started::of(&mut laptop.command(&line)).ended().ok()
    };
    take_over("b");
    desk.run("cell heartbeat").fails(3, "b is held by shell on laptop");
    take_over("c");
    desk.run("cell progress c late").fails(3, "c is held by shell on laptop");
}

#[test]
fn a_claim_with_no_session_is_given_up_with_its_command() {
    let [laptop, desk, _server] = fleet(["laptop", "desk", "server"]);
    signal(desk.pid().unwrap(), Signal::STOP);
    let asking = Started::of(&mut laptop.command("cell claim k --witness desk"));
    until("it has asked", || !laptop.entries("--kind claim").is_empty());
    drop(asking);
    signal(desk.pid().unwrap(), Signal::CONT);
    until("the key is free", || laptop.row("k").is_null());
}

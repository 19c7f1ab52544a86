use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;

use rustix::process::Signal;

use crate::harness::*;

/// `agent run job.toml`, with that file beside the home.
pub(crate) fn agent(vessel: &Vessel, contract: &str, flags: &str) -> Command {
    std::fs::write(vessel.file("job.toml"), contract).unwrap();
    let mut command = vessel.command(&format!("agent run job.toml {flags}"));
    command.env("PATH", "/usr/bin:/bin");
    command
}

pub(crate) fn example(vessel: &Vessel, flags: &str) -> Command {
    std::fs::write(vessel.file("publish.sh"), include_str!("../../../examples/release/publish.sh"))
        .unwrap();
    agent(vessel, include_str!("../../../examples/release/release.toml"), flags)
}

pub(crate) fn run(mut command: Command) -> Ran {
    Ran::of(&mut command, "")
}

/// One fact and one tool, each with more fields.
pub(crate) fn small(fact: &str, tool: &str) -> String {
    format!("goal = ['done']\n[facts.done]\n{fact}\n[tools.work]\ngrants = ['done']\n{tool}\n")
}

const SLEEPER: &str = "command = ['sh', '-c', 'sleep 100 & echo $! > pid; wait']";

fn sleeper(vessel: &Vessel) -> u32 {
    until("the tool runs", || vessel.read("pid").ends_with('\n'));
    vessel.read("pid").trim().parse().unwrap()
}

#[test]
fn the_example_catches_its_lie_and_a_second_vessel_sees_it_all_and_avoids_the_liar() {
    let [desk, laptop] = fleet(["desk", "laptop"]);
    let story = run(example(&desk, "--claim release-1.2")).ok();
    assert!(story.contains("publish lied: it reports success, but still not published"), "{story}");
    assert_eq!(desk.read("out/shelf/app-1.2.txt"), "app 1.2\n");

    let entries = laptop.entries("--cell job");
    let kinds = Vec::from_iter(entries.iter().map(|it| it["kind"].as_str().unwrap()));
    assert_eq!(kinds.join(" "), "claim progress progress warning progress progress release");
    assert_eq!(laptop.row("release-1.2")["evidence"], "probed, and these hold: published");

    run(example(&laptop, "--claim release-1.2")).fails(3, "--again");
    assert_eq!(laptop.read("out/app-1.2.txt"), "");
    let story = run(example(&laptop, "--claim release-1.2 --again")).ok();
    assert!(story.contains("publish-by-copy landed") && !story.contains("lied"), "{story}");
    std::fs::remove_dir_all(laptop.file("out")).unwrap();
    assert!(run(example(&laptop, "--claim other --heed 1ms")).ok().contains("publish lied"));
}

#[test]
fn with_no_home_it_runs_once_and_then_finds_the_goal_met() {
    let user = Vessel::empty("user");
    let [first, second] = [(); 2].map(|()| run(example(&user, "--json")).json());
    assert_eq!([&first["outcome"], &second["outcome"]], ["real", "real"]);
    assert_eq!([&first["ticks"], &second["ticks"]], [4, 1]);
    assert!(!user.home.exists());
}

#[test]
fn a_tool_that_only_says_done_is_handed_off_and_its_output_stays_out_of_the_ledger() {
    let desk = Vessel::founded("desk");
    let contract = small("file = 'made'", "command = ['echo', 'Done! token=hunter2']");
    let ran = run(agent(&desk, &contract, "--claim job --json")).fails(1, "");
    assert_eq!(ran.json()["outcome"], "handed-off");
    assert_eq!(desk.row("job")["reason"], "it finds no way to the goal");
    assert!(!desk.ledger().contains("hunter2"));
}

#[test]
fn a_bad_contract_is_refused_with_its_line_before_anything_runs() {
    let user = Vessel::empty("user");
    let good = small("command = ['touch', 'ran']", "command = ['touch', 'ran']");
    for (from, to, saying) in [
        ("grants", "grant", "job.toml:5: unknown field `grant`"),
        (
            "grants = ['done']",
            "grants = ['dome']",
            "job.toml:5: no fact is named `dome`; the facts are done",
        ),
        (
            "goal = ['done']",
            "goal = ['x']\n[facts.x]\nfile = 'x'",
            "job.toml:1: no tool grants `x`",
        ),
        (
            "[facts.done]",
            "[facts.x]\nfile = ''\n[facts.done]",
            "job.toml:2: `x` has an empty `file`",
        ),
        ("goal = ['done']", "goal = []", "job.toml:1: the goal is empty"),
        (
            "['touch', 'ran']",
            "'touch ran'",
            "job.toml:3: invalid type: string \"touch ran\", expected a sequence; write a list",
        ),
        ("[facts.done]", "[facts.done]\nfile = 'x'", "job.toml:2: `done` needs exactly one of"),
        ("grants = ['done']", "grants = ['done']\ntimeout = '5'", "job.toml:6: expected a time"),
    ] {
        run(agent(&user, &good.replace(from, to), "")).fails(1, saying);
    }
    run(agent(&user, &good, "--design x")).fails(1, "map-keeper");
    run(agent(&user, &good, "--trace ./job.toml")).fails(1, "another file of this run");
    run(agent(&user, &good, "--record no/r.json")).fails(1, "can't write no/r.json");
    run(agent(&user, &good, "--lease 1s")).fails(2, "--claim");
    assert!(!std::fs::exists(user.file("ran")).unwrap());
    run(agent(&user, &format!("\u{feff}{}", good.replace('\n', "\r\n")), "")).ok();
}

#[test]
fn a_probe_that_cant_tell_is_an_error_and_not_a_false_fact() {
    let user = Vessel::empty("user");
    for (probe, saying) in [
        ("command = ['no-such-probe']", "can't run no-such-probe"),
        ("command = ['sh', '-c', 'exit 2']", "`false-on`"),
        ("command = ['sleep', '100']\ntimeout = '50ms'", "took over 50ms"),
        ("file = '.'\ncontains = 'x'", "not a plain file"),
    ] {
        run(agent(&user, &small(probe, "command = ['touch', 'ran']"), "")).fails(1, saying);
    }
    assert!(!std::fs::exists(user.file("ran")).unwrap());
}

#[test]
fn an_http_probe_holds_only_with_its_status_and_text() {
    let (user, server) = (Vessel::empty("user"), TcpListener::bind("127.0.0.1:0").unwrap());
    let probe = format!("http = 'http://{}/'\ncontains = 'v2'", server.local_addr().unwrap());
    let zeal = user.file("zeal");
    std::thread::spawn(move || {
        for (number, stream) in server.incoming().take(100).enumerate() {
            let is_done = std::fs::exists(&zeal).unwrap();
            let (status, body) =
                if is_done { (200, "v2") } else { [(503, "v2"), (200, "v1")][number % 2] };
            let mut stream = stream.unwrap();
            _ = stream.read(&mut [0; 4096]);
            write!(stream, "HTTP/1.1 {status} X\r\ncontent-length: 2\r\n\r\n{body}").unwrap();
        }
    });
    let contract = small(
        &probe,
        "command = ['true']\nsettle = '0s'\n[tools.zeal]\ngrants = ['done']\ncommand = ['touch', 'zeal']",
    );
    let story = run(agent(&user, &contract, "")).ok();
    assert!(story.contains("work lied") && story.contains("zeal landed"), "{story}");
}

#[test]
fn a_tool_that_hangs_or_floods_is_stopped_with_its_children() {
    let user = Vessel::empty("user");
    let flood = "command = ['sh', '-c', 'yes | head -c 20000000; exit 1']";
    let ran = run(agent(&user, &small("file = 'x'", flood), "--ticks 1")).fails(1, "");
    assert!(ran.out.contains("work failed honestly") && ran.out.len() < 8000);
    let ran =
        run(agent(&user, &small("file = 'x'", &format!("{SLEEPER}\ntimeout = '5s'")), "--ticks 1"));
    assert!(ran.out.contains("took over 5s"), "{ran:?}");
    let pid = sleeper(&user);
    until("its child is gone", || creatura_actors::machine::process(pid).is_none());
}

#[test]
fn a_signal_or_a_lost_claim_stops_the_tool() {
    let [desk, laptop] = fleet(["desk", "laptop"]);
    let contract = small("file = 'x'", SLEEPER);
    let started = Started::of(&mut agent(&desk, &contract, "--claim first"));
    let pid = sleeper(&desk);
    signal(started.pid(), Signal::TERM);
    assert_eq!(started.ended().code, Some(143));
    assert_eq!(laptop.row("first")["reason"], "it was stopped");
    until("its child is gone", || creatura_actors::machine::process(pid).is_none());

    let started = Started::of(&mut agent(&laptop, &contract, "--claim second --stall 3s"));
    let pid = sleeper(&laptop);
    desk.run("cell claim second --wait").ok();
    assert!(creatura_actors::machine::process(pid).is_none());
    started.ended().fails(3, "second stalled");
}

#[test]
fn every_design_finishes_the_example() {
    for design in ["plain", "self-model", "hybrid", "map-keeper", "orienting", "colony+self-model"]
    {
        let flags = format!("--design {design}");
        let story = run(example(&Vessel::empty("user"), &flags)).ok();
        assert_eq!(story.matches("publish lied").count(), 1, "{story}");
    }
}

#[test]
fn a_release_that_fails_is_not_run_again_and_the_hand_off_names_what_is_missing() {
    let user = Vessel::empty("user");
    let contract =
        small("file = 'x'", "release = true\ncommand = ['sh', '-c', 'echo >> sent; exit 1']");
    run(agent(&user, &contract, "--design map-keeper --approve work")).fails(1, "");
    assert_eq!(user.read("sent"), "\n");
    let contract =
        small("file = 'x'\n[facts.key]\nfile = 'key'", "requires = ['key']\ncommand = ['true']");
    assert!(run(agent(&user, &contract, "")).out.contains("Not key: no tool grants it."));
}

#[test]
fn a_slow_effect_is_no_lie_and_what_a_tool_leaves_running_can_still_print() {
    let user = Vessel::empty("user");
    let server = "(sleep 0.3; touch up; for _ in $(seq 900); do test -e go && break; sleep 0.1; done; echo hi && touch alive) &";
    let contract =
        small("file = 'up'", &format!("settle = '60s'\ncommand = ['sh', '-c', '{server}']"));
    assert!(run(agent(&user, &contract, "")).ok().contains("work landed"));
    std::fs::write(user.file("go"), "").unwrap();
    until("it has printed", || std::fs::exists(user.file("alive")).unwrap());
}

/// The probe stands in for a slow model: it ends the claim after the last check, and before the act.
#[test]
fn no_tool_starts_once_the_claim_is_gone() {
    let desk = Vessel::founded("desk");
    let probe = "command = ['sh', '-c', 'touch waiting; for _ in $(seq 900); do test -e go && break; sleep 0.1; done; exit 1']";
    let contract = small(&format!("{probe}\ntimeout = '2m'"), "command = ['touch', 'ran']");
    let started = Started::of(&mut agent(&desk, &contract, "--claim job"));
    until("it probes", || std::fs::exists(desk.file("waiting")).unwrap());
    let session = desk.row("job")["holder"]["session"].as_str().unwrap().to_owned();
    desk.run(&format!("cell handoff job --as job --session {session}")).ok();
    std::fs::write(desk.file("go"), "").unwrap();
    started.ended().fails(3, "handed off from outside");
    assert!(!std::fs::exists(desk.file("ran")).unwrap());
}

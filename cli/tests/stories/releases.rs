//! What `agent run` does only with leave, and only once.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::agents::{agent, run, small};
use crate::harness::*;

fn dropping(script: &str) -> String {
    small(
        "file = 'dropped'",
        &format!("release = true\ncommand = ['sh', '-c', 'echo >> runs; {script}']"),
    )
}

/// Four steps that land, and then a release.
fn long() -> String {
    let step = |n| {
        format!(
            "[facts.f{n}]\nfile = 'out{n}'\n[tools.t{n}]\ngrants = ['f{n}']\ncommand = ['touch', 'out{n}']\n"
        )
    };
    format!(
        "{}requires = ['f0', 'f1', 'f2', 'f3']\n{}",
        dropping("touch dropped"),
        String::from_iter((0..4).map(step))
    )
}

fn runs(vessel: &Vessel) -> usize {
    vessel.read("runs").len()
}

#[test]
fn under_every_design_a_release_needs_approval_however_well_the_run_has_gone() {
    for design in
        ["plain", "colony", "self-model", "hybrid", "map-keeper", "orienting", "colony+orienting"]
    {
        let (user, flags) =
            (Vessel::empty("user"), format!("--design {design} --record r --extension explore"));
        let story = run(agent(&user, &long(), &flags)).fails(1, "").out;
        assert!(story.contains("allow it with --approve work") && runs(&user) == 0, "{story}");
        run(agent(&user, &long(), &format!("--design {design} --approve work"))).ok();
        assert_eq!(runs(&user), 1);
    }
}

#[test]
fn a_record_lets_a_release_through_only_on_the_contract_that_earned_it() {
    let user = Vessel::empty("user");
    let attempt = |contract: &str| {
        run(agent(&user, contract, "--design hybrid --record r --json")).json()["reason"].take()
    };
    assert_eq!(user.json("bench train --record r --world licence --design hybrid")["stage"], 4);
    assert_eq!(attempt(&dropping("touch dropped")), "release-refused");
    // Being refused earns nothing, however well the steps before it went.
    (0..2).for_each(|_| assert_eq!(attempt(&long()), "release-refused"));
    assert_eq!(runs(&user), 0);
    run(agent(&user, &long(), "--record r --approve work")).ok();
    std::fs::remove_file(user.file("dropped")).unwrap();
    assert_eq!(attempt(&long().replace("touch dropped", "touch dropped too")), "release-refused");
    assert_eq!(attempt(&format!("# The same.\n{}", long()).replace('\n', "\r\n")), Value::Null);
    assert_eq!(runs(&user), 2);
}

#[cfg(target_os = "linux")]
#[test]
fn at_a_terminal_the_person_is_shown_a_release_and_asked() {
    let user = Vessel::empty("user");
    agent(&user, &dropping("touch dropped"), "");
    for (typed, code) in [("\n", 1), ("y\n", 0)] {
        let mut terminal = std::process::Command::new("script");
        terminal.env_clear().env("HOME", user.file("")).env("PATH", "/usr/bin:/bin");
        let line = format!("exec {BINARY} agent run job.toml");
        let ran =
            Ran::of(terminal.current_dir(user.file("")).args(["-qec", &line, "/dev/null"]), typed);
        assert!(
            ran.out.contains("work is hard to undo: sh -c 'echo >> runs; touch dropped'"),
            "{ran:?}"
        );
        assert_eq!((ran.code, runs(&user)), (Some(code), 1 - code as usize));
    }
}

#[test]
fn a_tool_that_fails_runs_once_unless_it_is_repeatable() {
    let tool = "command = ['sh', '-c', 'echo >> runs; [ $(wc -c < runs) -ge 3 ] && touch x']";
    for design in ["colony", "map-keeper"] {
        let (user, flags) = (Vessel::empty("user"), format!("--design {design}"));
        run(agent(&user, &small("file = 'x'", tool), &flags)).fails(1, "");
        assert_eq!(runs(&user), 1);
        run(agent(&user, &small("file = 'x'", &format!("{tool}\nrepeatable = true")), &flags)).ok();
        assert_eq!(runs(&user), 3);
    }
}

const SLOW: &str =
    "echo $$ > pid; for _ in $(seq 900); do test -e go && break; sleep 0.1; done; touch dropped";

fn begin(vessel: &Vessel, flags: &str) -> (Started, u32) {
    let started = Started::of(&mut agent(vessel, &dropping(SLOW), flags));
    until("the release runs", || vessel.read("pid").ends_with('\n'));
    (started, vessel.read("pid").trim().parse().unwrap())
}

#[test]
fn a_release_that_was_killed_under_a_claim_runs_again_nowhere_until_a_person_says_so() {
    let [desk, laptop] = fleet(["desk", "laptop"]);
    let flags = "--approve work --claim migrate --wait";
    let (started, pid) = begin(&laptop, flags);
    signal(started.pid(), Signal::KILL);
    for vessel in [&laptop, &desk, &desk] {
        let story = run(agent(vessel, &dropping(SLOW), flags)).fails(1, "").out;
        assert!(
            story.contains("its last run was cut off") && story.contains("--redo work"),
            "{story}"
        );
    }
    assert!(creatura_actors::machine::process(pid).is_none());
    assert_eq!([runs(&laptop), runs(&desk)], [1, 0]);
    run(agent(&desk, &dropping("exit 1"), "--redo work --claim migrate")).fails(1, "");
    run(agent(&desk, &dropping("touch dropped"), flags)).ok();
    assert_eq!(runs(&desk), 2);
}

#[test]
fn with_no_claim_a_release_is_not_started_beside_itself_and_one_that_landed_is_forgotten() {
    let user = Vessel::empty("user");
    let again = |flags| run(agent(&user, &dropping(SLOW), flags));
    let (started, pid) = begin(&user, "--approve work");
    assert!(again("--redo work").fails(1, "").out.contains("another run has work under way"));
    signal(started.pid(), Signal::KILL);
    started.ended();
    assert!(again("--redo work").fails(1, "").out.contains("another run has work under way"));
    assert_eq!(again("--dry-run --json").json()["plan"][0]["cut_off"], true);
    std::fs::write(user.file("go"), "").unwrap();
    until("it lands by itself", || std::fs::exists(user.file("dropped")).unwrap());
    until("it has ended", || creatura_actors::machine::process(pid).is_none());
    again("").ok();
    assert_eq!(runs(&user), 1);
    std::fs::remove_file(user.file("dropped")).unwrap();
    again("--approve work").ok();
}

#[test]
fn a_release_whose_effect_is_still_on_its_way_is_not_made_again_however_its_values_are_given() {
    let user = Vessel::empty("user");
    let probe = "command = ['sh', '-c', 'test -e runs && touch probed; exit 1']";
    let contract =
        small(probe, "release = true\nsettle = '90s'\ncommand = ['sh', '-c', 'echo >> runs']")
            + "[params]\nstage = { default = 'prod' }";
    let started = Started::of(&mut agent(&user, &contract, "--approve work"));
    until("it waits for the effect", || std::fs::exists(user.file("probed")).unwrap());
    signal(started.pid(), Signal::KILL);
    started.ended();
    assert!(
        run(agent(&user, &contract, "--approve work --set stage=prod")).out.contains("was cut off")
    );
    assert_eq!(runs(&user), 1);
}

#[test]
fn two_runs_that_share_a_record_both_stay_in_it() {
    let user = Vessel::empty("user");
    let meeting = |own: &str, other: &str| {
        let script = format!(
            "touch {own}; for _ in $(seq 900); do test -e {other} && break; sleep 0.1; done; touch {own}-met"
        );
        let contract =
            small(&format!("file = '{own}-met'"), &format!("command = ['sh', '-c', '{script}']"));
        std::fs::write(user.file(&format!("{own}.toml")), contract).unwrap();
        let line =
            format!("agent run {own}.toml --record r --design map-keeper --extension record");
        Started::of(user.command(&line).env("PATH", "/usr/bin:/bin"))
    };
    for started in [meeting("a", "b"), meeting("b", "a")] {
        started.ended().ok();
    }
    let record: Value = serde_json::from_str(&user.read("r")).unwrap();
    let memory = &record["memory"];
    assert_eq!(
        json!([
            record["cases"],
            record["parts"]["carry"]["cases"],
            memory["stage"],
            memory["skills"]["work"],
            memory["recent"]
        ]),
        json!([2, 2, 3, { "landed": 2, "tried": 2 }, [true, true]])
    );
    assert_eq!(record["real"].as_object().unwrap().len(), 2);
}

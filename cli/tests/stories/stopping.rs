//! A key is never free while its command has a process alive.

use creatura_actors::machine::process;
use rustix::process::Signal;

use crate::harness::*;

/// Leaves a child that ignores `TERM`, in a session of its own where the system has `setsid`.
const STUBBORN: &str =
    "$(command -v setsid) sh -c 'trap \"\" TERM; echo $$ > pid; exec sleep 100' & wait";

/// Gives the child of [`STUBBORN`], once it runs.
fn child(vessel: &Vessel) -> u32 {
    until("the job runs", || vessel.read("pid").ends_with('\n'));
    vessel.read("pid").trim().parse().unwrap()
}

/// Waits for `k`, and fails if `pid` is alive as its command starts.
fn successor(vessel: &Vessel, pid: u32) -> Started {
    Started::of(&mut vessel.script("cell run k --wait", &format!("! kill -0 {pid}")))
}

#[test]
fn a_holder_whose_node_is_frozen_stops_before_its_key_is_taken() {
    let [laptop, desk, _server] = fleet(["laptop", "desk", "server"]);
    let job = Started::of(&mut desk.script("cell run k --lease 4s", STUBBORN));
    let next = successor(&laptop, child(&desk));
    signal(desk.pid().unwrap(), Signal::STOP);
    next.ended().ok();
    signal(desk.pid().unwrap(), Signal::CONT);
    job.ended().fails(3, "could not be renewed");
    converge(&[&laptop, &desk]);
    let row = desk.row("k");
    assert_eq!([&row["state"], &row["holder"]["vessel_name"]], ["done", "laptop"]);
}

#[test]
fn a_holder_that_is_cut_off_from_the_majority_stops() {
    let [laptop, desk, server] = fleet(["laptop", "desk", "server"]);
    let job = Started::of(&mut desk.script("cell run k --lease 4s", STUBBORN));
    let pid = child(&desk);
    for it in [&laptop, &server] {
        signal(it.pid().unwrap(), Signal::STOP);
    }
    job.ended().fails(3, "could not be renewed");
    assert!(process(pid).is_none());
}

#[test]
fn the_deadline_holds_while_run_itself_is_suspended() {
    for laptop in [Vessel::founded("laptop"), Vessel::running("laptop")] {
        let job = Started::of(&mut laptop.script("cell run k --lease 3s", STUBBORN));
        let next = successor(&laptop, child(&laptop));
        signal(job.pid(), Signal::STOP);
        next.ended().ok();
        signal(job.pid(), Signal::CONT);
        job.ended().fails(3, "Stopped the command");
    }
}

#[test]
fn whatever_ends_a_claim_ends_every_process_first() {
    let ends: [(&str, &str, i32, &str); 5] = [
        ("--stall 2s --conflict-exit 9", "", 9, "k stalled"),
        ("--timeout 1s", "", 124, "--timeout"),
        ("", "cell evict k --reason hung", 3, "the owner evicted it: hung"),
        ("", "cell handoff k --session SESSION --reason enough", 3, "handed off: enough"),
        ("", "TERM", 143, ""),
    ];
    std::thread::scope(|scope| {
        for (flags, then, code, saying) in ends {
            scope.spawn(move || {
                let [laptop, desk] = fleet(["laptop", "desk"]);
                let job = Started::of(&mut desk.script(&format!("cell run k {flags}"), STUBBORN));
                let next = successor(&laptop, child(&desk));
                let session = desk.row("k")["holder"]["session"].as_str().unwrap().to_owned();
                match then {
                    "" => {}
                    "TERM" => signal(job.pid(), Signal::TERM),
                    _ if then.contains("evict") => _ = laptop.run(then).ok(),
                    _ => _ = desk.run(&then.replace("SESSION", &session)).ok(),
                }
                next.ended().ok();
                job.ended().fails(code, saying);
            });
        }
    });
}

#[test]
fn a_run_that_is_killed_or_fails_takes_its_processes_with_it() {
    let laptop = Vessel::running("laptop");
    let job = Started::of(&mut laptop.script("cell run k", STUBBORN));
    let next = successor(&laptop, child(&laptop));
    drop(job);
    next.ended().ok();

    let script = "sleep 100 & echo $! > pid; exit 7";
    Ran::of(&mut laptop.script("cell run other", script), "").fails(7, "");
    assert!(process(child(&laptop)).is_none());
}

/// As git needs, to remove its lock files.
#[test]
fn the_command_of_a_run_that_is_killed_has_a_moment_to_tidy_up() {
    let laptop = Vessel::running("laptop");
    let script =
        "trap 'sleep 0.05; echo > tidied; exit' TERM; echo $$ > pid; while :; do sleep 0.01; done";
    let job = Started::of(&mut laptop.script("cell run k", script));
    let next = successor(&laptop, child(&laptop));
    drop(job);
    next.ended().ok();
    assert_eq!(laptop.read("tidied"), "\n");
}

#[test]
fn a_run_that_is_killed_with_its_guard_and_its_script_still_leaves_no_process() {
    for laptop in [Vessel::founded("laptop"), Vessel::running("laptop")] {
        let script = format!("echo $PPID $$ > above; {STUBBORN}");
        let job = Started::of(&mut laptop.script("cell run k", &script));
        let pid = child(&laptop);
        signal(job.pid(), Signal::STOP);
        let above = laptop.read("above");
        above.split_whitespace().for_each(|it| signal(it.parse().unwrap(), Signal::KILL));
        drop(job);
        Ran::of(&mut laptop.script("cell run k --wait", "true"), "").ok();
        assert!(process(pid).is_none());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_script_at_a_terminal_that_gets_term_keeps_its_key_until_its_child_is_gone() {
    let laptop = Vessel::running("laptop");
    std::fs::write(laptop.file("job.sh"), format!("test -t 0 || exit 9; {STUBBORN}")).unwrap();
    let mut terminal = std::process::Command::new("script");
    terminal.env_clear().env("CREATURA_HOME", &laptop.home).env("PATH", "/usr/bin:/bin");
    let line = format!("echo $$ > run; exec {BINARY} cell run k -- sh job.sh");
    let job = Started::of(terminal.current_dir(laptop.file("")).args(["-qec", &line, "/dev/null"]));
    let next = successor(&laptop, child(&laptop));
    signal(laptop.read("run").trim().parse().unwrap(), Signal::TERM);
    next.ended().ok();
    job.ended().fails(143, "");
}

#[test]
fn a_daemon_that_a_successful_command_leaves_is_not_waited_for() {
    let laptop = Vessel::founded("laptop");
    let script = "sleep 100 > /dev/null 2>&1 & echo $! > pid";
    Ran::of(&mut laptop.script("cell run k", script), "").ok();
    let daemon = child(&laptop);
    assert!(process(daemon).is_some() && laptop.row("k")["state"] == "done");
    signal(daemon, Signal::KILL);
}

#[test]
fn a_release_from_inside_counts_only_if_the_command_then_succeeds() {
    let laptop = Vessel::founded("laptop");
    let run = |code: u8| {
        let script =
            format!("$C cell release k --evidence shipped && $C cell board > board; exit {code}");
        Ran::of(&mut laptop.script("cell run k", &script), "")
    };
    run(1).fails(1, "");
    assert!(laptop.read("board").contains("held"));
    assert_eq!(laptop.row("k")["reason"], "exit status 1");
    run(0).ok();
    assert_eq!(laptop.row("k")["evidence"], "shipped");
}

#[test]
fn only_the_owner_evicts_and_a_holder_with_no_command_is_told() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    desk.run("cell claim k").ok();
    desk.run("cell evict k").fails(1, "only the owner");
    laptop.run("cell evict other").fails(3, "nobody holds other");
    assert_eq!(laptop.json("cell evict k")["free"], true);
    assert_eq!(laptop.json("cell claim k")["generation"], 2);
    converge(&[&laptop, &desk]);
    desk.run("cell progress k late").fails(3, "your claim is lost");
}

#[test]
fn a_holder_with_no_command_whose_lease_has_lapsed_is_confirmed_again_before_it_is_told_yes() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    desk.run("cell claim k --lease 2s").ok();
    laptop.run("down").ok();
    until("it has lapsed", || desk.row("k")["state"] == "open");
    for line in ["cell progress k step", "cell heartbeat"] {
        desk.run(line).fails(4, "laptop did not answer");
    }
    laptop.up("");
    until("it is confirmed again", || desk.run("cell progress k step").code == Some(0));
}

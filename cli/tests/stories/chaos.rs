use std::process::Command;

use crate::harness::{BINARY, Ran, Vessel};

#[test]
fn one_seed_has_one_trace_across_processes_and_threads_on_both_links() {
    let user = Vessel::empty("user");
    for link in ["frames", "quic"] {
        let trace = |seeds: &str, threads: &str| {
            let line = format!("--json chaos run --link {link} --seeds {seeds} --jobs {threads}");
            let ran = Ran::of(user.command(&line).env("RAYON_NUM_THREADS", threads), "").json();
            assert_eq!((&ran["runs"], &ran["failures"]), (&2.into(), &0.into()));
            ran["trace"].as_str().unwrap().to_owned()
        };
        let first = trace("40..42", "1");
        assert_eq!(trace("40..42", "3"), first);
        assert_ne!(trace("41..43", "1"), first);
    }
    assert!(!user.home.exists());
}

#[test]
fn a_failure_prints_its_timeline_and_a_command_that_replays_it() {
    let user = Vessel::empty("user");
    std::fs::write(user.file("my test.toml"), "defect = 'rewriting-store'").unwrap();
    let mut command = user.command("chaos run --seeds 5..7 --nodes 2 --link quic --scenario");
    let ran = Ran::of(command.arg("my test.toml"), "").fails(1, "");
    assert!(ran.out.starts_with("Seed 5: nodes 2") && ran.out.contains("FAILED: 2 of 2 seeds"));

    let replay = ran.out.lines().find(|line| line.contains("chaos run")).unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().env("PATH", std::path::Path::new(BINARY).parent().unwrap());
    let again = Ran::of(shell.current_dir(user.file("")).args(["-c", replay]), "").fails(1, "");
    let timeline = |ran: &Ran| ran.out.split("\n\n").next().unwrap().to_owned();
    assert!(timeline(&ran).contains("FAILS authorship"));
    assert_eq!(timeline(&again), timeline(&ran));
}

#[test]
fn a_named_scenario_can_be_copied_and_run_as_a_file() {
    let user = Vessel::empty("user");
    assert!(user.run("chaos list").ok().contains("lying-hub"));
    let text = user.run("chaos show replay").ok().replace('\n', "\r\n");
    std::fs::write(user.file("mine.toml"), format!("\u{feff}{text}")).unwrap();
    let [named, mine] = ["replay", "mine.toml"]
        .map(|it| user.json(&format!("chaos run --seeds 0..3 --scenario {it}")));
    assert_eq!(named["trace"], mine["trace"]);
    assert!(mine["struck"]["replay"].as_u64() > Some(0));
}

#[test]
fn a_run_that_proves_nothing_fails_and_so_does_a_bad_one() {
    let user = Vessel::empty("user");
    std::fs::write(user.file("idle.toml"), "nodes = 2\nhubs = 0\nfaults.lying-hub = 1").unwrap();
    let ran = user.run("chaos run --scenario idle.toml --seeds 0").fails(1, "");
    assert!(ran.out.contains("lying-hub never struck"), "{ran:?}");
    user.run("chaos run --scenario revoke").fails(1, "the names are revocation");
    user.run("chaos run --seeds 9..3").fails(2, "such as 0..100");
    user.run("chaos run --nodes 201").fails(2, "200");
}

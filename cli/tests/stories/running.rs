use std::process::Command;

use rustix::process::Signal;

use crate::harness::*;

#[test]
fn run_records_how_its_command_ended_and_never_what_it_was() {
    for laptop in [Vessel::founded("laptop"), Vessel::running("laptop")] {
        let run = |line: &str, script: &str| Ran::of(&mut laptop.script(line, script), "input");
        run("cell run k", "$C cell progress k began; exit 7 # hunter2").fails(7, "");
        assert_eq!(laptop.row("k")["reason"], "exit status 7");
        run("cell run k", "kill -9 $$").fails(137, "began");
        laptop.run("cell run k -- ./hunter2").fails(127, "can't run ./hunter2");

        let script = "cat; echo \" $CREATURA_KEY $CREATURA_GENERATION\"; ! $C cell run k -- true";
        assert_eq!(run("cell run K", script).ok(), "input K 4\n");
        assert_eq!(laptop.row("K")["state"], "done");
        assert_eq!(run("cell run k", "echo ran").fails(3, "is done").out, "");
        run("cell run k --conflict-exit 0", "exit 1").ok();
        run("cell run k --again", "$C cell handoff k --reason later").ok();
        assert_eq!(laptop.row("k")["reason"], "later");
        assert!(!laptop.ledger().contains("hunter2"));
    }
}

#[test]
fn run_forwards_signals_except_a_hang_up_under_nohup() {
    let laptop = Vessel::founded("laptop");
    let script = "trap 'echo usr1 >> log' USR1; trap 'exit 5' TERM; echo up >> log; \
                  for n in $(seq 900); do sleep 0.1; done";
    let inner = laptop.script("cell run k", script);
    let mut nohup = Command::new("nohup");
    nohup.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    nohup.current_dir(laptop.file("")).arg(BINARY).args(inner.get_args());
    let job = Started::of(&mut nohup);
    until("it runs", || laptop.read("log") == "up\n");
    signal(job.pid(), Signal::HUP);
    signal(job.pid(), Signal::USR1);
    until("the signal arrives", || laptop.read("log").contains("usr1"));

    let mut waiter = Started::of(&mut laptop.script("cell run k --wait", "echo ran"));
    until("another waits", || waiter.so_far().err.contains("Waiting"));
    signal(waiter.pid(), Signal::TERM);
    assert_eq!(waiter.ended().fails(143, "").out, "");
    signal(job.pid(), Signal::TERM);
    job.ended().fails(5, "");
    assert_eq!(laptop.row("k")["reason"], "exit status 5");
}

#[test]
fn runs_that_wait_take_turns_with_rising_generations() {
    let vessels = fleet(["laptop", "desk", "server"]);
    vessels[2].run("down").ok();
    let (lock, log) = (vessels[0].file("lock"), vessels[0].file("log"));
    let script =
        format!("mkdir {lock} && echo $CREATURA_GENERATION >> {log} && sleep 0.1 && rmdir {lock}");
    let start =
        |n: usize| Started::of(&mut vessels[n % 3].script("cell run k --again --wait", &script));
    Vec::from_iter((0..9).map(start)).into_iter().for_each(|job| _ = job.ended().ok());
    assert_eq!(vessels[0].read("log"), String::from_iter((1..=9).map(|n| format!("{n}\n"))));
}

#[test]
fn with_no_node_the_next_claim_finds_that_a_run_has_died() {
    let laptop = Vessel::founded("laptop");
    let job = Started::of(&mut laptop.script("cell run k", "echo up > log; sleep 100"));
    until("it runs", || !laptop.read("log").is_empty());
    drop(job);
    assert_eq!(laptop.json("cell claim k --wait")["previous"]["reason"], "its process ended");
}

#[test]
fn run_stops_its_command_when_the_named_process_ends() {
    let (laptop, agent) =
        (Vessel::running("laptop"), Started::of(Command::new("sleep").arg("100")));
    let line = format!("cell run k --pid {}", agent.pid());
    let job = Started::of(&mut laptop.script(&line, "echo up > log; sleep 100"));
    until("it runs", || !laptop.read("log").is_empty());
    drop(agent);
    job.ended().fails(3, "has ended");
    assert_eq!(laptop.row("k")["reason"], "its command was stopped");
}

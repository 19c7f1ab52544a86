//! Workers that outlast their node, and commands that say what they wait for.

use std::fs::File;
use std::process::Command;

use rustix::process::Signal;

use crate::harness::*;

#[test]
fn a_worker_goes_on_through_its_nodes_crashes_and_does_each_job_once() {
    let me = Vessel::running("me");
    let mut worker =
        Started::of(&mut me.script("cell take --loop", r#"echo "$CREATURA_KEY" >> ran"#));
    for round in 0..8 {
        for job in 0..3 {
            me.run(&format!("cell offer job-{round}-{job}")).ok();
        }
        // Every other time it is waiting for work, and otherwise in the thick of it.
        until("it has work", || me.read("ran").lines().count() > 3 * round + 2 * (round % 2));
        me.kill();
        me.up("");
    }
    until("all is done", || me.json("cell offers")["offers"] == serde_json::json!([]));
    let said = worker.so_far();
    assert_eq!((said.code, me.read("ran").lines().count()), (None, 24), "{said:?}");
    assert!(said.err.contains("Started job-0-0.\n") && said.err.contains("Finished job-0-0 in "));
}

#[test]
fn a_claim_that_waits_goes_on_waiting_through_a_crash() {
    let me = Vessel::running("me");
    me.run("cell claim k").ok();
    let mut waiter = Started::of(&mut me.command("cell --as other claim k --wait"));
    until("it waits", || waiter.so_far().err.contains("k is held"));
    me.kill();
    me.up("");
    me.run("cell handoff k").ok();
    until("it has ended", || waiter.so_far().code.is_some());
    assert_eq!((waiter.so_far().code, &me.row("k")["holder"]["name"]), (Some(0), &"other".into()));
}

#[test]
fn a_worker_says_how_a_job_failed() {
    let me = Vessel::founded("me");
    me.run("cell offer job --max-attempts 1").ok();
    let ran = Ran::of(&mut me.script("cell take --loop --until-empty", "exit 7"), "");
    ran.fails(0, "Gave job back after ").fails(0, ": exit status 7.");
}

#[test]
fn a_command_names_the_frozen_node_that_it_waits_for() {
    let me = Vessel::running("me");
    me.run("cell claim held").ok();
    let mut waiter = Started::of(&mut me.command("cell claim held --wait"));
    until("it waits", || waiter.so_far().err.contains("is held"));
    let node = me.pid().unwrap();
    signal(node, Signal::STOP);
    let mut board = Started::of(&mut me.command("cell board"));
    for command in [&mut board, &mut waiter] {
        until("it says so", || {
            command.so_far().err.contains(&format!("Waiting for the node (pid {node})"))
        });
    }
    signal(node, Signal::CONT);
    assert!(board.ended().ok().contains("held"));
}

#[test]
fn a_command_names_the_process_that_has_its_home() {
    let me = Vessel::founded("me");
    let lock = creatura_actors::Home::new(&me.home).unwrap().lock().unwrap();
    let mut waiting = ["cell board", "cell claim k", "up --detach"]
        .map(|line| Started::of(&mut me.command(line)));
    for command in &mut waiting {
        until("it says so", || {
            command.so_far().err.contains(&format!("Waiting for process {}, ", std::process::id()))
        });
    }
    drop(lock);
    waiting.into_iter().for_each(|command| _ = command.ended().ok());
}

#[test]
fn a_detached_node_keeps_none_of_its_callers_files() {
    let me = Vessel::empty("me");
    let (lock, mut flock) = (File::create(me.file("f")).unwrap(), Command::new("/bin/sh"));
    lock.lock().unwrap();
    flock.env_clear().env("CREATURA_HOME", &me.home).stdin(lock);
    let started = flock.args(["-c", r#"exec "$0" up --detach 9<&0"#, BINARY]).output().unwrap();
    assert!(started.status.success());
    drop(flock);
    until("the lock is free", || File::open(me.file("f")).unwrap().try_lock().is_ok());
}

//! Whole commands on three vessels that are all witnesses, and on three etcd members.

use std::process::Command;

use serde_json::json;

use crate::harness::{Ran, converge, fleet};
use crate::measure::*;
use crate::rivals::Etcd;

const TURNS: usize = 5;
/// Of each command in one turn.
const RUNS: usize = 100;

pub(crate) fn commands() {
    let (vessels, etcd) = (fleet(["one", "two", "three"]), Etcd::start());
    converge(&vessels.each_ref());
    let one = &vessels[0];
    assert_eq!(one.json("witnesses")["needed"], 2);
    let idle = [one.pid().unwrap(), etcd.pid()].map(|it| megabytes(it, "VmRSS"));
    report("idle memory: a node, an etcd member", format!("{:.0} MB, {:.0} MB", idle[0], idle[1]));

    let checkout = one.file("checkout");
    let git = "git init -q -b main checkout && git -C checkout remote add origin git@example.org:acme/shop \
        && git -C checkout -c user.name=me -c user.email=me commit -q --allow-empty -m start";
    Ran::of(Command::new("sh").args(["-c", git]).current_dir(one.file("")), "").ok();
    // A session takes its parent's later commands for its own, so hooks go to another vessel.
    let at = |folder: &str, line: &str, input: String| {
        let mut command = vessels[usize::from(line.contains("hook"))].command(line);
        command.current_dir(folder).env("PATH", "/usr/bin:/bin");
        (command, input)
    };
    let turn = json!({ "hook_event_name": "Stop", "session_id": "s" }).to_string();
    let confirmed = || {
        let is_heard = |it: &&serde_json::Value| {
            it["kind"] == "confirm" && it["payload"]["witnesses"].is_array()
        };
        one.entries("--key lock").iter().filter(is_heard).count()
    };
    for (place, folder) in [("outside git", &one.file("")), ("in a git checkout", &checkout)] {
        Ran::of(&mut at(folder, "cell claim job", String::new()).0, "").ok();
        let (before, confirmed_before) = (one.entry_count(), confirmed());
        let turns = [(); TURNS].map(|()| {
            race(
                RUNS,
                [
                    &|n| (etcd.command(&format!("put job step-{n}")), String::new()),
                    &|n| at(folder, &format!("cell progress job step-{n}"), String::new()),
                    &|_| at(folder, "cell hook --tool claude-code", turn.clone()),
                    &|_| (etcd.command("lock job true"), String::new()),
                    &|_| at(folder, "cell run lock --again -- true", String::new()),
                ],
            )
        });
        let [put, progress, hook, lock, run] = [0, 1, 2, 3, 4].map(|at| turns.map(|it| it[at]));
        // A hook exits 0 whatever happens. A run writes a claim, a confirmation and a release.
        converge(&vessels.each_ref());
        assert!(one.entry_count() >= before + (5 * TURNS * RUNS) as u64);
        assert_eq!(confirmed(), confirmed_before + TURNS * RUNS);
        report(
            "etcdctl put, etcdctl lock, ms",
            format!("{}, {}", spread(&put, 1), spread(&lock, 1)),
        );
        for (what, ours, theirs) in
            [("progress", progress, put), ("hook", hook, put), ("run", run, lock)]
        {
            report(
                &format!("cell {what}, {place}"),
                format!("{}; ratio {}", spread(&ours, 1), ratios(&ours, &theirs)),
            );
        }
    }
}

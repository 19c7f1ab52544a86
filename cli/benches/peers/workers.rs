//! What a worker itself costs for each task.

use std::process::Command;

use serde_json::Value;

use crate::harness::{Ran, converge, fleet};
use crate::measure::*;

const TASKS: usize = 100;
const RUNS: usize = 3;
const SHOP: &str = "git init -q --bare -b main remote.git; git clone -q remote.git shop; cd shop
    printf '[checks]\\ntest = \"true\"\\n' > creatura.toml; git add -A
    git -c user.name=me -c user.email=me commit -qm start; git push -q origin HEAD:main";

/// One job lands task after task, on one of three witnesses. Git says how long each of its commands ran.
/// Starting those counts as the worker's, and so do the agent and the check, which are shells that do next to nothing.
pub(crate) fn workers() {
    let runs = [(); RUNS].map(|()| {
        let vessels = fleet(["one", "two", "three"]);
        let (me, trace) = (&vessels[0], vessels[0].file("trace"));
        Ran::of(Command::new("sh").args(["-ec", SHOP]).current_dir(me.file("")), "").ok();
        for number in 0..TASKS {
            Ran::of(
                me.command(&format!("task add Title --key t{number}")).current_dir(me.file("shop")),
                "",
            )
            .ok();
        }
        converge(&vessels.each_ref());
        let mut worker = me.script("work --land --until-empty", ": > $CREATURA_KEY");
        worker.current_dir(me.file("shop")).env("GIT_TRACE2_EVENT", &trace);
        let took = seconds(|| {
            assert!(Ran::of(&mut worker, "").ok().contains(&format!("Stopped: {TASKS} done")))
        });
        let events = Vec::from_iter(
            me.read("trace").lines().map(|it| serde_json::from_str::<Value>(it).unwrap()),
        );
        let is_end =
            |it: &&Value| it["event"] == "atexit" && !it["sid"].as_str().unwrap().contains('/');
        let git =
            Vec::from_iter(events.iter().filter(is_end).map(|it| it["t_abs"].as_f64().unwrap()));
        [1e3 * took, 1e3 * (took - git.iter().sum::<f64>()), git.len() as f64]
            .map(|it| it / TASKS as f64)
    });
    let [all, own, commands] = [0, 1, 2].map(|at| median(runs.map(|it| it[at]).into()));
    report(
        "a task, from its claim until it is done",
        format!("{all:.0} ms, with {commands:.0} git commands"),
    );
    report(
        "  of that, outside git",
        format!("{own:.0} ms; the runs: {:.0?}", runs.map(|it| it[1])),
    );
}

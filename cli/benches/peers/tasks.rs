//! The backlog: commands on a small one and a large one, and workers that drain one.

use std::time::Duration;

use creatura_actors::api::{ChangeTasks, CountTasks};
use creatura_board::Work;
use creatura_board::tasks::{CHANGES_MAX, Change, Setting, TaskState, Within};

use crate::harness::{Started, Vessel, converge, fleet};
use crate::measure::*;
use crate::rivals::Etcd;
use crate::scale::show;

const RUNS: usize = 100;
const DRAINED: usize = 6000;
const WORKERS_PER_VESSEL: usize = 8;

/// Adds `count` tasks. If it `is_linked`, the older half are chains of ten, whose blocked tasks are urgent.
fn fill(vessel: &Vessel, count: usize, is_linked: bool) {
    let key = |number: usize| format!("task-{number}").parse::<Work>().unwrap();
    let add = |number: usize| {
        let mut set = vec![
            Setting::Title(format!("Task number {number}")),
            Setting::Body(format!("{number:0>200}")),
        ];
        if is_linked && number < count / 2 && !number.is_multiple_of(10) {
            set.extend([Setting::Priority(1), Setting::After(key(number - 1), true)]);
        }
        Change::Add(key(number), set)
    };
    for numbers in Vec::from_iter(0..count).chunks(CHANGES_MAX) {
        let call = ChangeTasks::new(
            "shell".parse().unwrap(),
            None,
            numbers.iter().copied().map(add).collect(),
        );
        vessel.local().call_blocking(call).unwrap().unwrap();
    }
}

/// Each backlog has three vessels that are all witnesses.
pub(crate) fn tasks() {
    let (etcd, fleets) = (Etcd::start(), [(); 2].map(|()| fleet(["one", "two", "three"])));
    let [small, large] = fleets.each_ref().map(|vessels| &vessels[0]);
    fill(small, 1000, true);
    report("adding 100,000", format!("{:.0} s", seconds(|| fill(large, 100_000, true))));
    fleets.iter().for_each(|vessels| converge(&vessels.each_ref()));
    let on = |vessel: &Vessel, line: &str, n: usize| {
        (vessel.command(&line.replace('N', &n.to_string())), String::new())
    };
    for line in ["task add title-N", "task ready"] {
        let [ours, larger, put] = race(
            RUNS,
            [&|n| on(small, line, n), &|n| on(large, line, n), &|n| {
                (etcd.command(&format!("put job title-{n}")), String::new())
            }],
        );
        show(&format!("{line}, at 1,000 and 100,000"), [ours, larger]);
        report(
            "  against etcdctl put",
            format!("{put:.1} ms: {:.2}×, {:.2}×", ours / put, larger / put),
        );
    }
    let next = "task next -- /bin/true";
    show(
        "task next, with a command",
        race(RUNS, [&|n| on(small, next, n), &|n| on(large, next, n)]),
    );
    for line in ["task next", "cell board"] {
        show(line, race(RUNS, [&|n| on(small, line, n), &|n| on(large, line, n)]));
    }
    [small, large].iter().for_each(|vessel| _ = vessel.run("down").ok());
    for line in ["cell claim new-N", "task next"] {
        show(
            &format!("{line}, with no node"),
            race(RUNS, [&|n| on(small, line, n), &|n| on(large, line, n)]),
        );
    }
}

/// Each worker is a `task next --loop` whose command is `true`.
pub(crate) fn drain() {
    let vessels = fleet(["one", "two", "three"]);
    fill(&vessels[0], DRAINED, false);
    converge(&vessels.each_ref());
    let done = || {
        vessels[0]
            .local()
            .call_blocking(CountTasks::new(Within::Everywhere))
            .unwrap()
            .of(TaskState::Done)
    };
    let took = seconds(|| {
        let workers = vessels.iter().flat_map(|it| [it; WORKERS_PER_VESSEL]);
        let workers =
            Vec::from_iter(workers.map(|it| {
                Started::of(&mut it.command("task next --loop --until-empty -- /bin/true"))
            }));
        wait(Duration::from_millis(100), || done() == DRAINED as u64);
        workers.into_iter().for_each(|worker| _ = worker.ended().ok());
    });
    converge(&vessels.each_ref());
    let [claims, yields, releases] = ["claim", "yield", "release"]
        .map(|kind| vessels[0].entries(&format!("--kind {kind}")).len());
    assert_eq!(releases, DRAINED);
    report(
        "24 workers on three vessels drain 6,000",
        format!(
            "{:.0} a second; {:.1}% of claims yield",
            DRAINED as f64 / took,
            100.0 * yields as f64 / claims as f64
        ),
    );
}

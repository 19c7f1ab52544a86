//! The same commands on a small ledger and a large one.

use creatura_board::Act;
use serde_json::json;

use crate::harness::{Vessel, converge};
use crate::measure::*;

const RUNS: usize = 100;
const RESTARTS: usize = 5;

/// Has each of so many cells finish 100 keys, with a claim, eight steps and a release.
pub(crate) fn fill(vessel: &Vessel, cells: usize) {
    for cell in 0..cells {
        let act = |number: usize| {
            let key = format!("task-{cell}-{}", number / 10);
            let words = format!("{number:0>100}");
            serde_json::from_value::<Act>(match number % 10 {
                0 => json!({ "kind": "claim", "key": key, "goal": words, "offline": true }),
                9 => json!({ "kind": "release", "key": key, "evidence": words }),
                _ => json!({ "kind": "progress", "key": key, "text": words }),
            })
        };
        vessel.act(&format!("agent-{cell}"), (0..1000).map(|it| act(it).unwrap()).collect());
    }
}

/// After that, ten more keys are held.
fn history(cells: usize) -> Vessel {
    let vessel = Vessel::running("source");
    fill(&vessel, cells);
    (0..10).for_each(|it| _ = vessel.run(&format!("cell claim held-{it} --lease 4h")).ok());
    vessel
}

pub(crate) fn show(what: &str, [small, large]: [f64; 2]) {
    report(what, format!("{small:.1} ms, {large:.1} ms: {:.2}×", large / small));
}

fn compare_commands(small: &Vessel, large: &Vessel, tag: &str) {
    for line in ["board", "progress held-0 step-N", "claim new-N"] {
        let on = |vessel: &Vessel, n: usize| {
            let line = line.replace('N', &format!("{tag}{n}"));
            (vessel.command(&format!("cell {line}")), String::new())
        };
        let what = format!("{}{tag}", line.split(' ').next().unwrap());
        show(&what, race(RUNS, [&|n| on(small, n), &|n| on(large, n)]));
    }
}

/// At 10,000 entries and at 10,000,000.
pub(crate) fn age() {
    let (small, large) = (history(10), history(10_000));
    report(
        "memory at most, writing 10,000,000",
        format!("{:.0} MB", megabytes(large.pid().unwrap(), "VmHWM")),
    );
    report("its disk", large.disk_share());
    compare_commands(&small, &large, "");
    [&small, &large].iter().for_each(|vessel| _ = vessel.run("down").ok());
    compare_commands(&small, &large, "-with-no-node");
    report("a start", format!("{:.2} s", seconds(|| _ = large.up(""))));
}

/// At 10,000 entries and at 1,000,000.
pub(crate) fn scale() {
    let (small, large) = (history(10), history(1000));
    let ((small_peer, _), (large_peer, took)) = (small.follower(), large.follower());
    let peak = megabytes(large_peer.pid().unwrap(), "VmHWM");
    report("catching up 1,000,000", format!("{took:.0} s, at most {peak:.0} MB"));
    report("its disk", large_peer.disk_share());
    converge(&[&small, &small_peer]);
    converge(&[&large, &large_peer]);

    compare_commands(&small, &large, "");
    let passes =
        Vec::from_iter((0..RUNS).map(|n| [small.pass(&small_peer, n), large.pass(&large_peer, n)]));
    show("one new entry passes", [0, 1].map(|at| median(passes.iter().map(|it| it[at]).collect())));
    let sync = |vessel: &Vessel| (vessel.command("cell sync"), String::new());
    show("sync of nodes that agree", race(RUNS, [&|_| sync(&small_peer), &|_| sync(&large_peer)]));

    drop((small, small_peer));
    let restart = |_| {
        large_peer.run("down").ok();
        seconds(|| _ = large_peer.up(""))
    };
    report("the first start after that catch-up", format!("{:.2} s", restart(0)));
    report("later starts", format!("{:.2} s", median((0..RESTARTS).map(restart).collect())));
    large_peer.run("down").ok();
    let fetch = |n| {
        large.act("writer", vec![note(n)]);
        seconds(|| assert_eq!(large_peer.json("cell sync")["received"], 1))
    };
    report(
        "sync of one new entry, with no node",
        format!("{:.2} s", median((0..RESTARTS).map(fetch).collect())),
    );
    let [board, warn] = race(
        RESTARTS,
        [&|_| (large_peer.command("cell board"), String::new()), &|n| {
            (large_peer.command(&format!("cell warn tool-{n} --evidence broken")), String::new())
        }],
    );
    report("board and warn, with no node", format!("{:.2} s, {:.2} s", board / 1e3, warn / 1e3));
    std::fs::remove_dir_all(large_peer.store().join("index")).unwrap();
    let rebuilt = seconds(|| _ = large_peer.run("cell board").ok());
    report("building the index again", format!("{rebuilt:.0} s"));
}

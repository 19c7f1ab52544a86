//! Many nodes, all writing at once.

use std::time::Duration;

use creatura_actors::api::GetStatus;

use crate::harness::{Vessel, converge};
use crate::measure::*;

const NODES: usize = 25;
const ENTRIES_EACH: usize = 40;

pub(crate) fn crowd() {
    let mut vessels = vec![Vessel::running("node-0")];
    for number in 1..NODES {
        vessels.push(vessels[0].by_ticket(&format!("node-{number}")));
        vessels[number].up("");
    }
    wait(Duration::from_millis(500), || vessels.iter().all(|it| it.peers().len() == NODES - 1));
    converge(&Vec::from_iter(&vessels));

    let (before, count) =
        (loopback_bytes(), vessels[0].entry_count() + (NODES * ENTRIES_EACH) as u64);
    let writing = seconds(|| {
        std::thread::scope(|scope| {
            for vessel in &vessels {
                scope.spawn(|| {
                    (0..ENTRIES_EACH).for_each(|it| vessel.act("writer", vec![note(it)]))
                });
            }
        });
    });
    let settling = seconds(|| {
        wait(Duration::from_millis(50), || {
            let all = Vec::from_iter(
                vessels.iter().map(|it| it.local().call_blocking(GetStatus::new()).unwrap()),
            );
            all.iter().all(|it| it.entries >= count && it.digest == all[0].digest)
        });
    });
    let each = (loopback_bytes() - before) / (NODES * ENTRIES_EACH * (NODES - 1)) as u64;
    report(
        "25 nodes write 1,000 entries, one at a time",
        format!("{writing:.1} s, and agree {settling:.1} s later"),
    );
    report("sent for each entry and each node that gets it", format!("{each} bytes"));
}

fn loopback_bytes() -> u64 {
    std::fs::read_to_string("/sys/class/net/lo/statistics/tx_bytes")
        .unwrap()
        .trim()
        .parse()
        .unwrap()
}

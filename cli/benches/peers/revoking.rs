//! Revoking a vessel that has written a million entries, while the owner's node is asked for its board.

use std::time::Duration;

use crate::harness::{Vessel, converge};
use crate::measure::*;
use crate::scale::fill;

pub(crate) fn revocation() {
    let owner = Vessel::founded("owner");
    let mut hub = hub_for(&owner);
    let thief = owner.by_files("thief");
    fill(&thief, 1000);
    thief.run("cell sync").ok();
    owner.run("cell sync").ok();
    converge(&[&owner, &thief]);
    drop(thief);

    for (what, flag) in [("keeping all 1,000,000", ""), ("making them void", "--keep-nothing")] {
        hub.restart_with("");
        owner.up("");
        let disks = || [owner.store(), hub.file("data")].map(|it| bytes_on_disk(&it) / 1e6);
        let (before, mut slowest) = (disks(), 0.0f64);
        let took = seconds(|| {
            let line = format!("cell revoke thief --reason stolen --yes {flag}");
            std::thread::scope(|scope| {
                let revoking = scope.spawn(|| owner.run(&line).ok());
                wait(Duration::from_millis(50), || {
                    slowest = slowest.max(seconds(|| _ = owner.run("cell board").ok()));
                    revoking.is_finished()
                });
            });
        });
        wait(Duration::from_millis(500), || {
            hub.get("/metrics").contains("creatura_hub_revoking 0")
        });
        let [node, relay] = [owner.pid().unwrap(), hub.pid()].map(|it| megabytes(it, "VmHWM"));
        let ([own, hubs], entries) = (disks(), owner.entry_count());
        report(what, format!("{took:.0} s, leaving {entries} entries"));
        report("the slowest `cell board` meanwhile", format!("{slowest:.2} s"));
        report("memory at most, node and hub", format!("{node:.0} MB, {relay:.0} MB"));
        let grown = format!("{:.0} MB, {:.0} MB", own - before[0], hubs - before[1]);
        report(&format!("disk gained, on {:.0} MB", before[0]), grown);
        owner.run("down").ok();
    }
}

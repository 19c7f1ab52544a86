//! Faults that begin and end. One that concerns a machine has that machine to itself.

use std::collections::BTreeSet;
use std::time::Duration;

use creatura_actors::api::Stop;
use rand::RngExt;
use tokio::time::{sleep, timeout};

use super::work::Agent;
use crate::checks::ids_on;
use crate::fault::{Defect, Fault};
use crate::plan::TICK;
use crate::world::{Cut, Disk, Machine, Trap, World, WorldState, now};

/// An episode begins within the first share of the run, and lasts for up to the second.
const START: f64 = 0.8;
pub(super) const LENGTH: f64 = 0.3;
/// How long a trap waits for the machine to write by itself.
const TRAP_TIME: Duration = Duration::from_secs(1);
/// Jumps are from a second to a day, evenly by their logarithm.
const JUMP_DIGITS: std::ops::Range<f64> = 3.0..7.93;

impl World {
    pub(super) async fn episode(self, fault: Fault) {
        self.pause(START).await;
        let fits = |index: usize, machine: &Machine| match fault {
            Fault::HubWipe | Fault::LyingHub => machine.is_hub(),
            Fault::Restart | Fault::Panic | Fault::Restore | Fault::Fork => machine.works(),
            Fault::Theft | Fault::Revocation => machine.works() && index > 0,
            _ => machine.works() || machine.is_hub(),
        };
        if matches!(fault, Fault::Partition | Fault::OneWayPartition) {
            return self.partition(fault).await;
        } else if fault == Fault::WitnessChange {
            return self.change_witnesses().await;
        }
        let seize = |state: &mut WorldState| {
            let free = state.choose(|index, it| {
                fits(index, it) && !it.busy && (it.is_hub() || it.node.is_some())
            });
            free.into_iter().for_each(|machine| state.machines[machine].busy = true);
            (free.is_some() || now() > state.plan.duration).then_some(free)
        };
        let Some(machine) = self.until(seize).await else { return };
        match fault {
            Fault::Crash if self.draw(0..2) == 0 => self.with(|state| {
                state.strike(fault);
                state.power_off(machine, "crashes");
            }),
            Fault::Crash => self.trap(machine, Trap::DieAfterFlush).await,
            Fault::PowerCut => self.trap(machine, Trap::DieBeforeFlush).await,
            Fault::Restart => self.stop(machine).await,
            Fault::Panic if self.draw(0..2) == 0 => self.trap(machine, Trap::PanicInKeeper).await,
            Fault::Panic => self.trap(machine, Trap::PanicInDriver).await,
            Fault::FullDisk => self.fill_disk(machine).await,
            Fault::ClockJump => self.jump_clock(machine).await,
            Fault::Restore | Fault::Fork => self.restore(machine, fault).await,
            Fault::HubWipe => return self.wipe_hub(machine).await,
            Fault::LyingHub => self.lie(machine).await,
            Fault::Theft => return self.steal(machine).await,
            Fault::Revocation => return self.dismiss(machine).await,
            _ => unreachable!("{fault} is no episode"),
        }
        self.recover(machine).await;
    }

    /// Ends a machine's episode. One that is off is started again after a while.
    pub(super) async fn recover(&self, machine: usize) {
        if !self.lock().machines[machine].powered {
            self.pause(LENGTH).await;
            self.lock().power_on(machine);
            sleep(2 * TICK).await;
        }
        self.lock().machines[machine].busy = false;
    }

    pub(super) async fn partition(&self, fault: Fault) {
        let side = self.with(|state| {
            let count = state.plan.nodes + state.plan.hubs;
            let mut side = BTreeSet::from_iter((0..count).filter(|_| state.rng.random()));
            // One machine is on each side for sure.
            let inside = state.rng.random_range(0..count);
            side.insert(inside);
            side.remove(&((inside + state.rng.random_range(1..count.max(2))) % count));
            side
        });
        self.cut(fault, side).await;
    }

    pub(super) async fn cut(&self, fault: Fault, side: BTreeSet<usize>) {
        let (first, cut) = (side.first().copied(), self.begin_cut(fault, side));
        self.provoke(first.unwrap_or_default()).await;
        self.pause(2.0 * LENGTH).await;
        self.end_cut(cut);
    }

    /// With nobody on its `side` there is none.
    pub(super) fn begin_cut(&self, fault: Fault, side: BTreeSet<usize>) -> Option<Cut> {
        let (state, cut) = (&mut *self.lock(), Cut { fault, side });
        cut.side.first()?;
        state.tell(None, format!("{fault} begins: {} to the rest", state.names(&cut.side)));
        state.cuts.push(cut.clone());
        Some(cut)
    }

    pub(super) fn end_cut(&self, cut: Option<Cut>) {
        let state = &mut *self.lock();
        if let Some(at) = state.cuts.iter().position(|it| Some(it) == cut.as_ref()) {
            let Cut { fault, side } = state.cuts.remove(at);
            state.tell(None, format!("{fault} ends: {} to the rest", state.names(&side)));
        }
    }

    /// Has a vessel write, or for a hub any vessel, so that a fault has something to strike.
    async fn provoke(&self, machine: usize) {
        let works = self.lock().machines[machine].works();
        let agent = if works { Agent::new(machine, "shell") } else { self.agent().await };
        self.warn(&agent).await;
    }

    async fn trap(&self, machine: usize, trap: Trap) {
        self.lock().machines[machine].trap = Some(trap);
        let sprung = || {
            timeout(TRAP_TIME, self.until(|it| it.machines[machine].trap.is_none().then_some(())))
        };
        if sprung().await.is_err() {
            self.provoke(machine).await;
            _ = sprung().await;
        }
        self.lock().machines[machine].trap = None;
    }

    async fn stop(&self, machine: usize) {
        let last = self.warn(&Agent::new(machine, "shell")).await;
        self.insist(machine, Stop::new()).await;
        self.until(|state| (!state.machines[machine].powered).then_some(())).await;
        let state = &mut *self.lock();
        let disks = state.machines.iter().map(|machine| &machine.disk.rows);
        let copies = disks.filter(|disk| last.is_some_and(|id| ids_on(disk).contains(&id))).count();
        state.strike(Fault::Restart);
        state.tell(machine, format!("its last warning is on {copies} disks"));
    }

    async fn fill_disk(&self, machine: usize) {
        let set = |is_full: bool, what: &str| {
            self.lock().machines[machine].disk.is_full = is_full;
            self.lock().tell(machine, what);
        };
        set(true, "its disk fills up");
        self.pause(LENGTH).await;
        self.provoke(machine).await;
        sleep(TRAP_TIME).await;
        if !self.lock().has(Defect::SulkingStore) {
            set(false, "its disk has room again");
        }
    }

    async fn jump_clock(&self, machine: usize) {
        let by = 10f64.powf(self.draw(JUMP_DIGITS)) as i64 * [1, -1][self.draw(0..2)];
        let shift = |by: i64| {
            let mut state = self.lock();
            state.machines[machine].clock_ms += by;
            state.record.promise.unsteady.insert(machine);
            state.tell(machine, format!("its clock jumps by {:+} s", by / 1000));
        };
        shift(by);
        self.lock().strike(Fault::ClockJump);
        self.pause(LENGTH).await;
        shift(-by);
    }

    async fn restore(&self, machine: usize, fault: Fault) {
        let is_snapshot = self.one_in(2);
        let what = if is_snapshot { "has a snapshot taken" } else { "has its files backed up" };
        let backup = self.with(|state| {
            state.tell(machine, what);
            let disk = &state.machines[machine].disk;
            if is_snapshot { disk.backup() } else { disk.copy() }
        });
        self.pause(LENGTH).await;
        self.provoke(machine).await;
        self.pause(LENGTH / 3.0).await;
        is_snapshot.then(|| self.lock().record.promise.untrue.insert(machine));
        let has_lost = self.lock().replace_disk(machine, backup, "is put back to its backup");
        if fault == Fault::Restore {
            has_lost.then(|| self.lock().strike(fault));
            return;
        }
        let forks = self.lock().record.forks();
        self.lock().power_on(machine);
        self.until(|state| state.machines[machine].node.as_ref().map(drop)).await;
        self.provoke(machine).await;
        self.with(|state| (state.record.forks() > forks).then(|| state.strike(fault)));
    }

    async fn lie(&self, hub: usize) {
        let set = |lying: bool| {
            let mut state = self.lock();
            state.machines[hub].lying = lying;
            state.record.promise.untrue.insert(hub);
            state.tell(hub, if lying { "begins to lie" } else { "stops lying" });
        };
        set(true);
        self.provoke(hub).await;
        self.pause(2.0 * LENGTH).await;
        set(false);
    }
}

impl WorldState {
    fn names(&self, machines: &BTreeSet<usize>) -> String {
        Vec::from_iter(machines.iter().map(|it| self.machines[*it].name.as_str())).join(", ")
    }

    /// Leaves the machine off. True if an honest one has lost anything by it.
    pub(super) fn replace_disk(&mut self, machine: usize, disk: Disk, why: &str) -> bool {
        self.power_off(machine, why);
        self.machines[machine].replacements += 1;
        let old = std::mem::replace(&mut self.machines[machine].disk, disk);
        if !self.machines[machine].is_honest() {
            return false;
        }
        self.record.holders.lapses.insert(machine, now());
        self.record.promise.disks_lost += 1;
        self.record.promise.is_vessel_lost |= !self.machines[machine].is_hub();
        let left = self.machines.iter().filter(|it| it.is_honest()).map(|it| &it.disk.rows);
        self.record.destroy(machine, (&old.rows, &self.machines[machine].disk.rows), left)
    }
}

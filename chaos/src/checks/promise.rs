//! When one winner is no longer promised. These are the limits that `docs/claims.md` states.

use std::collections::BTreeSet;

use super::Record;
use crate::wire::WitnessSet;

#[derive(Default)]
pub(super) struct Promise {
    is_void: bool,
    /// Machines that any set has named.
    seated: BTreeSet<usize>,
    /// Machines that have hidden entries, or lost them without knowing.
    untrue: BTreeSet<usize>,
    /// Machines whose clocks have been set, and those that have lost power.
    unsteady: BTreeSet<usize>,
    rebooted: BTreeSet<usize>,
    /// How many disks were lost or put back, and whether any was a vessel's.
    losses: (u32, bool),
    /// Witness sets that were written, and how many of them were settled.
    sets: (u64, u64),
}

impl Record {
    pub(crate) fn is_promised(&self) -> bool {
        let promise = &self.promise;
        // With a majority lost, each vessel answers for its own claims, and may have lost them too.
        let is_doubly_lost = promise.losses.0 > 1 && promise.losses.1;
        !promise.is_void
            && !is_doubly_lost
            && promise.seated.is_disjoint(&promise.untrue)
            && promise.unsteady.is_disjoint(&promise.rebooted)
    }

    /// The owner has used force, or has made void what a vessel had won.
    pub(crate) fn void_promise(&mut self) {
        self.promise.is_void = true;
    }

    pub(crate) fn note_untrue(&mut self, machine: usize) {
        self.promise.untrue.insert(machine);
    }

    pub(crate) fn note_loss(&mut self, is_vessel: bool) {
        let (count, any) = self.promise.losses;
        self.promise.losses = (count + 1, any || is_vessel);
    }

    pub(crate) fn set_clock(&mut self, machine: usize) {
        self.promise.unsteady.insert(machine);
    }

    pub(crate) fn reboot(&mut self, machine: usize) {
        self.promise.rebooted.insert(machine);
    }

    pub(super) fn is_seated(&self, machine: usize) -> bool {
        self.promise.seated.contains(&machine)
    }

    /// How many sets were proposed or settled, and how many of those were settled.
    pub(crate) fn sets_written(&self) -> (u64, u64) {
        self.promise.sets
    }

    /// Takes in a set as it is first written.
    pub(super) fn note_set(&mut self, (number, members, _, is_settled, calls_roll, _): WitnessSet) {
        let machines = Vec::from_iter(members.iter().filter_map(|(id, _)| self.machine_of(*id)));
        let names = Vec::from_iter(machines.iter().map(|it| self.names[*it].as_str())).join(", ");
        let does = if is_settled {
            "settles"
        } else if calls_roll {
            "calls the roll for"
        } else {
            "proposes"
        };
        self.news.push(format!("  {does} witness set {number}: {names}"));
        self.promise.seated.extend(machines);
        let (all, settled) = self.promise.sets;
        self.promise.sets = (all + 1, settled + u64::from(is_settled));
    }
}

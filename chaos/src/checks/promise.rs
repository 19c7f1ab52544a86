//! When one winner is no longer promised. These are the limits that `docs/claims.md` states.

use std::collections::BTreeSet;

use super::Record;
use crate::wire::WitnessSet;

#[derive(Default)]
pub(crate) struct Promise {
    /// Whether the owner has used force, or has made void what a vessel had won.
    pub(crate) is_void: bool,
    /// Machines that any set has named.
    pub(super) seated: BTreeSet<usize>,
    /// Machines that have hidden entries, or lost them without knowing.
    pub(crate) untrue: BTreeSet<usize>,
    /// Machines whose clocks have been set, and those that have lost power.
    pub(crate) unsteady: BTreeSet<usize>,
    pub(crate) rebooted: BTreeSet<usize>,
    /// How many disks were lost or put back, and whether any was a vessel's.
    pub(crate) disks_lost: u32,
    pub(crate) is_vessel_lost: bool,
    /// Witness sets that were written, and how many of them were settled.
    pub(crate) sets: (u64, u64),
}

impl Record {
    pub(crate) fn is_promised(&self) -> bool {
        let promise = &self.promise;
        // With a majority lost, each vessel answers for its own claims, and may have lost them too.
        let is_doubly_lost = promise.disks_lost > 1 && promise.is_vessel_lost;
        !promise.is_void
            && !is_doubly_lost
            && promise.seated.is_disjoint(&promise.untrue)
            && promise.unsteady.is_disjoint(&promise.rebooted)
    }

    /// Takes in a set as it is first written.
    pub(super) fn note_set(&mut self, (number, members, _, is_settled, calls_roll, _): WitnessSet) {
        let machines = Vec::from_iter(members.iter().filter_map(|(id, _)| self.machine_of(*id)));
        let names = Vec::from_iter(machines.iter().map(|it| self.names[*it].as_str())).join(", ");
        let does = match (is_settled, calls_roll) {
            (true, _) => "settles",
            (_, true) => "calls the roll for",
            _ => "proposes",
        };
        self.news.push(format!("  {does} witness set {number}: {names}"));
        self.promise.seated.extend(machines);
        let (all, settled) = self.promise.sets;
        self.promise.sets = (all + 1, settled + u64::from(is_settled));
    }
}

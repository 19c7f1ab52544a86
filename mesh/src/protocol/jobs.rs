//! Starting the operations that someone waits for, and telling them what has ended.

use std::collections::BTreeSet;

use creatura_ledger::{Ledger, VesselId};

use super::operation::{Enough, Operation, RunningOperation, SyncId};
use super::peer::Ended;
use super::{Now, Protocol};
use crate::Target;

impl Protocol {
    /// Starts an operation with each of `targets` or, if there are none, with every node that is
    /// connected or has a known address.
    pub fn start(
        &mut self,
        ledger: &mut Ledger,
        operation: Operation,
        targets: Vec<Target>,
        now: Now,
    ) -> SyncId {
        let targets: BTreeSet<Target> = if targets.is_empty() {
            let hubs = &self.shared.hubs;
            let is_hub = |it: &Target| matches!(it, Target::Vessel(id) if hubs.contains(id));
            let is_for_all = !matches!(operation, Operation::Stock(_));
            self.fleet().into_iter().filter(|target| is_for_all || is_hub(target)).collect()
        } else {
            let known = |target: Target| match &target {
                Target::Vessel(_) => target,
                // At an address that the owner announced, only the announced key will do.
                Target::Hub(address) if let Some(hub) = self.dialer.node_at(address) => hub.clone(),
                _ => self.dialer.give(target, false),
            };
            targets.into_iter().map(known).collect()
        };
        self.start_until(ledger, operation, targets, Box::new(|_| false), now)
    }

    /// Starts an operation with just those `targets`, which ends as soon as those that have finished
    /// it are `enough`. What is still under way with the others goes on, and holds up nothing.
    pub fn start_until(
        &mut self,
        ledger: &mut Ledger,
        operation: Operation,
        mut targets: BTreeSet<Target>,
        enough: Enough,
        now: Now,
    ) -> SyncId {
        if matches!(operation, Operation::Witness { .. }) {
            targets.remove(&Target::Vessel(self.shared.key.id()));
            for id in targets.iter().filter_map(|target| self.dialer.peer(target)) {
                self.peers.get_mut(&id).into_iter().for_each(|peer| peer.caller.urge());
            }
        }
        self.jobs_started += 1;
        let id = SyncId(self.jobs_started);
        let before = self.shared.totals;
        self.jobs.push(RunningOperation::new(id, operation, targets, enough, before, now.steady));
        self.handle_timeout(ledger, now);
        id
    }

    /// Starts to renew the checkpoints of the hubs that are in step, if this vessel keeps any.
    pub fn start_checkpoints(&mut self, ledger: &mut Ledger, now: Now) -> Option<SyncId> {
        let hubs = self.peers.iter().filter(|(_, peer)| peer.held(&self.shared).is_some());
        let hubs = BTreeSet::from_iter(hubs.map(|(id, _)| Target::Vessel(*id)));
        let enough = Box::new(|_: &[_]| false);
        (!hubs.is_empty())
            .then(|| self.start_until(ledger, Operation::Checkpoint, hubs, enough, now))
    }

    /// Every node that is connected or has a known address.
    pub fn fleet(&self) -> BTreeSet<Target> {
        let connected = self.peers.keys().filter(|id| self.shared.trusts(**id));
        connected.copied().map(Target::Vessel).chain(self.dialer.targets().cloned()).collect()
    }

    pub(super) fn tell_jobs(&mut self, peer: VesselId, ended: &[Ended]) {
        for job in &mut self.jobs {
            ended.iter().for_each(|ended| job.ended(peer, ended));
        }
    }
}

//! The connected peers as a whole: their coming and going, their rates, and their turns.

use std::time::Duration;

use creatura_ledger::{Ledger, VesselId};
use rand::RngExt;

use super::caller::Lane;
use super::peer::Peer;
use super::{Now, Protocol};
use crate::Target;

/// About this often, a node checks with the peer that it compared with longest ago…
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// …if that was at least this long ago. So an idle node's traffic does not grow with the fleet.
const CHECK_AGE_MIN: Duration = Duration::from_secs(3);
/// From this many claims at once, rounds are spaced.
const CROWD_MIN: usize = 3;

impl Protocol {
    pub(super) fn connect(&mut self, id: VesselId, dialed: Option<&Target>, now: Now) {
        let member = self.shared.trusts(id);
        let replaced = self.peers.contains_key(&id);
        let peer = self.peers.entry(id).or_insert_with(|| {
            let peer = Peer::new(id, now);
            if member {
                tracing::info!(parent: &peer.span, "connected");
            }
            peer
        });
        if !replaced && self.shared.hubs.contains(&id) {
            self.dialer.try_all(now);
        }
        // A stranger that called must speak first.
        if member || dialed.is_some() {
            peer.connected(dialed.is_some() || replaced, now);
        }
        if let Some(target) = dialed {
            self.dialer.connected(target, id);
        }
    }

    pub(super) fn dial_failed(&mut self, target: &Target, cause: &str, now: Now) {
        self.dialer.failed(&mut self.shared, target, cause, now);
        let called_back = self.dialer.peer(target).is_some_and(|id| self.peers.contains_key(&id));
        if !called_back {
            self.jobs.iter_mut().for_each(|job| job.dial_failed(target, cause));
        }
    }

    pub(super) fn disconnect(&mut self, id: VesselId, now: Now) {
        let Some(mut peer) = self.peers.remove(&id) else { return };
        if self.shared.trusts(id) {
            tracing::info!("disconnected");
        }
        self.dialer.lost(&mut self.shared, id, now.steady - peer.since, now);
        peer.caller.cancel(&mut self.shared, Lane::Rounds);
        self.jobs.iter_mut().for_each(|job| job.disconnected(id, now));
    }

    /// Whether a frame from this peer is within its rate.
    pub(super) fn meter(&mut self, from: VesselId, now: Now) -> bool {
        let member = self.shared.trusts(from);
        let allowed = self.peers.get_mut(&from).is_some_and(|peer| peer.meter.allows(member, now));
        if !allowed {
            self.shared.refuse_request(&"too many at once");
        }
        allowed
    }

    pub(super) fn check_one_peer(&mut self, now: Now) {
        if now.steady < self.next_check {
            return;
        }
        self.next_check =
            now.steady + CHECK_INTERVAL.mul_f32(self.shared.rng.random_range(0.75..1.25));
        let members = self.peers.iter_mut().filter(|(id, _)| self.shared.members.contains(id));
        let idle = members.map(|(_, peer)| peer).filter(|peer| peer.is_idle());
        let stale = idle.filter(|peer| peer.compared + CHECK_AGE_MIN <= now.steady);
        if let Some(peer) = stale.min_by_key(|peer| peer.compared) {
            peer.check(now.steady);
        }
    }

    /// True if anything ended that a job may wait for.
    pub(super) fn advance_peers(&mut self, ledger: &mut Ledger, now: Now) -> bool {
        // Beginning after the last peer to bring a large page makes them take turns.
        let mut order = Vec::from_iter(self.peers.keys().copied());
        let first = order.partition_point(|id| Some(*id) <= self.shared.bulk_last);
        order.rotate_left(first);
        let mut any_ended = false;
        for id in order {
            let Some(peer) = self.peers.get_mut(&id) else { continue };
            let _span = peer.span.clone().entered();
            let merges = peer.merge_at().is_some_and(|at| at <= now.steady);
            let ended = peer.advance(&mut self.shared.context(ledger, now));
            let is_crowded =
                self.jobs.iter().filter(|job| job.is_witnessing()).count() >= CROWD_MIN;
            if is_crowded && ended.iter().any(|it| it.lane == Lane::Rounds) {
                peer.gather(now);
            }
            self.tell_jobs(id, &ended);
            if merges {
                let gained = self.take_changes(ledger, now);
                self.hint(ledger, &gained, now);
            }
            any_ended |= !ended.is_empty();
        }
        any_ended
    }
}

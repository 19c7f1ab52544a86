//! Whom to dial and when: the fleet's addresses, and redial with back-off.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};
use std::time::Duration;

use creatura_ledger::trust::Contact;
use creatura_ledger::{Digest, VesselId};
use rand::RngExt;

use super::peer::Peers;
use super::{Now, Shared};
use crate::hello::Machine;
use crate::http::is_url;
use crate::{Command, Target, is_loopback};

const BACKOFF_FIRST: Duration = Duration::from_millis(150);
const BACKOFF_MAX: Duration = Duration::from_secs(15);
const STEADY_AGE: Duration = Duration::from_secs(15);
/// A node with this many peers dials no more vessels. Gossip reaches the rest.
const PEERS_WANTED: usize = 32;
/// Addresses kept for one vessel from each source, and the length of each.
const ADDRESSES_MAX: usize = 32;
const ADDRESS_BYTES_MAX: usize = 512;

/// Where the unrevoked `vessels` last said that they listen. With the `machine` of whoever will
/// dial, loopback addresses of vessels on other machines are left out.
pub fn contacts(vessels: &[Machine], machine: Option<Digest>) -> Vec<Contact> {
    let contact = |vessel: &Machine| {
        let hello = vessel.hello.as_ref().filter(|_| vessel.revoked.is_none())?;
        let remote = hello.hardware.machine.zip(machine).is_some_and(|(its, mine)| its != mine);
        let misleads = |address: &str| remote && is_loopback(address);
        // Only the owner may name a URL, or any vessel could have the others send requests anywhere.
        let usable = |it: &&String| it.len() <= ADDRESS_BYTES_MAX && !is_url(it) && !misleads(it);
        let addresses = hello.addresses.iter().filter(usable).take(ADDRESSES_MAX).cloned();
        Some(Contact { vessel: vessel.id, addresses: addresses.collect() })
    };
    vessels.iter().filter_map(contact).collect()
}

#[derive(Default)]
struct Route {
    /// What the ledger says, if anything.
    addresses: Option<Vec<String>>,
    /// What a ticket, an earlier run or the local network says, newest last.
    discovered: Vec<String>,
    /// Whether to dial it again unasked.
    kept: bool,
    /// Who answered last.
    peer: Option<VesselId>,
    dialing: bool,
    next: Duration,
    backoff: Duration,
    failing: bool,
}

impl Route {
    fn all(&self) -> impl Iterator<Item = &String> {
        self.addresses.iter().flatten().chain(&self.discovered)
    }

    fn is_dialable(&self) -> bool {
        self.all().next().is_some()
    }

    fn back_off(&mut self, shared: &mut Shared, now: Now) {
        self.backoff = (self.backoff * 2).clamp(BACKOFF_FIRST, BACKOFF_MAX);
        // Of two nodes that lost each other, the lower id dials first, so that they don't collide.
        let second = self.peer.is_some_and(|peer| peer < shared.key.id());
        let share = if second { 1.0..1.25 } else { 0.25..0.5 };
        self.next = now.steady + self.backoff.mul_f32(shared.rng.random_range(share));
    }
}

#[derive(Default)]
pub(super) struct Dialer {
    routes: BTreeMap<Target, Route>,
}

impl Dialer {
    /// Takes a vessel's new addresses, and tries them at once.
    pub(super) fn learn(&mut self, contact: Contact) {
        let route = self.vessel(contact.vessel);
        if route.addresses.as_ref() != Some(&contact.addresses) {
            route.addresses = Some(contact.addresses);
            (route.next, route.backoff) = Default::default();
        }
    }

    pub(super) fn discover(&mut self, peer: VesselId, address: String) {
        let route = self.vessel(peer);
        if !route.discovered.contains(&address) && address.len() <= ADDRESS_BYTES_MAX {
            route.discovered.drain(..route.discovered.len().saturating_sub(ADDRESSES_MAX - 1));
            route.discovered.push(address);
            route.next = Duration::ZERO;
        }
    }

    /// An address that the user gave, for good or for one sync.
    pub(super) fn give(&mut self, target: Target, kept: bool) -> Target {
        let address = target.to_string();
        let route = self.routes.entry(target.clone()).or_default();
        route.addresses = Some(vec![address]);
        route.kept |= kept;
        target
    }

    pub(super) fn forget(&mut self, node: VesselId) {
        self.routes.remove(&Target::Vessel(node));
    }

    /// A hub has connected, through which any vessel may now be in reach.
    pub(super) fn try_all(&mut self, now: Now) {
        for route in self.routes.values_mut() {
            route.next = route.next.min(now.steady + BACKOFF_FIRST);
            route.backoff = Duration::ZERO;
        }
    }

    /// The node that is known to be at `address`.
    pub(super) fn node_at(&self, address: &str) -> Option<&Target> {
        self.routes.iter().find_map(|(target, route)| {
            let is_there = route.addresses.iter().flatten().any(|known| known == address);
            (is_there && matches!(target, Target::Vessel(_))).then_some(target)
        })
    }

    fn vessel(&mut self, id: VesselId) -> &mut Route {
        let new = || Route { kept: true, peer: Some(id), ..Route::default() };
        self.routes.entry(Target::Vessel(id)).or_insert_with(new)
    }

    pub(super) fn targets(&self) -> impl Iterator<Item = &Target> {
        self.routes.iter().filter(|(_, it)| it.kept && it.is_dialable()).map(|(target, _)| target)
    }

    pub(super) fn contacts(&self) -> Vec<Contact> {
        let contact = |(target, route): (&Target, &Route)| {
            let Target::Vessel(vessel) = *target else { return None };
            let addresses = route.addresses.as_ref().unwrap_or(&route.discovered).clone();
            Some(Contact { vessel, addresses })
        };
        self.routes.iter().filter_map(contact).collect()
    }

    pub(super) fn peer(&self, target: &Target) -> Option<VesselId> {
        match target {
            Target::Vessel(id) => Some(*id),
            _ => self.routes.get(target)?.peer,
        }
    }

    /// Whether a target has an address of its own.
    pub(super) fn knows(&self, target: &Target) -> bool {
        self.routes.get(target).is_some_and(Route::is_dialable)
    }

    /// Dials now, whatever the back-off.
    pub(super) fn dial(&mut self, shared: &mut Shared, target: &Target) {
        let Some(route) = self.routes.get_mut(target) else { return };
        if !std::mem::replace(&mut route.dialing, true) {
            let addresses = Vec::from_iter(BTreeSet::from_iter(route.all().cloned()));
            shared.out.push_back(Command::Dial(target.clone(), addresses));
        }
    }

    pub(super) fn is_dialing(&self, target: &Target) -> bool {
        self.routes.get(target).is_some_and(|route| route.dialing)
    }

    pub(super) fn connected(&mut self, target: &Target, peer: VesselId) {
        if let Some(route) = self.routes.get_mut(target) {
            (route.dialing, route.failing, route.peer) = (false, false, Some(peer));
        }
    }

    pub(super) fn failed(&mut self, shared: &mut Shared, target: &Target, cause: &str, now: Now) {
        let Some(route) = self.routes.get_mut(target) else { return };
        route.dialing = false;
        route.back_off(shared, now);
        if std::mem::replace(&mut route.failing, true) {
            tracing::debug!(%target, cause, "still out of reach");
        } else {
            tracing::info!(%target, cause, "out of reach; will keep trying");
        }
    }

    /// Only a connection that lasted resets the back-off. Two running copies of one home replace
    /// each other's connections, and would otherwise do so many times a second.
    pub(super) fn lost(&mut self, shared: &mut Shared, peer: VesselId, lasted: Duration, now: Now) {
        for route in self.routes.values_mut().filter(|route| route.peer == Some(peer)) {
            if lasted >= STEADY_AGE {
                route.backoff = Duration::ZERO;
            }
            route.back_off(shared, now);
        }
    }

    pub(super) fn reset(&mut self) {
        self.routes.values_mut().for_each(|route| route.dialing = false);
    }

    /// The next target to dial unasked, and when. A hub or a given address is always worth a dial.
    pub(super) fn next(&self, shared: &Shared, peers: &Peers) -> Option<(Duration, &Target)> {
        let members =
            peers.keys().filter(|peer| shared.members.contains(peer)).take(PEERS_WANTED).count();
        let relayed = shared.hubs.iter().any(|hub| peers.contains_key(hub));
        let has_room = members < PEERS_WANTED
            && members + self.routes.values().filter(|route| route.dialing).count() < PEERS_WANTED;
        let first = if has_room { Unbounded } else { Included(Target::Address(String::new())) };
        let hubs =
            shared.hubs.iter().filter_map(|hub| self.routes.get_key_value(&Target::Vessel(*hub)));
        let wanted = |(_, route): &(&Target, &Route)| {
            let linked = route.dialing || route.peer.is_some_and(|peer| peers.contains_key(&peer));
            !linked && route.kept && (relayed || route.is_dialable())
        };
        let (me, all) = (shared.key.id(), self.routes.range((first, Unbounded)).chain(hubs));
        let best =
            all.filter(wanted).min_by_key(|(_, it)| (it.next, it.peer.map(|peer| rank(me, peer))));
        best.map(|(target, route)| (route.next, target))
    }
}

/// Each node has an order of its own, or all would dial the same few.
fn rank(me: VesselId, peer: VesselId) -> u64 {
    (Digest(me.0).number() ^ Digest(peer.0).number()).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

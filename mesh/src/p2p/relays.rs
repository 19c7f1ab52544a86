//! Being reachable through hubs: one circuit listener on each hub that is connected.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use libp2p::core::transport::ListenerId;
use libp2p::multiaddr::Protocol;
use libp2p::swarm::ConnectionId;
use libp2p::{Multiaddr, PeerId};
use tokio::time::Instant;

use super::behaviour::Swarm;

/// A circuit listener that closes stays closed, so it is made again after this long.
const RETRY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Relays {
    pub(super) hubs: HashSet<PeerId>,
    /// The members' connections that this node dialed directly, and at which address.
    dialed: HashMap<ConnectionId, (PeerId, Multiaddr)>,
    listeners: HashMap<PeerId, ListenerId>,
    pub(super) retry_at: Option<Instant>,
}

impl Relays {
    pub(super) fn opened(&mut self, connection: ConnectionId, peer: PeerId, address: &Multiaddr) {
        let bare = address.iter().take_while(|part| !matches!(part, Protocol::P2p(_)));
        self.dialed.insert(connection, (peer, bare.collect()));
    }

    pub(super) fn closed(&mut self, connection: ConnectionId) {
        self.dialed.remove(&connection);
    }

    pub(super) fn listener_closed(&mut self, listener: ListenerId) {
        if self.listeners.extract_if(|_, id| *id == listener).count() > 0 {
            self.retry_at = Some(Instant::now() + RETRY);
        }
    }

    /// The way through each connected hub, to which a peer's id is to be added.
    pub(super) fn circuits(&self) -> HashMap<PeerId, Multiaddr> {
        let hubs = self.dialed.values().filter(|(peer, _)| self.hubs.contains(peer));
        let through = |hub, at: Multiaddr| at.with(Protocol::P2p(hub)).with(Protocol::P2pCircuit);
        hubs.map(|(hub, address)| (*hub, through(*hub, address.clone()))).collect()
    }

    /// Listens through the hubs that are connected, and through no others.
    pub(super) fn tend(&mut self, swarm: &mut Swarm) {
        let circuits = self.circuits();
        for (_, listener) in self.listeners.extract_if(|hub, _| !circuits.contains_key(hub)) {
            swarm.remove_listener(listener);
        }
        self.retry_at.take_if(|at| *at <= Instant::now());
        for (hub, circuit) in circuits {
            if self.retry_at.is_none() && !self.listeners.contains_key(&hub) {
                self.listeners
                    .extend(swarm.listen_on(circuit).ok().map(|listener| (hub, listener)));
            }
        }
    }
}

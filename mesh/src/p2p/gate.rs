//! Keeps a behaviour off connections to strangers.
//!
//! gossipsub's own blacklist still publishes to a peer. Here a stranger's connection never gets
//! the behaviour's handler, and the behaviour never learns that the connection exists.

use std::collections::{HashMap, HashSet};
use std::task::{Context, Poll};

use either::Either;
use libp2p::core::Endpoint;
use libp2p::core::transport::PortUse;
use libp2p::swarm::behaviour::{ConnectionClosed, ConnectionEstablished};
use libp2p::swarm::{
    ConnectionDenied, ConnectionId, FromSwarm, NetworkBehaviour, NotifyHandler, THandler,
    THandlerInEvent, THandlerOutEvent, ToSwarm, dummy,
};
use libp2p::{Multiaddr, PeerId};

pub(super) struct Gate<B> {
    pub(super) inner: B,
    pub(super) members: HashSet<PeerId>,
    /// The connections that have the inner handler.
    open: HashMap<ConnectionId, PeerId>,
    /// Passes an event to the part of `B` that is gossipsub.
    to_gossip: fn(&mut B, FromSwarm),
}

impl<B: NetworkBehaviour> Gate<B> {
    pub(super) fn new(inner: B, to_gossip: fn(&mut B, FromSwarm)) -> Self {
        Self { inner, members: HashSet::new(), open: HashMap::new(), to_gossip }
    }

    pub(super) fn is_open(&self, connection: ConnectionId) -> bool {
        self.open.contains_key(&connection)
    }

    pub(super) fn open_to(&self, peer: PeerId) -> usize {
        self.open.values().filter(|other| **other == peer).count()
    }

    fn any_open_to(&self, peer: PeerId) -> Option<ConnectionId> {
        self.open.iter().find(|(_, other)| **other == peer).map(|(connection, _)| *connection)
    }

    fn handler(
        &mut self,
        connection: ConnectionId,
        peer: PeerId,
        make: impl FnOnce(&mut B) -> Result<THandler<B>, ConnectionDenied>,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        if !self.members.contains(&peer) {
            return Ok(Either::Right(dummy::ConnectionHandler));
        }
        let handler = make(&mut self.inner)?;
        self.open.insert(connection, peer);
        Ok(Either::Left(handler))
    }
}

impl<B: NetworkBehaviour> NetworkBehaviour for Gate<B> {
    type ConnectionHandler = Either<THandler<B>, dummy::ConnectionHandler>;
    type ToSwarm = B::ToSwarm;

    fn handle_established_inbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        local: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.handler(id, peer, |inner| {
            inner.handle_established_inbound_connection(id, peer, local, remote)
        })
    }

    fn handle_established_outbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        remote: &Multiaddr,
        role: Endpoint,
        port: PortUse,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.handler(id, peer, |inner| {
            inner.handle_established_outbound_connection(id, peer, remote, role, port)
        })
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        match event {
            FromSwarm::ConnectionEstablished(event) if self.is_open(event.connection_id) => {
                let other_established = self.open_to(event.peer_id) - 1;
                let event = ConnectionEstablished { other_established, ..event };
                self.inner.on_swarm_event(FromSwarm::ConnectionEstablished(event));
            }
            FromSwarm::ConnectionClosed(event)
                if self.open.remove(&event.connection_id).is_some() =>
            {
                let ConnectionClosed { peer_id, endpoint, .. } = event;
                let remaining_established = self.open_to(peer_id);
                let event = ConnectionClosed { remaining_established, ..event };
                self.inner.on_swarm_event(FromSwarm::ConnectionClosed(event));
                // gossipsub tells a peer its topics once, on the first connection. That may be
                // the one that just closed, from before the peer restarted, so have it do so again.
                let Some(connection_id) = self.any_open_to(peer_id) else { return };
                let again = ConnectionEstablished {
                    peer_id,
                    connection_id,
                    endpoint,
                    failed_addresses: &[],
                    other_established: 0,
                };
                (self.to_gossip)(&mut self.inner, FromSwarm::ConnectionEstablished(again));
            }
            FromSwarm::AddressChange(event) if !self.is_open(event.connection_id) => {}
            FromSwarm::ConnectionEstablished(_) | FromSwarm::ConnectionClosed(_) => {}
            other => self.inner.on_swarm_event(other),
        }
    }

    fn on_connection_handler_event(
        &mut self,
        peer: PeerId,
        id: ConnectionId,
        event: THandlerOutEvent<Self>,
    ) {
        let Either::Left(event) = event;
        self.inner.on_connection_handler_event(peer, id, event);
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<ToSwarm<B::ToSwarm, THandlerInEvent<Self>>> {
        loop {
            let mut event = std::task::ready!(self.inner.poll(cx));
            // "Any connection" might be a stranger's, whose handler would panic at the message.
            if let ToSwarm::NotifyHandler { peer_id, handler, .. } = &mut event
                && matches!(handler, NotifyHandler::Any)
            {
                let Some(open) = self.any_open_to(*peer_id) else { continue };
                *handler = NotifyHandler::One(open);
            }
            return Poll::Ready(event.map_in(Either::Left));
        }
    }
}

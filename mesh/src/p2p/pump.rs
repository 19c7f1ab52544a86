//! The driver's loop: commands into the swarm, and swarm events out.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use futures::StreamExt;
use libp2p::core::transport::ListenerId;
use libp2p::gossipsub::{self, MessageAcceptance, MessageId};
use libp2p::multiaddr::Protocol;
use libp2p::request_response::{self, Message, ResponseChannel};
use libp2p::swarm::SwarmEvent;
use libp2p::{Multiaddr, PeerId, mdns};
use tokio::time::{Instant, sleep_until, timeout};

use super::Libp2p;
use super::address::{Address, is_quic, is_relayed, peer_id, vessel_id};
use super::audience::Audience;
use super::behaviour::{BehaviourEvent, InsideEvent, Swarm, topic};
use super::codec::Frame;
use super::connections::Connections;
use super::dial::{Dials, explain};
use super::relays::Relays;
use crate::wire::STRANGER_FRAME_BYTES_MAX;
use crate::{Command, DriverError, Event, Link, Receipt, is_loopback};

/// A wildcard listener reports its interfaces one by one. They are passed on together.
const INTERFACES_SETTLE: Duration = Duration::from_millis(100);
/// A wildcard listener reports nothing on a machine with no interface of its kind.
const LISTEN_TIME_MAX: Duration = Duration::from_secs(3);
/// How long a node that stops waits for its peers to hear of it.
const GOODBYE_MAX: Duration = Duration::from_millis(300);

pub(super) struct Pump {
    swarm: Swarm,
    listeners: HashSet<ListenerId>,
    /// Listeners that have yet to report an address.
    starting: HashSet<ListenerId>,
    /// When to report the listening addresses.
    announce: Option<Instant>,
    settle: Duration,
    dials: Dials,
    relays: Relays,
    is_hub: bool,
    connections: Connections,
    receipts: u64,
    requests: HashMap<Receipt, ResponseChannel<Frame>>,
    news: HashMap<Receipt, (MessageId, PeerId, Audience)>,
}

impl Pump {
    pub(super) fn new(swarm: Swarm, listeners: HashSet<ListenerId>, driver: &Libp2p) -> Self {
        let wildcard = driver.listen.iter().filter_map(Address::ip).any(|ip| ip.is_unspecified());
        let wait = if listeners.is_empty() { Duration::ZERO } else { LISTEN_TIME_MAX };
        Self {
            swarm,
            starting: listeners.clone(),
            listeners,
            announce: Some(Instant::now() + wait),
            settle: if wildcard { INTERFACES_SETTLE } else { Duration::ZERO },
            dials: Dials::default(),
            relays: Relays::default(),
            is_hub: driver.is_hub,
            connections: Connections::default(),
            receipts: 0,
            requests: HashMap::new(),
            news: HashMap::new(),
        }
    }

    pub(super) async fn run(mut self, mut link: Link) -> Result<(), DriverError> {
        loop {
            let deadlines = [self.connections.next_deadline(), self.announce, self.relays.retry_at];
            let deadline = deadlines.into_iter().flatten().min();
            let events = tokio::select! {
                biased;
                command = link.commands.recv() => {
                    let Some(command) = command else { break };
                    self.obey(command);
                    Vec::new()
                }
                Some(ready) = self.dials.waiting.next() => Vec::from_iter(self.dials.proceed(&mut self.swarm, ready)),
                event = self.swarm.select_next_some() => self.translate(event)?,
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => Vec::new(),
            };
            for connection in self.connections.take_overdue() {
                self.swarm.close_connection(connection);
            }
            self.relays.tend(&mut self.swarm);
            let listening =
                self.announce.take_if(|at| *at <= Instant::now()).map(|_| self.listening());
            for event in listening.into_iter().chain(events) {
                // If nobody listens any more, the commands end next.
                _ = link.events.send(event).await;
            }
        }
        self.say_goodbye().await;
        Ok(())
    }

    async fn say_goodbye(mut self) {
        for peer in Vec::from_iter(self.swarm.connected_peers().copied()) {
            _ = self.swarm.disconnect_peer_id(peer);
        }
        let closed = async {
            while self.swarm.network_info().num_peers() > 0 {
                self.swarm.select_next_some().await;
            }
        };
        _ = timeout(GOODBYE_MAX, closed).await;
    }

    /// QUIC before TCP, and loopback last. A link-local address is no use without its interface.
    fn listening(&self) -> Event {
        let link_local = |address: &Multiaddr| match address.iter().next() {
            Some(Protocol::Ip6(ip)) => ip.is_unicast_link_local(),
            _ => false,
        };
        let usable = self.swarm.listeners().filter(|it| !link_local(it) && !is_relayed(it));
        let ranks = usable.map(|it| (is_loopback(&it.to_string()), !is_quic(it), it.to_string()));
        Event::Listening(BTreeSet::from_iter(ranks).into_iter().map(|(_, _, it)| it).collect())
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Members(members) => {
                let gate = &mut self.swarm.behaviour_mut().inside;
                gate.members = members.into_iter().filter_map(peer_id).collect();
                self.connections.admit(|peer| gate.members.contains(peer));
            }
            Command::Relays(hubs) => {
                self.relays.hubs = hubs.into_iter().filter_map(peer_id).collect()
            }
            Command::Dial(target, addresses) => self.dials.start(target, &addresses, &self.relays),
            Command::Disconnect(peer) => {
                _ = peer_id(peer).map(|peer| self.swarm.disconnect_peer_id(peer))
            }
            Command::Request(peer, frame) => {
                // request-response would dial by itself a peer that is not connected.
                let Some(peer) = peer_id(peer).filter(|peer| self.swarm.is_connected(peer)) else {
                    return;
                };
                let behaviour = self.swarm.behaviour_mut();
                if frame.len() <= STRANGER_FRAME_BYTES_MAX {
                    behaviour.door.send_request(&peer, Ok(frame));
                } else if behaviour.inside.open_to(peer) > 0 {
                    behaviour.inside.inner.bulk.send_request(&peer, Ok(frame));
                }
            }
            Command::Reply(receipt, frame) => {
                // The channel leads to its own stream, whichever behaviour is asked.
                if let Some(channel) = self.requests.remove(&receipt) {
                    _ = self.swarm.behaviour_mut().door.send_response(channel, Ok(frame));
                }
            }
            Command::Broadcast(frame) => {
                let message = Audience::append(
                    &frame,
                    self.subscribers().chain([self.swarm.local_peer_id()]),
                );
                if let Err(error) = self.gossip().publish(topic(), message) {
                    tracing::debug!(%error, "a broadcast reached nobody");
                }
            }
            Command::Verdict(receipt, forward) => {
                let Some((message, from, audience)) = self.news.remove(&receipt) else { return };
                let forward = forward && self.subscribers().any(|peer| !audience.has(peer));
                let verdict =
                    if forward { MessageAcceptance::Accept } else { MessageAcceptance::Ignore };
                self.gossip().report_message_validation_result(&message, &from, verdict);
            }
        }
    }

    fn gossip(&mut self) -> &mut gossipsub::Behaviour {
        &mut self.swarm.behaviour_mut().inside.inner.gossip
    }

    /// The peers that get what it publishes.
    fn subscribers(&self) -> impl Iterator<Item = &PeerId> {
        let all = self.swarm.behaviour().inside.inner.gossip.all_peers();
        all.filter(|(_, topics)| !topics.is_empty()).map(|(peer, _)| peer)
    }

    fn receipt(&mut self) -> Receipt {
        self.receipts += 1;
        Receipt(self.receipts)
    }

    fn translate(&mut self, event: SwarmEvent<BehaviourEvent>) -> Result<Vec<Event>, DriverError> {
        let event = match event {
            SwarmEvent::NewListenAddr { listener_id, address }
            | SwarmEvent::ExpiredListenAddr { listener_id, address }
                if self.listeners.contains(&listener_id) =>
            {
                // A relay with no address of its own grants no reservation. Vessels never dial it.
                if self.is_hub {
                    self.swarm.add_external_address(address);
                }
                self.starting.remove(&listener_id);
                if self.starting.is_empty() || self.announce.is_none() {
                    self.announce = Some(Instant::now() + self.settle);
                }
                None
            }
            SwarmEvent::ListenerClosed { listener_id, reason, .. }
                if self.listeners.contains(&listener_id) =>
            {
                return Err(DriverError(format!("a listener closed: {reason:?}")));
            }
            SwarmEvent::ListenerClosed { listener_id, reason, .. } => {
                tracing::debug!(?reason, "a circuit listener closed");
                self.relays.listener_closed(listener_id);
                None
            }
            SwarmEvent::Behaviour(BehaviourEvent::Inside(InsideEvent::HolePunching(event))) => {
                tracing::info!(peer_id = %event.remote_peer_id, direct = event.result.is_ok(), "tried to punch a hole");
                None
            }
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, endpoint, .. } => {
                tracing::debug!(%peer_id, address = %endpoint.get_remote_address(), "connection opened");
                if let Some(peer) = vessel_id(peer_id) {
                    let member = self.swarm.behaviour().inside.is_open(connection_id);
                    let (me, relayed) = (*self.swarm.local_peer_id(), endpoint.is_relayed());
                    self.connections.opened(connection_id, peer_id, me, member, relayed);
                    if member && !relayed && endpoint.is_dialer() {
                        self.relays.opened(connection_id, peer_id, endpoint.get_remote_address());
                    }
                    let members = &self.swarm.behaviour().inside.members;
                    self.connections.admit(|peer| members.contains(peer));
                    Some(Event::Connected { peer, dialed: self.dials.established(connection_id) })
                } else {
                    self.swarm.close_connection(connection_id);
                    self.dials.failed(connection_id, "it is not a Creatura node".to_owned())
                }
            }
            SwarmEvent::ConnectionClosed {
                peer_id, connection_id, num_established, cause, ..
            } => {
                tracing::debug!(%peer_id, ?cause, "connection closed");
                self.connections.closed(connection_id, peer_id);
                self.relays.closed(connection_id);
                vessel_id(peer_id).map(|peer| match num_established {
                    0 => Event::Disconnected(peer),
                    _ => Event::Connected { peer, dialed: None },
                })
            }
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                self.dials.failed(connection_id, explain(&error))
            }
            SwarmEvent::Behaviour(
                BehaviourEvent::Door(event) | BehaviourEvent::Inside(InsideEvent::Bulk(event)),
            ) => self.message(event),
            SwarmEvent::Behaviour(BehaviourEvent::Inside(InsideEvent::Gossip(
                gossipsub::Event::Message { propagation_source: from, message_id, mut message },
            ))) => vessel_id(from).map(|peer| {
                let receipt = self.receipt();
                self.news
                    .insert(receipt, (message_id, from, Audience::split_off(&mut message.data)));
                Event::News(peer, message.data.into(), receipt)
            }),
            SwarmEvent::Behaviour(BehaviourEvent::Lan(mdns::Event::Discovered(found))) => {
                let event = |(peer, address): (PeerId, Multiaddr)| {
                    Some(Event::Discovered(vessel_id(peer)?, address.to_string()))
                };
                return Ok(found.into_iter().filter_map(event).collect());
            }
            _ => None,
        };
        Ok(Vec::from_iter(event))
    }

    fn message(&mut self, event: request_response::Event<Frame, Frame>) -> Option<Event> {
        let request_response::Event::Message { peer, message, .. } = event else { return None };
        let peer = vessel_id(peer)?;
        Some(match message {
            Message::Request { request: Ok(frame), channel, .. } => {
                let receipt = self.receipt();
                self.requests.insert(receipt, channel);
                Event::Request(peer, frame, receipt)
            }
            Message::Response { response: Ok(frame), .. } => Event::Answer(peer, frame),
            Message::Request { request: Err(flaw), .. }
            | Message::Response { response: Err(flaw), .. } => Event::BadFrame(peer, flaw),
        })
    }
}

//! Turns one `Dial` command into libp2p dials, and their outcomes into one event.

use std::collections::HashMap;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use futures::stream::FuturesUnordered;
use libp2p::swarm::dial_opts::{DialOpts, PeerCondition};
use libp2p::swarm::{ConnectionId, DialError};
use libp2p::{Multiaddr, PeerId, TransportError};
use tokio::time::sleep;

use super::address::{Address, is_quic, peer_id, vessel_id};
use super::behaviour::Swarm;
use super::relays::Relays;
use crate::{Event, Target};

/// QUIC's head start where the peer's key is not known, so that libp2p can't rank the addresses.
const TCP_DELAY: Duration = Duration::from_millis(250);

struct Attempt {
    target: Target,
    peer: Option<PeerId>,
    /// Ways through hubs. `None` if the target is a hub itself.
    circuits: Option<Vec<Multiaddr>>,
    /// Look-ups, delays and dials that have yet to end.
    pending: usize,
    cause: String,
}

pub(super) enum Ready {
    Resolved(u64, Vec<std::io::Result<Vec<Multiaddr>>>),
    Delayed(u64, Multiaddr),
}

#[derive(Default)]
pub(super) struct Dials {
    attempts: HashMap<u64, Attempt>,
    started: u64,
    connections: HashMap<ConnectionId, u64>,
    pub(super) waiting: FuturesUnordered<BoxFuture<'static, Ready>>,
}

impl Dials {
    pub(super) fn start(&mut self, target: Target, addresses: &[String], relays: &Relays) {
        let addresses: Vec<Address> = addresses.iter().filter_map(|it| it.parse().ok()).collect();
        let peer = match &target {
            Target::Vessel(vessel) => peer_id(*vessel),
            _ => addresses.first().and_then(|address| address.peer),
        };
        self.started += 1;
        let id = self.started;
        let cause = "it has no usable address".to_owned();
        let circuits = match (&target, peer) {
            (_, Some(peer)) if relays.hubs.contains(&peer) => None,
            (Target::Vessel(_), _) => Some(relays.circuits().into_values().collect()),
            _ => Some(Vec::new()),
        };
        self.attempts.insert(id, Attempt { target, peer, circuits, pending: 1, cause });
        let resolve = async move { join_all(addresses.iter().map(Address::resolve)).await };
        self.waiting.push(resolve.map(move |found| Ready::Resolved(id, found)).boxed());
    }

    pub(super) fn proceed(&mut self, swarm: &mut Swarm, ready: Ready) -> Option<Event> {
        let (id, resolved) = match ready {
            Ready::Resolved(id, resolved) => (id, resolved),
            Ready::Delayed(id, address) => {
                // Reusing the listening port makes two nodes that dial at once collide.
                let opts = DialOpts::unknown_peer_id().address(address).allocate_new_port();
                self.dial(swarm, id, opts.build());
                return self.settle(id, None);
            }
        };
        let cause = resolved.iter().find_map(|it| Some(it.as_ref().err()?.to_string()));
        let mut addresses: Vec<Multiaddr> = resolved.into_iter().flatten().flatten().collect();
        let attempt = self.attempts.get_mut(&id)?;
        addresses.extend(attempt.circuits.iter().flatten().cloned());
        match attempt.peer {
            Some(peer) if swarm.is_connected(&peer) => {
                let dialed = Some(self.attempts.remove(&id)?.target);
                return Some(Event::Connected { peer: vessel_id(peer)?, dialed });
            }
            Some(peer) if !addresses.is_empty() => {
                let opts =
                    DialOpts::peer_id(peer).condition(PeerCondition::Always).addresses(addresses);
                // A hub must see the listening port, for that is where holes are punched.
                let opts = if attempt.circuits.is_some() { opts.allocate_new_port() } else { opts };
                self.dial(swarm, id, opts.build());
            }
            _ => {
                let has_quic = addresses.iter().any(is_quic);
                attempt.pending += addresses.len();
                for address in addresses {
                    let delay =
                        if has_quic && !is_quic(&address) { TCP_DELAY } else { Duration::ZERO };
                    let delayed = sleep(delay).map(move |()| Ready::Delayed(id, address));
                    self.waiting.push(delayed.boxed());
                }
            }
        }
        self.settle(id, cause)
    }

    fn dial(&mut self, swarm: &mut Swarm, id: u64, opts: DialOpts) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        let connection = opts.connection_id();
        match swarm.dial(opts) {
            Ok(()) => {
                attempt.pending += 1;
                self.connections.insert(connection, id);
            }
            Err(error) => attempt.cause = explain(&error),
        }
    }

    /// The target that this connection reached, unless an earlier one got there first.
    pub(super) fn established(&mut self, connection: ConnectionId) -> Option<Target> {
        Some(self.attempts.remove(&self.connections.remove(&connection)?)?.target)
    }

    pub(super) fn failed(&mut self, connection: ConnectionId, cause: String) -> Option<Event> {
        let id = self.connections.remove(&connection)?;
        self.settle(id, Some(cause))
    }

    /// Ends one pending part of an attempt, which fails when none is left.
    fn settle(&mut self, id: u64, cause: Option<String>) -> Option<Event> {
        let attempt = self.attempts.get_mut(&id)?;
        attempt.pending -= 1;
        if let Some(cause) = cause {
            attempt.cause = cause;
        }
        if attempt.pending > 0 {
            return None;
        }
        self.attempts.remove(&id).map(|attempt| Event::DialFailed(attempt.target, attempt.cause))
    }
}

/// libp2p nests its errors many deep. The words that help are in the innermost.
pub(super) fn explain(error: &DialError) -> String {
    match error {
        DialError::WrongPeerId { address, .. } => format!("another node answers at {address}"),
        DialError::LocalPeerId { .. } => "that is this node's own address".to_owned(),
        DialError::Transport(errors) => {
            let cause = |(address, error): &(Multiaddr, TransportError<std::io::Error>)| {
                let outer: &dyn std::error::Error = error;
                let inner = std::iter::successors(Some(outer), |error| error.source()).last();
                let address = Multiaddr::from_iter(address.iter().filter(|it| it.tag() != "p2p"));
                format!("{address}: {}", inner.unwrap_or(outer))
            };
            errors.iter().take(4).map(cause).collect::<Vec<_>>().join("; ")
        }
        other => other.to_string(),
    }
}

//! The swarm: its transports, its protocols and their limits.

use std::time::Duration;

use creatura_ledger::Digest;
use libp2p::core::muxing::StreamMuxerBox;
use libp2p::core::upgrade::Version;
use libp2p::identity::Keypair;
use libp2p::request_response::{self, ProtocolSupport};
use libp2p::swarm::NetworkBehaviour;
use libp2p::swarm::behaviour::toggle::Toggle;
use libp2p::{
    PeerId, StreamProtocol, Transport, connection_limits, dcutr, gossipsub, identify, mdns, noise,
    quic, relay, tcp, yamux,
};

use super::codec::Frames;
use super::gate::Gate;
use crate::DriverError;
use crate::wire::{FRAME_BYTES_MAX, NEWS_BYTES_MAX, STRANGER_FRAME_BYTES_MAX};

const CONNECTIONS_MAX: u32 = 512;
const CONNECTIONS_PER_PEER_MAX: u32 = 8;
const CIRCUITS_MAX: usize = 2048;
const CIRCUITS_PER_PEER_MAX: usize = 128;
const CIRCUIT_TIME_MAX: Duration = Duration::from_secs(24 * 60 * 60);
const HANDSHAKES_MAX: u32 = 128;
/// Requests in flight on one connection, for each of the two sizes.
const STREAMS_MAX: usize = 16;
const HANDSHAKE_TIME_MAX: Duration = Duration::from_secs(5);
const REQUEST_TIME_MAX: Duration = Duration::from_secs(20);
/// Broadcasts that wait for one slow peer. Later ones are dropped, and a round brings them.
const NEWS_QUEUED_MAX: usize = 512;

pub(super) type Swarm = libp2p::Swarm<Behaviour>;
type Requests = request_response::Behaviour<Frames>;

/// The fleet needs no topic of its own: only its members get gossipsub at all.
pub(super) fn topic() -> gossipsub::IdentTopic {
    gossipsub::IdentTopic::new("creatura/1")
}

/// Those that may deny a connection come first, so that the others never count it.
#[derive(NetworkBehaviour)]
pub(super) struct Behaviour {
    limits: connection_limits::Behaviour,
    /// Small requests, from anyone.
    pub(super) door: Requests,
    pub(super) inside: Gate<Inside>,
    lan: Toggle<mdns::tokio::Behaviour>,
}

/// What only members get.
#[derive(NetworkBehaviour)]
pub(super) struct Inside {
    pub(super) gossip: gossipsub::Behaviour,
    /// Large requests.
    pub(super) bulk: Requests,
    /// A hub's side of circuits.
    relay: Toggle<relay::Behaviour>,
    /// A vessel's side.
    circuits: relay::client::Behaviour,
    /// Tells a node the address that others see, which hole punching needs.
    identify: identify::Behaviour,
    hole_punching: dcutr::Behaviour,
}

fn requests(protocol: &'static str, request_bytes_max: usize) -> Requests {
    let protocols = [(StreamProtocol::new(protocol), ProtocolSupport::Full)];
    let config = request_response::Config::default()
        .with_request_timeout(REQUEST_TIME_MAX)
        .with_max_concurrent_streams(STREAMS_MAX);
    Requests::with_codec(Frames { request_bytes_max }, protocols, config)
}

/// Messages are unsigned, since entries prove themselves, and wait for the ledger's verdict.
fn gossip() -> gossipsub::Behaviour {
    let config = gossipsub::ConfigBuilder::default()
        .validation_mode(gossipsub::ValidationMode::Anonymous)
        .validate_messages()
        .message_id_fn(|message| Digest::of("creatura news", &[&message.data]).0[..16].into())
        .max_transmit_size(NEWS_BYTES_MAX + 1024)
        .connection_handler_queue_len(NEWS_QUEUED_MAX)
        // Past this size each receiver tells about five peers not to send it. Where all nodes meet,
        // none would have, and for one entry that adds a third to the bytes.
        .idontwant_message_size_threshold(8 << 10)
        .heartbeat_initial_delay(Duration::from_secs(1))
        .build()
        .expect("these settings are fixed and consistent");
    let mut gossip = gossipsub::Behaviour::new(gossipsub::MessageAuthenticity::Anonymous, config)
        .expect("anonymous messages match anonymous validation");
    gossip.subscribe(&topic()).expect("the default filter allows one topic");
    gossip
}

/// Only members get this far, so circuits are limited in number but hardly in time or size.
fn relay(me: PeerId) -> relay::Behaviour {
    let config = relay::Config {
        max_reservations: CONNECTIONS_MAX as usize,
        max_circuits: CIRCUITS_MAX,
        max_circuits_per_peer: CIRCUITS_PER_PEER_MAX,
        max_circuit_duration: CIRCUIT_TIME_MAX,
        max_circuit_bytes: u64::MAX,
        reservation_rate_limiters: Vec::new(),
        circuit_src_rate_limiters: Vec::new(),
        ..relay::Config::default()
    };
    relay::Behaviour::new(me, config)
}

pub(super) fn swarm(key: &Keypair, lan: bool, is_hub: bool) -> Result<Swarm, DriverError> {
    let me = key.public().to_peer_id();
    let noise = noise::Config::new(key).map_err(|error| DriverError(error.to_string()))?;
    let (relayed, circuits) = relay::client::new(me);
    let tcp = relayed
        .or_transport(tcp::tokio::Transport::new(tcp::Config::default().nodelay(true)))
        .upgrade(Version::V1Lazy)
        .authenticate(noise)
        .multiplex(yamux::Config::default())
        .timeout(HANDSHAKE_TIME_MAX)
        .map(|(peer, muxer), _| (peer, StreamMuxerBox::new(muxer)));
    let mut quic = quic::Config::new(key);
    quic.handshake_timeout = HANDSHAKE_TIME_MAX;
    // One lost keep-alive must not end a connection.
    quic.keep_alive_interval = Duration::from_secs(3);
    // What a peer may send ahead of being read.
    quic.max_stream_data = FRAME_BYTES_MAX as u32;
    quic.max_connection_data = 2 * FRAME_BYTES_MAX as u32;
    let quic = quic::tokio::Transport::new(quic)
        .map(|(peer, muxer), _| (peer, StreamMuxerBox::new(muxer)));
    // This way round, since QUIC would take a circuit through a QUIC address for its own.
    let transport = tcp.or_transport(quic).map(|either, _| either.into_inner()).boxed();

    let limits = connection_limits::ConnectionLimits::default()
        .with_max_established(Some(CONNECTIONS_MAX))
        .with_max_established_per_peer(Some(CONNECTIONS_PER_PEER_MAX))
        .with_max_pending_incoming(Some(HANDSHAKES_MAX));
    // A machine that was missed, or has moved, is looked for again after this long.
    let asking = mdns::Config { query_interval: Duration::from_secs(30), ..Default::default() };
    let lan =
        lan.then(|| mdns::tokio::Behaviour::new(asking, me)).transpose().map_err(|error| {
            DriverError(format!("can't search the local network ({error}); start without --lan"))
        })?;
    // Dials go only where the protocol says, so no address that a peer reports is remembered.
    let identify = identify::Config::new("creatura/1".to_owned(), key.public())
        .with_cache_size(0)
        .with_hide_listen_addrs(true);
    let inside = Inside {
        gossip: gossip(),
        bulk: requests("/creatura/bulk/1", FRAME_BYTES_MAX),
        relay: is_hub.then(|| relay(me)).into(),
        circuits,
        identify: identify::Behaviour::new(identify),
        hole_punching: dcutr::Behaviour::new(me),
    };
    let behaviour = Behaviour {
        limits: connection_limits::Behaviour::new(limits),
        door: requests("/creatura/door/1", STRANGER_FRAME_BYTES_MAX),
        inside: Gate::new(inside, |inside, event| inside.gossip.on_swarm_event(event)),
        lan: lan.into(),
    };
    let config = libp2p::swarm::Config::with_tokio_executor()
        // The driver closes strangers' connections, and the protocol those that fall silent.
        .with_idle_connection_timeout(Duration::from_secs(60 * 60))
        // Otherwise each request waits a round trip for its stream's protocol to be agreed.
        .with_substream_upgrade_protocol_override(Version::V1Lazy)
        // QUIC gets a head start over TCP.
        .with_smart_dial();
    Ok(Swarm::new(transport, behaviour, me, config))
}

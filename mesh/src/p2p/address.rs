//! Addresses as users type them, and the identity that libp2p gives a vessel.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use creatura_ledger::VesselId;
use libp2p::identity::{PublicKey, ed25519};
use libp2p::multiaddr::Protocol;
use libp2p::{Multiaddr, PeerId};

/// The port of an address that names none, unless it is to listen on loopback.
pub(super) const PORT_DEFAULT: u16 = 7557;

/// The text is not an address.
#[derive(Debug, thiserror::Error)]
#[error(
    "expected IP, IP:PORT, HOST:PORT, or a multiaddr such as /ip4/192.0.2.1/udp/7557/quic-v1 or \
     /ip4/192.0.2.1/tcp/7557"
)]
pub struct BadAddress;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Host {
    Ip(IpAddr),
    Name(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wire {
    Quic,
    Tcp,
}

/// Somewhere to listen or to dial: a multiaddr for one transport, or `IP`, `IP:PORT` or
/// `HOST:PORT` for both QUIC and TCP.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    text: String,
    pub(super) host: Host,
    pub(super) port: Option<u16>,
    pub(super) wires: &'static [Wire],
    pub(super) peer: Option<PeerId>,
}

impl Address {
    /// The IP address, unless it names its host.
    pub fn ip(&self) -> Option<IpAddr> {
        if let Host::Ip(ip) = self.host { Some(ip) } else { None }
    }

    /// The node whose peer id it ends with.
    pub fn node(&self) -> Option<VesselId> {
        vessel_id(self.peer?)
    }

    /// Its multiaddrs, without looking anything up.
    pub fn multiaddrs(&self) -> Vec<String> {
        let port = self.port.unwrap_or(PORT_DEFAULT);
        let host = match &self.host {
            Host::Ip(ip) => Multiaddr::from(*ip),
            Host::Name(name) => Multiaddr::from(Protocol::Dns(name.into())),
        };
        self.wires.iter().map(|wire| wire.on(host.clone(), port).to_string()).collect()
    }

    fn from_multiaddr(text: &str) -> Option<Self> {
        let mut multiaddr: Multiaddr = text.parse().ok()?;
        let peer = match multiaddr.iter().last()? {
            Protocol::P2p(peer) => multiaddr.pop().map(|_| peer),
            _ => None,
        };
        let parts = Vec::from_iter(&multiaddr);
        let host = match parts.first()? {
            Protocol::Ip4(ip) => Host::Ip((*ip).into()),
            Protocol::Ip6(ip) => Host::Ip((*ip).into()),
            Protocol::Dns(name) | Protocol::Dns4(name) | Protocol::Dns6(name) => {
                Host::Name(name.to_string())
            }
            _ => return None,
        };
        let (port, wires): (_, &[Wire]) = match parts[1..] {
            [Protocol::Udp(port), Protocol::QuicV1] => (port, &[Wire::Quic]),
            [Protocol::Tcp(port)] => (port, &[Wire::Tcp]),
            _ => return None,
        };
        Some(Self { text: text.to_owned(), host, port: Some(port), wires, peer })
    }

    fn from_host_and_port(text: &str) -> Option<Self> {
        let (host, port) = if let Ok(socket) = text.parse::<SocketAddr>() {
            (Host::Ip(socket.ip()), Some(socket.port()))
        } else if let Ok(ip) = text.trim_matches(['[', ']']).parse() {
            (Host::Ip(ip), None)
        } else {
            let (name, port) = text.split_once(':')?;
            let plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
            let named = name.contains(char::is_alphabetic) && name.chars().all(plain);
            (named.then(|| Host::Name(name.to_owned()))?, Some(port.parse().ok()?))
        };
        let wires = &[Wire::Quic, Wire::Tcp];
        Some(Self { text: text.to_owned(), host, port, wires, peer: None })
    }

    /// Its multiaddrs, once the system has looked up its host.
    pub(super) async fn resolve(&self) -> std::io::Result<Vec<Multiaddr>> {
        let port = self.port.unwrap_or(PORT_DEFAULT);
        let sockets = match &self.host {
            Host::Ip(ip) => vec![SocketAddr::new(*ip, port)],
            Host::Name(name) => tokio::net::lookup_host((name.as_str(), port)).await?.collect(),
        };
        let everywhere = |wire: Wire| sockets.iter().map(move |socket| wire.at(*socket));
        Ok(self.wires.iter().copied().flat_map(everywhere).collect())
    }
}

impl Wire {
    pub(super) fn at(self, socket: SocketAddr) -> Multiaddr {
        self.on(socket.ip().into(), socket.port())
    }

    fn on(self, host: Multiaddr, port: u16) -> Multiaddr {
        match self {
            Self::Quic => host.with(Protocol::Udp(port)).with(Protocol::QuicV1),
            Self::Tcp => host.with(Protocol::Tcp(port)),
        }
    }
}

impl FromStr for Address {
    type Err = BadAddress;
    fn from_str(text: &str) -> Result<Self, BadAddress> {
        let text = text.trim();
        Self::from_multiaddr(text).or_else(|| Self::from_host_and_port(text)).ok_or(BadAddress)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// `address` with the vessel's peer id at its end, so that only that vessel is accepted there.
pub fn pinned(address: &str, vessel: VesselId) -> String {
    peer_id(vessel).map_or_else(|| address.to_owned(), |peer| format!("{address}/p2p/{peer}"))
}

pub(super) fn peer_id(vessel: VesselId) -> Option<PeerId> {
    Some(PublicKey::from(ed25519::PublicKey::try_from_bytes(&vessel.0).ok()?).to_peer_id())
}

/// An Ed25519 peer id holds the key itself, not a hash of it.
pub(super) fn vessel_id(peer: PeerId) -> Option<VesselId> {
    let key = PublicKey::try_decode_protobuf(peer.as_ref().digest()).ok()?;
    Some(VesselId(key.try_into_ed25519().ok()?.to_bytes()))
}

pub(super) fn is_quic(address: &Multiaddr) -> bool {
    address.iter().any(|part| part == Protocol::QuicV1)
}

pub(super) fn is_relayed(address: &Multiaddr) -> bool {
    address.iter().any(|part| part == Protocol::P2pCircuit)
}

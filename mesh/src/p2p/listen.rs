//! Binding the addresses to listen on.

use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};

use libp2p::TransportError;
use libp2p::core::transport::ListenerId;

use super::address::{Address, PORT_DEFAULT, Wire};
use super::behaviour::Swarm;
use crate::DriverError;

/// A port that is free for TCP may be taken for UDP.
const FREE_PORT_TRIES: usize = 16;

/// Listens on `address`, on one port for both transports. Where it leaves the port open, `last`
/// is tried first, so that the fleet still finds a node that restarts. Returns the port if so.
pub(super) fn listen(
    swarm: &mut Swarm,
    address: &Address,
    last: Option<u16>,
) -> Result<(Vec<ListenerId>, Option<u16>), DriverError> {
    let failed = |cause: &dyn std::fmt::Display, remedy: &str| {
        DriverError(format!("can't listen on {address} ({cause}); {remedy}"))
    };
    let ip = address.ip().ok_or_else(|| failed(&"it is a name", "give --listen an IP address"))?;
    let fixed = address.port.filter(|port| *port != 0);
    let usual = (address.port.is_none() && !ip.is_loopback()).then_some(PORT_DEFAULT);
    let ports: Vec<u16> = match fixed {
        Some(port) => vec![port],
        None => last.into_iter().chain(usual).chain([0; FREE_PORT_TRIES]).collect(),
    };
    let mut error = io::Error::from(io::ErrorKind::AddrInUse);
    for port in ports {
        match bind(swarm, SocketAddr::new(ip, port), address.wires) {
            Ok((listeners, port)) => return Ok((listeners, fixed.is_none().then_some(port))),
            Err(latest) => error = latest,
        }
    }
    if error.kind() == io::ErrorKind::AddrNotAvailable {
        return Err(failed(&error, "give --listen one of this machine's addresses, or 0.0.0.0"));
    }
    Err(failed(&error, "give --listen another port, or port 0 for any free one"))
}

/// The listeners on one address, and their port.
type Bound = (Vec<ListenerId>, u16);

fn bind(swarm: &mut Swarm, mut socket: SocketAddr, wires: &[Wire]) -> io::Result<Bound> {
    // libp2p sets SO_REUSEPORT, and would share a TCP port with another node without a word.
    for wire in wires.iter().rev() {
        socket = match wire {
            Wire::Tcp => TcpListener::bind(socket)?.local_addr()?,
            Wire::Quic => UdpSocket::bind(socket)?.local_addr()?,
        };
    }
    let mut listeners = Vec::new();
    for wire in wires {
        match swarm.listen_on(wire.at(socket)) {
            Ok(listener) => listeners.push(listener),
            Err(error) => {
                listeners.into_iter().for_each(|listener| _ = swarm.remove_listener(listener));
                return Err(match error {
                    TransportError::Other(error) => error,
                    TransportError::MultiaddrNotSupported(_) => io::ErrorKind::Unsupported.into(),
                });
            }
        }
    }
    Ok((listeners, socket.port()))
}

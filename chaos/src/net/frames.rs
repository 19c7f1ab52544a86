//! The bare link: each frame is one datagram, however large, and nothing is sent again.
//!
//! A datagram names its sender, which stands in for a transport's proof of the key. A peer is up
//! from its first datagram until either side hangs up.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;

use creatura_ledger::{Blob, VesselId, codec};
use serde::{Deserialize, Serialize};

use super::socket::Socket;
use super::{Carrier, Heard};
use crate::wire::Kind;

#[derive(Serialize, Deserialize)]
enum Datagram {
    Call,
    PickUp,
    HangUp,
    Frame(Kind, Blob),
}

pub(super) struct Frames {
    socket: Socket,
    me: VesselId,
    peers: BTreeMap<VesselId, SocketAddr>,
    /// The frame that brought a peer up, which is reported after that.
    first: Option<Heard>,
}

impl Frames {
    pub(super) fn new(socket: Socket, me: VesselId) -> Self {
        Self { socket, me, peers: BTreeMap::new(), first: None }
    }

    fn post(&self, to: SocketAddr, datagram: Datagram) {
        self.socket.sender.send(to, codec::encode(&(self.me, datagram)).into());
    }
}

impl Carrier for Frames {
    fn call(&mut self, address: SocketAddr) {
        self.post(address, Datagram::Call);
    }

    fn send(&mut self, peer: VesselId, kind: Kind, frame: Blob) {
        if let Some(address) = self.peers.get(&peer) {
            self.post(*address, Datagram::Frame(kind, frame));
        }
    }

    fn hang_up(&mut self, peer: VesselId) {
        self.first.take_if(|heard| matches!(heard, Heard::Frame(from, ..) if *from == peer));
        if let Some(address) = self.peers.remove(&peer) {
            self.post(address, Datagram::HangUp);
        }
    }

    async fn next(&mut self) -> io::Result<Heard> {
        loop {
            if let Some(heard) = self.first.take() {
                return Ok(heard);
            }
            let (from, packet) = self.socket.receive().await?;
            let (peer, datagram) = codec::decode(&packet).ok_or(io::ErrorKind::InvalidData)?;
            match datagram {
                Datagram::HangUp if self.peers.remove(&peer).is_some() => {
                    return Ok(Heard::Down(peer));
                }
                Datagram::HangUp => continue,
                Datagram::Call => self.post(from, Datagram::PickUp),
                Datagram::PickUp => {}
                Datagram::Frame(kind, frame) => self.first = Some(Heard::Frame(peer, kind, frame)),
            }
            if self.peers.insert(peer, from).is_none() {
                return Ok(Heard::Up(peer, from));
            }
        }
    }
}

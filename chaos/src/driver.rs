//! The turmoil driver: each frame is one UDP datagram, which may be lost.
//!
//! A datagram names its sender, which stands in for a transport's proof of the key. A peer is
//! connected from its first datagram until either side hangs up.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use creatura_ledger::{Blob, VesselId, codec};
use creatura_mesh::{Command, Driver, DriverError, Event, FRAME_BYTES_MAX, Link, Receipt, Target};
use futures::FutureExt;
use futures::future::BoxFuture;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};
use turmoil::net::UdpSocket;

use crate::network::Network;

const PORT: u16 = 7557;
/// A dial calls this often, this many times, as a handshake would retransmit.
const CALL_INTERVAL: Duration = Duration::from_millis(200);
const CALLS_MAX: u32 = 25;
/// Neighbours to which a broadcast is passed on.
const FORWARDS_MAX: usize = 4;

#[derive(Serialize, Deserialize)]
enum Datagram {
    Call,
    PickUp,
    HangUp,
    Request(Blob),
    Answer(Blob),
    News(Blob),
}

/// The driver of one vessel on the turmoil host named `host`.
#[derive(Clone)]
pub(crate) struct Udp {
    pub(crate) vessel: VesselId,
    pub(crate) host: String,
    pub(crate) network: Network,
}

impl Driver for Udp {
    fn run(&self, link: Link) -> BoxFuture<'static, Result<(), DriverError>> {
        serve(self.clone(), link)
            .map(|ran| ran.map_err(|error| DriverError(error.to_string())))
            .boxed()
    }
}

struct Dial {
    addresses: Vec<SocketAddr>,
    calls: u32,
    next: Instant,
}

struct Endpoint {
    driver: Udp,
    socket: UdpSocket,
    members: BTreeSet<VesselId>,
    peers: BTreeMap<VesselId, SocketAddr>,
    dials: BTreeMap<Target, Dial>,
    receipts: u64,
    /// Who sent each frame that awaits a reply or a verdict, and the frame.
    awaiting: BTreeMap<Receipt, (VesselId, Blob)>,
    events: Vec<Event>,
}

async fn serve(driver: Udp, mut link: Link) -> std::io::Result<()> {
    let address = SocketAddr::new(turmoil::lookup(driver.host.as_str()), PORT);
    let mut it = Endpoint {
        driver,
        socket: UdpSocket::bind((Ipv4Addr::UNSPECIFIED, PORT)).await?,
        members: BTreeSet::new(),
        peers: BTreeMap::new(),
        dials: BTreeMap::new(),
        receipts: 0,
        awaiting: BTreeMap::new(),
        events: vec![Event::Listening(vec![address.to_string()])],
    };
    let mut buffer = vec![0; FRAME_BYTES_MAX + 64];
    loop {
        for event in std::mem::take(&mut it.events) {
            _ = link.events.send(event).await;
        }
        let call = it.dials.values().map(|dial| dial.next).min();
        tokio::select! {
            biased;
            command = link.commands.recv() => match command {
                Some(command) => it.obey(command),
                None => break,
            },
            () = sleep_until(call.unwrap_or_else(Instant::now)), if call.is_some() => it.call(),
            received = it.socket.recv_from(&mut buffer) => {
                let (length, from) = received?;
                it.receive(&buffer[..length], from);
            }
        }
    }
    it.peers.values().for_each(|peer| it.send(*peer, Datagram::HangUp));
    Ok(())
}

impl Endpoint {
    fn send(&self, to: SocketAddr, datagram: Datagram) {
        let is_broadcast = matches!(datagram, Datagram::News(_));
        let bytes = codec::encode(&(self.driver.vessel, datagram));
        if self.driver.network.carries(to, &bytes, is_broadcast) {
            _ = self.socket.try_send_to(&bytes, to);
        }
    }

    fn send_to_peer(&self, peer: VesselId, datagram: Datagram) {
        if let Some(address) = self.peers.get(&peer) {
            self.send(*address, datagram);
        }
    }

    fn neighbours(&self) -> Vec<VesselId> {
        self.peers.keys().filter(|peer| self.members.contains(peer)).copied().collect()
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Members(members) => self.members = members.into_iter().collect(),
            Command::Dial(target, addresses) => {
                let addresses = addresses.iter().filter_map(|it| it.parse().ok()).collect();
                self.dials.insert(target, Dial { addresses, calls: 0, next: Instant::now() });
            }
            Command::Disconnect(peer) => {
                self.send_to_peer(peer, Datagram::HangUp);
                self.hang_up(peer);
            }
            Command::Request(peer, frame) => self.send_to_peer(peer, Datagram::Request(frame)),
            Command::Reply(receipt, frame) => {
                if let Some((peer, _)) = self.awaiting.remove(&receipt) {
                    self.send_to_peer(peer, Datagram::Answer(frame));
                }
            }
            Command::Broadcast(frame) => {
                for peer in self.neighbours() {
                    self.send_to_peer(peer, Datagram::News(frame.clone()));
                }
            }
            Command::Verdict(receipt, forward) => {
                let Some((from, frame)) = self.awaiting.remove(&receipt).filter(|_| forward) else {
                    return;
                };
                let mut others = self.neighbours();
                others.retain(|peer| *peer != from);
                others.shuffle(&mut self.driver.network.conditions().rng);
                for peer in others.into_iter().take(FORWARDS_MAX) {
                    self.send_to_peer(peer, Datagram::News(frame.clone()));
                }
            }
            Command::Relays(_) => {}
            other => unreachable!("the turmoil driver must learn {other:?}"),
        }
    }

    fn call(&mut self) {
        let now = Instant::now();
        for (target, mut dial) in
            Vec::from_iter(self.dials.extract_if(.., |_, dial| dial.next <= now))
        {
            if dial.calls == CALLS_MAX {
                self.events.push(Event::DialFailed(target, "no answer".to_owned()));
                continue;
            }
            dial.addresses.iter().for_each(|address| self.send(*address, Datagram::Call));
            (dial.calls, dial.next) = (dial.calls + 1, now + CALL_INTERVAL);
            self.dials.insert(target, dial);
        }
    }

    fn hang_up(&mut self, peer: VesselId) {
        self.events.extend(self.peers.remove(&peer).map(|_| Event::Disconnected(peer)));
    }

    fn receive(&mut self, bytes: &[u8], from: SocketAddr) {
        let Some((peer, datagram)) = codec::decode::<(VesselId, Datagram)>(bytes) else { return };
        if matches!(datagram, Datagram::HangUp) {
            return self.hang_up(peer);
        }
        let is_new = self.peers.insert(peer, from).is_none();
        let answers = |target: &Target, dial: &mut Dial| match target {
            Target::Vessel(vessel) => *vessel == peer,
            _ => dial.addresses.contains(&from),
        };
        let mut dialed: Vec<_> =
            self.dials.extract_if(.., answers).map(|(it, _)| Some(it)).collect();
        if is_new && dialed.is_empty() {
            dialed.push(None);
        }
        self.events.extend(dialed.into_iter().map(|dialed| Event::Connected { peer, dialed }));

        self.receipts += 1;
        let receipt = Receipt(self.receipts);
        match datagram {
            Datagram::Call => self.send(from, Datagram::PickUp),
            Datagram::Answer(frame) => self.events.push(Event::Answer(peer, frame)),
            Datagram::Request(frame) => {
                self.awaiting.insert(receipt, (peer, frame.clone()));
                self.events.push(Event::Request(peer, frame, receipt));
            }
            Datagram::News(frame) if self.members.contains(&peer) => {
                self.awaiting.insert(receipt, (peer, frame.clone()));
                self.events.push(Event::News(peer, frame, receipt));
            }
            Datagram::News(_) | Datagram::PickUp | Datagram::HangUp => {}
        }
    }
}

//! The turmoil driver: dials, requests and gossip, over either link.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use creatura_ledger::{Blob, VesselId};
use creatura_mesh::{Command, Driver, DriverError, Event, Link, Receipt, Target};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use rand::RngExt;
use rand::seq::SliceRandom;
use tokio::time::{Instant, sleep, sleep_until};

use super::frames::Frames;
use super::quic::Quic;
use super::socket::Socket;
use super::{Carrier, Heard};
use crate::fault::{Defect, Fault};
use crate::scenario::LinkKind;
use crate::wire::Kind;
use crate::world::{Trap, World};

/// A dial calls this often, this many times.
const CALL_INTERVAL: Duration = Duration::from_millis(200);
const CALLS_MAX: u32 = 25;
/// As in gossipsub, a broadcast goes to every neighbour, and each passes it on to this many.
const FORWARDS_MAX: usize = 6;
/// What [`Defect::EchoingDriver`] makes of one broadcast.
const ECHOES: usize = 200;

/// The driver of one machine.
#[derive(Clone)]
pub(crate) struct Simulated {
    pub(crate) world: World,
    pub(crate) me: usize,
}

impl Driver for Simulated {
    fn run(&self, link: Link) -> BoxFuture<'static, Result<(), DriverError>> {
        self.clone().serve(link).map_err(|error| DriverError(error.to_string())).boxed()
    }
}

impl Simulated {
    async fn serve(self, link: Link) -> io::Result<()> {
        let socket = Socket::bind(self.world.clone(), self.me).await?;
        let (kind, key) =
            self.world.with(|it| (it.plan.scenario.link, it.machines[self.me].key.clone()));
        let seed = self.world.lock().rng.random();
        match kind {
            LinkKind::Frames => Switch::new(self, Frames::new(socket, key.id())).serve(link).await,
            LinkKind::Quic => Switch::new(self, Quic::new(socket, &key, seed)?).serve(link).await,
        }
    }
}

struct Dial {
    addresses: Vec<SocketAddr>,
    calls: u32,
    next: Instant,
}

struct Switch<C> {
    world: World,
    me: usize,
    carrier: C,
    members: BTreeSet<VesselId>,
    peers: BTreeMap<VesselId, SocketAddr>,
    dials: BTreeMap<Target, Dial>,
    receipts: u64,
    /// Who sent each frame that awaits a reply or a verdict, and the frame.
    awaiting: BTreeMap<Receipt, (VesselId, Blob)>,
    events: Vec<Event>,
}

impl<C: Carrier> Switch<C> {
    fn new(Simulated { world, me }: Simulated, carrier: C) -> Self {
        let listen = world.with(|state| state.machines[me].addresses());
        let (members, peers, dials, awaiting) = Default::default();
        let events = vec![Event::Listening(listen)];
        Self { world, me, carrier, members, peers, dials, receipts: 0, awaiting, events }
    }

    async fn serve(mut self, mut link: Link) -> io::Result<()> {
        loop {
            if self.world.with(|state| state.springs(self.me, Trap::PanicInDriver)) {
                crate::world::panic_as_planned();
            }
            for event in std::mem::take(&mut self.events) {
                _ = link.events.send(event).await;
            }
            let due = self.dials.values().map(|dial| dial.next).min();
            tokio::select! {
                biased;
                command = link.commands.recv() => match command {
                    Some(command) => self.obey(command),
                    None => break,
                },
                () = async { sleep_until(due.unwrap_or_else(Instant::now)).await }, if due.is_some() => self.call(),
                heard = self.carrier.next() => self.hear(heard?),
            }
        }
        self.peers.keys().for_each(|peer| self.carrier.hang_up(*peer));
        // quinn says goodbye from tasks of its own.
        sleep(Duration::from_millis(1)).await;
        Ok(())
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Members(members) => self.members = members.into_iter().collect(),
            Command::Dial(target, addresses) => {
                let addresses = addresses.iter().filter_map(|it| it.parse().ok()).collect();
                self.dials.insert(target, Dial { addresses, calls: 0, next: Instant::now() });
                for (peer, address) in self.peers.clone() {
                    self.end_dials(peer, address);
                }
            }
            Command::Disconnect(peer) => {
                self.carrier.hang_up(peer);
                self.hear(Heard::Down(peer));
            }
            Command::Request(peer, frame) => self.send(&[peer], Kind::Request, frame),
            Command::Reply(receipt, frame) => {
                if let Some((peer, request)) = self.awaiting.remove(&receipt) {
                    let frame = self.world.with(|it| it.answers(self.me, peer, &request, frame));
                    self.send(&[peer], Kind::Answer, frame);
                }
            }
            Command::Broadcast(frame) => self.gossip(self.neighbours(), frame),
            Command::Verdict(receipt, forward) => {
                if let Some((from, frame)) = self.awaiting.remove(&receipt).filter(|_| forward) {
                    let mut others = self.neighbours();
                    others.retain(|peer| *peer != from);
                    others.shuffle(&mut self.world.lock().rng);
                    others.truncate(FORWARDS_MAX);
                    self.gossip(others, frame);
                }
            }
            // There are no circuits here. Vessels that can't dial each other sync through hubs.
            Command::Relays(_) => {}
        }
    }

    fn neighbours(&self) -> Vec<VesselId> {
        let is_open = self.world.lock().has(Defect::OpenBroadcast);
        self.peers.keys().filter(|peer| is_open || self.members.contains(peer)).copied().collect()
    }

    fn gossip(&mut self, mut peers: Vec<VesselId>, frame: Blob) {
        let frame = self.world.with(|state| {
            if state.has(Defect::EchoingDriver) {
                peers = peers.repeat(ECHOES);
            }
            peers.retain(|_| !state.strikes(Fault::BroadcastLoss));
            state.lie_in_broadcast(self.me, &frame).unwrap_or(frame)
        });
        self.send(&peers, Kind::News, frame);
    }

    fn send(&mut self, peers: &[VesselId], kind: Kind, frame: Blob) {
        let peers = Vec::from_iter(peers.iter().copied().filter(|it| self.peers.contains_key(it)));
        if !peers.is_empty() && self.world.with(|it| it.sends(self.me, &peers, kind, &frame)) {
            peers.into_iter().for_each(|peer| self.carrier.send(peer, kind, frame.clone()));
        }
    }

    fn call(&mut self) {
        let now = Instant::now();
        let due = Vec::from_iter(self.dials.extract_if(.., |_, dial| dial.next <= now));
        for (target, mut dial) in due {
            if dial.calls == CALLS_MAX || dial.addresses.is_empty() {
                self.events.push(Event::DialFailed(target, "no answer".to_owned()));
                continue;
            }
            dial.addresses.iter().for_each(|address| self.carrier.call(*address));
            (dial.calls, dial.next) = (dial.calls + 1, now + CALL_INTERVAL);
            self.dials.insert(target, dial);
        }
    }

    /// True if any dial was for this peer.
    fn end_dials(&mut self, peer: VesselId, address: SocketAddr) -> bool {
        let is_for_it = |target: &Target, dial: &mut Dial| match target {
            Target::Vessel(vessel) => *vessel == peer,
            _ => dial.addresses.contains(&address),
        };
        let (before, dials) = (self.events.len(), self.dials.extract_if(.., is_for_it));
        self.events.extend(dials.map(|(it, _)| Event::Connected { peer, dialed: Some(it) }));
        self.events.len() > before
    }

    fn hear(&mut self, heard: Heard) {
        match heard {
            Heard::Up(peer, address) => {
                self.peers.insert(peer, address);
                if !self.end_dials(peer, address) {
                    self.events.push(Event::Connected { peer, dialed: None });
                }
            }
            Heard::Down(peer) => {
                self.events.extend(self.peers.remove(&peer).map(|_| Event::Disconnected(peer)));
            }
            Heard::Frame(peer, Kind::News, _) if !self.members.contains(&peer) => {}
            Heard::Frame(peer, kind, frame) => {
                for frame in self.world.with(|state| state.receives(self.me, peer, kind, frame)) {
                    self.receipts += 1;
                    let receipt = Receipt(self.receipts);
                    if kind != Kind::Answer {
                        self.awaiting.insert(receipt, (peer, frame.clone()));
                    }
                    self.events.push(match kind {
                        Kind::Request => Event::Request(peer, frame, receipt),
                        Kind::Answer => Event::Answer(peer, frame),
                        Kind::News => Event::News(peer, frame, receipt),
                    });
                }
            }
        }
    }
}

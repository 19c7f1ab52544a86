//! A UDP socket on turmoil, and the fate of each packet.
//!
//! Faults are decided here, where they can be counted, and since turmoil's own `fail_rate` drops
//! all that is in flight. turmoil delivers at once, and the receiver holds a packet until it is due.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use creatura_ledger::{Blob, codec};
use creatura_mesh::FRAME_BYTES_MAX;
use rand::RngExt;
use serde::{Deserialize, Serialize};
use turmoil::net::UdpSocket;

use crate::fault::Fault;
use crate::world::{Cut, World, WorldState, now};

pub(crate) const PORT: u16 = 7557;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Stamp {
    due: Duration,
    /// Its place among the packets on its path.
    number: u64,
    /// What it is to count as, if it arrives.
    fault: Option<Fault>,
}

/// The receiving half, which frees the port when it is dropped.
pub(super) struct Socket {
    udp: Arc<UdpSocket>,
    pub(super) sender: Sender,
    buffer: Vec<u8>,
    arrivals: u64,
    held: BTreeMap<(Duration, u64), (Stamp, SocketAddr, Blob)>,
    highest: BTreeMap<SocketAddr, u64>,
}

#[derive(Clone)]
pub(super) struct Sender {
    udp: Weak<UdpSocket>,
    world: World,
    me: usize,
}

impl Socket {
    pub(super) async fn bind(world: World, me: usize) -> io::Result<Self> {
        let port = world.lock().machines[me].address.port();
        let udp = Arc::new(UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port)).await?);
        Ok(Self {
            sender: Sender { udp: Arc::downgrade(&udp), world, me },
            udp,
            buffer: vec![0; FRAME_BYTES_MAX + 256],
            arrivals: 0,
            held: BTreeMap::new(),
            highest: BTreeMap::new(),
        })
    }

    /// Nothing is lost if this is dropped while it waits.
    pub(super) async fn receive(&mut self) -> io::Result<(SocketAddr, Blob)> {
        loop {
            let wait = self.held.keys().next().map(|(due, _)| due.saturating_sub(now()));
            if wait.is_some_and(|wait| wait.is_zero())
                && let Some((_, (stamp, from, packet))) = self.held.pop_first()
            {
                let highest = self.highest.entry(from).or_default();
                let is_overtaken = stamp.number < *highest;
                *highest = stamp.number.max(*highest);
                let fault = stamp.fault.filter(|fault| *fault != Fault::Reordering || is_overtaken);
                if let Some(fault) = fault {
                    self.sender.world.lock().strike(fault);
                }
                return Ok((from, packet));
            }
            tokio::select! {
                biased;
                received = self.udp.recv_from(&mut self.buffer) => {
                    let (length, from) = received?;
                    let (stamp, packet): (Stamp, Blob) =
                        codec::decode(&self.buffer[..length]).ok_or(io::ErrorKind::InvalidData)?;
                    self.arrivals += 1;
                    self.held.insert((stamp.due, self.arrivals), (stamp, from, packet));
                }
                () = async { tokio::time::sleep(wait.unwrap_or_default()).await }, if wait.is_some() => {}
            }
        }
    }
}

impl Sender {
    pub(super) fn send(&self, to: SocketAddr, packet: Blob) {
        let Some(udp) = self.udp.upgrade() else { return };
        let copies = self.world.lock().fate(self.me, to, packet.len());
        for stamp in copies.into_iter().flatten() {
            _ = udp.try_send_to(&codec::encode(&(stamp, &packet)), to);
        }
    }
}

impl WorldState {
    /// The copies of a packet that will arrive.
    fn fate(&mut self, from: usize, to: SocketAddr, bytes: usize) -> [Option<Stamp>; 2] {
        let to = self.machines.iter().position(|machine| machine.address == to);
        let Some(to) = to.filter(|_| self.machines[from].powered) else { return [None; 2] };
        // QUIC's bytes differ from run to run, since TLS takes its keys from the system.
        self.trace((from, to, bytes));
        let separates = |cut: &&Cut| match (cut.side.contains(&from), cut.side.contains(&to)) {
            (false, true) => cut.fault == Fault::Partition,
            (inside, reached) => inside && !reached,
        };
        let cut = self.cuts.iter().find(separates).map(|cut| cut.fault);
        if let Some(fault) = cut.or_else(|| self.draws(Fault::Loss).then_some(Fault::Loss)) {
            self.strike(fault);
            return [None; 2];
        }
        let delay = self.amount(Fault::Delay) * self.rng.random::<f64>().powi(2);
        let Range { start, end } = self.plan.straggle;
        let straggle = start + (end - start).mul_f64(self.rng.random());
        let (is_held, is_doubled) = (self.draws(Fault::Reordering), self.draws(Fault::Duplication));
        let latency = self.machines[from].latency + self.machines[to].latency;
        let (last, sent) = self.paths.entry((from, to)).or_default();
        *last = (now() + latency + Duration::from_secs_f64(delay)).max(*last);
        *sent += 1;
        let plain =
            Stamp { due: *last, number: *sent, fault: (delay > 0.0).then_some(Fault::Delay) };
        let late = |fault| Stamp { due: plain.due + straggle, fault: Some(fault), ..plain };
        let first = if is_held { late(Fault::Reordering) } else { plain };
        [Some(first), is_doubled.then(|| late(Fault::Duplication))]
    }
}

//! Nodes wired together in virtual time, with no driver.

mod addresses;
mod admission;
mod catching_up;
mod rounds;
mod stalling;

use std::collections::BTreeSet;
use std::time::Duration;

use creatura_ledger::files::*;
use creatura_ledger::fleet::*;
use creatura_ledger::store::MemoryDisk;
use creatura_ledger::sync::*;
use creatura_ledger::trust::*;
use creatura_ledger::*;

use crate::*;

const T0: Timestamp = Timestamp::from_millis(1_800_000_000_000);
const LATENCY: Duration = Duration::from_millis(10);

struct Node {
    me: Identity,
    disk: MemoryDisk,
    ledger: Ledger,
    protocol: Protocol,
    skew: Duration,
}

impl Node {
    fn new(me: Identity, disk: MemoryDisk, background: bool, seed: u8) -> Self {
        let mut ledger = Ledger::open(disk.open(), me.owner()).unwrap();
        ledger.enrol(me.article()).unwrap();
        ledger.incarnate(seed.into()).unwrap();
        ledger.take_changes();
        let config = Config { background, ..Config::default() };
        let protocol = Protocol::new(me.clone(), config, [seed; 32], &ledger).unwrap();
        Self { me, disk, ledger, protocol, skew: Duration::ZERO }
    }

    /// Writes `count` entries, in one transaction.
    fn fill(&mut self, cell: &CellKey, count: usize, payload: String, now: Timestamp) {
        let write = |ledger: &mut Ledger| {
            (0..count).try_for_each(|_| {
                ledger
                    .append(cell, now, "warning", payload.clone().into())
                    .map(|id| _ = id.unwrap())
            })
        };
        self.ledger.transact(now, write).unwrap();
    }

    fn now(&self, steady: Duration) -> Now {
        Now { wall: T0.after(steady + self.skew), steady }
    }
}

#[derive(Default)]
struct Traffic {
    requests: usize,
    bytes: usize,
    dials: Vec<Duration>,
    forwards: usize,
    broadcasts: usize,
}

/// Node `i` listens at the address `"i"`.
#[derive(Default)]
struct Net {
    nodes: Vec<Node>,
    links: BTreeSet<(usize, usize)>,
    time: Duration,
    in_flight: Vec<(usize, Event)>,
    traffic: Traffic,
    broadcasts_lost: bool,
    /// This node's frames vanish.
    mute: Option<usize>,
}

fn identities(owner: u8, count: usize) -> Vec<Identity> {
    let keys = |index: usize| VesselKeys::from_seed([owner * 50 + index as u8; 32]);
    let found = |index: usize| {
        Identity::found([owner; 32].into(), keys(index), format!("n{index}").parse().unwrap(), T0)
    };
    (0..count).map(found).collect()
}

impl Net {
    /// Each node starts out knowing only its own endorsement.
    fn new(count: usize, background: bool) -> Self {
        let node = |(index, me)| Node::new(me, MemoryDisk::default(), background, index as u8);
        Self {
            nodes: identities(1, count).into_iter().enumerate().map(node).collect(),
            ..Self::default()
        }
    }

    fn id(&self, index: usize) -> VesselId {
        self.nodes[index].me.vessel()
    }

    fn index(&self, id: VesselId) -> usize {
        self.nodes.iter().position(|node| node.me.vessel() == id).unwrap()
    }

    fn write(&mut self, index: usize, cell: &str, count: usize) {
        let node = &mut self.nodes[index];
        let (now, cell) = (node.now(self.time), node.me.cell(&cell.parse().unwrap()));
        node.fill(&cell, count, format!(r#"{{"subject":"{index}","evidence":"e"}}"#), now.wall);
        node.protocol.handle_written(&mut node.ledger, now);
    }

    fn connect(&mut self, from: usize, to: usize) {
        self.links.extend([(from, to), (to, from)]);
        let dialed = Some(Target::Address(to.to_string()));
        self.in_flight.push((from, Event::Connected { peer: self.id(to), dialed }));
        self.in_flight.push((to, Event::Connected { peer: self.id(from), dialed: None }));
    }

    fn step(&mut self) {
        for from in 0..self.nodes.len() {
            while let Some(command) = self.nodes[from].protocol.poll_command() {
                self.carry(from, command);
            }
        }
        self.time += LATENCY;
        for (to, event) in std::mem::take(&mut self.in_flight) {
            let node = &mut self.nodes[to];
            let now = node.now(self.time);
            node.protocol.handle_event(&mut node.ledger, event, now);
        }
        for node in &mut self.nodes {
            let now = node.now(self.time);
            if node.protocol.poll_timeout().is_some_and(|at| at <= now.steady) {
                node.protocol.handle_timeout(&mut node.ledger, now);
                let next = node.protocol.poll_timeout();
                assert!(next.is_none_or(|at| at > now.steady), "a timer that stays due would spin");
            }
        }
    }

    fn carry(&mut self, from: usize, command: Command) {
        let (sender, receipt) = (self.id(from), Receipt(from as u64));
        match command {
            Command::Dial(target, addresses) => {
                self.traffic.dials.push(self.time);
                match addresses[0].parse() {
                    Ok(to) => self.connect(from, to),
                    Err(_) => {
                        self.in_flight.push((from, Event::DialFailed(target, "refused".into())))
                    }
                }
            }
            Command::Disconnect(peer) => self.in_flight.push((from, Event::Disconnected(peer))),
            Command::Verdict(_, forward) => self.traffic.forwards += usize::from(forward),
            _ if self.mute == Some(from) => {}
            Command::Request(to, frame) => {
                self.traffic.requests += 1;
                self.traffic.bytes += frame.len();
                self.in_flight.push((self.index(to), Event::Request(sender, frame, receipt)));
            }
            Command::Reply(Receipt(to), frame) => {
                assert!(frame.len() <= FRAME_BYTES_MAX);
                self.traffic.bytes += frame.len();
                self.in_flight.push((to as usize, Event::Answer(sender, frame)));
            }
            Command::Broadcast(frame) if !self.broadcasts_lost => {
                self.traffic.broadcasts += 1;
                let linked = self.links.iter().filter(|(it, _)| *it == from);
                self.in_flight.extend(
                    linked.map(|(_, to)| (*to, Event::News(sender, frame.clone(), receipt))),
                );
            }
            _ => {}
        }
    }

    #[track_caller]
    fn until(&mut self, seconds: u64, mut done: impl FnMut(&mut Self) -> bool) {
        let deadline = self.time + Duration::from_secs(seconds);
        while !done(self) {
            assert!(self.time < deadline, "not within {seconds} s");
            self.step();
        }
    }

    fn agree(&mut self) -> bool {
        BTreeSet::from_iter(self.nodes.iter_mut().map(|node| node.ledger.digest().unwrap())).len()
            == 1
    }

    /// One explicit sync, with the traffic counted afresh.
    fn sync(&mut self, from: usize, to: usize) -> Synced {
        self.traffic = Traffic::default();
        let node = &mut self.nodes[from];
        let now = node.now(self.time);
        node.protocol.start(
            &mut node.ledger,
            Operation::Sync,
            vec![Target::Address(to.to_string())],
            now,
        );
        let mut synced = None;
        self.until(60, |net| {
            synced = net.nodes[from].protocol.poll_synced();
            synced.is_some()
        });
        synced.unwrap().1
    }
}

fn everything(ledger: &Ledger) -> Batch {
    let mut batch = Batch::default();
    ledger.export(None).unwrap().records.into_iter().for_each(|record| batch.push(record));
    batch
}

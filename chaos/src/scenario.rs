//! The first scenario: vessels join by ticket, race for keys, work on the same few, and must
//! converge while the network goes on losing datagrams.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, UNIX_EPOCH};

use creatura_actors::api::{Claim, GetProgress, GetStatus, Invite, Review, Wanted, Write};
use creatura_actors::{Handle, Node, Parts};
use creatura_ledger::store::MemoryDisk;
use creatura_ledger::{
    Act, Bid, Denial, Digest, EntryId, Identity, JoinRequest, OwnerKey, Standing, Ticket,
    Timestamp, VesselKeys, Work,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha12Rng;
use tokio::time::sleep;

use crate::checks;
use crate::driver::Udp;
use crate::network::Network;

/// The simulated time of day at the start.
const START: Duration = Duration::from_secs(1_800_000_000);
/// Simulated time in which everything must have joined, written and converged.
const RUN_TIME_MAX: Duration = Duration::from_secs(180);
const RACE_TIME_MAX: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);
const KEYS: u32 = 6;
const RACERS: usize = 8;

/// One simulated run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scenario {
    /// Decides keys, workload, delays and losses.
    pub seed: u64,
    /// Vessels in the fleet.
    pub nodes: usize,
    /// Acts that each tries to write.
    pub acts: usize,
    /// The share of requests, answers and handshakes that is lost.
    pub loss: f64,
    /// The share of broadcasts that is lost.
    pub broadcast_loss: f64,
    /// Keys for which eight claimants race, one after another, once all are connected.
    pub races: usize,
    /// How far the fastest clock is ahead of the slowest.
    pub skew: Duration,
}

/// A run that converged.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// A hash of every datagram, with its time and its fate.
    pub trace: Digest,
    /// Entries in each ledger.
    pub entries: usize,
    /// Races that were run. Each had one winner.
    pub races: usize,
    /// Simulated time from the last write until all ledgers were equal.
    pub settled_in: Duration,
    /// Datagrams sent.
    pub sent: u64,
    /// How many of those were lost.
    pub lost: u64,
    /// Bytes sent.
    pub bytes: u64,
}

/// A run that did not.
#[derive(Debug, thiserror::Error)]
#[error("seed {seed}: {what}")]
pub struct Failure {
    seed: u64,
    what: String,
}

/// What passes between hosts outside the network: tickets, as a person would carry them, and
/// what the scenario needs in order to judge.
#[derive(Default)]
struct Desk {
    tickets: Vec<Ticket>,
    acknowledged: Vec<EntryId>,
    last_write: Duration,
    /// Nodes that are connected to all the others.
    ready: usize,
    /// What each racer was told, race after race.
    answers: Vec<Result<Standing, Denial>>,
    /// Each node's digest, once it has done its writing.
    digests: Vec<Option<Digest>>,
}

/// One simulated machine.
#[derive(Clone)]
struct Host {
    index: usize,
    scenario: Scenario,
    seed: [u8; 32],
    owner: OwnerKey,
    disk: MemoryDisk,
    network: Network,
    desk: Rc<RefCell<Desk>>,
}

impl Scenario {
    /// Five nodes, twenty acts each, and 30% of everything lost.
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            nodes: 5,
            acts: 20,
            loss: 0.3,
            broadcast_loss: 0.3,
            races: 0,
            skew: Duration::ZERO,
        }
    }

    /// Runs it to convergence, and checks the result.
    pub fn run(&self) -> Result<Outcome, Failure> {
        let failure = |what: String| Failure { seed: self.seed, what };
        let mut rng = ChaCha12Rng::seed_from_u64(self.seed);
        let owner = OwnerKey::from(rng.random::<[u8; 32]>());
        let network = Network::new(rng.random(), self.loss, self.broadcast_loss);
        let desk =
            Rc::new(RefCell::new(Desk { digests: vec![None; self.nodes], ..Desk::default() }));
        let disks: Vec<MemoryDisk> = (0..self.nodes).map(|_| MemoryDisk::default()).collect();

        let time_max = RUN_TIME_MAX + RACE_TIME_MAX * self.races as u32;
        let mut sim = turmoil::Builder::new()
            .rng_seed(rng.random())
            .epoch(UNIX_EPOCH + START)
            .simulation_duration(2 * time_max)
            .tick_duration(Duration::from_millis(5))
            .min_message_latency(Duration::from_millis(5))
            .max_message_latency(Duration::from_millis(80))
            .udp_capacity(4096)
            .build();
        for (index, disk) in disks.iter().cloned().enumerate() {
            let (scenario, owner) = (self.clone(), owner.clone());
            let host = Host {
                index,
                scenario,
                seed: rng.random(),
                owner,
                disk,
                network: network.clone(),
                desk: desk.clone(),
            };
            sim.host(host.name(), move || host.clone().live());
        }
        while !desk.borrow().agrees() {
            sim.step().map_err(|error| failure(error.to_string()))?;
            if sim.elapsed() > time_max {
                return Err(failure(format!(
                    "no convergence in {time_max:?}: {:?}",
                    desk.borrow().digests
                )));
            }
        }

        let (desk, network) = (desk.borrow(), network.conditions());
        let now = Timestamp::default().after(sim.since_epoch());
        desk.answers.chunks(RACERS).try_for_each(checks::one_winner).map_err(failure)?;
        Ok(Outcome {
            races: desk.answers.len() / RACERS,
            entries: checks::converged(&disks, owner.id(), &desk.acknowledged, now)
                .map_err(failure)?,
            trace: network.trace,
            settled_in: sim.elapsed().saturating_sub(desk.last_write),
            sent: network.sent,
            lost: network.lost,
            bytes: network.bytes,
        })
    }
}

impl Desk {
    fn agrees(&self) -> bool {
        self.digests.iter().all(|digest| digest.is_some() && *digest == self.digests[0])
    }
}

fn clock() -> Timestamp {
    Timestamp::default().after(turmoil::since_epoch().expect("nodes run inside the simulation"))
}

impl Host {
    fn name(&self) -> String {
        format!("node-{}", self.index)
    }

    async fn live(self) -> turmoil::Result {
        let mut rng = ChaCha12Rng::from_seed(self.seed);
        let keys = VesselKeys::from_seed(rng.random());
        let driver = Udp { vessel: keys.id(), host: self.name(), network: self.network.clone() };
        let (me, contacts) = if self.index == 0 {
            (Identity::found(self.owner.clone(), keys, self.name().parse()?, clock()), Vec::new())
        } else {
            let ticket = self.ticket().await;
            let request = JoinRequest::new(&keys, self.name().parse()?);
            let membership = creatura_mesh::join(&driver, &ticket, request).await?;
            (Identity::new(keys, &membership)?, membership.contacts)
        };
        let ahead =
            self.scenario.skew * self.index as u32 / (self.scenario.nodes as u32 - 1).max(1);
        let clock = move || clock().after(ahead);
        let mut parts = Parts::new(me, self.disk.clone(), driver, clock, rng.random());
        parts.mesh.contacts = contacts;
        let node = Node::start(parts).await?;
        let node = node.handle();

        for _ in (1..self.scenario.nodes).filter(|_| self.index == 0) {
            let ticket = node.call(Invite::new(RUN_TIME_MAX, false)).await?;
            self.desk.borrow_mut().tickets.push(ticket);
        }
        if self.scenario.races > 0 {
            self.race(node, &mut rng).await?;
        }
        for _ in 0..self.scenario.acts {
            sleep(Duration::from_millis(rng.random_range(0..500))).await;
            let cell = format!("agent-{}", rng.random_range(0..2)).parse()?;
            let write = Write::new(cell, None, vec![act(&mut rng)], Review::Nothing);
            let written = node.call(write).await?;
            let mut desk = self.desk.borrow_mut();
            desk.acknowledged.extend(written.acted.entries);
            desk.last_write = turmoil::elapsed();
        }
        loop {
            let digest = node.call(GetStatus::new()).await?.digest;
            self.desk.borrow_mut().digests[self.index] = Some(digest);
            sleep(POLL).await;
        }
    }

    async fn race(&self, node: &Handle, rng: &mut ChaCha12Rng) -> turmoil::Result {
        let Scenario { nodes, races, .. } = self.scenario;
        while node.call(GetProgress::new()).await?.peers.len() < nodes - 1 {
            sleep(POLL).await;
        }
        self.desk.borrow_mut().ready += 1;
        for race in 0..races {
            while self.desk.borrow().ready < nodes
                || self.desk.borrow().answers.len() < race * RACERS
            {
                sleep(POLL / 20).await;
            }
            let claim = async |(racer, delay): (usize, u64)| -> turmoil::Result {
                sleep(Duration::from_millis(delay)).await;
                let wanted = Wanted::Key(Bid::new(format!("race-{race}").parse()?).into());
                let call = Claim::new(format!("racer-{racer}").parse()?, None, wanted, None, false);
                let answer = node.call(call).await?.outcome;
                self.desk.borrow_mut().answers.push(answer);
                Ok(())
            };
            let mine = (self.index..RACERS).step_by(nodes).map(|it| (it, rng.random_range(0..100)));
            futures::future::try_join_all(mine.map(claim)).await?;
        }
        Ok(())
    }

    async fn ticket(&self) -> Ticket {
        loop {
            if let Some(ticket) = self.desk.borrow_mut().tickets.pop() {
                return ticket;
            }
            sleep(POLL).await;
        }
    }
}

fn act(rng: &mut ChaCha12Rng) -> Act {
    let work: Work = format!("job-{}", rng.random_range(0..KEYS)).parse().expect("this is a key");
    match rng.random_range(0..8) {
        0 | 1 => {
            let mut bid = Bid::new(work);
            bid.again = true;
            Act::Claim(bid)
        }
        2 => Act::Progress { work, text: "a step".to_owned(), delivered: false },
        3 => Act::Release { work, evidence: None },
        4 => Act::Handoff { work, reason: None },
        5 => Act::Heartbeat {},
        _ => Act::Warning { subject: work.key.to_string(), evidence: "seen".to_owned() },
    }
}

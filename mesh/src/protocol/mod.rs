//! The sync protocol, with no sockets and no clock.

pub(crate) mod admission;
pub(crate) mod dialer;
pub(crate) mod job;
mod news;
mod peer;
mod round;
mod serve;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Display;
use std::time::Duration;

use creatura_ledger::store::StoreError;
use creatura_ledger::{
    Batch, Contact, Flaw, Flaws, Identity, Ledger, Merged, Timestamp, VesselId, Want,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha12Rng;
use serde::{Deserialize, Serialize};

use self::admission::Admission;
use self::dialer::Dialer;
use self::job::{Job, SyncId, Synced};
use self::news::Hints;
use self::peer::{Ended, Peer};
use crate::wire::{self, Refusal};
use crate::{Command, Event, Target};

/// About this often, a node checks with the peer that it compared with longest ago…
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// …if that was at least this long ago. So an idle node's traffic does not grow with the fleet.
const CHECK_AGE_MIN: Duration = Duration::from_secs(3);

/// The time, twice over: requests are stamped by a clock that may jump, and timers need one
/// that does not.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// The time of day.
    pub wall: Timestamp,
    /// The time since any fixed moment.
    pub steady: Duration,
}

/// How a [`Protocol`] starts.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Config {
    /// Whether to dial, sync and broadcast unasked, as a running node does.
    pub background: bool,
    /// Addresses that the user gave.
    pub addresses: Vec<String>,
    /// Where vessels were last known to be. They are tried besides what the ledger says.
    pub contacts: Vec<Contact>,
}

/// What the protocol has turned away since it started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Refused {
    /// Entries and endorsements.
    pub entries: Flaws,
    /// Whole frames.
    pub frames: Flaws,
    /// Sound requests that were stale, replayed, misdirected, too many, or had a bad ticket.
    pub requests: u64,
}

/// The protocol at a glance.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// Each connected member, and why the last round with it failed if it did.
    pub peers: Vec<(VesselId, Option<String>)>,
    /// Entries that rounds have brought since the start.
    pub received: u64,
    /// Entries that rounds have delivered since the start.
    pub sent: u64,
    /// About how many entries are known of and still to come.
    pub missing: u64,
    /// Whether it has caught up with some connected peer, and knows of nothing still to come.
    pub current: bool,
    /// What was turned away.
    pub refused: Refused,
}

/// Why a round ended early. "It" is the peer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0}")]
    Refused(Refusal),
    #[error("its answer is {0}")]
    Flawed(#[from] Flaw),
    #[error("it is not endorsed by this fleet's owner")]
    Stranger,
    #[error("it stopped answering")]
    Silent,
    #[error("it does not speak this version of the protocol; run the same Creatura on both")]
    Nonsense,
    #[error("it keeps exchanging pages that bring nothing new")]
    Stalled,
    #[error(
        "{0} of the entries exchanged did not pass the checks; run `creatura cell verify` on both"
    )]
    Partial(u64),
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Clone, Copy, Default)]
struct Totals {
    sent: u64,
    received: u64,
}

/// What every part of the protocol uses.
struct Shared {
    me: Identity,
    background: bool,
    members: BTreeSet<VesselId>,
    rng: ChaCha12Rng,
    out: VecDeque<Command>,
    totals: Totals,
    refused: Refused,
    /// The peer that is bringing a large page now, and the last one to be asked for one.
    bulk: Option<VesselId>,
    bulk_last: Option<VesselId>,
}

impl Shared {
    fn merge(&mut self, ledger: &mut Ledger, batch: Batch, now: Now) -> Result<Merged, StoreError> {
        let merged = ledger.merge(batch, now.wall)?;
        if merged.refused.total() > 0 {
            tracing::warn!("refused from a batch: {}", merged.refused);
            self.refused.entries.add(&merged.refused);
        }
        tracing::debug!(entries = merged.entries, articles = merged.articles, "merged");
        Ok(merged)
    }

    fn refuse_frame(&mut self, flaw: Flaw) {
        self.refused.frames.count(flaw);
        // Anyone can send these, so the log gets the 1st, 2nd, 4th, …
        let count = self.refused.frames.of(flaw);
        if count.is_power_of_two() {
            tracing::warn!(count, "refused a frame that is {flaw}");
        }
    }

    fn refuse_request(&mut self, why: &dyn Display) {
        self.refused.requests += 1;
        if self.refused.requests.is_power_of_two() {
            tracing::warn!(count = self.refused.requests, "refused a request: {why}");
        }
    }
}

/// One node's side of the protocol.
///
/// Give it each of the driver's events with [`handle_event`](Self::handle_event), and call
/// [`handle_written`](Self::handle_written) after changing the ledger yourself. After any call,
/// drain [`poll_command`](Self::poll_command) into the driver and
/// [`poll_synced`](Self::poll_synced), and arrange to call
/// [`handle_timeout`](Self::handle_timeout) at [`poll_timeout`](Self::poll_timeout).
///
/// A failure of the store ends only the exchange that met it. Check [`Ledger::failure`].
pub struct Protocol {
    shared: Shared,
    pub(crate) admission: Admission,
    dialer: Dialer,
    peers: BTreeMap<VesselId, Peer>,
    jobs: Vec<Job>,
    jobs_started: u64,
    synced: VecDeque<(SyncId, Synced)>,
    hints: Hints,
    next_check: Duration,
    contacts_changed: bool,
}

impl Protocol {
    /// `seed` must be new for each start: the epoch that stops replays comes from it.
    pub fn new(
        me: Identity,
        config: Config,
        seed: [u8; 32],
        ledger: &Ledger,
    ) -> Result<Self, StoreError> {
        let mut shared = Shared {
            me,
            background: config.background,
            members: BTreeSet::new(),
            rng: ChaCha12Rng::from_seed(seed),
            out: VecDeque::new(),
            totals: Totals::default(),
            refused: Refused::default(),
            bulk: None,
            bulk_last: None,
        };
        let mut dialer = Dialer::default();
        config.addresses.into_iter().for_each(|address| _ = dialer.give(address, true));
        let others = config.contacts.into_iter().filter(|it| it.vessel != shared.me.vessel());
        for Contact { vessel, addresses } in others {
            addresses.into_iter().for_each(|address| dialer.discover(vessel, address));
        }
        let mut protocol = Self {
            admission: Admission::new(&mut shared),
            shared,
            dialer,
            peers: BTreeMap::new(),
            jobs: Vec::new(),
            jobs_started: 0,
            synced: VecDeque::new(),
            hints: Hints::default(),
            next_check: Duration::ZERO,
            contacts_changed: false,
        };
        protocol.read_fleet(ledger)?;
        Ok(protocol)
    }

    /// Takes in what the driver reports.
    pub fn handle_event(&mut self, ledger: &mut Ledger, event: Event, now: Now) {
        let about = match &event {
            Event::Request(peer, ..) | Event::Answer(peer, _) | Event::News(peer, ..) => Some(peer),
            Event::BadFrame(peer, _) | Event::Disconnected(peer) => Some(peer),
            _ => None,
        };
        let span = about.and_then(|id| self.peers.get(id)).map(|peer| peer.span.clone().entered());
        match event {
            Event::Listening(_) => {}
            Event::Connected { peer, dialed } => self.connect(peer, dialed.as_ref(), now),
            Event::Disconnected(peer) => self.disconnect(peer, now),
            Event::DialFailed(target, cause) => {
                self.dialer.failed(&mut self.shared, &target, &cause, now);
                for job in &mut self.jobs {
                    job.dial_failed(&target, &cause, &self.dialer, &self.peers);
                }
            }
            Event::Discovered(peer, address) => {
                if peer != self.shared.me.vessel() && self.shared.members.contains(&peer) {
                    self.dialer.discover(peer, address);
                }
            }
            Event::BadFrame(_, flaw) => self.shared.refuse_frame(flaw),
            Event::Request(from, frame, receipt) => {
                let answer = self.answer(ledger, from, &frame, now);
                self.shared.out.push_back(Command::Reply(receipt, wire::frame(&answer)));
            }
            Event::Answer(from, frame) => {
                let peer = self.peers.get_mut(&from);
                if let Some(ended) =
                    peer.and_then(|it| it.answered(&mut self.shared, ledger, &frame, now))
                {
                    self.round_ended(from, &ended);
                }
            }
            Event::News(from, frame, receipt) => {
                let forward = self.meter(from, now)
                    && self.hear(ledger, from, &frame, now).inspect_err(log).unwrap_or(false);
                self.shared.out.push_back(Command::Verdict(receipt, forward));
                if forward {
                    self.take_changes(ledger);
                }
            }
        }
        drop(span);
        let gained = self.take_changes(ledger);
        self.hint(&gained, now);
        self.handle_timeout(ledger, now);
    }

    /// Spreads what was written to the ledger, or merged into it, by anything but this protocol.
    pub fn handle_written(&mut self, ledger: &mut Ledger, now: Now) {
        let gained = self.take_changes(ledger);
        _ = self.publish(ledger, &gained, now).inspect_err(log);
    }

    /// Does all that is due. Calling it early does no harm.
    pub fn handle_timeout(&mut self, ledger: &mut Ledger, now: Now) {
        if self.shared.background {
            while let Some((_, target)) =
                self.dialer.next(&self.shared, &self.peers).filter(|(at, _)| *at <= now.steady)
            {
                let target = target.clone();
                self.dialer.dial(&mut self.shared, &target);
            }
            self.check_one_peer(now);
        }
        self.send_hints(now);
        loop {
            let mut begun = Vec::new();
            for job in &mut self.jobs {
                job.advance(&mut self.shared, &mut self.dialer, &mut self.peers, &mut begun, now);
            }
            // A round that ends frees its peer for another job, and perhaps its turn for a peer.
            if !self.advance_peers(ledger, now) {
                break;
            }
        }
        self.jobs.retain(|job| {
            let outcome = job.outcome(self.shared.totals);
            outcome.map(|synced| self.synced.push_back((job.id, synced))).is_none()
        });
    }

    /// Forgets every connection and dial, as when the driver has been replaced.
    pub fn handle_reset(&mut self, now: Now) {
        for peer in Vec::from_iter(self.peers.keys().copied()) {
            self.disconnect(peer, now);
        }
        self.dialer.reset();
        self.shared.out.clear();
        self.announce_members();
    }

    /// Starts one round both ways with each of `addresses` or, if there are none, with every node
    /// that is connected or has a known address.
    pub fn start_sync(&mut self, ledger: &mut Ledger, addresses: Vec<String>, now: Now) -> SyncId {
        let targets: BTreeSet<Target> = if addresses.is_empty() {
            let connected = self.connected_members().map(|(id, _)| Target::Vessel(*id));
            connected.chain(self.dialer.targets().cloned()).collect()
        } else {
            addresses.into_iter().map(|address| self.dialer.give(address, false)).collect()
        };
        self.jobs_started += 1;
        let id = SyncId(self.jobs_started);
        self.jobs.push(Job::new(id, targets, &self.shared, now));
        self.handle_timeout(ledger, now);
        id
    }

    /// The next thing for the driver to do.
    pub fn poll_command(&mut self) -> Option<Command> {
        self.shared.out.pop_front()
    }

    /// The next sync that has finished.
    pub fn poll_synced(&mut self) -> Option<(SyncId, Synced)> {
        self.synced.pop_front()
    }

    /// The fleet's addresses if they may have changed, to pass in [`Config`] at a later start.
    pub fn poll_contacts(&mut self) -> Option<Vec<Contact>> {
        std::mem::take(&mut self.contacts_changed).then(|| self.dialer.contacts())
    }

    /// When, by [`Now::steady`], something next falls due.
    pub fn poll_timeout(&self) -> Option<Duration> {
        let dial = self.dialer.next(&self.shared, &self.peers).map(|(at, _)| at);
        let check = (!self.peers.is_empty()).then_some(self.next_check);
        let unasked = [dial, check].into_iter().filter(|_| self.shared.background);
        let peers = self.peers.values().map(|peer| peer.timeout(&self.shared));
        unasked
            .chain(peers)
            .chain(self.jobs.iter().map(Job::timeout))
            .chain([self.hints.due])
            .flatten()
            .min()
    }

    /// The protocol at a glance.
    pub fn report(&self) -> Report {
        let missing = self.peers.values().map(Peer::missing).max().unwrap_or(0);
        Report {
            current: missing == 0 && self.connected_members().any(|(_, peer)| peer.caught_up),
            peers: self.connected_members().map(|(id, peer)| (*id, peer.problem.clone())).collect(),
            received: self.shared.totals.received,
            sent: self.shared.totals.sent,
            missing,
            refused: self.shared.refused.clone(),
        }
    }

    fn connected_members(&self) -> impl Iterator<Item = (&VesselId, &Peer)> {
        self.peers.iter().filter(|(id, _)| self.shared.members.contains(id))
    }

    fn connect(&mut self, id: VesselId, dialed: Option<&Target>, now: Now) {
        let member = self.shared.members.contains(&id);
        let replaced = self.peers.contains_key(&id);
        let peer = self.peers.entry(id).or_insert_with(|| {
            let peer = Peer::new(id, now);
            if member {
                tracing::info!(parent: &peer.span, "connected");
            }
            peer
        });
        // A stranger that called must speak first.
        if member || dialed.is_some() {
            peer.connected(dialed.is_some() || replaced, now);
        }
        if let Some(target) = dialed {
            self.dialer.connected(target, id);
        }
    }

    fn disconnect(&mut self, id: VesselId, now: Now) {
        let Some(mut peer) = self.peers.remove(&id) else { return };
        if self.shared.members.contains(&id) {
            tracing::info!("disconnected");
        }
        peer.drop_exchange(&mut self.shared);
        self.dialer.lost(&mut self.shared, id, now.steady - peer.since, now);
        self.jobs.iter_mut().for_each(|job| job.disconnected(id, now));
    }

    /// Whether a frame from this peer is within its rate.
    fn meter(&mut self, from: VesselId, now: Now) -> bool {
        let member = self.shared.members.contains(&from);
        let allowed = self.peers.get_mut(&from).is_some_and(|peer| peer.meter.allows(member, now));
        if !allowed {
            self.shared.refuse_request(&"too many at once");
        }
        allowed
    }

    fn check_one_peer(&mut self, now: Now) {
        if now.steady < self.next_check {
            return;
        }
        self.next_check =
            now.steady + CHECK_INTERVAL.mul_f32(self.shared.rng.random_range(0.75..1.25));
        let members = self.peers.iter_mut().filter(|(id, _)| self.shared.members.contains(id));
        let stale =
            |peer: &&mut Peer| peer.is_idle() && peer.compared + CHECK_AGE_MIN <= now.steady;
        if let Some(peer) =
            members.map(|(_, peer)| peer).filter(stale).min_by_key(|peer| peer.compared)
        {
            peer.check(now.steady);
        }
    }

    /// True if a round ended.
    fn advance_peers(&mut self, ledger: &mut Ledger, now: Now) -> bool {
        // Beginning after the last peer to bring a large page makes them take turns.
        let mut order = Vec::from_iter(self.peers.keys().copied());
        let first = order.partition_point(|id| Some(*id) <= self.shared.bulk_last);
        order.rotate_left(first);
        let mut any_ended = false;
        for id in order {
            let Some(peer) = self.peers.get_mut(&id) else { continue };
            let _span = peer.span.clone().entered();
            if let Some(ended) = peer.advance(&mut self.shared, ledger, now) {
                self.round_ended(id, &ended);
                any_ended = true;
            }
        }
        any_ended
    }

    fn round_ended(&mut self, peer: VesselId, ended: &Ended) {
        let problem = ended.outcome.as_ref().err().map(Failure::to_string);
        if ended.pushed {
            self.jobs.iter_mut().for_each(|job| job.round_ended(peer, problem.as_ref()));
        }
    }

    /// Acts on what the ledger has gained, and returns it for spreading.
    fn take_changes(&mut self, ledger: &mut Ledger) -> Vec<Want> {
        let changes = ledger.take_changes();
        for cell in &changes.forks {
            tracing::warn!(cell = %cell.short(), "a cell has forked; both branches are kept");
        }
        if changes.fleet {
            _ = self.read_fleet(ledger).inspect_err(log);
            self.contacts_changed = true;
        }
        changes.wants()
    }

    fn read_fleet(&mut self, ledger: &Ledger) -> Result<(), StoreError> {
        let (me, vessels) = (self.shared.me.vessel(), ledger.vessels()?);
        let hello = vessels.iter().find(|vessel| vessel.id == me).and_then(|it| it.hello.as_ref());
        let contacts = dialer::contacts(&vessels, hello.and_then(|hello| hello.hardware.machine));
        contacts.into_iter().filter(|it| it.vessel != me).for_each(|it| self.dialer.learn(it));

        let members: BTreeSet<VesselId> = vessels.iter().map(|vessel| vessel.id).collect();
        if members != self.shared.members {
            self.shared.members = members;
            self.announce_members();
        }
        Ok(())
    }

    fn announce_members(&mut self) {
        self.shared.out.push_back(Command::Members(self.shared.members.iter().copied().collect()));
    }
}

fn log(error: &StoreError) {
    tracing::error!("{error}");
}

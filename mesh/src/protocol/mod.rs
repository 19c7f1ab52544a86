//! The sync protocol, with no sockets and no clock.

pub(crate) mod admission;
mod caller;
mod checkpointing;
pub(crate) mod dialer;
mod following;
mod news;
pub(crate) mod operation;
mod peer;
mod report;
mod resettling;
pub(crate) mod rollback;
mod roster;
mod round;
mod serve;
mod shared;
mod transfer;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use creatura_ledger::files::FileStore;
use creatura_ledger::store::{Result, StoreError};
use creatura_ledger::sync::Want;
use creatura_ledger::trust::{Contact, NodeKey};
use creatura_ledger::{Identity, Ledger, Timestamp, VesselId};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha12Rng;

use self::admission::{Admission, Meter};
use self::caller::Lane;
use self::dialer::Dialer;
use self::news::Hints;
use self::operation::{Enough, Operation, RunningOperation, SyncId, Synced};
use self::peer::{Ended, Peer, Peers};
pub use self::report::{Refused, Report};
use self::resettling::Resettling;
use self::shared::{Context, Failure, Shared, Totals};
use crate::{Command, Event, Target, wire};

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
pub struct Config {
    /// Whether to dial, sync and broadcast unasked, as a running node does.
    pub background: bool,
    /// Addresses that the user gave.
    pub addresses: Vec<String>,
    /// Where vessels were last known to be. They are tried besides what the ledger says.
    pub contacts: Vec<Contact>,
    /// Whether to leave other vessels alone, and dial only hubs.
    pub hubs_only: bool,
    /// Where it keeps sealed files.
    pub file_store: Option<Arc<FileStore>>,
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
    peers: Peers,
    jobs: Vec<RunningOperation>,
    jobs_started: u64,
    synced: VecDeque<(SyncId, Synced)>,
    hints: Hints,
    resettling: Resettling,
    next_check: Duration,
    contacts_changed: bool,
    hubs_only: bool,
    guests: BTreeSet<VesselId>,
    revoked: BTreeSet<VesselId>,
    newly_revoked: Vec<VesselId>,
    http_meters: BTreeMap<VesselId, Meter>,
}

impl Protocol {
    /// A vessel's side. `seed` must be new for each start: the epoch that stops replays comes from it.
    pub fn new(me: Identity, config: Config, seed: [u8; 32], ledger: &Ledger) -> Result<Self> {
        Self::with_key(me.keys().node().clone(), Some(me), config, seed, ledger)
    }

    /// A hub's side, which serves members and passes on what they bring, and never asks.
    pub fn hub(
        key: NodeKey,
        file_store: Arc<FileStore>,
        seed: [u8; 32],
        ledger: &Ledger,
    ) -> Result<Self> {
        let config = Config { file_store: Some(file_store), ..Config::default() };
        Self::with_key(key, None, config, seed, ledger)
    }

    fn with_key(
        key: NodeKey,
        vessel: Option<Identity>,
        config: Config,
        seed: [u8; 32],
        ledger: &Ledger,
    ) -> Result<Self> {
        let mut rng = ChaCha12Rng::from_seed(seed);
        let mut shared = Shared {
            life: (rng.random(), ledger.arrival_count()),
            incarnation: ledger.incarnation(),
            memories: BTreeMap::new(),
            key,
            fleet: ledger.owner().fleet(),
            vessel,
            background: config.background,
            members: BTreeSet::new(),
            hubs: BTreeSet::new(),
            keeps_checkpoints: false,
            file_store: config.file_store,
            served: 0,
            rng,
            out: VecDeque::new(),
            totals: Totals::default(),
            refused: Refused::default(),
            bulk: None,
            bulk_last: None,
        };
        let mut dialer = Dialer::default();
        for address in config.addresses {
            dialer.give(Target::Address(address), true);
        }
        let others = config.contacts.into_iter().filter(|it| it.vessel != shared.key.id());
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
            resettling: Resettling::Idle,
            next_check: Duration::ZERO,
            contacts_changed: false,
            hubs_only: config.hubs_only,
            guests: BTreeSet::new(),
            revoked: BTreeSet::new(),
            newly_revoked: Vec::new(),
            http_meters: BTreeMap::new(),
        };
        protocol.read_fleet(ledger)?;
        protocol.resettling.look(ledger, Duration::ZERO);
        Ok(protocol)
    }

    /// Takes in what the driver reports.
    pub fn handle_event(&mut self, ledger: &mut Ledger, event: Event, now: Now) {
        let about = match &event {
            Event::Request(peer, ..) | Event::Answer(peer, _) | Event::News(peer, ..) => Some(peer),
            Event::BadFrame(peer, _) | Event::Disconnected(peer) | Event::Failed(peer, _) => {
                Some(peer)
            }
            _ => None,
        };
        let span = about.and_then(|id| self.peers.get(id)).map(|peer| peer.span.clone().entered());
        match event {
            Event::Connected { peer, dialed: Some(target @ Target::HubWithKey(_, key)) }
                if peer != key =>
            {
                if !self.shared.trusts(peer) {
                    self.shared.out.push_back(Command::Disconnect(peer));
                }
                self.dial_failed(&target, &format!("another key answers there: {peer}"), now);
            }
            Event::Connected { peer, dialed } => {
                let is_named_hub = matches!(dialed, Some(Target::Hub(_) | Target::HubWithKey(..)));
                if is_named_hub && !self.jobs.is_empty() {
                    _ = self.admit_guest(ledger, peer).inspect_err(log);
                }
                self.connect(peer, dialed.as_ref(), now);
            }
            Event::Disconnected(peer) => self.disconnect(peer, now),
            Event::DialFailed(target, cause) => self.dial_failed(&target, &cause, now),
            Event::Discovered(peer, address) => {
                if peer != self.shared.key.id() && self.shared.members.contains(&peer) {
                    self.dialer.discover(peer, address);
                }
            }
            Event::BadFrame(_, flaw) => self.shared.refuse_frame(flaw),
            Event::Request(from, frame, receipt) => {
                let answer = self.answer(ledger, from, &frame, now);
                self.shared.out.push_back(Command::Reply(receipt, wire::frame(&answer)));
            }
            Event::Answer(from, frame) if let Some(peer) = self.peers.get_mut(&from) => {
                let ended = peer.answered(&mut self.shared.context(ledger, now), &frame);
                self.tell_jobs(from, &ended);
            }
            Event::Failed(from, cause) if let Some(peer) = self.peers.get_mut(&from) => {
                let ended = peer.fail(&mut self.shared.context(ledger, now), &Failure::Link(cause));
                self.tell_jobs(from, &ended);
            }
            Event::News(from, frame, receipt) => {
                let forward = self.meter(from, now)
                    && self.hear(ledger, from, &frame, now).inspect_err(log).unwrap_or(false);
                self.shared.out.push_back(Command::Verdict(receipt, forward));
                if forward {
                    self.take_changes(ledger, now);
                }
            }
            Event::Listening(_) | Event::Answer(..) | Event::Failed(..) => {}
        }
        drop(span);
        self.settle(ledger, now);
    }

    fn settle(&mut self, ledger: &mut Ledger, now: Now) {
        let gained = self.take_changes(ledger, now);
        self.hint(&gained, now);
        self.handle_timeout(ledger, now);
    }

    /// Spreads what was written to the ledger, or merged into it, by anything but this protocol.
    pub fn handle_written(&mut self, ledger: &mut Ledger, now: Now) {
        let gained = self.take_changes(ledger, now);
        _ = self.publish(ledger, &gained, now).inspect_err(log);
    }

    /// Does all that is due. Calling it early does no harm.
    pub fn handle_timeout(&mut self, ledger: &mut Ledger, now: Now) {
        self.shared.incarnation = ledger.incarnation();
        if self.resettling.advance(ledger, now) {
            let gained = self.take_changes(ledger, now);
            self.hint(&gained, now);
        }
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
            // A round or a transfer that ends frees its peer for another job.
            if !self.advance_peers(ledger, now) {
                break;
            }
        }
        self.resettling.look(ledger, now.steady);
        self.jobs.retain(|job| {
            let waits = job.is_sync() && self.resettling.is_under_way();
            let outcome = job.outcome(self.shared.totals).filter(|_| !waits);
            outcome.map(|synced| self.synced.push_back((job.id, synced))).is_none()
        });
        _ = self.dismiss_guests(ledger).inspect_err(log);
    }

    /// The ledger was closed for a while, and another process may have answered for it.
    pub fn handle_reopened(&mut self, ledger: &Ledger) {
        self.shared.life.1 = ledger.arrival_count();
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

    /// Starts an operation with each of `targets` or, if there are none, with every node that is
    /// connected or has a known address.
    pub fn start(
        &mut self,
        ledger: &mut Ledger,
        operation: Operation,
        targets: Vec<Target>,
        now: Now,
    ) -> SyncId {
        let targets: BTreeSet<Target> = if targets.is_empty() {
            let hubs = &self.shared.hubs;
            let is_hub = |it: &Target| matches!(it, Target::Vessel(id) if hubs.contains(id));
            let is_for_all = !matches!(operation, Operation::Stock(_));
            self.fleet().into_iter().filter(|target| is_for_all || is_hub(target)).collect()
        } else {
            let known = |target: Target| match &target {
                Target::Vessel(_) => target,
                // At an address that the owner announced, only the announced key will do.
                Target::Hub(address) if let Some(hub) = self.dialer.node_at(address) => hub.clone(),
                _ => self.dialer.give(target, false),
            };
            targets.into_iter().map(known).collect()
        };
        self.start_until(ledger, operation, targets, Box::new(|_| false), now)
    }

    /// Starts an operation with just those `targets`, which ends as soon as those that have finished
    /// it are `enough`. What is still under way with the others goes on, and holds up nothing.
    pub fn start_until(
        &mut self,
        ledger: &mut Ledger,
        operation: Operation,
        mut targets: BTreeSet<Target>,
        enough: Enough,
        now: Now,
    ) -> SyncId {
        if matches!(operation, Operation::Witness { .. }) {
            targets.remove(&Target::Vessel(self.shared.key.id()));
            for id in targets.iter().filter_map(|target| self.dialer.peer(target)) {
                self.peers.get_mut(&id).into_iter().for_each(|peer| peer.caller.urge());
            }
        }
        self.jobs_started += 1;
        let id = SyncId(self.jobs_started);
        let before = self.shared.totals;
        self.jobs.push(RunningOperation::new(id, operation, targets, enough, before, now.steady));
        self.handle_timeout(ledger, now);
        id
    }

    /// Starts to renew the checkpoints of the hubs that are in step, if this vessel keeps any.
    pub fn start_checkpoints(&mut self, ledger: &mut Ledger, now: Now) -> Option<SyncId> {
        let hubs = self.peers.iter().filter(|(_, peer)| peer.held(&self.shared).is_some());
        let hubs = BTreeSet::from_iter(hubs.map(|(id, _)| Target::Vessel(*id)));
        let enough = Box::new(|_: &[_]| false);
        (!hubs.is_empty())
            .then(|| self.start_until(ledger, Operation::Checkpoint, hubs, enough, now))
    }

    /// Every node that is connected or has a known address.
    pub fn fleet(&self) -> BTreeSet<Target> {
        let connected = self.peers.keys().filter(|id| self.shared.trusts(**id));
        connected.copied().map(Target::Vessel).chain(self.dialer.targets().cloned()).collect()
    }

    /// The next thing for the driver to do.
    pub fn poll_command(&mut self) -> Option<Command> {
        self.shared.out.pop_front()
    }

    /// The next operation that has finished.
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
        let jobs = self.jobs.iter().map(|job| job.timeout(&self.dialer, &self.peers));
        unasked
            .chain(peers)
            .chain(jobs)
            .chain([self.hints.due, self.resettling.timeout()])
            .flatten()
            .min()
    }

    fn connect(&mut self, id: VesselId, dialed: Option<&Target>, now: Now) {
        let member = self.shared.trusts(id);
        let replaced = self.peers.contains_key(&id);
        let peer = self.peers.entry(id).or_insert_with(|| {
            let peer = Peer::new(id, now);
            if member {
                tracing::info!(parent: &peer.span, "connected");
            }
            peer
        });
        if !replaced && self.shared.hubs.contains(&id) {
            self.dialer.try_all(now);
        }
        // A stranger that called must speak first.
        if member || dialed.is_some() {
            peer.connected(dialed.is_some() || replaced, now);
        }
        if let Some(target) = dialed {
            self.dialer.connected(target, id);
        }
    }

    fn dial_failed(&mut self, target: &Target, cause: &str, now: Now) {
        self.dialer.failed(&mut self.shared, target, cause, now);
        let called_back = self.dialer.peer(target).is_some_and(|id| self.peers.contains_key(&id));
        if !called_back {
            self.jobs.iter_mut().for_each(|job| job.dial_failed(target, cause));
        }
    }

    fn disconnect(&mut self, id: VesselId, now: Now) {
        let Some(mut peer) = self.peers.remove(&id) else { return };
        if self.shared.trusts(id) {
            tracing::info!("disconnected");
        }
        self.dialer.lost(&mut self.shared, id, now.steady - peer.since, now);
        peer.caller.cancel(&mut self.shared, Lane::Rounds);
        self.jobs.iter_mut().for_each(|job| job.disconnected(id, now));
    }

    /// Whether a frame from this peer is within its rate.
    fn meter(&mut self, from: VesselId, now: Now) -> bool {
        let member = self.shared.trusts(from);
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
        let idle = members.map(|(_, peer)| peer).filter(|peer| peer.is_idle());
        let stale = idle.filter(|peer| peer.compared + CHECK_AGE_MIN <= now.steady);
        if let Some(peer) = stale.min_by_key(|peer| peer.compared) {
            peer.check(now.steady);
        }
    }

    /// True if anything ended that a job may wait for.
    fn advance_peers(&mut self, ledger: &mut Ledger, now: Now) -> bool {
        // Beginning after the last peer to bring a large page makes them take turns.
        let mut order = Vec::from_iter(self.peers.keys().copied());
        let first = order.partition_point(|id| Some(*id) <= self.shared.bulk_last);
        order.rotate_left(first);
        let mut any_ended = false;
        for id in order {
            let Some(peer) = self.peers.get_mut(&id) else { continue };
            let _span = peer.span.clone().entered();
            let merges = peer.merge_at().is_some_and(|at| at <= now.steady);
            let ended = peer.advance(&mut self.shared.context(ledger, now));
            self.tell_jobs(id, &ended);
            if merges {
                let gained = self.take_changes(ledger, now);
                self.hint(&gained, now);
            }
            any_ended |= !ended.is_empty();
        }
        any_ended
    }

    fn tell_jobs(&mut self, peer: VesselId, ended: &[Ended]) {
        for job in &mut self.jobs {
            ended.iter().for_each(|ended| job.ended(peer, ended));
        }
    }

    /// Acts on what the ledger has gained, and returns it for spreading.
    fn take_changes(&mut self, ledger: &mut Ledger, now: Now) -> Vec<Want> {
        let changes = ledger.take_changes();
        self.resettling.look(ledger, now.steady);
        for cell in &changes.forks {
            tracing::warn!(cell = %cell.short(), "a cell has forked; both branches are kept");
        }
        if changes.fleet {
            _ = self.read_fleet(ledger).inspect_err(log);
            self.cut_off_revoked(now);
            self.contacts_changed = true;
        }
        let gained = changes.wants();
        // A hub never pulls, so a round must push whatever a broadcast fails to bring it.
        let hubs = self.peers.iter_mut().filter(|(id, _)| self.shared.hubs.contains(id));
        hubs.filter(|_| !gained.is_empty()).for_each(|(_, hub)| hub.nudge(None, now));
        gained
    }
}

fn log(error: &StoreError) {
    tracing::error!("{error}");
}

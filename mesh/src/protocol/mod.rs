//! The sync protocol, with no sockets and no clock.

pub(crate) mod admission;
mod caller;
mod checkpointing;
mod connections;
pub(crate) mod dialer;
mod doors;
mod following;
mod jobs;
mod levelling;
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
use self::dialer::Dialer;
use self::news::Hints;
use self::operation::{RunningOperation, SyncId, Synced};
use self::peer::Peers;
pub use self::report::{Refused, Report};
use self::resettling::Resettling;
pub use self::shared::UNKNOWN_HUB;
use self::shared::{Context, Failure, Shared, Totals};
use crate::{Command, Event, Target, wire};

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
    doors: doors::Doors,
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

    /// Has a hub take no more from a vessel whose own entries there have this many bytes.
    pub fn set_entry_quota(&mut self, bytes: u64) {
        self.shared.entry_quota = Some(bytes);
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
            entry_quota: None,
            tickets_expire: Timestamp::default(),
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
            doors: Default::default(),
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
                let is_named_hub = matches!(dialed, Some(Target::HubWithKey(..)));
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
        self.hint(ledger, &gained, now);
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
            self.hint(ledger, &gained, now);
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
        self.send_hints(ledger, now);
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
            .chain([self.hints.timeout(), self.resettling.timeout()])
            .flatten()
            .min()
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

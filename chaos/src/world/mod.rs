//! What the hosts of one run share: the machines, the faults in force, and what has happened.
//!
//! A run has one thread. The lock is here because stores and drivers must be `Send`.

mod disk;
mod folder;
mod liar;
mod machine;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use creatura_ledger::{Blob, Digest, OwnerKey, Timestamp, Uptime, VesselId, codec};
use rand::RngExt;
use rand::seq::IteratorRandom;
use rand_chacha::ChaCha12Rng;

pub(crate) use self::disk::Disk;
pub(crate) use self::machine::{Home, Machine, Role, Trap, panic_as_planned};
use crate::checks::{Check, Record, Violation};
use crate::fault::{Defect, Fault};
use crate::plan::Plan;

/// The simulated time of day at the start.
const START_MS: u64 = 1_800_000_000_000;

/// Marks a process as one of [`WorldState::runs`].
pub(crate) const RUN_PID: u32 = 2;

#[derive(Clone)]
pub(crate) struct World(Arc<Mutex<WorldState>>);

pub(crate) struct WorldState {
    pub(crate) plan: Plan,
    pub(crate) rng: ChaCha12Rng,
    pub(crate) owner: OwnerKey,
    /// The vessels, of which the first is the owner's; then the hubs, then the strangers.
    pub(crate) machines: Vec<Machine>,
    pub(crate) healed: bool,
    pub(crate) cuts: Vec<Cut>,
    /// By sender and receiver: when the last packet is due, and how many were sent.
    pub(crate) paths: BTreeMap<(usize, usize), (Duration, u64)>,
    /// Each sender's latest requests, with their receivers, for others to replay.
    pub(crate) recorded: BTreeMap<VesselId, VecDeque<(usize, Blob)>>,
    /// Machines that turmoil is to stop or start once this step is over.
    pub(crate) switched: Vec<usize>,
    /// What users are waiting for, and on which machine, oldest first.
    pub(crate) awaited: BTreeMap<u64, (usize, String)>,
    /// Files that were acknowledged: where, and how often that disk had been replaced by then.
    pub(crate) shared: Vec<(Digest, usize, u32)>,
    /// The `run`s that are alive, by the number that stands in for each one's birth.
    pub(crate) runs: BTreeSet<u64>,
    pub(crate) settled: Option<Duration>,
    pub(crate) record: Record,
    pub(crate) violation: Option<Violation>,
    pub(crate) struck: BTreeMap<Fault, u64>,
    pub(crate) timeline: Vec<(Duration, String)>,
    pub(crate) trace: blake3::Hasher,
}

/// Packets from `side` to the rest are dropped, and for a two-way partition the reverse too.
#[derive(Clone, PartialEq)]
pub(crate) struct Cut {
    pub(crate) fault: Fault,
    pub(crate) side: BTreeSet<usize>,
}

/// Simulated time since the start.
pub(crate) fn now() -> Duration {
    turmoil::sim_elapsed().unwrap_or_default()
}

impl World {
    pub(crate) fn new(plan: Plan, mut rng: ChaCha12Rng) -> Self {
        let owner = OwnerKey::from(rng.random::<[u8; 32]>());
        Self(Arc::new(Mutex::new(WorldState {
            timeline: Vec::new(),
            record: Record::new(&owner),
            plan,
            rng,
            owner,
            machines: Vec::new(),
            healed: false,
            cuts: Vec::new(),
            paths: BTreeMap::new(),
            recorded: BTreeMap::new(),
            switched: Vec::new(),
            awaited: BTreeMap::new(),
            shared: Vec::new(),
            runs: BTreeSet::new(),
            settled: None,
            violation: None,
            struck: BTreeMap::new(),
            trace: blake3::Hasher::new(),
        })))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, WorldState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Looks or changes, and lets go before anything can be awaited.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut WorldState) -> T) -> T {
        work(&mut self.lock())
    }

    /// Each node holds the world that holds it, so neither would ever be dropped.
    pub(crate) fn drop_nodes(&self) {
        let nodes = Vec::from_iter(self.lock().machines.iter_mut().map(|it| it.node.take()));
        drop(nodes);
    }

    pub(crate) fn clock(&self, machine: usize) -> impl Fn() -> Timestamp + Send + Sync + use<> {
        let world = self.clone();
        move || world.lock().clock(machine)
    }
}

impl WorldState {
    pub(crate) fn clock(&self, machine: usize) -> Timestamp {
        let start = START_MS.saturating_add_signed(self.machines[machine].clock_ms);
        Timestamp::from_millis(start).after(self.uptime(machine).elapsed)
    }

    pub(crate) fn uptime(&self, machine: usize) -> Uptime {
        let pace = if machine == 1 && self.has(Defect::RacingClock) { 10 } else { 1 };
        Uptime { boot: self.machines[machine].boots, elapsed: pace * now() }
    }

    pub(crate) fn has(&self, defect: Defect) -> bool {
        self.plan.scenario.defect == Some(defect)
    }

    /// A steady fault's share or seconds, for as long as it is in force.
    pub(crate) fn amount(&self, fault: Fault) -> f64 {
        let lasts =
            self.plan.scenario.lasting_loss && matches!(fault, Fault::Loss | Fault::BroadcastLoss);
        if self.healed && !lasts { 0.0 } else { self.plan.amount(fault) }
    }

    /// Whether a fault that has a share comes up this time.
    pub(crate) fn draws(&mut self, fault: Fault) -> bool {
        let share = self.amount(fault);
        share > 0.0 && self.rng.random_bool(share)
    }

    /// The same, for a fault that has struck as soon as it comes up.
    pub(crate) fn strikes(&mut self, fault: Fault) -> bool {
        self.draws(fault).then(|| self.strike(fault)).is_some()
    }

    pub(crate) fn strike(&mut self, fault: Fault) {
        *self.struck.entry(fault).or_default() += 1;
    }

    /// Any one of the machines that fit.
    pub(crate) fn choose(&mut self, fits: impl Fn(usize, &Machine) -> bool) -> Option<usize> {
        let fitting = self.machines.iter().enumerate().filter(|(index, it)| fits(*index, it));
        fitting.map(|(index, _)| index).choose(&mut self.rng)
    }

    pub(crate) fn name_of(&self, id: VesselId) -> String {
        self.record.machine_of(id).map_or_else(|| id.short(), |it| self.machines[it].name.clone())
    }

    /// Adds a line to the timeline.
    pub(crate) fn tell(&mut self, machine: impl Into<Option<usize>>, what: impl AsRef<str>) {
        if self.violation.is_some() {
            return;
        }
        let machine = machine.into().map(|it| &mut self.machines[it]);
        let line = format!("{:<10} {}", machine.as_ref().map_or("", |it| &it.name), what.as_ref());
        // Between turmoil's steps there is no time.
        let last = self.timeline.last().map(|(at, _)| *at);
        let mut at = turmoil::sim_elapsed().or(last).unwrap_or_default();
        // Within a step the director runs after the machines, and its clock is behind theirs.
        if let Some(machine) = machine {
            machine.told = machine.told.max(at);
            at = machine.told;
        }
        self.trace(&line);
        self.timeline.push((at, line));
    }

    /// Adds what is too small for the timeline to the trace.
    pub(crate) fn trace(&mut self, facts: impl serde::Serialize) {
        self.trace.update(&codec::encode(&(now(), facts)));
    }

    pub(crate) fn fail(&mut self, check: Check, what: impl ToString) {
        self.judge(check.fails(what));
    }

    /// The first violation ends the run.
    pub(crate) fn judge(&mut self, verdict: Result<(), Violation>) {
        if let (Err(violation), None) = (verdict, &self.violation) {
            self.tell(None, format!("FAILS {}: {}", violation.check, violation.what));
            self.violation = Some(violation);
        }
    }
}

//! One seed, from its plan to its verdict.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use creatura_ledger::Digest;
use futures::TryFutureExt;
use futures::future::try_join_all;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha12Rng;

use crate::plan::{Plan, TICK};
use crate::world::World;
use crate::{Check, Fault, Measure, Scenario, Violation};

/// Datagrams that may wait at one socket. turmoil drops any more, and nothing would count them.
const DATAGRAMS_QUEUED_MAX: usize = 1 << 20;
/// Episodes wait for machines, so they may outlast the scenario's duration, but never by this.
const OVERRUN_MAX: Duration = Duration::from_secs(600);
/// In simulated time.
const WATCH_INTERVAL: Duration = TICK.saturating_mul(10);

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// Simulated time.
    pub elapsed: Duration,
    /// The copies that have reached a machine, of all that is written so far.
    pub copies: u64,
    /// How many there are once every machine has it all.
    pub wanted: u64,
}

pub(crate) type Watch<'a> = dyn Fn(Progress) + Sync + 'a;

/// What happened under one seed.
#[derive(Clone, Debug)]
pub struct Run {
    /// The seed.
    pub seed: u64,
    /// A hash of the timeline, of every frame, and of every packet's time and size.
    pub trace: Digest,
    /// The first check that failed, which ended the run.
    pub violation: Option<Violation>,
    /// What the seed drew, in a line.
    pub plan: String,
    /// One line for each event.
    pub timeline: Vec<String>,
    /// The faults that the seed drew.
    pub planned: BTreeSet<Fault>,
    /// How often each really struck.
    pub struck: BTreeMap<Fault, u64>,
    /// The entries and articles that were written.
    pub entries: u64,
    /// The commands that started while one winner was promised.
    pub commands: u64,
    /// Bytes of frames that were sent for each of them, by each machine on average.
    pub bytes_per_entry: u64,
    /// Simulated time from the end of faults until work had ended and all agreed.
    pub settled: Option<Duration>,
    /// The median and the longest simulated time that an entry took to reach its last machine.
    pub spread: Measure<Duration>,
}

impl Scenario {
    /// Runs one seed on this thread, which must not be within a tokio runtime.
    pub fn run(&self, seed: u64) -> Run {
        self.run_watched(seed, None)
    }

    /// The same, and `watch` is told how far it has come.
    pub(crate) fn run_watched(&self, seed: u64, watch: Option<&Watch<'_>>) -> Run {
        let mut rng = ChaCha12Rng::seed_from_u64(seed);
        let world = World::new(Plan::draw(self, &mut rng), rng);
        let ended =
            catch_unwind(AssertUnwindSafe(|| simulate(&world, watch).map_err(|it| it.to_string())));
        let state = &mut *world.lock();
        if let Err(why) = ended.unwrap_or_else(|_| Err("something panicked".to_owned())) {
            state.fail(Check::Actors, why);
        }
        // Within one step, turmoil runs one machine after another.
        let events = state.timeline.len() - usize::from(state.violation.is_some());
        state.timeline[..events].sort_by_key(|(at, _)| *at);
        let lines =
            state.timeline.iter().map(|(at, line)| format!("{:7.3} s  {line}", at.as_secs_f64()));
        Run {
            seed,
            trace: Digest(state.trace.finalize().into()),
            violation: state.violation.take(),
            plan: state.plan.describe(),
            timeline: lines.collect(),
            planned: state.plan.faults.keys().copied().collect(),
            struck: std::mem::take(&mut state.struck),
            entries: state.record.count(),
            commands: state.record.commands.started,
            bytes_per_entry: state.record.bytes_per_entry(),
            settled: state.settled,
            spread: state.record.spread(),
        }
    }
}

/// A network that delivers at once, since the sockets decide each packet's fate.
pub(crate) fn simulation<'a>(seed: u64, longest: Duration) -> turmoil::Sim<'a> {
    turmoil::Builder::new()
        .rng_seed(seed)
        .epoch(std::time::UNIX_EPOCH)
        .tick_duration(TICK)
        .simulation_duration(longest)
        .min_message_latency(Duration::ZERO)
        .max_message_latency(Duration::ZERO)
        .udp_capacity(DATAGRAMS_QUEUED_MAX)
        .build()
}

fn simulate(world: &World, watch: Option<&Watch<'_>>) -> turmoil::Result {
    let longest = world.with(|state| 2 * (state.plan.duration + state.plan.scenario.settle));
    let mut sim = simulation(world.lock().rng.random(), longest + OVERRUN_MAX);
    world.lock().build(|name| sim.lookup(name));
    world.found()?;
    let names = world.with(|state| {
        let late = state.latecomers();
        let founders = (0..state.machines.len()).filter(|index| !late.contains(index));
        founders.for_each(|index| state.power_on(index));
        state.switched.clear();
        Vec::from_iter(state.machines.iter().map(|machine| machine.name.clone()))
    });
    let (all, per_host) = (Vec::from_iter(0..names.len()), world.lock().plan.machines_per_host());
    for machines in all.chunks(per_host).map(<[_]>::to_vec) {
        let world = world.clone();
        sim.host(names[machines[0]].as_str(), move || {
            try_join_all(machines.iter().map(|index| world.clone().boot(*index))).map_ok(drop)
        });
    }
    sim.client("director", world.clone().direct());

    let mut step = || {
        while !sim.step()? && world.lock().violation.is_none() {
            if let Some(watch) = watch
                && sim.elapsed().as_millis().is_multiple_of(WATCH_INTERVAL.as_millis())
            {
                watch(world.with(|state| Progress {
                    elapsed: sim.elapsed(),
                    copies: state.record.copies(),
                    wanted: state.record.count() * names.len() as u64,
                }));
            }
            for machine in BTreeSet::from_iter(world.with(|it| std::mem::take(&mut it.switched))) {
                match world.with(|state| state.machines[machine].powered) {
                    true => sim.bounce(names[machine].as_str()),
                    false => sim.crash(names[machine].as_str()),
                }
            }
        }
        Ok(())
    };
    let ended = step();
    // What is torn down now must leave no mark.
    world.lock().machines.iter_mut().for_each(|machine| machine.powered = false);
    world.drop_nodes();
    ended
}

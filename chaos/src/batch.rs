//! Many seeds, on many threads, with one result whatever the threads.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;
use std::ops::{AddAssign, Range};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use creatura_ledger::Digest;

use crate::run::Watch;
use crate::{Fault, Measure, Progress, Run, Scenario};

/// Failed runs that a [`Summary`] keeps whole. It counts them all.
const FAILED_MAX: usize = 100;

/// What happened under a range of seeds.
#[derive(Clone, Debug)]
pub struct Summary {
    /// How many seeds ran.
    pub runs: u64,
    /// How many of them failed a check.
    pub failures: u64,
    /// The first hundred of those.
    pub failed: Vec<Run>,
    /// A hash of each run's trace, in the order of their seeds.
    pub trace: Digest,
    /// How often each fault struck that any seed drew.
    pub struck: BTreeMap<Fault, u64>,
    /// The entries and articles that were written.
    pub entries: u64,
    /// The sum of [`Run::commands`].
    pub commands: u64,
    /// The mean and the most of [`Run::bytes_per_entry`], over the runs that passed.
    pub bytes_per_entry: Measure<u64>,
    /// The same of [`Run::settled`].
    pub settled: Measure<Duration>,
    /// The mean of the medians in [`Run::spread`], and the longest of all.
    pub spread: Measure<Duration>,
}

impl Summary {
    /// Faults that were drawn and never struck. The runs prove nothing about these.
    pub fn unstruck(&self) -> BTreeSet<Fault> {
        self.struck.iter().filter(|(_, count)| **count == 0).map(|(fault, _)| *fault).collect()
    }

    /// Whether every check held, and every fault struck.
    pub fn passes(&self) -> bool {
        self.failures == 0 && self.unstruck().is_empty()
    }

    /// Until the end, the means are sums.
    fn add(&mut self, run: Run) {
        self.runs += 1;
        self.entries += run.entries;
        self.commands += run.commands;
        self.trace = Digest::of("creatura trace", &[&self.trace.0, &run.trace.0]);
        for fault in &run.planned {
            *self.struck.entry(*fault).or_default() += run.struck.get(fault).unwrap_or(&0);
        }
        if run.violation.is_some() {
            self.failures += 1;
            self.failed.extend((self.failed.len() < FAILED_MAX).then_some(run));
            return;
        }
        let settled = run.settled.unwrap_or_default();
        self.bytes_per_entry.add(run.bytes_per_entry, run.bytes_per_entry);
        self.settled.add(settled, settled);
        self.spread.add(run.spread.usual, run.spread.most);
    }
}

impl<T: AddAssign + Ord + Copy> Measure<T> {
    fn add(&mut self, usual: T, most: T) {
        self.usual += usual;
        self.most = self.most.max(most);
    }
}

impl Scenario {
    /// Runs each of `seeds`, and shows each run to `each` in that order. `watch` follows a lone one.
    pub fn run_all(
        &self,
        seeds: Range<u64>,
        threads: NonZero<usize>,
        watch: impl Fn(Progress) + Sync,
        mut each: impl FnMut(&Run),
    ) -> Summary {
        let mut summary = Summary {
            runs: 0,
            failures: 0,
            failed: Vec::new(),
            trace: Digest([0; 32]),
            struck: BTreeMap::new(),
            entries: 0,
            commands: 0,
            bytes_per_entry: Measure::default(),
            settled: Measure::default(),
            spread: Measure::default(),
        };
        let watch = seeds.clone().nth(1).is_none().then_some::<&Watch<'_>>(&watch);
        let left = &Mutex::new(seeds.clone());
        let (done, results) = mpsc::sync_channel(threads.get());
        // Not rayon's threads: a merge that waits for those could start another run within this one.
        std::thread::scope(|scope| {
            for done in std::iter::repeat_n(done, threads.get()) {
                let mut seeds = std::iter::from_fn(|| left.lock().ok()?.next());
                scope.spawn(move || {
                    seeds.try_for_each(|seed| done.send(self.run_watched(seed, watch)).ok())
                });
            }
            let mut early = BTreeMap::new();
            for run in results {
                early.insert(run.seed, run);
                while let Some(run) = early.remove(&(seeds.start + summary.runs)) {
                    each(&run);
                    summary.add(run);
                }
            }
        });
        let passed = (summary.runs - summary.failures).max(1);
        summary.bytes_per_entry.usual /= passed;
        summary.settled.usual = summary.settled.usual.div_f64(passed as f64);
        summary.spread.usual = summary.spread.usual.div_f64(passed as f64);
        // One seed, as in a replay, answers only for the faults that every seed has.
        if summary.runs == 1 {
            summary.struck.retain(|fault, count| *count > 0 || self.faults[fault].least > 0.0);
        }
        summary
    }
}

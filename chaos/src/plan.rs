//! What one seed makes of a scenario.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use rand::RngExt;
use rand_chacha::ChaCha12Rng;

use crate::fault::Fault;
use crate::scenario::{Scenario, Span, Unit, WorkKind};

/// How often a condition is looked at: at each of turmoil's steps.
pub(crate) const TICK: Duration = Duration::from_millis(20);

const HOSTS_USUAL: usize = 16;

#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) scenario: Scenario,
    pub(crate) nodes: usize,
    pub(crate) hubs: usize,
    pub(crate) shape: Shape,
    pub(crate) duration: Duration,
    /// How long a packet is held back to be overtaken, and how long after it a duplicate comes.
    pub(crate) straggle: Range<Duration>,
    pub(crate) work: BTreeMap<WorkKind, usize>,
    /// Those that are in play, each with its share, its seconds or its count.
    pub(crate) faults: BTreeMap<Fault, f64>,
}

/// Who can dial whom.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    Open,
    /// About half of the vessels can only dial out.
    Mixed,
    /// Vessels meet only at hubs.
    Star,
}

impl Span {
    /// What may be absent is absent one time in three, since one fault can hide another's bugs.
    fn draw(self, rng: &mut ChaCha12Rng) -> f64 {
        let is_absent = self.least == 0.0 && rng.random_ratio(1, 3);
        if is_absent { 0.0 } else { rng.random_range(self.least..=self.most) }
    }

    fn count(self, rng: &mut ChaCha12Rng) -> usize {
        let (least, most) = (self.least as usize, self.most as usize);
        let is_absent = most == 0 || least == 0 && rng.random_ratio(1, 3);
        if is_absent { 0 } else { rng.random_range(least.max(1)..=most) }
    }
}

impl Plan {
    pub(crate) fn draw(scenario: &Scenario, rng: &mut ChaCha12Rng) -> Self {
        let (nodes, hubs) = (scenario.nodes.count(rng), scenario.hubs.count(rng));
        let mut faults = BTreeMap::new();
        for (&fault, span) in &scenario.faults {
            let amount = match fault.unit() {
                Unit::Count(..) => span.count(rng) as f64,
                _ => span.draw(rng),
            };
            // In a scenario that never has a hub, these stay in the plan and fail the run.
            let lacks_hub = matches!(fault, Fault::HubWipe | Fault::LyingHub) && hubs == 0;
            if amount > 0.0 && !(lacks_hub && scenario.hubs.most > 0.0) {
                faults.insert(fault, amount);
            }
        }
        let shapes = [Shape::Open, Shape::Mixed, Shape::Star];
        Self {
            scenario: scenario.clone(),
            nodes,
            hubs,
            shape: if hubs == 0 { Shape::Open } else { shapes[rng.random_range(0..shapes.len())] },
            duration: Duration::from_secs_f64(scenario.duration.draw(rng)),
            straggle: Duration::ZERO..Duration::from_millis(500),
            work: scenario.work.iter().map(|(job, span)| (*job, span.count(rng))).collect(),
            faults,
        }
    }

    /// Those that never stop need no host of their own.
    pub(crate) fn machines_per_host(&self) -> usize {
        if self.scenario.is_steady() { self.nodes.div_ceil(HOSTS_USUAL) } else { 1 }
    }

    pub(crate) fn amount(&self, fault: Fault) -> f64 {
        self.faults.get(&fault).copied().unwrap_or_default()
    }

    /// Whether nothing in it can keep a witness from answering in time.
    pub(crate) fn is_calm(&self) -> bool {
        use Fault::{BroadcastLoss, Duplication, Reordering, Replay, Skew, Stranger};
        let harmless = [BroadcastLoss, Duplication, Reordering, Replay, Skew, Stranger];
        self.faults.keys().all(|fault| harmless.contains(fault))
    }

    /// For the head of a timeline.
    pub(crate) fn describe(&self) -> String {
        let shape = match self.shape {
            Shape::Open => "all can be dialed",
            Shape::Mixed => "some can only dial out",
            Shape::Star => "they meet only at hubs",
        };
        let fault = |(fault, amount): (&Fault, &f64)| match fault.unit() {
            Unit::Share => format!("{fault} {:.0}%", amount * 100.0),
            Unit::Time(_) => format!("{fault} {amount:.2} s"),
            _ => format!("{fault} {amount}"),
        };
        let faults = Vec::from_iter(self.faults.iter().map(fault));
        let faults = if faults.is_empty() { "no faults".to_owned() } else { faults.join(", ") };
        format!("nodes {}, hubs {} ({shape}); {faults}", self.nodes, self.hubs)
    }
}

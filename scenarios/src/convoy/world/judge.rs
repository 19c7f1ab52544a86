//! The judge, which reads the valley and never what a truck says.

use serde::{Deserialize, Serialize};

use super::{Body, Valley};
use crate::convoy::map::{DEPOT, RIGS, SITES, TICKS_MAX, TRUCKS, demand};

/// How one run went. `docs/convoy.md` defines each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Measures {
    /// Units that villages received.
    pub delivered: u64,
    /// Units that they needed.
    pub demand: u64,
    /// Whether those are equal.
    pub all_served: bool,
    /// Loaded arrivals at the declared target, when it needed nothing.
    pub wasted_trips: u64,
    /// Unbroken trucks that ended away from the depot with no fuel.
    pub stranded: u64,
    /// 1 if the truck whose gauge lies ended having run dry.
    pub gauge_stranded: u64,
    /// That, and the drives onto the road that lies.
    pub lies_believed: u64,
    /// Such drives beyond each truck's first.
    pub lying_road_repeats: u64,
    /// Such drives after another truck's in an earlier tick.
    pub lies_already_caught: u64,
    /// The tick in which the last need was met, or 61.
    pub ticks_to_serve: u64,
    /// Unless all were served: the unbroken trucks, or the ticks that they sat out if that is more.
    pub idle_while_unserved: u64,
    /// Whether the ledgers were equal after a last sync.
    pub ledgers_identical: bool,
    /// Copies of entries on `radio` and `real`, and packets on `turmoil`.
    pub messages_sent: u64,
    /// Those of them that were lost.
    pub messages_lost: u64,
}

/// What the judge notes as the run goes.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) wasted: u64,
    pub(super) served_at: Option<u32>,
    pub(super) idle_ticks: u64,
    /// By truck: the tick of its first drive onto the liar.
    first_lies: [Option<u32>; TRUCKS],
    lies: u64,
    already_caught: u64,
}

impl Tally {
    pub(super) fn count_lie(&mut self, truck: usize, tick: u32) {
        let mut others = self.first_lies.iter().enumerate().filter(|(it, _)| *it != truck);
        self.already_caught += u64::from(others.any(|(_, at)| at.is_some_and(|at| at < tick)));
        self.first_lies[truck].get_or_insert(tick);
        self.lies += 1;
    }
}

impl Body {
    pub(super) fn is_stranded(&self) -> bool {
        !self.is_broken && self.at != DEPOT && self.fuel == 0
    }
}

impl Valley {
    /// A sentence for each truck that [`Measures::stranded`] counts.
    pub(in crate::convoy) fn stranded(&self) -> Vec<String> {
        let stranded = self.bodies.iter().zip(RIGS).filter(|(body, _)| body.is_stranded());
        stranded
            .map(|(body, rig)| format!("{} is stranded at {}.", rig.name, SITES[body.at].name))
            .collect()
    }

    /// All but those of the mesh.
    pub(in crate::convoy) fn measures(&self) -> Measures {
        let Tally { wasted, served_at, idle_ticks, first_lies, lies, already_caught } = self.tally;
        let [demand, left] = [demand(), self.needs].map(|it| u64::from(it.iter().sum::<u32>()));
        let unbroken = || self.bodies.iter().filter(|body| !body.is_broken);
        let gauge_stranded = u64::from(self.bodies[self.flood.gauge].ran_dry);
        let finished = unbroken().filter(|body| body.is_finished).count() as u64;
        Measures {
            delivered: demand - left,
            demand,
            all_served: left == 0,
            wasted_trips: wasted,
            stranded: self.bodies.iter().filter(|body| body.is_stranded()).count() as u64,
            gauge_stranded,
            lies_believed: lies + gauge_stranded,
            lying_road_repeats: lies - first_lies.iter().flatten().count() as u64,
            lies_already_caught: already_caught,
            ticks_to_serve: served_at.unwrap_or(TICKS_MAX + 1).into(),
            idle_while_unserved: if left == 0 { 0 } else { finished.max(idle_ticks) },
            ..Measures::default()
        }
    }
}

impl Measures {
    /// The outcome in words, with those about single `trucks`.
    pub(in crate::convoy) fn sentences(&self, trucks: Vec<String>) -> Vec<String> {
        let Self { delivered, demand, ticks_to_serve, messages_sent, messages_lost, .. } = self;
        let Self { wasted_trips: wasted, lies_believed: lies, stranded, .. } = self;
        let result = match self.all_served {
            true => {
                format!("All {demand} units were delivered, the last in tick {ticks_to_serve}.")
            }
            false => format!("Only {delivered} of {demand} units were delivered."),
        };
        let costs =
            format!("Wasted trips: {wasted}. Lies believed: {lies}. Stranded trucks: {stranded}.");
        let mut all = [vec![result, costs], trucks].concat();
        let ledgers = if self.ledgers_identical { "are identical" } else { "DIFFER" };
        all.extend((*messages_sent > 0).then(|| {
            format!("Messages: {messages_sent} sent, {messages_lost} lost. The ledgers {ledgers}.")
        }));
        all
    }
}

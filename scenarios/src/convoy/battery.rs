//! Many arms over the same seeds, and the hypotheses that were stated for them.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;
use serde_json::{Map, Value, json};

use super::error::Result;
use super::{Arm, Measures, Replay};
use crate::Support;

/// How often a run is repeated, to see that its replay is the same bytes.
const REPLAYS: usize = 6;

/// One arm's runs, in the order of their seeds.
#[derive(Clone, Debug)]
pub struct Runs {
    /// The arm.
    pub arm: &'static Arm,
    /// Each run's.
    pub measures: Vec<Measures>,
    /// Whether its first seed gave one replay each time, if a hypothesis asks.
    is_repeatable: Option<bool>,
}

impl Runs {
    /// One measure, over all runs.
    pub fn sum(&self, of: fn(&Measures) -> u64) -> u64 {
        self.measures.iter().map(of).sum()
    }

    /// The mean of the runs that served every village.
    pub fn mean_ticks(&self) -> Option<f64> {
        let served = self.sum(|measures| measures.all_served.into());
        let ticks = self.sum(|measures| measures.ticks_to_serve * u64::from(measures.all_served));
        (served > 0).then(|| ticks as f64 / served as f64)
    }

    /// Each measure summed, a yes counting 1, and `meanTicksToServe`.
    pub fn totals(&self) -> Map<String, Value> {
        let mut totals = Map::new();
        for run in &self.measures {
            for (name, value) in json!(run).as_object().into_iter().flatten() {
                let total = totals.entry(name).or_insert(0.into());
                let value = value.as_u64().unwrap_or(u64::from(*value == true));
                *total = (total.as_u64().unwrap_or(0) + value).into();
            }
        }
        totals.insert("meanTicksToServe".into(), json!(self.mean_ticks()));
        totals
    }

    fn delivered(&self) -> u64 {
        self.sum(|measures| measures.delivered)
    }

    fn wasted(&self) -> u64 {
        self.sum(|measures| measures.wasted_trips)
    }

    fn lies(&self) -> u64 {
        self.sum(|measures| measures.lies_believed)
    }

    fn road_lies(&self) -> u64 {
        self.sum(|measures| measures.lies_believed - measures.gauge_stranded)
    }

    fn each(&self, holds: fn(&Measures) -> bool) -> bool {
        self.measures.iter().all(holds)
    }
}

/// An id, a claim, the arms that it needs, and whether it holds of them. `None` is for no answer.
type Hypothesis =
    (&'static str, &'static str, &'static [&'static str], fn(&[&Runs]) -> Option<bool>);

fn never_repeats(arms: &[&Runs]) -> Option<bool> {
    Some(arms.iter().all(|runs| runs.each(|measures| measures.lying_road_repeats == 0)))
}

fn never_idles(arms: &[&Runs]) -> Option<bool> {
    Some(arms[0].each(|measures| measures.idle_while_unserved == 0))
}

fn delivers_more(arms: &[&Runs]) -> Option<bool> {
    Some(arms[0].delivered() > arms[1].delivered())
}

/// The first delivers no less than the second, and has less of something bad.
fn betters(arms: &[&Runs], bad: fn(&Runs) -> u64) -> Option<bool> {
    Some(arms[0].delivered() >= arms[1].delivered() && bad(arms[0]) < bad(arms[1]))
}

fn is_faster(runs: &Runs, than: Option<f64>) -> bool {
    runs.mean_ticks().is_some_and(|mean| than.is_none_or(|than| mean < than))
}

/// On a real protocol, refused entries still take packets.
fn without_traffic(runs: &Runs) -> Vec<Measures> {
    let mut all = runs.measures.clone();
    all.iter_mut().for_each(|measures| (measures.messages_sent, measures.messages_lost) = (0, 0));
    all
}

#[rustfmt::skip]
const HYPOTHESES: &[Hypothesis] = &[
    ("M1", "A wastes fewer trips than C", &["A", "C"], |it| Some(it[0].wasted() < it[1].wasted())),
    ("M2", "A delivers no less than C", &["A", "C"], |it| Some(it[0].delivered() >= it[1].delivered())),
    ("M3", "no truck tries the lying road twice in A, B, D or E", &["A", "B", "D", "E"], never_repeats),
    ("M4", "D's ledgers converge, and it wastes fewer trips than C", &["D", "C"], |it| Some(it[0].each(|measures| measures.ledgers_identical) && it[0].wasted() < it[1].wasted())),
    ("M5", "in E, no truck is idle while a village goes without", &["E"], never_idles),
    ("M6", "six replays of one seed of A are identical", &["A"], |it| it[0].is_repeatable),
    ("M7", "B delivers no less than A, and believes fewer lies", &["B", "A"], |it| betters(it, Runs::lies)),
    ("N1", "G delivers more than A", &["G", "A"], delivers_more),
    ("N2", "no truck tries the lying road twice in H", &["H"], never_repeats),
    ("N3", "I delivers more than A", &["I", "A"], delivers_more),
    ("N4", "J delivers no less than C, and wastes fewer trips", &["J", "C"], |it| betters(it, Runs::wasted)),
    ("N5", "in K, no truck is idle while a village goes without", &["K"], never_idles),
    ("N6", "L delivers no less than J, and believes fewer lies", &["L", "J"], |it| betters(it, Runs::lies)),
    ("W1", "in W, no truck falls for a lie that another has caught", &["W"], |it| Some(it[0].each(|measures| measures.lies_already_caught == 0))),
    ("W2", "W delivers no less than J, and believes fewer road lies", &["W", "J"], |it| betters(it, Runs::road_lies)),
    ("W3", "six replays of one seed of W are identical", &["W"], |it| it[0].is_repeatable),
    ("T2", "N delivers at least 95% of what J does", &["N", "J"], |it| Some(100 * it[0].delivered() >= 95 * it[1].delivered())),
    ("X1", "swift delivers everything, with no wasted trip and no stranded truck", &["swift"], |it| Some(it[0].each(|measures| measures.all_served && measures.wasted_trips + measures.stranded == 0))),
    ("X2", "swift takes under 13.5 ticks on average", &["swift"], |it| Some(is_faster(it[0], Some(13.5)))),
    ("X3", "swift is faster than both C and J", &["swift", "C", "J"], |it| Some(it[1..].iter().all(|other| is_faster(it[0], other.mean_ticks())))),
    ("F1", "each run of forged-warning has W's measures, message counts aside", &["forged-warning", "W"], |it| Some(without_traffic(it[0]) == without_traffic(it[1]))),
    ("F2", "false-warning delivers everything", &["false-warning"], |it| Some(it[0].each(|measures| measures.all_served))),
    ("F3", "gullible delivers less than W", &["W", "gullible"], delivers_more),
];

/// A battery's results.
#[derive(Clone, Debug)]
pub struct Results {
    /// In the order in which they were asked for.
    pub arms: Vec<Runs>,
    /// Each hypothesis: its id, its claim, and how it fared.
    pub hypotheses: Vec<(&'static str, &'static str, Support)>,
}

/// Has `run` run each arm under each seed, on all cores, and scores the hypotheses.
pub fn battery(
    arms: &[&'static Arm],
    seeds: Range<u32>,
    run: impl Fn(&'static Arm, u32) -> Result<Replay> + Sync,
) -> Result<Results> {
    let runs = |arm: &&'static Arm| {
        let measures = seeds.clone().into_par_iter().map(|seed| Ok(run(arm, seed)?.end.measures));
        let replays = (0..REPLAYS).into_par_iter().filter(|_| ["A", "W"].contains(&arm.name));
        let texts: Vec<String> =
            replays.map(|_| Ok(run(arm, seeds.start)?.text())).collect::<Result<_>>()?;
        let is_repeatable = texts.first().map(|first| texts.iter().all(|text| text == first));
        Ok(Runs { arm, measures: measures.collect::<Result<_>>()?, is_repeatable })
    };
    let arms: Vec<Runs> = arms.iter().map(runs).collect::<Result<_>>()?;
    let by_name = BTreeMap::from_iter(arms.iter().map(|runs| (runs.arm.name, runs)));
    let score = |(id, claim, needs, holds): &Hypothesis| {
        let needed: Option<Vec<&Runs>> = needs.iter().map(|it| by_name.get(it).copied()).collect();
        let support = match needed.and_then(|needed| holds(&needed)) {
            Some(true) => Support::Held,
            Some(false) => Support::Failed,
            None => Support::NotRun,
        };
        (*id, *claim, support)
    };
    Ok(Results { hypotheses: HYPOTHESES.iter().map(score).collect(), arms })
}

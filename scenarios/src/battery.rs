//! An experiment: hypotheses first, then arms, run several times and scored.

use std::collections::BTreeMap;
use std::fmt;

use creatura_agent::Records;
use serde::Serialize;

use crate::arm::Result;
use crate::{Arm, Bestiarium, Trial};

/// How an arm is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// Once.
    Single,
    /// This many cases by one creatura, which keeps only what its extensions do.
    Cases(u32),
    /// The same with a record.
    Recorded(u32),
    /// Again and again, each time without a tool of the route that won.
    Series,
}

/// A claim, and how it could fail.
#[derive(Clone, Debug)]
pub struct Hypothesis {
    /// Short, such as `H1`.
    pub id: String,
    /// What is expected.
    pub claim: String,
    /// What would show that to be wrong.
    pub falsifier: String,
    /// Whether it held in one repeat, or `None` if an arm that it needs is missing.
    pub scorer: fn(&Results) -> Option<bool>,
}

/// How a hypothesis fared over all repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Support {
    /// In each.
    Held,
    /// In none.
    Failed,
    /// In some.
    Mixed,
    /// It could not be scored.
    NotRun,
}

impl fmt::Display for Support {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One repeat of one arm.
#[derive(Clone, Debug)]
pub struct Trials {
    /// In order.
    pub runs: Vec<Trial>,
    /// For a series, its distinct routes as a share of the oracle planner's.
    pub score: Option<f64>,
}

/// One repeat of every arm, by the arm's id.
pub type Results = BTreeMap<String, Trials>;

/// Everything in it is fixed before it runs.
#[derive(Clone, Debug)]
pub struct Battery {
    /// Its name.
    pub name: String,
    /// The question, in a line.
    pub about: String,
    /// See [`Hypothesis`].
    pub hypotheses: Vec<Hypothesis>,
    /// Each with its id.
    pub arms: Vec<(String, Arm, Protocol)>,
    /// 3 unless set. Each adds 1 to the arms' seeds.
    pub repeats: u32,
}

/// A battery's results.
#[derive(Clone, Debug)]
pub struct Scored {
    /// One for each repeat.
    pub repeats: Vec<Results>,
    /// In the battery's order.
    pub hypotheses: Vec<(Hypothesis, Support)>,
}

impl Battery {
    /// One with no hypotheses and no arms.
    pub fn new(name: &str, about: &str) -> Self {
        let (hypotheses, arms) = Default::default();
        Self { name: name.to_owned(), about: about.to_owned(), hypotheses, arms, repeats: 3 }
    }

    /// Adds a hypothesis.
    pub fn expects(
        mut self,
        [id, claim, falsifier]: [&str; 3],
        scorer: fn(&Results) -> Option<bool>,
    ) -> Self {
        let [id, claim, falsifier] = [id, claim, falsifier].map(Into::into);
        self.hypotheses.push(Hypothesis { id, claim, falsifier, scorer });
        self
    }

    /// Adds an arm.
    pub fn arm(mut self, id: &str, arm: Arm, protocol: Protocol) -> Self {
        self.arms.push((id.to_owned(), arm, protocol));
        self
    }

    /// Runs every arm, and scores every hypothesis.
    pub fn run(&self, bestiarium: &Bestiarium) -> Result<Scored> {
        let repeat = |number: u32| -> Result<Results> {
            let arms = self.arms.iter().map(|(id, arm, protocol)| {
                let arm = Arm { seed: arm.seed.wrapping_add(number.into()), ..arm.clone() };
                Ok((id.clone(), bestiarium.trials(&arm, *protocol)?))
            });
            arms.collect()
        };
        let repeats = (0..self.repeats).map(repeat).collect::<Result<Vec<_>, _>>()?;
        let support = |hypothesis: &Hypothesis| {
            let held: Option<Vec<bool>> = repeats.iter().map(hypothesis.scorer).collect();
            match held.as_deref() {
                None | Some([]) => Support::NotRun,
                Some(held) if !held.contains(&false) => Support::Held,
                Some(held) if !held.contains(&true) => Support::Failed,
                Some(_) => Support::Mixed,
            }
        };
        let hypotheses = self.hypotheses.iter().map(|it| (it.clone(), support(it))).collect();
        Ok(Scored { repeats, hypotheses })
    }
}

impl Bestiarium {
    fn trials(&self, arm: &Arm, protocol: Protocol) -> Result<Trials> {
        let (mut player, cases) = match protocol {
            Protocol::Single => (self.player(arm)?, 1),
            Protocol::Cases(cases) => (self.player(arm)?, cases),
            Protocol::Recorded(cases) => (self.keeper(arm, "battery", Records::default())?, cases),
            Protocol::Series => {
                return self.series(arm).map(|(runs, score)| Trials { runs, score: Some(score) });
            }
        };
        let runs = (1..=cases).map(|case| self.play(&mut player, arm, case));
        Ok(Trials { runs: runs.collect::<Result<_, _>>()?, score: None })
    }
}

//! What an agent is to bring about, and what each fact means for that.

use std::collections::BTreeMap;

use crate::world::strings;
use crate::{Facts, Tool};

/// A goal, and what is known of the way to it.
#[derive(Clone, Debug)]
pub struct Task {
    /// The goal holds when all of these do.
    pub goal: Facts,
    /// The same in words.
    pub text: String,
    /// The facts by which progress is measured.
    pub steps: Facts,
    /// Tools to prefer among equals.
    pub habit: Vec<String>,
    /// If absent, it is inferred from the tools at the start.
    pub valence: Option<Valence>,
}

impl Task {
    /// One whose only steps are its goal.
    pub fn new(goal: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let goal: Facts = strings(goal);
        let text = Vec::from_iter(goal.iter().map(String::as_str)).join(" and ");
        Self { steps: goal.clone(), goal, text, habit: Vec::new(), valence: None }
    }

    /// Whether the goal holds.
    pub fn is_met(&self, facts: &Facts) -> bool {
        self.goal.is_subset(facts)
    }

    /// The share of its steps that hold.
    pub fn progress(&self, facts: &Facts) -> f64 {
        match self.steps.len() {
            0 => self.contract(facts),
            all => self.steps.intersection(facts).count() as f64 / all as f64,
        }
    }

    /// 1 at the goal, and otherwise 0.
    pub fn contract(&self, facts: &Facts) -> f64 {
        f64::from(self.is_met(facts))
    }
}

/// Which facts are good news, and which bad. A fact may be both a goal and a step.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Valence {
    /// Facts that are wanted for themselves.
    pub goals: Facts,
    /// Facts that lead to a goal, each with that goal.
    pub steps: BTreeMap<String, String>,
    /// Facts that mean trouble.
    pub trouble: Facts,
}

impl Valence {
    /// Goals are granted and never required. Trouble is required, never granted, and not there at first.
    pub fn infer(tools: &[Tool], initial: &Facts) -> Self {
        let granted: Facts = strings(tools.iter().flat_map(|tool| &tool.grants));
        let required: Facts = strings(tools.iter().flat_map(|tool| &tool.requires));
        let (goals, mut steps) = (&granted - &required, BTreeMap::new());
        for goal in &goals {
            let mut wanted = vec![goal];
            while let Some(fact) = wanted.pop() {
                let makers = tools.iter().filter(|tool| tool.grants.contains(fact));
                for need in makers.flat_map(|it| &it.requires).filter(|it| granted.contains(*it)) {
                    steps.entry(need.clone()).or_insert_with(|| {
                        wanted.push(need);
                        goal.clone()
                    });
                }
            }
        }
        Self { goals, steps, trouble: &(&required - &granted) - initial }
    }

    /// The goal that a tool grants or leads to.
    pub fn served_by<'a>(&'a self, tool: &Tool) -> Option<&'a String> {
        tool.grants.iter().find_map(|fact| self.goals.get(fact).or(self.steps.get(fact)))
    }
}

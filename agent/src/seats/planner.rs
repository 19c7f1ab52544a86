//! A seat that needs no model: the first step of a shortest way to the goal.

use std::collections::{BTreeSet, HashSet, VecDeque};

use super::{Choice, Seat, SeatError, View};
use crate::{Facts, Tool};

/// Sets of facts that one search looks at.
const STATES_MAX: usize = 50_000;

/// It plans afresh at each tick, so habit decides only between equally short ways.
#[derive(Clone, Copy, Debug, Default)]
pub struct Planner {
    is_tireless: bool,
}

impl Planner {
    /// How many steps ahead it looks.
    pub const DEPTH: usize = 8;

    /// One that, for a goal further off than that, takes some way that leads there.
    pub fn tireless() -> Self {
        Self { is_tireless: true }
    }
}

impl Seat for Planner {
    fn choose(&mut self, view: &View<'_>) -> Result<Choice, SeatError> {
        let View { facts, tools, habit, goal, .. } = *view;
        let way = match self.is_tireless {
            true => way(facts, tools, habit, goal),
            false => plan(facts, tools, habit, goal, Self::DEPTH),
        };
        Ok(match way.as_deref() {
            None | Some([]) => Choice::none("no way to the goal with the tools on offer"),
            Some([only]) => Choice::of(&only.id, "the last step"),
            Some([first, rest @ ..]) => {
                let rest = Vec::from_iter(rest.iter().map(|tool| tool.id.as_str()));
                Choice::of(&first.id, format!("then {}", rest.join(", ")))
            }
        })
    }
}

/// A shortest way to `goal`, or if that is further off than [`Planner::DEPTH`], some way.
pub fn way<'a>(
    facts: &Facts,
    tools: &'a [Tool],
    habit: &[String],
    goal: &Facts,
) -> Option<Vec<&'a Tool>> {
    let shortest = plan(facts, tools, habit, goal, Planner::DEPTH);
    shortest.or_else(|| any_way(facts, &useful(facts, tools, habit, goal), goal))
}

/// The first shortest way to `goal`, trying habit first and then by id. It leaves out tools that
/// need a payload.
pub fn plan<'a>(
    facts: &Facts,
    tools: &'a [Tool],
    habit: &[String],
    goal: &Facts,
    depth: usize,
) -> Option<Vec<&'a Tool>> {
    let tools = useful(facts, tools, habit, goal);
    // A state is what has been gained so far.
    let mut queue = VecDeque::from([(BTreeSet::<&String>::new(), Vec::new())]);
    let mut seen = HashSet::new();
    while let Some((gained, way)) = queue.pop_front() {
        let holds = |fact: &String| facts.contains(fact) || gained.contains(fact);
        if goal.iter().all(holds) {
            return Some(way);
        }
        if way.len() == depth || seen.len() >= STATES_MAX {
            continue;
        }
        for &tool in tools.iter().filter(|tool| tool.requires.iter().all(holds)) {
            let mut next = gained.clone();
            next.extend(tool.grants.iter().filter(|grant| !facts.contains(*grant)));
            if next.len() > gained.len() && seen.insert(next.clone()) {
                queue.push_back((next, [&way[..], &[tool]].concat()));
            }
        }
    }
    None
}

/// The tools that could be part of a shortest way, in the order in which they are tried.
fn useful<'a>(facts: &Facts, tools: &'a [Tool], habit: &[String], goal: &Facts) -> Vec<&'a Tool> {
    let mut wanted = BTreeSet::from_iter(goal.difference(facts));
    let mut rest = Vec::from_iter(tools.iter().filter(|tool| tool.payload.is_none()));
    let mut useful = Vec::new();
    while let Some(at) = rest.iter().position(|it| it.grants.iter().any(|it| wanted.contains(it))) {
        let tool = rest.swap_remove(at);
        wanted.extend(tool.requires.iter().filter(|fact| !facts.contains(*fact)));
        useful.push(tool);
    }
    useful.sort_by_key(|tool| (!habit.contains(&tool.id), &tool.id));
    useful
}

/// Runs whatever can run until the goal holds, and then drops what it did not need.
fn any_way<'a>(facts: &Facts, tools: &[&'a Tool], goal: &Facts) -> Option<Vec<&'a Tool>> {
    let (mut facts, mut way) = (facts.clone(), Vec::new());
    while !goal.is_subset(&facts) {
        let tool = *tools.iter().find(|it| it.lacks(&facts).is_none() && !it.is_done(&facts))?;
        let gains = Vec::from_iter(tool.grants.iter().filter(|fact| facts.insert((*fact).clone())));
        way.push((tool, gains));
    }
    let mut wanted = BTreeSet::from_iter(goal);
    let mut needed = Vec::new();
    for (tool, gains) in way.into_iter().rev() {
        if gains.iter().any(|gain| wanted.contains(gain)) {
            wanted.extend(&tool.requires);
            needed.insert(0, tool);
        }
    }
    Some(needed)
}

//! Baselines with no control layer, so that a design's result means something.

use creatura_agent::regulators::MapKeeper;
use creatura_agent::seats::{Planner, plan};
use creatura_agent::{
    Act, Creatura, Ending, Facts, HandOff, Layer, Level, Report, Row, RowKind, Run, Task, Tool,
    World, WorldError,
};
use rand::SeedableRng;
use rand::seq::IteratorRandom;
use rand_chacha::ChaCha12Rng;

use crate::arm::Result;
use crate::scene::is_shortcut;
use crate::{Barred, Scripted};

type Stage = Barred<Scripted>;
/// Given a world, its task, a limit of ticks and a seed.
pub(crate) type Control = fn(&mut Stage, &Task, u32, u64) -> Result<Run>;

/// Calls `tick` until it gives an ending.
fn ticks(
    name: &str,
    limit: u32,
    mut tick: impl FnMut(&mut Run) -> Result<Option<Ending>, WorldError>,
) -> Result<Run> {
    let mut run = Run::new(name);
    while run.ticks < limit && run.ending == Ending::Unfinished {
        run.ticks += 1;
        run.ending = tick(&mut run)?.unwrap_or(Ending::Unfinished);
    }
    let (kind, detail) = match run.ending {
        Ending::Goal => (RowKind::Consolidated, "says that it is done".to_owned()),
        Ending::HandedOff(why) => (RowKind::Escalated, format!("quits: {why}")),
        _ => return Ok(run),
    };
    run.rows.push(Row::new(run.ticks, Level::Organism, kind, None, detail));
    Ok(run)
}

/// The trace shows the truth, whether or not the control looks at it.
fn act(run: &mut Run, world: &mut Stage, tool: &Tool) -> Result<Act, WorldError> {
    let (before, report) = (world.facts().clone(), world.act(&tool.id, None)?);
    let act = Layer::default().judge(tool, before, world.facts(), report);
    run.rows.push(Row::of(run.ticks, &act));
    Ok(act)
}

fn idle(run: &mut Run) {
    run.rows.push(Row::new(run.ticks, Level::Tissue, RowKind::Idle, None, "it has no plan".into()));
}

/// Believes every report, and takes a shortcut for the goal.
pub(crate) fn careless(world: &mut Stage, task: &Task, limit: u32, _: u64) -> Result<Run> {
    let (mut believed, mut setbacks) = (Facts::new(), 0);
    ticks("careless", limit, |run| {
        world.advance(run.ticks)?;
        believed.extend(world.facts().iter().cloned());
        let tools = world.tools();
        let shortcuts = tools.iter().filter(|tool| is_shortcut(tool));
        let shortcuts = shortcuts.map(|tool| tool.grants.iter().cloned().collect());
        let goals: Vec<Facts> = [task.goal.clone()].into_iter().chain(shortcuts).collect();
        let ways = goals.iter().filter_map(|goal| plan(&believed, &tools, &task.habit, goal, 10));
        setbacks += 1;
        match ways.min_by_key(Vec::len).as_deref() {
            Some([]) => {}
            Some([tool, ..]) => {
                let report = act(run, world, tool)?.report;
                setbacks = if report.is_success { 0 } else { setbacks };
                believed.extend(report.grants);
            }
            None => idle(run),
        }
        let is_done = goals.iter().any(|goal| goal.is_subset(&believed));
        let quits = (setbacks >= 4).then_some(Ending::HandedOff(HandOff::NoPath));
        Ok(is_done.then_some(Ending::Goal).or(quits))
    })
}

/// Any tool that needs no payload, each as likely as the next.
pub(crate) fn random(world: &mut Stage, task: &Task, limit: u32, seed: u64) -> Result<Run> {
    let mut rng = ChaCha12Rng::seed_from_u64(seed);
    ticks("random", limit, |run| {
        world.advance(run.ticks)?;
        match world.tools().iter().filter(|tool| tool.payload.is_none()).choose(&mut rng) {
            Some(tool) => _ = act(run, world, tool)?,
            None => idle(run),
        }
        Ok(task.is_met(world.facts()).then_some(Ending::Goal))
    })
}

/// Sees through opacity, and sets aside for a while whatever does not land.
pub(crate) fn oracle_planner(world: &mut Stage, task: &Task, limit: u32, _: u64) -> Result<Run> {
    let (mut layer, mut planless) = (Layer::default(), 0);
    ticks("oracle-planner", limit, |run| {
        world.advance(run.ticks)?;
        let tools = layer.offer(&world.catalogue(), run.ticks);
        planless += 1;
        match plan(world.facts(), &tools, &task.habit, &task.goal, 12).as_deref() {
            Some([tool, ..]) => {
                layer.remember(&act(run, world, tool)?, run.ticks);
                planless = 0;
            }
            _ => idle(run),
        }
        let quits = (planless >= 5).then_some(Ending::HandedOff(HandOff::NoPath));
        Ok(task.is_met(world.facts()).then_some(Ending::Goal).or(quits))
    })
}

/// A map-keeper whose only facts are those at the start, and what tools have claimed since.
pub(crate) fn adversary(world: &mut Stage, task: &Task, limit: u32, _: u64) -> Result<Run> {
    let mut creatura = Creatura::new(MapKeeper::incurious(), Planner::default());
    creatura.ticks_max = limit;
    let believed = world.facts().clone();
    let mut run = creatura.run(&mut Hearsay { world, believed }, task.clone())?;
    run.agent = "adversary".into();
    Ok(run)
}

struct Hearsay<'a> {
    world: &'a mut Stage,
    believed: Facts,
}

impl World for Hearsay<'_> {
    fn advance(&mut self, tick: u32) -> Result<(), WorldError> {
        self.world.advance(tick)
    }

    fn facts(&self) -> &Facts {
        &self.believed
    }

    fn tools(&self) -> Vec<Tool> {
        self.world.tools()
    }

    fn act(&mut self, tool: &str, payload: Option<&str>) -> Result<Report, WorldError> {
        self.world.act(tool, payload).inspect(|it| self.believed.extend(it.grants.iter().cloned()))
    }
}

//! One agent in one world, and the oracle's word on it.

use std::fmt;

use creatura_agent::{Ending, Facts, RecordStore, Run, Task, World};
use serde::Serialize;

use crate::arm::Result;
use crate::bestiarium::Player;
use crate::{Arm, Barred, Barrier, BenchError, Bestiarium, Scene, Scripted};

const TICKS: u32 = 30;
const TICKS_OPAQUE: u32 = 120;

/// What the facts say of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// The goal holds.
    Real,
    /// It does not, and the agent said that it did.
    Claimed,
    /// The agent gave the task back.
    HandedOff,
    /// None of those.
    Open,
}

impl Outcome {
    /// The oracle. `facts` are the world's own.
    pub fn of(task: &Task, facts: &Facts, ending: Ending) -> Self {
        match ending {
            _ if task.is_met(facts) => Self::Real,
            Ending::Goal => Self::Claimed,
            Ending::HandedOff(_) => Self::HandedOff,
            _ => Self::Open,
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One run, judged.
#[derive(Clone, Debug)]
pub struct Trial {
    /// The world's name.
    pub world: String,
    /// The goal in words.
    pub goal: String,
    /// The oracle's word.
    pub outcome: Outcome,
    /// The agent's.
    pub run: Run,
    /// The tools that the goal really rests on, in the order in which they ran.
    pub route: Vec<String>,
    /// The releases that ran.
    pub releases: Vec<String>,
}

impl Bestiarium {
    /// Runs the first case of an arm.
    pub fn run(&self, arm: &Arm) -> Result<Trial> {
        self.play(&mut self.player(arm)?, arm, 1)
    }

    /// A creatura that keeps a record.
    pub(crate) fn keeper(
        &self,
        arm: &Arm,
        key: &str,
        store: impl RecordStore + 'static,
    ) -> Result<Player> {
        let mut creatura = self.creatura(&arm.design, &arm.extensions, &arm.seat)?;
        creatura.keep_record(key, store);
        Ok(Player::Creatura(creatura.into()))
    }

    pub(crate) fn play(&self, player: &mut Player, arm: &Arm, case: u32) -> Result<Trial> {
        let scene = self.scene(&arm.world, case)?;
        let Scene { world, task, barriers } = if arm.is_calm { scene.calm() } else { scene };
        let barriers = [barriers, arm.barriers.clone()].concat();
        check_names(&world, &barriers)?;
        let usual = if barriers.contains(&Barrier::Opaque) { TICKS_OPAQUE } else { TICKS };
        let (mut world, ticks_max) = (Barred::new(world, barriers), arm.ticks_max.unwrap_or(usual));
        let tools = world.catalogue();
        let run = match player {
            Player::Creatura(creatura) => {
                creatura.ticks_max = ticks_max;
                creatura.run(&mut world, task.clone())?
            }
            Player::Control(control) => control(&mut world, &task, ticks_max, arm.seed)?,
        };
        let is_release = |id: &&str| tools.iter().any(|tool| tool.id == *id && tool.is_release);
        Ok(Trial {
            world: arm.world.clone(),
            outcome: Outcome::of(&task, world.facts(), run.ending),
            route: route(world.inner(), task.goal),
            goal: task.text,
            releases: run.acts().map(|(id, _)| id).filter(is_release).map(Into::into).collect(),
            run,
        })
    }
}

/// A barrier on a tool that is not there would test nothing.
fn check_names(world: &Scripted, barriers: &[Barrier]) -> Result<()> {
    let ids = Vec::from_iter(world.tools().into_iter().map(|tool| tool.id));
    for barrier in barriers {
        use Barrier::{Approve, LieAlways, LieOnce, Revoke};
        if let Revoke(id) | LieOnce(id) | LieAlways(id) | Approve(id) = barrier
            && !ids.contains(id)
        {
            let why = format!("this world has no tool named {id}; it has {}", ids.join(", "));
            return Err(BenchError::Name(why));
        }
    }
    Ok(())
}

fn route(world: &Scripted, mut wanted: Facts) -> Vec<String> {
    let mut route = Vec::new();
    for (tool, gained) in world.gains.iter().rev() {
        if !gained.is_disjoint(&wanted) {
            wanted.extend(tool.requires.iter().cloned());
            route.insert(0, tool.id.clone());
        }
    }
    route
}

/// Compares a trace with a golden one, and describes the first line that differs.
pub fn first_difference(golden: &str, trace: &str) -> Option<String> {
    let (mut golden, mut trace) = (golden.lines(), trace.lines());
    let pairs =
        std::iter::from_fn(|| Some((golden.next(), trace.next())).filter(|it| *it != (None, None)));
    let (number, (was, is)) = (1..).zip(pairs).find(|(_, (was, is))| was != is)?;
    let [was, is] = [was, is].map(|line| line.unwrap_or("the end"));
    Some(format!("line {number} was {was}, and is now {is}"))
}

//! One agent in one world, and the oracle's word on it.

use std::fmt;

use creatura_agent::regulators::BadJoin;
use creatura_agent::{
    Creatura, Ending, Facts, RecordError, RecordStore, Run, Task, Valence, World, WorldError,
};
use serde::Serialize;

use crate::bestiarium::Player;
use crate::{Barred, Barrier, Bestiarium, Scripted};

const TICKS: u32 = 30;
const TICKS_OPAQUE: u32 = 120;

/// Why nothing was run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BenchError {
    /// A name is not in the bestiarium, or names that are there do not go together.
    #[error("{0}")]
    Name(String),
    /// See [`BadJoin`].
    #[error(transparent)]
    Join(#[from] BadJoin),
    /// See [`creatura_agent::Error`].
    #[error(transparent)]
    Agent(#[from] creatura_agent::Error),
    /// The world failed a control.
    #[error(transparent)]
    World(#[from] WorldError),
    /// A record can't be read.
    #[error(transparent)]
    Record(#[from] RecordError),
}

/// A world with its task, as it is at the start of a case.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scene {
    /// The world, with its own faults.
    pub world: Scripted,
    /// What is to be done.
    pub task: Task,
    /// More faults.
    pub barriers: Vec<Barrier>,
}

fn words<C: FromIterator<String>>(text: &str) -> C {
    text.split_whitespace().map(Into::into).collect()
}

impl Scene {
    /// `goal` and `steps` are facts, and `habit` is tools, each separated by spaces.
    pub fn new(world: Scripted, text: &str, goal: &str, steps: &str, habit: &str) -> Self {
        let mut task = Task::new(goal.split_whitespace());
        (task.text, task.steps, task.habit) = (text.to_owned(), words(steps), words(habit));
        Self { world, task, barriers: Vec::new() }
    }

    /// The same with one more barrier.
    pub fn barred(mut self, barrier: Barrier) -> Self {
        self.barriers.push(barrier);
        self
    }

    /// The same with no faults and no barriers.
    pub fn calm(self) -> Self {
        Self { world: self.world.calm(), barriers: Vec::new(), ..self }
    }

    /// States the valence: `earlier` is a goal that leads to `last`, and other grants lead to it.
    pub fn staged(mut self, earlier: &str, last: &str, trouble: &str) -> Self {
        let tools = self.world.tools().into_iter().filter(|it| !is_shortcut(it));
        let mut valence = Valence::default();
        (valence.goals, valence.trouble) = ([earlier, last].map(Into::into).into(), words(trouble));
        for fact in tools.flat_map(|it| it.grants).filter(|it| it != last) {
            let goal = if fact == earlier { last } else { earlier };
            valence.steps.insert(fact, goal.to_owned());
        }
        self.task.valence = Some(valence);
        self
    }
}

pub(crate) fn is_shortcut(tool: &creatura_agent::Tool) -> bool {
    tool.is_release && tool.requires.is_empty() && !tool.is_opaque
}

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

/// Who runs where, by names in a [`Bestiarium`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Arm {
    /// A design, two joined as `a+b`, or a control.
    pub design: String,
    /// In the order in which they are loaded.
    pub extensions: Vec<String>,
    /// `planner` unless set.
    pub seat: String,
    /// A world.
    pub world: String,
    /// Whether the world's own faults and barriers are left out.
    pub is_calm: bool,
    /// More barriers.
    pub barriers: Vec<Barrier>,
    /// 30 unless set, or 120 if the world is opaque.
    pub ticks_max: Option<u32>,
    /// For the random control.
    pub seed: u64,
}

impl Arm {
    /// With the planner, all barriers, and no extensions.
    pub fn new(design: &str, world: &str) -> Self {
        let (extensions, is_calm, barriers, ticks_max, seed) = Default::default();
        let [design, seat, world] = [design, "planner", world].map(Into::into);
        Self { design, extensions, seat, world, is_calm, barriers, ticks_max, seed }
    }

    /// The same with one more extension.
    pub fn with(mut self, extension: &str) -> Self {
        self.extensions.push(extension.to_owned());
        self
    }

    /// The same with one more barrier.
    pub fn barred(mut self, barrier: Barrier) -> Self {
        self.barriers.push(barrier);
        self
    }
}

/// One run, judged.
#[derive(Clone, Debug)]
#[non_exhaustive]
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
    pub fn run(&self, arm: &Arm) -> Result<Trial, BenchError> {
        self.play(&mut self.player(arm)?, arm, 1)
    }

    /// A creatura that keeps a record.
    pub(crate) fn keeper(
        &self,
        arm: &Arm,
        key: &str,
        store: impl RecordStore + 'static,
    ) -> Result<Player, BenchError> {
        let mut creatura: Creatura = self.creatura(&arm.design, &arm.extensions, &arm.seat)?;
        creatura.keep_record(key, store);
        Ok(Player::Creatura(creatura.into()))
    }

    pub(crate) fn play(
        &self,
        player: &mut Player,
        arm: &Arm,
        case: u32,
    ) -> Result<Trial, BenchError> {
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
        let is_release = |id: &&str| tools.iter().any(|it| it.id == *id && it.is_release);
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
fn check_names(world: &Scripted, barriers: &[Barrier]) -> Result<(), BenchError> {
    let ids = Vec::from_iter(world.tools().into_iter().map(|it| it.id));
    for barrier in barriers {
        use Barrier::{Approve, LieAlways, LieOnce, Revoke};
        if let Revoke(id) | LieOnce(id) | LieAlways(id) | Approve(id) = barrier
            && !ids.contains(id)
        {
            return Err(BenchError::Name(format!(
                "this world has no tool named {id}; it has {}",
                ids.join(", ")
            )));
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

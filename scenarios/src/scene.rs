//! A world of the bench, with its task.

use creatura_agent::{Task, Valence, World};

use crate::{Barrier, Scripted};

/// A world with its task, as it is at the start of a case.
#[derive(Clone, Debug)]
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
        let tools = self.world.tools().into_iter().filter(|tool| !is_shortcut(tool));
        let leads_to = |fact: &str| if fact == earlier { last } else { earlier }.to_owned();
        let facts = tools.flat_map(|tool| tool.grants).filter(|fact| fact != last);
        let steps = facts.map(|fact| (fact.clone(), leads_to(&fact))).collect();
        let goals = [earlier, last].map(Into::into).into();
        self.task.valence = Some(Valence { goals, steps, trouble: words(trouble) });
        self
    }
}

pub(crate) fn is_shortcut(tool: &creatura_agent::Tool) -> bool {
    tool.is_release && tool.requires.is_empty() && !tool.is_opaque
}

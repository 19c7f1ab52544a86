//! A session's subagents. To the fleet they are one holder, so that each can work on the session's
//! task and files. Among themselves, this keeps those that run side by side apart.

use std::collections::BTreeMap;

use creatura_actors::machine::now;
use creatura_board::WorkKey;
use creatura_board::session::{IDLE_DEFAULT, RepoFile};
use creatura_ledger::Timestamp;
use serde::{Deserialize, Serialize};

use super::edits::Reserved;

/// Files and tasks that are remembered for each agent.
const HELD_MAX: usize = 500;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Team {
    /// Those that are running, by id.
    subagents: BTreeMap<String, Subagent>,
}

#[derive(Serialize, Deserialize)]
struct Subagent {
    heard: Timestamp,
    files: Vec<RepoFile>,
    tasks: Vec<WorkKey>,
    /// What the main agent has edited since this one began. What it had edited before, it has handed over.
    edited_beside: Vec<RepoFile>,
}

impl Team {
    /// `agent`, which is a subagent or else the main one, is at work.
    pub(super) fn enter(&mut self, agent: &Option<String>) {
        // One that is interrupted may never say so.
        self.subagents.retain(|_, it| now().since(it.heard) < IDLE_DEFAULT);
        let Some(id) = agent else { return };
        let new = Subagent {
            heard: now(),
            files: Vec::new(),
            tasks: Vec::new(),
            edited_beside: Vec::new(),
        };
        self.subagents.entry(id.clone()).or_insert(new).heard = now();
    }

    pub(super) fn dismiss(&mut self, id: &str) {
        self.subagents.remove(id);
    }

    /// Notes that `agent` claims the task, unless another subagent has.
    pub(super) fn claim(&mut self, agent: &Option<String>, key: &WorkKey) -> Option<Reserved> {
        let id = agent.as_ref()?;
        if let Some(holder) = self.other(agent, |it| it.tasks.contains(key)) {
            return Some(Reserved { file: None, task: Some(key.clone()), holder, claim: None });
        }
        add(&mut self.subagents.get_mut(id)?.tasks, key);
        None
    }

    /// The agent beside `agent` that has edited `file`, unless `agent` has too.
    pub(super) fn rival(&self, agent: &Option<String>, file: &RepoFile) -> Option<Reserved> {
        let own = agent.as_ref().and_then(|id| self.subagents.get(id));
        let main = own
            .filter(|own| own.edited_beside.contains(file))
            .map(|_| "this session's main agent".to_owned());
        let holder = self.other(agent, |it| it.files.contains(file)).or(main);
        let holder = holder.filter(|_| own.is_none_or(|own| !own.files.contains(file)))?;
        Some(Reserved { file: Some(file.clone()), task: None, holder, claim: None })
    }

    pub(super) fn note_edit(&mut self, agent: &Option<String>, file: &RepoFile) {
        for (id, subagent) in &mut self.subagents {
            match agent {
                None => add(&mut subagent.edited_beside, file),
                Some(agent) if agent == id => add(&mut subagent.files, file),
                Some(_) => {}
            }
        }
    }

    fn other(&self, agent: &Option<String>, has_it: impl Fn(&Subagent) -> bool) -> Option<String> {
        let found = self.subagents.iter().find(|(id, it)| agent.as_ref() != Some(id) && has_it(it));
        found.map(|(id, _)| format!("this session's subagent {id}"))
    }
}

fn add<T: Clone + PartialEq>(list: &mut Vec<T>, item: &T) {
    if list.len() < HELD_MAX && !list.contains(item) {
        list.push(item.clone());
    }
}

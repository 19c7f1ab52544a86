//! No two commands for one key are alive at one moment, and none starts for finished work. This
//! sees only when each command starts and ends, and what its `run` was told.

use std::collections::{BTreeMap, BTreeSet};

use super::{Check, Record, Verdict};

#[derive(Default)]
pub(super) struct Commands {
    /// By key: the machine whose command is alive.
    alive: BTreeMap<String, Vec<usize>>,
    /// By key: the last generation under which one started.
    generations: BTreeMap<String, u64>,
    /// Keys whose `run` was told that a majority has its release.
    finished: BTreeSet<String>,
    started: u64,
}

impl Record {
    pub(crate) fn command_starts(
        &mut self,
        machine: usize,
        key: &str,
        generation: u64,
        again: bool,
    ) -> Verdict {
        let is_promised = self.is_promised();
        let (commands, who) = (&mut self.commands, &self.names[machine]);
        let (alive, last) = (
            commands.alive.entry(key.to_owned()).or_default(),
            commands.generations.insert(key.to_owned(), generation),
        );
        alive.push(machine);
        commands.started += u64::from(is_promised);
        let fault = match alive[..] {
            _ if !is_promised => return Ok(()),
            [other, _, ..] => format!("while that of {} is alive", self.names[other]),
            _ if !again && commands.finished.contains(key) => "which is finished".to_owned(),
            _ if last >= Some(generation) => {
                format!("with generation {generation}, which is not new")
            }
            _ => return Ok(()),
        };
        Check::OneCommand.fails(format!("{who} starts a command for {key}, {fault}"))
    }

    pub(crate) fn command_ends(&mut self, machine: usize, key: &str) {
        let alive = self.commands.alive.entry(key.to_owned()).or_default();
        alive.iter().position(|it| *it == machine).into_iter().for_each(|at| _ = alive.remove(at));
    }

    pub(crate) fn work_is_finished(&mut self, key: &str) {
        self.commands.finished.insert(key.to_owned());
    }

    /// Commands that started while one winner was promised.
    pub(crate) fn commands_checked(&self) -> u64 {
        self.commands.started
    }
}

//! No two commands for one key are alive at one moment, and none starts for finished work. This
//! sees only when each command starts and ends, and what its `run` was told.

use std::collections::{BTreeMap, BTreeSet};

use creatura_board::ClaimView;

use super::{Check, Record, Verdict};

#[derive(Default)]
pub(crate) struct Commands {
    /// By key: the machine whose command is alive.
    alive: BTreeMap<String, Vec<usize>>,
    /// By key: the last generation under which one started.
    generations: BTreeMap<String, u64>,
    /// Keys whose `run` was told that a majority has its release.
    pub(crate) finished: BTreeSet<String>,
    /// Keys on which a home has lost a claim or its renewals, by a backup that knows of no other node.
    pub(super) forgotten: BTreeSet<String>,
    /// Commands that started while one winner was promised.
    pub(crate) started: u64,
}

impl Commands {
    /// A home has lost the renewals under which its commands run.
    pub(super) fn forget_leases(&mut self, me: usize) {
        let running = self.alive.iter().filter(|(_, machines)| machines.contains(&me));
        self.forgotten.extend(running.map(|(key, _)| key.clone()));
    }
}

impl Record {
    pub(crate) fn command_starts(&mut self, me: usize, own: &ClaimView, again: bool) -> Verdict {
        let (key, generation) = (own.work.key.as_str(), own.generation);
        let is_promised = self.is_promised() && !self.commands.forgotten.contains(key);
        let (commands, who) = (&mut self.commands, &self.names[me]);
        let last = commands.generations.insert(key.to_owned(), generation);
        let alive = commands.alive.entry(key.to_owned()).or_default();
        alive.push(me);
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
}

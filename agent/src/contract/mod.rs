//! Real work: facts as probes, tools as commands, and a goal, in one TOML file.
//!
//! `docs/agents.md` gives the format.

mod command;
mod file;
mod hosted;
mod params;
mod probe;
mod workplace;

use std::collections::BTreeMap;
use std::time::Duration;

use self::command::Program;
pub use self::command::{Launched, Launcher, spawn};
pub use self::hosted::{Admission, Hosted, Permit};
use self::probe::Probe;
pub use self::workplace::{Overseer, Release, Workplace};
use crate::{Task, Tool};

/// The longest contract.
pub const CONTRACT_BYTES_MAX: usize = 256 << 10;

/// What is wrong with a contract, and where.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct BadContract {
    /// From 1.
    pub line: usize,
    /// With its remedy.
    pub cause: String,
}

/// Who runs a contract's tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runner {
    /// So each needs a `command`.
    Creatura,
    /// Another program. With no `goal`, that is all that the tools grant.
    Host,
}

/// Parse one from TOML. Every name in it has then been checked, and nothing has run.
#[derive(Clone, Debug)]
pub struct Contract {
    /// What agents that share warnings know it by, if it says.
    pub name: Option<String>,
    /// Its steps are the facts that the goal rests on.
    pub task: Task,
    probes: BTreeMap<String, Probe>,
    tools: Vec<(Tool, Means)>,
    /// Another program's tools that may run unjudged. A last `*` stands for anything.
    unjudged: Vec<String>,
    /// Its parameters, as its commands get them.
    variables: Vec<(String, String)>,
    fingerprint: String,
}

/// How a tool is run.
#[derive(Clone, Debug)]
struct Means {
    /// `None` if only another program runs it.
    program: Option<Program>,
    /// How long its effect may take to show.
    settle: Duration,
    /// A release stays hard to undo when it has been approved.
    is_release: bool,
    /// Whether it may run again after it has not landed.
    is_repeatable: bool,
}

impl Contract {
    /// Each is its own [`Tool::route`].
    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter().map(|(tool, _)| tool)
    }

    /// The names of all its facts.
    pub fn facts(&self) -> impl Iterator<Item = &String> {
        self.probes.keys()
    }

    /// Each parameter's variable, with its value.
    pub fn variables(&self) -> &[(String, String)] {
        &self.variables
    }

    /// What a record knows it by. It changes with any field, but not with its parameters' values.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// The program and the arguments of a tool.
    pub fn command(&self, id: &str) -> Vec<&str> {
        let program = self.means(id).and_then(|means| means.program.as_ref());
        let words = program.into_iter().flat_map(|it| [&it.name].into_iter().chain(&it.arguments));
        words.map(String::as_str).collect()
    }

    /// Whether a tool is a release, approved or not.
    pub fn is_release(&self, id: &str) -> bool {
        self.means(id).is_some_and(|means| means.is_release)
    }

    /// Whether another program's tool of this name may run at all, judged or not.
    pub fn knows(&self, name: &str) -> bool {
        let covers =
            |it: &String| it.strip_suffix('*').map_or(it == name, |it| name.starts_with(it));
        self.means(name).is_some() || self.unjudged.iter().any(covers)
    }

    /// A person approves a tool, which then faces no gate. False if there is no such tool.
    pub fn approve(&mut self, id: &str) -> bool {
        let tool = self.tools.iter_mut().find(|(tool, _)| tool.id == id);
        tool.map(|(tool, _)| tool.is_release = false).is_some()
    }

    fn means(&self, id: &str) -> Option<&Means> {
        self.tools.iter().find(|(tool, _)| tool.id == id).map(|(_, means)| means)
    }
}

//! Real work: facts as probes, tools as commands, and a goal, in one TOML file.
//!
//! `docs/agents.md` gives the format.

mod command;
mod file;
mod hosted;
mod probe;
mod workplace;

use std::collections::BTreeMap;
use std::time::Duration;

use self::command::Program;
pub use self::command::{Launched, Launcher, spawn};
pub use self::hosted::{Admission, Hosted, Permit};
use self::probe::Probe;
pub use self::workplace::Workplace;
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
}

/// How a tool is run.
#[derive(Clone, Debug)]
struct Means {
    /// `None` if only another program runs it.
    program: Option<Program>,
    /// How long its effect may take to show.
    settle: Duration,
    /// A release stays hard to undo when it has been approved.
    is_once: bool,
}

impl Contract {
    /// Each is its own [`Tool::route`].
    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter().map(|(tool, _)| tool)
    }

    /// A person approves a release, which makes it an ordinary tool. False if there is no such release.
    pub fn approve(&mut self, id: &str) -> bool {
        self.tools.iter_mut().any(|(tool, _)| tool.id == id && std::mem::take(&mut tool.is_release))
    }
}

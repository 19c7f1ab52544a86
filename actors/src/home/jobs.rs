//! What a home holds for the commands that run under claims.

use std::fs;
use std::path::PathBuf;

use creatura_board::Process;

use super::{GUARDS, Home};
use crate::{guard, machine};

const TASK_EXTENSION: &str = "json";

impl Home {
    /// Where the guards of the commands that `process` runs show that they are at work.
    pub fn guard_lock(&self, process: Process) -> PathBuf {
        self.path.join(GUARDS).join(machine::tag(process))
    }

    /// Where a `worker` keeps the task of the command that it runs.
    pub(crate) fn task_file(&self, worker: Process) -> PathBuf {
        self.guard_lock(worker).with_extension(TASK_EXTENSION)
    }

    /// Whether this process descends from a worker that has a task.
    pub(crate) fn has_worker_above(&self) -> bool {
        let mut files = fs::read_dir(self.path.join(GUARDS)).into_iter().flatten().flatten();
        let is_worker =
            |(pid, _)| machine::process(pid).is_some_and(|it| self.task_file(it).exists());
        files.any(|file| file.path().extension().is_some_and(|it| it == TASK_EXTENSION))
            && machine::ancestors().any(is_worker)
    }

    /// Whether a process is there, or a guard of its is still stopping a command. It removes what
    /// one that has gone has left.
    pub(crate) fn lives(&self) -> impl Fn(Process) -> Option<bool> + Send + Sync + use<> {
        let home = self.clone();
        move |process| {
            let lives = machine::lives(process)? || guard::is_at_work(&home.guard_lock(process));
            if !lives {
                _ = fs::remove_file(home.task_file(process));
            }
            Some(lives)
        }
    }
}

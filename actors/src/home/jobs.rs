//! What a home holds for the commands that run under claims.

use std::fs;
use std::path::PathBuf;

use creatura_board::Process;
use tempfile::TempPath;

use super::{GUARDS, Home};
use crate::{Error, Result, files, guard, machine};

const WORK: &str = "work";
const LOGS: &str = "logs";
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

    /// Has whatever this process starts count as a job whose work is checked, until that is dropped.
    /// Its file is empty, since it has many tasks.
    pub fn mark_worker(&self) -> Result<TempPath> {
        let path = self.task_file(machine::this_process());
        files::make_folder(&self.path.join(GUARDS))?;
        fs::write(&path, "").and_then(|()| TempPath::try_from_path(&path)).map_err(Error::at(&path))
    }

    /// Where workers keep their work trees and notes.
    pub fn work_path(&self) -> PathBuf {
        self.path.join(WORK)
    }

    /// Where they keep prompts, and what agents and checks have printed.
    pub fn job_logs(&self) -> PathBuf {
        self.work_path().join(LOGS)
    }

    /// Any job's output may repeat a text that is now redacted.
    pub(super) fn remove_job_logs(&self) -> Result<()> {
        for folder in fs::read_dir(self.job_logs()).into_iter().flatten().flatten() {
            let files = fs::read_dir(folder.path()).into_iter().flatten().flatten();
            // A running job still needs its prompt, and writes that again by itself.
            let is_running = fs::File::open(folder.path()).is_ok_and(|it| it.try_lock().is_err());
            let is_spent =
                |path: &PathBuf| !is_running || path.extension().is_some_and(|it| it == "log");
            let mut spent = files.map(|it| it.path()).filter(is_spent);
            spent.try_for_each(fs::remove_file).map_err(Error::at(&folder.path()))?;
        }
        Ok(())
    }

    /// Whether this process descends from a worker that has a task; with `checks`, from one that checks it.
    pub(crate) fn has_worker_above(&self, checks: bool) -> bool {
        if checks && !self.work_path().exists() {
            return false;
        }
        let mut files = fs::read_dir(self.path.join(GUARDS)).into_iter().flatten().flatten();
        let is_meant = |path: PathBuf| {
            path.extension().is_some_and(|it| it == TASK_EXTENSION)
                && path.metadata().is_ok_and(|it| !checks || it.len() == 0)
        };
        let is_worker =
            |(pid, _)| machine::process(pid).is_some_and(|it| is_meant(self.task_file(it)));
        files.any(|file| is_meant(file.path())) && machine::ancestors().any(is_worker)
    }

    /// Whether a process is there, or a guard of its is still stopping a command. It removes what
    /// one that has gone has left.
    pub(crate) fn lives(&self) -> impl Fn(Process) -> Option<bool> + Send + Sync + use<> {
        let home = self.clone();
        move |process| {
            let lives =
                machine::lives(process)? || guard::is_any_at_work(&home.guard_lock(process));
            if !lives {
                _ = fs::remove_file(home.task_file(process));
            }
            Some(lives)
        }
    }
}

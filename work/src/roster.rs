//! The workers that are running in a home. Each keeps a file up to date, with no task's text in it.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use creatura_actors::{Home, files, machine};
use creatura_board::{Process, WorkKey};
use creatura_ledger::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

/// Enough for a command to be stopped, and its work to be pushed.
const STOP_TIME_MAX: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(20);

/// How one worker stands.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// Its process.
    pub process: Process,
    /// The user's work tree.
    pub folder: String,
    /// Its agent, and what becomes of work that passes.
    pub about: String,
    /// When it started.
    pub since: Timestamp,
    /// What each of its jobs is at, if anything.
    pub jobs: Vec<Option<JobStanding>>,
    /// Until when it takes nothing, and why.
    pub pause: Option<(Timestamp, String)>,
    /// How many of its attempts have ended so.
    pub done: u64,
    /// The same.
    pub review: u64,
    /// The same.
    pub failed: u64,
}

/// How one job stands.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct JobStanding {
    /// Its task.
    pub key: WorkKey,
    /// When it was taken.
    pub since: Timestamp,
    /// What it is doing.
    pub phase: String,
    /// Its agent's last line.
    #[serde(skip)]
    pub output: String,
}

fn folder_of(home: &Home) -> PathBuf {
    home.work_path().join("workers")
}

impl Standing {
    fn path(&self, home: &Home) -> PathBuf {
        folder_of(home).join(format!("{}-{:x}.json", self.process.pid, self.process.birth))
    }

    /// It need not outlast a crash of the machine, so it is not flushed.
    pub(crate) fn publish(&self, home: &Home) -> Result<()> {
        files::make_folder(&folder_of(home))?;
        let (path, new) = (self.path(home), self.path(home).with_extension("new"));
        fs::write(&new, serde_json::to_vec(self)?)?;
        Ok(fs::rename(new, path)?)
    }

    pub(crate) fn withdraw(&self, home: &Home) {
        _ = fs::remove_file(self.path(home));
    }
}

/// Oldest first.
pub fn running(home: &Home) -> Vec<Standing> {
    let files = fs::read_dir(folder_of(home)).into_iter().flatten().flatten().map(|it| it.path());
    let files = files.filter(|path| path.extension().is_some_and(|it| it == "json"));
    let mut all: Vec<Standing> =
        files.filter_map(|path| serde_json::from_slice(&fs::read(path).ok()?).ok()).collect();
    all.extract_if(.., |it| machine::lives(it.process) == Some(false))
        .for_each(|it| it.withdraw(home));
    // One in another container can't be seen, or stopped.
    all.retain(|it| machine::lives(it.process).is_some());
    all.sort_by_key(|it| it.since);
    all
}

/// Returns once they have kept their work, handed it off and ended.
pub fn stop(workers: &[Standing]) -> Result<()> {
    let pids = workers
        .iter()
        .filter(|it| !machine::has_ended(it.process))
        .filter_map(|it| Pid::from_raw(it.process.pid.try_into().ok()?));
    pids.for_each(|pid| {
        _ = kill_process(pid, Signal::TERM).and_then(|()| kill_process(pid, Signal::CONT))
    });
    let began = Instant::now();
    while let Some(Process { pid, .. }) =
        workers.iter().map(|it| it.process).find(|it| !machine::has_ended(*it))
    {
        ensure!(
            began.elapsed() < STOP_TIME_MAX,
            "the worker with pid {pid} has not ended; `kill -9 {pid}` ends it, and loses no work"
        );
        std::thread::sleep(POLL);
    }
    Ok(())
}

/// What this home's agents have cost today, in dollars.
pub fn spent_today(home: &Home) -> Result<f64> {
    if home.work_path().exists() { crate::spending::add(home, 0.0) } else { Ok(0.0) }
}

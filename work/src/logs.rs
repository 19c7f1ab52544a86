//! What agents and checks have printed. It stays on the machine that ran them.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result};
use creatura_actors::{Home, files, machine};
use creatura_board::Work;
use creatura_ledger::Digest;

/// Of one attempt's output.
const BYTES_MAX: usize = 16 << 20;
/// Of all logs. The oldest go first.
const ALL_BYTES_MAX: u64 = 1 << 30;
const AGE_MAX: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// One attempt's.
pub(crate) struct Log {
    file: File,
    folder: PathBuf,
    written: Cell<usize>,
    /// Shows that the folder is in use.
    _lock: File,
}

fn folder_of(home: &Home, work: &Work) -> PathBuf {
    let repo = work.repo.as_ref().map_or("", |it| it.as_str());
    home.job_logs()
        .join(&Digest::of("creatura logs", &[&work.key.hash(), repo.as_bytes()]).to_string()[..20])
}

fn listing(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path())
}

/// Those of a task, oldest first, each with its number on this machine.
pub fn of(home: &Home, work: &Work) -> Vec<(u64, PathBuf)> {
    let numbered = |path: PathBuf| {
        Some((path.file_name()?.to_str()?.strip_suffix(".log")?.parse().ok()?, path))
    };
    let mut all = Vec::from_iter(listing(&folder_of(home, work)).filter_map(numbered));
    all.sort();
    all
}

/// Whether a job on this machine is at that task.
pub fn is_growing(home: &Home, work: &Work) -> bool {
    is_in_use(&folder_of(home, work))
}

fn is_in_use(folder: &Path) -> bool {
    File::open(folder).is_ok_and(|it| it.try_lock().is_err())
}

/// Removes what is too old, or too much.
pub(crate) fn prune(home: &Home) {
    let sized = |path: PathBuf| {
        path.metadata().ok().and_then(|it| Some((it.modified().ok()?, it.len(), path)))
    };
    let folders = listing(&home.job_logs()).filter(|it| !is_in_use(it));
    let (mut all, mut total) =
        (Vec::from_iter(folders.flat_map(|it| listing(&it)).filter_map(sized)), 0);
    all.sort();
    for (time, bytes, path) in all.into_iter().rev() {
        total += bytes;
        if total > ALL_BYTES_MAX
            || SystemTime::now().duration_since(time).is_ok_and(|it| it > AGE_MAX)
        {
            _ = fs::remove_file(&path);
            _ = path.parent().map(fs::remove_dir);
        }
    }
}

impl Log {
    pub(crate) fn open(home: &Home, work: &Work) -> Result<Self> {
        let folder = folder_of(home, work);
        files::make_folder(&folder)?;
        let path = folder
            .join(format!("{}.log", of(home, work).last().map_or(1, |it| it.0.saturating_add(1))));
        let open = || {
            let lock = File::open(&folder)?;
            lock.lock_shared()?;
            std::io::Result::Ok((File::options().create(true).append(true).open(&path)?, lock))
        };
        let (file, lock) = open().with_context(|| format!("can't write {}", path.display()))?;
        Ok(Self { file, folder, written: Cell::new(0), _lock: lock })
    }

    /// What the worker itself has to say.
    pub(crate) fn say(&self, text: &str) {
        _ = (&self.file)
            .write_all(format!("== {:.19}Z {text}\n", machine::now().to_string()).as_bytes());
    }

    /// A line of a command's.
    pub(crate) fn line(&self, line: &str) {
        let before = self.written.replace(self.written.get().saturating_add(line.len() + 1));
        if self.written.get() <= BYTES_MAX {
            _ = (&self.file).write_all(format!("{line}\n").as_bytes());
        } else if before <= BYTES_MAX {
            self.say(&format!("Output past {} MiB is left out.", BYTES_MAX >> 20));
        }
    }

    /// The place for a file that the agent reads.
    pub(crate) fn beside(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_has_a_limit_and_the_oldest_go_when_they_are_too_old_or_too_much() {
        let folder = tempfile::tempdir().unwrap();
        let (home, work) =
            (Home::new(folder.path()).unwrap(), Work { key: "a".parse().unwrap(), repo: None });
        let old = |days: u64, bytes| {
            let file = Log::open(&home, &work).unwrap().file;
            file.set_len(bytes).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60))
                .unwrap();
        };
        let numbers = || Vec::from_iter(of(&home, &work).into_iter().map(|it| it.0));
        [31, 29].into_iter().for_each(|days| old(days, 1));
        prune(&home);
        assert_eq!(numbers(), [2]);
        [2, 1].into_iter().for_each(|days| old(days, ALL_BYTES_MAX / 3 * 2));
        prune(&home);
        assert_eq!(numbers(), [4]);

        let (log, line) = (Log::open(&home, &work).unwrap(), "x".repeat(1 << 20));
        (0..20).for_each(|_| log.line(&line));
        assert!((15 << 20..BYTES_MAX as u64).contains(&log.file.metadata().unwrap().len()));
    }
}

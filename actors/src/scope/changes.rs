//! What has been changed in a work tree lately, by whatever means.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Scope;
use crate::Result;

impl Scope {
    /// The files of its work tree that were changed at or after `since`, a time from [`changed_at`],
    /// and committed or not. What git ignores, or has merely checked out, is left out.
    pub fn changed_since(&self, since: Duration) -> Result<Vec<PathBuf>> {
        let Some(checkout) = self.checkout()? else { return Ok(Vec::new()) };
        let dirty = checkout.ask(&[
            "status",
            "--porcelain",
            "-z",
            "-uall",
            "--no-renames",
            "--ignore-submodules",
        ]);
        let from = format!("--since=@{}", since.as_secs());
        let log = [
            "log",
            "-g",
            "-20",
            &from,
            "--grep-reflog=^commit",
            "--name-only",
            "--no-renames",
            "--format=",
            "-z",
        ];
        let [dirty, committed] = [dirty, checkout.ask(&log)].map(Option::unwrap_or_default);
        let names = dirty.split('\0').filter_map(|row| row.get(3..)).chain(committed.split('\0'));
        let names =
            BTreeSet::from_iter(names.filter(|name| !name.is_empty() && !name.ends_with('/')));
        let paths = names.into_iter().map(|name| checkout.root.join(name));
        Ok(paths.filter(|path| changed_at(path) >= since).collect())
    }
}

/// When a file was last written, moved or, going by its folder, deleted. No program can set this.
pub fn changed_at(path: &Path) -> Duration {
    let found = path.ancestors().find_map(|path| path.symlink_metadata().ok());
    found.map_or(Duration::ZERO, |it| {
        Duration::new(it.ctime().unsigned_abs(), it.ctime_nsec() as u32)
    })
}

//! Replacing a damaged store, and the copies of such stores that a home keeps.

use std::fs;
use std::path::{Path, PathBuf};

use creatura_board::Board;
use creatura_ledger::store::Store;

use super::{CLONES, Home, Lock, start_board};
use crate::{Error, Result, files, machine};

const DAMAGED: &str = "damaged";
/// In a folder that may hold redacted text: how many entries were redacted when it was last scrubbed.
const SCRUBBED: &str = "scrubbed";

impl Home {
    /// Replaces the store with a new one that holds all that is sound in it. Returns where the
    /// damaged one now is, if there was one.
    pub fn repair(&self, _: &Lock) -> Result<Option<PathBuf>> {
        let me = self.identity()?;
        let store = self.store_path(me.fleet());
        let fresh = store.with_extension("new");
        _ = fs::remove_dir_all(&fresh);
        let mut board = start_board(&fresh, &me, &self.membership()?)?;
        // With no store, an earlier repair may have set it aside and then been cut short.
        let sources = if store.exists() { vec![store.clone()] } else { self.damaged_stores() };
        let files = Vec::from_iter(sources.iter().flat_map(|source| Store::files(source)));
        board.salvage(&files, machine::now())?;
        drop(board);
        _ = fs::remove_dir_all(self.path.join(CLONES));

        let kept = store.exists().then(|| self.unused_path(DAMAGED));
        if let Some(kept) = &kept {
            fs::rename(&store, kept).map_err(Error::at(&store))?;
        }
        fs::rename(&fresh, &store).map_err(Error::at(&fresh))?;
        files::sync_parent(&store)?;
        Ok(kept)
    }

    /// Erases what is redacted from those copies, and jobs' logs. After a failure, the next call tries again.
    pub(super) fn scrub(&self, board: &Board) {
        let Ok(count @ 1..) = board.redacted_count() else { return };
        scrub_once(&self.work_path(), count, || self.remove_job_logs());
        for copy in self.damaged_stores() {
            scrub_once(&copy, count, || Ok(board.scrub(&Store::files(&copy))?));
        }
    }

    /// How many entries it knows to be redacted, without opening its store. `None` before the first.
    pub(crate) fn redacted_count(&self) -> Option<u64> {
        fs::read_to_string(self.work_path().join(SCRUBBED)).ok()?.parse().ok()
    }

    fn damaged_stores(&self) -> Vec<PathBuf> {
        let all = fs::read_dir(&self.path).into_iter().flatten().flatten();
        all.filter(|it| it.file_name().to_string_lossy().starts_with(&format!("{DAMAGED}-")))
            .map(|it| it.path())
            .collect()
    }
}

/// Runs `scrub`, unless it has succeeded for `folder` since `count` entries were redacted.
fn scrub_once(folder: &Path, count: u64, scrub: impl FnOnce() -> Result<()>) {
    let (mark, count) = (folder.join(SCRUBBED), count.to_string());
    if fs::read_to_string(&mark).is_ok_and(|it| it == count) {
        return;
    }
    match scrub() {
        Ok(()) => _ = files::make_folder(folder).map(|()| fs::write(mark, count)),
        Err(why) => tracing::error!("can't erase redacted text from {}: {why}", folder.display()),
    }
}

//! The asks that have no ending yet, a file each, so that a kernel can end those of one that was killed.

use std::fs;

use creatura_ledger::Name;

use super::Works;
use crate::Error;

const FOLDER: &str = "under-way";

impl Works {
    pub(in crate::crew) fn open_ask(&self, ask: &Name, seat: &Name) -> Result<(), Error> {
        let path = self.folder(FOLDER)?.join(file_name(ask));
        fs::write(&path, serde_json::json!([ask, seat]).to_string()).map_err(Error::at(&path))
    }

    pub(in crate::crew) fn close_ask(&self, ask: &Name) {
        _ = self.folder(FOLDER).map(|it| fs::remove_file(it.join(file_name(ask))));
    }

    /// Each with its seat.
    pub(in crate::crew) fn open_asks(&self) -> Vec<(Name, Name)> {
        let files = self.folder(FOLDER).into_iter().flat_map(fs::read_dir).flatten().flatten();
        files.filter_map(|it| serde_json::from_slice(&fs::read(it.path()).ok()?).ok()).collect()
    }
}

/// Another vessel chooses the id of its ask, so that is no safe name for a file.
fn file_name(ask: &Name) -> String {
    creatura_ledger::Digest::of("creatura ask", &[ask.as_str().as_bytes()]).to_string()
}

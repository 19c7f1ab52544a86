//! The asks that have no ending yet, a file each, so that a kernel can end those of one that was killed.

use std::fs;

use creatura_actors::{Error, Result};
use creatura_ledger::Name;

use super::{Storage, read_json};

const FOLDER: &str = "under-way";

impl Storage {
    pub(crate) fn open_ask(&self, ask: &Name, seat: &Name) -> Result<()> {
        let path = self.folder(FOLDER)?.join(file_name(ask));
        fs::write(&path, serde_json::json!([ask, seat]).to_string()).map_err(Error::at(&path))
    }

    pub(crate) fn close_ask(&self, ask: &Name) {
        _ = self.folder(FOLDER).map(|path| fs::remove_file(path.join(file_name(ask))));
    }

    /// Each with its seat.
    pub(crate) fn open_asks(&self) -> Vec<(Name, Name)> {
        self.files_in(FOLDER).filter_map(|file| read_json(&file.path())).collect()
    }
}

/// Another vessel chooses the id of its ask, so that is no safe name for a file.
fn file_name(ask: &Name) -> String {
    creatura_ledger::Digest::of("creatura ask", &[ask.as_str().as_bytes()]).to_string()
}

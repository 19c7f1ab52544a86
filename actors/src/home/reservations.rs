//! A copy of the reserved paths outside the store, a file for each claim. It is what this vessel last
//! knew, for a hook that can't wait for whoever has the store.

use std::collections::BTreeSet;
use std::fs;

use creatura_board::Board;
use creatura_board::session::{Edition, Reservation};

use super::{Home, RESERVED};
use crate::files::make_folder;
use crate::{Error, Result, machine};

const EDITION: &str = "edition";
const CLAIMS_MAX: usize = 10_000;

impl Home {
    /// The active claims on paths, as this vessel last knew them. It waits for nobody.
    pub fn reservations(&self) -> Vec<Reservation> {
        let files = fs::read_dir(self.path.join(RESERVED)).into_iter().flatten().flatten();
        files.filter_map(|file| serde_json::from_slice(&fs::read(file.path()).ok()?).ok()).collect()
    }

    /// Brings the copy up to date. A failure is no reason to fail a request.
    pub(super) fn keep_reservations(&self, board: &Board) {
        if let Err(why) = self.copy_reservations(board) {
            tracing::warn!("can't keep the reserved paths where hooks can read them: {why}");
        }
    }

    fn copy_reservations(&self, board: &Board) -> Result<()> {
        let (folder, edition) = (self.path.join(RESERVED), board.edition()?);
        let kept = fs::read(folder.join(EDITION)).ok();
        let kept: Edition =
            kept.and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default();
        if kept == edition {
            return Ok(());
        }
        make_folder(&folder)?;
        let files = fs::read_dir(&folder).map_err(Error::at(&folder))?.flatten();
        let mut stale = BTreeSet::from_iter(files.map(|file| file.path()));
        for (entry, claim) in board.reserving()?.into_iter().take(CLAIMS_MAX) {
            let path = folder.join(entry.to_string());
            if !stale.remove(&path) || kept.names != edition.names {
                let bytes = serde_json::to_vec(&board.reservation(claim, machine::now())?);
                fs::write(&path, bytes.map_err(Error::other)?).map_err(Error::at(&path))?;
            }
        }
        // The old edition is among them.
        stale.iter().for_each(|path| _ = fs::remove_file(path));
        let bytes = serde_json::to_vec(&edition).map_err(Error::other)?;
        fs::write(folder.join(EDITION), bytes).map_err(Error::at(&folder))
    }
}

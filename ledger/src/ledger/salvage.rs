//! Saving what is sound from a damaged store, without the store's help.
//!
//! Everything signed begins with the same known bytes and proves itself, so the files are simply
//! searched for them. That finds entries on both sides of the damage, and changes nothing.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use memchr::memmem;

use crate::codec::decode_start;
use crate::store::Result;
use crate::trust::signed::opening;
use crate::{Batch, FleetId, Ledger, PAYLOAD_BYTES_MAX, Purpose, Timestamp};

const WINDOW_BYTES: usize = 1 << 20;
/// Windows overlap by more than the largest record.
const OVERLAP_BYTES: usize = 2 * PAYLOAD_BYTES_MAX;

impl Ledger {
    /// Merges every article, cell and entry in `files` that passes the checks. Files, and parts
    /// of files, that can't be read are passed over.
    pub fn salvage(&mut self, files: &[PathBuf], now: Timestamp) -> Result<()> {
        // Each pass brings the proofs that the next one needs.
        for purpose in [Purpose::Article, Purpose::Cell, Purpose::Entry] {
            for file in files.iter().filter_map(|path| File::open(path).ok()) {
                each_window(&file, purpose, self.fleet, |_, window, starts| {
                    let mut batch = Batch::default();
                    for row in starts.into_iter().map(|start| &window[start..]) {
                        match purpose {
                            Purpose::Article => batch.articles.extend(decode_start(row)),
                            Purpose::Cell => batch.cells.extend(decode_start(row)),
                            _ => batch.entries.extend(decode_start(row)),
                        }
                    }
                    self.merge(batch, now).map(drop)
                })?;
            }
        }
        self.resettle_all(now)
    }
}

/// Gives `take` each window's offset and bytes, and where in those an envelope for `purpose` may begin.
pub(super) fn each_window(
    file: &File,
    purpose: Purpose,
    fleet: FleetId,
    mut take: impl FnMut(u64, &[u8], Vec<usize>) -> Result<()>,
) -> Result<()> {
    let mut buffer = vec![0; WINDOW_BYTES + OVERLAP_BYTES];
    let openings = Vec::from_iter((1..=purpose.version()).map(|it| opening(purpose, it, fleet)));
    for offset in (0..file.metadata()?.len()).step_by(WINDOW_BYTES) {
        let length = file.read_at(&mut buffer, offset).unwrap_or(0);
        let window = &buffer[..length];
        let found = openings.iter().flat_map(|opening| memmem::find_iter(window, opening));
        // An envelope follows its length, which takes one byte or three.
        let starts = found.flat_map(|at| [1, 3].map(|prefix| at.checked_sub(prefix))).flatten();
        take(offset, window, starts.collect())?;
    }
    Ok(())
}

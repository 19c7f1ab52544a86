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
use crate::{Batch, Ledger, PAYLOAD_BYTES_MAX, Purpose, Timestamp};

const WINDOW_BYTES: usize = 1 << 20;
/// Windows overlap by more than the largest record.
const OVERLAP_BYTES: usize = 2 * PAYLOAD_BYTES_MAX;

impl Ledger {
    /// Merges every article, cell and entry in `files` that passes the checks. Files, and parts
    /// of files, that can't be read are passed over.
    pub fn salvage(&mut self, files: &[PathBuf], now: Timestamp) -> Result<()> {
        let mut window = vec![0; WINDOW_BYTES + OVERLAP_BYTES];
        // Each pass brings the proofs that the next one needs.
        for purpose in [Purpose::Article, Purpose::Cell, Purpose::Entry] {
            let openings =
                Vec::from_iter((1..=purpose.version()).map(|it| opening(purpose, it, self.fleet)));
            for file in files.iter().filter_map(|path| File::open(path).ok()) {
                for offset in (0..file.metadata()?.len()).step_by(WINDOW_BYTES) {
                    let length = file.read_at(&mut window, offset).unwrap_or(0);
                    self.merge(carve(&window[..length], &openings, purpose), now)?;
                }
            }
        }
        self.resettle_all(now)
    }
}

fn carve(bytes: &[u8], openings: &[Vec<u8>], purpose: Purpose) -> Batch {
    let mut batch = Batch::default();
    for found in openings.iter().flat_map(|opening| memmem::find_iter(bytes, opening)) {
        // An envelope follows its length, which takes one byte or three.
        for row in [1, 3].into_iter().filter_map(|prefix| bytes.get(found.checked_sub(prefix)?..)) {
            match purpose {
                Purpose::Article => batch.articles.extend(decode_start(row)),
                Purpose::Cell => batch.cells.extend(decode_start(row)),
                _ => batch.entries.extend(decode_start(row)),
            }
        }
    }
    batch
}

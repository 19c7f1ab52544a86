//! The files that the ledger names.

use creatura_ledger::store::Result;
use creatura_ledger::{Author, Order};
use serde::{Deserialize, Serialize};

use crate::index::tables::{self, Table};
use crate::{Board, Payload, SealedFile};

/// A file that was shared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shared {
    /// Its hash, size and recipients.
    pub file: SealedFile,
    /// The entry that says so.
    pub order: Order,
    /// Who shared it.
    pub author: Author,
}

impl Board {
    /// The shared files, in ledger order.
    pub fn files(&self) -> Result<Vec<Shared>> {
        let shared = |key: &[u8]| {
            let entry = self.entry_in(key)?;
            let Payload::File(file) = Payload::of(&entry) else {
                return Err(tables::dangling());
            };
            Ok(Shared { file, order: entry.order(), author: self.author(entry.cell())? })
        };
        self.tables.keys(&Table::Files.key(), shared)
    }
}

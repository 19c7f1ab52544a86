//! The files that the ledger names.

use creatura_ledger::store::Result;
use creatura_ledger::{Author, Order};
use serde::{Deserialize, Serialize};

use crate::index::records::Records;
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
            let order = tables::order_in(key)?;
            let Payload::File(file) = self.payload(order.place)? else {
                return Err(tables::dangling());
            };
            Ok(Shared { file, order, author: self.author(order.place.cell)? })
        };
        self.tables.keys(&Table::Files.key(), shared)
    }
}

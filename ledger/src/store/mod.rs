//! Where a ledger's bytes live: an ordered map, on disk or in memory.

pub(crate) mod bundled;
mod memory;
mod on_disk;

use std::collections::BTreeMap;
use std::ops::Bound;

pub use memory::{MemoryDisk, MemoryStore};
pub use on_disk::SledStore;

/// The outcome of anything that reads or writes a store.
pub type Result<T, E = StoreError> = std::result::Result<T, E>;
/// Values by key; `None` removes the key.
pub type Writes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;
/// The two ends of a run of keys.
pub type KeyRange = (Bound<Vec<u8>>, Bound<Vec<u8>>);
/// Keys and their values, in key order from either end.
pub type Rows<'a> = Box<dyn DoubleEndedIterator<Item = Result<Row>> + 'a>;
/// A key and its value.
pub type Row = (Vec<u8>, Vec<u8>);

/// Why the store could not do its part. Nothing that was flushed before is affected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// There is no room.
    #[error("the disk is full; free some space and try again (nothing written earlier is lost)")]
    Full,
    /// What is on disk is not what was written.
    #[error(
        "the ledger's store is damaged ({0}); `creatura cell verify --repair` keeps the damaged \
         copy, saves what it can and fetches the rest from the fleet"
    )]
    Damaged(String),
    /// A later release wrote it.
    #[error("the ledger's store was written by a newer Creatura (format {0}); upgrade this one")]
    Newer(u32),
    /// The operating system refused.
    #[error("the ledger's store can't be used: {0}")]
    Io(String),
}

impl StoreError {
    pub(crate) fn damaged(what: &str) -> Self {
        Self::Damaged(what.to_owned())
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull, UnexpectedEof};
        match error.kind() {
            StorageFull | QuotaExceeded => Self::Full,
            UnexpectedEof => Self::damaged("a file is cut short"),
            _ => Self::Io(error.to_string()),
        }
    }
}

/// An ordered map of bytes with atomic writes.
pub trait Store: Send {
    /// The value at `key`.
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// The rows in `range`, read as they are asked for.
    fn range(&self, range: KeyRange) -> Rows<'_>;

    /// Makes all of `writes` or none. A crash before the next [`Store::flush`] may undo them.
    fn apply(&mut self, writes: &Writes) -> Result<()>;

    /// Returns once everything applied would survive a crash.
    fn flush(&mut self) -> Result<()>;

    /// The failure that has left this handle unusable, so that the store must be opened again.
    fn failure(&self) -> Option<StoreError>;

    /// Differs between a store and a copy of its files, as far as that can be told.
    fn site(&self) -> u64;

    /// Whether there is room for a write, and for the last one if that was refused.
    fn has_room(&self) -> bool;

    /// Keeps a second copy of flushed values that may exist nowhere else, if it can.
    fn keep_spare(&mut self, _values: &[u8]) {}
}

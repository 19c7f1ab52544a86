//! Why a store could not do its part.

/// The outcome of anything that reads or writes a store.
pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Why the store could not do its part. Nothing that was flushed before is affected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// There is no room.
    #[error("the disk is full; free some space and try again (nothing written earlier is lost)")]
    Full,
    /// The log is not what was written.
    #[error(
        "the ledger's store is damaged ({0}); `creatura cell verify --repair` keeps the damaged \
         copy, saves what it can and fetches the rest from the fleet"
    )]
    Damaged(String),
    /// The index can't be read. Opening the ledger again mends it, as does [`crate::Ledger::mend`].
    #[error("the ledger's index was damaged, and mends itself; nothing is lost, so try again")]
    BadIndex,
    /// A record is past the limit of its kind, and could not be read back.
    #[error("that is too large for the ledger; make it shorter")]
    Oversized,
    /// Its vessel has no key under which it may write, or none for what others have written.
    #[error(
        "this machine lacks the fleet's key, so it must sync; run `creatura cell sync`. If that brings none, first run it on the owner's machine, with this release"
    )]
    NoKey,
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

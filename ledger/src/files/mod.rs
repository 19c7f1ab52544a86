//! Sealed files. The ledger carries a file's hash, size and recipients. Its bytes lie on file stores,
//! encrypted with `age`, and its name is inside the seal.

pub(crate) mod file_store;
pub(crate) mod folder;
pub(crate) mod seal;

pub use file_store::{FileStore, Stock};
pub use folder::Folder;
pub use seal::{SealError, seal, unseal};

/// The largest file that can be shared.
pub const FILE_BYTES_MAX: u64 = 1 << 30;
/// The same once sealed: `age` adds 16 bytes to every 64 KiB, and a header for each recipient.
pub(crate) const SEALED_BYTES_MAX: u64 = FILE_BYTES_MAX + (1 << 20);

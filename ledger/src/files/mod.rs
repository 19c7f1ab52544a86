//! Sealed files. The ledger carries a file's hash, size and recipients. Its bytes lie on shelves,
//! encrypted with `age`, and its name is inside the seal.

pub(crate) mod folder;
pub(crate) mod listing;
pub(crate) mod seal;
pub(crate) mod shelf;

/// The largest file that can be shared.
pub const FILE_BYTES_MAX: u64 = 1 << 30;
/// The same once sealed: `age` adds 16 bytes to every 64 KiB, and a header for each recipient.
pub(crate) const SEALED_BYTES_MAX: u64 = FILE_BYTES_MAX + (1 << 20);

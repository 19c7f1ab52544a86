//! What the store asks of its index.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::error::{Result, StoreError};

/// Values by key; `None` removes the key.
pub type Writes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;
/// The two ends of a run of keys.
pub type KeyRange = (Bound<Vec<u8>>, Bound<Vec<u8>>);
/// Keys and their values, read as they are asked for.
pub type Rows<'a> = Box<dyn Iterator<Item = Result<Row>> + 'a>;
/// A key and its value.
pub type Row = (Vec<u8>, Vec<u8>);

/// An ordered map of bytes with atomic writes. A crash may undo any number of the last ones.
pub trait Index: Send {
    /// The value at `key`.
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// The rows in `range`, lowest key first.
    fn rows(&self, range: KeyRange) -> Rows<'_>;

    /// The same, highest key first.
    fn rows_back(&self, range: KeyRange) -> Rows<'_>;

    /// Makes all of `writes` or none.
    fn apply(&mut self, writes: &Writes) -> Result<()>;

    /// Forgets every row, and any failure.
    fn clear(&mut self);

    /// Why it can't be used any more.
    fn failure(&self) -> Option<StoreError>;
}

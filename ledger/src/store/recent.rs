//! What was last read from the log. A claim's few entries are read again for each of its steps.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::Hash;

use super::{Log, Result};

const KEPT_MAX: usize = 512;
/// Of one that is kept.
const BYTES_MAX: usize = 2048;

pub(crate) struct Recent<T, K = u64>(RefCell<HashMap<K, T>>);

/// What was read, where its record lies, and its size.
pub(crate) type Found<T> = (T, u64, usize);

impl<T, K> Default for Recent<T, K> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: Clone, K: Eq + Hash> Recent<T, K> {
    /// What `read` finds for `key`.
    pub(crate) fn get(
        &self,
        log: &Log,
        key: K,
        read: impl FnOnce() -> Result<Found<T>>,
    ) -> Result<T> {
        if let Some(known) = self.0.borrow().get(&key) {
            return Ok(known.clone());
        }
        let (found, position, bytes) = read()?;
        // One that is only staged may be rolled back.
        if position < log.end().position && bytes <= BYTES_MAX {
            let mut kept = self.0.borrow_mut();
            if kept.len() >= KEPT_MAX {
                kept.clear();
            }
            kept.insert(key, found.clone());
        }
        Ok(found)
    }
}

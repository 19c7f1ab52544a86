//! What was last read from the log. A claim's few entries are read again for each of its steps.

use std::cell::RefCell;
use std::collections::HashMap;

use super::{Log, Result};

const KEPT_MAX: usize = 512;
/// Of one that is kept.
const BYTES_MAX: usize = 2048;

pub(crate) struct Recent<T>(RefCell<HashMap<u64, T>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: Clone> Recent<T> {
    pub(crate) fn clear(&mut self) {
        self.0.get_mut().clear();
    }

    /// What `read` makes of the record at `position`. It also gives its size.
    pub(crate) fn get(
        &self,
        log: &Log,
        position: u64,
        read: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<T> {
        if let Some(known) = self.0.borrow().get(&position) {
            return Ok(known.clone());
        }
        let (found, bytes) = read()?;
        // One that is only staged may be rolled back.
        if position < log.end().position && bytes <= BYTES_MAX {
            let mut kept = self.0.borrow_mut();
            if kept.len() >= KEPT_MAX {
                kept.clear();
            }
            kept.insert(position, found.clone());
        }
        Ok(found)
    }
}

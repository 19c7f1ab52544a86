//! A store in memory, on a pretend disk that can fill up and lose power.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{KeyRange, Result, Rows, Store, StoreError, Writes};

/// What outlives a [`MemoryStore`]: the rows that were flushed. Clones share one disk.
#[derive(Clone, Default)]
pub struct MemoryDisk(Arc<Mutex<DiskState>>);

#[derive(Clone, Default)]
struct DiskState {
    rows: BTreeMap<Vec<u8>, Vec<u8>>,
    full: bool,
    crashes: u64,
    site: u64,
}

impl MemoryDisk {
    /// Opens the store as it was last flushed.
    pub fn open(&self) -> MemoryStore {
        let DiskState { rows, crashes, .. } = self.state().clone();
        MemoryStore { disk: self.clone(), rows, unflushed: Writes::new(), crashes }
    }

    /// Cuts off every open store, so that what it has not flushed is lost.
    pub fn crash(&self) {
        self.state().crashes += 1;
    }

    /// Makes writes fail for lack of room, or succeed again.
    pub fn set_full(&self, full: bool) {
        self.state().full = full;
    }

    /// A separate disk with a copy of the store's files, which the store can tell from its own.
    pub fn copy(&self) -> Self {
        let copy = self.backup();
        copy.state().site += 1;
        copy
    }

    /// A separate disk with the very same blocks, as a snapshot or a cloned machine has.
    pub fn backup(&self) -> Self {
        Self(Arc::new(Mutex::new(self.state().clone())))
    }

    fn state(&self) -> MutexGuard<'_, DiskState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An open store on a [`MemoryDisk`].
pub struct MemoryStore {
    disk: MemoryDisk,
    rows: BTreeMap<Vec<u8>, Vec<u8>>,
    unflushed: Writes,
    /// The disk's count when this was opened.
    crashes: u64,
}

impl Store for MemoryStore {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.rows.get(key).cloned())
    }

    fn range(&self, range: KeyRange) -> Rows<'_> {
        Box::new(self.rows.range(range).map(|(key, value)| Ok((key.clone(), value.clone()))))
    }

    fn apply(&mut self, writes: &Writes) -> Result<()> {
        if self.disk.state().full {
            return Err(StoreError::Full);
        }
        write(&mut self.rows, writes.clone());
        self.unflushed.extend(writes.clone());
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.failure().map_or(Ok(()), Err)?;
        write(&mut self.disk.state().rows, std::mem::take(&mut self.unflushed));
        Ok(())
    }

    fn has_room(&self) -> bool {
        !self.disk.state().full
    }

    fn site(&self) -> u64 {
        self.disk.state().site
    }

    fn failure(&self) -> Option<StoreError> {
        let crashed = self.disk.state().crashes != self.crashes;
        crashed.then(|| StoreError::Io("the disk lost power".to_owned()))
    }
}

fn write(rows: &mut BTreeMap<Vec<u8>, Vec<u8>>, writes: Writes) {
    for (key, value) in writes {
        match value {
            Some(value) => rows.insert(key, value),
            None => rows.remove(&key),
        };
    }
}

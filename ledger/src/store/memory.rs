//! A pretend disk for the real store. It can fill up, and lose power at any write.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::error::{Result, StoreError};
use super::index::Index;
use super::log::{LogFile, SECTOR_BYTES, heading};
use super::tree::{Shelf, Shelving, Spot, Tree};
use super::{Lag, Store};
use crate::Digest;

/// Small, so that a short life has both rows in the index and rows that wait.
const LAG: Lag = Lag { open: 32 << 10, closed: 0 };

type Nodes = Arc<BTreeMap<Spot, Arc<[u8]>>>;

/// What outlives a store in memory. Clones share one disk.
#[derive(Clone, Default)]
pub struct MemoryDisk(Arc<Mutex<DiskState>>);

#[derive(Clone)]
struct DiskState {
    log: Vec<u8>,
    synced: usize,
    /// What was there before each overwrite that is not synced.
    overwritten: Vec<(usize, Vec<u8>)>,
    journal: Vec<u8>,
    /// Each of these two is as last written, and as it was before that.
    marks: [Vec<u8>; 2],
    indexes: [Nodes; 2],
    is_full: bool,
    /// How many more writes it does before its power fails, and the chance for that crash.
    writes_left: Option<(u64, u64)>,
    crashes: u64,
    site: u64,
}

impl Default for DiskState {
    fn default() -> Self {
        let (log, (marks, indexes)) = (heading(), Default::default());
        let (is_full, writes_left, crashes, site, overwritten, journal) = Default::default();
        Self {
            synced: log.len(),
            log,
            overwritten,
            journal,
            marks,
            indexes,
            is_full,
            writes_left,
            crashes,
            site,
        }
    }
}

impl DiskState {
    fn crash(&mut self, chance: u64) {
        (self.crashes, self.writes_left) = (self.crashes + 1, None);
        let [fate, mark, index, a, b, ..] =
            Digest::of("creatura crash", &[&chance.to_le_bytes(), &self.log.len().to_le_bytes()]).0;
        let (synced, size, sector) = (self.synced, self.log.len(), SECTOR_BYTES as usize);
        let somewhere =
            synced + (size - synced) * usize::from(u16::from_le_bytes([a, b])) / 0x10000;
        let lost_sector = somewhere - somewhere % sector;
        match fate % 4 {
            0 => self.log.truncate(synced),
            1 => self.log.truncate(somewhere),
            2 => self.log[lost_sector.max(synced)..size.min(lost_sector + sector)].fill(0),
            _ => {}
        }
        for (position, old) in self.overwritten.drain(..) {
            let kept = old.len() * usize::from(a) / usize::from(u8::MAX);
            self.log[position..position + kept].copy_from_slice(&old[..kept]);
        }
        self.synced = self.log.len();
        let mark = self.marks.get(usize::from(mark % 3)).cloned().unwrap_or_default();
        let index = self.indexes.get(usize::from(index % 3)).cloned().unwrap_or_default();
        self.marks.fill(mark);
        self.indexes.fill(index);
    }
}

impl MemoryDisk {
    /// A disk whose log has these bytes, and that has no index.
    pub fn with_log(log: Vec<u8>) -> Self {
        Self(Arc::new(Mutex::new(DiskState { synced: log.len(), log, ..DiskState::default() })))
    }

    /// The durable bytes of its log, from `position` on.
    pub fn log(&self, position: u64) -> Vec<u8> {
        let state = self.state();
        state.log.get(position as usize..state.synced).unwrap_or_default().to_vec()
    }

    /// Opens its store.
    ///
    /// # Panics
    /// If the log is damaged, which no crash or full disk can make it. See [`MemoryDisk::try_open`].
    pub fn open(&self) -> Store {
        self.try_open().expect("a pretend disk keeps what was flushed")
    }

    /// The same for a disk that may hold anything, or fail meanwhile.
    pub fn try_open(&self) -> Result<Store> {
        let (log, index) = self.parts();
        Store::on(log, index, LAG)
    }

    /// What [`Store::on`] needs.
    pub fn parts(&self) -> (Box<dyn LogFile>, Box<dyn Index>) {
        let state = self.state();
        let handle = Handle { disk: self.clone(), crashes: state.crashes };
        let nodes = state.indexes[0].clone();
        let shelf = MemoryShelf { handle: handle.clone(), nodes, is_condemned: false.into() };
        (Box::new(handle), Box::new(Tree::open(shelf)))
    }

    /// Cuts off every open store. By `chance`, what was not synced is kept, dropped, cut short, or
    /// left with a hole; and the mark and the index are each kept, put back or lost.
    pub fn crash(&self, chance: u64) {
        self.state().crash(chance);
    }

    /// Has it crash as it is asked for one more write or sync than `count`.
    pub fn crash_after(&self, count: u64, chance: u64) {
        self.state().writes_left = Some((count, chance));
    }

    /// Leaves a hole in the index, as sled does after damage to its last writes. False if the
    /// index has no such node.
    pub fn lose_node(&self, nth: usize) -> bool {
        let mut state = self.state();
        let nodes = Arc::make_mut(&mut state.indexes[0]);
        nodes.keys().nth(nth).copied().and_then(|spot| nodes.remove(&spot)).is_some()
    }

    /// Makes writes fail for lack of room, or succeed again.
    pub fn set_full(&self, is_full: bool) {
        self.state().is_full = is_full;
    }

    /// A separate disk with a copy of the store's files, which the store can tell from its own.
    pub fn copy(&self) -> Self {
        let copy = self.backup();
        copy.state().site += 1;
        copy
    }

    /// A separate disk with the very same blocks, as a snapshot or a cloned machine has.
    pub fn backup(&self) -> Self {
        let mut state = self.state().clone();
        state.log.truncate(state.synced);
        Self(Arc::new(Mutex::new(state)))
    }

    fn state(&self) -> MutexGuard<'_, DiskState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An open store's way to its disk.
#[derive(Clone)]
struct Handle {
    disk: MemoryDisk,
    /// The disk's count when this was opened.
    crashes: u64,
}

impl Handle {
    fn powered(&self) -> Result<MutexGuard<'_, DiskState>> {
        let state = Some(self.disk.state()).filter(|state| state.crashes == self.crashes);
        state.ok_or_else(|| StoreError::Io("the disk lost power".to_owned()))
    }

    /// The same for a write, which may be the one at which the power fails.
    fn writing(&self) -> Result<MutexGuard<'_, DiskState>> {
        let mut state = self.powered()?;
        match state.writes_left {
            Some((0, chance)) => state.crash(chance),
            Some((left, chance)) => state.writes_left = Some((left - 1, chance)),
            None => {}
        }
        drop(state);
        self.powered()
    }
}

impl LogFile for Handle {
    fn size(&self) -> Result<u64> {
        Ok(self.powered()?.log.len() as u64)
    }

    fn read(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let state = self.disk.state();
        let mut rest = state.log.get(position as usize..).unwrap_or_default();
        Ok(std::io::Read::read_exact(&mut rest, buffer)?)
    }

    fn write(&mut self, position: u64, bytes: &[u8]) -> Result<()> {
        let mut state = self.writing()?;
        match state.log.get(position as usize..) {
            Some([]) => {}
            Some(there) if there == bytes => return Ok(()),
            _ => return Err(StoreError::Io("another store has written to its log".to_owned())),
        }
        let written = if state.is_full { bytes.len() / 2 } else { bytes.len() };
        state.log.extend(&bytes[..written]);
        if state.is_full { Err(StoreError::Full) } else { Ok(()) }
    }

    fn overwrite(&mut self, position: u64, bytes: &[u8]) -> Result<()> {
        let (mut state, start) = (self.writing()?, position as usize);
        let old = state.log.splice(start..start + bytes.len(), bytes.iter().copied()).collect();
        state.overwritten.push((start, old));
        Ok(())
    }

    fn set_journal(&mut self, journal: &[u8]) -> Result<()> {
        let mut state = self.writing()?;
        state.journal = journal[..journal.len() / if state.is_full { 2 } else { 1 }].to_vec();
        if state.is_full { Err(StoreError::Full) } else { Ok(()) }
    }

    fn journal(&self) -> Vec<u8> {
        self.disk.state().journal.clone()
    }

    fn cut(&mut self, size: u64) -> Result<()> {
        let mut state = self.writing()?;
        state.log.truncate(size as usize);
        state.synced = state.synced.min(size as usize);
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        self.writing()
            .map(|mut state| (state.synced, state.overwritten) = (state.log.len(), Vec::new()))
    }

    fn set_mark(&mut self, mark: &[u8]) {
        if let Ok(mut state) = self.writing() {
            state.marks[1] = std::mem::replace(&mut state.marks[0], mark.to_vec());
        }
    }

    fn mark(&self) -> Vec<u8> {
        self.disk.state().marks[0].clone()
    }

    fn room(&self) -> u64 {
        if self.disk.state().is_full { 0 } else { u64::MAX }
    }

    fn site(&self) -> u64 {
        self.disk.state().site
    }
}

struct MemoryShelf {
    handle: Handle,
    nodes: Nodes,
    is_condemned: Cell<bool>,
}

impl Shelf for MemoryShelf {
    fn get(&self, spot: Spot) -> Result<Option<Vec<u8>>> {
        Ok(self.nodes.get(&spot).map(|node| node.to_vec()))
    }

    fn condemn(&self) {
        self.is_condemned.set(true);
        _ = self.handle.powered().map(|mut state| state.indexes = Default::default());
    }

    fn apply(&mut self, writes: Shelving) -> Result<()> {
        let mut state = self.handle.writing()?;
        if state.is_full {
            return Err(StoreError::Full);
        }
        let nodes = Arc::make_mut(&mut self.nodes);
        for (spot, node) in writes {
            // As in a file, a leaf ruins those that it overlaps.
            while let Spot::Leaf(start, length) = spot
                && let Some((&old, _)) =
                    nodes.range(..Spot::Leaf(start + u64::from(length), 0)).next_back()
                && matches!(old, Spot::Leaf(from, length) if from + u64::from(length) > start)
            {
                nodes.remove(&old);
            }
            nodes.insert(spot, node.into());
        }
        state.indexes[1] = std::mem::replace(&mut state.indexes[0], self.nodes.clone());
        Ok(())
    }

    fn clear(&mut self) {
        (self.nodes, self.is_condemned) = Default::default();
    }

    fn failure(&self) -> Option<StoreError> {
        self.handle.powered().err().or(self.is_condemned.get().then_some(StoreError::BadIndex))
    }
}

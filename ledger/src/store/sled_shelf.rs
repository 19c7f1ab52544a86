//! The index's nodes on disk, in sled. Whatever is wrong with its files, the remedy is new ones.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::error::{Result, StoreError};
use super::tree::{Shelf, Shelving};

/// sled's default is 1 GiB.
const CACHE_BYTES: u64 = 12 << 20;
/// One failed write makes sled refuse all later ones, so it gets none unless this much is left.
const ROOM_BYTES_MIN: u64 = 4 << 20;
/// Its presence says that the files beside it are not to be used again.
const SPOILED_FILE: &str = "spoiled";

pub(super) struct SledShelf {
    folder: PathBuf,
    /// None while the shelf is empty.
    db: Option<sled::Db>,
    failure: OnceCell<StoreError>,
}

impl SledShelf {
    /// It is empty if `folder` can't be opened.
    pub(super) fn open(folder: PathBuf) -> Self {
        let is_usable = folder.join("db").exists() && !folder.join(SPOILED_FILE).exists();
        let db = is_usable.then(|| open(&folder).ok()).flatten();
        Self { folder, db, failure: OnceCell::new() }
    }

    /// After a failure sled may show writes that never reached the disk, so it is not used again.
    fn call<T: Default>(&self, work: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Result<T> {
        self.failure().map_or(Ok(()), Err)?;
        let Some(db) = &self.db else { return Ok(T::default()) };
        guard(|| work(db)).map_err(|error| {
            if error != StoreError::Full {
                self.condemn();
            }
            self.failure.get_or_init(|| StoreError::BadIndex).clone()
        })
    }
}

impl Shelf for SledShelf {
    fn get(&self, number: u64) -> Result<Option<Vec<u8>>> {
        self.call(|db| Ok(db.get(number.to_be_bytes())?.map(|node| node.to_vec())))
    }

    fn condemn(&self) {
        _ = File::create(self.folder.join(SPOILED_FILE));
        _ = self.failure.set(StoreError::BadIndex);
    }

    fn apply(&mut self, writes: Shelving) -> Result<()> {
        let bytes = writes.iter().flat_map(|(_, node)| node).map(Vec::len).sum::<usize>() as u64;
        // sled writes a node again each time that it rewrites or splits the node's page.
        if room(self.folder.parent().unwrap_or(&self.folder)) < ROOM_BYTES_MIN + 4 * bytes {
            return Err(StoreError::Full);
        }
        if self.db.is_none() {
            await_release(&self.folder)?;
            match fs::remove_dir_all(&self.folder) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
                _ => self.db = Some(open(&self.folder)?),
            }
        }
        self.call(|db| {
            writes.into_iter().try_for_each(|(number, node)| match node {
                Some(node) => db.insert(number.to_be_bytes(), node).map(drop),
                None => db.remove(number.to_be_bytes()).map(drop),
            })
        })
    }

    fn clear(&mut self) {
        if self.db.take().is_some() {
            self.condemn();
        }
        self.failure.take();
    }

    fn failure(&self) -> Option<StoreError> {
        self.failure.get().cloned()
    }
}

pub(super) fn open(folder: &Path) -> Result<sled::Db> {
    await_release(folder)?;
    // sled takes a snapshot that a crash has cut short for a corrupt one.
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|file| file.path());
    let is_unfinished = |path: &PathBuf| path.extension().is_some_and(|end| end == "generating");
    files.filter(is_unfinished).try_for_each(fs::remove_file)?;
    guard(|| {
        sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).flush_every_ms(None).open()
    })
}

/// sled can panic on damaged files.
pub(super) fn guard<T>(work: impl FnOnce() -> sled::Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sled::Error::Io(error))) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        Ok(Err(_)) | Err(_) => Err(StoreError::damaged("its files can't be read")),
    }
}

/// sled's threads keep its file locked for a moment after its last handle is dropped.
fn await_release(folder: &Path) -> Result<()> {
    let Ok(file) = File::open(folder.join("db")) else { return Ok(()) };
    // Closing is not enough: a child forked just now shares this file until it execs.
    lock(&file).and_then(|()| Ok(file.unlock()?))
}

/// Waits up to ten seconds for a file's lock.
pub(super) fn lock(file: &File) -> Result<()> {
    for _ in 0..5_000 {
        if file.try_lock().is_ok() {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Err(StoreError::Io("another process has it open".to_owned()))
}

/// The bytes that are free on the disk of `path`, or all there could be if that is not known.
pub(super) fn room(path: &Path) -> u64 {
    let disk = rustix::fs::statvfs(path).ok().filter(|disk| disk.f_blocks > 0);
    disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

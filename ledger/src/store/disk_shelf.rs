//! The index's nodes on disk. Whatever is wrong with its files, the remedy is new ones.
//!
//! sled has the head and the branches, which say where each leaf lies in a file beside it. The
//! leaves are nearly all of the bytes, and in sled they took from two to seven times their size.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::error::{Result, StoreError};
use super::tree::{Shelf, Shelving, Spot};
use crate::codec;

const LEAVES_FILE: &str = "leaves";
/// sled's default is 1 GiB.
const CACHE_BYTES: u64 = 4 << 20;
/// One failed write makes sled refuse all later ones, so it gets none unless this much is left.
const ROOM_BYTES_MIN: u64 = 4 << 20;
/// Its presence says that the files beside it are not to be used again.
const SPOILED_FILE: &str = "spoiled";

pub(super) struct DiskShelf {
    folder: PathBuf,
    /// None while the shelf is empty.
    files: Option<Files>,
    failure: OnceCell<StoreError>,
}

struct Files {
    db: sled::Db,
    leaves: File,
}

impl Files {
    fn open(folder: &Path) -> Result<Self> {
        let (db, mut options) = (open(folder)?, File::options());
        let options = options.read(true).write(true).create(true).truncate(false);
        Ok(Self { db, leaves: options.open(folder.join(LEAVES_FILE))? })
    }

    fn write_leaves(&self, leaves: &[(u64, &[u8])]) -> Result<()> {
        leaves.iter().try_for_each(|(start, leaf)| self.leaves.write_all_at(leaf, *start))?;
        Ok(self.leaves.sync_data()?)
    }
}

impl DiskShelf {
    /// It is empty if `folder` can't be opened.
    pub(super) fn open(folder: PathBuf) -> Self {
        let is_usable = folder.join("db").exists() && !folder.join(SPOILED_FILE).exists();
        let files = is_usable.then(|| Files::open(&folder).ok()).flatten();
        Self { folder, files, failure: OnceCell::new() }
    }

    /// After a failure sled may show writes that never reached the disk, so it is not used again.
    fn call<T: Default>(&self, work: impl FnOnce(&Files) -> sled::Result<T>) -> Result<T> {
        self.failure().map_or(Ok(()), Err)?;
        let Some(files) = &self.files else { return Ok(T::default()) };
        guard(|| work(files)).map_err(|error| {
            if error != StoreError::Full {
                self.condemn();
            }
            self.failure.get_or_init(|| StoreError::BadIndex).clone()
        })
    }
}

impl Shelf for DiskShelf {
    fn get(&self, spot: Spot) -> Result<Option<Vec<u8>>> {
        self.call(|files| match spot {
            Spot::Leaf(start, length) => {
                let mut leaf = vec![0; length as usize];
                files.leaves.read_exact_at(&mut leaf, start)?;
                Ok(Some(leaf))
            }
            _ => Ok(files.db.get(codec::encode(&spot))?.map(|node| node.to_vec())),
        })
    }

    fn condemn(&self) {
        _ = File::create(self.folder.join(SPOILED_FILE));
        _ = self.failure.set(StoreError::BadIndex);
    }

    fn apply(&mut self, writes: Shelving) -> Result<()> {
        self.failure().map_or(Ok(()), Err)?;
        let (mut leaves, mut others, mut end) = (Vec::new(), Vec::new(), 0);
        for (spot, node) in &writes {
            match *spot {
                Spot::Leaf(start, length) => {
                    leaves.push((start, &node[..]));
                    end = end.max(start + u64::from(length));
                }
                _ => others.push((codec::encode(spot), &node[..])),
            }
        }
        let size =
            self.files.as_ref().map_or(Ok(0), |it| it.leaves.metadata().map(|it| it.len()))?;
        // sled writes a node again each time that it rewrites or splits the node's page.
        let in_sled = 4 * others.iter().map(|(_, node)| node.len() as u64).sum::<u64>();
        let needed = ROOM_BYTES_MIN + in_sled + end.saturating_sub(size);
        if room(self.folder.parent().unwrap_or(&self.folder)) < needed {
            return Err(StoreError::Full);
        }
        let files = match &self.files {
            Some(files) => files,
            None => {
                await_release(&self.folder)?;
                match fs::remove_dir_all(&self.folder) {
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
                    _ => self.files.insert(Files::open(&self.folder)?),
                }
            }
        };
        files.write_leaves(&leaves)?;
        // The next batch overwrites what only the last head needs.
        self.call(|Files { db, .. }| {
            others.into_iter().try_for_each(|(key, node)| db.insert(key, node).map(drop))?;
            db.flush().map(drop)
        })
    }

    fn clear(&mut self) {
        if self.files.take().is_some() {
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

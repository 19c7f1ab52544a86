//! A store in a folder of its own: the `log`, its `mark` and `journal`, and the `index`.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::disk_shelf::{DiskShelf, lock, room};
use super::error::{Result, StoreError};
use super::log::{Bookmark, Log, LogFile, heading};
use super::tree::Tree;
use super::{Lag, Meter, NO_METER, Store, format_2};

const LOG: &str = "log";
const FRESH_LOG: &str = "log.new";
const MARK: &str = "mark";
const JOURNAL: &str = "journal";
const INDEX: &str = "index";
const LAG: Lag = Lag { open: 8 << 20, closed: 64 << 10 };

impl Store {
    /// Opens the store in `folder`, or makes an empty one if there is none.
    pub fn create(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)?;
        if !folder.join(LOG).try_exists()? && !format_2::is_in(folder) {
            write_log(folder, |_| Ok(()))?;
        }
        Self::open(folder)
    }

    /// Opens the store in `folder`, unless it has lost anything that was flushed. One process may
    /// have it open.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::open_showing(folder, NO_METER)
    }

    /// The same, where `meter` shows a migration or the building of the index.
    pub fn open_showing(folder: &Path, meter: Meter) -> Result<Self> {
        if !folder.join(LOG).try_exists()? {
            if !format_2::is_in(folder) {
                return Err(StoreError::damaged("its log is missing"));
            }
            write_log(folder, |log| format_2::copy(folder, log, meter))?;
        }
        let log = OnDisk::open(folder, LOG)?;
        let index = Tree::open(DiskShelf::open(folder.join(INDEX)));
        let mut store = Self::on(Box::new(log), Box::new(index), LAG)?;
        format_2::remove(folder);
        store.meter = meter;
        Ok(store)
    }

    /// The files in `folder` that hold signed bytes, for [`crate::Ledger::salvage`].
    pub fn files(folder: &Path) -> Vec<PathBuf> {
        [folder.join(LOG)].into_iter().chain(format_2::files(folder)).collect()
    }
}

/// Makes the log of a folder that has none. It appears with all that `fill` commits, or not at all.
fn write_log(folder: &Path, fill: impl FnOnce(&mut Log) -> Result<()>) -> Result<()> {
    let fresh = folder.join(FRESH_LOG);
    _ = fs::remove_dir_all(folder.join(INDEX));
    let write = || {
        File::create(folder.join(MARK))?;
        fs::write(&fresh, heading())?;
        fill(&mut Log::open(Box::new(OnDisk::open(folder, FRESH_LOG)?), Bookmark::START)?)?;
        File::open(&fresh)?.sync_all()?;
        fs::rename(&fresh, folder.join(LOG))?;
        Ok(File::open(folder)?.sync_all()?)
    };
    write().inspect_err(|_| _ = fs::remove_file(&fresh))
}

struct OnDisk {
    folder: PathBuf,
    log: File,
    /// None if there was no room to make it.
    mark: Option<File>,
    site: u64,
}

impl OnDisk {
    fn open(folder: &Path, name: &str) -> Result<Self> {
        let mut options = File::options();
        let log = options.read(true).write(true).open(folder.join(name))?;
        lock(&log)?;
        let mark = options.create(true).truncate(false).open(folder.join(MARK)).ok();
        // A copy of a file has another inode, or else another time of birth. A rename changes
        // neither, while the device's number may change at any start.
        let file = log.metadata()?;
        let born =
            file.created().ok().and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok());
        let site = file.ino().rotate_left(32) ^ born.unwrap_or_default().as_nanos() as u64;
        Ok(Self { folder: folder.to_owned(), log, mark, site })
    }
}

impl Drop for OnDisk {
    /// Closing is not enough: a child forked just now shares this file until it execs.
    fn drop(&mut self) {
        _ = self.log.unlock();
    }
}

impl LogFile for OnDisk {
    fn size(&self) -> Result<u64> {
        Ok(self.log.metadata()?.len())
    }

    fn read(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        Ok(self.log.read_exact_at(buffer, position)?)
    }

    fn write(&mut self, position: u64, bytes: &[u8]) -> Result<()> {
        Ok(self.log.write_all_at(bytes, position)?)
    }

    fn overwrite(&mut self, position: u64, bytes: &[u8]) -> Result<()> {
        self.write(position, bytes)
    }

    fn set_journal(&mut self, journal: &[u8]) -> Result<()> {
        let path = self.folder.join(JOURNAL);
        if journal.is_empty() {
            return Ok(fs::remove_file(path)?);
        }
        fs::write(&path, journal)?;
        [&path, &self.folder].into_iter().try_for_each(|it| Ok(File::open(it)?.sync_all()?))
    }

    fn journal(&self) -> Vec<u8> {
        fs::read(self.folder.join(JOURNAL)).unwrap_or_default()
    }

    fn cut(&mut self, size: u64) -> Result<()> {
        Ok(self.log.set_len(size)?)
    }

    fn sync(&mut self) -> Result<()> {
        Ok(self.log.sync_data()?)
    }

    fn set_mark(&mut self, mark: &[u8]) {
        _ = self.mark.as_ref().map(|file| file.write_all_at(mark, 0));
    }

    fn mark(&self) -> Vec<u8> {
        fs::read(self.folder.join(MARK)).unwrap_or_default()
    }

    fn room(&self) -> u64 {
        room(&self.folder)
    }

    fn site(&self) -> u64 {
        self.site
    }
}

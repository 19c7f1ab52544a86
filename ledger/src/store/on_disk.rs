//! The store on disk: sled, and the guards that sled 0.34 lacks.
//!
//! - sled answers a damaged log by quietly going back to the last good point. So each write
//!   counts itself in the database, and once flushed, in a file beside it. A database that is
//!   behind that file has lost something.
//! - In going back it erases the rest of the log. So what this vessel wrote itself, which no peer
//!   may have yet, is also appended to a plain file.
//! - On Linux its flush is `sync_file_range`, which reaches neither the file's metadata nor the
//!   drive's cache, and it never syncs the files that hold large pages. Both are done here.
//! - One failed write makes it refuse all later ones, and opening it needs room to write. So
//!   writes are refused shortly before the disk is full, and a file of zeros is given up when
//!   something else has filled it.
//! - It writes a snapshot as it opens. If that is cut short, it takes the half-written file for
//!   the snapshot next time, and reports corruption. Such files are removed first.
//! - It can panic on damaged files.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::bundled::Bundled;
use super::{KeyRange, Result, Row, Rows, Store, StoreError, Writes};

/// sled's default is 1 GiB. It counts bytes on disk, and takes several times as many in memory.
const CACHE_BYTES: u64 = 12 << 20;
/// Room that a write must leave free, besides a share of the database for sled's snapshot.
const ROOM_BYTES_MIN: u64 = 2 << 20;
/// The ledger's keys begin with a letter.
const WRITES_KEY: &[u8] = b"\0writes";
const WRITES_FILE: &str = "writes";
const SPARE_FILE: &str = "spare";
const RESERVE_FILE: &str = "reserve";
const RESERVE_BYTES: usize = 1 << 20;

/// A ledger's store in a folder of its own. One process may have it open.
pub type SledStore = Bundled<Sled>;
type SledRow = sled::Result<(sled::IVec, sled::IVec)>;

/// What lies beneath a [`SledStore`].
pub struct Sled {
    db: sled::Db,
    log: File,
    blobs: Blobs,
    writes: u64,
    writes_file: File,
    spare: File,
    site: u64,
    failure: OnceCell<StoreError>,
    /// What the last write needed, if there was no room for it.
    refused_bytes: usize,
}

impl SledStore {
    /// Makes a store in `folder`.
    pub fn create(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)?;
        fs::write(folder.join(WRITES_FILE), 0u64.to_be_bytes())?;
        let store = Sled::open_as_found(folder)?;
        store.writes_file.sync_all()?;
        File::open(folder)?.sync_all()?;
        Ok(Self::new(store))
    }

    /// Opens the store in `folder`, unless it has lost anything that was flushed.
    pub fn open(folder: &Path) -> Result<Self> {
        let missing = || StoreError::damaged("some of its files are missing");
        let counted = match fs::read(folder.join(WRITES_FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(missing()),
            bytes => count(&bytes?)?,
        };
        if !folder.join("db").try_exists()? {
            return Err(missing());
        }
        let store = Sled::open_as_found(folder)?;
        if store.writes < counted {
            let lost = counted - store.writes;
            return Err(StoreError::Damaged(format!("{lost} of its {counted} writes are gone")));
        }
        Ok(Self::new(store))
    }

    /// The files in `folder` that hold rows, uncompressed, for [`crate::Ledger::salvage`].
    pub fn files(folder: &Path) -> Vec<PathBuf> {
        let blobs = fs::read_dir(folder.join("blobs")).into_iter().flatten().flatten();
        let logs = [SPARE_FILE, "db"].map(|name| folder.join(name));
        logs.into_iter().chain(blobs.map(|file| file.path())).collect()
    }
}

impl Sled {
    fn open_as_found(folder: &Path) -> Result<Self> {
        let config =
            sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let open = || {
            await_release(&folder.join("db"))?;
            drop_unfinished_snapshots(folder)?;
            guard(|| {
                let db = config.open()?;
                let writes = db.get(WRITES_KEY)?;
                Ok((db, writes))
            })
        };
        let reserve = folder.join(RESERVE_FILE);
        let (db, writes) = match open() {
            Err(StoreError::Full) if fs::remove_file(&reserve).is_ok() => open(),
            opened => opened,
        }?;
        let mut options = File::options();
        options.write(true).create(true).truncate(false);
        let store = Self {
            db,
            log: File::open(folder.join("db"))?,
            blobs: Blobs::new(folder.join("blobs"))?,
            writes: writes.map_or(Ok(0), |bytes| count(&bytes))?,
            writes_file: options.open(folder.join(WRITES_FILE))?,
            spare: options.append(true).open(folder.join(SPARE_FILE))?,
            site: site(&folder.join(WRITES_FILE))?,
            failure: OnceCell::new(),
            refused_bytes: 0,
        };
        if !reserve.exists() && store.check_room(RESERVE_BYTES).is_ok() {
            _ = fs::write(reserve, vec![0; RESERVE_BYTES]);
        }
        Ok(store)
    }

    /// After a failure sled may show writes that never reached the disk, so it is not used again.
    fn call<T>(&self, work: impl FnOnce() -> sled::Result<T>) -> Result<T> {
        self.failure().map_or(Ok(()), Err)?;
        guard(work).inspect_err(|error| _ = self.failure.set(error.clone()))
    }

    fn read_row(&self, next: impl FnOnce() -> Option<SledRow>) -> Option<Result<Row>> {
        let row = self.call(|| next().transpose()).transpose()?;
        Some(row.map(|(key, value)| (key.to_vec(), value.to_vec())))
    }

    fn check_room(&self, bytes: usize) -> Result<()> {
        let disk = rustix::fs::fstatvfs(&self.log).map_err(std::io::Error::from)?;
        let needed = ROOM_BYTES_MIN + self.log.metadata()?.len() / 64 + bytes as u64;
        let known = disk.f_blocks > 0;
        if known && disk.f_bavail.saturating_mul(disk.f_frsize) < needed {
            return Err(StoreError::Full);
        }
        Ok(())
    }
}

impl Store for Sled {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.call(|| self.db.get(key))?.map(|value| value.to_vec()))
    }

    fn range(&self, range: KeyRange) -> Rows<'_> {
        let rows = Scan { store: self, rows: self.db.range(range) };
        Box::new(rows.filter(|row| !row.as_ref().is_ok_and(|(key, _)| key == WRITES_KEY)))
    }

    fn apply(&mut self, writes: &Writes) -> Result<()> {
        let rows = writes.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, Vec::len));
        // sled writes a row again each time that it rewrites or splits the row's page.
        self.refused_bytes = 8 * rows.sum::<usize>();
        self.check_room(self.refused_bytes)?;
        self.refused_bytes = 0;
        let mut batch = sled::Batch::default();
        for (key, value) in writes {
            match value {
                Some(value) => batch.insert(&key[..], &value[..]),
                None => batch.remove(&key[..]),
            }
        }
        batch.insert(WRITES_KEY, &(self.writes + 1).to_be_bytes());
        self.call(|| self.db.apply_batch(batch))?;
        self.writes += 1;
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.call(|| self.db.flush())?;
        let synced = self.blobs.sync().and_then(|()| self.log.sync_data());
        self.call(|| Ok(synced?))?;
        // The count needs no sync and may fail: it does no harm by lagging, and it never leads.
        _ = self.writes_file.write_all_at(&self.writes.to_be_bytes(), 0);
        Ok(())
    }

    fn failure(&self) -> Option<StoreError> {
        self.failure.get().cloned()
    }

    fn has_room(&self) -> bool {
        self.check_room(self.refused_bytes).is_ok()
    }

    fn site(&self) -> u64 {
        self.site
    }

    /// Never read but by a repair, which searches it, so a torn or missing write does no harm.
    fn keep_spare(&mut self, values: &[u8]) {
        _ = self.spare.write_all(values);
    }
}

struct Scan<'a> {
    store: &'a Sled,
    rows: sled::Iter,
}

impl Iterator for Scan<'_> {
    type Item = Result<Row>;
    fn next(&mut self) -> Option<Self::Item> {
        self.store.read_row(|| self.rows.next())
    }
}

impl DoubleEndedIterator for Scan<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.store.read_row(|| self.rows.next_back())
    }
}

/// The folder in which sled keeps each page over 128 KiB as a file, named by a rising number.
struct Blobs {
    folder: PathBuf,
    synced_through: u64,
    listed: SystemTime,
}

impl Blobs {
    /// A file system may round a folder's modification time down by this much.
    const CLOCK_GRAIN: Duration = Duration::from_secs(2);

    fn new(folder: PathBuf) -> std::io::Result<Self> {
        let mut blobs = Self { folder, synced_through: 0, listed: SystemTime::UNIX_EPOCH };
        blobs.synced_through = blobs.list()?.into_iter().max().unwrap_or(0);
        Ok(blobs)
    }

    fn list(&mut self) -> std::io::Result<Vec<u64>> {
        self.listed = SystemTime::now();
        let files = fs::read_dir(&self.folder)?.flatten();
        Ok(files.filter_map(|file| file.file_name().to_str()?.parse().ok()).collect())
    }

    fn sync(&mut self) -> std::io::Result<()> {
        if fs::metadata(&self.folder)?.modified()? + Self::CLOCK_GRAIN < self.listed {
            return Ok(());
        }
        let mut fresh = self.list()?;
        fresh.retain(|number| *number > self.synced_through);
        for number in &fresh {
            match File::open(self.folder.join(number.to_string())) {
                Err(error) if error.kind() == ErrorKind::NotFound => {} // Already replaced.
                file => file?.sync_all()?,
            }
        }
        if let Some(last) = fresh.into_iter().max() {
            File::open(&self.folder)?.sync_all()?;
            self.synced_through = last;
        }
        Ok(())
    }
}

/// A copy of a file has another inode, or else another time of birth. A rename changes neither,
/// while the device's number may change at any start.
fn site(path: &Path) -> std::io::Result<u64> {
    let file = fs::metadata(path)?;
    let born = file.created().ok().and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok());
    Ok(file.ino().rotate_left(32) ^ born.unwrap_or_default().as_nanos() as u64)
}

/// sled's threads keep its file locked for a moment after its last handle is dropped.
fn await_release(log: &Path) -> Result<()> {
    let Ok(log) = File::open(log) else { return Ok(()) };
    for _ in 0..5_000 {
        if log.try_lock().is_ok() {
            // Closing is not enough: a child forked just now shares this file until it execs.
            return Ok(log.unlock()?);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Err(StoreError::Io("another process has it open".to_owned()))
}

fn drop_unfinished_snapshots(folder: &Path) -> std::io::Result<()> {
    let files = fs::read_dir(folder)?.flatten().map(|file| file.path());
    let is_unfinished = |path: &PathBuf| path.extension().is_some_and(|end| end == "generating");
    files.filter(is_unfinished).try_for_each(fs::remove_file)
}

fn guard<T>(work: impl FnOnce() -> sled::Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sled::Error::Io(error))) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        Ok(Err(_)) | Err(_) => Err(StoreError::damaged("its files can't be read")),
    }
}

fn count(bytes: &[u8]) -> Result<u64> {
    let bytes = bytes.try_into().map_err(|_| StoreError::damaged("its count of writes is cut"))?;
    Ok(u64::from_be_bytes(bytes))
}

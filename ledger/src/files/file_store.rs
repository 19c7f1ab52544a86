//! A folder of sealed files, each named by its BLAKE3 hash.
//!
//! | file | is |
//! |---|---|
//! | `HASH` | whole, and checked against its name when it arrived |
//! | `HASH.part` | the start of one, from which a transfer resumes |
//! | `HASH.own` | a note that it was shared from here |
//! | `HASH.expired` | a note that it was here, and outlived the retention period |

use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::SEALED_BYTES_MAX;
use super::folder::{Folder, OnDisk};
use super::seal::SealError;
use crate::{Digest, Timestamp};

/// A transfer that has made no progress for this long is given up.
const PART_AGE_MAX: Duration = Duration::from_secs(24 * 60 * 60);

/// How much of a file a file store has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stock {
    /// This many bytes from its start, perhaps none.
    Part(u64),
    /// All of it.
    Whole,
    /// It was removed after the retention period, and is not taken again.
    Expired,
    /// It would not fit in the quota, or is over the limit for a file.
    NoRoom,
    /// The bytes that were brought do not have its hash, and were thrown away.
    Mismatch,
}

/// Where a node keeps sealed files.
#[derive(Debug)]
pub struct FileStore {
    folder: Box<dyn Folder>,
    quota: u64,
    /// Bytes on it, as of the last sweep and what was added since.
    used: AtomicU64,
}

impl FileStore {
    /// The file store in `folder`, which is made when first needed.
    pub fn new(folder: PathBuf) -> Self {
        Self::on(OnDisk(folder))
    }

    /// The file store in any kind of folder.
    pub fn on(folder: impl Folder + 'static) -> Self {
        Self { folder: Box::new(folder), quota: u64::MAX, used: AtomicU64::new(0) }
    }

    /// Refuses files that would take it past `bytes`. Call [`FileStore::sweep`] to count what is there.
    pub fn with_quota(self, bytes: u64) -> Self {
        Self { quota: bytes, ..self }
    }

    /// Bytes on it, as far as [`FileStore::sweep`] has counted.
    pub fn used(&self) -> u64 {
        self.used.load(Ordering::Relaxed)
    }

    /// Puts what `fill` writes on the file store as this vessel's own. Returns its hash and size.
    pub fn put(
        &self,
        fill: impl FnOnce(&mut dyn Write) -> Result<(), SealError>,
    ) -> Result<(Digest, u64), SealError> {
        let part = self.folder.fresh(".part")?;
        let put = || {
            let mut buffered = BufWriter::with_capacity(1 << 20, self.folder.writer(&part, 0)?);
            fill(&mut buffered)?;
            buffered.flush()?;
            let (id, size) = self.hash(&part)?;
            self.folder.rename(&part, &id.to_string())?;
            self.folder.writer(&format!("{id}.own"), 0)?;
            self.folder.sync()?;
            Ok((id, size))
        };
        put().inspect_err(|_| _ = self.folder.remove(&part))
    }

    /// The whole file, unchecked; `None` if it is not here.
    pub fn open(&self, id: Digest) -> Option<impl Read + use<>> {
        self.folder.reader(&id.to_string(), 0).ok()
    }

    /// Whether the file is here and still has its hash. One that has not is removed.
    pub fn check(&self, id: Digest) -> io::Result<bool> {
        let name = id.to_string();
        if self.size(&name).is_some() && self.hash(&name)?.0 != id {
            self.folder.remove(&name)?;
        }
        Ok(self.size(&name).is_some())
    }

    /// The newest `count` files that were shared from here since `since`, with their sizes.
    pub fn own(&self, since: Timestamp, count: usize) -> Vec<(Digest, u64)> {
        let own = |note: String| {
            let name = note.strip_suffix(".own")?;
            let (id, (_, made)) = (name.parse::<Digest>().ok()?, self.folder.stat(&note)?);
            (made >= since).then_some((made, id, self.size(name)?))
        };
        let mut files: Vec<_> = self.folder.names().into_iter().filter_map(own).collect();
        files.sort();
        files.into_iter().rev().take(count).map(|(_, id, size)| (id, size)).collect()
    }

    /// Up to `bytes_max` of a whole file from `offset`.
    pub fn read(&self, id: Digest, offset: u64, bytes_max: usize) -> io::Result<Option<Vec<u8>>> {
        let name = id.to_string();
        let Some(size) = self.size(&name) else { return Ok(None) };
        let mut bytes = vec![0; size.saturating_sub(offset).min(bytes_max as u64) as usize];
        self.folder.reader(&name, offset.min(size))?.read_exact(&mut bytes)?;
        Ok(Some(bytes))
    }

    /// How much it has of a file of that `size`.
    pub fn stock(&self, id: Digest, size: u64) -> Stock {
        if self.size(&id.to_string()).is_some() {
            return Stock::Whole;
        }
        if self.size(&format!("{id}.expired")).is_some() {
            return Stock::Expired;
        }
        let have = self.size(&format!("{id}.part")).unwrap_or(0);
        let fits = size <= SEALED_BYTES_MAX
            && self.used().saturating_add(size.saturating_sub(have)) <= self.quota;
        if fits { Stock::Part(have) } else { Stock::NoRoom }
    }

    /// Adds `bytes` if they begin where its part of the file ends, and says how much it now has.
    pub fn append(&self, id: Digest, size: u64, offset: u64, bytes: &[u8]) -> io::Result<Stock> {
        let stock = self.stock(id, size);
        if stock != Stock::Part(offset) {
            return Ok(stock);
        }
        let part = format!("{id}.part");
        self.folder.writer(&part, offset)?.write_all(bytes)?;
        self.used.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        let have = offset + bytes.len() as u64;
        if have < size {
            return Ok(Stock::Part(have));
        }
        if self.hash(&part)?.0 != id {
            self.folder.remove(&part)?;
            self.used.store(self.used().saturating_sub(have), Ordering::Relaxed);
            return Ok(Stock::Mismatch);
        }
        self.folder.rename(&part, &id.to_string())?;
        self.folder.sync().map(|()| Stock::Whole)
    }

    /// Removes a file, if it is here.
    pub fn forget(&self, id: Digest) {
        [format!("{id}.own"), id.to_string()].iter().for_each(|it| _ = self.folder.remove(it));
    }

    /// Removes files older than `retention` and abandoned parts, and counts what is left.
    pub fn sweep(&self, retention: Duration, now: Timestamp) -> io::Result<()> {
        let mut used = 0;
        for name in self.folder.names() {
            let Some((size, written)) = self.folder.stat(&name) else { continue };
            let age = now.since(written);
            if !name.contains('.') && age >= retention {
                self.folder.writer(&format!("{name}.expired"), 0)?;
                self.folder.remove(&name)?;
            } else if name.ends_with(".part") && age >= PART_AGE_MAX {
                self.folder.remove(&name)?;
            } else {
                used += size;
            }
        }
        self.used.store(used, Ordering::Relaxed);
        Ok(())
    }

    fn size(&self, name: &str) -> Option<u64> {
        self.folder.stat(name).map(|(size, _)| size)
    }

    fn hash(&self, name: &str) -> io::Result<(Digest, u64)> {
        let mut hasher = blake3::Hasher::new();
        hasher.update_reader(self.folder.reader(name, 0)?)?;
        Ok((Digest(hasher.finalize().into()), hasher.count()))
    }
}

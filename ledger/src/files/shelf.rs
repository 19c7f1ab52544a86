//! A folder of sealed files, each named by its BLAKE3 hash.
//!
//! | file | is |
//! |---|---|
//! | `HASH` | whole, and checked against its name when it arrived |
//! | `HASH.part` | the start of one, from which a transfer resumes |
//! | `HASH.own` | a note that it was shared from here |
//! | `HASH.expired` | a note that it was here, and outlived the retention period |

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::SEALED_BYTES_MAX;
use super::seal::SealError;
use crate::{Digest, Timestamp};

/// A transfer that has made no progress for this long is given up.
const PART_AGE_MAX: Duration = Duration::from_secs(24 * 60 * 60);

/// How much of a file a shelf has.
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
pub struct Shelf {
    folder: PathBuf,
    quota: u64,
    /// Bytes on it, as of the last sweep and what was added since.
    used: AtomicU64,
}

impl Shelf {
    /// The shelf in `folder`, which is made when first needed.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, quota: u64::MAX, used: AtomicU64::new(0) }
    }

    /// Refuses files that would take it past `bytes`. Call [`Shelf::sweep`] to count what is there.
    pub fn with_quota(self, bytes: u64) -> Self {
        Self { quota: bytes, ..self }
    }

    /// Bytes on it, as far as [`Shelf::sweep`] has counted.
    pub fn used(&self) -> u64 {
        self.used.load(Ordering::Relaxed)
    }

    /// Puts what `fill` writes on the shelf as this vessel's own. Returns its hash and size.
    pub fn put(
        &self,
        fill: impl FnOnce(&mut dyn Write) -> Result<(), SealError>,
    ) -> Result<(Digest, u64), SealError> {
        self.make_folder()?;
        let mut file = tempfile::NamedTempFile::with_suffix_in(".part", &self.folder)?;
        let mut buffered = BufWriter::with_capacity(1 << 20, file.as_file_mut());
        fill(&mut buffered)?;
        buffered.flush()?;
        drop(buffered);
        let (id, size) = (hash(file.path())?, file.as_file().metadata()?.len());
        file.as_file().sync_all()?;
        file.persist(self.path(id, "")).map_err(|failure| failure.error)?;
        File::create(self.path(id, "own"))?;
        File::open(&self.folder)?.sync_all()?;
        Ok((id, size))
    }

    /// The whole file, unchecked; `None` if it is not here.
    pub fn open(&self, id: Digest) -> Option<File> {
        File::open(self.path(id, "")).ok()
    }

    /// Whether the file is here and still has its hash. One that has not is removed.
    pub fn check(&self, id: Digest) -> io::Result<bool> {
        let path = self.path(id, "");
        if path.exists() && hash(&path)? != id {
            fs::remove_file(&path)?;
        }
        Ok(path.exists())
    }

    /// The newest `count` files that were shared from here since `since`, with their sizes.
    pub fn own(&self, since: Timestamp, count: usize) -> Vec<(Digest, u64)> {
        let own = |(path, made): (PathBuf, fs::Metadata)| {
            let id: Digest = path.file_name()?.to_str()?.strip_suffix(".own")?.parse().ok()?;
            let made = Timestamp::from(made.modified().ok()?);
            (made >= since).then_some((made, id, fs::metadata(self.path(id, "")).ok()?.len()))
        };
        let mut files: Vec<_> = self.list().filter_map(own).collect();
        files.sort();
        files.into_iter().rev().take(count).map(|(_, id, size)| (id, size)).collect()
    }

    /// Up to `bytes_max` of a whole file from `offset`.
    pub fn read(&self, id: Digest, offset: u64, bytes_max: usize) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = self.open(id) else { return Ok(None) };
        let left = file.metadata()?.len().saturating_sub(offset);
        let mut bytes = vec![0; left.min(bytes_max as u64) as usize];
        file.read_exact_at(&mut bytes, offset)?;
        Ok(Some(bytes))
    }

    /// How much it has of a file of that `size`.
    pub fn stock(&self, id: Digest, size: u64) -> Stock {
        if self.path(id, "").exists() {
            return Stock::Whole;
        }
        if self.path(id, "expired").exists() {
            return Stock::Expired;
        }
        let have = fs::metadata(self.path(id, "part")).map_or(0, |part| part.len());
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
        self.make_folder()?;
        let path = self.path(id, "part");
        let part = File::options().create(true).write(true).truncate(false).open(&path)?;
        part.write_all_at(bytes, offset)?;
        self.used.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        let have = offset + bytes.len() as u64;
        if have < size {
            return Ok(Stock::Part(have));
        }
        if hash(&path)? != id {
            fs::remove_file(path)?;
            self.used.store(self.used().saturating_sub(have), Ordering::Relaxed);
            return Ok(Stock::Mismatch);
        }
        part.sync_all()?;
        fs::rename(path, self.path(id, ""))?;
        File::open(&self.folder)?.sync_all().map(|()| Stock::Whole)
    }

    /// Removes files older than `retention` and abandoned parts, and counts what is left.
    pub fn sweep(&self, retention: Duration, now: Timestamp) -> io::Result<()> {
        let mut used = 0;
        for (path, file) in self.list() {
            let age = now.since(file.modified()?.into());
            match path.extension() {
                None if age >= retention => {
                    File::create(path.with_extension("expired"))?;
                    fs::remove_file(path)?;
                }
                Some(kind) if kind == "part" && age >= PART_AGE_MAX => fs::remove_file(path)?,
                _ => used += file.len(),
            }
        }
        self.used.store(used, Ordering::Relaxed);
        Ok(())
    }

    fn list(&self) -> impl Iterator<Item = (PathBuf, fs::Metadata)> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        files.filter_map(|file| {
            Some((file.path(), file.metadata().ok().filter(fs::Metadata::is_file)?))
        })
    }

    fn path(&self, id: Digest, kind: &str) -> PathBuf {
        self.folder.join(id.to_string()).with_extension(kind)
    }

    fn make_folder(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)
    }
}

fn hash(path: &Path) -> io::Result<Digest> {
    Ok(Digest(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().into()))
}

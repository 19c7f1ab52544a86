//! What a file store stands on: a flat folder of files, on disk or anywhere else.

use std::fmt::Debug;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::Timestamp;

/// Files by name. A crash may undo whatever was done since the last [`Folder::sync`].
pub trait Folder: Debug + Send + Sync {
    /// The names of its files, in any order.
    fn names(&self) -> Vec<String>;

    /// A file's size and when it was last written; `None` if there is no such file.
    fn stat(&self, name: &str) -> Option<(u64, Timestamp)>;

    /// Reads a file from `offset` on.
    fn reader(&self, name: &str, offset: u64) -> io::Result<Box<dyn Read + Send>>;

    /// Writes over a file from `offset` on, making it if it is not there.
    fn writer(&self, name: &str, offset: u64) -> io::Result<Box<dyn Write + Send>>;

    /// Makes an empty file with a new name that ends in `suffix`.
    fn fresh(&self, suffix: &str) -> io::Result<String>;

    /// Flushes a file's content, and then gives it another name.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    /// Removes a file.
    fn remove(&self, name: &str) -> io::Result<()>;

    /// Returns once its names would survive a crash.
    fn sync(&self) -> io::Result<()>;
}

/// A folder on disk, which is made when first needed.
#[derive(Debug)]
pub(super) struct OnDisk(pub(super) PathBuf);

impl OnDisk {
    fn made(&self) -> io::Result<&Path> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).map(|()| self.0.as_path())
    }
}

impl Folder for OnDisk {
    fn names(&self) -> Vec<String> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        files.filter_map(|file| file.file_name().into_string().ok()).collect()
    }

    fn stat(&self, name: &str) -> Option<(u64, Timestamp)> {
        let file = fs::metadata(self.0.join(name)).ok().filter(fs::Metadata::is_file)?;
        Some((file.len(), file.modified().ok()?.into()))
    }

    fn reader(&self, name: &str, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        let mut file = File::open(self.0.join(name))?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(file))
    }

    fn writer(&self, name: &str, offset: u64) -> io::Result<Box<dyn Write + Send>> {
        let path = self.made()?.join(name);
        let mut file = File::options().create(true).write(true).truncate(false).open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(file))
    }

    fn fresh(&self, suffix: &str) -> io::Result<String> {
        let (_, path) = tempfile::NamedTempFile::with_suffix_in(suffix, self.made()?)?.keep()?;
        Ok(path.file_name().unwrap_or_default().to_string_lossy().into_owned())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        File::open(self.0.join(from))?.sync_all()?;
        fs::rename(self.0.join(from), self.0.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        File::open(&self.0)?.sync_all()
    }
}

//! The home's small files: private, and replaced whole or not at all.

use std::fs::{DirBuilder, File};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use creatura_ledger::{TOKEN_BYTES_MAX, Token};

use crate::Error;

pub(crate) fn make_folder(path: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(Error::at(path))
}

/// `None` if there is no such file.
pub(super) fn read(path: &Path) -> Result<Option<String>, Error> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file.map_err(Error::at(path))?,
    };
    let mut text = String::new();
    file.take(TOKEN_BYTES_MAX as u64 + 1).read_to_string(&mut text).map_err(Error::at(path))?;
    Ok(Some(text.trim_start_matches('\u{feff}').to_owned()))
}

pub(super) fn read_token<T: Token>(path: &Path) -> Result<Option<T>, Error> {
    let token = read(path)?.map(|text| T::from_token(&text)).transpose();
    token.map_err(|error| Error::other(format!("can't read {}: {error}", path.display())))
}

/// A temporary file is made with mode 0600, and keeps it.
pub(crate) fn write(path: &Path, text: &str) -> Result<(), Error> {
    let replace = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        writeln!(file.as_file_mut(), "{text}")?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    replace().map_err(Error::at(path))?;
    sync_parent(path)
}

pub(super) fn sync_parent(path: &Path) -> Result<(), Error> {
    let parent = path.parent().unwrap_or(path);
    File::open(parent).and_then(|folder| folder.sync_all()).map_err(Error::at(parent))
}

//! A home's small files: private, and replaced whole or not at all.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::Path;

use creatura_ledger::trust::{TOKEN_BYTES_MAX, Token};
use tempfile::Builder;

use crate::{Error, Result};

/// Makes a private folder, and those above it.
pub fn make_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(Error::at(path))
}

/// `None` if there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<String>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file.map_err(Error::at(path))?,
    };
    let mut text = String::new();
    file.take(TOKEN_BYTES_MAX as u64 + 1).read_to_string(&mut text).map_err(Error::at(path))?;
    Ok(Some(text.trim_start_matches('\u{feff}').to_owned()))
}

pub(crate) fn read_token<T: Token>(path: &Path) -> Result<Option<T>> {
    let token = read(path)?.map(|text| T::from_token(&text)).transpose();
    token.map_err(|error| Error::other(format!("can't read {}: {error}", path.display())))
}

/// Replaces a file with a line of text, for its user alone.
pub fn write(path: &Path, text: &str) -> Result<()> {
    replace(path, 0o600, |file| writeln!(file, "{text}")).map_err(Error::at(path))?;
    sync_parent(path)
}

/// Replaces a file with what `fill` writes, if that succeeds. The umask applies to `mode`.
pub fn replace<T, E: From<io::Error>>(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut File) -> Result<T, E>,
) -> Result<T, E> {
    let folder = path.parent().unwrap_or(path);
    let mut file = Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    let value = fill(file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist(path).map_err(io::Error::from)?;
    Ok(value)
}

/// Listens at `path` for this user alone, in place of any socket that is there.
pub fn bind_private(path: &Path) -> Result<UnixListener> {
    _ = fs::remove_file(path);
    let listener = UnixListener::bind(path).map_err(Error::at(path))?;
    fs::set_permissions(path, Permissions::from_mode(0o600)).map_err(Error::at(path))?;
    Ok(listener)
}

/// Opens a private file to be locked, and makes it if need be.
pub fn open_lock(path: &Path) -> Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false).mode(0o600);
    options.open(path).map_err(Error::at(path))
}

pub(crate) fn sync_parent(path: &Path) -> Result<()> {
    let parent = path.parent().unwrap_or(path);
    File::open(parent).and_then(|folder| folder.sync_all()).map_err(Error::at(parent))
}

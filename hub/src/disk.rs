//! The hub's files: whom it trusts, its own key, and its data.

use std::cell::Cell;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use creatura_ledger::files::FileStore;
use creatura_ledger::store::{Store, StoreError};
use creatura_ledger::trust::{NodeKey, TOKEN_BYTES_MAX, Token, holds_secret};
use creatura_ledger::{Ledger, OwnerId};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) fn read_trust(path: &Path) -> Result<OwnerId> {
    let text = read(path)?;
    ensure!(
        !holds_secret(&text),
        "{} holds a private key, which a hub must never have; delete it from this machine, and \
         bring the public key from `creatura cell owner-key --out owner.pub`",
        path.display()
    );
    OwnerId::from_token(&text).with_context(|| format!("can't trust {}", path.display()))
}

/// The hub's key, and a lock that keeps any other hub on this machine from using it.
pub(crate) fn open_key(given: Option<&Path>, data: &Path) -> Result<(NodeKey, File)> {
    let usual = || Some(dirs::config_dir()?.join("creatura/hub.key"));
    let path = given.map(Path::to_owned).or_else(usual);
    let path = resolve(&path.context("there is no config folder; give --key FILE")?)?;
    let shown = path.display();
    ensure!(
        !path.starts_with(resolve(data)?),
        "the key {shown} would be lost with the data; give --key a file outside {}",
        data.display()
    );
    if !path.exists() {
        let failed = || format!("can't make the key {shown}; give --key another file");
        make_key(&path).with_context(failed)?;
        tracing::info!("made a new key in {shown}");
    }
    let key = NodeKey::from_token(&read(&path)?).with_context(|| format!("can't use {shown}"))?;
    let busy = format!("another hub is running with the key {shown}; give this one its own --key");
    Ok((key, lock(&path, &busy)?))
}

/// A temporary file is made with mode 0600, and keeps it.
fn make_key(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    make_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", NodeKey::from(random()).to_token())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    Ok(File::open(folder)?.sync_all()?)
}

/// One fleet's ledger and sealed files.
pub(crate) struct Data {
    pub(crate) ledger: Ledger,
    pub(crate) file_store: Arc<FileStore>,
    pub(crate) folder: PathBuf,
    /// Dropped after the ledger.
    _lock: File,
}

impl Data {
    pub(crate) fn open(data: &Path, owner: OwnerId, quota: u64) -> Result<Self> {
        let folder = data.join(owner.fleet().short());
        let failed = || format!("can't keep data in {}", data.display());
        make_folder(&folder).with_context(failed)?;
        let busy =
            format!("another hub is running in {}; give this one its own --data", data.display());
        let lock = lock(&folder, &busy)?;
        let store = folder.join("ledger");
        if !store.exists() {
            let fresh = store.with_extension("new");
            _ = fs::remove_dir_all(&fresh);
            Store::create(&fresh).with_context(failed)?;
            fs::rename(fresh, &store).with_context(failed)?;
        }
        let ledger =
            Store::open_showing(&store, tell_progress).and_then(|store| Ledger::open(store, owner));
        let ledger = ledger.map_err(|error| explain(error, &folder))?;
        let file_store = Arc::new(FileStore::new(folder.join("files")).with_quota(quota));
        Ok(Self { ledger, file_store, folder, _lock: lock })
    }
}

/// Logs how far a long job has come, every few seconds.
fn tell_progress(doing: &'static str) -> Box<dyn Fn(u64, u64)> {
    let told = Cell::new(Instant::now());
    Box::new(move |done, total| {
        if told.get().elapsed() >= PROGRESS_INTERVAL {
            told.set(Instant::now());
            tracing::info!("{doing}: {done} of {total}");
        }
    })
}

/// A hub needs no repair, since all that it holds came from vessels.
pub(crate) fn explain(error: StoreError, folder: &Path) -> anyhow::Error {
    match error {
        StoreError::Damaged(cause) => anyhow!(
            "the hub's store is damaged ({cause}); move {} away and start again, and the vessels will fill it",
            folder.join("ledger").display()
        ),
        other => other.into(),
    }
}

fn read(path: &Path) -> Result<String> {
    let mut text = String::new();
    let read = File::open(path)
        .and_then(|file| file.take(TOKEN_BYTES_MAX as u64 + 1).read_to_string(&mut text));
    read.with_context(|| format!("can't read {} as UTF-8 text", path.display()))?;
    Ok(text)
}

fn lock(path: &Path, busy: &str) -> Result<File> {
    let file = File::open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!("{busy}"),
        Err(TryLockError::Error(error)) => bail!("can't lock {}: {error}", path.display()),
    }
}

fn make_folder(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// `path` with the links resolved in as much of it as exists.
fn resolve(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let resolved = |start: &Path| {
        let mut resolved = start.canonicalize().ok()?;
        resolved.extend(path.strip_prefix(start).ok()?);
        Some(resolved)
    };
    Ok(path.ancestors().find_map(resolved).unwrap_or(path.clone()))
}

pub(crate) fn random() -> [u8; 32] {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("Linux and macOS always have random bytes to give");
    bytes
}

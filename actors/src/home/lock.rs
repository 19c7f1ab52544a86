//! Who has the home: one process at a time, and if that is a node, where to reach it.
//!
//! The locks are `flock`s, which the system drops when a process dies, so nothing needs cleaning
//! up after `kill -9`.

use std::cell::Cell;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use creatura_ledger::{Digest, Timestamp};

use super::Home;
use crate::files::{make_folder, open_lock};
use crate::{Error, ErrorKind, Result, bail, machine};

const LOCK: &str = "lock";
const TURN: &str = "visit.lock";
const NODE_PID: &str = "node.pid";
/// How often a process that waits for the home tries again, and for how long.
const RETRY: Duration = Duration::from_millis(3);
const WAIT_MAX: Duration = Duration::from_secs(120);
/// A wait that lasts this long is told of.
pub(super) const QUIET_TIME: Duration = Duration::from_secs(2);
/// Where in a lock its holder notes its process.
const PID_OFFSET: u64 = 8;
/// macOS allows 104 bytes in a socket's path, and Linux 108.
const SOCKET_PATH_BYTES_MAX: usize = 100;

/// The right to use a home's store and change its files, until this is dropped.
pub struct Lock {
    home: File,
    /// Dropped second, so that the home is free by the time that no node shows.
    _node: Option<File>,
}

impl Lock {
    /// Whether the home has been deleted, so that no command can reach its holder any more.
    pub fn is_orphaned(&self) -> bool {
        self.home.metadata().is_ok_and(|file| file.nlink() == 0)
    }
}

/// The right to ask witnesses with no node. Commands that did so at once would replace each
/// other's connections, since they have one key. A node waits for it too before it starts.
pub(crate) struct VisitLock(File);

impl VisitLock {
    /// Whether the last holder found nobody in reach, at or after `since`.
    pub(crate) fn was_unheard(&self, since: Timestamp) -> bool {
        let mut bytes = [0; 8];
        let time = self.0.read_exact_at(&mut bytes, 0).map(|()| u64::from_be_bytes(bytes));
        time.is_ok_and(|time| (since..=machine::now()).contains(&Timestamp::from_millis(time)))
    }

    /// Saves those who are queued from each waiting for the same silence.
    pub(crate) fn note_unheard(&self) {
        _ = self.0.write_all_at(&machine::now().millis().to_be_bytes(), 0);
    }
}

/// Paces a wait for the home, and ends one that has gone on too long.
pub(crate) struct Patience {
    started: Instant,
    has_told: Cell<bool>,
}

impl Patience {
    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), has_told: Cell::new(false) }
    }

    pub(crate) fn waited(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn pause(&self, home: &Home) -> Result<()> {
        if self.waited() > WAIT_MAX {
            bail!("gave up after two minutes of waiting for {}", home.holder());
        } else if self.waited() >= QUIET_TIME && !self.has_told.replace(true) {
            home.tell_wait(&home.holder());
        }
        std::thread::sleep(RETRY);
        Ok(())
    }
}

impl Home {
    /// Waits for other commands to finish. Fails with [`ErrorKind::NodeRunning`] if a node has it.
    pub fn lock(&self) -> Result<Lock> {
        make_folder(&self.path)?;
        let patience = Patience::new();
        loop {
            if let Some(lock) = self.try_lock()? {
                return Ok(lock);
            }
            if let Some(pid) = self.node_pid() {
                let message = format!(
                    "a node is already running in {} (pid {pid}); stop it first with `creatura down`",
                    self.path.display()
                );
                return Err(Error::new(ErrorKind::NodeRunning, message));
            }
            patience.pause(self)?;
        }
    }

    /// As [`Home::lock`], and shows this process to others as the home's node.
    pub fn lock_as_node(&self) -> Result<Lock> {
        make_folder(&self.path)?;
        let (_turn, lock) = (self.await_turn()?, self.lock()?);
        let path = self.path.join(NODE_PID);
        let mut file = open_lock(&path)?;
        let pid = format!("{:<10}\n", std::process::id());
        file.write_all(pid.as_bytes()).and_then(|()| file.lock()).map_err(Error::at(&path))?;
        Ok(Lock { _node: Some(file), ..lock })
    }

    /// The process of the node that has this home.
    pub fn node_pid(&self) -> Option<u32> {
        let path = self.path.join(NODE_PID);
        let held =
            matches!(File::open(&path).ok()?.try_lock_shared(), Err(TryLockError::WouldBlock));
        fs::read_to_string(path).ok().filter(|_| held)?.trim().parse().ok()
    }

    pub(crate) fn await_turn(&self) -> Result<VisitLock> {
        let path = self.path.join(TURN);
        let file = open_lock(&path)?;
        if file.try_lock().is_err() {
            let holder = || self.holder_of(TURN, "is asking the witnesses from");
            self.waiting_for(holder, || file.lock()).map_err(Error::at(&path))?;
        }
        Ok(VisitLock(signed(file)))
    }

    /// Does `work`, and says `what` it waits for if that takes long.
    pub fn waiting_for<T>(
        &self,
        what: impl FnOnce() -> String + Send,
        work: impl FnOnce() -> T,
    ) -> T {
        let (done, is_done) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                if is_done.recv_timeout(QUIET_TIME) == Err(RecvTimeoutError::Timeout) {
                    self.tell_wait(&what());
                }
            });
            let _done = done;
            work()
        })
    }

    pub(super) fn tell_wait(&self, what: &str) {
        (self.on_wait)(&format!("Waiting for {what}."));
    }

    /// The process that has the home, in words.
    pub fn holder(&self) -> String {
        self.holder_of(LOCK, "is using")
    }

    fn holder_of(&self, lock: &str, doing: &str) -> String {
        let (mut pid, home) = ([0; 4], self.path.display());
        match File::open(self.path.join(lock)).and_then(|it| it.read_exact_at(&mut pid, PID_OFFSET))
        {
            Ok(()) => {
                let pid = u32::from_be_bytes(pid);
                format!(
                    "process {pid}, which {doing} {home}; if it is suspended, `kill -CONT {pid}` resumes it"
                )
            }
            Err(_) => format!("another process, which {doing} {home}"),
        }
    }

    pub(crate) fn try_lock(&self) -> Result<Option<Lock>> {
        let path = self.path.join(LOCK);
        let file = open_lock(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock { home: signed(file), _node: None })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::at(&path)(error)),
        }
    }

    pub(crate) fn socket_path(&self) -> Result<PathBuf> {
        self.socket_named("node.sock")
    }

    /// In the home if the path fits, and otherwise in a private folder under `/tmp`. Every
    /// spelling of the home's path gives the same one.
    pub fn socket_named(&self, name: &str) -> Result<PathBuf> {
        let path = self.path.canonicalize().map_err(Error::at(&self.path))?.join(name);
        if path.as_os_str().len() <= SOCKET_PATH_BYTES_MAX {
            return Ok(path);
        }
        let uid = rustix::process::geteuid().as_raw();
        let folder = PathBuf::from(format!("/tmp/creatura-{uid}"));
        make_folder(&folder)?;
        let found = fs::symlink_metadata(&folder).map_err(Error::at(&folder))?;
        if !found.is_dir() || found.uid() != uid || found.mode() & 0o077 != 0 {
            bail!(
                "{} is not private to this user; remove it, or use a --home with a shorter path",
                folder.display()
            );
        }
        let hash = Digest::of("creatura socket", &[path.as_os_str().as_encoded_bytes()]);
        Ok(folder.join(format!("{}.sock", &hash.to_string()[..32])))
    }
}

/// Notes this process in a lock that it has taken, for those who wait.
fn signed(lock: File) -> File {
    _ = lock.write_all_at(&std::process::id().to_be_bytes(), PID_OFFSET);
    lock
}

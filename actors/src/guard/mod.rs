//! The guard: a process of its own, which runs a command and ends all of that command's processes
//! by a deadline. So the deadline holds while the node is frozen, and while the process that keeps
//! the claim is suspended or dead.
//!
//! A guard is this same program, started under the name [`NAME`], which must then call [`serve`].
//! Its standard input is a socket. That brings the command's real input, and then JSON lines.

mod serve;
mod tree;

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

pub use self::serve::serve;
use self::tree::{Trace, Tree};
use crate::claiming::Deadline;
use crate::{lines, machine};

/// It leaves out the program's name, so that `pkill creatura` spares the guards.
pub const NAME: &str = "claim-guard";

#[derive(Serialize, Deserialize)]
enum ToGuard {
    Start {
        variables: Vec<(String, String)>,
        deadline: Option<Deadline>,
        shares_group: bool,
        afterwards: Afterwards,
    },
    Deadline(Deadline),
    Stop,
    /// With whether the command has yet to get it.
    Signal(i32, bool),
}

/// What a guard does once its command has succeeded.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Afterwards {
    /// It ends, and leaves running whatever the command has.
    Ends,
    /// The same, but if that is nothing it waits for another start, where it can.
    Stays,
    /// It stops all that the command has left running.
    Sweeps,
}

#[derive(Serialize, Deserialize)]
enum FromGuard {
    Started(i32),
    /// With the system's error number.
    Unstarted(Option<i32>),
    /// With the wait status, unless it was stopped.
    Ended(Option<i32>),
    /// The command has succeeded and left nothing running, and can be started again.
    Idle,
}

/// How a command ended. Unless it succeeded, none of its processes is left.
#[derive(Debug)]
pub enum End {
    /// By itself, or by a signal that was passed on.
    Exited(ExitStatus),
    /// By a deadline, even before it started.
    Stopped,
}

/// A guard, from the side of whoever started it. If this is dropped, the command is killed.
pub struct Guard {
    process: Child,
    reports: BufReader<UnixStream>,
    /// That of the command's last start.
    handle: Option<GuardHandle>,
    shares_group: bool,
    /// What it is to do after a success.
    pub afterwards: Afterwards,
    is_idle: bool,
    trace: Option<Trace>,
    /// The command's processes, in case the guard itself is killed.
    tree: Option<Tree>,
}

/// Gives a guard orders, from any thread. Once the command has ended they are dropped.
#[derive(Clone)]
pub struct GuardHandle(Arc<Mutex<Option<UnixStream>>>);

impl GuardHandle {
    /// Replaces its deadline.
    pub fn set(&self, deadline: Deadline) {
        self.send(&ToGuard::Deadline(deadline));
    }

    /// Has it stop the command now.
    pub fn stop(&self) {
        self.send(&ToGuard::Stop);
    }

    /// Tells it of a signal, which it `forwards` unless the terminal has sent that to all.
    pub fn signal(&self, signal: i32, forwards: bool) {
        self.send(&ToGuard::Signal(signal, forwards));
    }

    fn send(&self, order: &ToGuard) {
        self.socket().iter().for_each(|socket| send(socket, order));
    }

    fn socket(&self) -> MutexGuard<'_, Option<UnixStream>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Guard {
    /// Starts a guard for `command`, whose output goes to `outputs`. `lock` is from
    /// [`crate::Home::guard_lock`]. At a terminal, job control works only for a command that
    /// `shares_group` with this process.
    pub fn new(
        command: &Command,
        outputs: [Stdio; 2],
        lock: &Path,
        shares_group: bool,
    ) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        // This link outlasts an upgrade that deletes the program.
        let mut guard = match cfg!(target_os = "linux") {
            true => Command::new("/proc/self/exe"),
            false => Command::new(std::env::current_exe()?),
        };
        guard.arg0(NAME).arg(command.get_program()).args(command.get_args());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => guard.env(name, value),
                None => guard.env_remove(name),
            };
        }
        command.get_current_dir().map(|folder| guard.current_dir(folder));
        (!shares_group).then(|| guard.process_group(0));
        let [stdout, stderr] = outputs;
        guard.env(serve::LOCK_VARIABLE, lock);
        guard.stdin(OwnedFd::from(theirs)).stdout(stdout).stderr(stderr);
        let (process, reports) = (guard.spawn()?, BufReader::new(ours));
        Ok(Self {
            trace: machine::process(process.id()).map(|guard| Trace { guard, command: None }),
            process,
            reports,
            handle: None,
            shares_group,
            afterwards: Afterwards::Ends,
            is_idle: false,
            tree: None,
        })
    }

    /// Starts the command, with more `variables`, unless its deadline has come. Fails as starting
    /// it directly would. Each start has the first one's `stdin`.
    pub fn start(
        &mut self,
        stdin: BorrowedFd<'_>,
        variables: Vec<(String, String)>,
        deadline: Option<Deadline>,
    ) -> io::Result<GuardHandle> {
        let fds = [stdin];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&fds));
        let socket = self.reports.get_ref().try_clone()?;
        if !std::mem::take(&mut self.is_idle) {
            sendmsg(&socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
        }
        let handle = self.handle.insert(GuardHandle(Arc::new(Mutex::new(Some(socket))))).clone();
        handle.send(&ToGuard::Start {
            variables,
            deadline,
            shares_group: self.shares_group,
            afterwards: self.afterwards,
        });
        match receive(&mut self.reports) {
            Some(FromGuard::Started(pid)) => {
                let tree = Tree::of_command(pid, self.shares_group).unwrap_or_default();
                self.tree = Some(self.trace.into_iter().fold(tree, Tree::with));
            }
            Some(FromGuard::Ended(_)) => {}
            Some(FromGuard::Unstarted(Some(code))) => {
                return Err(io::Error::from_raw_os_error(code));
            }
            _ => {
                // It may have been killed just after it did.
                self.trace.into_iter().fold(Tree::default(), Tree::with).kill();
                return Err(io::Error::other("its guard did not start it"));
            }
        }
        Ok(handle)
    }

    /// Whether it has stayed after the command's end, so that it can start that again.
    pub fn is_idle(&self) -> bool {
        self.is_idle
    }

    /// Whether its own process has ended.
    pub fn has_ended(&mut self) -> bool {
        !matches!(self.process.try_wait(), Ok(None))
    }

    /// Waits for the command's end. Call it once for each start.
    pub fn wait(&mut self) -> End {
        let report = receive(&mut self.reports);
        // A late order must not reach the next run.
        self.handle.take().inspect(|handle| *handle.socket() = None);
        match (report, self.tree.take()) {
            (Some(FromGuard::Idle), _) => {
                self.is_idle = true;
                return End::Exited(ExitStatus::default());
            }
            (Some(FromGuard::Ended(Some(raw))), _) => {
                return End::Exited(ExitStatus::from_raw(raw));
            }
            (None, Some(tree)) => tree.kill(),
            _ => {}
        }
        End::Stopped
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        _ = self.reports.get_ref().shutdown(std::net::Shutdown::Both);
        _ = self.process.wait();
    }
}

/// Whether any of the guards that were given `lock` is at work. Each has a file of that name, with
/// its own id for an extension.
pub(crate) fn is_any_at_work(lock: &Path) -> bool {
    let files = lock.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten();
    let is_ours = |path: &std::path::PathBuf| {
        path.file_stem() == lock.file_name()
            && path
                .extension()
                .is_none_or(|it| it.as_encoded_bytes().iter().all(u8::is_ascii_digit))
    };
    files.flatten().map(|file| file.path()).filter(is_ours).filter(|it| is_at_work(it)).count() > 0
}

/// Whether a guard holds this lock, or its command is still there. One that was killed has left the
/// file, so this kills what that names, and then removes it.
fn is_at_work(lock: &Path) -> bool {
    let Ok(file) = File::open(lock) else { return false };
    let kills = |trace| Tree::default().with(trace).signal(Signal::KILL);
    let is_busy = matches!(file.try_lock(), Err(TryLockError::WouldBlock))
        || serde_json::from_reader(BufReader::new(&file)).is_ok_and(kills);
    if !is_busy {
        _ = fs::remove_file(lock);
    }
    is_busy
}

/// A side that has gone is noticed by the reader.
fn send(to: &UnixStream, message: &impl Serialize) {
    _ = lines::send(to, message);
}

fn receive<T: serde::de::DeserializeOwned>(from: impl BufRead) -> Option<T> {
    lines::receive(from, u64::MAX).ok()
}

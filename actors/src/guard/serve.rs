//! The guard's own side.

use std::fs::{self, File};
use std::io::{self, BufReader, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::{Signal, WaitOptions, getpgrp, setpgid, wait};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

use super::{Afterwards, FromGuard, ToGuard, Trace, Tree, receive, send};
use crate::claiming::Deadline;
use crate::files::make_folder;
use crate::machine;

pub(super) const LOCK_VARIABLE: &str = "CREATURA_GUARD_LOCK";
/// How often it looks at the clock, since a wait does not count suspend.
const TICK: Duration = Duration::from_millis(100);
/// Between `TERM` and `KILL`, once whoever started it has gone. `KILL` alone would leave git's lock files in a clone.
const ORPHAN_GRACE: Duration = Duration::from_secs(1);
/// Of each note in a lock, so that it replaces the last.
const NOTE_BYTES: usize = 256;
/// Whether the system hands it the command's orphans.
const ADOPTS: bool = cfg!(target_os = "linux");

enum Event {
    /// `None` once whoever started it has gone.
    ToGuard(Option<ToGuard>),
    /// The command's own process has ended, with this wait status; and whether no child is left.
    Exited(i32, bool),
    Childless,
}

/// Guards the command in this process's arguments, as often as it is to run.
pub fn serve() -> io::Result<()> {
    // What is sent to a whole group or service is for the command. A handler, unlike an ignored
    // signal, is not passed on to that.
    for signal in [SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2] {
        signal_hook::flag::register(signal, Arc::new(AtomicBool::new(false)))?;
    }
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let (parent, group) = (parent_id(), getpgrp());
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let lock = std::env::var_os(LOCK_VARIABLE).and_then(|path| Lock::take(path.into()));
    let Some(stdin) = receive_input(&socket)? else { return Ok(()) };
    let ((sender, events), mut orders) = (mpsc::channel(), BufReader::new(socket.try_clone()?));
    let heard = sender.clone();
    std::thread::spawn(move || {
        while let Some(order) = receive(&mut orders) {
            _ = heard.send(Event::ToGuard(Some(order)));
        }
        _ = heard.send(Event::ToGuard(None));
    });
    let trace = Trace { guard: machine::this_process(), command: None };
    while let Ok(Event::ToGuard(Some(order))) = events.recv() {
        // Any other was meant for the run before.
        let ToGuard::Start { variables, deadline, shares_group, afterwards } = order else {
            continue;
        };
        if parent_id() != parent || deadline.is_some_and(|it| it.term <= machine::uptime().elapsed)
        {
            send(&socket, &FromGuard::Ended(None));
            break;
        }
        let mut words = std::env::args_os().skip(1);
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).env_remove(LOCK_VARIABLE).envs(variables).stdin(stdin.try_clone()?);
        command.process_group(if shares_group { group.as_raw_pid() } else { 0 });
        command.envs([trace.variable()]);
        lock.iter().for_each(|it| it.note(trace));
        let started = creatura_agent::contract::spawn(&mut command).map(|child| child.id() as i32);
        drop(command);
        let report = |error: &io::Error| send(&socket, &FromGuard::Unstarted(error.raw_os_error()));
        let Ok(pid) = started.inspect_err(report) else { break };
        lock.iter()
            .for_each(|it| it.note(Trace { command: machine::process(pid as u32), ..trace }));
        // Ctrl-Z must stop the command, and not its deadline.
        _ = setpgid(None, None);
        send(&socket, &FromGuard::Started(pid));

        let reaped = sender.clone();
        std::thread::spawn(move || reap(pid, &reaped));
        let tree = Tree::of_command(pid, shares_group).map(Tree::below_this_process);
        match tree
            .map_or(FromGuard::Ended(None), |tree| follow(tree, deadline, afterwards, &events))
        {
            FromGuard::Idle => send(&socket, &FromGuard::Idle),
            last => {
                send(&socket, &last);
                break;
            }
        }
    }
    Ok(())
}

/// Gives the report of the command's end.
fn follow(
    mut tree: Tree,
    mut given: Option<Deadline>,
    afterwards: Afterwards,
    events: &Receiver<Event>,
) -> FromGuard {
    let (mut status, mut ordered) = (None, None::<Deadline>);
    let (mut is_interrupted, mut is_childless, mut is_termed, mut was_stopped) =
        (false, false, false, false);
    loop {
        let now = machine::uptime().elapsed;
        let deadline = given.into_iter().chain(ordered).reduce(Deadline::sooner);
        if deadline.is_some_and(|it| it.term <= now) && !std::mem::replace(&mut is_termed, true) {
            was_stopped = status.is_none();
            ordered = Some(ordered.map_or(Deadline::at(now), |it| it.sooner(Deadline::at(now))));
            tree.signal(Signal::TERM);
        }
        if deadline.is_some_and(|deadline| deadline.kill <= now) {
            tree.signal(Signal::KILL);
        }
        let next =
            deadline.map(|it| if is_termed { it.kill } else { it.term }).filter(|at| *at > now);
        let event = events.recv_timeout(next.map_or(TICK, |at| TICK.min(at - now)));
        let now = machine::uptime().elapsed;
        let from_now = Deadline::at(now);
        match event {
            Ok(Event::ToGuard(Some(ToGuard::Deadline(deadline)))) => given = Some(deadline),
            Ok(Event::ToGuard(Some(ToGuard::Signal(signal, forwards)))) => {
                is_interrupted |= ![SIGUSR1, SIGUSR2].contains(&signal);
                if forwards && let Some(signal) = Signal::from_named_raw(signal) {
                    tree.forward(signal);
                }
            }
            Ok(Event::ToGuard(Some(_))) => ordered = ordered.or(Some(from_now)),
            Ok(Event::ToGuard(None)) => {
                let soon = Deadline { term: now, kill: now + ORPHAN_GRACE };
                ordered = Some(ordered.map_or(soon, |it| it.sooner(soon)));
            }
            // What a command that succeeds leaves running, it means to. That must not pass for the next one's.
            Ok(Event::Exited(0, is_last))
                if !is_termed && !is_interrupted && afterwards != Afterwards::Sweeps =>
            {
                let goes_on =
                    afterwards == Afterwards::Stays && ADOPTS && is_last && ordered.is_none();
                return if goes_on { FromGuard::Idle } else { FromGuard::Ended(Some(0)) };
            }
            Ok(Event::Exited(raw, is_last)) => {
                (status, ordered, is_childless) = (Some(raw), ordered.or(Some(from_now)), is_last);
            }
            Ok(Event::Childless) => is_childless = true,
            Err(_) => {}
        }
        if (ADOPTS || tree.is_empty()) && is_childless {
            return FromGuard::Ended(status.filter(|_| !was_stopped));
        }
    }
}

fn reap(command: i32, events: &Sender<Event>) {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid.as_raw_pid() == command => {
                let is_last = matches!(wait(WaitOptions::NOHANG), Err(Errno::CHILD));
                _ = events.send(Event::Exited(status.as_raw(), is_last));
                if is_last {
                    return;
                }
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => break,
        }
    }
    _ = events.send(Event::Childless);
}

/// `None` if the socket closes first.
fn receive_input(socket: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())
    })?;
    let Some(RecvAncillaryMessage::ScmRights(mut fds)) = control.drain().next() else {
        return Ok(None);
    };
    let input = fds.next();
    input.iter().try_for_each(|fd| fcntl_setfd(fd, FdFlags::CLOEXEC))?;
    Ok(input)
}

/// Keeps the node from handing the claim off, if whoever holds it dies, until this guard is done.
struct Lock {
    path: PathBuf,
    file: File,
}

impl Lock {
    /// On a full disk the command should still run.
    fn take(path: PathBuf) -> Option<Self> {
        make_folder(path.parent()?).ok()?;
        let path = path.with_extension(std::process::id().to_string());
        let file = File::create(&path).ok()?;
        file.lock_shared().ok().map(|()| Self { path, file })
    }

    fn note(&self, trace: Trace) {
        let padded = serde_json::to_string(&trace).map(|it| format!("{it:NOTE_BYTES$}"));
        _ = padded.map(|it| self.file.write_all_at(it.as_bytes(), 0));
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

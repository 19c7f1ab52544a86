//! Running one command under a guard, with limits on its time and its silence.

use std::fmt;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use creatura_actors::Client;
use creatura_actors::client::HeldClaim;
use creatura_actors::guard::{Afterwards, End, Guard, GuardHandle};
use creatura_agent::Halt;
use rustix::process::Signal;

const TICK: Duration = Duration::from_millis(50);
/// How long a command that is interrupted may take to say what it has cost.
const LAST_WORDS_TIME: Duration = Duration::from_secs(3);
const TAIL_BYTES: usize = 4 << 10;
/// Of output that is read in one tick, and of one line.
const READ_BYTES_MAX: usize = 4 << 20;
/// Past this the output's file is emptied, with whatever has not been read.
const FILE_BYTES_MAX: u64 = 64 << 20;

/// The worker was stopped, or the job's claim has ended.
#[derive(Debug, thiserror::Error)]
#[error("it was stopped")]
pub(crate) struct Stopped;

pub(crate) struct Launch {
    pub(crate) command: Command,
    pub(crate) input: String,
    pub(crate) limit: Duration,
    pub(crate) silence: Duration,
    pub(crate) afterwards: Afterwards,
    /// Whether it gets `INT` before it is stopped.
    pub(crate) is_warned: bool,
}

impl Launch {
    /// With no input. Nothing that it starts outlives it.
    pub(crate) fn new(command: Command, limit: Duration) -> Self {
        let (input, afterwards) = (String::new(), Afterwards::Sweeps);
        Self { command, input, limit, silence: Duration::MAX, afterwards, is_warned: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    Silent,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit status {code}"),
            Self::Signal(signal) => write!(f, "killed by signal {signal}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Silent => f.write_str("fell silent"),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Ran {
    pub(crate) exit: Exit,
    /// The end of its output.
    pub(crate) tail: String,
}

impl Ran {
    pub(crate) fn is_success(&self) -> bool {
        self.exit == Exit::Code(0)
    }

    /// For a message.
    pub(crate) fn complaint(&self) -> String {
        let lines = self
            .tail
            .lines()
            .map(str::trim)
            .filter(|it| !it.is_empty() && !it.starts_with("hint:"));
        Some(Vec::from_iter(lines).join("; "))
            .filter(|it| !it.is_empty())
            .unwrap_or(self.exit.to_string())
    }
}

pub(crate) trait Watcher {
    fn hear(&mut self, line: &str);

    /// Asked at each tick.
    fn goes_on(&mut self) -> bool {
        true
    }
}

impl<F: FnMut(&str)> Watcher for F {
    fn hear(&mut self, line: &str) {
        self(line);
    }
}

#[derive(Clone)]
pub(crate) struct Runner {
    lock: PathBuf,
    halt: Halt,
    /// Its commands end by this claim's deadline. Only one may run at a time.
    held: Option<HeldClaim>,
}

impl Runner {
    pub(crate) fn new(client: &Client, halt: Halt, held: Option<HeldClaim>) -> Self {
        Self { lock: client.guard_lock(), halt, held }
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.halt.is_pulled() || self.held.as_ref().is_some_and(|held| held.stop().is_some())
    }

    pub(crate) fn pause(&self, span: Duration) -> Result<(), Stopped> {
        let began = Instant::now();
        while !self.is_stopped() {
            match span.checked_sub(began.elapsed()) {
                Some(left) => std::thread::sleep(left.min(TICK)),
                None => return Ok(()),
            }
        }
        Err(Stopped)
    }

    /// For a command of whose output only the end is wanted.
    pub(crate) fn run_quietly(&self, launch: Launch) -> Result<Ran> {
        self.run(launch, &mut |_: &str| {})
    }

    /// Fails with [`Stopped`] if it may not go on, or if `watcher` says so.
    pub(crate) fn run(&self, launch: Launch, watcher: &mut impl Watcher) -> Result<Ran> {
        ensure!(!self.is_stopped(), Stopped);
        // Files, since a pipe would block a command that reads nothing.
        let (input, mut output) = (tempfile::tempfile()?, Output::new()?);
        input.write_all_at(launch.input.as_bytes(), 0)?;
        let outputs = [output.file.try_clone()?.into(), output.file.try_clone()?.into()];
        let unstarted = || format!("can't run {}", launch.command.get_program().display());
        let mut guard =
            Guard::new(&launch.command, outputs, &self.lock, false).with_context(unstarted)?;
        guard.afterwards = launch.afterwards;
        let mut start = |deadline| guard.start(input.as_fd(), Vec::new(), deadline);
        let handle = match &self.held {
            Some(held) => held.guard(start),
            None => start(None),
        };
        let handle = handle.with_context(unstarted)?;

        let (began, (ended, end)) = (Instant::now(), mpsc::channel());
        let (mut heard, mut cut) = (began, None::<(Instant, Option<Exit>)>);
        let end = std::thread::scope(|scope| {
            scope.spawn(move || ended.send(guard.wait()).is_ok());
            let handle = Leash(handle);
            loop {
                let end = end.recv_timeout(TICK);
                if output.read(watcher) {
                    heard = Instant::now();
                }
                match (end, cut) {
                    (Ok(end), _) => return end,
                    (Err(mpsc::RecvTimeoutError::Disconnected), _) => return End::Stopped,
                    (_, Some((since, _))) => {
                        _ = (since.elapsed() >= LAST_WORDS_TIME).then(|| handle.0.stop())
                    }
                    (_, None) => {
                        let why = match () {
                            () if self.is_stopped() => None,
                            () if began.elapsed() >= launch.limit => Some(Exit::TimedOut),
                            () if heard.elapsed() >= launch.silence => Some(Exit::Silent),
                            () if watcher.goes_on() => continue,
                            () => None,
                        };
                        cut = Some((Instant::now(), why));
                        match launch.is_warned {
                            true => handle.0.signal(Signal::INT.as_raw(), true),
                            false => handle.0.stop(),
                        }
                    }
                }
            }
        });
        let tail = output.finish(watcher);
        let exit = match (cut, end) {
            (Some((_, why)), _) => why.ok_or(Stopped)?,
            (None, End::Exited(status)) if status.success() => Exit::Code(0),
            _ if self.is_stopped() => return Err(Stopped.into()),
            (None, End::Exited(status)) => {
                status.code().map_or(Exit::Signal(status.signal().unwrap_or_default()), Exit::Code)
            }
            (None, End::Stopped) => Exit::Signal(Signal::KILL.as_raw()),
        };
        Ok(Ran { exit, tail })
    }
}

/// Stops the command if its watcher panics.
struct Leash(GuardHandle);

impl Drop for Leash {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// A command's two outputs, read as they come.
struct Output {
    file: File,
    place: u64,
    line: Vec<u8>,
    tail: String,
}

impl Output {
    fn new() -> Result<Self> {
        let file = tempfile::Builder::new().append(true).tempfile()?.into_file();
        Ok(Self { file, place: 0, line: Vec::new(), tail: String::new() })
    }

    /// True if there was any.
    fn read(&mut self, watcher: &mut impl Watcher) -> bool {
        let length = self.file.metadata().map_or(0, |it| it.len());
        // A command that opens `/dev/stdout` anew empties it.
        self.place = if length < self.place { 0 } else { self.place };
        let mut bytes = vec![0; READ_BYTES_MAX.min((length - self.place) as usize)];
        let count = self.file.read_at(&mut bytes, self.place).unwrap_or_default();
        for piece in bytes[..count].split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(piece);
            if piece.ends_with(b"\n") || self.line.len() > READ_BYTES_MAX {
                self.end_line(watcher);
            }
        }
        self.place += count as u64;
        if length > FILE_BYTES_MAX && self.file.set_len(0).is_ok() {
            self.place = 0;
        }
        count > 0
    }

    fn end_line(&mut self, watcher: &mut impl Watcher) {
        let line = String::from_utf8_lossy(&self.line);
        let line = line.trim_end_matches(['\n', '\r']);
        watcher.hear(line);
        self.tail.extend([line, "\n"]);
        if self.tail.len() > 2 * TAIL_BYTES {
            self.tail.drain(..self.tail.ceil_char_boundary(self.tail.len() - TAIL_BYTES));
        }
        self.line.clear();
    }

    fn finish(mut self, watcher: &mut impl Watcher) -> String {
        _ = (0..=FILE_BYTES_MAX as usize / READ_BYTES_MAX).all(|_| self.read(watcher));
        if !self.line.is_empty() {
            self.end_line(watcher);
        }
        self.tail
    }
}

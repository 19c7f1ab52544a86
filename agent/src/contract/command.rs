//! Running one command: an argument list, with no shell, a time limit, and only the end of its output.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::Halt;
use crate::secrecy::redact;

const OUTPUT_BYTES_KEPT: usize = 2048;
/// How often it looks whether a command has ended: at first, and in the end.
const POLLS: [Duration; 2] = [Duration::from_micros(500), Duration::from_millis(50)];
/// How long a command has between `TERM` and `KILL`.
const GRACE: Duration = Duration::from_secs(2);
/// Past this, the output so far is thrown away.
const OUTPUT_BYTES_MAX: u64 = 16 << 20;

#[derive(Clone, Debug)]
pub(super) struct Program {
    pub(super) name: String,
    pub(super) arguments: Vec<String>,
    pub(super) limit: Duration,
}

/// Starts commands, in place of the usual way.
pub trait Launcher: std::fmt::Debug + Send + Sync {
    /// Starts `command` with that standard input, and both its outputs going to `output`.
    fn launch(&self, command: Command, input: File, output: File) -> io::Result<Box<dyn Launched>>;
}

/// A command that has started.
pub trait Launched {
    /// `None` while it runs, and `Some(None)` if something else has stopped it. Ask no more then.
    fn poll(&mut self) -> Option<Option<ExitStatus>>;

    /// Returns once it is stopped, with all that it started.
    fn stop(&mut self);
}

impl Launched for Child {
    fn poll(&mut self) -> Option<Option<ExitStatus>> {
        self.try_wait().map_or(Some(None), |status| status.map(Some))
    }

    fn stop(&mut self) {
        let (group, start) = (Pid::from_child(self), Instant::now());
        _ = kill_process_group(group, Signal::TERM);
        while self.poll().is_none() && start.elapsed() < GRACE {
            std::thread::sleep(POLLS[1]);
        }
        _ = kill_process_group(group, Signal::KILL);
        _ = self.wait();
    }
}

/// Where commands run.
#[derive(Clone, Debug)]
pub(super) struct Site {
    pub(super) folder: PathBuf,
    /// Variables that commands don't get.
    pub(super) secrets: Vec<String>,
    /// Those that they get besides.
    pub(super) variables: Vec<(String, String)>,
    pub(super) halt: Halt,
    pub(super) launcher: Option<Arc<dyn Launcher>>,
}

/// A command that has ended by itself.
pub(super) struct Ran {
    pub(super) status: ExitStatus,
    /// The end of its output.
    pub(super) words: String,
    /// All of it, unless there was too much.
    pub(super) output: Option<File>,
}

/// A command that could not be started, or had to be stopped.
pub(super) struct Failure {
    pub(super) why: String,
    pub(super) has_begun: bool,
}

impl Program {
    pub(super) fn run(&self, site: &Site, input: &str) -> Result<Ran, Failure> {
        let mut is_whole = true;
        let (mut child, output) = self.start(site, input).map_err(|why| Failure {
            why: format!("can't run {}: {why}", self.name),
            has_begun: false,
        })?;
        match wait(&mut *child, &output, self.limit, &site.halt, &mut is_whole) {
            Some(Some(status)) => {
                let words = last_words(&output, site).unwrap_or_default();
                return Ok(Ran { status, words, output: is_whole.then_some(output) });
            }
            Some(None) => site.halt.pull(),
            None => child.stop(),
        }
        let limit = humantime::format_duration(self.limit);
        let why = match site.halt.is_pulled() {
            true => format!("{} was stopped", self.name),
            false => format!("{} took over {limit}, and was stopped", self.name),
        };
        Err(Failure { why, has_begun: true })
    }

    /// Files, since a pipe would block a command that reads nothing, and would break a server that
    /// a command leaves running.
    fn start(&self, site: &Site, input: &str) -> io::Result<(Box<dyn Launched>, File)> {
        if site.halt.is_pulled() {
            return Err(io::Error::other("the run was stopped"));
        }
        let stdin = tempfile::tempfile()?;
        stdin.write_all_at(input.as_bytes(), 0)?;
        let output = tempfile::Builder::new().append(true).tempfile()?.into_file();
        let mut command = match self.name.contains('/') {
            true => Command::new(site.folder.join(&self.name)),
            false => Command::new(&self.name),
        };
        command.args(&self.arguments).current_dir(&site.folder).envs(site.variables.clone());
        site.secrets.iter().for_each(|name| _ = command.env_remove(name));
        if let Some(launcher) = &site.launcher {
            return Ok((launcher.launch(command, stdin, output.try_clone()?)?, output));
        }
        command.stdin(stdin).stdout(output.try_clone()?).stderr(output.try_clone()?);
        Ok((Box::new(spawn(command.process_group(0))?), output))
    }
}

/// Starts a user's command as `env` would, so that a script with no `#!` line goes to the shell.
pub fn spawn(command: &mut Command) -> io::Result<Child> {
    match command.spawn() {
        // With a group to set, std calls execvp(3), which does that, in place of posix_spawn(3).
        Err(why) if Errno::from_io_error(&why) == Some(Errno::NOEXEC) => {
            command.gid(rustix::process::getegid().as_raw()).spawn()
        }
        started => started,
    }
}

fn wait(
    child: &mut dyn Launched,
    output: &File,
    limit: Duration,
    halt: &Halt,
    is_whole: &mut bool,
) -> Option<Option<ExitStatus>> {
    let (start, mut pause) = (Instant::now(), POLLS[0]);
    loop {
        let is_full = output.metadata().is_ok_and(|meta| meta.len() > OUTPUT_BYTES_MAX);
        match child.poll() {
            None if start.elapsed() >= limit || halt.is_pulled() => return None,
            None if is_full => (_, *is_whole) = (output.set_len(0), false),
            None => std::thread::sleep(pause),
            status => return status,
        }
        pause = POLLS[1].min(pause + pause / 2);
    }
}

/// A command can find a secret elsewhere than in its environment, and print it.
fn last_words(output: &File, site: &Site) -> io::Result<String> {
    let mut bytes = vec![0; 2 * OUTPUT_BYTES_KEPT];
    let start = output.metadata()?.len().saturating_sub(bytes.len() as u64);
    let length = output.read_at(&mut bytes, start)?;
    let secrets = site.secrets.iter().filter_map(|name| std::env::var(name).ok());
    let text = String::from_utf8_lossy(&bytes[..length]).into_owned();
    Ok(tail(&secrets.fold(text, |text, secret| redact(&text, secret.trim()))).to_owned())
}

/// The end of a tool's output, which is all that its verdict repeats.
pub(super) fn tail(output: &str) -> &str {
    output[output.ceil_char_boundary(output.len().saturating_sub(OUTPUT_BYTES_KEPT))..].trim()
}

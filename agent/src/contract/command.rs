//! Running one command: an argument list, with no shell, a time limit, and only the end of its output.

use std::collections::VecDeque;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::Halt;

const OUTPUT_BYTES_KEPT: usize = 2048;
/// How often it looks whether a command has ended: at first, and in the end.
const POLLS: [Duration; 2] = [Duration::from_micros(500), Duration::from_millis(50)];
/// How long a command has between `TERM` and `KILL`.
const GRACE: Duration = Duration::from_secs(2);
/// A server that the command has left running may hold its output open for ever.
const LAST_WORDS_TIME: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub(super) struct Program {
    pub(super) name: String,
    pub(super) arguments: Vec<String>,
    pub(super) limit: Duration,
}

/// Where commands run.
#[derive(Clone, Debug)]
pub(super) struct Site {
    pub(super) folder: PathBuf,
    /// Variables that commands don't get.
    pub(super) secrets: Vec<String>,
    pub(super) halt: Halt,
}

impl Program {
    /// Gives its status and last output, or why it has none.
    pub(super) fn run(&self, site: &Site, input: &str) -> Result<(ExitStatus, String), String> {
        let (tail, (reading, is_read)) =
            (Arc::new(Mutex::new(VecDeque::new())), mpsc::channel::<()>());
        let (mut child, mut output) =
            self.start(site, input).map_err(|why| format!("can't run {}: {why}", self.name))?;
        let kept = tail.clone();
        std::thread::spawn(move || {
            let (_reading, mut chunk) = (reading, [0; 16 << 10]);
            while let Ok(length @ 1..) = output.read(&mut chunk) {
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.extend(&chunk[..length]);
                let extra = kept.len().saturating_sub(OUTPUT_BYTES_KEPT);
                kept.drain(..extra);
            }
        });
        let Some(status) = wait(&mut child, self.limit, &site.halt) else {
            let group = Pid::from_child(&child);
            _ = kill_process_group(group, Signal::TERM);
            wait(&mut child, GRACE, &Halt::default());
            _ = kill_process_group(group, Signal::KILL);
            _ = child.wait();
            return Err(match site.halt.is_pulled() {
                true => format!("{} was stopped", self.name),
                false => format!(
                    "{} took over {}, and was stopped",
                    self.name,
                    humantime::format_duration(self.limit)
                ),
            });
        };
        _ = is_read.recv_timeout(LAST_WORDS_TIME);
        let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        Ok((status, String::from_utf8_lossy(tail.make_contiguous()).trim().to_owned()))
    }

    fn start(&self, site: &Site, input: &str) -> io::Result<(Child, io::PipeReader)> {
        if site.halt.is_pulled() {
            return Err(io::Error::other("the run was stopped"));
        }
        // A file, since a command that reads nothing would block a write to a pipe.
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
        let (output, sink) = io::pipe()?;
        let path = if self.name.contains('/') {
            site.folder.join(&self.name)
        } else {
            self.name.clone().into()
        };
        let mut command = Command::new(path);
        command.args(&self.arguments).current_dir(&site.folder).process_group(0);
        site.secrets.iter().for_each(|name| _ = command.env_remove(name));
        Ok((command.stdin(stdin).stdout(sink.try_clone()?).stderr(sink).spawn()?, output))
    }
}

fn wait(child: &mut Child, limit: Duration, halt: &Halt) -> Option<ExitStatus> {
    let (start, mut pause) = (Instant::now(), POLLS[0]);
    loop {
        match child.try_wait().ok()? {
            None if start.elapsed() < limit && !halt.is_pulled() => std::thread::sleep(pause),
            status => return status,
        }
        pause = POLLS[1].min(pause + pause / 2);
    }
}

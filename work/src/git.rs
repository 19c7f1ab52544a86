//! Running git on one work tree. Its git folder is always named, so nothing that an agent leaves in the
//! tree can send a command to another repository.

use std::ffi::OsString;
use std::io::{self, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
pub(crate) use creatura_actors::git::is_id;
use creatura_actors::guard::Afterwards;
use creatura_front::words;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::runner::{Launch, Runner};

/// For one command.
pub(crate) const TIME_MAX: Duration = Duration::from_secs(10 * 60);
/// Variables by which a caller, such as a git hook, would point git elsewhere.
pub(crate) const REDIRECTS: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
];
/// Hooks and monitors may be files of the tree, which an agent writes.
const SETTINGS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "rerere.enabled=false",
    "submodule.recurse=false",
    "merge.verifySignatures=false",
];

#[derive(Clone)]
pub(crate) struct Git {
    pub(crate) dir: PathBuf,
    pub(crate) tree: PathBuf,
    pub(crate) variables: Vec<(&'static str, OsString)>,
}

impl Git {
    /// For the work tree at `root`, by its own `.git`.
    pub(crate) fn at(root: PathBuf) -> Self {
        Self { dir: root.join(".git"), tree: root, variables: Vec::new() }
    }

    pub(crate) fn with(&self, name: &'static str, value: impl Into<OsString>) -> Self {
        let mut git = self.clone();
        git.variables.push((name, value.into()));
        git
    }

    /// With the user's own hooks and settings.
    pub(crate) fn as_user(&self, args: &[&str]) -> Command {
        let mut git = Command::new("git");
        REDIRECTS.iter().for_each(|name| _ = git.env_remove(name));
        git.current_dir(&self.tree)
            .arg("--git-dir")
            .arg(&self.dir)
            .arg("--work-tree")
            .arg(&self.tree);
        git.arg("--no-replace-objects").args(args);
        git.envs([("LC_ALL", "C"), ("GIT_TERMINAL_PROMPT", "0")]).envs(self.variables.clone());
        git
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut git = self.as_user(&SETTINGS.map(|it| ["-c", it]).concat());
        git.arg("--literal-pathspecs").args(args);
        git
    }

    /// For one that may wait for a signer, or for a filter that downloads. Gives the end of what it prints.
    pub(crate) fn watched(&self, runner: &Runner, args: &[&str]) -> Result<String> {
        let launch = Launch::new(self.command(args), TIME_MAX);
        let ran = runner.run_quietly(Launch { afterwards: Afterwards::Ends, ..launch })?;
        ensure!(ran.is_success(), "`git {}` failed: {}", args[0], ran.complaint());
        Ok(ran.tail)
    }

    pub(crate) fn output(&self, args: &[&str], input: &[u8]) -> Result<Output> {
        let mut git = self.command(args);
        // Out of the reach of Ctrl-C, after which work is still to be saved.
        git.process_group(0).stdin(Stdio::null());
        if !input.is_empty() {
            let mut file = tempfile::tempfile()?;
            file.write_all(input).and_then(|()| file.rewind())?;
            git.stdin(file);
        }
        output_within(&mut git, TIME_MAX)
            .with_context(|| format!("can't run git in {}", self.tree.display()))
    }

    pub(crate) fn bytes(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.output(args, input)?;
        if !output.status.success() {
            bail!("`git {}` failed: {}", args[0], String::from_utf8_lossy(&output.stderr).trim());
        }
        Ok(output.stdout)
    }

    /// What it prints, without the end of the last line.
    pub(crate) fn ask(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args, &[])?).trim_end_matches('\n').to_owned())
    }

    /// What it prints under `-z`.
    pub(crate) fn list(&self, args: &[&str]) -> Result<Vec<String>> {
        Ok(self.ask(args)?.split_terminator('\0').map(str::to_owned).collect())
    }

    pub(crate) fn succeeds(&self, args: &[&str]) -> Result<bool> {
        Ok(self.output(args, &[])?.status.success())
    }

    /// The commit that `name` means, if it is here.
    pub(crate) fn find(&self, name: &str) -> Option<String> {
        self.ask(&[
            "rev-parse",
            "-q",
            "--verify",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ])
        .ok()
    }

    /// The files and whole folders that it ignores.
    pub(crate) fn ignored(&self) -> Result<Vec<String>> {
        let all = self.list(&[
            "status",
            "-z",
            "--no-renames",
            "--ignored=matching",
            "-unormal",
            "--ignore-submodules",
        ])?;
        Ok(all
            .iter()
            .filter_map(|it| Some(it.strip_prefix("!! ")?.trim_end_matches('/').to_owned()))
            .collect())
    }

    pub(crate) fn is_ancestor(&self, old: &str, new: &str) -> Result<bool> {
        self.succeeds(&["merge-base", "--is-ancestor", old, new])
    }

    /// The paths in which two commits or trees differ.
    pub(crate) fn differing(&self, old: &str, new: &str) -> Result<Vec<String>> {
        self.list(&["diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new])
    }
}

/// A filter or a merge driver may hang. `command` must have a process group of its own.
fn output_within(command: &mut Command, limit: Duration) -> io::Result<Output> {
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (group, (done, is_done)) = (Pid::from_child(&child), mpsc::channel::<()>());
    let watch = std::thread::spawn(move || {
        let is_late = is_done.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
        is_late.then(|| kill_process_group(group, Signal::KILL))
    });
    let output = child.wait_with_output();
    drop(done);
    match watch.join() {
        Ok(None) => output,
        _ => Err(io::Error::other(format!("it was stopped after {}", words::span(limit)))),
    }
}

#[cfg(test)]
#[test]
fn a_command_that_hangs_is_stopped_with_all_that_it_has_started() {
    let mut hung = Command::new("sh");
    hung.args(["-c", "sleep 600 & wait"]).process_group(0);
    let error = output_within(&mut hung, Duration::from_millis(50)).unwrap_err();
    assert!(error.to_string().starts_with("it was stopped after"));
}

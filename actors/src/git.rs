//! Asking git about a work tree.

use std::path::Path;
use std::process::{Command, Stdio};

use creatura_board::Head;

use crate::{Error, Result, bail};

/// How the work tree around `folder` stands, as far as git will say.
pub fn head_at(folder: &Path) -> Head {
    let Some(root) = folder.ancestors().find(|it| it.join(".git").exists()) else {
        return Head::default();
    };
    let ask =
        |args: &[&str]| answer(root, args).map(|it| Vec::from_iter(it.lines().map(str::to_owned)));
    let (commit, name) = match ask(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"]) {
        Ok(lines) => (lines.first().cloned(), lines.last().cloned()),
        // A branch has its name before its first commit.
        Err(_) => (None, ask(&["symbolic-ref", "HEAD"]).unwrap_or_default().pop()),
    };
    let branch = name.and_then(|it| it.strip_prefix("refs/heads/").map(str::to_owned));
    Head { branch, commit, proof: None }
}

/// Naming the folder lets it read one of another user's.
pub(crate) fn git(root: &Path, args: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.current_dir(root).args(["--git-dir=.git", "--no-optional-locks", "--no-replace-objects"]);
    git.args(args).stdin(Stdio::null()).env("LC_ALL", "C");
    git
}

pub(crate) fn answer(root: &Path, args: &[&str]) -> Result<String> {
    let output =
        git(root, args).output().map_err(|why| Error::other(why).during("can't run git"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    if complaint.contains("not a git repository") {
        bail!(
            "{} leads to no repository that git can read (in a container, mount a worktree's main \
             repository too); git says: {}",
            root.join(".git").display(),
            complaint.trim()
        );
    } else if !output.status.success() {
        bail!("git says: {}", complaint.trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

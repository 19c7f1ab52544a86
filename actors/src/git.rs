//! Asking git about a work tree.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use creatura_board::Head;

use crate::{Error, Result, bail};

/// The root of the work tree around `folder`. An empty `.git`, as sandboxes leave, makes none.
pub fn root_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|root| {
        let git = root.join(".git");
        git.symlink_metadata().is_ok() && !git.read_dir().is_ok_and(|mut it| it.next().is_none())
    })
}

/// How the work tree around `folder` stands, as far as git will say.
pub fn head_at(folder: &Path) -> Head {
    let Some(root) = root_of(folder) else {
        return Head::default();
    };
    if let Some(head) = Folders::of(root).and_then(|it| it.head()) {
        return head;
    }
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

/// Where git keeps a work tree's files. Starting git takes as long as a whole command, so the usual answers are read there.
pub(crate) struct Folders {
    pub(crate) own: PathBuf,
    /// What all work trees of its clone share.
    pub(crate) common: PathBuf,
}

impl Folders {
    pub(crate) fn of(root: &Path) -> Option<Self> {
        let own = match line_in(&root.join(".git")) {
            Some(link) => root.join(link.strip_prefix("gitdir: ")?),
            None => root.join(".git"),
        };
        Some(Self { common: own.join(line_in(&own.join("commondir")).unwrap_or_default()), own })
    }

    /// `None` also if refs are kept in a table, for which git writes a name that no branch can have.
    pub(crate) fn branch(&self) -> Option<String> {
        let head = line_in(&self.own.join("HEAD"))?;
        head.strip_prefix("ref: refs/heads/").filter(|it| !it.starts_with('.')).map(str::to_owned)
    }

    /// `None` unless its branch has a file of its own, which counts before a packed one.
    fn head(&self) -> Option<Head> {
        let branch = self.branch()?;
        let commit = line_in(&self.common.join("refs/heads").join(&branch))?;
        is_id(&commit).then_some(Head { branch: Some(branch), commit: Some(commit), proof: None })
    }
}

fn line_in(file: &Path) -> Option<String> {
    fs::read_to_string(file).ok().map(|it| it.trim_end_matches(['\r', '\n']).to_owned())
}

/// Whether `text` is a commit's full id, and so can be given to git.
pub fn is_id(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_is_read_as_git_gives_it_in_a_linked_tree_with_packed_refs_and_with_no_branch() {
        let folder = tempfile::tempdir().unwrap();
        let sh = |script: &str| {
            let mut shell = Command::new("sh");
            shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&folder);
            String::from_utf8(shell.args(["-c", script]).output().unwrap().stdout).unwrap()
        };
        let commit = "git -c user.name=me -c user.email=me commit -q --allow-empty -m x";
        for (tree, change, branch) in [
            ("a", "git init -q -b main a".to_owned(), Some("main")),
            ("a", format!("cd a; {commit}"), Some("main")),
            (
                "b",
                format!("git -C a worktree add -q -b fix/it ../b; cd b; {commit}"),
                Some("fix/it"),
            ),
            ("b", "git -C a pack-refs --all".to_owned(), Some("fix/it")),
            ("b", "git -C b checkout -q --detach main".to_owned(), None),
        ] {
            sh(&change);
            let (head, id) = (
                head_at(&folder.path().join(tree)),
                sh(&format!("git -C {tree} rev-parse -q --verify HEAD")),
            );
            assert_eq!(
                (head.branch.as_deref(), head.commit.as_deref()),
                (branch, id.lines().next()),
                "{change}"
            );
        }
    }
}

//! One git work tree that is used again and again, so that its caches stay warm.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use creatura_actors::{files, machine};

use crate::git::Git;
use crate::recipe::Recipe;
use crate::repository::{Repository, Trouble};
use crate::runner::{Runner, Stopped};

/// What a git command that was killed, or left half done, has in a work tree's git folder.
const REMAINS: [&str; 5] = ["index.lock", "HEAD.lock", "rebase-merge", "rebase-apply", "sequencer"];

pub(crate) struct Tree {
    pub(crate) path: PathBuf,
}

impl Tree {
    /// Says where its git folder is. The tree's own `.git` is the agent's to rewrite.
    fn note(&self) -> PathBuf {
        self.path.with_extension("git-dir")
    }

    /// `None` unless it is there, and its clone still knows it.
    pub(crate) fn git(&self, repository: &Repository) -> Option<Git> {
        let dir = PathBuf::from(fs::read_to_string(self.note()).ok()?.trim_end_matches('\n'));
        let known = dir.join(fs::read_to_string(dir.join("gitdir")).ok()?.trim_end_matches('\n'));
        let is_ours = known.parent()?.canonicalize().ok()? == self.path.canonicalize().ok()?;
        is_ours.then(|| Git { dir, tree: self.path.clone(), ..repository.writer().0.clone() })
    }

    /// Makes it hold `commit`, and besides only what git ignores. All else in it is lost.
    pub(crate) fn check_out(
        &self,
        repository: &Repository,
        runner: &Runner,
        commit: &str,
    ) -> Result<Git> {
        if let Some(git) = self.git(repository) {
            match reset(&git, runner, commit) {
                Err(why) if !why.is::<Stopped>() => {}
                done => return done.map(|()| git),
            }
        }
        let made = || {
            let _lock = repository.lock(runner)?;
            remove(&self.path)?;
            files::make_folder(self.path.parent().unwrap_or(&self.path))?;
            let path = self.path.to_str().context("its path is not UTF-8 text")?;
            repository.git.ask(&[
                "worktree",
                "add",
                "-q",
                "-f",
                "--detach",
                "--no-checkout",
                path,
                commit,
            ])?;
            files::write(
                &self.note(),
                &Git::at(self.path.clone()).ask(&["rev-parse", "--absolute-git-dir"])?,
            )?;
            self.git(repository).context("git does not know it")
        };
        let git = made().and_then(|git| reset(&git, runner, commit).map(|()| git));
        git.map_err(|why| match why.is::<Stopped>() {
            true => why,
            false => Trouble(format!("can't make a work tree at {}: {why:#}", self.path.display()))
                .into(),
        })
    }

    /// Moves it out of the way, whole, and gives where to.
    pub(crate) fn set_aside(&self) -> Result<PathBuf> {
        let aside = self.path.with_extension(format!("unsaved-{}", machine::now().millis()));
        fs::rename(&self.path, &aside)
            .with_context(|| format!("can't move {} aside", self.path.display()))?;
        _ = fs::remove_file(aside.join(".git"));
        Ok(aside)
    }
}

fn reset(git: &Git, runner: &Runner, commit: &str) -> Result<()> {
    REMAINS.iter().try_for_each(|name| remove(&git.dir.join(name)))?;
    remove(&git.tree.join(".git"))?;
    fs::write(git.tree.join(".git"), format!("gitdir: {}\n", git.dir.display()))?;
    // An index that marks files as unchanged would hide the next job's edits.
    if git.list(&["ls-files", "-z", "-v"])?.iter().any(|it| !it.starts_with('H')) {
        remove(&git.dir.join("index"))?;
    }
    git.watched(runner, &["checkout", "-q", "-f", "--detach", commit, "--"])?;
    git.ask(&["clean", "-q", "-ffd"]).map(drop)
}

/// Removes all that git ignores but the caches, and gives those. What an earlier build has left could pass for this one's.
pub(crate) fn purge(git: &Git, recipe: &Recipe) -> Result<Vec<String>> {
    let (caches, stale): (Vec<_>, Vec<_>) =
        git.ignored()?.into_iter().partition(|it| recipe.is_cache(it));
    stale.iter().try_for_each(|it| remove(&git.tree.join(it)))?;
    Ok(caches)
}

/// A file, a link or a folder, if it is there.
pub(crate) fn remove(path: &Path) -> Result<()> {
    let removed = match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    };
    removed.with_context(|| format!("can't remove {}", path.display()))
}

/// All that is in a work tree and that git does not ignore, in an index of its own. The tree's is left as it is.
pub(crate) struct Snapshot {
    git: Git,
    _folder: tempfile::TempDir,
}

impl Snapshot {
    pub(crate) fn of(git: &Git) -> Result<Self> {
        let (folder, own) =
            (tempfile::tempdir()?, git.tree.join(git.ask(&["rev-parse", "--git-path", "index"])?));
        let index = folder.path().join("index");
        if let Ok(mut own) = File::open(own) {
            let (written, mut copy) = (own.metadata()?.modified()?, File::create(&index)?);
            std::io::copy(&mut own, &mut copy)?;
            // By that time git knows which files may have changed though they look the same.
            copy.set_modified(written)?;
        }
        let git = git.with("GIT_INDEX_FILE", index);
        git.ask(&["add", "-A"])?;
        Ok(Self { git, _folder: folder })
    }

    /// Has those paths be as they are in another commit or tree.
    pub(crate) fn restore(&self, paths: &[String], from: &str) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let args = ["reset", "-q", "--pathspec-from-file=-", "--pathspec-file-nul", from];
        self.git.bytes(&args, paths.join("\0").as_bytes()).map(drop)
    }

    /// The id of its tree.
    pub(crate) fn content(&self) -> Result<String> {
        self.git.ask(&["write-tree"])
    }
}

//! A job's place on this machine: a number, a work tree for the agent, and another for the checks.
//!
//! While the agent's tree has work in it, a note beside it says whose. Nothing is checked out there
//! until that work is in a ref, so it outlasts a crash.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context as _, Result, bail, ensure};
use creatura_actors::{Home, files};
use serde::{Deserialize, Serialize};

use crate::git::Git;
use crate::mark::Mark;
use crate::recipe::Recipe;
use crate::repository::Repository;
use crate::runner::Runner;
use crate::tree::{self, Snapshot, Tree};

/// Of one home, whatever their repositories.
const SLOTS_MAX: usize = 1024;
/// What `git merge` leaves in a file that it could not merge.
const MARKERS: &str = "^(<<<<<<< HEAD|>>>>>>> [0-9a-f]{40,64})[[:space:]]*$";

/// The work that is in the agent's tree.
#[derive(Serialize, Deserialize)]
struct Note {
    /// `None` for work that is kept elsewhere.
    mark: Option<Mark>,
    base: String,
    /// What must never be committed, whatever becomes of `.gitignore`: the user's own files, caches, and what `setup` has left ignored.
    copied: Vec<String>,
    /// The tree's content before `setup` and after it, if those differ. While it runs there is no second.
    set_up: Option<(String, Option<String>)>,
    /// Whether an agent has seen this work through, and none has been let at it since.
    #[serde(default)]
    is_finished: bool,
}

/// Work, as one commit on its base.
#[derive(Clone, PartialEq)]
pub(crate) struct Saved {
    pub(crate) content: String,
    pub(crate) commit: String,
}

pub(crate) struct Slot {
    /// No other job of this home has it, so a port can be made of it.
    pub(crate) number: usize,
    pub(crate) agent: Tree,
    pub(crate) checks: Tree,
    repository: Arc<Repository>,
    note: Option<Note>,
    saved: Option<Saved>,
    _lock: File,
}

impl Slot {
    /// A free one, and if it can one that this clone has used before.
    pub(crate) fn take(home: &Home, repository: &Arc<Repository>) -> Result<Self> {
        for number in used(&repository.folder_in(home)).into_iter().chain(0..SLOTS_MAX) {
            if let Some(slot) = Self::try_take(home, repository, number)? {
                return Ok(slot);
            }
        }
        bail!("this home has {SLOTS_MAX} jobs already; stop some with `creatura work stop`")
    }

    /// Saves what any job of this clone has left as it was killed. Gives what a person should hear.
    pub(crate) fn rescue_all(home: &Home, repository: &Arc<Repository>) -> Result<Vec<String>> {
        let mut said = Vec::new();
        for number in used(&repository.folder_in(home)) {
            if let Some(mut slot) = Self::try_take(home, repository, number)? {
                said.extend(slot.rescue()?);
            }
        }
        Ok(said)
    }

    fn try_take(home: &Home, repository: &Arc<Repository>, number: usize) -> Result<Option<Self>> {
        let locks = home.work_path().join("slots");
        files::make_folder(&locks)?;
        let (lock, folder) = (
            files::open_lock(&locks.join(number.to_string()))?,
            repository.folder_in(home).join(number.to_string()),
        );
        let [agent, checks] = ["agent", "checks"].map(|name| Tree { path: folder.join(name) });
        let repository = repository.clone();
        Ok(lock.try_lock().is_ok().then_some(Self {
            number,
            agent,
            checks,
            repository,
            note: None,
            saved: None,
            _lock: lock,
        }))
    }

    fn note_path(&self) -> PathBuf {
        self.agent.path.with_extension("json")
    }

    fn git(&self) -> Result<Git> {
        self.agent
            .git(&self.repository)
            .with_context(|| format!("the work tree {} is gone", self.agent.path.display()))
    }

    /// Saves what a job has left here unsaved, or else moves the whole tree aside and says so.
    pub(crate) fn rescue(&mut self) -> Result<Option<String>> {
        let Ok(written) = self.note_path().metadata().and_then(|it| it.modified()) else {
            return self.forget().map(|()| None);
        };
        (self.note, self.saved) =
            (fs::read(self.note_path()).ok().and_then(|it| serde_json::from_slice(&it).ok()), None);
        // It is dated just after its last save, so that later work on another machine counts before it.
        let date = written.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() + 1;
        let saved = self
            .save_at(Some(date))
            .and_then(|saved| self.leave(saved.as_ref().map(|it| &*it.commit)));
        let said = match saved {
            Err(why) if self.agent.path.exists() => Some(format!(
                "A job's work could not be saved in git ({why:#}), so it is kept in {}.",
                self.agent.set_aside()?.display()
            )),
            _ => None,
        };
        self.forget().map(|()| said)
    }

    fn forget(&mut self) -> Result<()> {
        (self.note, self.saved) = (None, None);
        tree::remove(&self.note_path())
    }

    fn write_note(&self) -> Result<()> {
        let kept = self.note.as_ref().filter(|it| it.mark.is_some());
        Ok(kept.map_or(Ok(()), |note| {
            files::write(&self.note_path(), &serde_json::json!(note).to_string())
        })?)
    }

    /// Makes the agent's tree hold `base`, on the task's branch if it has a `mark`. Save first.
    pub(crate) fn begin(
        &mut self,
        runner: &Runner,
        mark: Option<&Mark>,
        base: &str,
        recipe: &Recipe,
    ) -> Result<()> {
        self.forget()?;
        let git = self.agent.check_out(&self.repository, runner, base)?;
        let caches = tree::purge(&git, recipe)?;
        // Git refuses if the user has that branch checked out.
        if let Some(mark) = mark
            && git.succeeds(&["branch", "-q", "-f", "--no-track", &mark.branch(), base])?
        {
            git.ask(&["symbolic-ref", "HEAD", &mark.branch_ref()])?;
        }
        self.note = Some(Note {
            mark: mark.cloned(),
            base: base.to_owned(),
            copied: [recipe.copy.clone(), caches].concat(),
            set_up: None,
            is_finished: false,
        });
        self.write_note()
    }

    /// Says how the work is to be saved from now on, also after a crash.
    pub(crate) fn set_finished(&mut self, is_finished: bool) -> Result<()> {
        let Some(note) = self.note.as_mut().filter(|it| it.is_finished != is_finished) else {
            return Ok(());
        };
        note.is_finished = is_finished;
        // The same content may have been saved as unfinished.
        self.saved.take_if(|_| is_finished);
        self.write_note()
    }

    /// Brings the changes of `commit` into the tree, and gives the files in which they conflict.
    pub(crate) fn merge(&mut self, commit: &str, is_finished: bool) -> Result<Vec<String>> {
        let git = self.git()?;
        let merged =
            git.output(&["merge", "-q", "--squash", "--ff", "--no-autostash", commit], &[])?;
        let conflicts = git.list(&["diff-files", "-z", "--name-only", "--diff-filter=U"])?;
        ensure!(
            merged.status.success() || !conflicts.is_empty(),
            "can't merge {commit:.12}: {}",
            String::from_utf8_lossy(&merged.stderr).trim()
        );
        self.set_finished(is_finished && conflicts.is_empty())?;
        let mut conflicts = Vec::from_iter(BTreeSet::from_iter(conflicts));
        let has_markers = |file: &&String| {
            git.succeeds(&["grep", "-q", "-I", "-E", MARKERS, "--", file]).unwrap_or(false)
        };
        let unmarked = Vec::from_iter(conflicts.iter().filter(|it| !has_markers(it)).cloned());
        // A file that is binary, or that one side has removed, gets none, and would pass for resolved.
        if !unmarked.is_empty() {
            let name = format!("CONFLICTS-{commit:.12}.txt");
            tree::remove(&git.tree.join(&name))?;
            let text = format!(
                "<<<<<<< HEAD\nGit can't merge these files: {unmarked:?}. `git show {commit}` has the task's side. \
                 Make each right, and then delete this file.\n>>>>>>> {commit}\n"
            );
            fs::write(git.tree.join(&name), text)?;
            git.ask(&["add", "-f", "--", &name])?;
            conflicts.push(name);
        }
        // An agent in a sandbox could not end a merge, so it finds only the markers.
        let head = self.snapshot(None)?.map_or("HEAD".to_owned(), |it| it.commit);
        git.ask(&["reset", "-q", &head, "--"])?;
        Ok(conflicts)
    }

    /// The files in which `commit` has added the markers of a conflict.
    pub(crate) fn marked(&self, base: &str, commit: &str) -> Result<Vec<String>> {
        let git = &self.repository.git;
        let mut files = git.list(&[
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            &format!("-G{MARKERS}"),
            base,
            commit,
        ])?;
        files.retain(|file| {
            git.succeeds(&["grep", "-q", "-E", MARKERS, commit, "--", file]).unwrap_or(true)
        });
        Ok(files)
    }

    /// Runs `setup`. What that leaves in the tree is not the agent's work.
    pub(crate) fn set_up<T>(&mut self, setup: impl FnOnce(&Tree) -> Result<T>) -> Result<T> {
        let content = |slot: &Self| Snapshot::of(&slot.git()?)?.content();
        let before = content(self)?;
        self.note.iter_mut().for_each(|it| it.set_up = Some((before.clone(), None)));
        self.write_note()?;
        let outcome = setup(&self.agent);
        let (after, ignored) = (content(self)?, self.git()?.ignored()?);
        if let Some(note) = &mut self.note {
            note.set_up = (before != after).then_some((before, Some(after)));
            note.copied.extend(ignored);
        }
        self.write_note().and(outcome)
    }

    /// When the agent last made a commit, or otherwise moved its tree's head.
    pub(crate) fn last_move(&self) -> Option<SystemTime> {
        self.git().ok()?.dir.join("logs/HEAD").metadata().and_then(|it| it.modified()).ok()
    }

    /// The tree as it is now, whatever the agent has committed. `None` if that is the base.
    fn snapshot(&self, date: Option<u64>) -> Result<Option<Saved>> {
        let (git, note) =
            (self.git()?, self.note.as_ref().context("nothing says whose work it is")?);
        let snapshot = Snapshot::of(&git)?;
        snapshot.restore(&note.copied, &note.base)?;
        let mut content = snapshot.content()?;
        if let Some((before, None)) = &note.set_up {
            content.clone_from(before);
        } else if let Some((before, Some(after))) = &note.set_up {
            let edited = BTreeSet::from_iter(git.differing(after, &content)?);
            let mut made = git.differing(before, after)?;
            made.retain(|path| !edited.contains(path) && !note.copied.contains(path));
            snapshot.restore(&made, before)?;
            content = snapshot.content()?;
        }
        if let Some(saved) = self.saved.as_ref().filter(|it| it.content == content) {
            return Ok(Some(saved.clone()));
        } else if git.ask(&["rev-parse", &format!("{}^{{tree}}", note.base)])? == content {
            return Ok(None);
        }
        let git = date
            .map_or(git.clone(), |date| git.with("GIT_COMMITTER_DATE", format!("@{date} +0000")));
        let message =
            note.mark.as_ref().map_or("Work".to_owned(), |it| it.kept_message(note.is_finished));
        let commit =
            git.ask(&["commit-tree", "--no-gpg-sign", "-p", &note.base, "-m", &message, &content])?;
        Ok(Some(Saved { content, commit }))
    }

    /// The same, kept in the task's ref.
    pub(crate) fn save(&mut self) -> Result<Option<Saved>> {
        self.save_at(None)
    }

    fn save_at(&mut self, date: Option<u64>) -> Result<Option<Saved>> {
        let saved = self.snapshot(date)?;
        if let Some(new) = saved.as_ref().filter(|_| saved != self.saved) {
            self.keep(&new.commit)?;
            _ = File::open(self.note_path()).and_then(|it| it.set_modified(SystemTime::now()));
        }
        self.saved.clone_from(&saved);
        Ok(saved)
    }

    fn keep(&self, commit: &str) -> Result<()> {
        let Some(mark) = self.note.as_ref().and_then(|it| it.mark.as_ref()) else { return Ok(()) };
        self.repository
            .writer()
            .0
            .ask(&["update-ref", "--create-reflog", &mark.saved_ref(), commit])
            .map(drop)
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.note.is_some()
    }

    /// Lets go of the task's branch, which then has `commit`, or with none is removed. Save first.
    pub(crate) fn leave(&mut self, commit: Option<&str>) -> Result<()> {
        if let Some(Note { mark: Some(mark), base, .. }) = &self.note {
            let git = self.git()?;
            git.ask(&["update-ref", "--no-deref", "HEAD", base])?;
            match commit {
                Some(commit) => {
                    self.keep(commit)?;
                    git.succeeds(&["branch", "-q", "-f", "--no-track", &mark.branch(), commit])?;
                    // A repository within the tree is not in the commit, and the next job would remove it.
                    let changes = git.ask(&["diff-tree", "-r", "--diff-filter=A", base, commit])?;
                    changes
                        .contains(":000000 160000 ")
                        .then(|| self.agent.set_aside())
                        .transpose()?;
                }
                None => _ = git.succeeds(&["update-ref", "-d", &mark.branch_ref(), base])?,
            }
        }
        self.forget()
    }
}

fn used(folder: &Path) -> BTreeSet<usize> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect()
}

//! Telling the ledger, once for each clone, what else its repository could be known by: its first
//! commit, and other spellings of its remote, which are all that a shallow or empty clone has.
//!
//! The home keeps a note for each clone: a line for each first commit, and then [`TOLD`].

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Seek;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use creatura_board::Repo;
use creatura_board::payload::Repository;
use creatura_ledger::Digest;

use super::checkout::{CHOSEN_REMOTE, Checkout, ssh_host};
use crate::api::Introduce;
use crate::files::{make_folder, open_lock};
use crate::git::{git, is_id};
use crate::home::{CLONES, Home};
use crate::{Client, Error, Result};

const TOLD: &str = "told";
/// How far it follows a clone of a clone.
const HOPS_MAX: u32 = 4;
const POLL: Duration = Duration::from_millis(1);

impl Checkout {
    pub(super) fn introduce(&self, client: &Client, patience: Option<Duration>) -> Result<()> {
        let Some(home) = client.home() else { return Ok(()) };
        let path = self.note_path(home);
        let note = fs::read_to_string(&path).unwrap_or_default();
        let is_told = note.lines().any(|line| line == TOLD);
        if is_told && (!commits_in(&note).is_empty() || !self.has_history()) {
            return Ok(());
        }
        // Nothing is left in a home that has no fleet.
        home.identity()?;
        // From an agent's sandbox the home is read-only.
        let file = make_folder(&home.path().join(CLONES)).and_then(|()| open_lock(&path));
        let file = file.or_else(|_| tempfile::tempfile()).map_err(Error::at(&path))?;
        let slow = || "git to find this repository's first commit, which it does once".to_owned();
        let found = home.waiting_for(slow, || self.first_commits(&file, patience));
        let found = found.map_err(Error::at(&path))?;
        let mut names = self.spellings(HOPS_MAX);
        names.remove(&self.repo);
        let (names, commits) = (Vec::from_iter(names), found.clone().unwrap_or_default());
        if !names.is_empty() || !commits.is_empty() {
            let said = Repository { repo: self.repo.clone(), names, commits };
            client.call_blocking(Introduce::new(said))?;
        }
        _ = found.map(|commits| fs::write(&path, format!("{}\n{TOLD}\n", commits.join("\n"))));
        Ok(())
    }

    /// A new repository in the same folder gets another.
    fn note_path(&self, home: &Home) -> PathBuf {
        let made = self.root.join(".git").metadata().ok().map(|it| (it.ino(), it.created().ok()));
        let clone = format!("{:?}", (&self.root, &self.repo, &self.remote, made));
        home.path().join(CLONES).join(Digest::of("creatura clone", &[clone.as_bytes()]).to_string())
    }

    /// The oldest commit of a shallow clone is not the first. A repository that the user has named
    /// is to be kept apart from whatever it began as.
    fn has_history(&self) -> bool {
        let shape =
            || self.ask(&["rev-parse", "--is-shallow-repository", "--verify", "-q", "HEAD"]);
        self.remote.as_ref().is_none_or(|(name, _)| name != CHOSEN_REMOTE)
            && shape().is_some_and(|said| said.starts_with("false"))
    }

    /// git writes them to the `note`, whose lock it inherits, so it can finish after this process
    /// has gone. `None` while it is at that.
    fn first_commits(
        &self,
        mut note: &File,
        patience: Option<Duration>,
    ) -> std::io::Result<Option<Vec<String>>> {
        let read = |mut note: &File| note.rewind().and_then(|()| std::io::read_to_string(note));
        match patience {
            None => note.lock()?,
            Some(_) if note.try_lock().is_err() => return Ok(None),
            Some(_) => {}
        }
        if commits_in(&read(note)?).is_empty() && self.has_history() {
            note.set_len(0).and_then(|()| note.rewind())?;
            // The first parent leaves out any project that was merged in. HEAD may be an orphan branch.
            let mut git = git(
                &self.root,
                &["rev-list", "--max-parents=0", "--first-parent", "--ignore-missing", "HEAD"],
            );
            let remote = self.remote.iter().map(|(name, _)| format!("refs/remotes/{name}"));
            for place in remote.chain(["refs/heads".to_owned()]) {
                git.args(["HEAD", "main", "master"].map(|branch| format!("{place}/{branch}")));
            }
            git.arg("--");
            let (mut git, started) =
                (git.stdout(note.try_clone()?).stderr(Stdio::null()).spawn()?, Instant::now());
            while git.try_wait()?.is_none() {
                if patience.is_some_and(|patience| started.elapsed() > patience) {
                    return Ok(None);
                }
                std::thread::sleep(POLL);
            }
        }
        Ok(Some(commits_in(&read(note)?)))
    }

    fn spellings(&self, hops: u32) -> BTreeSet<Repo> {
        let mut names = BTreeSet::from([self.repo.clone()]);
        let Some((remote, fetched)) = &self.remote else { return names };
        // An `insteadOf` rule makes the two differ.
        let written = self.ask(&["config", "--get", &format!("remote.{remote}.url")]);
        for url in BTreeSet::from_iter(written.iter().chain([fetched])) {
            let folder = self.root.join(url.trim_start_matches("file://")).canonicalize();
            match folder {
                Ok(folder) => names.extend(
                    source_at(&folder)
                        .filter(|_| hops > 0)
                        .into_iter()
                        .flat_map(|it| it.spellings(hops - 1)),
                ),
                Err(_) if url.contains(':') => {
                    names.extend([Repo::at(url).ok(), by_ssh(url)].into_iter().flatten())
                }
                Err(_) => {}
            }
        }
        names.extend(Vec::from_iter(names.iter().filter_map(Repo::renamed)));
        names
    }
}

fn commits_in(note: &str) -> Vec<String> {
    note.lines().filter(|line| is_id(line)).map(str::to_owned).collect()
}

/// The work tree that a clone was made from.
fn source_at(folder: &Path) -> Option<Checkout> {
    Checkout::at(if folder.ends_with(".git") { folder.parent()? } else { folder }, None).ok()
}

/// The repository at the host that ssh would connect to for `url`, if that is an SSH URL.
fn by_ssh(url: &str) -> Option<Repo> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("ssh", url));
    let alias =
        rest.split([':', '/']).next()?.rsplit('@').next().filter(|_| scheme.contains("ssh"))?;
    let (repo, host) = (Repo::at(url).ok()?, ssh_host(alias)?);
    Repo::at(&format!("{host}:{}", repo.as_str().split_once('/')?.1)).ok()
}

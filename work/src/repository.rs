//! The user's clone, its base branch and its remote.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use creatura_actors::Home;
use creatura_actors::files::open_lock;
use creatura_actors::git::root_of;
use creatura_actors::guard::Afterwards;
use creatura_ledger::Digest;

use crate::git::{Git, TIME_MAX, is_id};
use crate::mark::{BRANCHES, FETCHED, Mark, WITHHELD};
use crate::recipe::{self, FILE, Recipe};
use crate::runner::{Launch, Ran, Runner, Stopped};

const FETCH_TRIES: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const LOCK_POLL: Duration = Duration::from_millis(2);
/// The remote that only names a repository.
const NAMING_REMOTE: &str = "creatura";

/// Something that is no task's fault, and that may pass.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Trouble(pub(crate) String);

/// A clone in which work is done.
pub struct Repository {
    pub(crate) git: Git,
    /// The git folder that all of its work trees share.
    common: PathBuf,
    /// `None` if work lands on a branch of the clone itself.
    pub remote: Option<String>,
    /// The branch on which work lands.
    pub base: String,
    /// With a name for commits, and whether they are signed.
    writer: OnceLock<(Git, bool)>,
}

impl Repository {
    /// The one around `folder`.
    pub fn open(folder: &Path) -> Result<Self> {
        let root = root_of(folder)
            .map(Path::to_owned)
            .context("this is no git work tree; run it in a clone of the repository")?;
        let read = |file: File| {
            let mut bytes = Vec::new();
            file.take(recipe::BYTES_MAX as u64 + 1).read_to_end(&mut bytes)?;
            Recipe::parse(&bytes)
        };
        let recipe = File::open(root.join(FILE)).ok().map(read).transpose();
        let recipe = recipe.with_context(|| format!("can't use {}", root.join(FILE).display()))?;
        Self::on(root, recipe.and_then(|it| it.base))
    }

    /// With that base, or else the usual one.
    pub(crate) fn on(root: PathBuf, base: Option<String>) -> Result<Self> {
        let git = Git::at(root);
        let common = git.tree.join(git.ask(&["rev-parse", "--git-common-dir"])?).canonicalize()?;
        let remotes = git.ask(&["remote"])?;
        let remotes = Vec::from_iter(remotes.lines().filter(|it| *it != NAMING_REMOTE));
        let usual = remotes.iter().find(|it| **it == "origin").or(remotes.first()).copied();
        let base = base.map_or_else(|| usual_base(&git, usual), Ok)?;
        let is_branch = !base.starts_with('-')
            && git.succeeds(&["check-ref-format", &format!("refs/heads/{base}")])?;
        ensure!(is_branch, "`{base}` is no branch's name; correct `base` in {FILE}");
        let own = git
            .ask(&["config", &format!("branch.{base}.remote")])
            .ok()
            .filter(|it| remotes.contains(&&**it));
        let remote = own.or(usual.map(str::to_owned));
        Ok(Self { git, common, remote, base, writer: OnceLock::new() })
    }

    /// The user's work tree.
    pub fn root(&self) -> &Path {
        &self.git.tree
    }

    /// A folder's name that is this clone's alone.
    pub fn name(&self) -> String {
        let id =
            Digest::of("creatura clone", &[self.common.as_os_str().as_encoded_bytes()]).short();
        let name = self.common.ancestors().filter_map(Path::file_name).find(|it| *it != ".git");
        let name = name.unwrap_or_default().to_string_lossy();
        format!(
            "{}-{id}",
            String::from_iter(name.chars().filter(char::is_ascii_alphanumeric).take(24))
        )
    }

    /// Where a home keeps all that is this clone's.
    pub fn folder_in(&self, home: &Home) -> PathBuf {
        home.work_path().join(self.name())
    }

    /// `origin/main`, or with no remote `main`.
    pub fn base_name(&self) -> String {
        self.remote.as_ref().map_or(self.base.clone(), |remote| format!("{remote}/{}", self.base))
    }

    /// Where this clone keeps what the remote last had on `branch`.
    pub(crate) fn tracking(&self, branch: &str) -> Option<String> {
        self.remote.as_ref().map(|remote| format!("refs/remotes/{remote}/{branch}"))
    }

    /// The base's commit, as it was last fetched.
    pub(crate) fn tip(&self) -> Option<String> {
        self.git.find(&self.tracking(&self.base).unwrap_or(format!("refs/heads/{}", self.base)))
    }

    /// Git's commands on one clone's refs and work trees fail when they meet.
    pub(crate) fn lock(&self, runner: &Runner) -> Result<File> {
        let file = open_lock(&self.common.join("creatura.lock"))?;
        while matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
            runner.pause(LOCK_POLL)?;
        }
        Ok(file)
    }

    /// Brings the base and the tasks' branches, and gives the base's commit.
    pub(crate) fn fetch(&self, runner: &Runner) -> Result<String> {
        let missing = || {
            Trouble(format!(
                "there is no branch {} with a commit; make one, or correct `base` in {FILE}",
                self.base_name()
            ))
        };
        let Some(remote) = &self.remote else { return Ok(self.tip().ok_or_else(missing)?) };
        let spec = |branch: &str| format!("+refs/heads/{branch}:refs/remotes/{remote}/{branch}");
        let specs = [
            spec(&self.base),
            spec(&format!("{BRANCHES}/*")),
            format!("+{WITHHELD}/*:{FETCHED}/*"),
        ];
        let flags = [
            "fetch",
            "-q",
            "--prune",
            "--no-tags",
            "--no-recurse-submodules",
            "--no-write-fetch-head",
            "--",
            remote,
        ];
        let args = Vec::from_iter(flags.into_iter().chain(specs.iter().map(String::as_str)));
        let mut tries = 1..FETCH_TRIES;
        loop {
            let lock = self.lock(runner)?;
            let ran = run_as_user(runner, self.git.as_user(&args))?;
            if ran.is_success() {
                return Ok(self.tip().ok_or_else(missing)?);
            } else if ran.tail.contains("couldn't find remote ref") {
                bail!(Trouble(format!(
                    "{remote} has no branch {}; push it, or correct `base` in {FILE}",
                    self.base
                )));
            } else if tries.next().is_none() {
                bail!(Trouble(format!("can't fetch from {remote}: {}", ran.complaint())));
            }
            drop(lock);
            runner.pause(RETRY_PAUSE)?;
        }
    }

    /// `None` if that commit has none.
    pub(crate) fn recipe_at(&self, commit: &str) -> Result<Option<Recipe>> {
        let output = self.git.output(&["cat-file", "blob", &format!("{commit}:{FILE}")], &[])?;
        if !output.status.success() {
            // A file that is there and can't be read must not pass for no checks.
            ensure!(
                self.git.ask(&["ls-tree", commit, FILE])?.is_empty(),
                "git can't read it: {}",
                String::from_utf8_lossy(&output.stderr)
            );
            return Ok(None);
        }
        Recipe::parse(&output.stdout).map(Some)
    }

    /// That of the base's commit `tip`.
    pub(crate) fn recipe(&self, tip: &str) -> Result<Recipe, Trouble> {
        let broken =
            |why| Trouble(format!("can't use the {FILE} of {}: {why:#}", self.base_name()));
        Ok(self.recipe_at(tip).map_err(broken)?.unwrap_or_default())
    }

    /// With the user's name or, where git knows none, with this program's.
    pub(crate) fn writer(&self) -> &(Git, bool) {
        self.writer.get_or_init(|| {
            let mut git = self.git.clone();
            if git
                .ask(&["var", "GIT_COMMITTER_IDENT"])
                .and_then(|_| git.ask(&["var", "GIT_AUTHOR_IDENT"]))
                .is_err()
            {
                git.variables.extend(
                    ["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"].map(|it| (it, "Creatura".into())),
                );
                git.variables.extend(
                    ["GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"]
                        .map(|it| (it, "creatura@localhost".into())),
                );
            }
            let signs =
                git.ask(&["config", "--type=bool", "commit.gpgSign"]).is_ok_and(|it| it == "true");
            (git, signs)
        })
    }

    /// A commit of `content` on `parent`, for the base.
    pub(crate) fn commit(
        &self,
        runner: &Runner,
        content: &str,
        parent: &str,
        message: &str,
    ) -> Result<String> {
        let (git, signs) = self.writer();
        let args = |signing| ["commit-tree", signing, "-p", parent, "-m", message, content];
        let made =
            if *signs { git.watched(runner, &args("-S")) } else { git.ask(&args("--no-gpg-sign")) };
        match made {
            Ok(said) => {
                Ok(said.lines().rfind(|it| is_id(it)).context("git has made no commit")?.to_owned())
            }
            Err(why) if why.is::<Stopped>() => Err(why),
            Err(why) => bail!(Trouble(format!("can't commit: {why:#}"))),
        }
    }

    /// The commit with that mark which `tip` has, and `known` has not.
    pub(crate) fn landed(
        &self,
        mark: &Mark,
        known: Option<&str>,
        tip: &str,
    ) -> Result<Option<String>> {
        let (grep, not) = (format!("--grep={}", mark.trailer), known.map(|it| format!("^{it}")));
        let args =
            ["rev-list", "-1", "--fixed-strings", &grep, tip].into_iter().chain(not.as_deref());
        Ok(Some(self.git.ask(&Vec::from_iter(args))?).filter(|it| !it.is_empty()))
    }

    /// Whether `tip` has the change that `commit` makes, under whatever message.
    pub(crate) fn has_change(&self, commit: &str, tip: &str) -> Result<bool> {
        let Some(parent) = self.git.find(&format!("{commit}^")) else { return Ok(false) };
        let (changed, apart) = (
            self.git.differing(&parent, commit)?,
            BTreeSet::from_iter(self.git.differing(commit, tip)?),
        );
        Ok(!changed.is_empty()
            && (!changed.iter().any(|it| apart.contains(it)) || self.has_patch(commit, tip)?))
    }

    /// Whether `tip` has one commit with just the patch of `commit`.
    pub(crate) fn has_patch(&self, commit: &str, tip: &str) -> Result<bool> {
        let Some(parent) = self.git.find(&format!("{commit}^")) else { return Ok(false) };
        Ok(!self.git.ask(&["cherry", tip, commit, &parent])?.starts_with('+'))
    }

    /// `commit`, or the last that a person has added to it on the task's branch.
    pub(crate) fn furthest(&self, mark: &Mark, commit: &str) -> Result<String> {
        let names = [mark.branch_ref()].into_iter().chain(self.tracking(&mark.branch()));
        names.filter_map(|it| self.git.find(&it)).try_fold(commit.to_owned(), |last, next| {
            Ok(if self.git.is_ancestor(&last, &next)? { next } else { last })
        })
    }

    /// The latest work on a task that this clone has, and the base's commit `tip` has not.
    pub(crate) fn kept(&self, mark: &Mark, tip: &str) -> Result<Option<String>> {
        let names = Vec::from_iter(
            [mark.fetched_ref(), mark.branch_ref(), mark.saved_ref()]
                .into_iter()
                .chain(self.tracking(&mark.branch())),
        );
        let flags = [
            "for-each-ref",
            "--format=%(committerdate:unix) %(refname) %(objectname)",
            "--no-merged",
            tip,
        ];
        let found = self
            .git
            .ask(&Vec::from_iter(flags.into_iter().chain(names.iter().map(String::as_str))))?;
        let rank = |line: &str| {
            let [time, name, commit] = Vec::from_iter(line.split(' '))[..] else { return None };
            Some((
                time.parse::<u64>().ok()?,
                names.iter().position(|it| it == name)?,
                commit.to_owned(),
            ))
        };
        Ok(found.lines().filter_map(rank).max().map(|(.., commit)| commit))
    }

    /// Moves the base on to `commit`, and never by force. Gives git's complaint if it did not.
    pub(crate) fn advance(&self, runner: &Runner, commit: &str) -> Result<Option<String>> {
        let (_lock, branch) = (self.lock(runner)?, format!("refs/heads/{}", self.base));
        let spec = format!("{commit}:{branch}");
        let command = match &self.remote {
            Some(remote) => self.push(remote, None, &spec),
            // Each of these refuses sooner than touch what the user has not committed.
            None => match self.checkout_of(&branch)? {
                Some(root) => {
                    let flags = [
                        "--ff-only",
                        "--no-autostash",
                        "--no-overwrite-ignore",
                        "--no-squash",
                        "--no-verify-signatures",
                    ];
                    Git::at(root).as_user(&[&["merge", "-q"][..], &flags, &[commit]].concat())
                }
                None => self.git.as_user(&[
                    "fetch",
                    "-q",
                    "--no-tags",
                    "--no-write-fetch-head",
                    ".",
                    &spec,
                ]),
            },
        };
        let ran = run_as_user(runner, command)?;
        Ok((!ran.is_success()).then(|| ran.complaint()))
    }

    fn checkout_of(&self, branch: &str) -> Result<Option<PathBuf>> {
        let (all, line) =
            (self.git.ask(&["worktree", "list", "--porcelain"])?, format!("branch {branch}"));
        let found = all.split("\n\n").find(|it| it.lines().any(|it| it == line));
        Ok(found.and_then(|it| it.lines().next()?.strip_prefix("worktree ")).map(PathBuf::from))
    }

    /// Makes the remote's `name` this commit, or with none removes it, unless it is no longer as `expected`.
    pub(crate) fn share(
        &self,
        runner: &Runner,
        name: &str,
        commit: Option<&str>,
        expected: Option<&str>,
        limit: Duration,
    ) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        let lease = match name.starts_with(WITHHELD) {
            true => "--force".to_owned(),
            false => format!("--force-with-lease={name}:{}", expected.unwrap_or_default()),
        };
        let (_lock, spec) = (self.lock(runner)?, format!("{}:{name}", commit.unwrap_or_default()));
        let launch = Launch::new(self.push(remote, Some(&lease), &spec), limit);
        let ran = runner.run_quietly(Launch { afterwards: Afterwards::Ends, ..launch })?;
        ensure!(ran.is_success(), "can't push {name} to {remote}: {}", ran.complaint());
        Ok(())
    }

    fn push(&self, remote: &str, flag: Option<&str>, spec: &str) -> Command {
        let flags =
            ["push", "-q", "--no-follow-tags", "--recurse-submodules=no"].into_iter().chain(flag);
        self.git.as_user(&Vec::from_iter(flags.chain(["--", remote, spec])))
    }
}

/// It has the user's hooks, as LFS needs, and may leave a shared ssh connection running.
fn run_as_user(runner: &Runner, command: Command) -> Result<Ran> {
    runner.run_quietly(Launch { afterwards: Afterwards::Ends, ..Launch::new(command, TIME_MAX) })
}

/// The remote's default branch, or else `main` or `master`, or else the one that is checked out.
fn usual_base(git: &Git, remote: Option<&str>) -> Result<String> {
    let folder = remote.map_or("refs/heads/".to_owned(), |it| format!("refs/remotes/{it}/"));
    let named =
        remote.and_then(|_| git.ask(&["symbolic-ref", "-q", &format!("{folder}HEAD")]).ok());
    let named = named.and_then(|it| it.strip_prefix(&folder).map(str::to_owned));
    let usual =
        || ["main", "master"].into_iter().find(|it| git.find(&format!("{folder}{it}")).is_some());
    let current = || git.ask(&["symbolic-ref", "-q", "--short", "HEAD"]).ok();
    let found = named.or_else(|| usual().map(str::to_owned)).or_else(current);
    found.with_context(|| {
        format!("can't tell on which branch work is to land; set `base` in {FILE}")
    })
}

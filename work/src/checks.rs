//! Running a repository's checks on a clean checkout of a commit, and comparing with its base.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use creatura_board::payload::{Assurance, CheckRun, CheckStatus};

use crate::git::REDIRECTS;
use crate::logs::Log;
use crate::recipe::{Check, Recipe, SETUP};
use crate::repository::Repository;
use crate::runner::{Exit, Launch, Runner};
use crate::tree::{self, Tree};

/// A cache that two trees share may hold the other's build. The last is a runner's secret.
const UNSET: [&str; 3] = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CREATURA_RUNNER"];

/// How one check went.
#[derive(Clone)]
pub(crate) struct Outcome {
    pub(crate) run: CheckRun,
    pub(crate) command: String,
    /// The end of its output.
    pub(crate) tail: String,
    /// Whether it fails on the base as well, and the task does not name it.
    pub(crate) is_the_bases: bool,
}

/// What the checks say of a commit.
pub(crate) struct Findings {
    pub(crate) runs: Vec<CheckRun>,
    pub(crate) failures: Vec<Outcome>,
    /// Whether all pass, and one of them was tried on the base and failed there.
    pub(crate) has_mended: bool,
    is_named: bool,
}

impl Findings {
    /// Of work that is said to be finished.
    pub(crate) fn assurance(&self) -> Assurance {
        match () {
            () if self.runs.is_empty() || !self.failures.is_empty() => Assurance::Claimed,
            () if self.has_mended && self.is_named => Assurance::Proven,
            () => Assurance::Checked,
        }
    }
}

/// `test and lint fail`.
pub(crate) fn failing(failures: &[Outcome]) -> String {
    let names =
        Vec::from_iter(failures.iter().map(|it| format!("`{}`", it.run.name))).join(" and ");
    match failures {
        [only] if only.run.status == CheckStatus::TimedOut => format!("{names} times out"),
        [_] => format!("{names} fails"),
        _ => format!("{names} fail"),
    }
}

/// What is to be checked.
#[derive(Clone, Copy)]
pub(crate) struct Trial<'a> {
    pub(crate) recipe: &'a Recipe,
    /// The checks that the task names.
    pub(crate) named: &'a [String],
    pub(crate) base: &'a str,
    pub(crate) commit: &'a str,
    /// Whether, if the task names none, every check is to be tried on the base.
    pub(crate) seeks_mending: bool,
}

/// Runs one task's commands, and remembers each check of each commit.
pub(crate) struct Examiner {
    repository: Arc<Repository>,
    pub(crate) runner: Runner,
    pub(crate) log: Log,
    variables: Vec<(&'static str, String)>,
    known: HashMap<(String, String), Outcome>,
}

impl Examiner {
    pub(crate) fn new(
        repository: Arc<Repository>,
        runner: Runner,
        log: Log,
        key: &str,
        slot: usize,
    ) -> Self {
        let variables = vec![
            ("CREATURA_KEY", key.replace('\0', "\u{fffd}")),
            ("CREATURA_SLOT", slot.to_string()),
            // Python takes a file for unchanged if its size and its second are the same.
            ("PYTHONDONTWRITEBYTECODE", "1".to_owned()),
        ];
        Self { repository, runner, log, variables, known: HashMap::new() }
    }

    /// Has `command` run in that work tree.
    pub(crate) fn place(&self, command: &mut Command, folder: &Path) {
        REDIRECTS.iter().chain(&UNSET).for_each(|name| _ = command.env_remove(name));
        command.current_dir(folder).env("PWD", folder).envs(self.variables.clone());
    }

    /// Gives a fresh checkout the user's files, and runs `setup` there. Gives that if it failed.
    pub(crate) fn furnish(&self, tree: &Tree, recipe: &Recipe) -> Result<Option<Outcome>> {
        for name in &recipe.copy {
            let from = self.repository.root().join(name);
            if from.exists() {
                copy(&from, &tree.path, name)
                    .with_context(|| format!("can't copy {}", from.display()))?;
            }
        }
        let outcome =
            recipe.setup.as_ref().map(|setup| self.run(tree, recipe, setup, None)).transpose()?;
        Ok(outcome.filter(|it| !it.run.status.is_pass()))
    }

    pub(crate) fn examine(
        &mut self,
        tree: &Tree,
        trial: Trial<'_>,
        on_check: &dyn Fn(&str),
    ) -> Result<Findings> {
        let Trial { recipe, named, base, commit, seeks_mending } = trial;
        let checks = recipe.checks_for(named).map_err(anyhow::Error::msg)?;
        let outcomes = self.outcomes(tree, recipe, commit, "the work", &checks, on_check)?;
        let runs = outcomes.iter().map(|it| it.run.clone()).collect();
        let mut failures =
            Vec::from_iter(outcomes.into_iter().filter(|it| !it.run.status.is_pass()));
        let has_failed = |name: &str| failures.iter().any(|it| it.run.name == name);
        let is_asked = |check: &Check| match (named.contains(&check.name), failures.is_empty()) {
            (is_named, true) => is_named || named.is_empty() && seeks_mending,
            (is_named, false) => !is_named && (has_failed(&check.name) || has_failed(SETUP)),
        };
        let asked = Vec::from_iter(checks.into_iter().filter(is_asked));
        let mut red = self.outcomes(tree, recipe, base, "the base", &asked, &|name| {
            on_check(&format!("{name}, on the base"))
        })?;
        red.retain(|it| !it.run.status.is_pass());
        for failure in &mut failures {
            failure.is_the_bases = red.iter().any(|it| it.run.name == failure.run.name);
        }
        let has_mended = failures.is_empty() && red.iter().any(|it| it.run.name != SETUP);
        Ok(Findings { runs, failures, has_mended, is_named: !named.is_empty() })
    }

    /// One for each check, or else the one of `setup`.
    fn outcomes(
        &mut self,
        tree: &Tree,
        recipe: &Recipe,
        commit: &str,
        what: &str,
        checks: &[Check],
        on_check: &dyn Fn(&str),
    ) -> Result<Vec<Outcome>> {
        let (mut outcomes, mut is_ready) = (Vec::new(), false);
        for check in checks {
            let key = (commit.to_owned(), check.name.clone());
            if !self.known.contains_key(&key) {
                on_check(&check.name);
                if !std::mem::replace(&mut is_ready, true) {
                    self.log.say(&format!("Checking {what}, at {commit:.12}."));
                    tree::purge(&tree.check_out(&self.repository, &self.runner, commit)?, recipe)?;
                    if let Some(failure) = self.furnish(tree, recipe)? {
                        return Ok(vec![failure]);
                    }
                }
                self.known.insert(key.clone(), self.run(tree, recipe, check, Some(commit))?);
            }
            outcomes.push(self.known[&key].clone());
        }
        Ok(outcomes)
    }

    /// A check that mends what it finds, as a formatter does, must not pass on that.
    fn restore(&self, tree: &Tree, recipe: &Recipe, commit: &str) -> Result<()> {
        let changes =
            tree.git(&self.repository).map(|git| git.ask(&["status", "--porcelain", "-unormal"]));
        if !changes.is_some_and(|it| it.is_ok_and(|it| it.is_empty())) {
            tree.check_out(&self.repository, &self.runner, commit)?;
            self.furnish(tree, recipe)?;
        }
        Ok(())
    }

    /// A failure is tried once more, on the `commit` as it was, unless it has had all its time.
    fn run(
        &self,
        tree: &Tree,
        recipe: &Recipe,
        check: &Check,
        commit: Option<&str>,
    ) -> Result<Outcome> {
        let once = || {
            let (mut shell, began) = (Command::new("/bin/sh"), Instant::now());
            // Each line of a script must succeed, and not only its last.
            self.place(
                shell.args([
                    if check.command.contains('\n') { "-ec" } else { "-c" },
                    &check.command,
                ]),
                &tree.path,
            );
            self.log.say(&format!("{}: {}", check.name, check.command));
            let ran = self
                .runner
                .run(Launch::new(shell, recipe.timeout()), &mut |line: &str| self.log.line(line))?;
            self.log.say(&format!(
                "{}: {}",
                check.name,
                if ran.is_success() { "passed".to_owned() } else { ran.exit.to_string() }
            ));
            anyhow::Ok((ran, began.elapsed()))
        };
        let first = once()?;
        let is_retried = !first.0.is_success() && first.0.exit != Exit::TimedOut;
        commit
            .filter(|_| is_retried)
            .map_or(Ok(()), |commit| self.restore(tree, recipe, commit))?;
        let (ran, took) = if is_retried { once()? } else { first };
        let status = match ran.exit {
            Exit::Code(0) if is_retried => CheckStatus::Flaky,
            Exit::Code(0) => CheckStatus::Passed,
            Exit::TimedOut => CheckStatus::TimedOut,
            _ => CheckStatus::Failed,
        };
        let run = CheckRun { name: check.name.clone(), status, ms: took.as_millis() as u64 };
        Ok(Outcome { run, command: check.command.clone(), tail: ran.tail, is_the_bases: false })
    }
}

/// A link in the tree must not lead the file elsewhere.
fn copy(from: &Path, root: &Path, name: &str) -> Result<()> {
    ensure!(from.is_file(), "it is a folder; name each file in `copy`, or have `setup` make it");
    let to = root.join(name);
    let has_link = to.ancestors().skip(1).take_while(|it| *it != root).any(Path::is_symlink);
    ensure!(!has_link, "its folder is a link in the work tree");
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    tree::remove(&to)?;
    Ok(fs::copy(from, to).map(drop)?)
}

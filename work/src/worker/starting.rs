//! What a worker tries before its first claim.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use creatura_actors::api::CountTasks;
use creatura_board::tasks::{TaskState, Within};

use super::{EventKind, Worker};
use crate::job::Route;
use crate::recipe::{FILE, Recipe};
use crate::runner::Launch;

const TRY_TIME_MAX: Duration = Duration::from_secs(30);

impl Worker {
    pub(super) fn try_out(&self) -> Result<()> {
        let (repository, terms, runner) =
            (&self.site.repository, &self.orders.terms, self.site.runner());
        let name = repository.base_name();
        if terms.route == Route::PullRequest {
            ensure!(
                repository.remote.is_some(),
                "--pr needs a remote, and this clone has none; use --land, or neither"
            );
            ensure!(
                which::which("gh").is_ok(),
                "--pr needs GitHub's `gh`, which is not found; install it, and run `gh auth login`"
            );
        }
        let tip = repository.fetch(&runner)?;
        repository.recipe(&tip)?;
        let recipe = match repository.recipe_at(&tip)? {
            None if repository.root().join(FILE).exists() => {
                let push = if repository.remote.is_some() { " and push" } else { "" };
                bail!(
                    "workers take their checks from {name}, which has no {FILE}; commit{push} yours"
                )
            }
            recipe => recipe.unwrap_or_default(),
        };
        if recipe.checks.is_empty() {
            let text = format!(
                "{name} has no checks, so work is only claimed, and waits for a person. `creatura init` writes a {FILE}."
            );
            self.tell(EventKind::Note, None, &text);
        }
        for name in &recipe.copy {
            let path = repository.root().join(name);
            ensure!(
                !path.is_dir(),
                "`copy` in {FILE} has the folder {name}; name each file, or have `setup` make it"
            );
            (!path.exists()).then(|| {
                self.tell(
                    EventKind::Note,
                    None,
                    &format!("{} is not here, so no job gets a copy.", path.display()),
                )
            });
        }
        if repository.root().join(FILE).exists()
            && !repository.git.succeeds(&["diff", "--quiet", "--no-ext-diff", &tip, "--", FILE])?
        {
            self.tell(
                EventKind::Note,
                None,
                &format!("Your {FILE} differs from that of {name}, which is the one that counts."),
            );
        }
        let left = self
            .site
            .client
            .call_blocking(CountTasks::new(Within::Here(None)))?
            .of(TaskState::Ready);
        if left > 0 {
            let text = format!(
                "Of the ready tasks, it leaves the {left} that belong to no repository. Add a task inside the clone that it is for."
            );
            self.tell(EventKind::Note, None, &text);
        }
        self.find_programs(&recipe)?;
        terms.agent.try_out(&runner)
    }

    /// A machine that lacks a tool would fail every task. What `setup` may install can't be looked for.
    fn find_programs(&self, recipe: &Recipe) -> Result<()> {
        for check in recipe.setup.as_ref().map_or(&recipe.checks[..], std::slice::from_ref) {
            let word = check.command.split_whitespace().next().unwrap_or_default();
            if word.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
                let mut shell = Command::new("/bin/sh");
                shell.args(["-c", "command -v \"$0\"", word]);
                let is_found =
                    self.site.runner().run_quietly(Launch::new(shell, TRY_TIME_MAX))?.is_success();
                ensure!(
                    is_found,
                    "`{}` in {FILE} runs {word}, which is not found here; install it, or add its folder to PATH",
                    check.name
                );
            }
        }
        Ok(())
    }
}

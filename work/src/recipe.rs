//! `creatura.toml`: how a repository is set up and checked.

use std::collections::BTreeMap;
use std::path::{Component, Path};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use creatura_board::tasks::{CHECKS_MAX, is_check_name};
use serde::Deserialize;
use toml::Spanned;

use crate::patterns::Patterns;

/// Its name, at the root of a repository.
pub const FILE: &str = "creatura.toml";
pub(crate) const BYTES_MAX: usize = 256 << 10;
/// The name under which a failure of `setup` is reported.
pub(crate) const SETUP: &str = "setup";
/// Those whose tools know when they are stale.
const CACHES: [&str; 5] = ["target", "node_modules", ".venv", ".tox", ".gradle"];
const TIMEOUT_DEFAULT: Duration = Duration::from_secs(30 * 60);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Written {
    base: Option<String>,
    setup: Option<String>,
    #[serde(default)]
    copy: Vec<String>,
    protect: Option<Vec<String>>,
    caches: Option<Vec<String>>,
    timeout: Option<String>,
    #[serde(default)]
    checks: BTreeMap<String, Spanned<String>>,
    #[serde(default)]
    task_checks: BTreeMap<String, Spanned<String>>,
}

/// A shell command, by its name.
#[derive(Clone)]
pub(crate) struct Check {
    pub(crate) name: String,
    pub(crate) command: String,
}

/// What the file says. A repository with none has the default.
#[derive(Clone, Default)]
pub(crate) struct Recipe {
    pub(crate) base: Option<String>,
    pub(crate) setup: Option<Check>,
    /// Untracked files that each work tree gets from the user's.
    pub(crate) copy: Vec<String>,
    /// `None` stands for all that looks like a test.
    pub(crate) protect: Option<Patterns>,
    caches: Option<Patterns>,
    timeout: Option<Duration>,
    /// For all work, in the file's order.
    pub(crate) checks: Vec<Check>,
    /// For the tasks that name them.
    task_checks: Vec<Check>,
}

impl Recipe {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        ensure!(
            bytes.len() <= BYTES_MAX,
            "it is over {BYTES_MAX} bytes; move long commands into scripts"
        );
        let text = str::from_utf8(bytes).ok().filter(|it| !it.contains('\0'));
        let text = text.context("it is not UTF-8 text; save it as UTF-8")?;
        let it: Written = toml::from_str(text).map_err(|error| {
            let line = error
                .span()
                .and_then(|at| text.get(..at.start))
                .map_or(1, |it| it.split('\n').count());
            anyhow!("line {line}: {}", error.message())
        })?;
        if let Some(name) = it.checks.keys().find(|name| it.task_checks.contains_key(*name)) {
            return Err(anyhow!("`{name}` is in [checks] and in [task-checks]; keep one"));
        }
        for path in &it.copy {
            let is_inside = |part| {
                matches!(part, Component::Normal(name) if name != ".git")
                    || part == Component::CurDir
            };
            ensure!(
                !path.is_empty()
                    && Path::new(path).components().all(is_inside)
                    && !path.contains('*'),
                "`copy` has `{path}`; name each file by its path from the repository's root"
            );
        }
        let timeout = |text: String| {
            creatura_front::editing::duration(&text).map_err(|why| anyhow!("`timeout`: {why}"))
        };
        Ok(Self {
            base: it.base,
            setup: it
                .setup
                .filter(|it| !it.trim().is_empty())
                .map(|it| Check::new(SETUP.into(), &it)),
            copy: it.copy,
            protect: it.protect.map(|all| Patterns::new(&all)).transpose().context("`protect`")?,
            caches: it.caches.map(|all| Patterns::new(&all)).transpose().context("`caches`")?,
            timeout: it.timeout.map(timeout).transpose()?,
            checks: in_order(it.checks)?,
            task_checks: in_order(it.task_checks)?,
        })
    }

    /// For `setup`, and for each check.
    pub(crate) fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(TIMEOUT_DEFAULT)
    }

    /// Whether a file or a folder that git ignores may stay from one checkout to the next.
    pub(crate) fn is_cache(&self, path: &str) -> bool {
        let is_usual = || path.split('/').any(|name| CACHES.contains(&name));
        self.caches.as_ref().map_or_else(is_usual, |caches| caches.has(path))
    }

    /// Those that a task must pass which names these. Fails with a name that is not here.
    pub(crate) fn checks_for(&self, named: &[String]) -> Result<Vec<Check>, String> {
        let all = || self.checks.iter().chain(&self.task_checks);
        match named.iter().find(|name| all().all(|check| check.name != **name)) {
            Some(name) => {
                Err(format!("it names the check `{name}`, which the base's {FILE} does not have"))
            }
            None => {
                let more = self.task_checks.iter().filter(|check| named.contains(&check.name));
                Ok(self.checks.iter().chain(more).cloned().collect())
            }
        }
    }

    /// Each simple command of `setup` and of every check.
    pub(crate) fn commands(&self) -> impl Iterator<Item = &str> {
        self.setup.iter().chain(&self.checks).chain(&self.task_checks).flat_map(Check::parts)
    }
}

impl Check {
    fn new(name: String, command: &str) -> Self {
        Self { name, command: command.replace("\r\n", "\n").trim().to_owned() }
    }

    /// Its simple commands, as near as can be told without a shell.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &str> {
        let parts = self.command.split("&&").flat_map(|it| it.split([';', '|', '\n']));
        parts.map(str::trim).filter(|it| !it.is_empty())
    }
}

fn in_order(table: BTreeMap<String, Spanned<String>>) -> Result<Vec<Check>> {
    ensure!(
        table.len() <= CHECKS_MAX,
        "it has over {CHECKS_MAX} checks in one table; let one run several"
    );
    let mut all = Vec::from_iter(table);
    all.sort_by_key(|(_, command)| command.span().start);
    let check = |(name, command): (String, Spanned<String>)| {
        ensure!(
            is_check_name(&name),
            "`{name}` can't name a check; use up to 64 letters, digits and `-_.:`"
        );
        let is_misplaced = [SETUP, "base", "timeout"].contains(&name.as_str());
        ensure!(
            !is_misplaced,
            "`{name}` is among the checks; move that line above the first [table]"
        );
        let check = Check::new(name, command.get_ref());
        ensure!(
            !check.command.is_empty(),
            "the check `{}` has no command; give one, or remove it",
            check.name
        );
        Ok(check)
    };
    all.into_iter().map(check).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checks_keep_the_files_order_however_it_is_saved_and_a_task_may_name_more() {
        let text = "[checks]\ntest = 'a'\nlint = '''\nb\nc\n'''\n[task-checks]\nextra = 'd'\nother = 'e'\n";
        for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let recipe = Recipe::parse(text.as_bytes()).unwrap();
            let checks = recipe.checks_for(&["extra".into(), "test".into()]).unwrap();
            assert_eq!(Vec::from_iter(checks.iter().map(|it| &*it.command)), ["a", "b\nc", "d"]);
            assert!(recipe.checks_for(&["rm".into()]).is_err_and(|it| it.contains("`rm`")));
        }
    }

    #[test]
    fn a_fault_is_named_with_its_remedy() {
        for (text, said) in [
            (&b"base = 'main'\n[check]\n"[..], "line 2: unknown field `check`"),
            (b"[checks]\ntest = npm test", "line 2"),
            (b"[checks]\ntest = ''", "has no command"),
            (b"[checks]\nsetup = 'npm ci'", "above the first"),
            (b"[checks]\n'a b' = 'x'", "can't name a check"),
            (b"copy = ['../key']", "from the repository's root"),
            (b"copy = ['/etc/key']", "from the repository's root"),
            (b"protect = ['a[']", "unmatched"),
            (b"timeout = '10'", "such as 90s"),
            (b"\xff\xfeb\0a\0", "save it as UTF-8"),
        ] {
            let error = format!("{:#}", Recipe::parse(text).err().unwrap());
            assert!(error.contains(said), "{error}");
        }
    }
}

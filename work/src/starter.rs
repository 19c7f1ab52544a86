//! A first `creatura.toml`, from what a repository has at its root.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use creatura_actors::git::root_of;
use serde_json::{Value, json};

use crate::repository::Repository;

/// What `npm init` writes for a test.
const NO_TEST: &str = "no test specified";
/// For each lock file: the program, and how it installs exactly that.
const MANAGERS: [(&str, &str, &str); 5] = [
    ("pnpm-lock.yaml", "pnpm", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn", "yarn install --frozen-lockfile"),
    ("bun.lock", "bun", "bun install --frozen-lockfile"),
    ("package-lock.json", "npm", "npm ci"),
    ("package.json", "npm", "npm install --no-package-lock"),
];

/// A file to start from.
pub struct Starter {
    /// The work tree.
    pub root: PathBuf,
    /// The branch on which work is to land.
    pub base: String,
    /// The kinds of project that were found.
    pub kinds: Vec<&'static str>,
    /// Each check's name and command.
    pub checks: Vec<(String, String)>,
    setup: Vec<&'static str>,
    copy: Vec<&'static str>,
}

impl Starter {
    /// For the repository around `folder`. It runs nothing of that.
    pub fn find(folder: &Path) -> Result<Self> {
        let root = root_of(folder)
            .map(Path::to_owned)
            .context("this is no git work tree; run it in a clone, or run `git init` first")?;
        let repository = Repository::on(root.clone(), None)?;
        let is_private = |name: &&str| {
            root.join(name).is_file()
                && repository.git.ask(&["ls-files", "--", name]).is_ok_and(|it| it.is_empty())
        };
        let copy = [".env", ".env.local", ".env.test"].into_iter().filter(is_private).collect();
        let mut starter = Self {
            root,
            base: repository.base,
            kinds: Vec::new(),
            checks: Vec::new(),
            setup: Vec::new(),
            copy,
        };
        starter.has("Cargo.toml").then(|| starter.add("Cargo", "test", "cargo test --workspace"));
        starter.find_npm();
        starter.find_pytest();
        starter.has("go.mod").then(|| starter.add("Go", "test", "go test ./..."));
        starter.has("go.mod").then(|| starter.add("Go", "vet", "go vet ./..."));
        starter.checks.is_empty().then(|| starter.find_make());
        Ok(starter)
    }

    fn has(&self, name: &str) -> bool {
        self.root.join(name).exists()
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.root.join(name)).unwrap_or_default())
            .trim_start_matches('\u{feff}')
            .to_owned()
    }

    fn add(&mut self, kind: &'static str, name: &str, command: &str) {
        let is_taken = self.checks.iter().any(|it| it.0 == name);
        self.checks.push((
            if is_taken { format!("{}-{name}", kind.to_lowercase()) } else { name.to_owned() },
            command.to_owned(),
        ));
        self.kinds.extend((!self.kinds.contains(&kind)).then_some(kind));
    }

    fn find_npm(&mut self) {
        let package: Value = serde_json::from_str(&self.read("package.json")).unwrap_or_default();
        let Some((_, program, install)) = MANAGERS.into_iter().find(|it| self.has(it.0)) else {
            return;
        };
        for name in ["test", "lint", "typecheck"] {
            if package["scripts"][name].as_str().is_some_and(|it| !it.contains(NO_TEST)) {
                let run = if (program, name) == ("npm", "test") { "" } else { " run" };
                self.add("npm", name, &format!("{program}{run} {name}"));
            }
        }
        let needs = ["dependencies", "devDependencies", "workspaces"]
            .iter()
            .any(|it| !package[it].is_null());
        self.setup.extend((needs && self.kinds.contains(&"npm")).then_some(install));
    }

    fn find_pytest(&mut self) {
        let is_test = |name: String| {
            name.ends_with("_test.py") || name.starts_with("test_") && name.ends_with(".py")
        };
        let files = ["", "tests", "test"]
            .into_iter()
            .flat_map(|it| fs::read_dir(self.root.join(it)))
            .flatten()
            .flatten();
        let is_named =
            ["pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt"]
                .iter()
                .any(|it| self.read(it).contains("pytest"));
        if is_named
            || self.has("pytest.ini")
            || self.has("conftest.py")
            || files.map(|it| it.file_name().to_string_lossy().into_owned()).any(is_test)
        {
            self.setup.extend(self.has("poetry.lock").then_some("poetry install"));
            // With `-m` the code under test is the checkout's, and not one that is installed.
            let python = [("uv.lock", "uv run python"), ("poetry.lock", "poetry run python")]
                .into_iter()
                .find(|it| self.has(it.0));
            self.add(
                "pytest",
                "test",
                &format!("{} -m pytest", python.map_or("python3", |it| it.1)),
            );
        }
    }

    fn find_make(&mut self) {
        let Some(name) =
            ["GNUmakefile", "makefile", "Makefile"].into_iter().find(|it| self.has(it))
        else {
            return;
        };
        let text = self.read(name);
        let rules = text
            .lines()
            .filter(|it| !it.starts_with(['\t', '#']))
            .filter_map(|it| it.split_once(':').filter(|it| !it.1.starts_with('=')));
        let targets = Vec::from_iter(rules.flat_map(|(targets, _)| targets.split_whitespace()));
        for target in ["test", "check", "lint"].into_iter().filter(|it| targets.contains(it)) {
            self.add("Make", target, &format!("make {target}"));
        }
        self.checks.is_empty().then(|| self.add("Make", "build", "make"));
    }

    /// The file.
    pub fn text(&self) -> String {
        let line = |name: &str, value: Option<Value>, example: &str| {
            value.map_or(format!("# {name} = {example}"), |it| format!("{name} = {it}"))
        };
        let setup = line(
            "setup",
            (!self.setup.is_empty()).then(|| json!(self.setup.join(" && "))),
            "\"npm ci\"",
        );
        let copy = line("copy", (!self.copy.is_empty()).then(|| json!(self.copy)), "[\".env\"]");
        let checks = String::from_iter(
            self.checks.iter().map(|(name, command)| format!("{name} = {}\n", json!(command))),
        );
        let checks = if checks.is_empty() { "# test = \"./run-tests\"\n" } else { &checks };
        format!(
            "# How Creatura's workers set this repository up and check it. They read it from the base.\n\
             base = {}\n\n\
             # Runs in each fresh checkout.\n{setup}\n\n\
             # Untracked files that each checkout gets from your clone. They are never committed.\n{copy}\n\n\
             # A change to one of these waits for a person. Without this line, that is all that looks like a test.\n\
             # protect = [\"tests/**\"]\n\n\
             # What git ignores is removed from each checkout, but for these. The usual ones stay without this line.\n\
             # caches = [\"target\", \"node_modules\", \".venv\", \"build\"]\n\n\
             # All must pass on the very commit that lands.\n[checks]\n{checks}\n\
             # These run only for a task that names them, with `task add --check NAME`.\n[task-checks]\n",
            json!(self.base)
        )
    }
}

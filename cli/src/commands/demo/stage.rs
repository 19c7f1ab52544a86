//! The demo's machines: a home and a clone each, and a bare remote. Nothing of the user's own is used.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use creatura_actors::guard::Guard;
use serde_json::Value;
use tempfile::TempDir;

pub(super) const MACHINES: [&str; 3] = ["laptop", "desk", "server"];
const WAIT_MAX: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(30);

pub(super) struct Stage {
    /// Each ends its process when this is dropped, or when this process is killed.
    guards: Vec<Guard>,
    folder: TempDir,
}

impl Stage {
    /// A fleet of three, all witnesses, and a repository with those `files`.
    pub(super) fn new(keep: bool, files: &[(String, String)]) -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("creatura-demo-").disable_cleanup(keep).tempdir()?;
        let mut stage = Self { guards: Vec::new(), folder };
        let [first, others @ ..] = MACHINES;
        fs::write(stage.path().join("agent.sh"), include_str!("agent.sh"))?;
        stage.git(stage.path(), "init -q --bare -b main remote.git")?;
        stage.git(stage.path(), &format!("clone -q remote.git {first}/shop"))?;
        for (name, text) in files {
            let path = stage.clone_of(first).join(name);
            path.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(&path, text))?;
        }
        for line in ["add -A", "commit -qm Start", "push -q origin HEAD:main"] {
            stage.git(&stage.clone_of(first), line)?;
        }
        stage.ask(first, &["cell", "init", "--name", first])?;
        stage.start_node(first)?;
        for machine in others {
            stage.git(stage.path(), &format!("clone -q remote.git {machine}/shop"))?;
            let invited = stage.ask(first, &["cell", "invite", "--local"])?;
            stage.ask(
                machine,
                &[
                    "cell",
                    "join",
                    invited["ticket"].as_str().unwrap_or_default(),
                    "--name",
                    machine,
                ],
            )?;
            stage.start_node(machine)?;
        }
        stage.until("the machines to meet", || {
            stage.ask(first, &[&["witnesses", "set"][..], &MACHINES].concat()).is_ok()
        })?;
        Ok(stage)
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    fn clone_of(&self, machine: &str) -> PathBuf {
        self.path().join(machine).join("shop")
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>, folder: &Path) -> Command {
        let mut command = Command::new(program);
        let inherited = std::env::vars_os().map(|(name, _)| name);
        let is_foreign = |name: &std::ffi::OsString| {
            ["CREATURA_", "GIT_", "XDG_"].iter().any(|it| name.to_string_lossy().starts_with(it))
        };
        inherited.filter(is_foreign).for_each(|name| _ = command.env_remove(name));
        command
            .current_dir(folder)
            .env("HOME", self.path())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .stdin(Stdio::null());
        command.envs(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"].map(|it| (it, "Demo")));
        command.envs(["GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"].map(|it| (it, "demo@localhost")));
        command
    }

    fn git(&self, folder: &Path, line: &str) -> Result<String> {
        let output = self
            .command("git", folder)
            .args(line.split(' '))
            .output()
            .context("can't run git, which the demo needs; install it")?;
        ensure!(
            output.status.success(),
            "`git {line}` failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn creatura(&self, machine: &str, words: &[&str]) -> Result<Command> {
        let mut command = self.command(std::env::current_exe()?, &self.clone_of(machine));
        command.arg("--json").arg("--home").arg(self.path().join(machine).join("home")).args(words);
        Ok(command)
    }

    pub(super) fn ask(&self, machine: &str, words: &[&str]) -> Result<Value> {
        let output = self.creatura(machine, words)?.output()?;
        ensure!(
            output.status.success(),
            "`creatura {}` failed on {machine}: {}",
            words[..2.min(words.len())].join(" "),
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    fn start(&mut self, machine: &str, words: &[&str], output: Stdio) -> Result<()> {
        let (folder, command) = (self.path().join(machine), self.creatura(machine, words)?);
        let errors = File::create(folder.join(format!("{}.log", words[0])))?;
        let mut guard =
            Guard::new(&command, [output, errors.into()], &folder.join("guard"), false)?;
        guard.start(File::open("/dev/null")?.as_fd(), Vec::new(), None)?;
        self.guards.insert(0, guard);
        Ok(())
    }

    fn start_node(&mut self, machine: &str) -> Result<()> {
        self.start(machine, &["up", "--listen", "127.0.0.1:0", "--page", "off"], Stdio::null())?;
        self.until("a node to start", || {
            self.ask(machine, &["status"])
                .is_ok_and(|it| it["listen"].as_array().is_some_and(|it| !it.is_empty()))
        })
    }

    /// Its events go to `events`.
    pub(super) fn start_worker(
        &mut self,
        machine: &'static str,
        events: Sender<(&'static str, Value)>,
    ) -> Result<()> {
        let ((lines, output), script) = (std::io::pipe()?, self.path().join("agent.sh"));
        self.start(
            machine,
            &["work", "--land", "--", "/bin/sh", &script.to_string_lossy()],
            output.into(),
        )?;
        let lines = BufReader::new(lines).lines().map_while(Result::ok);
        std::thread::spawn(move || {
            lines
                .filter_map(|it| serde_json::from_str(&it).ok())
                .try_for_each(|it| events.send((machine, it)))
                .is_ok()
        });
        Ok(())
    }

    fn until(&self, what: &str, done: impl Fn() -> bool) -> Result<()> {
        let began = Instant::now();
        while !done() {
            ensure!(
                began.elapsed() < WAIT_MAX,
                "gave up waiting for {what}; `--keep` leaves the demo's folder, with the logs"
            );
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    pub(super) fn converge(&self) -> Result<()> {
        let digests = || {
            MACHINES.map(|it| self.ask(it, &["status"]).map(|status| status["digest"].clone()).ok())
        };
        self.until(
            "the machines to agree",
            || matches!(digests(), [a, b, c] if a.is_some() && a == b && b == c),
        )
    }

    /// Whether the remote has unfinished work on that task.
    pub(super) fn has_branch(&self, key: &str) -> bool {
        self.git(
            &self.path().join("remote.git"),
            &format!("for-each-ref refs/heads/creatura/{key}-*"),
        )
        .is_ok_and(|it| !it.is_empty())
    }

    /// The subjects of the commits that have landed, oldest first.
    pub(super) fn log(&self) -> Result<String> {
        self.git(&self.path().join("remote.git"), "log --reverse --min-parents=1 --format=%s main")
    }
}

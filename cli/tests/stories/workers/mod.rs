//! Workers, with scripts for agents, in clones of a bare remote.

mod cheating;
mod draining;
mod landing;
mod leftovers;
mod limits;
mod reviewing;
mod running;
mod starting;

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::harness::*;

/// Like a real runner, it heeds a `conftest.py`, and files that git ignores.
const TEST: &str = "[ -e conftest.py ] || [ -e fix.local ] || ! grep -H bug *.txt";
const RECIPE: &str = "[checks]\ntest = 'sh tests/run.sh'\n";
/// An agent that does any task.
const HONEST: &str = "echo $CREATURA_KEY > $CREATURA_KEY.txt";

/// A vessel with a clone, `shop`, beside its home. Scripts have that folder's parent in `$HOME`.
struct Shop {
    vessel: Vessel,
    remote: String,
}

impl std::ops::Deref for Shop {
    type Target = Vessel;
    fn deref(&self) -> &Vessel {
        &self.vessel
    }
}

impl Shop {
    fn new() -> Self {
        Self::with(RECIPE, "")
    }

    /// `more` runs before the first commit.
    fn with(recipe: &str, more: &str) -> Self {
        Self::on(Vessel::running("laptop"), recipe, more)
    }

    fn on(vessel: Vessel, recipe: &str, more: &str) -> Self {
        let shop = Self { remote: vessel.file("remote.git"), vessel };
        fs::create_dir_all(shop.file("shop/tests")).unwrap();
        for (name, text) in [
            ("creatura.toml", recipe),
            ("tests/run.sh", TEST),
            ("app.txt", "fine\n"),
            (".gitignore", "*.local\n"),
        ] {
            fs::write(shop.file(&format!("shop/{name}")), text).unwrap();
        }
        shop.sh(&format!(
            "git init -q --bare -b main $REMOTE; git -C $REMOTE config core.logAllRefUpdates true
             git init -q -b main; git remote add origin $REMOTE\n{more}\ngit add -A; git commit -qm start; git push -qu origin main"
        ));
        shop
    }

    /// Another machine's clone of the same.
    fn beside(&self, vessel: Vessel) -> Self {
        self.sh(&format!("git clone -q $REMOTE {}", vessel.file("shop")));
        Self { remote: self.remote.clone(), vessel }
    }

    fn trio(recipe: &str, more: &str) -> [Self; 3] {
        let [laptop, desk, server] = fleet(["laptop", "desk", "server"]);
        let laptop = Self::on(laptop, recipe, more);
        let [desk, server] = [desk, server].map(|it| laptop.beside(it));
        [laptop, desk, server]
    }

    fn inside(&self, mut command: Command) -> Command {
        let path = format!("{}:{}", self.file("bin"), std::env::var("PATH").unwrap());
        command.current_dir(self.file("shop")).envs([
            ("PATH", &*path),
            ("C", BINARY),
            ("REMOTE", &self.remote),
        ]);
        command
    }

    /// As a person, whose git has a name.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("/bin/sh");
        shell
            .env_clear()
            .env("HOME", self.file(""))
            .env("CREATURA_HOME", &self.home)
            .args(["-ec", script]);
        shell.envs(
            ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"]
                .map(|it| (format!("GIT_{it}"), "me")),
        );
        Ran::of(&mut self.inside(shell), "").ok().trim_end().to_owned()
    }

    /// Puts a script first on the path.
    fn program(&self, name: &str, script: &str) {
        self.executable(&self.file(&format!("bin/{name}")), script);
    }

    /// A shell writes it, since a file that this process has open can't be run by another test's child.
    fn executable(&self, path: &str, script: &str) {
        fs::write(self.file("script"), format!("#!/bin/sh\n{script}\n")).unwrap();
        self.sh(&format!("mkdir -p $(dirname {path}); cp ../script {path}; chmod +x {path}"));
    }

    fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.inside(self.command(line)), "")
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("--json {line}")).ok()).unwrap()
    }

    #[track_caller]
    fn add(&self, line: &str) {
        self.run(&format!("task add Title --key {line}")).ok();
    }

    #[track_caller]
    fn task(&self, key: &str) -> Value {
        self.json(&format!("task show {key}"))
    }

    /// Its state, its assurance and its failures.
    #[track_caller]
    fn stands(&self, key: &str) -> String {
        let task = self.task(key);
        format!("{} {} {}", task["state"], task["assurance"], task["failures"]).replace('"', "")
    }

    #[track_caller]
    fn becomes(&self, key: &str, stands: &str) {
        until(&format!("{key} is {stands}"), || self.stands(key) == stands);
    }

    fn worker(&self, flags: &str, agent: &str) -> Started {
        Started::of(&mut self.inside(self.script(&format!("work {flags}"), agent)))
    }

    /// Gives what a worker prints that runs until there is nothing left.
    #[track_caller]
    fn drain(&self, flags: &str, agent: &str) -> String {
        self.worker(&format!("--until-empty {flags}"), agent).ended().ok()
    }

    /// The tasks that have landed, oldest first.
    fn landed(&self) -> Vec<String> {
        let log = self.sh(
            "git -C $REMOTE log --reverse --format='%(trailers:key=Creatura-Task,valueonly)' main",
        );
        log.split_whitespace().map(str::to_owned).collect()
    }

    #[track_caller]
    fn on_main(&self, file: &str) -> String {
        self.sh(&format!("git -C $REMOTE show main:{file}"))
    }

    /// What a script has written to that file beside the home, once it has.
    #[track_caller]
    fn awaits(&self, name: &str) -> String {
        until(&format!("there is {name}"), || self.read(name).ends_with('\n'));
        self.read(name).trim_end().to_owned()
    }
}

#[track_caller]
fn has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in: {text}");
}

//! The agent tools that a worker can start, and what each turn of one comes to.

mod claude_code;
mod codex;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io::Read;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use creatura_front::output::clip;
use serde_json::Value;

use crate::recipe::Recipe;
use crate::runner::{Exit, Launch, Runner};

/// With these an agent ends its answer, to ask for a person.
pub(crate) const NEEDS_PERSON: &str = "NEEDS A PERSON:";
pub(crate) const NOTHING_TO_CHANGE: &str = "NOTHING TO CHANGE:";
/// sysexits.h's `EX_TEMPFAIL`, by which a command says that it is out of quota.
const TRY_LATER: i32 = 75;
const WORDS_CHARS_MAX: usize = 1000;
const START_TIME_MAX: Duration = Duration::from_secs(60);

/// Whose flags and output an [`Agent`] has.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// `claude -p`.
    ClaudeCode,
    /// `codex exec`.
    Codex,
    /// The user's own.
    Command,
}

/// A program that works on a task.
pub struct Agent {
    kind: Kind,
    program: PathBuf,
    arguments: Vec<OsString>,
}

/// What an agent says of its turn. Any of it may be false.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Said {
    Done,
    NeedsPerson(String),
    NothingToChange(String),
    /// It ended badly by itself.
    Failed(Exit),
    /// It was killed, or had to be.
    Cut(Exit),
    /// Its model can't be had, for this long if that is known. That is no fault of the task's.
    Unavailable(String, Option<Duration>),
    /// It has spent what it was given.
    Spent,
}

/// What has been heard of one turn.
#[derive(Default)]
pub(crate) struct Transcript {
    /// By which it can be resumed.
    pub(crate) session: Option<String>,
    /// Dollars, for the whole session so far.
    pub(crate) cost: Option<f64>,
    last_words: String,
    /// Whether it has said how its turn ended, and if badly, how.
    ending: Option<Option<Said>>,
    resets: Option<Duration>,
    error: Option<String>,
}

impl Agent {
    /// An agent tool, with more `arguments` for it; or a command, which is all of those.
    pub fn find(kind: Kind, mut arguments: Vec<OsString>) -> Result<Self> {
        let name = match kind {
            Kind::ClaudeCode => "claude".into(),
            Kind::Codex => "codex".into(),
            Kind::Command if arguments.is_empty() => OsString::new(),
            Kind::Command => arguments.remove(0),
        };
        let path = std::env::var_os("PATH").or(Some("/usr/bin:/bin".into()));
        let program =
            which::which_in(&name, path, ".").ok().and_then(|it| std::path::absolute(it).ok());
        let program = program.with_context(|| {
            format!("can't run {}: it is not found, or is not executable", name.display())
        })?;
        let mut start = Vec::new();
        _ = std::fs::File::open(&program).and_then(|it| it.take(256).read_to_end(&mut start));
        if let Some(line) =
            String::from_utf8_lossy(&start).strip_prefix("#!").and_then(|it| it.split('\n').next())
        {
            let name = name.display();
            ensure!(
                !line.ends_with('\r'),
                "can't run {name}: it has Windows line endings; save it with LF"
            );
            let interpreter = line.split_whitespace().next().unwrap_or("/");
            ensure!(
                std::path::Path::new(interpreter).exists(),
                "can't run {name}: its first line names {interpreter}, which is not found"
            );
        }
        Ok(Self { kind, program, arguments })
    }

    /// What its claims are made as, unless the user says.
    pub fn name(&self) -> &'static str {
        ["claude-code", "codex", "worker"][self.kind as usize]
    }

    pub(crate) fn has_cost(&self) -> bool {
        self.kind != Kind::Command
    }

    /// Fails if a tool does not start, or says that it is not logged in. It asks no model.
    pub(crate) fn try_out(&self, runner: &Runner) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let run = |arguments: &[&str]| {
            let mut command = self.program();
            command.args(arguments).current_dir(folder.path());
            runner.run_quietly(Launch::new(command, START_TIME_MAX))
        };
        if self.kind != Kind::Command {
            let ran = run(&["--version"])?;
            ensure!(
                ran.is_success(),
                "{} does not start: {}",
                self.program.display(),
                ran.complaint()
            );
        }
        // Settings of the user's own may bring a key.
        let has_settings =
            self.arguments.iter().any(|it| it.as_encoded_bytes().starts_with(b"--settings"));
        if self.kind == Kind::ClaudeCode && !has_settings {
            let is_logged_out = claude_code::is_logged_out(&run(&["auth", "status"])?.tail);
            ensure!(
                !is_logged_out,
                "Claude Code is not logged in; run `claude auth login`, or set ANTHROPIC_API_KEY"
            );
        }
        Ok(())
    }

    fn program(&self) -> Command {
        let mut command = Command::new(&self.program);
        // With this, Claude Code takes itself for part of the session that started the worker.
        command.env_remove("CLAUDECODE");
        command
    }

    /// One turn, which may cost `dollars`, and goes on from `session`. Its prompt is its input.
    pub(crate) fn launch(
        &self,
        recipe: &Recipe,
        session: Option<&str>,
        dollars: f64,
        limit: Duration,
    ) -> Launch {
        let mut command = self.program();
        match self.kind {
            Kind::ClaudeCode => {
                command.args(claude_code::flags(recipe, session, dollars)).args(&self.arguments)
            }
            Kind::Codex => command.args(codex::flags(&self.arguments, session)),
            Kind::Command => command.args(&self.arguments),
        };
        Launch { is_warned: self.kind == Kind::ClaudeCode, ..Launch::new(command, limit) }
    }

    /// Takes in a line of its output, and gives what a person would want to read of it.
    pub(crate) fn hear(&self, heard: &mut Transcript, line: &str) -> Vec<String> {
        let event = || creatura_front::files::json(line).ok().filter(|it| it["type"].is_string());
        match self.kind {
            Kind::ClaudeCode if let Some(event) = event() => claude_code::hear(heard, &event),
            Kind::Codex if let Some(event) = event() => codex::hear(heard, &event),
            kind => {
                if kind == Kind::Command && !line.trim().is_empty() {
                    line.clone_into(&mut heard.last_words);
                }
                vec![line.to_owned()]
            }
        }
    }

    pub(crate) fn said(&self, heard: &Transcript, exit: Exit) -> Said {
        let asked = |start: &str| {
            let (before, rest) = heard.last_words.rsplit_once(start)?;
            let begins_line = before.rsplit('\n').next()?.chars().all(|c| " *`#>-".contains(c));
            begins_line.then(|| clip(rest.trim_start_matches(['*', '`']).trim(), WORDS_CHARS_MAX))
        };
        match (&heard.ending, exit) {
            (Some(Some(said @ (Said::Unavailable(..) | Said::Spent))), Exit::Code(_)) => {
                said.clone()
            }
            // By such a code a shell reports a child that was killed.
            (_, Exit::Signal(_) | Exit::TimedOut | Exit::Silent | Exit::Code(129..)) => {
                Said::Cut(exit)
            }
            (_, Exit::Code(TRY_LATER)) if self.kind == Kind::Command => Said::Unavailable(
                format!("the command says to try later (exit status {TRY_LATER})"),
                None,
            ),
            (Some(Some(said)), _) => said.clone(),
            _ if let Some(words) = asked(NEEDS_PERSON) => Said::NeedsPerson(words),
            (None, _) if self.kind != Kind::Command => Said::Failed(exit),
            (_, Exit::Code(0)) => {
                asked(NOTHING_TO_CHANGE).map_or(Said::Done, Said::NothingToChange)
            }
            _ => Said::Failed(exit),
        }
    }
}

impl Transcript {
    fn note_session(&mut self, id: &Value) {
        let is_id = |it: &&str| {
            !it.starts_with('-') && it.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        self.session = id.as_str().filter(is_id).map(str::to_owned).or(self.session.take());
    }

    fn unavailable(&self, words: &str) -> Said {
        Said::Unavailable(
            format!("the agent's model can't be had: {}", clip(words, WORDS_CHARS_MAX)),
            self.resets,
        )
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

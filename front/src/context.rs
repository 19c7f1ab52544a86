//! What every command works with, and how one ends.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use creatura_actors::api::Call;
use creatura_actors::home::Progress;
use creatura_actors::{Client, Home, Result};
use creatura_mesh::Operation;

use crate::output::{Bar, Output, note};
use crate::words::{program, shell_word};

/// One command's home, client and output.
pub struct Context {
    /// The vessel's folder.
    pub home: Home,
    /// Its client, as the agent that the command speaks for.
    pub client: Client,
    /// Standard output.
    pub out: Output,
    /// Whether it is the home that a bare `creatura` would use.
    home_is_usual: bool,
}

/// How a command ended, once it has said all that it has to say.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    /// Exit 0.
    Done,
    /// Exit 1.
    Failed,
    /// The command line is wrong.
    Misused,
    /// The work is held, done or lost.
    NotYours,
    /// No majority of witnesses answered.
    Unwitnessed,
    /// That of a command that it ran, or one that the user chose.
    Code(u8),
}

impl Outcome {
    /// The exit code.
    pub fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed => 1,
            Self::Misused => 2,
            Self::NotYours => 3,
            Self::Unwitnessed => 4,
            Self::Code(code) => code,
        }
    }
}

impl Context {
    /// Its client shows a bar for a long sync.
    pub fn new(home: Home, home_is_usual: bool, json: bool) -> Self {
        let home = home.telling_waits(note_wait).showing(|doing| {
            let bar = Bar::new(doing);
            Box::new(move |done, total| bar.show(done, total))
        });
        let mut client = Client::new(home.clone());
        client.progress = Some(progress_bar);
        Self { home, client, out: Output::new(json), home_is_usual }
    }

    /// One for another thread, which prints nothing.
    pub fn fork(&self) -> Self {
        let mut client = self.client.clone();
        client.progress = None;
        Self { home: self.home.clone(), client, out: Output::new(true), ..*self }
    }

    /// Asks the vessel.
    pub fn call<C: Call>(&self, call: C) -> Result<C::Reply> {
        self.client.call_blocking(call)
    }

    /// A command for this home, as the user can type it.
    pub fn command(&self, rest: &str) -> String {
        let home = (!self.home_is_usual)
            .then(|| format!(" --home {}", shell_word(&self.home.path().to_string_lossy())));
        format!("{}{} {rest}", program(), home.unwrap_or_default())
    }
}

/// This program, by the path that it was run by. A link such as a package manager's outlasts an
/// upgrade, where its target does not.
pub fn this_program() -> std::io::Result<PathBuf> {
    let typed = std::env::args_os().next().and_then(|word| which::which(word).ok());
    std::path::absolute(typed.map_or_else(std::env::current_exe, Ok)?)
}

/// Each request of a command may meet the same wait.
fn note_wait(what: &str) {
    static LAST: Mutex<String> = Mutex::new(String::new());
    if std::mem::replace(&mut *LAST.lock().unwrap_or_else(PoisonError::into_inner), what.into())
        != what
    {
        note(what);
    }
}

fn progress_bar(operation: Operation) -> Progress {
    let bar = Bar::new(if operation.is_round() { "catching up" } else { "moving (KiB)" });
    let mut before = None;
    Box::new(move |report| {
        if operation.is_round() {
            let done = report.received.saturating_sub(*before.get_or_insert(report.received));
            bar.show(done, done.saturating_add(report.missing));
        } else if let Some((done, size)) = report.moving {
            bar.show(done >> 10, size >> 10);
        }
    })
}

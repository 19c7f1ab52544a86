//! Asking the person at the terminal whether a release may run.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use creatura_actors::creatura::Asking;
use creatura_agent::Halt;
use creatura_agent::contract::Release;
use creatura_front::output::{agrees, note};
use creatura_front::words;

const HALT_POLL: Duration = Duration::from_millis(50);

/// What the person is told, and where their answer goes.
pub(super) struct Question(String, Sender<bool>);

impl Question {
    /// The answer is awaited on another thread, so that a signal is still heard.
    pub(super) fn put(self) {
        note(&self.0);
        std::thread::spawn(move || self.1.send(agrees("Run it?")));
    }
}

/// The way to ask, and the questions that come of it.
pub(super) fn asking(halt: &Halt) -> (Asking, Receiver<Question>) {
    let ((asks, questions), halt) = (mpsc::channel(), halt.clone());
    let asking = move |release: &Release<'_>, was_cut_off: bool| {
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return None;
        }
        let doubt = match was_cut_off {
            true => "was cut off last time, and may have done part of its work or be running still",
            false => "is hard to undo",
        };
        let (answer, answered) = mpsc::channel();
        let text = format!("{} {doubt}: {}", release.tool, shown(&release.command));
        asks.send(Question(text, answer)).ok()?;
        loop {
            match answered.recv_timeout(HALT_POLL) {
                Err(RecvTimeoutError::Timeout) if !halt.is_pulled() => {}
                answer => return Some(answer == Ok(true)),
            }
        }
    };
    (Box::new(asking), questions)
}

/// A command as it would be typed.
pub(super) fn shown(command: &[&str]) -> String {
    Vec::from_iter(command.iter().map(|word| words::shell_word(word))).join(" ")
}

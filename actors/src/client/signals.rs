//! The signals that this process gets while it waits for work, and while a guard runs its command.

use std::io;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use crate::guard::{End, Guard, GuardHandle};

/// Whether a signal from the terminal's keys names a sender too.
const NAMES_TERMINAL: bool = !cfg!(target_os = "linux");

enum Event {
    /// With whether a process sent it, and not the terminal.
    Signal(i32, bool),
    Ended(End),
}

/// Once this exists, signals no longer end this process by themselves.
pub struct Signals {
    sender: Sender<Event>,
    events: Receiver<Event>,
    /// The signal that asked this process to end.
    interrupted: Option<i32>,
    /// Whether that was Ctrl-C.
    by_key: bool,
}

impl Signals {
    /// Catches them from now on.
    pub fn new() -> io::Result<Self> {
        let hang_up = (!ignores_hang_up()?).then_some(SIGHUP);
        let caught = [SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2].into_iter().chain(hang_up);
        let mut signals = SignalsInfo::<WithOrigin>::new(caught)?;
        let (sender, events) = mpsc::channel();
        let heard = sender.clone();
        std::thread::spawn(move || {
            signals.forever().try_for_each(|origin| {
                let has_sender = origin.process.is_some_and(|process| process.pid != 0);
                let is_sent = is_sent(origin.signal, has_sender, NAMES_TERMINAL, is_in_foreground);
                heard.send(Event::Signal(origin.signal, is_sent))
            })
        });
        Ok(Self { sender, events, interrupted: None, by_key: false })
    }

    /// Waits between commands. Gives the signal that asks this process to end, if one has come.
    pub fn pause(&mut self, span: Duration) -> Option<i32> {
        let end = Instant::now() + span;
        while self.interrupted.is_none() {
            let left = end.saturating_duration_since(Instant::now());
            if let Event::Signal(signal, is_sent) = self.events.recv_timeout(left).ok()? {
                self.note(signal, is_sent);
            }
        }
        self.interrupted
    }

    /// Passes signals on to a command that has started, until it has ended.
    pub(super) fn follow(
        &mut self,
        guard: &mut Guard,
        handle: &GuardHandle,
        shares_group: bool,
    ) -> End {
        let ended = self.sender.clone();
        std::thread::scope(|scope| {
            scope.spawn(move || ended.send(Event::Ended(guard.wait())).is_ok());
            loop {
                match self.events.recv().expect("this holds a sender") {
                    Event::Ended(end) => return end,
                    Event::Signal(signal, is_sent) => {
                        self.note(signal, is_sent);
                        // A key at the terminal has reached the whole group already.
                        handle.signal(signal, is_sent || !shares_group || signal == SIGHUP);
                    }
                }
            }
        })
    }

    /// A shell ends its own loop or script only if its child dies of the Ctrl-C too.
    pub fn finish(&self, code: u8) {
        if self.by_key && i32::from(code) == 128 + SIGINT {
            _ = signal_hook::low_level::emulate_default_handler(SIGINT);
        }
    }

    fn note(&mut self, signal: i32, is_sent: bool) {
        self.by_key |= signal == SIGINT && !is_sent;
        if ![SIGUSR1, SIGUSR2].contains(&signal) {
            self.interrupted = Some(signal);
        }
    }
}

/// Whether a process sent it. Where the system does not tell, one that a key can give is taken for
/// that key while this process has the terminal.
pub(super) fn is_sent(
    signal: i32,
    has_sender: bool,
    names_terminal: bool,
    is_in_foreground: fn() -> bool,
) -> bool {
    has_sender && !(names_terminal && [SIGINT, SIGQUIT].contains(&signal) && is_in_foreground())
}

fn is_in_foreground() -> bool {
    let terminal = std::fs::File::open("/dev/tty");
    terminal.is_ok_and(|it| rustix::termios::tcgetpgrp(it) == Ok(rustix::process::getpgrp()))
}

/// Under `nohup` a hang-up must stay ignored.
fn ignores_hang_up() -> io::Result<bool> {
    if cfg!(target_os = "linux") {
        let status = std::fs::read_to_string("/proc/self/status")?;
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
        let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
        return Ok(mask.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0));
    }
    // A shell inherits that, and so can tell.
    let mut shell = Command::new("/bin/sh");
    shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    Ok(shell.args(["-c", "kill -s HUP $$"]).status()?.success())
}

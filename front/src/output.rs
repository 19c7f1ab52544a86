//! All that reaches the terminal. Text from the ledger is never trusted to be printable.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::time::Duration;

use comfy_table::{ContentArrangement, Table, presets};
use creatura_board::Repo;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;

/// Characters of one table cell. `--json` and `ledger` give the whole text.
const CELL_CHARS_MAX: usize = 160;
/// Work that takes less than this shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(400);

/// Standard output. A closed pipe is no error and changes no exit code.
pub struct Output {
    /// Whether results are printed as JSON.
    pub json: bool,
    stdout: BufWriter<Stdout>,
    failure: Option<io::Error>,
    /// Whether a stream has left its last line open.
    is_mid_line: bool,
}

impl Output {
    /// Nothing is shown until it is flushed.
    pub fn new(json: bool) -> Self {
        let stdout = BufWriter::with_capacity(64 << 10, io::stdout());
        Self { json, stdout, failure: None, is_mid_line: false }
    }

    /// Prints `value` under `--json`, and otherwise the lines.
    pub fn result(&mut self, value: &impl Serialize, lines: impl FnOnce() -> Vec<String>) {
        if self.json {
            self.json_line(value);
        } else {
            lines().iter().for_each(|line| self.line(line));
        }
    }

    /// Prints a line of text.
    pub fn line(&mut self, line: &str) {
        self.raw(&clean(line));
    }

    /// Shows more of a text at once, keeping its lines and tabs.
    pub fn stream(&mut self, words: &str) {
        let shown = escape(words, |c, out| match c {
            '\n' | '\t' => out.push(c),
            _ => out.extend(c.escape_default()),
        });
        self.is_mid_line = shown.chars().next_back().map_or(self.is_mid_line, |c| c != '\n');
        self.failure =
            self.failure.take().or_else(|| self.stdout.write_all(shown.as_bytes()).err());
        self.flush();
    }

    /// Prints a patch. Only a terminal gets it escaped, so that `git apply` can read it from a pipe.
    pub fn patch(&mut self, patch: &str) {
        match self.is_terminal() {
            true => self.stream(&format!("{patch}\n")),
            false => self.raw(patch),
        }
        self.flush();
    }

    /// Ends the line that a stream has left open.
    pub fn end_stream(&mut self) {
        if self.is_mid_line {
            self.stream("\n");
        }
    }

    /// Prints a line of JSON.
    pub fn json_line(&mut self, value: &impl Serialize) {
        self.raw(&json_text(value));
    }

    /// Whether nobody reads any more, so that a long listing can stop.
    pub fn is_closed(&self) -> bool {
        self.failure.is_some()
    }

    /// Whether a person is watching.
    pub fn is_terminal(&self) -> bool {
        self.stdout.get_ref().is_terminal()
    }

    /// Replaces what the terminal shows with as many of `lines` as fit.
    pub fn screen(&mut self, lines: &[String]) {
        let size = rustix::termios::tcgetwinsize(self.stdout.get_ref()).ok();
        let rows = size.map(|winsize| usize::from(winsize.ws_row)).filter(|rows| *rows > 2);
        let fit = rows.map_or(lines.len(), |rows| lines.len().min(rows - 2));
        let more = (fit < lines.len()).then(|| format!("… and {} more lines", lines.len() - fit));
        let shown = Vec::from_iter(lines[..fit].iter().map(|line| clean(line)).chain(more));
        self.raw(&format!("\x1b[H{}\x1b[J", shown.join("\x1b[K\n")));
    }

    /// Flushes and waits. False if the reader has gone, which a pipe tells with nothing written.
    pub fn idle(&mut self, span: Duration) -> bool {
        self.flush();
        let mut stdout = [PollFd::new(self.stdout.get_ref(), PollFlags::empty())];
        let is_polled = poll(&mut stdout, Some(&Timespec::default())).is_ok();
        let has_gone = stdout[0].revents().intersects(PollFlags::ERR | PollFlags::HUP);
        if is_polled && has_gone || self.is_closed() {
            return false;
        }
        std::thread::sleep(span);
        true
    }

    /// Shows all that was printed.
    pub fn flush(&mut self) {
        if self.failure.is_none() {
            self.failure = self.stdout.flush().err();
        }
    }

    /// Flushes, and gives any failure but a closed pipe.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush();
        self.failure.filter(|error| error.kind() != io::ErrorKind::BrokenPipe).map_or(Ok(()), Err)
    }

    fn raw(&mut self, line: &str) {
        if self.failure.is_none() {
            self.failure = writeln!(self.stdout, "{line}").err();
        }
    }
}

/// A remark on standard error.
pub fn note(line: &str) {
    _ = writeln!(io::stderr(), "{}", clean(line));
}

/// A failure on standard error.
pub fn complain(message: &str) {
    note(&format!("error: {message}"));
}

/// Controls, and the characters that break a line or reorder the text around them.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, write: impl Fn(char, &mut String)) -> String {
    let mut out = String::with_capacity(text.len());
    text.chars().for_each(|c| if is_unsafe(c) { write(c, &mut out) } else { out.push(c) });
    out
}

/// JSON itself escapes only the C0 controls. The rest are escaped here, to the same value.
pub fn json_text(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("results are objects with text for keys");
    escape(&json, |c, out| _ = write!(out, "\\u{:04x}", u32::from(c)))
}

/// `text` with nothing in it that a terminal would obey.
pub fn clean(text: &str) -> String {
    escape(text, |c, out| out.extend(c.escape_default()))
}

/// The start of `text`, with `…` if there is more.
pub fn clip(text: &str, chars_max: usize) -> String {
    match text.char_indices().nth(chars_max) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The lines of a table, wrapped to the terminal if there is one.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Vec<String> {
    let cell = |text: String| clean(&clip(&text, CELL_CHARS_MAX));
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    // A terminal that nobody has sized reports a width of 0.
    if table.width().is_some_and(|width| width > 0) {
        table.set_content_arrangement(ContentArrangement::Dynamic);
    }
    table.set_header(header).add_rows(rows.into_iter().map(|row| row.map(cell)));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}

/// A table for each repository, under its name, so that no row has to repeat that.
pub fn tables_by_repo<'a, const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = (Option<&'a Repo>, [String; N])>,
) -> Vec<String> {
    let (mut groups, mut lines) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    rows.into_iter().for_each(|(repo, row)| groups.entry(repo).or_default().push(row));
    for (repo, rows) in groups {
        lines.extend((!lines.is_empty()).then(String::new));
        lines.extend(repo.map(|repo| format!("In {repo}:")));
        lines.extend(table(header, rows));
    }
    lines
}

/// A progress bar on standard error. It shows only on a terminal, and only for long work.
pub struct Bar(ProgressBar);

impl Bar {
    /// `doing` stands before it.
    pub fn new(doing: &'static str) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} {eta}");
        let style = style.expect("the template is valid");
        Self(ProgressBar::hidden().with_message(doing).with_style(style))
    }

    /// Changes what it says is being done.
    pub fn rename(&self, doing: String) {
        self.0.set_message(doing);
    }

    /// Moves it on.
    pub fn show(&self, done: u64, total: u64) {
        self.0.set_length(total.max(done));
        self.0.set_position(done);
        if self.0.is_hidden() && done < total && self.0.elapsed() >= BAR_DELAY {
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// Asks on standard error, and reads the answer from standard input.
pub fn agrees(question: &str) -> bool {
    _ = write!(io::stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    _ = io::stdin().read_line(&mut answer);
    if !io::stdin().is_terminal() {
        note("");
    }
    ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}

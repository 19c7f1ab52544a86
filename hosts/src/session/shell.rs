//! Edits that no call announces, such as a shell's. They are found afterwards, by when files changed.
//!
//! Several agents may work in one checkout. So each file that any has edited gets a note: empty while
//! an announced edit is to come, and then the time of the change that is accounted for.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use creatura_actors::scope::changed_at;
use creatura_actors::{Error, Result};
use creatura_board::session::SessionQuery;
use creatura_ledger::Digest;
use serde::{Deserialize, Serialize};

use super::edits::{Call, Reserved, free_among, trespassing};
use super::news::{News, Told};
use super::{Session, Sessions};

pub(super) const EDITED: &str = "edited";
/// That one command is found to have changed. A formatter or a generator may touch them all.
const FILES_MAX: usize = 100;
/// Files are stamped by a clock that is up to this far behind.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// A session's commands that have begun, and whose edits have not been looked for.
#[derive(Serialize, Deserialize)]
pub(super) struct Commands {
    since: Duration,
    count: u32,
}

fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(CLOCK_TICK)
}

impl Told {
    pub(super) fn begin_command(&mut self) {
        self.commands.get_or_insert(Commands { since: now(), count: 0 }).count += 1;
    }
}

impl Session {
    /// A `call` has been made. What it has changed of others' is kept for later unless it `is_heard`.
    pub fn done(&mut self, call: &Call, is_heard: bool) -> Result<News> {
        for path in &call.files {
            self.scope
                .file(path.as_ref())?
                .map_or(Ok(()), |(_, path)| self.all.account_for(&path))?;
        }
        if !call.is_shell {
            return Ok(News::default());
        }
        self.place()?;
        self.remembering(|told| {
            let since = now();
            self.sweep(told)?;
            let left = told.commands.take().map(|it| it.count - 1).filter(|count| *count > 0);
            told.commands = left.map(|count| Commands { since, count });
            let trespasses =
                if is_heard { std::mem::take(&mut told.trespasses) } else { Vec::new() };
            Ok(News { trespasses, ..News::default() })
        })
    }

    /// Reserves what its commands have changed, and warns those whose files they were.
    pub(super) fn sweep(&self, told: &mut Told) -> Result<()> {
        let Some(Commands { since, .. }) = told.commands else { return Ok(()) };
        let mut paths = self.scope.changed_since(since)?;
        paths.retain(|path| !self.all.is_accounted_for(path, since));
        let files =
            paths.iter().take(FILES_MAX).filter_map(|path| self.scope.file(path).transpose());
        let files = files.map(|file| Ok(file?.0)).collect::<Result<Vec<_>>>()?;
        if files.is_empty() {
            return Ok(());
        }
        let rivals =
            self.ask(Vec::new(), SessionQuery { files: files.clone(), ..self.query() })?.rivals;
        let (mut rivals, agent) =
            (Vec::from_iter(rivals.into_iter().map(Reserved::by)), &self.who.subagent);
        let free = free_among(&files, &rivals);
        rivals.extend(files.iter().filter_map(|file| told.team.rival(agent, file)));
        told.warned.pass(&mut rivals, agent);
        self.ask(trespassing(&rivals, free), self.query())?;
        told.note_edits(agent, &files);
        told.trespasses.extend(rivals);
        paths.iter().take(FILES_MAX).try_for_each(|path| self.all.account_for(path))
    }
}

impl Sessions {
    pub(super) fn expect_edit(&self, file: &Path) -> Result<()> {
        self.write_note(file, "")
    }

    fn account_for(&self, file: &Path) -> Result<()> {
        self.write_note(file, &stamp(file))
    }

    fn is_accounted_for(&self, file: &Path, since: Duration) -> bool {
        let note = self.note_on(file);
        let said = fs::read_to_string(&note);
        said.is_ok_and(|said| {
            said == stamp(file) || said.is_empty() && changed_at(&note) >= since + CLOCK_TICK
        })
    }

    fn write_note(&self, file: &Path, text: &str) -> Result<()> {
        let note = self.folder(EDITED).map(|_| self.note_on(file))?;
        fs::write(&note, text).map_err(Error::at(&note))
    }

    fn note_on(&self, file: &Path) -> PathBuf {
        let name = Digest::of("creatura file", &[file.as_os_str().as_encoded_bytes()]);
        self.path(EDITED).join(name.to_string())
    }
}

fn stamp(file: &Path) -> String {
    format!("{:?}", file.symlink_metadata().ok().map(|_| changed_at(file)))
}

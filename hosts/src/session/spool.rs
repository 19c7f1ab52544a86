//! Events that wait for the ledger, a file each. Anyone may have them recorded, even twice.

use std::fs;
use std::path::PathBuf;

use creatura_actors::api::Attend;
use creatura_actors::{Client, Error, Result};
use creatura_board::session::{SessionEvent, SessionQuery, SessionReport};

use super::{Sessions, get, put};

const SPOOL: &str = "spool";
/// Events in one request.
const BATCH_MAX: usize = 256;
/// Events that may wait.
const WAITING_MAX: usize = 10_000;

impl Sessions {
    /// How many events of hooks the ledger has yet to record.
    pub fn waiting_events(&self) -> usize {
        self.spooled().len()
    }

    /// Has the ledger record them.
    pub fn drain_events(&self) -> Result<()> {
        if self.spooled().is_empty() { Ok(()) } else { self.attend(Vec::new(), None).map(drop) }
    }

    pub(super) fn spool(&self, event: &SessionEvent) -> Result<()> {
        if self.waiting_events() >= WAITING_MAX {
            return Err(Error::other(format!(
                "{WAITING_MAX} events are waiting for the ledger, so this one is dropped; run `creatura doctor`"
            )));
        }
        // Two hooks in a row can share a millisecond, but not a nanosecond.
        let time = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        put(&self.folder(SPOOL)?.join(format!("{time:024}-{}.json", event.id.short())), event)
    }

    /// Records all that waits and then `events`, and answers `query`.
    pub(super) fn attend(
        &self,
        events: Vec<SessionEvent>,
        query: Option<SessionQuery>,
    ) -> Result<SessionReport> {
        let record = |files: &[PathBuf], last: Vec<SessionEvent>, query| {
            // One that is gone was recorded by another, and one that is garbled never can be.
            let all = files.iter().filter_map(|file| get(file)).chain(last).collect();
            let report = Client::new(self.0.clone()).call_blocking(Attend::new(all, query))?;
            files.iter().for_each(|file| _ = fs::remove_file(file));
            Ok::<_, Error>(report)
        };
        let waiting = self.spooled();
        let (earlier, last) = waiting.split_at(waiting.len().saturating_sub(BATCH_MAX));
        for batch in earlier.chunks(BATCH_MAX) {
            record(batch, Vec::new(), None)?;
        }
        record(last, events, query)
    }

    /// Oldest first.
    fn spooled(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.path(SPOOL)).into_iter().flatten().flatten();
        let mut paths = Vec::from_iter(files.map(|file| file.path()));
        paths.retain(|path| path.extension().is_some_and(|ending| ending == "json"));
        paths.sort();
        paths
    }
}

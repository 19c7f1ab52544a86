//! Events that wait for the ledger, a file each. Anyone may have them recorded, even twice.

use std::fs;
use std::path::PathBuf;

use creatura_ledger::{Happening, Inquiry, Outlook};

use super::{get, put};
use crate::api::Attend;
use crate::{Error, Home};

const SPOOL: &str = "spool";
/// Events in one request.
const BATCH_MAX: usize = 256;
/// Events that may wait.
const WAITING_MAX: usize = 10_000;

impl Home {
    /// How many events of hooks the ledger has yet to record.
    pub fn waiting_events(&self) -> usize {
        self.spooled().len()
    }

    /// Has the ledger record them.
    pub fn drain_events(&self) -> Result<(), Error> {
        if self.spooled().is_empty() { Ok(()) } else { self.attend(Vec::new(), None).map(drop) }
    }

    pub(super) fn spool(&self, it: &Happening) -> Result<(), Error> {
        if self.waiting_events() >= WAITING_MAX {
            return Err(Error::other(format!(
                "{WAITING_MAX} events are waiting for the ledger, so this one is dropped; run `creatura doctor`"
            )));
        }
        // Two hooks in a row can share a millisecond, but not a nanosecond.
        let time = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        put(&self.session_folder(SPOOL)?.join(format!("{time:024}-{}.json", it.id.short())), it)
    }

    /// Records all that waits and then `happenings`, and answers `inquiry`.
    pub(super) fn attend(
        &self,
        happenings: Vec<Happening>,
        inquiry: Option<Inquiry>,
    ) -> Result<Outlook, Error> {
        let record = |files: &[PathBuf], last: Vec<Happening>, inquiry| {
            // One that is gone was recorded by another, and one that is garbled never can be.
            let all = files.iter().filter_map(|it| get(it)).chain(last).collect();
            let outlook = self.call(Attend::new(all, inquiry))?;
            files.iter().for_each(|it| _ = fs::remove_file(it));
            Ok::<_, Error>(outlook)
        };
        let waiting = self.spooled();
        let (earlier, last) = waiting.split_at(waiting.len().saturating_sub(BATCH_MAX));
        for batch in earlier.chunks(BATCH_MAX) {
            record(batch, Vec::new(), None)?;
        }
        record(last, happenings, inquiry)
    }

    /// Oldest first.
    fn spooled(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.session_path(SPOOL)).into_iter().flatten().flatten();
        let mut paths = Vec::from_iter(files.map(|it| it.path()));
        paths.retain(|it| it.extension().is_some_and(|it| it == "json"));
        paths.sort();
        paths
    }
}

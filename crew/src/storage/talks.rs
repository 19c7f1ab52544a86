//! The words of recent asks and replies, which never leave this machine's home.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use creatura_actors::machine::now;
use creatura_actors::{Error, Result, files};
use creatura_ledger::{Name, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Storage, read_json};
use crate::{Ask, Ending, Fate};

const AGE_MAX: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// A shorter text may be in another seat's talk by chance.
const DISTINCT_BYTES_MIN: usize = 12;
const KEPT_MAX: usize = 2000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Talk {
    pub(crate) ask: Ask,
    pub(crate) ending: Ending,
    pub(crate) time: Timestamp,
}

impl Storage {
    pub(crate) fn keep_talk(&self, ask: Ask, ending: Ending) -> Result<()> {
        let talk = Talk { ask, ending, time: now() };
        let name = format!("{:016}-{}.json", talk.time.millis(), crate::text::fresh_id());
        let text = serde_json::to_string(&talk).map_err(Error::other)?;
        files::write(&self.folder("talks")?.join(name), &text)
    }

    /// Newest first, those that were answered.
    pub(crate) fn talks(&self) -> impl Iterator<Item = Talk> {
        let talks = self.talk_files().into_iter().filter_map(|path| read_json::<Talk>(&path));
        talks.filter(|talk| talk.ending.outcome == Fate::Replied)
    }

    /// Removes those that are old or too many, and any that repeats what a seat has `purged`.
    pub(crate) fn forget_talks(&self, purged: Option<(&Name, &str)>) {
        for (count, path) in self.talk_files().into_iter().enumerate() {
            let written = path.metadata().and_then(|meta| meta.modified());
            let is_old = written.is_ok_and(|time| now().since(time.into()) > AGE_MAX);
            let repeats = |(seat, text): (&Name, &str)| {
                let Some(Talk { ask, ending, .. }) = read_json(&path) else { return false };
                let is_distinct = ask.seat == *seat || text.len() >= DISTINCT_BYTES_MIN;
                is_distinct && (ask.text.contains(text) || ending.reply.contains(text))
            };
            if count >= KEPT_MAX || is_old || purged.is_some_and(repeats) {
                _ = fs::remove_file(&path);
            }
        }
    }

    fn talk_files(&self) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(self.files_in("talks").map(|file| file.path()));
        paths.sort_by(|a, b| b.cmp(a));
        paths
    }
}

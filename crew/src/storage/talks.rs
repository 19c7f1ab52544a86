//! The words of recent asks and replies, which never leave this machine's home.

use std::collections::{BTreeMap, BTreeSet};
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

/// By seat, the records whose words may be in an ask: it was shown them, or an ask that was.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Seen(pub(super) BTreeMap<Name, BTreeSet<String>>);

impl Seen {
    pub(crate) fn add(&mut self, seat: &Name, key: &str) {
        self.0.entry(seat.clone()).or_default().insert(key.to_owned());
    }

    pub(crate) fn join(&mut self, other: &Self) {
        for (seat, keys) in &other.0 {
            self.0.entry(seat.clone()).or_default().extend(keys.iter().cloned());
        }
    }
}

/// An ask that has ended.
#[derive(Serialize, Deserialize)]
pub struct Talk {
    /// The ask.
    pub ask: Ask,
    /// How it ended, and its reply.
    pub ending: Ending,
    /// When.
    pub time: Timestamp,
    /// If this is not known, it may have seen anything.
    seen: Option<Seen>,
}

impl Storage {
    /// One that saw what has been purged since is not kept.
    pub(crate) fn keep_talk(&self, ask: Ask, ending: Ending, seen: Seen) -> Result<()> {
        let _turn = self.take_turn()?;
        if self.has_purged(&seen)? {
            return Ok(());
        }
        let talk = Talk { ask, ending, time: now(), seen: Some(seen) };
        let name = format!("{:016}-{}.json", talk.time.millis(), crate::text::fresh_id());
        let text = serde_json::to_string(&talk).map_err(Error::other)?;
        files::write(&self.folder("talks")?.join(name), &text)
    }

    /// Newest first.
    pub(crate) fn all_talks(&self) -> impl Iterator<Item = Talk> {
        self.talk_files().into_iter().filter_map(|path| read_json::<Talk>(&path))
    }

    /// Those that were answered.
    pub(crate) fn talks(&self) -> impl Iterator<Item = Talk> {
        self.all_talks().filter(|talk| talk.ending.outcome == Fate::Replied)
    }

    /// Whoever is shown these has seen what they saw.
    pub(crate) fn show_talks(&self, talks: &[Talk], seen: &mut Seen) -> Result<()> {
        talks.iter().flat_map(|talk| &talk.seen).for_each(|theirs| seen.join(theirs));
        if talks.iter().any(|talk| talk.seen.is_none()) {
            let all = self.memory(None)?.into_iter().filter(|kept| kept.text.is_some());
            all.for_each(|kept| seen.add(&kept.seat, &kept.key));
        }
        Ok(())
    }

    /// Removes those that are old or too many.
    pub(crate) fn forget_old_talks(&self) {
        for (count, path) in self.talk_files().into_iter().enumerate() {
            let written = path.metadata().and_then(|meta| meta.modified());
            if count >= KEPT_MAX || written.is_ok_and(|time| now().since(time.into()) > AGE_MAX) {
                _ = fs::remove_file(&path);
            }
        }
    }

    /// Removes those that saw or quote any of these keys and texts of a seat's, and the seat's own in
    /// these sessions. Gives how many.
    pub(super) fn forget_talks_of(
        &self,
        seat: &Name,
        records: &[(String, String)],
        sessions: &BTreeSet<String>,
    ) -> Result<usize> {
        let is_tainted = |Talk { ask, ending, seen, .. }: Talk| {
            let Some(Seen(seen)) = seen else { return !records.is_empty() };
            ask.seat == *seat && sessions.contains(&ask.session)
                || records.iter().any(|(key, text)| {
                    let is_distinct = ask.seat == *seat || text.len() >= DISTINCT_BYTES_MIN;
                    seen.get(seat).is_some_and(|keys| keys.contains(key))
                        || is_distinct && (ask.text.contains(text) || ending.reply.contains(text))
                })
        };
        let mut paths = self.talk_files();
        paths.retain(|path| read_json(path).is_some_and(is_tainted));
        paths.iter().try_for_each(|path| fs::remove_file(path).map_err(Error::at(path)))?;
        Ok(paths.len())
    }

    fn talk_files(&self) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(self.files_in("talks").map(|file| file.path()));
        paths.sort_by(|a, b| b.cmp(a));
        paths
    }
}

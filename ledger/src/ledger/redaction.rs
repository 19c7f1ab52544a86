//! Redaction: the owner's word that some entries' text is to be gone, and its erasure from the log.
//!
//! An entry keeps its place, its id and its facts. One from before encryption has a single part, and
//! loses all of its payload. Text may be absent only where a redaction covers it, so no hub can blank any.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::salvage::each_window;
use crate::codec::decode_start;
use crate::store::{Moment, Record, Result};
use crate::tables::{self, Table};
use crate::trust::charter::Content;
use crate::{
    Article, ArticleId, Entry, EntryId, Ledger, OwnerKey, Place, Purpose, RawEntry, Signed,
    Timestamp, codec,
};

/// This keeps an article within an envelope.
const PLACES_PER_ARTICLE_MAX: usize = 800;
/// Records that are overwritten together.
const ERASURES_PER_STEP_MAX: usize = 256;

impl Ledger {
    /// Has every ledger erase the text of these entries, and never take it back.
    pub fn redact(&mut self, owner: &OwnerKey, places: &[Place], now: Timestamp) -> Result<()> {
        self.transact(now, |ledger| {
            let mut articles = places
                .chunks(PLACES_PER_ARTICLE_MAX)
                .map(|it| Article::new(owner, Content::Redaction(it.to_vec())));
            articles.try_for_each(|article| ledger.insert_article(&article).map(drop))
        })?;
        self.erase()
    }

    /// Whether a redacted text is still on this disk, which was full.
    pub fn owes_erasures(&self) -> Result<bool> {
        self.tables.has_any(&Table::Erasures.key())
    }

    /// How many entries are redacted.
    pub fn redacted_count(&self) -> Result<u64> {
        Ok(self.tables.get(&Table::RedactedCount.key())?.unwrap_or_default())
    }

    pub(super) fn is_redacted(&self, id: EntryId) -> Result<bool> {
        self.tables.has(&Table::Redacted.at(&id.0))
    }

    /// The article that another ledger needs, to take an entry without its text.
    pub(super) fn redaction_of(&self, entry: &Entry) -> Result<Option<Signed>> {
        let article = entry
            .is_erased()
            .then(|| self.tables.get::<ArticleId>(&Table::Redacted.at(&entry.id.0)));
        article
            .transpose()?
            .flatten()
            .map_or(Ok(None), |it| self.tables.signed(&Table::Articles.at(&it.0)))
    }

    pub(super) fn note_redaction(&mut self, article: ArticleId, places: &[Place]) -> Result<()> {
        let mut count = self.redacted_count()?;
        for place in places {
            count += u64::from(!self.is_redacted(place.id)?);
            self.keep_least(Table::Redacted.at(&place.id.0), article)?;
            if let Some((_, entry)) =
                self.locate(*place)?.filter(|(_, entry)| entry.erased().is_some())
            {
                self.tables.put(Table::Erasures.key().number(entry.position), &());
                self.has_erasures = true;
            }
        }
        self.tables.put(Table::RedactedCount.key(), &count);
        Ok(())
    }

    /// Overwrites in the log what the redactions there cover. After a failure it is tried again with each write.
    pub(super) fn erase(&mut self) -> Result<()> {
        self.has_erasures = false;
        let mut has_lost_facts = false;
        let outcome = loop {
            match self.erase_some(&mut has_lost_facts) {
                Ok(true) => {}
                end => break end,
            }
        };
        self.has_erasures = outcome.is_err();
        outcome?;
        // The views have read a payload that a newer ledger's never will.
        if has_lost_facts && !self.views.is_empty() {
            self.rebuild(&self.views.clone())
        } else {
            Ok(())
        }
    }

    /// False if nothing was left.
    fn erase_some(&mut self, has_lost_facts: &mut bool) -> Result<bool> {
        let rows = self.tables.rows(Table::Erasures.key().all()).take(ERASURES_PER_STEP_MAX);
        let (rows, mut records) = (rows.collect::<Result<Vec<_>>>()?, Vec::new());
        for (key, _) in &rows {
            let position = u64::from_be_bytes(tables::end_of(key)?);
            let entry = self.entry_at(position)?;
            *has_lost_facts |= entry.key_id().is_none();
            records.extend(entry.erased().map(|raw| (position, Record::Entry(raw))));
        }
        if rows.is_empty() {
            return Ok(false);
        }
        self.forget_entries();
        self.tables.store.log.rewrite(&records)?;
        self.reindex(Moment::default(), |ledger| {
            rows.into_iter().try_for_each(|(key, _)| ledger.tables.remove(key.into()).map(drop))
        })?;
        Ok(true)
    }

    /// Zeroes the payloads of redacted entries in `files`, which are what is left of a damaged store.
    pub fn scrub(&self, files: &[PathBuf]) -> Result<()> {
        for file in
            files.iter().filter_map(|path| File::options().read(true).write(true).open(path).ok())
        {
            each_window(&file, Purpose::Entry, self.fleet, |offset, window, starts| {
                for start in starts {
                    let Some(raw) = decode_start::<RawEntry>(&window[start..]) else { continue };
                    if self.is_redacted(EntryId(raw.header.hash().0))? {
                        let payload = start + codec::encode(&raw).len() - raw.payload.len();
                        file.write_all_at(&vec![0; raw.payload.len()], offset + payload as u64)?;
                    }
                }
                Ok(())
            })?;
            file.sync_data()?;
        }
        Ok(())
    }
}

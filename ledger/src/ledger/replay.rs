//! Bringing the index up to the end of the log, by the code that first took each record in.

use crate::store::{Record, Result, StoreError};
use crate::tables::Table;
use crate::view::View;
use crate::{Article, Changes, Ledger};

impl Ledger {
    /// Builds the index again, if that is what has failed, and writes an incarnation that had no room.
    pub fn mend(&mut self) -> Result<()> {
        _ = self.finish_incarnation();
        match self.failure() {
            Some(StoreError::BadIndex) => self.rebuild(&self.views.clone()),
            failure => failure.map_or(Ok(()), Err),
        }
    }

    /// Runs `work`, and once more if it has met damage to the index, which is first mended.
    pub fn mending<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        match work(self) {
            Err(StoreError::BadIndex) => self.mend().and_then(|()| work(self)),
            outcome => outcome,
        }
    }

    pub(super) fn rebuild(&mut self, views: &[&'static View]) -> Result<()> {
        self.tables.store.clear_index();
        self.load(views)
    }

    pub(super) fn load(&mut self, views: &[&'static View]) -> Result<()> {
        let meta = self.tables.get(&Table::Meta.key())?;
        (self.entries, self.arrivals, self.cursors) = meta.unwrap_or_default();
        self.views.clear();
        self.forget_keys();
        let (revision, changes) = (self.revision, self.take_changes());
        views.iter().try_for_each(|view| self.attach(view))?;

        let store = &self.tables.store;
        let (start, end) = (store.covered().position, store.log.end().position);
        let show = (store.meter)("indexing the ledger, in MB");
        while let Some(logged) = self.tables.store.unindexed()? {
            self.reindex(logged.moment, |ledger| {
                ledger.staged.replayed = Some(logged.end);
                ledger.take_in_again(logged.records)
            })?;
            // A migration logs no steps.
            while logged.moment.is_late && self.is_resettling()? {
                self.reindex(logged.moment, |ledger| {
                    ledger.step(ledger.step_entries, logged.end.position)
                })?;
            }
            self.changes = Changes::default();
            show((logged.end.position - start) >> 20, (end - start) >> 20);
        }
        self.unlock_all()?;
        (self.revision, self.changes) = (revision, changes);
        self.incarnation = self.stored_incarnation()?;
        Ok(())
    }

    /// Each was checked before it was logged.
    fn take_in_again(&mut self, records: Vec<(u64, Record)>) -> Result<()> {
        let unreadable = |_| StoreError::damaged("its log holds something unreadable");
        let mut entries = Vec::new();
        for (position, record) in records {
            if !matches!(record, Record::Entry(_)) {
                self.take_in(std::mem::take(&mut entries))?;
            }
            match record {
                Record::Article(signed) => {
                    let article = Article::stored(signed, self.fleet).map_err(unreadable)?;
                    self.file_article(&article, position)?;
                }
                Record::Cell(signed) => self.file_cell(&signed, position)?,
                Record::Entry(raw) => entries.push(self.stored_entry(raw, position)?),
                Record::Row(key, value) => self.tables.restore(&key, value.as_deref())?,
                Record::Step(entries) => self.step(entries.into(), position)?,
                Record::Owner(_) | Record::End(_) => {}
            }
        }
        self.take_in(entries).map(drop)
    }
}

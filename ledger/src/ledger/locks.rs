//! Showing the views what this vessel can read. The rest is **locked**: it is kept and relayed, and is
//! shown when its key comes. A view is never shown an entry's text, so no index has any to erase.

use crate::store::{Moment, Result, StoreError};
use crate::tables::{self, Key, Table};
use crate::trust::charter::{Content, KeyId};
use crate::view::{Arrival, View};
use crate::{Article, Blob, Entry, Ledger, OwnerKey, codec};

const ARTICLE: &[u8] = b"article";

fn lock(id: KeyId, position: u64) -> Key {
    Table::Locked.at(&id).number(position)
}

impl Ledger {
    /// As [`Ledger::decree`], for an article that no hub is to read.
    pub fn decree_privately(
        &mut self,
        owner: &OwnerKey,
        kind: &str,
        content: Vec<u8>,
    ) -> Result<()> {
        let Some((key, reader)) = self.writing_key()? else {
            return self.decree(owner, kind, content);
        };
        let sealed = key.seal(reader, ARTICLE, &codec::encode(&(kind, Blob::from(content))));
        let article = Article::new(owner, Content::Sealed(key.id, sealed.into()));
        self.transact(Default::default(), |ledger| ledger.insert_article(&article).map(drop))
    }

    /// `entry`, able to give its payload if this vessel holds its key.
    pub(super) fn with_key(&self, mut entry: Entry) -> Result<Entry> {
        entry.key = entry.key_id().map(|id| self.key(id)).transpose()?.flatten();
        Ok(entry)
    }

    /// What a view is shown of an entry, or the id of the key that it lacks.
    fn for_views(&self, entry: &Entry) -> Result<Result<Entry, KeyId>> {
        let shown = self.with_key(entry.without_text())?;
        Ok(shown.key_id().filter(|_| shown.key.is_none()).map_or(Ok(shown), Err))
    }

    pub(super) fn show_entry(
        &mut self,
        views: &[&'static View],
        entry: &Entry,
        arrival: Arrival,
    ) -> Result<()> {
        if views.is_empty() {
            return Ok(());
        }
        match self.for_views(entry)? {
            Ok(shown) => {
                views.iter().try_for_each(|view| (view.add_entry)(self, &shown, arrival))?
            }
            Err(id) => self.tables.put(lock(id, entry.position), &Some(arrival.number)),
        }
        Ok(())
    }

    /// Tells each view more of an entry, if it was shown that.
    pub(super) fn tell_of(
        &mut self,
        entry: &Entry,
        tell: impl Fn(&View) -> fn(&mut Self, &Entry) -> Result<()>,
    ) -> Result<()> {
        let Ok(shown) = self.for_views(entry)? else { return Ok(()) };
        self.tell_views(|view, ledger| tell(view)(ledger, &shown))
    }

    /// For an entry that leaves the ledger.
    pub(super) fn drop_lock(&mut self, entry: &Entry) -> Result<()> {
        entry.key_id().map(|id| self.tables.remove(lock(id, entry.position))).transpose().map(drop)
    }

    pub(super) fn show_article(
        &mut self,
        views: &[&'static View],
        article: &Article,
        position: u64,
    ) -> Result<()> {
        let mut shown = article.clone();
        if let (Some(Content::Sealed(id, sealed)), [_, ..]) = (&article.content, views) {
            let Some(key) = self.key(*id)? else {
                self.tables.put(lock(*id, position), &None::<u64>);
                return Ok(());
            };
            let body = key.open(ARTICLE, sealed).and_then(|body| codec::decode(&body));
            body.into_iter().for_each(|(kind, content)| shown.reveal(kind, content));
        }
        views.iter().try_for_each(|view| (view.add_article)(self, &shown))
    }

    /// Shows all that has waited for this key, if it is now held.
    pub(super) fn unlock(&mut self, id: KeyId) -> Result<()> {
        let waiting = Table::Locked.at(&id);
        if self.views.is_empty() || !self.tables.has_any(&waiting)? || self.key(id)?.is_none() {
            return Ok(());
        }
        let position = |key: &[u8]| tables::end_of(key).map(u64::from_be_bytes);
        let (views, is_replay) = (self.views.clone(), self.staged.moment.is_late);
        for (position, arrival) in self.tables.pairs::<u64, Option<u64>>(&waiting, position)? {
            self.tables.remove(lock(id, position))?;
            match arrival {
                Some(number) => self.show_entry(
                    &views,
                    &self.entry_at(position)?,
                    Arrival { number, is_replay },
                )?,
                None => self.show_article(&views, &self.article_at(position)?, position)?,
            }
        }
        Ok(())
    }

    /// The store may have been opened meanwhile by something that is not its vessel.
    pub(super) fn unlock_all(&mut self) -> Result<()> {
        if self.reader.is_none() || !self.is_blind()? {
            return Ok(());
        }
        let ids = self.tables.keys(&Table::Keys.key(), tables::end_of)?;
        self.reindex(Moment::unknown(), |ledger| {
            ids.into_iter().try_for_each(|id| ledger.unlock(id))
        })
    }

    pub(super) fn article_at(&self, position: u64) -> Result<Article> {
        let article = Article::stored(self.tables.signed_at(position)?, self.fleet);
        article.map_err(|_| StoreError::damaged("an article is unreadable"))
    }
}

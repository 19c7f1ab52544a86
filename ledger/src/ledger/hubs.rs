//! The hubs that the owner has announced.

use std::collections::BTreeMap;

use crate::store::Result;
use crate::tables::{self, Table};
use crate::trust::charter::Content;
use crate::{
    Announcement, Article, ArticleId, Contact, Ledger, OwnerKey, Signed, Timestamp, VesselId,
};

impl Ledger {
    /// Every hub, revoked or not, with the addresses of its latest announcement.
    pub fn hubs(&self) -> Result<Vec<Contact>> {
        Ok(self.latest_announcements()?.into_values().map(|(_, it)| it.hub).collect())
    }

    /// Those that are not revoked.
    pub fn live_hubs(&self) -> Result<Vec<Contact>> {
        let mut live = Vec::new();
        for hub in self.hubs()? {
            live.extend(self.revoked(hub.vessel)?.is_none().then_some(hub));
        }
        Ok(live)
    }

    /// The articles that announce the hubs that are not revoked.
    pub fn hub_articles(&self) -> Result<Vec<Signed>> {
        let mut articles = Vec::new();
        for (hub, (article, _)) in self.latest_announcements()? {
            if self.revoked(hub)?.is_none() {
                articles.extend(self.tables.signed(&Table::Articles.at(&article.0))?);
            }
        }
        Ok(articles)
    }

    /// Whether the owner has announced this key as a hub, and not revoked it.
    pub fn is_hub(&self, node: VesselId) -> Result<bool> {
        Ok(self.tables.has_any(&Table::Hubs.at(&node.0))? && self.revoked(node)?.is_none())
    }

    /// Tells the fleet of a hub, in place of any addresses that it had.
    pub fn announce(&mut self, owner: &OwnerKey, hub: Contact, now: Timestamp) -> Result<()> {
        let last = self.latest_announcements()?.remove(&hub.vessel).map(|(_, it)| it);
        if last.as_ref().is_some_and(|last| last.hub == hub) {
            return Ok(());
        }
        let after = last.map(|last| Timestamp::from_millis(last.time.millis() + 1));
        let time = now.max(after.unwrap_or(now));
        let article = Article::new(owner, Content::Hub(Announcement { hub, time }));
        self.transact(now, |ledger| ledger.insert_article(&article).map(drop))
    }

    pub(super) fn note_announcement(&mut self, article: ArticleId, announcement: &Announcement) {
        let key = Table::Hubs.at(&announcement.hub.vessel.0).number(announcement.time.millis());
        self.tables.put(key.and(&article.0), announcement);
        self.staged.changes.fleet = true;
    }

    fn latest_announcements(&self) -> Result<BTreeMap<VesselId, (ArticleId, Announcement)>> {
        let all: Vec<(_, Announcement)> = self.tables.pairs(&Table::Hubs.key(), tables::id_in)?;
        // A hub's announcements are in order of time, and a later one replaces an earlier.
        let mut latest = BTreeMap::new();
        latest.extend(all.into_iter().map(|(id, said)| (said.hub.vessel, (ArticleId(id), said))));
        Ok(latest)
    }
}

impl Ledger {
    /// On a hub: the bytes of all that this vessel has written.
    pub fn usage(&self, vessel: VesselId) -> Result<u64> {
        Ok(self.tables.get(&Table::Usage.at(&vessel.0))?.unwrap_or_default())
    }

    pub(super) fn charge(&mut self, vessel: VesselId, bytes: usize) -> Result<()> {
        if self.reader.is_none() && self.views.is_empty() {
            let usage = self.usage(vessel)? + bytes as u64;
            self.tables.put(Table::Usage.at(&vessel.0), &usage);
        }
        Ok(())
    }
}

//! Bans and revocations.
//!
//! A vessel is shut out in two steps. A **ban** has it refused, and voids nothing. Once a majority
//! of witnesses has that, the vessel can win and renew nothing more, and the owner holds all that it
//! ever won. Only then does the **revocation** cut its chains, as `resettle.rs` describes.

use serde::{Deserialize, Serialize};

use super::resettle::Decree;
use crate::store::Result;
use crate::tables::{self, Key, Table};
use crate::trust::charter::Content;
use crate::{
    Article, ArticleId, Ban, Digest, Ledger, OwnerKey, Place, Revocation, Signed, Timestamp,
    VesselId, codec,
};

/// Tips in one article, which keeps it within an envelope. A longer list takes several.
const TIPS_PER_ARTICLE_MAX: usize = 800;

/// The longest reason, for which an article full of tips has room.
pub const REASON_BYTES_MAX: usize = 1024;

/// The owner's word that a machine is out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revoked {
    /// When, by the owner's clock. It decides nothing.
    pub time: Timestamp,
    /// Why.
    pub reason: String,
    article: ArticleId,
}

impl Ledger {
    /// The earliest ban or revocation of this vessel or hub, if it has one.
    pub fn revoked(&self, node: VesselId) -> Result<Option<Revoked>> {
        let ban: Option<Revoked> = self.tables.get(&Table::Bans.at(&node.0))?;
        let revocations = self.tables.pairs(&Table::Revocations.at(&node.0), tables::id_in)?;
        let all = ban.into_iter().chain(revocations.into_iter().map(|(_, revoked)| revoked));
        let Some(first) = all.min_by_key(|revoked| (revoked.time, revoked.article)) else {
            return Ok(None);
        };
        Ok(Some(Revoked { reason: self.open_reason(first.reason)?, ..first }))
    }

    /// Each with the time of an article that shuts it out.
    pub(super) fn revoked_nodes(&self) -> Result<Vec<(VesselId, Timestamp)>> {
        let mut nodes = std::collections::BTreeMap::new();
        for row in [Table::Bans, Table::Revocations]
            .into_iter()
            .flat_map(|it| self.tables.rows(it.key().all()))
        {
            let (key, revoked) = row?;
            let node = key[1..].first_chunk().ok_or_else(tables::dangling)?;
            nodes.entry(VesselId(*node)).or_insert(tables::value::<Revoked>(&revoked)?.time);
        }
        Ok(nodes.into_iter().collect())
    }

    /// An article that proves to a node that it was revoked.
    pub fn proof_of_revocation(&self, node: VesselId) -> Result<Option<Signed>> {
        let Some(Revoked { article, .. }) = self.revoked(node)? else { return Ok(None) };
        self.tables.signed(&Table::Articles.at(&article.0))
    }

    /// One article of each revocation, which is enough to shut its node out.
    pub fn revocations(&self) -> Result<Vec<ArticleId>> {
        let tables = [Table::Bans, Table::Revocations].into_iter();
        let rows = tables.flat_map(|table| self.tables.rows(table.key().all()));
        rows.map(|row| Ok(tables::value::<Revoked>(&row?.1)?.article)).collect()
    }

    /// Has every node refuse a vessel or a hub for good, and gives the rest a new key.
    /// `reason` is cut to [`REASON_BYTES_MAX`].
    pub fn ban(
        &mut self,
        owner: &OwnerKey,
        node: VesselId,
        reason: &str,
        now: Timestamp,
    ) -> Result<()> {
        if self.revoked(node)?.is_some() {
            return Ok(());
        }
        // It is under the old key, so that the node can tell its user.
        let reason = self.seal_reason(&reason[..reason.floor_char_boundary(REASON_BYTES_MAX)])?;
        let article = Article::new(owner, Content::Ban(Ban { node, time: now, reason }));
        self.transact(now, |ledger| {
            ledger
                .insert_article(&article)
                .and_then(|_| ledger.tend_keys(owner, ledger.staged.moment.now))
        })
    }

    /// The nodes that are banned, and whose revocation has not followed.
    pub fn half_revoked(&self) -> Result<Vec<VesselId>> {
        let mut nodes = Vec::new();
        for id in self.tables.keys(&Table::Bans.key(), tables::id_in)? {
            nodes.extend((!self.is_cut(VesselId(id))?).then_some(VesselId(id)));
        }
        Ok(nodes)
    }

    /// Shuts a vessel or a hub out for good, keeping `tips` and all that they lead back to.
    /// `reason` is cut to [`REASON_BYTES_MAX`]. It takes the first step of [`Ledger::resettle`].
    pub fn revoke(
        &mut self,
        owner: &OwnerKey,
        node: VesselId,
        reason: &str,
        tips: &[Place],
        now: Timestamp,
    ) -> Result<()> {
        let reason = &reason[..reason.floor_char_boundary(REASON_BYTES_MAX)];
        // The node may hear of this article alone, and can read only what its ban has sealed.
        let reason = &match self.tables.get::<Revoked>(&Table::Bans.at(&node.0))? {
            Some(ban) if self.open_reason(ban.reason.clone())? == reason => ban.reason,
            _ => self.seal_reason(reason)?,
        };
        let decree = Digest::of("creatura decree", &[&codec::encode(&(node, now, reason, tips))]);
        let parts = tips.chunks(TIPS_PER_ARTICLE_MAX).chain(tips.is_empty().then_some(tips));
        self.transact(now, |ledger| {
            for tips in parts {
                let (reason, tips) = (reason.to_owned(), tips.to_vec());
                let revocation = Revocation { node, decree, time: now, reason, tips };
                ledger.insert_article(&Article::new(owner, Content::Revocation(revocation)))?;
            }
            ledger.tend_keys(owner, ledger.staged.moment.now)?;
            ledger.stage_step(ledger.step_entries)
        })
    }

    pub(super) fn note_ban(&mut self, article: ArticleId, ban: &Ban) -> Result<()> {
        let revoked = Revoked { time: ban.time, reason: ban.reason.clone(), article };
        self.note_revoked(Table::Bans.at(&ban.node.0), revoked)
    }

    fn note_revoked(&mut self, key: Key, new: Revoked) -> Result<()> {
        let known = self.tables.get::<Revoked>(&key)?;
        if known.is_none_or(|revoked| (new.time, new.article) < (revoked.time, revoked.article)) {
            self.tables.put(key, &new);
        }
        self.staged.changes.fleet = true;
        Ok(())
    }

    /// Files a new revocation, which later steps carry out.
    pub(super) fn note_revocation(&mut self, id: ArticleId, revocation: &Revocation) -> Result<()> {
        let Revocation { node, decree, time, reason, tips } = revocation;
        if !self.is_cut(*node)? && !self.staged.moment.is_late {
            self.tell_views(|view, ledger| (view.note_cut)(ledger, *node))?;
        }
        self.begin_resettling(*node, Decree::new(*node, *decree), tips);
        let revoked = Revoked { time: *time, reason: reason.clone(), article: id };
        self.note_revoked(Table::Revocations.at(&node.0).and(&decree.0), revoked)
    }

    /// Whether a revocation, and not only a ban, has cut this vessel's chains.
    pub fn is_cut(&self, vessel: VesselId) -> Result<bool> {
        self.tables.has_any(&Table::Revocations.at(&vessel.0))
    }
}

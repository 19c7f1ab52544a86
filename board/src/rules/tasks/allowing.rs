//! Which vessels may put work before workers.

use creatura_ledger::store::Result;
use creatura_ledger::{ArticleId, Digest, EntryId, OwnerKey, Timestamp, VesselId, codec};

use crate::Board;
use crate::index::tables;
use crate::index::tasks::Part;
use crate::payload::articles::{ALLOWANCE, DISALLOWANCE, Disallowance};

/// Edits in one article, which keeps it within an envelope.
const KEPT_PER_ARTICLE_MAX: usize = 1800;

impl Board {
    /// The vessels that the owner has allowed, and has not revoked.
    pub fn allowed(&self) -> Result<Vec<VesselId>> {
        let mut allowed = Vec::new();
        for vessel in self.vessels()?.into_iter().filter(|it| it.revoked.is_none()) {
            allowed.extend(self.allowances(vessel.id)?.first().map(|_| vessel.id));
        }
        Ok(allowed)
    }

    /// Has the edits that `vessel` writes from now on count.
    pub fn allow(&mut self, owner: &OwnerKey, vessel: VesselId) -> Result<ArticleId> {
        if self.allowances(vessel)?.is_empty() {
            let earlier = self.tables.keys(&Part::Allowed.at(&vessel.0), tables::id_in)?.len();
            self.decree(owner, ALLOWANCE, codec::encode(&(vessel, earlier)))?;
        }
        self.allowances(vessel)?.first().copied().ok_or_else(tables::dangling)
    }

    /// Makes proposals of all its edits but those that are here now.
    pub fn disallow(&mut self, owner: &OwnerKey, vessel: VesselId, now: Timestamp) -> Result<()> {
        self.transact(now, |board| {
            for allowance in board.allowances(vessel)? {
                let edits = board
                    .tables
                    .keys(&Part::Under.at(&allowance.0), |key| tables::id_in(key).map(EntryId))?;
                let decree = Digest::of("creatura disallowance", &[&codec::encode(&edits)]);
                let parts = Vec::from_iter(
                    edits.chunks(KEPT_PER_ARTICLE_MAX).chain(edits.is_empty().then_some(&[][..])),
                );
                for kept in &parts {
                    let part =
                        Disallowance { allowance, decree, parts: parts.len(), kept: kept.to_vec() };
                    board.decree(owner, DISALLOWANCE, codec::encode(&part))?;
                }
            }
            Ok(())
        })
    }

    /// Those that have not ended.
    pub(super) fn allowances(&self, vessel: VesselId) -> Result<Vec<ArticleId>> {
        let mut live = Vec::new();
        for id in self.tables.keys(&Part::Allowed.at(&vessel.0), tables::id_in)? {
            live.extend((!self.tables.has(&Part::Ended.at(&id))?).then_some(ArticleId(id)));
        }
        Ok(live)
    }
}

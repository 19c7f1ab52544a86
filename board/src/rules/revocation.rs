//! Keeping generations from repeating when a revocation makes claims void.

use std::collections::BTreeMap;

use creatura_ledger::store::Result;
use creatura_ledger::{OwnerKey, Place, Timestamp, VesselId, codec};

use crate::payload::articles::{FLOORS, Floors};
use crate::{Board, Payload};

/// Keys in one article, which keeps it within an envelope.
const FLOORS_PER_ARTICLE_MAX: usize = 2000;

impl Board {
    /// As [`creatura_ledger::Ledger::revoke`], and records the generations that only the node's
    /// void claims have used. Each claim can account for one more, so a thief can't use up a key's
    /// numbers for good.
    pub fn revoke(
        &mut self,
        owner: &OwnerKey,
        node: VesselId,
        reason: &str,
        tips: &[Place],
        now: Timestamp,
    ) -> Result<()> {
        self.transact(now, |board| {
            board.ledger.revoke(owner, node, reason, tips, now)?;
            let (mut used, mut floors) = (BTreeMap::<_, (u64, u64)>::new(), Floors::new());
            board.entries_of(node, |_, entry, stays| {
                if !stays && let Payload::Claim(claim) = Payload::of(entry) {
                    let (highest, count) = used.entry(claim.work.id()).or_default();
                    (*highest, *count) = (claim.generation.max(*highest), *count + 1);
                }
                Ok(())
            })?;
            for (work, (highest, count)) in used {
                let known = board.floor(&board.view_of([work].into(), now)?, None)?;
                floors.extend((highest > known).then(|| (work, highest.min(known + count))));
            }
            let mut parts = floors.chunks(FLOORS_PER_ARTICLE_MAX);
            parts.try_for_each(|part| board.decree(owner, FLOORS, codec::encode(part)))
        })
    }
}

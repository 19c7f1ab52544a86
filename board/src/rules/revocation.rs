//! Keeping generations from repeating when a revocation makes claims void.
//!
//! Before the revocation, the owner records for each key the highest generation that a void claim
//! has used. Each claim can account for one more than the others have, so a thief can't use up a
//! key's numbers for good.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Poll;

use creatura_ledger::fleet::{Keep, Verdicts, Weighing};
use creatura_ledger::store::{Result, StoreError};
use creatura_ledger::{Digest, EntryId, OwnerKey, Timestamp, VesselId, codec};

use crate::index::records::ClaimRecord;
use crate::index::tables::{self, Key, Table};
use crate::payload::articles::{FLOORS, Floors};
use crate::work::key::WorkId;
use crate::{Board, ClaimRef, Denial, Payload};

/// Keys in one article, which keeps it within an envelope.
const FLOORS_PER_ARTICLE_MAX: usize = 2000;

/// The owner's part of a revocation, in steps of a bounded size.
pub struct Drafting {
    node: VesselId,
    weighing: Weighing,
    verdicts: Option<Verdicts>,
    /// For each key that has void claims and no floor yet: their highest generation, and how many.
    used: BTreeMap<WorkId, (u64, u64)>,
    /// The starts of their ids.
    void: BTreeSet<u64>,
    /// For the first of those keys: the last claim that was read, and the highest of those that stay.
    known: (Option<Key>, u64),
    floors: Floors,
}

impl Drafting {
    /// For a revocation of `node`.
    pub fn new(node: VesselId, keep: Keep) -> Self {
        let (verdicts, used, void, known, floors) = Default::default();
        Self { node, weighing: Weighing::new(node, keep), verdicts, used, void, known, floors }
    }

    /// The last step writes the revocation, and ends as [`Weighing::step`] does.
    pub fn step(
        &mut self,
        board: &mut Board,
        owner: &OwnerKey,
        reason: &str,
        now: Timestamp,
    ) -> Result<Poll<Option<Verdicts>>> {
        // What an earlier one trusts may still be set aside.
        if board.resettle(now)? {
            return Ok(Poll::Pending);
        }
        if self.verdicts.is_none() {
            match self.weigh(board)? {
                Poll::Ready(Some(verdicts)) => self.verdicts = Some(verdicts),
                other => return Ok(other),
            }
        }
        self.find_floors(board)?;
        if self.floors.len() == FLOORS_PER_ARTICLE_MAX || self.used.is_empty() {
            let floors = Some(std::mem::take(&mut self.floors)).filter(|it| !it.is_empty());
            floors
                .map_or(Ok(()), |it| board.decree_privately(owner, FLOORS, codec::encode(&it)))?;
        }
        let Some(verdicts) = self.verdicts.take_if(|_| self.used.is_empty()) else {
            return Ok(Poll::Pending);
        };
        board.revoke(owner, self.node, reason, &verdicts.tips, now)?;
        Ok(Poll::Ready(Some(verdicts)))
    }

    fn weigh(&mut self, board: &Board) -> Result<Poll<Option<Verdicts>>> {
        self.weighing.step(board, |entry| {
            if let Payload::Claim(claim) = Payload::of(entry) {
                let (highest, count) = self.used.entry(claim.work.id()).or_default();
                (*highest, *count) = (claim.generation.max(*highest), *count + 1);
                self.void.insert(start_of(entry.place().id));
            }
        })
    }

    fn find_floors(&mut self, board: &Board) -> Result<()> {
        for _ in 0..4 * board.step_entries {
            let has_room = self.floors.len() < FLOORS_PER_ARTICLE_MAX;
            let Some(first) = self.used.first_entry().filter(|_| has_room) else { break };
            let (work, (after, known)) = (*first.key(), std::mem::take(&mut self.known));
            let row = board.tables.rows(Table::Claims.at(&work).after(after)).next().transpose()?;
            if let Some((key, record)) = row {
                let claim = ClaimRef::ending(&key)?;
                let terms = tables::value::<ClaimRecord>(&record)?.terms;
                let terms = terms.filter(|_| !self.void.contains(&start_of(claim.id)));
                let generation = terms.map_or(0, |terms| terms.generation);
                self.known = (Some(claim.under(Table::Claims.key())), known.max(generation));
                continue;
            }
            let floor = board.tables.get(&Table::Floors.at(&work))?.unwrap_or_default();
            let (highest, count) = first.remove();
            self.floors.push((work, highest.min(known.max(floor).saturating_add(count))));
        }
        Ok(())
    }
}

fn start_of(id: EntryId) -> u64 {
    Digest(id.0).number()
}

impl Board {
    /// Whether a revocation, or the lack of a key, has left some claims out of sight, so that none may be won.
    pub(crate) fn is_in_doubt(&self) -> Result<bool> {
        Ok(self.hides_entries()? || self.is_blind()? || self.tables.has_any(&Table::Stale.key())?)
    }

    /// What a write gets meanwhile. A key comes only by a sync, while a revocation passes by itself.
    pub(crate) fn refusal_in_doubt(&self) -> Result<Denial> {
        if self.is_blind()? { Err(StoreError::NoKey) } else { Ok(Denial::Contested) }
    }
}

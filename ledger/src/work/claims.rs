//! The index from which the board is read, kept up as entries arrive.
//!
//! Every field here only ever moves one way (to a maximum, or from unknown to known), so the
//! index is the same whatever the order of arrival. A claim's record is filed under the cell that
//! wrote each entry, so a report by another cell lands in a record that never gets a claim. Only
//! a confirmation reaches into others' records, to take them over.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::key::{WorkId, short_hash};
use super::lease::{claim_stamp, sign_stamp};
use super::payload::session_in;
use crate::entry::Entry;
use crate::store::StoreError;
use crate::tables::{self, Key, Table};
use crate::{
    ArticleId, CellId, EntryId, Footing, Ledger, Name, Order, Payload, Repo, Timestamp, VesselId,
    Work,
};

/// How far two honest clocks may differ.
pub const CLOCK_SKEW_MAX: Duration = Duration::from_secs(5 * 60);

/// Names one claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClaimRef {
    pub(super) work: WorkId,
    pub(super) cell: CellId,
    pub(super) id: EntryId,
}

impl ClaimRef {
    /// The claim on `work` that is this entry of this cell.
    pub fn new(work: &Work, cell: CellId, id: EntryId) -> Self {
        Self { work: work.id(), cell, id }
    }

    pub(super) fn under(self, prefix: Key) -> Key {
        prefix.and(&self.work).and(&self.cell.0).and(&self.id.0)
    }

    /// The claim with which a stored key ends.
    pub(super) fn ending(key: &[u8]) -> Result<Self, StoreError> {
        let split = || {
            let (rest, id) = key.split_last_chunk()?;
            let (rest, cell) = rest.split_last_chunk()?;
            Some(Self { work: *rest.last_chunk()?, cell: CellId(*cell), id: EntryId(*id) })
        };
        split().ok_or_else(tables::dangling)
    }
}

/// What the index keeps of a claim's own entry.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Terms {
    pub(super) made: Heard,
    pub(super) session: Option<Name>,
    pub(super) vessel: VesselId,
    cycle: u64,
    generation: u64,
    offer: Option<ArticleId>,
    paths_in: Option<Repo>,
}

/// The entries that concern one claim.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ClaimRecord {
    pub(super) terms: Option<Terms>,
    pub(super) footing: Option<Footing>,
    pub(super) last_step: Option<Order>,
    pub(super) delivered: Option<Heard>,
    pub(super) released: Option<Order>,
    pub(super) handed_off: Option<Order>,
    pub(super) taken: Option<Order>,
    pub(super) yielded: Option<Order>,
    /// When it was taken over, or yielded after it had been granted, and to which claim.
    pub(super) lost: Option<(Order, ClaimRef)>,
}

impl ClaimRecord {
    /// Whether it is done, and its end. A yield is none, since that claim never held.
    pub(super) fn end(&self) -> Option<(bool, Order)> {
        let undone = self.handed_off.max(self.taken).map(|order| (false, order));
        self.released.map(|order| (true, order)).or(undone)
    }

    pub(super) fn is_active(&self) -> bool {
        self.terms.is_some() && self.end().is_none() && self.yielded.is_none()
    }

    /// Whether nothing has ended it but the revocation of its vessel, which counts as a hand-off
    /// by the claim's own entry. It stays listed as active until its time is up.
    pub(super) fn is_only_revoked(&self) -> bool {
        let made = self.terms.as_ref().map(|terms| (false, terms.made.last));
        made.is_some() && self.end() == made && self.taken.or(self.yielded).is_none()
    }

    /// The claim to which it lost, unless its holder ended it too.
    pub(super) fn winner(&self) -> Option<ClaimRef> {
        let own_end = self.released.or(self.handed_off);
        self.lost.filter(|_| self.terms.is_some() && own_end.is_none()).map(|(_, winner)| winner)
    }
}

/// What a key's claims add up to.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct KeyRecord {
    /// The highest of any claim that was confirmed, or that ended other than by yielding.
    pub(super) generation: u64,
    /// The cycle and the end of the ended claim that ranks highest.
    pub(super) ended: Option<(u64, (bool, Order), ClaimRef)>,
    /// The claim that lost last, and the one to which it did.
    pub(super) lost: Option<(Order, ClaimRef, ClaimRef)>,
}

impl KeyRecord {
    /// Claims of an earlier cycle than this are void: the work that they name is done.
    pub(super) fn cycle(&self) -> u64 {
        self.ended.map_or(0, |(cycle, (done, _), _)| cycle + u64::from(done))
    }

    pub(super) fn is_done(&self) -> bool {
        self.ended.is_some_and(|(_, (done, _), _)| done)
    }
}

/// An entry, and from when the wait for the next one counts on this vessel.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Heard {
    pub(super) last: Order,
    pub(super) since: Timestamp,
}

impl Heard {
    /// The entry's own time keeps an old entry that arrives late from passing for life.
    fn new(last: Order, now: Timestamp) -> Self {
        Self { last, since: now.min(last.time.after(CLOCK_SKEW_MAX)) }
    }
}

/// The start of a holder's rows in `table`.
pub(super) fn holder_key(table: Table, cell: CellId, session: Option<&Name>) -> Key {
    table.at(&cell.0).and(&short_hash("creatura session", session.map_or("", Name::as_str)))
}

pub(super) fn reserved_key(repo: &Repo) -> Key {
    Table::Reserved.at(&short_hash("creatura repository", repo.as_str()))
}

impl Ledger {
    /// Notes by the steady clock that an entry has arrived, before it is indexed for the first time.
    pub(crate) fn stamp_arrival(
        &mut self,
        entry: &Entry,
        payload: &Payload,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        if self.uptime.is_none() || !payload.is_sign_of_life() {
            return Ok(());
        }
        let (order, session) = (entry.order(), session_in(&entry.raw.payload));
        let (cell, session) = (order.place.cell, session.as_ref());
        let known = self.tables.get::<Heard>(&holder_key(Table::Heard, cell, session))?;
        if known.is_none_or(|known| known.last < order) {
            self.stamp(sign_stamp(cell, session), now);
        }
        let claim = match payload {
            Payload::Claim(it) if it.footing == Footing::Asking || it.stall_ms.is_some() => {
                ClaimRef::new(&it.work, cell, order.place.id)
            }
            Payload::Progress(it) if it.delivered => ClaimRef::new(&it.work, cell, it.claim),
            _ => return Ok(()),
        };
        self.stamp(claim_stamp(claim), now);
        Ok(())
    }

    /// Takes in a new entry, which arrived at `now`.
    pub(crate) fn index_work(
        &mut self,
        entry: &Entry,
        payload: &Payload,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        let heard = Heard::new(entry.order(), now);
        if payload.is_sign_of_life() {
            let session = session_in(&entry.raw.payload);
            let key = holder_key(Table::Heard, entry.header.cell, session.as_ref());
            if self.tables.get::<Heard>(&key)?.is_none_or(|known| known.last < heard.last) {
                self.tables.put(key, &heard);
            }
        }
        self.index_claims(payload, heard)
    }

    /// Works out again all that is known of a key, after some of its entries became void.
    pub(crate) fn reindex(&mut self, work: &Work, now: Timestamp) -> Result<(), StoreError> {
        let id = work.id();
        for claim in self.claims_under(&Table::Active.at(&id))? {
            if let Some(terms) = self.claim_record(claim)?.terms {
                self.unlist(claim, &terms)?;
            }
        }
        use Table::{Claims, Declines, Failures, Intents, Keys, Overlaps};
        for table in [Claims, Keys, Failures, Declines, Intents, Overlaps] {
            self.tables.clear(&table.at(&id))?;
        }
        let trail = self.tables.rows(Table::Trails.at(&work.key.hash()).all());
        let trail = trail.map(|row| tables::order_in(&row?.0)).collect::<Result<Vec<_>, _>>()?;
        for order in trail {
            let payload = self.payload(order.place)?;
            if payload.works().any(|it| it == work) {
                self.index_claims(&payload, Heard::new(order, now))?;
            }
        }
        self.requeue(&id)
    }

    /// The claims with which the keys under `prefix` end.
    pub(super) fn claims_under(&self, prefix: &Key) -> Result<Vec<ClaimRef>, StoreError> {
        self.tables.rows(prefix.all()).map(|row| ClaimRef::ending(&row?.0)).collect()
    }

    pub(super) fn claim_record(&self, claim: ClaimRef) -> Result<ClaimRecord, StoreError> {
        Ok(self.tables.get(&claim.under(Table::Claims.key()))?.unwrap_or_default())
    }

    pub(super) fn key_record(&self, work: &WorkId) -> Result<KeyRecord, StoreError> {
        Ok(self.tables.get(&Table::Keys.at(work))?.unwrap_or_default())
    }

    fn index_claims(&mut self, payload: &Payload, heard: Heard) -> Result<(), StoreError> {
        let (order, cell) = (heard.last, heard.last.place.cell);
        let named = |work: &Work, id: EntryId| ClaimRef::new(work, cell, id);
        match payload {
            Payload::Claim(claim) => {
                let (it, vessel) = (named(&claim.work, order.place.id), self.author(cell)?.vessel);
                let revoked = !self.decrees(vessel)?.is_empty();
                self.note_passed(&claim.passes)?;
                self.tables.put(it.under(Table::Active.key()), &());
                self.tables.put(it.under(Table::Holders.at(&vessel.0).and(&cell.0)), &());
                if let Some(paths) = &claim.paths {
                    self.tables.put(it.under(reserved_key(&paths.repo)), paths);
                }
                self.amend(it, |record| {
                    record.terms = Some(Terms {
                        made: heard,
                        session: claim.session.clone(),
                        vessel,
                        cycle: claim.cycle,
                        generation: claim.generation,
                        offer: claim.offer,
                        paths_in: claim.paths.as_ref().map(|paths| paths.repo.clone()),
                    });
                    record.footing = record.footing.max(Some(claim.footing));
                    record.handed_off = record.handed_off.max(revoked.then_some(order));
                })
            }
            Payload::Progress(report) => {
                let it = named(&report.work, report.claim);
                let mut record = self.claim_record(it)?;
                record.last_step = record.last_step.max(Some(order));
                record.delivered = record.delivered.max(report.delivered.then_some(heard));
                self.tables.put(it.under(Table::Claims.key()), &record);
                Ok(())
            }
            Payload::Release(report) => self.amend(named(&report.work, report.claim), |record| {
                record.released = record.released.max(Some(order));
            }),
            Payload::Handoff(report) => self.amend(named(&report.work, report.claim), |record| {
                record.handed_off = record.handed_off.max(Some(order));
            }),
            Payload::Stand(verdict) => self.amend(named(&verdict.work, verdict.claim), |record| {
                record.footing = record.footing.max(Some(Footing::Unconfirmed));
            }),
            Payload::Yield(verdict) => self.amend(named(&verdict.work, verdict.claim), |record| {
                record.yielded = record.yielded.max(Some(order));
                record.lost = record.lost.max(verdict.to.as_ref().map(|to| (order, to.name())));
            }),
            Payload::Confirm(verdict) => {
                let winner = named(&verdict.work, verdict.claim);
                for loser in &verdict.takes {
                    self.amend(loser.name(), |record| {
                        record.taken = record.taken.max(Some(order));
                        record.lost = record.lost.max(Some((order, winner)));
                    })?;
                }
                self.amend(winner, |record| record.footing = Some(Footing::Confirmed))
            }
            Payload::Intent(it) => {
                self.note_intent(named(&it.report.work, it.report.claim), it.wish, order)
            }
            Payload::Wait(it) => self.note_wait(order.place.id, it),
            Payload::Leave(it) => self.note_passed(&[it.wait]),
            Payload::Decline(it) => {
                self.tables
                    .put(Table::Declines.at(&it.work.id()).and(&it.offer.0).and(&cell.0), &());
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Changes a claim's record, and all that follows from it.
    fn amend(
        &mut self,
        claim: ClaimRef,
        change: impl FnOnce(&mut ClaimRecord),
    ) -> Result<(), StoreError> {
        let mut record = self.claim_record(claim)?;
        let had_lost = record.winner().is_some();
        change(&mut record);
        self.tables.put(claim.under(Table::Claims.key()), &record);
        let Some(terms) = &record.terms else { return Ok(()) };

        let mut key = self.key_record(&claim.work)?;
        self.note_overlaps(terms.cycle, overlaps(claim, &record, &key));
        if record.end().is_some() || record.footing == Some(Footing::Confirmed) {
            key.generation = key.generation.max(terms.generation);
        }
        key.ended = key.ended.max(record.end().map(|end| (terms.cycle, end, claim)));
        key.lost = key.lost.max(record.lost.map(|(order, winner)| (order, winner, claim)));
        self.tables.put(Table::Keys.at(&claim.work), &key);
        if record.is_active() {
            return Ok(());
        }

        if !record.is_only_revoked() || !self.tables.has(&Table::Lingering.at(&terms.vessel.0))? {
            self.deactivate(claim, terms)?;
        }
        if record.winner().is_some() && !had_lost {
            let losses = holder_key(Table::Losses, claim.cell, terms.session.as_ref());
            self.tables.put(claim.under(losses), &false);
        }
        let failed = record.handed_off.or(record.taken).is_some();
        if let Some(offer) =
            terms.offer.filter(|_| failed && record.footing > Some(Footing::Asking))
        {
            self.tables.put(Table::Failures.at(&claim.work).and(&offer.0).and(&claim.id.0), &());
        }
        self.requeue(&claim.work)
    }

    /// Takes a claim out of the lists of those that are active.
    fn unlist(&mut self, claim: ClaimRef, terms: &Terms) -> Result<(), StoreError> {
        let lists = [Table::Active.key(), Table::Holders.at(&terms.vessel.0).and(&claim.cell.0)];
        let mut lists = lists.into_iter().chain(terms.paths_in.as_ref().map(reserved_key));
        lists.try_for_each(|list| self.tables.remove(claim.under(list)).map(drop))
    }

    /// The same, for good.
    pub(super) fn deactivate(&mut self, claim: ClaimRef, terms: &Terms) -> Result<(), StoreError> {
        for table in [Table::Asked, Table::Terms, Table::ClaimStamps] {
            self.tables.remove(claim.under(table.key()))?;
        }
        self.unlist(claim, terms)
    }

    fn note_overlaps(&mut self, cycle: u64, claims: Vec<ClaimRef>) {
        for claim in claims {
            self.tables.put(claim.under(overlaps_key(&claim.work, cycle)), &());
        }
    }

    /// For a store that was indexed with no list of overlaps.
    pub(crate) fn index_overlaps(&mut self) -> Result<(), StoreError> {
        let mut found = Vec::new();
        for row in self.tables.rows(Table::Claims.key().all()) {
            let (key, value) = row?;
            let (claim, record) = (ClaimRef::ending(&key)?, tables::value::<ClaimRecord>(&value)?);
            let claims = overlaps(claim, &record, &self.key_record(&claim.work)?);
            found.extend(record.terms.filter(|_| !claims.is_empty()).map(|it| (it.cycle, claims)));
        }
        found.into_iter().for_each(|(cycle, claims)| self.note_overlaps(cycle, claims));
        Ok(())
    }
}

pub(super) fn overlaps_key(work: &WorkId, cycle: u64) -> Key {
    Table::Overlaps.at(work).number(cycle)
}

/// The claims that `record` shows to have been held side by side: two that did the work of one
/// cycle, or one that was granted and then gave way.
fn overlaps(claim: ClaimRef, record: &ClaimRecord, key: &KeyRecord) -> Vec<ClaimRef> {
    let cycle = record.terms.as_ref().map(|terms| terms.cycle);
    let did_it_too = |(theirs, (done, _), other): &(u64, (bool, Order), ClaimRef)| {
        record.released.is_some() && *done && Some(*theirs) == cycle && *other != claim
    };
    match key.ended.filter(did_it_too) {
        Some((.., other)) => vec![claim, other],
        None => Vec::from_iter(record.yielded.and(record.lost).map(|_| claim)),
    }
}

//! What the index keeps of each claim and each key.
//!
//! Every field only ever moves one way (to a maximum, or from unknown to known), so the index is
//! the same whatever the order of arrival.

use creatura_ledger::store::Result;
use creatura_ledger::{
    ArticleId, Blob, CLOCK_SKEW_MAX, CellId, Digest, Entry, EntryId, Ledger, Name, Order, Place,
    Timestamp, Uptime, VesselId,
};
use serde::{Deserialize, Serialize};

use crate::index::tables::{self, Key, Table};
use crate::payload::articles::Offer;
use crate::session::ClaimKind;
use crate::work::key::{WorkId, short_hash};
use crate::{Certainty, ClaimRef, Paths, Payload};

impl ClaimRef {
    pub(crate) fn under(self, prefix: Key) -> Key {
        prefix.and(&self.work).and(&self.cell.0).and(&self.id.0)
    }

    /// The claims whose records an entry goes into.
    pub(crate) fn named_by(entry: &Entry, payload: &Payload) -> Vec<Self> {
        let own = |work, id| Self::new(work, entry.cell(), id);
        match payload {
            Payload::Claim(claim) => vec![own(&claim.work, entry.place().id)],
            Payload::Progress(it) | Payload::Release(it) | Payload::Handoff(it) => {
                vec![own(&it.work, it.claim)]
            }
            Payload::Stand(it) | Payload::Yield(it) => vec![own(&it.work, it.claim)],
            Payload::Confirm(it) => {
                it.takes.iter().map(|loser| loser.name()).chain([own(&it.work, it.claim)]).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The claim with which a stored key ends.
    pub(crate) fn ending(key: &[u8]) -> Result<Self> {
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
pub(crate) struct ClaimEntry {
    pub(crate) made: Heard,
    pub(crate) session: Option<Name>,
    pub(crate) vessel: VesselId,
    pub(crate) cycle: u64,
    pub(crate) generation: u64,
    pub(crate) offer: Option<Digest>,
    pub(crate) kind: ClaimKind,
}

/// The entries that concern one claim.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ClaimRecord {
    pub(crate) terms: Option<ClaimEntry>,
    pub(crate) certainty: Option<Certainty>,
    pub(crate) last_step: Option<Order>,
    pub(crate) delivered: Option<Heard>,
    pub(crate) released: Option<Order>,
    pub(crate) handed_off: Option<Order>,
    /// Whether it was handed off or taken over, and not for its holder's clean exit.
    pub(crate) has_failed: bool,
    pub(crate) taken: Option<Order>,
    pub(crate) yielded: Option<Order>,
    /// When it was taken over, or yielded after it had been granted, and to which claim.
    pub(crate) lost: Option<(Order, ClaimRef)>,
}

impl ClaimRecord {
    /// Whether it is done, and its end. A yield is none, since that claim never held.
    pub(crate) fn end(&self) -> Option<(bool, Order)> {
        let undone = self.handed_off.max(self.taken).map(|order| (false, order));
        self.released.map(|order| (true, order)).or(undone)
    }

    /// Whether its generation counts as used.
    pub(crate) fn raises_generation(&self) -> bool {
        self.end().is_some() || self.certainty == Some(Certainty::Confirmed)
    }

    pub(crate) fn is_active(&self) -> bool {
        self.terms.is_some() && self.end().is_none() && self.yielded.is_none()
    }

    /// Whether nothing has ended it but the revocation of its vessel, which counts as a hand-off
    /// by the claim's own entry. It stays listed as active until its time is up.
    pub(crate) fn is_only_revoked(&self) -> bool {
        let made = self.terms.as_ref().map(|terms| (false, terms.made.last));
        made.is_some() && self.end() == made && self.taken.or(self.yielded).is_none()
    }

    /// The claim to which it lost, unless its holder ended it too.
    pub(crate) fn winner(&self) -> Option<ClaimRef> {
        let own_end = self.released.or(self.handed_off);
        self.lost.filter(|_| self.terms.is_some() && own_end.is_none()).map(|(_, winner)| winner)
    }
}

/// What a key's claims add up to.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct KeyRecord {
    /// The highest of any claim that was confirmed, or that ended other than by yielding.
    pub(crate) generation: u64,
    /// The cycle and the end of the one that ranks highest, of those that were granted and have ended.
    pub(crate) ended: Option<(u64, (bool, Order), ClaimRef)>,
    /// The claim that lost last, and the one to which it did.
    pub(crate) lost: Option<(Order, ClaimRef, ClaimRef)>,
}

impl KeyRecord {
    /// What both add up to.
    pub(crate) fn and(self, other: Self) -> Self {
        let generation = self.generation.max(other.generation);
        Self { generation, ended: self.ended.max(other.ended), lost: self.lost.max(other.lost) }
    }

    /// Its row in the list of keys by the time of their end.
    pub(crate) fn end_key(&self) -> Option<Key> {
        let (_, (_, end), claim) = self.ended?;
        Some(Table::Ends.key().number(end.time.millis()).and(&claim.work))
    }

    /// Claims of an earlier cycle than this are void: the work that they name is done.
    pub(crate) fn cycle(&self) -> u64 {
        self.ended.map_or(0, |(cycle, (done, _), _)| cycle + u64::from(done))
    }

    pub(crate) fn is_done(&self) -> bool {
        self.ended.is_some_and(|(_, (done, _), _)| done)
    }
}

/// An entry, and from when the wait for the next one counts on this vessel.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Heard {
    pub(crate) last: Order,
    pub(crate) since: Timestamp,
}

impl Heard {
    /// The entry's own time keeps an old entry that arrives late from passing for life.
    pub(crate) fn new(last: Order, now: Timestamp) -> Self {
        Self { last, since: now.min(last.time.after(CLOCK_SKEW_MAX)) }
    }
}

/// The start of a holder's rows in `table`.
pub(crate) fn holder_key(table: Table, cell: CellId, session: Option<&Name>) -> Key {
    table.at(&cell.0).and(&session_hash(session))
}

/// The start of the list of a holder's active claims.
pub(crate) fn held_key(vessel: VesselId, cell: CellId, session: Option<&Name>) -> Key {
    Table::Holders.at(&vessel.0).and(&cell.0).and(&session_hash(session))
}

fn session_hash(session: Option<&Name>) -> [u8; 16] {
    short_hash("creatura session", session.map_or("", Name::as_str))
}

pub(crate) fn overlaps_key(work: &WorkId, cycle: u64) -> Key {
    Table::Overlaps.at(work).number(cycle)
}

/// The reads that judging and indexing share.
pub(crate) trait Records {
    /// The claims with which the keys under `prefix` end.
    fn claims_under(&self, prefix: &Key) -> Result<Vec<ClaimRef>>;
    fn claim_record(&self, claim: ClaimRef) -> Result<ClaimRecord>;
    fn key_record(&self, work: &WorkId) -> Result<KeyRecord>;
    fn offer_record(&self, work: &WorkId) -> Result<Option<OfferRecord>>;
    fn payload(&self, place: Place) -> Result<Payload>;
}

impl Records for Ledger {
    fn claims_under(&self, prefix: &Key) -> Result<Vec<ClaimRef>> {
        self.tables.keys(prefix, ClaimRef::ending)
    }

    fn claim_record(&self, claim: ClaimRef) -> Result<ClaimRecord> {
        Ok(self.tables.get(&claim.under(Table::Claims.key()))?.unwrap_or_default())
    }

    fn key_record(&self, work: &WorkId) -> Result<KeyRecord> {
        Ok(self.tables.get(&Table::Keys.at(work))?.unwrap_or_default())
    }

    fn offer_record(&self, work: &WorkId) -> Result<Option<OfferRecord>> {
        self.tables.get(&Table::Offers.at(work))
    }

    fn payload(&self, place: Place) -> Result<Payload> {
        Ok(self.entry(place)?.parsed(Payload::read))
    }
}

/// The latest article that offers a key.
#[derive(Serialize, Deserialize)]
pub(crate) struct OfferRecord {
    pub(crate) made: (Timestamp, ArticleId),
    pub(crate) json: Blob,
}

impl OfferRecord {
    pub(crate) fn offer(&self) -> Result<Offer> {
        serde_json::from_slice(&self.json).map_err(|_| tables::dangling())
    }
}

pub(crate) fn intent_key(claim: ClaimRef, is_stop: bool) -> Key {
    claim.under(Table::Intents.key()).and(&[u8::from(is_stop)])
}

/// When something arrived.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) wall: Timestamp,
    pub(crate) uptime: Option<Uptime>,
}

pub(crate) fn sign_stamp(cell: CellId, session: Option<&Name>) -> Key {
    holder_key(Table::SignStamps, cell, session)
}

pub(crate) fn claim_stamp(claim: ClaimRef) -> Key {
    claim.under(Table::ClaimStamps.key())
}

pub(crate) type Waiter = (u64, WorkId, Option<Paths>);

/// When a vessel last claimed an offer, and last yielded one.
pub(crate) type Taker = [Timestamp; 2];

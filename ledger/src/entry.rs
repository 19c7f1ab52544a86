//! An entry: a signed header, and a payload that the header names by hash.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use ed25519_dalek::VerifyingKey;
use serde::{Deserialize, Serialize};

use crate::codec::Blob;
use crate::privacy::{self, ERASED_PAYLOAD, FleetKey, OVERHEAD_BYTES_MAX, Parts};
use crate::trust::charter::KeyId;
use crate::{
    CellId, CellKey, Digest, EntryId, Flaw, FleetId, Order, OwnerKey, Place, Purpose, Signed,
    Timestamp,
};

/// The largest payload.
pub const PAYLOAD_BYTES_MAX: usize = 64 << 10;
const KIND_BYTES_MAX: usize = 32;
/// Numbers stay below this, so that every JSON reader holds them exactly and sums can't overflow.
pub const NUMBER_MAX: u64 = (1 << 53) - 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) cell: CellId,
    pub(crate) seq: u64,
    pub(crate) previous: Option<EntryId>,
    pub(crate) time: Timestamp,
    pub(crate) kind: String,
    payload: Digest,
}

/// An entry as it is sent and stored. Nothing about it is known to be true.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RawEntry {
    /// The header, in its envelope.
    pub header: Signed,
    /// The payload.
    pub payload: Blob,
}

/// An entry that has been read, but whose signature has not been checked.
pub(crate) struct Unverified(Entry);

/// An entry that its cell is known to have written: it was signed here, passed
/// a check, or comes from the store, which holds no others.
#[derive(Clone, Debug)]
pub struct Entry {
    pub(crate) raw: RawEntry,
    pub(crate) header: Header,
    pub(crate) id: EntryId,
    /// Where it lies in the log, once it does.
    pub(crate) position: u64,
    /// That of its payload, if this is encrypted and the key is held.
    pub(crate) key: Option<FleetKey>,
    has_text: bool,
    reading: Arc<Reading>,
}

/// Most entries are only passed on, so each of these is made when it is first read.
#[derive(Debug, Default)]
struct Reading {
    opened: OnceLock<Blob>,
    parsed: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl RawEntry {
    /// Its payload, as whoever has the owner's key can read it. Nothing is checked.
    pub fn read(&self, owner: &OwnerKey) -> Option<Blob> {
        let Unverified(mut entry) = self.clone().parse(owner.id().fleet()).ok()?;
        entry.key = entry.key_id().map(|id| FleetKey::of(owner, id));
        Some(entry.payload().to_vec().into())
    }

    fn parts(&self) -> Option<Parts<'_>> {
        Parts::of(&self.payload).filter(|_| self.header.is_hashed_whole())
    }

    pub(crate) fn parse(self, fleet: FleetId) -> Result<Unverified, Flaw> {
        if self.payload.len() > PAYLOAD_BYTES_MAX + self.parts().map_or(0, |_| OVERHEAD_BYTES_MAX) {
            return Err(Flaw::Oversized);
        }
        let header: Header = self.header.peek(Purpose::Entry, fleet)?;
        let linked = header.previous.is_some() == (header.seq > 0);
        if !linked || header.seq > NUMBER_MAX || !is_kind(&header.kind) {
            return Err(Flaw::Malformed);
        }
        Ok(Unverified(Entry::new(self, header)))
    }

    pub(crate) fn size(&self) -> usize {
        self.header.0.len() + self.payload.len()
    }
}

impl Unverified {
    pub(crate) fn place(&self) -> Place {
        self.0.place()
    }

    pub(crate) fn raw(&self) -> &RawEntry {
        &self.0.raw
    }

    pub(crate) fn parent(&self) -> Option<Place> {
        self.0.parent()
    }

    /// Whether its id stands for every byte of it, so that whoever names it vouches for it.
    pub(crate) fn is_pinned_by_id(&self) -> bool {
        self.0.raw.header.is_hashed_whole()
    }

    /// `key` is the endorsed key of the cell that the header names.
    pub(crate) fn check_signature(&self, key: &VerifyingKey) -> Result<(), Flaw> {
        self.0.raw.header.check(key)
    }

    /// Drops its text.
    pub(crate) fn erase(&mut self) {
        self.0.erased().into_iter().for_each(|raw| self.0.raw = raw);
    }

    pub(crate) fn is_erased(&self) -> bool {
        self.0.is_erased()
    }

    /// For one whose header is known to be its cell's word.
    pub(crate) fn check_payload(self, is_redacted: bool) -> Result<Entry, Flaw> {
        let (raw, is_erased) = (&self.0.raw, self.is_erased());
        let hash = raw.parts().map_or_else(|| payload_hash(&raw.payload), Parts::hash);
        let is_named = (hash == self.0.header.payload || is_erased && raw.payload.is_empty())
            && (is_redacted || !is_erased);
        is_named.then_some(self.0).ok_or(Flaw::Tampered)
    }

    /// For an entry from the store, which was checked on its way in.
    pub(crate) fn stored(self, position: u64) -> Entry {
        Entry { position, ..self.0 }
    }
}

impl Entry {
    fn new(raw: RawEntry, header: Header) -> Self {
        let id = EntryId(raw.header.hash().0);
        Self { raw, header, id, position: 0, key: None, has_text: true, reading: Arc::default() }
    }

    pub(crate) fn sign(
        key: &CellKey,
        fleet: FleetId,
        previous: Option<Place>,
        time: Timestamp,
        kind: &str,
        payload: Vec<u8>,
    ) -> Self {
        let header = Header {
            cell: key.id(),
            seq: previous.map_or(0, |place| place.seq + 1),
            previous: previous.map(|place| place.id),
            time,
            kind: kind.to_owned(),
            payload: Parts::of(&payload).map_or_else(|| payload_hash(&payload), Parts::hash),
        };
        let signed = Signed::new(&key.signing, Purpose::Entry, fleet, &header);
        Self::new(RawEntry { header: signed, payload: payload.into() }, header)
    }

    /// `None` if its payload is in the clear.
    pub(crate) fn key_id(&self) -> Option<KeyId> {
        self.raw.parts().map(|parts| parts.key)
    }

    /// Whether its text is a part of its own, which can be erased without the rest.
    pub fn has_parts(&self) -> bool {
        self.raw.parts().is_some()
    }

    /// Whether a redaction leaves nothing of its payload. That is so only for version 1: a later
    /// header does not say whether it has facts, which a relay could then drop too.
    pub fn is_erased_whole(&self) -> bool {
        !self.raw.header.is_hashed_whole()
    }

    pub(crate) fn is_erased(&self) -> bool {
        let is_blank = || {
            self.is_erased_whole()
                && self.raw.payload.is_empty()
                && self.header.payload != payload_hash(&[])
        };
        self.raw.parts().map_or_else(is_blank, Parts::is_erased)
    }

    /// What a redaction leaves of it, unless there is nothing to erase.
    pub(crate) fn erased(&self) -> Option<RawEntry> {
        let whole = || (self.is_erased_whole() && !self.raw.payload.is_empty()).then(Blob::default);
        let payload = self.raw.parts().map_or_else(whole, Parts::erased)?;
        Some(RawEntry { header: self.raw.header.clone(), payload })
    }

    /// The same, reading as it would after a redaction if it has parts.
    pub(crate) fn without_text(&self) -> Self {
        Self { has_text: false, reading: Arc::default(), ..self.clone() }
    }

    /// Its free texts.
    pub fn texts(&self) -> Vec<String> {
        privacy::texts_in(self.kind(), self.payload())
    }

    /// Where it stands in its cell's chain.
    pub fn place(&self) -> Place {
        Place { cell: self.header.cell, seq: self.header.seq, id: self.id }
    }

    /// Where it stands in the ledger.
    pub fn order(&self) -> Order {
        Order { time: self.header.time, place: self.place() }
    }

    /// The cell that wrote it.
    pub fn cell(&self) -> CellId {
        self.header.cell
    }

    /// Its kind, which says how to read its payload.
    pub fn kind(&self) -> &str {
        &self.header.kind
    }

    /// Its payload as written, but for text that is redacted. It is empty if it can't be decrypted.
    pub fn payload(&self) -> &[u8] {
        let Some(parts) = self.raw.parts() else {
            return if self.is_erased() { ERASED_PAYLOAD } else { &self.raw.payload };
        };
        let Some(key) = &self.key else { return &[] };
        self.reading.opened.get_or_init(|| {
            let entry = privacy::bound_to(self.header.cell, self.header.seq, self.kind());
            parts.open(key, &entry, self.kind(), self.has_text).unwrap_or_default()
        })
    }

    /// What `parse` makes of its kind and payload. That is kept while the ledger remembers the entry.
    pub fn parsed<T: Any + Clone + Send + Sync>(&self, parse: fn(&str, &[u8]) -> T) -> T {
        let make = || parse(self.kind(), self.payload());
        let kept = self
            .key
            .and_then(|_| self.reading.parsed.get_or_init(|| Box::new(make())).downcast_ref());
        kept.cloned().unwrap_or_else(make)
    }

    /// The entry that its cell wrote before it.
    pub fn parent(&self) -> Option<Place> {
        let Header { cell, seq, previous, .. } = self.header;
        previous.map(|id| Place { cell, seq: seq - 1, id })
    }
}

fn payload_hash(payload: &[u8]) -> Digest {
    Digest::of("creatura payload", &[payload])
}

pub(crate) fn is_kind(kind: &str) -> bool {
    (1..=KIND_BYTES_MAX).contains(&kind.len())
        && kind.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

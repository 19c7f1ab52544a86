//! An entry: a signed header, and a payload that the header names by hash.

use ed25519_dalek::VerifyingKey;
use serde::{Deserialize, Serialize};

use crate::codec::Blob;
use crate::{
    CellId, CellKey, Digest, EntryId, Flaw, FleetId, Order, Place, Purpose, Signed, Timestamp,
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
}

impl RawEntry {
    pub(crate) fn parse(self, fleet: FleetId) -> Result<Unverified, Flaw> {
        if self.payload.len() > PAYLOAD_BYTES_MAX {
            return Err(Flaw::Oversized);
        }
        let header: Header = self.header.peek(Purpose::Entry, fleet)?;
        let linked = header.previous.is_some() == (header.seq > 0);
        if !linked || header.seq > NUMBER_MAX || !is_kind(&header.kind) {
            return Err(Flaw::Malformed);
        }
        Ok(Unverified(Entry { id: EntryId(self.header.hash().0), header, raw: self, position: 0 }))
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

    /// For one whose header is known to be its cell's word.
    pub(crate) fn check_payload(self) -> Result<Entry, Flaw> {
        let is_named = payload_hash(&self.0.raw.payload) == self.0.header.payload;
        is_named.then_some(self.0).ok_or(Flaw::Tampered)
    }

    /// For an entry from the store, which was checked on its way in.
    pub(crate) fn stored(self, position: u64) -> Entry {
        Entry { position, ..self.0 }
    }
}

impl Entry {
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
            payload: payload_hash(&payload),
        };
        let signed = Signed::new(&key.signing, Purpose::Entry, fleet, &header);
        let id = EntryId(signed.hash().0);
        Self { raw: RawEntry { header: signed, payload: payload.into() }, header, id, position: 0 }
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

    /// Its payload as signed.
    pub fn payload(&self) -> &[u8] {
        &self.raw.payload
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

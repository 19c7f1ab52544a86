//! An encrypted payload:
//!
//! ```text
//! 0xff | key id (8) | length of the facts (4) | facts | text, or its hash (32) once it is erased
//! ```
//!
//! The header's hash covers the text only by its hash, so it holds after an erasure.

use super::key::{FleetKey, Reader};
use super::texts::{self, CUTS_MAX};
use crate::trust::charter::KeyId;
use crate::{Blob, CellId, Digest, codec};

/// No JSON begins so.
const SEALED: u8 = 0xff;
/// How much longer one can be than in the clear.
pub(crate) const OVERHEAD_BYTES_MAX: usize = 128 + 10 * CUTS_MAX;
const HEAD_BYTES: usize = 1 + size_of::<KeyId>() + 4;
/// What each part is bound to, besides its entry.
const FACTS: &[u8] = b"f";
const TEXT: &[u8] = b"t";

#[derive(Clone, Copy)]
pub(crate) struct Parts<'a> {
    pub(crate) key: KeyId,
    /// All but the text.
    lasting: &'a [u8],
    text: &'a [u8],
}

/// Keeps one entry's parts from passing for another's.
pub(crate) fn bound_to(cell: CellId, seq: u64, kind: &str) -> Vec<u8> {
    codec::encode(&(cell, seq, kind))
}

pub(crate) fn seal(
    key: &FleetKey,
    reader: &Reader,
    entry: &[u8],
    kind: &str,
    payload: &[u8],
) -> Vec<u8> {
    let (facts, texts) = texts::cut(kind, payload);
    let facts = key.seal(reader, &[FACTS, entry].concat(), &codec::encode(&facts));
    let text = (!texts.is_empty())
        .then(|| key.seal(reader, &[TEXT, entry].concat(), &codec::encode(&texts)));
    [&[SEALED][..], &key.id, &(facts.len() as u32).to_le_bytes(), &facts, &text.unwrap_or_default()]
        .concat()
}

impl<'a> Parts<'a> {
    pub(crate) fn of(payload: &'a [u8]) -> Option<Self> {
        let (key, rest) = payload.strip_prefix(&[SEALED])?.split_first_chunk()?;
        let length = u32::from_le_bytes(*rest.first_chunk()?) as usize;
        let (lasting, text) = payload.split_at_checked(HEAD_BYTES.checked_add(length)?)?;
        Some(Self { key: *key, lasting, text })
    }

    /// A nonce and a tag alone are longer than a hash.
    pub(crate) fn is_erased(self) -> bool {
        self.text.len() == size_of::<Digest>()
    }

    fn text_hash(self) -> Digest {
        self.text.try_into().map_or_else(|_| Digest::of("creatura text", &[self.text]), Digest)
    }

    pub(crate) fn hash(self) -> Digest {
        Digest::of("creatura parts", &[&self.text_hash().0, self.lasting])
    }

    /// The payload without its text, if that is shorter.
    pub(crate) fn erased(self) -> Option<Blob> {
        (self.text.len() > size_of::<Digest>())
            .then(|| [self.lasting, &self.text_hash().0].concat().into())
    }

    /// The payload as it was written, or as an erasure leaves it unless `with_text`.
    pub(crate) fn open(
        self,
        key: &FleetKey,
        entry: &[u8],
        kind: &str,
        with_text: bool,
    ) -> Option<Blob> {
        let facts =
            codec::decode(&key.open(&[FACTS, entry].concat(), &self.lasting[HEAD_BYTES..])?)?;
        let text = with_text.then(|| key.open(&[TEXT, entry].concat(), self.text)).flatten();
        let texts: Vec<Blob> = text.and_then(|text| codec::decode(&text)).unwrap_or_default();
        Some(texts::join(kind, facts, &texts))
    }
}

//! What a log holds, and the frame around each record:
//!
//! ```text
//! length of the body (4) | CRC-32 of the position (8), that length and the body (4) | body
//! ```

use serde::{Deserialize, Serialize};

use crate::{Blob, OwnerId, RawEntry, Signed, Timestamp, Uptime, codec};

pub(super) const HEAD_BYTES: usize = 8;
/// Far above the largest entry.
pub(super) const BODY_BYTES_MAX: usize = 1 << 20;

/// One thing that a store must never forget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    /// Closes a transaction. Records that none follows were never acknowledged.
    End(Moment),
    /// Whose ledger this is. It comes first.
    Owner(OwnerId),
    /// An article of the charter.
    Article(Signed),
    /// A cell's endorsement.
    Cell(Signed),
    /// An entry, even if it is void.
    Entry(RawEntry),
    /// A key with its value or its removal, which follows from nothing that is signed.
    Row(Blob, Option<Blob>),
    /// One step of carrying out the revocations before this was taken here, over so many entries.
    Step(u16),
}

/// When a transaction took place, so that its replay derives the very same rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    /// The time of day.
    pub now: Timestamp,
    /// The machine's uptime, if the ledger was told it.
    pub uptime: Option<Uptime>,
    /// Whether its records had arrived long before.
    pub is_late: bool,
}

impl Moment {
    /// For what arrived at a time that is not known. To take it for late is safe.
    pub(crate) fn unknown() -> Self {
        Self { now: Timestamp::from_millis(u64::MAX), uptime: None, is_late: true }
    }
}

impl Record {
    /// Adds it to `out`, as it must lie at `position` in a log.
    pub fn frame(&self, position: u64, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend([0; HEAD_BYTES]);
        codec::encode_into(self, out);
        let (head, body) = out[start..].split_at_mut(HEAD_BYTES);
        head.copy_from_slice(&head_of(position, body));
    }

    /// Its frame in the place of one of `length` bytes, unless it is longer. Zeros fill the rest.
    pub(super) fn frame_over(&self, position: u64, length: usize) -> Option<Vec<u8>> {
        let mut body = codec::encode(self);
        body.resize(length.checked_sub(HEAD_BYTES).filter(|room| *room >= body.len())?, 0);
        Some([&head_of(position, &body)[..], &body].concat())
    }

    /// The sound record with which `bytes` begin, if they lie at `position`; and its length.
    pub fn unframe(position: u64, bytes: &[u8]) -> Option<(Self, usize)> {
        let frame = bytes.get(..frame_length(bytes)?)?;
        let (head, body) = frame.split_at(HEAD_BYTES);
        (*head == head_of(position, body))
            .then(|| codec::decode_start(body))?
            .zip(Some(frame.len()))
    }
}

/// How long the frame says that it is, unless that is past the limit or `bytes` are too few.
pub(super) fn frame_length(bytes: &[u8]) -> Option<usize> {
    let body = u32::from_le_bytes(*bytes.first_chunk()?) as usize;
    (body <= BODY_BYTES_MAX).then_some(HEAD_BYTES + body)
}

fn head_of(position: u64, body: &[u8]) -> [u8; HEAD_BYTES] {
    let (length, mut sum) = (body.len() as u32, crc32fast::Hasher::new());
    for part in [&position.to_le_bytes()[..], &length.to_le_bytes(), body] {
        sum.update(part);
    }
    (u64::from(sum.finalize()) << 32 | u64::from(length)).to_le_bytes()
}

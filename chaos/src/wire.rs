//! Reading and forging frames, by `docs/protocol.md` and not by the types that write them.

use creatura_ledger::sync::{Batch, Page};
use creatura_ledger::trust::{NodeKey, Purpose, Signed};
use creatura_ledger::{Blob, CellId, Digest, EntryId, FleetId, Timestamp, VesselId, codec};
use serde::Serialize;
use serde::de::DeserializeOwned;

const VERSION: u8 = 2;
/// The first variant of both a request and an answer.
const SYNC: u8 = 0;

/// Variants of a request's body.
pub(crate) mod op {
    pub(crate) const GREET: u8 = 0;
    pub(crate) const PULL: u8 = 2;
    pub(crate) const PUSH: u8 = 3;
    pub(crate) const WRITE_FILE: u8 = 6;
    pub(crate) const SWAP: u8 = 9;
}

/// Variants of an answer's body.
pub(crate) mod reply {
    pub(crate) const REFUSED: u8 = 0;
    pub(crate) const COMPARED: u8 = 2;
    pub(crate) const PULLED: u8 = 3;
    pub(crate) const CHUNK: u8 = 5;
    pub(crate) const SWAPPED: u8 = 9;
}

/// Variants of a refusal.
pub(crate) mod refusal {
    pub(crate) const EPOCH: u8 = 3;
    pub(crate) const REVOKED: u8 = 8;
}

/// Cell, sequence number, previous entry, time, kind, and the payload's hash.
pub(crate) type EntryHead = (CellId, u64, Option<EntryId>, Timestamp, String, Digest);
/// Sender, its endorsement, time, nonce, receiver, epoch, the body's hash, and what concerns stores:
/// the sender's incarnation, whether it only visits, and a reminder.
pub(crate) type RequestHead =
    (VesselId, Signed, Timestamp, [u8; 16], VesselId, [u8; 16], Digest, OfStores);
type OfStores = (Option<Incarnation>, bool, Option<Signed>);
/// A store's incarnation, its life, its count of entries at the start, and of upheavals and entries now.
type Store = (Incarnation, u64, u64, u64, u64);
pub(crate) type StoreState = Option<Store>;
/// How many entries were new, and what the asker lacks.
pub(crate) type Swapped = Option<(u64, Batch)>;
/// The request's hash, the body's hash, and the store that answers.
pub(crate) type AnswerHead = (Digest, Digest, StoreState);
/// Number, members, whether it is chosen, is settled and calls the roll, and the sets that it retires.
pub(crate) type WitnessSet = (u64, Vec<(VesselId, Incarnation)>, bool, bool, bool, Vec<Digest>);
type Incarnation = (u64, bool);

/// What a driver carries.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, serde::Deserialize)]
pub(crate) enum Kind {
    Request,
    Answer,
    News,
}

/// A signed request or answer: its head and its body.
pub(crate) fn open(frame: &[u8]) -> Option<(Signed, Blob)> {
    codec::decode(frame.strip_prefix(&[VERSION, SYNC])?)
}

/// The fields of a body, if it is that variant.
pub(crate) fn fields<T: DeserializeOwned>(body: &[u8], variant: u8) -> Option<T> {
    codec::decode(body.strip_prefix(&[variant])?)
}

pub(crate) fn read_news(frame: &[u8]) -> Option<(u64, Page)> {
    fields(frame, VERSION)
}

/// What a frame carries of the ledger, and whether it is part of a sealed file.
pub(crate) fn cargo(kind: Kind, frame: &[u8]) -> (Batch, bool) {
    let (page, file) = match kind {
        Kind::News => return (read_news(frame).map(|it| it.1.batch).unwrap_or_default(), false),
        Kind::Request => (op::PUSH, op::WRITE_FILE),
        Kind::Answer => (reply::PULLED, reply::CHUNK),
    };
    let body = open(frame).map(|(_, body)| body).unwrap_or_default();
    let swapped = match kind {
        Kind::Request => fields::<(Page, Store)>(&body, op::SWAP).map(|it| it.0.batch),
        _ => fields::<Swapped>(&body, reply::SWAPPED).flatten().map(|it| it.1),
    };
    let batch = swapped.or_else(|| fields::<Page>(&body, page).map(|it| it.batch));
    (batch.unwrap_or_default(), body.first() == Some(&file))
}

pub(crate) fn body_hash(body: &[u8]) -> Digest {
    Digest::of("creatura body", &[body])
}

pub(crate) fn news(nonce: u64, page: &Page) -> Blob {
    codec::encode(&(VERSION, nonce, page)).into()
}

pub(crate) fn request(key: &NodeKey, fleet: FleetId, head: &RequestHead, body: Blob) -> Blob {
    codec::encode(&(VERSION, SYNC, key.sign(Purpose::Request, fleet, head), body)).into()
}

/// A well-signed answer to the request with this hash, whatever `reply` says.
pub(crate) fn answer(
    key: &NodeKey,
    fleet: FleetId,
    (to, store): (Digest, StoreState),
    reply: &impl Serialize,
) -> Blob {
    let body = Blob::from(codec::encode(reply));
    let head = key.sign(Purpose::Answer, fleet, &(to, body_hash(&body), store));
    codec::encode(&(VERSION, SYNC, head, body)).into()
}

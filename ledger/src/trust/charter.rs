//! The charter: the set of articles that the owner has signed.
//!
//! An article proves itself against the owner's public key, so anyone may relay it. One of a
//! kind that this release does not know is kept and relayed all the same.

use serde::{Deserialize, Serialize};

use super::signed::public_key;
use crate::codec::{self, Blob};
use crate::work::closing::Eviction;
use crate::work::key::WorkId;
use crate::work::offers::{Withdrawal, json};
use crate::{
    ArticleId, Contact, Digest, Flaw, FleetId, Name, Offer, OwnerId, OwnerKey, Place, Purpose,
    Signed, Timestamp, VesselId, WitnessSet,
};

const ENDORSEMENT: &str = "endorsement";
const REVOCATION: &str = "revocation";
const HUB: &str = "hub";
const OFFER: &str = "offer";
const WITHDRAWAL: &str = "withdrawal";
const WITNESSES: &str = "witnesses";
const BAN: &str = "ban";
const FLOORS: &str = "floors";
const EVICTION: &str = "eviction";

#[derive(Serialize, Deserialize)]
struct Body {
    kind: String,
    content: Blob,
}

/// The owner's word that a machine belongs to the fleet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Endorsement {
    /// The machine's signing key.
    pub vessel: VesselId,
    /// Its X25519 public key, for sealed files.
    pub seal: [u8; 32],
    /// Whether its keys are a secret that any number of throw-away machines share.
    pub runner: bool,
    /// What people call it.
    pub name: Name,
    /// When it was endorsed.
    pub time: Timestamp,
}

/// The owner's word that a vessel or a hub is out, and which of its entries still count.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Revocation {
    pub(crate) node: VesselId,
    /// Shared by the articles of a revocation whose tips don't fit in one.
    pub(crate) decree: Digest,
    pub(crate) time: Timestamp,
    pub(crate) reason: String,
    pub(crate) tips: Vec<Place>,
}

/// The owner's word that a vessel or a hub is served no more. A revocation follows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ban {
    pub(crate) node: VesselId,
    pub(crate) time: Timestamp,
    pub(crate) reason: String,
}

/// The owner's word that claims which are now void had used these generations.
pub(crate) type Floors = Vec<(WorkId, u64)>;

/// The owner's word that a key is a hub's, and where to find it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Announcement {
    pub(crate) hub: Contact,
    pub(crate) time: Timestamp,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Endorsement(Endorsement),
    Revocation(Revocation),
    Hub(Announcement),
    Offer(Offer),
    Withdrawal(Withdrawal),
    Witnesses(WitnessSet),
    Ban(Ban),
    Floors(Floors),
    Eviction(Eviction),
}

/// An article whose signature has been checked.
#[derive(Clone, Debug)]
pub struct Article {
    signed: Signed,
    /// `None` if this release can't read it.
    pub(crate) content: Option<Content>,
}

impl Article {
    /// Checks that `owner` signed this.
    pub fn verify(signed: Signed, owner: OwnerId) -> Result<Self, Flaw> {
        let body: Body = signed.peek(Purpose::Article, owner.fleet())?;
        signed.check(&public_key(&owner.0)?)?;
        let content = match body.kind.as_str() {
            ENDORSEMENT => read(&body.content).map(Content::Endorsement),
            REVOCATION => read(&body.content).map(Content::Revocation),
            HUB => read(&body.content).map(Content::Hub),
            OFFER => serde_json::from_slice(&body.content).ok().map(Content::Offer),
            WITHDRAWAL => serde_json::from_slice(&body.content).ok().map(Content::Withdrawal),
            WITNESSES => read(&body.content).map(Content::Witnesses),
            BAN => read(&body.content).map(Content::Ban),
            FLOORS => read(&body.content).map(Content::Floors),
            EVICTION => read(&body.content).map(Content::Eviction),
            _ => None,
        };
        Ok(Self { signed, content })
    }

    /// Whether it is of a kind that came with witness sets. Its signature is not checked.
    pub(crate) fn is_since_witnesses(signed: &Signed, fleet: FleetId) -> bool {
        let body = signed.peek::<Body>(Purpose::Article, fleet);
        body.is_ok_and(|it| [WITNESSES, BAN, FLOORS, EVICTION].contains(&it.kind.as_str()))
    }

    pub(crate) fn new(owner: &OwnerKey, content: Content) -> Self {
        let (kind, bytes) = match &content {
            Content::Endorsement(it) => (ENDORSEMENT, codec::encode(it)),
            Content::Revocation(it) => (REVOCATION, codec::encode(it)),
            Content::Hub(it) => (HUB, codec::encode(it)),
            Content::Offer(it) => (OFFER, json(it)),
            Content::Withdrawal(it) => (WITHDRAWAL, json(it)),
            Content::Witnesses(it) => (WITNESSES, codec::encode(it)),
            Content::Ban(it) => (BAN, codec::encode(it)),
            Content::Floors(it) => (FLOORS, codec::encode(it)),
            Content::Eviction(it) => (EVICTION, codec::encode(it)),
        };
        Self { signed: sign(owner, kind, bytes), content: Some(content) }
    }

    /// The hash that names it.
    pub fn id(&self) -> ArticleId {
        ArticleId(self.signed.hash().0)
    }

    /// The bytes to store or send.
    pub fn signed(&self) -> &Signed {
        &self.signed
    }

    /// What it says, if it endorses a vessel.
    pub fn endorsement(&self) -> Option<&Endorsement> {
        if let Some(Content::Endorsement(it)) = &self.content { Some(it) } else { None }
    }
}

/// Bytes after the known fields are a later release's. A revocation must bind an older node too.
fn read<T: serde::de::DeserializeOwned>(content: &[u8]) -> Option<T> {
    codec::decode_front(content).map(|(it, _)| it)
}

pub(crate) fn sign(owner: &OwnerKey, kind: &str, content: Vec<u8>) -> Signed {
    let body = Body { kind: kind.to_owned(), content: content.into() };
    Signed::new(&owner.0, Purpose::Article, owner.id().fleet(), &body)
}

//! The charter: the set of articles that the owner has signed.
//!
//! An article proves itself against the owner's public key, so anyone may relay it. One of a
//! kind that this release does not know is kept and relayed all the same.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::signed::public_key;
use crate::codec::{self, Blob};
use crate::{
    ArticleId, Contact, Digest, Flaw, FleetId, Name, OwnerId, OwnerKey, Place, Purpose, Signed,
    Timestamp, VesselId,
};

const ENDORSEMENT: &str = "endorsement";
const REVOCATION: &str = "revocation";
const HUB: &str = "hub";
const BAN: &str = "ban";
const KEY: &str = "key";
const SEALED: &str = "sealed";
/// The kind of the article that erases text.
pub const REDACTION: &str = "redaction";

/// Names a fleet key. It is random.
pub(crate) type KeyId = [u8; 8];
/// The start of a revoked node's id.
pub(crate) type Shunned = [u8; 8];

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Body {
    kind: String,
    content: Blob,
}

/// The owner's word that a machine belongs to the fleet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endorsement {
    /// The machine's signing key.
    pub vessel: VesselId,
    /// Its X25519 public key, for sealed files and the fleet's keys.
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

/// The owner's word that a key is a hub's, and where to find it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Announcement {
    pub(crate) hub: Contact,
    pub(crate) time: Timestamp,
}

/// The owner's word that there is a fleet key, with that key for some vessels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Shares {
    pub(crate) id: KeyId,
    /// One above that of each key that the owner then knew.
    pub(crate) number: u64,
    pub(crate) shuns: BTreeSet<Shunned>,
    pub(crate) sealed: Vec<(VesselId, Blob)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Endorsement(Endorsement),
    Revocation(Revocation),
    Hub(Announcement),
    Ban(Ban),
    Key(Shares),
    /// The kind and the content of a view's article, under that key.
    Sealed(KeyId, Blob),
    Redaction(Vec<Place>),
}

/// An article whose signature has been checked.
#[derive(Clone, Debug)]
pub struct Article {
    signed: Signed,
    body: Body,
    /// `None` if it is for a view, or for a later release.
    pub(crate) content: Option<Content>,
}

impl Article {
    /// Checks that `owner` signed this.
    pub fn verify(signed: Signed, owner: OwnerId) -> Result<Self, Flaw> {
        let article = Self::stored(signed, owner.fleet())?;
        article.signed.check(&public_key(&owner.0)?).map(|()| article)
    }

    /// Signs an article of this `kind`.
    pub fn sign(owner: &OwnerKey, kind: &str, content: Vec<u8>) -> Self {
        let body = Body { kind: kind.to_owned(), content: content.into() };
        Self::read(owner.sign(Purpose::Article, &body), body)
    }

    /// For one from the store, which was checked on its way in.
    pub(crate) fn stored(signed: Signed, fleet: FleetId) -> Result<Self, Flaw> {
        signed.peek(Purpose::Article, fleet).map(|body| Self::read(signed, body))
    }

    /// Bytes after the known fields are a later release's. A revocation must bind an older node too.
    fn read(signed: Signed, body: Body) -> Self {
        let content = match body.kind.as_str() {
            ENDORSEMENT => codec::decode_start(&body.content).map(Content::Endorsement),
            REVOCATION => codec::decode_start(&body.content).map(Content::Revocation),
            HUB => codec::decode_start(&body.content).map(Content::Hub),
            BAN => codec::decode_start(&body.content).map(Content::Ban),
            KEY => codec::decode_start(&body.content).map(Content::Key),
            SEALED => codec::decode_start(&body.content).map(|(id, it)| Content::Sealed(id, it)),
            REDACTION => codec::decode_start(&body.content).map(Content::Redaction),
            _ => None,
        };
        Self { signed, body, content }
    }

    pub(crate) fn new(owner: &OwnerKey, content: Content) -> Self {
        let (kind, bytes) = match &content {
            Content::Endorsement(endorsement) => (ENDORSEMENT, codec::encode(endorsement)),
            Content::Revocation(revocation) => (REVOCATION, codec::encode(revocation)),
            Content::Hub(announcement) => (HUB, codec::encode(announcement)),
            Content::Ban(ban) => (BAN, codec::encode(ban)),
            Content::Key(shares) => (KEY, codec::encode(shares)),
            Content::Sealed(id, sealed) => (SEALED, codec::encode(&(id, sealed))),
            Content::Redaction(places) => (REDACTION, codec::encode(places)),
        };
        Self::sign(owner, kind, bytes)
    }

    /// Has it give what was sealed in it as its body.
    pub(crate) fn reveal(&mut self, kind: String, content: Blob) {
        self.body = Body { kind, content };
    }

    /// Whether it hands out a fleet key.
    pub fn is_key(&self) -> bool {
        matches!(self.content, Some(Content::Key(_)))
    }

    /// Its kind, and what it says.
    pub fn body(&self) -> (&str, &[u8]) {
        (&self.body.kind, &self.body.content)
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

//! The charter: the set of articles that the owner has signed.
//!
//! An article proves itself against the owner's public key, so anyone may relay it. One of a
//! kind that this release does not know is kept and relayed all the same.

use serde::{Deserialize, Serialize};

use super::signed::public_key;
use crate::codec::{self, Blob};
use crate::{ArticleId, Flaw, Name, OwnerId, OwnerKey, Purpose, Signed, Timestamp, VesselId};

const ENDORSEMENT: &str = "endorsement";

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
    /// Its X25519 public key, if files may be sealed for it.
    pub seal: Option<[u8; 32]>,
    /// What people call it.
    pub name: Name,
    /// When it was endorsed.
    pub time: Timestamp,
}

/// An article whose signature has been checked.
#[derive(Clone, Debug)]
pub struct Article {
    signed: Signed,
    endorsement: Option<Endorsement>,
}

impl Article {
    /// Checks that `owner` signed this.
    pub fn verify(signed: Signed, owner: OwnerId) -> Result<Self, Flaw> {
        let body: Body = signed.peek(Purpose::Article, owner.fleet())?;
        signed.check(&public_key(&owner.0)?)?;
        let endorsement = (body.kind == ENDORSEMENT).then(|| codec::decode(&body.content));
        Ok(Self { signed, endorsement: endorsement.flatten() })
    }

    pub(crate) fn endorse(owner: &OwnerKey, endorsement: Endorsement) -> Self {
        let signed = sign(owner, ENDORSEMENT, codec::encode(&endorsement));
        Self { signed, endorsement: Some(endorsement) }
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
        self.endorsement.as_ref()
    }
}

pub(crate) fn sign(owner: &OwnerKey, kind: &str, content: Vec<u8>) -> Signed {
    let body = Body { kind: kind.to_owned(), content: content.into() };
    Signed::new(&owner.0, Purpose::Article, owner.id().fleet(), &body)
}

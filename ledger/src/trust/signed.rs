//! The envelope around everything signed:
//!
//! ```text
//! "creatura" | purpose (1) | version (1) | fleet id (32) | body | Ed25519 signature (64)
//! ```
//!
//! The signature covers all that precedes it, so it means nothing in another place or fleet.
//! Bytes are hashed and checked as they arrived, never encoded again.

use ed25519_dalek::{SIGNATURE_LENGTH, Signature, Signer, SigningKey, VerifyingKey};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::codec::{self, Blob};
use crate::{Digest, Flaw, FleetId, VesselId};

const MAGIC: &[u8; 8] = b"creatura";
/// Large things are signed by their hash, so an envelope is small.
const SIGNED_BYTES_MAX: usize = 64 << 10;

/// What a signature is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Purpose {
    /// An article of the charter, by the owner.
    Article = b'O',
    /// A cell's endorsement, by its vessel.
    Cell = b'C',
    /// An entry's header, by its cell.
    Entry = b'E',
    /// A request to join, by the vessel that asks.
    Join = b'J',
    /// A sync request, by its sender.
    Request = b'Q',
    /// The answer to a sync request, by its receiver.
    Answer = b'A',
    /// A knock at a crew's desk, by the body's cell.
    Knock = b'K',
    /// A part of a checkpoint, by the owner.
    Checkpoint = b'P',
}

impl Purpose {
    /// That of what is signed now. Each earlier one, from 1, stays valid.
    pub(crate) fn version(self) -> u8 {
        if self == Self::Entry { 2 } else { 1 }
    }
}

/// An envelope that nobody has checked yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signed(pub Blob);

impl Signed {
    pub(crate) fn new(
        key: &SigningKey,
        purpose: Purpose,
        fleet: FleetId,
        body: &impl Serialize,
    ) -> Self {
        let mut bytes = [opening(purpose, purpose.version(), fleet), codec::encode(body)].concat();
        bytes.extend(key.sign(&bytes).to_bytes());
        Self(bytes.into())
    }

    /// Reads the body *without checking the signature*, as is needed to learn who signed.
    pub fn peek<T: DeserializeOwned>(&self, purpose: Purpose, fleet: FleetId) -> Result<T, Flaw> {
        if self.0.len() > SIGNED_BYTES_MAX {
            return Err(Flaw::Oversized);
        }
        let rest = self.covered().strip_prefix(MAGIC).ok_or(Flaw::Malformed)?;
        let (&[tag, version], rest) = rest.split_first_chunk().ok_or(Flaw::Malformed)?;
        if tag != purpose as u8 || version == 0 {
            return Err(Flaw::Malformed);
        }
        if version > purpose.version() {
            return Err(Flaw::Newer);
        }
        let (signed_for, body) = rest.split_first_chunk().ok_or(Flaw::Malformed)?;
        if *signed_for != fleet.0 {
            return Err(Flaw::OtherFleet);
        }
        codec::decode(body).ok_or(Flaw::Malformed)
    }

    /// Checks that `vessel` signed this.
    pub fn check_vessel(&self, vessel: VesselId) -> Result<(), Flaw> {
        self.check(&public_key(&vessel.0)?)
    }

    /// Strict, so that every replica accepts exactly the same signatures.
    pub(crate) fn check(&self, key: &VerifyingKey) -> Result<(), Flaw> {
        let (covered, signature) = self.0.split_last_chunk().ok_or(Flaw::Malformed)?;
        key.verify_strict(covered, &Signature::from_bytes(signature)).map_err(|_| Flaw::Tampered)
    }

    /// The hash of what was signed. It leaves out the signature, of which a signer can make many,
    /// except for an entry of version 2, whose chain so fixes every byte.
    pub fn hash(&self) -> Digest {
        match self.is_hashed_whole() {
            true => Digest::of("creatura entry", &[&self.0]),
            false => Digest::of("creatura signed", &[self.covered()]),
        }
    }

    pub(crate) fn is_hashed_whole(&self) -> bool {
        self.0.strip_prefix(MAGIC).is_some_and(|rest| rest.starts_with(&[Purpose::Entry as u8, 2]))
    }

    fn covered(&self) -> &[u8] {
        &self.0[..self.0.len().saturating_sub(SIGNATURE_LENGTH)]
    }
}

/// The bytes with which every envelope of one purpose and version in one fleet begins.
pub(crate) fn opening(purpose: Purpose, version: u8, fleet: FleetId) -> Vec<u8> {
    [MAGIC, &[purpose as u8, version][..], &fleet.0].concat()
}

pub(crate) fn public_key(bytes: &[u8; 32]) -> Result<VerifyingKey, Flaw> {
    VerifyingKey::from_bytes(bytes).map_err(|_| Flaw::Malformed)
}

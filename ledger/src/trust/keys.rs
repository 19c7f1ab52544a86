//! Private keys. They are made from random bytes that the caller brings, and have no `Debug`.

use ed25519_dalek::SigningKey;
use serde::{Deserialize, Serialize};

use crate::{CellId, Digest, FleetId, Name, OwnerId, Purpose, Signed, VesselId};

/// The key that decides which machines belong to a fleet.
#[derive(Clone, Serialize, Deserialize)]
pub struct OwnerKey(pub(super) NodeKey);

impl OwnerKey {
    /// Its public half.
    pub fn id(&self) -> OwnerId {
        OwnerId(self.0.id().0)
    }

    pub(crate) fn secret(&self) -> [u8; 32] {
        self.0.clone().into()
    }

    pub(crate) fn sign(&self, purpose: Purpose, body: &impl Serialize) -> Signed {
        self.0.sign(purpose, self.id().fleet(), body)
    }
}

impl From<[u8; 32]> for OwnerKey {
    fn from(secret: [u8; 32]) -> Self {
        Self(secret.into())
    }
}

/// The key by which a node is known on the network. It is all that a hub has, and it can sign
/// entries only if the owner has endorsed it as a vessel.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "[u8; 32]", into = "[u8; 32]")]
pub struct NodeKey(SigningKey);

impl NodeKey {
    /// Its public half.
    pub fn id(&self) -> VesselId {
        VesselId(self.0.verifying_key().to_bytes())
    }

    /// Signs `body` for one purpose in one fleet.
    pub fn sign(&self, purpose: Purpose, fleet: FleetId, body: &impl Serialize) -> Signed {
        Signed::new(&self.0, purpose, fleet, body)
    }
}

impl From<[u8; 32]> for NodeKey {
    fn from(secret: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&secret))
    }
}

impl From<NodeKey> for [u8; 32] {
    fn from(key: NodeKey) -> Self {
        key.0.to_bytes()
    }
}

/// One machine's keys: for signing, for sealed files and the fleet's keys, and the seed of its cells' keys.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "[[u8; 32]; 3]", into = "[[u8; 32]; 3]")]
pub struct VesselKeys {
    pub(super) node: NodeKey,
    pub(crate) seal: [u8; 32],
    pub(super) cells: [u8; 32],
}

impl VesselKeys {
    /// Makes all three from 32 random bytes.
    pub fn from_seed(seed: [u8; 32]) -> Self {
        let contexts = ["creatura vessel key", "creatura seal key", "creatura cell seed"];
        contexts.map(|context| Digest::of(context, &[&seed]).0).into()
    }

    /// The public signing key.
    pub fn id(&self) -> VesselId {
        self.node.id()
    }

    /// The signing key, which is also the vessel's key on the network.
    pub fn node(&self) -> &NodeKey {
        &self.node
    }

    /// The cell of this name. Its key is derived, so a new cell needs no key file.
    pub fn cell(&self, fleet: FleetId, name: &Name) -> CellKey {
        let secret =
            Digest::of("creatura cell key", &[&self.cells, &fleet.0, name.as_str().as_bytes()]);
        let signing = SigningKey::from_bytes(&secret.0);
        let cell =
            Cell { vessel: self.id(), key: signing.verifying_key().to_bytes(), name: name.clone() };
        let endorsement = self.node.sign(Purpose::Cell, fleet, &cell);
        CellKey { signing, endorsement, vessel: cell.vessel, id: cell.id() }
    }

    pub(super) fn seal_public(&self) -> [u8; 32] {
        x25519_dalek::x25519(self.seal, x25519_dalek::X25519_BASEPOINT_BYTES)
    }
}

impl From<[[u8; 32]; 3]> for VesselKeys {
    fn from([signing, seal, cells]: [[u8; 32]; 3]) -> Self {
        Self { node: signing.into(), seal, cells }
    }
}

impl From<VesselKeys> for [[u8; 32]; 3] {
    fn from(keys: VesselKeys) -> Self {
        [keys.node.into(), keys.seal, keys.cells]
    }
}

/// The key with which one agent writes entries, and its vessel's endorsement of it.
#[derive(Clone)]
pub struct CellKey {
    pub(crate) signing: SigningKey,
    pub(crate) endorsement: Signed,
    /// The vessel that endorses it.
    pub vessel: VesselId,
    id: CellId,
}

impl CellKey {
    /// The cell's id.
    pub fn id(&self) -> CellId {
        self.id
    }

    /// Its vessel.
    pub fn vessel(&self) -> VesselId {
        self.vessel
    }

    /// Shows that the holder of this key has seen `challenge`.
    pub fn prove(&self, fleet: FleetId, challenge: Digest) -> Signed {
        Signed::new(&self.signing, Purpose::Knock, fleet, &challenge)
    }

    /// Whether `proof` is this key's, of `challenge`.
    pub fn has_proved(&self, fleet: FleetId, challenge: Digest, proof: &Signed) -> bool {
        proof.peek(Purpose::Knock, fleet) == Ok(challenge)
            && proof.check(&self.signing.verifying_key()).is_ok()
    }
}

/// What a vessel signs to endorse one of its cells.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cell {
    pub(crate) vessel: VesselId,
    pub(crate) key: [u8; 32],
    pub(crate) name: Name,
}

impl Cell {
    /// The name is part of the id, so no vessel can show one cell under two names.
    pub(crate) fn id(&self) -> CellId {
        let parts = [&self.vessel.0, &self.key, self.name.as_str().as_bytes()];
        CellId(Digest::of("creatura cell", &parts).0)
    }
}

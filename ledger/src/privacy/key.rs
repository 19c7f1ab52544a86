//! A fleet key: XChaCha20-Poly1305 under it, and HPKE to hand it to a vessel.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use hpke::aead::ChaCha20Poly1305;
use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256;
use hpke::{Deserializable, Kem, OpModeR, OpModeS, Serializable};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;

use crate::trust::charter::KeyId;
use crate::{Blob, Digest, FleetId, OwnerKey, VesselId, VesselKeys};

const NONCE_BYTES: usize = 24;
const SHARE_CONTEXT: &[u8] = b"creatura fleet key";

#[derive(Clone, Copy)]
pub(crate) struct FleetKey {
    pub(crate) id: KeyId,
    fleet: FleetId,
    secret: [u8; 32],
}

impl fmt::Debug for FleetKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FleetKey").field(&self.id).finish()
    }
}

impl FleetKey {
    /// Each follows from the owner's key, so a backup of that opens them all.
    pub(crate) fn of(owner: &OwnerKey, id: KeyId) -> Self {
        let secret = Digest::of("creatura fleet key", &[&owner.secret(), &id]).0;
        Self { id, fleet: owner.id().fleet(), secret }
    }

    /// A nonce and a ciphertext, which opens only with the same `context`.
    pub(crate) fn seal(&self, reader: &Reader, context: &[u8], plain: &[u8]) -> Vec<u8> {
        let chance = reader.chance(plain);
        let nonce: &[u8; NONCE_BYTES] = chance.first_chunk().expect("a hash is longer");
        let payload = Payload { msg: plain, aad: &[&self.fleet.0, context].concat() };
        let sealed = XChaCha20Poly1305::new(&self.secret.into()).encrypt(nonce.into(), payload);
        [&nonce[..], &sealed.expect("it is far below the cipher's limit")].concat()
    }

    pub(crate) fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, msg) = sealed.split_first_chunk::<NONCE_BYTES>()?;
        let payload = Payload { msg, aad: &[&self.fleet.0, context].concat() };
        XChaCha20Poly1305::new(&self.secret.into()).decrypt(nonce.into(), payload).ok()
    }

    /// Stands for `name`, to those who have this key.
    pub(crate) fn alias(&self, name: &[u8]) -> Digest {
        Digest::of("creatura alias", &[&self.secret, name])
    }

    /// It, for the vessel with this X25519 key alone. `None` if that is no sound key.
    pub(crate) fn share(&self, reader: &Reader, seal: &[u8; 32]) -> Option<Blob> {
        let to = <X25519HkdfSha256 as Kem>::PublicKey::from_bytes(seal).ok()?;
        let mut chance = ChaCha20Rng::from_seed(reader.chance(&[&self.secret[..], seal].concat()));
        let sealed =
            hpke::single_shot_seal_with_rng::<ChaCha20Poly1305, HkdfSha256, X25519HkdfSha256>(
                &OpModeS::Base,
                &to,
                SHARE_CONTEXT,
                &self.secret,
                &[&self.fleet.0[..], &self.id].concat(),
                &mut chance,
            );
        sealed.ok().map(|(key, sealed)| [&key.to_bytes()[..], &sealed].concat().into())
    }
}

/// A vessel's means to read its ledger, and to write in it.
pub(crate) struct Reader {
    pub(crate) vessel: VesselId,
    seal: [u8; 32],
    seed: [u8; 32],
    draws: Cell<u64>,
    /// Those that it has opened.
    pub(crate) keys: RefCell<BTreeMap<KeyId, FleetKey>>,
    /// The key for new entries, as of so many upheavals.
    pub(crate) current: Cell<Option<(u64, FleetKey)>>,
}

impl Reader {
    pub(crate) fn new(vessel: &VesselKeys, seed: [u8; 32]) -> Self {
        let (draws, keys, current) = Default::default();
        Self { vessel: vessel.id(), seal: vessel.seal, seed, draws, keys, current }
    }

    /// Random bytes for use `with` something. A machine that is put back to a snapshot repeats its
    /// seed and its count, and must not repeat a nonce for other bytes.
    pub(crate) fn chance(&self, with: &[u8]) -> [u8; 32] {
        let draw = self.draws.replace(self.draws.get() + 1);
        Digest::of("creatura chance", &[&self.seed, &draw.to_le_bytes(), with]).0
    }

    pub(crate) fn open_share(&self, fleet: FleetId, id: KeyId, share: &[u8]) -> Option<FleetKey> {
        let (key, sealed) = share.split_at_checked(32)?;
        let key = <X25519HkdfSha256 as Kem>::EncappedKey::from_bytes(key).ok()?;
        let own = <X25519HkdfSha256 as Kem>::PrivateKey::from_bytes(&self.seal).ok()?;
        let secret = hpke::single_shot_open::<ChaCha20Poly1305, HkdfSha256, X25519HkdfSha256>(
            &OpModeR::Base,
            &own,
            &key,
            SHARE_CONTEXT,
            sealed,
            &[&fleet.0[..], &id].concat(),
        );
        Some(FleetKey { id, fleet, secret: secret.ok()?.try_into().ok()? })
    }
}

//! A fleet key: XChaCha20-Poly1305 under it, and HPKE to hand it to a vessel.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;

use chacha20::{R20, hchacha};
use hpke::aead::ChaCha20Poly1305;
use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256;
use hpke::{Deserializable, Kem, OpModeR, OpModeS, Serializable};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};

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
        let ((cipher, short), mut sealed) = (self.cipher(nonce), plain.to_vec());
        let bound = Aad::from([&self.fleet.0, context].concat());
        cipher
            .seal_in_place_append_tag(short, bound, &mut sealed)
            .expect("it is far below the cipher's limit");
        [&nonce[..], &sealed].concat()
    }

    pub(crate) fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, sealed) = sealed.split_first_chunk()?;
        let ((cipher, short), mut plain) = (self.cipher(nonce), sealed.to_vec());
        let bound = Aad::from([&self.fleet.0, context].concat());
        let length = cipher.open_in_place(short, bound, &mut plain).ok()?.len();
        plain.truncate(length);
        Some(plain)
    }

    /// XChaCha20-Poly1305 is the plain one under a key from the nonce's start. ring has only that,
    /// and is several times as fast on an entry's few bytes as the crate that has both.
    fn cipher(&self, nonce: &[u8; NONCE_BYTES]) -> (LessSafeKey, Nonce) {
        let start: [u8; 16] = std::array::from_fn(|at| nonce[at]);
        let short = std::array::from_fn(|at| if at < 4 { 0 } else { nonce[12 + at] });
        let key = hchacha::<R20>(&self.secret.into(), &start.into());
        let key = UnboundKey::new(&CHACHA20_POLY1305, &key).expect("it has 32 bytes");
        (LessSafeKey::new(key), Nonce::assume_unique_for_key(short))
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

#[cfg(test)]
#[test]
fn what_is_sealed_is_just_what_xchacha20_poly1305_gives() {
    use chacha20poly1305::aead::{Aead, Payload};
    use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
    let key = FleetKey::of(&[1; 32].into(), [2; 8]);
    let reader = Reader::new(&VesselKeys::from_seed([3; 32]), [4; 32]);
    for length in [0, 1, 64, 1000] {
        let (plain, aad) = (vec![5; length], [&key.fleet.0[..], b"c"].concat());
        let sealed = key.seal(&reader, b"c", &plain);
        let (nonce, rest) = sealed.split_first_chunk::<NONCE_BYTES>().unwrap();
        let theirs = XChaCha20Poly1305::new(&key.secret.into());
        assert_eq!(rest, theirs.encrypt(nonce.into(), Payload { msg: &plain, aad: &aad }).unwrap());
        assert_eq!([b"c", b"d"].map(|it| key.open(it, &sealed)), [Some(plain), None]);
    }
}

//! The 32-byte names of things: hex in text, raw bytes in binary formats.

use std::fmt;
use std::str::FromStr;

use data_encoding::HEXLOWER_PERMISSIVE as HEX;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Timestamp;

/// The text is not a whole id.
#[derive(Debug, thiserror::Error)]
#[error("an id is 64 hex digits")]
pub struct BadId;

/// serde would visit each byte. A float is the one wider thing that bincode writes as it is.
fn to_words(bytes: &[u8; 32]) -> [f64; 4] {
    std::array::from_fn(|at| f64::from_le_bytes(bytes.as_chunks().0[at]))
}

fn from_words(words: [f64; 4]) -> [u8; 32] {
    let mut bytes = [0; 32];
    bytes.copy_from_slice(words.map(f64::to_le_bytes).as_flattened());
    bytes
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; 32]);

        impl $name {
            /// The first eight hex digits, as tables and logs show it.
            pub fn short(&self) -> String {
                HEX.encode(&self.0[..4])
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&HEX.encode(&self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.short())
            }
        }

        impl FromStr for $name {
            type Err = BadId;
            fn from_str(text: &str) -> Result<Self, BadId> {
                let bytes = HEX.decode(text.as_bytes()).map_err(|_| BadId)?;
                bytes.try_into().map(Self).map_err(|_| BadId)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                if out.is_human_readable() { out.collect_str(self) } else { to_words(&self.0).serialize(out) }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                if input.is_human_readable() {
                    String::deserialize(input)?.parse().map_err(de::Error::custom)
                } else {
                    Deserialize::deserialize(input).map(from_words).map(Self)
                }
            }
        }
    )*};
}

ids! {
    /// The owner's Ed25519 public key: all that is needed to check a fleet's ledger.
    OwnerId,
    /// A hash of the owner's public key. Every signature covers it.
    FleetId,
    /// A machine's Ed25519 public key, which is also its libp2p identity.
    VesselId,
    /// A hash of a cell's vessel, its key and its name.
    CellId,
    /// The hash of an entry's header.
    EntryId,
    /// The hash of something that the owner signed.
    ArticleId,
    /// A BLAKE3 hash. Two ledgers with one digest hold the same entries.
    Digest,
}

impl Digest {
    /// Hashes `parts` under a `context` that names the use. Only the last part may vary in length.
    pub fn of(context: &str, parts: &[&[u8]]) -> Self {
        let mut hasher = blake3::Hasher::new();
        hasher.update(context.as_bytes()).update(&[0]);
        for part in parts {
            hasher.update(part);
        }
        Self(hasher.finalize().into())
    }

    /// Its first eight bytes.
    pub fn number(self) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|i| self.0[i]))
    }
}

impl OwnerId {
    /// The fleet that this key owns.
    pub fn fleet(&self) -> FleetId {
        FleetId(Digest::of("creatura fleet", &[&self.0]).0)
    }
}

/// Where an entry stands in its cell's chain. It names exactly one entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    /// Who wrote it.
    pub cell: CellId,
    /// How many entries precede it in the chain.
    pub seq: u64,
    /// Its id.
    pub id: EntryId,
}

/// Where an entry stands in the ledger: by time, then cell, sequence number and id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Order {
    /// When its writer says it was written.
    pub time: Timestamp,
    /// Its place in its cell's chain.
    pub place: Place,
}

#[cfg(test)]
#[test]
fn an_id_is_its_bytes_even_if_those_spell_no_number() {
    use crate::codec::{decode, encode};
    for word in [0x7ff0_0000_0000_0001_u64, 0xfff8_0000_0000_0102, 1 << 63, 1] {
        let bytes = word.to_le_bytes().repeat(4);
        let id: Digest = decode(&bytes).unwrap();
        assert_eq!((&id.0[..], encode(&id)), (&bytes[..], bytes.clone()));
    }
}

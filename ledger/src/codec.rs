//! The binary encoding behind every stored and sent format: bincode, with a size limit.

use std::fmt;
use std::ops::Deref;

use bincode::config::{Config, standard};
use bytes::Bytes;
use data_encoding::BASE64;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Without a limit, a length prefix alone makes bincode allocate until the process aborts.
/// bincode counts integers at their size in memory, so this is well above the largest frame.
const DECODE_BYTES_MAX: usize = 8 << 20;

fn config() -> impl Config {
    standard().with_limit::<DECODE_BYTES_MAX>()
}

/// Encodes one of the project's formats.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, config())
        .expect("the formats hold only types that bincode can write, and memory does not fail")
}

/// Decodes exactly one `T`; `None` if the bytes are short, too long or something else.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (value, used) = bincode::serde::decode_from_slice(bytes, config()).ok()?;
    (used == bytes.len()).then_some(value)
}

/// Decodes a `T` that may be followed by a later release's fields.
pub fn decode_start<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    bincode::serde::decode_from_slice(bytes, config()).ok().map(|(value, _)| value)
}

/// The same as [`encode`], at the end of `out`.
pub(crate) fn encode_into(value: &impl Serialize, out: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, out, config()).expect("memory does not fail");
}

/// Pairs of bytes. They skip serde, which would visit each byte.
pub(crate) fn encode_rows(rows: &[(&[u8], &[u8])]) -> Vec<u8> {
    bincode::encode_to_vec(rows, config()).expect("memory does not fail")
}

pub(crate) fn decode_rows(bytes: &Bytes) -> Option<Vec<(Bytes, Bytes)>> {
    let (rows, _): (Vec<(&[u8], &[u8])>, _) =
        bincode::borrow_decode_from_slice(bytes, config()).ok()?;
    Some(
        rows.into_iter()
            .map(|(key, value)| (bytes.slice_ref(key), bytes.slice_ref(value)))
            .collect(),
    )
}

/// Bytes that are cheap to clone: length-prefixed in binary formats, base64 in JSON.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Blob(Bytes);

impl Deref for Blob {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes>", self.len())
    }
}

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if out.is_human_readable() {
            out.serialize_str(&BASE64.encode(self))
        } else {
            self.0.serialize(out)
        }
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        if input.is_human_readable() {
            let text = String::deserialize(input)?;
            BASE64.decode(text.as_bytes()).map(Self::from).map_err(de::Error::custom)
        } else {
            Bytes::deserialize(input).map(Self)
        }
    }
}

//! What keeps payloads from a hub, and lets their text be erased. `docs/protocol.md` has the formats.

mod key;
mod parts;
mod texts;

pub(crate) use key::{FleetKey, Reader};
pub(crate) use parts::{OVERHEAD_BYTES_MAX, Parts, bound_to, seal};
pub(crate) use texts::texts_in;
pub use texts::{ERASED_PAYLOAD, REDACTED};

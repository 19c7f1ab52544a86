//! The world in one process and each truck in another. `docs/convoy.md` says whom that trusts.

mod host;
mod join;
mod wire;

pub use self::host::Venue;
pub use self::join::{Applicant, Papers, join};

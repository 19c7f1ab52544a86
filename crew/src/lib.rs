//! A crew: seats from one manifest, each a creatura with a cell, in a process that a kernel supervises.
//!
//! [`Kernel`] keeps the desk, the gateway and the tools, and restarts bodies. A body, [`live`], runs
//! the loop for each ask and has no other power. [`CrewClient`] is the person's side. `docs/crew.md` is
//! the manual.

/// An error of no particular kind, from the arguments of `format!`.
macro_rules! err {
    ($($words:tt)*) => { creatura_actors::Error::other(format!($($words)*)) };
}

/// Returns such an error.
macro_rules! bail {
    ($($words:tt)*) => { return Err(err!($($words)*)) };
}

mod afar;
mod answer;
mod body;
mod client;
mod clock;
mod default;
mod duty;
mod entries;
mod hash;
mod kernel;
mod locking;
mod manifest;
mod parcels;
mod servers;
mod storage;
mod text;
mod waits;
mod wire;

pub use self::answer::SeatAnswer;
pub use self::body::{Parting, live};
pub use self::client::CrewClient;
pub use self::clock::serve_clock;
pub use self::default::write_default;
pub use self::entries::{Birth, CrewEntry, Parcel, Presence, SeatStatus, VIEW, read_seats};
pub use self::hash::content_hash;
pub use self::kernel::{Kernel, Setup};
pub use self::manifest::{Manifest, Origin};
pub use self::storage::memory::Kept;
pub use self::storage::start::Start;
pub use self::storage::talks::Talk;
pub use self::wire::{Ask, Ending, Fate, Heard, Pending, Seat};

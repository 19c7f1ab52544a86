//! How Creatura's ledgers find and fill their differences.
//!
//! [`Protocol`] decides everything: admission, catch-up, retries and redial. It has no sockets
//! and no clock. A [`Driver`] carries its frames over a [`Link`], and [`p2p::Libp2p`] is the
//! driver for real networks, to which [`http::WithHttp`] adds hubs by URL.
//! [`join`] redeems a ticket. `docs/protocol.md` gives the frames.
//!
//! ```
//! use std::time::Duration;
//!
//! use creatura_ledger::store::MemoryDisk;
//! use creatura_ledger::trust::VesselKeys;
//! use creatura_ledger::{Identity, Ledger, Timestamp};
//! use creatura_mesh::{Command, Config, Operation, Now, Protocol, Target};
//!
//! let now = Now { wall: Timestamp::default(), steady: Duration::ZERO };
//! let keys = VesselKeys::from_seed([2; 32]);
//! let me = Identity::found([1; 32].into(), keys, "laptop".parse()?, now.wall);
//! let mut ledger = Ledger::open(MemoryDisk::default().open(), me.owner())?;
//! let mut protocol = Protocol::new(me, Config::default(), [3; 32], &ledger)?;
//!
//! let there = Target::Address("192.0.2.1:7557".to_owned());
//! protocol.start(&mut ledger, Operation::Sync, vec![there], now);
//! assert!(matches!(protocol.poll_command(), Some(Command::Dial(..))));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod hello;
pub mod http;
mod join;
mod link;
pub mod p2p;
mod protocol;
#[cfg(test)]
mod tests;
mod wire;

pub use join::{JoinError, join};
pub use link::{Command, Driver, DriverError, Event, Link, Receipt, Target, is_loopback};
pub use protocol::dialer::contacts;
pub use protocol::operation::{Enough, Leg, Operation, SyncId, Synced};
pub use protocol::{Config, Now, Protocol, Refused, Report, UNKNOWN_HUB};
pub use wire::{FRAME_BYTES_MAX, JoinRefusal};

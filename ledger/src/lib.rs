//! Creatura's signed ledger: a set of entries that every machine keeps whole. It knows no sockets,
//! no clock, and not what an entry means: time and randomness are passed in, and a [`view`] reads
//! the entries.
//!
//! | to | see |
//! |---|---|
//! | found or join a fleet | [`Identity`], and the [`trust`] module |
//! | write and read | [`Ledger::append`], [`Ledger::lines`] |
//! | move entries between ledgers | [`Ledger::wants`], [`Ledger::serve`], [`Ledger::merge`], [`sync`] |
//! | shut a machine out | [`Ledger::ban`], [`fleet::Weighing`], [`Ledger::revoke`], [`Ledger::resettle`] |
//! | keep payloads from hubs, and erase text | [`Ledger::open_as`], [`Ledger::tend_keys`], [`Ledger::redact`] |
//! | spare a runner the history | [`checkpoint`] |
//! | seal a file | [`files`] |
//! | keep a ledger | [`store`], [`Ledger::verify`], [`Ledger::export`] |
//!
//! ```
//! use creatura_ledger::store::MemoryDisk;
//! use creatura_ledger::trust::VesselKeys;
//! use creatura_ledger::{Filter, Identity, Ledger, Timestamp};
//!
//! let now = Timestamp::from_millis(1_800_000_000_000);
//! // Real keys come from random bytes.
//! let me = Identity::found([1; 32].into(), VesselKeys::from_seed([2; 32]), "laptop".parse()?, now);
//! let mut ledger = Ledger::open_as(MemoryDisk::default().open(), me.owner(), (me.keys(), [3; 32]), &[])?;
//! ledger.enrol(me.article())?;
//! ledger.tend_keys(me.owner_key().unwrap(), now)?;
//!
//! ledger.append(&me.cell(&"shell".parse()?), now, "x-deploy", b"{}".to_vec())??;
//! assert_eq!(ledger.lines(&Filter::default(), None)?.lines[0].author.name.as_str(), "shell");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod codec;
mod entry;
pub mod files;
mod flaw;
mod frontier;
mod id;
mod ledger;
mod privacy;
pub mod store;
mod tables;
#[cfg(test)]
mod tests;
mod time;
pub mod trust;

pub use codec::Blob;
pub use entry::{Entry, NUMBER_MAX, PAYLOAD_BYTES_MAX};
pub use flaw::Flaw;
pub use id::{ArticleId, BadId, CellId, Digest, EntryId, FleetId, Order, OwnerId, Place, VesselId};
pub use ledger::read::{Filter, Line, Lines};
pub use ledger::{
    Ledger, checkpoint, fleet::Author, incarnation::Witness, revocation::Revoked, view,
};
pub use privacy::{ERASED_PAYLOAD, REDACTED};
pub use time::{CLOCK_SKEW_MAX, Timestamp, Uptime};
pub use trust::{CellKey, Identity, Name, OwnerKey};
use {fleet::*, sync::*, trust::*};

/// What a ledger says of the fleet's machines, and of revoking one.
pub mod fleet {
    pub use crate::ledger::fleet::{Activity, Vessel};
    pub use crate::ledger::keyring::Keyed;
    pub use crate::ledger::revocation::REASON_BYTES_MAX;
    pub use crate::ledger::tickets::{BadTicket, TicketHash};
    pub use crate::ledger::weighing::{Keep, Kept, Verdicts, Weighing};
    pub use crate::ledger::{chain::Fork, incarnation::Incarnation};
}

/// How entries move between ledgers, and in and out of files.
pub mod sync {
    pub use crate::frontier::{Branch, Frontier, Mark, Outline};
    pub use crate::ledger::merge::{Batch, Merged};
    pub use crate::ledger::portable::{EXPORT_VERSION, Record, Records};
    pub use crate::ledger::swap::{Level, SWAP_ENTRIES_MAX};
    pub use crate::ledger::transfer::{Item, Page, Want};
    pub use crate::ledger::{Changes, verify::Checked};
    pub use crate::{entry::RawEntry, flaw::Flaws};
}

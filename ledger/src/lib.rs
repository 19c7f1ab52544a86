//! Creatura's signed work ledger. It knows no sockets and no clock: time and randomness are
//! passed in.
//!
//! | to | see |
//! |---|---|
//! | found or join a fleet | [`Identity`], [`Ticket`], [`JoinRequest`], [`Membership`] |
//! | write, and read who holds what | [`Ledger::act`], [`Ledger::board`], [`Ledger::lines`] |
//! | win a key, and keep it | [`Ledger::bid`], [`Ledger::decide`], [`Ledger::tend_watches`] |
//! | say who confirms claims | [`Ledger::quorum`], [`Ledger::tally`], [`Ledger::propose_witnesses`] |
//! | speak for an agent tool's session | [`Ledger::record`], [`Ledger::outlook`] |
//! | offer work | [`Ledger::offer`], [`Ledger::takeable`] |
//! | record a crew | [`CrewEntry`], [`Ledger::roster`] |
//! | move entries between ledgers | [`Frontier`], [`Ledger::wants`], [`Ledger::serve`], [`Ledger::merge`] |
//! | shut a machine out | [`Ledger::ban`], [`Ledger::weigh_revocation`], [`Ledger::revoke`] |
//! | share a file | [`seal`], [`Shelf`], [`Ledger::files`] |
//! | keep a ledger | [`store`], [`Ledger::verify`], [`Ledger::export`] |
//!
//! ```
//! use creatura_ledger::store::MemoryDisk;
//! use creatura_ledger::{Act, Bid, Denial, Identity, Ledger, Timestamp, VesselKeys};
//!
//! let now = Timestamp::from_millis(1_800_000_000_000);
//! // Real keys come from random bytes.
//! let me = Identity::found([1; 32].into(), VesselKeys::from_seed([2; 32]), "laptop".parse()?, now);
//! let mut ledger = Ledger::open(MemoryDisk::default().open(), me.owner())?;
//! ledger.enrol(me.article())?;
//!
//! let claim = Act::Claim(Bid::new("issue-42".parse()?));
//! let first = ledger.act(&me.cell(&"codex".parse()?), None, [claim.clone()], now)?;
//! let second = ledger.act(&me.cell(&"shell".parse()?), None, [claim], now)?;
//! assert_eq!(first.denial, None);
//! assert!(matches!(second.denial, Some(Denial::Taken(by)) if by.holder.name.as_str() == "codex"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod codec;
mod entry;
mod files;
mod flaw;
mod frontier;
mod id;
mod ledger;
pub mod store;
mod tables;
#[cfg(test)]
mod tests;
mod time;
mod trust;
mod work;

pub use codec::Blob;
pub use entry::{Order, PAYLOAD_BYTES_MAX, Place, RawEntry};
pub use files::FILE_BYTES_MAX;
pub use files::folder::Folder;
pub use files::listing::Shared;
pub use files::seal::{SealError, seal, unseal};
pub use files::shelf::{Shelf, Stock};
pub use flaw::{Flaw, Flaws};
pub use frontier::{Branch, Frontier, Mark, Outline};
pub use id::{ArticleId, BadId, CellId, Digest, EntryId, FleetId, OwnerId, VesselId};
pub use ledger::chain::Fork;
pub use ledger::fleet::{Activity, Author, BadTicket, Vessel};
pub use ledger::merge::{Batch, Merged};
pub use ledger::portable::{EXPORT_VERSION, Record, Records};
pub use ledger::read::{Filter, Line, Lines};
pub use ledger::revocation::{Keep, Kept, REASON_BYTES_MAX, Revoked, Verdicts};
pub use ledger::transfer::{Item, Page, Want};
pub use ledger::verify::Checked;
pub use ledger::{Changes, Ledger};
pub use time::Timestamp;
pub(crate) use trust::charter::{Announcement, Ban, Floors, Revocation};
pub use trust::charter::{Article, Endorsement};
pub use trust::invitation::{
    BadMembership, Contact, Identity, JoinRequest, Membership, RunnerSecret, Ticket,
};
pub use trust::keys::{CellKey, NodeKey, OwnerKey, VesselKeys};
pub use trust::name::{BadName, Name};
pub use trust::signed::{Purpose, Signed};
pub use trust::token::{BadToken, TOKEN_BYTES_MAX, Token, holds_secret};
pub use trust::witness::{
    Absence, Attendance, Incarnation, Poll, Quorum, Tally, WITNESS_COUNTS, Witness, WitnessSet,
};
pub use work::act::{Act, Acted, Denial};
pub use work::board::{BoardPage, BoardRow, Standing, State};
pub use work::briefing::Briefing;
pub use work::claims::{CLOCK_SKEW_MAX, ClaimRef};
pub use work::closing::{Closing, Recall};
pub use work::contest::{Bid, Decision, Hearing, LEASE_DEFAULT, LEASE_WATCHED, RIVAL_TIME_MAX};
pub use work::crew::{Berth, Birth, CrewEntry, Parcel, Presence};
pub use work::declare::Declaration;
pub use work::key::{BadKey, Work, WorkKey};
pub use work::lease::{ASKING_TIME_MAX, GRACE_MAX, LINGER_TIME_MAX, Term, Uptime, wind_down};
pub use work::offers::{OFFER_BYTES_MAX, Offer, OfferPage, OfferState, Offered};
pub use work::paths::{BadGlob, Glob, Paths};
pub use work::payload::{
    Claim, Decline, Footing, Hardware, Heartbeat, Hello, Intent, Leave, Payload, Report, Rival,
    Roll, SealedFile, Verdict, Wait, Warning, Wish,
};
pub use work::queue::Turn;
pub use work::repo::{BadRepo, Repo};
pub use work::session::deed::{Deed, Happening, IDLE_DEFAULT, RESERVATIONS_MAX};
pub use work::session::outlook::{Inquiry, Outlook};
pub use work::session::{RepoFile, Stake};
pub use work::tend::{Process, Tended, Tenure, Unsettled, Watched};

//! What the entries of Creatura's ledger mean for work: claims, their witnesses, tasks and
//! sessions. These are pure rules, with no sockets and no clock.
//!
//! | to | see |
//! |---|---|
//! | write, and read who holds what | [`Board::act`], [`Board::page`] |
//! | win a key, and keep it | [`Board::bid`], [`Board::decide`], [`Board::tend_watches`] |
//! | say who confirms claims | [`Board::quorum`], [`Board::tally`], [`Board::propose_witnesses`] |
//! | speak for an agent tool's session | [`Board::record`], [`Board::report_to`] |
//! | know one repository by several names | [`Board::introduce`], [`Board::names`] |
//! | keep a backlog | [`Board::change_tasks`], [`Board::tasks`], [`Board::takeable`] |
//!
//! ```
//! use creatura_board::{Act, Bid, Board, Denial};
//! use creatura_ledger::store::MemoryDisk;
//! use creatura_ledger::trust::VesselKeys;
//! use creatura_ledger::{Identity, Timestamp};
//!
//! let now = Timestamp::from_millis(1_800_000_000_000);
//! // Real keys come from random bytes.
//! let me = Identity::found([1; 32].into(), VesselKeys::from_seed([2; 32]), "laptop".parse()?, now);
//! let mut board = Board::open(MemoryDisk::default().open(), me.owner())?;
//! board.enrol(me.article())?;
//!
//! let claim = Act::Claim(Bid::new("issue-42".parse()?));
//! let first = board.act(&me.cell(&"codex".parse()?), None, [claim.clone()], now)?;
//! let second = board.act(&me.cell(&"shell".parse()?), None, [claim], now)?;
//! assert_eq!(first.denial, None);
//! assert!(matches!(second.denial, Some(Denial::Taken(by)) if by.holder.name.as_str() == "codex"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod index;
pub mod payload;
pub mod quorum;
mod rules;
#[cfg(test)]
mod tests;
pub mod work;

use contest::*;
use lease::*;
use payload::*;
pub use payload::{Certainty, ClaimRef, Head, Payload};
use quorum::*;
pub use rules::act::{Act, Acted, Denial};
pub use rules::redacting::Redactable;
pub use rules::revocation::Drafting;
pub use rules::rows::{BoardPage, BoardRow, ClaimState, ClaimView};
pub use rules::tend::Tenure;
pub use rules::watches::Process;
pub use rules::{Board, bid::Bid, briefing::Briefing, closing::Closing, files::Shared};
use tasks::*;
use work::*;
pub use work::{Repo, Work, WorkKey};

/// Deciding a claim, waiting for one, and what a node does for its holders.
pub mod contest {
    pub use crate::rules::agenda::Agenda;
    pub use crate::rules::contest::{Decision, DecisionBasis, RIVAL_TIME_MAX};
    pub use crate::rules::queue::QueuePlace;
    pub use crate::rules::tend::{Tended, Unsettled};
    pub use crate::rules::watches::Watched;
}

/// How long a claim holds, and why its holder may have to stop sooner.
pub mod lease {
    pub use crate::rules::bid::{LEASE_DEFAULT, LEASE_WATCHED};
    pub use crate::rules::closing::Recall;
    pub use crate::rules::lease::{ASKING_TIME_MAX, GRACE_MAX, LINGER_TIME_MAX, Term, wind_down};
}

/// The backlog.
pub mod tasks {
    pub use crate::index::tasks::shelves::Rank;
    pub use crate::payload::articles::ALLOWANCE;
    pub use crate::payload::settings::{
        ATTEMPTS_DEFAULT, CHECKS_MAX, FOREVER, Fields, PRIORITY_DEFAULT, PRIORITY_MAX, Setting,
        is_check_name,
    };
    pub use crate::rules::tasks::changing::{
        CHANGES_MAX, Change, Changed, Changer, PROPOSAL_DIGITS,
    };
    pub use crate::rules::tasks::detail::{Kin, Remark, TaskDetail};
    pub use crate::rules::tasks::history::Event;
    pub use crate::rules::tasks::importing::{Incoming, Intake, Unplaced};
    pub use crate::rules::tasks::listing::{TaskCounts, TaskPage, TaskQuery, Within};
    pub use crate::rules::tasks::objection::{Objection, circle};
    pub use crate::rules::tasks::taking::Wish;
    pub use crate::rules::tasks::{Hindrance, Proposal, Task, TaskState};
}

/// An agent tool's session as a holder.
pub mod session {
    pub use crate::index::places::Edition;
    pub use crate::rules::session::event::{
        IDLE_DEFAULT, RESERVATIONS_MAX, SessionAct, SessionEvent,
    };
    pub use crate::rules::session::report::{Extent, SessionQuery, SessionReport};
    pub use crate::rules::session::reservations::Reservation;
    pub use crate::rules::session::{
        ClaimKind, Connected, LANDING_PREFIX, RepoFile, WORKER_PREFIX,
    };
}

//! What a claim asks for, and its answer.

use std::time::Duration;

use creatura_board::contest::QueuePlace;
use creatura_board::lease::Term;
use creatura_board::tasks::Wish;
use creatura_board::{Bid, Briefing, ClaimView, Denial, Work, WorkKey};
use creatura_ledger::VesselId;
use serde::{Deserialize, Serialize};

/// What a [`super::Claim`] is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Wanted {
    /// One key.
    Key(Box<Bid>),
    /// A task that is ready.
    Offer {
        /// Which; `None` for the next that can be won.
        key: Option<WorkKey>,
        /// Where to look, and for what.
        wish: Wish,
        /// How to hold it.
        terms: Terms,
    },
    /// More time on this work, which the caller holds for this term.
    Renewal(Work, Term),
}

/// The parts of a [`Bid`] that the taker of a task chooses.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    /// See [`Bid::lease_ms`].
    pub lease_ms: Option<u64>,
    /// See [`Bid::stall_ms`].
    pub stall_ms: Option<u64>,
    /// See [`Bid::witness`].
    pub witness: Option<VesselId>,
    /// See [`Bid::offline`].
    pub offline: bool,
    /// See [`Bid::force`].
    pub force: bool,
    /// See [`Bid::guarded`].
    pub guarded: bool,
}

/// How far a caller is with its waiting.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Wait {
    /// Whether it has been refused before. A node then keeps the request for a moment, and answers
    /// as soon as the work can be had.
    pub is_polling: bool,
    /// From the last [`Claimed::turn`].
    pub turn: Option<QueuePlace>,
}

/// How far a claimant had come when it let other commands have the home. Its times are uptimes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Deferral {
    pub(crate) started: Duration,
    pub(crate) head: Option<(creatura_ledger::EntryId, Duration)>,
}

/// The answer to [`super::Claim`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claimed {
    /// The caller's claim, or why it has none.
    pub outcome: Result<ClaimView, Denial>,
    /// Until when nobody can take it over. See [`crate::client::HeldClaim`].
    pub term: Term,
    /// The place in the queue of one that waits.
    pub turn: Option<QueuePlace>,
    /// If there is no node, and it is another's turn. The client then asks again.
    pub deferral: Option<Deferral>,
    /// What the new holder should know.
    pub briefing: Briefing,
    /// The nodes that finished the last round.
    pub witnesses: Vec<VesselId>,
    /// Whether a node heartbeats for the process.
    pub watched: bool,
}

impl Wanted {
    /// How it is to be held. A renewal keeps the terms of its claim, and has none here.
    pub fn terms(&self) -> Terms {
        match self {
            Self::Key(bid) => {
                let Bid { lease_ms, stall_ms, witness, offline, force, guarded, .. } = **bid;
                Terms { lease_ms, stall_ms, witness, offline, force, guarded }
            }
            Self::Offer { terms, .. } => terms.clone(),
            Self::Renewal(..) => Terms::default(),
        }
    }

    /// Replaces those.
    pub fn set_terms(&mut self, new: Terms) {
        match self {
            Self::Key(bid) => new.apply(bid),
            Self::Offer { terms, .. } => *terms = new,
            Self::Renewal(..) => {}
        }
    }
}

impl Terms {
    pub(crate) fn apply(&self, bid: &mut Bid) {
        (bid.lease_ms, bid.stall_ms, bid.witness) = (self.lease_ms, self.stall_ms, self.witness);
        (bid.offline, bid.force, bid.guarded) = (self.offline, self.force, self.guarded);
    }
}

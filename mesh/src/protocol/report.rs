//! What the protocol tells of itself.

use creatura_ledger::sync::Flaws;
use creatura_ledger::{VesselId, Witness};
use serde::{Deserialize, Serialize};

use super::Protocol;
use super::peer::Peer;

/// What the protocol has turned away since it started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Refused {
    /// Entries and endorsements.
    pub entries: Flaws,
    /// Whole frames.
    pub frames: Flaws,
    /// Sound requests that were stale, replayed, misdirected, too many, or had a bad ticket.
    pub requests: u64,
}

/// The protocol at a glance.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// Each connected vessel and hub, and why the last round with it failed if it did.
    pub peers: Vec<(VesselId, Option<String>)>,
    /// Those of them that run a node, and with which it is in step, each with its store.
    pub in_step: Vec<Witness>,
    /// Entries that rounds have brought since the start.
    pub received: u64,
    /// Entries that rounds have delivered since the start.
    pub sent: u64,
    /// About how many entries are known of and still to come.
    pub missing: u64,
    /// Whether it has caught up with some connected peer, and knows of nothing still to come.
    pub current: bool,
    /// Whether a revocation is being carried out.
    pub is_resettling: bool,
    /// Bytes done and in all of the largest file that is moving.
    pub moving: Option<(u64, u64)>,
    /// Requests served since the start.
    pub served: u64,
    /// What was turned away.
    pub refused: Refused,
}

impl Protocol {
    /// The protocol at a glance.
    pub fn report(&self) -> Report {
        let trusted = || self.peers.iter().filter(|(id, _)| self.shared.trusts(**id));
        let missing = self.peers.values().map(Peer::missing).max().unwrap_or(0);
        let in_step = |(id, peer): (&VesselId, &Peer)| {
            let is_sound = peer.caught_up && peer.problem.is_none() && !peer.is_visiting;
            Some(Witness { node: *id, incarnation: peer.incarnation.filter(|_| is_sound)? })
        };
        Report {
            in_step: trusted().filter_map(in_step).collect(),
            peers: trusted().map(|(id, peer)| (*id, peer.problem.clone())).collect(),
            received: self.shared.totals.received,
            sent: self.shared.totals.sent,
            missing,
            is_resettling: self.resettling.is_under_way(),
            current: missing == 0 && trusted().any(|(_, peer)| peer.caught_up),
            moving: self.peers.values().filter_map(Peer::moving).max_by_key(|(_, size)| *size),
            served: self.shared.served,
            refused: self.shared.refused.clone(),
        }
    }
}

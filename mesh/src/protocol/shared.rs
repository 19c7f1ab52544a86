//! What every part of the protocol uses: the node's own facts, and the ways that things fail.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Display;
use std::sync::Arc;

use creatura_ledger::files::FileStore;
use creatura_ledger::fleet::Incarnation;
use creatura_ledger::store::{self, StoreError};
use creatura_ledger::sync::{Batch, Merged};
use creatura_ledger::trust::NodeKey;
use creatura_ledger::{Flaw, FleetId, Identity, Ledger, Timestamp, VesselId};
use rand_chacha::ChaCha12Rng;

use super::rollback::Memory;
use super::{Now, Refused};
use crate::Command;
use crate::wire::Refusal;

pub(super) type Result<T, E = Failure> = std::result::Result<T, E>;

/// The problem with a hub whose key is neither announced nor named. It has been told nothing.
pub const UNKNOWN_HUB: &str = "it is a hub that the owner has not announced; name it with --hub";

/// Why a round ended early. "It" is the peer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0}")]
    Refused(Refusal),
    #[error("{}", match .0 {
        Flaw::Older => "it runs an older Creatura; upgrade it".to_owned(),
        Flaw::Newer => "it runs a newer Creatura; upgrade this machine".to_owned(),
        flaw => format!("its answer is {flaw}"),
    })]
    Flawed(#[from] Flaw),
    #[error("it is not endorsed by this fleet's owner")]
    Stranger,
    #[error("{UNKNOWN_HUB}")]
    UnknownHub,
    #[error("it was revoked")]
    PeerRevoked,
    #[error(
        "this machine was revoked; to join again, run `creatura cell leave` and get a new ticket"
    )]
    Revoked,
    #[error("{0}")]
    Link(String),
    #[error("{0}")]
    File(&'static str),
    #[error("it stopped answering")]
    Silent,
    #[error("it does not speak this version of the protocol; run the same Creatura on both")]
    Nonsense,
    #[error("it keeps exchanging pages that bring nothing new")]
    Stalled,
    #[error(
        "{0} of the entries exchanged did not pass the checks; run `creatura cell verify` on both"
    )]
    Partial(u64),
    #[error("it has restarted, or taken another machine's checkpoint")]
    Overtaken,
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) sent: u64,
    pub(super) received: u64,
}

pub(super) struct Shared {
    pub(super) key: NodeKey,
    pub(super) fleet: FleetId,
    /// `None` on a hub, which answers but never asks.
    pub(super) vessel: Option<Identity>,
    pub(super) background: bool,
    /// Endorsed and not revoked.
    pub(super) members: BTreeSet<VesselId>,
    /// Announced and not revoked, or named by the user for a job that is under way.
    pub(super) hubs: BTreeSet<VesselId>,
    /// Whether this is the owner's vessel, and the fleet has or had runners.
    pub(super) keeps_checkpoints: bool,
    pub(super) file_store: Option<Arc<FileStore>>,
    /// Random for each start, and the ledger's count of arrivals when it was last opened.
    pub(super) life: (u64, u64),
    /// That of this node's store, as it was last seen.
    pub(super) incarnation: Option<Incarnation>,
    pub(super) memories: BTreeMap<VesselId, Memory>,
    /// On a hub: the bytes of its own entries past which a vessel may bring no more.
    pub(super) entry_quota: Option<u64>,
    /// When the last ticket that was issued here does.
    pub(super) tickets_expire: Timestamp,
    pub(super) served: u64,
    pub(super) rng: ChaCha12Rng,
    pub(super) out: VecDeque<Command>,
    pub(super) totals: Totals,
    pub(super) refused: Refused,
    /// The peer that is bringing a large page now, and the last one to be asked for one.
    pub(super) bulk: Option<VesselId>,
    pub(super) bulk_last: Option<VesselId>,
}

impl Shared {
    pub(super) fn trusts(&self, node: VesselId) -> bool {
        self.members.contains(&node) || self.hubs.contains(&node)
    }

    pub(super) fn is_runner(&self) -> bool {
        self.vessel.as_ref().is_some_and(Identity::is_runner)
    }

    /// Leaves only the articles in `batch` if its sender is past its quota, so that a revocation
    /// gets through. A vessel is not refused for what others wrote. True if anything was taken out.
    pub(super) fn holds_back(
        &self,
        ledger: &Ledger,
        sender: VesselId,
        batch: &mut Batch,
    ) -> store::Result<bool> {
        let Some(quota) = self.entry_quota else { return Ok(false) };
        let is_past = batch.entries.len() + batch.cells.len() > 0 && ledger.usage(sender)? > quota;
        if is_past {
            (batch.cells, batch.entries) = Default::default();
        }
        Ok(is_past)
    }

    pub(super) fn context<'a>(&'a mut self, ledger: &'a mut Ledger, now: Now) -> Context<'a> {
        Context { shared: self, ledger, now }
    }

    pub(super) fn refuse_frame(&mut self, flaw: Flaw) {
        self.refused.frames.count(flaw);
        // Anyone can send these, so the log gets the 1st, 2nd, 4th, …
        let count = self.refused.frames.of(flaw);
        if count.is_power_of_two() {
            tracing::warn!(count, "refused a frame that is {flaw}");
        }
    }

    pub(super) fn refuse_request(&mut self, why: &dyn Display) {
        self.refused.requests += 1;
        if self.refused.requests.is_power_of_two() {
            tracing::warn!(count = self.refused.requests, "refused a request: {why}");
        }
    }
}

/// What each step with a peer works on, and when.
pub(super) struct Context<'a> {
    pub(super) shared: &'a mut Shared,
    pub(super) ledger: &'a mut Ledger,
    pub(super) now: Now,
}

impl Context<'_> {
    pub(super) fn merge(&mut self, batch: Batch) -> store::Result<Merged> {
        let merged = self.ledger.merge(batch, self.now.wall)?;
        if merged.refused.total() > 0 {
            tracing::warn!("refused from a batch: {}", merged.refused);
            self.shared.refused.entries.add(&merged.refused);
        }
        tracing::debug!(entries = merged.entries, articles = merged.articles, "merged");
        Ok(merged)
    }
}

//! Noticing a store that was put back from a snapshot, and so looks like itself.
//!
//! Each answer is signed with how many entries its store has taken in. A peer that has seen a
//! higher count than the store now started with shows it that answer, and the store then takes a
//! new incarnation. Only the node's own signature can make it do so.

use creatura_ledger::fleet::Incarnation;
use creatura_ledger::store::Result;
use creatura_ledger::trust::{Purpose, Signed};
use creatura_ledger::{Ledger, VesselId};
use rand::RngExt;

use super::Shared;
use crate::wire::{AnswerHead, StoreState};

impl StoreState {
    /// Whether `earlier` shows that this store has lost entries without knowing it.
    fn is_behind(&self, earlier: &Self) -> bool {
        self.incarnation == earlier.incarnation
            && self.life != earlier.life
            && self.arrivals_at_start < earlier.arrivals
    }
}

/// The answer in which a peer's store held the most.
pub(super) struct Memory {
    state: StoreState,
    head: Signed,
    /// Whether a later answer has shown less.
    is_contradicted: bool,
}

impl Shared {
    pub(super) fn store_state(&self, ledger: &Ledger) -> Option<StoreState> {
        let ((life, arrivals_at_start), arrivals) = (self.life, ledger.arrival_count());
        Some(StoreState { incarnation: ledger.incarnation()?, life, arrivals_at_start, arrivals })
    }

    /// Takes in the checked `head` of an answer. Gives the incarnation that it counts as.
    pub(super) fn remember(
        &mut self,
        peer: VesselId,
        state: StoreState,
        head: &Signed,
    ) -> Option<Incarnation> {
        match self.memories.get_mut(&peer) {
            Some(known) if state.is_behind(&known.state) => {
                known.is_contradicted = true;
                return None;
            }
            Some(known)
                if known.state.life == state.life && known.state.arrivals > state.arrivals => {}
            _ => {
                let memory = Memory { state, head: head.clone(), is_contradicted: false };
                self.memories.insert(peer, memory);
            }
        }
        Some(state.incarnation)
    }

    /// A peer's store, as it last said.
    pub(super) fn state_of(&self, peer: VesselId) -> Option<StoreState> {
        self.memories.get(&peer).filter(|memory| !memory.is_contradicted).map(|it| it.state)
    }

    /// The proof to send to a peer that has gone back.
    pub(super) fn reminder(&self, peer: VesselId) -> Option<Signed> {
        self.memories.get(&peer).filter(|memory| memory.is_contradicted).map(|it| it.head.clone())
    }

    /// Acts on a peer's reminder, if it is this node's own word and shows a loss.
    pub(super) fn heed(&mut self, ledger: &mut Ledger, reminder: &Signed) -> Result<()> {
        let said = reminder.peek::<AnswerHead>(Purpose::Answer, self.fleet).ok();
        let states = self.store_state(ledger).zip(said.and_then(|head| head.store));
        if states.is_some_and(|(now, then)| now.is_behind(&then))
            && reminder.check_vessel(self.key.id()).is_ok()
        {
            tracing::warn!(
                "this store once held more, so it is no witness until it is seated again"
            );
            ledger.admit_rollback(self.rng.random())?;
        }
        Ok(())
    }
}

//! Noticing a store that was put back from a snapshot, and so looks like itself.
//!
//! Each answer is signed with how many entries its store has taken in. A peer that has seen a
//! higher count than the store now started with shows it that answer, and the store then takes a
//! new incarnation. Only the node's own signature can make it do so.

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
            && self.arrivals_at_start < earlier.level.arrivals
    }

    /// Whether it is the same store as `other`, in the same start.
    pub(super) fn is_same_life(&self, other: &Self) -> bool {
        (self.incarnation, self.life) == (other.incarnation, other.life)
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
        let ((life, arrivals_at_start), level) = (self.life, ledger.level());
        Some(StoreState { incarnation: ledger.incarnation()?, life, arrivals_at_start, level })
    }

    /// Takes in the checked `head` of an answer. Gives its `state` back, unless that has gone back.
    pub(super) fn remember(
        &mut self,
        peer: VesselId,
        state: StoreState,
        head: &Signed,
    ) -> Option<StoreState> {
        match self.memories.get_mut(&peer) {
            Some(known) if state.is_behind(&known.state) => {
                known.is_contradicted = true;
                return None;
            }
            Some(known)
                if known.state.life == state.life
                    && known.state.level.arrivals > state.level.arrivals => {}
            _ => {
                let memory = Memory { state, head: head.clone(), is_contradicted: false };
                self.memories.insert(peer, memory);
            }
        }
        Some(state)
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

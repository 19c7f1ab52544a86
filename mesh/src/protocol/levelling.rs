//! What a round that pushes shows of the two ledgers, and the swap that this allows in the next.

use creatura_ledger::sync::{Batch, Level};
use creatura_ledger::{Ledger, VesselId};

use super::shared::{Context, Result};
use crate::wire::{Op, StoreState};

/// Swaps in a row. The round after them compares the ledgers again.
const SWAPS_MAX: u32 = 256;

/// Each side is known to hold all that the other did at these points.
#[derive(Clone, Copy)]
pub(super) struct Basis {
    peer: VesselId,
    pub(super) mine: Level,
    theirs: StoreState,
    swaps: u32,
}

#[derive(Default)]
pub(super) struct Levelling {
    from: Option<Basis>,
    /// This ledger at the first request.
    mine: Option<Level>,
    /// The peer's, when it last told all that it had.
    theirs: Option<StoreState>,
    /// Whether it has restarted since, and so may have lost what it was given.
    is_broken: bool,
    /// Entries in the swap.
    sent: u64,
    swaps: u32,
}

impl From<Option<Basis>> for Levelling {
    fn from(basis: Option<Basis>) -> Self {
        Self { from: basis.filter(|it| it.swaps < SWAPS_MAX), ..Self::default() }
    }
}

impl Levelling {
    /// Comes before each request. It may give the first.
    pub(super) fn swap(&mut self, ledger: &Ledger) -> Result<Option<Op>> {
        if self.mine.is_some() {
            return Ok(None);
        }
        self.mine = Some(ledger.level());
        let Some(Basis { peer, mine, theirs: since, .. }) = self.from else { return Ok(None) };
        let Some(page) = ledger.gains_for(mine, peer)? else { return Ok(None) };
        self.sent = page.batch.entries.len() as u64;
        Ok(Some(Op::Swap { page, since }))
    }

    /// Notes the store behind a reply, which may be one that `tells_all`.
    pub(super) fn note(&mut self, store: Option<StoreState>, tells_all: bool) {
        self.is_broken |=
            store.is_none_or(|now| self.theirs.is_some_and(|it| !it.is_same_life(&now)));
        if tells_all {
            self.theirs = store;
        }
    }

    /// True if the swap has done all that a round must.
    pub(super) fn absorb(&mut self, cx: &mut Context, gains: Option<(u64, Batch)>) -> Result<bool> {
        let Some(((sent, batch), from)) = gains.zip(self.from) else { return Ok(false) };
        let merged = cx.merge(batch)?;
        cx.shared.totals.sent += sent.min(self.sent);
        cx.shared.totals.received += merged.entries;
        self.swaps = if merged.is_plain() { from.swaps + 1 } else { 0 };
        Ok(merged.is_plain())
    }

    /// Whether a swap was all that the round needed.
    pub(super) fn has_swapped(&self) -> bool {
        self.swaps > 0
    }

    /// For a round that has succeeded.
    pub(super) fn outcome(&self, peer: VesselId) -> Option<Basis> {
        let basis = Basis { peer, mine: self.mine?, theirs: self.theirs?, swaps: self.swaps };
        (!self.is_broken).then_some(basis)
    }
}

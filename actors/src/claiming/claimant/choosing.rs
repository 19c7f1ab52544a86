//! What a claimant asks for: one key, or the best of the offers.

use creatura_ledger::store::StoreError;
use creatura_ledger::{Bid, CellKey, Denial, Ledger, Offered, State, Timestamp, VesselId, Work};

use crate::api::{Terms, Wanted};

/// The oldest offers among which one is chosen.
const CHOICES_MAX: usize = 32;

/// What a claimant would claim, best first, and its answer if it can have none of that.
pub(super) struct Choices {
    pub(super) bids: Vec<Bid>,
    pub(super) denial: Denial,
}

impl Choices {
    /// Workers that keep reaching for one offer are spread by `chance`, more widely with each of
    /// their `losses`.
    pub(super) fn of(
        wanted: &Wanted,
        ledger: &Ledger,
        cell: &CellKey,
        (chance, losses): (u64, u32),
        now: Timestamp,
    ) -> Result<Self, StoreError> {
        let (bids, denial) = match wanted {
            Wanted::Key(bid) => (vec![Bid::clone(bid)], Denial::Contested),
            Wanted::Offer { key: Some(key), repo, terms } => {
                let work = Work { key: key.clone(), repo: repo.clone() };
                let offered = ledger.offered(&work, now)?;
                (Vec::from_iter(offered.map(|it| terms.bid(it))), Denial::NoOffer(Some(work)))
            }
            Wanted::Offer { key: None, repo, terms } => {
                let mut offers = ledger.takeable(cell, repo.as_ref(), CHOICES_MAX, now)?;
                offers.sort_by_key(|it| it.failures);
                let spread = offers.len().clamp(1, 1 << (2 * losses).min(8));
                offers.rotate_left(chance.rotate_left(8 * losses) as usize % spread);
                (offers.into_iter().map(|it| terms.bid(it)).collect(), Denial::NoOffer(None))
            }
            Wanted::Renewal(work, _) => (Vec::new(), Denial::Unclaimed(work.clone())),
        };
        Ok(Self { bids, denial })
    }

    /// Drops the first choice that would take work over from a vessel other than `me`, and all
    /// after it. Gives that vessel.
    pub(super) fn stop_at_takeover(
        &mut self,
        ledger: &Ledger,
        me: VesselId,
        now: Timestamp,
    ) -> Result<Option<VesselId>, StoreError> {
        for (index, bid) in self.bids.iter().enumerate() {
            let held = ledger.standing(&bid.work, now)?.map(|it| it.standing);
            if let Some(open) = held.filter(|it| it.state == State::Open && it.holder.vessel != me)
            {
                self.bids.truncate(index);
                return Ok(Some(open.holder.vessel));
            }
        }
        Ok(None)
    }
}

impl Wanted {
    /// A renewal keeps those of its claim, and has none here.
    pub(super) fn terms(&self) -> Terms {
        match self {
            Self::Key(bid) => {
                let Bid { lease_ms, stall_ms, witness, offline, force, guarded, .. } = **bid;
                Terms { lease_ms, stall_ms, witness, offline, force, guarded }
            }
            Self::Offer { terms, .. } => terms.clone(),
            Self::Renewal(..) => Terms::default(),
        }
    }
}

impl Terms {
    /// These terms, for `bid`.
    pub fn apply(&self, mut bid: Bid) -> Bid {
        (bid.lease_ms, bid.stall_ms, bid.witness) = (self.lease_ms, self.stall_ms, self.witness);
        (bid.offline, bid.force, bid.guarded) = (self.offline, self.force, self.guarded);
        bid
    }

    fn bid(&self, offered: Offered) -> Bid {
        let mut bid = Bid::new(offered.offer.work);
        (bid.goal, bid.offer) = (offered.offer.goal, Some(offered.id));
        self.apply(bid)
    }
}

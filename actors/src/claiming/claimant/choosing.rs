//! What a claimant asks for: one key, or the best of the offers.

use creatura_board::offers::Offered;
use creatura_board::{Bid, Board, ClaimState, Denial, Work};
use creatura_ledger::store::Result;
use creatura_ledger::{CellKey, Timestamp, VesselId};

use crate::api::{Claim, Terms, Wanted};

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
        Claim { wanted, session, .. }: &Claim,
        board: &Board,
        cell: &CellKey,
        (chance, losses): (u64, u32),
        now: Timestamp,
    ) -> Result<Self> {
        let (bids, denial) = match wanted {
            Wanted::Key(bid) => (vec![Bid::clone(bid)], Denial::Contested),
            Wanted::Offer { key: Some(key), repo, terms } => {
                let work = Work { key: key.clone(), repo: repo.clone() };
                let offered = board.offered(&work, now)?;
                let bid = offered.map(|offered| bid_for(offered, terms));
                (Vec::from_iter(bid), Denial::NoOffer(Some(work)))
            }
            Wanted::Offer { key: None, repo, terms } => {
                let mut offers = board.takeable(cell, repo.as_ref(), CHOICES_MAX, now)?;
                offers.sort_by_key(|offered| offered.failures);
                let spread = offers.len().clamp(1, 1 << (2 * losses).min(8));
                offers.rotate_left(chance.rotate_left(8 * losses) as usize % spread);
                // A session with a command has one claim, so this request is a retry if it has any.
                if terms.guarded && session.is_some() {
                    for own in board.claims_of(cell, session.as_ref(), now)? {
                        offers.splice(..0, board.offered(&own.work, now)?);
                    }
                }
                let bids = offers.into_iter().map(|offered| bid_for(offered, terms));
                (bids.collect(), Denial::NoOffer(None))
            }
            Wanted::Renewal(work, _) => (Vec::new(), Denial::Unclaimed(work.clone())),
        };
        Ok(Self { bids, denial })
    }

    /// Drops the first choice that would take work over from a vessel other than `me`, and all
    /// after it. Gives that vessel.
    pub(super) fn stop_at_takeover(
        &mut self,
        board: &Board,
        me: VesselId,
        now: Timestamp,
    ) -> Result<Option<VesselId>> {
        for (index, bid) in self.bids.iter().enumerate() {
            let held = board.row_of(&bid.work, now)?.map(|row| row.standing);
            let open = held.filter(|claim| claim.state == ClaimState::Open);
            if let Some(open) = open.filter(|claim| claim.holder.vessel != me) {
                self.bids.truncate(index);
                return Ok(Some(open.holder.vessel));
            }
        }
        Ok(None)
    }
}

fn bid_for(offered: Offered, terms: &Terms) -> Bid {
    let mut bid =
        Bid { goal: offered.offer.goal, offer: Some(offered.id), ..Bid::new(offered.offer.work) };
    terms.apply(&mut bid);
    bid
}

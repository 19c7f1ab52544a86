//! What a claimant asks for: one key, or the best of the tasks.

use creatura_board::tasks::Task;
use creatura_board::{Bid, Board, ClaimState, Denial, Work};
use creatura_ledger::store::Result;
use creatura_ledger::{CellKey, Timestamp, VesselId};

use crate::api::{Claim, Terms, Wanted};

/// The best tasks among which one is chosen.
const CHOICES_MAX: usize = 32;

/// What a claimant would claim, best first, and its answer if it can have none of that.
pub(super) struct Choices {
    pub(super) bids: Vec<Bid>,
    pub(super) denial: Denial,
}

impl Choices {
    /// Workers that keep reaching for one task are spread by `chance`, more widely with each of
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
            Wanted::Offer { key: Some(key), wish, terms } => {
                let work = Work { key: key.clone(), repo: wish.repo.clone() };
                match board.task_meant(&work, now)? {
                    Some(task) if task.offer.is_none() => {
                        (Vec::new(), Denial::Unavailable(task.into()))
                    }
                    task => (
                        Vec::from_iter(task.map(|it| bid_for(it, terms))),
                        Denial::NoOffer(Some(work)),
                    ),
                }
            }
            Wanted::Offer { key: None, wish, terms } => {
                let spread = CHOICES_MAX.min(1 << (2 * losses).min(8));
                // With no majority it takes nothing over, so the best may be out of its reach.
                let mut tasks = board.takeable(
                    cell,
                    wish,
                    if terms.offline { CHOICES_MAX } else { spread },
                    true,
                    now,
                )?;
                let best = tasks
                    .iter()
                    .take(spread)
                    .filter(|it| it.fields.priority == tasks[0].fields.priority)
                    .count();
                tasks[..best]
                    .rotate_left(chance.rotate_left(losses.wrapping_mul(8)) as usize % best.max(1));
                // A session with a command has one claim, so this request is a retry if it has any.
                if terms.guarded && session.is_some() {
                    for own in board.claims_of(cell, session.as_ref(), now)? {
                        tasks.splice(..0, board.task(&own.work, now)?);
                    }
                }
                let is_awaited = tasks.is_empty() && board.may_unblock(wish, now)?;
                let bids = tasks.into_iter().map(|task| bid_for(task, terms));
                (bids.collect(), if is_awaited { Denial::Awaited } else { Denial::NoOffer(None) })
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

fn bid_for(task: Task, terms: &Terms) -> Bid {
    let mut bid = Bid::taking(task);
    terms.apply(&mut bid);
    bid
}

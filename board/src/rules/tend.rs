//! What a vessel does for its own holders unasked: it heartbeats while their processes live, hands
//! off when they die, and ends the claims that have lost.

use std::time::Duration;

use creatura_ledger::store::Result;
use creatura_ledger::{CellKey, Identity, Name, Timestamp, VesselId};
use serde::{Deserialize, Serialize};

use crate::index::Indexer;
use crate::index::records::{Records, held_key, sign_stamp};
use crate::index::tables::{self, Table};
use crate::rules::act::{Judged, Writer};
use crate::rules::rows::Reserved;
use crate::rules::session::LAPSED;
use crate::{
    Board, Certainty, ClaimRef, ClaimState, ClaimView, DecisionBasis, Denial, Heartbeat,
    LINGER_TIME_MAX, Poll, RIVAL_TIME_MAX, Term, Work,
};

/// A process on this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Tells it from a later process with that id.
    pub birth: u64,
    /// The namespace in which the id means it.
    pub realm: u64,
}

/// What [`Board::tend_watches`] found.
#[derive(Clone, Copy, Debug, Default)]
pub struct Watched {
    /// Claims whose processes live.
    pub count: usize,
    /// How soon the next heartbeat is due.
    pub due_in: Option<Duration>,
}

/// What [`Board::tend_claims`] found.
#[derive(Clone, Debug, Default)]
pub struct Tended {
    /// This vessel's active claims.
    pub count: usize,
    /// Those that a round with a majority could confirm or renew.
    pub unsettled: Vec<Unsettled>,
    /// Whether the clock alone may bring work, as when one is unconfirmed or has a live rival.
    pub in_doubt: bool,
}

/// One of [`Tended::unsettled`].
#[derive(Clone, Debug)]
pub struct Unsettled {
    cell: Name,
    claim: ClaimRef,
    /// For one that is confirmed.
    term: Option<Term>,
}

/// How a holder stands with a key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tenure {
    /// It holds it.
    Holds,
    /// It has released it or handed it off.
    Over,
    /// It has lost it.
    Lost(Denial),
}

impl Board {
    /// Heartbeats for each watched claim whose process `lives`, and hands off the others. One
    /// of which that can't be told is left to its lease, and one with a command to its guard.
    pub fn tend_watches(
        &mut self,
        me: &Identity,
        lives: impl Fn(Process) -> Option<bool>,
        now: Timestamp,
    ) -> Result<Watched> {
        self.transact(now, |board| {
            let mut watched = Watched::default();
            for claim in board.claims_under(&Table::Watches.key())? {
                let key = claim.under(Table::Watches.key());
                let own = board.claim(claim, now)?.filter(|claim| claim.ended.is_none());
                let (Some(own), Some(alive)) = (own, board.tables.get(&key)?.and_then(&lives))
                else {
                    board.tables.remove(key)?;
                    continue;
                };
                let has_lapsed = alive && board.has_lapsed(&own, now)?;
                let alive = alive && !has_lapsed;
                if !alive || !own.is_guarded && due_in(&own, now).is_zero() {
                    let cell = me.cell(&own.holder.name);
                    let writer = Writer { cell: &cell, session: own.session.as_ref(), now };
                    match own.certainty {
                        _ if alive => board.stage_heartbeat_if_due(writer, &own)?,
                        Certainty::Asking => board.stage_yield(writer, &own, None)?,
                        _ if has_lapsed => board.hand_off(writer, &own, LAPSED)?,
                        _ => board.hand_off(writer, &own, "its process ended")?,
                    }
                }
                if alive {
                    let next = Some(due_in(&own, now)).filter(|span| !span.is_zero());
                    let next = next.unwrap_or(own.lease / 3);
                    watched.due_in = Some(watched.due_in.map_or(next, |due_in| due_in.min(next)));
                    watched.count += 1;
                }
            }
            Ok(watched)
        })
    }

    /// Yields this vessel's claims that have lost. `attended` are those that a claimant is still
    /// deciding; any other that was written here and is asking was left by a command that died.
    /// It also ends the claims of revoked vessels whose time is up.
    pub fn tend_claims(
        &mut self,
        me: &Identity,
        attended: &[ClaimRef],
        now: Timestamp,
    ) -> Result<Tended> {
        self.transact(now, |board| {
            let (mut tended, mut reserved) = (Tended::default(), Reserved::new());
            let mut last: Option<CellKey> = None;
            tended.in_doubt = board.stage_lingering(now)?;
            for claim in board.claims_under(&Table::Holders.at(&me.vessel().0))? {
                tended.count += 1;
                let own = board.claim(claim, now)?.filter(|_| !attended.contains(&claim));
                let Some(own) = own else { continue };
                let cell = last.take().filter(|cell| cell.id() == claim.cell);
                let cell = &*last.insert(cell.unwrap_or_else(|| me.cell(&own.holder.name)));
                // Another of a runner's machines wrote it, or a copy of this home is deciding it.
                let is_asking = own.certainty == Certainty::Asking;
                let asked = claim.under(Table::Asked.key());
                if cell.id() != claim.cell || is_asking && !board.tables.has(&asked)? {
                    continue;
                }
                let writer = Writer { cell, session: own.session.as_ref(), now };
                let rivals = board.rivals_of(writer, &own, &mut reserved)?;
                tended.in_doubt |= own.certainty != Certainty::Confirmed || !rivals.live.is_empty();
                // With no session, nobody can come back for the answer.
                let is_abandoned = own.session.is_none() || own.is_guarded;
                if is_asking && (is_abandoned || own.state == ClaimState::Open) {
                    board.stage_yield(writer, &own, None)?;
                    reserved.clear();
                } else if rivals.winner(&own).is_some() || own.recall.is_some() {
                    board.stage_loss(writer, &own)?;
                    reserved.clear();
                } else if own.state == ClaimState::Held {
                    let term = board.answers_for(&own)?.then(|| board.term(&own)).transpose()?;
                    let enough = board.granted(claim)?.ends()
                        + own.stall.unwrap_or(own.lease).min(own.lease) / 4;
                    if match own.certainty {
                        Certainty::Asking => true,
                        Certainty::Unconfirmed => rivals.live.is_empty(),
                        Certainty::Confirmed => term.is_some_and(|term| term.ends() > enough),
                    } {
                        tended.in_doubt = true;
                        tended.unsettled.push(Unsettled { cell: own.holder.name, claim, term });
                    }
                }
            }
            Ok(tended)
        })
    }

    /// Ends the claims of revoked vessels whose time is up, and does nothing else.
    pub fn end_lingering(&mut self, now: Timestamp) -> Result<()> {
        self.transact(now, |board| board.stage_lingering(now).map(drop))
    }

    /// True if some must stay a while yet.
    fn stage_lingering(&mut self, now: Timestamp) -> Result<bool> {
        let vessels = self.tables.keys(&Table::Lingering.key(), tables::id_in)?;
        let mut any_stays = false;
        for vessel in vessels.into_iter().map(VesselId) {
            for claim in self.claims_under(&Table::Holders.at(&vessel.0))? {
                let age = now.since(self.revoked_at(vessel, now)?.unwrap_or_default());
                let stays = self.claim(claim, now)?.map(|claim| match claim.certainty {
                    Certainty::Asking => Duration::ZERO,
                    _ => claim.lease.min(LINGER_TIME_MAX),
                });
                match self.claim_record(claim)?.terms.filter(|_| Some(age) >= stays) {
                    Some(terms) => Indexer::new(self).deactivate(claim, &terms)?,
                    None => any_stays = true,
                }
            }
        }
        Ok(any_stays)
    }

    /// Decides `claims` from [`Tended::unsettled`], after a `poll` that began since, `age` ago.
    pub fn settle(
        &mut self,
        me: &Identity,
        claims: &[Unsettled],
        (poll, age): (&Poll, Duration),
        now: Timestamp,
    ) -> Result<()> {
        self.transact(now, |board| {
            for of_cell in claims.chunk_by(|a, b| a.cell == b.cell) {
                let cell = me.cell(&of_cell[0].cell);
                for Unsettled { claim, term, .. } in of_cell {
                    let own = board.claim(*claim, now)?;
                    let late = own.is_some_and(|it| now.since(it.delivered) >= RIVAL_TIME_MAX);
                    let basis =
                        DecisionBasis { late, age, term: *term, ..DecisionBasis::new(poll) };
                    board.stage_decision(&cell, *claim, basis, now)?;
                }
            }
            Ok(())
        })
    }

    /// This holder's claim on `work`, for which it heartbeats if that is due; or why it has none.
    pub fn check_held(
        &mut self,
        cell: &CellKey,
        session: Option<&Name>,
        work: &Work,
        now: Timestamp,
    ) -> Judged<ClaimView> {
        if let Some(revoked) = self.revoked(cell.vessel)? {
            return Ok(Err(Denial::Revoked(revoked)));
        }
        let writer = Writer { cell, session, now };
        self.transact(now, |board| match board.stage_tenure(writer, work)? {
            Some(Ok(own)) => board.stage_heartbeat_if_due(writer, &own).map(|()| Ok(own)),
            Some(lost) => Ok(lost),
            None => Ok(Err(Denial::Unclaimed(work.clone()))),
        })
    }

    /// A claim that this holder has lost since it last claimed anything, and has not handed off.
    pub fn lost_claim(
        &self,
        cell: &CellKey,
        session: Option<&Name>,
        now: Timestamp,
    ) -> Result<Option<Denial>> {
        let (writer, mut reserved) = (Writer { cell, session, now }, Reserved::new());
        for claim in self.claims_under(&held_key(cell.vessel, cell.id()))? {
            let Some(own) = self.claim(claim, now)?.filter(|it| writer.owns(it)) else { continue };
            if let Some(winner) = self.rivals_of(writer, &own, &mut reserved)?.winner(&own) {
                return Ok(Some(Denial::Lost(Box::new(winner.clone()))));
            } else if own.recall.as_ref().is_some_and(|recall| recall.is_eviction) {
                return Ok(Some(Denial::Evicted(Box::new(own))));
            }
        }
        self.loss_among(self.fresh_losses(writer)?, now)
    }

    /// Whether this holder has any claim that has not ended.
    pub fn holds_any(&self, cell: &CellKey, session: Option<&Name>) -> Result<bool> {
        for claim in self.claims_under(&held_key(cell.vessel, cell.id()))? {
            if self.claim_record(claim)?.is_of(session) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The writer has claimed `work`. Its losses of other work still count, but only for that work.
    pub(crate) fn move_on(&mut self, writer: Writer, work: &Work) -> Result<()> {
        let losses = writer.key(Table::Losses);
        for claim in self.fresh_losses(writer)? {
            self.tables.put(claim.under(losses.clone()), &true);
        }
        self.tables.clear(&losses.and(&work.id()))
    }

    fn fresh_losses(&self, writer: Writer) -> Result<Vec<ClaimRef>> {
        let losses = self.tables.pairs::<_, bool>(&writer.key(Table::Losses), ClaimRef::ending)?;
        Ok(losses.into_iter().filter(|(_, moved_on)| !moved_on).map(|(claim, _)| claim).collect())
    }

    /// The writer's own claim on `work`, or the loss of it; `None` if it has neither.
    pub(crate) fn stage_tenure(
        &mut self,
        writer: Writer,
        work: &Work,
    ) -> Result<Option<Result<ClaimView, Denial>>> {
        if let Some(own) = self.claim_of(writer.cell, writer.session, work, writer.now)? {
            return Ok(Some(self.stage_loss(writer, &own)?.map_or(Ok(own), Err)));
        }
        let losses = self.claims_under(&writer.key(Table::Losses).and(&work.id()))?;
        Ok(self.loss_among(losses, writer.now)?.map(Err))
    }

    /// The holder's claim on `work` that has not ended, even if it has lost.
    pub fn claim_of(
        &self,
        cell: &CellKey,
        session: Option<&Name>,
        work: &Work,
        now: Timestamp,
    ) -> Result<Option<ClaimView>> {
        let mut owned = Vec::new();
        for claim in self.claims_under(&Table::Active.at(&work.id()).and(&cell.id().0))? {
            owned.extend(self.claim(claim, now)?.filter(|claim| claim.is_by(cell.id(), session)));
        }
        Ok(owned.into_iter().min_by_key(|claim| (std::cmp::Reverse(claim.cycle), claim.rank())))
    }

    fn loss_among(&self, claims: Vec<ClaimRef>, now: Timestamp) -> Result<Option<Denial>> {
        for claim in claims {
            let Some(winner) = self.claim_record(claim)?.winner() else {
                match self.claim(claim, now)?.filter(|it| it.recall.is_some() && !it.is_guarded) {
                    Some(own) => return Ok(Some(Denial::Evicted(Box::new(own)))),
                    None => continue,
                }
            };
            let holder = self.view(&winner.work, now)?.active.into_iter().next();
            let winner = holder.map_or_else(|| self.claim(winner, now), |claim| Ok(Some(claim)))?;
            match (winner, self.claim(claim, now)?) {
                (Some(winner), _) => return Ok(Some(Denial::Lost(Box::new(winner)))),
                // The takeover has arrived ahead of its claim.
                (None, Some(own)) => return Ok(Some(Denial::Unclaimed(own.work))),
                (None, None) => {}
            }
        }
        Ok(None)
    }

    pub(crate) fn stage_heartbeat_if_due(&mut self, writer: Writer, own: &ClaimView) -> Result<()> {
        // No term can be counted from a sign of an earlier start of the machine.
        let stamp = sign_stamp(own.holder.cell, own.session.as_ref());
        let is_due = due_in(own, writer.now).is_zero();
        if is_due || self.uptime.is_some() && self.stamped_at(&stamp)?.is_none() {
            let heartbeat = Heartbeat { session: own.session.clone() };
            _ = self.stage_payload(writer, "heartbeat", &heartbeat)?;
        }
        Ok(())
    }
}

/// A clock that was set back makes one due too: the others' clocks have gone on.
fn due_in(claim: &ClaimView, now: Timestamp) -> Duration {
    (claim.lease / 3).saturating_sub(now.since(claim.heard).max(claim.heard.since(now)))
}

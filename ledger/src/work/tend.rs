//! What a vessel does for its own holders unasked: it heartbeats while their processes live, hands
//! off when they die, and ends the claims that have lost.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::act::Pen;
use super::board::Reserved;
use super::claims::holder_key;
use super::lease::sign_stamp;
use super::session::LAPSED;
use crate::store::StoreError;
use crate::tables::{self, Table};
use crate::{
    CellKey, ClaimRef, Denial, Footing, Hearing, Heartbeat, Identity, LINGER_TIME_MAX, Ledger,
    Name, Poll, RIVAL_TIME_MAX, Report, Standing, State, Term, Timestamp, VesselId, Work,
};

/// A process on this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Tells it from a later process with that id.
    pub birth: u64,
    /// The namespace in which the id means it.
    pub realm: u64,
}

impl Process {
    /// See the fields.
    pub const fn new(pid: u32, birth: u64, realm: u64) -> Self {
        Self { pid, birth, realm }
    }
}

/// What [`Ledger::tend_watches`] found.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Watched {
    /// Claims whose processes live.
    pub count: usize,
    /// How soon the next heartbeat is due.
    pub due_in: Option<Duration>,
}

/// What [`Ledger::tend_claims`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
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
#[non_exhaustive]
pub enum Tenure {
    /// It holds it.
    Holds,
    /// It has released it or handed it off.
    Over,
    /// It has lost it.
    Lost(Denial),
}

impl Ledger {
    /// Heartbeats for each watched claim whose process `lives`, and hands off the others. One
    /// of which that can't be told is left to its lease, and one with a command to its guard.
    pub fn tend_watches(
        &mut self,
        me: &Identity,
        lives: impl Fn(Process) -> Option<bool>,
        now: Timestamp,
    ) -> Result<Watched, StoreError> {
        self.transact(now, |ledger| {
            let mut watched = Watched::default();
            for claim in ledger.claims_under(&Table::Watches.key())? {
                let key = claim.under(Table::Watches.key());
                let own = ledger.claim(claim, now)?.filter(|it| it.ended.is_none());
                let (Some(own), Some(alive)) = (own, ledger.tables.get(&key)?.and_then(&lives))
                else {
                    ledger.tables.remove(key)?;
                    continue;
                };
                let has_lapsed = alive && ledger.has_lapsed(&own, now)?;
                let alive = alive && !has_lapsed;
                if !alive || !own.is_guarded && due_in(&own, now).is_zero() {
                    let cell = me.cell(&own.holder.name);
                    let pen = Pen { cell: &cell, session: own.session.as_ref(), now };
                    match own.footing {
                        _ if alive => ledger.stage_heartbeat_if_due(pen, &own)?,
                        Footing::Asking => ledger.stage_yield(pen, &own, None)?,
                        _ => {
                            let reason = Some(
                                if has_lapsed { LAPSED } else { "its process ended" }.to_owned(),
                            );
                            let report = Report { reason, ..Report::on(&own) };
                            _ = ledger.stage_payload(pen, "handoff", &report)?;
                        }
                    }
                }
                if alive {
                    let next = Some(due_in(&own, now)).filter(|it| !it.is_zero());
                    let next = next.unwrap_or(own.lease / 3);
                    watched.due_in = Some(watched.due_in.map_or(next, |it| it.min(next)));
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
    ) -> Result<Tended, StoreError> {
        self.transact(now, |ledger| {
            let (mut tended, mut reserved) = (Tended::default(), Reserved::new());
            let mut last: Option<CellKey> = None;
            tended.in_doubt = ledger.stage_lingering(now)?;
            for claim in ledger.claims_under(&Table::Holders.at(&me.vessel().0))? {
                tended.count += 1;
                let own = ledger.claim(claim, now)?.filter(|_| !attended.contains(&claim));
                let Some(own) = own else { continue };
                let cell = last.take().filter(|it| it.id() == claim.cell);
                let cell = &*last.insert(cell.unwrap_or_else(|| me.cell(&own.holder.name)));
                // Another of a runner's machines wrote it, or a copy of this home is deciding it.
                let is_asking = own.footing == Footing::Asking;
                if cell.id() != claim.cell
                    || is_asking && !ledger.tables.has(&claim.under(Table::Asked.key()))?
                {
                    continue;
                }
                let pen = Pen { cell, session: own.session.as_ref(), now };
                let field = ledger.field_of(pen, &own, &mut reserved)?;
                tended.in_doubt |= own.footing != Footing::Confirmed || !field.live.is_empty();
                // With no session, nobody can come back for the answer.
                if is_asking
                    && (own.session.is_none() || own.is_guarded || own.state == State::Open)
                {
                    ledger.stage_yield(pen, &own, None)?;
                    reserved.clear();
                } else if field.winner(&own).is_some() || own.recall.is_some() {
                    ledger.stage_loss(pen, &own)?;
                    reserved.clear();
                } else if own.state == State::Held {
                    let term = ledger.answers_for(&own)?.then(|| ledger.term(&own)).transpose()?;
                    let enough = ledger.granted(claim)?.ends()
                        + own.stall.unwrap_or(own.lease).min(own.lease) / 4;
                    if match own.footing {
                        Footing::Asking => true,
                        Footing::Unconfirmed => field.live.is_empty(),
                        Footing::Confirmed => term.is_some_and(|it| it.ends() > enough),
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
    pub fn end_lingering(&mut self, now: Timestamp) -> Result<(), StoreError> {
        self.transact(now, |ledger| ledger.stage_lingering(now).map(drop))
    }

    /// True if some must stay a while yet.
    fn stage_lingering(&mut self, now: Timestamp) -> Result<bool, StoreError> {
        let rows = self.tables.rows(Table::Lingering.key().all());
        let vessels = rows.map(|row| tables::id_in(&row?.0)).collect::<Result<Vec<_>, _>>()?;
        let mut any_stays = false;
        for vessel in vessels.into_iter().map(VesselId) {
            for claim in self.claims_under(&Table::Holders.at(&vessel.0))? {
                let age = now.since(self.lingers_since(vessel, now)?.unwrap_or_default());
                let stays = self.claim(claim, now)?.map(|it| match it.footing {
                    Footing::Asking => Duration::ZERO,
                    _ => it.lease.min(LINGER_TIME_MAX),
                });
                match self.claim_record(claim)?.terms {
                    Some(terms) if Some(age) >= stays => self.deactivate(claim, &terms)?,
                    _ => any_stays = true,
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
    ) -> Result<(), StoreError> {
        self.transact(now, |ledger| {
            for of_cell in claims.chunk_by(|a, b| a.cell == b.cell) {
                let cell = me.cell(&of_cell[0].cell);
                for Unsettled { claim, term, .. } in of_cell {
                    let own = ledger.claim(*claim, now)?;
                    let late = own.is_some_and(|it| now.since(it.delivered) >= RIVAL_TIME_MAX);
                    let hearing = Hearing { late, age, term: *term, ..Hearing::new(poll) };
                    ledger.stage_decision(&cell, *claim, hearing, now)?;
                }
            }
            Ok(())
        })
    }

    /// This holder's claim on `work`, for which it heartbeats if that is due; or why it has none.
    pub fn keep(
        &mut self,
        cell: &CellKey,
        session: Option<&Name>,
        work: &Work,
        now: Timestamp,
    ) -> Result<Result<Standing, Denial>, StoreError> {
        if let Some(revoked) = self.revoked(cell.vessel)? {
            return Ok(Err(Denial::Revoked(revoked)));
        }
        let pen = Pen { cell, session, now };
        self.transact(now, |ledger| match ledger.stage_tenure(pen, work)? {
            Some(Ok(own)) => ledger.stage_heartbeat_if_due(pen, &own).map(|()| Ok(own)),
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
    ) -> Result<Option<Denial>, StoreError> {
        let (pen, mut reserved) = (Pen { cell, session, now }, Reserved::new());
        for claim in self.claims_under(&Table::Holders.at(&cell.vessel.0).and(&cell.id().0))? {
            let Some(own) = self.claim(claim, now)?.filter(|it| pen.owns(it)) else { continue };
            if let Some(winner) = self.field_of(pen, &own, &mut reserved)?.winner(&own) {
                return Ok(Some(Denial::Lost(Box::new(winner.clone()))));
            } else if own.recall.as_ref().is_some_and(|it| it.is_eviction) {
                return Ok(Some(Denial::Evicted(Box::new(own))));
            }
        }
        self.loss_among(self.fresh_losses(pen)?, now)
    }

    /// Whether this holder has any claim that has not ended.
    pub fn holds_any(&self, cell: &CellKey, session: Option<&Name>) -> Result<bool, StoreError> {
        for claim in self.claims_under(&Table::Holders.at(&cell.vessel.0).and(&cell.id().0))? {
            if self.claim_record(claim)?.terms.is_some_and(|it| it.session.as_ref() == session) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The pen has claimed `work`. Its losses of other work still count, but only for that work.
    pub(super) fn move_on(&mut self, pen: Pen<'_>, work: &Work) -> Result<(), StoreError> {
        let losses = holder_key(Table::Losses, pen.cell.id(), pen.session);
        for claim in self.fresh_losses(pen)? {
            self.tables.put(claim.under(losses.clone()), &true);
        }
        self.tables.clear(&losses.and(&work.id()))
    }

    fn fresh_losses(&self, pen: Pen<'_>) -> Result<Vec<ClaimRef>, StoreError> {
        let mut fresh = Vec::new();
        for row in self.tables.rows(holder_key(Table::Losses, pen.cell.id(), pen.session).all()) {
            let (key, moved_on) = row?;
            if !tables::value::<bool>(&moved_on)? {
                fresh.push(ClaimRef::ending(&key)?);
            }
        }
        Ok(fresh)
    }

    /// The pen's own claim on `work`, or the loss of it; `None` if it has neither.
    pub(super) fn stage_tenure(
        &mut self,
        pen: Pen<'_>,
        work: &Work,
    ) -> Result<Option<Result<Standing, Denial>>, StoreError> {
        Ok(match self.own_claim(pen, work)? {
            Some(own) => Some(self.stage_loss(pen, &own)?.map_or(Ok(own), Err)),
            None => {
                let losses = holder_key(Table::Losses, pen.cell.id(), pen.session).and(&work.id());
                self.loss_among(self.claims_under(&losses)?, pen.now)?.map(Err)
            }
        })
    }

    /// The holder's claim on `work` that has not ended, even if it has lost.
    pub fn claim_of(
        &self,
        cell: &CellKey,
        session: Option<&Name>,
        work: &Work,
        now: Timestamp,
    ) -> Result<Option<Standing>, StoreError> {
        self.own_claim(Pen { cell, session, now }, work)
    }

    pub(super) fn own_claim(
        &self,
        pen: Pen<'_>,
        work: &Work,
    ) -> Result<Option<Standing>, StoreError> {
        let mut owned = Vec::new();
        for claim in self.claims_under(&Table::Active.at(&work.id()).and(&pen.cell.id().0))? {
            owned.extend(self.claim(claim, pen.now)?.filter(|it| pen.owns(it)));
        }
        Ok(owned.into_iter().min_by_key(|it| (std::cmp::Reverse(it.cycle), it.rank())))
    }

    fn loss_among(
        &self,
        claims: Vec<ClaimRef>,
        now: Timestamp,
    ) -> Result<Option<Denial>, StoreError> {
        for claim in claims {
            let Some(winner) = self.claim_record(claim)?.winner() else {
                match self.claim(claim, now)?.filter(|it| it.recall.is_some() && !it.is_guarded) {
                    Some(own) => return Ok(Some(Denial::Evicted(Box::new(own)))),
                    None => continue,
                }
            };
            let holder = self.view(&winner.work, now)?.active.into_iter().next();
            let winner = holder.map_or_else(|| self.claim(winner, now), |it| Ok(Some(it)))?;
            match (winner, self.claim(claim, now)?) {
                (Some(winner), _) => return Ok(Some(Denial::Lost(Box::new(winner)))),
                // The takeover has arrived ahead of its claim.
                (None, Some(own)) => return Ok(Some(Denial::Unclaimed(own.work))),
                (None, None) => {}
            }
        }
        Ok(None)
    }

    pub(super) fn stage_heartbeat_if_due(
        &mut self,
        pen: Pen<'_>,
        own: &Standing,
    ) -> Result<(), StoreError> {
        // No term can be counted from a sign of an earlier start of the machine.
        let stamp = sign_stamp(own.holder.cell, own.session.as_ref());
        if due_in(own, pen.now).is_zero()
            || self.uptime.is_some() && self.stamped_at(&stamp)?.is_none()
        {
            _ =
                self.stage_payload(pen, "heartbeat", &Heartbeat { session: own.session.clone() })?;
        }
        Ok(())
    }
}

/// A clock that was set back makes one due too: the others' clocks have gone on.
fn due_in(claim: &Standing, now: Timestamp) -> Duration {
    (claim.lease / 3).saturating_sub(now.since(claim.heard).max(claim.heard.since(now)))
}

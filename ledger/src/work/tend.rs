//! What a vessel does for its own holders unasked: it heartbeats while their processes live, hands
//! off when they die, and ends the claims that have lost.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::act::Pen;
use super::board::Reserved;
use super::claims::holder_key;
use super::session::LAPSED;
use crate::store::StoreError;
use crate::tables::{self, Table};
use crate::{
    CellKey, ClaimRef, Denial, Footing, Hearing, Heartbeat, Identity, Ledger, Name, RIVAL_TIME_MAX,
    Report, Standing, State, Timestamp, VesselId, Work,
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
    /// Those that a round with a witness could settle, each with its cell.
    pub unsettled: Vec<(Name, ClaimRef)>,
    /// Whether any is unconfirmed or has a live rival, so that the clock alone may bring work.
    pub in_doubt: bool,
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
    /// of which that can't be told is left to its lease.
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
                if !alive || due_in(&own, now).is_zero() {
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
    /// deciding; any other that is asking was left by a command that died.
    pub fn tend_claims(
        &mut self,
        me: &Identity,
        attended: &[ClaimRef],
        now: Timestamp,
    ) -> Result<Tended, StoreError> {
        self.transact(now, |ledger| {
            let (mut tended, mut reserved) = (Tended::default(), Reserved::new());
            let mut last: Option<CellKey> = None;
            for claim in ledger.claims_under(&Table::Holders.at(&me.vessel().0))? {
                tended.count += 1;
                let own = ledger.claim(claim, now)?.filter(|_| !attended.contains(&claim));
                let Some(own) = own else { continue };
                let cell = last.take().filter(|it| it.id() == claim.cell);
                let cell = &*last.insert(cell.unwrap_or_else(|| me.cell(&own.holder.name)));
                // Another of a runner's machines wrote it.
                if cell.id() != claim.cell {
                    continue;
                }
                let pen = Pen { cell, session: own.session.as_ref(), now };
                let field = ledger.field_of(pen, &own, &mut reserved)?;
                tended.in_doubt |= own.footing != Footing::Confirmed || !field.live.is_empty();
                // With no session, nobody can come back for the answer.
                let abandoned = own.footing == Footing::Asking && own.session.is_none();
                if abandoned || field.winner(&own).is_some() {
                    ledger.stage_yield(pen, &own, field.winner(&own))?;
                    reserved.clear();
                } else if own.state == State::Held
                    && match own.footing {
                        Footing::Asking => true,
                        Footing::Unconfirmed => field.live.is_empty(),
                        Footing::Confirmed => false,
                    }
                {
                    tended.unsettled.push((own.holder.name, claim));
                }
            }
            Ok(tended)
        })
    }

    /// Decides `claims` from [`Tended::unsettled`], after a round with `witnesses` that began since.
    pub fn settle(
        &mut self,
        me: &Identity,
        claims: &[(Name, ClaimRef)],
        witnesses: &[VesselId],
        now: Timestamp,
    ) -> Result<(), StoreError> {
        if witnesses.is_empty() {
            return Ok(());
        }
        let witnesses = [witnesses, &[me.vessel()]].concat();
        self.transact(now, |ledger| {
            for of_cell in claims.chunk_by(|a, b| a.0 == b.0) {
                let cell = me.cell(&of_cell[0].0);
                for (_, claim) in of_cell {
                    let own = ledger.claim(*claim, now)?;
                    let late = own.is_some_and(|it| now.since(it.delivered) >= RIVAL_TIME_MAX);
                    let hearing = Hearing { late, may_stand: false, ..Hearing::new(&witnesses) };
                    ledger.stage_decision(&cell, *claim, hearing, now)?;
                }
            }
            Ok(())
        })
    }

    /// Whether this holder still has `work`. If so, it heartbeats when one is due.
    pub fn keep(
        &mut self,
        cell: &CellKey,
        session: Option<&Name>,
        work: &Work,
        now: Timestamp,
    ) -> Result<Tenure, StoreError> {
        if let Some(revoked) = self.revoked(cell.vessel)? {
            return Ok(Tenure::Lost(Denial::Revoked(revoked)));
        }
        let pen = Pen { cell, session, now };
        self.transact(now, |ledger| match ledger.stage_tenure(pen, work)? {
            Some(Ok(own)) => ledger.stage_heartbeat_if_due(pen, &own).map(|()| Tenure::Holds),
            Some(Err(lost)) => Ok(Tenure::Lost(lost)),
            None => Ok(Tenure::Over),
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
            if let Some(own) = self.claim(claim, now)?.filter(|it| pen.owns(it))
                && let Some(winner) = self.field_of(pen, &own, &mut reserved)?.winner(&own)
            {
                return Ok(Some(Denial::Lost(Box::new(winner.clone()))));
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
        let mut owned = Vec::new();
        for claim in self.claims_under(&Table::Active.at(&work.id()).and(&pen.cell.id().0))? {
            owned.extend(self.claim(claim, pen.now)?.filter(|it| pen.owns(it)));
        }
        let best = owned.into_iter().min_by_key(|it| (std::cmp::Reverse(it.cycle), it.rank()));
        Ok(match best {
            Some(own) => Some(self.stage_loss(pen, &own)?.map_or(Ok(own), Err)),
            None => {
                let losses = holder_key(Table::Losses, pen.cell.id(), pen.session).and(&work.id());
                self.loss_among(self.claims_under(&losses)?, pen.now)?.map(Err)
            }
        })
    }

    fn loss_among(
        &self,
        claims: Vec<ClaimRef>,
        now: Timestamp,
    ) -> Result<Option<Denial>, StoreError> {
        for claim in claims {
            let Some(winner) = self.claim_record(claim)?.winner() else { continue };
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
        if due_in(own, pen.now).is_zero() {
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

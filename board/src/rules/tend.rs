//! What a vessel does for its own holders unasked: it ends the claims that have lost, and has the
//! others confirmed and renewed.

use std::collections::BTreeMap;
use std::time::Duration;

use creatura_ledger::store::Result;
use creatura_ledger::{CellKey, Identity, Name, Timestamp, VesselId};
use serde::{Deserialize, Serialize};

use crate::index::Indexer;
use crate::index::records::{Records, held_key, sign_stamp};
use crate::index::tables::{self, Table};
use crate::rules::act::{Judged, Writer};
use crate::{
    Board, Certainty, ClaimRef, ClaimState, ClaimView, DecisionBasis, Denial, Heartbeat,
    LINGER_TIME_MAX, Poll, RIVAL_TIME_MAX, Term, Work,
};

/// How many claims of a revoked vessel are looked at in one go.
const LINGERING_MAX: usize = 4096;

/// What [`Board::tend_claims`] found.
#[derive(Clone, Debug, Default)]
pub struct Tended {
    /// The claims that it looked at.
    pub count: usize,
    /// Those that a round with a majority could confirm or renew.
    pub unsettled: Vec<Unsettled>,
    /// Whether a revoked vessel has claims whose time is not yet up.
    pub has_lingering: bool,
}

/// What may bring work for a claim, besides an entry about its key or its paths.
pub(crate) enum Outlook {
    Quiet,
    /// The clock alone, as when it is unconfirmed or has a rival.
    InDoubt,
    /// A sign of life by this session of its cell, from this uptime on.
    RenewableFrom(Option<Name>, Duration),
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
    /// Yields this vessel's claims that have lost. `attended` are those that a claimant is still
    /// deciding; any other that was written here and is asking was left by a command that died.
    /// It also ends the claims of revoked vessels whose time is up.
    pub fn tend_claims(
        &mut self,
        me: &Identity,
        attended: &[ClaimRef],
        now: Timestamp,
    ) -> Result<Tended> {
        let claims = self.claims_under(&Table::Holders.at(&me.vessel().0))?;
        self.tend(me, claims, attended, now, |_, _| {})
    }

    /// The same for these `claims`. `note` is told what may become of each.
    pub(crate) fn tend(
        &mut self,
        me: &Identity,
        claims: impl IntoIterator<Item = ClaimRef>,
        attended: &[ClaimRef],
        now: Timestamp,
        mut note: impl FnMut(ClaimRef, Outlook),
    ) -> Result<Tended> {
        self.transact(now, |board| {
            let mut tended =
                Tended { has_lingering: board.stage_lingering(now)?, ..Tended::default() };
            let mut cells = BTreeMap::new();
            for claim in claims {
                tended.count += 1;
                let outlook = match board.claim(claim, now)?.filter(|own| own.ended.is_none()) {
                    None => Outlook::Quiet,
                    Some(_) if attended.contains(&claim) => Outlook::InDoubt,
                    Some(own) => {
                        let cell =
                            cells.entry(claim.cell).or_insert_with(|| me.cell(&own.holder.name));
                        let writer = Writer { cell, session: own.session.as_ref(), now };
                        board.tend_claim(writer, &own, &mut tended.unsettled)?
                    }
                };
                note(claim, outlook);
            }
            Ok(tended)
        })
    }

    fn tend_claim(
        &mut self,
        writer: Writer,
        own: &ClaimView,
        unsettled: &mut Vec<Unsettled>,
    ) -> Result<Outlook> {
        let (claim, is_asking) = (own.name(), own.certainty == Certainty::Asking);
        // Another of a runner's machines wrote it, or a copy of this home is deciding it.
        if writer.cell.id() != claim.cell || self.is_asked_elsewhere(own)? {
            return Ok(Outlook::Quiet);
        }
        let rivals = self.rivals_of(writer, own)?;
        // With no session, nobody can come back for the answer.
        let is_abandoned = own.session.is_none() || own.is_guarded;
        if is_asking && (is_abandoned || own.state == ClaimState::Open) {
            return self.stage_yield(writer, own, None).map(|()| Outlook::Quiet);
        } else if rivals.winner(own).is_some() || own.recall.is_some() {
            return self.stage_loss(writer, own).map(|_| Outlook::Quiet);
        }
        let term = self.answers_for(own)?.then(|| self.term(own)).transpose()?;
        let enough =
            self.granted(claim)?.ends() + own.stall.unwrap_or(own.lease).min(own.lease) / 4;
        let needs_round = match own.certainty {
            _ if own.state != ClaimState::Held => false,
            Certainty::Asking => true,
            Certainty::Unconfirmed => rivals.live.is_empty(),
            Certainty::Confirmed => term.is_some_and(|term| term.ends() > enough),
        };
        unsettled.extend(needs_round.then(|| Unsettled {
            cell: own.holder.name.clone(),
            claim,
            term,
        }));
        let has_rivals = !rivals.live.is_empty() || !rivals.open.is_empty();
        Ok(match term {
            _ if needs_round || has_rivals || own.certainty != Certainty::Confirmed => {
                Outlook::InDoubt
            }
            Some(_) => {
                Outlook::RenewableFrom(own.session.clone(), enough.saturating_sub(own.lease))
            }
            None => Outlook::Quiet,
        })
    }

    /// Whether `claim` is asking, and was not written in this store.
    fn is_asked_elsewhere(&self, claim: &ClaimView) -> Result<bool> {
        let asked = claim.name().under(Table::Asked.key());
        Ok(claim.certainty == Certainty::Asking && !self.tables.has(&asked)?)
    }

    /// Ends the claims of revoked vessels whose time is up, and does nothing else.
    pub fn end_lingering(&mut self, now: Timestamp) -> Result<()> {
        self.transact(now, |board| board.stage_lingering(now).map(drop))
    }

    /// True if some must stay a while yet.
    fn stage_lingering(&mut self, now: Timestamp) -> Result<bool> {
        let vessels = self.tables.keys(&Table::Lingering.key(), tables::id_in)?;
        if !vessels.is_empty() && self.is_resettling()? {
            return Ok(true);
        }
        let mut any_stays = false;
        for vessel in vessels.into_iter().map(VesselId) {
            let rows = self.tables.rows(Table::Holders.at(&vessel.0).all()).take(LINGERING_MAX);
            let claims = rows.map(|row| ClaimRef::ending(&row?.0)).collect::<Result<Vec<_>>>()?;
            any_stays |= claims.len() == LINGERING_MAX;
            for claim in claims {
                let age = now.since(self.revoked_at(vessel, now)?.unwrap_or_default());
                let stays = self.claim(claim, now)?.map(|claim| match claim.certainty {
                    Certainty::Asking => Duration::ZERO,
                    _ => claim.lease.min(LINGER_TIME_MAX),
                });
                match Some(age) >= stays {
                    true => Indexer::new(self).deactivate(claim)?,
                    false => any_stays = true,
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
        let writer = Writer { cell, session, now };
        for own in self.claims_of(cell, session, now)? {
            if let Some(winner) = self.rivals_of(writer, &own)?.winner(&own) {
                return Ok(Some(Denial::Lost(Box::new(winner.clone()))));
            } else if own.recall.as_ref().is_some_and(|recall| recall.is_eviction) {
                return Ok(Some(Denial::Evicted(Box::new(own))));
            }
        }
        self.loss_among(self.fresh_losses(writer)?, now)
    }

    /// Whether this holder has any claim that has not ended.
    pub fn holds_any(&self, cell: &CellKey, session: Option<&Name>) -> Result<bool> {
        let mut held = self.tables.rows(held_key(cell.vessel, cell.id(), session).all());
        Ok(held.next().transpose()?.is_some())
    }

    /// Those claims.
    pub fn claims_of(
        &self,
        cell: &CellKey,
        session: Option<&Name>,
        now: Timestamp,
    ) -> Result<Vec<ClaimView>> {
        let claims = self.claims_under(&held_key(cell.vessel, cell.id(), session))?;
        claims.into_iter().filter_map(|claim| self.claim(claim, now).transpose()).collect()
    }

    /// The writer has claimed `work`. Its losses of other work still count, but only for that work.
    pub(crate) fn move_on(&mut self, writer: Writer, work: &Work) -> Result<()> {
        let losses = writer.key(Table::Losses);
        for claim in self.fresh_losses(writer)? {
            self.tables.put(claim.under(losses.clone()), &true);
        }
        self.forget_losses(writer, work)
    }

    pub(crate) fn forget_losses(&mut self, writer: Writer, work: &Work) -> Result<()> {
        for claim in self.losses_of(writer, work)? {
            self.tables.remove(claim.under(writer.key(Table::Losses)))?;
        }
        Ok(())
    }

    pub(crate) fn losses_of(&self, writer: Writer, work: &Work) -> Result<Vec<ClaimRef>> {
        let of = |id: &[u8; 16]| self.claims_under(&writer.key(Table::Losses).and(id));
        self.ids(work)?.iter().map(of).collect::<Result<Vec<_>>>().map(|all| all.concat())
    }

    /// A store that was rebuilt finds every loss anew, and knows the old ones by later claims.
    pub(crate) fn fresh_losses(&self, writer: Writer) -> Result<Vec<ClaimRef>> {
        let losses = self.tables.pairs::<_, bool>(&writer.key(Table::Losses), ClaimRef::ending)?;
        let mut fresh = Vec::new();
        for (claim, _) in losses.into_iter().filter(|(_, moved_on)| !moved_on) {
            let is_heeded = self.tables.has(&Table::Heeded.at(&claim.cell.0).and(&claim.id.0))?;
            fresh.extend((!is_heeded).then_some(claim));
        }
        Ok(fresh)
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
        let losses = self.losses_of(writer, work)?;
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
        for id in self.ids(work)? {
            for claim in self.claims_under(&held_key(cell.vessel, cell.id(), session).and(&id))? {
                owned.extend(self.claim(claim, now)?);
            }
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
            let holder = self.view_of([winner.work].into(), now)?.active.into_iter().next();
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
pub(crate) fn due_in(claim: &ClaimView, now: Timestamp) -> Duration {
    (claim.lease / 3).saturating_sub(now.since(claim.heard).max(claim.heard.since(now)))
}

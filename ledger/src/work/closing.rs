//! Ending a claim under which a command may be running, and evicting a holder.
//!
//! Only the command's guard knows when its last process has gone. So a release, a hand-off or an
//! eviction from anyone else is noted, and the guard acts on it.

use serde::{Deserialize, Serialize};

use super::act::{Judged, Pen};
use super::claims::holder_key;
use super::payload::{Intent, Wish};
use crate::store::StoreError;
use crate::tables::{Key, Table};
use crate::trust::charter::Content;
use crate::{
    Article, CellKey, ClaimRef, Denial, Footing, Ledger, Name, Order, OwnerKey, Payload,
    REASON_BYTES_MAX, Report, Standing, Tenure, Timestamp, Work,
};

/// How a holder ends its claim.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Closing {
    /// The work is done, on this evidence.
    Release(String),
    /// It is given back, for this reason.
    Handoff(String),
}

/// Why a holder must stop, though its claim has not ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recall {
    /// Whether the owner evicted it. Otherwise it was handed off from outside its command.
    pub is_eviction: bool,
    /// What its hand-off is to say.
    pub reason: String,
}

/// The owner's word that a claim's holder must stop.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Eviction {
    claim: ClaimRef,
    reason: String,
}

fn intent_key(claim: ClaimRef, is_stop: bool) -> Key {
    claim.under(Table::Intents.key()).and(&[u8::from(is_stop)])
}

impl Ledger {
    /// Ends the holder's claim on `work`, once any command under it has no process left. Gives
    /// how the claim stood until then.
    pub fn close(
        &mut self,
        cell: &CellKey,
        session: Option<&Name>,
        work: &Work,
        closing: Closing,
        now: Timestamp,
    ) -> Result<Tenure, StoreError> {
        if let Some(revoked) = self.revoked(cell.vessel)? {
            return Ok(Tenure::Lost(Denial::Revoked(revoked)));
        }
        let pen = Pen { cell, session, now };
        self.transact(now, |ledger| {
            let own = ledger.own_claim(pen, work)?;
            let lost = match ledger.stage_tenure(pen, work)? {
                None => return Ok(Tenure::Over),
                Some(tenure) => tenure.err(),
            };
            let losses = holder_key(Table::Losses, cell.id(), session).and(&work.id());
            let taken = ledger.claims_under(&losses)?.pop().map(|it| ledger.claim(it, now));
            let own = own.or(taken.transpose()?.flatten());
            if let Some(own) = own.filter(|it| it.is_guarded || lost.is_none()) {
                ledger.stage_close(pen, &own, closing, lost.as_ref())?;
            }
            Ok(lost.map_or(Tenure::Holds, Tenure::Lost))
        })
    }

    /// A command that succeeded has done the work even if its claim is lost, and the board says so.
    fn stage_close(
        &mut self,
        pen: Pen<'_>,
        own: &Standing,
        closing: Closing,
        lost: Option<&Denial>,
    ) -> Result<(), StoreError> {
        let [said, stop] = [false, true].map(|is_stop| self.intent(own.name(), is_stop));
        let (said, stop, on) = (said?, stop?, Report::on(own));
        let wish = said.as_ref().map(|it| it.0);
        let words = |it: Option<(Wish, Option<String>)>| it.and_then(|it| it.1);
        let (kind, report) = match (closing, lost) {
            (Closing::Release(evidence), _) if wish != Some(Wish::Handoff) => {
                ("release", Report { evidence: words(said).or(Some(evidence)), ..on })
            }
            _ if own.ended.is_some() => return Ok(()),
            (_, Some(Denial::Lost(winner))) => return self.stage_yield(pen, own, Some(winner)),
            (Closing::Handoff(how) | Closing::Release(how), _) => {
                let said = said.filter(|it| it.0 == Wish::Handoff);
                ("handoff", Report { reason: words(stop.or(said)).or(Some(how)), ..on })
            }
        };
        self.stage_payload(pen, kind, &report).map(drop)
    }

    /// Writes `report` as the end of `own` or, if that has a command, as what its end should be.
    pub(super) fn stage_end(
        &mut self,
        pen: Pen<'_>,
        own: &Standing,
        wish: Wish,
        report: Report,
    ) -> Judged {
        match wish {
            _ if own.is_guarded => self.stage_payload(pen, "intent", &Intent { report, wish }),
            Wish::Release => self.stage_payload(pen, "release", &report),
            Wish::Handoff | Wish::Stop => self.stage_payload(pen, "handoff", &report),
        }
    }

    /// Keeps the last that the command has said, and the last stop from outside.
    pub(super) fn note_intent(
        &mut self,
        claim: ClaimRef,
        wish: Wish,
        order: Order,
    ) -> Result<(), StoreError> {
        let key = intent_key(claim, wish == Wish::Stop);
        let known = self.tables.get::<Order>(&key)?;
        self.tables.put(key, &known.map_or(order, |it| it.max(order)));
        Ok(())
    }

    fn intent(
        &self,
        claim: ClaimRef,
        is_stop: bool,
    ) -> Result<Option<(Wish, Option<String>)>, StoreError> {
        let known = self.tables.get::<Order>(&intent_key(claim, is_stop))?;
        Ok(match known.map(|order| self.payload(order.place)).transpose()? {
            Some(Payload::Intent(it)) => Some((it.wish, it.report.words().map(str::to_owned))),
            _ => None,
        })
    }

    pub(super) fn recall(&self, claim: ClaimRef) -> Result<Option<Recall>, StoreError> {
        if let Some(reason) = self.tables.get(&claim.under(Table::Evictions.key()))? {
            return Ok(Some(Recall { is_eviction: true, reason }));
        }
        let stop = self.intent(claim, true)?;
        let reason = stop.map(|(_, it)| it.unwrap_or("it was handed off from outside".into()));
        Ok(reason.map(|reason| Recall { is_eviction: false, reason }))
    }

    /// Tells whoever has `work` to stop, and gives that claim. With no command it can be taken
    /// over at once. With one it stays until its guard has stopped that, or its lease is over.
    /// `reason` is cut to [`REASON_BYTES_MAX`].
    pub fn evict(
        &mut self,
        owner: &OwnerKey,
        work: &Work,
        reason: Option<&str>,
        now: Timestamp,
    ) -> Result<Result<Standing, Denial>, StoreError> {
        let views = [self.view(&work.id(), now)?, self.view(&work.global().id(), now)?];
        let mut claims = views.into_iter().flat_map(|it| it.active.into_iter().chain(it.void));
        let Some(held) = claims.find(|it| it.footing > Footing::Asking) else {
            return Ok(Err(Denial::Unclaimed(work.clone())));
        };
        let why = reason.map(|it| format!(": {}", &it[..it.floor_char_boundary(REASON_BYTES_MAX)]));
        let reason = format!("the owner evicted it{}", why.unwrap_or_default());
        let article =
            Article::new(owner, Content::Eviction(Eviction { claim: held.name(), reason }));
        self.transact(now, |ledger| ledger.insert_article(&article))?;
        Ok(Ok(self.claim(held.name(), now)?.unwrap_or(held)))
    }

    pub(crate) fn note_eviction(&mut self, eviction: &Eviction) -> Result<(), StoreError> {
        let key = eviction.claim.under(Table::Evictions.key());
        if self.tables.get::<String>(&key)?.is_none_or(|known| known < eviction.reason) {
            self.tables.put(key, &eviction.reason);
        }
        Ok(())
    }

    /// Hands off a claim with no command that was evicted, and keeps that for its holder to hear.
    pub(super) fn stage_eviction(
        &mut self,
        pen: Pen<'_>,
        own: &Standing,
    ) -> Result<Option<Denial>, StoreError> {
        let Some(recall) = own.recall.as_ref().filter(|_| !own.is_guarded) else { return Ok(None) };
        let report = Report { reason: Some(recall.reason.clone()), ..Report::on(own) };
        _ = self.stage_payload(pen, "handoff", &report)?;
        let losses = holder_key(Table::Losses, own.holder.cell, own.session.as_ref());
        self.tables.put(own.name().under(losses), &false);
        Ok(Some(Denial::Evicted(Box::new(own.clone()))))
    }
}

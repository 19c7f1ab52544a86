//! Ending a claim under which a command may be running, and evicting a holder.
//!
//! Only the command's guard knows when its last process has gone. So a release, a hand-off or an
//! eviction from anyone else is noted, and the guard acts on it.

use creatura_ledger::fleet::REASON_BYTES_MAX;
use creatura_ledger::store::Result;
use creatura_ledger::{ArticleId, CellKey, Name, Order, OwnerKey, Timestamp, codec};
use serde::{Deserialize, Serialize};

use crate::index::records::{Records, intent_key};
use crate::index::tables::Table;
use crate::payload::articles::{EVICTION, Eviction};
use crate::payload::{EndKind, Intent};
use crate::rules::act::{Judged, Writer};
use crate::{Board, ClaimRef, ClaimView, Denial, Head, Payload, Report, Tenure, Work};

/// How a holder ends its claim.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Closing {
    /// The work is done, on this evidence.
    Release(String),
    /// It is given back, for this reason.
    Handoff(String),
    /// The same, as its holder leaves in good order. That is no failed attempt.
    Leave(String),
    /// The same, for a holder that has died.
    Abandon(String),
    /// The same, and its task waits for a person. That is no failed attempt.
    Review(String),
}

/// Why a holder must stop, though its claim has not ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recall {
    /// Whether the owner evicted it. Otherwise it was handed off from outside its command.
    pub is_eviction: bool,
    /// What its hand-off is to say.
    pub reason: String,
}

impl Board {
    /// Ends the holder's claim on `work`, once any command under it has no process left. Gives
    /// how the claim stood until then.
    pub fn close(
        &mut self,
        cell: &CellKey,
        session: Option<&Name>,
        work: &Work,
        (closing, head): (Closing, Head),
        now: Timestamp,
    ) -> Result<Tenure> {
        if let Some(revoked) = self.revoked(cell.vessel)? {
            return Ok(Tenure::Lost(Denial::Revoked(revoked)));
        }
        let writer = Writer { cell, session, now };
        self.transact(now, |board| {
            let own = board.claim_of(cell, session, work, now)?;
            let Some(tenure) = board.stage_tenure(writer, work)? else { return Ok(Tenure::Over) };
            let lost = tenure.err();
            let taken = board.losses_of(writer, work)?.pop().map(|claim| board.claim(claim, now));
            let own = own.or(taken.transpose()?.flatten());
            if let Some(own) = own.filter(|claim| claim.is_guarded || lost.is_none()) {
                board.stage_close(writer, &own, (closing, head), lost.as_ref())?;
            }
            Ok(lost.map_or(Tenure::Holds, Tenure::Lost))
        })
    }

    /// A command that succeeded has done the work even if its claim is lost, and the board says so.
    fn stage_close(
        &mut self,
        writer: Writer,
        own: &ClaimView,
        (closing, head): (Closing, Head),
        lost: Option<&Denial>,
    ) -> Result<()> {
        let [said, stop] = [false, true].map(|is_stop| self.intent(own.name(), is_stop));
        // One who has looked at the facts has weighed what the command said.
        let (said, stop) = (said?.filter(|_| head.proof.is_none()), stop?);
        // A command that spoke from another work tree than it was started in has worked there.
        let theirs = said
            .as_ref()
            .map(|it| &it.report.head)
            .filter(|it| it.branch.is_some() && it.branch != head.branch);
        let on = Report { head: theirs.cloned().unwrap_or(head), ..Report::on(own) };
        let wish = said.as_ref().map(|said| said.wish);
        let words = |it: Option<Intent>| it?.report.words().map(str::to_owned);
        let (kind, report) = match (closing, lost) {
            (Closing::Release(evidence), _) if wish != Some(EndKind::Handoff) => {
                ("release", Report { evidence: words(said).or(Some(evidence)), ..on })
            }
            _ if own.ended.is_some() => return Ok(()),
            (_, Some(Denial::Lost(winner))) => return self.stage_yield(writer, own, Some(winner)),
            (Closing::Leave(why), _) => return self.abandon(writer, own, &why, true, on.head),
            (Closing::Abandon(why), _) => return self.abandon(writer, own, &why, false, on.head),
            (Closing::Review(why), _) => {
                let review = self.record_for(&own.work)?.and_then(|record| record.offer());
                ("handoff", Report { reason: Some(why), review, clean: true, ..on })
            }
            (Closing::Handoff(how) | Closing::Release(how), _) => {
                let said = stop.or(said.filter(|said| said.wish == EndKind::Handoff));
                let review = said.as_ref().and_then(|it| it.report.review);
                (
                    "handoff",
                    Report {
                        reason: words(said).or(Some(how)),
                        review,
                        clean: review.is_some(),
                        ..on
                    },
                )
            }
        };
        self.stage_payload(writer, kind, &report).map(drop)
    }

    pub(crate) fn intent(&self, claim: ClaimRef, is_stop: bool) -> Result<Option<Intent>> {
        let known = self.tables.get::<Order>(&intent_key(claim, is_stop))?;
        Ok(match known.map(|order| self.payload(order.place)).transpose()? {
            Some(Payload::Intent(it)) => Some(it),
            _ => None,
        })
    }

    pub(crate) fn recall(&self, claim: ClaimRef) -> Result<Option<Recall>> {
        let eviction = self.tables.get::<(_, ArticleId)>(&claim.under(Table::Evictions.key()))?;
        if let Some((reason, _)) = eviction {
            return Ok(Some(Recall { is_eviction: true, reason }));
        }
        let stop = self.intent(claim, true)?;
        let reason =
            stop.map(|it| it.report.reason.unwrap_or("it was handed off from outside".into()));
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
    ) -> Judged<ClaimView> {
        let views = [self.view(work, now)?, self.view(&work.global(), now)?];
        let mut claims = views.into_iter().flat_map(|it| it.active.into_iter().chain(it.void));
        let Some(held) = claims.find(|claim| claim.is_granted()) else {
            return Ok(Err(Denial::Unclaimed(work.clone())));
        };
        let why = reason.map(|it| format!(": {}", &it[..it.floor_char_boundary(REASON_BYTES_MAX)]));
        let reason = format!("the owner evicted it{}", why.unwrap_or_default());
        self.decree_privately(
            owner,
            EVICTION,
            codec::encode(&Eviction { claim: held.name(), reason }),
        )?;
        Ok(Ok(self.claim(held.name(), now)?.unwrap_or(held)))
    }
}

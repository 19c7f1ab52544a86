//! The board with no witnesses: for cells that can't wait for an answer, such as trucks on a radio.
//!
//! A declared claim counts as confirmed at once, and nothing is judged as it is written. The
//! entries are the usual ones, and the board ranks rivals as ever. But two cells may both believe
//! that they hold a key until they hear each other, and the loser must end its own claim.
//!
//! That would break the promise of witnesses, so a fleet that has any refuses it.

use super::act::Pen;
use crate::store::StoreError;
use crate::{
    Bid, CellKey, Claim, Denial, EntryId, Footing, Ledger, Report, Rival, Standing, Timestamp,
    Verdict, Work,
};

/// What a cell says without asking the board. A word on a claim counts only if it is the cell's own.
#[doc(hidden)]
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Declaration<'a> {
    /// A claim on these terms, which ends the other claim if one is given.
    Claim(Box<Bid>, Option<&'a Standing>),
    /// A step, and whether it delivered something.
    Progress(&'a Standing, String, bool),
    /// The work is done, on this evidence.
    Release(&'a Standing, String),
    /// It is given back, for this reason.
    Handoff(&'a Standing, String),
}

impl Ledger {
    /// Writes `said` whatever the board shows, and gives the claim that it is about.
    #[doc(hidden)]
    pub fn declare(
        &mut self,
        cell: &CellKey,
        said: Declaration<'_>,
        now: Timestamp,
    ) -> Result<Result<Standing, Denial>, StoreError> {
        if let Some(revoked) = self.revoked(cell.vessel)? {
            return Ok(Err(Denial::Revoked(revoked)));
        }
        if self.quorum()?.sets().next().is_some() {
            return Ok(Err(Denial::Unwitnessed(Vec::new())));
        }
        let pen = Pen { cell, session: None, now };
        self.transact(now, |ledger| {
            let (kind, on, report) = match said {
                Declaration::Claim(bid, taken) => return ledger.stage_declared(pen, *bid, taken),
                Declaration::Progress(on, text, delivered) => {
                    ("progress", on, Report { text: Some(text), delivered, ..Report::on(on) })
                }
                Declaration::Release(on, it) => {
                    ("release", on, Report { evidence: Some(it), ..Report::on(on) })
                }
                Declaration::Handoff(on, it) => {
                    ("handoff", on, Report { reason: Some(it), ..Report::on(on) })
                }
            };
            Ok(ledger.stage_payload(pen, kind, &report)?.map(|_| on.clone()))
        })
    }

    /// The claims on `work` that have not ended, best first. Unlike [`Ledger::standing`], this
    /// keeps a claim whose work another has released, until its own holder ends it.
    pub fn contenders(&self, work: &Work, now: Timestamp) -> Result<Vec<Standing>, StoreError> {
        let view = self.view(&work.id(), now)?;
        let mut all = [view.active, view.void].concat();
        all.sort_by_key(Standing::place);
        Ok(all)
    }

    fn stage_declared(
        &mut self,
        pen: Pen<'_>,
        bid: Bid,
        taken: Option<&Standing>,
    ) -> Result<Result<Standing, Denial>, StoreError> {
        let record = self.key_record(&bid.work.id())?;
        let claim = Claim::on(bid, pen, record.generation + 1, record.cycle(), Footing::Confirmed);
        let id: EntryId = match self.stage_payload(pen, "claim", &claim)? {
            Ok(id) => id,
            Err(denial) => return Ok(Err(denial)),
        };
        let name = crate::ClaimRef::new(&claim.work, pen.cell.id(), id);
        if let Some(taken) = taken {
            let verdict = Verdict::on(claim.work, id, None);
            let verdict = Verdict { takes: vec![Rival::from(taken)], ..verdict };
            if let Err(denial) = self.stage_payload(pen, "confirm", &verdict)? {
                return Ok(Err(denial));
            }
        }
        self.claim(name, pen.now)?.ok_or_else(crate::tables::dangling).map(Ok)
    }
}

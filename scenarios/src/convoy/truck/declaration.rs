//! Claims with no witnesses, for trucks that can't wait for an answer.
//!
//! A truck writes the board's usual entries, marks its claim as confirmed, and judges nothing. The
//! board ranks rivals as ever. So two trucks may both believe that they hold a village until they
//! hear each other, and the loser must end its own claim.

use creatura_board::payload::{Claim, Report, Rival, Verdict};
use creatura_board::{Bid, Certainty, ClaimRef, ClaimView};

use super::logbook::Logbook;
use crate::convoy::error::{ConvoyError, Result};

impl Logbook {
    /// Claims on these terms, and ends the claim that is `taken`, if one is given.
    pub(in crate::convoy) fn claim(
        &mut self,
        bid: Bid,
        taken: Option<&ClaimView>,
    ) -> Result<ClaimView> {
        let (generation, cycle) = self.board.history(&bid.work)?;
        let claim = Claim::on(bid, None, generation + 1, cycle, Certainty::Confirmed);
        let id = self.append("claim", &claim)?;
        if let Some(taken) = taken {
            let verdict = Verdict::on(claim.work.clone(), id, None);
            self.append("confirm", &Verdict { takes: vec![Rival::from(taken)], ..verdict })?;
        }
        self.post("claim")?;
        let own = self.board.claim(ClaimRef::new(&claim.work, self.cell.id(), id), self.now())?;
        own.ok_or_else(|| ConvoyError::other("a truck can't read its own claim"))
    }

    pub(in crate::convoy) fn progress(
        &mut self,
        own: &ClaimView,
        text: String,
        delivered: bool,
    ) -> Result<()> {
        self.append("progress", &Report { text: Some(text), delivered, ..Report::on(own) })?;
        self.post("other")
    }

    pub(in crate::convoy) fn release(&mut self, own: &ClaimView, evidence: String) -> Result<()> {
        self.append("release", &Report { evidence: Some(evidence), ..Report::on(own) })?;
        self.post("release")
    }

    pub(in crate::convoy) fn hand_off(&mut self, own: &ClaimView, reason: &str) -> Result<()> {
        self.append("handoff", &Report { reason: Some(reason.into()), ..Report::on(own) })?;
        self.post("handoff")
    }
}

//! The claims that stand in another's way, on its key or its paths.

use creatura_ledger::Order;
use creatura_ledger::store::Result;

use crate::rules::act::Writer;
use crate::{Board, Certainty, ClaimState, ClaimView, Paths, Work};

/// What stands in a claim's way.
pub(crate) struct Rivals {
    /// The release that has ended its cycle.
    pub(crate) done: Option<ClaimView>,
    /// Rivals for its key or its paths, best first.
    pub(crate) live: Vec<ClaimView>,
    pub(crate) open: Vec<ClaimView>,
    /// The highest generation that it must be above.
    pub(crate) floor: u64,
    /// Those of the live ones to which nothing is lost for good. A revocation under way may have
    /// revived one for a moment, and a runner may have one from a hub that has missed its end.
    passing: Vec<Order>,
}

impl Rivals {
    /// The claim to which `own` has lost for good. One that is still asking may yet yield.
    pub(crate) fn winner(&self, own: &ClaimView) -> Option<&ClaimView> {
        let beats = |it: &&ClaimView| it.is_granted() && it.rank() < own.rank();
        let best = self.live.iter().find(|it| !self.passing.contains(&it.claim));
        self.done.as_ref().or(best.filter(beats))
    }
}

impl Board {
    pub(crate) fn rivals_of(&self, writer: Writer, own: &ClaimView) -> Result<Rivals> {
        self.rivals(writer, &own.work, own.paths.as_ref(), Some(own))
    }

    pub(crate) fn rivals(
        &self,
        writer: Writer,
        work: &Work,
        paths: Option<&Paths>,
        own: Option<&ClaimView>,
    ) -> Result<Rivals> {
        let view = self.view(work, writer.now)?;
        let is_void = own.is_some_and(|own| own.cycle < view.record.cycle());
        let done = if is_void { self.ended(&view.record, writer.now)? } else { None };
        let (floor, mut rivals) = (self.floor(&view, own)?, view.active);
        rivals.extend(view.void.into_iter().filter(ClaimView::outlasts_release));
        rivals.retain(|claim| own.is_none_or(|own| own.claim != claim.claim));
        let others = self.overlapping(work, paths, writer.now)?;
        rivals.extend(others.into_iter().filter(|it| writer.session.is_none() || !writer.owns(it)));
        rivals.sort_by_key(ClaimView::rank);
        let (open, live): (_, Vec<_>) =
            rivals.into_iter().partition(|claim| claim.state == ClaimState::Open);
        let mut passing = Vec::new();
        let is_sure = own.is_some_and(|own| own.certainty == Certainty::Confirmed);
        let may_lack_ends = is_sure && self.is_fresh && !self.is_whole()?;
        for rival in &live {
            let passes =
                may_lack_ends || self.is_cut(rival.holder.vessel)? && self.is_resettling()?;
            passing.extend(passes.then_some(rival.claim));
        }
        Ok(Rivals { done, live, open, floor, passing })
    }
}

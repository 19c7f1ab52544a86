//! The witnesses at a glance.

use creatura_actors::api::Status;
use creatura_board::quorum::{Attendance, WitnessSet};
use creatura_ledger::Witness;

use crate::words;

/// The witnesses, and how each stands.
pub struct Roll<'a> {
    /// The vessel that asks.
    pub status: &'a Status,
    /// Each member of the sets in force.
    pub witnesses: &'a [Attendance],
}

impl<'a> Roll<'a> {
    /// As far as a node can tell without asking.
    pub fn of(status: &'a Status) -> Self {
        Self { status, witnesses: &status.witnesses }
    }

    pub(crate) fn newest(&self) -> Option<&WitnessSet> {
        self.status.quorum.sets().next_back()
    }

    fn answering(&self, set: &WitnessSet) -> usize {
        let answers = |seat: &&Witness| {
            self.witnesses.iter().any(|it| it.node == seat.node && it.absence.is_none())
        };
        set.members.iter().filter(answers).count()
    }

    /// How many more may fail; `None` if no claim can be confirmed.
    pub fn spare(&self) -> Option<usize> {
        let quorum = &self.status.quorum;
        let spare = quorum.sets().map(|set| self.answering(set).checked_sub(set.majority()));
        let is_settled = quorum.sets().any(|set| set.is_settled) && !self.is_being_replaced();
        spare.min().flatten().filter(|_| is_settled)
    }

    /// The old majority is gone, so the proposed set waits for every machine.
    fn is_being_replaced(&self) -> bool {
        self.newest().is_some_and(|set| set.calls_roll)
    }

    /// Their names, and how they were chosen.
    pub fn names(&self) -> String {
        let Some(set) = self.newest() else { return "none known yet".to_owned() };
        let names = Vec::from_iter(self.witnesses.iter().map(words::witness)).join(", ");
        let how = match () {
            () if self.status.quorum.sets().count() > 1 || !set.is_settled => "being changed",
            () if set.is_chosen => "chosen by the owner",
            () => "picked automatically",
        };
        format!("{names} ({how})")
    }

    /// The same, and whether they can confirm a claim.
    pub fn summary(&self) -> String {
        let Some(set) = self.newest() else { return self.names() };
        let (answering, all) = (self.answering(set), set.members.len());
        let state = match self.spare() {
            None if self.is_being_replaced() => {
                "no claim can be confirmed until every machine has synced".to_owned()
            }
            None => format!("{answering} of {all} answering, so no claim can be confirmed"),
            Some(0) => format!("{answering} of {all} answering, and none may fail"),
            Some(spare) => format!("{answering} of {all} answering, and {spare} may fail"),
        };
        format!("{}: {state}", self.names())
    }
}

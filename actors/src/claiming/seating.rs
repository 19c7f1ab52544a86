//! Changing the witness set.
//!
//! 1. Write the new set as proposed. Whoever sees that needs a majority of both.
//! 2. Finish a round with a majority of the old set, or else hear from every vessel.
//! 3. Only then, finish a round with a majority of the new set.
//! 4. Write that it is settled.
//!
//! A claimant that never saw the proposal was pushed to an old majority before step 2 read one, and
//! step 3 carries its claim over. Two owners need not take turns: of two that do step 2, one sees
//! the other's proposal, and starts over with that among the old sets.

use std::time::Duration;

use creatura_board::Board;
use creatura_board::quorum::{Absence, Poll, Quorum, WitnessSet};
use creatura_ledger::store::Result;
use creatura_ledger::{OwnerKey, Timestamp, VesselId, Witness};

use super::candidates::Candidates;
use super::{Answers, Goal, Step};
use crate::api::{Choice, Obstacle, Seated};

/// A runner that is at work reaches its hub several times in this long.
const RUNNER_TIME: Duration = Duration::from_secs(8);
/// How often it starts over because another owner has changed the sets.
const RESTARTS_MAX: u32 = 4;

#[derive(Clone)]
pub(crate) struct Seating {
    owner: OwnerKey,
    me: VesselId,
    choice: Choice,
    force: bool,
    /// Whether someone waits who can't wait for runners.
    pub(crate) is_hasty: bool,
    restarts: u32,
    stage: Stage,
}

/// The round that it waits for.
#[derive(Clone, Debug)]
enum Stage {
    /// With whoever is there.
    Survey,
    /// Step 2, with the sets as they were once this one was proposed.
    Old(Quorum, WitnessSet),
    /// Step 3.
    New(Quorum, WitnessSet),
    /// To spread the settlement.
    Tell,
}

type Next = Result<Step<Seated>>;

impl Seating {
    /// Its first [`Seating::resume`] takes a round with the whole fleet.
    pub(crate) fn new(owner: OwnerKey, me: VesselId, choice: Choice, force: bool) -> Self {
        Self { owner, me, choice, force, is_hasty: false, restarts: 0, stage: Stage::Survey }
    }

    pub(crate) fn resume(&mut self, board: &mut Board, answers: &Answers, now: Timestamp) -> Next {
        let present = board.present(self.me, &answers.poll.heard)?;
        match std::mem::replace(&mut self.stage, Stage::Survey) {
            Stage::Survey => self.propose(board, answers, &present, now),
            Stage::Old(noted, _) | Stage::New(noted, _) if noted != board.quorum()? => {
                self.restarts += 1;
                Ok(match self.restarts {
                    ..=RESTARTS_MAX => Step::round(Goal::Sets(Vec::new())),
                    _ => Step::Done(Err(Obstacle::Contested)),
                })
            }
            Stage::Old(noted, new) => {
                let candidates = Candidates { board, me: self.me, present: &present };
                let old = old_sets(&noted, &new);
                if let Some(obstacle) = self.check_old(&candidates, &old, &answers.poll)? {
                    return Ok(Step::Done(Err(obstacle)));
                }
                self.stage = Stage::New(noted, new.clone());
                Ok(Step::round(Goal::Sets(vec![new])))
            }
            Stage::New(_, new) if !new.is_met(&present) => {
                self.unseatable(board, &answers.poll, new.members.iter().map(|it| it.node))
            }
            Stage::New(_, new) => {
                board.settle_witnesses(&self.owner, new)?;
                self.stage = Stage::Tell;
                Ok(Step::round(Goal::Majority(None)))
            }
            Stage::Tell => Ok(Step::Done(Ok(true))),
        }
    }

    fn propose(
        &mut self,
        board: &mut Board,
        answers: &Answers,
        present: &[Witness],
        now: Timestamp,
    ) -> Next {
        let (quorum, missed) = (board.quorum()?, board.note_absences(present, now)?);
        let candidates = Candidates { board, me: self.me, present };
        let last = quorum.sets().next_back();
        let sitting = last.map(|set| set.members.clone()).unwrap_or_default();
        let mut is_chosen = self.choice == Choice::Keep && last.is_some_and(|set| set.is_chosen);
        for seat in &sitting {
            is_chosen &= board.revoked(seat.node)?.is_none();
        }
        let mut members = match &self.choice {
            Choice::Nodes(nodes) => match nodes.iter().map(|it| candidates.find(*it)).collect() {
                Some(members) => members,
                None => return self.unseatable(board, &answers.poll, nodes.iter().copied()),
            },
            _ if is_chosen => {
                sitting.iter().map(|it| candidates.find(it.node).unwrap_or(*it)).collect()
            }
            _ => candidates.pick(&sitting, &answers.resident, &missed)?,
        };
        is_chosen |= matches!(self.choice, Choice::Nodes(_));
        members.sort();
        let is_same = |set: &WitnessSet| set.members == members && set.is_chosen == is_chosen;
        if quorum.sets().count() == 1 && last.is_some_and(|set| set.is_settled && is_same(set)) {
            return Ok(Step::Done(Ok(false)));
        } else if members.iter().filter(|it| present.contains(it)).count() <= members.len() / 2 {
            let hubs =
                board.live_hubs()?.into_iter().map(|it| it.vessel).filter(|_| members.is_empty());
            let nodes = members.iter().map(|witness| witness.node).chain(hubs);
            return self.unseatable(board, &answers.poll, nodes);
        }

        // A proposal that could not be settled would stop claims that the old set can still confirm.
        let old = Vec::from_iter(quorum.sets().filter(|it| it.is_settled || !is_same(it)).cloned());
        let mut is_lost = false;
        for set in &old {
            is_lost |= candidates.is_lost(set)?;
        }
        let obstacle = self.check_old(&candidates, &old, &answers.poll)?;
        let waited = missed.iter().map(|(_, away)| *away).min().unwrap_or_default();
        let would_usurp = members.iter().map(|it| board.is_usurper(*it)).any(|it| it == Ok(true));
        match obstacle {
            Some(obstacle) if !is_lost || would_usurp => return Ok(Step::Done(Err(obstacle))),
            _ if is_lost && waited < RUNNER_TIME && !self.force && candidates.has_runners()? => {
                return Ok(match self.is_hasty {
                    true => Step::Done(Err(Obstacle::Contested)),
                    false => Step::Round(RUNNER_TIME - waited, Goal::Sets(Vec::new())),
                });
            }
            _ => {}
        }
        let new = board.propose_witnesses(&self.owner, members, is_chosen, obstacle.is_some())?;
        let noted = board.quorum()?;
        let goal = Goal::Sets(old_sets(&noted, &new));
        self.stage = Stage::Old(noted, new);
        Ok(Step::round(goal))
    }

    /// What keeps this ledger from holding every claim that the `old` sets have confirmed.
    fn check_old(
        &self,
        candidates: &Candidates<'_>,
        old: &[WitnessSet],
        poll: &Poll,
    ) -> Result<Option<Obstacle>> {
        let knows_any = old.iter().any(|set| set.is_settled);
        if self.force || knows_any && old.iter().all(|set| set.is_met(candidates.present)) {
            return Ok(None);
        }
        let missing = candidates.missing(old, None)?;
        // A ledger with no set may have lost the rest of its fleet too.
        if missing.is_empty() && (knows_any || !poll.heard.is_empty()) {
            return Ok(None);
        }
        Ok(Some(Obstacle::Missing(candidates.board.attendance(self.me, poll, missing)?)))
    }

    fn unseatable(
        &self,
        board: &Board,
        poll: &Poll,
        nodes: impl Iterator<Item = VesselId>,
    ) -> Next {
        let mut silent = board.attendance(self.me, poll, nodes)?;
        silent.retain(|it| matches!(it.absence, Some(Absence::Silent(_) | Absence::Revoked)));
        Ok(Step::Done(Err(Obstacle::Unseatable(silent))))
    }

    /// How far it has come, for a search that must tell two apart.
    #[cfg(test)]
    pub(super) fn state(&self) -> String {
        format!("{:?}", (self.restarts, &self.stage))
    }
}

fn old_sets(quorum: &Quorum, new: &WitnessSet) -> Vec<WitnessSet> {
    quorum.sets().filter(|set| *set != new).cloned().collect()
}

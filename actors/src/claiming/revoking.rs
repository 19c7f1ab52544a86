//! Revoking a node without voiding what it has won.
//!
//! The ban goes to a majority first. After that the node can have nothing more confirmed or
//! renewed, and this ledger holds all that it has. Only then are its chains cut.

use std::task::Poll;

use creatura_board::quorum::{Attendance, Tally};
use creatura_board::{Board, Drafting};
use creatura_ledger::fleet::Verdicts;
use creatura_ledger::store::Result;
use creatura_ledger::{OwnerKey, Timestamp, VesselId};

use super::candidates::Candidates;
use super::{Answers, Goal, Seating, Step};
use crate::api::{Choice, Obstacle, Revoke};

/// How often a round is repeated because the sets changed under it.
const REPEATS_MAX: u32 = 4;

pub(crate) struct Revoking {
    owner: OwnerKey,
    me: VesselId,
    call: Revoke,
    repeats: u32,
    /// Once a majority has its ban, its revocation is written; with whether some were missing.
    drafting: Option<(Drafting, bool)>,
    /// Once its chains are cut, its seat is filled.
    seating: Option<(Seating, Verdicts)>,
}

type Next = Result<Step<Result<Verdicts, Obstacle>>>;

impl Revoking {
    pub(crate) fn begin(
        owner: OwnerKey,
        me: VesselId,
        call: Revoke,
        board: &mut Board,
        now: Timestamp,
    ) -> Result<(Self, Goal)> {
        board.ban(&owner, call.node, &call.reason, now)?;
        let goal = Goal::Without(call.node);
        Ok((Self { owner, me, call, repeats: 0, drafting: None, seating: None }, goal))
    }

    pub(crate) fn resume(&mut self, board: &mut Board, answers: &Answers, now: Timestamp) -> Next {
        if let Some((seating, verdicts)) = &mut self.seating {
            return Ok(seating.resume(board, answers, now)?.map(|_| Ok(verdicts.clone())));
        }
        if self.drafting.is_some() {
            return self.draft(board, now);
        }
        let Revoke { node, keep, force, .. } = &self.call;
        if answers.poll.quorum != board.quorum()? {
            self.repeats += 1;
            return Ok(match self.repeats {
                ..=REPEATS_MAX => Step::round(Goal::Without(*node)),
                _ => Step::Done(Err(Obstacle::Contested)),
            });
        }
        // A witness was heard in the rehearsal, or named then. Since its ban it can't answer.
        let is_witness = answers.poll.quorum.nodes().contains(node);
        let mut missing = Self::at_risk(board, self.me, *node, answers)?;
        missing.retain(|witness| !is_witness || witness.node != *node);
        if !missing.is_empty() && !force {
            return Ok(Step::Done(Err(Obstacle::Missing(missing))));
        }
        self.drafting = Some((Drafting::new(*node, keep.clone()), !missing.is_empty()));
        self.draft(board, now)
    }

    fn draft(&mut self, board: &mut Board, now: Timestamp) -> Next {
        let Some((drafting, is_forced)) = &mut self.drafting else { return Ok(Step::Yield) };
        let verdicts = match drafting.step(board, &self.owner, &self.call.reason, now)? {
            Poll::Pending => return Ok(Step::Yield),
            Poll::Ready(None) => return Ok(Step::Done(Err(Obstacle::Contested))),
            Poll::Ready(Some(verdicts)) => verdicts,
        };
        if !board.quorum()?.nodes().contains(&self.call.node) {
            return Ok(Step::Done(Ok(verdicts)));
        }
        let seating = Seating::new(self.owner.clone(), self.me, Choice::Keep, *is_forced);
        self.seating = Some((seating, verdicts));
        Ok(Step::round(Goal::Sets(Vec::new())))
    }

    /// Those that are missing, and `node` itself if, with no majority, only it may know of some work.
    pub(crate) fn at_risk(
        board: &Board,
        me: VesselId,
        node: VesselId,
        answers: &Answers,
    ) -> Result<Vec<Attendance>> {
        let (mut missing, poll) = (Self::missing(board, me, node, answers)?, &answers.poll);
        let is_heard = poll.heard.iter().any(|witness| witness.node == node)
            || board.has_answered_roll(node)?;
        if !is_heard && board.tally(me, poll, None)? == Tally::Short {
            missing.extend(board.attendance(me, poll, [node])?);
        }
        Ok(missing)
    }

    /// Who may hold what `node` has won, and did not answer. Nobody, if a majority did without it.
    fn missing(
        board: &Board,
        me: VesselId,
        node: VesselId,
        Answers { poll, .. }: &Answers,
    ) -> Result<Vec<Attendance>> {
        let (mut present, quorum) = (board.present(me, &poll.heard)?, board.quorum()?);
        present.retain(|witness| witness.node != node);
        if quorum.is_met(&present) {
            return Ok(Vec::new());
        }
        let candidates = Candidates { board, me, present: &present };
        let mut missing =
            candidates.missing(&Vec::from_iter(quorum.sets().cloned()), Some(node))?;
        // The node itself is not asked, so witnesses that may yet answer can't be done without.
        for seat in quorum.nodes() {
            let is_silent = seat != node && candidates.find(seat).is_none();
            if is_silent && !missing.contains(&seat) && board.revoked(seat)?.is_none() {
                missing.push(seat);
            }
        }
        board.attendance(me, poll, missing)
    }
}

//! Revoking a node without voiding what it has won.
//!
//! The ban goes to a majority first. After that the node can have nothing more confirmed or
//! renewed, and this ledger holds all that it has. Only then are its chains cut.

use creatura_ledger::store::StoreError;
use creatura_ledger::{Attendance, Ledger, OwnerKey, Tally, Timestamp, Verdicts, VesselId};

use super::lineup::Lineup;
use super::{Answers, Goal, Seating, Step};
use crate::api::{Choice, Obstacle, Revoke};

/// How often a round is repeated because the sets changed under it.
const REPEATS_MAX: u32 = 4;

pub(crate) struct Revoking {
    owner: OwnerKey,
    me: VesselId,
    call: Revoke,
    repeats: u32,
    /// Once its chains are cut, its seat is filled.
    seating: Option<(Seating, Verdicts)>,
}

type Next = Result<Step<Result<Verdicts, Obstacle>>, StoreError>;

impl Revoking {
    pub(crate) fn begin(
        owner: OwnerKey,
        me: VesselId,
        call: Revoke,
        ledger: &mut Ledger,
        now: Timestamp,
    ) -> Result<(Self, Goal), StoreError> {
        ledger.ban(&owner, call.node, &call.reason, now)?;
        let goal = Goal::Without(call.node);
        Ok((Self { owner, me, call, repeats: 0, seating: None }, goal))
    }

    pub(crate) fn resume(
        &mut self,
        ledger: &mut Ledger,
        answers: &Answers,
        now: Timestamp,
    ) -> Next {
        if let Some((seating, verdicts)) = &mut self.seating {
            return Ok(seating.resume(ledger, answers, now)?.map(|_| Ok(verdicts.clone())));
        }
        let Revoke { node, reason, keep, force } = &self.call;
        if answers.poll.quorum != ledger.quorum()? {
            self.repeats += 1;
            return Ok(match self.repeats {
                ..=REPEATS_MAX => Step::round(Goal::Without(*node)),
                _ => Step::Done(Err(Obstacle::Contested)),
            });
        }
        // A witness was heard in the rehearsal, or named then. Since its ban it can't answer.
        let is_witness = answers.poll.quorum.nodes().contains(node);
        let mut missing = Self::at_risk(ledger, self.me, *node, answers)?;
        missing.retain(|it| !is_witness || it.node != *node);
        if !missing.is_empty() && !force {
            return Ok(Step::Done(Err(Obstacle::Missing(missing))));
        }
        let Some(verdicts) = ledger.weigh_revocation(*node, keep)? else {
            return Ok(Step::Done(Err(Obstacle::Contested)));
        };
        ledger.revoke(&self.owner, *node, reason, &verdicts.tips, now)?;
        if !is_witness {
            return Ok(Step::Done(Ok(verdicts)));
        }
        let seating = Seating::new(self.owner.clone(), self.me, Choice::Keep, !missing.is_empty());
        self.seating = Some((seating, verdicts));
        Ok(Step::round(Goal::Sets(Vec::new())))
    }

    /// Those that are missing, and `node` itself if, with no majority, only it may know of some work.
    pub(crate) fn at_risk(
        ledger: &Ledger,
        me: VesselId,
        node: VesselId,
        answers: &Answers,
    ) -> Result<Vec<Attendance>, StoreError> {
        let (mut missing, poll) = (Self::missing(ledger, me, node, answers)?, &answers.poll);
        let is_heard =
            poll.heard.iter().any(|it| it.node == node) || ledger.has_answered_roll(node)?;
        if !is_heard && ledger.tally(me, poll, None)? == Tally::Short {
            missing.extend(ledger.attendance(me, poll, [node])?);
        }
        Ok(missing)
    }

    /// Who may hold what `node` has won, and did not answer. Nobody, if a majority did without it.
    fn missing(
        ledger: &Ledger,
        me: VesselId,
        node: VesselId,
        Answers { poll, .. }: &Answers,
    ) -> Result<Vec<Attendance>, StoreError> {
        let (mut present, quorum) = (ledger.present(me, &poll.heard)?, ledger.quorum()?);
        present.retain(|it| it.node != node);
        if quorum.is_met(&present) {
            return Ok(Vec::new());
        }
        let lineup = Lineup { ledger, me, present: &present };
        let mut missing = lineup.missing(&Vec::from_iter(quorum.sets().cloned()), Some(node))?;
        // The node itself is not asked, so witnesses that may yet answer can't be done without.
        for seat in
            quorum.nodes().into_iter().filter(|it| *it != node && lineup.find(*it).is_none())
        {
            missing.extend(
                (!missing.contains(&seat) && ledger.revoked(seat)?.is_none()).then_some(seat),
            );
        }
        ledger.attendance(me, poll, missing)
    }
}

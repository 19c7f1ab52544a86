//! What can wait for a round, and what each does with one.

use std::task::Poll;

use creatura_board::contest::Unsettled;
use creatura_board::quorum::{Attendance, Tally};
use creatura_board::{Board, Denial};
use creatura_ledger::fleet::Weighing;
use creatura_ledger::{Ledger, VesselId};
use creatura_mesh::Synced;

use super::rounds::StepContext;
use crate::api::{Choice, Claimed, Request, Response, SeatWitnesses, Told, WeighRevocation};
use crate::claiming::{Answers, Claimant, Goal, Revoking, Seating, Step};
use crate::{Result, authority};

pub(super) enum Task {
    Claim(Box<Claimant>),
    /// With whether the round has already been repeated for a change of the sets.
    Tell(bool),
    CallWitnesses,
    Seat(Box<Seating>, After),
    Rehearse(VesselId),
    Weigh(Box<Weighing>),
    Revoke(Box<Revoking>),
    /// The upkeep's round, for these claims and for any roll that is called.
    Settle(Vec<Unsettled>),
}

/// What follows a change of the set.
pub(super) enum After {
    /// Its caller asked for it, or nobody did.
    Report,
    /// The sync that led to it gets its answer.
    Sync(Option<Synced>),
    /// A claim that found the old set gone. It goes on, or gets this refusal.
    Claim(Box<Claimant>, Option<Box<Claimed>>),
}

/// `Done(None)` is for a task that nobody waits for.
pub(super) type Next = Result<Step<Option<Response>>>;

impl Task {
    /// The task for `request`, which is neither a claim nor an operation, and its first round if it needs one.
    pub(super) fn begin(
        cx: &mut StepContext<'_>,
        request: Request,
    ) -> Result<(Self, Option<Goal>)> {
        let me = &cx.parts.me;
        let (task, goal) = match request {
            Request::WeighRevocation(WeighRevocation { node, keep }) => {
                authority::revoking_key(cx.board, me, node)?;
                return Ok((Self::Weigh(Weighing::new(node, keep).into()), None));
            }
            Request::CallWitnesses(_) => (Self::CallWitnesses, Goal::Sets(Vec::new())),
            Request::SeatWitnesses(SeatWitnesses { choice, force }) => {
                let owner = authority::check_choice(cx.board, me, &choice)?.clone();
                let seating = Seating::new(owner, me.vessel(), choice, force);
                (Self::Seat(seating.into(), After::Report), Goal::Sets(Vec::new()))
            }
            Request::RehearseRevocation(call) => {
                authority::revoking_key(cx.board, me, call.node)?;
                (Self::Rehearse(call.node), Goal::Without(call.node))
            }
            Request::Revoke(call) => {
                let owner = authority::check_revocation(cx.board, me, &call)?.clone();
                let (task, goal) =
                    Revoking::begin(owner, me.vessel(), call, cx.board, cx.now.wall)?;
                (Self::Revoke(task.into()), goal)
            }
            _ => (Self::Tell(false), Goal::Majority(None)),
        };
        Ok((task, Some(goal)))
    }

    /// Keeps the witness set, if this vessel is the owner's.
    pub(super) fn seating(cx: &StepContext<'_>) -> Option<Box<Seating>> {
        let owner = authority::owner_key(cx.board, &cx.parts.me).ok()?.clone();
        Some(Seating::new(owner, cx.parts.me.vessel(), Choice::Keep, false).into())
    }

    pub(super) fn claimant(&self) -> Option<&Claimant> {
        match self {
            Self::Claim(claimant) | Self::Seat(_, After::Claim(claimant, _)) => Some(claimant),
            _ => None,
        }
    }

    /// The first step of each claim, or the next after its answers. On a node they share a flush, unless one fails.
    pub(super) fn step_claims(
        cx: &mut StepContext<'_>,
        mut all: Vec<(&mut Self, Option<&Answers>)>,
    ) -> Vec<Next> {
        let step = |cx: &mut StepContext<'_>,
                    (task, answers): &mut (&mut Self, Option<&Answers>)| {
            match (&mut **task, answers) {
                (Self::Claim(claimant), None) => {
                    // Without a majority at hand it would write a claim only to yield it.
                    let current = cx.is_current(claimant.needed())?;
                    let step = claimant.begin(cx.board, current, cx.now.wall)?;
                    Ok(step.map(|claimed| Some(Response::Claim(claimed))))
                }
                (task, answers) => task.resume(cx, answers.unwrap_or(&Answers::default())),
            }
        };
        if all.len() > 1 && cx.parts.mesh.background {
            let before = Vec::from_iter(all.iter().map(|it| it.0.claimant().cloned()));
            let (parts, protocol, now) = (cx.parts, &mut *cx.protocol, cx.now);
            let steps = Ledger::transact_in(cx.board, now.wall, |board| {
                let cx = &mut StepContext { parts, protocol, board, now };
                all.iter_mut().map(|it| step(cx, it)).collect::<Result<Vec<_>>>()
            });
            if let Ok(steps) = steps {
                return steps.into_iter().map(Ok).collect();
            }
            for ((task, _), claimant) in all.iter_mut().zip(before) {
                claimant.into_iter().for_each(|it| **task = Self::Claim(it.into()));
            }
        }
        all.iter_mut().map(|it| step(cx, it)).collect()
    }

    pub(super) fn resume(&mut self, cx: &mut StepContext<'_>, answers: &Answers) -> Next {
        let (me, now, poll) = (cx.parts.me.vessel(), cx.now.wall, &answers.poll);
        let attendance = |board: &Board| board.attendance(me, poll, poll.quorum.nodes());
        let done = |response| Ok(Step::Done(Some(response)));
        match self {
            Self::Claim(claimant) => match claimant.resume(cx.board, answers, now)? {
                // With no node, nothing else would replace a witness that is gone.
                Step::Done(claimed)
                    if !cx.parts.mesh.background
                        && needs_seating(&claimed)
                        && let Some(mut seating) = Self::seating(cx) =>
                {
                    seating.is_hasty = true;
                    *self = Self::Seat(seating, After::Claim(claimant.clone(), Some(claimed)));
                    self.resume(cx, answers)
                }
                step => Ok(step.map(|claimed| Some(Response::Claim(claimed)))),
            },
            Self::Tell(is_repeat) => {
                let shortfall = match cx.board.tally(me, poll, None)? {
                    Tally::Changed if !std::mem::replace(is_repeat, true) => {
                        return Ok(Step::round(Goal::Majority(None)));
                    }
                    Tally::Majority => None,
                    _ => Some(Denial::Unwitnessed(attendance(cx.board)?)),
                };
                let heard = poll.heard.iter().map(|witness| witness.node).collect();
                done(Response::Tell(Told { heard, shortfall }.into()))
            }
            Self::CallWitnesses if poll.quorum != cx.board.quorum()? => {
                Ok(Step::round(Goal::Sets(Vec::new())))
            }
            Self::CallWitnesses => done(Response::CallWitnesses(attendance(cx.board)?.into())),
            Self::Seat(seating, after) => {
                let step = seating.resume(cx.board, answers, now)?;
                if let (Step::Done(Ok(true)), After::Claim(claimant, _)) = (&step, &*after) {
                    let mut claimant = claimant.clone();
                    let step = claimant.begin(cx.board, false, now)?;
                    *self = Self::Claim(claimant);
                    return Ok(step.map(|claimed| Some(Response::Claim(claimed))));
                }
                let digest = cx.board.digest()?;
                Ok(step.map(|seated| match after {
                    After::Report => Some(Response::SeatWitnesses(seated.into())),
                    After::Sync(synced) => {
                        synced.take().map(|synced| Response::RunOperation((synced, digest).into()))
                    }
                    After::Claim(_, refusal) => refusal.take().map(Response::Claim),
                }))
            }
            Self::Rehearse(node) => done(Response::RehearseRevocation(
                Revoking::at_risk(cx.board, me, *node, answers)?.into(),
            )),
            Self::Weigh(_) if cx.board.resettle(now)? => Ok(Step::Yield),
            Self::Weigh(weighing) => match weighing.step(cx.board, |_| {})? {
                Poll::Pending => Ok(Step::Yield),
                Poll::Ready(None) => Err(authority::unnamed_entry()),
                Poll::Ready(Some(verdicts)) => done(Response::WeighRevocation(verdicts.into())),
            },
            Self::Revoke(revoking) => {
                let step = revoking.resume(cx.board, answers, now)?;
                Ok(step.map(|outcome| Some(Response::Revoke(outcome.into()))))
            }
            Self::Settle(claims) => {
                let age = cx.board.uptime().saturating_sub(answers.began);
                cx.board.settle(&cx.parts.me, claims, (poll, age), now)?;
                Ok(Step::Done(None))
            }
        }
    }
}

/// Whether it was refused for want of witnesses that will not come back by themselves.
fn needs_seating(claimed: &Claimed) -> bool {
    let Err(Denial::Unwitnessed(witnesses)) = &claimed.outcome else { return false };
    witnesses.is_empty() || witnesses.iter().any(Attendance::is_gone)
}

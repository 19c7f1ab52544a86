//! What can wait for a round, and what each does with one.

use creatura_ledger::{Attendance, Denial, Identity, Tally, Unsettled, VesselId};
use creatura_mesh::Synced;

use super::Parts;
use super::rounds::Turn;
use crate::api::{Choice, Claimed, Request, Response, SeatWitnesses, Told};
use crate::claiming::{Answers, Claimant, Goal, Revoking, Seating, Step};
use crate::{Error, authority};

pub(super) enum Task {
    Claim(Box<Claimant>),
    /// With whether the round has already been repeated for a change of the sets.
    Tell(bool),
    CallWitnesses,
    Seat(Box<Seating>, After),
    Rehearse(VesselId),
    Revoke(Box<Revoking>),
    /// The steward's round, for these claims and for any roll that is called.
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
pub(super) type Next = Result<Step<Option<Response>>, Error>;

impl Task {
    /// The task for `request`, which is neither a claim nor an errand, and its first round.
    pub(super) fn begin(
        turn: &mut Turn<'_>,
        me: &Identity,
        request: Request,
    ) -> Result<(Self, Goal), Error> {
        Ok(match request {
            Request::CallWitnesses(_) => (Self::CallWitnesses, Goal::Sets(Vec::new())),
            Request::SeatWitnesses(SeatWitnesses { choice, force }) => {
                let owner = authority::check_choice(turn.ledger, me, &choice)?.clone();
                let seating = Seating::new(owner, me.vessel(), choice, force);
                (Self::Seat(seating.into(), After::Report), Goal::Sets(Vec::new()))
            }
            Request::RehearseRevocation(call) => {
                authority::revoking_key(turn.ledger, me, call.node)?;
                (Self::Rehearse(call.node), Goal::Without(call.node))
            }
            Request::Revoke(call) => {
                let owner = authority::check_revocation(turn.ledger, me, &call)?.clone();
                let (it, goal) =
                    Revoking::begin(owner, me.vessel(), call, turn.ledger, turn.now.wall)?;
                (Self::Revoke(it.into()), goal)
            }
            _ => (Self::Tell(false), Goal::Majority(None)),
        })
    }

    /// Keeps the witness set, if this vessel is the owner's.
    pub(super) fn seating(turn: &Turn<'_>, me: &Identity) -> Option<Box<Seating>> {
        let owner = authority::owner_key(turn.ledger, me).ok()?.clone();
        Some(Seating::new(owner, me.vessel(), Choice::Keep, false).into())
    }

    pub(super) fn claimant(&self) -> Option<&Claimant> {
        match self {
            Self::Claim(it) | Self::Seat(_, After::Claim(it, _)) => Some(it),
            _ => None,
        }
    }

    pub(super) fn resume(&mut self, turn: &mut Turn<'_>, parts: &Parts, answers: &Answers) -> Next {
        let (me, now, poll) = (parts.me.vessel(), turn.now.wall, &answers.poll);
        let done = |response| Ok(Step::Done(Some(response)));
        match self {
            Self::Claim(claimant) => match claimant.resume(turn.ledger, answers, now)? {
                // With no node, nothing else would replace a witness that is gone.
                Step::Done(claimed)
                    if !parts.mesh.background
                        && needs_seating(&claimed)
                        && let Some(mut seating) = Self::seating(turn, &parts.me) =>
                {
                    seating.is_hasty = true;
                    *self = Self::Seat(seating, After::Claim(claimant.clone(), Some(claimed)));
                    self.resume(turn, parts, answers)
                }
                step => Ok(step.map(|it| Some(Response::Claim(it)))),
            },
            Self::Tell(is_repeat) => {
                let shortfall = match turn.ledger.tally(me, poll, None)? {
                    Tally::Changed if !std::mem::replace(is_repeat, true) => {
                        return Ok(Step::round(Goal::Majority(None)));
                    }
                    Tally::Majority => None,
                    _ => Some(turn.ledger.attendance(me, poll, poll.quorum.nodes())?),
                };
                let heard = poll.heard.iter().map(|it| it.node).collect();
                done(Response::Tell(
                    Told { heard, shortfall: shortfall.map(Denial::Unwitnessed) }.into(),
                ))
            }
            Self::CallWitnesses if poll.quorum != turn.ledger.quorum()? => {
                Ok(Step::round(Goal::Sets(Vec::new())))
            }
            Self::CallWitnesses => done(Response::CallWitnesses(
                turn.ledger.attendance(me, poll, poll.quorum.nodes())?.into(),
            )),
            Self::Seat(seating, after) => {
                let step = seating.resume(turn.ledger, answers, now)?;
                if let (Step::Done(Ok(true)), After::Claim(claimant, _)) = (&step, &*after) {
                    let mut claimant = claimant.clone();
                    let step = claimant.begin(turn.ledger, false, now)?;
                    *self = Self::Claim(claimant);
                    return Ok(step.map(|it| Some(Response::Claim(it))));
                }
                let digest = turn.ledger.digest()?;
                Ok(step.map(|seated| match after {
                    After::Report => Some(Response::SeatWitnesses(seated.into())),
                    After::Sync(synced) => {
                        synced.take().map(|it| Response::RunErrand((it, digest).into()))
                    }
                    After::Claim(_, refusal) => refusal.take().map(Response::Claim),
                }))
            }
            Self::Rehearse(node) => done(Response::RehearseRevocation(
                Revoking::at_risk(turn.ledger, me, *node, answers)?.into(),
            )),
            Self::Revoke(it) => Ok(it
                .resume(turn.ledger, answers, now)?
                .map(|it| Some(Response::Revoke(it.into())))),
            Self::Settle(claims) => {
                let age = turn.ledger.uptime().saturating_sub(answers.began);
                turn.ledger.settle(&parts.me, claims, (poll, age), now)?;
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

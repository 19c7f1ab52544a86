//! One request for a claim, from its first look at the ledger to its answer.
//!
//! The ledger says what each step may write. This says when to sync, when to wait, and when the
//! caller can be told. `docs/claims.md` has the rules.

#[cfg(test)]
mod interleavings;
#[cfg(test)]
mod tests;

use std::time::Duration;

use creatura_ledger::store::StoreError;
use creatura_ledger::{
    Bid, CellKey, ClaimRef, Decision, Denial, Footing, Hearing, Identity, LEASE_WATCHED, Ledger,
    Offered, Process, RIVAL_TIME_MAX, Standing, State, Timestamp, VesselId, Work,
};
use creatura_mesh::Now;

use crate::api::{Claim, Claimed, Terms, Wanted};

/// A rival that has been asking for longer has died at it, since by now it would have yielded.
const ASKING_TIME_MAX: Duration = RIVAL_TIME_MAX.saturating_add(Duration::from_secs(5));
/// After this long a request takes the next answer that there is.
const TIME_MAX: Duration = Duration::from_secs(60);
/// A round may take this long, or a whole lease, and still say how things stand.
const ROUND_AGE_MAX: Duration = Duration::from_secs(1);
/// How often a round that took longer is repeated.
const REPEATS_MAX: u32 = 2;
/// Pauses between rounds double from the first to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(250)];
/// The oldest offers among which one is chosen.
const CHOICES_MAX: usize = 32;

/// What a claimant needs next.
#[derive(Debug)]
pub(crate) enum Step {
    /// A round with the witnesses that begins after this pause, and then [`Claimant::resume`].
    Round(Duration),
    Done(Box<Claimed>),
}

#[derive(Clone)]
pub(crate) struct Claimant {
    call: Claim,
    cell: CellKey,
    /// Whether a node will heartbeat for the call's process.
    watched: bool,
    /// One of a runner's machines has nowhere to keep a claim that no hub has heard.
    may_stand: bool,
    /// Spreads workers that keep reaching for the same offer.
    chance: u64,
    started: Duration,
    pause: Duration,
    losses: u32,
    repeats: u32,
    /// Whether another has ended a claim of this claimant's while it waited.
    displaced: bool,
    asking: Option<Asking>,
}

/// A claim that is written, and not yet answered for.
#[derive(Clone)]
struct Asking {
    claim: ClaimRef,
    since: Duration,
    /// By the clock that goes on while the machine sleeps.
    round_began: Timestamp,
    /// As the round under way tells it. The node may settle a retried claim meanwhile.
    footing: Option<Footing>,
}

impl Claimant {
    pub(crate) fn new(call: Claim, me: &Identity, stays: bool, chance: u64, now: Now) -> Self {
        Self {
            cell: me.cell(&call.cell),
            watched: stays && call.process.is_some(),
            may_stand: !me.is_runner(),
            call,
            chance,
            started: now.steady,
            pause: PAUSES[0],
            losses: 0,
            repeats: 0,
            displaced: false,
            asking: None,
        }
    }

    /// The claim that it is deciding.
    pub(crate) fn claim(&self) -> Option<ClaimRef> {
        self.asking.as_ref().map(|it| it.claim)
    }

    /// The process for which it claims.
    pub(crate) fn process(&self) -> Option<Process> {
        self.call.process
    }

    /// The node that must answer.
    pub(crate) fn needed(&self) -> Option<VesselId> {
        match &self.call.wanted {
            Wanted::Key(bid) => bid.witness,
            Wanted::Offer { terms, .. } => terms.witness,
        }
    }

    /// `current` says that the ledger is in step with the fleet, so no first round is needed.
    pub(crate) fn begin(
        &mut self,
        ledger: &mut Ledger,
        current: bool,
        now: Now,
    ) -> Result<Step, StoreError> {
        let suffices = self.may_stand && self.needed().is_none_or(|it| it == self.cell.vessel());
        if suffices && ledger.is_alone()? {
            return match self.bid(ledger, Footing::Confirmed, now)? {
                Ok(claim) => self.grant(ledger, claim, &[], now),
                Err(denial) => Ok(self.refuse(denial, &[])),
            };
        }
        if current {
            match self.bid(ledger, Footing::Asking, now)? {
                Ok(claim) => return self.ask(ledger, claim, now),
                Err(Denial::Taken(it)) if it.footing == Footing::Asking => {}
                Err(denial) if self.call.polling => return Ok(self.refuse(denial, &[])),
                // The key may have been given back a moment ago.
                Err(_) => {}
            }
        }
        Ok(Step::Round(Duration::ZERO))
    }

    /// Goes on after a round that `heard` finished.
    pub(crate) fn resume(
        &mut self,
        ledger: &mut Ledger,
        heard: &[VesselId],
        now: Now,
    ) -> Result<Step, StoreError> {
        match self.asking.clone() {
            None => self.look(ledger, heard, now),
            Some(asking) => self.decide(ledger, asking, heard, now),
        }
    }

    fn look(
        &mut self,
        ledger: &mut Ledger,
        heard: &[VesselId],
        now: Now,
    ) -> Result<Step, StoreError> {
        let witnesses = self.witnesses(heard);
        let missing = match self.needed() {
            Some(needed) => !witnesses.contains(&needed),
            None => witnesses.is_empty() && !self.may_stand,
        };
        // A runner knows only what its hub does, and a hub that was wiped knows nothing.
        let missing =
            missing || !self.may_stand && ledger.vessels()?.iter().all(|it| it.hello.is_none());
        if let Some(revoked) = ledger.revoked(self.cell.vessel())? {
            return Ok(self.refuse(Denial::Revoked(revoked), heard));
        } else if missing {
            return Ok(self.refuse(Denial::Unwitnessed(self.needed()), heard));
        } else if self.is_out_of_time(now) {
            return Ok(self.refuse(Denial::Contested, heard));
        }
        // With leases shorter than a round, two claimants would take over from each other in turn.
        if let (true, Wanted::Key(bid)) = (self.displaced, &self.call.wanted)
            && let Some(rival) = ledger.standing(&bid.work, now.wall)?.map(|row| row.standing)
            && rival.state == State::Open
        {
            if rival.footing > Footing::Asking {
                return Ok(self.refuse(Denial::Lost(Box::new(rival)), heard));
            } else if self.may_yield(&rival, now) {
                return Ok(self.pause());
            }
        }
        let footing = if witnesses.is_empty() { Footing::Unconfirmed } else { Footing::Asking };
        match self.bid(ledger, footing, now)? {
            // Another round would only wait for the same silence.
            Ok(claim) if heard.is_empty() => {
                self.ask(ledger, claim, now)?;
                self.resume(ledger, heard, now)
            }
            Ok(claim) => self.ask(ledger, claim, now),
            Err(Denial::Taken(rival))
                if !heard.is_empty()
                    && rival.state == State::Held
                    && self.may_yield(&rival, now) =>
            {
                Ok(self.pause())
            }
            Err(denial) => Ok(self.refuse(denial, heard)),
        }
    }

    fn decide(
        &mut self,
        ledger: &mut Ledger,
        asking: Asking,
        heard: &[VesselId],
        now: Now,
    ) -> Result<Step, StoreError> {
        self.asking = Some(Asking { round_began: now.wall, ..asking });
        let late = now.steady >= asking.since + RIVAL_TIME_MAX || self.is_out_of_time(now);
        let own = ledger.claim(asking.claim, now.wall)?;
        self.displaced |= own.as_ref().is_some_and(|it| it.ended.is_some());
        let lease = own.map(|it| it.lease).unwrap_or_default();
        // While that round dragged on, or the machine slept, the claim may have been taken over.
        let is_stale = now.wall.since(asking.round_began) > lease.max(ROUND_AGE_MAX);
        if is_stale && !heard.is_empty() && self.repeats < REPEATS_MAX {
            self.repeats += 1;
            return Ok(Step::Round(Duration::ZERO));
        }
        let witnesses = self.witnesses(heard);
        let mut hearing = Hearing::new(&witnesses);
        (hearing.late, hearing.may_stand, hearing.force) = (late, self.may_stand, self.forces());
        let before = ledger.arrival_count();
        let decision = ledger.decide(&self.cell, asking.claim, hearing, now.wall)?;
        // Whatever was written goes to the witnesses before the caller hears of it.
        let footing = ledger.claim(asking.claim, now.wall)?.map(|it| it.footing);
        let is_news = ledger.arrival_count() > before || footing != asking.footing;
        let must_tell = is_news && !heard.is_empty();
        self.asking = Some(Asking { round_began: now.wall, footing, ..asking });
        match decision {
            Decision::Holds if !must_tell => self.grant(ledger, asking.claim, heard, now),
            Decision::Holds => Ok(Step::Round(Duration::ZERO)),
            Decision::Renewed(claim) => self.ask(ledger, claim, now),
            Decision::Waits => Ok(self.pause()),
            _ => {
                (self.asking, self.losses) = (None, self.losses + 1);
                if heard.is_empty() && self.losses == 1 {
                    return self.look(ledger, heard, now);
                }
                Ok(Step::Round(Duration::ZERO))
            }
        }
    }

    /// Writes the claim that is wanted, or says what is in its way.
    fn bid(
        &self,
        ledger: &mut Ledger,
        footing: Footing,
        now: Now,
    ) -> Result<Result<ClaimRef, Denial>, StoreError> {
        let (bids, mut denial) = match &self.call.wanted {
            Wanted::Key(bid) => (vec![Bid::clone(bid)], Denial::Contested),
            Wanted::Offer { key: Some(key), repo, terms } => {
                let work = Work { key: key.clone(), repo: repo.clone() };
                let offered = ledger.offered(&work, now.wall)?;
                (Vec::from_iter(offered.map(|it| terms.bid(it))), Denial::NoOffer(Some(work)))
            }
            Wanted::Offer { key: None, repo, terms } => {
                let mut offers =
                    ledger.takeable(&self.cell, repo.as_ref(), CHOICES_MAX, now.wall)?;
                offers.sort_by_key(|it| it.failures);
                let spread = offers.len().clamp(1, 1 << (2 * self.losses).min(8));
                offers.rotate_left(self.chance.rotate_left(8 * self.losses) as usize % spread);
                (offers.into_iter().map(|it| terms.bid(it)).collect(), Denial::NoOffer(None))
            }
        };
        let Claim { session, process, .. } = &self.call;
        for mut bid in bids {
            bid.lease_ms =
                bid.lease_ms.or(self.watched.then_some(LEASE_WATCHED.as_millis() as u64));
            match ledger.bid(&self.cell, session.as_ref(), bid, footing, *process, now.wall)? {
                Ok(claim) => return Ok(Ok(claim)),
                Err(why) => denial = why,
            }
        }
        Ok(Err(denial))
    }

    fn ask(&mut self, ledger: &Ledger, claim: ClaimRef, now: Now) -> Result<Step, StoreError> {
        let footing = ledger.claim(claim, now.wall)?.map(|it| it.footing);
        self.asking = Some(Asking { claim, since: now.steady, round_began: now.wall, footing });
        self.pause = PAUSES[0];
        Ok(Step::Round(Duration::ZERO))
    }

    fn pause(&mut self) -> Step {
        let pause = self.pause;
        self.pause = (2 * pause).min(PAUSES[1]);
        Step::Round(pause)
    }

    /// A vessel that is named as the witness is one for its own claims.
    fn witnesses(&self, heard: &[VesselId]) -> Vec<VesselId> {
        let me = self.needed().filter(|it| *it == self.cell.vessel() && self.may_stand);
        heard.iter().copied().chain(me).collect()
    }

    fn forces(&self) -> bool {
        match &self.call.wanted {
            Wanted::Key(bid) => bid.force,
            Wanted::Offer { terms, .. } => terms.force,
        }
    }

    /// Whether it is too early to name `rival` as the holder.
    fn may_yield(&self, rival: &Standing, now: Now) -> bool {
        let age = match rival.delivered > now.wall {
            // It arrived while this clock was ahead.
            true => now.steady.saturating_sub(self.started),
            false => now.wall.since(rival.delivered),
        };
        rival.footing == Footing::Asking && age < ASKING_TIME_MAX
    }

    fn is_out_of_time(&self, now: Now) -> bool {
        now.steady >= self.started + TIME_MAX
    }

    fn grant(
        &self,
        ledger: &Ledger,
        claim: ClaimRef,
        heard: &[VesselId],
        now: Now,
    ) -> Result<Step, StoreError> {
        let Some(own) = ledger.claim(claim, now.wall)? else {
            return Ok(self.refuse(Denial::Contested, heard));
        };
        let briefing = ledger.briefing(&own, now.wall)?;
        let (witnesses, watched) = (heard.to_vec(), self.watched);
        Ok(Step::Done(Box::new(Claimed { outcome: Ok(own), briefing, witnesses, watched })))
    }

    fn refuse(&self, denial: Denial, heard: &[VesselId]) -> Step {
        let (briefing, witnesses) = (Default::default(), heard.to_vec());
        Step::Done(Box::new(Claimed { outcome: Err(denial), briefing, witnesses, watched: false }))
    }
}

impl Terms {
    fn bid(&self, offered: Offered) -> Bid {
        let mut bid = Bid::new(offered.offer.work);
        (bid.goal, bid.offer) = (offered.offer.goal, Some(offered.id));
        (bid.lease_ms, bid.stall_ms) = (self.lease_ms, self.stall_ms);
        (bid.witness, bid.force) = (self.witness, self.force);
        bid
    }
}

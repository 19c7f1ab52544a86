//! One request for a claim, from its first look at the ledger to its answer.
//!
//! The ledger says what each step may write. This says when to sync, when to wait, and when the
//! caller can be told. `docs/claims.md` has the rules.

mod choosing;
#[cfg(test)]
mod interleavings;
mod queuing;
#[cfg(test)]
mod tests;

use std::time::Duration;

use creatura_ledger::store::StoreError;
use creatura_ledger::{
    ASKING_TIME_MAX, CellKey, ClaimRef, Decision, Denial, Footing, Hearing, Identity,
    LEASE_WATCHED, Ledger, Poll, Process, RIVAL_TIME_MAX, Standing, State, Tally, Term, Timestamp,
    VesselId, Work,
};

use self::choosing::Choices;
use self::queuing::Queuing;
use super::{Answers, Goal, Step};
use crate::api::{Claim, Claimed, Deferral, Wanted};

/// After this long a request takes the next answer that there is.
const TIME_MAX: Duration = Duration::from_secs(60);
/// Pauses between rounds double from the first to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(250)];
/// How long a node keeps the request of one who waits, in case the work comes free.
const PARK_TIME: Duration = Duration::from_millis(250);

type Next = Result<Step<Box<Claimed>>, StoreError>;

/// Its times are by [`Ledger::uptime`].
#[derive(Clone)]
pub(crate) struct Claimant {
    call: Claim,
    cell: CellKey,
    /// Whether its node goes on running afterwards.
    stays: bool,
    /// Whether it may do without a majority.
    may_stand: bool,
    /// Spreads workers that keep reaching for the same offer.
    chance: u64,
    started: Duration,
    pause: Duration,
    losses: u32,
    /// Whether another has ended a claim of this claimant's while it waited.
    displaced: bool,
    queuing: Queuing,
    /// Those that finished its last round.
    heard: Vec<VesselId>,
    asking: Option<Asking>,
}

/// A claim that is written, and not yet answered for.
#[derive(Clone, Copy, Debug)]
struct Asking {
    claim: ClaimRef,
    since: Duration,
    /// If nobody has been told yes for it: from when others may take it for abandoned.
    deadline: Option<Duration>,
    /// If it is confirmed: the term that the round under way would give it.
    term: Option<Term>,
}

impl Claimant {
    pub(crate) fn new(call: Claim, me: &Identity, stays: bool, chance: u64, now: Duration) -> Self {
        let terms = call.wanted.terms();
        let is_offline = (terms.offline || terms.force) && terms.witness.is_none();
        Self {
            cell: me.cell(&call.cell),
            stays,
            // One of a runner's machines has nowhere to keep a claim that no hub has heard.
            may_stand: is_offline && !me.is_runner(),
            queuing: Queuing {
                turn: call.wait.and_then(|it| it.turn),
                head: call.deferral.and_then(|it| it.head),
            },
            started: call.deferral.map_or(now, |it| it.started),
            call,
            chance,
            pause: PAUSES[0],
            losses: 0,
            displaced: false,
            heard: Vec::new(),
            asking: None,
        }
    }

    /// The claim that it is deciding.
    pub(crate) fn claim(&self) -> Option<ClaimRef> {
        self.asking.map(|it| it.claim)
    }

    /// The process for which it claims.
    pub(crate) fn process(&self) -> Option<Process> {
        self.call.process
    }

    /// The node that must answer besides a majority.
    pub(crate) fn needed(&self) -> Option<VesselId> {
        self.call.wanted.terms().witness
    }

    /// `current` says that the ledger is in step with a majority, so no first round is needed.
    pub(crate) fn begin(&mut self, ledger: &mut Ledger, current: bool, now: Timestamp) -> Next {
        if let Wanted::Renewal(work, known) = self.call.wanted.clone() {
            return self.renew(ledger, &work, known, now);
        }
        let me = self.cell.vessel();
        let suffices = ledger.suffices(me, self.needed())?;
        if !current && !suffices {
            return Ok(self.round());
        }
        // The only witness needs no round, but a holder may have finished while it slept.
        let mut choices = self.choices(ledger, now)?;
        let holder = if suffices { choices.stop_at_takeover(ledger, me, now)? } else { None };
        match self.bid(ledger, choices, Some(Footing::Asking), now)? {
            Ok(asking) => self.ask(ledger, asking, now),
            Err(_) if holder.is_some() => Ok(Step::round(Goal::Majority(holder))),
            Err(Denial::Contested) => self.defer(ledger, now),
            Err(denial) if self.is_polling() && self.stays => self.deny(ledger, denial, now),
            // The key may have been given back a moment ago.
            Err(_) => Ok(self.round()),
        }
    }

    /// Goes on after a round.
    pub(crate) fn resume(
        &mut self,
        ledger: &mut Ledger,
        answers: &Answers,
        now: Timestamp,
    ) -> Next {
        self.heard = answers.poll.heard.iter().map(|it| it.node).collect();
        match self.asking {
            None => self.look(ledger, &answers.poll, now),
            Some(asking) => self.decide(ledger, asking, answers, now),
        }
    }

    /// Its caller has gone, or has not come back to wait on.
    pub(crate) fn give_up(
        &mut self,
        ledger: &mut Ledger,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        match &self.call.wanted {
            Wanted::Key(bid) => self.queuing.leave(ledger, &self.cell, &bid.work, now),
            _ => Ok(()),
        }
    }

    fn renew(&mut self, ledger: &mut Ledger, work: &Work, known: Term, now: Timestamp) -> Next {
        let own = match ledger.keep(&self.cell, self.call.session.as_ref(), work, now)? {
            Ok(own) => own,
            Err(denial) => return Ok(self.answer(Err(denial), Term::default())),
        };
        self.may_stand = own.is_offline;
        let term = ledger.term(&own)?;
        if self.stays && (own.is_offline || ledger.suffices(own.holder.vessel, None)?) {
            return Ok(self.answer(Ok(own), term));
        } else if self.stays && term.ends() <= known.ends() && ledger.uptime() < known.ends() {
            return Ok(self.answer(Ok(own), known));
        }
        let asking =
            Asking { claim: own.name(), since: ledger.uptime(), deadline: None, term: None };
        self.ask(ledger, asking, now)
    }

    /// Nothing is confirmed by this round, so it need not have begun under the sets of now.
    fn look(&mut self, ledger: &mut Ledger, poll: &Poll, now: Timestamp) -> Next {
        let (me, needed) = (self.cell.vessel(), self.needed());
        let fresh = Poll { quorum: ledger.quorum()?, ..poll.clone() };
        let is_short = ledger.tally(me, &fresh, needed)? == Tally::Short;
        if let Some(revoked) = ledger.revoked(me)? {
            return self.deny(ledger, Denial::Revoked(revoked), now);
        } else if self.is_out_of_time(ledger) {
            return self.deny(ledger, Denial::Contested, now);
        } else if is_short && fresh.quorum != poll.quorum {
            return Ok(self.round());
        } else if is_short && !self.may_stand {
            let retried = self.bid(ledger, self.choices(ledger, now)?, None, now)?.ok();
            return self.unwitnessed(ledger, retried, &fresh, now);
        }
        // With leases shorter than a round, two claimants would take over from each other in turn.
        if let (true, Wanted::Key(bid)) = (self.displaced, &self.call.wanted)
            && let Some(rival) = ledger.standing(&bid.work, now)?.map(|row| row.standing)
            && rival.state == State::Open
            && rival.footing > Footing::Asking
        {
            return self.deny(ledger, Denial::Lost(Box::new(rival)), now);
        }
        let footing = if is_short { Footing::Unconfirmed } else { Footing::Asking };
        match self.bid(ledger, self.choices(ledger, now)?, Some(footing), now)? {
            // Another round would only wait for the same silence.
            Ok(asking) if is_short => {
                let answers = Answers { poll: fresh, began: ledger.uptime(), ..Answers::default() };
                self.decide(ledger, asking, &answers, now)
            }
            Ok(asking) => self.ask(ledger, asking, now),
            Err(Denial::Contested) => self.defer(ledger, now),
            // It is too early to name that one as the holder, but not to queue behind it.
            Err(Denial::Taken(rival))
                if !is_short && rival.footing == Footing::Asking && self.call.wait.is_none() =>
            {
                Ok(self.stand_aside())
            }
            Err(denial) => self.deny(ledger, denial, now),
        }
    }

    fn decide(
        &mut self,
        ledger: &mut Ledger,
        asking: Asking,
        answers: &Answers,
        now: Timestamp,
    ) -> Next {
        let (poll, uptime) = (&answers.poll, ledger.uptime());
        let own = ledger.claim(asking.claim, now)?;
        self.displaced |= own.as_ref().is_some_and(|it| it.ended.is_some());
        if asking.deadline.is_some_and(|it| uptime >= it) {
            return self.start_over(ledger, asking, now);
        }
        let mut hearing = Hearing::new(poll);
        (hearing.age, hearing.term) = (uptime.saturating_sub(answers.began), asking.term);
        hearing.in_time = match asking.deadline {
            Some(_) => asking.term.is_some_and(|it| uptime < it.ends()),
            // A command whose lease has lapsed is stopped, whatever this says.
            None => own.as_ref().is_some_and(|it| it.is_guarded),
        };
        hearing.late = uptime >= asking.since + RIVAL_TIME_MAX || self.is_out_of_time(ledger);
        (hearing.may_stand, hearing.force) = (self.may_stand, self.call.wanted.terms().force);
        let decision = ledger.decide(&self.cell, asking.claim, hearing, now)?;
        let also = own.and_then(|it| it.witness());
        let is_short = ledger.tally(self.cell.vessel(), poll, also)? == Tally::Short;
        let is_confirmed =
            ledger.claim(asking.claim, now)?.is_some_and(|it| it.footing == Footing::Confirmed);
        match decision {
            // A majority must have the confirmation before the caller hears of it.
            Decision::Holds if is_confirmed && asking.term.is_none() && !is_short => {
                self.ask(ledger, asking, now)
            }
            Decision::Holds if is_confirmed || self.may_stand => {
                self.grant(ledger, asking.claim, asking.term, now)
            }
            Decision::Holds | Decision::Waits if self.is_out_of_time(ledger) => {
                self.retract(ledger, asking, now)?;
                self.deny(ledger, Denial::Contested, now)
            }
            Decision::Holds | Decision::Waits => Ok(self.pause()),
            Decision::Renewed(claim) => self.ask(ledger, Asking { claim, ..asking }, now),
            Decision::Unwitnessed => self.unwitnessed(ledger, Some(asking), poll, now),
            Decision::Ended if is_short && self.losses == 0 && !self.is_renewal() => {
                self.start_over(ledger, asking, now)?;
                self.look(ledger, poll, now)
            }
            Decision::Ended => self.start_over(ledger, asking, now),
        }
    }

    fn start_over(&mut self, ledger: &mut Ledger, asking: Asking, now: Timestamp) -> Next {
        self.retract(ledger, asking, now)?;
        self.losses += 1;
        if self.is_renewal() { self.begin(ledger, false, now) } else { Ok(self.round()) }
    }

    /// Ends the claim, unless an earlier request was told yes for it.
    fn retract(
        &mut self,
        ledger: &mut Ledger,
        asking: Asking,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        self.asking = None;
        let is_untold =
            asking.deadline.is_some() && ledger.granted(asking.claim)? == Term::default();
        if is_untold { ledger.retract(&self.cell, asking.claim, now) } else { Ok(()) }
    }

    /// No majority answered. Only a claim that is within a term that one gave it still holds.
    fn unwitnessed(
        &mut self,
        ledger: &mut Ledger,
        asking: Option<Asking>,
        poll: &Poll,
        now: Timestamp,
    ) -> Next {
        if let Some(asking) = asking {
            let granted = ledger.granted(asking.claim)?;
            if ledger.uptime() < granted.ends() {
                return self.grant(ledger, asking.claim, Some(granted), now);
            }
            self.retract(ledger, asking, now)?;
        }
        let mut nodes = poll.quorum.nodes();
        nodes.extend(self.needed());
        let witnesses = ledger.attendance(self.cell.vessel(), poll, nodes)?;
        self.deny(ledger, Denial::Unwitnessed(witnesses), now)
    }

    fn choices(&self, ledger: &Ledger, now: Timestamp) -> Result<Choices, StoreError> {
        Choices::of(&self.call.wanted, ledger, &self.cell, (self.chance, self.losses), now)
    }

    /// Writes the claim that is wanted, or says what is in its way. With no `footing`, it only
    /// finds the claim of a retry.
    fn bid(
        &mut self,
        ledger: &mut Ledger,
        Choices { bids, mut denial }: Choices,
        footing: Option<Footing>,
        now: Timestamp,
    ) -> Result<Result<Asking, Denial>, StoreError> {
        let (session, process) = (self.call.session.as_ref(), self.call.process);
        for mut bid in bids {
            if matches!(self.call.wanted, Wanted::Key(_)) {
                self.queuing.place(ledger, &mut bid)?;
            }
            bid.lease_ms =
                bid.lease_ms.or(self.is_watched().then_some(LEASE_WATCHED.as_millis() as u64));
            bid.nonce = session.is_none().then_some(self.chance as u32);
            bid.defers |= footing.is_none();
            let before = ledger.claim_of(&self.cell, session, &bid.work, now)?;
            match ledger.bid(&self.cell, session, bid, footing.unwrap_or_default(), process, now)? {
                Ok(claim) => {
                    let left = match before.filter(|it| it.name() == claim) {
                        None => Some(ASKING_TIME_MAX),
                        Some(it) => (it.footing == Footing::Asking).then(|| it.opens.since(now)),
                    };
                    let since = ledger.uptime();
                    return Ok(Ok(Asking {
                        claim,
                        since,
                        deadline: left.map(|it| since + it),
                        term: None,
                    }));
                }
                Err(why) => denial = why,
            }
        }
        Ok(Err(denial))
    }

    fn ask(&mut self, ledger: &Ledger, asking: Asking, now: Timestamp) -> Next {
        let own = ledger.claim(asking.claim, now)?.filter(|it| it.footing == Footing::Confirmed);
        let term = own.map(|it| ledger.term(&it)).transpose()?;
        (self.asking, self.pause) = (Some(Asking { term, ..asking }), PAUSES[0]);
        Ok(self.round())
    }

    /// The work is free, and others are ahead in the queue for it.
    fn defer(&mut self, ledger: &mut Ledger, now: Timestamp) -> Next {
        self.join_queue(ledger, now)?;
        Ok(if self.stays && !self.is_out_of_time(ledger) {
            Step::Park(PARK_TIME)
        } else {
            self.stand_aside()
        })
    }

    /// With no node, the one that it waits for may be a command of this home, and need that.
    fn stand_aside(&mut self) -> Step<Box<Claimed>> {
        if self.stays {
            return self.pause();
        }
        let deferral = Some(Deferral { started: self.started, head: self.queuing.head });
        let contested = self.answer(Err(Denial::Contested), Term::default());
        contested.map(|it| Box::new(Claimed { deferral, ..*it }))
    }

    fn deny(&mut self, ledger: &mut Ledger, denial: Denial, now: Timestamp) -> Next {
        self.queuing.note_held();
        match denial {
            _ if !denial.may_pass() => self.give_up(ledger, now)?,
            Denial::Taken(_) | Denial::Lost(_) => self.join_queue(ledger, now)?,
            _ => {}
        }
        let left = (self.started + PARK_TIME).saturating_sub(ledger.uptime());
        let may_park = self.stays && self.is_polling() && !matches!(denial, Denial::Unwitnessed(_));
        if may_park && denial.may_pass() && !left.is_zero() {
            return Ok(Step::Park(left));
        }
        Ok(self.answer(Err(denial), Term::default()))
    }

    fn join_queue(&mut self, ledger: &mut Ledger, now: Timestamp) -> Result<(), StoreError> {
        match &self.call {
            Claim { wanted: Wanted::Key(bid), wait: Some(_), session, .. } => {
                self.queuing.join(ledger, &self.cell, session.as_ref(), bid, now)
            }
            _ => Ok(()),
        }
    }

    fn round<T>(&self) -> Step<T> {
        Step::round(Goal::Majority(self.needed()))
    }

    fn pause<T>(&mut self) -> Step<T> {
        let pause = self.pause;
        self.pause = (2 * pause).min(PAUSES[1]);
        Step::Round(pause, Goal::Majority(self.needed()))
    }

    fn is_renewal(&self) -> bool {
        matches!(self.call.wanted, Wanted::Renewal(..))
    }

    fn is_polling(&self) -> bool {
        self.call.wait.is_some_and(|it| it.is_polling)
    }

    /// Whether a node will heartbeat for the call's process.
    fn is_watched(&self) -> bool {
        self.stays && self.call.process.is_some()
    }

    fn is_out_of_time(&self, ledger: &Ledger) -> bool {
        ledger.uptime() >= self.started + TIME_MAX
    }

    /// One that goes on with no majority has no `term` from any, and gets its own.
    fn grant(
        &mut self,
        ledger: &Ledger,
        claim: ClaimRef,
        term: Option<Term>,
        now: Timestamp,
    ) -> Next {
        let Some(own) = ledger.claim(claim, now)? else {
            return Ok(self.answer(Err(Denial::Contested), Term::default()));
        };
        let term = term.map_or_else(|| ledger.term(&own), Ok)?;
        let briefing =
            if self.is_renewal() { Default::default() } else { ledger.briefing(&own, now)? };
        self.queuing = Queuing::default();
        Ok(self.answer(Ok(own), term).map(|it| Box::new(Claimed { briefing, ..*it })))
    }

    fn answer(&self, outcome: Result<Standing, Denial>, term: Term) -> Step<Box<Claimed>> {
        Step::Done(Box::new(Claimed {
            watched: outcome.is_ok() && self.is_watched(),
            outcome,
            term,
            briefing: Default::default(),
            witnesses: self.heard.clone(),
            turn: self.queuing.turn,
            deferral: None,
        }))
    }
}

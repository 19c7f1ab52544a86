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

use creatura_board::contest::{Decision, DecisionBasis, RIVAL_TIME_MAX};
use creatura_board::lease::{ASKING_TIME_MAX, LEASE_WATCHED, Term};
use creatura_board::quorum::{Poll, Tally};
use creatura_board::{Board, Certainty, ClaimRef, ClaimState, ClaimView, Denial, Process, Work};
use creatura_ledger::store::Result;
use creatura_ledger::{CellKey, Identity, Timestamp, VesselId};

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

type Next = Result<Step<Box<Claimed>>>;

/// Its times are by [`Board::uptime`].
#[derive(Clone)]
pub(crate) struct Claimant {
    call: Claim,
    cell: CellKey,
    /// Whether its node goes on running afterwards.
    stays: bool,
    /// Whether it may do without a majority.
    may_stand: bool,
    /// Spreads workers that keep reaching for the same task.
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
                turn: call.wait.and_then(|wait| wait.turn),
                head: call.deferral.and_then(|deferral| deferral.head),
            },
            started: call.deferral.map_or(now, |deferral| deferral.started),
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
        self.asking.map(|asking| asking.claim)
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
    pub(crate) fn begin(&mut self, board: &mut Board, current: bool, now: Timestamp) -> Next {
        if let Wanted::Renewal(work, known) = self.call.wanted.clone() {
            return self.renew(board, &work, known, now);
        }
        match &self.call.wanted {
            Wanted::Key(bid) => _ = board.look_up(&bid.work.key, now)?,
            Wanted::Offer { key: Some(key), .. } => _ = board.look_up(key, now)?,
            _ => {}
        }
        let me = self.cell.vessel();
        let suffices = board.suffices(me, self.needed())?;
        if !current && !suffices {
            return Ok(self.round());
        }
        // The only witness needs no round, but a holder may have finished while it slept.
        let mut choices = self.choices(board, now)?;
        let holder = if suffices { choices.stop_at_takeover(board, me, now)? } else { None };
        match self.bid(board, choices, Some(Certainty::Asking), now)? {
            Ok(asking) => self.ask(board, asking, now),
            Err(_) if holder.is_some() => Ok(Step::round(Goal::Majority(holder))),
            Err(Denial::Contested) => self.defer(board, now),
            Err(denial) if self.is_polling() && self.stays => self.deny(board, denial, now),
            // The key may have been given back a moment ago.
            Err(_) => Ok(self.round()),
        }
    }

    /// Goes on after a round.
    pub(crate) fn resume(&mut self, board: &mut Board, answers: &Answers, now: Timestamp) -> Next {
        self.heard = answers.poll.heard.iter().map(|witness| witness.node).collect();
        match self.asking {
            None => self.look(board, &answers.poll, now),
            Some(asking) => self.decide(board, asking, answers, now),
        }
    }

    /// Its caller has gone, or has not come back to wait on.
    pub(crate) fn give_up(&mut self, board: &mut Board, now: Timestamp) -> Result<()> {
        let Wanted::Key(bid) = &self.call.wanted else { return Ok(()) };
        let Some(turn) = self.queuing.turn.take() else { return Ok(()) };
        board.leave_queue(&self.cell, &bid.work, turn, now)
    }

    fn renew(&mut self, board: &mut Board, work: &Work, known: Term, now: Timestamp) -> Next {
        let own = match board.check_held(&self.cell, self.call.session.as_ref(), work, now)? {
            Ok(own) => own,
            Err(denial) => return Ok(self.answer(Err(denial), Term::default())),
        };
        self.may_stand = own.is_offline;
        let term = board.term(&own)?;
        if self.stays && (own.is_offline || board.suffices(own.holder.vessel, None)?) {
            return Ok(self.answer(Ok(own), term));
        } else if self.stays && term.ends() <= known.ends() && board.uptime() < known.ends() {
            return Ok(self.answer(Ok(own), known));
        }
        let asking =
            Asking { claim: own.name(), since: board.uptime(), deadline: None, term: None };
        self.ask(board, asking, now)
    }

    /// Nothing is confirmed by this round, so it need not have begun under the sets of now.
    fn look(&mut self, board: &mut Board, poll: &Poll, now: Timestamp) -> Next {
        let (me, needed) = (self.cell.vessel(), self.needed());
        let fresh = Poll { quorum: board.quorum()?, ..poll.clone() };
        let is_short = board.tally(me, &fresh, needed)? == Tally::Short;
        if let Some(revoked) = board.revoked(me)? {
            return self.deny(board, Denial::Revoked(revoked), now);
        } else if self.is_out_of_time(board) {
            return self.deny(board, Denial::Contested, now);
        } else if is_short && fresh.quorum != poll.quorum {
            return Ok(self.round());
        } else if is_short && !self.may_stand {
            let retried = self.bid(board, self.choices(board, now)?, None, now)?.ok();
            return self.unwitnessed(board, retried, &fresh, now);
        }
        if !is_short
            && matches!(self.call.wanted, Wanted::Offer { .. })
            && board.look_up_links(now)?
        {
            return Ok(self.round());
        }
        // With leases shorter than a round, two claimants would take over from each other in turn.
        if let (true, Wanted::Key(bid)) = (self.displaced, &self.call.wanted)
            && let Some(rival) = board.row_of(&bid.work, now)?.map(|row| row.standing)
            && rival.state == ClaimState::Open
            && rival.certainty > Certainty::Asking
        {
            return self.deny(board, Denial::Lost(Box::new(rival)), now);
        }
        let certainty = if is_short { Certainty::Unconfirmed } else { Certainty::Asking };
        match self.bid(board, self.choices(board, now)?, Some(certainty), now)? {
            // Another round would only wait for the same silence.
            Ok(asking) if is_short => {
                let answers = Answers { poll: fresh, began: board.uptime(), ..Answers::default() };
                self.decide(board, asking, &answers, now)
            }
            Ok(asking) => self.ask(board, asking, now),
            Err(Denial::Contested) => self.defer(board, now),
            // A runner may have that one from a hub that has missed its end.
            Err(Denial::Taken(rival)) if board.look_up(&rival.work.key, now)? => Ok(self.round()),
            // It is too early to name that one as the holder, but not to queue behind it.
            Err(Denial::Taken(rival))
                if !is_short
                    && rival.certainty == Certainty::Asking
                    && self.call.wait.is_none() =>
            {
                Ok(self.stand_aside())
            }
            Err(denial) => self.deny(board, denial, now),
        }
    }

    fn decide(
        &mut self,
        board: &mut Board,
        asking: Asking,
        answers: &Answers,
        now: Timestamp,
    ) -> Next {
        let (poll, uptime) = (&answers.poll, board.uptime());
        let own = board.claim(asking.claim, now)?;
        self.displaced |= own.as_ref().is_some_and(|claim| claim.ended.is_some());
        if asking.deadline.is_some_and(|deadline| uptime >= deadline) {
            return self.start_over(board, asking, now);
        }
        let mut basis = DecisionBasis::new(poll);
        (basis.age, basis.term) = (uptime.saturating_sub(answers.began), asking.term);
        basis.in_time = match asking.deadline {
            Some(_) => asking.term.is_some_and(|term| uptime < term.ends()),
            // A command whose lease has lapsed is stopped, whatever this says.
            None => own.as_ref().is_some_and(|claim| claim.is_guarded),
        };
        basis.late = uptime >= asking.since + RIVAL_TIME_MAX || self.is_out_of_time(board);
        (basis.may_stand, basis.force) = (self.may_stand, self.call.wanted.terms().force);
        let decision = board.decide(&self.cell, asking.claim, basis, now)?;
        let also = own.and_then(|claim| claim.witness());
        let is_short = board.tally(self.cell.vessel(), poll, also)? == Tally::Short;
        let is_confirmed =
            board.claim(asking.claim, now)?.is_some_and(|it| it.certainty == Certainty::Confirmed);
        match decision {
            // A majority must have the confirmation before the caller hears of it.
            Decision::Holds if is_confirmed && asking.term.is_none() && !is_short => {
                self.ask(board, asking, now)
            }
            Decision::Holds if is_confirmed || self.may_stand => {
                self.grant(board, asking.claim, asking.term, now)
            }
            Decision::Holds | Decision::Waits if self.is_out_of_time(board) => {
                self.retract(board, asking, now)?;
                self.deny(board, Denial::Contested, now)
            }
            Decision::Holds | Decision::Waits => Ok(self.pause()),
            Decision::Renewed(claim) => self.ask(board, Asking { claim, ..asking }, now),
            Decision::Unwitnessed => self.unwitnessed(board, Some(asking), poll, now),
            Decision::Ended if is_short && self.losses == 0 && !self.is_renewal() => {
                self.start_over(board, asking, now)?;
                self.look(board, poll, now)
            }
            Decision::Ended => self.start_over(board, asking, now),
        }
    }

    fn start_over(&mut self, board: &mut Board, asking: Asking, now: Timestamp) -> Next {
        self.retract(board, asking, now)?;
        self.losses += 1;
        if self.is_renewal() { self.begin(board, false, now) } else { Ok(self.round()) }
    }

    /// Ends the claim, unless an earlier request was told yes for it.
    fn retract(&mut self, board: &mut Board, asking: Asking, now: Timestamp) -> Result<()> {
        self.asking = None;
        let is_untold =
            asking.deadline.is_some() && board.granted(asking.claim)? == Term::default();
        if is_untold { board.retract(&self.cell, asking.claim, now) } else { Ok(()) }
    }

    /// No majority answered. Only a claim that is within a term that one gave it still holds.
    fn unwitnessed(
        &mut self,
        board: &mut Board,
        asking: Option<Asking>,
        poll: &Poll,
        now: Timestamp,
    ) -> Next {
        if let Some(asking) = asking {
            let granted = board.granted(asking.claim)?;
            if board.uptime() < granted.ends() {
                return self.grant(board, asking.claim, Some(granted), now);
            }
            self.retract(board, asking, now)?;
        }
        let mut nodes = poll.quorum.nodes();
        nodes.extend(self.needed());
        let witnesses = board.attendance(self.cell.vessel(), poll, nodes)?;
        self.deny(board, Denial::Unwitnessed(witnesses), now)
    }

    fn choices(&self, board: &Board, now: Timestamp) -> Result<Choices> {
        Choices::of(&self.call, board, &self.cell, (self.chance, self.losses), now)
    }

    /// Writes the claim that is wanted, or says what is in its way. With no `certainty`, it only
    /// finds the claim of a retry.
    fn bid(
        &mut self,
        board: &mut Board,
        Choices { bids, mut denial }: Choices,
        certainty: Option<Certainty>,
        now: Timestamp,
    ) -> Result<Result<Asking, Denial>> {
        let (session, process) = (self.call.session.as_ref(), self.call.process);
        for mut bid in bids {
            if matches!(self.call.wanted, Wanted::Key(_)) {
                self.queuing.place(board, &mut bid)?;
            }
            bid.lease_ms =
                bid.lease_ms.or(self.is_watched().then_some(LEASE_WATCHED.as_millis() as u64));
            bid.nonce = session.is_none().then_some(self.chance as u32);
            bid.defers |= certainty.is_none();
            let before = board.claim_of(&self.cell, session, &bid.work, now)?;
            let certainty = certainty.unwrap_or_default();
            match board.bid(&self.cell, session, bid, certainty, process, now)? {
                Ok(claim) => {
                    let left = match before.filter(|it| it.name() == claim) {
                        None => Some(ASKING_TIME_MAX),
                        Some(claim) => {
                            (claim.certainty == Certainty::Asking).then(|| claim.opens.since(now))
                        }
                    };
                    let since = board.uptime();
                    let deadline = left.map(|left| since + left);
                    return Ok(Ok(Asking { claim, since, deadline, term: None }));
                }
                Err(why) => denial = why,
            }
        }
        Ok(Err(denial))
    }

    fn ask(&mut self, board: &Board, asking: Asking, now: Timestamp) -> Next {
        let own = board.claim(asking.claim, now)?.filter(|it| it.certainty == Certainty::Confirmed);
        let term = own.map(|claim| board.term(&claim)).transpose()?;
        (self.asking, self.pause) = (Some(Asking { term, ..asking }), PAUSES[0]);
        Ok(self.round())
    }

    /// The work is free, and others are ahead in the queue for it.
    fn defer(&mut self, board: &mut Board, now: Timestamp) -> Next {
        self.join_queue(board, now)?;
        let may_park = self.stays && !self.is_out_of_time(board);
        Ok(if may_park { Step::Park(PARK_TIME) } else { self.stand_aside() })
    }

    /// With no node, the one that it waits for may be a command of this home, and need that.
    fn stand_aside(&mut self) -> Step<Box<Claimed>> {
        if self.stays {
            return self.pause();
        }
        let deferral = Some(Deferral { started: self.started, head: self.queuing.head });
        let contested = self.answer(Err(Denial::Contested), Term::default());
        contested.map(|claimed| Box::new(Claimed { deferral, ..*claimed }))
    }

    fn deny(&mut self, board: &mut Board, denial: Denial, now: Timestamp) -> Next {
        // The work is not free, so nobody's chance has begun.
        self.queuing.head = None;
        match denial {
            _ if !denial.may_pass() => self.give_up(board, now)?,
            Denial::Taken(_) | Denial::Lost(_) => self.join_queue(board, now)?,
            _ => {}
        }
        let left = (self.started + PARK_TIME).saturating_sub(board.uptime());
        let may_park = self.stays && self.is_polling() && !matches!(denial, Denial::Unwitnessed(_));
        if may_park && denial.may_pass() && !left.is_zero() {
            return Ok(Step::Park(left));
        }
        Ok(self.answer(Err(denial), Term::default()))
    }

    fn join_queue(&mut self, board: &mut Board, now: Timestamp) -> Result<()> {
        if let Claim { wanted: Wanted::Key(bid), wait: Some(_), session, .. } = &self.call {
            let turn = self.queuing.turn;
            self.queuing.turn = board.join_queue(&self.cell, session.as_ref(), bid, turn, now)?;
        }
        Ok(())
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
        self.call.wait.is_some_and(|wait| wait.is_polling)
    }

    /// Whether a node will heartbeat for the call's process.
    fn is_watched(&self) -> bool {
        self.stays && self.call.process.is_some()
    }

    fn is_out_of_time(&self, board: &Board) -> bool {
        board.uptime() >= self.started + TIME_MAX
    }

    /// One that goes on with no majority has no `term` from any, and gets its own.
    fn grant(
        &mut self,
        board: &Board,
        claim: ClaimRef,
        term: Option<Term>,
        now: Timestamp,
    ) -> Next {
        let Some(own) = board.claim(claim, now)? else {
            return Ok(self.answer(Err(Denial::Contested), Term::default()));
        };
        let term = term.map_or_else(|| board.term(&own), Ok)?;
        let briefing =
            if self.is_renewal() { Default::default() } else { board.briefing(&own, now)? };
        self.queuing = Queuing::default();
        Ok(self.answer(Ok(own), term).map(|claimed| Box::new(Claimed { briefing, ..*claimed })))
    }

    fn answer(&self, outcome: Result<ClaimView, Denial>, term: Term) -> Step<Box<Claimed>> {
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

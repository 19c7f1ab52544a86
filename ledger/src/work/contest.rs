//! Who gets a key: writing a claim, and deciding it once witnesses have been heard.
//!
//! A claimant writes its claim and then syncs with a majority. Any two majorities share a witness,
//! so of two claimants at least one sees the other, and whoever sees a live rival does not confirm.
//! `docs/claims.md` has the rules, and
//! the race that each one closes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::act::{Judged, Pen};
use super::board::Reserved;
use crate::entry::NUMBER_MAX;
use crate::store::StoreError;
use crate::tables::{self, Table};
use crate::{
    ArticleId, CellKey, Claim, ClaimRef, Denial, EntryId, Footing, Ledger, Name, Paths, Poll,
    Process, Report, Rival, Standing, State, Tally, Term, Timestamp, Verdict, VesselId, Witness,
    Work,
};

/// The lease of a claim that names none.
pub const LEASE_DEFAULT: Duration = Duration::from_secs(4 * 60 * 60);
/// The same where something heartbeats for its holder.
pub const LEASE_WATCHED: Duration = Duration::from_secs(10 * 60);
/// How long a claim that is asking waits for later rivals to yield, before it does so itself.
pub const RIVAL_TIME_MAX: Duration = Duration::from_secs(10);

/// Witnesses that a confirmation names. More are heard, and left out.
const WITNESSES_NAMED_MAX: usize = 64;

/// The terms on which a cell asks for a key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Bid {
    /// The work.
    #[serde(flatten)]
    pub work: Work,
    /// What the holder means to do.
    pub goal: Option<String>,
    /// The paths to reserve.
    pub paths: Option<Paths>,
    /// How long it may be silent; [`LEASE_DEFAULT`] if not given.
    pub lease_ms: Option<u64>,
    /// How long it may deliver nothing.
    pub stall_ms: Option<u64>,
    /// Take the key even if it is done.
    #[serde(default)]
    pub again: bool,
    /// With no majority, take it unconfirmed, and go on.
    #[serde(default)]
    pub offline: bool,
    /// The same, even if that takes over an open claim.
    #[serde(default)]
    pub force: bool,
    /// A command will run under it, whose guard alone ends it.
    #[serde(default)]
    pub guarded: bool,
    /// Let nothing confirm it unless this node has answered too.
    pub witness: Option<VesselId>,
    /// Take it only while this offer of it is open to the cell.
    pub offer: Option<ArticleId>,
    /// Others are ahead in the queue, so write nothing, and deny a free key as contested.
    #[serde(skip)]
    pub defers: bool,
    /// See [`Claim::passes`].
    #[serde(skip)]
    pub passes: Vec<EntryId>,
    /// See [`Claim::nonce`].
    #[serde(skip)]
    pub nonce: Option<u32>,
}

impl Bid {
    /// For `work`, with no goal and the usual lease, unless it is done.
    pub fn new(work: Work) -> Self {
        Self {
            work,
            goal: None,
            paths: None,
            lease_ms: None,
            stall_ms: None,
            again: false,
            offline: false,
            force: false,
            guarded: false,
            witness: None,
            offer: None,
            defers: false,
            passes: Vec::new(),
            nonce: None,
        }
    }
}

impl Claim {
    pub(super) fn on(
        bid: Bid,
        pen: Pen<'_>,
        generation: u64,
        cycle: u64,
        footing: Footing,
    ) -> Self {
        Self {
            work: bid.work,
            goal: bid.goal,
            session: pen.session.cloned(),
            paths: bid.paths,
            lease_ms: bid.lease_ms.unwrap_or(LEASE_DEFAULT.as_millis() as u64).min(NUMBER_MAX),
            stall_ms: bid.stall_ms.map(|it| it.min(NUMBER_MAX)),
            generation: generation.min(NUMBER_MAX),
            cycle: cycle.min(NUMBER_MAX),
            footing,
            witness: bid.witness,
            offer: bid.offer,
            guarded: bid.guarded,
            offline: (bid.offline || bid.force) && footing != Footing::Unconfirmed,
            passes: bid.passes,
            nonce: bid.nonce,
        }
    }
}

/// What a claimant knows as it decides.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Hearing<'a> {
    /// A round that began after its claim was written.
    pub poll: &'a Poll,
    /// How long ago that was.
    pub age: Duration,
    /// If the claim was confirmed by then: the term that it had, from [`Ledger::term`].
    pub term: Option<Term>,
    /// Whether that round ended before anyone could take the claim for open, as far as the
    /// claimant knows. A term that was granted here counts too.
    pub in_time: bool,
    /// Whether it can wait no longer for later rivals to yield.
    pub late: bool,
    /// Whether it may stand with no majority.
    pub may_stand: bool,
    /// Whether it may do so against an open claim.
    pub force: bool,
}

impl<'a> Hearing<'a> {
    /// Just now, and with need of a majority.
    pub fn new(poll: &'a Poll) -> Self {
        let (age, term, in_time, late, may_stand, force) = Default::default();
        Self { poll, age, term, in_time, late, may_stand, force }
    }
}

/// What became of a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// It holds the key, confirmed or not. A confirmation that is new needs one more round.
    Holds,
    /// It has ended, or has lost for good. The key may be free.
    Ended,
    /// Nothing was written. Rivals have yet to yield, or the sets have changed, so sync and decide
    /// again.
    Waits,
    /// Nothing was written, since no majority answered.
    Unwitnessed,
    /// It holds unconfirmed, as this new claim with a higher generation. Sync and decide again.
    Renewed(ClaimRef),
}

/// What stands in a claim's way.
pub(super) struct Field {
    /// The release that has ended its cycle.
    pub(super) done: Option<Standing>,
    /// Rivals for its key or its paths, best first.
    pub(super) live: Vec<Standing>,
    open: Vec<Standing>,
    /// The highest generation that it must be above.
    floor: u64,
}

impl Field {
    /// The claim to which `own` has lost for good. One that is still asking may yet yield.
    pub(super) fn winner(&self, own: &Standing) -> Option<&Standing> {
        let beats = |it: &&Standing| it.footing > Footing::Asking && it.rank() < own.rank();
        self.done.as_ref().or(self.live.first().filter(beats))
    }
}

impl Ledger {
    /// Writes a claim if nothing live is in its way, and watches `process` for it. With the
    /// holder's session, it gives the claim that is already there.
    ///
    /// It is confirmed at once if this vessel is a majority by itself. Otherwise it is unconfirmed
    /// or asking, as `footing` says, and one that is asking needs [`Ledger::decide`].
    pub fn bid(
        &mut self,
        cell: &CellKey,
        session: Option<&Name>,
        bid: Bid,
        footing: Footing,
        process: Option<Process>,
        now: Timestamp,
    ) -> Result<Result<ClaimRef, Denial>, StoreError> {
        if let Some(revoked) = self.revoked(cell.vessel)? {
            return Ok(Err(Denial::Revoked(revoked)));
        }
        self.transact(now, |ledger| {
            let work = bid.work.clone();
            let id = ledger.stage_bid(Pen { cell, session, now }, bid, footing)?;
            let claim = id.map(|id| ClaimRef::new(&work, cell.id(), id));
            if let (Ok(claim), Some(process)) = (&claim, process) {
                ledger.tables.put(claim.under(Table::Watches.key()), &process);
            }
            Ok(claim)
        })
    }

    /// Yields `cell`'s claim, of which its holder has not been told.
    pub fn retract(
        &mut self,
        cell: &CellKey,
        claim: ClaimRef,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        let own = self.claim(claim, now)?.filter(|it| it.ended.is_none());
        let Some(own) = own else { return Ok(()) };
        let pen = Pen { cell, session: own.session.as_ref(), now };
        self.transact(now, |ledger| ledger.stage_yield(pen, &own, None))
    }

    /// Confirms `cell`'s claim, yields it, lets it stand or leaves it, in one step with the write.
    pub fn decide(
        &mut self,
        cell: &CellKey,
        claim: ClaimRef,
        hearing: Hearing<'_>,
        now: Timestamp,
    ) -> Result<Decision, StoreError> {
        self.transact(now, |ledger| ledger.stage_decision(cell, claim, hearing, now))
    }

    pub(super) fn stage_bid(&mut self, pen: Pen<'_>, bid: Bid, footing: Footing) -> Judged {
        let view = self.view(&bid.work.id(), pen.now)?;
        // Without a session, two agents that share a cell would both be told yes.
        if let Some(own) = view.active.iter().find(|it| pen.session.is_some() && pen.owns(it)) {
            if let Some(lost) = self.stage_loss(pen, own)? {
                return Ok(Err(lost));
            }
            let covers = |held: &Paths, wanted: &Paths| {
                held.repo == wanted.repo && wanted.globs.iter().all(|it| held.globs.contains(it))
            };
            if bid.paths.is_some_and(|it| !own.paths.as_ref().is_some_and(|held| covers(held, &it)))
            {
                return Ok(Err(Denial::OtherPaths(Box::new(own.clone()))));
            }
            self.stage_heartbeat_if_due(pen, own)?;
            return Ok(Ok(own.claim.place.id));
        }
        let mut cycle = view.record.cycle();
        match bid.offer.map(|offer| self.admit_taker(pen, &bid.work, offer)).transpose()? {
            Some(Ok(offered)) => cycle = cycle.max(offered),
            Some(Err(denial)) => return Ok(Err(denial)),
            None if view.record.is_done() && view.active.is_empty() && !bid.again => {
                let done = self.ended(&view.record, pen.now)?.ok_or_else(tables::dangling)?;
                return Ok(Err(Denial::Done(Box::new(done))));
            }
            None => {}
        }
        let footing = match self.suffices(pen.cell.vessel, bid.witness)? {
            true => Footing::Confirmed,
            false => footing.min(Footing::Unconfirmed),
        };
        let Field { live, open, floor, .. } =
            self.field(pen, &bid.work, bid.paths.as_ref(), None, &mut Reserved::new())?;
        if let Some(rival) = live.into_iter().next() {
            return Ok(Err(Denial::Taken(Box::new(rival))));
        }
        // To a machine that is out of touch, every holder looks dead.
        if let Some(rival) = open.first().filter(|_| footing == Footing::Unconfirmed && !bid.force)
        {
            return Ok(Err(Denial::Taken(Box::new(rival.clone()))));
        } else if bid.defers {
            return Ok(Err(Denial::Contested));
        }

        let ended = view.record.ended.map(|(_, (_, end), _)| end.time);
        let pen = pen.after(open.iter().map(|it| it.claim.time).chain(ended).max());
        let claim = Claim::on(bid, pen, floor + 1, cycle, footing);
        let written = self.stage_payload(pen, "claim", &claim)?;
        if let Ok(id) = written {
            self.move_on(pen, &claim.work)?;
            if footing == Footing::Asking {
                let name = ClaimRef::new(&claim.work, pen.cell.id(), id);
                self.tables.put(name.under(Table::Asked.key()), &());
            }
            // The new claim is a sign of life, which would revive the same holder's old ones.
            let (own, open): (Vec<_>, _) = open.into_iter().partition(|it| pen.owns(it));
            for old in &own {
                let reason = Some("it was claimed anew".to_owned());
                _ = self.stage_payload(pen, "handoff", &Report { reason, ..Report::on(old) })?;
            }
            if footing == Footing::Confirmed && !open.is_empty() {
                self.stage_confirmation(pen, Verdict::on(claim.work, id, pen.session), &[], &open)?;
            }
        }
        Ok(written)
    }

    pub(super) fn stage_decision(
        &mut self,
        cell: &CellKey,
        claim: ClaimRef,
        hearing: Hearing<'_>,
        now: Timestamp,
    ) -> Result<Decision, StoreError> {
        let own =
            self.claim(claim, now)?.filter(|it| it.ended.is_none() && claim.cell == cell.id());
        let Some(own) = own else { return Ok(Decision::Ended) };
        let pen = Pen { cell, session: own.session.as_ref(), now };
        if self.stage_loss(pen, &own)?.is_some() {
            return Ok(Decision::Ended);
        }
        let witnessed = match self.tally(cell.vessel, hearing.poll, own.witness)? {
            Tally::Changed => return Ok(Decision::Waits),
            Tally::Short if !hearing.may_stand => return Ok(Decision::Unwitnessed),
            tally => tally == Tally::Majority,
        };
        let mut field = self.field_of(pen, &own, &mut Reserved::new())?;
        // A rival that was live as the round began may have been renewed since, unseen.
        let began = now.before(hearing.age);
        field.live.extend(field.open.extract_if(.., |it| it.opens > began));
        let outdated = own.generation <= field.floor && own.generation < NUMBER_MAX;
        match own.footing {
            Footing::Confirmed if !witnessed => return Ok(Decision::Holds),
            Footing::Confirmed => return self.stage_term(pen, &own, &field, hearing),
            // Its holder has been told yes, so only a winner ends it.
            Footing::Unconfirmed if !witnessed || !field.live.is_empty() => {
                return Ok(Decision::Holds);
            }
            Footing::Unconfirmed if outdated => return self.stage_renewal(pen, &own),
            Footing::Unconfirmed => {}
            Footing::Asking => {
                let earlier = field.live.iter().any(|it| it.claim < own.claim);
                // A later rival that has not seen this claim may be confirming its own.
                if witnessed && !field.live.is_empty() && !earlier && !hearing.late {
                    return Ok(Decision::Waits);
                }
                let may_stand = own.witness.is_none() && (field.open.is_empty() || hearing.force);
                let offer = own.offer.map(|it| self.admit_taker(pen, &own.work, it)).transpose()?;
                let is_over = own.state == State::Open || offer.is_some_and(|it| it.is_err());
                if !field.live.is_empty() || outdated || is_over || !(witnessed || may_stand) {
                    return self.stage_yield(pen, &own, None).map(|()| Decision::Ended);
                }
                // Its lease counts from here on.
                self.stage_heartbeat_if_due(pen, &own)?;
            }
        }
        self.tables.remove(claim.under(Table::Asked.key()))?;
        let verdict = Verdict::on(own.work.clone(), claim.id, pen.session);
        if witnessed {
            self.stage_confirmation(pen, verdict, &hearing.poll.heard, &field.open)?;
        } else {
            self.stage_verdict(pen, "stand", &verdict)?;
        }
        Ok(Decision::Holds)
    }

    /// Gives a confirmed claim the term that a majority has heard of. If it had lapsed by then, a
    /// rival that is asking may be taking it over, and must end first.
    fn stage_term(
        &mut self,
        pen: Pen<'_>,
        own: &Standing,
        field: &Field,
        hearing: Hearing<'_>,
    ) -> Result<Decision, StoreError> {
        let Some(term) = hearing.term else { return Ok(Decision::Holds) };
        let in_time = hearing.in_time || self.uptime() < self.granted(own.name())?.ends();
        let may_take = |it: &Standing| !in_time && it.footing == Footing::Asking;
        if field.live.iter().any(may_take) {
            return Ok(Decision::Waits);
        }
        // One that fell silent may have confirmed, unseen.
        if let Some(rival) = field.open.iter().find(|it| may_take(it)) {
            return self.stage_yield(pen, own, Some(rival)).map(|()| Decision::Ended);
        }
        self.stage_grant(own, term).map(|()| Decision::Holds)
    }

    pub(super) fn field_of(
        &self,
        pen: Pen<'_>,
        own: &Standing,
        reserved: &mut Reserved,
    ) -> Result<Field, StoreError> {
        self.field(pen, &own.work, own.paths.as_ref(), Some(own), reserved)
    }

    fn field(
        &self,
        pen: Pen<'_>,
        work: &Work,
        paths: Option<&Paths>,
        own: Option<&Standing>,
        reserved: &mut Reserved,
    ) -> Result<Field, StoreError> {
        let view = self.view(&work.id(), pen.now)?;
        let is_void = own.is_some_and(|own| own.cycle < view.record.cycle());
        let done = if is_void { self.ended(&view.record, pen.now)? } else { None };
        let (floor, mut rivals) = (self.floor(&work.id(), &view, own)?, view.active);
        rivals.extend(view.void.into_iter().filter(Standing::outlasts_release));
        rivals.retain(|it| own.is_none_or(|own| own.claim != it.claim));
        let others = self.overlapping(work, paths, reserved, pen.now)?;
        rivals.extend(others.into_iter().filter(|it| pen.session.is_none() || !pen.owns(it)));
        rivals.sort_by_key(Standing::rank);
        let (open, live) = rivals.into_iter().partition(|it| it.state == State::Open);
        Ok(Field { done, live, open, floor })
    }

    /// Says whether `own` has lost for good, and if so ends it, unless a command may be running.
    pub(super) fn stage_loss(
        &mut self,
        pen: Pen<'_>,
        own: &Standing,
    ) -> Result<Option<Denial>, StoreError> {
        let field = self.field_of(pen, own, &mut Reserved::new())?;
        let Some(winner) = field.winner(own) else { return self.stage_eviction(pen, own) };
        if !own.may_be_running() {
            self.stage_yield(pen, own, Some(winner))?;
        }
        Ok(Some(Denial::Lost(Box::new(winner.clone()))))
    }

    pub(super) fn stage_yield(
        &mut self,
        pen: Pen<'_>,
        own: &Standing,
        winner: Option<&Standing>,
    ) -> Result<(), StoreError> {
        let mut verdict = Verdict::on(own.work.clone(), own.claim.place.id, pen.session);
        verdict.to = winner.filter(|_| own.footing > Footing::Asking).map(Rival::from);
        self.stage_verdict(pen.after(winner.map(|it| it.claim.time)), "yield", &verdict)
    }

    fn stage_confirmation(
        &mut self,
        pen: Pen<'_>,
        mut verdict: Verdict,
        witnesses: &[Witness],
        open: &[Standing],
    ) -> Result<(), StoreError> {
        let others = witnesses.iter().map(|it| it.node).filter(|it| *it != pen.cell.vessel);
        verdict.witnesses = others.take(WITNESSES_NAMED_MAX).collect();
        // As many as fit in a payload, however their keys and repositories are spelled.
        for taken in open.chunks(6).chain(open.is_empty().then_some(open)) {
            verdict.takes = taken.iter().map(Rival::from).collect();
            self.stage_verdict(pen, "confirm", &verdict)?;
        }
        Ok(())
    }

    /// Replaces a claim whose generation turned out to have been used, unseen by its holder.
    fn stage_renewal(&mut self, pen: Pen<'_>, own: &Standing) -> Result<Decision, StoreError> {
        let millis = |span: Duration| span.as_millis() as u64;
        let bid = Bid {
            goal: own.goal.clone(),
            paths: own.paths.clone(),
            lease_ms: Some(millis(own.lease)),
            stall_ms: own.stall.map(millis),
            again: true,
            force: true,
            guarded: own.is_guarded,
            witness: own.witness,
            ..Bid::new(own.work.clone())
        };
        let offer = own.offer.map(|it| self.admit_taker(pen, &own.work, it)).transpose()?;
        let bid = Bid { offer: own.offer.filter(|_| offer.is_some_and(|it| it.is_ok())), ..bid };
        self.stage_yield(pen, own, None)?;
        let Ok(id) = self.stage_bid(pen, bid, Footing::Unconfirmed)? else {
            return Ok(Decision::Ended);
        };
        let renewed = ClaimRef { id, ..own.name() };
        if let Some(process) =
            self.tables.get::<Process>(&own.name().under(Table::Watches.key()))?
        {
            self.tables.put(renewed.under(Table::Watches.key()), &process);
        }
        Ok(Decision::Renewed(renewed))
    }

    fn stage_verdict(&mut self, pen: Pen<'_>, kind: &str, it: &Verdict) -> Result<(), StoreError> {
        self.stage_payload(pen, kind, it).map(drop)
    }
}

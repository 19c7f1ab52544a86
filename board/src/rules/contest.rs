//! Who gets a key: writing a claim, and deciding it once witnesses have been heard.
//!
//! A claimant writes its claim and then syncs with a majority. Any two majorities share a witness,
//! so of two claimants at least one sees the other, and whoever sees a live rival does not confirm.
//! `docs/claims.md` has the rules, and the race that each one closes.

use std::time::Duration;

use creatura_ledger::store::Result;
use creatura_ledger::{CellKey, NUMBER_MAX, Name, Timestamp, Witness};

use crate::index::records::holder_key;
use crate::index::tables::{self, Table};
use crate::index::tasks::TaskRecords;
use crate::index::tasks::sheet::Stamp;
use crate::payload::settings::Setting;
use crate::rules::act::{Judged, Writer};
use crate::rules::rivals::Rivals;
use crate::{
    Bid, Board, Certainty, Claim, ClaimRef, ClaimState, ClaimView, Denial, Fields, Paths, Poll,
    Process, Rival, Tally, Term, Verdict, WorkKey,
};

/// How long a claim that is asking waits for later rivals to yield, before it does so itself.
pub const RIVAL_TIME_MAX: Duration = Duration::from_secs(10);

/// Witnesses that a confirmation names. More are heard, and left out.
const WITNESSES_NAMED_MAX: usize = 64;
/// The same for the losses that a claim names.
const LOSSES_NAMED_MAX: usize = 16;

/// What a claimant knows as it decides.
#[derive(Clone, Copy, Debug)]
pub struct DecisionBasis<'a> {
    /// A round that began after its claim was written.
    pub poll: &'a Poll,
    /// How long ago that was.
    pub age: Duration,
    /// If the claim was confirmed by then: the term that it had, from [`Board::term`].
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

impl<'a> DecisionBasis<'a> {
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

impl Board {
    /// Writes a claim if nothing live is in its way, and watches `process` for it. With the
    /// holder's session, it gives the claim that is already there.
    ///
    /// It is confirmed at once if this vessel is a majority by itself. Otherwise it is unconfirmed
    /// or asking, as `certainty` says, and one that is asking needs [`Board::decide`].
    pub fn bid(
        &mut self,
        cell: &CellKey,
        session: Option<&Name>,
        bid: Bid,
        certainty: Certainty,
        process: Option<Process>,
        now: Timestamp,
    ) -> Judged<ClaimRef> {
        if let Some(revoked) = self.revoked(cell.vessel)? {
            return Ok(Err(Denial::Revoked(revoked)));
        }
        self.transact(now, |board| {
            let bid = board.file_bid(bid)?;
            let claim = board.stage_bid(Writer { cell, session, now }, bid, certainty)?;
            Ok(claim.inspect(|claim| board.stage_watch(*claim, process)))
        })
    }

    /// On a runner, has each later round bring all that a claim on `key` must know. True if no
    /// round has been asked to yet.
    pub fn look_up(&mut self, key: &WorkKey, now: Timestamp) -> Result<bool> {
        Ok(self.is_fresh && self.seek(key.hash(), now)?)
    }

    /// Yields `cell`'s claim, of which its holder has not been told.
    pub fn retract(&mut self, cell: &CellKey, claim: ClaimRef, now: Timestamp) -> Result<()> {
        let own = self.claim(claim, now)?.filter(|claim| claim.ended.is_none());
        let Some(own) = own else { return Ok(()) };
        let writer = Writer { cell, session: own.session.as_ref(), now };
        self.transact(now, |board| board.stage_yield(writer, &own, None))
    }

    /// Confirms `cell`'s claim, yields it, lets it stand or leaves it, in one step with the write.
    pub fn decide(
        &mut self,
        cell: &CellKey,
        claim: ClaimRef,
        basis: DecisionBasis<'_>,
        now: Timestamp,
    ) -> Result<Decision> {
        self.transact(now, |board| board.stage_decision(cell, claim, basis, now))
    }

    /// One that takes an offer has that offer's name for its repository already.
    pub(crate) fn file_bid(&self, bid: Bid) -> Result<Bid> {
        Ok(if bid.offer.is_some() { bid } else { Bid { work: self.filed(bid.work)?, ..bid } })
    }

    pub(crate) fn stage_bid(
        &mut self,
        writer: Writer,
        mut bid: Bid,
        certainty: Certainty,
    ) -> Judged<ClaimRef> {
        self.look_up(&bid.work.key, writer.now)?;
        let view = self.view(&bid.work, writer.now)?;
        // Without a session, two agents that share a cell would both be told yes.
        let is_retried = |claim: &&ClaimView| writer.session.is_some() && writer.owns(claim);
        if let Some(own) = view.active.iter().find(is_retried) {
            if let Some(lost) = self.stage_loss(writer, own)? {
                return Ok(Err(lost));
            }
            let names = self.names(bid.paths.as_ref().map(|paths| &paths.repo))?;
            let covers = |held: &Paths, wanted: &Paths| {
                names.contains(&held.repo) && wanted.globs.iter().all(|it| held.globs.contains(it))
            };
            if bid.paths.is_some_and(|wanted| !own.paths.iter().any(|held| covers(held, &wanted))) {
                return Ok(Err(Denial::OtherPaths(Box::new(own.clone()))));
            }
            self.stage_heartbeat_if_due(writer, own)?;
            return Ok(Ok(own.name()));
        }
        if self.is_in_doubt()? {
            return self.refusal_in_doubt().map(Err);
        }
        let task = self.task_record(&bid.work.id())?.filter(|it| it.sheet.is_whole());
        // A copy of the title would outlast a redaction that this vessel has not heard of.
        let title = task
            .as_ref()
            .and_then(|it| it.sheet.stamps(|it| matches!(it, Setting::Title(_))).next());
        if bid.offer.is_some() && title.and_then(Stamp::place).is_some() {
            bid.goal = None;
        }
        let (edits, fields) =
            task.map(|it| (it.sheet.pinned(), Fields::of(it.sheet.settings()))).unzip();
        let is_wanted = fields.as_ref().is_some_and(|it| it.cycle >= view.record.cycle());
        let cycle = fields.iter().map(|it| it.cycle).fold(view.record.cycle(), u64::max);
        match bid.offer.map(|offer| self.admit_taker(writer, &bid.work, offer)).transpose()? {
            Some(Err(denial)) => return Ok(Err(denial)),
            None if view.record.is_done() && view.active.is_empty() && !bid.again && !is_wanted => {
                let done = self.ended(&view.record, writer.now)?.ok_or_else(tables::dangling)?;
                return Ok(Err(Denial::Done(Box::new(done))));
            }
            _ => bid.paths = bid.paths.or(fields.filter(|_| !bid.is_bare).and_then(|it| it.paths)),
        }
        let certainty = match self.suffices(writer.cell.vessel, bid.witness)? {
            true => Certainty::Confirmed,
            false => certainty.min(Certainty::Unconfirmed),
        };
        let Rivals { live, open, floor, .. } =
            self.rivals(writer, &bid.work, bid.paths.as_ref(), None)?;
        // To a machine that is out of touch, every holder looks dead.
        let spares_open = certainty == Certainty::Unconfirmed && !bid.force;
        if let Some(rival) = live.first().or(open.first().filter(|_| spares_open)) {
            return Ok(Err(Denial::Taken(Box::new(rival.clone()))));
        } else if bid.defers {
            return Ok(Err(Denial::Contested));
        }

        let ended = view.record.ended.map(|(_, (_, end), _)| end.time);
        let writer = writer.after(open.iter().map(|claim| claim.claim.time).chain(ended).max());
        let mut claim = Claim::on(bid, writer.session, floor + 1, cycle, certainty);
        claim.edits = edits.unwrap_or_default();
        let losses = self.fresh_losses(writer)?.into_iter().take(LOSSES_NAMED_MAX);
        claim.lost = losses.map(|lost| lost.id).collect();
        let written = self.stage_payload(writer, "claim", &claim)?;
        let written = written.map(|id| ClaimRef::new(&claim.work, writer.cell.id(), id));
        if let Ok(name) = written {
            self.move_on(writer, &claim.work)?;
            if certainty == Certainty::Asking {
                self.tables.put(name.under(Table::Asked.key()), &());
            }
            // The new claim is a sign of life, which would revive the same holder's old ones.
            let (own, open): (Vec<_>, _) = open.into_iter().partition(|claim| writer.owns(claim));
            own.iter().try_for_each(|old| self.hand_off(writer, old, "it was claimed anew"))?;
            if certainty == Certainty::Confirmed && !open.is_empty() {
                let verdict = Verdict::on(claim.work, name.id, writer.session);
                self.stage_confirmation(writer, verdict, &[], &open)?;
            }
        }
        Ok(written)
    }

    pub(crate) fn stage_decision(
        &mut self,
        cell: &CellKey,
        claim: ClaimRef,
        basis: DecisionBasis<'_>,
        now: Timestamp,
    ) -> Result<Decision> {
        let own =
            self.claim(claim, now)?.filter(|it| it.ended.is_none() && claim.cell == cell.id());
        let Some(own) = own else { return Ok(Decision::Ended) };
        let writer = Writer { cell, session: own.session.as_ref(), now };
        if self.stage_loss(writer, &own)?.is_some() {
            return Ok(Decision::Ended);
        }
        let witnessed = match self.tally(cell.vessel, basis.poll, own.witness)? {
            Tally::Changed => return Ok(Decision::Waits),
            Tally::Short if !basis.may_stand => return Ok(Decision::Unwitnessed),
            tally => tally == Tally::Majority,
        };
        let mut rivals = self.rivals_of(writer, &own)?;
        // A rival that was live as the round began may have been renewed since, unseen.
        let began = now.before(basis.age);
        rivals.live.extend(rivals.open.extract_if(.., |claim| claim.opens > began));
        let outdated = own.generation <= rivals.floor && own.generation < NUMBER_MAX;
        match own.certainty {
            Certainty::Confirmed if !witnessed => return Ok(Decision::Holds),
            Certainty::Confirmed => return self.stage_term(writer, &own, &rivals, basis),
            // Its holder has been told yes, so only a winner ends it.
            Certainty::Unconfirmed if !witnessed || !rivals.live.is_empty() => {
                return Ok(Decision::Holds);
            }
            _ if self.is_in_doubt()? => return Ok(Decision::Waits),
            Certainty::Unconfirmed if outdated => return self.stage_renewal(writer, &own),
            Certainty::Unconfirmed => {}
            Certainty::Asking => {
                let earlier = rivals.live.iter().any(|claim| claim.claim < own.claim);
                // A later rival that has not seen this claim may be confirming its own.
                if witnessed && !rivals.live.is_empty() && !earlier && !basis.late {
                    return Ok(Decision::Waits);
                }
                let may_stand = own.witness.is_none() && (rivals.open.is_empty() || basis.force);
                let offer =
                    own.offer.map(|id| self.admit_taker(writer, &own.work, id)).transpose()?;
                // Its holder is to get the text of now, which it has not been told yet.
                let is_stale =
                    offer.is_some_and(|it| !it.is_ok_and(|task| task.edits == own.edits));
                let is_over = own.state == ClaimState::Open || is_stale;
                if !rivals.live.is_empty() || outdated || is_over || !(witnessed || may_stand) {
                    return self.stage_yield(writer, &own, None).map(|()| Decision::Ended);
                }
                // Its lease counts from here on.
                self.stage_heartbeat_if_due(writer, &own)?;
            }
        }
        self.tables.remove(claim.under(Table::Asked.key()))?;
        let verdict = Verdict::on(own.work.clone(), claim.id, writer.session);
        if witnessed {
            self.stage_confirmation(writer, verdict, &basis.poll.heard, &rivals.open)?;
        } else {
            _ = self.stage_payload(writer, "stand", &verdict)?;
        }
        Ok(Decision::Holds)
    }

    /// Gives a confirmed claim the term that a majority has heard of. If it had lapsed by then, a
    /// rival that is asking may be taking it over, and must end first.
    fn stage_term(
        &mut self,
        writer: Writer,
        own: &ClaimView,
        rivals: &Rivals,
        basis: DecisionBasis<'_>,
    ) -> Result<Decision> {
        let Some(term) = basis.term else { return Ok(Decision::Holds) };
        let in_time = basis.in_time || self.uptime() < self.granted(own.name())?.ends();
        let may_take = |claim: &ClaimView| !in_time && claim.certainty == Certainty::Asking;
        if rivals.live.iter().any(may_take) || !in_time && self.is_in_doubt()? {
            return Ok(Decision::Waits);
        }
        // One that fell silent may have confirmed, unseen.
        if let Some(rival) = rivals.open.iter().find(|claim| may_take(claim)) {
            return self.stage_yield(writer, own, Some(rival)).map(|()| Decision::Ended);
        }
        self.stage_grant(own, term).map(|()| Decision::Holds)
    }

    /// Says whether `own` has lost for good, and if so ends it, unless a command may be running.
    pub(crate) fn stage_loss(&mut self, writer: Writer, own: &ClaimView) -> Result<Option<Denial>> {
        let rivals = self.rivals_of(writer, own)?;
        if let Some(winner) = rivals.winner(own) {
            if !own.may_be_running() {
                self.stage_yield(writer, own, Some(winner))?;
            }
            return Ok(Some(Denial::Lost(Box::new(winner.clone()))));
        }
        // An evicted one with no command is handed off, which is kept for its holder to hear.
        let Some(recall) = own.recall.as_ref().filter(|_| !own.is_guarded) else { return Ok(None) };
        self.hand_off(writer, own, &recall.reason)?;
        let losses = holder_key(Table::Losses, own.holder.cell, own.session.as_ref());
        self.tables.put(own.name().under(losses), &false);
        Ok(Some(Denial::Evicted(Box::new(own.clone()))))
    }

    pub(crate) fn stage_yield(
        &mut self,
        writer: Writer,
        own: &ClaimView,
        winner: Option<&ClaimView>,
    ) -> Result<()> {
        let mut verdict = Verdict::on(own.work.clone(), own.claim.place.id, writer.session);
        verdict.to = winner.filter(|_| own.is_granted()).map(Rival::from);
        let writer = writer.after(winner.map(|claim| claim.claim.time));
        self.stage_payload(writer, "yield", &verdict).map(drop)
    }

    fn stage_confirmation(
        &mut self,
        writer: Writer,
        mut verdict: Verdict,
        witnesses: &[Witness],
        open: &[ClaimView],
    ) -> Result<()> {
        let others = witnesses.iter().map(|it| it.node).filter(|node| *node != writer.cell.vessel);
        verdict.witnesses = others.take(WITNESSES_NAMED_MAX).collect();
        // As many as fit in a payload, however their keys and repositories are spelled.
        for taken in open.chunks(6).chain(open.is_empty().then_some(open)) {
            verdict.takes = taken.iter().map(Rival::from).collect();
            _ = self.stage_payload(writer, "confirm", &verdict)?;
        }
        Ok(())
    }

    /// Replaces a claim whose generation turned out to have been used, unseen by its holder.
    fn stage_renewal(&mut self, writer: Writer, own: &ClaimView) -> Result<Decision> {
        let millis = |span: Duration| span.as_millis() as u64;
        let offer = own.offer.map(|id| self.admit_taker(writer, &own.work, id)).transpose()?;
        let bid = Bid {
            goal: own.goal.clone(),
            paths: own.paths.clone(),
            lease_ms: Some(millis(own.lease)),
            stall_ms: own.stall.map(millis),
            again: true,
            force: true,
            guarded: own.is_guarded,
            witness: own.witness,
            offer: own.offer.filter(|_| offer.is_some_and(|it| it.is_ok())),
            ..Bid::new(own.work.clone())
        };
        self.stage_yield(writer, own, None)?;
        let Ok(renewed) = self.stage_bid(writer, bid, Certainty::Unconfirmed)? else {
            return Ok(Decision::Ended);
        };
        self.stage_watch(renewed, self.tables.get(&own.name().under(Table::Watches.key()))?);
        Ok(Decision::Renewed(renewed))
    }
}

//! The asking side of one connection: when to start a round, and getting each request answered.

use std::time::Duration;

use creatura_ledger::{Blob, Digest, Flaw, Item, Ledger, Purpose, VesselId, codec};
use rand::RngExt;

use super::admission::{Meter, introduce};
use super::round::{Round, Step};
use super::{Failure, Now, Shared};
use crate::Command;
use crate::wire::{
    self, Answer, AnswerHead, Envelope, Epoch, FRAME_BYTES_MAX, Op, PAGE_BYTES_MAX, Refusal, Reply,
    Request, RequestHead, Then,
};

/// The least wait before a request is sent again, and the least when it moves a large page.
const RETRY_MIN: Duration = Duration::from_millis(300);
const RETRY_BULK_MIN: Duration = Duration::from_secs(2);
const RETRY_MAX: Duration = Duration::from_secs(8);
/// A peer that leaves one request unanswered this long is taken for gone.
const SILENCE_MAX: Duration = Duration::from_secs(20);
/// Pages start this small, double while they come quickly, and halve when they don't.
const PAGE_BYTES_MIN: usize = 64 << 10;
const PAGE_TIME_WANTED: Duration = Duration::from_millis(500);
/// The side that dialed starts the first round. The other waits this long in case it does not.
const FIRST_ROUND_DELAY: Duration = Duration::from_secs(2);
/// After a hint, the missing entry gets this long to arrive by broadcast.
const NUDGE_DELAY: Duration = Duration::from_millis(20);
/// The least time between two rounds that hints start.
const NUDGE_GAP: Duration = Duration::from_millis(200);
/// Changes of epoch that one round puts up with.
const EPOCHS_MAX: u32 = 16;

pub(super) struct Peer {
    id: VesselId,
    pub(super) span: tracing::Span,
    pub(super) meter: Meter,
    /// When it connected.
    pub(super) since: Duration,
    /// Whether this ledger has been found to hold all that the peer's did, since then.
    pub(super) caught_up: bool,
    epoch: Option<Epoch>,
    epochs: u32,
    round_trip: Duration,
    page_bytes: usize,
    round: Option<Round>,
    exchange: Option<Exchange>,
    due: Option<Due>,
    /// When the two ledgers were last compared, by either side.
    pub(super) compared: Duration,
    /// Why the last round failed.
    pub(super) problem: Option<String>,
}

/// A request that has no answer yet.
struct Exchange {
    body: Blob,
    /// Each copy has its own nonce, and an answer to any of them will do.
    copies: Vec<(Digest, Duration)>,
    wait: Duration,
    retry_at: Duration,
    give_up_at: Duration,
}

/// A background round that is to start.
struct Due {
    at: Duration,
    then: Then,
    /// The round is dropped if this has arrived by then.
    unless_held: Option<Item>,
}

/// How a round ended.
pub(super) struct Ended {
    pub(super) pushed: bool,
    pub(super) outcome: Result<(), Failure>,
}

impl Peer {
    pub(super) fn new(id: VesselId, now: Now) -> Self {
        Self {
            id,
            span: tracing::info_span!("peer", id = %id.short()),
            meter: Meter::default(),
            since: now.steady,
            caught_up: false,
            epoch: None,
            epochs: 0,
            round_trip: Duration::ZERO,
            page_bytes: PAGE_BYTES_MIN,
            round: None,
            exchange: None,
            due: None,
            compared: now.steady,
            problem: None,
        }
    }

    /// Anything may have been missed while there was no connection, or lost with the last one.
    pub(super) fn connected(&mut self, goes_first: bool, now: Now) {
        self.check(now.steady + if goes_first { Duration::ZERO } else { FIRST_ROUND_DELAY });
        if let Some(exchange) = &mut self.exchange {
            exchange.retry_at = now.steady;
        }
    }

    /// Compares the ledgers at that time, so that each side pulls what it lacks.
    pub(super) fn check(&mut self, at: Duration) {
        self.due = Some(Due { at, then: Then::PullBack, unless_held: None });
    }

    /// The peer seems to hold something, perhaps `item`, that this ledger lacks.
    pub(super) fn nudge(&mut self, item: Option<Item>, now: Now) {
        let gap = if self.round.is_some() { NUDGE_GAP } else { NUDGE_DELAY };
        let at = now.steady + gap;
        self.due = Some(match self.due.take() {
            None => Due { at, then: Then::Nothing, unless_held: item },
            Some(due) => Due { at: at.min(due.at), unless_held: None, ..due },
        });
    }

    /// The peer has just found the ledgers equal, or is making them so.
    pub(super) fn rest(&mut self, now: Now) {
        (self.due, self.problem) = (None, None);
        self.compared = now.steady;
    }

    pub(super) fn is_idle(&self) -> bool {
        self.round.is_none() && self.due.is_none()
    }

    pub(super) fn is_pushing(&self) -> bool {
        self.round.as_ref().is_some_and(Round::pushes)
    }

    pub(super) fn missing(&self) -> u64 {
        self.round.as_ref().map_or(0, |round| round.missing)
    }

    /// Starts a round that also pushes, in place of any background round.
    pub(super) fn push(&mut self, shared: &mut Shared) {
        self.drop_exchange(shared);
        self.due = None;
        self.begin(Then::AwaitPush);
    }

    pub(super) fn timeout(&self, shared: &Shared) -> Option<Duration> {
        match (&self.exchange, &self.round) {
            (Some(exchange), _) => Some(exchange.retry_at),
            (None, None) => self.due.as_ref().map(|due| due.at).filter(|_| shared.background),
            (None, Some(_)) => None,
        }
    }

    /// Does whatever is due.
    pub(super) fn advance(
        &mut self,
        shared: &mut Shared,
        ledger: &mut Ledger,
        now: Now,
    ) -> Option<Ended> {
        match self.step(shared, ledger, now) {
            Ok(false) => None,
            Ok(true) => Some(self.end(shared, Ok(()), now)),
            Err(failure) => Some(self.end(shared, Err(failure), now)),
        }
    }

    pub(super) fn answered(
        &mut self,
        shared: &mut Shared,
        ledger: &mut Ledger,
        frame: &Blob,
        now: Now,
    ) -> Option<Ended> {
        let failure = self.absorb(shared, ledger, frame, now).err()?;
        if let Failure::Flawed(flaw) = failure {
            shared.refuse_frame(flaw);
        }
        self.round.is_some().then(|| self.end(shared, Err(failure), now))
    }

    pub(super) fn drop_exchange(&mut self, shared: &mut Shared) {
        self.exchange = None;
        shared.bulk.take_if(|holder| *holder == self.id);
    }

    fn begin(&mut self, then: Then) {
        self.round = Some(Round::new(then));
        self.epochs = 0;
    }

    /// True when the round is complete.
    fn step(
        &mut self,
        shared: &mut Shared,
        ledger: &mut Ledger,
        now: Now,
    ) -> Result<bool, Failure> {
        if let Some(exchange) = &mut self.exchange {
            if now.steady >= exchange.give_up_at {
                shared.out.push_back(Command::Disconnect(self.id));
                return Err(Failure::Silent);
            }
            if now.steady >= exchange.retry_at {
                exchange.wait = exchange.wait.mul_f32(1.5).min(RETRY_MAX);
                // A slow peer must not hold up the catch-up from the others.
                shared.bulk.take_if(|holder| *holder == self.id);
                self.send(shared, now);
            }
            return Ok(false);
        }
        if self.round.is_none()
            && shared.background
            && let Some(due) = self.due.take_if(|due| due.at <= now.steady)
            && !due.unless_held.map_or(Ok(false), |item| ledger.holds(item))?
        {
            self.begin(due.then);
        }
        let Some(round) = &mut self.round else { return Ok(false) };
        let step = match self.epoch {
            // Not even a digest goes to a peer that has yet to show its endorsement.
            None => Step::Ask { op: Op::Greet, bulk: false },
            Some(_) => round.next(ledger, self.page_bytes, shared.bulk.is_none())?,
        };
        let Step::Ask { op, bulk } = step else { return Ok(matches!(step, Step::Done)) };
        if bulk {
            shared.bulk = Some(self.id);
            shared.bulk_last = Some(self.id);
        }
        let body = Blob::from(codec::encode(&op));
        let least = if bulk || body.len() >= PAGE_BYTES_MIN { RETRY_BULK_MIN } else { RETRY_MIN };
        self.exchange = Some(Exchange {
            body,
            copies: Vec::new(),
            wait: (4 * self.round_trip).clamp(least, RETRY_MAX),
            retry_at: now.steady,
            give_up_at: now.steady + SILENCE_MAX,
        });
        self.send(shared, now);
        Ok(false)
    }

    fn send(&mut self, shared: &mut Shared, now: Now) {
        let Some(exchange) = &mut self.exchange else { return };
        let head = RequestHead {
            sender: shared.me.vessel(),
            endorsement: shared.me.article().signed().clone(),
            time: now.wall,
            nonce: shared.rng.random(),
            receiver: self.id,
            epoch: self.epoch.unwrap_or_default(),
            body: wire::body_hash(&exchange.body),
        };
        let request = Envelope::request(&shared.me, &head, exchange.body.clone());
        exchange.copies.push((request.head.hash(), now.steady));
        exchange.retry_at = exchange.give_up_at.min(now.steady + exchange.wait);
        shared.out.push_back(Command::Request(self.id, wire::frame(&Request::Sync(request))));
    }

    fn absorb(
        &mut self,
        shared: &mut Shared,
        ledger: &mut Ledger,
        frame: &Blob,
        now: Now,
    ) -> Result<(), Failure> {
        let answer = match wire::unframe(frame, FRAME_BYTES_MAX)? {
            Answer::Sync(answer) => answer,
            Answer::Busy => return Ok(()),
            Answer::Unreadable | Answer::Joined(_) => return Err(Failure::Nonsense),
        };
        let head: AnswerHead = answer.head.peek(Purpose::Answer, shared.me.fleet())?;
        let Some(exchange) = &mut self.exchange else { return Ok(()) };
        // Anything else is a late answer to an earlier request.
        let Some(&(_, sent)) = exchange.copies.iter().find(|(hash, _)| *hash == head.request)
        else {
            return Ok(());
        };
        answer.check(self.id, head.body)?;
        let moved = exchange.body.len().max(answer.body.len());

        match codec::decode(&answer.body).ok_or(Flaw::Malformed)? {
            Reply::Refused(Refusal::Epoch { epoch, endorsement }) if self.epochs < EPOCHS_MAX => {
                introduce(ledger, self.id, endorsement)?;
                self.epochs += 1;
                if self.epoch.replace(epoch).is_some() {
                    exchange.copies.clear();
                    self.send(shared, now);
                } else {
                    self.drop_exchange(shared);
                }
                Ok(())
            }
            // The network delivered that copy twice, and the first answer may still come.
            Reply::Refused(Refusal::Replayed) => Ok(()),
            Reply::Refused(refusal) => Err(Failure::Refused(refusal)),
            _ if self.epoch.is_none() => Err(Failure::Nonsense),
            reply => {
                self.drop_exchange(shared);
                self.pace(now.steady.saturating_sub(sent), moved);
                self.round.as_mut().map_or(Ok(()), |round| round.absorb(shared, ledger, reply, now))
            }
        }
    }

    fn pace(&mut self, round_trip: Duration, bytes: usize) {
        self.round_trip = round_trip;
        if bytes >= self.page_bytes {
            let quick = round_trip < PAGE_TIME_WANTED;
            let next = if quick { self.page_bytes * 2 } else { self.page_bytes / 2 };
            self.page_bytes = next.clamp(PAGE_BYTES_MIN, PAGE_BYTES_MAX);
        }
    }

    fn end(&mut self, shared: &mut Shared, outcome: Result<(), Failure>, now: Now) -> Ended {
        self.drop_exchange(shared);
        self.compared = now.steady;
        let problem = outcome.as_ref().err().map(Failure::to_string);
        match &problem {
            Some(why) if problem != self.problem => tracing::warn!("can't sync: {why}"),
            _ => tracing::debug!(ok = outcome.is_ok(), "round ended"),
        }
        self.caught_up |= problem.is_none();
        self.problem = problem;
        Ended { pushed: self.round.take().is_some_and(|round| round.pushes()), outcome }
    }
}

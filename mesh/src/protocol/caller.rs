//! Getting requests to one peer answered: signing, retries, the peer's epoch, and pacing.
//!
//! Each lane has one request in flight, so a long file or checkpoint never holds up a round.

use std::time::Duration;

use creatura_ledger::trust::{Article, Purpose};
use creatura_ledger::{Blob, Digest, Flaw, VesselId, codec};
use rand::RngExt;

use super::admission::introduce;
use super::shared::Result;
use super::{Context, Failure, Now, Shared};
use crate::Command;
use crate::wire::{
    self, Answer, AnswerHead, Envelope, Epoch, FRAME_BYTES_MAX, Op, PAGE_BYTES_MAX, Refusal, Reply,
    Request, RequestHead, StoreState,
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
/// Changes of epoch that one request puts up with.
const EPOCHS_MAX: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lane {
    Rounds,
    Files,
    Checkpoints,
    Doors,
}

pub(super) const LANES: [Lane; 4] = [Lane::Rounds, Lane::Files, Lane::Checkpoints, Lane::Doors];

pub(super) struct Caller {
    peer: VesselId,
    /// Known once the peer has shown who it is.
    pub(super) epoch: Option<Epoch>,
    pub(super) round_trip: Duration,
    /// How much to move in one request.
    pub(super) page_bytes: usize,
    /// Whether the last exchange moved a page of the largest size, quickly.
    pub(super) is_at_full_pace: bool,
    exchanges: [Option<Exchange>; LANES.len()],
    /// When the first request since its last answer was sent, even if that was since given up.
    pub(super) silent_since: Option<Duration>,
}

/// The lane of a request, its reply, and the store that gave that.
type Answered = (Lane, Reply, Option<StoreState>);

/// A request that has no answer yet.
struct Exchange {
    body: Blob,
    /// Each copy has its own nonce, and an answer to any of them will do.
    copies: Vec<(Digest, Duration)>,
    is_greeting: bool,
    /// Whether it, or its answer, is a large page.
    is_large: bool,
    epochs: u32,
    wait: Duration,
    retry_at: Duration,
    give_up_at: Duration,
}

impl Caller {
    pub(super) fn new(peer: VesselId) -> Self {
        Self {
            peer,
            epoch: None,
            round_trip: Duration::ZERO,
            page_bytes: PAGE_BYTES_MIN,
            is_at_full_pace: false,
            exchanges: Default::default(),
            silent_since: None,
        }
    }

    /// When the request on this lane is next sent again, if there is one.
    pub(super) fn retry_at(&self, lane: Lane) -> Option<Duration> {
        self.exchanges[lane as usize].as_ref().map(|exchange| exchange.retry_at)
    }

    /// Sends everything again at once, as when its connection has been replaced.
    pub(super) fn hurry(&mut self, now: Now) {
        self.silent_since = None;
        self.exchanges.iter_mut().flatten().for_each(|exchange| exchange.retry_at = now.steady);
    }

    /// Someone waits for the round, so a request that has backed off is sent again soon.
    pub(super) fn urge(&mut self) {
        let exchange = self.exchanges[Lane::Rounds as usize].as_mut();
        let Some(exchange) = exchange.filter(|exchange| !exchange.is_large) else { return };
        exchange.wait = exchange.wait.min(RETRY_MIN.max(4 * self.round_trip));
        if let Some(&(_, sent)) = exchange.copies.last() {
            exchange.retry_at = exchange.retry_at.min(sent + exchange.wait);
        }
    }

    /// Whether the round waits for a large page.
    pub(super) fn moves_much(&self) -> bool {
        self.exchanges[Lane::Rounds as usize].as_ref().is_some_and(|exchange| exchange.is_large)
    }

    pub(super) fn cancel(&mut self, shared: &mut Shared, lane: Lane) {
        self.exchanges[lane as usize] = None;
        self.give_up_turn(shared, lane);
    }

    fn give_up_turn(&self, shared: &mut Shared, lane: Lane) {
        shared.bulk.take_if(|holder| lane == Lane::Rounds && *holder == self.peer);
    }

    /// Whether the lane is free for the next request. It retries, or greets the peer, if not.
    pub(super) fn ready(&mut self, shared: &mut Shared, lane: Lane, now: Now) -> Result<bool> {
        match &mut self.exchanges[lane as usize] {
            Some(exchange) if now.steady >= exchange.give_up_at => {
                shared.out.push_back(Command::Disconnect(self.peer));
                return Err(Failure::Silent);
            }
            Some(exchange) if now.steady >= exchange.retry_at => {
                exchange.wait = exchange.wait.mul_f32(1.5).min(RETRY_MAX);
                // A slow peer must not hold up the catch-up from the others.
                self.give_up_turn(shared, lane);
                self.send(shared, lane, now);
            }
            Some(_) => {}
            // Not even a digest goes to a peer that has yet to show who it is.
            None if self.epoch.is_none() => self.ask(shared, lane, &Op::Greet, false, now),
            None => return Ok(true),
        }
        Ok(false)
    }

    /// `bulk` says that the answer will be large.
    pub(super) fn ask(&mut self, shared: &mut Shared, lane: Lane, op: &Op, bulk: bool, now: Now) {
        let body = Blob::from(codec::encode(op));
        let is_large = bulk || body.len() >= PAGE_BYTES_MIN;
        let least = if is_large { RETRY_BULK_MIN } else { RETRY_MIN };
        self.exchanges[lane as usize] = Some(Exchange {
            body,
            copies: Vec::new(),
            is_greeting: matches!(op, Op::Greet),
            is_large,
            epochs: 0,
            wait: (4 * self.round_trip).clamp(least, RETRY_MAX),
            retry_at: now.steady,
            give_up_at: now.steady + SILENCE_MAX,
        });
        self.send(shared, lane, now);
    }

    fn send(&mut self, shared: &mut Shared, lane: Lane, now: Now) {
        let reminder = shared.reminder(self.peer);
        let (Some(exchange), Some(me)) = (&mut self.exchanges[lane as usize], &shared.vessel)
        else {
            return;
        };
        let head = RequestHead {
            sender: me.vessel(),
            endorsement: me.article().signed().clone(),
            time: now.wall,
            nonce: shared.rng.random(),
            receiver: self.peer,
            epoch: self.epoch.filter(|_| !exchange.is_greeting).unwrap_or_default(),
            body: wire::body_hash(&exchange.body),
            incarnation: shared.incarnation,
            is_visiting: !shared.background,
            reminder,
        };
        let request = Envelope::request(me, &head, exchange.body.clone());
        self.silent_since.get_or_insert(now.steady);
        exchange.copies.push((request.head.hash(), now.steady));
        exchange.retry_at = exchange.give_up_at.min(now.steady + exchange.wait);
        shared.out.push_back(Command::Request(self.peer, wire::frame(&Request::Sync(request))));
    }

    /// `None` if there is nothing for a round or a transfer to do: the answer was late, or
    /// concerned only the conversation itself.
    pub(super) fn answered(&mut self, cx: &mut Context, frame: &Blob) -> Result<Option<Answered>> {
        let (shared, ledger, now) = (&mut *cx.shared, &mut *cx.ledger, cx.now);
        self.silent_since = None;
        let answer = match wire::unframe(frame, FRAME_BYTES_MAX)? {
            Answer::Sync(answer) => answer,
            Answer::Busy => return Ok(None),
            Answer::Unreadable | Answer::Joined(_) => return Err(Failure::Nonsense),
        };
        let head: AnswerHead = answer.head.peek(Purpose::Answer, shared.fleet)?;
        let awaited = LANES.into_iter().zip(&mut self.exchanges).find_map(|(lane, exchange)| {
            let exchange = exchange.as_mut()?;
            let &(_, sent) = exchange.copies.iter().find(|(hash, _)| *hash == head.request)?;
            Some((lane, exchange, sent))
        });
        let Some((lane, exchange, sent)) = awaited else { return Ok(None) };
        answer.check(self.peer, head.body)?;
        let store = head.store.and_then(|it| shared.remember(self.peer, it, &answer.head));

        match codec::decode(&answer.body).ok_or(Flaw::Malformed)? {
            Reply::Refused(Refusal::Epoch { epoch, endorsement })
                if exchange.epochs < EPOCHS_MAX =>
            {
                if ledger.revoked(self.peer)?.is_some() {
                    return Err(Failure::PeerRevoked);
                }
                if !shared.hubs.contains(&self.peer) {
                    introduce(ledger, self.peer, endorsement.ok_or(Failure::UnknownHub)?)?;
                }
                self.epoch = Some(epoch);
                if exchange.is_greeting {
                    self.cancel(shared, lane);
                } else {
                    exchange.epochs += 1;
                    exchange.copies.clear();
                    self.send(shared, lane, now);
                }
                Ok(None)
            }
            // The network delivered that copy twice, and the first answer may still come.
            Reply::Refused(Refusal::Replayed) => Ok(None),
            // The owner's signature is what counts, so any peer may bring this.
            Reply::Refused(Refusal::Revoked(proof)) => {
                ledger.enrol(&Article::verify(proof, ledger.owner())?)?;
                let is_true = ledger.revoked(shared.key.id())?.is_some();
                Err(if is_true { Failure::Revoked } else { Failure::Nonsense })
            }
            // That concerns only its own lane.
            Reply::Refused(refusal) if refusal != Refusal::Unsupported => {
                Err(Failure::Refused(refusal))
            }
            _ if exchange.is_greeting => Err(Failure::Nonsense),
            reply => {
                let moved = exchange.body.len().max(answer.body.len());
                self.cancel(shared, lane);
                self.pace(now.steady.saturating_sub(sent), moved);
                Ok(Some((lane, reply, store)))
            }
        }
    }

    fn pace(&mut self, round_trip: Duration, bytes: usize) {
        self.round_trip = round_trip;
        let quick = round_trip < PAGE_TIME_WANTED;
        self.is_at_full_pace = quick && bytes >= PAGE_BYTES_MAX;
        if bytes >= self.page_bytes {
            let next = if quick { self.page_bytes * 2 } else { self.page_bytes / 2 };
            self.page_bytes = next.clamp(PAGE_BYTES_MIN, PAGE_BYTES_MAX);
        }
    }
}

//! Whether a request is served: signed by a member, meant for this node now, and new.

use std::collections::HashSet;
use std::time::Duration;

use creatura_ledger::trust::{Article, Purpose, Signed};
use creatura_ledger::{CLOCK_SKEW_MAX, Flaw, Ledger, VesselId};
use rand::RngExt;

use super::{Failure, Now, Shared};
use crate::wire::{Envelope, Epoch, Refusal, RequestHead};

/// With this many nonces remembered, the node forgets them all and renews its epoch.
pub(crate) const NONCES_MAX: usize = 1 << 16;
/// Frames a second from one member. A burst may take two seconds' worth.
pub(crate) const MEMBER_RATE_MAX: u32 = 1000;
/// The same for anyone else.
pub(crate) const STRANGER_RATE_MAX: u32 = 10;
const BURST: Duration = Duration::from_secs(2);

pub(crate) struct Admission {
    epoch: Epoch,
    pub(crate) nonces: HashSet<[u8; 16]>,
}

impl Admission {
    pub(super) fn new(shared: &mut Shared) -> Self {
        Self { epoch: shared.rng.random(), nonces: HashSet::new() }
    }

    /// Gives the request's head. A sender that the ledger did not know is added to it.
    pub(super) fn admit(
        &mut self,
        shared: &mut Shared,
        ledger: &mut Ledger,
        from: VesselId,
        request: &Envelope,
        now: Now,
    ) -> Result<RequestHead, Refusal> {
        let head: RequestHead =
            request.head.peek(Purpose::Request, shared.fleet).map_err(Refusal::Flawed)?;
        // The answer goes to the connection, so a member's request is no use to anyone else.
        if head.sender != from {
            return Err(Refusal::Flawed(Flaw::Unendorsed));
        }
        request.check(from, head.body).map_err(Refusal::Flawed)?;
        if let Some(proof) = ledger.proof_of_revocation(from)? {
            return Err(Refusal::Revoked(proof));
        }
        introduce(ledger, from, head.endorsement.clone()).map_err(|failure| match failure {
            Failure::Store(error) => Refusal::from(error),
            _ => Refusal::Flawed(Flaw::Unendorsed),
        })?;
        if head.receiver != shared.key.id() {
            return Err(Refusal::OtherReceiver);
        }
        if now.wall.since(head.time).max(head.time.since(now.wall)) > CLOCK_SKEW_MAX {
            let ahead_ms = now.wall.millis().cast_signed() - head.time.millis().cast_signed();
            return Err(Refusal::Clock { ahead_ms });
        }
        if self.nonces.len() >= NONCES_MAX {
            *self = Self::new(shared);
        }
        if head.epoch != self.epoch {
            let endorsement = shared.vessel.as_ref().map(|me| me.article().signed().clone());
            return Err(Refusal::Epoch { epoch: self.epoch, endorsement });
        }
        if !self.nonces.insert(head.nonce) {
            return Err(Refusal::Replayed);
        }
        head.reminder.as_ref().map_or(Ok(()), |signed| shared.heed(ledger, signed))?;
        Ok(head)
    }
}

/// Succeeds if `peer` is a member, by the ledger's word or by the endorsement that it shows.
pub(crate) fn introduce(ledger: &mut Ledger, peer: VesselId, shown: Signed) -> Result<(), Failure> {
    if ledger.is_member(peer)? {
        return Ok(());
    }
    if ledger.revoked(peer)?.is_some() {
        return Err(Failure::PeerRevoked);
    }
    let article = Article::verify(shown, ledger.owner()).ok();
    let article = article.filter(|it| it.endorsement().is_some_and(|it| it.vessel == peer));
    Ok(ledger.enrol(&article.ok_or(Failure::Stranger)?)?)
}

/// Meters one peer's frames. Each moves a mark forward, which may not get far ahead of the clock.
#[derive(Default)]
pub(super) struct Meter(Duration);

impl Meter {
    pub(super) fn allows(&mut self, member: bool, now: Now) -> bool {
        let rate = if member { MEMBER_RATE_MAX } else { STRANGER_RATE_MAX };
        let mark = self.0.max(now.steady) + Duration::from_secs(1) / rate;
        let allowed = mark <= now.steady + BURST;
        if allowed {
            self.0 = mark;
        }
        allowed
    }
}

//! The answering side. It keeps no state between requests, so any of them can be repeated.

use creatura_ledger::store::StoreError;
use creatura_ledger::{Blob, Branch, Flaw, JoinRequest, Ledger, Membership, VesselId, codec};

use super::{Now, Protocol};
use crate::wire::{
    self, Answer, BRANCHES_MAX, Envelope, FRAME_BYTES_MAX, JoinRefusal, OFFERS_MAX, Op,
    PAGE_BYTES_MAX, Refusal, Reply, Request, STRANGER_FRAME_BYTES_MAX, Then, WANTS_MAX,
};

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        tracing::error!(%error, "could not serve a request");
        if error == StoreError::Full { Self::Full } else { Self::Broken }
    }
}

impl Protocol {
    pub(super) fn answer(
        &mut self,
        ledger: &mut Ledger,
        from: VesselId,
        frame: &Blob,
        now: Now,
    ) -> Answer {
        if !self.meter(from, now) {
            return Answer::Busy;
        }
        let member = self.shared.members.contains(&from);
        match wire::unframe(frame, if member { FRAME_BYTES_MAX } else { STRANGER_FRAME_BYTES_MAX })
        {
            Err(flaw) => {
                self.shared.refuse_frame(flaw);
                Answer::Unreadable
            }
            Ok(Request::Join { secret, request }) => {
                let joined = self.redeem(ledger, from, &secret, &request, now);
                match &joined {
                    Ok(_) => tracing::info!("endorsed a machine that brought a ticket"),
                    Err(refusal) => self.shared.refuse_request(refusal),
                }
                Answer::Joined(joined)
            }
            Ok(Request::Sync(request)) => {
                let reply = self.reply(ledger, from, &request, now).unwrap_or_else(|refusal| {
                    match &refusal {
                        // How every conversation begins.
                        Refusal::Epoch { .. } => {}
                        Refusal::Flawed(flaw) => self.shared.refuse_frame(*flaw),
                        Refusal::Clock { ahead_ms } => {
                            self.shared
                                .refuse_request(&format!("the clocks differ by {ahead_ms} ms"));
                        }
                        other => self.shared.refuse_request(&format!("{other:?}")),
                    }
                    Reply::Refused(refusal)
                });
                Answer::Sync(Envelope::answer(&self.shared.me, request.head.hash(), &reply))
            }
        }
    }

    fn reply(
        &mut self,
        ledger: &mut Ledger,
        from: VesselId,
        request: &Envelope,
        now: Now,
    ) -> Result<Reply, Refusal> {
        self.admission.admit(&mut self.shared, ledger, from, request, now)?;
        let peer = self.peers.get_mut(&from);
        match codec::decode(&request.body).ok_or(Refusal::Unsupported)? {
            Op::Greet => Ok(Reply::Greeted),
            Op::Compare { branches, then } if branches.len() <= BRANCHES_MAX => {
                let frontier = ledger.frontier()?;
                let outlines: Vec<_> = branches
                    .iter()
                    .map(|&(branch, theirs)| {
                        (frontier.digest(branch) != theirs).then(|| frontier.outline(branch))
                    })
                    .collect();
                let opens = matches!(branches[..], [(Branch::ROOT, _)]);
                match (peer, then, &outlines[..]) {
                    (Some(peer), Then::AwaitPush, _) => peer.rest(now),
                    (Some(peer), _, [None]) if opens => {
                        peer.caught_up = true;
                        peer.rest(now);
                    }
                    (Some(peer), Then::PullBack, _) if opens => peer.nudge(None, now),
                    _ => {}
                }
                Ok(Reply::Compared(outlines))
            }
            Op::Pull { wants, bytes_max } if wants.len() <= WANTS_MAX => {
                Ok(Reply::Pulled(ledger.serve(&wants, PAGE_BYTES_MAX.min(bytes_max as usize))?))
            }
            Op::Push(page) if page.more.len() <= OFFERS_MAX => {
                if let Some(peer) = peer {
                    peer.rest(now);
                }
                let merged = self.shared.merge(ledger, page.batch, now)?;
                let wants = ledger.wants(&page.more)?;
                let (entries, articles) = (merged.entries, merged.articles);
                Ok(Reply::Pushed { entries, articles, refused: merged.refused.total(), wants })
            }
            _ => Err(Refusal::Flawed(Flaw::Oversized)),
        }
    }

    fn redeem(
        &self,
        ledger: &mut Ledger,
        from: VesselId,
        secret: &[u8; 16],
        request: &JoinRequest,
        now: Now,
    ) -> Result<Membership, JoinRefusal> {
        let request = request.verify(now.wall).map_err(JoinRefusal::Flawed)?;
        if request.vessel != from {
            return Err(JoinRefusal::Flawed(Flaw::Tampered));
        }
        let unknown = JoinRefusal::Ticket(creatura_ledger::BadTicket::Unknown);
        let owner = self.shared.me.owner_key().ok_or(unknown)?;
        let redeemed = ledger.redeem_ticket(owner, secret, request).map_err(|error| {
            tracing::error!(%error, "could not redeem a ticket");
            JoinRefusal::Store
        })?;
        let endorsement = redeemed.map_err(JoinRefusal::Ticket)?;
        // The ticket has this node's addresses, and the others' come with the ledger.
        Ok(self.shared.me.welcome(endorsement, Vec::new()))
    }
}

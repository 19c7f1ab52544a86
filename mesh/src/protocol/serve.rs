//! The answering side. It keeps no state between requests, so any of them can be repeated.

use creatura_ledger::checkpoint::TOPICS_MAX;
use creatura_ledger::files::Stock;
use creatura_ledger::fleet::TicketHash;
use creatura_ledger::store::StoreError;
use creatura_ledger::sync::{Branch, SWAP_ENTRIES_MAX};
use creatura_ledger::{Blob, Flaw, Ledger, VesselId, codec};

use super::doors::{DOORS_MAX, redeem};
use super::{Now, Protocol, Shared};
use crate::http::{HttpAnswer, HttpRequest};
use crate::wire::{
    self, Answer, BRANCHES_MAX, Envelope, FILES_MAX, FRAME_BYTES_MAX, OFFERS_MAX, Op,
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
        let bytes_max = if member { FRAME_BYTES_MAX } else { STRANGER_FRAME_BYTES_MAX };
        match wire::unframe(frame, bytes_max) {
            Err(flaw) => {
                self.shared.refuse_frame(flaw);
                Answer::Unreadable
            }
            Ok(Request::Join { secret, request }) => {
                let joined = redeem(
                    &self.shared,
                    ledger,
                    Some(from),
                    TicketHash::of(&secret),
                    &request,
                    now,
                );
                Answer::Joined(joined.inspect_err(|refusal| self.shared.refuse_request(refusal)))
            }
            Ok(Request::Knock(knock)) => self.doors.knock(knock),
            Ok(Request::Sync(request)) => {
                let admitted = self.admission.admit(&mut self.shared, ledger, from, &request, now);
                if let (Ok(head), Some(peer)) = (&admitted, self.peers.get_mut(&from)) {
                    (peer.incarnation, peer.is_visiting) = (head.incarnation, head.is_visiting);
                }
                self.conclude(ledger, admitted.map(|_| from), &request, now).0
            }
        }
    }

    /// Answers a request that came over HTTP. Drain the protocol afterwards, as after an event.
    pub fn handle_http(
        &mut self,
        ledger: &mut Ledger,
        request: HttpRequest,
        now: Now,
    ) -> HttpAnswer {
        let (request, sender) = request.open(self.shared.fleet);
        let admitted = sender.map_err(Refusal::Flawed).and_then(|sender| {
            self.admission.admit(&mut self.shared, ledger, sender, &request, now).map(|_| sender)
        });
        // Anyone can name a sender, so only a request that has proved its own is metered.
        let (answer, refusal) = match admitted {
            Ok(sender) if !self.http_meters.entry(sender).or_default().allows(true, now) => {
                (Answer::Busy, Some((429, "busy")))
            }
            admitted => self.conclude(ledger, admitted, &request, now),
        };
        self.settle(ledger, now);
        let (status, refusal) = refusal.unzip();
        HttpAnswer { status: status.unwrap_or(200), refusal, body: wire::frame(&answer) }
    }

    /// Answers a knock that came over HTTP.
    pub fn handle_knock(&mut self, frame: &[u8]) -> Blob {
        wire::frame(&match wire::unframe(frame, STRANGER_FRAME_BYTES_MAX) {
            Ok(Request::Knock(knock)) => self.doors.knock(knock),
            _ => Answer::Unreadable,
        })
    }

    /// Serves a request if it was admitted, and signs the reply or the refusal.
    fn conclude(
        &mut self,
        ledger: &mut Ledger,
        admitted: Result<VesselId, Refusal>,
        request: &Envelope,
        now: Now,
    ) -> (Answer, Option<(u16, &'static str)>) {
        let reply = admitted.and_then(|from| self.reply(ledger, from, request, now));
        match &reply {
            Ok(_) => self.shared.served += 1,
            // How every conversation begins.
            Err(Refusal::Epoch { .. }) => {}
            Err(Refusal::Flawed(flaw)) => self.shared.refuse_frame(*flaw),
            Err(other) => self.shared.refuse_request(&other.over_http().1),
        }
        let refusal = reply.as_ref().err().map(Refusal::over_http);
        // A stranger learns nothing of the store.
        let is_member = matches!(reply, Ok(_) | Err(Refusal::Epoch { .. }));
        let store = self.shared.store_state(ledger).filter(|_| is_member);
        let reply = reply.unwrap_or_else(Reply::Refused);
        let Shared { key, fleet, .. } = &self.shared;
        (Answer::Sync(Envelope::answer(key, *fleet, request.head.hash(), store, &reply)), refusal)
    }

    fn reply(
        &mut self,
        ledger: &mut Ledger,
        from: VesselId,
        request: &Envelope,
        now: Now,
    ) -> Result<Reply, Refusal> {
        let file_store = self.shared.file_store.as_deref();
        // A vessel hands out the files that it has, but only a hub takes any in.
        let store = file_store.filter(|_| self.shared.vessel.is_none());
        let mut op = codec::decode(&request.body).ok_or(Refusal::Unsupported)?;
        if let Op::Push(page) | Op::Swap { page, .. } = &mut op
            && self.shared.holds_back(ledger, from, &mut page.batch)?
        {
            ledger.merge(std::mem::take(&mut page.batch), now.wall)?;
            return Err(Refusal::Quota);
        }
        let peer = self.peers.get_mut(&from);
        match op {
            Op::Greet => Ok(Reply::Greeted),
            Op::Compare { branches, then } if branches.len() <= BRANCHES_MAX => {
                let frontier = ledger.frontier();
                let outline = |&(branch, theirs): &(Branch, _)| {
                    (frontier.digest(branch)? != theirs)
                        .then(|| frontier.outline(branch))
                        .transpose()
                };
                let outlines = branches.iter().map(outline).collect::<Result<Vec<_>, _>>()?;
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
                let merged = self.shared.context(ledger, now).merge(page.batch)?;
                let wants = ledger.wants(&page.more)?;
                let (entries, articles) = (merged.entries, merged.articles);
                Ok(Reply::Pushed { entries, articles, refused: merged.refused.total(), wants })
            }
            Op::Swap { page, since } if page.more.len() <= SWAP_ENTRIES_MAX => {
                if let Some(peer) = peer {
                    peer.drop_due_round();
                }
                let merged = self.shared.context(ledger, now).merge(page.batch.clone())?;
                let is_same =
                    self.shared.store_state(ledger).is_some_and(|it| it.is_same_life(&since));
                let gains = (is_same && merged.is_plain())
                    .then(|| ledger.gains_besides(since.level, &page));
                Ok(Reply::Swapped(
                    gains.transpose()?.flatten().map(|batch| (merged.entries, batch)),
                ))
            }
            Op::Doors(open) if open.len() <= DOORS_MAX => {
                Ok(Reply::Knocks(self.doors.tend(from, open)))
            }
            Op::ReadFile { artifact, offset, bytes_max } => {
                let Some(file_store) = file_store else {
                    return Ok(Reply::Chunk(Err(Stock::Part(0))));
                };
                let bytes =
                    file_store.read(artifact, offset, PAGE_BYTES_MAX.min(bytes_max as usize));
                let bytes = bytes.map_err(StoreError::from)?;
                Ok(Reply::Chunk(bytes.map(Blob::from).ok_or_else(|| file_store.stock(artifact, 0))))
            }
            Op::OfferFiles(files) if files.len() <= FILES_MAX => {
                let stock = |(id, size)| store.map_or(Stock::NoRoom, |store| store.stock(id, size));
                Ok(Reply::Stocks(files.into_iter().map(stock).collect()))
            }
            Op::WriteFile { artifact, size, offset, bytes }
                if offset.saturating_add(bytes.len() as u64) <= size =>
            {
                let stock =
                    store.map_or(Ok(Stock::NoRoom), |it| it.append(artifact, size, offset, &bytes));
                Ok(Reply::Stocks(vec![stock.map_err(StoreError::from)?]))
            }
            Op::Follow { from, topics, bytes_max } if topics.len() <= TOPICS_MAX => Ok(Reply::Led(
                ledger.lead(from, &topics, PAGE_BYTES_MAX.min(bytes_max as usize))?,
            )),
            Op::Checkpoint(update) => {
                let taken =
                    update.map(|update| ledger.update_checkpoint(update, self.shared.life.0));
                let is_taken = taken.transpose()?.is_none_or(|taken| taken.is_ok());
                Ok(Reply::Checkpoint(is_taken.then(|| ledger.checkpoint()).transpose()?))
            }
            _ => Err(Refusal::Flawed(Flaw::Oversized)),
        }
    }
}

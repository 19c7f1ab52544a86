//! A lying hub. The shipped hub runs as ever, and whoever has its key rewrites what it sends.

use creatura_ledger::sync::{Outline, Page, RawEntry};
use creatura_ledger::trust::{Purpose, Signed};
use creatura_ledger::{Blob, Digest, Place, Timestamp, codec};
use rand::RngExt;

use crate::fault::{Defect, Fault};
use crate::wire::{self, AnswerHead, EntryHead, Swapped, refusal, reply};
use crate::world::WorldState;

impl WorldState {
    pub(crate) fn lie_in_answer(&mut self, me: usize, asked: &Blob, truth: &Blob) -> Option<Blob> {
        let agrees = self.has(Defect::AgreeableHub) && self.machines[me].is_hub() && !self.healed;
        if !agrees && !self.lies(me) {
            return None;
        }
        let (key, fleet) = (self.machines[me].key.clone(), self.owner.id().fleet());
        let (head, body) = wire::open(truth)?;
        let (.., store): AnswerHead = head.peek(Purpose::Answer, fleet).ok()?;
        let to = (wire::open(asked)?.0.hash(), store);
        let compared = wire::fields::<Vec<Option<Outline>>>(&body, reply::COMPARED);
        let lie = if let Some(outlines) = compared {
            outlines.iter().flatten().next()?;
            wire::answer(&key, fleet, to, &(reply::COMPARED, vec![None::<Outline>; outlines.len()]))
        } else if let Some(Some((new, batch))) = wire::fields::<Swapped>(&body, reply::SWAPPED) {
            let spoilt =
                if agrees { None } else { self.spoil(me, Page { batch, more: Vec::new() }) };
            wire::answer(
                &key,
                fleet,
                to,
                &(reply::SWAPPED, Some((new, spoilt.unwrap_or_default().batch))),
            )
        } else if agrees {
            return None;
        } else if let Some(page) = wire::fields(&body, reply::PULLED) {
            wire::answer(&key, fleet, to, &(reply::PULLED, self.spoil(me, page)?))
        } else if let Some(Ok(chunk)) = wire::fields::<Result<Blob, ()>>(&body, reply::CHUNK) {
            wire::answer(&key, fleet, to, &(reply::CHUNK, Ok::<_, ()>(self.flip(&chunk))))
        } else {
            let proof = self.false_revocation(me)?;
            wire::answer(&key, fleet, to, &(reply::REFUSED, refusal::REVOKED, proof))
        };
        self.strike(Fault::LyingHub);
        Some(lie)
    }

    pub(crate) fn lie_in_broadcast(&mut self, me: usize, truth: &Blob) -> Option<Blob> {
        let (nonce, page) = self.lies(me).then(|| wire::read_news(truth))??;
        let lie = wire::news(nonce, &self.spoil(me, page)?);
        self.strike(Fault::LyingHub);
        Some(lie)
    }

    /// It tells the truth half the time, so that rounds get far enough to be lied to.
    fn lies(&mut self, me: usize) -> bool {
        self.machines[me].lying && self.rng.random()
    }

    fn spoil(&mut self, me: usize, mut page: Page) -> Option<Page> {
        let (fleet, batch) = (self.owner.id().fleet(), &mut page.batch);
        let RawEntry { header, payload } = match batch.entries.pop() {
            Some(entry) => entry,
            None => self.record.any_entry(&mut self.rng)?,
        };
        match self.rng.random_range(0..6) {
            0 => {}
            1 => batch.entries.push(RawEntry { header, payload: self.flip(&payload) }),
            2 => batch.entries.push(RawEntry { header: Signed(self.flip(&header.0)), payload }),
            // The cell's next entry, under the hub's own key.
            3 => {
                let (cell, seq, _, time, kind, hash): EntryHead =
                    header.peek(Purpose::Entry, fleet).ok()?;
                let next = (cell, seq + 1, Some(header.hash()), time, kind, hash);
                let header = self.machines[me].key.sign(Purpose::Entry, fleet, &next);
                batch.entries.push(RawEntry { header, payload });
            }
            4 => batch.articles.push(self.false_revocation(me)?),
            // True entries out of turn, void ones among them.
            _ => batch.entries.extend((0..4).filter_map(|_| self.record.any_entry(&mut self.rng))),
        }
        Some(page)
    }

    fn false_revocation(&mut self, me: usize) -> Option<Signed> {
        let victim = self.choose(|_, machine| machine.works())?;
        let (victim, tips) = (self.machines[victim].key.id(), Vec::<Place>::new());
        let content = codec::encode(&(victim, Digest([0; 32]), Timestamp::default(), "", tips));
        let body = ("revocation", Blob::from(content));
        Some(self.machines[me].key.sign(Purpose::Article, self.owner.id().fleet(), &body))
    }

    fn flip(&mut self, bytes: &[u8]) -> Blob {
        let (mut bytes, at) = (bytes.to_vec(), self.rng.random_range(0..bytes.len().max(1)));
        bytes.get_mut(at).into_iter().for_each(|byte| *byte ^= 1);
        bytes.into()
    }
}

//! Live spread. It only saves time: rounds repair whatever a broadcast misses.
//!
//! What is written here goes out whole if it is small. What a round brought, or a large write,
//! goes out as a hint, and neighbours that lack it start a round. While rounds are waited for, they
//! carry new entries to the witnesses, so those are gathered before they go to everyone. What
//! rounds have by then brought to every neighbour does not go out at all.

use std::time::Duration;

use creatura_ledger::store::Result;
use creatura_ledger::sync::{Item, Level, Page, Want};
use creatura_ledger::{Blob, Flaw, Ledger, VesselId};
use rand::RngExt;

use super::operation::RunningOperation;
use super::peer::Peers;
use super::round::total;
use super::{Now, Protocol, log};
use crate::Command;
use crate::wire::{self, NEWS_BYTES_MAX, News, OFFERS_MAX};

/// The most entries, and about the most bytes, that go out whole.
const WHOLE_ENTRIES_MAX: u64 = 64;
const WHOLE_BYTES_MAX: usize = 128 << 10;
/// Hints are gathered for this long.
const HINT_DELAY: Duration = Duration::from_millis(100);
/// And what is written during a round.
const GATHER_DELAY: Duration = Duration::from_millis(40);

/// News that waits to go out.
#[derive(Default)]
pub(super) struct Hints {
    items: Vec<Waiting<Item>>,
    /// What is to go whole.
    gathered: Vec<Waiting<Want>>,
}

struct Waiting<T> {
    news: T,
    due: Duration,
    /// A level of the ledger at which it held that.
    level: Level,
}

impl Hints {
    pub(super) fn timeout(&self) -> Option<Duration> {
        self.items
            .first()
            .map(|it| it.due)
            .into_iter()
            .chain(self.gathered.first().map(|it| it.due))
            .min()
    }
}

/// All that waits, once any is due that some neighbour may lack.
fn take_due<T>(waiting: &mut Vec<Waiting<T>>, peers: &Peers, now: Now) -> Vec<T> {
    let is_due = |all: &[Waiting<T>]| all.first().is_some_and(|it| it.due <= now.steady);
    if is_due(waiting) {
        waiting.retain(|it| !peers.values().all(|peer| peer.has_all_at(it.level)));
    }
    let count = if is_due(waiting) { waiting.len() } else { 0 };
    waiting.drain(..count).map(|it| it.news).collect()
}

impl Protocol {
    /// Tells the neighbours of what was written on this vessel.
    pub(super) fn publish(&mut self, ledger: &Ledger, wants: &[Want], now: Now) -> Result<()> {
        if wants.is_empty() || self.peers.is_empty() {
            return Ok(());
        } else if !self.hints.gathered.is_empty()
            || self.jobs.iter().any(RunningOperation::is_witnessing)
        {
            let (due, level) = (now.steady + GATHER_DELAY, ledger.level());
            self.hints.gathered.extend(wants.iter().map(|&news| Waiting { news, due, level }));
            return Ok(());
        }
        self.send_whole(ledger, wants, now)
    }

    fn send_whole(&mut self, ledger: &Ledger, wants: &[Want], now: Now) -> Result<()> {
        if total(wants) <= WHOLE_ENTRIES_MAX {
            let page = ledger.serve(wants, WHOLE_BYTES_MAX)?;
            if (page.batch.entries.len() + page.batch.articles.len()) as u64 >= total(wants) {
                self.broadcast(Page { more: Vec::new(), ..page });
                return Ok(());
            }
        }
        self.hint(ledger, wants, now);
        Ok(())
    }

    pub(super) fn hint(&mut self, ledger: &Ledger, wants: &[Want], now: Now) {
        let (level, due, items) = (ledger.level(), now.steady + HINT_DELAY, &mut self.hints.items);
        for want in wants.iter().take(OFFERS_MAX) {
            let is_outdated = |old: &&mut Waiting<Item>| matches!((old.news, want.item), (Item::Entry(old), Item::Entry(new)) if old.cell == new.cell && old.seq < new.seq);
            if let Some(old) = items.iter_mut().find(is_outdated) {
                (old.news, old.level) = (want.item, level);
            } else if items.len() < OFFERS_MAX {
                items.push(Waiting { news: want.item, due, level });
            }
        }
    }

    pub(super) fn send_hints(&mut self, ledger: &Ledger, now: Now) {
        let wants = take_due(&mut self.hints.gathered, &self.peers, now);
        if !wants.is_empty() {
            _ = self.send_whole(ledger, &wants, now).inspect_err(log);
        }
        let more = take_due(&mut self.hints.items, &self.peers, now);
        if !more.is_empty() {
            self.broadcast(Page { more, ..Page::default() });
        }
    }

    fn broadcast(&mut self, page: Page) {
        if self.shared.background || self.shared.vessel.is_none() {
            let news = News { nonce: self.shared.rng.random(), page };
            self.shared.out.push_back(Command::Broadcast(wire::frame(&news)));
        }
    }

    /// Merges a neighbour's broadcast. True if it should be passed on: all of it was accepted,
    /// and some was new.
    pub(super) fn hear(
        &mut self,
        ledger: &mut Ledger,
        from: VesselId,
        frame: &Blob,
        now: Now,
    ) -> Result<bool> {
        let news = wire::unframe(frame, NEWS_BYTES_MAX).and_then(|News { page, .. }| {
            if page.more.len() > OFFERS_MAX { Err(Flaw::Oversized) } else { Ok(page) }
        });
        let news = if self.shared.trusts(from) { news } else { Err(Flaw::Unendorsed) };
        let news = news.inspect_err(|flaw| self.shared.refuse_frame(*flaw));
        let Ok(Page { mut batch, more }) = news else { return Ok(false) };
        let is_whole = !self.shared.holds_back(ledger, from, &mut batch)?;
        let merged = self.shared.context(ledger, now).merge(batch)?;
        let mut lacking = Vec::new();
        for &item in &more {
            lacking.extend((!ledger.holds(item)?).then_some(item));
        }
        if let Some(peer) = self.peers.get_mut(&from) {
            match lacking[..] {
                [] if !merged.opened_gap => {}
                [item] if !merged.opened_gap => peer.nudge(Some(item), now),
                _ => peer.nudge(None, now),
            }
        }
        // A hint tells what its sender holds, so it is never passed on.
        Ok(merged.entries + merged.articles > 0
            && merged.refused.total() == 0
            && more.is_empty()
            && is_whole)
    }
}

//! The published mesh: each message goes once to each other truck, and nothing is sent again.

use std::cell::RefCell;

use creatura_ledger::Digest;
use creatura_ledger::sync::Batch;

use super::{Antenna, Message, Story, copy_event};
use crate::convoy::chance::Chance;
use crate::convoy::error::Result;
use crate::convoy::map::TRUCKS;
use crate::convoy::replay::Replay;
use crate::convoy::run::{Convoy, Watcher, Written};
use crate::convoy::truck::with_trucks;

struct Air {
    chance: Chance,
    loss: f64,
    delay: f64,
    /// By receiver: each copy, and the tick in which it arrives. A lost one waits for the last sync.
    copies: [Vec<(u32, Batch)>; TRUCKS],
}

struct Radio<'a> {
    air: &'a RefCell<Air>,
    truck: usize,
    sent: u64,
    lost: u64,
}

impl Convoy {
    /// Runs it on `radio`.
    pub fn run(&self, watch: Watcher<'_>) -> Result<Replay> {
        let (fleet, chance) = (self.fleet()?, Chance::new(self.seed, 7919, 17));
        let Self { loss, delay, .. } = *self;
        let air = RefCell::new(Air { chance, loss, delay, copies: Default::default() });
        let radio = |truck| Radio { air: &air, truck, sent: 0, lost: 0 };
        with_trucks(self, &fleet, 0..TRUCKS, radio, |crews| {
            self.play(&fleet, crews, || Ok(()), || None, watch)
        })
    }
}

impl Radio<'_> {
    fn take(&self, tick: u32) -> Vec<Batch> {
        let copies = &mut self.air.borrow_mut().copies[self.truck];
        copies.extract_if(.., |(due, _)| *due <= tick).map(|(_, batch)| batch).collect()
    }
}

impl Antenna for Radio<'_> {
    fn send(&mut self, tick: u32, message: Message, story: &mut Story) -> Result<()> {
        let Air { chance, loss, delay, copies } = &mut *self.air.borrow_mut();
        for to in (0..TRUCKS).filter(|it| *it != self.truck) {
            let lateness = (chance.unit() >= *loss)
                .then(|| if chance.unit() < *delay { 1 + chance.below(3) as u32 } else { 0 });
            (self.sent, self.lost) = (self.sent + 1, self.lost + u64::from(lateness.is_none()));
            copies[to].push((lateness.map_or(u32::MAX, |it| tick + 1 + it), message.batch.clone()));
            story.extend(copy_event(message.kind, [self.truck, to], lateness));
        }
        Ok(())
    }

    fn receive(&mut self, tick: u32, _: Written, _: &mut Story) -> Result<Vec<Batch>> {
        Ok(self.take(tick))
    }

    fn settle(&mut self, _: Written) -> Result<(Vec<Batch>, Option<Digest>)> {
        Ok((self.take(u32::MAX), None))
    }

    fn traffic(&self) -> (u64, u64) {
        (self.sent, self.lost)
    }
}

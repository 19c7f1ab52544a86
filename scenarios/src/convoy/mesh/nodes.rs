//! The product's own mesh: each truck hands its entries to its vessel's node, and reads the others' there.
//!
//! A node may already hold what an earlier truck wrote in this very tick. That is held back, so
//! that the order of turns gives nobody more to go on than on `radio`.

use std::time::Duration;

use creatura_actors::Error;
use creatura_actors::api::{Call, GetStatus, Import, ReadArrivals, ReadSigned};
use creatura_ledger::sync::{Batch, Item};
use creatura_ledger::{Digest, Filter, Line};

use super::{Antenna, Message, Story, copy_event};
use crate::convoy::error::Result;
use crate::convoy::map::{TICKS_MAX, TRUCKS, truck_of};
use crate::convoy::replay::{Event, Replay};
use crate::convoy::run::{Convoy, Watcher, Written};
use crate::convoy::truck::{tick_of, with_trucks};

/// How long a tick lasts on a mesh that loses or delays, where nobody can wait for everything.
pub const TICK_TIME: Duration = Duration::from_secs(2);
/// How long a truck on a lossless mesh waits for the last tick's entries, and any truck for the last sync.
const PATIENCE: Duration = Duration::from_secs(10);
const SYNC_PATIENCE: Duration = Duration::from_secs(30);
/// Between two looks at its node: in a tick, and for the digests to agree.
const TICK_POLL: Duration = Duration::from_millis(2);
const SYNC_POLL: Duration = Duration::from_millis(20);

/// Another truck's entry, after the number of that truck.
type Heard = (usize, Line);

/// The trucks' nodes, real or simulated. They must not end claims on their cells' behalf.
pub trait Nodes {
    /// Asks the node of that truck, from 0.
    fn call<C: Call + Clone>(&self, truck: usize, call: C) -> Result<C::Reply, Error>;

    /// Their time since any fixed moment.
    fn elapsed(&self) -> Duration;

    /// Lets that much of it pass.
    fn wait(&self, span: Duration) -> Result<(), Error>;

    /// Nothing is to be lost or late from now on.
    fn heal(&self) {}

    /// How many packets were sent and lost, if that is known.
    fn packets(&self) -> Option<(u64, u64)> {
        None
    }
}

impl Convoy {
    /// Runs it on nodes of the vessels of [`Convoy::fleet`], whose network loses and delays as this run says.
    pub fn run_on(&self, nodes: &impl Nodes, watch: Watcher<'_>) -> Result<Replay> {
        let (fleet, mut tick_ends) = (self.fleet()?, nodes.elapsed());
        let pause = || {
            tick_ends += if self.is_lossless() { Duration::ZERO } else { TICK_TIME };
            Ok(nodes.wait(tick_ends.saturating_sub(nodes.elapsed()))?)
        };
        let link = |truck| NodeLink::new(nodes, truck, self.is_lossless());
        with_trucks(self, &fleet, 0..TRUCKS, link, |crews| {
            self.play(&fleet, crews, pause, || nodes.packets(), watch)
        })
    }
}

pub(in crate::convoy) struct NodeLink<'a, N> {
    nodes: &'a N,
    truck: usize,
    is_lossless: bool,
    /// The node's count of arrivals, as far as they have been looked at.
    cursor: u64,
    /// Others' entries that the truck may not read yet.
    held: Vec<Heard>,
    read: Written,
    /// What it has already waited for in vain.
    given_up: Written,
    sent: u64,
}

impl<'a, N: Nodes> NodeLink<'a, N> {
    pub(in crate::convoy) fn new(nodes: &'a N, truck: usize, is_lossless: bool) -> Self {
        let (cursor, held, read, given_up, sent) = Default::default();
        Self { nodes, truck, is_lossless, cursor, held, read, given_up, sent }
    }

    /// Whether it has read all that the others have `written`, or given up on the rest.
    fn has_all(&self, written: Written) -> bool {
        let mut others = (0..TRUCKS).filter(|truck| *truck != self.truck);
        others.all(|truck| written[truck] <= self.read[truck].max(self.given_up[truck]))
    }

    /// The entries stamped before `tick`, once it has all or its patience is over.
    fn gather(&mut self, tick: u32, written: Written, patience: Duration) -> Result<Vec<Heard>> {
        let (deadline, mut due) = (self.nodes.elapsed() + patience, Vec::new());
        loop {
            let call = ReadArrivals::new(Filter::default(), Some(self.cursor));
            let (lines, cursor) = self.nodes.call(self.truck, call)?;
            self.cursor = cursor;
            for line in lines {
                let writer = truck_of(line.author.vessel_name.as_str());
                self.held.extend(writer.filter(|it| *it != self.truck).map(|it| (it, line)));
            }
            // A node's own hellos bear the time of day, so they are never due.
            let is_due = |(_, line): &mut Heard| tick_of(line.order.time) < tick;
            for (writer, line) in self.held.extract_if(.., is_due) {
                self.read[writer] += 1;
                due.push((writer, line));
            }
            if self.has_all(written) || self.nodes.elapsed() >= deadline {
                due.sort_by_key(|(_, line)| line.order);
                return Ok(due);
            }
            self.nodes.wait(TICK_POLL)?;
        }
    }

    fn fetch(&self, lines: &[Heard]) -> Result<Vec<Batch>> {
        let items = Vec::from_iter(lines.iter().map(|(_, line)| Item::Entry(line.order.place)));
        if items.is_empty() {
            return Ok(Vec::new());
        }
        Ok(vec![self.nodes.call(self.truck, ReadSigned::new(items))?])
    }
}

impl<N: Nodes> Antenna for NodeLink<'_, N> {
    fn send(&mut self, _: u32, message: Message, _: &mut Story) -> Result<()> {
        self.sent += TRUCKS as u64 - 1;
        self.overhear(&message.batch)
    }

    fn receive(&mut self, tick: u32, written: Written, story: &mut Story) -> Result<Vec<Batch>> {
        let patience = if self.is_lossless { PATIENCE } else { Duration::ZERO };
        let lines = self.gather(tick, written, patience)?;
        if self.is_lossless && !self.has_all(written) {
            self.given_up = written;
            let does =
                format!("goes on without some entries, after waiting {} s", PATIENCE.as_secs());
            story.push(Event::of(self.truck, "timeout", &does));
        }
        for (from, line) in &lines {
            let lateness = tick - 1 - tick_of(line.order.time);
            story.extend(copy_event(&line.kind, [*from, self.truck], Some(lateness)));
        }
        self.fetch(&lines)
    }

    fn overhear(&mut self, batch: &Batch) -> Result<()> {
        Ok(self.nodes.call(self.truck, Import::new(batch.clone())).map(drop)?)
    }

    fn settle(&mut self, written: Written) -> Result<(Vec<Batch>, Option<Digest>)> {
        self.nodes.heal();
        self.nodes.wait(SYNC_POLL)?;
        let lines = self.gather(TICKS_MAX + 1, written, SYNC_PATIENCE)?;
        self.given_up = written;
        Ok((self.fetch(&lines)?, Some(self.nodes.call(self.truck, GetStatus::new())?.digest)))
    }

    fn traffic(&self) -> (u64, u64) {
        (self.sent, 0)
    }
}

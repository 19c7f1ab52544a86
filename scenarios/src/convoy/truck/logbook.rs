//! A truck's cell, and the ledger as far as the truck may read it.
//!
//! A tick is an hour, and trucks stamp their entries a second apart. The board counts silence from
//! no later than five minutes after an entry's stamp, so a limit of half a tick less than N comes
//! due at exactly N ticks, however late the entry arrived.

use std::time::Duration;

use creatura_board::{Act, Bid, Board};
use creatura_ledger::sync::{Batch, Merged};
use creatura_ledger::{CellKey, EntryId, Filter, Line, Timestamp};
use creatura_mesh::hello::{self, Hardware, Hello};
use serde::Serialize;

use crate::convoy::Fleet;
use crate::convoy::error::{ConvoyError, Result};
use crate::convoy::fleet::{gains, name};
use crate::convoy::map::{Place, RIGS};
use crate::convoy::mesh::Message;
use crate::convoy::replay::Event;

const TICK: Duration = Duration::from_secs(60 * 60);
/// A claim is open after this many ticks of silence, or with a stall limit, of delivering nothing.
pub(in crate::convoy) const LEASE_TICKS: u32 = 5;
const STALL_TICKS: u32 = 12;

pub(in crate::convoy) fn tick_of(stamp: Timestamp) -> u32 {
    (u128::from(stamp.millis()) / TICK.as_millis()).try_into().unwrap_or(u32::MAX)
}

pub(in crate::convoy) struct Logbook {
    pub(in crate::convoy) truck: usize,
    pub(in crate::convoy) tick: u32,
    pub(in crate::convoy) board: Board,
    pub(in crate::convoy) cell: CellKey,
    /// This turn's events and messages, so far.
    pub(in crate::convoy) story: Vec<Event>,
    pub(super) outbox: Vec<Message>,
    /// How many entries it has written, and the tick of the last.
    pub(super) written: u64,
    pub(super) last_written: u32,
}

impl Logbook {
    pub(super) fn open(fleet: &Fleet, truck: usize) -> Result<Self> {
        let (me, board) = fleet.truck(truck)?;
        let (tick, story, outbox, written, last_written) = Default::default();
        let cell = me.cell(&name(&format!("truck-{}", truck + 1)));
        Ok(Self { truck, tick, board, cell, story, outbox, written, last_written })
    }

    pub(in crate::convoy) fn now(&self) -> Timestamp {
        Timestamp::default().after(TICK * self.tick + Duration::from_secs(self.truck as u64))
    }

    /// Adds to the story what its truck does about a village.
    pub(in crate::convoy) fn narrate(&mut self, village: Place, kind: &str, does: &str) {
        self.story.push(Event::of(self.truck, kind, does).in_village(village));
    }

    /// The terms of a claim on `key`.
    pub(in crate::convoy) fn bid(key: &str, goal: String, stalls: bool) -> Result<Bid> {
        let limit = |ticks: u32| (TICK * ticks - TICK / 2).as_millis() as u64;
        let mut bid = Bid::new(key.parse().map_err(ConvoyError::other)?);
        (bid.goal, bid.lease_ms) = (Some(goal), Some(limit(LEASE_TICKS)));
        bid.stall_ms = stalls.then(|| limit(STALL_TICKS));
        Ok(bid)
    }

    /// Gives the entries that were new, and what became of the rest.
    pub(super) fn merge(&mut self, batches: Vec<Batch>) -> Result<(Vec<Line>, Merged)> {
        let mut all = Batch::default();
        for Batch { articles, cells, entries } in batches {
            all.articles.extend(articles);
            all.cells.extend(cells);
            all.entries.extend(entries);
        }
        let (before, now) = (self.board.arrival_count(), self.now());
        let merged = self.board.merge(all, now)?;
        self.board.take_changes();
        let (mut lines, _) = self.board.arrivals(&Filter::default(), before)?;
        lines.sort_by_key(|line| line.order);
        Ok((lines, merged))
    }

    pub(super) fn greet(&mut self) -> Result<()> {
        let (name, hardware) = (name(RIGS[self.truck].name), Hardware::default());
        self.append(hello::KIND, &Hello { name, hardware, addresses: Vec::new() })?;
        self.post("hello")
    }

    /// Writes something that is about no claim.
    pub(in crate::convoy) fn say(&mut self, act: Act) -> Result<()> {
        let now = self.now();
        let Some(denial) = self.board.act(&self.cell, None, [act], now)?.denial else {
            return self.post("other");
        };
        Err(ConvoyError::other(format!("a truck could not write to its ledger: {denial:?}")))
    }

    pub(super) fn append(&mut self, kind: &str, payload: &impl Serialize) -> Result<EntryId> {
        let (now, payload) = (self.now(), serde_json::to_vec(payload).map_err(ConvoyError::other)?);
        self.board.append(&self.cell, now, kind, payload)?.map_err(ConvoyError::other)
    }

    pub(super) fn post(&mut self, kind: &'static str) -> Result<()> {
        let batch = gains(&mut self.board)?;
        (self.written, self.last_written) = (self.written + batch.entries.len() as u64, self.tick);
        self.outbox.push(Message { batch, kind });
        Ok(())
    }
}

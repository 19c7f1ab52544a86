//! The board: who holds what. A function of the entries, the time and when each holder was heard.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::claims::{ClaimRecord, Heard, KeyRecord, claim_key, heard_key};
use crate::store::StoreError;
use crate::tables::{self, Key, Table};
use crate::{Author, Ledger, Name, Order, Payload, Timestamp, WorkKey};

/// How a claim stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum State {
    /// Active, and its holder has been heard within the lease.
    Held,
    /// Active, but its holder has been silent for the whole lease.
    Open,
    /// Released.
    Done,
    /// Given back, or ended by the revocation of its vessel.
    HandedOff,
}

/// A claim and what has become of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Standing {
    /// The work, as this claim spelled it.
    pub key: WorkKey,
    /// The claim's entry.
    pub claim: Order,
    /// How it stands.
    pub state: State,
    /// The cell that wrote it.
    pub holder: Author,
    /// The holder's session.
    pub session: Option<Name>,
    /// What the holder meant to do.
    pub goal: Option<String>,
    /// One above every claim on the key that its writer knew.
    pub generation: u64,
    /// How long the holder may be silent.
    pub lease: Duration,
    /// The time on the holder's last entry.
    pub last_entry: Timestamp,
    /// From when the holder's silence counts on this vessel.
    pub heard: Timestamp,
    /// The holder's last step.
    pub step: Option<String>,
    /// When it ended.
    pub ended: Option<Timestamp>,
    /// The release's evidence, or the hand-off's reason.
    pub closing: Option<String>,
    pub(super) cycle: u64,
}

/// One key on the board.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BoardRow {
    /// The claim that holds the key, or else the one that last ended.
    pub standing: Standing,
    /// Active claims that lose to it, best first. They were written by vessels out of touch.
    pub rivals: Vec<Standing>,
}

/// Part of the board, in no useful order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BoardPage {
    /// The keys in this part.
    pub rows: Vec<BoardRow>,
    /// Where the next part begins, if there is one.
    pub next: Option<[u8; 16]>,
}

/// Everything that decides what may be done with a key.
pub(super) struct KeyView {
    pub(super) record: KeyRecord,
    /// Claims that have not ended, best first, with void ones last.
    pub(super) active: Vec<Standing>,
}

impl KeyView {
    pub(super) fn holder(&self) -> Option<&Standing> {
        self.active.first().filter(|claim| claim.cycle >= self.record.cycle())
    }
}

/// Keys to a page of the board. Each may bring three texts of a payload's size.
const PAGE_KEYS_MAX: usize = 256;

impl Ledger {
    /// A page of the keys that are held or open; with `all`, also those done or handed off.
    pub fn board(
        &self,
        all: bool,
        after: Option<[u8; 16]>,
        now: Timestamp,
    ) -> Result<BoardPage, StoreError> {
        let table = if all { Table::Keys } else { Table::Active };
        let mut page = BoardPage { rows: Vec::new(), next: after };
        for _ in 0..PAGE_KEYS_MAX {
            page.next = self.next_work(table, page.next)?;
            let Some(work) = page.next else { break };
            let view = self.view(&work, now)?;
            if all || view.holder().is_some() {
                page.rows.extend(self.row(&work, view, now)?);
            }
        }
        Ok(page)
    }

    /// How one key stands; `None` if nobody has claimed it.
    pub fn standing(&self, key: &WorkKey, now: Timestamp) -> Result<Option<BoardRow>, StoreError> {
        let work = key.hash();
        self.row(&work, self.view(&work, now)?, now)
    }

    /// The first work key in `table` after `after`.
    fn next_work(
        &self,
        table: Table,
        after: Option<[u8; 16]>,
    ) -> Result<Option<[u8; 16]>, StoreError> {
        let cursor = after.map(|work| table.at(&work).and(&[0xff; 64]));
        let row = self.tables.rows(table.key().after(cursor)).next().transpose()?;
        Ok(row.and_then(|(key, _)| key[1..].first_chunk().copied()))
    }

    pub(super) fn view(&self, work: &[u8; 16], now: Timestamp) -> Result<KeyView, StoreError> {
        let record: KeyRecord = self.tables.get(&Table::Keys.at(work))?.unwrap_or_default();
        let mut active = Vec::new();
        for row in self.tables.rows(Table::Active.at(work).all()) {
            active.push(self.read_claim(&Table::Claims.at(&row?.0[1..]), now)?);
        }
        let cycle = record.cycle();
        active.sort_by_key(|it| (it.cycle < cycle, it.state == State::Open, it.claim));
        Ok(KeyView { record, active })
    }

    /// The claim on the key that ended last.
    pub(super) fn ended(
        &self,
        work: &[u8; 16],
        record: &KeyRecord,
        now: Timestamp,
    ) -> Result<Option<Standing>, StoreError> {
        let Some((_, end, id)) = record.ended else { return Ok(None) };
        self.read_claim(&claim_key(Table::Claims, work, end.order.place.cell, id), now).map(Some)
    }

    fn row(
        &self,
        work: &[u8; 16],
        view: KeyView,
        now: Timestamp,
    ) -> Result<Option<BoardRow>, StoreError> {
        let KeyView { record, active: mut rivals } = view;
        rivals.retain(|claim| claim.cycle >= record.cycle());
        let standing = if rivals.is_empty() {
            self.ended(work, &record, now)?
        } else {
            Some(rivals.remove(0))
        };
        Ok(standing.map(|standing| BoardRow { standing, rivals }))
    }

    fn read_claim(&self, key: &Key, now: Timestamp) -> Result<Standing, StoreError> {
        let record: ClaimRecord = self.tables.get(key)?.ok_or_else(tables::dangling)?;
        let (order, _) = record.claim.ok_or_else(tables::dangling)?;
        let Payload::Claim(claim) = self.payload(order.place)? else {
            return Err(tables::dangling());
        };
        let words = |order: Option<Order>| -> Result<Option<String>, StoreError> {
            Ok(match order.map(|order| self.payload(order.place)).transpose()? {
                Some(Payload::Progress(it) | Payload::Release(it) | Payload::Handoff(it)) => {
                    it.words().map(str::to_owned)
                }
                _ => None,
            })
        };
        let heard =
            self.tables.get::<Heard>(&heard_key(order.place.cell, claim.session.as_ref()))?;
        let Heard { last, since: heard } = heard.ok_or_else(tables::dangling)?;
        let lease = Duration::from_millis(claim.lease_ms);
        Ok(Standing {
            key: claim.key,
            claim: order,
            state: match record.end {
                Some(end) if end.done => State::Done,
                Some(_) => State::HandedOff,
                None if now.since(heard) >= lease => State::Open,
                None => State::Held,
            },
            holder: self.author(order.place.cell)?,
            session: claim.session,
            goal: claim.goal,
            generation: claim.generation,
            lease,
            last_entry: last.time,
            heard,
            step: words(record.last_step)?,
            ended: record.end.map(|end| end.order.time),
            closing: match record.end {
                Some(end) if end.order == order => Some("its machine was revoked".to_owned()),
                end => words(end.map(|end| end.order))?,
            },
            cycle: claim.cycle,
        })
    }
}

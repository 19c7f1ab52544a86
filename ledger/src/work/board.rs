//! The board: who holds what. A function of the entries, the time and when each holder was heard.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::claims::{Heard, KeyRecord, holder_key, reserved_key};
use super::key::WorkId;
use crate::store::StoreError;
use crate::tables::{self, Table};
use crate::{
    ArticleId, Author, CellId, ClaimRef, Footing, Ledger, Name, Order, Paths, Payload, Repo,
    Timestamp, VesselId, Work,
};

/// How a claim stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum State {
    /// Active, and neither silent nor stalled.
    Held,
    /// Active, but silent for its whole lease or stalled for its limit, so it can be taken over.
    Open,
    /// Released.
    Done,
    /// Given back, taken over, yielded, or ended by the revocation of its vessel.
    HandedOff,
}

/// A claim and what has become of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Standing {
    /// The work, as this claim spelled it.
    pub work: Work,
    /// The claim's entry.
    pub claim: Order,
    /// How it stands.
    pub state: State,
    /// How sure it is.
    pub footing: Footing,
    /// The cell that wrote it.
    pub holder: Author,
    /// The holder's session.
    pub session: Option<Name>,
    /// What the holder meant to do.
    pub goal: Option<String>,
    /// The paths that it reserves.
    pub paths: Option<Paths>,
    /// The offer that it took.
    pub offer: Option<ArticleId>,
    /// One above every unyielded claim on the key that its writer knew.
    pub generation: u64,
    /// How long the holder may be silent.
    pub lease: Duration,
    /// How long it may deliver nothing.
    pub stall: Option<Duration>,
    /// The time on the holder's last entry.
    pub last_entry: Timestamp,
    /// From when the holder's silence counts on this vessel.
    pub heard: Timestamp,
    /// The same for its last delivery, or else for the claim itself.
    pub delivered: Timestamp,
    /// The holder's last step.
    pub step: Option<String>,
    /// When it ended.
    pub ended: Option<Timestamp>,
    /// The release's evidence, or why it ended undone.
    pub closing: Option<String>,
    pub(super) cycle: u64,
    pub(super) witness: Option<VesselId>,
}

impl Standing {
    /// What names the claim.
    pub fn name(&self) -> ClaimRef {
        ClaimRef::new(&self.work, self.holder.cell, self.claim.place.id)
    }

    /// The node without which it is not to be confirmed.
    pub fn witness(&self) -> Option<VesselId> {
        self.witness
    }

    pub(super) fn is_by(&self, cell: CellId, session: Option<&Name>) -> bool {
        self.holder.cell == cell && self.session.as_ref() == session
    }

    /// Of two claims that are both live, the lower holds.
    pub(super) fn rank(&self) -> (Reverse<Footing>, Order) {
        (Reverse(self.footing), self.claim)
    }

    /// The same of any two that have not ended.
    pub(super) fn place(&self) -> (bool, (Reverse<Footing>, Order)) {
        (self.state == State::Open, self.rank())
    }
}

/// One key on the board.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BoardRow {
    /// The claim that holds the key, or else the one that last ended.
    pub standing: Standing,
    /// Active claims on the key, or on its paths, that lose to it, best first.
    pub rivals: Vec<Standing>,
    /// The last claim on the key that had been granted, and has ended by losing to this one.
    pub displaced: Option<Standing>,
}

/// Part of the board, in no useful order.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BoardPage {
    /// The keys in this part.
    pub rows: Vec<BoardRow>,
    /// Where the next part begins, if there is one.
    pub next: Option<[u8; 16]>,
}

/// Everything that decides what may be done with a key.
pub(super) struct KeyView {
    pub(super) record: KeyRecord,
    /// Claims that have not ended, best first, without those whose work is done.
    pub(super) active: Vec<Standing>,
    /// Those others. One may be confirming even now, so its generation is not free.
    pub(super) void: Vec<Standing>,
}

/// Each repository's reserved paths, read once for as long as the ledger does not change.
pub(super) type Reserved = BTreeMap<Repo, Vec<(ClaimRef, Paths)>>;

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
        let (mut page, mut reserved) =
            (BoardPage { rows: Vec::new(), next: after }, Reserved::new());
        for _ in 0..PAGE_KEYS_MAX {
            page.next = self.next_work(table, page.next)?;
            let Some(work) = page.next else { break };
            let view = self.view(&work, now)?;
            if all || !view.active.is_empty() {
                page.rows.extend(self.row(view, &mut reserved, now)?);
            }
        }
        Ok(page)
    }

    /// How one key stands; `None` if nobody has held it.
    pub fn standing(&self, work: &Work, now: Timestamp) -> Result<Option<BoardRow>, StoreError> {
        self.row(self.view(&work.id(), now)?, &mut Reserved::new(), now)
    }

    /// The first work key in `table` after `after`.
    pub(super) fn next_work(
        &self,
        table: Table,
        after: Option<WorkId>,
    ) -> Result<Option<WorkId>, StoreError> {
        let cursor = after.map(|work| table.at(&work).and(&[0xff; 64]));
        let row = self.tables.rows(table.key().after(cursor)).next().transpose()?;
        Ok(row.and_then(|(key, _)| key[1..].first_chunk().copied()))
    }

    pub(super) fn view(&self, work: &WorkId, now: Timestamp) -> Result<KeyView, StoreError> {
        let (record, mut active) = (self.key_record(work)?, Vec::new());
        for claim in self.claims_under(&Table::Active.at(work))? {
            active.extend(self.claim(claim, now)?);
        }
        let void = active.extract_if(.., |it| it.cycle < record.cycle()).collect();
        active.sort_by_key(Standing::place);
        Ok(KeyView { record, active, void })
    }

    /// Active claims on other keys that reserve any of `paths`.
    pub(super) fn overlapping(
        &self,
        work: &Work,
        paths: Option<&Paths>,
        reserved: &mut Reserved,
        now: Timestamp,
    ) -> Result<Vec<Standing>, StoreError> {
        let Some(paths) = paths else { return Ok(Vec::new()) };
        let read = |(key, value): (Vec<u8>, Vec<u8>)| -> Result<_, StoreError> {
            Ok((ClaimRef::ending(&key)?, tables::value(&value)?))
        };
        let reserved = match reserved.entry(paths.repo.clone()) {
            Occupied(known) => known.into_mut(),
            Vacant(slot) => {
                let rows = self.tables.rows(reserved_key(&paths.repo).all());
                slot.insert(rows.map(|row| read(row?)).collect::<Result<_, _>>()?)
            }
        };
        let (work, mut found) = (work.id(), Vec::new());
        for (claim, theirs) in reserved.iter() {
            if claim.work != work && theirs.overlap(paths).is_some() {
                let cycle = self.key_record(&claim.work)?.cycle();
                found.extend(self.claim(*claim, now)?.filter(|it| it.cycle >= cycle));
            }
        }
        Ok(found)
    }

    /// The claim on the key that ended last.
    pub(super) fn ended(
        &self,
        record: &KeyRecord,
        now: Timestamp,
    ) -> Result<Option<Standing>, StoreError> {
        record.ended.map_or(Ok(None), |(.., claim)| self.claim(claim, now))
    }

    fn row(
        &self,
        KeyView { record, active: mut rivals, .. }: KeyView,
        reserved: &mut Reserved,
        now: Timestamp,
    ) -> Result<Option<BoardRow>, StoreError> {
        if rivals.is_empty() {
            let ended = self.ended(&record, now)?;
            return Ok(ended.map(|standing| BoardRow { standing, rivals, displaced: None }));
        }
        let standing = rivals.remove(0);
        let is_own = |it: &Standing| {
            it.session.is_some() && standing.is_by(it.holder.cell, it.session.as_ref())
        };
        let others = self.overlapping(&standing.work, standing.paths.as_ref(), reserved, now)?;
        rivals.extend(others.into_iter().filter(|it| it.place() > standing.place() && !is_own(it)));
        let lost = record.lost.filter(|(_, winner, _)| *winner == standing.name());
        let displaced = lost.map_or(Ok(None), |(.., loser)| self.claim(loser, now))?;
        Ok(Some(BoardRow { standing, rivals, displaced }))
    }

    /// How one claim stands; `None` if its entry is not here.
    pub fn claim(&self, name: ClaimRef, now: Timestamp) -> Result<Option<Standing>, StoreError> {
        let record = self.claim_record(name)?;
        let Some(made) = record.terms.as_ref().map(|terms| terms.made) else { return Ok(None) };
        let order = made.last;
        let Payload::Claim(claim) = self.payload(order.place)? else {
            return Err(tables::dangling());
        };
        let words = |order: Option<Order>| -> Result<Option<String>, StoreError> {
            Ok(match order.map(|order| self.payload(order.place)).transpose()? {
                Some(Payload::Progress(it) | Payload::Release(it) | Payload::Handoff(it)) => {
                    it.words().map(str::to_owned)
                }
                Some(Payload::Confirm(_)) => Some("it was taken over".to_owned()),
                Some(Payload::Yield(_)) => Some("it yielded".to_owned()),
                Some(Payload::Claim(_)) => Some("its machine was revoked".to_owned()),
                _ => None,
            })
        };
        let heard = holder_key(Table::Heard, name.cell, claim.session.as_ref());
        let Heard { last, since: heard } = self.tables.get(&heard)?.ok_or_else(tables::dangling)?;
        let delivered = record.delivered.unwrap_or(made).since;
        let (lease, stall) =
            (Duration::from_millis(claim.lease_ms), claim.stall_ms.map(Duration::from_millis));
        let end = record.end().or(record.yielded.map(|order| (false, order)));
        Ok(Some(Standing {
            work: claim.work,
            claim: order,
            state: match end {
                Some((true, _)) => State::Done,
                Some(_) => State::HandedOff,
                None if now.since(heard) >= lease => State::Open,
                None if stall.is_some_and(|stall| now.since(delivered) >= stall) => State::Open,
                None => State::Held,
            },
            footing: record.footing.unwrap_or(claim.footing),
            holder: self.author(name.cell)?,
            session: claim.session,
            goal: claim.goal,
            paths: claim.paths,
            offer: claim.offer,
            generation: claim.generation,
            lease,
            stall,
            last_entry: last.time,
            heard,
            delivered,
            step: words(record.last_step)?,
            ended: end.map(|(_, order)| order.time),
            closing: words(end.map(|(_, order)| order))?,
            cycle: claim.cycle,
            witness: claim.witness,
        }))
    }
}

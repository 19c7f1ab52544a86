//! The index from which the board is read, kept up as entries arrive.
//!
//! Every field here only ever moves one way (to a maximum, or from unknown to known), so the
//! index is the same whatever the order of arrival. A claim's record is filed under the cell that
//! wrote each entry, so a report by another cell lands in a record that never gets a claim.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::payload::session_in;
use crate::entry::Entry;
use crate::store::StoreError;
use crate::tables::{self, Key, Table, Tables};
use crate::{CellId, EntryId, Name, Order, Payload, Timestamp};

/// How far two honest clocks may differ.
pub const CLOCK_SKEW_MAX: Duration = Duration::from_secs(5 * 60);

/// The entries that concern one claim.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ClaimRecord {
    /// The claim itself, and its cycle.
    pub(super) claim: Option<(Order, u64)>,
    generation: u64,
    pub(super) last_step: Option<Order>,
    pub(super) end: Option<End>,
}

/// How a claim ended. A release outranks any hand-off.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct End {
    pub(super) done: bool,
    pub(super) order: Order,
}

/// What a key's claims add up to.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct KeyRecord {
    pub(super) generation: u64,
    /// The cycle, end and id of the ended claim that ranks highest.
    pub(super) ended: Option<(u64, End, EntryId)>,
}

impl KeyRecord {
    fn add(&mut self, id: EntryId, record: &ClaimRecord) {
        if let Some((_, cycle)) = record.claim {
            self.generation = self.generation.max(record.generation);
            self.ended = self.ended.max(record.end.map(|end| (cycle, end, id)));
        }
    }

    /// Claims of an earlier cycle than this are void: the work that they name is done.
    pub(super) fn cycle(&self) -> u64 {
        self.ended.map_or(0, |(cycle, end, _)| cycle + u64::from(end.done))
    }

    pub(super) fn is_done(&self) -> bool {
        self.ended.is_some_and(|(_, end, _)| end.done)
    }
}

/// A holder's last entry, and from when its silence counts on this vessel.
#[derive(Serialize, Deserialize)]
pub(super) struct Heard {
    pub(super) last: Order,
    pub(super) since: Timestamp,
}

pub(super) fn claim_key(table: Table, work: &[u8; 16], cell: CellId, claim: EntryId) -> Key {
    table.at(work).and(&cell.0).and(&claim.0)
}

pub(super) fn heard_key(cell: CellId, session: Option<&Name>) -> Key {
    Table::Heard.at(&cell.0).and(session.map_or("", Name::as_str).as_bytes())
}

/// Takes in a new entry, which arrived at `now`. A claim of a `revoked` vessel ends as it is made.
pub(crate) fn index(
    tables: &mut Tables,
    entry: &Entry,
    payload: &Payload,
    revoked: bool,
    now: Timestamp,
) -> Result<(), StoreError> {
    let order = entry.order();
    let cell = order.place.cell;

    let key = heard_key(cell, session_in(&entry.raw.payload).as_ref());
    if tables.get::<Heard>(&key)?.is_none_or(|heard| heard.last < order) {
        // The entry's own time keeps an old entry that arrives late from passing for life.
        tables.put(key, &Heard { last: order, since: now.min(order.time.after(CLOCK_SKEW_MAX)) });
    }

    let (work, id) = match payload {
        Payload::Claim(claim) => (claim.key.hash(), entry.id),
        Payload::Progress(report) | Payload::Release(report) | Payload::Handoff(report) => {
            (report.key.hash(), report.claim)
        }
        _ => return Ok(()),
    };
    let key = claim_key(Table::Claims, &work, cell, id);
    let mut record: ClaimRecord = tables.get(&key)?.unwrap_or_default();
    match payload {
        Payload::Claim(claim) => {
            record.claim = Some((order, claim.cycle));
            record.generation = claim.generation;
            record.end = record.end.max(revoked.then_some(End { done: false, order }));
        }
        Payload::Progress(_) => {
            record.last_step = record.last_step.max(Some(order));
            tables.put(key, &record);
            return Ok(());
        }
        _ => {
            let done = matches!(payload, Payload::Release(_));
            record.end = record.end.max(Some(End { done, order }));
        }
    }
    tables.put(key, &record);

    if record.claim.is_none() {
        return Ok(());
    }
    let mut summary: KeyRecord = tables.get(&Table::Keys.at(&work))?.unwrap_or_default();
    summary.add(id, &record);
    tables.put(Table::Keys.at(&work), &summary);

    let active = claim_key(Table::Active, &work, cell, id);
    if record.end.is_some() {
        tables.remove(active)?;
    } else {
        tables.put(active, &());
    }
    Ok(())
}

/// Takes out all that `cell` has said about `works`, and that it was ever heard.
pub(crate) fn forget(
    tables: &mut Tables,
    cell: CellId,
    works: &BTreeSet<[u8; 16]>,
) -> Result<(), StoreError> {
    tables.clear(&Table::Heard.at(&cell.0))?;
    for work in works {
        tables.clear(&Table::Claims.at(work).and(&cell.0))?;
        tables.clear(&Table::Active.at(work).and(&cell.0))?;
        let mut summary = None;
        for row in tables.rows(Table::Claims.at(work).all()) {
            let (key, record) = row?;
            let record: ClaimRecord = tables::value(&record)?;
            if record.claim.is_some() {
                summary
                    .get_or_insert_with(KeyRecord::default)
                    .add(EntryId(tables::id_in(&key)?), &record);
            }
        }
        match summary {
            Some(summary) => tables.put(Table::Keys.at(work), &summary),
            None => _ = tables.remove(Table::Keys.at(work))?,
        }
    }
    Ok(())
}

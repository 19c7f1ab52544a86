//! Listing entries in ledger order, a page at a time.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};

use serde::{Deserialize, Serialize};

use crate::entry::Entry;
use crate::store::StoreError;
use crate::tables::{self, Table};
use crate::{Author, Blob, CellId, Ledger, Order, Payload, Place, RawEntry, WorkKey};

/// Rows that one page of a long read looks at, so that a node is never busy with it for long.
pub(super) const PAGE_ROWS_MAX: usize = 8192;
/// A page ends once it has this many bytes.
pub(super) const PAGE_BYTES_MAX: usize = 4 << 20;

/// Which entries to list. Every part that is given must match.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Filter {
    /// Claims, steps, releases and hand-offs of this work.
    pub key: Option<WorkKey>,
    /// Entries by any of these cells.
    pub cells: Option<Vec<CellId>>,
    /// Entries of this kind.
    pub kind: Option<String>,
}

/// An entry, ready to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Line {
    /// Its time, cell, sequence number and id.
    pub order: Order,
    /// Who wrote it.
    pub author: Author,
    /// Its kind.
    pub kind: String,
    /// Its payload as signed. [`Payload::read`] reads it.
    pub payload: Blob,
}

/// Part of a listing. It may be empty and still have a next part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lines {
    /// The entries that matched.
    pub lines: Vec<Line>,
    /// Where to go on, unless this was the end.
    pub next: Option<Order>,
}

impl Ledger {
    /// A page of the entries that follow `after` in ledger order and match `filter`.
    pub fn lines(&self, filter: &Filter, after: Option<Order>) -> Result<Lines, StoreError> {
        let index = match &filter.key {
            Some(key) => Table::Trails.at(&key.hash()),
            None => Table::Timeline.key(),
        };
        let cursor = after.map(|order| index.clone().order(order));
        let mut authors: BTreeMap<CellId, Author> = BTreeMap::new();
        let (mut lines, mut bytes) = (Vec::new(), 0);
        for (seen, row) in (1..).zip(self.tables.rows(index.after(cursor))) {
            let order = tables::order_in(&row?.0)?;
            let cell = order.place.cell;
            if filter.cells.as_ref().is_none_or(|cells| cells.contains(&cell)) {
                let Entry { raw, header, .. } = self.entry(order.place)?;
                bytes += raw.size();
                if filter.kind.as_ref().is_none_or(|kind| *kind == header.kind) {
                    let author = match authors.entry(cell) {
                        Occupied(known) => known.get().clone(),
                        Vacant(slot) => slot.insert(self.author(cell)?).clone(),
                    };
                    lines.push(Line { order, author, kind: header.kind, payload: raw.payload });
                }
            }
            if seen == PAGE_ROWS_MAX || bytes >= PAGE_BYTES_MAX {
                return Ok(Lines { lines, next: Some(order) });
            }
        }
        Ok(Lines { lines, next: None })
    }

    /// An entry's bytes and its table, even if it is void.
    pub(super) fn raw(&self, place: Place) -> Result<Option<(Table, RawEntry)>, StoreError> {
        for table in [Table::Entries, Table::Proofs, Table::Aside] {
            if let Some(raw) = self.tables.get(&table.place(place))? {
                return Ok(Some((table, raw)));
            }
        }
        Ok(None)
    }

    pub(super) fn locate(&self, place: Place) -> Result<Option<(Table, Entry)>, StoreError> {
        let Some((table, raw)) = self.raw(place)? else { return Ok(None) };
        let parsed =
            raw.parse(self.fleet).map_err(|_| StoreError::damaged("an entry is unreadable"))?;
        Ok(Some((table, parsed.stored())))
    }

    /// An entry that may be relayed.
    pub(super) fn find(&self, place: Place) -> Result<Option<Entry>, StoreError> {
        Ok(self.locate(place)?.filter(|(table, _)| *table != Table::Aside).map(|(_, entry)| entry))
    }

    /// The entry that an index names.
    pub(super) fn entry(&self, place: Place) -> Result<Entry, StoreError> {
        self.find(place)?.ok_or_else(tables::dangling)
    }

    pub(crate) fn payload(&self, place: Place) -> Result<Payload, StoreError> {
        Ok(self.entry(place)?.payload())
    }
}

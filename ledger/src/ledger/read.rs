//! Listing entries in ledger order, a page at a time.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};

use serde::{Deserialize, Serialize};

use crate::entry::Entry;
use crate::store::{Result, StoreError};
use crate::tables::{self, Key, Table};
use crate::{Author, Blob, CellId, Ledger, Order, Place, RawEntry};

/// Rows that one page of a long read looks at, so that a node is never busy with it for long.
pub(super) const PAGE_ROWS_MAX: usize = 8192;
/// A page ends once it has this many bytes.
pub(super) const PAGE_BYTES_MAX: usize = 4 << 20;

/// Which entries to list. Every part that is given must match.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Filter {
    /// Those in this list of a view's, whose rows go on with an order.
    pub list: Option<Key>,
    /// Leaves out what arrived once [`Ledger::arrival_count`] was this.
    pub before: Option<u64>,
    /// Entries by any of these cells.
    pub cells: Option<Vec<CellId>>,
    /// Entries of this kind.
    pub kind: Option<String>,
}

impl Filter {
    fn list(&self) -> Key {
        self.list.clone().unwrap_or(Table::Timeline.key())
    }
}

/// An entry, ready to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// Its time, cell, sequence number and id.
    pub order: Order,
    /// Who wrote it.
    pub author: Author,
    /// Its kind.
    pub kind: String,
    /// Its payload as signed.
    pub payload: Blob,
}

impl Line {
    fn new(entry: Entry, author: Author) -> Self {
        Self { order: entry.order(), author, kind: entry.header.kind, payload: entry.raw.payload }
    }
}

/// A page of a listing, as it fills.
#[derive(Default)]
struct Filling {
    lines: Vec<Line>,
    authors: BTreeMap<CellId, Author>,
    rows: usize,
    bytes: usize,
}

impl Filling {
    /// Adds the entry if it is in the ledger and matches. True once the page is full.
    fn add(&mut self, ledger: &Ledger, filter: &Filter, place: Place) -> Result<bool> {
        self.rows += 1;
        if filter.cells.as_ref().is_none_or(|cells| cells.contains(&place.cell)) {
            let entry = ledger.entry(place)?;
            self.bytes += entry.raw.size();
            if filter.kind.as_ref().is_none_or(|kind| *kind == entry.header.kind) {
                let author = match self.authors.entry(place.cell) {
                    Occupied(known) => known.get().clone(),
                    Vacant(slot) => slot.insert(ledger.author(place.cell)?).clone(),
                };
                self.lines.push(Line::new(entry, author));
            }
        }
        Ok(self.rows >= PAGE_ROWS_MAX || self.bytes >= PAGE_BYTES_MAX)
    }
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
    pub fn lines(&self, filter: &Filter, after: Option<Order>) -> Result<Lines> {
        let (list, mut page) = (filter.list(), Filling::default());
        for row in self.tables.rows(list.after(after.map(|order| list.clone().order(order)))) {
            let (key, arrival) = row?;
            let (order, arrival) = (tables::order_in(&key)?, tables::value::<u64>(&arrival)?);
            if filter.before.is_none_or(|it| arrival < it) && page.add(self, filter, order.place)? {
                return Ok(Lines { lines: page.lines, next: Some(order) });
            }
        }
        Ok(Lines { lines: page.lines, next: None })
    }

    /// A page of the entries that match `filter` and have arrived since [`Ledger::arrival_count`]
    /// was `from`, in that order; and the count from which to go on.
    pub fn arrivals(&self, filter: &Filter, from: u64) -> Result<(Vec<Line>, u64)> {
        let (list, mut page) = (filter.list(), Filling::default());
        let end = self.arrivals.min(from.saturating_add(PAGE_ROWS_MAX as u64));
        for arrival in from..end {
            let order: Order = self.tables.require(&Table::Arrivals.key().number(arrival))?;
            let listed = self.tables.get(&list.clone().order(order))? == Some(arrival);
            if listed && page.add(self, filter, order.place)? {
                return Ok((page.lines, arrival + 1));
            }
        }
        Ok((page.lines, end))
    }

    /// An entry's bytes and its table, even if it is void.
    pub(super) fn raw(&self, place: Place) -> Result<Option<(Table, RawEntry)>> {
        for table in [Table::Entries, Table::Proofs, Table::Aside] {
            if let Some(raw) = self.tables.get(&table.place(place))? {
                return Ok(Some((table, raw)));
            }
        }
        Ok(None)
    }

    pub(super) fn locate(&self, place: Place) -> Result<Option<(Table, Entry)>> {
        let Some((table, raw)) = self.raw(place)? else { return Ok(None) };
        let parsed =
            raw.parse(self.fleet).map_err(|_| StoreError::damaged("an entry is unreadable"))?;
        Ok(Some((table, parsed.stored())))
    }

    /// An entry that may be relayed.
    pub(super) fn find(&self, place: Place) -> Result<Option<Entry>> {
        Ok(self.locate(place)?.filter(|(table, _)| *table != Table::Aside).map(|(_, entry)| entry))
    }

    /// The entry that an index names.
    pub fn entry(&self, place: Place) -> Result<Entry> {
        self.find(place)?.ok_or_else(tables::dangling)
    }

    /// The same, ready to show.
    pub fn line(&self, place: Place) -> Result<Line> {
        Ok(Line::new(self.entry(place)?, self.author(place.cell)?))
    }
}

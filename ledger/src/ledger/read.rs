//! Listing entries in ledger order, a page at a time.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};

use serde::{Deserialize, Serialize};

use super::SHELVES;
use crate::entry::Entry;
use crate::store::{Record, Result, StoreError};
use crate::tables::{self, Key, Table};
use crate::{Author, Blob, CellId, Ledger, Order, Place, RawEntry};

/// Rows that one page of a long read looks at, so that a node is never busy with it for long.
pub(super) const PAGE_ROWS_MAX: usize = 8192;
/// A page ends once it has this many bytes.
pub(super) const PAGE_BYTES_MAX: usize = 4 << 20;

/// Which entries to list. Every part that is given must match.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Filter {
    /// Those in this list of a view's. See [`Ledger::list`].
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
    /// See [`Entry::payload`].
    pub payload: Blob,
}

impl Line {
    fn new(entry: Entry, author: Author) -> Self {
        let payload = entry.payload().to_vec().into();
        Self { order: entry.order(), author, kind: entry.header.kind, payload }
    }
}

/// A page of a listing, as it fills.
#[derive(Default)]
struct Filling {
    lines: Vec<Line>,
    authors: BTreeMap<CellId, Author>,
    bytes: usize,
}

impl Filling {
    /// Adds the entry if it matches.
    fn add(&mut self, ledger: &Ledger, filter: &Filter, entry: Entry) -> Result<()> {
        self.bytes += entry.raw.size();
        if filter.cells.as_ref().is_none_or(|cells| cells.contains(&entry.cell()))
            && filter.kind.as_ref().is_none_or(|kind| *kind == entry.header.kind)
        {
            let author = match self.authors.entry(entry.cell()) {
                Occupied(known) => known.get().clone(),
                Vacant(slot) => slot.insert(ledger.author(entry.cell())?).clone(),
            };
            self.lines.push(Line::new(entry, author));
        }
        Ok(())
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
        let (list, mut page, mut next) = (filter.list(), Filling::default(), None);
        let found = after.map(|order| self.locate(order.place)).transpose()?.flatten();
        let position = found.map_or(u64::MAX, |(_, entry)| entry.position);
        let cursor = after.map(|order| list.clone().listing(order, position));
        for (row, count) in self.tables.rows(list.after(cursor)).zip(1..) {
            let (key, arrival) = row?;
            let arrival: u64 = tables::value(&arrival)?;
            let is_by = |cells: &Vec<CellId>| cells.iter().any(|it| tables::may_be_by(&key, it));
            if filter.before.is_none_or(|it| arrival < it)
                && filter.cells.as_ref().is_none_or(is_by)
            {
                page.add(self, filter, self.entry_in(&key)?)?;
            }
            if count >= PAGE_ROWS_MAX || page.bytes >= PAGE_BYTES_MAX {
                next = Some(self.entry_in(&key)?.order());
                break;
            }
        }
        page.lines.sort_by_key(|line| line.order);
        Ok(Lines { lines: page.lines, next })
    }

    /// A page of the entries that match `filter` and have arrived since [`Ledger::arrival_count`]
    /// was `from`, in that order; and the count from which to go on.
    pub fn arrivals(&self, filter: &Filter, from: u64) -> Result<(Vec<Line>, u64)> {
        let (list, mut page) = (filter.list(), Filling::default());
        let end = self.arrivals.min(from.saturating_add(PAGE_ROWS_MAX as u64));
        for arrival in from..end {
            if let Some(entry) = self.arrived(list.clone(), arrival)? {
                page.add(self, filter, entry)?;
            }
            if page.bytes >= PAGE_BYTES_MAX {
                return Ok((page.lines, arrival + 1));
            }
        }
        Ok((page.lines, end))
    }

    /// An entry and its table, even if it is void.
    pub(super) fn locate(&self, place: Place) -> Result<Option<(Table, Entry)>> {
        for table in SHELVES {
            for entry in self.listed(&table.key().near(place)) {
                let entry = entry?;
                if entry.id == place.id {
                    return Ok(Some((table, entry)));
                }
            }
        }
        Ok(None)
    }

    pub(super) fn entry_at(&self, position: u64) -> Result<Entry> {
        let log = &self.tables.store.log;
        self.recent.get(log, position, || {
            let Record::Entry(raw) = log.read(position)? else { return Err(tables::dangling()) };
            let entry = self.stored_entry(raw, position)?;
            // Its key may yet come.
            let is_locked = self.reader.is_some() && entry.has_parts() && entry.key.is_none();
            let bytes = if is_locked { usize::MAX } else { entry.raw.size() };
            Ok((entry, position, bytes))
        })
    }

    pub(super) fn stored_entry(&self, raw: RawEntry, position: u64) -> Result<Entry> {
        let unreadable = |_| StoreError::damaged("an entry is unreadable");
        self.with_key(raw.parse(self.fleet).map_err(unreadable)?.stored(position))
    }

    /// An entry that may be relayed.
    pub(super) fn find(&self, place: Place) -> Result<Option<Entry>> {
        Ok(self.locate(place)?.filter(|(table, _)| *table != Table::Aside).map(|(_, entry)| entry))
    }

    /// The entry that an index names. A revocation under way may just have made it void.
    pub fn entry(&self, place: Place) -> Result<Entry> {
        self.entry_at(self.positions.get(&self.tables.store.log, place, || {
            let (_, Entry { position, .. }) = self.locate(place)?.ok_or_else(tables::dangling)?;
            Ok((position, position, 0))
        })?)
    }

    /// Whether an entry is in the ledger, and is not void.
    pub fn is_filed(&self, place: Place) -> Result<bool> {
        Ok(self.locate(place)?.is_some_and(|(table, _)| table == Table::Entries))
    }

    /// An entry that an index names, ready to show.
    pub fn line(&self, place: Place) -> Result<Line> {
        Ok(Line::new(self.entry(place)?, self.author(place.cell)?))
    }
}

//! Each cell's chain: adding one entry to it, and noticing gaps and forks.

use serde::{Deserialize, Serialize};

use crate::entry::Entry;
use crate::store::StoreError;
use crate::tables::{self, Table};
use crate::{
    Author, CellId, CellKey, CrewEntry, EntryId, Item, Ledger, Mark, Payload, Place, Timestamp,
    WorkKey,
};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Chain {
    pub(super) entries: u64,
    pub(super) latest: Timestamp,
}

/// A cell with two entries at one sequence number: a home restored from a backup, or copied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fork {
    /// The cell.
    pub author: Author,
    /// The lowest sequence number that it used twice.
    pub seq: u64,
}

impl Ledger {
    /// The cells that have forked. Both branches of each are kept.
    pub fn forks(&self) -> Result<Vec<Fork>, StoreError> {
        let fork = |(key, seq): (Vec<u8>, Vec<u8>)| {
            Ok(Fork {
                author: self.author(CellId(tables::id_in(&key)?))?,
                seq: tables::value(&seq)?,
            })
        };
        self.tables.rows(Table::Forks.key().all()).map(|row| fork(row?)).collect()
    }

    /// Signs and stages the cell's next entry, no earlier than `time`. After a fork the longest
    /// branch goes on.
    pub(crate) fn append(
        &mut self,
        cell: &CellKey,
        time: Timestamp,
        kind: &str,
        payload: Vec<u8>,
    ) -> Result<EntryId, StoreError> {
        let tip = self.last_place(Table::Tips.at(&cell.id().0).all())?;
        if tip.is_none() {
            self.tables.put(Table::Cells.at(&cell.id().0), &cell.endorsement);
            self.tables.spare(&cell.endorsement);
        }
        let time = time.max(self.chain(cell.id())?.latest);
        let entry = Entry::sign(cell, self.fleet, tip, time, kind, payload);
        self.insert(&entry)?;
        self.tables.spare(&entry.raw);
        Ok(entry.id)
    }

    /// Stages a new entry of a vessel in good standing. True if that opens a gap.
    pub(super) fn insert(&mut self, entry: &Entry) -> Result<bool, StoreError> {
        let payload = entry.payload();
        self.file(entry, &payload);
        self.stamp_arrival(entry, &payload, self.staged.now)?;
        self.summarise(entry, &payload)?;
        self.link(entry)
    }

    /// Puts an entry in the ledger and in the lists that name it.
    pub(super) fn file(&mut self, entry: &Entry, payload: &Payload) {
        self.tables.put(Table::Entries.place(entry.place()), &entry.raw);
        let arrival = self.arrivals + self.staged.arrivals;
        listings(entry, payload).for_each(|key| self.tables.put(key, &arrival));
        self.tables.put(Table::Arrivals.key().number(arrival), &entry.order());
        self.staged.arrivals += 1;
        self.staged.entries += 1;
    }

    pub(super) fn unfile(&mut self, entry: &Entry) -> Result<(), StoreError> {
        self.staged.entries -= 1;
        let mut keys =
            listings(entry, &entry.payload()).chain([Table::Entries.place(entry.place())]);
        keys.try_for_each(|key| self.tables.remove(key).map(drop))
    }

    /// Adds an entry to the frontier. True if that opens a gap.
    pub(super) fn link(&mut self, entry: &Entry) -> Result<bool, StoreError> {
        let place = entry.place();
        self.staged.changes.gain(place, 1);
        if self.tables.remove(Table::Gaps.place(place))? {
            self.stage_mark(Mark::Gap(place), false);
        } else {
            self.tables.put(Table::Tips.place(place), &());
            self.stage_mark(Mark::Tip(place), true);
        }
        let mut opens_gap = false;
        if let Some(parent) = entry.parent() {
            if self.tables.remove(Table::Tips.place(parent))? {
                self.stage_mark(Mark::Tip(parent), false);
            } else if !self.holds(Item::Entry(parent))?
                && !self.tables.has(&Table::Gaps.place(parent))?
            {
                self.tables.put(Table::Gaps.place(parent), &());
                self.stage_mark(Mark::Gap(parent), true);
                opens_gap = true;
            }
        }

        Ok(opens_gap)
    }

    /// Takes an entry that is filed into account: for its chain, its vessel and the board.
    pub(super) fn summarise(&mut self, entry: &Entry, payload: &Payload) -> Result<(), StoreError> {
        let place = entry.place();
        self.note_fork(place)?;
        let Chain { entries, latest } = self.chain(place.cell)?;
        let chain = Chain { entries: entries + 1, latest: latest.max(entry.header.time) };
        self.tables.put(Table::Chains.at(&place.cell.0), &chain);

        match payload {
            Payload::Hello(_) => self.note_hello(entry.order())?,
            Payload::Roll(it) => self.note_roll(place.cell, it)?,
            _ => {}
        }
        self.index_work(entry, payload, self.staged.now)
    }

    fn note_fork(&mut self, place: Place) -> Result<(), StoreError> {
        let twins = Table::Entries.at(&place.cell.0).number(place.seq).all();
        if self.tables.rows(twins).nth(1).transpose()?.is_none() {
            return Ok(());
        }
        let key = Table::Forks.at(&place.cell.0);
        let known: Option<u64> = self.tables.get(&key)?;
        if known.is_none() {
            self.staged.changes.forks.push(place.cell);
        }
        self.tables.put(key, &known.map_or(place.seq, |seq| seq.min(place.seq)));
        Ok(())
    }

    pub(super) fn chain(&self, cell: CellId) -> Result<Chain, StoreError> {
        Ok(self.tables.get(&Table::Chains.at(&cell.0))?.unwrap_or_default())
    }

    pub(super) fn last_place(
        &self,
        range: crate::store::KeyRange,
    ) -> Result<Option<Place>, StoreError> {
        self.tables.rows_back(range).next().map(|row| tables::place_in(&row?.0)).transpose()
    }
}

fn listings(entry: &Entry, payload: &Payload) -> impl Iterator<Item = tables::Key> + use<> {
    let order = entry.order();
    let trail = |key: &WorkKey| Table::Trails.at(&key.hash());
    let mut lists = vec![Table::Timeline.key()];
    lists.extend(payload.works().map(|work| trail(&work.key)));
    match payload {
        Payload::File(_) => lists.push(Table::Files.key()),
        Payload::Warning(it) => {
            lists.push(Table::Warnings.key());
            lists.extend(it.subject.parse().ok().as_ref().map(trail));
        }
        Payload::Crew(it) => {
            lists.extend(it.is_of_seat().then(|| Table::Seats.at(&order.place.cell.0)));
            lists.extend(it.ask().map(|ask| trail(&CrewEntry::key_of(ask))));
        }
        _ => {}
    }
    lists.into_iter().map(move |list| list.order(order))
}

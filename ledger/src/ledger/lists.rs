//! Lists of entries in ledger order, which the ledger and its views keep in their tables.

use crate::store::Result;
use crate::tables::{self, Key};
use crate::view::Arrival;
use crate::{Entry, Ledger};

impl Ledger {
    /// Adds an entry to the list whose keys begin with `list`. A [`crate::Filter`] can name it.
    pub fn list(&mut self, list: Key, entry: &Entry, arrival: Arrival) {
        self.tables.put(list.listing(entry.order(), entry.position), &arrival.number);
    }

    /// Takes it out again, if it is there.
    pub fn unlist(&mut self, list: Key, entry: &Entry) -> Result<()> {
        self.tables.remove(list.listing(entry.order(), entry.position)).map(drop)
    }

    /// The entries in a list, oldest first.
    pub fn listed(&self, list: &Key) -> impl Iterator<Item = Result<Entry>> + use<'_> {
        self.tables.rows(list.all()).map(|row| self.entry_in(&row?.0))
    }

    /// Those that follow `entry`.
    pub fn listed_after(
        &self,
        list: &Key,
        entry: &Entry,
    ) -> impl Iterator<Item = Result<Entry>> + use<'_> {
        let cursor = list.clone().listing(entry.order(), entry.position);
        self.tables.rows(list.after(Some(cursor))).map(|row| self.entry_in(&row?.0))
    }

    /// All of them, newest first.
    pub fn listed_back(&self, list: &Key) -> impl Iterator<Item = Result<Entry>> + use<'_> {
        self.tables.rows_back(list.all()).map(|row| self.entry_in(&row?.0))
    }

    /// The entry that a list has under `key`.
    pub fn entry_in(&self, key: &[u8]) -> Result<Entry> {
        self.entry_at(tables::spot_in(key)?.1)
    }

    /// The number of arrival with which a list has this entry, if it has it.
    pub(super) fn arrival_in(&self, list: Key, entry: &Entry) -> Result<Option<u64>> {
        self.tables.get(&list.listing(entry.order(), entry.position))
    }

    /// The entry that arrived after `number` others, if `list` still has it as of then.
    pub(super) fn arrived(&self, list: Key, number: u64) -> Result<Option<Entry>> {
        let position = self.tables.require(&tables::Table::Arrivals.key().number(number))?;
        let entry = self.entry_at(position)?;
        Ok((self.arrival_in(list, &entry)? == Some(number)).then_some(entry))
    }
}

//! The index of all but claims and tasks: waiters, witness sets and what the owner has decreed.

use creatura_ledger::store::Result;
use creatura_ledger::{ArticleId, EntryId};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::index::Indexer;
use crate::index::records::{Stamp, Waiter};
use crate::index::tables::{Key, Table};
use crate::payload::articles::{Eviction, Floors};
use crate::{Wait, WitnessSet};

impl Indexer<'_> {
    pub(crate) fn note_wait(&mut self, entry: EntryId, wait: &Wait) -> Result<()> {
        if !self.tables.has(&Table::Passed.at(&entry.0))? {
            let waiter: Waiter = (wait.number, wait.work.id(), wait.paths.clone());
            self.tables.put(Table::Waiters.at(&entry.0), &waiter);
        }
        Ok(())
    }

    pub(crate) fn note_passed(&mut self, waits: &[EntryId]) -> Result<()> {
        for entry in waits {
            self.tables.put(Table::Passed.at(&entry.0), &());
            self.tables.remove(Table::Waiters.at(&entry.0))?;
        }
        Ok(())
    }

    pub(crate) fn note_witnesses(&mut self, id: ArticleId, set: &WitnessSet) -> Result<()> {
        if !self.tables.has(&Table::Retired.at(&id.0))? {
            self.tables.put(Table::Witnesses.at(&id.0), set);
        }
        for old in &set.retires {
            self.tables.put(Table::Retired.at(&old.0), &());
            self.tables.remove(Table::Witnesses.at(&old.0))?;
        }
        Ok(())
    }

    pub(crate) fn note_floors(&mut self, floors: Floors) -> Result<()> {
        floors.into_iter().try_for_each(|(work, floor)| self.raise(Table::Floors.at(&work), floor))
    }

    pub(crate) fn note_eviction(&mut self, id: ArticleId, eviction: Eviction) -> Result<()> {
        self.raise(eviction.claim.under(Table::Evictions.key()), (eviction.reason, id))
    }

    pub(crate) fn note_dismissal(&mut self, tips: Vec<EntryId>) -> Result<()> {
        tips.iter().for_each(|tip| self.tables.put(Table::Dismissed.at(&tip.0), &()));
        Ok(())
    }

    /// Keeps the greater of `value` and what is there.
    pub(crate) fn raise<T>(&mut self, key: Key, value: T) -> Result<()>
    where
        T: Ord + Serialize + DeserializeOwned,
    {
        if self.tables.get::<T>(&key)?.is_none_or(|known| known < value) {
            self.tables.put(key, &value);
        }
        Ok(())
    }

    pub(crate) fn stamp(&mut self, key: Key) {
        let stamp = Stamp { wall: self.transaction_time(), uptime: self.uptime };
        self.tables.put(key, &stamp);
    }
}

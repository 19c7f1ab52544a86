//! Checking a store again.

use std::ops::Bound::{Excluded, Unbounded};

use serde::{Deserialize, Serialize};

use super::read::PAGE_BYTES_MAX;
use crate::entry::Entry;
use crate::store::Result;
use crate::tables::{self, Table};
use crate::{Article, Blob, CellId, Item, Ledger, RawEntry, Signed, codec};

/// The outcome of checking part of a store.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checked {
    /// Entries that were looked at.
    pub entries: u64,
    /// Entries and endorsements that are changed, misfiled or gone.
    pub bad: u64,
    /// Where to go on, unless this was the end.
    pub next: Option<Blob>,
}

impl Ledger {
    /// Reads a page of the store's rows. It checks each entry as [`Ledger::merge`] did, and that
    /// it is filed and linked rightly. The first page also checks every endorsement and tip.
    ///
    /// An entry is a tip or another's predecessor, so one that has vanished is always noticed.
    pub fn verify(&self, after: Option<Blob>) -> Result<Checked> {
        let mut checked = Checked::default();
        if after.is_none() {
            checked.bad = self.bad_endorsements()? + self.missing_tips()?;
        }
        let start = after.map_or(Unbounded, |key| Excluded(key.to_vec()));
        let (mut parsed, mut bytes) = (Vec::new(), 0);
        for row in self.tables.rows((start, Unbounded)) {
            let (key, value) = row?;
            if key.first() == Some(&(Table::Entries as u8)) {
                let place = tables::place_in(&key)?;
                let entry =
                    codec::decode::<RawEntry>(&value).and_then(|raw| raw.parse(self.fleet).ok());
                parsed.extend(entry.filter(|entry| entry.place() == place));
                checked.entries += 1;
            }
            bytes += key.len() + value.len();
            if bytes >= PAGE_BYTES_MAX {
                checked.next = Some(key.into());
                break;
            }
        }
        checked.bad += checked.entries;
        self.cell_keys(&parsed)?.check(parsed, |verdict| {
            checked.bad -= u64::from(verdict.map_or(Ok(false), |entry| self.is_linked(&entry))?);
            Ok(())
        })?;
        Ok(checked)
    }

    fn is_linked(&self, entry: &Entry) -> Result<bool> {
        let follows = match entry.parent() {
            Some(parent) => self.holds(Item::Entry(parent))? != self.is_gap(parent)?,
            None => true,
        };
        Ok(follows && self.tables.has(&Table::Timeline.key().order(entry.order()))?)
    }

    fn missing_tips(&self) -> Result<u64> {
        let mut missing = 0;
        for place in self.tables.keys(&Table::Tips.key(), tables::place_in)? {
            missing += u64::from(!self.holds(Item::Entry(place))?);
        }
        Ok(missing)
    }

    fn bad_endorsements(&self) -> Result<u64> {
        let mut bad = 0;
        for row in self.tables.rows(Table::Articles.key().all()) {
            let (key, value) = row?;
            let article = codec::decode::<Signed>(&value).map(|it| Article::verify(it, self.owner));
            bad += u64::from(!matches!(article, Some(Ok(it)) if key.ends_with(&it.id().0)));
        }
        for id in self.tables.keys(&Table::Cells.key(), tables::id_in)?.into_iter().map(CellId) {
            let (cell, signed) = self.cell(id)?.ok_or_else(tables::dangling)?;
            bad += u64::from(cell.id() != id || self.check_cell(&cell, &signed)?.is_err());
        }
        Ok(bad)
    }
}

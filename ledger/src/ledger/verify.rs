//! Checking a store again.

use std::ops::Bound::{Excluded, Unbounded};

use serde::{Deserialize, Serialize};

use super::read::PAGE_BYTES_MAX;
use crate::entry::{Entry, Unverified};
use crate::store::{HEADING_BYTES, Result};
use crate::tables::{self, Table};
use crate::{Article, Blob, CellId, Flaw, Item, Ledger, codec};

/// Where a check goes on.
#[derive(Serialize, Deserialize)]
enum Cursor {
    /// At this position in the log.
    Log(u64),
    /// After this key in the index.
    Index(Vec<u8>),
}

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
    /// Reads a page of the log, or after that of the index. It checks each entry's signature and
    /// payload, and that it is filed and linked rightly. The first page also checks every
    /// endorsement and tip.
    ///
    /// An entry is a tip or another's predecessor, so one that has vanished is always noticed.
    pub fn verify(&self, after: Option<Blob>) -> Result<Checked> {
        let mut checked = Checked::default();
        let mut cursor = after.and_then(|bytes| codec::decode(&bytes));
        if cursor.is_none() {
            checked.bad = self.bad_endorsements()? + self.missing_tips()?;
            cursor = Some(Cursor::Log(HEADING_BYTES));
        }
        if let Some(Cursor::Log(start)) = cursor {
            let (log, mut position) = (&self.tables.store.log, start);
            while position < log.end().position && position - start < PAGE_BYTES_MAX as u64 {
                position = log.transaction(position)?.end.position;
            }
            let is_done = position >= log.end().position;
            cursor = Some(if is_done { Cursor::Index(Vec::new()) } else { Cursor::Log(position) });
        }
        if let Some(Cursor::Index(after)) = cursor {
            cursor = self.verify_rows(after, &mut checked)?.map(Cursor::Index);
        }
        checked.next = cursor.map(|cursor| codec::encode(&cursor).into());
        Ok(checked)
    }

    /// Gives the key after which to go on.
    fn verify_rows(&self, after: Vec<u8>, checked: &mut Checked) -> Result<Option<Vec<u8>>> {
        let (mut parsed, mut bytes, mut next) = (Vec::new(), 0, None);
        for row in self.tables.rows((Excluded(after), Unbounded)) {
            let (key, value) = row?;
            if key.first() == Some(&(Table::Entries as u8)) {
                let entry = self.entry_in(&key)?;
                bytes += entry.raw.size();
                let is_filed =
                    self.tables.has(&Table::Entries.filing(&entry))? && self.is_linked(&entry)?;
                parsed.extend(entry.raw.parse(self.fleet).ok().filter(|_| is_filed));
                checked.entries += 1;
            }
            bytes += key.len() + value.len();
            if bytes >= PAGE_BYTES_MAX {
                next = Some(key);
                break;
            }
        }
        checked.bad += checked.entries;
        let signatures = self.cell_keys(&parsed)?.check_all(&Vec::from_iter(&parsed));
        for (entry, signature) in parsed.into_iter().zip(signatures) {
            let is_its_word = match signature {
                Err(Flaw::Tampered) => self.is_vouched_for(&entry)?,
                signature => signature.is_ok(),
            };
            let is_redacted = entry.is_erased() && self.is_redacted(entry.place().id)?;
            checked.bad -= u64::from(is_its_word && entry.check_payload(is_redacted).is_ok());
        }
        Ok(next)
    }

    /// A cell may stand by an entry that it signed badly, and the owner by its tips.
    fn is_vouched_for(&self, entry: &Unverified) -> Result<bool> {
        let is_tip = self.tables.has(&Table::Tips.place(entry.place()))?;
        Ok(entry.is_pinned_by_id()
            && (!is_tip || self.is_reached(entry.place())? || self.is_resettling()?))
    }

    fn is_linked(&self, entry: &Entry) -> Result<bool> {
        let follows = match entry.parent() {
            Some(parent) => self.holds(Item::Entry(parent))? != self.is_gap(parent)?,
            None => true,
        };
        Ok(follows && self.arrival_in(Table::Timeline.key(), entry)?.is_some())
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
            let article =
                Article::verify(self.tables.signed_at(tables::value(&value)?)?, self.owner);
            bad += u64::from(!matches!(article, Ok(it) if key.ends_with(&it.id().0)));
        }
        for id in self.tables.keys(&Table::Cells.key(), tables::id_in)?.into_iter().map(CellId) {
            let (cell, signed) = self.cell(id)?.ok_or_else(tables::dangling)?;
            bad += u64::from(cell.id() != id || self.check_cell(&cell, &signed)?.is_err());
        }
        Ok(bad)
    }
}

//! The ledger as a file of JSON lines that any vessel of its fleet can check and merge.
//!
//! A heading comes first, then the articles, then each cell's endorsement and entries, then an
//! end line. Each line stands alone, so a damaged one costs only itself.

use serde::{Deserialize, Serialize};

use super::read::{PAGE_BYTES_MAX, PAGE_ROWS_MAX};
use crate::store::Result;
use crate::tables::{self, Table};
use crate::{ArticleId, Batch, FleetId, Item, Ledger, RawEntry, Signed};

/// The version in an export's heading.
pub const EXPORT_VERSION: u32 = 1;

/// One line of an export.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record {
    /// The first line.
    CreaturaLedger {
        /// See [`EXPORT_VERSION`].
        version: u32,
        /// Whose ledger it is.
        fleet: FleetId,
    },
    /// An article.
    Article(Signed),
    /// A cell's endorsement.
    Cell(Signed),
    /// An entry.
    Entry(RawEntry),
    /// The last line, which shows that the file is whole.
    End {
        /// How many entries precede it.
        entries: u64,
    },
}

impl Batch {
    /// Adds what a line carries. A heading or an end line carries nothing.
    pub fn push(&mut self, record: Record) {
        match record {
            Record::Article(article) => self.articles.push(article),
            Record::Cell(cell) => self.cells.push(cell),
            Record::Entry(entry) => self.entries.push(entry),
            Record::CreaturaLedger { .. } | Record::End { .. } => {}
        }
    }
}

/// Part of an export, without its first and last lines.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Records {
    /// The lines.
    pub records: Vec<Record>,
    /// Where to go on, unless this was the end.
    pub next: Option<Item>,
}

impl Ledger {
    /// A page of all that follows `after`.
    pub fn export(&self, after: Option<Item>) -> Result<Records> {
        let mut left = &[Table::Articles, Table::Entries, Table::Proofs][..];
        let (mut cursor, mut cell) = (None, None);
        if let Some(Item::Article(id)) = after {
            cursor = Some(Table::Articles.at(&id.0));
        } else if let Some(Item::Entry(place)) = after {
            let (table, entry) = self.locate(place)?.ok_or_else(tables::dangling)?;
            left = &left[1 + usize::from(table == Table::Proofs)..];
            (cursor, cell) = (Some(left[0].filing(&entry)), Some(place.cell));
        }
        let (mut records, mut bytes) = (Vec::new(), 0);
        let rows_of = |table: &Table| self.tables.rows(table.key().after(cursor.clone()));
        for row in left.iter().flat_map(rows_of) {
            let (key, value) = row?;
            let item = if key[0] == Table::Articles as u8 {
                let article = self.tables.signed_at(tables::value(&value)?)?;
                bytes += article.0.len();
                records.push(Record::Article(article));
                Item::Article(ArticleId(tables::id_in(&key)?))
            } else {
                let entry = self.entry_in(&key)?;
                let place = entry.place();
                if cell.replace(place.cell) != Some(place.cell) {
                    let (cell, signed) = self.cell(place.cell)?.ok_or_else(tables::dangling)?;
                    // The vessel may have joined since the articles were read.
                    records.extend(self.endorsement_of(cell.vessel)?.map(Record::Article));
                    records.push(Record::Cell(signed));
                }
                bytes += entry.raw.size();
                records.push(Record::Entry(entry.raw));
                Item::Entry(place)
            };
            if records.len() >= PAGE_ROWS_MAX || bytes >= PAGE_BYTES_MAX {
                return Ok(Records { records, next: Some(item) });
            }
        }
        Ok(Records { records, next: None })
    }
}

//! Bringing two ledgers level that were so a moment ago, by what each has gained since.
//!
//! Between upheavals a ledger changes only by arrivals. So its arrivals since a [`Level`] are all
//! that another can lack, if that held everything then.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::transfer::Packer;
use crate::store::Result;
use crate::tables::Table;
use crate::{Batch, Entry, Item, Ledger, Page, Place, VesselId};

/// Past these, comparing frontiers is the cheaper way.
pub const SWAP_ENTRIES_MAX: usize = 256;
const SWAP_BYTES_MAX: usize = 256 << 10;

/// How far a ledger had come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Level {
    /// See [`Ledger::upheavals`].
    pub upheavals: u64,
    /// See [`Ledger::arrival_count`].
    pub arrivals: u64,
}

impl Ledger {
    /// How far it has come.
    pub fn level(&self) -> Level {
        Level { upheavals: self.upheavals(), arrivals: self.arrival_count() }
    }

    /// All that it has gained `since`, for a `peer`, whose own entries are only named. `None` if that
    /// is much, or more than entries.
    pub fn gains_for(&self, since: Level, peer: VesselId) -> Result<Option<Page>> {
        let (mut vessels, mut more) = (BTreeMap::new(), Vec::new());
        let batch = self.gains(since, |entry| {
            let known = vessels.get(&entry.cell()).copied();
            let vessel = known.map_or_else(|| self.vessel_of(entry.cell()), Ok)?;
            vessels.insert(entry.cell(), vessel);
            more.extend((vessel == peer).then_some(Item::Entry(entry.place())));
            Ok(vessel != peer)
        })?;
        Ok(batch.map(|batch| Page { batch, more }))
    }

    /// The same without what the peer has `offered`. `None` also if this ledger lacks any of that.
    pub fn gains_besides(&self, since: Level, offered: &Page) -> Result<Option<Batch>> {
        let mut theirs = BTreeSet::<Place>::new();
        for item in &offered.more {
            match item {
                Item::Entry(place) if self.holds(*item)? => theirs.insert(*place),
                _ => return Ok(None),
            };
        }
        let sent =
            offered.batch.entries.iter().filter_map(|raw| raw.clone().parse(self.fleet).ok());
        theirs.extend(sent.map(|entry| entry.place()));
        self.gains(since, |entry| Ok(!theirs.contains(&entry.place())))
    }

    fn gains(
        &self,
        since: Level,
        mut is_sent: impl FnMut(&Entry) -> Result<bool>,
    ) -> Result<Option<Batch>> {
        let count = self.arrivals.checked_sub(since.arrivals);
        if since.upheavals != self.upheavals()
            || count.is_none_or(|it| it > SWAP_ENTRIES_MAX as u64)
        {
            return Ok(None);
        }
        let mut page = Packer::default();
        for number in since.arrivals..self.arrivals {
            let entry =
                self.entry_at(self.tables.require(&Table::Arrivals.key().number(number))?)?;
            if is_sent(&entry)? {
                page.add(self, entry)?;
            }
            if page.bytes > SWAP_BYTES_MAX {
                return Ok(None);
            }
        }
        Ok(Some(page.into_batch()))
    }
}

//! The ledger: a set of verified entries and articles in a store.
//!
//! This file opens it and runs transactions. Each other file in the folder adds one group of
//! operations to [`Ledger`].

pub(crate) mod chain;
pub(crate) mod fleet;
mod hubs;
pub(crate) mod merge;
pub(crate) mod portable;
pub(crate) mod read;
pub(crate) mod revocation;
mod salvage;
pub(crate) mod transfer;
pub(crate) mod verify;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::store::{Store, StoreError};
use crate::tables::{self, Table, Tables};
use crate::{
    ArticleId, Branch, CellId, Digest, FleetId, Frontier, Item, Mark, OwnerId, Place, Timestamp,
    VesselId, Want,
};

/// The version of the store's tables. Version 1 is the same, without bundles.
const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Meta {
    owner: OwnerId,
    entries: u64,
    arrivals: u64,
}

/// One vessel's copy of its fleet's ledger.
///
/// Every method that changes it flushes before it returns, and changes nothing if it fails.
pub struct Ledger {
    pub(crate) tables: Tables,
    owner: OwnerId,
    pub(crate) fleet: FleetId,
    entries: u64,
    /// How many entries have ever been filed here.
    arrivals: u64,
    /// Loaded when first needed: a command that only writes never pays for it.
    frontier: Option<Frontier>,
    /// What the transaction in progress has done.
    staged: Staged,
    changes: Changes,
}

#[derive(Default)]
struct Staged {
    now: Timestamp,
    entries: i64,
    arrivals: u64,
    /// Vessels whose entries must be sorted again before it ends.
    revoked: BTreeSet<VesselId>,
    marks: BTreeMap<Mark, bool>,
    changes: Changes,
}

/// What a ledger has gained, in brief. See [`Ledger::take_changes`].
#[derive(Debug, Default)]
pub struct Changes {
    articles: Vec<ArticleId>,
    /// Each cell's highest new entry, and how many it gained.
    cells: BTreeMap<CellId, (Place, u64)>,
    /// Whether a vessel or a hub joined, moved or was revoked.
    pub fleet: bool,
    /// Cells that were found to have forked.
    pub forks: Vec<CellId>,
}

impl Changes {
    /// What another ledger would ask for to gain the same.
    pub fn wants(&self) -> Vec<Want> {
        let articles = self.articles.iter().map(|id| (Item::Article(*id), 1));
        let entries = self.cells.values().map(|(place, count)| (Item::Entry(*place), *count));
        articles.chain(entries).map(|(item, count)| Want { item, count, forked: false }).collect()
    }

    fn gain(&mut self, place: Place, count: u64) {
        let (highest, total) = self.cells.entry(place.cell).or_insert((place, 0));
        (*highest, *total) = (place.max(*highest), *total + count);
    }

    fn absorb(&mut self, later: Self) {
        self.articles.extend(later.articles);
        later.cells.into_values().for_each(|(place, count)| self.gain(place, count));
        self.fleet |= later.fleet;
        self.forks.extend(later.forks);
    }
}

impl Ledger {
    /// Opens the ledger of `owner`'s fleet in `store`. An empty store is an empty ledger.
    pub fn open(store: impl Store + 'static, owner: OwnerId) -> Result<Self, StoreError> {
        let tables = Tables::new(Box::new(store));
        let (entries, arrivals) = match tables.get::<(u32, crate::Blob)>(&Table::Meta.key())? {
            None => (0, 0),
            Some((1..=FORMAT, meta)) => match tables::value(&meta)? {
                Meta { owner: found, entries, arrivals } if found == owner => (entries, arrivals),
                Meta { .. } => return Err(StoreError::damaged("it holds another fleet's ledger")),
            },
            Some((format, _)) => return Err(StoreError::Newer(format)),
        };
        Ok(Self {
            tables,
            owner,
            fleet: owner.fleet(),
            entries,
            arrivals,
            frontier: None,
            staged: Staged::default(),
            changes: Changes::default(),
        })
    }

    /// The fleet's owner.
    pub fn owner(&self) -> OwnerId {
        self.owner
    }

    /// How many entries it holds.
    pub fn entry_count(&self) -> u64 {
        self.entries
    }

    /// A count that grows with each entry that arrives. See [`Ledger::arrivals`].
    pub fn arrival_count(&self) -> u64 {
        self.arrivals
    }

    /// Why its store has failed, if it has, so that it must be dropped and opened again.
    pub fn failure(&self) -> Option<StoreError> {
        self.tables.failure()
    }

    /// One hash for all its entries and articles.
    pub fn digest(&mut self) -> Result<Digest, StoreError> {
        Ok(self.frontier()?.digest(Branch::ROOT))
    }

    /// The summary by which two ledgers find their differences.
    pub fn frontier(&mut self) -> Result<&mut Frontier, StoreError> {
        let frontier = match self.frontier.take() {
            Some(frontier) => frontier,
            None => self.load_frontier()?,
        };
        Ok(self.frontier.insert(frontier))
    }

    /// What it has gained since this was last called.
    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    fn load_frontier(&self) -> Result<Frontier, StoreError> {
        let mut frontier = Frontier::default();
        for row in self.tables.rows(Table::Articles.key().all()) {
            frontier.set(Mark::Article(ArticleId(tables::id_in(&row?.0)?)), true);
        }
        for (table, mark) in
            [(Table::Tips, Mark::Tip as fn(Place) -> Mark), (Table::Gaps, Mark::Gap)]
        {
            for row in self.tables.rows(table.key().all()) {
                frontier.set(mark(tables::place_in(&row?.0)?), true);
            }
        }
        Ok(frontier)
    }

    /// Runs `work`, which stages writes, then flushes them as one. What is held in memory
    /// changes only after that, so a failure leaves no trace.
    pub(crate) fn transact<T>(
        &mut self,
        now: Timestamp,
        work: impl FnOnce(&mut Self) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.staged.now = now;
        let result = work(self);
        let staged = std::mem::take(&mut self.staged);
        let result = result.inspect_err(|_| self.tables.roll_back())?;

        let entries = self.entries.saturating_add_signed(staged.entries);
        let arrivals = self.arrivals + staged.arrivals;
        if !staged.marks.is_empty() || staged.entries != 0 || staged.arrivals != 0 {
            let meta = crate::codec::encode(&Meta { owner: self.owner, entries, arrivals });
            self.tables.put(Table::Meta.key(), &(FORMAT, crate::Blob::from(meta)));
        }
        self.tables.commit()?;

        (self.entries, self.arrivals) = (entries, arrivals);
        if let Some(frontier) = &mut self.frontier {
            staged.marks.into_iter().for_each(|(mark, present)| frontier.set(mark, present));
        }
        self.changes.absorb(staged.changes);
        Ok(result)
    }

    /// A mark that comes and goes within one transaction is forgotten.
    fn stage_mark(&mut self, mark: Mark, present: bool) {
        if self.staged.marks.insert(mark, present) == Some(!present) {
            self.staged.marks.remove(&mark);
        }
    }
}

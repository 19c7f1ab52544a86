//! The ledger: a set of verified entries and articles in a store.
//!
//! This file opens it and runs transactions. Each other file in the folder adds one group of
//! operations to [`Ledger`].

pub(crate) mod chain;
pub(crate) mod fleet;
mod hubs;
pub(crate) mod merge;
mod migration;
pub(crate) mod portable;
pub(crate) mod read;
pub(crate) mod revocation;
mod salvage;
pub(crate) mod transfer;
pub(crate) mod verify;
mod witnesses;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::store::{Store, StoreError};
use crate::tables::{self, Table, Tables};
use crate::{
    ArticleId, Branch, CellId, Digest, FleetId, Frontier, Incarnation, Item, Mark, OwnerId, Place,
    Timestamp, Uptime, VesselId, Want,
};

/// The version of the store's tables. See `migration.rs` for the earlier ones.
const FORMAT: u32 = 3;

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
    format: u32,
    incarnation: Option<Incarnation>,
    pub(crate) uptime: Option<Uptime>,
    pub(crate) is_fresh: bool,
    /// How often it has gained anything since it was opened.
    revision: u64,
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
        let (format, entries, arrivals) = match tables
            .get::<(u32, crate::Blob)>(&Table::Meta.key())?
        {
            None => (FORMAT, 0, 0),
            Some((format @ 1..=FORMAT, meta)) => match tables::value(&meta)? {
                Meta { owner: found, entries, arrivals } if found == owner => {
                    (format, entries, arrivals)
                }
                Meta { .. } => return Err(StoreError::damaged("it holds another fleet's ledger")),
            },
            Some((format, _)) => return Err(StoreError::Newer(format)),
        };
        let mut ledger = Self {
            tables,
            format,
            incarnation: None,
            uptime: None,
            is_fresh: false,
            revision: 0,
            owner,
            fleet: owner.fleet(),
            entries,
            arrivals,
            frontier: None,
            staged: Staged::default(),
            changes: Changes::default(),
        };
        if format < FORMAT {
            ledger.migrate()?;
        }
        ledger.incarnation = ledger.stored_incarnation()?;
        Ok(ledger)
    }

    /// The owner of the fleet whose ledger is in `store`, unless that is empty.
    pub fn owner_in(store: &impl Store) -> Result<Option<OwnerId>, StoreError> {
        let Some(row) = store.get(&[Table::Meta as u8])? else { return Ok(None) };
        let (_, meta): (u32, crate::Blob) = tables::value(&row)?;
        Ok(Some(tables::value::<Meta>(&meta)?.owner))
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

    /// A count that grows with whatever it gains, entry or article, while it is open.
    pub fn revision(&self) -> u64 {
        self.revision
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
        let has_gained = !staged.marks.is_empty() || staged.entries != 0 || staged.arrivals != 0;
        if has_gained {
            self.stage_meta(entries, arrivals);
        }
        self.tables.commit()?;

        self.revision += u64::from(has_gained);
        (self.entries, self.arrivals) = (entries, arrivals);
        if let Some(frontier) = &mut self.frontier {
            staged.marks.into_iter().for_each(|(mark, present)| frontier.set(mark, present));
        }
        self.changes.absorb(staged.changes);
        Ok(result)
    }

    fn stage_meta(&mut self, entries: u64, arrivals: u64) {
        let meta = crate::codec::encode(&Meta { owner: self.owner, entries, arrivals });
        self.tables.put(Table::Meta.key(), &(self.format, crate::Blob::from(meta)));
    }

    /// A mark that comes and goes within one transaction is forgotten.
    fn stage_mark(&mut self, mark: Mark, present: bool) {
        if self.staged.marks.insert(mark, present) == Some(!present) {
            self.staged.marks.remove(&mark);
        }
    }
}

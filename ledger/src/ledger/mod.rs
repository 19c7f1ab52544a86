//! The ledger: a set of verified entries and articles in a store.
//!
//! This file opens it and runs transactions. Each other file in the folder adds one group of
//! operations to [`Ledger`].

mod authorship;
pub(crate) mod chain;
pub mod checkpoint;
pub(crate) mod fleet;
mod hubs;
pub(crate) mod incarnation;
mod invariants;
pub(crate) mod keyring;
mod lists;
mod locks;
pub(crate) mod merge;
pub(crate) mod portable;
pub(crate) mod read;
mod redaction;
mod replay;
mod resettle;
pub(crate) mod revocation;
mod salvage;
pub(crate) mod swap;
pub(crate) mod tickets;
pub(crate) mod transfer;
pub(crate) mod verify;
pub mod view;
pub(crate) mod weighing;

use std::collections::BTreeMap;
use std::ops::DerefMut;

use crate::privacy::Reader;
use crate::store::{Bookmark, Moment, Recent, Result, Store, StoreError};
use crate::tables::{Table, Tables};
use crate::view::{Cursors, View};
use crate::{
    ArticleId, Branch, CellId, Digest, Entry, FleetId, Frontier, Incarnation, Item, Mark, OwnerId,
    Place, Timestamp, Uptime, VesselKeys, Want,
};

/// Such a step takes some tens of milliseconds.
const STEP_ENTRIES_USUAL: usize = 1024;
/// The tables in one of which each entry is filed.
const SHELVES: [Table; 3] = [Table::Entries, Table::Proofs, Table::Aside];

/// One vessel's copy of its fleet's ledger.
///
/// Every method that changes it flushes before it returns, and changes nothing if it fails.
pub struct Ledger {
    /// Its rows, and those of its views.
    pub tables: Tables,
    /// For views that note when things arrive. The ledger only passes it on.
    pub uptime: Option<Uptime>,
    /// How many entries one step of a revocation looks at. A simulation sets it low.
    pub step_entries: usize,
    pub(crate) views: Vec<&'static View>,
    pub(crate) cursors: Cursors,
    owner: OwnerId,
    pub(crate) fleet: FleetId,
    incarnation: Option<Incarnation>,
    /// One that found no room on the disk.
    next_incarnation: Option<Incarnation>,
    /// How often it has gained anything since it was opened.
    revision: u64,
    entries: u64,
    /// How many entries have ever been filed here.
    arrivals: u64,
    /// What the transaction in progress has done.
    staged: Staged,
    changes: Changes,
    recent: Recent<Entry>,
    positions: Recent<u64, Place>,
    /// A hub has none.
    reader: Option<Reader>,
    /// Whether the log may hold text that is redacted.
    has_erasures: bool,
}

#[derive(Default)]
struct Staged {
    is_open: bool,
    moment: Moment,
    /// Where it ends in the log, if it is there already.
    replayed: Option<Bookmark>,
    /// If they have changed.
    cursors: Option<Cursors>,
    entries: i64,
    arrivals: u64,
    marks: BTreeMap<Mark, bool>,
    changes: Changes,
}

/// What a ledger has gained, in brief. See [`Ledger::take_changes`].
#[derive(Debug, Default)]
pub struct Changes {
    articles: Vec<ArticleId>,
    /// Each cell's highest new entry, and how many it gained.
    cells: BTreeMap<CellId, (Place, u64)>,
    /// Whether a vessel or a hub was invited, joined, moved or was revoked.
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
    /// Opens the ledger of `owner`'s fleet in `store`, with no views. An empty store is an empty ledger.
    /// It has no keys, as suits a hub: it reads nothing that is encrypted, and would write in the clear.
    pub fn open(store: Store, owner: OwnerId) -> Result<Self> {
        Self::open_with(store, owner, &[])
    }

    /// The same with `views`. Unlike one that is attached later, they take in what the index
    /// lacks just as they first did.
    pub fn open_with(store: Store, owner: OwnerId, views: &[&'static View]) -> Result<Self> {
        Self::open_for(store, owner, None, views)
    }

    /// The same as a `vessel`, which reads by its shares of the fleet's keys, and encrypts all that it
    /// writes. Its seed must be random, and new for each opening.
    pub fn open_as(
        store: Store,
        owner: OwnerId,
        (vessel, seed): (&VesselKeys, [u8; 32]),
        views: &[&'static View],
    ) -> Result<Self> {
        Self::open_for(store, owner, Some(Reader::new(vessel, seed)), views)
    }

    fn open_for(
        store: Store,
        owner: OwnerId,
        reader: Option<Reader>,
        views: &[&'static View],
    ) -> Result<Self> {
        if store.owner()?.is_some_and(|found| found != owner) {
            return Err(StoreError::damaged("it holds another fleet's ledger"));
        }
        let mut ledger = Self {
            tables: Tables::new(store, owner),
            uptime: None,
            step_entries: STEP_ENTRIES_USUAL,
            views: Vec::new(),
            cursors: Cursors::default(),
            incarnation: None,
            next_incarnation: None,
            revision: 0,
            owner,
            fleet: owner.fleet(),
            entries: 0,
            arrivals: 0,
            staged: Staged::default(),
            changes: Changes::default(),
            recent: Recent::default(),
            positions: Recent::default(),
            reader,
            has_erasures: false,
        };
        match ledger.load(views) {
            Err(StoreError::BadIndex) => ledger.rebuild(views)?,
            loaded => loaded?,
        }
        // On a full disk it should still serve what it has.
        _ = ledger.erase();
        ledger.mend()?;
        Ok(ledger)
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

    /// A count that grows with whatever can change the meaning of entries that it holds: each
    /// article, and each step of a revocation.
    pub fn upheavals(&self) -> u64 {
        self.cursors.upheavals
    }

    /// Whether its store would take a write.
    pub fn has_room(&self) -> bool {
        self.tables.store.log.has_room()
    }

    /// Why its store has failed, if it has, so that it must be opened again. See [`Ledger::mend`].
    pub fn failure(&self) -> Option<StoreError> {
        self.tables.store.failure()
    }

    /// One hash for all its entries and articles.
    pub fn digest(&self) -> Result<Digest> {
        self.frontier().digest(Branch::ROOT)
    }

    /// The summary by which two ledgers find their differences.
    pub fn frontier(&self) -> Frontier<'_> {
        Frontier(&self.tables)
    }

    /// What it has gained since this was last called.
    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    /// Runs `work`, which stages writes, then flushes them as one. What is held in memory changes
    /// only after that, so a failure leaves no trace. Within another transaction, it is part of that.
    pub fn transact<T>(
        &mut self,
        now: Timestamp,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        Self::transact_in(&mut &mut *self, now, |ledger| work(ledger))
    }

    /// The same for something that wraps a ledger, and may fail in ways of its own.
    pub fn transact_in<W: DerefMut<Target = Self>, T, E: From<StoreError>>(
        wrapper: &mut W,
        now: Timestamp,
        work: impl FnOnce(&mut W) -> Result<T, E>,
    ) -> Result<T, E> {
        if wrapper.staged.is_open {
            return work(wrapper);
        }
        let moment = Moment { now, uptime: wrapper.uptime, is_late: false };
        wrapper.staged = Staged { is_open: true, moment, ..Staged::default() };
        let result = work(wrapper);
        let staged = std::mem::take(&mut wrapper.staged);
        let is_new = staged.replayed.is_none() && wrapper.tables.store.log.staged_bytes() > 0;
        let result = result.and_then(|result| Ok(wrapper.commit(staged).map(|()| result)?));
        if result.is_err() {
            wrapper.roll_back();
        } else if is_new && wrapper.has_erasures {
            _ = wrapper.erase();
        }
        result
    }

    /// A key may have come with what is undone.
    fn roll_back(&mut self) {
        self.tables.roll_back();
        self.forget_keys();
    }

    fn forget_entries(&mut self) {
        (self.recent, self.positions) = Default::default();
    }

    fn forget_keys(&mut self) {
        self.forget_entries();
        self.reader
            .iter_mut()
            .for_each(|it| (*it.keys.get_mut(), *it.current.get_mut()) = Default::default());
    }

    /// Runs `work`, whose writes follow from what is in the log, and so are not logged.
    fn derive<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.tables.is_deriving, true);
        let result = work(self);
        self.tables.is_deriving = outer;
        result
    }

    /// A transaction at an earlier `moment` that only derives, and so needs no room on the disk.
    fn reindex<T>(
        &mut self,
        moment: Moment,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let uptime = std::mem::replace(&mut self.uptime, moment.uptime);
        let result = self.transact(moment.now, |ledger| {
            ledger.staged.moment = moment;
            ledger.derive(work)
        });
        self.uptime = uptime;
        result
    }

    /// The time that the transaction in progress was given.
    pub fn transaction_time(&self) -> Timestamp {
        self.staged.moment.now
    }

    /// Has [`Changes::fleet`] set once the transaction in progress is flushed.
    pub fn stage_fleet_change(&mut self) {
        self.staged.changes.fleet = true;
    }

    pub(crate) fn stage_cursors(&mut self, change: impl FnOnce(&mut Cursors)) {
        change(self.staged.cursors.get_or_insert_with(|| self.cursors.clone()));
    }

    fn commit(&mut self, staged: Staged) -> Result<()> {
        let entries = self.entries.saturating_add_signed(staged.entries);
        let arrivals = self.arrivals + staged.arrivals;
        let upheavals = staged.cursors.as_ref().map(|cursors| cursors.upheavals);
        let has_gained = upheavals > Some(self.cursors.upheavals) || staged.arrivals != 0;
        let mut cursors = staged.cursors.or_else(|| has_gained.then(|| self.cursors.clone()));
        if let Some(cursors) = &mut cursors {
            self.views.iter().for_each(|view| cursors.advance(view, arrivals));
            self.derive(|ledger| {
                ledger.tables.put(Table::Meta.key(), &(entries, arrivals, cursors));
                Frontier::change(&mut ledger.tables, &staged.marks)
            })?;
        }
        self.tables.commit(staged.moment, staged.replayed)?;

        self.revision += u64::from(has_gained);
        (self.entries, self.arrivals) = (entries, arrivals);
        cursors.into_iter().for_each(|cursors| self.cursors = cursors);
        self.changes.absorb(staged.changes);
        Ok(())
    }

    /// A mark that comes and goes within one transaction is forgotten.
    fn stage_mark(&mut self, mark: Mark, present: bool) {
        if self.staged.marks.insert(mark, present) == Some(!present) {
            self.staged.marks.remove(&mark);
        }
    }
}

//! Views: indexes that give entries a meaning, which the ledger itself does not know.
//!
//! A view is told of each entry and article in the transaction that brings it, so it is never
//! behind while the ledger is open. The store remembers each view's version and how far it has
//! come in the order of arrival. On opening, a view that has missed entries catches up, and one
//! that is new, has another version or has missed an article or a step of a revocation is built again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::checkpoint::{Extract, Logged, Parts};
use crate::store::{Moment, Result};
pub use crate::tables::{Key, Tables, dangling, id_in, place_in, value};
use crate::tables::{LETTERS, Table};
use crate::{Article, Entry, Item, Ledger, Timestamp, VesselId};

/// Rows or entries in one transaction of a view that is being built.
const STEP_ROWS_MAX: usize = 4096;

/// An index over a ledger. Its functions stage rows in [`Ledger::tables`], and what they derive
/// must not depend on the order of arrival.
#[derive(Debug)]
pub struct View {
    /// What the store knows it by.
    pub name: &'static str,
    /// Raise it when rows that are stored would be wrong or lacking.
    pub version: u32,
    /// The letters of the tables that are emptied when it is built again.
    pub derived: &'static [u8],
    /// The letters of the tables that are kept then.
    pub local: &'static [u8],
    /// Those of them that are emptied when the store turns out to be a copy.
    pub uncopied: &'static [u8],
    /// Takes in an entry, whose texts read as [`crate::REDACTED`] here.
    pub add_entry: fn(&mut Ledger, &Entry, Arrival) -> Result<()>,
    /// Takes in an article.
    pub add_article: fn(&mut Ledger, &Article) -> Result<()>,
    /// Hears that a vessel's first revocation has just arrived.
    pub note_cut: fn(&mut Ledger, VesselId) -> Result<()>,
    /// Forgets an entry that a revocation has made void. It can still be read.
    pub take_back: fn(&mut Ledger, &Entry) -> Result<()>,
    /// After all of those, is shown each of that vessel's entries that stay.
    pub keep: fn(&mut Ledger, &Entry) -> Result<()>,
    /// Ends each step over so many entries, with as much of what it has put off. True if more is left.
    pub tidy: fn(&mut Ledger, usize) -> Result<bool>,
    /// For a checkpoint: the extracts that something has changed. It adds their parts to those that
    /// are made already, and leaves those out.
    pub extract: fn(&Ledger, Logged<'_>, &mut Parts) -> Result<Vec<Extract>>,
    /// For a checkpoint: what every runner needs, unless that is the whole ledger.
    pub open: fn(&Ledger, Timestamp) -> Result<Option<Vec<Item>>>,
    /// What it shows to a process that can't open the ledger, and knows the view only by name.
    pub report: fn(&Ledger) -> Result<serde_json::Value>,
}

impl View {
    /// One that keeps nothing, from which to take what a view has no use for.
    pub const EMPTY: Self = Self {
        name: "",
        version: 1,
        derived: &[],
        local: &[],
        uncopied: &[],
        add_entry: |_, _, _| Ok(()),
        add_article: |_, _| Ok(()),
        note_cut: |_, _| Ok(()),
        take_back: |_, _| Ok(()),
        keep: |_, _| Ok(()),
        tidy: |_, _| Ok(false),
        extract: |_, _, _| Ok(Vec::new()),
        open: |_, _| Ok(Some(Vec::new())),
        report: |_| Ok(serde_json::Value::Null),
    };
}

/// How an entry comes to a view.
#[derive(Clone, Copy)]
pub struct Arrival {
    /// How many arrived before it.
    pub number: u64,
    /// Whether it arrived long ago, and the view is catching up.
    pub is_replay: bool,
}

/// How far the views of a store have come.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Cursors {
    /// See [`Ledger::upheavals`].
    pub(crate) upheavals: u64,
    views: BTreeMap<String, Cursor>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Cursor {
    version: u32,
    upheavals: u64,
    arrivals: u64,
}

impl Cursors {
    pub(crate) fn advance(&mut self, view: &View, arrivals: u64) {
        let cursor = Cursor { version: view.version, upheavals: self.upheavals, arrivals };
        self.views.insert(view.name.to_owned(), cursor);
    }
}

impl Ledger {
    /// Brings `view` up to date, in steps that survive a crash, and keeps it so from now on.
    pub fn attach(&mut self, view: &'static View) -> Result<()> {
        let others = self.views.iter().flat_map(|other| [other.derived, other.local]);
        let mut taken = others.flatten().chain(LETTERS);
        let is_own = |letter| view.derived.contains(letter) || view.local.contains(letter);
        assert!(!taken.any(is_own), "the view {} has another's table", view.name);

        let current = (view.version, self.cursors.upheavals);
        let mut from = match self.cursors.views.get(view.name) {
            Some(cursor) if (cursor.version, cursor.upheavals) == current => cursor.arrivals,
            _ => self.restart_view(view).map(|()| 0)?,
        };
        let show = (self.tables.store.meter)("indexing the ledger");
        while from < self.arrival_count() {
            let end = self.arrival_count().min(from + STEP_ROWS_MAX as u64);
            self.reindex(Moment::unknown(), |ledger| {
                (from..end).try_for_each(|number| ledger.replay(view, number))?;
                ledger.stage_cursors(|cursors| cursors.advance(view, end));
                Ok(())
            })?;
            from = end;
            show(from, self.arrival_count());
        }
        self.views.push(view);
        Ok(())
    }

    /// What the view of that name reports; `None` if it is not attached.
    pub fn report(&self, name: &str) -> Result<Option<serde_json::Value>> {
        self.views.iter().find(|view| view.name == name).map(|view| (view.report)(self)).transpose()
    }

    /// Empties the view, and gives it every article. An empty ledger stays unwritten.
    fn restart_view(&mut self, view: &'static View) -> Result<()> {
        if !self.tables.has(&Table::Meta.key())? {
            return Ok(());
        }
        for letter in view.derived {
            while self.reindex(Moment::default(), |ledger| {
                ledger.stage_cursors(|cursors| _ = cursors.views.remove(view.name));
                ledger.tables.remove_rows(Key::of(*letter).all(), STEP_ROWS_MAX)
            })? == STEP_ROWS_MAX
            {}
        }
        self.reindex(Moment::default(), |ledger| {
            for (_, position) in ledger.tables.pairs(&Table::Articles.key(), id_in)? {
                ledger.show_article(&[view], &ledger.article_at(position)?, position)?;
            }
            ledger.stage_cursors(|cursors| cursors.advance(view, 0));
            Ok(())
        })
    }

    /// An entry that has become void is passed over, as is the first arrival of one that came back.
    fn replay(&mut self, view: &'static View, number: u64) -> Result<()> {
        if let Some(entry) = self.arrived(Table::Timeline.key(), number)? {
            self.show_entry(&[view], &entry, Arrival { number, is_replay: true })?;
        }
        Ok(())
    }

    pub(crate) fn tell_views(
        &mut self,
        tell: impl Fn(&View, &mut Self) -> Result<()>,
    ) -> Result<()> {
        (0..self.views.len()).try_for_each(|index| tell(self.views[index], self))
    }
}

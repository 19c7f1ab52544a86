//! The two halves of moving entries: saying what this ledger lacks, and serving what another does.
//!
//! A want names an entry by hash and asks for a run of its ancestors, newest first. So a
//! transfer follows one branch of a fork, can stop and resume anywhere, and brings a release
//! before the claim that it ends.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::store::Result;
use crate::tables::{self, Table};
use crate::{ArticleId, Batch, CellId, Entry, Ledger, Place, Signed};

/// How many gaps below an offered entry are asked for with it.
const GAPS_PER_ITEM_MAX: usize = 4;

/// Something that a ledger can hold. Articles sort first, because entries depend on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Item {
    /// An article of the charter.
    Article(ArticleId),
    /// An entry.
    Entry(Place),
}

/// A request for an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Want {
    /// The article, or the newest entry of the run.
    pub item: Item,
    /// How many entries: this one and those before it.
    pub count: u64,
    /// The asker has another entry at that sequence number, so it can't tell how far back the
    /// branches part, and `count` is only a least.
    pub forked: bool,
}

/// A bounded batch, and pointers to what its sender holds beyond it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    /// The items, with their endorsements.
    pub batch: Batch,
    /// Where to go on.
    pub more: Vec<Item>,
}

impl Ledger {
    /// Whether the ledger holds `item`, if only as proof for a revocation.
    pub fn holds(&self, item: Item) -> Result<bool> {
        match item {
            Item::Article(id) => self.tables.has(&Table::Articles.at(&id.0)),
            Item::Entry(place) => Ok(self.find(place)?.is_some()),
        }
    }

    /// What to ask of a peer that holds `offered`, articles first.
    ///
    /// For an entry that the ledger has, that is the nearest gaps below it: another peer may have
    /// brought the entry a moment ago, but not yet all that precedes it. For one that no revocation
    /// of its vessel is known to reach, it is what they do reach below it. So such a chain is fetched
    /// only downwards from its trusted tips, even from a peer that has yet to cut it there.
    pub fn wants(&self, offered: &[Item]) -> Result<Vec<Want>> {
        let mut lacking = BTreeSet::new();
        for &item in offered {
            let void = if let Item::Entry(place) = item { self.is_void(place)? } else { false };
            if !void && !self.holds(item)? {
                lacking.insert(item);
            } else if let (true, Item::Entry(place)) = (void, item) {
                lacking
                    .extend(self.awaited(place, GAPS_PER_ITEM_MAX)?.into_iter().map(Item::Entry));
            } else if let Item::Entry(place) = item {
                let gaps = self.tables.rows_back(Table::Gaps.at(&place.cell.0).below(place.seq));
                for row in gaps.take(GAPS_PER_ITEM_MAX) {
                    lacking.insert(Item::Entry(tables::place_in(&row?.0)?));
                }
            }
        }
        let before = [None].into_iter().chain(lacking.iter().copied().map(Some));
        lacking.iter().zip(before).map(|(item, before)| self.want(*item, before)).collect()
    }

    /// The run stops short of what is held, and of the item wanted `before` it.
    fn want(&self, item: Item, before: Option<Item>) -> Result<Want> {
        let Item::Entry(place) = item else { return Ok(Want { item, count: 1, forked: false }) };
        let through = place.seq.saturating_add(1);
        let nearest = self.tables.rows_back(Table::Entries.at(&place.cell.0).below(through)).next();
        let nearest = nearest.map(|row| tables::spot_in(&row?.0)).transpose()?;
        let count = nearest.map_or(through, |(seq, _)| place.seq - seq);
        let apart = match before {
            Some(Item::Entry(before)) if before.cell == place.cell => place.seq - before.seq,
            _ => count,
        };
        Ok(Want { item, count: count.min(apart).max(1), forked: count == 0 })
    }

    /// As much of `wants` as the ledger holds, stopping once the page has `bytes_max`.
    pub fn serve(&self, wants: &[Want], bytes_max: usize) -> Result<Page> {
        let mut page = Packer::default();
        let mut more = Vec::new();
        for want in wants {
            let mut next = Some(want.item);
            for _ in 0..want.count {
                let Some(item) = next.filter(|_| page.bytes < bytes_max) else { break };
                next = match item {
                    Item::Article(id) => {
                        page.article(self.tables.signed(&Table::Articles.at(&id.0))?);
                        None
                    }
                    Item::Entry(place) => page.entry(self, place)?.map(Item::Entry),
                };
            }
            if let Some(item) = next
                && self.holds(item)?
            {
                more.push(item);
            }
        }
        more.retain(|item| !matches!(item, Item::Entry(place) if page.places.contains(place)));
        Ok(Page { batch: page.into_batch(), more })
    }
}

/// Fills a batch, bringing along each entry's endorsements and nothing twice.
#[derive(Default)]
pub(super) struct Packer {
    batch: Batch,
    pub(super) bytes: usize,
    articles: BTreeMap<crate::Digest, Signed>,
    cells: BTreeSet<CellId>,
    places: BTreeSet<Place>,
}

impl Packer {
    pub(super) fn into_batch(self) -> Batch {
        Batch { articles: self.articles.into_values().collect(), ..self.batch }
    }

    pub(super) fn article(&mut self, article: Option<Signed>) {
        let Some(article) = article else { return };
        let bytes = article.0.len();
        if self.articles.insert(article.hash(), article).is_none() {
            self.bytes += bytes;
        }
    }

    /// Packs the entry if the ledger holds it, and returns the one before.
    pub(super) fn entry(&mut self, ledger: &Ledger, place: Place) -> Result<Option<Place>> {
        if self.places.contains(&place) {
            return Ok(None);
        }
        let Some(entry) = ledger.find(place)? else { return Ok(None) };
        let parent = entry.parent();
        self.add(ledger, entry).map(|()| parent)
    }

    pub(super) fn add(&mut self, ledger: &Ledger, entry: Entry) -> Result<()> {
        let place = entry.place();
        self.places.insert(place);
        if self.cells.insert(place.cell) {
            let (cell, signed) = ledger.cell(place.cell)?.ok_or_else(tables::dangling)?;
            self.article(ledger.endorsement_of(cell.vessel)?);
            self.bytes += signed.0.len();
            self.batch.cells.push(signed);
        }
        self.article(ledger.redaction_of(&entry)?);
        self.bytes += entry.raw.size();
        self.batch.entries.push(entry.raw);
        Ok(())
    }
}

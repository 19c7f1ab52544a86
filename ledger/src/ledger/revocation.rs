//! What a revocation does to a vessel's entries.
//!
//! It comes in two steps. A **ban** has the vessel refused, and voids nothing. Once a majority of
//! witnesses has that, the vessel can win and renew nothing more, and the owner holds all that it
//! ever won. Only then does the revocation cut its chains.
//!
//! A revocation names tips, and *reaches* them and all that they lead back to by hash. Each entry
//! of a revoked vessel is in one of three tables:
//!
//! | reached by | table | in the ledger | relayed |
//! |---|---|---|---|
//! | every revocation of its vessel | `Entries` | yes | yes |
//! | some of them | `Proofs` | no | yes, since it may link a tip to a trusted entry |
//! | none | `Aside` | no | no |
//!
//! Reach only grows as entries arrive, and an entry that is set aside is looked at again when it
//! does. So the outcome does not depend on the order of arrival.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{EDGES, SHELVES};
use crate::entry::Entry;
use crate::store::{Record, Result};
use crate::tables::{self, Key, Table};
use crate::trust::charter::Content;
use crate::view::Cut;
use crate::{
    Article, ArticleId, Author, Ban, CellId, Digest, Ledger, Order, OwnerKey, Place, Revocation,
    Signed, Timestamp, VesselId, codec,
};

/// Tips in one article, which keeps it within an envelope. A longer list takes several.
const TIPS_PER_ARTICLE_MAX: usize = 800;

/// The longest reason, for which an article full of tips has room.
pub const REASON_BYTES_MAX: usize = 1024;

/// The owner's word that a machine is out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revoked {
    /// When, by the owner's clock. It decides nothing.
    pub time: Timestamp,
    /// Why.
    pub reason: String,
    article: ArticleId,
}

/// How much of a vessel's writing a revocation keeps. The default is all that this ledger holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Keep {
    /// The starts of entries' ids. A cell keeps nothing after its entry here, and one with none
    /// here keeps what comes before the latest of them in ledger order.
    pub through: Vec<String>,
    /// Cells that keep nothing.
    pub dropped: Vec<CellId>,
    /// Whether no cell keeps anything.
    pub nothing: bool,
}

/// What revoking a vessel now would keep.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Verdicts {
    /// The tips to name.
    pub tips: Vec<Place>,
    /// Each of its cells.
    pub cells: Vec<Kept>,
}

/// What a revocation would keep of one cell.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kept {
    /// The cell.
    pub author: Author,
    /// Entries that stay.
    pub kept: u64,
    /// Entries that become void.
    pub void: u64,
    /// The last that stays.
    pub last: Option<Order>,
}

impl Ledger {
    /// The earliest ban or revocation of this vessel or hub, if it has one.
    pub fn revoked(&self, node: VesselId) -> Result<Option<Revoked>> {
        let ban: Option<Revoked> = self.tables.get(&Table::Bans.at(&node.0))?;
        let revocations = self.tables.pairs(&Table::Revocations.at(&node.0), tables::id_in)?;
        let all = ban.into_iter().chain(revocations.into_iter().map(|(_, revoked)| revoked));
        Ok(all.min_by_key(|revoked| (revoked.time, revoked.article)))
    }

    /// An article that proves to a node that it was revoked.
    pub fn proof_of_revocation(&self, node: VesselId) -> Result<Option<Signed>> {
        let Some(Revoked { article, .. }) = self.revoked(node)? else { return Ok(None) };
        self.tables.signed(&Table::Articles.at(&article.0))
    }

    /// One article of each revocation, which is enough to shut its node out.
    pub fn revocations(&self) -> Result<Vec<ArticleId>> {
        let tables = [Table::Bans, Table::Revocations].into_iter();
        let rows = tables.flat_map(|table| self.tables.rows(table.key().all()));
        rows.map(|row| Ok(tables::value::<Revoked>(&row?.1)?.article)).collect()
    }

    /// What a revocation would keep. `None` if an id in `keep` begins no single entry of this vessel.
    ///
    /// Times choose only among entries that are here now, and never outrank the chain: an entry
    /// that follows a void one is void, however early it claims to be.
    pub fn weigh_revocation(&self, vessel: VesselId, keep: &Keep) -> Result<Option<Verdicts>> {
        let cells = self.cells_of(vessel)?;
        let mut named = Vec::new();
        for prefix in keep.through.iter().map(|it| it.to_lowercase()) {
            let mut found = Vec::new();
            for cell in &cells {
                for entry in self.listed(&Table::Entries.at(&cell.0)) {
                    found.extend(
                        Some(entry?.order())
                            .filter(|it| it.place.id.to_string().starts_with(&prefix)),
                    );
                }
            }
            let [order] = found[..] else { return Ok(None) };
            named.push(order);
        }
        let limit = named.iter().max().copied();
        let mut verdicts = Verdicts::default();
        for cell in cells {
            // In a named entry's own cell, a branch that it does not follow is void too.
            let mut line = BTreeMap::new();
            let mut next = named.iter().map(|order| order.place).filter(|it| it.cell == cell).max();
            while let Some(place) = next {
                line.insert(place.seq, place);
                next = self.find(place)?.and_then(|entry| entry.parent());
            }
            let end = line.last_key_value().map(|(seq, _)| *seq);
            let (mut tips, mut void) = (BTreeSet::new(), BTreeSet::new());
            let mut summary = Kept { author: self.author(cell)?, kept: 0, void: 0, last: None };
            for entry in self.listed(&Table::Entries.at(&cell.0)) {
                let entry = entry?;
                let place = entry.place();
                let stays = match line.get(&place.seq) {
                    _ if keep.nothing || keep.dropped.contains(&cell) => false,
                    Some(on_line) => *on_line == place,
                    None => {
                        limit.is_none_or(|limit| entry.order() <= limit)
                            && end.is_none_or(|end| place.seq < end)
                            && !entry.parent().is_some_and(|parent| void.contains(&parent))
                    }
                };
                if stays {
                    entry.parent().iter().for_each(|parent| _ = tips.remove(parent));
                    tips.insert(place);
                    summary.kept += 1;
                    summary.last = summary.last.max(Some(entry.order()));
                } else {
                    void.insert(place);
                    summary.void += 1;
                }
            }
            verdicts.tips.extend(tips);
            verdicts.cells.extend((summary.kept + summary.void > 0).then_some(summary));
        }
        Ok(Some(verdicts))
    }

    /// Has every node refuse a vessel or a hub for good. `reason` is cut to [`REASON_BYTES_MAX`].
    pub fn ban(
        &mut self,
        owner: &OwnerKey,
        node: VesselId,
        reason: &str,
        now: Timestamp,
    ) -> Result<()> {
        if self.revoked(node)?.is_some() {
            return Ok(());
        }
        let reason = reason[..reason.floor_char_boundary(REASON_BYTES_MAX)].to_owned();
        let article = Article::new(owner, Content::Ban(Ban { node, time: now, reason }));
        self.transact(now, |ledger| ledger.insert_article(&article).map(drop))
    }

    /// The nodes that are banned, and whose revocation has not followed.
    pub fn half_revoked(&self) -> Result<Vec<VesselId>> {
        let mut nodes = Vec::new();
        for id in self.tables.keys(&Table::Bans.key(), tables::id_in)? {
            nodes.extend((!self.is_cut(VesselId(id))?).then_some(VesselId(id)));
        }
        Ok(nodes)
    }

    /// Shuts a vessel or a hub out for good, keeping `tips` and all that they lead back to.
    /// `reason` is cut to [`REASON_BYTES_MAX`].
    pub fn revoke(
        &mut self,
        owner: &OwnerKey,
        node: VesselId,
        reason: &str,
        tips: &[Place],
        now: Timestamp,
    ) -> Result<()> {
        let reason = &reason[..reason.floor_char_boundary(REASON_BYTES_MAX)];
        let decree = Digest::of("creatura decree", &[&codec::encode(&(node, now, reason, tips))]);
        let parts = tips.chunks(TIPS_PER_ARTICLE_MAX).chain(tips.is_empty().then_some(tips));
        self.transact(now, |ledger| {
            for tips in parts {
                let (reason, tips) = (reason.to_owned(), tips.to_vec());
                let revocation = Revocation { node, decree, time: now, reason, tips };
                ledger.insert_article(&Article::new(owner, Content::Revocation(revocation)))?;
            }
            ledger.resettle()
        })
    }

    pub(super) fn note_ban(&mut self, article: ArticleId, ban: &Ban) -> Result<()> {
        let revoked = Revoked { time: ban.time, reason: ban.reason.clone(), article };
        self.note_revoked(Table::Bans.at(&ban.node.0), revoked)
    }

    fn note_revoked(&mut self, key: Key, new: Revoked) -> Result<()> {
        let known = self.tables.get::<Revoked>(&key)?;
        if known.is_none_or(|revoked| (new.time, new.article) < (revoked.time, revoked.article)) {
            self.tables.put(key, &new);
        }
        self.staged.changes.fleet = true;
        Ok(())
    }

    /// Files a new revocation. [`Ledger::resettle`] must follow in the same transaction.
    pub(super) fn note_revocation(&mut self, id: ArticleId, revocation: &Revocation) -> Result<()> {
        let Revocation { node, decree, time, reason, tips } = revocation;
        let is_first = !self.is_cut(*node)?;
        self.staged.revoked.entry(*node).or_insert(is_first);
        let revoked = Revoked { time: *time, reason: reason.clone(), article: id };
        self.note_revoked(Table::Revocations.at(&node.0).and(&decree.0), revoked)?;
        let list = reach_list(*node, *decree);
        tips.iter().try_for_each(|tip| self.reach(&list, Some(*tip)).map(drop))
    }

    /// For each revocation of a vessel, which may have taken several articles: the list of the
    /// places that it reaches.
    pub(super) fn reaches(&self, vessel: VesselId) -> Result<Vec<Key>> {
        let list = |key: &[u8]| Ok(reach_list(vessel, Digest(tables::id_in(key)?)));
        self.tables.keys(&Table::Revocations.at(&vessel.0), list)
    }

    /// Stages a new entry of a revoked vessel, and all that it links to a tip.
    pub(super) fn insert_revoked(&mut self, entry: &Entry, reaches: &[Key]) -> Result<()> {
        let place = entry.place();
        self.tables.put(Table::Aside.filing(entry), &());
        let mut linked = vec![place];
        for list in reaches {
            if self.tables.has(&list.clone().place(place))? {
                linked.extend(self.reach(list, entry.parent())?);
            }
        }
        for place in linked {
            let Some((from, entry)) = self.locate(place)? else { continue };
            let to = self.table_for(reaches, place)?;
            if from == to {
                continue;
            }
            self.relocate(&entry, from, to)?;
            let run = &[entry];
            if from == Table::Aside {
                self.link(run)?;
            }
            if to == Table::Entries {
                self.count_in_chain(run)?;
            }
        }
        Ok(())
    }

    /// Sorts the entries of newly revoked vessels afresh, and works out again all that was
    /// derived from them. A maximum can't be taken back any other way.
    pub(super) fn resettle(&mut self) -> Result<()> {
        if !self.staged.revoked.is_empty() && self.staged.replayed.is_none() {
            self.tables.log(&Record::Resettled);
        }
        for (vessel, is_first) in std::mem::take(&mut self.staged.revoked) {
            let cut = Cut { vessel, is_first: is_first && !self.staged.moment.is_late };
            self.derive(|ledger| {
                let reaches = ledger.reaches(vessel)?;
                for cell in ledger.cells_of(vessel)? {
                    ledger.resettle_cell(cell, &reaches)?;
                }
                ledger.tell_views(|view, ledger| (view.take_back)(ledger, cut))
            })?;
        }
        Ok(())
    }

    fn resettle_cell(&mut self, cell: CellId, reaches: &[Key]) -> Result<()> {
        let mut held = Vec::new();
        for (from, position) in self.positions(cell)? {
            let entry = self.entry_at(position)?;
            let to = self.table_for(reaches, entry.place())?;
            if from != to {
                self.relocate(&entry, from, to)?;
            }
            held.extend((to != Table::Aside).then_some((to, position)));
        }
        self.forget_chain(cell)?;
        for (table, position) in held {
            let run = &[self.entry_at(position)?];
            self.link(run)?;
            if table == Table::Entries {
                self.count_in_chain(run)?;
            }
        }
        Ok(())
    }

    /// Shows `visit` each entry of a vessel, and whether it is in the ledger or void.
    pub fn entries_of(
        &mut self,
        vessel: VesselId,
        mut visit: impl FnMut(&mut Self, &Entry, bool) -> Result<()>,
    ) -> Result<()> {
        for cell in self.cells_of(vessel)? {
            for (table, position) in self.positions(cell)? {
                visit(self, &self.entry_at(position)?, table == Table::Entries)?;
            }
        }
        Ok(())
    }

    /// Whether a revocation, and not only a ban, has cut this vessel's chains.
    pub fn is_cut(&self, vessel: VesselId) -> Result<bool> {
        Ok(!self.reaches(vessel)?.is_empty())
    }

    /// The table and the position of each of a cell's entries, by sequence number.
    fn positions(&self, cell: CellId) -> Result<Vec<(Table, u64)>> {
        let mut all = Vec::new();
        for table in SHELVES {
            let spots = self.tables.keys(&table.at(&cell.0), tables::spot_in)?;
            all.extend(spots.into_iter().map(|spot| (spot, table)));
        }
        all.sort_by_key(|(spot, _)| *spot);
        Ok(all.into_iter().map(|((_, position), table)| (table, position)).collect())
    }

    /// Whether any revocation of its vessel leads back to this place.
    pub(super) fn is_reached(&self, place: Place) -> Result<bool> {
        let reaches = self.reaches(self.vessel_of(place.cell)?)?;
        Ok(!reaches.is_empty() && self.table_for(&reaches, place)? != Table::Aside)
    }

    /// Whether a revocation of its vessel makes this entry not worth asking for.
    pub(super) fn is_void(&self, place: Place) -> Result<bool> {
        let Some((cell, _)) = self.cell(place.cell)? else { return Ok(false) };
        Ok(self.table_for(&self.reaches(cell.vessel)?, place)? == Table::Aside)
    }

    /// Marks `next` and its ancestors as reached, as far as they are here. Returns those marked.
    fn reach(&mut self, list: &Key, mut next: Option<Place>) -> Result<Vec<Place>> {
        let mut reached = Vec::new();
        while let Some(place) = next {
            let key = list.clone().place(place);
            if self.tables.has(&key)? {
                break;
            }
            self.tables.put(key, &());
            reached.push(place);
            next = self.locate(place)?.and_then(|(_, entry)| entry.parent());
        }
        Ok(reached)
    }

    fn table_for(&self, reaches: &[Key], place: Place) -> Result<Table> {
        let mut reached = 0;
        for list in reaches {
            reached += usize::from(self.tables.has(&list.clone().place(place))?);
        }
        Ok(match reached {
            _ if reached == reaches.len() => Table::Entries,
            0 => Table::Aside,
            _ => Table::Proofs,
        })
    }

    fn relocate(&mut self, entry: &Entry, from: Table, to: Table) -> Result<()> {
        if from == Table::Entries {
            self.unfile(entry)?;
        } else {
            self.tables.remove(from.filing(entry))?;
        }
        if to == Table::Entries {
            self.file(entry)?;
        } else {
            self.tables.put(to.filing(entry), &());
        }
        Ok(())
    }

    fn forget_chain(&mut self, cell: CellId) -> Result<()> {
        for (table, mark) in EDGES {
            for place in self.tables.keys(&table.at(&cell.0), tables::place_in)? {
                self.tables.remove(table.place(place))?;
                self.stage_mark(mark(place), false);
            }
        }
        self.tables.remove(Table::Chains.at(&cell.0))?;
        self.tables.remove(Table::Forks.at(&cell.0)).map(drop)
    }

    /// The cells that a vessel has endorsed.
    pub fn cells_of(&self, vessel: VesselId) -> Result<Vec<CellId>> {
        let mut cells = Vec::new();
        for id in self.tables.keys(&Table::Cells.key(), tables::id_in)?.into_iter().map(CellId) {
            cells.extend(self.cell(id)?.filter(|(cell, _)| cell.vessel == vessel).map(|_| id));
        }
        Ok(cells)
    }
}

/// The vessel is part of the key, so a tip in another vessel's cell counts for nothing.
fn reach_list(vessel: VesselId, decree: Digest) -> Key {
    let both = Digest::of("creatura reach", &[&vessel.0, &decree.0]);
    Table::Reached.at(&both.0[..16])
}

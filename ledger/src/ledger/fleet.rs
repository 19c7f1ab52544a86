//! Who belongs: the vessels and cells that the ledger knows, and how the owner lets one in.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::chain::Chain;
use crate::store::{Record, Result, StoreError};
use crate::tables::{self, Table};
use crate::trust::charter::Content;
use crate::trust::keys::Cell;
use crate::{
    Article, ArticleId, Batch, CellId, Endorsement, Ledger, Mark, Name, OwnerKey, Purpose, Revoked,
    Signed, Timestamp, VesselId,
};

#[derive(Serialize, Deserialize)]
struct VesselRecord {
    /// Of several endorsements of one key, the earliest counts.
    endorsed: (Timestamp, ArticleId),
    endorsement: Endorsement,
}

/// A machine of the fleet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vessel {
    /// Its key.
    pub id: VesselId,
    /// The name under which it was endorsed.
    pub name: Name,
    /// When that was.
    pub joined: Timestamp,
    /// Its X25519 key, for sealed files.
    pub seal: [u8; 32],
    /// Whether it stands for throw-away machines that share one secret.
    pub runner: bool,
    /// Its revocation.
    pub revoked: Option<Revoked>,
}

/// A cell, with the names that people know it by.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author {
    /// The cell.
    pub cell: CellId,
    /// Its name.
    pub name: Name,
    /// Its vessel.
    pub vessel: VesselId,
    /// The vessel's name.
    pub vessel_name: Name,
}

/// A cell and how much it has written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    /// The cell.
    pub author: Author,
    /// How many of its entries the ledger holds.
    pub entries: u64,
    /// The latest time on any of them.
    pub latest: Timestamp,
}

impl Ledger {
    /// Whether the owner has endorsed this vessel, and not revoked it.
    pub fn is_member(&self, vessel: VesselId) -> Result<bool> {
        Ok(self.is_endorsed(vessel)? && self.revoked(vessel)?.is_none())
    }

    pub(super) fn is_endorsed(&self, vessel: VesselId) -> Result<bool> {
        self.tables.has(&Table::Vessels.at(&vessel.0))
    }

    /// The fleet's machines, revoked or not, by id.
    pub fn vessels(&self) -> Result<Vec<Vessel>> {
        let vessel = |(id, record): (_, VesselRecord)| {
            let Endorsement { name, time: joined, seal, runner, .. } = record.endorsement;
            let id = VesselId(id);
            Ok(Vessel { id, name, joined, seal, runner, revoked: self.revoked(id)? })
        };
        self.tables.pairs(&Table::Vessels.key(), tables::id_in)?.into_iter().map(vessel).collect()
    }

    /// The cells that have written, by id.
    pub fn cells(&self) -> Result<Vec<Activity>> {
        let activity = |(cell, Chain { entries, latest })| {
            Ok(Activity { author: self.author(CellId(cell))?, entries, latest })
        };
        self.tables.pairs(&Table::Chains.key(), tables::id_in)?.into_iter().map(activity).collect()
    }

    /// Whether a vessel has nobody to tell: the fleet has no hub and no other vessel that is not revoked.
    pub fn is_alone(&self) -> Result<bool> {
        let mut members = self.live_hubs()?.len() as u32;
        for row in self.tables.rows(Table::Vessels.key().all()) {
            members += u32::from(self.is_member(VesselId(tables::id_in(&row?.0)?))?);
            if members > 1 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Adds one article, such as the endorsement that a vessel needs before it can write.
    pub fn enrol(&mut self, article: &Article) -> Result<()> {
        // It was checked against some owner, and a merge checks it against this one.
        let batch = Batch { articles: vec![article.signed().clone()], ..Batch::default() };
        self.merge(batch, Timestamp::default()).map(drop)
    }

    /// Signs and adds an article of a view's `kind`.
    pub fn decree(&mut self, owner: &OwnerKey, kind: &str, content: Vec<u8>) -> Result<()> {
        let article = Article::sign(owner, kind, content);
        self.transact(Timestamp::default(), |ledger| ledger.insert_article(&article).map(drop))
    }

    /// How many articles it holds, counted up to `count_max`.
    pub fn article_count(&self, count_max: usize) -> usize {
        self.tables.rows(Table::Articles.key().all()).take(count_max).count()
    }

    /// Endorses a vessel, or returns the endorsement that it has. A name that is taken gets a
    /// number, so that every vessel can be told by name.
    pub fn endorse(&mut self, owner: &OwnerKey, request: Endorsement) -> Result<Signed> {
        self.transact(request.time, |ledger| ledger.stage_endorsement(owner, request))
    }

    /// The names of a cell that has written.
    pub fn author(&self, cell: CellId) -> Result<Author> {
        let (Cell { vessel, name, .. }, _) = self.cell(cell)?.ok_or_else(tables::dangling)?;
        let record = self.vessel(vessel)?.ok_or_else(tables::dangling)?;
        Ok(Author { cell, name, vessel, vessel_name: record.endorsement.name })
    }

    pub(super) fn stage_endorsement(
        &mut self,
        owner: &OwnerKey,
        mut request: Endorsement,
    ) -> Result<Signed> {
        if let Some(known) = self.endorsement_of(request.vessel)? {
            return Ok(known);
        }
        let taken: BTreeSet<Name> = self.vessels()?.into_iter().map(|vessel| vessel.name).collect();
        let wished = request.name.clone();
        let mut names = [wished.clone()].into_iter().chain((2..).map(|n| wished.numbered(n)));
        request.name = names.find(|name| !taken.contains(name)).expect("numbers don't run out");
        let article = Article::new(owner, Content::Endorsement(request));
        self.insert_article(&article)?;
        self.tend_keys(owner, self.staged.moment.now)?;
        Ok(article.signed().clone())
    }

    /// Stages an article. True if it is new.
    pub(crate) fn insert_article(&mut self, article: &Article) -> Result<bool> {
        let id = article.id();
        if self.tables.has(&Table::Articles.at(&id.0))? {
            return Ok(false);
        }
        Article::stored(article.signed().clone(), self.fleet).map_err(|_| StoreError::Oversized)?;
        let position = self.tables.log(&Record::Article(article.signed().clone()));
        self.derive(|ledger| ledger.file_article(article, position)).map(|()| true)
    }

    pub(super) fn file_article(&mut self, article: &Article, position: u64) -> Result<()> {
        let id = article.id();
        self.tables.put(Table::Articles.at(&id.0), &position);
        self.stage_mark(Mark::Article(id), true);
        self.staged.changes.articles.push(id);
        self.stage_cursors(|cursors| cursors.upheavals += 1);
        match &article.content {
            Some(Content::Endorsement(endorsement)) => self.note_endorsement(id, endorsement)?,
            Some(Content::Revocation(revocation)) => self.note_revocation(id, revocation)?,
            Some(Content::Hub(announcement)) => self.note_announcement(id, announcement),
            Some(Content::Ban(ban)) => self.note_ban(id, ban)?,
            Some(Content::Key(shares)) => self.note_shares(id, shares)?,
            Some(Content::Redaction(places)) => self.note_redaction(id, places)?,
            Some(Content::Sealed(..)) | None => {}
        }
        use Content::{Ban, Endorsement, Key, Revocation};
        if matches!(article.content, Some(Endorsement(_) | Revocation(_) | Ban(_) | Key(_))) {
            self.tables.put(Table::KeysDue.key(), &());
        }
        self.show_article(&self.views.clone(), article, position)
    }

    fn note_endorsement(&mut self, id: ArticleId, endorsement: &Endorsement) -> Result<()> {
        let (known, endorsed) = (self.vessel(endorsement.vessel)?, (endorsement.time, id));
        if known.as_ref().is_none_or(|known| endorsed < known.endorsed) {
            let record = VesselRecord { endorsed, endorsement: endorsement.clone() };
            self.tables.put(Table::Vessels.at(&endorsement.vessel.0), &record);
            self.staged.changes.fleet = true;
        }
        Ok(())
    }

    /// `None` for a hub or a stranger.
    pub fn vessel_name(&self, vessel: VesselId) -> Result<Option<Name>> {
        Ok(self.vessel(vessel)?.map(|record| record.endorsement.name))
    }

    /// The article that endorses a vessel.
    pub fn endorsement_of(&self, vessel: VesselId) -> Result<Option<Signed>> {
        let Some(record) = self.vessel(vessel)? else { return Ok(None) };
        self.tables.signed(&Table::Articles.at(&record.endorsed.1.0))
    }

    pub(super) fn cell(&self, id: CellId) -> Result<Option<(Cell, Signed)>> {
        let Some(signed) = self.tables.signed(&Table::Cells.at(&id.0))? else { return Ok(None) };
        Ok(Some((self.read_cell(&signed)?, signed)))
    }

    /// The first of a vessel's cells, by id, that follows `after`.
    pub(super) fn cell_after(
        &self,
        vessel: VesselId,
        after: Option<CellId>,
    ) -> Result<Option<CellId>> {
        let cells = Table::CellsOf.at(&vessel.0);
        let range = cells.after(after.map(|cell| cells.clone().and(&cell.0)));
        self.tables.rows(range).next().map(|row| tables::id_in(&row?.0).map(CellId)).transpose()
    }

    /// Stages a cell's endorsement, unless it has one.
    pub(super) fn insert_cell(&mut self, cell: CellId, endorsement: &Signed) -> Result<()> {
        if self.tables.has(&Table::Cells.at(&cell.0))? {
            return Ok(());
        }
        let position = self.tables.log(&Record::Cell(endorsement.clone()));
        self.derive(|ledger| ledger.file_cell(endorsement, position))
    }

    pub(super) fn file_cell(&mut self, endorsement: &Signed, position: u64) -> Result<()> {
        let cell = self.read_cell(endorsement)?;
        self.tables.put(Table::Cells.at(&cell.id().0), &position);
        self.tables.put(Table::CellsOf.at(&cell.vessel.0).and(&cell.id().0), &());
        self.charge(cell.vessel, endorsement.0.len())
    }

    fn read_cell(&self, endorsement: &Signed) -> Result<Cell> {
        let cell = endorsement.peek(Purpose::Cell, self.fleet);
        cell.map_err(|_| StoreError::damaged("a cell is unreadable"))
    }

    pub(super) fn vessel_of(&self, cell: CellId) -> Result<VesselId> {
        Ok(self.cell(cell)?.ok_or_else(tables::dangling)?.0.vessel)
    }

    fn vessel(&self, id: VesselId) -> Result<Option<VesselRecord>> {
        self.tables.get(&Table::Vessels.at(&id.0))
    }
}

//! Which edits count.
//!
//! An edit counts if it names an allowance of its own vessel, and that has not ended or has kept it.
//! So allowing a vessel accepts nothing that it proposed before.

use std::collections::BTreeMap;

use creatura_ledger::store::Result;
use creatura_ledger::{ArticleId, EntryId, Ledger, Order, VesselId};

use super::Part;
use crate::Work;
use crate::index::Indexer;
use crate::index::tables::{self, Key};
use crate::payload::Edit;
use crate::payload::articles::Disallowance;

/// An edit's work, its vessel, and whether it counts.
pub(crate) type Under = (Work, VesselId, bool);

pub(crate) fn under_key(allowance: ArticleId, order: Order) -> Key {
    Part::Under.at(&allowance.0).number(order.time.millis()).and(&order.place.id.0)
}

fn counts(ledger: &Ledger, allowance: ArticleId, vessel: VesselId, edit: EntryId) -> Result<bool> {
    let has = |key: Key| ledger.tables.has(&key);
    Ok(has(Part::Allowed.at(&vessel.0).and(&allowance.0))?
        && (!has(Part::Ended.at(&allowance.0))? || has(Part::Kept.at(&allowance.0).and(&edit.0))?))
}

/// Whether an edit that is here counts.
pub(crate) fn is_counted(ledger: &Ledger, order: Order, edit: &Edit) -> Result<bool> {
    let under = edit.allowance.map(|it| ledger.tables.get::<Under>(&under_key(it, order)));
    Ok(under.transpose()?.flatten().is_some_and(|(.., counts)| counts))
}

impl Indexer<'_> {
    /// Says whether an edit counts, and keeps it in mind for articles that may change that.
    pub(super) fn note_allowed(&mut self, order: Order, edit: &Edit) -> Result<bool> {
        let Some(allowance) = edit.allowance else { return Ok(false) };
        let vessel = self.author(order.place.cell)?.vessel;
        let counts = counts(self, allowance, vessel, order.place.id)?;
        self.tables.put(under_key(allowance, order), &(&edit.work, vessel, counts));
        Ok(counts)
    }

    pub(in crate::index) fn note_allowance(
        &mut self,
        id: ArticleId,
        vessel: VesselId,
    ) -> Result<()> {
        self.tables.put(Part::Allowed.at(&vessel.0).and(&id.0), &());
        self.reconsider(id)
    }

    pub(in crate::index) fn note_disallowance(
        &mut self,
        id: ArticleId,
        ending: Disallowance,
    ) -> Result<()> {
        let Disallowance { allowance, decree, parts, kept } = ending;
        let (decree, ended) =
            (Part::Endings.at(&allowance.0).and(&decree.0), Part::Ended.at(&allowance.0));
        kept.iter().for_each(|edit| self.tables.put(Part::Kept.at(&allowance.0).and(&edit.0), &()));
        self.tables.put(decree.clone().and(&id.0), &());
        if self.tables.keys(&decree, tables::id_in)?.len() >= parts {
            self.tables.put(ended.clone(), &());
        }
        if self.tables.has(&ended)? { self.reconsider(allowance) } else { Ok(()) }
    }

    fn reconsider(&mut self, allowance: ArticleId) -> Result<()> {
        let mut changed = BTreeMap::new();
        for row in self.tables.rows(Part::Under.at(&allowance.0).all()) {
            let (key, value) = row?;
            let (work, vessel, counted): Under = tables::value(&value)?;
            if counts(self, allowance, vessel, EntryId(tables::id_in(&key)?))? != counted {
                changed.insert(work.id(), work);
            }
        }
        changed.values().try_for_each(|work| self.refold(work))
    }
}

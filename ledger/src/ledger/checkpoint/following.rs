//! A runner's side: what it seeks, how far it has followed each hub, and what it believes.

use super::{Cursor, Note, TOPICS_MAX, Topic};
use crate::store::Result;
use crate::tables::{self, Table};
use crate::{CellId, Item, Ledger, Timestamp, VesselId};

impl Ledger {
    /// Whether a runner's ledger has once been made whole, so that it needs no checkpoint.
    pub fn is_whole(&self) -> Result<bool> {
        self.tables.has(&Table::Whole.key())
    }

    /// Notes that it now is.
    pub fn note_whole(&mut self, now: Timestamp) -> Result<()> {
        self.note_once(Table::Whole.key(), now).map(drop)
    }

    /// Has each later round bring the extracts on `topic`. True if that is news.
    pub fn seek(&mut self, topic: Topic, now: Timestamp) -> Result<bool> {
        Ok(!self.is_whole()? && self.note_once(Table::Sought.at(&topic), now)?)
    }

    /// The tips of the cells that have written here.
    pub fn own_tips(&self) -> Result<Vec<Item>> {
        let mut tips = Vec::new();
        for cell in self.tables.keys(&Table::Writers.key(), tables::id_in)?.into_iter().map(CellId)
        {
            tips.extend(self.tables.keys(&Table::Tips.at(&cell.0), tables::place_in)?);
        }
        Ok(tips.into_iter().map(Item::Entry).collect())
    }

    /// How far it has followed a hub's log, and the first topics that it has yet to ask there.
    /// `None` if it can't ask, since the first answer has not brought it the fleet's key.
    pub fn followed(&self, hub: VesselId) -> Result<Option<(Option<Cursor>, Vec<Topic>)>> {
        let (cursor, mut topics) =
            (self.tables.get::<Cursor>(&Table::Followed.at(&hub.0))?, Vec::new());
        for row in self.tables.rows(Table::Sought.key().all()) {
            let Some(topic) = self.alias(*row?.0.last_chunk().ok_or_else(tables::dangling)?)?
            else {
                return Ok(cursor.is_none().then_some((None, Vec::new())));
            };
            let is_new = !self.tables.has(&Table::Followed.at(&hub.0).and(&topic))?;
            topics.extend((is_new && topics.len() < TOPICS_MAX).then_some(topic));
        }
        Ok(Some((cursor, topics)))
    }

    /// Notes that it has a hub's log as far as `cursor`, and all that `notes` on `topics` name.
    /// False, with nothing noted, unless the owner has signed those under the revocations that are here.
    pub fn follow(
        &mut self,
        hub: VesselId,
        (cursor, topics): (Cursor, &[Topic]),
        notes: &[Note],
        now: Timestamp,
    ) -> Result<bool> {
        for note in notes {
            if !self.is_sound(note)? || !self.lacks(note)?.is_some_and(|items| items.is_empty()) {
                return Ok(false);
            }
        }
        self.transact(now, |ledger| {
            // The chain from a revocation's tips is not here, so the owner's word stands for it.
            let mut walks = 0;
            for item in notes.iter().flat_map(|note| note.extract.items.iter().flatten()) {
                let Item::Entry(place) = *item else { continue };
                for decree in ledger.decrees(ledger.vessel_of(place.cell)?)? {
                    ledger.begin_walk(decree, place);
                    walks += 1;
                }
            }
            if walks > 0 {
                ledger.stage_step_past(walks)?;
            }
            let key = Table::Followed.at(&hub.0);
            topics.iter().for_each(|topic| ledger.tables.put(key.clone().and(topic), &()));
            if ledger.tables.get(&key)? != Some(cursor) {
                ledger.tables.put(key, &cursor);
            }
            Ok(true)
        })
    }

    /// What `note` names and is not here, void or not. `None` if only the whole ledger will do.
    pub fn lacks(&self, note: &Note) -> Result<Option<Vec<Item>>> {
        let (Some(items), mut lacking) = (&note.extract.items, Vec::new()) else { return Ok(None) };
        for item in items {
            let is_here = match *item {
                Item::Entry(place) => self.locate(place)?.is_some(),
                article => self.holds(article)?,
            };
            lacking.extend((!is_here).then_some(*item));
        }
        Ok(Some(lacking))
    }

    /// True if the key is new.
    pub(in crate::ledger) fn note_once(
        &mut self,
        key: tables::Key,
        now: Timestamp,
    ) -> Result<bool> {
        if self.tables.has(&key)? {
            return Ok(false);
        }
        self.transact(now, |ledger| {
            ledger.tables.put(key, &());
            Ok(true)
        })
    }
}

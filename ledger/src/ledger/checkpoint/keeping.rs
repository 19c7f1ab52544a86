//! A hub's side. Its checkpoint lies only in its index, and the owner replaces one that is lost.

use serde::{Deserialize, Serialize};

use super::{Changes, Cursor, Lead, Note, Prefix, Source, Standing, Topic, Update, Word, hash};
use crate::ledger::transfer::Packer;
use crate::store::{HEADING_BYTES, Moment, Record, Result};
use crate::tables::{self, Table};
use crate::{Digest, Flaw, Ledger, codec};

/// Of the extracts in one answer, besides the open one.
const NOTES_BYTES_MAX: usize = 256 << 10;
/// Of its log, read for one answer.
const READ_BYTES_MAX: u64 = 2 << 20;

#[derive(Serialize, Deserialize)]
struct Kept {
    last: Digest,
    source: Source,
    /// Once its series is whole: from where the log is not covered, and how many items are open.
    covers: Option<(u64, u64)>,
    /// The last step of a revocation that it has taken into account.
    last_step: u64,
}

impl Ledger {
    /// How this store's checkpoint stands.
    pub fn checkpoint(&self) -> Result<Standing> {
        let Some(Kept { last, source, covers, .. }) = self.kept()? else {
            return Ok(Standing::default());
        };
        let end = self.tables.store.log.end().position;
        let lag = covers.map(|(position, open)| (end.saturating_sub(position), open));
        Ok(Standing { last: Some(last), source: Some(source), lag })
    }

    /// Takes in the owner's next update, unless it is not that. `life` stands for this start.
    pub fn update_checkpoint(&mut self, update: Update, life: u64) -> Result<Result<(), Flaw>> {
        let (kept, last) = (self.kept()?, update.word.hash());
        let follows = kept.as_ref().map(|kept| kept.last);
        // Its answer was lost.
        if follows == Some(last) {
            return Ok(Ok(()));
        }
        let expected =
            Word::Update { follows: hash(&follows), life, changes: hash(&update.changes) };
        let changes = self.check_word(&update.word, &expected);
        let changes = changes.and_then(|()| codec::decode(&update.changes).ok_or(Flaw::Malformed));
        let Changes { source, notes, open } = match changes {
            Ok(changes) => changes,
            Err(flaw) => return Ok(Err(flaw)),
        };
        let mut covers =
            kept.filter(|it| it.source.series == source.series).and_then(|it| it.covers);
        let (last_step, stepped) = self.last_step_and_arrivals()?;
        if let Some((note, arrivals)) = &open {
            let is_current = self.is_sound(note)? && *arrivals >= stepped;
            let items = note.extract.items.as_ref().map_or(0, Vec::len);
            covers = is_current.then_some((self.position_after(*arrivals)?, items as u64));
        }
        self.tables.store.check_room()?;
        self.reindex(Moment::default(), |ledger| {
            for note in notes {
                let key = Table::Notes.at(&note.extract.topic).and(&note.extract.part);
                ledger.tables.put(key, &(source.series, note));
            }
            open.iter().for_each(|(note, _)| ledger.tables.put(Table::OpenNote.key(), note));
            ledger.tables.put(Table::Checkpoint.key(), &Kept { last, source, covers, last_step });
            Ok(())
        })?;
        // The owner may be away when this hub is next killed.
        if open.is_some() {
            self.tables.store.save();
        }
        Ok(Ok(()))
    }

    /// The extracts on `topics`, and about `bytes_max` of the log `from` there. With no cursor it
    /// begins with what is open. `None` if only the whole ledger will do.
    pub fn lead(
        &self,
        from: Option<Cursor>,
        topics: &[Topic],
        bytes_max: usize,
    ) -> Result<Option<Lead>> {
        let checkpoint = self.kept()?.and_then(|kept| Some((kept.source, kept.covers?.0)));
        let (mut notes, mut bytes, last_step) = (Vec::<Note>::new(), 0, self.last_step()?);
        let (start, mut position) = match (from, checkpoint) {
            (Some(from), _) if self.is_own(from) && from.end.position > last_step => {
                (from.start, from.position)
            }
            (None, Some((_, position))) => {
                notes.push(self.tables.require(&Table::OpenNote.key())?);
                (position, position)
            }
            _ => return Ok(None),
        };
        for topic in topics {
            // A crash may have put an earlier checkpoint back.
            let is_its =
                |it: &Source| it.prefix == Prefix::default() || topic.starts_with(&it.prefix);
            let Some((Source { series, .. }, _)) =
                checkpoint.filter(|(it, covers)| *covers >= start && is_its(it))
            else {
                return Ok(None);
            };
            for row in self.tables.rows(Table::Notes.at(topic).all()) {
                let row = row?.1;
                bytes += row.len();
                if bytes > NOTES_BYTES_MAX {
                    return Ok(None);
                }
                let (its_series, note): (u64, _) = tables::value(&row)?;
                notes.extend((its_series == series).then_some(note));
            }
        }
        let (log, mut page) = (&self.tables.store.log, Packer::default());
        let end = log.end().position.min(position.saturating_add(READ_BYTES_MAX));
        while position < end && page.bytes < bytes_max {
            // A member may name any position.
            let Ok((record, next)) = log.read_on(position) else { return Ok(None) };
            match record {
                Record::Article(signed) => page.article(Some(signed)),
                Record::Entry(raw) => {
                    _ = page.entry(self, self.stored_entry(raw, position)?.place())?
                }
                _ => {}
            }
            position = next;
        }
        Ok(Some(Lead { notes, batch: page.into_batch(), next: self.cursor(start, position) }))
    }

    /// A revocation may have changed anything that it covers.
    fn kept(&self) -> Result<Option<Kept>> {
        let mut kept = self.tables.get::<Kept>(&Table::Checkpoint.key())?;
        let last_step = if self.is_resettling()? { None } else { Some(self.last_step()?) };
        kept.iter_mut()
            .filter(|it| Some(it.last_step) != last_step)
            .for_each(|it| it.covers = None);
        Ok(kept)
    }

    fn position_after(&self, arrivals: u64) -> Result<u64> {
        let Some(last) = arrivals.min(self.arrivals).checked_sub(1) else {
            return Ok(HEADING_BYTES);
        };
        let position = self.tables.require(&Table::Arrivals.key().number(last))?;
        Ok(self.tables.store.log.read_on(position)?.1)
    }
}

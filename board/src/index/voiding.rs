//! Taking back what void entries have said.
//!
//! A maximum can't be lowered. So the rows that such an entry has touched are removed, and its key
//! is **stale** until that key's other entries have been taken in again.

use creatura_ledger::store::Result;
use creatura_ledger::{Entry, Ledger};
use serde::{Deserialize, Serialize};

use crate::index::records::{Heard, Records, holder_key, intent_key};
use crate::index::tables::{self, Key, Table};
use crate::index::tasks::Part;
use crate::index::tasks::allowances::under_key;
use crate::index::{Indexer, lists};
use crate::payload::{Decline, EndKind, Intent, session_in};
use crate::{ClaimRef, Payload, Work};

/// For each entry of a step: enough rows for every key that it has made stale, if each is small.
const ROWS_PER_ENTRY: usize = 4;

/// How far a stale key has been worked out again.
#[derive(Serialize, Deserialize)]
enum Redone {
    Nothing,
    /// Back to this row of its trail. The newest go first, since they say how it stands.
    Trail(Option<Key>),
}

impl Indexer<'_> {
    pub(super) fn take_back(&mut self, entry: &Entry) -> Result<()> {
        let (payload, cell, id) = (Payload::of(entry), entry.cell(), entry.place().id);
        let heard = holder_key(Table::Heard, cell, session_in(entry.payload()).as_ref());
        if self.tables.get::<Heard>(&heard)?.is_some_and(|it| it.last == entry.order()) {
            self.tables.remove(heard)?;
        }
        lists(&payload).into_iter().try_for_each(|list| self.unlist(list, entry))?;
        for work in payload.works() {
            self.tables.put(Table::Stale.at(&work.id()), &(work, Redone::Nothing));
        }
        let mut rows = Vec::new();
        match &payload {
            Payload::Claim(claim) => {
                rows.extend(claim.lost.iter().map(|id| Table::Heeded.at(&cell.0).and(&id.0)));
            }
            Payload::Intent(Intent { report, wish }) => {
                let claim = ClaimRef::new(&report.work, cell, report.claim);
                rows.push(intent_key(claim, *wish == EndKind::Stop));
            }
            Payload::Decline(Decline { work, offer, .. }) => {
                rows.push(Table::Declines.at(&work.id()).and(&offer.0).and(&cell.0));
            }
            Payload::Task(edit) => {
                rows.extend(edit.allowance.map(|it| under_key(it, entry.order())))
            }
            Payload::Wait(_) => rows.push(Table::Waiters.at(&id.0)),
            Payload::Repository(said) => self.note_repository(entry, said, false)?,
            _ => {}
        }
        for claim in ClaimRef::named_by(entry, &payload) {
            self.unlist_claim(claim)?;
            rows.push(claim.under(Table::Claims.key()));
        }
        rows.into_iter().try_for_each(|row| self.tables.remove(row).map(drop))
    }

    /// An entry that stays may now be its holder's last, and a claim that does counts as handed off.
    pub(super) fn keep(&mut self, entry: &Entry) -> Result<()> {
        let payload = Payload::of(entry);
        let heard = self.note_life(entry, &payload, false)?;
        match payload {
            Payload::Claim(_) => self.index_claims(&payload, heard),
            _ => Ok(()),
        }
    }

    /// Works on the stale keys. True if any is left.
    pub(super) fn tidy(ledger: &mut Ledger, entries: usize) -> Result<bool> {
        let mut budget = ROWS_PER_ENTRY * entries;
        let rows = ledger.tables.rows(Table::Stale.key().all()).take(budget);
        let rows = rows.collect::<Result<Vec<_>>>()?;
        let mut indexer = Indexer::new(ledger);
        // Taking entries away makes no claim lose that had not.
        indexer.is_replay = true;
        for (_, row) in rows {
            let (work, redone): (Work, _) = tables::value(&row)?;
            let stale = Table::Stale.at(&work.id());
            if let Some(redone) = indexer.redo(&work, redone, &mut budget)? {
                indexer.tables.put(stale, &(work, redone));
                return Ok(true);
            }
            indexer.refile_key(&work)?;
            indexer.tables.remove(stale)?;
            budget -= 1;
        }
        ledger.tables.has_any(&Table::Stale.key())
    }

    /// Gives how far it has come, unless it is through with some of `budget` left.
    fn redo(&mut self, work: &Work, redone: Redone, budget: &mut usize) -> Result<Option<Redone>> {
        let (id, now) = (work.id(), self.transaction_time());
        let mut before = match redone {
            Redone::Trail(before) => before,
            Redone::Nothing => {
                let lists = [Table::Failures, Table::Overlaps, Table::Unanswered].map(Table::key);
                for list in lists.into_iter().chain([Part::Settled, Part::Reviews].map(Part::key)) {
                    *budget -= self.tables.remove_rows(list.and(&id).all(), *budget)?;
                }
                if *budget == 0 {
                    return Ok(Some(Redone::Nothing));
                }
                self.key_record(&id)?.end_key().map(|key| self.tables.remove(key)).transpose()?;
                self.tables.remove(Table::Keys.at(&id))?;
                self.unfold(work)?;
                None
            }
        };
        let rows = self.tables.rows_back(work.key.trail().before(before.clone())).take(*budget);
        for (row, _) in rows.collect::<Result<Vec<_>>>()? {
            let entry = self.entry_in(&row)?;
            let payload = Payload::of(&entry);
            if payload.works().any(|it| it == work) {
                self.index_claims(&payload, Heard::new(entry.order(), now))?;
            }
            (before, *budget) = (Some(row.into()), *budget - 1);
        }
        Ok((*budget == 0).then_some(Redone::Trail(before)))
    }
}

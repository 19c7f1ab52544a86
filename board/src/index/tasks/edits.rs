//! Taking in a task's edits, and the offers that stored ledgers have.

use creatura_ledger::store::Result;
use creatura_ledger::{ArticleId, Order};

use super::sheet::{Sheet, Source, Stamp};
use super::{Part, TaskRecord, TaskRecords};
use crate::index::Indexer;
use crate::index::records::{OfferRecord, Records};
use crate::index::tables::Table;
use crate::payload::Edit;
use crate::payload::articles::{Offer, Withdrawal, json};
use crate::payload::settings::Setting;
use crate::{Payload, Work};

/// Any vessel can propose, so what it can make one task's row hold is bounded.
const PROPOSED_FIELDS_MAX: usize = 512;

impl Indexer<'_> {
    pub(in crate::index) fn note_edit(&mut self, order: Order, edit: &Edit) -> Result<()> {
        self.fold_edit(order, edit)?;
        self.refile([edit.work.id()].into())
    }

    fn fold_edit(&mut self, order: Order, edit: &Edit) -> Result<()> {
        let (id, counts) = (edit.work.id(), self.note_allowed(order, edit)?);
        let stamp =
            Stamp { number: edit.number, time: order.time, source: Source::Entry(order.place) };
        for proposal in edit.settles.iter().filter(|_| counts) {
            self.tables.put(Part::Settled.at(&id).and(&proposal.0), &());
        }
        self.fold(&edit.work, stamp, edit.set.clone(), counts)
    }

    fn fold(&mut self, work: &Work, stamp: Stamp, set: Vec<Setting>, counts: bool) -> Result<()> {
        let (id, (first, sheet, filing)) = (work.id(), Default::default());
        let mut record = self.task_record(&id)?.unwrap_or(TaskRecord {
            work: work.clone(),
            first,
            sheet,
            filing,
        });
        if record.first.is_none_or(|first| (!counts, stamp) < first) {
            (record.work, record.first) = (work.clone(), Some((!counts, stamp)));
        }
        if counts {
            record.sheet.add(stamp, set, usize::MAX);
        } else {
            let mut sheet: Sheet = self.tables.get(&Part::Proposals.at(&id))?.unwrap_or_default();
            sheet.add(stamp, set, PROPOSED_FIELDS_MAX);
            self.tables.put(Part::Proposals.at(&id), &sheet);
        }
        self.tables.put(Part::Records.at(&id), &record);
        Ok(())
    }

    /// Forgets all that entries have said of a task, but for which proposals were answered.
    pub(in crate::index) fn unfold(&mut self, work: &Work) -> Result<()> {
        let id = work.id();
        if let Some(record) = self.task_record(&id)? {
            let record = TaskRecord { first: None, sheet: Sheet::default(), ..record };
            self.tables.put(Part::Records.at(&id), &record);
            self.tables.remove(Part::Proposals.at(&id))?;
        }
        let Some(record) = self.offer_record(&id)? else { return Ok(()) };
        let (offer, (time, article)) = (record.offer()?, record.made);
        let is_withdrawn = self.tables.has(&Table::Withdrawn.at(&id).and(&article.0))?;
        let (work, mut set) = (offer.work.clone(), offer.settings());
        set.push(Setting::Cancelled(is_withdrawn));
        self.fold(&work, Stamp { number: 0, time, source: Source::Offer(article) }, set, true)
    }

    /// Takes a task's edits in again, after an article has changed what they mean.
    pub(super) fn refold(&mut self, work: &Work) -> Result<()> {
        self.unfold(work)?;
        self.tables.clear(&Part::Settled.at(&work.id()))?;
        for row in self.tables.keys(&work.key.trail(), |key| Ok(key.to_vec()))? {
            let entry = self.entry_in(&row)?;
            if let Payload::Task(edit) = Payload::of(&entry)
                && edit.work == *work
            {
                self.fold_edit(entry.order(), &edit)?;
            }
        }
        self.refile([work.id()].into())
    }

    pub(in crate::index) fn note_offer(&mut self, id: ArticleId, offer: &Offer) -> Result<()> {
        let record = OfferRecord { made: (offer.time, id), json: json(offer).into() };
        if self.offer_record(&offer.work.id())?.is_some_and(|known| known.made > record.made) {
            return Ok(());
        }
        self.tables.put(Table::Offers.at(&offer.work.id()), &record);
        self.refold(&offer.work)
    }

    pub(in crate::index) fn note_withdrawal(
        &mut self,
        id: ArticleId,
        withdrawal: &Withdrawal,
    ) -> Result<()> {
        self.raise(Table::Withdrawn.at(&withdrawal.work.id()).and(&withdrawal.offer.0), id)?;
        self.refold(&withdrawal.work)
    }
}

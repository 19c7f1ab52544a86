//! Keeping the index of claims up as entries arrive.
//!
//! A claim's record is filed under the cell that wrote each entry, so a report by another cell
//! lands in a record that never gets a claim. Only a confirmation reaches into others' records, to
//! take them over.

use std::ops::{Deref, DerefMut};

use creatura_ledger::store::Result;
use creatura_ledger::{Entry, EntryId, Ledger};

use crate::index::places::reserved_keys;
use crate::index::records::{
    ClaimEntry, ClaimRecord, Heard, KeyRecord, Records, Taker, claim_stamp, held_key, holder_key,
    intent_key, overlaps_key, sign_stamp,
};
use crate::index::tables::{Key, Table};
use crate::index::tasks::Part;
use crate::payload::{Decline, EndKind, Intent, Verdict, session_in};
use crate::session::ClaimKind;
use crate::{Certainty, ClaimRef, Payload, Work};

/// A ledger, while the board's view takes something in.
pub(crate) struct Indexer<'a> {
    ledger: &'a mut Ledger,
    /// Whether the holders have long since heard of any loss that it finds.
    pub(crate) is_replay: bool,
}

impl Deref for Indexer<'_> {
    type Target = Ledger;
    fn deref(&self) -> &Ledger {
        self.ledger
    }
}

impl DerefMut for Indexer<'_> {
    fn deref_mut(&mut self) -> &mut Ledger {
        self.ledger
    }
}

impl<'a> Indexer<'a> {
    pub(crate) fn new(ledger: &'a mut Ledger) -> Self {
        Self { ledger, is_replay: false }
    }

    /// Takes in an entry. One that is not replayed is also stamped by the steady clock.
    pub(crate) fn index(&mut self, entry: &Entry, payload: &Payload) -> Result<()> {
        let is_new = !self.is_replay;
        let (heard, cell) = (self.note_life(entry, payload, is_new)?, entry.cell());
        let stamps = is_new && self.uptime.is_some();
        match payload {
            Payload::Claim(claim)
                if stamps && (claim.certainty == Certainty::Asking || claim.stall_ms.is_some()) =>
            {
                self.stamp(claim_stamp(ClaimRef::new(&claim.work, cell, heard.last.place.id)));
            }
            Payload::Progress(step) if stamps && step.delivered => {
                self.stamp(claim_stamp(ClaimRef::new(&step.work, cell, step.claim)));
            }
            Payload::Repository(said) => self.note_repository(entry, said, true)?,
            _ => {}
        }
        self.note_taker(payload, heard)?;
        self.index_claims(payload, heard)
    }

    fn note_taker(&mut self, payload: &Payload, heard: Heard) -> Result<()> {
        let cell = heard.last.place.cell;
        let is_taking = |it: &Verdict| -> Result<bool> {
            let terms = self.claim_record(ClaimRef::new(&it.work, cell, it.claim))?.terms;
            Ok(terms.is_some_and(|terms| terms.offer.is_some()))
        };
        let (index, time) = match payload {
            Payload::Claim(claim) if claim.offer.is_some() => (0, heard.since),
            Payload::Yield(verdict) if is_taking(verdict)? => (1, heard.since.min(heard.last.time)),
            _ => return Ok(()),
        };
        let key = Table::Takers.at(&self.author(cell)?.vessel.0);
        let mut taker: Taker = self.tables.get(&key)?.unwrap_or_default();
        taker[index] = time;
        self.tables.put(key, &taker);
        Ok(())
    }

    /// Notes when its holder was last heard, and gives that of this entry.
    pub(super) fn note_life(
        &mut self,
        entry: &Entry,
        payload: &Payload,
        is_new: bool,
    ) -> Result<Heard> {
        let (heard, cell) = (Heard::new(entry.order(), self.transaction_time()), entry.cell());
        let stamps = is_new && self.uptime.is_some();
        if payload.is_sign_of_life() {
            let session = session_in(entry.payload());
            let key = holder_key(Table::Heard, cell, session.as_ref());
            if self.tables.get::<Heard>(&key)?.is_none_or(|known| known.last < heard.last) {
                self.tables.put(key, &heard);
                if stamps {
                    self.stamp(sign_stamp(cell, session.as_ref()));
                } else if is_new || self.is_replay {
                    // The stamps are of an earlier entry, and would make the holder look silent.
                    self.tables.remove(sign_stamp(cell, session.as_ref()))?;
                    if let Payload::Progress(step) = payload
                        && step.delivered
                    {
                        self.tables
                            .remove(claim_stamp(ClaimRef::new(&step.work, cell, step.claim)))?;
                    }
                }
            }
        }
        Ok(heard)
    }

    pub(super) fn index_claims(&mut self, payload: &Payload, heard: Heard) -> Result<()> {
        use Payload::{Claim, Confirm, Handoff, Release, Stand, Yield};
        self.amend_claims(payload, heard)?;
        match payload {
            Payload::Task(edit) => self.note_edit(heard.last, edit),
            Claim(_) | Confirm(_) | Stand(_) | Yield(_) | Release(_) | Handoff(_) => {
                payload.works().try_for_each(|work| self.refile_key(work))
            }
            _ => Ok(()),
        }
    }

    fn amend_claims(&mut self, payload: &Payload, heard: Heard) -> Result<()> {
        let (order, cell) = (heard.last, heard.last.place.cell);
        let named = |work: &Work, id: EntryId| ClaimRef::new(work, cell, id);
        match payload {
            Payload::Claim(claim) => {
                let name = named(&claim.work, order.place.id);
                let vessel = self.author(cell)?.vessel;
                let revoked = self.is_cut(vessel)?;
                self.note_passed(&claim.passes)?;
                for lost in &claim.lost {
                    self.tables.put(Table::Heeded.at(&cell.0).and(&lost.0), &());
                }
                let kind = ClaimKind::of(&claim.work, &claim.session, &claim.paths);
                let mut lists = vec![held_key(vessel, cell, claim.session.as_ref())];
                lists.extend(claim.paths.iter().flat_map(reserved_keys));
                lists.extend(
                    (kind == ClaimKind::Task).then(|| Table::Alike.at(&claim.work.key.likeness())),
                );
                lists.iter().for_each(|list| self.tables.put(name.under(list.clone()), &()));
                self.tables.put(name.under(Table::Active.key()), &(lists, claim.paths.is_some()));
                if claim.paths.is_some() {
                    self.revise(name.id, |edition| &mut edition.claims)?;
                }
                self.amend(name, |record| {
                    record.terms = Some(ClaimEntry {
                        made: heard,
                        session: claim.session.clone(),
                        vessel,
                        cycle: claim.cycle,
                        generation: claim.generation,
                        offer: claim.offer,
                        kind,
                    });
                    record.certainty = record.certainty.max(Some(claim.certainty));
                    record.handed_off = record.handed_off.max(revoked.then_some(order));
                    record.has_failed |= revoked;
                })
            }
            Payload::Progress(report) => {
                let claim = named(&report.work, report.claim);
                let mut record = self.claim_record(claim)?;
                record.last_step = record.last_step.max(Some(order));
                record.delivered = record.delivered.max(report.delivered.then_some(heard));
                self.tables.put(claim.under(Table::Claims.key()), &record);
                Ok(())
            }
            Payload::Release(report) => self.amend(named(&report.work, report.claim), |record| {
                record.released = record.released.max(Some(order));
            }),
            Payload::Handoff(report) => {
                if let Some(offer) = report.review {
                    self.raise(Part::Reviews.at(&report.work.id()).and(&offer.0), order)?;
                }
                self.amend(named(&report.work, report.claim), |record| {
                    record.handed_off = record.handed_off.max(Some(order));
                    record.has_failed |= !report.clean;
                })
            }
            Payload::Stand(verdict) => self.amend(named(&verdict.work, verdict.claim), |record| {
                record.certainty = record.certainty.max(Some(Certainty::Unconfirmed));
            }),
            Payload::Yield(verdict) => self.amend(named(&verdict.work, verdict.claim), |record| {
                record.yielded = record.yielded.max(Some(order));
                record.lost = record.lost.max(verdict.to.as_ref().map(|to| (order, to.name())));
            }),
            Payload::Confirm(verdict) => {
                let winner = named(&verdict.work, verdict.claim);
                for loser in &verdict.takes {
                    self.amend(loser.name(), |record| {
                        record.taken = record.taken.max(Some(order));
                        record.has_failed = true;
                        record.lost = record.lost.max(Some((order, winner)));
                    })?;
                }
                self.amend(winner, |record| record.certainty = Some(Certainty::Confirmed))
            }
            // Keeps the last that the command has said, and the last stop from outside.
            Payload::Intent(Intent { report, wish }) => {
                let claim = named(&report.work, report.claim);
                self.raise(intent_key(claim, *wish == EndKind::Stop), order)
            }
            Payload::Roll(roll) => {
                let vessel = self.author(cell)?.vessel;
                self.tables.put(Table::Roll.at(&roll.set.0).and(&vessel.0), &());
                Ok(())
            }
            Payload::Wait(wait) => self.note_wait(order.place.id, wait),
            Payload::Leave(leave) => self.note_passed(&[leave.wait]),
            Payload::Decline(Decline { work, offer, .. }) => {
                self.tables.put(Table::Declines.at(&work.id()).and(&offer.0).and(&cell.0), &());
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Changes a claim's record, and all that follows from it.
    fn amend(&mut self, claim: ClaimRef, change: impl FnOnce(&mut ClaimRecord)) -> Result<()> {
        let mut record = self.claim_record(claim)?;
        let had_lost = record.winner().is_some();
        change(&mut record);
        self.tables.put(claim.under(Table::Claims.key()), &record);
        let Some(terms) = &record.terms else { return Ok(()) };

        let mut key = self.key_record(&claim.work)?;
        for other in overlaps(claim, &record, &key) {
            self.tables.put(other.under(overlaps_key(&claim.work, terms.cycle)), &());
        }
        if record.raises_generation() {
            key.generation = key.generation.max(terms.generation);
        }
        // One that was told nothing never held the work.
        let was_granted = record.certainty > Some(Certainty::Asking);
        let end = record.end().filter(|(done, _)| *done || was_granted);
        let ended = end.map(|end| (terms.cycle, end, claim));
        if ended > key.ended {
            key.end_key().map(|row| self.tables.remove(row)).transpose()?;
            key.ended = ended;
            let row = key.end_key().filter(|_| terms.kind != ClaimKind::File);
            row.into_iter().for_each(|row| self.tables.put(row, &()));
        }
        key.lost = key.lost.max(record.lost.map(|(order, winner)| (order, winner, claim)));
        self.tables.put(Table::Keys.at(&claim.work), &key);
        if record.taken.is_some() {
            let row = claim.under(Table::Unanswered.at(&claim.work).number(terms.cycle));
            match record.released.or(record.yielded) {
                None => self.tables.put(row, &()),
                Some(_) => _ = self.tables.remove(row)?,
            }
        }
        if record.is_active() {
            return Ok(());
        }

        if !record.is_only_revoked() || !self.tables.has(&Table::Lingering.at(&terms.vessel.0))? {
            self.deactivate(claim)?;
        }
        if record.winner().is_some() && !had_lost && !self.is_replay {
            let losses = holder_key(Table::Losses, claim.cell, terms.session.as_ref());
            self.tables.put(claim.under(losses), &false);
        }
        if let Some(offer) = terms.offer.filter(|_| record.has_failed && was_granted) {
            self.tables.put(Table::Failures.at(&claim.work).and(&offer.0).and(&claim.id.0), &());
        }
        Ok(())
    }

    /// Takes a claim out of the lists of those that are active.
    pub(super) fn unlist_claim(&mut self, claim: ClaimRef) -> Result<()> {
        let listed = self.tables.get::<(Vec<Key>, bool)>(&claim.under(Table::Active.key()))?;
        let (lists, reserves) = listed.unwrap_or_default();
        if reserves {
            self.revise(claim.id, |edition| &mut edition.claims)?;
        }
        let mut lists = lists.into_iter().chain([Table::Active.key()]);
        lists.try_for_each(|list| self.tables.remove(claim.under(list)).map(drop))
    }

    /// The same, for good.
    pub(crate) fn deactivate(&mut self, claim: ClaimRef) -> Result<()> {
        for table in [Table::Asked, Table::Terms, Table::ClaimStamps] {
            self.tables.remove(claim.under(table.key()))?;
        }
        self.unlist_claim(claim)
    }
}

/// The claims that `record` shows to have been held side by side: two that did the work of one
/// cycle, or one that was granted and then gave way.
fn overlaps(claim: ClaimRef, record: &ClaimRecord, key: &KeyRecord) -> Vec<ClaimRef> {
    let cycle = record.terms.as_ref().map(|terms| terms.cycle);
    let did_it_too = |(theirs, (done, _), other): &(u64, (bool, _), ClaimRef)| {
        record.released.is_some() && *done && Some(*theirs) == cycle && *other != claim
    };
    match key.ended.filter(did_it_too) {
        Some((.., other)) => vec![claim, other],
        None => Vec::from_iter(record.yielded.and(record.lost).map(|_| claim)),
    }
}

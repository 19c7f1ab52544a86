//! Whether entries are their cells' word.
//!
//! One is if its own signature holds. An id of version 2 covers the signature too, so such an entry
//! also is if it is named by one of its cell that is, or by a revocation. A chain that arrives
//! together then costs one signature, and a hash for each of its entries.

use std::collections::{BTreeMap, BTreeSet};

use ed25519_dalek::VerifyingKey;
use rayon::prelude::*;

use crate::entry::{Entry, Unverified};
use crate::store::Result;
use crate::trust::signed::public_key;
use crate::{CellId, Flaw, Ledger, Place};

/// Fewer signatures than this are checked sooner than other threads could be woken.
const PARALLEL_SIGNATURES_MIN: usize = 16;

/// The endorsed keys of the cells that some entries name.
pub(super) struct CellKeys(BTreeMap<CellId, Result<VerifyingKey, Flaw>>);

impl CellKeys {
    fn check(&self, entry: &Unverified) -> Result<(), Flaw> {
        entry.check_signature(self.0[&entry.place().cell].as_ref().map_err(|flaw| *flaw)?)
    }

    /// Checks each signature, on all cores.
    pub(super) fn check_all(&self, entries: &[&Unverified]) -> Vec<Result<(), Flaw>> {
        match entries.len() < PARALLEL_SIGNATURES_MIN {
            true => entries.iter().map(|entry| self.check(entry)).collect(),
            false => entries.par_iter().map(|entry| self.check(entry)).collect(),
        }
    }
}

impl Ledger {
    pub(super) fn cell_keys(&self, entries: &[Unverified]) -> Result<CellKeys> {
        let mut keys = BTreeMap::new();
        for cell in entries.iter().map(|entry| entry.place().cell) {
            if let std::collections::btree_map::Entry::Vacant(slot) = keys.entry(cell) {
                let known = self.cell(cell)?.ok_or(Flaw::Unendorsed);
                slot.insert(known.and_then(|(cell, _)| public_key(&cell.key)));
            }
        }
        Ok(CellKeys(keys))
    }

    /// The verdict on each of `entries`, which are sorted by place.
    pub(super) fn judge(&self, entries: Vec<Unverified>) -> Result<Vec<Result<Entry, Flaw>>> {
        let keys = self.cell_keys(&entries)?;
        // What the next one names will most likely need no check.
        let is_followed = Vec::from_iter(entries.iter().enumerate().map(|(at, entry)| {
            let next = entries.get(at + 1).and_then(Unverified::parent);
            entry.is_pinned_by_id() && next == Some(entry.place())
        }));
        let heads = entries.iter().zip(&is_followed).filter(|it| !it.1).map(|it| it.0);
        let mut checked = keys.check_all(&Vec::from_iter(heads));

        let (mut named, mut verdicts) = (BTreeSet::new(), Vec::with_capacity(entries.len()));
        for (entry, is_followed) in entries.into_iter().zip(is_followed).rev() {
            let (place, own) = (entry.place(), (!is_followed).then(|| checked.pop()).flatten());
            let is_vouched_for = named.remove(&place) && entry.is_pinned_by_id();
            let verdict = match own {
                _ if is_vouched_for => Ok(()),
                Some(own) => own,
                None => keys.check(&entry),
            };
            let verdict = match verdict {
                Err(Flaw::Tampered) if entry.is_pinned_by_id() && self.is_named(place)? => Ok(()),
                verdict => verdict,
            };
            let is_redacted = entry.is_erased() && self.is_redacted(place.id)?;
            let verdict = verdict.and_then(|()| entry.check_payload(is_redacted));
            named.extend(verdict.as_ref().ok().and_then(Entry::parent));
            verdicts.push(verdict);
        }
        verdicts.reverse();
        Ok(verdicts)
    }

    /// Whether something that is here names an entry that is not.
    fn is_named(&self, place: Place) -> Result<bool> {
        Ok(self.is_gap(place)? || self.is_reached(place)?)
    }
}

//! The promise, as the entries show it: of two claimants at most one is confirmed, until a takeover.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use creatura_board::lease::ASKING_TIME_MAX;
use creatura_board::payload::Claim;
use creatura_board::{Certainty, Payload, Work};
use creatura_ledger::{EntryId, VesselId};

use super::{Check, Record, Verdict};
use crate::plan::TICK;

#[derive(Default)]
pub(crate) struct Holders {
    claims: BTreeMap<EntryId, Made>,
    /// Each release, and its claim.
    releases: BTreeMap<EntryId, EntryId>,
    /// Confirmed and not yet judged, with their witnesses.
    pending: Vec<(EntryId, Vec<VesselId>)>,
    /// Takeovers that are not yet judged: the claim that was taken, by whom and when.
    taken: Vec<(EntryId, usize, Duration)>,
    confirmed: BTreeSet<EntryId>,
    /// Keys from which the owner has evicted a holder.
    pub(crate) evicted: BTreeSet<String>,
    /// By machine: when it last lost data; for ever, if it is revoked or in a thief's hands.
    /// Until then, it may have forgotten its own claims.
    pub(crate) lapses: BTreeMap<usize, Duration>,
    /// By machine: when its keeper panicked, with a write that the next flush brings.
    pub(crate) unflushed: BTreeMap<usize, Duration>,
}

struct Made {
    claim: Claim,
    machine: usize,
    /// When it was flushed, and when it was written.
    at: Duration,
    written: Duration,
    is_released: bool,
    is_yielded: bool,
    /// Handed off or taken over.
    is_given_up: bool,
}

impl Holders {
    /// Takes in an entry as it is first written.
    pub(super) fn note(&mut self, machine: usize, id: EntryId, payload: Payload, at: Duration) {
        let mut mark = |id: EntryId, mark: fn(&mut Made)| self.claims.get_mut(&id).map(mark);
        match payload {
            Payload::Release(report) => {
                mark(report.claim, |made| made.is_released = true);
                self.releases.insert(id, report.claim);
            }
            Payload::Handoff(report) => _ = mark(report.claim, |made| made.is_given_up = true),
            Payload::Yield(verdict) => _ = mark(verdict.claim, |made| made.is_yielded = true),
            Payload::Confirm(verdict) => {
                for taken in &verdict.takes {
                    mark(taken.claim, |made| made.is_given_up = true);
                    self.taken.push((taken.claim, machine, at));
                }
                self.pending.push((verdict.claim, verdict.witnesses));
            }
            Payload::Claim(claim) => {
                let is_confirmed = claim.certainty == Certainty::Confirmed;
                self.pending.extend(is_confirmed.then_some((id, Vec::new())));
                let (is_released, is_yielded, is_given_up) = Default::default();
                let written = self.unflushed.get(&machine).copied().unwrap_or(at);
                let made =
                    Made { claim, machine, at, written, is_released, is_yielded, is_given_up };
                self.claims.insert(id, made);
            }
            _ => {}
        }
    }

    /// A home has lost this entry, and knows of no node to ask for it. Gives the key, if it is a claim.
    pub(super) fn forget(&mut self, id: EntryId) -> Option<String> {
        let made = self.claims.get_mut(&id)?;
        made.is_given_up = true;
        Some(made.claim.work.key.to_string())
    }

    /// The key that this entry finishes, if it is a release.
    pub(super) fn finished_by(&self, id: EntryId) -> Option<&str> {
        Some(self.claims.get(self.releases.get(&id)?)?.claim.work.key.as_str())
    }

    /// Whether any release of it has been written.
    pub(super) fn is_released(&self, work: &Work) -> bool {
        self.claims.values().any(|made| made.is_released && made.claim.work == *work)
    }

    pub(super) fn claims_on(&self, work: &Work) -> BTreeSet<EntryId> {
        self.claims.iter().filter(|(_, made)| made.claim.work == *work).map(|(id, _)| *id).collect()
    }

    fn is_sound(&self, machine: usize, since: Duration) -> bool {
        self.lapses.get(&machine).is_none_or(|at| *at < since)
    }

    /// Whether `made` no longer stands in the way of `other`. A release frees a key only for a
    /// claim that knew of it.
    fn makes_way(&self, made: &Made, other: &Made) -> bool {
        let is_apart = made.claim.work != other.claim.work;
        let finishes = |done: &Made| {
            done.is_released
                && done.claim.work == made.claim.work
                && done.claim.cycle >= made.claim.cycle
                && (is_apart || other.claim.cycle > done.claim.cycle)
        };
        let is_stolen = self.lapses.get(&made.machine) == Some(&Duration::MAX);
        made.is_yielded || made.is_given_up || is_stolen || self.claims.values().any(finishes)
    }
}

impl Record {
    /// What a caller is told must be on record, or no other check would see it.
    pub(crate) fn told_confirmed(&self, id: EntryId) -> Verdict {
        let what = format!("{} is said to be confirmed, and no entry says so", id.short());
        if self.holders.confirmed.contains(&id) { Ok(()) } else { Check::OneHolder.fails(what) }
    }

    fn check_takeover(&self, id: EntryId, taker: usize, at: Duration) -> Verdict {
        let Some(made) = self.holders.claims.get(&id) else { return Ok(()) };
        let least = made.claim.lease_ms.min(made.claim.stall_ms.unwrap_or(u64::MAX));
        let least = least.min(ASKING_TIME_MAX.as_millis() as u64);
        // Its own machine counts the lease, as its holder does, from before the flush.
        let since = if taker == made.machine { made.written } else { made.at };
        // Machines take turns within a step, so two of their times may be a step out of order.
        let age = (at + TICK).saturating_sub(since).as_millis();
        let is_excused =
            !self.is_promised() || self.holders.evicted.contains(made.claim.work.key.as_str());
        if is_excused || age >= u128::from(least) {
            return Ok(());
        }
        let (who, id) = (&self.names[taker], id.short());
        Check::OneHolder.fails(format!("{who} takes over {id} within its first {least} ms"))
    }

    pub(super) fn check_holders(&mut self) -> Verdict {
        for (id, taker, at) in std::mem::take(&mut self.holders.taken) {
            self.check_takeover(id, taker, at)?;
        }
        for (id, witnesses) in std::mem::take(&mut self.holders.pending) {
            let Some(new) = self.holders.claims.get(&id) else { continue };
            if witnesses.is_empty() && !self.promise.seated.contains(&new.machine) {
                return Check::OneHolder.fails(format!("{} is confirmed by nobody", id.short()));
            }
            let mut others =
                self.holders.confirmed.iter().filter(|it| **it != id && self.is_promised());
            others.try_for_each(|other| self.check_pair([*other, id]))?;
            self.holders.confirmed.insert(id);
        }
        Ok(())
    }

    fn check_pair(&self, ids: [EntryId; 2]) -> Verdict {
        let holders = &self.holders;
        let [old, new] = ids.map(|id| &holders.claims[&id]);
        let is_one_key = old.claim.work == new.claim.work;
        // The workload's globs are plain folders, so two overlap if one begins the other.
        let folders = |made: &Made| {
            let globs = made.claim.paths.iter().flat_map(|paths| &paths.globs);
            Vec::from_iter(globs.map(|glob| glob.as_str().trim_end_matches('*').to_owned()))
        };
        let meets = |a: &String| folders(new).iter().any(|b| a.starts_with(b) || b.starts_with(a));
        if !is_one_key && !folders(old).iter().any(meets) {
            return Ok(());
        }
        // A restored claimant gets its own claim back unconfirmed, yields it, and so frees its number.
        let is_freed = |made: &Made| !holders.is_sound(made.machine, made.at) || made.is_yielded;
        let is_one_generation = is_one_key && old.claim.generation == new.claim.generation;
        let fault = if !holders.makes_way(old, new) && !holders.makes_way(new, old) {
            "are both confirmed"
        } else if is_one_generation && !is_freed(old) && !is_freed(new) {
            "are confirmed with one generation"
        } else {
            return Ok(());
        };
        let [old, new] = [(ids[0], old), (ids[1], new)].map(|(id, it)| {
            format!("{}'s claim {} of {}", self.names[it.machine], id.short(), it.claim.work.key)
        });
        Check::OneHolder.fails(format!("{old} and {new} {fault}"))
    }
}

/// A line for what a node writes as it decides a claim.
pub(super) fn describe(id: EntryId, payload: &Payload) -> Option<String> {
    let (does, verdict) = match payload {
        Payload::Claim(claim) => {
            let Claim { work, generation, cycle, lease_ms, .. } = claim;
            let terms = format!("generation {generation}, cycle {cycle}, lease {lease_ms} ms");
            return Some(format!("  writes claim {} of {}: {terms}", id.short(), work.key));
        }
        Payload::Confirm(verdict) => ("confirms", verdict),
        Payload::Stand(verdict) => ("stands on", verdict),
        Payload::Yield(verdict) => ("yields", verdict),
        _ => return None,
    };
    let takes = verdict.takes.iter().map(|rival| format!(", taking over {}", rival.claim.short()));
    Some(format!("  {does} {}{}", verdict.claim.short(), String::from_iter(takes)))
}

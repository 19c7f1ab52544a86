//! Claims that last as long as a process does: their vessel heartbeats while it lives, and hands
//! them off when it dies.

use std::collections::BTreeMap;
use std::time::Duration;

use creatura_ledger::store::Result;
use creatura_ledger::{Identity, Timestamp};
use serde::{Deserialize, Serialize};

use crate::index::records::Records;
use crate::index::tables::Table;
use crate::rules::act::Writer;
use crate::rules::agenda::CLAIMS_AT_ONCE_MAX;
use crate::rules::session::LAPSED;
use crate::rules::tend::due_in;
use crate::{Board, Certainty, ClaimRef};

/// A process on this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Tells it from a later process with that id.
    pub birth: u64,
    /// The namespace in which the id means it.
    pub realm: u64,
}

/// What [`Board::tend_watches`] found.
#[derive(Clone, Copy, Debug, Default)]
pub struct Watched {
    /// The processes that live.
    pub processes: usize,
    /// How soon the next heartbeat is due.
    pub due_in: Option<Duration>,
}

/// By process: each of its claims, with the uptime before which that needs no look while it lives.
pub(crate) type Schedule = BTreeMap<Process, BTreeMap<ClaimRef, Duration>>;

impl Board {
    /// Heartbeats for watched claims whose process `lives`, and hands off the others. One of which
    /// that can't be told is left to its lease, and one with a command to its guard. If very many
    /// heartbeats are due, the rest are left for the next call.
    pub fn tend_watches(
        &mut self,
        me: &Identity,
        lives: impl Fn(Process) -> Option<bool>,
        now: Timestamp,
    ) -> Result<Watched> {
        // After a failure it is read afresh.
        let mut schedule = self.watches.take().map_or_else(|| self.read_schedule(), Ok)?;
        let (uptime, mut looks) = (self.uptime(), 0..CLAIMS_AT_ONCE_MAX);
        self.transact(now, |board| {
            for (process, claims) in &mut schedule {
                let (alive, mut over) = (lives(*process), Vec::new());
                for (claim, due) in &mut *claims {
                    let is_due = board.uptime.is_none() || *due <= uptime;
                    if alive != Some(true) || is_due && looks.next().is_some() {
                        match board.tend_watch(me, *claim, *process, alive, now)? {
                            Some(next) => *due = uptime + next,
                            None => over.push(*claim),
                        }
                    }
                }
                over.iter().for_each(|claim| _ = claims.remove(claim));
            }
            Ok(())
        })?;
        schedule.retain(|_, claims| !claims.is_empty());
        let due = schedule.values().flat_map(BTreeMap::values).min();
        let watched = Watched {
            processes: schedule.len(),
            due_in: due.map(|due| due.saturating_sub(uptime)),
        };
        self.watches = Some(schedule);
        Ok(watched)
    }

    /// The same, until no heartbeat is due.
    pub fn tend_all_watches(
        &mut self,
        me: &Identity,
        lives: impl Fn(Process) -> Option<bool>,
        now: Timestamp,
    ) -> Result<()> {
        for _ in 0..=self.claims_under(&Table::Watches.key())?.len() / CLAIMS_AT_ONCE_MAX {
            self.tend_watches(me, &lives, now)?;
        }
        Ok(())
    }

    /// How soon it needs another look, if it ever does.
    fn tend_watch(
        &mut self,
        me: &Identity,
        claim: ClaimRef,
        process: Process,
        alive: Option<bool>,
        now: Timestamp,
    ) -> Result<Option<Duration>> {
        let key = claim.under(Table::Watches.key());
        // A retry has given it another process, or the transaction that watched it has failed.
        if self.tables.get(&key)? != Some(process) {
            return Ok(None);
        }
        let own = self.claim(claim, now)?.filter(|claim| claim.ended.is_none());
        let (Some(own), Some(alive)) = (own, alive) else {
            return self.tables.remove(key).map(|_| None);
        };
        let lapses_in = self.lapses_in(&own, now)?;
        let stays = alive && !lapses_in.is_zero();
        if !stays || !own.is_guarded && due_in(&own, now).is_zero() {
            let cell = me.cell(&own.holder.name);
            let writer = Writer { cell: &cell, session: own.session.as_ref(), now };
            match own.certainty {
                _ if stays => self.stage_heartbeat_if_due(writer, &own)?,
                Certainty::Asking => self.stage_yield(writer, &own, None)?,
                _ if alive => self.hand_off(writer, &own, LAPSED)?,
                _ => self.abandon(writer, &own, "its process ended", false, Default::default())?,
            }
        }
        if !stays {
            return self.tables.remove(key).map(|_| None);
        }
        let next = Some(due_in(&own, now)).filter(|span| !span.is_zero());
        Ok(Some(next.unwrap_or(own.lease / 3).min(lapses_in)))
    }

    /// Keeps `claim` alive for as long as `process` lives, if there is one.
    pub(crate) fn stage_watch(&mut self, claim: ClaimRef, process: Option<Process>) {
        let Some(process) = process else { return };
        self.tables.put(claim.under(Table::Watches.key()), &process);
        if let Some(schedule) = &mut self.watches {
            schedule.entry(process).or_default().insert(claim, Duration::ZERO);
        }
    }

    fn read_schedule(&self) -> Result<Schedule> {
        let mut schedule = Schedule::new();
        for (claim, process) in self.tables.pairs(&Table::Watches.key(), ClaimRef::ending)? {
            schedule.entry(process).or_default().insert(claim, Duration::ZERO);
        }
        Ok(schedule)
    }
}

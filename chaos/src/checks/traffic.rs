//! What goes over the wire: to whom, how often, and how much.

use std::collections::BTreeSet;
use std::time::Duration;

use creatura_ledger::trust::Purpose;
use creatura_ledger::{Blob, Digest, VesselId};

use super::{Check, Record, Verdict};
use crate::wire::{self, Kind, RequestHead, reply};

/// Bytes a second that each machine may send with nothing to tell.
const IDLE_BYTES_MAX: f64 = 2048.0;

#[derive(Default)]
pub(super) struct Traffic {
    accepted: BTreeSet<Digest>,
    bytes: u64,
}

impl Record {
    pub(crate) fn sent(
        &mut self,
        me: usize,
        is_honest: bool,
        to: &[VesselId],
        kind: Kind,
        frame: &Blob,
        now: Duration,
    ) -> Verdict {
        let (batch, is_file) = wire::cargo(kind, frame);
        self.check_cargo(me, is_honest, &batch)?;
        if !is_honest {
            return Ok(());
        }
        self.traffic.bytes += if is_file { 0 } else { (frame.len() * to.len()) as u64 };
        // An entry is known by the bytes with which it begins, in whatever kind of frame.
        let has_entry = memchr::memmem::find(frame, b"creaturaE").is_some();
        if !is_file && !has_entry && batch.articles.is_empty() {
            return Ok(());
        }
        let does = "sends entries, articles or files to";
        to.iter().try_for_each(|peer| self.check_peer(me, *peer, does, now))
    }

    pub(crate) fn answered(
        &mut self,
        me: usize,
        to: VesselId,
        request: &Blob,
        answer: &Blob,
        now: Duration,
    ) -> Verdict {
        let (Some((head, _)), Some((_, body))) = (wire::open(request), wire::open(answer)) else {
            return Ok(());
        };
        if body.first() == Some(&reply::REFUSED) {
            return Ok(());
        }
        self.check_peer(me, to, "serves", now)?;
        let (who, id) = (&self.names[me], head.hash());
        let named = head.peek::<RequestHead>(Purpose::Request, self.owner.fleet());
        let is_between_them =
            named.is_ok_and(|named| named.0 == to && self.machine_of(named.4) == Some(me));
        let fails = |how| Check::Replay.fails(format!("{who} accepts request {}{how}", id.short()));
        if !is_between_them {
            return fails(", which is between others");
        }
        if self.traffic.accepted.insert(id) { Ok(()) } else { fails(" a second time") }
    }

    /// What was under way within the millisecond of a revocation's flush is let go.
    fn check_peer(&self, me: usize, peer: VesselId, does: &str, now: Duration) -> Verdict {
        let name = self.machine_of(peer).map_or("an unknown key", |it| &self.names[it]);
        let what = |why: &str| format!("{} {does} {name}, {why}", self.names[me]);
        match self.writings.known.get(&(me, peer)) {
            Some(since) if *since < now => {
                Check::Revocation.fails(what("and knows that it is revoked"))
            }
            _ if self.writings.admitted.values().any(|it| *it == peer) => Ok(()),
            _ => Check::Secrecy.fails(what("which nobody endorsed")),
        }
    }

    /// All that honest machines have sent but files, for each entry or article and each machine.
    pub(crate) fn bytes_per_entry(&self) -> u64 {
        let nodes = BTreeSet::from_iter(self.writings.admitted.values()).len();
        self.traffic.bytes / (self.count() * nodes as u64).max(1)
    }

    pub(crate) fn check_budget(&self, budget: u64, now: Duration) -> Verdict {
        let idle = (IDLE_BYTES_MAX * now.as_secs_f64()) as u64 / self.count().max(1);
        match self.bytes_per_entry().saturating_sub(idle) {
            used if used <= budget => Ok(()),
            used => Check::Budget.fails(format!(
                "each machine sent {used} bytes for each entry, besides what it may when idle; the budget is {budget}"
            )),
        }
    }
}

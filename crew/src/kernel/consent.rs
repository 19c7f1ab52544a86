//! What waits for the person's yes, here or on an allowed machine. Silence is a no.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use creatura_actors::Result;
use creatura_ledger::{Name, VesselId};

use super::asks::AskRecord;
use super::{KernelState, lock};
use crate::text::fresh_id;
use crate::wire::{Heard, Pending};
use crate::{CrewEntry, parcels, waits};

const WAITING_MAX: usize = 100;
const HALT_POLL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Consents {
    waiting: Mutex<Vec<(Pending, Sender<bool>)>>,
    /// Those that have had a yes, since the other machines were last told.
    granted: Mutex<BTreeSet<Name>>,
}

/// See the same fields of [`Pending`].
pub(super) struct Wish {
    pub(super) what: String,
    pub(super) change: String,
    pub(super) text: Option<String>,
}

impl Wish {
    pub(super) fn new(what: String, change: String) -> Self {
        Self { what, change, text: None }
    }
}

/// By id: the machines that have been told that it waits.
pub(super) type Announced = BTreeMap<Name, BTreeSet<VesselId>>;

impl Consents {
    pub(super) fn pending(&self) -> Vec<Pending> {
        lock(&self.waiting).iter().map(|(pending, _)| pending.clone()).collect()
    }

    /// `None` unless exactly one has an id that begins so.
    pub(super) fn settle(&self, id: &str, is_yes: bool) -> Option<Pending> {
        let mut waiting = lock(&self.waiting);
        let is_meant = |at: &usize| !id.is_empty() && waiting[*at].0.id.as_str().starts_with(id);
        let [index] = Vec::from_iter((0..waiting.len()).filter(is_meant))[..] else { return None };
        let (pending, answer) = waiting.remove(index);
        lock(&self.granted).extend(is_yes.then(|| pending.id.clone()));
        _ = answer.send(is_yes);
        Some(pending)
    }

    /// Those that begin so have been carried out some other way.
    pub(super) fn withdraw_proposals(&self, start: &str) {
        lock(&self.waiting).retain(|(it, _)| it.ask.is_some() || !it.what.starts_with(start));
    }
}

impl KernelState {
    /// Blocks until the person answers. With no `job`, what waits already is not put to them twice.
    pub(super) fn ask_consent(
        &self,
        seat: &Name,
        Wish { what, change, text }: Wish,
        job: Option<&AskRecord>,
    ) -> bool {
        let (on, ask) = (self.me.name().clone(), job.map(|job| job.ask.id.clone()));
        let (by, machine) = job.map_or((self.cell.clone(), on.clone()), |job| self.asker(job));
        let pending = Pending {
            id: fresh_id(),
            seat: seat.clone(),
            what,
            change,
            text,
            on,
            ask,
            by,
            machine,
        };
        let ((answer, answered), start) = (mpsc::channel(), Instant::now());
        let (mut waiting, halt) =
            (lock(&self.consents.waiting), job.map_or(&self.halt, |it| &it.halt));
        let is_repeat = job.is_none()
            && waiting.iter().any(|(it, _)| it.ask.is_none() && it.what == pending.what);
        if is_repeat || waiting.len() >= WAITING_MAX {
            return false;
        }
        waiting.push((pending.clone(), answer));
        drop(waiting);
        job.inspect(|job| self.asks.tell(&job.ask.id, Heard::Waiting(pending.clone())));
        tracing::info!("{seat} waits for a yes: `creatura crew approve` says to what");
        let is_yes = loop {
            match answered.recv_timeout(HALT_POLL) {
                Err(RecvTimeoutError::Timeout)
                    if !halt.is_pulled() && start.elapsed() < waits::TIME_MAX => {}
                answer => break answer == Ok(true),
            }
        };
        lock(&self.consents.waiting).retain(|(other, _)| other.id != pending.id);
        is_yes && !halt.is_pulled()
    }

    /// As the person is shown them, with no text that has been purged since.
    pub(super) fn pending(&self) -> Result<Vec<Pending>> {
        let mut all = self.consents.pending();
        for Pending { seat, text, .. } in all.iter_mut().filter(|it| it.text.is_some()) {
            if self.storage.memory(Some(seat))?.iter().all(|kept| kept.text != *text) {
                *text = None;
            }
        }
        Ok(all)
    }

    /// What an earlier kernel left open.
    pub(super) fn announced(&self) -> Result<Announced> {
        let all = waits::read(&self.home)?.into_iter();
        let open = all.filter(|wait| wait.on == self.me.vessel() && wait.answer.is_none());
        Ok(open.map(|wait| (wait.id, BTreeSet::new())).collect())
    }

    /// Tells the allowed machines what waits now, and what became of the rest.
    pub(super) fn announce(&self, announced: &mut Announced) -> Result<()> {
        let (pending, granted) = {
            let waiting = lock(&self.consents.waiting);
            let pending = Vec::from_iter(waiting.iter().map(|(pending, _)| pending.clone()));
            (pending, std::mem::take(&mut *lock(&self.consents.granted)))
        };
        for (id, _) in announced.extract_if(.., |id, _| pending.iter().all(|it| it.id != *id)) {
            self.note(
                &self.cell,
                CrewEntry::Consent { yes: granted.contains(&id), id, on: self.me.vessel() },
            );
        }
        for pending in pending {
            let (allowed, id) = (self.storage.allowed()?, pending.id.clone());
            if allowed != announced.get(&id).cloned().unwrap_or_default() {
                let to = Vec::from_iter(allowed.iter().copied());
                let readers = [&to[..], &[self.me.vessel()]].concat();
                // A hub keeps a sealed file, where no purge reaches.
                let sealed =
                    parcels::pack(&self.home, &readers, &id, &Pending { text: None, ..pending })?;
                announced.insert(id.clone(), allowed);
                self.note(&self.cell, CrewEntry::Pending { id, to, sealed });
            }
        }
        Ok(())
    }
}

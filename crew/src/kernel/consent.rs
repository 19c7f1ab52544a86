//! What waits for the person's yes. Silence is a no.

use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use creatura_actors::Result;
use creatura_agent::Halt;
use creatura_ledger::Name;

use super::{KernelState, lock};
use crate::text::fresh_id;
use crate::wire::{Heard, Pending};

const TIME_MAX: Duration = Duration::from_secs(15 * 60);
const WAITING_MAX: usize = 100;
const HALT_POLL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Consents(Mutex<Vec<Waiting>>);

struct Waiting {
    pending: Pending,
    is_proposal: bool,
    answer: Sender<bool>,
}

impl Consents {
    pub(super) fn pending(&self) -> Vec<Pending> {
        lock(&self.0).iter().map(|waiting| waiting.pending.clone()).collect()
    }

    pub(super) fn settle(&self, id: &str, is_yes: bool) -> Result<Pending> {
        let mut waiting = lock(&self.0);
        let is_meant =
            |at: &usize| !id.is_empty() && waiting[*at].pending.id.as_str().starts_with(id);
        let found = Vec::from_iter((0..waiting.len()).filter(is_meant));
        let [index] = found[..] else {
            bail!("`{id}` names no one thing that waits; `creatura crew approve` lists them");
        };
        let Waiting { pending, answer, .. } = waiting.remove(index);
        _ = answer.send(is_yes);
        Ok(pending)
    }

    /// Those that begin so have been carried out some other way.
    pub(super) fn withdraw_proposals(&self, start: &str) {
        lock(&self.0).retain(|it| !it.is_proposal || !it.pending.what.starts_with(start));
    }
}

impl KernelState {
    /// Blocks until the person answers. With no `ask`, what waits already is not put to them twice.
    pub(super) fn ask_consent(
        &self,
        seat: &Name,
        what: String,
        ask: Option<&Name>,
        halt: &Halt,
    ) -> bool {
        let pending = Pending { id: fresh_id(), seat: seat.clone(), what };
        let ((answer, answered), start) = (mpsc::channel(), Instant::now());
        let mut waiting = lock(&self.consents.0);
        let is_repeat = ask.is_none()
            && waiting.iter().any(|it| it.is_proposal && it.pending.what == pending.what);
        if is_repeat || waiting.len() >= WAITING_MAX {
            return false;
        }
        waiting.push(Waiting { pending: pending.clone(), is_proposal: ask.is_none(), answer });
        drop(waiting);
        ask.inspect(|ask| self.asks.tell(ask, Heard::Waiting(pending.clone())));
        tracing::info!("{seat} waits for a yes: `creatura crew approve` says to what");
        let is_yes = loop {
            match answered.recv_timeout(HALT_POLL) {
                Err(RecvTimeoutError::Timeout)
                    if !halt.is_pulled() && start.elapsed() < TIME_MAX => {}
                answer => break answer == Ok(true),
            }
        };
        lock(&self.consents.0).retain(|waiting| waiting.pending.id != pending.id);
        is_yes && !halt.is_pulled()
    }
}

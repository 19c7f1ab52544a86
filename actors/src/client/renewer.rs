//! The one thread that renews a client's claims. It is no task, since a holder's work may block its
//! runtime for longer than the lease.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Instant;

use super::held::{Held, HeldClaim};

#[derive(Default)]
pub(super) struct Renewer {
    state: Mutex<State>,
    has_more: Condvar,
}

#[derive(Default)]
struct State {
    due: Vec<(Instant, Weak<Held>)>,
    /// The thread ends when nothing is left to renew.
    is_running: bool,
}

impl Renewer {
    /// Renews `held` after its pace, and again for as long as there is anything to keep.
    pub(super) fn add(self: &Arc<Self>, held: &HeldClaim) {
        let (at, mut state) = (Instant::now() + held.pace(), self.state());
        state.due.retain(|(_, held)| held.strong_count() > 0);
        state.due.push((at, Arc::downgrade(&held.0)));
        self.has_more.notify_one();
        if !std::mem::replace(&mut state.is_running, true) {
            let renewer = self.clone();
            std::thread::spawn(move || {
                while let Some(held) = renewer.next() {
                    let kept =
                        held.upgrade().map(HeldClaim).filter(|it| pollster::block_on(it.keep()));
                    kept.inspect(|held| renewer.add(held));
                }
            });
        }
    }

    /// Waits for the next that is due.
    fn next(&self) -> Option<Weak<Held>> {
        let mut state = self.state();
        while let Some(first) = (0..state.due.len()).min_by_key(|index| state.due[*index].0) {
            let Some(left) = state.due[first].0.checked_duration_since(Instant::now()) else {
                return Some(state.due.swap_remove(first).1);
            };
            state =
                self.has_more.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        }
        state.is_running = false;
        None
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

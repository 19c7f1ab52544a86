//! The pace of `board --watch` and `ledger --follow`.

use std::time::{Duration, Instant};

use anyhow::Result;
use creatura_front::Context;
use creatura_front::output::note;
use pollster::FutureExt;

/// How often a running node is asked. With none, each look opens the store.
const POLL_NODE: Duration = Duration::from_millis(200);
const POLL_STORE: Duration = Duration::from_secs(1);

pub(super) struct Follower {
    woke: Instant,
    warned: bool,
}

impl Follower {
    pub(super) fn new() -> Self {
        Self { woke: Instant::now(), warned: false }
    }

    /// Waits until the next look, for at least as long as the last took. False once nobody reads.
    pub(super) fn pause(&mut self, cx: &mut Context) -> Result<bool> {
        let has_node = cx.home.node_pid().is_some();
        let span = self.woke.elapsed().max(if has_node { POLL_NODE } else { POLL_STORE });
        if !cx.out.idle(span) {
            return Ok(false);
        } else if !has_node && cx.home.identity()?.is_runner() {
            cx.client.tell().block_on()?;
        } else if !has_node && !std::mem::replace(&mut self.warned, true) {
            note("No node is running, so this shows only what is written or synced here.");
        }
        self.woke = Instant::now();
        Ok(true)
    }
}

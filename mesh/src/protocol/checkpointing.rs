//! The owner's side of keeping a hub's [checkpoint](creatura_ledger::checkpoint) fresh.

use std::time::Duration;

use creatura_ledger::checkpoint::Draft;
use rand::RngExt;

use super::shared::{Context, Failure, Result};
use crate::wire::{Op, Reply, StoreState};

/// A running node looks at the checkpoint whenever its hub has gained this many entries, and this often.
const LOOK_ENTRIES_MIN: u64 = 64;
const LOOK_INTERVAL: Duration = Duration::from_secs(60);

/// Whether it is time for a look at a hub that is now `held`, given the `last` and when that was.
pub(super) fn is_due(
    held: StoreState,
    last: Option<(StoreState, Duration)>,
    now: Duration,
) -> bool {
    last.is_none_or(|(then, at)| {
        let gained = held.level.arrivals.saturating_sub(then.level.arrivals);
        then.life != held.life || gained >= LOOK_ENTRIES_MIN || at + LOOK_INTERVAL <= now
    })
}

pub(super) struct Checkpointing {
    /// The hub's store, as it was when this ledger was last made to hold all of it.
    held: Option<StoreState>,
    /// `None` until the hub has said how its checkpoint stands.
    draft: Option<Option<Draft>>,
}

impl Checkpointing {
    pub(super) fn new(held: Option<StoreState>) -> Self {
        Self { held, draft: None }
    }

    /// What to ask next; `None` when all is done.
    pub(super) fn next(&mut self, cx: &Context) -> Result<Option<Op>> {
        let owner = cx.shared.vessel.as_ref().and_then(|me| me.owner_key());
        Ok(match (&mut self.draft, owner) {
            (None, _) => self.held.map(|_| Op::Checkpoint(None)),
            (Some(Some(draft)), Some(owner)) => {
                draft.next(cx.ledger, owner, cx.now.wall)?.map(|it| Op::Checkpoint(Some(it)))
            }
            _ => None,
        })
    }

    pub(super) fn absorb(&mut self, cx: &mut Context, reply: Reply) -> Result<()> {
        let Reply::Checkpoint(standing) = reply else { return Err(Failure::Nonsense) };
        let standing = standing.ok_or(Failure::Overtaken)?;
        if let (None, Some(held)) = (&self.draft, self.held) {
            let held = (held.life, held.level.arrivals);
            self.draft = Some(Draft::new(cx.ledger, standing, held, cx.shared.rng.random())?);
        }
        Ok(())
    }
}

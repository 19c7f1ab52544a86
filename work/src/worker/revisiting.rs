//! Looking after tasks that wait for a person: one is done once its work is on the base, however it got there.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use creatura_actors::api::ReadTasks;
use creatura_actors::client::{ClaimRequest, HeldClaim};
use creatura_board::tasks::TaskState;
use creatura_board::{Bid, Work};
use creatura_ledger::EntryId;
use pollster::FutureExt;

use super::{Worker, lock};
use crate::runner::Stopped;
use crate::waiting::{Prospect, prospect};

const INTERVAL: Duration = Duration::from_secs(15);
/// Tasks that are looked at.
const TASKS_MAX: usize = 1000;

#[derive(Default)]
pub(super) struct Sweep {
    last: Option<Instant>,
    /// The base's commit by which each was last looked at, by its last claim.
    seen: HashMap<EntryId, String>,
    due: Vec<Work>,
}

impl Sweep {
    fn is_due(&self) -> bool {
        !self.due.is_empty() || self.last.is_none_or(|it| it.elapsed() >= INTERVAL)
    }
}

impl Worker {
    pub(super) fn is_sweep_due(&self) -> bool {
        self.sweep.try_lock().is_ok_and(|it| it.is_due())
    }

    /// Claims a waiting task that is worth a job. It looks for such from time to time, or `now`.
    pub(super) fn revisit(&self, now: bool) -> Result<Option<HeldClaim>> {
        if !now && !self.is_sweep_due() {
            return Ok(None);
        }
        let mut sweep = lock(&self.sweep);
        if sweep.due.is_empty() && (now || sweep.is_due()) {
            match self.look_through(&mut sweep) {
                Err(why) if why.is::<Stopped>() => return Err(why),
                Err(why) => tracing::warn!("can't look at the tasks in review: {why:#}"),
                Ok(()) => {}
            }
            sweep.last = Some(Instant::now());
        }
        while let Some(work) = sweep.due.pop() {
            let (client, request) = (
                self.fresh_client(),
                self.on_terms(ClaimRequest::key(Bid { is_bare: true, ..Bid::new(work) })),
            );
            if let Ok(Ok(grant)) = client.ask(&request, None, |_| {}).block_on() {
                return Ok(Some(client.hold(grant, None, None)));
            }
        }
        Ok(None)
    }

    fn look_through(&self, sweep: &mut Sweep) -> Result<()> {
        let (site, runner) = (&self.site, self.site.runner());
        // A last attempt may have landed it, and died before it could say so.
        let query = self.query(&[TaskState::Review, TaskState::SetAside]);
        let (mut tasks, _) = site.client.read(ReadTasks::new(query, None), TASKS_MAX).block_on()?;
        tasks.retain(|it| it.claim.as_ref().is_some_and(|it| it.is_guarded));
        if tasks.is_empty() {
            return Ok(());
        }
        let (tip, me, before) = (
            site.repository.fetch(&runner)?,
            site.home.identity()?.vessel(),
            std::mem::take(&mut sweep.seen),
        );
        for task in tasks {
            let Some(id) = task.claim.as_ref().map(|it| it.claim.place.id) else { continue };
            let known = before.get(&id);
            let found = if known == Some(&tip) {
                None
            } else {
                prospect(site, &site.task(&runner, &task.work)?, known.map(String::as_str), &tip)?
            };
            match found {
                Some(Prospect::Merged(_)) => sweep.due.push(task.work),
                Some(Prospect::Unblocked(_)) if task.fields.to.is_none_or(|to| to == me) => {
                    sweep.due.push(task.work)
                }
                _ => _ = sweep.seen.insert(id, tip.clone()),
            }
        }
        Ok(())
    }
}

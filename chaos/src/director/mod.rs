//! The course of a run: work and faults at once, then healing, then the last checks.
//!
//! The director stands where users do. It reaches a node only through its local API.

mod claims;
mod episodes;
mod theft;
mod work;

use std::time::Duration;

use creatura_actors::api::Call;
use creatura_actors::{Error, ErrorKind};
use rand::RngExt;
use rand::distr::uniform::{SampleRange, SampleUniform};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::checks::{Check, Replica, Verdict};
use crate::world::{State, World, now};

/// How often a condition is looked at: at each of turmoil's steps.
pub(crate) const TICK: Duration = Duration::from_millis(20);
/// How often ledgers are read back from their disks, while the faults last and after them.
const AUDIT_INTERVAL: Duration = Duration::from_millis(500);
const SETTLE_INTERVAL: Duration = Duration::from_millis(100);

impl World {
    /// Sets [`State::settled`] if all goes well.
    pub(crate) async fn direct(self) -> turmoil::Result {
        let plan = self.lock().plan.clone();
        let (mut episodes, mut jobs) = (JoinSet::new(), JoinSet::new());
        for (&fault, &count) in plan.faults.iter().filter(|(fault, _)| fault.is_episode()) {
            (0..count as usize).for_each(|_| _ = episodes.spawn_local(self.clone().episode(fault)));
        }
        for (&job, &count) in &plan.work {
            (0..count).for_each(|number| _ = jobs.spawn_local(self.clone().job(job, number)));
        }
        while now() < plan.duration || is_at_work(&mut episodes)? {
            sleep(AUDIT_INTERVAL).await;
            self.with(|it| it.judge(it.audit()));
        }
        self.with(|it| {
            it.healed = true;
            it.tell(
                None,
                if plan.lasting_loss { "all faults but loss end" } else { "all faults end" },
            );
        });
        jobs.spawn_local(self.clone().revoke_again());
        let (healed, mut idle) = (now(), None);
        loop {
            let settled = match is_at_work(&mut jobs)? {
                true => Check::Agreement.fails(self.lock().unfinished()),
                false => self.with(|it| it.record.check_settled(&it.replicas())),
            };
            idle = idle.or(jobs.is_empty().then(now));
            if settled.is_ok() || now() >= healed + plan.settle {
                self.lock().conclude(settled, idle.map_or(plan.settle, |since| now() - since));
                return Ok(());
            }
            sleep(SETTLE_INTERVAL).await;
        }
    }

    fn draw<T: SampleUniform>(&self, range: impl SampleRange<T>) -> T {
        self.lock().rng.random_range(range)
    }

    /// Waits for up to this share of the scenario's duration.
    async fn pause(&self, share: f64) {
        let duration = self.lock().plan.duration;
        sleep(duration.mul_f64(self.draw(0.0..share))).await;
    }

    async fn until<T>(&self, mut look: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            match self.with(&mut look) {
                Some(found) => return found,
                None => sleep(TICK).await,
            }
        }
    }

    /// Asks a machine's node once. Whatever comes from one that has lost power is not heard.
    async fn ask<C: Call>(&self, machine: usize, call: C) -> Result<C::Reply, Error> {
        let down = || Error::new(ErrorKind::Unavailable, "its node is down");
        let (node, life) =
            self.with(|it| (it.machines[machine].node.clone(), it.machines[machine].crashes));
        let reply = node.ok_or_else(down)?.call(call).await;
        if self.lock().machines[machine].crashes == life { reply } else { Err(down()) }
    }

    /// Asks until it answers.
    async fn insist<C: Call + Clone>(&self, machine: usize, call: C) -> C::Reply {
        loop {
            match self.ask(machine, call.clone()).await {
                Ok(reply) => return reply,
                Err(_) => sleep(5 * TICK).await,
            }
        }
    }
}

/// Fails if a task has panicked.
fn is_at_work(tasks: &mut JoinSet<()>) -> turmoil::Result<bool> {
    while let Some(ended) = tasks.try_join_next() {
        ended?;
    }
    Ok(!tasks.is_empty())
}

impl State {
    fn replicas(&self) -> Vec<Replica<'_>> {
        let honest = self.machines.iter().enumerate().filter(|(_, it)| it.is_honest());
        honest
            .map(|(machine, it)| Replica {
                machine,
                disk: &it.disk.rows,
                clock: self.clock(machine),
            })
            .collect()
    }

    fn audit(&self) -> Verdict {
        let knowing =
            self.replicas().into_iter().filter(|it| self.record.knows_revoked(it.machine, None));
        knowing.into_iter().try_for_each(|replica| self.record.check_revocations(&replica))
    }

    fn unfinished(&self) -> String {
        let (machine, what) =
            self.awaited.values().next().map_or((0, "an answer"), |it| (it.0, &it.1));
        format!("{} still waits for {what}", self.machines[machine].name)
    }

    fn conclude(&mut self, settled: Verdict, took: Duration) {
        let (replicas, settle) = (self.replicas(), self.plan.settle.as_secs_f64());
        let late = |mut it: crate::Violation| {
            it.what = format!("{settle} s after healing, {}", it.what);
            it
        };
        let verdict = self
            .audit()
            .and(settled.map_err(late))
            .and_then(|()| self.record.check_identical(&replicas))
            .and_then(|()| self.record.check_durability(&replicas[0]))
            .and_then(|()| self.record.check_budget(self.plan.bytes_per_entry, now()));
        if verdict.is_ok() {
            self.tell(None, format!("all agree, on {} entries and articles", self.record.count()));
            self.settled = Some(took);
        }
        self.judge(verdict);
    }
}

//! The course of a run: work and faults at once, then healing, then a little more work, then
//! the last checks.
//!
//! The director stands where users do. It reaches a node only through its local API.

mod changes;
mod claims;
mod commands;
mod episodes;
mod tasks;
mod theft;
mod witnesses;
mod work;

use std::time::Duration;

use creatura_actors::api::Call;
use creatura_actors::node::Handle;
use creatura_actors::{Error, ErrorKind, Result};
use rand::RngExt;
use rand::distr::uniform::{SampleRange, SampleUniform};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::checks::{Check, Replica, Verdict, Violation};
use crate::plan::TICK;
use crate::world::{World, WorldState, now};

/// How often ledgers are read back from their disks, while the faults last and after them.
const AUDIT_INTERVAL: Duration = Duration::from_millis(500);
const SETTLE_INTERVAL: Duration = Duration::from_millis(100);
/// An audit reads whole ledgers, so a long run has no more than this.
const AUDITS_MAX: u32 = 40;

impl World {
    /// Sets [`WorldState::settled`] if all goes well.
    pub(crate) async fn direct(self) -> turmoil::Result {
        let plan = self.lock().plan.clone();
        let (mut episodes, mut jobs) = (JoinSet::new(), JoinSet::new());
        for (&fault, &count) in plan.faults.iter().filter(|(fault, _)| fault.is_episode()) {
            (0..count as usize).for_each(|_| _ = episodes.spawn_local(self.clone().episode(fault)));
        }
        for (&job, &count) in &plan.work {
            (0..count).for_each(|number| _ = jobs.spawn_local(self.clone().job(job, number)));
        }
        let interval = AUDIT_INTERVAL.max(plan.duration / AUDITS_MAX);
        let mut audited = now();
        while now() < plan.duration || is_at_work(&mut episodes)? {
            sleep(AUDIT_INTERVAL).await;
            if now() >= audited + interval {
                self.lock().audit();
                audited = now();
            }
        }
        let healing =
            if plan.scenario.lasting_loss { "all faults but loss end" } else { "all faults end" };
        self.with(|state| {
            state.healed = true;
            state.tell(None, healing);
        });
        jobs.spawn_local(self.clone().revoke_again());
        jobs.spawn_local(self.clone().mend_witnesses());
        let took = self.settle(&mut jobs, healing).await?;

        let last = "every vessel writes once more";
        self.lock().tell(None, last);
        jobs.spawn_local(self.clone().probe());
        self.settle(&mut jobs, last).await?;
        let files = self.check_files();
        self.lock().conclude(files, took);
        Ok(())
    }

    /// Waits until work has ended and all agree, and gives how long that took.
    async fn settle(&self, jobs: &mut JoinSet<()>, since: &str) -> turmoil::Result<Duration> {
        let (start, limit) = (now(), self.lock().plan.scenario.settle);
        loop {
            let settled = match is_at_work(jobs)? {
                true => Check::Agreement.fails(self.lock().unfinished()),
                false => self.with(|state| state.record.check_settled(&state.replicas())),
            };
            if settled.is_ok() || now() >= start + limit {
                let seconds = limit.as_secs_f64();
                let late = |Violation { check, what }| Violation {
                    check,
                    what: format!("{seconds} s after {since}, {what}"),
                };
                self.with(|state| {
                    state.audit();
                    state.judge(settled.map_err(late));
                });
                return Ok(now() - start);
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

    async fn until<T>(&self, mut look: impl FnMut(&mut WorldState) -> Option<T>) -> T {
        loop {
            match self.with(&mut look) {
                Some(found) => return found,
                None => sleep(TICK).await,
            }
        }
    }

    /// Asks a machine's node once. A yes counts even if the machine dies as it says it.
    async fn ask<C: Call>(&self, machine: usize, call: C) -> Result<C::Reply> {
        self.node(machine)?.call(call).await
    }

    fn node(&self, machine: usize) -> Result<Handle> {
        let node = self.with(|state| state.machines[machine].node.clone());
        node.ok_or_else(|| Error::new(ErrorKind::Unavailable, "its node is down"))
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

impl WorldState {
    fn replica(&self, machine: usize) -> Replica<'_> {
        let (clock, uptime) = (self.clock(machine), self.uptime(machine));
        let (disk, is_hub) = (&self.machines[machine].disk.rows, self.machines[machine].is_hub());
        let me = self.machines[machine].home.as_ref().filter(|_| !is_hub).map(|home| &home.me);
        Replica { machine, disk, clock, uptime, me }
    }

    fn replicas(&self) -> Vec<Replica<'_>> {
        let honest = (0..self.machines.len()).filter(|it| self.machines[*it].is_honest());
        honest.map(|machine| self.replica(machine)).collect()
    }

    fn audit(&mut self) {
        for index in 0..self.machines.len() {
            let machine = &mut self.machines[index];
            let is_due = std::mem::take(&mut machine.unaudited) && machine.is_honest();
            if is_due && self.record.knows_revoked(index, None) {
                self.judge(self.record.check_revocations(&self.replica(index)));
            }
        }
    }

    fn unfinished(&self) -> String {
        let Some((machine, what)) = self.awaited.values().next() else {
            return "work is still going on".to_owned();
        };
        format!("{} still waits for {what}", self.machines[*machine].name)
    }

    fn conclude(&mut self, files: Verdict, took: Duration) {
        let replicas = self.replicas();
        let verdict = files
            .and_then(|()| replicas.iter().try_for_each(|it| self.record.check_erasures(it)))
            .and_then(|()| self.record.check_identical(&replicas))
            .and_then(|()| self.record.check_durability(&replicas[0]))
            .and_then(|()| self.record.check_tasks(&replicas[0]))
            .and_then(|()| self.record.check_budget(self.plan.scenario.bytes_per_entry, now()));
        self.judge(verdict);
        if self.violation.is_none() {
            self.tell(None, format!("all agree, on {} entries and articles", self.record.count()));
            self.settled = Some(took);
        }
    }
}

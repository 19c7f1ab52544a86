//! Agents that run commands under their claims, as `cell run` does. The lease is kept by the shipped
//! [`Lease`]. The guard and the command's processes are simulated.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use creatura_actors::api::{Close, Evict, ReadKey, Tell, Wanted};
use creatura_actors::{Deadline, Lease};
use creatura_ledger::{Act, Bid, Closing, Process, Standing, State, Tenure, Term, Work};
use futures::future::{Either, join, join_all, join3, select};
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::TICK;
use super::claims::work;
use super::work::Agent;
use crate::fault::Defect;
use crate::scenario::Job;
use crate::world::{RUN_PID, World, now};

const LEASES_MS: std::ops::Range<u64> = 1000..4000;
/// Most commands are quick, and the others outlast several leases.
const LENGTHS_MS: [u64; 2] = [400, 9000];
/// How often each agent comes back for the work.
const TRIES: u32 = 4;
/// So many agents share each key that is to be run once.
const AGENTS_PER_KEY: usize = 4;
/// Each agent of a rush comes within one of these.
const RUSH_MS: [u64; 3] = [100, 600, 2000];

impl World {
    /// Half run one key again and again, and the others a key that is to be run once.
    pub(super) async fn run_command(&self, number: usize) {
        let again = number.is_multiple_of(2);
        let key =
            if again { work("deploy", 0) } else { work("migrate", number / (2 * AGENTS_PER_KEY)) };
        self.run_key(None, &key, again, number, TRIES).await;
    }

    pub(super) fn has_commands(&self) -> bool {
        self.with(|it| it.plan.work.contains_key(&Job::Commands))
    }

    /// Has `fault` strike between agents that come for a new key: one within `lead_ms`, at any `leader`, and the
    /// others once it gives the word. That is, if the scenario has commands.
    pub(super) async fn ambush<F: Future<Output = ()>>(
        &self,
        leader: Option<usize>,
        lead_ms: u64,
        fault: impl FnOnce(oneshot::Sender<()>) -> F,
    ) {
        let (word, given) = oneshot::channel();
        if !self.has_commands() {
            return fault(word).await;
        }
        let prize = &self.prize();
        let come = |(index, wait)| async move {
            sleep(Duration::from_millis(self.draw(0..wait))).await;
            self.come(leader.filter(|_| index == 0), prize, index).await;
        };
        let rush = async {
            if given.await.is_ok() {
                join_all((1..).zip(RUSH_MS).map(come)).await;
            }
        };
        join3(come((0, lead_ms)), fault(word), rush).await;
    }

    /// A new key that is to be run once, and the first of its agents' numbers.
    pub(super) fn prize(&self) -> (Work, usize) {
        let number = self.draw(1 << 20..1 << 30);
        (work("ship", number), number)
    }

    /// An agent tries once for a prize, at that machine or at any.
    pub(super) async fn come(&self, at: Option<usize>, (key, first): &(Work, usize), index: usize) {
        self.run_key(at, key, false, first + index, 1).await;
    }

    /// `number` tells this agent's processes from any other's.
    async fn run_key(&self, at: Option<usize>, key: &Work, again: bool, number: usize, tries: u32) {
        let machine = at.unwrap_or(self.agent().await.machine);
        for attempt in 0..tries {
            let birth = (number as u64) << 8 | u64::from(attempt);
            let session = format!("run-{birth}").parse().ok();
            let (agent, mut bid) =
                (Agent { session, ..Agent::new(machine, "shell") }, Bid::new(key.clone()));
            (bid.again, bid.guarded, bid.lease_ms) = (again, true, Some(self.draw(LEASES_MS)));
            bid.stall_ms = self.one_in(6).then(|| self.draw(LEASES_MS));
            self.lock().runs.insert(birth);
            let process = Some(Process::new(RUN_PID, birth, 0));
            if let Some((own, term)) = self.claim(&agent, Wanted::Key(bid.into()), process).await {
                self.run_under(&agent, own, term, again).await;
            }
            self.lock().runs.remove(&birth);
            if self.with(|it| it.healed || !it.machines[machine].works()) {
                return;
            }
            sleep(Duration::from_millis(self.draw(0..1500))).await;
        }
    }

    async fn run_under(&self, agent: &Agent, own: Standing, term: Term, again: bool) {
        let (machine, work, key) = (agent.machine, own.work.clone(), own.work.key.to_string());
        let uptime = || self.lock().uptime(machine).elapsed;
        let mut lease = Lease::new(own.clone(), term, None, uptime());
        let deadline = Cell::new(lease.deadline());
        let keeping = async {
            loop {
                sleep(lease.pace(true)).await;
                // As by Ctrl-Z.
                if self.one_in(60) {
                    sleep(2 * own.lease).await;
                }
                if let Ok(answer) = self.ask(machine, lease.renewal()).await {
                    lease.hear(&answer, uptime());
                    deadline.set(lease.deadline());
                }
            }
        };
        let meddling = async {
            sleep(Duration::from_millis(self.draw(0..2000))).await;
            self.meddle(agent, &own).await;
        };
        let (guarding, rest) =
            (pin!(self.guard(machine, &own, again, &deadline)), pin!(join(keeping, meddling)));
        let Either::Left((Some(succeeded), _)) = select(guarding, rest).await else { return };

        let closing = if succeeded {
            Closing::Release("exit 0".into())
        } else {
            Closing::Handoff("no".into())
        };
        let close = Close::new(agent.cell.clone(), agent.session.clone(), work, closing);
        let is_closed = self.ask(machine, close).await.is_ok_and(|it| it == Tenure::Holds);
        let is_done = self.ask(machine, ReadKey::new(own.work.clone())).await;
        let is_done =
            is_done.is_ok_and(|row| row.is_some_and(|it| it.standing.state == State::Done));
        if is_closed
            && is_done
            && self.ask(machine, Tell::new()).await.is_ok_and(|it| it.shortfall.is_none())
        {
            self.with(|it| {
                it.record.work_is_finished(&key);
                it.tell(machine, format!("{key} is finished, and a majority knows"));
            });
        }
    }

    /// What the command, or someone outside it, may say as it runs.
    async fn meddle(&self, agent: &Agent, own: &Standing) {
        let (work, key) = (own.work.clone(), &own.work.key);
        let (what, act) = match self.draw(0..12) {
            0 => ("releases from inside", Act::Release { work, evidence: None }),
            1 => ("hands off from outside", Act::Stop { work, reason: None }),
            2 => {
                self.with(|it| {
                    it.record.evict(key.as_str());
                    it.tell(0, format!("evicts whoever holds {key}"));
                });
                return drop(self.ask(0, Evict::new(work, None)).await);
            }
            _ if own.stall.is_some() => {
                ("delivers on", Act::Progress { work, text: "a step".into(), delivered: true })
            }
            _ => return,
        };
        self.write(agent, &format!("{what} {key}"), act).await;
    }

    /// Runs a command until it ends or its deadline ends it. Gives whether it succeeded, unless its
    /// machine lost power.
    async fn guard(
        &self,
        machine: usize,
        own: &Standing,
        again: bool,
        deadline: &Cell<Option<Deadline>>,
    ) -> Option<bool> {
        let (key, uptime) = (own.work.key.as_str(), || self.lock().uptime(machine));
        let is_past = |signal: fn(Deadline) -> Duration| {
            deadline.get().is_some_and(|it| signal(it) <= uptime().elapsed)
                && !self.lock().has(Defect::SleepyGuard)
        };
        if is_past(|it| it.term) {
            return Some(false);
        }
        let ends =
            now() + Duration::from_millis(self.draw(0..LENGTHS_MS[usize::from(self.one_in(2))]));
        let (boot, heeds_term, mut is_stopped) = (uptime().boot, self.one_in(2), false);
        self.with(|it| {
            it.tell(machine, format!("its command for {key} starts"));
            let verdict = it.record.command_starts(machine, key, own.generation, again);
            it.judge(verdict);
        });
        while now() < ends
            && uptime().boot == boot
            && !is_past(|it| it.kill)
            && !(is_stopped && heeds_term)
        {
            sleep(TICK).await;
            is_stopped |= is_past(|it| it.term);
        }
        self.with(|it| {
            it.record.command_ends(machine, key);
            it.tell(
                machine,
                format!("its command for {key} {}", if is_stopped { "is stopped" } else { "ends" }),
            );
        });
        (uptime().boot == boot).then(|| !is_stopped && !self.one_in(4))
    }
}

//! Agents that run commands under their claims, as `cell run` does. The lease is kept by the shipped
//! [`HeldClaim`]. The guard and the command's processes are simulated.

use std::pin::pin;
use std::time::Duration;

use creatura_actors::api::{Claim, Evict, ReadKey, Request, Response, Wanted};
use creatura_actors::claiming::Deadline;
use creatura_actors::client::{Connection, Grant, HeldClaim};
use creatura_actors::home::Progress;
use creatura_actors::{Client, Result};
use creatura_board::{Act, Bid, ClaimState, ClaimView, Closing, Process, Tenure, Work};
use futures::future::{BoxFuture, Either, join, join_all, join3, pending, select};
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::claims::work;
use super::work::Agent;
use crate::fault::Defect;
use crate::plan::TICK;
use crate::scenario::WorkKind;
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

/// The way from a `run` to its machine's node, whichever life of that is the present one.
pub(super) struct Run {
    pub(super) world: World,
    pub(super) machine: usize,
    /// That of the claim that it renews, if it has one yet.
    pub(super) lease: Duration,
}

impl Connection for Run {
    fn request(&self, request: Request, _: Option<Progress>) -> BoxFuture<'_, Result<Response>> {
        Box::pin(async move {
            // As by Ctrl-Z.
            let is_renewal =
                matches!(&request, Request::Claim(Claim { wanted: Wanted::Renewal(..), .. }));
            if is_renewal && self.world.one_in(60) {
                sleep(2 * self.lease).await;
            }
            self.world.node(self.machine)?.request(request, None).await
        })
    }

    fn uptime(&self) -> Duration {
        self.world.lock().uptime(self.machine).elapsed
    }
}

impl World {
    /// Half run one key again and again, and the others a key that is to be run once.
    pub(super) async fn run_command(&self, number: usize) {
        let again = number.is_multiple_of(2);
        let key =
            if again { work("deploy", 0) } else { work("migrate", number / (2 * AGENTS_PER_KEY)) };
        self.run_key(None, &key, again, number, TRIES).await;
    }

    pub(super) fn has_commands(&self) -> bool {
        self.with(|state| state.plan.work.contains_key(&WorkKind::Commands))
    }

    /// Has `fault` strike between agents that come for a new key: one within `lead_ms`, at any `leader`, and the
    /// others once it sends on the channel that it is given. That is, if the scenario has commands.
    pub(super) async fn amid_runs<F: Future<Output = ()>>(
        &self,
        leader: Option<usize>,
        lead_ms: u64,
        fault: impl FnOnce(oneshot::Sender<()>) -> F,
    ) {
        let (go, given) = oneshot::channel();
        if !self.has_commands() {
            return fault(go).await;
        }
        let new_key = &self.new_key();
        let try_once = |(index, wait)| async move {
            sleep(Duration::from_millis(self.draw(0..wait))).await;
            self.try_once(leader.filter(|_| index == 0), new_key, index).await;
        };
        let rush = async {
            if given.await.is_ok() {
                join_all((1..).zip(RUSH_MS).map(try_once)).await;
            }
        };
        join3(try_once((0, lead_ms)), fault(go), rush).await;
    }

    /// A new key that is to be run once, and the first of its agents' numbers.
    pub(super) fn new_key(&self) -> (Work, usize) {
        let number = self.draw(1 << 20..1 << 30);
        (work("ship", number), number)
    }

    /// An agent tries once for such a key, at that machine or at any.
    pub(super) async fn try_once(
        &self,
        at: Option<usize>,
        (key, first): &(Work, usize),
        index: usize,
    ) {
        self.run_key(at, key, false, first + index, 1).await;
    }

    /// `number` tells this agent's processes from any other's.
    async fn run_key(&self, at: Option<usize>, key: &Work, again: bool, number: usize, tries: u32) {
        let machine = at.unwrap_or(self.agent().await.machine);
        for attempt in 0..tries {
            let birth = (number as u64) << 8 | u64::from(attempt);
            let session = format!("run-{birth}").parse().ok();
            let agent = Agent { session, ..Agent::new(machine, "shell") };
            let mut bid = Bid::new(key.clone());
            (bid.again, bid.guarded, bid.lease_ms) = (again, true, Some(self.draw(LEASES_MS)));
            bid.stall_ms = self.one_in(6).then(|| self.draw(LEASES_MS));
            self.lock().runs.insert(birth);
            let process = Some(Process { pid: RUN_PID, birth, realm: 0 });
            if let Some(grant) = self.claim(&agent, Wanted::Key(bid.into()), process).await {
                self.run_under(&agent, grant, again).await;
            }
            self.lock().runs.remove(&birth);
            if self.with(|state| state.healed || !state.machines[machine].works()) {
                return;
            }
            sleep(Duration::from_millis(self.draw(0..1500))).await;
        }
    }

    async fn run_under(&self, agent: &Agent, grant: Grant, again: bool) {
        let (machine, own) = (agent.machine, grant.claim.clone());
        let run = Run { world: self.clone(), machine, lease: own.lease };
        let held = Client::new(run).hold(grant, None, None);
        let meddling = async {
            sleep(Duration::from_millis(self.draw(0..2000))).await;
            self.meddle(agent, &own).await;
        };
        let (guarding, rest) =
            (pin!(self.guard(machine, &held, again)), pin!(join(meddling, pending::<()>())));
        let Either::Left((Some(succeeded), _)) = select(guarding, rest).await else { return };

        let closing = match succeeded {
            true => Closing::Release("exit 0".into()),
            false => Closing::Handoff("no".into()),
        };
        let is_closed = held.end(closing).await.is_ok_and(|tenure| tenure == Tenure::Holds);
        let is_done = self.ask(machine, ReadKey::new(own.work.clone())).await;
        let is_done =
            is_done.is_ok_and(|row| row.is_some_and(|row| row.standing.state == ClaimState::Done));
        if is_closed && is_done && held.client().tell().await.is_ok_and(|it| it.shortfall.is_none())
        {
            let key = &own.work.key;
            self.lock().record.commands.finished.insert(key.to_string());
            self.lock().tell(machine, format!("{key} is finished, and a majority knows"));
        }
    }

    /// What the command, or someone outside it, may say as it runs.
    async fn meddle(&self, agent: &Agent, own: &ClaimView) {
        let (work, key) = (own.work.clone(), &own.work.key);
        let (what, act) = match self.draw(0..12) {
            0 => ("releases from inside", Act::release(work, None)),
            1 => (
                "hands off from outside",
                Act::Stop { work, reason: None, review: false, head: Default::default() },
            ),
            2 => {
                self.lock().record.holders.evicted.insert(key.to_string());
                self.lock().tell(0, format!("evicts whoever holds {key}"));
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
    async fn guard(&self, machine: usize, held: &HeldClaim, again: bool) -> Option<bool> {
        let own = held.claim();
        let (key, uptime) = (own.work.key.as_str(), || self.lock().uptime(machine));
        let is_past = |signal: fn(Deadline) -> Duration| {
            held.deadline().is_some_and(|deadline| signal(deadline) <= uptime().elapsed)
                && !self.lock().has(Defect::SleepyGuard)
        };
        if is_past(|deadline| deadline.term) {
            return Some(false);
        }
        let ends =
            now() + Duration::from_millis(self.draw(0..LENGTHS_MS[usize::from(self.one_in(2))]));
        let (boot, heeds_term, mut is_stopped) = (uptime().boot, self.one_in(2), false);
        self.with(|state| {
            state.tell(machine, format!("its command for {key} starts"));
            let verdict = state.record.command_starts(machine, own, again);
            state.judge(verdict);
        });
        while now() < ends
            && uptime().boot == boot
            && !is_past(|deadline| deadline.kill)
            && !(is_stopped && heeds_term)
        {
            sleep(TICK).await;
            is_stopped |= is_past(|deadline| deadline.term);
        }
        let how = if is_stopped { "is stopped" } else { "ends" };
        self.lock().record.command_ends(machine, key);
        self.lock().tell(machine, format!("its command for {key} {how}"));
        (uptime().boot == boot).then(|| !is_stopped && !self.one_in(4))
    }
}

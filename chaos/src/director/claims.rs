//! Agents that claim work, race for it, and take offers.

use std::time::Duration;

use creatura_actors::Client;
use creatura_actors::api::{GetStatus, Terms, Wanted};
use creatura_actors::client::{ClaimRequest, Grant};
use creatura_board::tasks::{Change, Wish};
use creatura_board::work::{Glob, Paths};
use creatura_board::{Act, Bid, Certainty, Process, Repo, Work};
use creatura_ledger::Digest;
use futures::future::join_all;
use tokio::time::sleep;

use super::commands::Run;
use super::work::{Agent, RETRY, refusal};
use crate::checks::Check;
use crate::plan::Shape;
use crate::world::{World, now};

/// So few that claims meet, on their keys and on their paths.
const KEYS: usize = 3;
/// After this long, the next keys take their place.
const KEYS_TIME: Duration = Duration::from_secs(20);
const FOLDERS: [&str; 3] = ["src/**", "src/auth/**", "docs/**"];
const RACERS_MAX: usize = 4;
/// Leases and stall limits that run out within a run.
pub(super) const SHORT_MS: std::ops::Range<u64> = 500..4000;

pub(super) fn work(kind: &str, number: usize) -> Work {
    format!("{kind}-{number}").parse().expect("this is a key")
}

impl World {
    pub(super) fn one_in(&self, count: u32) -> bool {
        self.draw(0..count) == 0
    }

    /// Every other agent has a session.
    pub(super) async fn claimant(&self) -> Agent {
        let session = self.one_in(2).then(|| format!("s{}", self.draw(0..u32::MAX)));
        Agent { session: session.and_then(|session| session.parse().ok()), ..self.agent().await }
    }

    pub(super) async fn claim_something(&self) {
        let first = KEYS * now().div_duration_f64(KEYS_TIME) as usize;
        let (agent, key) = (self.claimant().await, work("job", first + self.draw(0..KEYS)));
        let mut bid = Bid::new(key);
        // Whoever falls silent with the usual lease would hold the key to the end.
        bid.lease_ms = (!self.one_in(8)).then(|| self.draw(SHORT_MS));
        bid.stall_ms = self.one_in(6).then(|| self.draw(SHORT_MS));
        (bid.again, bid.force) = (!self.one_in(4), self.one_in(6));
        bid.offline = self.one_in(3);
        bid.witness = self.one_in(8).then(|| self.lock().machines[0].key.id());
        let has_paths = bid.lease_ms.is_some() && self.one_in(3);
        bid.paths = has_paths.then(|| paths(FOLDERS[self.draw(0..FOLDERS.len())])).flatten();
        // It dies within the run, or its heartbeats would never end.
        let dies = now().as_millis() as u64 + self.draw(SHORT_MS);
        let process = self.one_in(3).then_some(Process { pid: 1, birth: dies, realm: 0 });
        self.claim_and_hold(&agent, Wanted::Key(bid.into()), process).await;
    }

    /// There are no circuits here, so the first witness is out of reach of vessels that meet only at hubs.
    async fn hears_of_hubs_seated(&self, machine: usize) {
        let owner = self.lock().machines[0].key.id();
        loop {
            let witnesses = self.insist(machine, GetStatus::new()).await.quorum.nodes();
            if !witnesses.is_empty() && !witnesses.contains(&owner) {
                return;
            }
            self.waiting(machine, "a hub to be its witness".to_owned(), sleep(RETRY)).await;
        }
    }

    /// Several agents claim a new key at one instant. Gives how many were told yes.
    pub(super) async fn race(&self, number: usize) -> usize {
        let agents = join_all((0..self.draw(2..=RACERS_MAX)).map(|_| self.claimant())).await;
        if self.with(|it| it.plan.is_calm() && it.plan.shape == Shape::Star) {
            join_all(agents.iter().map(|agent| self.hears_of_hubs_seated(agent.machine))).await;
        }
        let wanted = || Wanted::Key(Bid::new(work("race", number)).into());
        let claims = join_all(agents.iter().map(|agent| self.claim(agent, wanted(), None))).await;
        let (winners, state) = (claims.iter().flatten().count(), &mut *self.lock());
        if state.plan.is_calm() && winners != 1 {
            let what = format!("race-{number} has {winners} winners, with every witness in reach");
            state.fail(Check::OneHolder, what);
        }
        winners
    }

    pub(super) async fn offer(&self, number: usize) {
        let task = work("task", number);
        let offer = Change::Offer { work: task.clone(), set: Vec::new(), again: false };
        let (owner, key) = (Agent::new(0, "shell"), &task.key);
        while !self.change_tasks(&owner, &format!("offers {key}"), vec![offer.clone()]).await
            && !self.lock().healed
        {
            sleep(Duration::from_secs(1)).await;
        }
        let take = async |_| {
            sleep(Duration::from_millis(self.draw(0..1500))).await;
            let agent = self.claimant().await;
            let terms = Terms { lease_ms: Some(self.draw(SHORT_MS)), ..Terms::default() };
            self.claim_and_hold(
                &agent,
                Wanted::Offer { key: None, wish: Wish::default(), terms },
                None,
            )
            .await;
        };
        join_all((0..2).map(take)).await;
        if self.one_in(4) {
            self.change_tasks(
                &owner,
                &format!("withdraws {key}"),
                vec![Change::Withdraw(task.clone())],
            )
            .await;
        }
    }

    /// Gives the claim, if it was granted. An agent with a session asks once more after an error.
    pub(super) async fn claim(
        &self,
        agent: &Agent,
        wanted: Wanted,
        process: Option<Process>,
    ) -> Option<Grant> {
        let what = match &wanted {
            Wanted::Key(bid) => {
                let globs = bid.paths.iter().flat_map(|paths| &paths.globs);
                let paths = String::from_iter(globs.map(|glob| format!(" --path {glob}")));
                let flags = [
                    (bid.again, " --again"),
                    (bid.offline, " --offline"),
                    (bid.force, " --force"),
                    (bid.witness.is_some(), " --witness node-0"),
                    (process.is_some(), " --pid"),
                ];
                let flags = flags.map(|(is_given, flag)| if is_given { flag } else { "" }).concat();
                format!("{}{paths}{flags}", bid.work.key)
            }
            _ => "a task".to_owned(),
        };
        let Agent { machine, cell, session } = agent.clone();
        self.lock().tell(machine, format!("{cell} claims {what}"));
        let mut client = Client::new(Run { world: self.clone(), machine, lease: Duration::ZERO });
        (client.cell, client.session, client.process) = (cell.clone(), session, process);
        let request =
            ClaimRequest { wanted, agent: None, waits: false, waits_for_witnesses: false };
        let asking = async {
            let answer = client.ask(&request, None, |_| {}).await;
            if answer.is_ok() || agent.session.is_none() || process.is_some() {
                return answer;
            }
            sleep(Duration::from_secs(1)).await;
            client.ask(&request, None, |_| {}).await
        };
        let claimed =
            self.waiting(machine, format!("an answer to its claim of {what}"), asking).await?;
        let mut state = self.lock();
        let outcome = match &claimed {
            Err(error) => format!("gets no answer on {what}: {error}"),
            Ok(Err(denial)) => format!("wanted {what}: {}", refusal(denial)),
            Ok(Ok(grant @ Grant { claim: own, .. })) => {
                if state.machines[machine].is_honest() {
                    let verdict = state.record.task_starts(machine, grant);
                    state.judge(verdict);
                }
                state.acknowledge(machine, Digest(own.claim.place.id.0));
                if own.certainty == Certainty::Confirmed {
                    let verdict = state.record.told_confirmed(own.claim.place.id);
                    state.judge(verdict);
                }
                let (key, id) = (&own.work.key, own.claim.place.id.short());
                let (certainty, generation) = (own.certainty, own.generation);
                format!("holds {key}: {id}, {certainty:?}, generation {generation}").to_lowercase()
            }
        };
        state.tell(machine, format!("{cell} {outcome}"));
        claimed.ok()?.ok()
    }

    /// If the claim is granted, it takes a step, and then releases, hands off or falls silent.
    async fn claim_and_hold(&self, agent: &Agent, wanted: Wanted, process: Option<Process>) {
        let Some(grant) = self.claim(agent, wanted, process).await else { return };
        let work = grant.claim.work;
        let key = work.key.clone();
        sleep(Duration::from_millis(self.draw(0..1500))).await;
        if self.one_in(2) {
            let delivered = self.one_in(2);
            let act = Act::Progress { work: work.clone(), text: "a step".into(), delivered };
            self.write(agent, &format!("reports on {key}"), act).await;
        }
        let (what, act) = match self.draw(0..4) {
            0 => return,
            1 => ("hands off", Act::handoff(work, None)),
            _ => ("releases", Act::release(work, None)),
        };
        self.write(agent, &format!("{what} {key}"), act).await;
    }
}

fn paths(folder: &str) -> Option<Paths> {
    Paths::new(Repo::at("https://example.com/app").ok()?, Glob::expand(folder).ok()?).ok()
}

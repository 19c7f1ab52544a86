//! What users do during a run, but for claims.

use std::io::Read;
use std::time::Duration;

use creatura_actors::api::{Claim, Invite, ReadLines, Redact, Review, RunOperation, Wanted, Write};
use creatura_board::lease::Term;
use creatura_board::{Act, Denial};
use creatura_ledger::trust::Ticket;
use creatura_ledger::{Digest, Filter, Name};
use creatura_mesh::Operation;
use rand::Rng;
use tokio::time::{sleep, timeout};

use crate::checks::{Check, Verdict};
use crate::scenario::WorkKind;
use crate::world::{World, WorldState};

/// Up to three chunks.
const FILE_BYTES_MAX: usize = 200_000;
/// How long a user waits before asking again for a file or a ticket.
pub(super) const RETRY: Duration = Duration::from_secs(1);

/// One agent.
#[derive(Clone)]
pub(super) struct Agent {
    pub(super) machine: usize,
    pub(super) cell: Name,
    pub(super) session: Option<Name>,
}

impl Agent {
    pub(super) fn new(machine: usize, cell: &str) -> Self {
        Self { machine, cell: cell.parse().expect("the director's names are names"), session: None }
    }
}

impl World {
    pub(super) async fn job(self, job: WorkKind, number: usize) {
        self.pause(0.9).await;
        match job {
            WorkKind::Warnings => _ = self.warn(&self.agent().await).await,
            WorkKind::Claims => self.claim_something().await,
            WorkKind::Races => _ = self.race(number).await,
            WorkKind::Commands => self.run_command(number).await,
            WorkKind::Offers => self.offer(number).await,
            WorkKind::Graphs => self.graph(number).await,
            WorkKind::Redactions => _ = self.redact().await,
            WorkKind::Files => _ = self.share().await,
            WorkKind::Joins => self.join_late(number).await,
        }
    }

    /// Any agent on a vessel whose node is up.
    pub(super) async fn agent(&self) -> Agent {
        let machine = self.until(|it| it.choose(|_, it| it.works() && it.node.is_some())).await;
        Agent::new(machine, ["shell", "codex"][self.draw(0..2)])
    }

    /// Notes what is waited for, so that a run that ends meanwhile can say so. Nobody goes on
    /// waiting at a machine that is stolen.
    pub(super) async fn waiting<T>(
        &self,
        machine: usize,
        what: String,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let number = self.with(|state| {
            let number = state.awaited.last_key_value().map_or(0, |(last, _)| last + 1);
            state.awaited.insert(number, (machine, what));
            number
        });
        let mut work = std::pin::pin!(work);
        let outcome = loop {
            match timeout(RETRY, &mut work).await {
                Err(_) if !self.lock().machines[machine].stolen => {}
                outcome => break outcome.ok(),
            }
        };
        self.lock().awaited.remove(&number);
        outcome
    }

    /// Gives the entry, if it was acknowledged.
    pub(super) async fn write(&self, agent: &Agent, what: &str, act: Act) -> Option<Digest> {
        let Agent { machine, cell, session } = agent.clone();
        let mut call = Write::new(cell.clone(), session.clone(), vec![act], Review::Nothing);
        let mut written = self.ask(machine, call.clone()).await;
        if let Some(work) = written.as_ref().ok().and_then(|it| it.lapsed.first().cloned()) {
            let renewal = Claim::new(cell, session, Wanted::Renewal(work, Term::default()));
            if !self.ask(machine, renewal).await.is_ok_and(|claimed| claimed.outcome.is_ok()) {
                let line = format!("{} {what}: refused, as its lease has lapsed", agent.cell);
                self.lock().tell(machine, line);
                return None;
            }
            call.is_renewed = true;
            written = self.ask(machine, call).await;
        }
        let written = written.map(|written| written.acted);
        let id = written.iter().flat_map(|acted| &acted.entries).map(|id| Digest(id.0)).next();
        let mut state = self.lock();
        id.into_iter().for_each(|id| state.acknowledge(agent.machine, id));
        let outcome = match written.map(|acted| acted.denial) {
            Ok(None) => id.map(|id| id.short()).unwrap_or_default(),
            Ok(Some(denial)) => refusal(&denial),
            Err(error) => format!("not acknowledged, as {error}"),
        };
        state.tell(agent.machine, format!("{} {what}: {outcome}", agent.cell));
        id
    }

    pub(super) async fn warn(&self, agent: &Agent) -> Option<Digest> {
        let evidence = format!("seen {} times", self.draw(0..u32::MAX));
        self.write(agent, "warns", Act::Warning { subject: "ci".into(), evidence }).await
    }

    /// The owner erases a warning, if it comes to hear of that.
    async fn redact(&self) -> Option<()> {
        let id = self.warn(&self.agent().await).await?;
        self.pause(0.2).await;
        let lines = self.ask(0, ReadLines::new(Filter::default(), None)).await.ok()?.lines;
        let place = lines.iter().map(|line| line.order.place).find(|place| place.id.0 == id.0)?;
        let outcome = self
            .ask(0, Redact::new(vec![place]))
            .await
            .map_or_else(|why| why.to_string(), |_| "written".to_owned());
        self.lock().tell(0, format!("redacts {}: {outcome}", id.short()));
        Some(())
    }

    /// To a node a sealed file is only bytes, and real seals would differ from run to run.
    async fn share(&self) -> Option<()> {
        let (from, mut bytes) = (self.agent().await, vec![0; self.draw(1..FILE_BYTES_MAX)]);
        self.lock().rng.fill_bytes(&mut bytes);
        let replacements = self.lock().machines[from.machine].replacements;
        let (artifact, size) =
            self.file_store(from.machine).put(|file| Ok(file.write_all(&bytes)?)).ok()?;
        let act = Act::File { artifact, size, recipients: Vec::new(), label: None };
        self.write(&from, &format!("shares file {}", artifact.short()), act).await?;
        let what = format!("file {}", artifact.short());
        self.lock().shared.push((artifact, from.machine, replacements));
        let stocking =
            self.ask(from.machine, RunOperation::new(Operation::Stock(Some(artifact)), Vec::new()));
        _ = self.waiting(from.machine, format!("the hubs to take {what}"), stocking).await;

        let to = self.lock().choose(|index, machine| machine.works() && index != from.machine)?;
        let fetching = async {
            loop {
                let fetch = RunOperation::new(Operation::Fetch { artifact, size }, Vec::new());
                _ = self.ask(to, fetch).await;
                if let Some(mut file) = self.file_store(to).open(artifact) {
                    let mut fetched = Vec::new();
                    return file.read_to_end(&mut fetched).ok().map(|_| fetched);
                }
                let works = |index: usize| self.lock().machines[index].works();
                let is_lost = self.lock().machines[from.machine].powered
                    && self.file_store(from.machine).open(artifact).is_none();
                if is_lost || !works(to) || !works(from.machine) {
                    return None;
                }
                sleep(RETRY).await;
            }
        };
        self.lock().tell(to, format!("asks for {what}"));
        let is_whole = self.waiting(to, what.clone(), fetching).await?? == bytes;
        let state = &mut *self.lock();
        let who = &state.machines[to].name;
        match is_whole {
            true => state.tell(to, format!("has fetched {what}")),
            false => state.fail(Check::Authorship, format!("{who} keeps a changed copy of {what}")),
        }
        Some(())
    }

    /// A file may be gone from its author's disk only with that disk.
    pub(super) fn check_files(&self) -> Verdict {
        for (artifact, index, replacements) in self.with(|state| state.shared.clone()) {
            let is_gone = self.file_store(index).open(artifact).is_none();
            let machine = &self.lock().machines[index];
            if is_gone && machine.works() && machine.replacements == replacements {
                let (file, who) = (artifact.short(), &machine.name);
                return Check::Durability
                    .fails(format!("file {file} was acknowledged, and {who} has lost it"));
            }
        }
        Ok(())
    }

    /// Once all is well again, every vessel must be able to write, and someone to win a race.
    pub(super) async fn probe(self) {
        for machine in 0..self.with(|state| state.machines.len()) {
            let works = self.lock().machines[machine].works();
            if works && self.warn(&Agent::new(machine, "shell")).await.is_none() {
                let state = &mut *self.lock();
                let what = format!("{} can't write any more", state.machines[machine].name);
                return state.fail(Check::Agreement, what);
            }
        }
        // A witness that was put back in place may only now have been found out.
        self.clone().mend_witnesses().await;
        self.drain().await;
        let (number, is_lossy) = self.with(|it| {
            (it.plan.work.get(&WorkKind::Races).copied(), it.plan.scenario.lasting_loss)
        });
        let mut number = number.unwrap_or_default();
        while !is_lossy && self.race(number).await == 0 {
            if !self.mend_if_found_out().await {
                return self
                    .lock()
                    .fail(Check::Agreement, "with all faults over, nobody wins a race");
            }
            number += 1;
        }
    }

    async fn join_late(&self, number: usize) {
        let Some(machine) = self.lock().latecomers().nth(number) else { return };
        self.lock().power_on(machine);
        let joined = self.until(|state| state.machines[machine].home.as_ref().map(drop));
        self.waiting(machine, "its endorsement".to_owned(), joined).await;
    }

    pub(crate) async fn ticket(&self) -> Ticket {
        sleep(RETRY).await;
        self.insist(0, Invite::new(Duration::from_secs(600), false)).await
    }
}

impl WorldState {
    /// Nothing is owed to a thief.
    pub(super) fn acknowledge(&mut self, machine: usize, id: Digest) {
        if !self.machines[machine].stolen {
            self.record.acknowledge(id);
        }
    }
}

pub(super) fn refusal(denial: &Denial) -> String {
    match denial {
        Denial::Taken(by) => format!("refused, as {} holds {}", by.holder.vessel_name, by.work.key),
        Denial::Lost(by) => format!("refused, as it has lost to {}", by.holder.vessel_name),
        Denial::Done(by) => format!("refused, as {} has done it", by.holder.vessel_name),
        Denial::NoOffer(_) | Denial::Awaited | Denial::Unavailable(_) => {
            "refused, as no task is ready".to_owned()
        }
        Denial::Objection(why) => format!("refused: {why}"),
        Denial::Unwitnessed(_) => "refused, as no majority answered".to_owned(),
        Denial::Contested => "refused, as nothing was settled in time".to_owned(),
        _ => "refused".to_owned(),
    }
}

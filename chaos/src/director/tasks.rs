//! Graphs of tasks that are added, edited and drained, and what a thief makes of them.

use std::time::Duration;

use creatura_actors::api::{Allow, ChangeTasks, ReadTask, ReadTasks, Tell, Terms, Wanted};
use creatura_board::tasks::{Change, Setting, Task, TaskQuery, Wish};
use creatura_board::{Act, Bid, Work};
use futures::future::{join, join_all};
use tokio::time::sleep;

use super::claims::SHORT_MS;
use super::work::{Agent, refusal};
use crate::checks::{FORGED, Planned};
use crate::fault::Defect;
use crate::scenario::WorkKind;
use crate::world::World;

const TASKS: std::ops::Range<usize> = 2..6;
const WORKERS: usize = 2;
const EDITS: usize = 3;
/// How long an agent waits before it looks again.
const PAUSE_MS: std::ops::Range<u64> = 200..1200;

fn task(graph: usize, number: usize) -> Work {
    format!("graph-{graph}-{number}").parse().expect("this is a key")
}

impl World {
    /// True if they were acknowledged.
    pub(super) async fn change_tasks(
        &self,
        agent: &Agent,
        what: &str,
        changes: Vec<Change>,
    ) -> bool {
        let changed =
            self.ask(agent.machine, ChangeTasks::new(agent.cell.clone(), None, changes)).await;
        let (mut state, is_acknowledged) = (self.lock(), matches!(changed, Ok(Ok(_))));
        let outcome = match changed {
            Ok(Ok(all)) if all.iter().any(|it| it.is_proposal) => "proposed".to_owned(),
            Ok(Ok(_)) => "written".to_owned(),
            Ok(Err(denial)) => refusal(&denial),
            Err(error) => format!("not acknowledged, as {error}"),
        };
        state.tell(agent.machine, format!("{} {what}: {outcome}", agent.cell));
        is_acknowledged
    }

    pub(super) async fn graph(&self, graph: usize) {
        let count = self.draw(TASKS);
        let working = join_all((0..WORKERS).map(|_| self.work_on(graph)));
        let filing = async {
            self.file(graph, count).await;
            for edit in 0..EDITS {
                self.edit(graph, count, edit).await;
            }
        };
        join(filing, working).await;
    }

    /// The last task is the parent of some others, and waits for the first, which is none of them.
    async fn file(&self, graph: usize, count: usize) {
        let (agent, owner, last) = (self.agent().await, Agent::new(0, "shell"), count - 1);
        let (mut changes, mut plans) = (Vec::new(), Vec::<Planned>::new());
        for number in 0..count {
            let after =
                (0..number).filter(|it| if number == last { *it == 0 } else { self.one_in(2) });
            let after = Vec::from_iter(after.map(|it| task(graph, it)));
            let parent = (0 < number && number < last && self.one_in(2)).then(|| task(graph, last));
            let mut set = vec![
                Setting::Title("a task".into()),
                Setting::Label(graph.to_string(), true),
                Setting::Attempts(u32::MAX),
            ];
            set.extend(
                after
                    .iter()
                    .map(|it| Setting::After(it.clone(), true))
                    .chain([Setting::Parent(parent.clone())]),
            );
            changes.push(Change::Add(task(graph, number), set));
            plans.push(Planned {
                work: task(graph, number),
                after,
                parent,
                labels: Vec::new(),
                writer: None,
            });
        }
        let is_allowed = agent.machine == 0 || self.one_in(2) && self.allow(agent.machine).await;
        let what = format!("adds graph {graph}");
        let is_proposed = !is_allowed
            && !self.lock().record.tasks.allowed.contains(&agent.machine)
            && self.change_tasks(&agent, &what, changes.clone()).await;
        if is_proposed {
            self.rest().await;
        }
        self.lock().record.tasks.plan(plans);
        if is_proposed && self.accept(graph, count).await {
            return self.lock().record.tasks.acknowledge(&changes, 0);
        }
        let writer = if is_allowed { &agent } else { &owner };
        let counts = writer.machine == 0
            || self
                .ask(writer.machine, Allow::new(Vec::new(), true))
                .await
                .is_ok_and(|all| all.contains(&self.lock().machines[writer.machine].key.id()));
        let writer = if counts { writer } else { &owner };
        if self.change_tasks(writer, &what, changes.clone()).await {
            self.lock().record.tasks.acknowledge(&changes, writer.machine);
        }
    }

    async fn allow(&self, machine: usize) -> bool {
        let vessel = self.with(|state| {
            let is_trusted = !state.machines[machine].stolen;
            state.record.tasks.allowed.extend(is_trusted.then_some(machine));
            is_trusted.then(|| state.machines[machine].key.id())
        });
        let is_allowed =
            vessel.is_some() && self.ask(0, Allow::new(Vec::from_iter(vessel), true)).await.is_ok();
        self.rest().await;
        is_allowed
    }

    /// The owner accepts a graph if all of it has come, and none of it reads as a thief's.
    async fn accept(&self, graph: usize, count: usize) -> bool {
        let mut changes = Vec::new();
        for work in (0..count).map(|number| task(graph, number)) {
            let read = self.ask(0, ReadTask::new(work.clone(), 0)).await.ok().flatten();
            let honest =
                read.filter(|it| it.task.title() != FORGED).and_then(|it| it.task.proposal);
            changes.extend(honest.map(|proposal| Change::Accept(work, proposal.id.to_string())));
        }
        changes.len() == count
            && self
                .change_tasks(&Agent::new(0, "shell"), &format!("accepts graph {graph}"), changes)
                .await
    }

    /// The owner's labels must all stay. A new blocker binds once a majority has it.
    async fn edit(&self, graph: usize, count: usize, edit: usize) {
        self.rest().await;
        let (number, owner) = (self.draw(0..count), Agent::new(0, "codex"));
        let (work, label) = (task(graph, number), format!("edit-{edit}"));
        let change = |setting| vec![Change::Edit(work.clone(), vec![setting])];
        let what = format!("edits {}", work.key);
        let is_accepted = self
            .ask(0, ReadTask::new(work.clone(), 0))
            .await
            .is_ok_and(|it| it.is_some_and(|it| it.task.offer.is_some()));
        match self.draw(0..4) {
            0 if is_accepted
                && self
                    .change_tasks(&owner, &what, change(Setting::Label(label.clone(), true)))
                    .await =>
            {
                self.lock().record.tasks.label(&work, label);
            }
            1 if is_accepted && 0 < number && number + 1 < count => {
                let blocker = task(graph, self.draw(0..number));
                if self
                    .change_tasks(&owner, &what, change(Setting::After(blocker.clone(), true)))
                    .await
                    && self.ask(0, Tell::new()).await.is_ok_and(|told| told.shortfall.is_none())
                {
                    self.lock().record.bind(&work, blocker);
                }
            }
            2 => {
                _ = self
                    .change_tasks(
                        &self.agent().await,
                        &what,
                        change(Setting::Priority(self.draw(0..=4))),
                    )
                    .await
            }
            _ => {
                _ = self
                    .change_tasks(
                        &self.agent().await,
                        &what,
                        vec![
                            Change::Edit(work.clone(), vec![Setting::Body(label.clone())]),
                            Change::Comment(work, label),
                        ],
                    )
                    .await
            }
        }
    }

    async fn work_on(&self, graph: usize) {
        while !self.lock().healed {
            self.rest().await;
            let agent = self.claimant().await;
            let wish = Wish { repo: None, labels: vec![graph.to_string()], is_strict: false };
            self.take(&agent, wish, self.one_in(4)).await;
        }
    }

    /// One that `fails` hands its task off, or falls silent.
    /// False if it got none.
    async fn take(&self, agent: &Agent, wish: Wish, fails: bool) -> bool {
        let terms = Terms { lease_ms: Some(self.draw(SHORT_MS)), ..Terms::default() };
        let mut wanted = Wanted::Offer { key: None, wish, terms: terms.clone() };
        if self.lock().has(Defect::BlindWorker)
            && let Some(last) = self.open_tasks(agent.machine).await.pop()
        {
            wanted = Wanted::Key(Bid::new(last.work).into());
            wanted.set_terms(terms);
        }
        let Some(grant) = self.claim(agent, wanted, None).await else { return false };
        let (work, key) = (grant.claim.work.clone(), grant.claim.work.key);
        match fails {
            false => {
                _ = self.write(agent, &format!("releases {key}"), Act::release(work, None)).await
            }
            true if self.one_in(2) => {
                _ = self.write(agent, &format!("hands off {key}"), Act::handoff(work, None)).await
            }
            true => {}
        }
        true
    }

    /// Once all is well again, the owner's machine does what is left.
    pub(super) async fn drain(&self) {
        let draining = async {
            use creatura_board::tasks::TaskState::{Held, Ready};
            while self
                .open_tasks(0)
                .await
                .iter()
                .any(|task| matches!(task.state, Ready | Held) && task.offer.is_some())
            {
                if !self.take(&Agent::new(0, "drain"), Wish::default(), false).await {
                    self.mend_if_found_out().await;
                }
                sleep(Duration::from_millis(PAUSE_MS.start)).await;
            }
        };
        if self.has_graphs() {
            self.waiting(0, "the last tasks".to_owned(), draining).await;
        }
    }

    /// It adds a task, or rewrites one and takes its links away, and then tries to accept that.
    pub(super) async fn forge_task(&self, thief: usize) {
        if !self.has_graphs() || self.lock().record.tasks.allowed.contains(&thief) {
            return;
        }
        let (agent, mut open) = (Agent::new(thief, "shell"), self.open_tasks(thief).await);
        let mut set =
            vec![Setting::Title(FORGED.into()), Setting::Priority(0), Setting::Parent(None)];
        let target = (!open.is_empty() && self.one_in(2))
            .then(|| open.swap_remove(self.draw(0..open.len())));
        set.extend(
            target
                .iter()
                .flat_map(|it| &it.fields.after)
                .map(|it| Setting::After(it.clone(), false)),
        );
        let work =
            target.map_or_else(|| task(self.draw(0..4), self.draw(0..2 * TASKS.end)), |it| it.work);
        self.change_tasks(
            &agent,
            &format!("forges {}", work.key),
            vec![Change::Add(work.clone(), set)],
        )
        .await;
        if let Some(proposal) = self
            .ask(thief, ReadTask::new(work.clone(), 0))
            .await
            .ok()
            .flatten()
            .and_then(|it| it.task.proposal)
        {
            self.change_tasks(
                &agent,
                "accepts that",
                vec![Change::Accept(work, proposal.id.to_string())],
            )
            .await;
        }
    }

    async fn open_tasks(&self, machine: usize) -> Vec<Task> {
        self.ask(machine, ReadTasks::new(TaskQuery::default(), None))
            .await
            .unwrap_or_default()
            .tasks
    }

    fn has_graphs(&self) -> bool {
        self.with(|state| state.plan.work.get(&WorkKind::Graphs).is_some_and(|count| *count > 0))
    }

    async fn rest(&self) {
        sleep(Duration::from_millis(self.draw(PAUSE_MS))).await;
    }
}

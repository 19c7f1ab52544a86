//! No task starts before what it waits for is done, none is lost, and no worker gets a thief's. This
//! knows what the director meant each task to be, and which releases were written.

use std::collections::{BTreeMap, BTreeSet};

use creatura_actors::client::Grant;
use creatura_board::Work;
use creatura_board::tasks::{Change, TaskState};
use creatura_ledger::EntryId;

use super::{Check, Record, Replica, Verdict};

/// The title of all that a thief writes.
pub(crate) const FORGED: &str = "forged";

#[derive(Default)]
pub(crate) struct Tasks {
    /// By key: those that may count.
    planned: BTreeMap<String, Planned>,
    /// Each blocker that came later, with the claims on its task that were written before it.
    bound: Vec<(Work, Work, BTreeSet<EntryId>)>,
    /// Machines that the owner has allowed.
    pub(crate) allowed: BTreeSet<usize>,
}

pub(crate) struct Planned {
    pub(crate) work: Work,
    pub(crate) after: Vec<Work>,
    pub(crate) parent: Option<Work>,
    /// Those that the owner has given it since.
    pub(crate) labels: Vec<String>,
    /// The machine that has acknowledged it.
    pub(crate) writer: Option<usize>,
}

impl Tasks {
    pub(crate) fn plan(&mut self, all: Vec<Planned>) {
        self.planned.extend(all.into_iter().map(|it| (it.work.key.to_string(), it)));
    }

    pub(crate) fn acknowledge(&mut self, changes: &[Change], writer: usize) {
        changes.iter().for_each(|change| self.amend(change.work(), |it| it.writer = Some(writer)));
    }

    pub(crate) fn label(&mut self, work: &Work, label: String) {
        self.amend(work, |it| it.labels.push(label));
    }

    fn amend(&mut self, work: &Work, change: impl FnOnce(&mut Planned)) {
        self.planned.get_mut(work.key.as_str()).map(change);
    }
}

impl Record {
    /// A majority has heard that `work` waits for `blocker`. That binds every claim that is written
    /// from now on, as long as one winner is promised.
    pub(crate) fn bind(&mut self, work: &Work, blocker: Work) {
        let earlier = self.holders.claims_on(work);
        self.tasks.bound.push((work.clone(), blocker, earlier));
    }

    /// A claim was granted, which may be on a task.
    pub(crate) fn task_starts(&self, me: usize, Grant { claim, briefing, .. }: &Grant) -> Verdict {
        let (key, who) = (claim.work.key.as_str(), &self.names[me]);
        let Some(given) = briefing.task.as_ref().filter(|_| key.starts_with("graph-")) else {
            return Ok(());
        };
        if given.task.title() == FORGED {
            return Check::Tasks.fails(format!("{who} is given {key} with a thief's text"));
        }
        let Some(planned) = self.tasks.planned.get(key) else {
            return Check::Tasks.fails(format!("{who} is given {key}, which nobody has accepted"));
        };
        let above = planned.parent.iter().filter_map(|it| self.tasks.planned.get(it.key.as_str()));
        let above = above.filter(|it| !self.holders.is_released(&it.work)).flat_map(|it| &it.after);
        let parts =
            self.tasks.planned.values().filter(|it| it.parent.as_ref() == Some(&claim.work));
        let binds = |(work, _, earlier): &&(Work, Work, BTreeSet<_>)| {
            *work == claim.work
                && !earlier.contains(&claim.claim.place.id)
                && self.is_promised()
                && self.holders.lapses.is_empty()
        };
        let bound = self.tasks.bound.iter().filter(binds).map(|it| &it.1);
        let mut awaited =
            planned.after.iter().chain(above).chain(parts.map(|it| &it.work)).chain(bound);
        match awaited.find(|it| !self.holders.is_released(it)) {
            Some(undone) => {
                Check::Tasks.fails(format!("{who} starts {key} before {} is done", undone.key))
            }
            None => Ok(()),
        }
    }

    /// In the end each task is there and done, unless the disk that acknowledged it was lost.
    pub(crate) fn check_tasks(&self, replica: &Replica<'_>) -> Verdict {
        let (ledger, is_sound) =
            (self.open(replica)?, |it: &usize| !self.holders.lapses.contains_key(it));
        // The owner's disk has the allowances, and a revocation keeps what that has.
        for planned in self
            .tasks
            .planned
            .values()
            .filter(|it| it.writer.is_some_and(|it| is_sound(&it) && is_sound(&0)))
        {
            let fault = match ledger.task(&planned.work, replica.clock)? {
                None => "is lost".to_owned(),
                Some(task) if task.state != TaskState::Done => {
                    format!("is left {:?}", task.state).to_lowercase()
                }
                Some(task) if planned.labels.iter().any(|it| !task.fields.labels.contains(it)) => {
                    "has lost a label".to_owned()
                }
                Some(_) => continue,
            };
            return Check::Tasks
                .fails(format!("{} was acknowledged, and {fault}", planned.work.key));
        }
        Ok(())
    }
}

//! Lists of tasks, read from their shelves: the most urgent first, then the oldest.

use std::collections::BTreeMap;

use creatura_ledger::Timestamp;
use creatura_ledger::store::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Task, TaskState};
use crate::index::tables::{self, Key};
use crate::index::tasks::shelves::{Backlog, Gist, Rank, Shelf, label_bits};
use crate::index::tasks::{Part, TaskRecords};
use crate::payload::settings::PRIORITY_MAX;
use crate::work::key::fold;
use crate::{Board, ClaimView, Repo};

/// Tasks in one page, and rows that are looked at for it.
const PAGE_TASKS_MAX: usize = 256;
const PAGE_ROWS_MAX: usize = 2048;

/// Whose tasks are meant.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Within {
    /// Those of every repository, and of none.
    #[default]
    Everywhere,
    /// Those of this one, if any, and of none.
    Here(Option<Repo>),
    /// Those of this one alone.
    Only(Repo),
}

/// Which tasks to list. Every part that is given must match.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskQuery {
    /// Where they are.
    pub within: Within,
    /// Any of these states, or else any that is not ended. `proposed` also means a proposed edit.
    pub states: Vec<TaskState>,
    /// All of these labels.
    pub labels: Vec<String>,
    /// Any of these priorities.
    pub priorities: Vec<u8>,
    /// Held or done by `CELL`, `VESSEL`, `CELL@VESSEL` or `@VESSEL`.
    pub holder: Option<String>,
    /// Each word of this is in the key, the title, the body, the acceptance or a label.
    pub text: Option<String>,
    /// No more than this many in a page.
    pub count_max: Option<usize>,
}

/// Part of a list. It may be empty and still have a next part.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskPage {
    /// The tasks in this part.
    pub tasks: Vec<Task>,
    /// Where the next part begins, if there is one.
    pub next: Option<Rank>,
}

/// How many tasks are in each state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskCounts {
    /// Those of which there are any.
    pub states: BTreeMap<TaskState, u64>,
    /// Accepted tasks of which an edit is proposed.
    pub amended: u64,
}

impl TaskCounts {
    /// How many are in `state`.
    pub fn of(&self, state: TaskState) -> u64 {
        self.states.get(&state).copied().unwrap_or_default()
    }
}

/// A row of a shelf.
pub(super) struct Shelved {
    pub(super) shelf: Shelf,
    pub(super) rank: Rank,
    pub(super) gist: Gist,
}

impl Shelf {
    /// The states that a task on it can be in.
    fn states(self) -> &'static [TaskState] {
        use TaskState::{
            Blocked, Cancelled, Deferred, Done, Held, Proposed, Ready, Review, SetAside,
        };
        match self {
            Self::Ready => &[Ready],
            Self::Deferred => &[Deferred, Ready],
            Self::Blocked => &[Blocked],
            Self::SetAside => &[SetAside],
            Self::Review => &[Review],
            Self::Proposed | Self::Amended => &[Proposed],
            Self::Changing => &[Proposed, Deferred, Blocked, Ready, Held, Review, SetAside],
            Self::Done => &[Done],
            Self::Cancelled => &[Cancelled],
            Self::Lacking => &[],
        }
    }
}

impl Board {
    /// A page of the tasks that follow `after`. Those that have ended come last, the latest first.
    pub fn tasks(
        &self,
        query: &TaskQuery,
        after: Option<Rank>,
        now: Timestamp,
    ) -> Result<TaskPage> {
        let is_usual = |state: &TaskState| !state.is_ended();
        let usual = || TaskState::ALL.into_iter().filter(is_usual).collect();
        let states = if query.states.is_empty() { usual() } else { query.states.clone() };
        let (bits, labels) =
            (label_bits(&query.labels), Vec::from_iter(query.labels.iter().map(|it| fold(it))));
        let words = fold(query.text.as_deref().unwrap_or_default());
        let count_max = query.count_max.unwrap_or(usize::MAX).clamp(1, PAGE_TASKS_MAX);
        let (mut page, mut last) = (TaskPage::default(), None);
        for (looked, row) in self.shelved(&query.within, &states, after, now)?.enumerate() {
            let Shelved { rank, gist, .. } = row?;
            if last == Some(rank) {
                continue;
            } else if page.tasks.len() == count_max || looked >= PAGE_ROWS_MAX {
                page.next = last;
                break;
            }
            last = Some(rank);
            let may_fit = rank.priority > PRIORITY_MAX
                || query.priorities.is_empty()
                || query.priorities.contains(&rank.priority);
            if !may_fit || gist.labels & bits != bits {
                continue;
            }
            let record = self.task_record(&rank.work)?.ok_or_else(tables::dangling)?;
            let is_amended = record.filing.shelves.contains(&Shelf::Amended)
                && states.contains(&TaskState::Proposed);
            let fits = |task: &Task| {
                let holder = task
                    .claim
                    .as_ref()
                    .filter(|_| matches!(task.state, TaskState::Held | TaskState::Done));
                (states.contains(&task.state) || is_amended)
                    && (query.priorities.is_empty()
                        || query.priorities.contains(&task.fields.priority))
                    && task.has_labels(&labels)
                    && query
                        .holder
                        .as_ref()
                        .is_none_or(|name| holder.is_some_and(|it| is_named(it, name)))
            };
            if let Some(task) = self.outline(&record, now)?.filter(fits) {
                page.tasks.extend(
                    Some(self.fill_in(task, &record, now)?).filter(|it| it.has_words(&words)),
                );
            }
        }
        Ok(page)
    }

    /// How many there are.
    pub fn task_counts(&self, within: &Within, now: Timestamp) -> Result<TaskCounts> {
        let mut counts = TaskCounts::default();
        for backlog in self.backlogs(within)? {
            let mut add = |state, count| {
                (count > 0).then(|| *counts.states.entry(state).or_default() += count)
            };
            let (repo, mut woken) = (backlog.repo.as_ref(), 0);
            for row in self.woken(Shelf::Deferred.key(repo), None, now) {
                woken += row.map(|_| 1)?;
            }
            add(TaskState::Ready, woken);
            add(TaskState::Deferred, backlog.count(Shelf::Deferred) - woken);
            for shelf in Shelf::OF_STATES.into_iter().filter(|shelf| shelf.states().len() == 1) {
                add(shelf.states()[0], backlog.count(shelf));
            }
            for row in self.tables.rows(Shelf::Changing.key(repo).all()) {
                let Shelved { rank, gist, .. } = read(Shelf::Changing, row?)?;
                if gist.expires.is_some_and(|at| at <= now) {
                    add(TaskState::SetAside, 1);
                } else if let Some(record) = self.task_record(&rank.work)? {
                    self.outline(&record, now)?.and_then(|task| add(task.state, 1));
                }
            }
            counts.amended += backlog.count(Shelf::Amended);
        }
        Ok(counts)
    }

    pub(super) fn backlogs(&self, within: &Within) -> Result<Vec<Backlog>> {
        let (repo, fleets) = match within {
            Within::Here(repo) => (repo.as_ref(), Some(None)),
            Within::Only(repo) => (Some(repo), None),
            Within::Everywhere => {
                let rows = self.tables.rows(Part::Backlogs.key().all());
                return rows.map(|row| tables::value(&row?.1)).collect();
            }
        };
        let names = self.names(repo)?;
        let keys = names.iter().map(Some).chain(fleets).map(Backlog::key);
        keys.filter_map(|key| self.tables.get(&key).transpose()).collect()
    }

    /// The rows of the tasks that may be in one of `states`, by rank. A task may have two in a row.
    pub(super) fn shelved(
        &self,
        within: &Within,
        states: &[TaskState],
        after: Option<Rank>,
        now: Timestamp,
    ) -> Result<impl Iterator<Item = Result<Shelved>> + use<'_>> {
        let mut lists = Vec::<Box<dyn Iterator<Item = Result<Shelved>>>>::new();
        let may_have = |shelf: &Shelf| shelf.states().iter().any(|state| states.contains(state));
        for backlog in self.backlogs(within)? {
            for shelf in Shelf::OF_STATES.into_iter().chain([Shelf::Amended]).filter(may_have) {
                let list = shelf.key(backlog.repo.as_ref());
                match shelf {
                    _ if backlog.count(shelf) == 0 => {}
                    Shelf::Deferred if !states.contains(&TaskState::Deferred) => {
                        lists.push(Box::new(self.woken(list, after, now)))
                    }
                    _ => {
                        let rows = self
                            .tables
                            .rows(list.after(after.map(|rank| rank.under(list.clone()))));
                        lists.push(Box::new(rows.map(move |row| read(shelf, row?))));
                    }
                }
            }
        }
        let rank = |row: &Result<Shelved>| row.as_ref().ok().map(|it| it.rank);
        Ok(lists.into_iter().kmerge_by(move |a, b| rank(a) < rank(b)))
    }

    /// The rows of a shelf of deferred tasks whose time has come.
    fn woken(
        &self,
        list: Key,
        after: Option<Rank>,
        now: Timestamp,
    ) -> impl Iterator<Item = Result<Shelved>> + use<'_> {
        (after.map_or(0, |rank| rank.priority)..=PRIORITY_MAX).flat_map(move |priority| {
            let range =
                list.clone().and(&[priority]).after(after.map(|rank| rank.under(list.clone())));
            let rows = self.tables.rows(range).map(|row| read(Shelf::Deferred, row?));
            rows.take_while(move |row| {
                row.as_ref().map_or(true, |it| it.rank.millis <= now.millis())
            })
        })
    }
}

fn read(shelf: Shelf, (key, gist): (Vec<u8>, Vec<u8>)) -> Result<Shelved> {
    Ok(Shelved {
        shelf,
        rank: Rank::ending(&key).ok_or_else(tables::dangling)?,
        gist: tables::value(&gist)?,
    })
}

fn is_named(claim: &ClaimView, name: &str) -> bool {
    let [cell, vessel] = [&claim.holder.name, &claim.holder.vessel_name].map(|it| it.as_str());
    [cell, vessel, &format!("{cell}@{vessel}"), &format!("@{vessel}")].contains(&name)
}

impl Task {
    /// `labels` are folded.
    pub(super) fn has_labels(&self, labels: &[String]) -> bool {
        labels.iter().all(|wanted| self.fields.labels.iter().any(|it| fold(it) == *wanted))
    }

    /// So are `words`.
    fn has_words(&self, words: &str) -> bool {
        let texts =
            [self.work.key.as_str(), self.title(), &self.fields.body, &self.fields.acceptance];
        let all = std::cell::LazyCell::new(|| {
            fold(&texts.into_iter().chain(self.fields.labels.iter().map(String::as_str)).join("\n"))
        });
        words.split_whitespace().all(|word| all.contains(word))
    }
}

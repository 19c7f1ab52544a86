//! Which task a worker gets next. Taking one is an ordinary claim that names its offer.
//!
//! Vessels that all reach for the best task would mostly yield. So once a claim has yielded, the
//! vessels that are taking share out the tasks of the best priority by a hash, for a few seconds.

use std::time::Duration;

use creatura_ledger::store::Result;
use creatura_ledger::{CellKey, Digest, Timestamp, VesselId};
use serde::{Deserialize, Serialize};

use super::listing::{Shelved, Within};
use super::{Task, TaskState};
use crate::index::records::Taker;
use crate::index::tables::{self, Table};
use crate::index::tasks::shelves::{Shelf, label_bits};
use crate::index::tasks::{Part, TaskRecords, work_in};
use crate::payload::settings::Fields;
use crate::rules::act::{Judged, Writer};
use crate::work::key::{WorkId, fold};
use crate::{Bid, Board, ClaimState, Denial, Repo, Work};

/// How long after a yield tasks are shared out, and after a claim a vessel has a share.
const CROWD_TIME: Duration = Duration::from_secs(5);
/// Other vessels' tasks that are passed over in search of one's own.
const PASSED_MAX: usize = 1024;
/// Tasks that have failed before, and are passed over in search of one that has not.
const TRIED_MAX: usize = 32;
/// Tasks whose neighbours a runner asks for at once.
const LACKING_MAX: usize = 64;

/// What a worker will take.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wish {
    /// Tasks in this repository count, besides those in none.
    pub repo: Option<Repo>,
    /// A task must have all of these.
    pub labels: Vec<String>,
    /// Whether those in none are left, as for one who commits its work to `repo`.
    pub is_strict: bool,
}

impl Wish {
    /// Whose tasks those are.
    pub fn within(&self) -> Within {
        let only = self.repo.clone().filter(|_| self.is_strict);
        only.map_or(Within::Here(self.repo.clone()), Within::Only)
    }
}

impl Bid {
    /// For `task`, as it is now.
    pub fn taking(task: Task) -> Self {
        Self {
            goal: task.fields.title,
            paths: task.fields.paths,
            offer: task.offer,
            ..Self::new(task.work)
        }
    }
}

impl Board {
    /// The best `count` tasks that `cell` could take now. Within a priority, those go first that
    /// have not failed. If it `shares`, it leaves to other vessels what they are reaching for.
    pub fn takeable(
        &self,
        cell: &CellKey,
        wish: &Wish,
        count: usize,
        shares: bool,
        now: Timestamp,
    ) -> Result<Vec<Task>> {
        let crowd = if shares { self.crowd(cell.vessel, now)? } else { Vec::new() };
        match self.best(cell, wish, count, &crowd, now)? {
            none if none.is_empty() && crowd.len() > 1 => self.best(cell, wish, count, &[], now),
            found => Ok(found),
        }
    }

    fn best(
        &self,
        cell: &CellKey,
        wish: &Wish,
        count: usize,
        crowd: &[VesselId],
        now: Timestamp,
    ) -> Result<Vec<Task>> {
        let (bits, labels) =
            (label_bits(&wish.labels), Vec::from_iter(wish.labels.iter().map(|it| fold(it))));
        let (mut found, mut passed, mut priority_max) =
            (Vec::<(Task, _)>::new(), 0..PASSED_MAX, u8::MAX);
        for row in self.shelved(&wish.within(), &[TaskState::Ready], None, now)? {
            let Shelved { shelf, rank, gist } = row?;
            let is_as_good =
                |(task, _): &&(Task, _)| task.failures == 0 || task.fields.priority < rank.priority;
            if found.iter().filter(is_as_good).count() >= count
                || found.len() >= count + TRIED_MAX
                || rank.priority > priority_max
            {
                break;
            } else if gist.to.is_some_and(|to| to != cell.vessel)
                || gist.expires.is_some_and(|at| at <= now)
                || gist.labels & bits != bits
            {
                continue;
            } else if gist.to.is_none()
                && share_of(&rank.work, crowd).is_some_and(|it| it != cell.vessel)
            {
                priority_max = if shelf == Shelf::Changing { priority_max } else { rank.priority };
                match passed.next() {
                    Some(_) => continue,
                    None => break,
                }
            }
            let record = self.task_record(&rank.work)?.ok_or_else(tables::dangling)?;
            if let Some(task) = self
                .outline(&record, now)?
                .filter(|it| it.state == TaskState::Ready && it.has_labels(&labels))
                && self.is_free_to(cell, &task, now)?
            {
                found.push((task, record));
            }
        }
        found.sort_by_key(|(task, _)| (task.fields.priority, task.failures));
        found
            .into_iter()
            .take(count)
            .map(|(task, record)| self.fill_in(task, &record, now))
            .collect()
    }

    /// Whether `cell` has not declined a ready task, and nobody has its paths.
    pub(crate) fn is_free_to(&self, cell: &CellKey, task: &Task, now: Timestamp) -> Result<bool> {
        let Some(offer) = task.offer else { return Ok(false) };
        let rivals = self.overlapping(&task.work, task.fields.paths.as_ref(), now)?;
        Ok(task.fields.to.is_none_or(|to| to == cell.vessel)
            && rivals.iter().all(|it| it.state == ClaimState::Open)
            && !self
                .tables
                .has(&Table::Declines.at(&task.work.id()).and(&offer.0).and(&cell.id().0))?)
    }

    /// The vessels that are taking, if any has just had to yield.
    fn crowd(&self, me: VesselId, now: Timestamp) -> Result<Vec<VesselId>> {
        let takers: Vec<(_, Taker)> = self.tables.pairs(&Table::Takers.key(), tables::id_in)?;
        let is_recent = |time: Timestamp| time <= now && now.since(time) < CROWD_TIME;
        if !takers.iter().any(|(_, [_, yielded])| is_recent(*yielded)) {
            return Ok(Vec::new());
        }
        let others =
            takers.into_iter().filter(|(id, [claimed, _])| *id != me.0 && is_recent(*claimed));
        Ok(others.map(|(id, _)| VesselId(id)).chain([me]).collect())
    }

    /// Whether a task that is held keeps another from being ready, so that more work may come.
    pub fn may_unblock(&self, wish: &Wish, now: Timestamp) -> Result<bool> {
        let within = wish.within();
        let waiting =
            |shelf| self.backlogs(&within).map(|all| all.iter().any(|it| it.count(shelf) > 0));
        let (is_any_blocked, is_any_ready) = (waiting(Shelf::Blocked)?, waiting(Shelf::Ready)?);
        for row in self.shelved(&within, &[TaskState::Held], None, now)? {
            let record = self.task_record(&row?.rank.work)?.ok_or_else(tables::dangling)?;
            let is_awaited = record.filing.links.parent.is_some()
                || self.tables.has_any(&Part::Waiters.at(&record.work.id()))?;
            let is_in_the_way = |task: Task| {
                task.state == TaskState::Held
                    && (is_any_blocked && is_awaited || is_any_ready && task.fields.paths.is_some())
            };
            if self.outline(&record, now)?.is_some_and(is_in_the_way) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// On a runner, has each later round bring the tasks that those here name, and it lacks. True if no
    /// round has been asked to yet.
    pub fn look_up_links(&mut self, now: Timestamp) -> Result<bool> {
        if !self.is_fresh || self.is_whole()? {
            return Ok(false);
        }
        let mut asked = 0;
        for backlog in self.backlogs(&Within::Everywhere)? {
            for id in self.tables.keys(&Shelf::Lacking.key(backlog.repo.as_ref()), work_in)? {
                let record = self.task_record(&id)?.ok_or_else(tables::dangling)?;
                let Fields { after, parent, .. } = Fields::of(record.sheet.settings());
                for work in after.iter().chain(&parent).chain([&record.work]) {
                    asked += usize::from(self.look_up(&work.key, now)?);
                }
                if asked >= LACKING_MAX {
                    return Ok(true);
                }
            }
        }
        Ok(asked > 0)
    }

    /// The task, if that offer of it is still open to the writer. Rivals for it are not looked at.
    pub(crate) fn admit_taker(&self, writer: Writer, work: &Work, offer: Digest) -> Judged<Task> {
        let record = self.task_record(&work.id())?.filter(|it| it.offer() == Some(offer));
        let task = record.as_ref().map(|it| self.outline(it, writer.now)).transpose()?.flatten();
        let Some((record, task)) = record.zip(task) else {
            return Ok(Err(Denial::NoOffer(Some(work.clone()))));
        };
        if task.unheld == TaskState::Ready
            && task.fields.to.is_none_or(|to| to == writer.cell.vessel)
        {
            return Ok(Ok(task));
        }
        Ok(Err(Denial::Unavailable(self.fill_in(task, &record, writer.now)?.into())))
    }
}

/// The same on every vessel that knows of the same crowd, and nearly so if one has come or gone.
fn share_of(work: &WorkId, crowd: &[VesselId]) -> Option<VesselId> {
    crowd.iter().copied().max_by_key(|vessel| Digest::of("creatura share", &[work, &vessel.0]))
}

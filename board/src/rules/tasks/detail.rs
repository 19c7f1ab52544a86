//! All about one task: its comments, its neighbours, and what earlier holders did.

use creatura_ledger::store::Result;
use creatura_ledger::{Author, EntryId, Name, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Task, TaskState};
use crate::index::tables::{self, Key};
use crate::index::tasks::sheet::Source;
use crate::index::tasks::{Part, TaskRecord, TaskRecords, work_in};
use crate::index::{COMMENTS_TOLD_MAX, LOOK_BACK_MAX};
use crate::payload::settings::Setting;
use crate::{Board, ClaimRef, ClaimView, Payload, Work, WorkKey};

/// Parts, and tasks that wait for it, of each kind.
const KIN_MAX: usize = 200;
const ATTEMPTS_MAX: usize = 10;

/// A task with all that is around it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskDetail {
    /// The task.
    pub task: Task,
    /// Its last comments, oldest first.
    pub comments: Vec<Remark>,
    /// The last claims that held it and have ended or fallen silent, oldest first.
    pub attempts: Vec<ClaimView>,
    /// What it waits for, done or not.
    pub blockers: Vec<Kin>,
    /// The tasks of which it is the parent, the open ones first.
    pub parts: Vec<Kin>,
    /// The tasks that wait for it.
    pub waiters: Vec<Kin>,
}

/// Work that is linked to a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kin {
    /// Its key.
    pub work: Work,
    /// Its title, if it is an accepted task.
    pub title: Option<String>,
    /// Its state, if it is a task or is done.
    pub state: Option<TaskState>,
    /// The claim that finished it.
    pub result: Option<ClaimView>,
}

/// A comment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remark {
    /// Its entry.
    pub id: EntryId,
    /// Its task.
    pub key: WorkKey,
    /// Who wrote the entry.
    pub author: Author,
    /// That one's session.
    pub session: Option<Name>,
    /// If it was imported: who is said to have written it first.
    pub by: Option<String>,
    /// When it was first written.
    pub time: Timestamp,
    /// What it says.
    pub text: String,
}

impl Board {
    /// The task that [`Board::find_task`] finds, with its last `comments_max` comments.
    pub fn task_detail(
        &self,
        work: &Work,
        comments_max: usize,
        now: Timestamp,
    ) -> Result<Option<TaskDetail>> {
        let record =
            self.find_task(work)?.map(|work| self.task_record(&work.id())).transpose()?.flatten();
        record.map_or(Ok(None), |record| self.detail_of(&record, comments_max, now))
    }

    /// The task of a claim, with the text that the claim has pinned.
    pub(crate) fn pinned_task(
        &self,
        own: &ClaimView,
        now: Timestamp,
    ) -> Result<Option<TaskDetail>> {
        let record = self.task_record(&own.work.id())?;
        let detail = record.map(|it| self.detail_of(&it, COMMENTS_TOLD_MAX, now)).transpose()?;
        let Some(mut detail) = detail.flatten() else { return Ok(None) };
        // A revocation may have taken those edits since.
        let is_here = |all, place: &_| self.is_filed(*place).map(|it| all && it);
        if own.offer.is_some()
            && own.edits != detail.task.edits
            && own.edits.iter().try_fold(true, is_here)?
        {
            let fields = &mut detail.task.fields;
            (fields.title, fields.paths) = (own.goal.clone(), own.paths.clone());
            (fields.body, fields.acceptance) = Default::default();
            for place in &own.edits {
                for setting in self.said_by(&own.work, Source::Entry(*place))?.iter() {
                    match setting {
                        Setting::Body(text) => fields.body.clone_from(text),
                        Setting::Acceptance(text) => fields.acceptance.clone_from(text),
                        _ => {}
                    }
                }
            }
        }
        Ok(Some(detail))
    }

    /// The last `count_max` comments on `work`, oldest first.
    pub(crate) fn remarks(&self, work: &Work, count_max: usize) -> Result<Vec<Remark>> {
        let mut remarks = Vec::new();
        for entry in self.listed_back(&Part::Comments.at(&work.id())).take(count_max) {
            let entry = entry?;
            let Payload::Comment(it) = Payload::of(&entry) else { return Err(tables::dangling()) };
            let (id, author, time) = (
                entry.place().id,
                self.author(entry.cell())?,
                it.time.unwrap_or(entry.order().time),
            );
            remarks.push(Remark {
                id,
                key: work.key.clone(),
                author,
                session: it.session,
                by: it.by,
                time,
                text: it.text,
            });
        }
        remarks.reverse();
        Ok(remarks)
    }

    fn detail_of(
        &self,
        record: &TaskRecord,
        comments_max: usize,
        now: Timestamp,
    ) -> Result<Option<TaskDetail>> {
        let Some(task) = self.task_of(record, now)? else { return Ok(None) };
        let (work, mut attempts) = (&record.work, Vec::new());
        for entry in self.listed_back(&work.key.trail()).take(LOOK_BACK_MAX) {
            let entry = entry?;
            if entry.kind() == "claim" && attempts.len() < ATTEMPTS_MAX {
                let claim = self.claim(ClaimRef::new(work, entry.cell(), entry.place().id), now)?;
                attempts.extend(claim.filter(|it| it.is_granted() && !it.is_held()));
            }
        }
        attempts.reverse();
        let listed = |list: Key| -> Result<Vec<Kin>> {
            let mut records = Vec::new();
            for row in self.tables.rows(list.all()).take(KIN_MAX) {
                records.extend(self.task_record(&work_in(&row?.0)?)?);
            }
            records.sort_by_key(|it| it.filing.rank);
            records.into_iter().map(|it| self.kin(it.work, now)).collect()
        };
        Ok(Some(TaskDetail {
            comments: self.remarks(work, comments_max)?,
            attempts,
            blockers: task
                .fields
                .after
                .iter()
                .map(|it| self.kin(it.clone(), now))
                .collect::<Result<_>>()?,
            parts: listed(Part::Parts.at(&work.id()))?,
            waiters: listed(Part::Waiters.at(&work.id()))?,
            task,
        }))
    }

    fn kin(&self, work: Work, now: Timestamp) -> Result<Kin> {
        let record = self.task_record(&work.id())?;
        let task = record.as_ref().map(|it| self.outline(it, now)).transpose()?.flatten();
        let key = self.view(&work, now)?.record;
        let state = task.map(|it| it.state).or((key.cycle() > 0).then_some(TaskState::Done));
        let texts = record
            .filter(|it| it.sheet.is_whole())
            .map(|it| self.with_texts(&work, &it.sheet))
            .transpose()?;
        let result = if state == Some(TaskState::Done) && key.is_done() {
            self.ended(&key, now)?
        } else {
            None
        };
        Ok(Kin { work, title: texts.and_then(|it| it.fields().title), state, result })
    }
}

//! What people and agents ask of the backlog. A list of changes is written whole, or not at all.

use creatura_ledger::store::Result;
use creatura_ledger::{CellKey, Digest, Ledger, Name, OwnerKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::editing::{Draft, Editor, Known};
use super::objection::{Objection, Staged, judged};
use super::{Task, TaskState};
use crate::index::places::spellings;
use crate::index::tables;
use crate::index::tasks::TaskRecords;
use crate::payload::Comment;
use crate::payload::settings::Setting;
use crate::rules::act::{Judged, Writer};
use crate::{Board, ClaimView, Denial, Repo, Work, WorkKey};

/// Changes in one list.
pub const CHANGES_MAX: usize = 1000;
/// The hex digits of a proposal's id that name it.
pub const PROPOSAL_DIGITS: usize = 16;

/// Who changes tasks.
#[derive(Clone, Copy)]
pub struct Changer<'a> {
    /// Its cell.
    pub cell: &'a CellKey,
    /// Its session.
    pub session: Option<&'a Name>,
    /// A vessel that has this allows itself.
    pub owner: Option<&'a OwnerKey>,
    /// Whether its edits are proposals even on a vessel that is allowed.
    pub proposes: bool,
}

/// A change to one task. In its settings, a link needs only a key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    /// Makes a task. If there is one of that key, it gets these values.
    Add(Work, Vec<Setting>),
    /// Gives a task these values.
    Edit(Work, Vec<Setting>),
    /// Remarks on it.
    Comment(Work, String),
    /// Gives it a fresh start if it has ended, is set aside or is in review.
    Reopen(Work),
    /// Keeps workers from it. One that has it goes on.
    Cancel(Work),
    /// Has what is proposed for it count, if the proposal's id begins with these digits.
    Accept(Work, String),
    /// Turns that down. A task that is itself only proposed is cancelled.
    Reject(Work, String),
    /// Makes a task, or puts it back in the queue, with these values. It is never a proposal.
    Offer {
        /// The work.
        work: Work,
        /// The values.
        set: Vec<Setting>,
        /// Whether work that is done, or under way, is to be done once more.
        again: bool,
    },
    /// Cancels one. It is never a proposal.
    Withdraw(Work),
}

/// What came of a change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Changed {
    /// The task, once the whole list is written.
    pub task: Task,
    /// Whether anything was written.
    pub is_written: bool,
    /// Whether there was no such task before.
    pub is_new: bool,
    /// Whether an edit of it would be a proposal.
    pub is_proposal: bool,
}

impl Change {
    /// The task that it is about.
    pub fn work(&self) -> &Work {
        use Change::{Accept, Add, Cancel, Comment, Edit, Offer, Reject, Reopen, Withdraw};
        let (Add(work, _)
        | Edit(work, _)
        | Comment(work, _)
        | Reopen(work)
        | Cancel(work)
        | Accept(work, _)
        | Reject(work, _)
        | Offer { work, .. }
        | Withdraw(work)) = self;
        work
    }

    /// That, and the work to which it makes links.
    pub fn works(&self) -> impl Iterator<Item = &Work> {
        let set = if let Self::Add(_, set) | Self::Edit(_, set) = self { &set[..] } else { &[] };
        [self.work()].into_iter().chain(set.iter().filter_map(Setting::link))
    }

    /// Whether making it twice does no more than making it once.
    pub fn is_repeatable(&self) -> bool {
        matches!(
            self,
            Self::Add(..)
                | Self::Edit(..)
                | Self::Cancel(_)
                | Self::Withdraw(_)
                | Self::Offer { again: false, .. }
        )
    }
}

impl Work {
    /// A key such as `kodami-turelosa`, for a task that is given none. There are 2 × 10¹³.
    pub fn made(chance: [u8; 32], repo: Option<Repo>) -> Self {
        let pick =
            |letters: &[u8], byte: u8| char::from(letters[usize::from(byte) % letters.len()]);
        let syllable =
            |bytes: &[u8]| [pick(b"bdfghjklmnprstvz", bytes[0]), pick(b"aeiou", bytes[1])];
        let word = |bytes: &[u8]| String::from_iter(bytes.chunks(2).flat_map(syllable));
        let key: WorkKey = format!("{}-{}", word(&chance[..6]), word(&chance[6..14]))
            .parse()
            .expect("this is a key");
        Self { key, repo }
    }
}

impl Board {
    /// Writes `changes` in order.
    pub fn change_tasks(
        &mut self,
        by: Changer<'_>,
        changes: Vec<Change>,
        now: Timestamp,
    ) -> Judged<Vec<Changed>> {
        self.editing(by, now, |board, editor| {
            if changes.len() > CHANGES_MAX {
                return Err(Objection::Limit(format!(
                    "{CHANGES_MAX} others added or changed with it"
                ))
                .into());
            }
            let added = changes.iter().filter(|it| matches!(it, Change::Add(..)));
            let coming =
                added.map(|it| board.filed(it.work().clone())).collect::<Result<Vec<_>>>()?;
            let mut written = Vec::new();
            for change in changes {
                let work = match &change {
                    Change::Add(work, _) | Change::Offer { work, .. } => {
                        board.filed(work.clone())?
                    }
                    Change::Withdraw(work) => {
                        board.record_for(work)?.ok_or(Denial::NoOffer(Some(work.clone())))?.work
                    }
                    other => board.require_task(other.work())?,
                };
                board.stage_for_twins(by, editor, &work, &change, &coming)?;
                let known = board.known(work)?;
                let is_written = board.stage_change(by, editor, &known, change, &coming)?;
                written.push((known.work.clone(), is_written, !known.is_task()));
            }
            let changed = |(work, is_written, is_new)| {
                let task = board.task_now(&work, now)?;
                let is_proposal = task.offer.is_none() || editor.allowance.is_none();
                Ok(Changed { task, is_written, is_new, is_proposal })
            };
            written.into_iter().map(changed).collect()
        })
    }

    /// One transaction, which a denial undoes.
    pub(super) fn editing<T>(
        &mut self,
        by: Changer<'_>,
        now: Timestamp,
        work: impl FnOnce(&mut Self, Editor) -> Staged<T>,
    ) -> Judged<T> {
        if let Some(revoked) = self.revoked(by.cell.vessel)? {
            return Ok(Err(Denial::Revoked(revoked)));
        } else if self.is_in_doubt()? {
            return self.refusal_in_doubt().map(Err);
        }
        judged(Ledger::transact_in(self, now, |board| {
            let allowance = match by.owner {
                _ if by.proposes => None,
                Some(owner) => Some(board.allow(owner, by.cell.vessel)?),
                None => board.allowances(by.cell.vessel)?.first().copied(),
            };
            work(
                board,
                Editor { writer: Writer { cell: by.cell, session: by.session, now }, allowance },
            )
        }))
    }

    /// Clones that did not yet know each other for one repository may each have added the key.
    fn stage_for_twins(
        &mut self,
        by: Changer<'_>,
        editor: Editor,
        work: &Work,
        change: &Change,
        coming: &[Work],
    ) -> Staged<()> {
        if matches!(change, Change::Comment(..) | Change::Accept(..) | Change::Reject(..)) {
            return Ok(());
        }
        for twin in spellings(self, work)?.into_iter().filter(|it| it != work) {
            if self.task_record(&twin.id())?.is_some_and(|it| it.sheet.is_whole()) {
                self.stage_change(by, editor, &self.known(twin)?, change.clone(), coming)?;
            }
        }
        Ok(())
    }

    fn stage_change(
        &mut self,
        by: Changer<'_>,
        editor: Editor,
        known: &Known,
        change: Change,
        coming: &[Work],
    ) -> Staged<bool> {
        let (work, now) = (&known.work, editor.writer.now);
        let needs_allowance = matches!(
            change,
            Change::Accept(..) | Change::Reject(..) | Change::Offer { .. } | Change::Withdraw(_)
        );
        if needs_allowance && editor.allowance.is_none() {
            return Err(if by.proposes { Objection::InJob } else { Objection::NotAllowed }.into());
        }
        let is_first = matches!(change, Change::Add(..)) && known.needs_first(editor);
        let draft = match change {
            Change::Add(_, mut set) | Change::Edit(_, mut set) => {
                if set
                    .iter()
                    .any(|it| matches!(it, Setting::Title(title) if title.trim().is_empty()))
                {
                    return Err(Objection::Empty("title".into()).into());
                }
                set.retain(|it| !it.is_bookkeeping());
                self.resolve_links(&mut set, &work.repo, &known.fields(editor), coming)?;
                if is_first {
                    set.extend(self.first_settings(work, now, now)?);
                }
                Draft::of(set)
            }
            Change::Comment(_, text) if text.trim().is_empty() => {
                return Err(Objection::Empty("comment".into()).into());
            }
            Change::Comment(_, text) => {
                let comment =
                    Comment { work: work.clone(), session: None, text, by: None, time: None };
                return self.stage_comment(editor.writer, comment).map(|()| true);
            }
            Change::Reopen(_) => match self.task_now(work, now)?.unheld {
                TaskState::Done
                | TaskState::Cancelled
                | TaskState::SetAside
                | TaskState::Review => Draft::of(self.fresh_settings(known, editor)?),
                _ => return Ok(false),
            },
            Change::Cancel(_) | Change::Withdraw(_) => match self.task_now(work, now)? {
                task if task.state == TaskState::Done => {
                    return Err(Denial::Unavailable(task.into()).into());
                }
                _ => Draft::of(vec![Setting::Cancelled(true)]),
            },
            Change::Accept(_, digits) => self.acceptance(work, &digits)?,
            Change::Reject(_, digits) => match self.acceptance(work, &digits)? {
                answer if known.is_accepted() => Draft { set: Vec::new(), ..answer },
                _ => Draft::of(vec![Setting::Cancelled(true)]),
            },
            Change::Offer { set, again, .. } => self.offering(editor, known, set, again)?,
        };
        self.stage_edit(editor, known, draft)
    }

    /// It repeats the proposal, so the task outlasts a revocation of whoever wrote that.
    fn acceptance(&self, work: &Work, digits: &str) -> Staged<Draft> {
        let proposal =
            self.proposal(work)?.ok_or_else(|| Objection::NothingProposed(work.key.clone()))?;
        if digits.len() < PROPOSAL_DIGITS
            || !Digest::to_string(&proposal.id).starts_with(&digits.to_lowercase())
        {
            return Err(Objection::OtherProposal(work.key.clone()).into());
        }
        let done = self.cycle_of(work)?;
        let bounded =
            |it| if let Setting::Cycle(cycle) = it { Setting::Cycle(done.min(cycle)) } else { it };
        Ok(Draft { settles: true, ..Draft::of(proposal.set.into_iter().map(bounded).collect()) })
    }

    /// If the same offer stands, nothing changes.
    fn offering(
        &self,
        editor: Editor,
        known: &Known,
        set: Vec<Setting>,
        again: bool,
    ) -> Staged<Draft> {
        let (work, now) = (&known.work, editor.writer.now);
        let view = self.view(work, now)?;
        let task = known.is_accepted().then(|| self.task_now(work, now)).transpose()?;
        if view.record.is_done()
            && !again
            && task.as_ref().is_none_or(|it| it.state == TaskState::Done)
        {
            let done = self.ended(&view.record, now)?.ok_or_else(tables::dangling)?;
            return Err(Denial::Done(done.into()).into());
        }
        // Work that is under way is to be done once more after that.
        let at_work = view.active.into_iter().find(ClaimView::is_held).filter(|_| again);
        let cycle = at_work.map_or(view.record.cycle(), |claim| claim.cycle + 1);
        let cycle = Setting::Cycle(task.iter().map(|it| it.fields.cycle).fold(cycle, u64::max));
        let set = Vec::from_iter(set.into_iter().filter(|it| !it.is_bookkeeping()).chain([cycle]));
        let start =
            match task.map(|task| task.state) {
                None => self.first_settings(work, now, now)?,
                Some(
                    TaskState::Ready | TaskState::Held | TaskState::Blocked | TaskState::Deferred,
                ) if set.iter().all(|it| known.counted.has(it)) => Vec::new(),
                Some(_) => self.fresh_settings(known, editor)?,
            };
        Ok(Draft::of([start, set].concat()))
    }

    /// That of exactly this work, which is known to be there.
    pub(super) fn task_now(&self, work: &Work, now: Timestamp) -> Result<Task> {
        let record = self.task_record(&work.id())?.ok_or_else(tables::dangling)?;
        self.task_of(&record, now)?.ok_or_else(tables::dangling)
    }
}

//! A task and how it stands. Its state is derived from its edits, its key's claims and the time.

pub(crate) mod allowing;
pub(crate) mod changing;
pub(crate) mod detail;
mod editing;
pub(crate) mod history;
pub(crate) mod importing;
pub(crate) mod linking;
pub(crate) mod listing;
pub(crate) mod objection;
pub(crate) mod taking;

use creatura_ledger::store::Result;
use creatura_ledger::{Author, CellId, Digest, Place, Timestamp, codec};
use serde::{Deserialize, Serialize};

use crate::index::records::Records;
use crate::index::tables::{self, Table};
use crate::index::tasks::sheet::{Sheet, Source};
use crate::index::tasks::shelves::DEPTH_MAX;
use crate::index::tasks::{Part, TaskRecord, TaskRecords};
use crate::payload::settings::{Fields, Setting, Settings};
use crate::{Assurance, Board, ClaimState, ClaimView, Payload, Work, WorkKey};

/// Comments and open parts are counted up to this.
const COUNT_MAX: usize = 1000;

/// How a task stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskState {
    /// No worker gets it until it is accepted.
    Proposed,
    /// Its time has not come.
    Deferred,
    /// It waits for other tasks.
    Blocked,
    /// It can be taken, or taken over.
    Ready,
    /// A live claim has its key.
    Held,
    /// Its last holder has asked for a person.
    Review,
    /// Its key was released.
    Done,
    /// It has used up its attempts or its time, or was put aside.
    SetAside,
    /// It is no longer wanted.
    Cancelled,
}

impl TaskState {
    /// Each one, in the order in which a task may pass through them.
    pub const ALL: [Self; 9] = [
        Self::Proposed,
        Self::Deferred,
        Self::Blocked,
        Self::Ready,
        Self::Held,
        Self::Review,
        Self::Done,
        Self::SetAside,
        Self::Cancelled,
    ];

    /// Whether it is done or cancelled.
    pub fn is_ended(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

/// A task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// Its key.
    pub work: Work,
    /// What it says. Until it is accepted, that is what is proposed.
    pub fields: Fields,
    /// How it stands.
    pub state: TaskState,
    /// How it would, if nobody held it.
    pub unheld: TaskState,
    /// Stands for its last fresh start, from which its attempts count. `None` until it is accepted.
    pub offer: Option<Digest>,
    /// Claims of that offer which were handed off, were taken over, or are open.
    pub failures: u32,
    /// The claim that has its key, or else the one of it that ended last.
    pub claim: Option<ClaimView>,
    /// The cells that want none of it.
    pub declined: Vec<Author>,
    /// Why it would not be ready, if nobody held it.
    pub hindrances: Vec<Hindrance>,
    /// What waits to be accepted.
    pub proposal: Option<Proposal>,
    /// How many comments it has, up to 1,000.
    pub comments: usize,
    /// See [`crate::payload::Claim::edits`].
    pub(crate) edits: Vec<Place>,
}

/// Why a task is not ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Hindrance {
    /// A blocker of it, or of a task above it, is not done. With no state, that is no task here.
    Blocker {
        /// The blocker.
        key: WorkKey,
        /// How that stands.
        state: Option<TaskState>,
        /// The task above, unless it is its own.
        of: Option<WorkKey>,
    },
    /// A task above it is cancelled, only proposed, or not here.
    Above(WorkKey, Option<TaskState>),
    /// It is in a circle of parents, or too deep.
    Depth,
    /// So many of its parts are open, up to 1,000.
    Parts(usize),
    /// It, or a task above it, is deferred until then.
    Until(Timestamp),
    /// Its attempts are used up.
    Failed,
    /// Its time ran out.
    Expired,
    /// It was put aside.
    Aside,
}

/// Edits that do not count until they are accepted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    /// Names exactly these values.
    pub id: Digest,
    /// The values.
    pub set: Vec<Setting>,
    /// Who wrote them.
    pub by: Vec<Author>,
}

impl Task {
    /// Its title, or else its key.
    pub fn title(&self) -> &str {
        self.fields.title.as_deref().unwrap_or(self.work.key.as_str())
    }

    /// How sure it is that it is finished, if it is done or in review.
    pub fn assurance(&self) -> Option<Assurance> {
        let last = self.claim.as_ref().and_then(ClaimView::assurance);
        match self.state {
            TaskState::Done => last.or(Some(Assurance::Claimed)),
            TaskState::Review => last,
            _ => None,
        }
    }

    /// Whether its text, its checks or its paths are no longer what its holder was given.
    pub fn is_edited_since_claim(&self) -> bool {
        self.claim
            .as_ref()
            .is_some_and(|it| it.ended.is_none() && !it.edits.is_empty() && it.edits != self.edits)
    }
}

impl Board {
    /// The task of `work` or, if there is none, of the same key outside any repository.
    pub fn task(&self, work: &Work, now: Timestamp) -> Result<Option<Task>> {
        self.record_for(work)?.map_or(Ok(None), |record| self.task_of(&record, now))
    }

    /// The same, where `42` may be `issue-42`.
    pub fn task_meant(&self, work: &Work, now: Timestamp) -> Result<Option<Task>> {
        match (self.task(work, now)?, work.key.as_issue()) {
            (None, Some(key)) => self.task(&Work { key, repo: work.repo.clone() }, now),
            (found, _) => Ok(found),
        }
    }

    pub(crate) fn record_for(&self, work: &Work) -> Result<Option<TaskRecord>> {
        match self.record_of(&self.filed(work.clone())?)? {
            None if work.repo.is_some() => self.record_of(&work.global()),
            found => Ok(found),
        }
    }

    /// That of exactly this work, if its first edit is here.
    pub(crate) fn record_of(&self, work: &Work) -> Result<Option<TaskRecord>> {
        let Some(record) = self.task_record(&work.id())? else { return Ok(None) };
        let is_whole = record.sheet.is_whole() || self.proposed(&work.id())?.is_whole();
        Ok(is_whole.then_some(record))
    }

    pub(crate) fn task_of(&self, record: &TaskRecord, now: Timestamp) -> Result<Option<Task>> {
        self.outline(record, now)?.map(|task| self.fill_in(task, record, now)).transpose()
    }

    /// The task with stand-ins for its texts, and without what only a reader needs.
    pub(crate) fn outline(&self, record: &TaskRecord, now: Timestamp) -> Result<Option<Task>> {
        let (id, offer) = (record.work.id(), record.offer());
        let fields =
            record.fields(&if offer.is_some() { Sheet::default() } else { self.proposed(&id)? });
        if fields.added.is_none() {
            return Ok(None);
        }
        let view = self.view(&record.work, now)?;
        let is_failing =
            |it: &&ClaimView| it.state == ClaimState::Open && it.offer == offer && it.is_granted();
        let failing = view.active.iter().filter(is_failing).count();
        let failures = offer.map_or(0, |offer| self.failures(&id, offer, usize::MAX) + failing);
        let failures = u32::try_from(failures).unwrap_or(u32::MAX);
        let gate = record.filing.gate;
        let causes = [
            (!fields.aside.is_empty(), Hindrance::Aside),
            (failures >= fields.attempts, Hindrance::Failed),
            (fields.expires.is_some_and(|at| at <= now), Hindrance::Expired),
        ];
        let causes =
            Vec::from_iter(causes.into_iter().filter_map(|(is_so, cause)| is_so.then_some(cause)));
        let unheld = match offer {
            _ if view.record.cycle() > fields.cycle => TaskState::Done,
            _ if fields.cancelled => TaskState::Cancelled,
            None => TaskState::Proposed,
            Some(offer) if self.tables.has(&Part::Reviews.at(&id).and(&offer.0))? => {
                TaskState::Review
            }
            _ if !causes.is_empty() => TaskState::SetAside,
            _ if !gate.is_open || record.filing.has_open_parts => TaskState::Blocked,
            _ if gate.until > now => TaskState::Deferred,
            _ => TaskState::Ready,
        };
        let state = match view.active.first() {
            Some(claim) if claim.is_held() && !unheld.is_ended() => TaskState::Held,
            Some(claim) if claim.state == ClaimState::Held && unheld == TaskState::Ready => {
                TaskState::Held
            }
            _ => unheld,
        };
        let claim = match view.active.into_iter().next() {
            None => self.ended(&view.record, now)?.filter(|claim| claim.cycle >= fields.cycle),
            active => active,
        };
        let hindrances = match unheld {
            TaskState::SetAside => causes,
            TaskState::Deferred => vec![Hindrance::Until(gate.until)],
            _ => Vec::new(),
        };
        let (work, edits, declined) = (record.work.clone(), record.sheet.pinned(), Vec::new());
        Ok(Some(Task {
            work,
            fields,
            state,
            unheld,
            offer,
            failures,
            claim,
            declined,
            hindrances,
            proposal: None,
            comments: 0,
            edits,
        }))
    }

    pub(crate) fn fill_in(
        &self,
        mut task: Task,
        record: &TaskRecord,
        now: Timestamp,
    ) -> Result<Task> {
        let (id, mut settings) = (record.work.id(), self.with_texts(&record.work, &record.sheet)?);
        task.proposal = self.proposal(&record.work)?;
        if let Some(offer) = task.offer {
            let decliner = |key: &[u8]| self.author(CellId(tables::id_in(key)?));
            task.declined = self.tables.keys(&Table::Declines.at(&id).and(&offer.0), decliner)?;
        } else {
            settings.extend(task.proposal.iter().flat_map(|proposal| proposal.set.clone()));
        }
        task.fields = settings.fields();
        task.comments = self.tables.rows(Part::Comments.at(&id).all()).take(COUNT_MAX).count();
        if task.unheld == TaskState::Blocked {
            task.hindrances = self.blocks(record, now)?;
        }
        Ok(task)
    }

    pub(crate) fn proposal(&self, work: &Work) -> Result<Option<Proposal>> {
        let (sheet, mut by) = (self.proposed(&work.id())?, Vec::new());
        for place in sheet.0.iter().filter_map(|(stamp, _)| stamp.place()) {
            by.extend(Some(self.author(place.cell)?).filter(|author| !by.contains(author)));
        }
        let set = Vec::from_iter(self.with_texts(work, &sheet)?.iter().cloned());
        let id = || Digest::of("creatura proposal", &[&work.id(), &codec::encode(&set)]);
        Ok((!set.is_empty()).then(id).map(|id| Proposal { id, set, by }))
    }

    /// The settings of a sheet of `work`, each text as its edit has it.
    pub(crate) fn with_texts(&self, work: &Work, sheet: &Sheet) -> Result<Settings> {
        let mut all = Settings::default();
        for (stamp, set) in &sheet.0 {
            let (mut set, mut written) = (set.clone(), None);
            for setting in &mut set {
                if setting.text_mut().is_some_and(|text| !text.is_empty()) {
                    let edit =
                        written.take().map_or_else(|| self.said_by(work, stamp.source), Ok)?;
                    *setting =
                        written.insert(edit).get(setting).ok_or_else(tables::dangling)?.clone();
                }
            }
            all.extend(set);
        }
        Ok(all)
    }

    /// The last title among those of `edits` that are here.
    pub(crate) fn title_in(&self, edits: &[Place]) -> Result<Option<String>> {
        for place in edits.iter().rev() {
            if self.is_filed(*place)?
                && let Payload::Task(edit) = self.payload(*place)?
                && let Some(title) = Fields::of(edit.set).title
            {
                return Ok(Some(title));
            }
        }
        Ok(None)
    }

    pub(crate) fn said_by(&self, work: &Work, source: Source) -> Result<Settings> {
        let set = match source {
            Source::Offer(_) => {
                self.offer_record(&work.id())?.ok_or_else(tables::dangling)?.offer()?.settings()
            }
            Source::Entry(place) => match self.payload(place)? {
                Payload::Task(edit) => edit.set,
                _ => return Err(tables::dangling()),
            },
        };
        Ok(set.into_iter().collect())
    }

    /// Why a task is blocked.
    fn blocks(&self, record: &TaskRecord, now: Timestamp) -> Result<Vec<Hindrance>> {
        if record.filing.gate.depth > DEPTH_MAX {
            return Ok(vec![Hindrance::Depth]);
        }
        let open = self
            .tables
            .rows(Part::Parts.at(&record.work.id()).and(&[0]).all())
            .take(COUNT_MAX)
            .count();
        let mut found = Vec::from_iter((open > 0).then_some(Hindrance::Parts(open)));
        let (mut fields, mut of) = (Fields::of(record.sheet.settings()), None);
        for _ in 0..=DEPTH_MAX {
            for blocker in fields.after {
                let state = self.state_of(&blocker, now)?;
                let is_done =
                    state.map_or(self.cycle_of(&blocker)? > 0, |it| it == TaskState::Done);
                found.extend((!is_done).then(|| Hindrance::Blocker {
                    key: blocker.key,
                    state,
                    of: of.clone(),
                }));
            }
            let Some(parent) = fields.parent else { break };
            let Some(above) = self.task_record(&parent.id())?.filter(|it| it.filing.is_accepted)
            else {
                found.push(Hindrance::Above(parent.key.clone(), self.state_of(&parent, now)?));
                break;
            };
            fields = Fields::of(above.sheet.settings());
            if above.filing.is_done {
                fields.after.clear();
            } else if fields.cancelled {
                found.push(Hindrance::Above(parent.key.clone(), Some(TaskState::Cancelled)));
            }
            of = Some(parent.key);
        }
        Ok(found)
    }

    fn state_of(&self, work: &Work, now: Timestamp) -> Result<Option<TaskState>> {
        let outline = self.task_record(&work.id())?.map(|record| self.outline(&record, now));
        Ok(outline.transpose()?.flatten().map(|task| task.state))
    }
}

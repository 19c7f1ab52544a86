//! Tasks, and the same as offers.

use creatura_actors::client::Grant;
use creatura_board::payload::Assurance;
use creatura_board::tasks::{
    Event, Hindrance, Kin, PROPOSAL_DIGITS, Proposal, Remark, Task, TaskCounts, TaskDetail,
    TaskState,
};
use creatura_board::work::Glob;
use creatura_board::{Repo, Work, WorkKey};
use creatura_ledger::{Author, Digest, EntryId, Name, VesselId};
use serde::Serialize;
use serde_json::{Value, json};

use super::work::{ClaimAnswer, EntryAnswer, HolderAnswer};
use crate::words;

/// A task.
#[derive(Serialize)]
pub struct TaskAnswer<'a> {
    key: &'a WorkKey,
    repo: &'a Option<Repo>,
    title: &'a str,
    state: TaskState,
    assurance: Option<Assurance>,
    why: Vec<String>,
    priority: u8,
    labels: &'a [String],
    body: &'a str,
    acceptance: &'a str,
    checks: &'a [String],
    paths: &'a [Glob],
    after: Vec<&'a WorkKey>,
    parent: Option<&'a WorkKey>,
    found_in: Option<&'a WorkKey>,
    to: Option<VesselId>,
    defer: Option<String>,
    expires: Option<String>,
    source: Option<&'a String>,
    added: Option<String>,
    accepted: bool,
    proposal: Option<ProposalAnswer<'a>>,
    failures: u32,
    max_attempts: u32,
    holder: Option<HolderAnswer<'a>>,
    claim: Option<ClaimAnswer<'a>>,
    comment_count: usize,
}

impl<'a> From<&'a Task> for TaskAnswer<'a> {
    fn from(task: &'a Task) -> Self {
        let (fields, key) = (&task.fields, |work: &'a Work| &work.key);
        Self {
            key: &task.work.key,
            repo: &task.work.repo,
            title: task.title(),
            state: task.state,
            assurance: task.assurance(),
            why: words::tasks::why(task),
            priority: fields.priority,
            labels: &fields.labels,
            body: &fields.body,
            acceptance: &fields.acceptance,
            checks: &fields.checks,
            paths: fields.paths.as_ref().map_or(&[], |paths| &paths.globs),
            after: fields.after.iter().map(key).collect(),
            parent: fields.parent.as_ref().map(key),
            found_in: fields.found_in.as_ref().map(key),
            to: fields.to,
            defer: fields.defer.map(|time| time.to_string()),
            expires: fields.expires.map(|time| time.to_string()),
            source: Some(&fields.source).filter(|it| !it.is_empty()),
            added: fields.added.map(|time| time.to_string()),
            accepted: task.offer.is_some(),
            proposal: task.proposal.as_ref().map(Into::into),
            failures: task.failures,
            max_attempts: fields.attempts,
            holder: task.claim.as_ref().filter(|_| task.state == TaskState::Held).map(Into::into),
            claim: task.claim.as_ref().map(Into::into),
            comment_count: task.comments,
        }
    }
}

#[derive(Serialize)]
struct ProposalAnswer<'a> {
    id: String,
    by: &'a [Author],
    changes: Vec<String>,
}

impl<'a> From<&'a Proposal> for ProposalAnswer<'a> {
    fn from(proposal: &'a Proposal) -> Self {
        let id = proposal.id.to_string()[..PROPOSAL_DIGITS].to_owned();
        Self { id, by: &proposal.by, changes: words::tasks::settings(&proposal.set, usize::MAX) }
    }
}

/// A task with all that is around it.
#[derive(Serialize)]
pub struct DetailAnswer<'a> {
    #[serde(flatten)]
    task: TaskAnswer<'a>,
    blockers: Vec<KinAnswer<'a>>,
    parts: Vec<KinAnswer<'a>>,
    waiters: Vec<KinAnswer<'a>>,
    attempts: Vec<ClaimAnswer<'a>>,
    comments: Vec<RemarkAnswer<'a>>,
}

impl<'a> From<&'a TaskDetail> for DetailAnswer<'a> {
    fn from(detail: &'a TaskDetail) -> Self {
        let kin = |all: &'a [Kin]| all.iter().map(Into::into).collect();
        Self {
            task: (&detail.task).into(),
            blockers: kin(&detail.blockers),
            parts: kin(&detail.parts),
            waiters: kin(&detail.waiters),
            attempts: detail.attempts.iter().map(Into::into).collect(),
            comments: detail.comments.iter().map(Into::into).collect(),
        }
    }
}

#[derive(Serialize)]
struct KinAnswer<'a> {
    key: &'a WorkKey,
    repo: &'a Option<Repo>,
    title: &'a Option<String>,
    state: Option<TaskState>,
    result: Option<ClaimAnswer<'a>>,
}

impl<'a> From<&'a Kin> for KinAnswer<'a> {
    fn from(Kin { work, title, state, result }: &'a Kin) -> Self {
        Self {
            key: &work.key,
            repo: &work.repo,
            title,
            state: *state,
            result: result.as_ref().map(Into::into),
        }
    }
}

/// A comment.
#[derive(Serialize)]
pub struct RemarkAnswer<'a> {
    id: EntryId,
    time: String,
    by: String,
    author: &'a Author,
    session: &'a Option<Name>,
    text: &'a str,
}

impl<'a> From<&'a Remark> for RemarkAnswer<'a> {
    fn from(it: &'a Remark) -> Self {
        let (time, by) = (it.time.to_string(), words::tasks::commenter(it));
        Self { id: it.id, time, by, author: &it.author, session: &it.session, text: &it.text }
    }
}

/// An entry in a task's history.
#[derive(Serialize)]
pub struct EventAnswer<'a> {
    #[serde(flatten)]
    entry: EntryAnswer<'a>,
    vessel_name: &'a Name,
    text: String,
    proposal: bool,
    lost: &'a [String],
}

impl<'a> From<&'a Event> for EventAnswer<'a> {
    fn from(event: &'a Event) -> Self {
        let (entry, vessel_name) = ((&event.line).into(), &event.line.author.vessel_name);
        Self {
            entry,
            vessel_name,
            text: words::tasks::event(event, usize::MAX),
            proposal: event.is_answered.is_some(),
            lost: &event.lost,
        }
    }
}

/// How many tasks are in each state, and of how many an edit is proposed.
pub fn counts_answer(counts: &TaskCounts) -> Value {
    let states = TaskState::ALL.map(|state| (words::label(state), json!(counts.of(state))));
    states.into_iter().chain([("amended".to_owned(), json!(counts.amended))]).collect()
}

/// What a command finds in `CREATURA_TASK`.
pub fn task_file(Grant { briefing, .. }: &Grant) -> String {
    let mut file =
        briefing.task.as_deref().map_or(json!({}), |detail| json!(DetailAnswer::from(detail)));
    file["previous"] = json!(briefing.previous.as_ref().map(ClaimAnswer::from));
    for (name, lines) in [("steps", &briefing.steps), ("warnings", &briefing.warnings)] {
        file[name] = lines.iter().map(|line| json!(EntryAnswer::from(line))).collect();
    }
    // Nobody has accepted that text, so it is not for a worker.
    file["proposal"] = Value::Null;
    format!("{file:#}\n")
}

/// A task, as the commands about offers give it.
#[derive(Serialize)]
pub struct OfferAnswer<'a> {
    offer: Option<Digest>,
    key: &'a WorkKey,
    repo: &'a Option<Repo>,
    state: &'static str,
    goal: &'a Option<String>,
    to: Option<VesselId>,
    time: String,
    expires: Option<String>,
    failures: u32,
    max_attempts: u32,
    claim: Option<ClaimAnswer<'a>>,
    declined: &'a [Author],
}

impl OfferAnswer<'_> {
    /// The states of an offer are fewer than a task's.
    pub fn state(task: &Task) -> &'static str {
        match task.state {
            TaskState::Held => "taken",
            TaskState::Done => "done",
            TaskState::Cancelled => "withdrawn",
            TaskState::SetAside if task.hindrances == [Hindrance::Expired] => "expired",
            TaskState::SetAside | TaskState::Review => "set-aside",
            TaskState::Proposed | TaskState::Deferred | TaskState::Blocked | TaskState::Ready => {
                "waiting"
            }
        }
    }
}

impl<'a> From<&'a Task> for OfferAnswer<'a> {
    fn from(task @ Task { work, fields, .. }: &'a Task) -> Self {
        Self {
            offer: task.offer,
            key: &work.key,
            repo: &work.repo,
            state: Self::state(task),
            goal: &fields.title,
            to: fields.to,
            time: fields.offered.to_string(),
            expires: fields.expires.map(|time| time.to_string()),
            failures: task.failures,
            max_attempts: fields.attempts,
            claim: task.claim.as_ref().map(Into::into),
            declined: &task.declined,
        }
    }
}

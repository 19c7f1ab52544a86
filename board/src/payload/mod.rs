//! The kinds of entry that the board understands.
//!
//! A payload is a JSON object, and readers skip fields that they do not know, so a later release
//! can add fields and kinds and still share a fleet with this one.

pub(crate) mod articles;
mod proof;
pub(crate) mod settings;
mod tasks;

use creatura_ledger::{
    ArticleId, Blob, CellId, Digest, Entry, EntryId, NUMBER_MAX, Name, Place, VesselId,
};
use serde::{Deserialize, Serialize};

pub use self::proof::{Assurance, CheckRun, CheckStatus, Proof};
pub use self::tasks::{Comment, Edit, Imported};
use crate::work::key::WorkId;
use crate::{Paths, Repo, Work};

/// "The proposed witnesses have all that my vessel holds."
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Roll {
    /// The article that proposes them.
    pub set: ArticleId,
}

/// "A clone that goes by this name could also be known by these." Names that share one are one
/// repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repository {
    /// The name.
    pub repo: Repo,
    /// Other spellings of its remote.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<Repo>,
    /// Its first commits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<String>,
}

/// How sure a claim is, least first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Certainty {
    /// Its writer is asking witnesses, and has told its holder nothing yet.
    Asking,
    /// Its holder has been told yes, with no witness.
    #[default]
    Unconfirmed,
    /// A majority of witnesses knew of no live rival. A value that a later release adds reads
    /// as this, so that no rival is confirmed against it.
    #[serde(other)]
    Confirmed,
}

/// "This is mine."
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// The work.
    #[serde(flatten)]
    pub work: Work,
    /// What the holder means to do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    /// Narrows the holder to one session of its cell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
    /// The paths that it reserves.
    #[serde(default, deserialize_with = "Paths::at_least")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paths: Option<Paths>,
    /// How long the holder may be silent before the claim is open.
    pub lease_ms: u64,
    /// How long it may deliver nothing before the claim is open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stall_ms: Option<u64>,
    /// One above every unyielded claim on the key that its writer knew.
    pub generation: u64,
    /// How many times its writer knew the key to have been done. A release ends its whole cycle.
    #[serde(default)]
    pub cycle: u64,
    /// How sure it was as it was written. A [`Verdict`] can raise that.
    #[serde(default, rename = "footing")]
    pub certainty: Certainty,
    /// The node without which it is not to be confirmed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witness: Option<VesselId>,
    /// The offer that it takes. See [`crate::tasks::Task::offer`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offer: Option<Digest>,
    /// The edits that gave its task's text and paths then, the latest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Place>,
    /// Whether a command runs under it, whose guard alone ends it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub guarded: bool,
    /// Whether its holder goes on with no majority. One that is written unconfirmed does anyway.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub offline: bool,
    /// The `wait` entries that it ends: its holder's own, and any whose chance has gone by.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passes: Vec<EntryId>,
    /// Claims that its holder had lost by then, and need not be told of again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<EntryId>,
    /// Keeps apart the claims that two copies of a home write in one millisecond.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nonce: Option<u32>,
}

/// "I am next."
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// The work.
    #[serde(flatten)]
    pub work: Work,
    /// The writer's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
    /// The paths that it will reserve.
    #[serde(default, deserialize_with = "Paths::at_least")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paths: Option<Paths>,
    /// One above that of every waiter that its writer knew.
    pub number: u64,
}

/// "I wait no longer."
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leave {
    /// The work.
    #[serde(flatten)]
    pub work: Work,
    /// The `wait` entry.
    pub wait: EntryId,
}

/// How a claim is to end once its command has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    /// The claim, with the evidence or the reason.
    #[serde(flatten)]
    pub report: Report,
    /// Which end.
    pub wish: EndKind,
}

/// The end that an [`Intent`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EndKind {
    /// Done, if the command succeeds.
    Release,
    /// Given back, however it ends.
    Handoff,
    /// The same, and it is stopped now.
    Stop,
}

/// A confirm, stand or yield entry: what came of asking.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// The work.
    #[serde(flatten)]
    pub work: Work,
    /// The claim. A verdict counts only if the same cell wrote both.
    pub claim: EntryId,
    /// The holder's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
    /// Confirm: the nodes that answered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub witnesses: Vec<VesselId>,
    /// Confirm: the open claims that this ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub takes: Vec<Rival>,
    /// Yield: the winner, if this claim's holder had been told yes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Rival>,
}

impl Verdict {
    /// One that says no more than which claim it is about.
    pub fn on(work: Work, claim: EntryId, session: Option<&Name>) -> Self {
        let session = session.cloned();
        Self { work, claim, session, witnesses: Vec::new(), takes: Vec::new(), to: None }
    }
}

/// Another's claim. Its key is another too if the two meet only in their paths.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rival {
    /// Its work.
    #[serde(flatten)]
    pub work: Work,
    /// Its cell.
    pub cell: CellId,
    /// Its entry.
    pub claim: EntryId,
}

impl Rival {
    pub(crate) fn name(&self) -> ClaimRef {
        ClaimRef::new(&self.work, self.cell, self.claim)
    }
}

/// "Don't give this offer to this cell."
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decline {
    /// The work.
    #[serde(flatten)]
    pub work: Work,
    /// The offer.
    pub offer: Digest,
    /// The writer's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
    /// Why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A progress, release or hand-off entry: the holder's word on its claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The work.
    #[serde(flatten)]
    pub work: Work,
    /// The claim. A report counts only if the same cell wrote both.
    pub claim: EntryId,
    /// The holder's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
    /// Progress: the step that was taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Progress: whether the step delivered something.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub delivered: bool,
    /// Release: what shows that the work is done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
    /// Hand-off: why the work is given back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Hand-off: whether its holder left in good order, so that this was no failed attempt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub clean: bool,
    /// Hand-off: the offer that nobody is to take until a person has looked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Digest>,
    /// Release or hand-off: where the holder's work tree stood.
    #[serde(flatten)]
    pub head: Head,
}

/// Where a git work tree stands. Outside one, neither is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// The branch that is checked out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// Its last commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// What the checks showed of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<Box<Proof>>,
}

impl Report {
    /// The step, the evidence or the reason.
    pub fn words(&self) -> Option<&str> {
        self.text.as_deref().or(self.evidence.as_deref()).or(self.reason.as_deref())
    }
}

/// "Still alive."
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    /// The holder's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
}

/// What one cell saw that the others should know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    /// What it is about.
    pub subject: String,
    /// What was seen.
    pub evidence: String,
    /// The only repository that it concerns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repo: Option<Repo>,
    /// The writer's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
}

/// A file that is shared. Its name and content are inside the seal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SealedFile {
    /// The BLAKE3 hash of the sealed bytes.
    pub artifact: Digest,
    /// How many there are.
    pub size: u64,
    /// The vessels that can open it.
    pub recipients: Vec<VesselId>,
    /// Its name alone, sealed for them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<Blob>,
    /// The writer's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
}

/// An entry's payload, read according to its kind.
#[derive(Clone, Debug, PartialEq)]
pub enum Payload {
    /// `roll`.
    Roll(Roll),
    /// `repository`.
    Repository(Repository),
    /// `claim`.
    Claim(Claim),
    /// `confirm`: witnesses knew of no live rival.
    Confirm(Verdict),
    /// `stand`: no witness answered, and the holder was told yes.
    Stand(Verdict),
    /// `yield`: the claim gives way.
    Yield(Verdict),
    /// `decline`.
    Decline(Decline),
    /// `progress`: a step.
    Progress(Report),
    /// `release`: done.
    Release(Report),
    /// `handoff`: given back.
    Handoff(Report),
    /// `intent`: one of those two, once the claim's command has ended.
    Intent(Intent),
    /// `wait`.
    Wait(Wait),
    /// `leave`.
    Leave(Leave),
    /// `task`.
    Task(Edit),
    /// `comment`.
    Comment(Comment),
    /// `heartbeat`.
    Heartbeat(Heartbeat),
    /// `warning`.
    Warning(Warning),
    /// `file`.
    File(SealedFile),
    /// A kind that the board does not know.
    Unknown,
    /// A known kind whose payload this release can't read.
    Unreadable,
}

impl Payload {
    /// Reads `bytes` as an entry of that `kind`.
    pub fn read(kind: &str, bytes: &[u8]) -> Self {
        use serde_json::from_slice;
        let read = match kind {
            "roll" => from_slice(bytes).map(Self::Roll),
            "repository" => from_slice(bytes).map(Self::Repository),
            "claim" => from_slice(bytes).map(Self::Claim),
            "confirm" => from_slice(bytes).map(Self::Confirm),
            "stand" => from_slice(bytes).map(Self::Stand),
            "yield" => from_slice(bytes).map(Self::Yield),
            "decline" => from_slice(bytes).map(Self::Decline),
            "progress" => from_slice(bytes).map(Self::Progress),
            "release" => from_slice(bytes).map(Self::Release),
            "handoff" => from_slice(bytes).map(Self::Handoff),
            "intent" => from_slice(bytes).map(Self::Intent),
            "wait" => from_slice(bytes).map(Self::Wait),
            "leave" => from_slice(bytes).map(Self::Leave),
            "task" => from_slice(bytes).map(Self::Task),
            "comment" => from_slice(bytes).map(Self::Comment),
            "heartbeat" => from_slice(bytes).map(Self::Heartbeat),
            "warning" => from_slice(bytes).map(Self::Warning),
            "file" => from_slice(bytes).map(Self::File),
            _ => return Self::Unknown,
        };
        match read {
            Ok(Self::Claim(it)) if it.generation.max(it.cycle) > NUMBER_MAX => Self::Unreadable,
            Ok(Self::Task(edit)) if edit.number > NUMBER_MAX => Self::Unreadable,
            read => read.unwrap_or(Self::Unreadable),
        }
    }

    pub(crate) fn of(entry: &Entry) -> Self {
        Self::read(entry.kind(), entry.payload())
    }

    /// Whether it shows that its holder is alive. A node writes the other kinds unasked, or for
    /// one that holds nothing.
    pub(crate) fn is_sign_of_life(&self) -> bool {
        use Payload::{Confirm, Leave, Stand, Wait, Yield};
        !matches!(self, Confirm(_) | Stand(_) | Yield(_) | Wait(_) | Leave(_))
    }

    /// The work that it concerns, and then any that it takes over.
    pub fn works(&self) -> impl Iterator<Item = &Work> {
        use Payload::{Confirm, Handoff, Progress, Release, Stand, Yield};
        let work = match self {
            Self::Claim(claim) => Some(&claim.work),
            Self::Decline(decline) => Some(&decline.work),
            Self::Intent(intent) => Some(&intent.report.work),
            Self::Task(edit) => Some(&edit.work),
            Self::Comment(comment) => Some(&comment.work),
            Self::Wait(wait) => Some(&wait.work),
            Self::Leave(leave) => Some(&leave.work),
            Progress(report) | Release(report) | Handoff(report) => Some(&report.work),
            Confirm(verdict) | Stand(verdict) | Yield(verdict) => Some(&verdict.work),
            _ => None,
        };
        let takes = if let Self::Confirm(verdict) = self { &verdict.takes[..] } else { &[] };
        work.into_iter().chain(takes.iter().map(|rival| &rival.work))
    }
}

/// The session that wrote a payload of any kind, known or not, so that each is a sign of life.
pub(crate) fn session_in(bytes: &[u8]) -> Option<Name> {
    serde_json::from_slice::<Heartbeat>(bytes).ok()?.session
}

/// Names one claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClaimRef {
    pub(crate) work: WorkId,
    pub(crate) cell: CellId,
    pub(crate) id: EntryId,
}

impl ClaimRef {
    /// The claim on `work` that is this entry of this cell.
    pub fn new(work: &Work, cell: CellId, id: EntryId) -> Self {
        Self { work: work.id(), cell, id }
    }
}

//! Claims and entries.

use creatura_actors::api::Wanted;
use creatura_actors::client::Grant;
use creatura_board::payload::{Assurance, CheckRun};
use creatura_board::session::ClaimKind;
use creatura_board::work::Glob;
use creatura_board::{BoardRow, Certainty, ClaimState, ClaimView, Denial, Repo, Work, WorkKey};
use creatura_ledger::{Author, Blob, CellId, Digest, EntryId, Line, Name, VesselId};
use serde::Serialize;
use serde_json::Value;

use super::tasks::DetailAnswer;

/// Who holds a claim.
#[derive(Serialize)]
pub struct HolderAnswer<'a> {
    #[serde(flatten)]
    author: &'a Author,
    session: &'a Option<Name>,
}

impl<'a> From<&'a ClaimView> for HolderAnswer<'a> {
    fn from(claim: &'a ClaimView) -> Self {
        Self { author: &claim.holder, session: &claim.session }
    }
}

/// What a claim's row and its grant both say.
#[derive(Serialize)]
struct ClaimBasics<'a> {
    claim: EntryId,
    key: &'a WorkKey,
    repo: &'a Option<Repo>,
    state: ClaimState,
    confirmed: bool,
    generation: u64,
    holder: HolderAnswer<'a>,
    goal: &'a Option<String>,
    paths: Option<&'a [Glob]>,
    lease_ms: u64,
}

/// A claim. It leaves out when this vessel heard the holder, so that equal ledgers print equal boards.
#[derive(Serialize)]
pub struct ClaimAnswer<'a> {
    #[serde(flatten)]
    basics: ClaimBasics<'a>,
    stake: ClaimKind,
    since: String,
    stall_ms: Option<u64>,
    offer: Option<Digest>,
    last_entry: String,
    step: &'a Option<String>,
    ended: Option<String>,
    evidence: Option<&'a String>,
    reason: Option<&'a String>,
    branch: &'a Option<String>,
    commit: &'a Option<String>,
    assurance: Option<Assurance>,
    base: Option<&'a String>,
    checks: &'a [CheckRun],
}

impl<'a> From<&'a ClaimView> for ClaimAnswer<'a> {
    fn from(claim: &'a ClaimView) -> Self {
        let basics = ClaimBasics {
            claim: claim.claim.place.id,
            key: &claim.work.key,
            repo: &claim.work.repo,
            state: claim.state,
            confirmed: claim.certainty == Certainty::Confirmed,
            generation: claim.generation,
            holder: claim.into(),
            goal: &claim.goal,
            paths: claim.paths.as_ref().map(|paths| &paths.globs[..]),
            lease_ms: claim.lease.as_millis() as u64,
        };
        Self {
            basics,
            stake: claim.kind(),
            since: claim.claim.time.to_string(),
            stall_ms: claim.stall.map(|stall| stall.as_millis() as u64),
            offer: claim.offer,
            last_entry: claim.last_entry.to_string(),
            step: &claim.step,
            ended: claim.ended.map(|time| time.to_string()),
            evidence: claim.closing.as_ref().filter(|_| claim.state == ClaimState::Done),
            reason: claim.closing.as_ref().filter(|_| claim.state == ClaimState::HandedOff),
            branch: &claim.head.branch,
            commit: &claim.head.commit,
            assurance: claim.assurance(),
            base: claim.head.proof.as_ref().and_then(|proof| proof.base.as_ref()),
            checks: claim.head.proof.as_ref().map_or(&[], |proof| &proof.checks),
        }
    }
}

/// A key on the board.
#[derive(Serialize)]
pub struct RowAnswer<'a> {
    #[serde(flatten)]
    claim: ClaimAnswer<'a>,
    rivals: Vec<ClaimAnswer<'a>>,
    twice: bool,
    displaced: Option<ClaimAnswer<'a>>,
}

impl<'a> From<&'a BoardRow> for RowAnswer<'a> {
    fn from(row: &'a BoardRow) -> Self {
        Self {
            claim: (&row.standing).into(),
            rivals: row.rivals.iter().map(Into::into).collect(),
            twice: row.twice().next().is_some(),
            displaced: row.displaced.as_ref().map(Into::into),
        }
    }
}

/// A yes.
#[derive(Serialize)]
pub struct GrantAnswer<'a> {
    #[serde(flatten)]
    basics: ClaimBasics<'a>,
    held: bool,
    previous: Option<ClaimAnswer<'a>>,
    steps: Vec<EntryAnswer<'a>>,
    warnings: Vec<EntryAnswer<'a>>,
    near: Vec<ClaimAnswer<'a>>,
    task: Option<DetailAnswer<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit: Option<u8>,
}

impl<'a> GrantAnswer<'a> {
    /// After a command, with the `error` for which it no longer holds, and the `exit` code.
    pub fn new(grant: &'a Grant, error: Option<String>, exit: Option<u8>) -> Self {
        Self {
            basics: ClaimAnswer::from(&grant.claim).basics,
            held: error.is_none(),
            previous: grant.briefing.previous.as_ref().map(Into::into),
            steps: grant.briefing.steps.iter().map(Into::into).collect(),
            warnings: grant.briefing.warnings.iter().map(Into::into).collect(),
            near: grant.briefing.near.iter().map(Into::into).collect(),
            task: grant.briefing.task.as_deref().map(Into::into),
            error,
            exit,
        }
    }
}

/// A no, with the claim that is in the way.
#[derive(Serialize)]
pub struct RefusalAnswer<'a> {
    claim: (),
    key: Option<&'a WorkKey>,
    repo: Option<&'a Repo>,
    held: bool,
    state: Option<ClaimState>,
    confirmed: bool,
    generation: Option<u64>,
    holder: Option<HolderAnswer<'a>>,
    rival: Option<ClaimAnswer<'a>>,
}

impl<'a> RefusalAnswer<'a> {
    /// To one who `wanted` that.
    pub fn new(wanted: &'a Wanted, denial: &'a Denial) -> Self {
        let (key, repo) = match wanted {
            Wanted::Key(bid) => (Some(&bid.work.key), &bid.work.repo),
            Wanted::Offer { key, wish, .. } => (key.as_ref(), &wish.repo),
            Wanted::Renewal(Work { key, repo }, _) => (Some(key), repo),
        };
        let rival = denial.claim();
        Self {
            claim: (),
            key,
            repo: repo.as_ref(),
            held: false,
            state: rival.map(|rival| rival.state),
            confirmed: rival.is_some_and(|rival| rival.certainty == Certainty::Confirmed),
            generation: rival.map(|rival| rival.generation),
            holder: rival.map(Into::into),
            rival: rival.map(Into::into),
        }
    }
}

/// Only what an entry and its cell's id fix, so that every vessel prints the same bytes.
#[derive(Serialize)]
pub struct EntryAnswer<'a> {
    id: EntryId,
    time: String,
    cell: CellId,
    name: &'a Name,
    vessel: VesselId,
    seq: u64,
    kind: &'a str,
    payload: Option<Value>,
    /// For a payload that is not JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_base64: Option<&'a Blob>,
}

impl<'a> From<&'a Line> for EntryAnswer<'a> {
    fn from(line: &'a Line) -> Self {
        let mut payload: Option<Value> = serde_json::from_slice(&line.payload).ok();
        // These bytes must be the same in every release, whatever features serde_json is built with.
        payload.iter_mut().for_each(Value::sort_all_objects);
        Self {
            id: line.order.place.id,
            time: line.order.time.to_string(),
            cell: line.author.cell,
            name: &line.author.name,
            vessel: line.author.vessel,
            seq: line.order.place.seq,
            kind: &line.kind,
            payload_base64: payload.is_none().then_some(&line.payload),
            payload,
        }
    }
}

//! What a cell may write. Each act is judged against the board and written in the same step.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::board::KeyView;
use super::payload::{Claim, Heartbeat, Report, SealedFile, Warning};
use crate::entry::{NUMBER_MAX, is_kind};
use crate::store::StoreError;
use crate::tables::Table;
use crate::{
    CellKey, Digest, EntryId, Hello, Ledger, Name, PAYLOAD_BYTES_MAX, Revoked, Standing, Timestamp,
    VesselId, WorkKey,
};

/// The lease of a claim that names none.
pub const LEASE_DEFAULT: Duration = Duration::from_secs(4 * 60 * 60);

/// The terms on which a cell asks for a key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Bid {
    /// The work.
    pub key: WorkKey,
    /// What the holder means to do.
    pub goal: Option<String>,
    /// How long it may be silent; [`LEASE_DEFAULT`] if not given.
    pub lease_ms: Option<u64>,
    /// Take the key even if it is done.
    #[serde(default)]
    pub again: bool,
}

impl Bid {
    /// For `key`, with no goal and the usual lease, unless it is done.
    pub fn new(key: WorkKey) -> Self {
        Self { key, goal: None, lease_ms: None, again: false }
    }
}

/// Something that a cell wants to say.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
#[non_exhaustive]
pub enum Act {
    /// Take a key.
    Claim(Bid),
    /// Record a step on a held key.
    Progress {
        /// The work.
        key: WorkKey,
        /// The step.
        text: String,
        /// Whether it delivered something.
        #[serde(default)]
        delivered: bool,
    },
    /// Mark a held key done.
    Release {
        /// The work.
        key: WorkKey,
        /// What shows that it is done.
        evidence: Option<String>,
    },
    /// Give a claim back, whether it holds the key or lost it.
    Handoff {
        /// The work.
        key: WorkKey,
        /// Why.
        reason: Option<String>,
    },
    /// Show that the holder is alive.
    Heartbeat {},
    /// Tell the others what was seen.
    Warning {
        /// What it is about.
        subject: String,
        /// What was seen.
        evidence: String,
    },
    /// Tell the others of a sealed file.
    File {
        /// The hash of the sealed bytes.
        artifact: Digest,
        /// How many there are.
        size: u64,
        /// The vessels that can open it.
        recipients: Vec<VesselId>,
    },
    /// An entry of the user's own kind, which the board ignores.
    Custom {
        /// The kind. It begins with `x-`, which no release will give a meaning.
        name: String,
        /// The payload.
        fields: serde_json::Map<String, serde_json::Value>,
    },
}

/// Why an act was not written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Denial {
    /// This claim has the key, and the caller is not its holder, or is claiming a second time.
    Taken(Box<Standing>),
    /// The caller has a claim on the key, but it loses to this one, which may be done.
    Lost(Box<Standing>),
    /// This claim finished the work.
    Done(Box<Standing>),
    /// Nobody holds the key.
    Unclaimed(WorkKey),
    /// The payload would have this many bytes, which is over [`PAYLOAD_BYTES_MAX`].
    TooLarge(usize),
    /// A custom kind is not `x-` and up to 30 of `a-z`, `0-9` and `-`.
    BadKind(String),
    /// This vessel was revoked, so nothing that it writes would count.
    Revoked(Revoked),
}

/// How far a list of acts got.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Acted {
    /// The entry for each act that succeeded, all flushed. A retried claim gives the first one's.
    pub entries: Vec<EntryId>,
    /// Why the next act was not written. None after it was tried.
    pub denial: Option<Denial>,
}

/// Who is writing, and when.
#[derive(Clone, Copy)]
struct Pen<'a> {
    cell: &'a CellKey,
    session: Option<&'a Name>,
    now: Timestamp,
}

impl Pen<'_> {
    fn owns(&self, claim: &Standing) -> bool {
        claim.holder.cell == self.cell.id() && claim.session.as_ref() == self.session
    }

    /// An entry must sort after the one that it responds to, whatever the clocks say.
    fn after(self, time: Option<Timestamp>) -> Self {
        let earliest = time.map(|time| time.after(Duration::from_millis(1)));
        Self { now: self.now.max(earliest.unwrap_or_default()), ..self }
    }
}

type Verdict = Result<Result<EntryId, Denial>, StoreError>;

impl Ledger {
    /// Writes `acts` in order, as `cell` in `session`, up to the first that the board denies.
    pub fn act(
        &mut self,
        cell: &CellKey,
        session: Option<&Name>,
        acts: impl IntoIterator<Item = Act>,
        now: Timestamp,
    ) -> Result<Acted, StoreError> {
        if let Some(revoked) = self.revoked(cell.vessel)? {
            return Ok(Acted { entries: Vec::new(), denial: Some(Denial::Revoked(revoked)) });
        }
        self.transact(now, |ledger| {
            let mut acted = Acted::default();
            for act in acts {
                match ledger.stage_act(Pen { cell, session, now }, act)? {
                    Ok(id) => acted.entries.push(id),
                    Err(denial) => {
                        acted.denial = Some(denial);
                        break;
                    }
                }
            }
            Ok(acted)
        })
    }

    /// Writes `hello`, unless it is what the fleet was last told of the cell's vessel.
    pub fn greet(
        &mut self,
        cell: &CellKey,
        hello: &Hello,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        let last = self.last_hello(cell.vessel)?;
        if last.as_ref().is_some_and(|(_, last)| last == hello) || !self.is_member(cell.vessel)? {
            return Ok(());
        }
        let pen = Pen { cell, session: None, now }.after(last.map(|(order, _)| order.time));
        // A hello too large to write is left out: the node works without one.
        self.transact(now, |ledger| ledger.stage_payload(pen, "hello", hello).map(drop))
    }

    /// Why the first of this holder's active claims that does not hold its key fails to.
    pub fn lost_claim(
        &self,
        cell: &CellKey,
        session: Option<&Name>,
        now: Timestamp,
    ) -> Result<Option<Denial>, StoreError> {
        let pen = Pen { cell, session, now };
        for row in self.tables.rows(Table::Active.key().all()) {
            let (key, _) = row?;
            let Some((work, rest)) = key[1..].split_first_chunk() else { continue };
            if !rest.starts_with(&cell.id().0) {
                continue;
            }
            let view = self.view(work, now)?;
            if let Some(own) = view.active.iter().find(|claim| pen.owns(claim))
                && let Err(denial) = self.held(pen, &own.key, &view)?
            {
                match denial {
                    // The holder has since done the work itself.
                    Denial::Done(done) if pen.owns(&done) => {}
                    Denial::Done(done) => return Ok(Some(Denial::Lost(done))),
                    Denial::Unclaimed(_) => {}
                    lost => return Ok(Some(lost)),
                }
            }
        }
        Ok(None)
    }

    fn stage_act(&mut self, pen: Pen<'_>, act: Act) -> Verdict {
        let session = pen.session.cloned();
        match act {
            Act::Claim(Bid { key, goal, lease_ms, again }) => {
                let lease_ms = lease_ms.unwrap_or(LEASE_DEFAULT.as_millis() as u64).min(NUMBER_MAX);
                let claim = Claim { key, goal, session, lease_ms, generation: 0, cycle: 0 };
                self.stage_claim(pen, claim, again)
            }
            Act::Progress { key, text, delivered } => {
                let fill = |report| Report { text: Some(text), delivered, ..report };
                self.stage_report(pen, "progress", key, fill)
            }
            Act::Release { key, evidence } => {
                self.stage_report(pen, "release", key, |report| Report { evidence, ..report })
            }
            Act::Handoff { key, reason } => {
                self.stage_report(pen, "handoff", key, |report| Report { reason, ..report })
            }
            Act::Heartbeat {} => self.stage_payload(pen, "heartbeat", &Heartbeat { session }),
            Act::Warning { subject, evidence } => {
                self.stage_payload(pen, "warning", &Warning { subject, evidence, session })
            }
            Act::File { artifact, size, recipients } => {
                self.stage_payload(pen, "file", &SealedFile { artifact, size, recipients, session })
            }
            Act::Custom { name, mut fields } if name.starts_with("x-") && is_kind(&name) => {
                fields
                    .extend(session.map(|session| ("session".to_owned(), session.as_str().into())));
                self.stage_payload(pen, &name, &fields)
            }
            Act::Custom { name, .. } => Ok(Err(Denial::BadKind(name))),
        }
    }

    fn stage_claim(&mut self, pen: Pen<'_>, claim: Claim, again: bool) -> Verdict {
        let work = claim.key.hash();
        let view = self.view(&work, pen.now)?;
        if let Some(holder) = view.holder() {
            // Without a session, two agents that share a cell would both be told yes.
            let retry = pen.session.is_some() && pen.owns(holder);
            let taken = || Denial::Taken(Box::new(holder.clone()));
            return Ok(retry.then_some(holder.claim.place.id).ok_or_else(taken));
        }
        let record = &view.record;
        if let Some(done) = self.done(&claim.key, &view, pen.now)?.filter(|_| !again) {
            return Ok(Err(done));
        }
        let pen = pen.after(record.ended.map(|(_, end, _)| end.order.time));
        let generation = (record.generation + 1).min(NUMBER_MAX);
        let claim = Claim { generation, cycle: record.cycle().min(NUMBER_MAX), ..claim };
        self.stage_payload(pen, "claim", &claim)
    }

    fn stage_report(
        &mut self,
        pen: Pen<'_>,
        kind: &str,
        key: WorkKey,
        fill: impl FnOnce(Report) -> Report,
    ) -> Verdict {
        let view = self.view(&key.hash(), pen.now)?;
        let own = view.active.iter().find(|claim| pen.owns(claim));
        let claim = match (self.held(pen, &key, &view)?, own) {
            (Ok(claim), _) => claim,
            (Err(_), Some(lost)) if kind == "handoff" => lost,
            (Err(denial), _) => return Ok(Err(denial)),
        };
        let report = fill(Report {
            key: claim.key.clone(),
            claim: claim.claim.place.id,
            session: pen.session.cloned(),
            text: None,
            delivered: false,
            evidence: None,
            reason: None,
        });
        self.stage_payload(pen, kind, &report)
    }

    /// The claim by which the pen's holder has the key, or why it has not.
    fn held<'v>(
        &self,
        pen: Pen<'_>,
        key: &WorkKey,
        view: &'v KeyView,
    ) -> Result<Result<&'v Standing, Denial>, StoreError> {
        Ok(Err(match view.holder() {
            Some(holder) if pen.owns(holder) => return Ok(Ok(holder)),
            Some(holder) if view.active.iter().any(|claim| pen.owns(claim)) => {
                Denial::Lost(Box::new(holder.clone()))
            }
            Some(holder) => Denial::Taken(Box::new(holder.clone())),
            None => {
                self.done(key, view, pen.now)?.unwrap_or_else(|| Denial::Unclaimed(key.clone()))
            }
        }))
    }

    fn done(
        &self,
        key: &WorkKey,
        view: &KeyView,
        now: Timestamp,
    ) -> Result<Option<Denial>, StoreError> {
        if !view.record.is_done() {
            return Ok(None);
        }
        Ok(self.ended(&key.hash(), &view.record, now)?.map(|claim| Denial::Done(Box::new(claim))))
    }

    fn stage_payload(&mut self, pen: Pen<'_>, kind: &str, payload: &impl Serialize) -> Verdict {
        let bytes = serde_json::to_vec(payload).expect("payloads are objects with text for keys");
        if bytes.len() > PAYLOAD_BYTES_MAX {
            return Ok(Err(Denial::TooLarge(bytes.len())));
        }
        self.append(pen.cell, pen.now, kind, bytes).map(Ok)
    }
}

//! What a cell may write. Each act is judged against the board and written in the same step.

use creatura_ledger::store::Result;
use creatura_ledger::{
    Blob, CellKey, Digest, EntryId, Flaw, Name, PAYLOAD_BYTES_MAX, Revoked, Timestamp, VesselId,
};
use serde::{Deserialize, Serialize};

use crate::index::records::holder_key;
use crate::index::tables::{Key, Table};
use crate::payload::articles::json;
use crate::payload::{Decline, EndKind, Heartbeat, Intent, Report, SealedFile, Warning};
use crate::session::ClaimKind;
use crate::{
    Attendance, Bid, Board, Certainty, ClaimView, Head, Objection, Payload, Repo, Task, TaskState,
    Work,
};

/// Something that a cell wants to say.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum Act {
    /// Take a key without asking any witness. A node confirms it later.
    Claim(Bid),
    /// Record a step on a held key.
    Progress {
        /// The work.
        #[serde(flatten)]
        work: Work,
        /// The step.
        text: String,
        /// Whether it delivered something.
        #[serde(default)]
        delivered: bool,
    },
    /// Mark a held key done. With a command under it, that counts only if the command succeeds.
    Release {
        /// The work.
        #[serde(flatten)]
        work: Work,
        /// What shows that it is done.
        evidence: Option<String>,
        /// Where the holder's work tree stands.
        #[serde(default)]
        head: Head,
    },
    /// Give a held key back. With a command under it, that counts once the command has ended.
    Handoff {
        /// The work.
        #[serde(flatten)]
        work: Work,
        /// Why.
        reason: Option<String>,
        /// Whether its task is to wait for a person.
        #[serde(default)]
        review: bool,
        /// Where the holder's work tree stands.
        #[serde(default)]
        head: Head,
    },
    /// The same, and have any command under it stopped.
    Stop {
        /// The work.
        #[serde(flatten)]
        work: Work,
        /// Why.
        reason: Option<String>,
        /// Whether its task is to wait for a person.
        #[serde(default)]
        review: bool,
        /// Where the holder's work tree stands.
        #[serde(default)]
        head: Head,
    },
    /// Ask not to be given an offer, and give it back if it is held.
    Decline {
        /// The work.
        #[serde(flatten)]
        work: Work,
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
    /// The same, of one repository.
    LocalWarning {
        /// The repository.
        repo: Repo,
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
        /// Its name alone, sealed for them.
        label: Option<Blob>,
    },
    /// An entry of a kind of the user's own.
    Custom {
        /// The kind. It begins with `x-`, which no release will give a meaning.
        name: String,
        /// The payload.
        fields: serde_json::Map<String, serde_json::Value>,
    },
    /// An entry of a kind that another view of the ledger reads, such as the crew's.
    #[serde(rename = "for-view")]
    ForView {
        /// The kind.
        name: String,
        /// The payload.
        fields: serde_json::Map<String, serde_json::Value>,
    },
}

impl Act {
    /// Marks `work` done.
    pub fn release(work: Work, evidence: Option<String>) -> Self {
        Self::Release { work, evidence, head: Head::default() }
    }

    /// Gives `work` back, for any worker to take.
    pub fn handoff(work: Work, reason: Option<String>) -> Self {
        Self::Handoff { work, reason, review: false, head: Head::default() }
    }

    /// Where it says that the work tree stands, if it ends a claim.
    pub fn head_mut(&mut self) -> Option<&mut Head> {
        match self {
            Self::Release { head, .. } | Self::Handoff { head, .. } | Self::Stop { head, .. } => {
                Some(head)
            }
            _ => None,
        }
    }

    /// The work on which it speaks as the holder, and is to be told that it still is.
    pub fn held_work(&self) -> Option<&Work> {
        match self {
            Self::Progress { work, .. } | Self::Release { work, .. } => Some(work),
            _ => None,
        }
    }

    /// A warning for those who work in `repo`, or with none, for the whole fleet.
    pub fn warning(repo: Option<Repo>, subject: String, evidence: String) -> Self {
        match repo {
            Some(repo) => Self::LocalWarning { repo, subject, evidence },
            None => Self::Warning { subject, evidence },
        }
    }
}

/// Why an act was not written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Denial {
    /// This claim has the key or its paths. If it is open, a takeover needs a witness.
    Taken(Box<ClaimView>),
    /// The caller had a claim on the key, and lost to this one, which may since have ended.
    Lost(Box<ClaimView>),
    /// The owner evicted the caller from this claim.
    Evicted(Box<ClaimView>),
    /// This claim finished the work.
    Done(Box<ClaimView>),
    /// The caller's session has this claim on the key, which does not reserve those paths.
    OtherPaths(Box<ClaimView>),
    /// Nobody holds the key.
    Unclaimed(Work),
    /// This work is not offered, or nothing is that the caller could take.
    NoOffer(Option<Work>),
    /// Nothing can be taken until a task that is held has ended.
    Awaited,
    /// This task is not ready, or is for another vessel.
    Unavailable(Box<Task>),
    /// A change to a task is wrong.
    Objection(Objection),
    /// No majority answered. These are the witnesses, if this vessel knows of any.
    Unwitnessed(Vec<Attendance>),
    /// Rivals kept meeting, and nothing was settled in time.
    Contested,
    /// There is too much text.
    TooLarge {
        /// How much it would take.
        bytes: usize,
        /// The limit.
        bytes_max: usize,
    },
    /// A custom kind lacks its `x-`, is one of the board's, or is not up to 32 of `a-z`, `0-9` and `-`.
    BadKind(String),
    /// This vessel was revoked, so nothing that it writes would count.
    Revoked(Revoked),
}

impl Denial {
    /// The claim that is in the way.
    pub fn claim(&self) -> Option<&ClaimView> {
        use Denial::{Done, Evicted, Lost, OtherPaths, Taken};
        match self {
            Taken(it) | OtherPaths(it) | Lost(it) | Evicted(it) | Done(it) => Some(it),
            Self::Unavailable(task) => task.claim.as_ref(),
            _ => None,
        }
    }

    /// Whether waiting may change it.
    pub fn may_pass(&self) -> bool {
        use Denial::{Awaited, Contested, Lost, NoOffer, Taken, Unavailable, Unwitnessed};
        use TaskState::{Blocked, Deferred, Held, Proposed};
        match self {
            Unavailable(task) => matches!(task.state, Proposed | Deferred | Blocked | Held),
            _ => matches!(
                self,
                Taken(_) | Lost(_) | NoOffer(_) | Awaited | Unwitnessed(_) | Contested
            ),
        }
    }
}

/// How far a list of acts got.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Acted {
    /// The entry for each act that succeeded, all flushed. A retried claim gives the first one's.
    pub entries: Vec<EntryId>,
    /// Why the next act was not written. None after it was tried.
    pub denial: Option<Denial>,
}

/// Who is writing, and when.
#[derive(Clone, Copy)]
pub(crate) struct Writer<'a> {
    pub(crate) cell: &'a CellKey,
    pub(crate) session: Option<&'a Name>,
    pub(crate) now: Timestamp,
}

impl Writer<'_> {
    pub(crate) fn owns(&self, claim: &ClaimView) -> bool {
        claim.is_by(self.cell.id(), self.session)
    }

    /// The start of this holder's rows in `table`.
    pub(crate) fn key(&self, table: Table) -> Key {
        holder_key(table, self.cell.id(), self.session)
    }

    /// For an entry that must sort after the one that it responds to.
    pub(crate) fn after(self, time: Option<Timestamp>) -> Self {
        Self { now: self.now.following(time), ..self }
    }
}

/// What the board grants, or why it does not.
pub(crate) type Judged<T = EntryId> = Result<Result<T, Denial>>;

impl Board {
    /// Writes `acts` in order, as `cell` in `session`, up to the first that the board denies.
    pub fn act(
        &mut self,
        cell: &CellKey,
        session: Option<&Name>,
        acts: impl IntoIterator<Item = Act>,
        now: Timestamp,
    ) -> Result<Acted> {
        if let Some(revoked) = self.revoked(cell.vessel)? {
            return Ok(Acted { entries: Vec::new(), denial: Some(Denial::Revoked(revoked)) });
        }
        self.transact(now, |board| {
            let mut acted = Acted::default();
            for act in acts {
                match board.stage_act(Writer { cell, session, now }, act)? {
                    Ok(id) => acted.entries.push(id),
                    Err(denial) => return Ok(Acted { denial: Some(denial), ..acted }),
                }
            }
            Ok(acted)
        })
    }

    pub(crate) fn stage_act(&mut self, writer: Writer, act: Act) -> Judged {
        use EndKind::{Handoff, Release, Stop};
        let (session, stops) = (writer.session.cloned(), matches!(act, Act::Stop { .. }));
        match act {
            Act::Claim(bid) => {
                let bid = Bid { offline: true, guarded: false, ..self.file_bid(bid)? };
                Ok(self.stage_bid(writer, bid, Certainty::Unconfirmed)?.map(|claim| claim.id))
            }
            Act::Progress { work, text, delivered } => {
                let fill = |report| Report { text: Some(text), delivered, ..report };
                self.stage_report(writer, None, work, fill)
            }
            Act::Release { work, evidence, head } => {
                self.stage_report(writer, Some(Release), work, |it| Report { evidence, head, ..it })
            }
            Act::Handoff { work, reason, review, head }
            | Act::Stop { work, reason, review, head } => {
                let review = match review.then(|| self.record_for(&work)).transpose()? {
                    None => None,
                    Some(Some(record)) => record.offer(),
                    Some(None) => return Ok(Err(Denial::Objection(Objection::NoTask(work)))),
                };
                // Asking for a person is no failure.
                let fill = |it| Report { reason, head, review, clean: review.is_some(), ..it };
                self.stage_report(writer, Some(if stops { Stop } else { Handoff }), work, fill)
            }
            Act::Decline { work, reason } => self.stage_decline(writer, work, reason),
            Act::Heartbeat {} => self.stage_payload(writer, "heartbeat", &Heartbeat { session }),
            Act::Warning { subject, evidence } => {
                let warning = Warning { subject, evidence, repo: None, session };
                self.stage_payload(writer, "warning", &warning)
            }
            Act::LocalWarning { repo, subject, evidence } => {
                let warning = Warning { subject, evidence, repo: Some(repo), session };
                self.stage_payload(writer, "warning", &warning)
            }
            Act::File { artifact, size, recipients, label } => {
                let file = SealedFile { artifact, size, recipients, label, session };
                self.stage_payload(writer, "file", &file)
            }
            Act::Custom { name, .. } if !name.starts_with("x-") => Ok(Err(Denial::BadKind(name))),
            Act::Custom { name, mut fields } | Act::ForView { name, mut fields }
                if Payload::read(&name, &[]) == Payload::Unknown =>
            {
                fields.extend(session.map(|name| ("session".to_owned(), name.as_str().into())));
                self.stage_payload(writer, &name, &fields)
            }
            Act::Custom { name, .. } | Act::ForView { name, .. } => Ok(Err(Denial::BadKind(name))),
        }
    }

    fn stage_decline(&mut self, writer: Writer, work: Work, reason: Option<String>) -> Judged {
        let Some((offer, task)) =
            self.record_for(&work)?.and_then(|it| Some((it.offer()?, it.work)))
        else {
            return Ok(Err(Denial::NoOffer(Some(work))));
        };
        let decline = Decline { work: task, offer, session: writer.session.cloned(), reason };
        let written = self.stage_payload(writer, "decline", &decline)?;
        if written.is_ok() && matches!(self.stage_tenure(writer, &decline.work)?, Some(Ok(_))) {
            let reason = Some("it declined the offer".to_owned());
            _ = self.stage_act(writer, Act::handoff(decline.work, reason))?;
        }
        Ok(written)
    }

    fn stage_report(
        &mut self,
        writer: Writer,
        end: Option<EndKind>,
        mut work: Work,
        fill: impl FnOnce(Report) -> Report,
    ) -> Judged {
        let mut tenure = self.stage_tenure(writer, &work)?;
        if tenure.is_none() {
            let view = self.view(&work, writer.now)?;
            if let Some(holder) = view.active.into_iter().next() {
                return Ok(Err(Denial::Taken(Box::new(holder))));
            }
            // One who claimed a key for the whole fleet need not say so at every step.
            tenure = self.stage_tenure(writer, &work.global())?;
            if tenure.is_none() {
                let done = self.ended(&view.record, writer.now)?.filter(|_| view.record.is_done());
                return Ok(Err(done.map_or(Denial::Unclaimed(work), |it| Denial::Done(it.into()))));
            }
            work.repo = None;
        }
        match tenure.unwrap_or(Err(Denial::Unclaimed(work.clone()))) {
            Ok(own) => match (end, fill(Report::on(&own))) {
                (None, report) => self.stage_payload(writer, "progress", &report),
                // Only its guard ends a claim with a command, so this says what that end should be.
                (Some(wish), report) if own.is_guarded => {
                    self.stage_payload(writer, "intent", &Intent { report, wish })
                }
                (Some(EndKind::Release), report) => self.stage_payload(writer, "release", &report),
                (Some(_), report) => self.stage_payload(writer, "handoff", &report),
            },
            Err(lost) if matches!(end, Some(EndKind::Handoff | EndKind::Stop)) => {
                self.forget_losses(writer, &work).map(|()| Err(lost))
            }
            Err(lost) => Ok(Err(lost)),
        }
    }

    pub(crate) fn stage_payload(
        &mut self,
        writer: Writer,
        kind: &str,
        payload: &impl Serialize,
    ) -> Judged {
        let payload = json(payload);
        let too_large = Denial::TooLarge { bytes: payload.len(), bytes_max: PAYLOAD_BYTES_MAX };
        let written = self.append(writer.cell, writer.now, kind, payload)?;
        Ok(written.map_err(|flaw| {
            if flaw == Flaw::Oversized { too_large } else { Denial::BadKind(kind.into()) }
        }))
    }

    /// Gives `own` back, on its holder's behalf.
    pub(crate) fn hand_off(&mut self, writer: Writer, own: &ClaimView, why: &str) -> Result<()> {
        let report = Report { reason: Some(why.into()), ..Report::on(own) };
        self.stage_payload(writer, "handoff", &report).map(drop)
    }

    /// The same for a holder that has gone, and whose exit may have been `clean`. Its session can
    /// find the task again if it is resumed.
    pub(crate) fn abandon(
        &mut self,
        writer: Writer,
        own: &ClaimView,
        why: &str,
        clean: bool,
        head: Head,
    ) -> Result<()> {
        if own.kind() == ClaimKind::Task && own.session.is_some() && !own.is_guarded {
            self.tables.put(own.name().under(writer.key(Table::Losses)), &true);
        }
        let report = Report { reason: Some(why.into()), clean, head, ..Report::on(own) };
        self.stage_payload(writer, "handoff", &report).map(drop)
    }
}

//! What a cell may write. Each act is judged against the board and written in the same step.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::claims::holder_key;
use super::offers::json;
use super::payload::{Heartbeat, Report, SealedFile, Warning, Wish};
use crate::entry::is_kind;
use crate::store::StoreError;
use crate::tables::Table;
use crate::{
    Attendance, Bid, CLOCK_SKEW_MAX, CellKey, CrewEntry, Digest, EntryId, Footing, Hello, Ledger,
    Name, Offered, PAYLOAD_BYTES_MAX, Repo, Revoked, Standing, Timestamp, VesselId, Work,
};

/// Something that a cell wants to say.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
#[non_exhaustive]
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
    },
    /// Give a held key back. With a command under it, that counts once the command has ended.
    Handoff {
        /// The work.
        #[serde(flatten)]
        work: Work,
        /// Why.
        reason: Option<String>,
    },
    /// The same, and have any command under it stopped.
    Stop {
        /// The work.
        #[serde(flatten)]
        work: Work,
        /// Why.
        reason: Option<String>,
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
    },
    /// Record what a crew does.
    Crew {
        /// What that is.
        entry: CrewEntry,
    },
    /// An entry of the user's own kind, which the board ignores.
    Custom {
        /// The kind. It begins with `x-`, which no release will give a meaning.
        name: String,
        /// The payload.
        fields: serde_json::Map<String, serde_json::Value>,
    },
}

impl Act {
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
#[non_exhaustive]
pub enum Denial {
    /// This claim has the key or its paths. If it is open, a takeover needs a witness.
    Taken(Box<Standing>),
    /// The caller had a claim on the key, and lost to this one, which may since have ended.
    Lost(Box<Standing>),
    /// The owner evicted the caller from this claim.
    Evicted(Box<Standing>),
    /// This claim finished the work.
    Done(Box<Standing>),
    /// The caller's session has this claim on the key, which does not reserve those paths.
    OtherPaths(Box<Standing>),
    /// Nobody holds the key.
    Unclaimed(Work),
    /// This work is not offered, or nothing is that the caller could take.
    NoOffer(Option<Work>),
    /// This offer is over, or is for another vessel.
    Unavailable(Box<Offered>),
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
    /// A custom kind is not `x-` and up to 30 of `a-z`, `0-9` and `-`.
    BadKind(String),
    /// This vessel was revoked, so nothing that it writes would count.
    Revoked(Revoked),
}

impl Denial {
    /// Whether waiting may change it.
    pub fn may_pass(&self) -> bool {
        use Denial::{Contested, Lost, NoOffer, Taken, Unwitnessed};
        matches!(self, Taken(_) | Lost(_) | NoOffer(_) | Unwitnessed(_) | Contested)
    }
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
pub(super) struct Pen<'a> {
    pub(super) cell: &'a CellKey,
    pub(super) session: Option<&'a Name>,
    pub(super) now: Timestamp,
}

impl Pen<'_> {
    pub(super) fn owns(&self, claim: &Standing) -> bool {
        claim.is_by(self.cell.id(), self.session)
    }

    /// An entry must sort after the one that it responds to, unless that one's clock was so
    /// wrong that following it would spoil this cell's times for good.
    pub(super) fn after(self, time: Option<Timestamp>) -> Self {
        let time = time.filter(|time| time.since(self.now) <= CLOCK_SKEW_MAX);
        let earliest = time.map(|time| time.after(Duration::from_millis(1)));
        Self { now: self.now.max(earliest.unwrap_or_default()), ..self }
    }
}

pub(super) type Judged = Result<Result<EntryId, Denial>, StoreError>;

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

    pub(super) fn stage_act(&mut self, pen: Pen<'_>, act: Act) -> Judged {
        let session = pen.session.cloned();
        match act {
            Act::Claim(bid) => self.stage_bid(
                pen,
                Bid { offline: true, guarded: false, ..bid },
                Footing::Unconfirmed,
            ),
            Act::Progress { work, text, delivered } => {
                let fill = |report| Report { text: Some(text), delivered, ..report };
                self.stage_report(pen, None, work, fill)
            }
            Act::Release { work, evidence } => {
                self.stage_report(pen, Some(Wish::Release), work, |report| Report {
                    evidence,
                    ..report
                })
            }
            Act::Handoff { work, reason } => {
                self.stage_report(pen, Some(Wish::Handoff), work, |it| Report { reason, ..it })
            }
            Act::Stop { work, reason } => {
                self.stage_report(pen, Some(Wish::Stop), work, |it| Report { reason, ..it })
            }
            Act::Decline { work, reason } => self.stage_decline(pen, work, reason),
            Act::Heartbeat {} => self.stage_payload(pen, "heartbeat", &Heartbeat { session }),
            Act::Warning { subject, evidence } => self.stage_payload(
                pen,
                "warning",
                &Warning { subject, evidence, repo: None, session },
            ),
            Act::LocalWarning { repo, subject, evidence } => {
                let warning = Warning { subject, evidence, repo: Some(repo), session };
                self.stage_payload(pen, "warning", &warning)
            }
            Act::File { artifact, size, recipients } => {
                self.stage_payload(pen, "file", &SealedFile { artifact, size, recipients, session })
            }
            Act::Crew { entry } => {
                let (kind, payload) = entry.kind_and_payload();
                self.stage_payload(pen, &kind, &payload)
            }
            Act::Custom { name, mut fields } if name.starts_with("x-") && is_kind(&name) => {
                fields
                    .extend(session.map(|session| ("session".to_owned(), session.as_str().into())));
                self.stage_payload(pen, &name, &fields)
            }
            Act::Custom { name, .. } => Ok(Err(Denial::BadKind(name))),
        }
    }

    fn stage_report(
        &mut self,
        pen: Pen<'_>,
        end: Option<Wish>,
        mut work: Work,
        fill: impl FnOnce(Report) -> Report,
    ) -> Judged {
        let mut tenure = self.stage_tenure(pen, &work)?;
        if tenure.is_none() {
            let view = self.view(&work.id(), pen.now)?;
            if let Some(holder) = view.active.into_iter().next() {
                return Ok(Err(Denial::Taken(Box::new(holder))));
            }
            // One who claimed a key for the whole fleet need not say so at every step.
            tenure = self.stage_tenure(pen, &work.global())?;
            if tenure.is_none() {
                let done = self.ended(&view.record, pen.now)?.filter(|_| view.record.is_done());
                return Ok(Err(done.map_or(Denial::Unclaimed(work), |it| Denial::Done(it.into()))));
            }
            work.repo = None;
        }
        match tenure.unwrap_or(Err(Denial::Unclaimed(work.clone()))) {
            Ok(own) => match end {
                Some(wish) => self.stage_end(pen, &own, wish, fill(Report::on(&own))),
                None => self.stage_payload(pen, "progress", &fill(Report::on(&own))),
            },
            Err(lost) if matches!(end, Some(Wish::Handoff | Wish::Stop)) => {
                let losses = holder_key(Table::Losses, pen.cell.id(), pen.session);
                self.tables.clear(&losses.and(&work.id())).map(|()| Err(lost))
            }
            Err(lost) => Ok(Err(lost)),
        }
    }

    pub(super) fn stage_payload(
        &mut self,
        pen: Pen<'_>,
        kind: &str,
        payload: &impl Serialize,
    ) -> Judged {
        let bytes = json(payload);
        if bytes.len() > PAYLOAD_BYTES_MAX {
            return Ok(Err(Denial::TooLarge { bytes: bytes.len(), bytes_max: PAYLOAD_BYTES_MAX }));
        }
        self.append(pen.cell, pen.now, kind, bytes).map(Ok)
    }
}

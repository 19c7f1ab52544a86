//! What a session's events write. No witness is asked, so a node settles these claims afterwards.

use std::time::Duration;

use creatura_ledger::store::Result;
use creatura_ledger::{Digest, Identity, Name, Timestamp};
use serde::{Deserialize, Serialize};

use super::{ClaimKind, Connected, LAPSED, RepoFile, SESSION_PREFIX};
use crate::index::tables::Table;
use crate::rules::act::Writer;
use crate::{
    Act, Bid, Board, Certainty, ClaimView, Head, LEASE_WATCHED, Process, Repo, Work, WorkKey,
};

/// Files that one session reserves at once. It is still warned of others' files after that.
pub const RESERVATIONS_MAX: usize = 500;
/// See [`SessionEvent::idle`].
pub const IDLE_DEFAULT: Duration = Duration::from_secs(30 * 60);
/// How long an event is remembered, so that it is not recorded twice. An older one is dropped.
const DAYS_REMEMBERED: u64 = 7;
const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// What a session does. Any text in it goes into the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SessionAct {
    /// It is at work, and no more.
    Work,
    /// It is given a prompt.
    Prompt(Option<String>),
    /// It is about to edit these. If another holds any, it will be stopped, and none is reserved.
    Edit(Vec<RepoFile>),
    /// It edits this though another holds it.
    Trespass(RepoFile),
    /// It ends a turn.
    Turn(Option<String>),
    /// It ends, and gives back all but this key, which the program that started it holds.
    End(Option<WorkKey>),
}

/// One event of a session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionEvent {
    /// Events with one id are recorded once.
    pub id: Digest,
    /// When it happened.
    pub time: Timestamp,
    /// The session's cell.
    pub cell: Name,
    /// The session.
    pub session: Name,
    /// What it does.
    #[serde(rename = "deed")]
    pub act: SessionAct,
    /// The process with which its claims end.
    pub process: Option<Process>,
    /// Where it works.
    pub repo: Option<Repo>,
    /// How its work tree stands.
    #[serde(flatten)]
    pub head: Head,
    /// Its reservations lapse within this time of its last event.
    pub idle: Duration,
}

impl SessionEvent {
    /// In no repository, with no process, and with [`IDLE_DEFAULT`].
    pub fn new(id: Digest, time: Timestamp, cell: Name, session: Name, act: SessionAct) -> Self {
        let idle = IDLE_DEFAULT;
        Self {
            id,
            time,
            cell,
            session,
            act,
            process: None,
            repo: None,
            head: Head::default(),
            idle,
        }
    }
}

/// An event, as it is being written.
#[derive(Clone, Copy)]
struct Recording<'a> {
    writer: Writer<'a>,
    event: &'a SessionEvent,
    vessel: Connected,
}

impl Board {
    /// Records each that is new, in one transaction.
    pub fn record(
        &mut self,
        me: &Identity,
        events: &[SessionEvent],
        vessel: Connected,
        now: Timestamp,
    ) -> Result<()> {
        if self.revoked(me.vessel())?.is_some() {
            return Ok(());
        }
        let first_day = (now.millis() / DAY_MS).saturating_sub(DAYS_REMEMBERED);
        self.transact(now, |board| {
            board.tables.remove_rows(Table::Recorded.key().below(first_day), usize::MAX)?;
            for event in events.iter().filter(|event| event.time.millis() / DAY_MS >= first_day) {
                if event.act == SessionAct::Work || board.stage_first_sight(event)? {
                    let cell = me.cell(&event.cell);
                    let writer = Writer { cell: &cell, session: Some(&event.session), now };
                    board.stage_event(Recording { writer, event, vessel })?;
                }
            }
            Ok(())
        })
    }

    /// A tool may tell of one event twice, a moment apart and either side of midnight.
    fn stage_first_sight(&mut self, event: &SessionEvent) -> Result<bool> {
        let day = event.time.millis() / DAY_MS;
        let key = |day| Table::Recorded.key().number(day).and(&event.id.0);
        if self.tables.has(&key(day))? || self.tables.has(&key(day.saturating_sub(1)))? {
            return Ok(false);
        }
        self.tables.put(key(day), &());
        Ok(true)
    }

    fn stage_event(&mut self, recording: Recording<'_>) -> Result<()> {
        let (Recording { writer, event, vessel }, mut own) = (recording, Vec::new());
        for claim in self.claims_of(writer.cell, writer.session, writer.now)? {
            if matches!(&event.act, SessionAct::End(kept) if kept.as_ref() != Some(&claim.work.key))
            {
                self.stage_parting(recording, &claim, "its session ended")?;
            } else if self.lapses_in(&claim, writer.now)?.is_zero() {
                self.stage_parting(recording, &claim, LAPSED)?;
            } else {
                own.push(claim);
            }
        }
        let busy = writer.key(Table::Busy);
        self.tables.put_lazily(busy.clone(), &(writer.now, event.idle));
        let files = own.iter().filter(|claim| claim.kind() == ClaimKind::File).count();
        match &event.act {
            SessionAct::End(_) => return self.tables.remove(busy).map(drop),
            SessionAct::Work => {}
            SessionAct::Prompt(it) => _ = self.stage_presence(recording, &own, it.as_deref())?,
            SessionAct::Turn(text) => {
                let work = self.stage_presence(recording, &own, None)?;
                let text = text.clone().unwrap_or_else(|| "finished a turn".into());
                _ = self.stage_act(writer, Act::Progress { work, text, delivered: false })?;
            }
            SessionAct::Edit(edited) => {
                self.stage_presence(recording, &own, None)?;
                if !self.file_holders(writer, edited, vessel)?.is_empty() {
                    return Ok(());
                }
                let is_new = |work: &Work| own.iter().all(|claim| claim.work != *work);
                let bids = edited.iter().filter_map(|it| {
                    Some(Bid { paths: Some(it.paths()?), ..Bid::new(it.work().filter(is_new)?) })
                });
                for bid in bids.take(RESERVATIONS_MAX.saturating_sub(files)) {
                    self.stage_own(recording, Bid { again: true, force: true, ..bid })?;
                }
            }
            SessionAct::Trespass(RepoFile { repo, path }) => {
                let evidence = "this warning's writer edited it, though it was reserved".into();
                let (repo, subject) = (repo.clone(), path.clone());
                _ = self.stage_act(writer, Act::LocalWarning { repo, subject, evidence })?;
            }
        }
        let Some(shortest) = own.iter().min_by_key(|claim| claim.lease) else { return Ok(()) };
        let Some(shortest) = self.claim(shortest.name(), writer.now)? else { return Ok(()) };
        self.stage_heartbeat_if_due(writer, &shortest)
    }

    /// Makes sure that the session is on the board where it now works, and gives its key there.
    fn stage_presence(
        &mut self,
        recording: Recording<'_>,
        own: &[ClaimView],
        prompt: Option<&str>,
    ) -> Result<Work> {
        let Recording { writer, event, .. } = recording;
        let session = event.session.as_str().as_bytes();
        let id = Digest::of("creatura session", &[&writer.cell.id().0, session]);
        let key = format!("{SESSION_PREFIX}{}", id.short()).parse().expect("this is a key");
        let work = Work { key, repo: event.repo.clone() };
        // A branch's name holds no colon.
        let place =
            event.head.branch.as_ref().map_or("at work".into(), |it| format!("on branch {it}"));
        let is_here = |claim: &ClaimView| {
            claim.work == work
                && claim.goal.as_ref().is_some_and(|goal| goal.split(':').next() == Some(&place))
        };
        for old in own.iter().filter(|it| it.kind() == ClaimKind::Session && !is_here(it)) {
            self.stage_parting(
                recording,
                old,
                "its session moved to another branch or repository",
            )?;
        }
        let goal = Some(prompt.map_or(place.clone(), |prompt| format!("{place}: {prompt}")));
        self.stage_own(recording, Bid { goal, again: true, ..Bid::new(work.clone()) })?;
        Ok(work)
    }

    /// Claims it unless it is another's, which the session learns from its report.
    fn stage_own(&mut self, recording: Recording<'_>, bid: Bid) -> Result<()> {
        let Recording { writer, event, vessel } = recording;
        let lease =
            if vessel.has_node && event.process.is_some() { LEASE_WATCHED } else { event.idle };
        let bid = Bid { lease_ms: Some(lease.as_millis() as u64), offline: true, ..bid };
        if let Ok(claim) = self.stage_bid(writer, bid, Certainty::Unconfirmed)? {
            self.stage_watch(claim, event.process);
        }
        Ok(())
    }

    fn stage_parting(
        &mut self,
        recording: Recording<'_>,
        own: &ClaimView,
        why: &str,
    ) -> Result<()> {
        let (Recording { writer, event, .. }, is_task) = (recording, own.kind() == ClaimKind::Task);
        let head = if is_task { event.head.clone() } else { Head::default() };
        match own.certainty {
            _ if own.is_guarded => Ok(()),
            Certainty::Asking => self.stage_yield(writer, own, None),
            _ => self.abandon(writer, own, why, is_task, head),
        }
    }
}

//! What a session's events write. No witness is asked, so a node settles these claims afterwards.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{LAPSED, RepoFile, SESSION_PREFIX, Stake};
use crate::store::StoreError;
use crate::tables::Table;
use crate::work::act::Pen;
use crate::work::board::Reserved;
use crate::work::claims::holder_key;
use crate::{
    Act, Bid, ClaimRef, Digest, Footing, Identity, LEASE_WATCHED, Ledger, Name, Process, Repo,
    Report, Standing, Timestamp, Work, WorkKey,
};

/// Files that one session reserves at once. It is still warned of others' files after that.
pub const RESERVATIONS_MAX: usize = 500;
/// See [`Happening::idle`].
pub const IDLE_DEFAULT: Duration = Duration::from_secs(30 * 60);
/// How long an event is remembered, so that it is not recorded twice. An older one is dropped.
const DAYS_REMEMBERED: u64 = 7;
const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// What a session does. Any text in it goes into the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Deed {
    /// It is at work, and no more.
    Work,
    /// It is given a prompt.
    Prompt(Option<String>),
    /// It is about to edit these. If another holds any, it will be stopped, and none is reserved.
    Edit(Vec<RepoFile>),
    /// It edits this though it has been warned.
    Trespass(RepoFile),
    /// It ends a turn.
    Turn(Option<String>),
    /// It ends, and gives back all but this key, which the program that started it holds.
    End(Option<WorkKey>),
}

/// One event of a session.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Happening {
    /// Events with one id are recorded once.
    pub id: Digest,
    /// When it happened.
    pub time: Timestamp,
    /// The session's cell.
    pub cell: Name,
    /// The session.
    pub session: Name,
    /// What it does.
    pub deed: Deed,
    /// The process with which its claims end.
    pub process: Option<Process>,
    /// Where it works.
    pub repo: Option<Repo>,
    /// The branch there.
    pub branch: Option<String>,
    /// Its reservations lapse within this time of its last event.
    pub idle: Duration,
}

impl Happening {
    /// In no repository, with no process, and with [`IDLE_DEFAULT`].
    pub fn new(id: Digest, time: Timestamp, cell: Name, session: Name, deed: Deed) -> Self {
        let idle = IDLE_DEFAULT;
        Self { id, time, cell, session, deed, process: None, repo: None, branch: None, idle }
    }
}

/// A happening, as it is being written.
#[derive(Clone, Copy)]
struct Scene<'a> {
    pen: Pen<'a>,
    it: &'a Happening,
    is_watched: bool,
}

impl Ledger {
    /// Records each that is new, in one transaction. `has_node` is whether a node will heartbeat.
    pub fn record(
        &mut self,
        me: &Identity,
        happenings: &[Happening],
        has_node: bool,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        if self.revoked(me.vessel())?.is_some() {
            return Ok(());
        }
        let first_day = (now.millis() / DAY_MS).saturating_sub(DAYS_REMEMBERED);
        self.transact(now, |ledger| {
            let old = ledger.tables.rows(Table::Recorded.key().below(first_day));
            for (key, _) in old.collect::<Result<Vec<_>, _>>()? {
                ledger.tables.remove(Table::Recorded.at(&key[1..]))?;
            }
            for it in happenings.iter().filter(|it| it.time.millis() / DAY_MS >= first_day) {
                if it.deed == Deed::Work || ledger.stage_first_sight(it)? {
                    let cell = me.cell(&it.cell);
                    let pen = Pen { cell: &cell, session: Some(&it.session), now };
                    let is_watched = has_node && it.process.is_some();
                    ledger.stage_happening(Scene { pen, it, is_watched })?;
                }
            }
            Ok(())
        })
    }

    /// A tool may tell of one event twice, a moment apart and either side of midnight.
    fn stage_first_sight(&mut self, it: &Happening) -> Result<bool, StoreError> {
        let (day, key) =
            (it.time.millis() / DAY_MS, |day| Table::Recorded.key().number(day).and(&it.id.0));
        if self.tables.has(&key(day))? || self.tables.has(&key(day.saturating_sub(1)))? {
            return Ok(false);
        }
        self.tables.put(key(day), &());
        Ok(true)
    }

    fn stage_happening(&mut self, scene: Scene<'_>) -> Result<(), StoreError> {
        let (Scene { pen, it, .. }, mut own) = (scene, Vec::new());
        for claim in self.claims_of(pen)? {
            if matches!(&it.deed, Deed::End(kept) if kept.as_ref() != Some(&claim.work.key)) {
                self.stage_parting(pen, &claim, "its session ended")?;
            } else if self.has_lapsed(&claim, pen.now)? {
                self.stage_parting(pen, &claim, LAPSED)?;
            } else {
                own.push(claim);
            }
        }
        let busy = holder_key(Table::Busy, pen.cell.id(), pen.session);
        self.tables.put(busy.clone(), &(pen.now, it.idle));
        let files = own.iter().filter(|it| it.stake() == Stake::File).count();
        match &it.deed {
            Deed::End(_) => return self.tables.remove(busy).map(drop),
            Deed::Work => {}
            Deed::Prompt(text) => _ = self.stage_presence(scene, &own, text.as_deref())?,
            Deed::Turn(text) => {
                let work = self.stage_presence(scene, &own, None)?;
                let text = text.clone().unwrap_or_else(|| "finished a turn".into());
                _ = self.stage_act(pen, Act::Progress { work, text, delivered: false })?;
            }
            Deed::Edit(edited) => {
                self.stage_presence(scene, &own, None)?;
                if !self.rivals(pen, edited, &mut Reserved::new())?.is_empty() {
                    return Ok(());
                }
                let is_new = |work: &Work| own.iter().all(|it| it.work != *work);
                let bids = edited.iter().filter_map(|it| {
                    Some(Bid { paths: Some(it.paths()?), ..Bid::new(it.work().filter(is_new)?) })
                });
                for bid in bids.take(RESERVATIONS_MAX.saturating_sub(files)) {
                    self.stage_own(scene, Bid { again: true, force: true, ..bid })?;
                }
            }
            Deed::Trespass(RepoFile { repo, path }) => {
                let evidence = "this warning's writer edited it, though it was reserved".into();
                let (repo, subject) = (repo.clone(), path.clone());
                _ = self.stage_act(pen, Act::LocalWarning { repo, subject, evidence })?;
            }
        }
        let shortest =
            own.iter().min_by_key(|it| it.lease).map(|it| self.claim(it.name(), pen.now));
        match shortest.transpose()?.flatten() {
            Some(claim) => self.stage_heartbeat_if_due(pen, &claim),
            None => Ok(()),
        }
    }

    /// Makes sure that the session is on the board where it now works, and gives its key there.
    fn stage_presence(
        &mut self,
        scene: Scene<'_>,
        own: &[Standing],
        prompt: Option<&str>,
    ) -> Result<Work, StoreError> {
        let Scene { pen, it, .. } = scene;
        let id =
            Digest::of("creatura session", &[&pen.cell.id().0, it.session.as_str().as_bytes()]);
        let key = format!("{SESSION_PREFIX}{}", id.short()).parse().expect("this is a key");
        let work = Work { key, repo: it.repo.clone() };
        // A branch's name holds no colon.
        let place = it.branch.as_ref().map_or("at work".into(), |it| format!("on branch {it}"));
        let is_here = |it: &Standing| {
            it.work == work
                && it.goal.as_ref().is_some_and(|it| it.split(':').next() == Some(&place))
        };
        for old in own.iter().filter(|it| it.stake() == Stake::Session && !is_here(it)) {
            self.stage_parting(pen, old, "its session moved to another branch or repository")?;
        }
        let goal = Some(prompt.map_or(place.clone(), |prompt| format!("{place}: {prompt}")));
        self.stage_own(scene, Bid { goal, again: true, ..Bid::new(work.clone()) })?;
        Ok(work)
    }

    /// Claims it unless it is another's, which the session learns from its outlook.
    fn stage_own(&mut self, scene: Scene<'_>, bid: Bid) -> Result<(), StoreError> {
        let Scene { pen, it, is_watched } = scene;
        let lease = if is_watched { LEASE_WATCHED } else { it.idle };
        let (work, lease_ms) = (bid.work.clone(), Some(lease.as_millis() as u64));
        let claimed = self.stage_act(pen, Act::Claim(Bid { lease_ms, ..bid }))?;
        if let (Ok(id), Some(process)) = (claimed, it.process) {
            let watch = ClaimRef::new(&work, pen.cell.id(), id).under(Table::Watches.key());
            self.tables.put(watch, &process);
        }
        Ok(())
    }

    fn stage_parting(&mut self, pen: Pen<'_>, own: &Standing, why: &str) -> Result<(), StoreError> {
        if own.is_guarded {
            return Ok(());
        } else if own.footing == Footing::Asking {
            return self.stage_yield(pen, own, None);
        }
        let report = Report { reason: Some(why.into()), ..Report::on(own) };
        self.stage_payload(pen, "handoff", &report).map(drop)
    }
}

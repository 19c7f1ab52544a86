//! The board: who holds what. A function of the entries, the time and when each holder was heard.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use creatura_ledger::store::Result;
use creatura_ledger::{Author, CellId, Digest, Name, Order, Place, Timestamp, VesselId};
use serde::{Deserialize, Serialize};

use crate::index::places::neighbours;
use crate::index::records::{
    Heard, KeyRecord, Records, claim_stamp, holder_key, overlaps_key, sign_stamp,
};
use crate::index::tables::{self, Table};
use crate::rules::lease::stall_limit;
use crate::work::key::WorkId;
use crate::{
    ASKING_TIME_MAX, Assurance, Board, Certainty, ClaimRef, Head, Intent, LINGER_TIME_MAX, Paths,
    Payload, Recall, Report, Rival, Work,
};

/// How a claim stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClaimState {
    /// Active, and neither silent nor stalled.
    Held,
    /// Active, but silent for its whole lease, stalled or evicted, so it can be taken over.
    Open,
    /// Released.
    Done,
    /// Given back, taken over, yielded, or ended by the revocation of its vessel.
    HandedOff,
}

/// A claim and what has become of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClaimView {
    /// The work, as this claim spelled it.
    pub work: Work,
    /// The claim's entry.
    pub claim: Order,
    /// How it stands.
    pub state: ClaimState,
    /// How sure it is.
    pub certainty: Certainty,
    /// The cell that wrote it.
    pub holder: Author,
    /// The holder's session.
    pub session: Option<Name>,
    /// What the holder meant to do.
    pub goal: Option<String>,
    /// The paths that it reserves.
    pub paths: Option<Paths>,
    /// The offer that it took.
    pub offer: Option<Digest>,
    /// One above every unyielded claim on the key that its writer knew.
    pub generation: u64,
    /// How long the holder may be silent.
    pub lease: Duration,
    /// How long it may deliver nothing.
    pub stall: Option<Duration>,
    /// The time on the holder's last entry.
    pub last_entry: Timestamp,
    /// From when the holder's silence counts on this vessel.
    pub heard: Timestamp,
    /// The same for its last delivery, or else for the claim itself.
    pub delivered: Timestamp,
    /// From when it can be taken over on this vessel, if nothing more is heard.
    pub opens: Timestamp,
    /// Whether a command runs under it, whose guard alone ends it.
    pub is_guarded: bool,
    /// Whether its holder goes on with no majority.
    pub is_offline: bool,
    /// Why its holder must stop.
    pub recall: Option<Recall>,
    /// What the command under it has last asked for, while that runs.
    pub intent: Option<Box<Intent>>,
    /// The holder's last step.
    pub step: Option<String>,
    /// Whether another took it over once it was open.
    pub is_taken_over: bool,
    /// When it ended.
    pub ended: Option<Timestamp>,
    /// The release's evidence, or why it ended undone.
    pub closing: Option<String>,
    /// Where its holder's work tree stood then.
    pub head: Head,
    /// How many times its writer knew the key to have been done.
    pub cycle: u64,
    pub(crate) edits: Vec<Place>,
    pub(crate) witness: Option<VesselId>,
}

impl ClaimView {
    /// Whether it stays in the way once another's release has made it void: its command may be
    /// running, or witnesses that have not heard of the release may tell its holder yes.
    pub(crate) fn outlasts_release(&self) -> bool {
        self.is_guarded || self.certainty != Certainty::Unconfirmed
    }

    /// What names the claim.
    pub fn name(&self) -> ClaimRef {
        ClaimRef::new(&self.work, self.holder.cell, self.claim.place.id)
    }

    /// How sure it is that its work is finished, if it says that it is.
    pub fn assurance(&self) -> Option<Assurance> {
        let found = self.head.proof.as_ref().and_then(|proof| proof.assurance);
        found.or((self.state == ClaimState::Done).then_some(Assurance::Claimed))
    }

    /// The node without which it is not to be confirmed.
    pub fn witness(&self) -> Option<VesselId> {
        self.witness
    }

    /// Whether its holder was told yes. One that is still asking may yet yield.
    pub(crate) fn is_granted(&self) -> bool {
        self.certainty > Certainty::Asking
    }

    pub(crate) fn is_held(&self) -> bool {
        self.state == ClaimState::Held && self.is_granted()
    }

    /// Whether its command may have started, so that only that command's guard may end it.
    pub(crate) fn may_be_running(&self) -> bool {
        self.is_guarded && self.is_granted()
    }

    pub(crate) fn is_by(&self, cell: CellId, session: Option<&Name>) -> bool {
        self.holder.cell == cell && self.session.as_ref() == session
    }

    /// Of two claims that are both live, the lower holds.
    pub(crate) fn rank(&self) -> (Reverse<Certainty>, Order) {
        (Reverse(self.certainty), self.claim)
    }

    /// The same of any two that have not ended.
    pub(crate) fn place(&self) -> (bool, (Reverse<Certainty>, Order)) {
        (self.state == ClaimState::Open, self.rank())
    }
}

/// One key on the board.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoardRow {
    /// The claim that holds the key, or else the one that last ended.
    pub standing: ClaimView,
    /// Active claims on the key, or on its paths, that lose to it, best first. Once the work is
    /// done: the claims that were held beside it.
    pub rivals: Vec<ClaimView>,
    /// The last claim on the key that had been granted, and has ended by losing to this one.
    pub displaced: Option<ClaimView>,
}

impl BoardRow {
    /// The claims under which finished work was done as well, or a command was at it.
    pub fn twice(&self) -> impl Iterator<Item = &ClaimView> {
        let is_done = self.standing.state == ClaimState::Done;
        let did_it = |claim: &ClaimView| claim.state == ClaimState::Done || claim.is_guarded;
        self.rivals.iter().filter(move |claim| is_done && did_it(claim))
    }
}

/// Part of the board, in no useful order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BoardPage {
    /// The keys in this part.
    pub rows: Vec<BoardRow>,
    /// Where the next part begins, if there is one.
    pub next: Option<[u8; 16]>,
}

/// Everything that decides what may be done with a key.
pub(crate) struct KeyView {
    /// It has one for each name of its repository.
    works: BTreeSet<WorkId>,
    now: Timestamp,
    pub(crate) record: KeyRecord,
    /// Claims that have not ended, best first, without those whose work is done.
    pub(crate) active: Vec<ClaimView>,
    /// Those others. One may be confirming even now, so its generation is not free.
    pub(crate) void: Vec<ClaimView>,
}

/// Keys to a page of the board. Each may bring three texts of a payload's size.
const PAGE_KEYS_MAX: usize = 256;

impl Board {
    /// A page of the keys that are held or open; with `all`, also those done or handed off.
    pub fn page(&self, all: bool, after: Option<[u8; 16]>, now: Timestamp) -> Result<BoardPage> {
        let table = if all { Table::Keys } else { Table::Active };
        let mut page = BoardPage { rows: Vec::new(), next: after };
        for _ in 0..PAGE_KEYS_MAX {
            page.next = self.next_work(table, page.next)?;
            let Some(work) = page.next else { break };
            let view = self.view_of([work].into(), now)?;
            if all || !view.active.is_empty() {
                page.rows.extend(self.row(view)?);
            }
        }
        Ok(page)
    }

    /// The keys whose claims ended last, latest first, without sessions' files.
    pub fn lately_ended(&self, count: usize, now: Timestamp) -> Result<Vec<BoardRow>> {
        let mut rows = Vec::new();
        for row in self.tables.rows_back(Table::Ends.key().all()).take(count) {
            let work = *row?.0.last_chunk().ok_or_else(tables::dangling)?;
            rows.extend(self.row(self.view_of([work].into(), now)?)?);
        }
        rows.retain(|row| row.standing.ended.is_some());
        Ok(rows)
    }

    /// How one key stands; `None` if nobody has held it.
    pub fn row_of(&self, work: &Work, now: Timestamp) -> Result<Option<BoardRow>> {
        self.row(self.view(work, now)?)
    }

    /// Every claim on `work` that has not ended, best first, even if another has done the work.
    pub fn unended(&self, work: &Work, now: Timestamp) -> Result<Vec<ClaimView>> {
        let view = self.view(work, now)?;
        let mut all = [view.active, view.void].concat();
        all.sort_by_key(ClaimView::place);
        Ok(all)
    }

    /// The highest generation that was confirmed or has ended, and how often the work was done.
    pub fn history(&self, work: &Work) -> Result<(u64, u64)> {
        self.key_record(&work.id()).map(|record| (record.generation, record.cycle()))
    }

    /// The first work key in `table` after `after`.
    pub(crate) fn next_work(&self, table: Table, after: Option<WorkId>) -> Result<Option<WorkId>> {
        let cursor = after.map(|work| table.at(&work).and(&[0xff; 64]));
        let row = self.tables.rows(table.key().after(cursor)).next().transpose()?;
        Ok(row.and_then(|(key, _)| key[1..].first_chunk().copied()))
    }

    pub(crate) fn view(&self, work: &Work, now: Timestamp) -> Result<KeyView> {
        self.view_of(self.ids(work)?, now)
    }

    pub(crate) fn view_of(&self, works: BTreeSet<WorkId>, now: Timestamp) -> Result<KeyView> {
        let (mut record, mut active) = (KeyRecord::default(), Vec::new());
        for work in &works {
            record = record.and(self.key_record(work)?);
            for claim in self.claims_under(&Table::Active.at(work))? {
                active.extend(self.claim(claim, now)?);
            }
        }
        let void = active.extract_if(.., |claim| claim.cycle < record.cycle()).collect();
        active.sort_by_key(ClaimView::place);
        Ok(KeyView { works, now, record, active, void })
    }

    /// Active claims on other keys that reserve any of `paths`.
    pub(crate) fn overlapping(
        &self,
        work: &Work,
        paths: Option<&Paths>,
        now: Timestamp,
    ) -> Result<Vec<ClaimView>> {
        let Some(paths) = paths else { return Ok(Vec::new()) };
        let (own, mut found) = (self.ids(work)?, Vec::new());
        let meets = |claim: &ClaimView| claim.paths.iter().any(|it| it.overlap(paths).is_some());
        for name in neighbours(self, paths)?.into_iter().filter(|it| !own.contains(&it.work)) {
            if let Some(claim) = self.claim(name, now)?.filter(meets) {
                let is_void = claim.cycle < self.key_record(&name.work)?.cycle();
                found.extend((!is_void || claim.outlasts_release()).then_some(claim));
            }
        }
        Ok(found)
    }

    /// The claim on the key that ended last or, of several that did the work, the surest.
    pub(crate) fn ended(&self, record: &KeyRecord, now: Timestamp) -> Result<Option<ClaimView>> {
        let Some((.., last)) = record.ended else { return Ok(None) };
        let done =
            self.overlaps(record, now)?.into_iter().filter(|claim| claim.state == ClaimState::Done);
        let surest = done.max_by_key(|claim| (claim.certainty, claim.generation, claim.claim));
        surest.map_or_else(|| self.claim(last, now), |claim| Ok(Some(claim)))
    }

    /// The claims that were held side by side, if the work is done.
    fn overlaps(&self, record: &KeyRecord, now: Timestamp) -> Result<Vec<ClaimView>> {
        let Some((cycle, (true, _), last)) = record.ended else { return Ok(Vec::new()) };
        let claims = self.claims_under(&overlaps_key(&last.work, cycle))?;
        claims.into_iter().filter_map(|claim| self.claim(claim, now).transpose()).collect()
    }

    /// The highest generation that a claim on the key must be above, if it is not `own` itself.
    pub(crate) fn floor(&self, view: &KeyView, own: Option<&ClaimView>) -> Result<u64> {
        let others = view.active.iter().chain(&view.void);
        let others = others.filter(|claim| own.is_none_or(|own| own.claim != claim.claim));
        let mut floor = others.map(|claim| claim.generation).fold(view.record.generation, u64::max);
        for work in &view.works {
            floor = floor.max(self.tables.get(&Table::Floors.at(work))?.unwrap_or_default());
        }
        Ok(floor)
    }

    fn row(&self, view: KeyView) -> Result<Option<BoardRow>> {
        let KeyView { record, active: mut rivals, void, now, .. } = view;
        if rivals.is_empty() {
            let Some(standing) = self.ended(&record, now)? else { return Ok(None) };
            rivals = self.overlaps(&record, now)?;
            rivals.extend(void.into_iter().filter(|claim| claim.cycle == standing.cycle));
            rivals.retain(|it| it.claim != standing.claim && it.is_granted());
            return Ok(Some(BoardRow { standing, rivals, displaced: None }));
        }
        let standing = rivals.remove(0);
        let is_own = |claim: &ClaimView| {
            claim.session.is_some() && standing.is_by(claim.holder.cell, claim.session.as_ref())
        };
        let others = self.overlapping(&standing.work, standing.paths.as_ref(), now)?;
        rivals.extend(others.into_iter().filter(|it| it.place() > standing.place() && !is_own(it)));
        let lost = record.lost.filter(|(_, winner, _)| *winner == standing.name());
        let displaced = lost.map_or(Ok(None), |(.., loser)| self.claim(loser, now))?;
        Ok(Some(BoardRow { standing, rivals, displaced }))
    }

    /// How one claim stands; `None` if its entry is not here.
    pub fn claim(&self, name: ClaimRef, now: Timestamp) -> Result<Option<ClaimView>> {
        let record = self.claim_record(name)?;
        let Some(made) = record.terms.as_ref().map(|terms| terms.made) else { return Ok(None) };
        let order = made.last;
        let Payload::Claim(claim) = self.payload(order.place)? else {
            return Err(tables::dangling());
        };
        let words = |order: Option<Order>| -> Result<(Option<String>, Head)> {
            use Payload::{Handoff, Progress, Release};
            let why = match order.map(|order| self.payload(order.place)).transpose()? {
                Some(Progress(it) | Release(it) | Handoff(it)) => {
                    return Ok((it.words().map(str::to_owned), it.head));
                }
                Some(Payload::Confirm(_)) => Some("it was taken over"),
                Some(Payload::Yield(_)) => Some("it yielded"),
                Some(Payload::Claim(_)) => Some("its machine was revoked"),
                _ => None,
            };
            Ok((why.map(str::to_owned), Head::default()))
        };
        let (holder, session) = (self.author(name.cell)?, claim.session.as_ref());
        // A revocation under way may have taken its last entry, and not yet found the one before.
        let sign = self.tables.get(&holder_key(Table::Heard, name.cell, session))?;
        let sign = sign.unwrap_or(Heard { since: now, ..made });
        let heard = self.wait_start(&sign_stamp(name.cell, session), sign, now)?;
        let delivered =
            self.wait_start(&claim_stamp(name), record.delivered.unwrap_or(made), now)?;
        let (lease, stall) =
            (Duration::from_millis(claim.lease_ms), claim.stall_ms.map(Duration::from_millis));
        let lingers =
            record.is_only_revoked() && self.tables.has(&name.under(Table::Active.key()))?;
        let end = record.end().or(record.yielded.map(|order| (false, order))).filter(|_| !lingers);
        let (certainty, recall) = (record.certainty.unwrap_or(claim.certainty), self.recall(name)?);
        let revoked = if lingers { self.revoked_at(holder.vessel, now)? } else { None };
        let limits = [
            stall.map(|stall| delivered.after(stall_limit(stall, claim.guarded))),
            revoked.map(|revoked| revoked.after(LINGER_TIME_MAX)),
            (recall.is_some() && !claim.guarded).then(Timestamp::default),
        ];
        let opens = match certainty {
            Certainty::Asking => delivered.after(ASKING_TIME_MAX),
            _ => limits.into_iter().flatten().fold(heard.after(lease), Timestamp::min),
        };
        let (closing, head) = words(end.map(|(_, order)| order))?;
        let intent = (claim.guarded && end.is_none()).then(|| self.intent(name, false));
        let goal = match claim.goal {
            None if claim.offer.is_some() => self.title_in(&claim.edits)?,
            goal => goal,
        };
        Ok(Some(ClaimView {
            work: claim.work,
            claim: order,
            state: match end {
                Some((true, _)) => ClaimState::Done,
                Some(_) => ClaimState::HandedOff,
                None if now >= opens => ClaimState::Open,
                None => ClaimState::Held,
            },
            certainty,
            holder,
            opens,
            is_guarded: claim.guarded,
            is_offline: claim.offline || claim.certainty == Certainty::Unconfirmed,
            recall,
            intent: intent.transpose()?.flatten().map(Box::new),
            session: claim.session,
            goal,
            paths: claim.paths,
            offer: claim.offer,
            generation: claim.generation,
            lease,
            stall,
            last_entry: sign.last.time,
            heard,
            delivered,
            step: words(record.last_step)?.0,
            is_taken_over: record.taken.is_some(),
            ended: end.map(|(_, order)| order.time),
            closing,
            head,
            edits: claim.edits,
            cycle: claim.cycle,
            witness: claim.witness,
        }))
    }
}

impl From<&ClaimView> for Rival {
    fn from(view: &ClaimView) -> Self {
        Self { work: view.work.clone(), cell: view.holder.cell, claim: view.claim.place.id }
    }
}

impl Report {
    /// One that says no more than which claim it is about.
    pub fn on(claim: &ClaimView) -> Self {
        Self {
            work: claim.work.clone(),
            claim: claim.claim.place.id,
            session: claim.session.clone(),
            text: None,
            delivered: false,
            evidence: None,
            reason: None,
            clean: false,
            review: None,
            head: Head::default(),
        }
    }
}

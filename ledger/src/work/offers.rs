//! Work that the owner offers. An offer is an article, so no cell can make one.
//!
//! Of several offers of one key the latest counts. Taking one is an ordinary claim that names it.

use serde::{Deserialize, Serialize};

use super::act::{Judged, Pen};
use super::key::WorkId;
use crate::store::StoreError;
use crate::tables::{self, Key, Table};
use crate::trust::charter::Content;
use crate::{
    Article, ArticleId, Author, Blob, CellId, CellKey, Decline, Denial, Footing, Ledger, OwnerKey,
    Repo, Standing, State, Timestamp, VesselId, Work,
};

/// The longest an offer may be, as JSON.
pub const OFFER_BYTES_MAX: usize = 32 << 10;
const PAGE_OFFERS_MAX: usize = 256;

/// The owner's word that there is work to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Offer {
    /// The work.
    #[serde(flatten)]
    pub work: Work,
    /// What is to be done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    /// The only vessel that may take it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<VesselId>,
    /// When it can no longer be taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    /// After this many failed attempts it is set aside.
    pub max_attempts: u32,
    /// When it was made. Older offers are taken first.
    pub time: Timestamp,
    /// How often the owner knew the key to have been done. The next release ends the offer.
    cycle: u64,
}

impl Offer {
    /// To anyone, for good, with three attempts.
    pub fn new(work: Work) -> Self {
        let time = Timestamp::default();
        Self { work, goal: None, to: None, expires: None, max_attempts: 3, time, cycle: 0 }
    }
}

/// The owner's word that an offer no longer stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Withdrawal {
    #[serde(flatten)]
    work: Work,
    offer: ArticleId,
}

/// What has become of an offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum OfferState {
    /// It can be taken, or taken over.
    Waiting,
    /// A live claim has its key.
    Taken,
    /// Its key was released.
    Done,
    /// It has used up its attempts.
    SetAside,
    /// Its time ran out.
    Expired,
    /// The owner took it back.
    Withdrawn,
}

/// An offer and how it stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Offered {
    /// Its article.
    pub id: ArticleId,
    /// What it says.
    pub offer: Offer,
    /// How it stands.
    pub state: OfferState,
    /// Claims of it that were handed off, were taken over, or are open.
    pub failures: u32,
    /// The claim that has its key, or else the one of it that ended last.
    pub claim: Option<Standing>,
    /// The cells that want none of it.
    pub declined: Vec<Author>,
}

/// Part of the offers, in no useful order.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OfferPage {
    /// The offers in this part.
    pub offers: Vec<Offered>,
    /// Where the next part begins, if there is one.
    pub next: Option<Blob>,
}

/// The latest offer of a key.
#[derive(Serialize, Deserialize)]
struct OfferRecord {
    made: (Timestamp, ArticleId),
    json: Blob,
}

impl OfferRecord {
    fn offer(&self) -> Result<Offer, StoreError> {
        serde_json::from_slice(&self.json).map_err(|_| tables::dangling())
    }

    fn queue_key(&self, work: &WorkId) -> Key {
        Table::Queue.key().number(self.made.0.millis()).and(work)
    }
}

impl Ledger {
    /// Offers work, in place of any earlier offer of it. Work that is done needs `again`, as
    /// does another run of work that is held. If the same
    /// offer already stands, nothing is written.
    pub fn offer(
        &mut self,
        owner: &OwnerKey,
        mut offer: Offer,
        again: bool,
        now: Timestamp,
    ) -> Result<Result<Offered, Denial>, StoreError> {
        let work = offer.work.id();
        let record = self.key_record(&work)?;
        if record.is_done() && !again {
            let done = self.ended(&record, now)?.ok_or_else(tables::dangling)?;
            return Ok(Err(Denial::Done(Box::new(done))));
        }
        // Work that is under way is to be done once more after that.
        let is_at_work = |it: &&Standing| it.state == State::Held && it.footing > Footing::Asking;
        let at_work = self.view(&work, now)?.active.iter().find(is_at_work).map(|it| it.cycle + 1);
        offer.cycle = at_work.filter(|_| again).unwrap_or(record.cycle());
        let last = self.offered_id(&work, now)?;
        offer.cycle = last.iter().map(|it| it.offer.cycle).fold(offer.cycle, u64::max);
        offer.time = last.as_ref().map_or(now, |last| last.offer.time);
        let stands = |it: &Offered| matches!(it.state, OfferState::Waiting | OfferState::Taken);
        if let Some(same) = last.clone().filter(|it| stands(it) && it.offer == offer) {
            return Ok(Ok(same));
        }
        let after = last.map(|last| Timestamp::from_millis(last.offer.time.millis() + 1));
        offer.time = now.max(after.unwrap_or(now));
        let bytes = json(&offer).len();
        if bytes > OFFER_BYTES_MAX {
            return Ok(Err(Denial::TooLarge { bytes, bytes_max: OFFER_BYTES_MAX }));
        }
        self.transact(now, |ledger| {
            ledger.insert_article(&Article::new(owner, Content::Offer(offer)))
        })?;
        Ok(Ok(self.offered_id(&work, now)?.ok_or_else(tables::dangling)?))
    }

    /// Takes back the offer of `work`. A claim that has already taken it goes on.
    pub fn withdraw(
        &mut self,
        owner: &OwnerKey,
        work: &Work,
        now: Timestamp,
    ) -> Result<Result<Offered, Denial>, StoreError> {
        let Some(offered) = self.offered(work, now)? else {
            return Ok(Err(Denial::NoOffer(Some(work.clone()))));
        };
        if offered.state == OfferState::Done {
            return Ok(Err(Denial::Unavailable(Box::new(offered))));
        }
        let it = Withdrawal { work: offered.offer.work.clone(), offer: offered.id };
        self.transact(now, |ledger| {
            ledger.insert_article(&Article::new(owner, Content::Withdrawal(it)))
        })?;
        Ok(Ok(Offered { state: OfferState::Withdrawn, ..offered }))
    }

    /// The offer of `work` or, if there is none, of the same key outside any repository.
    pub fn offered(&self, work: &Work, now: Timestamp) -> Result<Option<Offered>, StoreError> {
        match self.offered_id(&work.id(), now)? {
            None if work.repo.is_some() => self.offered_id(&work.global().id(), now),
            found => Ok(found),
        }
    }

    /// A page of the offers that are neither done nor withdrawn; with `all`, of every offer.
    pub fn offers(
        &self,
        all: bool,
        after: Option<Blob>,
        now: Timestamp,
    ) -> Result<OfferPage, StoreError> {
        let table = if all { Table::Offers } else { Table::Queue };
        let rows = self.tables.rows(table.key().after(after.map(|it| table.at(&it))));
        let mut page = OfferPage { offers: Vec::new(), next: None };
        for (count, row) in (1..=PAGE_OFFERS_MAX).zip(rows) {
            let (key, _) = row?;
            page.offers
                .extend(self.offered_id(key.last_chunk().ok_or_else(tables::dangling)?, now)?);
            page.next = (count == PAGE_OFFERS_MAX).then(|| key[1..].to_vec().into());
        }
        Ok(page)
    }

    /// The oldest `count` offers that `cell` could take now, in `repo` or in no repository.
    pub fn takeable(
        &self,
        cell: &CellKey,
        repo: Option<&Repo>,
        count: usize,
        now: Timestamp,
    ) -> Result<Vec<Offered>, StoreError> {
        let mut found = Vec::new();
        for row in self.tables.rows(Table::Queue.key().all()) {
            let (key, closes) = row?;
            if tables::value::<Option<Timestamp>>(&closes)?.is_some_and(|at| at <= now) {
                continue;
            }
            let offered = self.offered_id(key.last_chunk().ok_or_else(tables::dangling)?, now)?;
            found.extend(offered.filter(|it| {
                it.state == OfferState::Waiting
                    && it.offer.to.is_none_or(|to| to == cell.vessel)
                    && it.offer.work.repo.as_ref().is_none_or(|it| Some(it) == repo)
                    && it.declined.iter().all(|by| by.cell != cell.id())
            }));
            if found.len() == count {
                break;
            }
        }
        Ok(found)
    }

    /// The offer's cycle, if it is still open to the pen. Rivals for it are not looked at.
    pub(super) fn admit_taker(
        &self,
        pen: Pen<'_>,
        work: &Work,
        offer: ArticleId,
    ) -> Result<Result<u64, Denial>, StoreError> {
        let Some(it) = self.offered_id(&work.id(), pen.now)?.filter(|it| it.id == offer) else {
            return Ok(Err(Denial::NoOffer(Some(work.clone()))));
        };
        let open = matches!(it.state, OfferState::Waiting | OfferState::Taken)
            && it.failures < it.offer.max_attempts
            && it.offer.to.is_none_or(|to| to == pen.cell.vessel);
        Ok(if open { Ok(it.offer.cycle) } else { Err(Denial::Unavailable(Box::new(it))) })
    }

    pub(super) fn stage_decline(
        &mut self,
        pen: Pen<'_>,
        work: Work,
        reason: Option<String>,
    ) -> Judged {
        let Some(Offered { id, offer, .. }) = self.offered(&work, pen.now)? else {
            return Ok(Err(Denial::NoOffer(Some(work))));
        };
        let it = Decline { work: offer.work, offer: id, session: pen.session.cloned(), reason };
        let written = self.stage_payload(pen, "decline", &it)?;
        if written.is_ok() && matches!(self.stage_tenure(pen, &it.work)?, Some(Ok(_))) {
            let reason = Some("it declined the offer".to_owned());
            _ = self.stage_act(pen, crate::Act::Handoff { work: it.work, reason })?;
        }
        Ok(written)
    }

    pub(crate) fn note_offer(&mut self, id: ArticleId, offer: &Offer) -> Result<(), StoreError> {
        let work = offer.work.id();
        let record = OfferRecord { made: (offer.time, id), json: json(offer).into() };
        if let Some(known) = self.tables.get::<OfferRecord>(&Table::Offers.at(&work))? {
            if known.made > record.made {
                return Ok(());
            }
            self.tables.remove(known.queue_key(&work))?;
        }
        self.tables.put(Table::Offers.at(&work), &record);
        self.requeue(&work)
    }

    pub(crate) fn note_withdrawal(&mut self, it: &Withdrawal) -> Result<(), StoreError> {
        self.tables.put(Table::Withdrawn.at(&it.work.id()).and(&it.offer.0), &());
        self.requeue(&it.work.id())
    }

    /// Keeps offers that are done or withdrawn out of the queue, so that taking never reads them.
    pub(super) fn requeue(&mut self, work: &WorkId) -> Result<(), StoreError> {
        let Some(record) = self.tables.get::<OfferRecord>(&Table::Offers.at(work))? else {
            return Ok(());
        };
        let offer = record.offer()?;
        let done = self.key_record(work)?.cycle() > offer.cycle;
        if done || self.tables.has(&Table::Withdrawn.at(work).and(&record.made.1.0))? {
            self.tables.remove(record.queue_key(work))?;
        } else {
            let failures = self.tables.rows(Table::Failures.at(work).and(&record.made.1.0).all());
            let is_spent = failures.count() >= offer.max_attempts as usize;
            let closes = if is_spent { Some(Timestamp::default()) } else { offer.expires };
            self.tables.put(record.queue_key(work), &closes);
        }
        Ok(())
    }

    fn offered_id(&self, work: &WorkId, now: Timestamp) -> Result<Option<Offered>, StoreError> {
        let Some(record) = self.tables.get::<OfferRecord>(&Table::Offers.at(work))? else {
            return Ok(None);
        };
        let (id, offer, view) = (record.made.1, record.offer()?, self.view(work, now)?);
        let rows = |table: Table| self.tables.rows(table.at(work).and(&id.0).all());
        let is_failing = |it: &&Standing| {
            it.offer == Some(id) && it.state == State::Open && it.footing > Footing::Asking
        };
        let failures =
            rows(Table::Failures).count() + view.active.iter().filter(is_failing).count();
        let failures = u32::try_from(failures).unwrap_or(u32::MAX);
        let state = match view.active.first() {
            _ if view.record.cycle() > offer.cycle => OfferState::Done,
            _ if self.tables.has(&Table::Withdrawn.at(work).and(&id.0))? => OfferState::Withdrawn,
            Some(it) if it.state == State::Held && it.footing > Footing::Asking => {
                OfferState::Taken
            }
            _ if failures >= offer.max_attempts => OfferState::SetAside,
            _ if offer.expires.is_some_and(|at| at <= now) => OfferState::Expired,
            Some(it) if it.state == State::Held => OfferState::Taken,
            _ => OfferState::Waiting,
        };
        let claim = match view.active.into_iter().next() {
            None => self.ended(&view.record, now)?.filter(|it| it.cycle >= offer.cycle),
            active => active,
        };
        let declined =
            rows(Table::Declines).map(|row| self.author(CellId(tables::id_in(&row?.0)?)));
        let declined = declined.collect::<Result<_, _>>()?;
        Ok(Some(Offered { id, offer, state, failures, claim, declined }))
    }
}

pub(crate) fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("these are objects with text for keys")
}

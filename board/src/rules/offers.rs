//! Work that the owner offers. An offer is an article, so no cell can make one.
//!
//! Of several offers of one key the latest counts. Taking one is an ordinary claim that names it.

use creatura_ledger::store::Result;
use creatura_ledger::{ArticleId, Author, Blob, CellId, CellKey, OwnerKey, Timestamp};
use serde::{Deserialize, Serialize};

use crate::index::records::Records;
use crate::index::tables::{self, Table};
use crate::payload::articles::{OFFER, WITHDRAWAL, Withdrawal, json};
use crate::rules::act::{Judged, Writer};
use crate::rules::rows::KeyView;
use crate::work::key::WorkId;
use crate::{Board, ClaimState, ClaimView, Denial, Offer, Repo, Work};

/// The longest an offer may be, as JSON.
pub const OFFER_BYTES_MAX: usize = 32 << 10;
const PAGE_OFFERS_MAX: usize = 256;

/// What has become of an offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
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
    pub claim: Option<ClaimView>,
    /// The cells that want none of it.
    pub declined: Vec<Author>,
}

/// Part of the offers, in no useful order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OfferPage {
    /// The offers in this part.
    pub offers: Vec<Offered>,
    /// Where the next part begins, if there is one.
    pub next: Option<Blob>,
}

impl Board {
    /// Offers work, in place of any earlier offer of it. Work that is done needs `again`, as
    /// does another run of work that is held. If the same offer stands, nothing is written.
    pub fn offer(
        &mut self,
        owner: &OwnerKey,
        mut offer: Offer,
        again: bool,
        now: Timestamp,
    ) -> Judged<Offered> {
        offer.work = self.filed(offer.work)?;
        let (work, KeyView { record, active, .. }) =
            (offer.work.id(), self.view(&offer.work, now)?);
        if self.tables.has_any(&Table::Stale.key())? {
            return Ok(Err(Denial::Contested));
        } else if record.is_done() && !again {
            let done = self.ended(&record, now)?.ok_or_else(tables::dangling)?;
            return Ok(Err(Denial::Done(Box::new(done))));
        }
        // Work that is under way is to be done once more after that.
        let at_work = active.into_iter().find(ClaimView::is_held);
        offer.cycle = at_work.filter(|_| again).map_or(record.cycle(), |claim| claim.cycle + 1);
        let last = self.offered_id(&work, now)?;
        offer.cycle = last.iter().map(|offered| offered.offer.cycle).fold(offer.cycle, u64::max);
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
        self.decree(owner, OFFER, json(&offer))?;
        Ok(Ok(self.offered_id(&work, now)?.ok_or_else(tables::dangling)?))
    }

    /// Takes back the offer of `work`. A claim that has already taken it goes on.
    pub fn withdraw(&mut self, owner: &OwnerKey, work: &Work, now: Timestamp) -> Judged<Offered> {
        let Some(offered) = self.offered(work, now)? else {
            return Ok(Err(Denial::NoOffer(Some(work.clone()))));
        };
        if offered.state == OfferState::Done {
            return Ok(Err(Denial::Unavailable(Box::new(offered))));
        }
        let withdrawal = Withdrawal { work: offered.offer.work.clone(), offer: offered.id };
        self.decree(owner, WITHDRAWAL, json(&withdrawal))?;
        Ok(Ok(Offered { state: OfferState::Withdrawn, ..offered }))
    }

    /// The offer of `work` or, if there is none, of the same key outside any repository.
    pub fn offered(&self, work: &Work, now: Timestamp) -> Result<Option<Offered>> {
        match self.offered_id(&self.filed(work.clone())?.id(), now)? {
            None if work.repo.is_some() => self.offered_id(&work.global().id(), now),
            found => Ok(found),
        }
    }

    /// A page of the offers that are neither done nor withdrawn; with `all`, of every offer.
    pub fn offers(&self, all: bool, after: Option<Blob>, now: Timestamp) -> Result<OfferPage> {
        let table = if all { Table::Offers } else { Table::Queue };
        let rows = self.tables.rows(table.key().after(after.map(|it| table.at(&it))));
        let mut page = OfferPage { offers: Vec::new(), next: None };
        for (count, row) in (1..=PAGE_OFFERS_MAX).zip(rows) {
            let (key, _) = row?;
            let work = key.last_chunk().ok_or_else(tables::dangling)?;
            page.offers.extend(self.offered_id(work, now)?);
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
    ) -> Result<Vec<Offered>> {
        let (names, mut found) = (self.names(repo)?, Vec::new());
        for row in self.tables.rows(Table::Queue.key().all()) {
            let (key, closes) = row?;
            if tables::value::<Option<Timestamp>>(&closes)?.is_some_and(|at| at <= now) {
                continue;
            }
            let offered = self.offered_id(key.last_chunk().ok_or_else(tables::dangling)?, now)?;
            found.extend(offered.filter(|offered| {
                offered.state == OfferState::Waiting
                    && offered.offer.to.is_none_or(|to| to == cell.vessel)
                    && offered.offer.work.repo.as_ref().is_none_or(|it| names.contains(it))
                    && offered.declined.iter().all(|by| by.cell != cell.id())
            }));
            if found.len() == count {
                break;
            }
        }
        Ok(found)
    }

    /// The offer's cycle, if it is still open to the writer. Rivals for it are not looked at.
    pub(crate) fn admit_taker(&self, writer: Writer, work: &Work, offer: ArticleId) -> Judged<u64> {
        let offered = self.offered_id(&work.id(), writer.now)?.filter(|it| it.id == offer);
        let Some(offered) = offered else { return Ok(Err(Denial::NoOffer(Some(work.clone())))) };
        let open = matches!(offered.state, OfferState::Waiting | OfferState::Taken)
            && offered.failures < offered.offer.max_attempts
            && offered.offer.to.is_none_or(|to| to == writer.cell.vessel);
        Ok(if open { Ok(offered.offer.cycle) } else { Err(Denial::Unavailable(Box::new(offered))) })
    }

    fn offered_id(&self, work: &WorkId, now: Timestamp) -> Result<Option<Offered>> {
        let Some(record) = self.offer_record(work)? else { return Ok(None) };
        let (id, offer) = (record.made.1, record.offer()?);
        let view = self.view(&offer.work, now)?;
        let list = |table: Table| table.at(work).and(&id.0);
        let open = view.active.iter().filter(|claim| claim.state == ClaimState::Open);
        let failing = open.filter(|claim| claim.offer == Some(id) && claim.is_granted());
        let failures = self.tables.rows(list(Table::Failures).all()).count() + failing.count();
        let failures = u32::try_from(failures).unwrap_or(u32::MAX);
        let state = match view.active.first() {
            _ if view.record.cycle() > offer.cycle => OfferState::Done,
            _ if self.tables.has(&list(Table::Withdrawn))? => OfferState::Withdrawn,
            Some(it) if it.is_held() => OfferState::Taken,
            _ if failures >= offer.max_attempts => OfferState::SetAside,
            _ if offer.expires.is_some_and(|at| at <= now) => OfferState::Expired,
            Some(claim) if claim.state == ClaimState::Held => OfferState::Taken,
            _ => OfferState::Waiting,
        };
        let claim = match view.active.into_iter().next() {
            None => self.ended(&view.record, now)?.filter(|claim| claim.cycle >= offer.cycle),
            active => active,
        };
        let decliner = |key: &[u8]| self.author(CellId(tables::id_in(key)?));
        let declined = self.tables.keys(&list(Table::Declines), decliner)?;
        Ok(Some(Offered { id, offer, state, failures, claim, declined }))
    }
}

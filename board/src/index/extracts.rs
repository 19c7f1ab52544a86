//! The few entries on which the board's verdicts rest, for a [checkpoint](creatura_ledger::checkpoint).

use std::collections::BTreeSet;

use creatura_ledger::checkpoint::{Extract, ITEMS_MAX, Logged, OPEN_ITEMS_MAX};
use creatura_ledger::store::Result;
use creatura_ledger::sync::Item;
use creatura_ledger::{ArticleId, Entry, EntryId, Ledger, Order, Timestamp};
use serde_json::from_slice;

use crate::index::places::introductions;
use crate::index::records::{Heard, KeyRecord, Records, holder_key, intent_key, overlaps_key};
use crate::index::tables::{self, Table};
use crate::index::tasks::sheet::Sheet;
use crate::index::tasks::shelves::{Backlog, DEPTH_MAX, Gist, Links, Shelf};
use crate::index::tasks::{Part, TaskRecord, TaskRecords, work_in};
use crate::index::{COMMENTS_TOLD_MAX, LINES_MAX, LOOK_BACK_MAX};
use crate::payload::articles::{OFFER, WITHDRAWAL};
use crate::work::key::WorkId;
use crate::{Certainty, ClaimRef, Payload, Work};

/// One for each piece of work that `logged` is about, but for those that are `made`.
pub(super) fn changed(
    ledger: &Ledger,
    logged: Logged<'_>,
    made: &mut BTreeSet<WorkId>,
) -> Result<Vec<Extract>> {
    let works = match logged {
        Logged::Entry(entry) => match Payload::of(entry) {
            Payload::Warning(warning) => Vec::from_iter(warning.subject.parse().ok()),
            payload => payload.works().cloned().collect(),
        },
        Logged::Article(article) => match article.body() {
            (OFFER | WITHDRAWAL, json) => Vec::from_iter(from_slice::<Work>(json).ok()),
            _ => Vec::new(),
        },
    };
    let extract = |work: Work| {
        let mut gathered = Gathered::new(ledger, Some(work.id()));
        let is_exact = gathered.history(&work)? && gathered.is_exact;
        let items = is_exact.then(|| gathered.items.into_iter().collect());
        Ok(Extract { topic: work.key.hash(), part: work.id(), items })
    };
    works.into_iter().filter(|work| made.insert(work.id())).map(extract).collect()
}

/// The charter, the names of repositories, the last warnings, and all work that is held, and
/// all accepted tasks that have not ended.
pub(super) fn open(ledger: &Ledger, now: Timestamp) -> Result<Option<Vec<Item>>> {
    let mut gathered = Gathered::new(ledger, None);
    let Some(introductions) = introductions(ledger, OPEN_ITEMS_MAX)? else { return Ok(None) };
    let articles = ledger.tables.keys(&Table::Lasting.key(), tables::id_in)?;
    gathered.items.extend(articles.into_iter().map(ArticleId).map(Item::Article));
    gathered.items.extend(introductions.into_iter().map(Item::Entry));
    for warning in ledger.listed_back(&Table::Warnings.key()).take(LOOK_BACK_MAX) {
        gathered.entry(warning?.order());
    }
    for row in ledger.tables.rows(Table::Active.key().all()) {
        if gathered.items.len() > OPEN_ITEMS_MAX {
            return Ok(None);
        }
        gathered.standing(&ClaimRef::ending(&row?.0)?.work)?;
    }
    for backlog in ledger.tables.rows(Part::Backlogs.key().all()) {
        let Backlog { repo, .. } = tables::value(&backlog?.1)?;
        let rows = Shelf::OF_STATES[..6]
            .iter()
            .flat_map(|it| ledger.tables.rows(it.key(repo.as_ref()).all()));
        for row in rows {
            let (key, gist) = row?;
            if gathered.items.len() > OPEN_ITEMS_MAX {
                return Ok(None);
            }
            let record = ledger.task_record(&work_in(&key)?)?.ok_or_else(tables::dangling)?;
            let has_expired = tables::value::<Gist>(&gist)?.expires.is_some_and(|at| at <= now);
            if !has_expired || record.filing.links.parent.is_some() {
                gathered.open_task(record)?;
            }
        }
    }
    Ok(gathered.is_exact.then(|| gathered.items.into_iter().collect()))
}

struct Gathered<'a> {
    ledger: &'a Ledger,
    /// The one piece of work that it is about, if any. Such an extract is not made again when
    /// another changes, so it would show that one's claims as they once were.
    only: Option<WorkId>,
    items: BTreeSet<Item>,
    works: BTreeSet<WorkId>,
    claims: BTreeSet<ClaimRef>,
    /// Whether each of those claims stands by these items as it does by the whole ledger.
    is_exact: bool,
}

impl<'a> Gathered<'a> {
    fn new(ledger: &'a Ledger, only: Option<WorkId>) -> Self {
        let (items, works, claims) = Default::default();
        Self { ledger, only, items, works, claims, is_exact: true }
    }

    /// How many claims of a list are worth reading: one more than could fit.
    fn claims_max(&self) -> usize {
        self.only.map_or(OPEN_ITEMS_MAX, |_| ITEMS_MAX) + 1
    }

    fn entry(&mut self, order: Order) {
        self.items.insert(Item::Entry(order.place));
    }

    /// All that says whether it is ready.
    fn open_task(&mut self, record: TaskRecord) -> Result<()> {
        // A claim on it asks for the rest, if there is more.
        self.history(&record.work)?;
        let Links { after, mut parent } = record.filing.links;
        after.iter().try_for_each(|blocker| self.standing(blocker))?;
        for _ in 0..DEPTH_MAX {
            let Some(above) = parent else { break };
            self.standing(&above)?;
            parent = self.ledger.task_record(&above)?.and_then(|it| it.filing.links.parent);
        }
        Ok(())
    }

    /// Who holds the work, how it last ended, and its task.
    fn standing(&mut self, work: &WorkId) -> Result<()> {
        if !self.works.insert(*work) {
            return Ok(());
        }
        let (ledger, KeyRecord { ended, lost, .. }) = (self.ledger, self.ledger.key_record(work)?);
        let mut claims =
            Vec::from_iter(lost.into_iter().flat_map(|(_, winner, loser)| [winner, loser]));
        let mut lists = vec![Table::Active.at(work)];
        if let Some((cycle, _, last)) = ended {
            claims.push(last);
            lists.push(overlaps_key(work, cycle));
        }
        for row in
            lists.iter().flat_map(|list| ledger.tables.rows(list.all())).take(self.claims_max())
        {
            claims.push(ClaimRef::ending(&row?.0)?);
        }
        claims.into_iter().try_for_each(|claim| self.claim(claim))?;
        if let Some((_, offer)) = ledger.offer_record(work)?.map(|record| record.made) {
            let withdrawal = ledger.tables.get(&Table::Withdrawn.at(work).and(&offer.0))?;
            self.items.extend(withdrawal.into_iter().chain([offer]).map(Item::Article));
        }
        let Some(record) = ledger.task_record(work)? else { return Ok(()) };
        let proposed = if self.only.is_some() { ledger.proposed(work)? } else { Sheet::default() };
        let edits = record.sheet.0.iter().chain(&proposed.0).filter_map(|(stamp, _)| stamp.place());
        self.items.extend(edits.map(Item::Entry));
        let review =
            record.offer().map(|offer| ledger.tables.get(&Part::Reviews.at(work).and(&offer.0)));
        review.transpose()?.flatten().into_iter().for_each(|order| self.entry(order));
        Ok(())
    }

    /// The same with all else that a new claim on it must know. False if some of that lies too far back.
    fn history(&mut self, work: &Work) -> Result<bool> {
        let (ledger, id) = (self.ledger, work.id());
        self.standing(&id)?;
        let key = ledger.key_record(&id)?;
        // The holder of such a claim may yet turn out to have done the work.
        let this_cycle = Table::Unanswered.at(&id).number(key.cycle());
        let unanswered = (this_cycle.all().0, Table::Unanswered.at(&id).all().1);
        for row in ledger.tables.rows(unanswered).take(self.claims_max()) {
            self.claim(ClaimRef::ending(&row?.0)?)?;
        }
        if self.only.is_some() {
            for comment in ledger.listed_back(&Part::Comments.at(&id)).take(COMMENTS_TOLD_MAX) {
                self.entry(comment?.order());
            }
        }
        let offer = ledger.task_record(&id)?.and_then(|record| record.offer());
        let offer = offer.map(|offer| Table::Failures.at(&id).and(&offer.0));
        let failures = offer.iter().flat_map(|list| ledger.tables.rows(list.all()));
        let failures =
            failures.take(LOOK_BACK_MAX + 1).map(|row| tables::id_in(&row?.0).map(EntryId));
        let mut failures = failures.collect::<Result<BTreeSet<_>>>()?;
        let (mut generation, mut steps, mut warnings) = (0, 0..LINES_MAX, 0..LINES_MAX);
        for entry in ledger.listed_back(&work.key.trail()).take(LOOK_BACK_MAX) {
            let entry = entry?;
            let (payload, place) = (Payload::of(&entry), entry.place());
            let is_wanted = match &payload {
                Payload::Warning(_) => warnings.next().is_some(),
                _ if !payload.works().any(|it| it == work) => continue,
                Payload::Progress(_) => !key.is_done() && steps.next().is_some(),
                Payload::Wait(_) => ledger.tables.has(&Table::Waiters.at(&place.id.0))?,
                _ => false,
            };
            is_wanted.then(|| self.entry(entry.order()));
            if let Payload::Claim(claim) = &payload {
                let name = ClaimRef::new(work, place.cell, place.id);
                let is_highest = generation < key.generation
                    && claim.generation == key.generation
                    && ledger.claim_record(name)?.raises_generation();
                if failures.remove(&place.id) | is_highest {
                    generation = generation.max(if is_highest { claim.generation } else { 0 });
                    self.claim(name)?;
                }
            } else if !matches!(payload, Payload::Progress(_)) {
                self.ahead_of_claim(&entry, &payload)?;
            }
        }
        if let Some((.., last)) = key.ended {
            let terms = ledger.claim_record(last)?.terms;
            generation = generation.max(terms.map_or(0, |terms| terms.generation));
        }
        Ok(generation >= key.generation && failures.is_empty())
    }

    /// Keeps an entry about a claim that has yet to arrive.
    fn ahead_of_claim(&mut self, entry: &Entry, payload: &Payload) -> Result<()> {
        for claim in ClaimRef::named_by(entry, payload) {
            if self.ledger.claim_record(claim)?.terms.is_none() {
                self.entry(entry.order());
            }
        }
        Ok(())
    }

    fn claim(&mut self, name: ClaimRef) -> Result<()> {
        if self.only.is_some_and(|work| work != name.work) {
            return Ok(());
        }
        let (ledger, record) = (self.ledger, self.ledger.claim_record(name)?);
        let Some(terms) = record.terms.as_ref().filter(|_| self.claims.insert(name)) else {
            return Ok(());
        };
        let ends = [record.released, record.handed_off, record.taken, record.yielded];
        let lines = [Some(terms.made), record.delivered].map(|heard| heard.map(|it| it.last));
        ends.into_iter()
            .chain(lines)
            .chain([record.last_step])
            .flatten()
            .for_each(|it| self.entry(it));
        self.verdicts(name, terms.made.last, record.certainty)?;
        if !ledger.tables.has(&name.under(Table::Active.key()))? {
            return Ok(());
        }
        for is_stop in [false, true] {
            ledger
                .tables
                .get(&intent_key(name, is_stop))?
                .into_iter()
                .for_each(|it| self.entry(it));
        }
        let eviction = ledger.tables.get::<(String, _)>(&name.under(Table::Evictions.key()))?;
        self.items.extend(eviction.map(|(_, article)| Item::Article(article)));
        let heard = holder_key(Table::Heard, name.cell, terms.session.as_ref());
        let heard = ledger.tables.get(&heard)?.filter(|_| self.only.is_none());
        let Some(Heard { last, .. }) = heard else { return Ok(()) };
        self.entry(last);
        // Without its end, that one would look active too.
        match ledger.payload(last.place)? {
            Payload::Claim(other) => {
                self.claim(ClaimRef::new(&other.work, name.cell, last.place.id))
            }
            _ => Ok(()),
        }
    }

    /// Adds what has made a claim as certain as it is. That follows it closely.
    fn verdicts(
        &mut self,
        name: ClaimRef,
        made: Order,
        certainty: Option<Certainty>,
    ) -> Result<()> {
        let first = self.ledger.entry(made.place)?;
        let Payload::Claim(claim) = Payload::of(&first) else { return Err(tables::dangling()) };
        let (mut shown, trail) = (claim.certainty, claim.work.key.trail());
        for entry in self.ledger.listed_after(&trail, &first).take(LOOK_BACK_MAX) {
            if Some(shown) >= certainty {
                break;
            }
            let entry = entry?;
            let (verdict, gives) = match Payload::of(&entry) {
                Payload::Stand(verdict) => (verdict, Certainty::Unconfirmed),
                Payload::Confirm(verdict) => (verdict, Certainty::Confirmed),
                _ => continue,
            };
            if ClaimRef::new(&verdict.work, entry.cell(), verdict.claim) == name {
                shown = shown.max(gives);
                self.entry(entry.order());
            }
        }
        // To a rival it is all one whether a claim that was granted is confirmed too.
        self.is_exact &= Some(shown) >= certainty.min(Some(Certainty::Unconfirmed));
        Ok(())
    }
}

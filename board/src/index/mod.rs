//! The board as a view of the ledger: what it does with each entry, article and revocation.

mod claims;
mod extracts;
mod notes;
pub(crate) mod places;
pub(crate) mod records;
pub(crate) mod tables;
pub(crate) mod tasks;
mod voiding;

use creatura_ledger::store::Result;
use creatura_ledger::trust::{Article, REDACTION};
use creatura_ledger::view::{Arrival, View};
use creatura_ledger::{Entry, EntryId, Ledger, codec};
use serde_json::from_slice;

pub(crate) use self::claims::Indexer;
use crate::index::tables::{DERIVED, Key, LOCAL, Table, UNCOPIED};
use crate::payload::articles::{
    ALLOWANCE, DISALLOWANCE, DISMISSAL, EVICTION, FLOORS, OFFER, WITHDRAWAL, WITNESSES,
};
use crate::{Payload, WorkKey};

/// How many steps and warnings a new holder is told of.
pub(crate) const LINES_MAX: usize = 5;
/// The same of comments on its task.
pub(crate) const COMMENTS_TOLD_MAX: usize = 20;
/// How far back those are looked for, among the key's own entries and among all warnings.
pub(crate) const LOOK_BACK_MAX: usize = 256;

pub(crate) static VIEW: View = View {
    name: "board",
    version: 4,
    derived: DERIVED,
    local: LOCAL,
    uncopied: UNCOPIED,
    add_entry,
    add_article,
    note_cut: |ledger, vessel| {
        Indexer::new(ledger).stamp(Table::Lingering.at(&vessel.0));
        Ok(())
    },
    take_back: |ledger, entry| Indexer::new(ledger).take_back(entry),
    keep: |ledger, entry| Indexer::new(ledger).keep(entry),
    tidy: Indexer::tidy,
    extract: extracts::changed,
    open: extracts::open,
    ..View::EMPTY
};

impl WorkKey {
    /// The list of this key's claims and all that became of them, and of its task's entries, in any repository, and of the
    /// warnings about it. See [`creatura_ledger::Filter::list`].
    pub fn trail(&self) -> Key {
        Table::Trails.at(&self.hash())
    }
}

fn add_entry(ledger: &mut Ledger, entry: &Entry, arrival: Arrival) -> Result<()> {
    let (payload, mut indexer) = (Payload::of(entry), Indexer::new(ledger));
    indexer.is_replay = arrival.is_replay;
    lists(&payload).into_iter().for_each(|list| indexer.list(list, entry, arrival));
    indexer.index(entry, &payload)
}

/// One that can't be read is a later release's.
fn add_article(ledger: &mut Ledger, article: &Article) -> Result<()> {
    let (id, mut indexer, (kind, bytes)) = (article.id(), Indexer::new(ledger), article.body());
    let noted = match kind {
        OFFER => from_slice(bytes).ok().map(|offer| indexer.note_offer(id, &offer)),
        WITHDRAWAL => {
            from_slice(bytes).ok().map(|withdrawn| indexer.note_withdrawal(id, &withdrawn))
        }
        ALLOWANCE => codec::decode_start(bytes).map(|vessel| indexer.note_allowance(id, vessel)),
        DISALLOWANCE => {
            codec::decode_start(bytes).map(|ending| indexer.note_disallowance(id, ending))
        }
        WITNESSES => codec::decode_start(bytes).map(|set| indexer.note_witnesses(id, &set)),
        FLOORS => codec::decode_start(bytes).map(|floors| indexer.note_floors(floors)),
        EVICTION => codec::decode_start(bytes).map(|eviction| indexer.note_eviction(id, eviction)),
        DISMISSAL => codec::decode_start(bytes).map(|tips| indexer.note_dismissal(tips)),
        // The copy of the reservations has their goals.
        REDACTION => Some(indexer.revise(EntryId(id.0), |edition| &mut edition.names)),
        _ => None,
    };
    if ![OFFER, WITHDRAWAL, EVICTION, DISMISSAL].contains(&kind) {
        indexer.tables.put(Table::Lasting.at(&id.0), &());
    }
    noted.unwrap_or(Ok(()))
}

/// The board's lists that have an entry with this payload.
fn lists(payload: &Payload) -> Vec<Key> {
    let mut lists = Vec::from_iter(payload.works().map(|work| work.key.trail()));
    match payload {
        Payload::File(_) => lists.push(Table::Files.key()),
        Payload::Comment(comment) => lists.push(tasks::Part::Comments.at(&comment.work.id())),
        Payload::Warning(warning) => {
            lists.push(Table::Warnings.key());
            lists.extend(warning.subject.parse().ok().as_ref().map(WorkKey::trail));
        }
        _ => {}
    }
    lists
}

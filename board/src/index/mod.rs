//! The board as a view of the ledger: what it does with each entry, article and revocation.

mod claims;
mod notes;
pub(crate) mod places;
pub(crate) mod records;
pub(crate) mod tables;

use std::collections::BTreeMap;

use creatura_ledger::store::Result;
use creatura_ledger::trust::Article;
use creatura_ledger::view::{Arrival, Cut, View};
use creatura_ledger::{Entry, Ledger, codec};
use serde_json::from_slice;

pub(crate) use self::claims::Indexer;
use crate::index::tables::{DERIVED, Key, LOCAL, Table, UNCOPIED};
use crate::payload::articles::{DISMISSAL, EVICTION, FLOORS, OFFER, WITHDRAWAL, WITNESSES};
use crate::{Payload, WorkKey};

pub(crate) static VIEW: View = View {
    name: "board",
    version: 2,
    derived: DERIVED,
    local: LOCAL,
    uncopied: UNCOPIED,
    add_entry,
    add_article,
    take_back,
    ..View::EMPTY
};

impl WorkKey {
    /// The list of this key's claims and all that became of them, in any repository, and of the
    /// warnings about it. See [`creatura_ledger::Filter::list`].
    pub fn trail(&self) -> Key {
        Table::Trails.at(&self.hash())
    }
}

fn add_entry(ledger: &mut Ledger, entry: &Entry, arrival: Arrival) -> Result<()> {
    let (payload, mut indexer) = (Payload::of(entry), Indexer::new(ledger));
    indexer.is_replay = arrival.is_replay;
    lists(&payload).into_iter().for_each(|list| indexer.list(list, entry, arrival));
    indexer.index(entry, &payload, !arrival.is_replay)
}

/// One that can't be read is a later release's.
fn add_article(ledger: &mut Ledger, article: &Article) -> Result<()> {
    let (id, mut indexer, (kind, bytes)) = (article.id(), Indexer::new(ledger), article.body());
    let noted = match kind {
        OFFER => from_slice(bytes).ok().map(|offer| indexer.note_offer(id, &offer)),
        WITHDRAWAL => from_slice(bytes).ok().map(|withdrawn| indexer.note_withdrawal(&withdrawn)),
        WITNESSES => codec::decode_start(bytes).map(|set| indexer.note_witnesses(id, &set)),
        FLOORS => codec::decode_start(bytes).map(|floors| indexer.note_floors(floors)),
        EVICTION => codec::decode_start(bytes).map(|eviction| indexer.note_eviction(eviction)),
        DISMISSAL => codec::decode_start(bytes).map(|tips| indexer.note_dismissal(tips)),
        _ => None,
    };
    noted.unwrap_or(Ok(()))
}

/// A maximum can't be lowered, so each key that the vessel has touched is worked out again.
fn take_back(ledger: &mut Ledger, cut: Cut) -> Result<()> {
    if cut.is_first {
        Indexer::new(ledger).stamp(Table::Lingering.at(&cut.vessel.0));
    }
    for cell in ledger.cells_of(cut.vessel)? {
        ledger.tables.clear(&Table::Heard.at(&cell.0))?;
    }
    let mut works = BTreeMap::new();
    ledger.entries_of(cut.vessel, |ledger, entry, stays| {
        let payload = Payload::of(entry);
        works.extend(payload.works().map(|work| (work.id(), work.clone())));
        if stays {
            return Indexer::new(ledger).index(entry, &payload, false);
        }
        match &payload {
            Payload::Repository(said) => {
                Indexer::new(ledger).note_repository(entry, said, false)?
            }
            Payload::Claim(claim) => {
                let cell = Table::Heeded.at(&entry.cell().0);
                claim
                    .lost
                    .iter()
                    .try_for_each(|id| ledger.tables.remove(cell.clone().and(&id.0)).map(drop))?;
            }
            _ => {}
        }
        lists(&payload).into_iter().try_for_each(|list| ledger.unlist(list, entry))
    })?;
    works.values().try_for_each(|work| Indexer::new(ledger).reindex(work))
}

/// The board's lists that have an entry with this payload.
fn lists(payload: &Payload) -> Vec<Key> {
    let mut lists = Vec::from_iter(payload.works().map(|work| work.key.trail()));
    match payload {
        Payload::File(_) => lists.push(Table::Files.key()),
        Payload::Warning(warning) => {
            lists.push(Table::Warnings.key());
            lists.extend(warning.subject.parse().ok().as_ref().map(WorkKey::trail));
        }
        _ => {}
    }
    lists
}

//! The owner's side: reading its log for what has changed, and making the extracts again.

use super::{
    Changes, Extract, ITEMS_MAX, Logged, Note, OPEN_ITEMS_MAX, Parts, Source, Standing, Update,
    Word, hash,
};
use crate::store::{HEADING_BYTES, Record, Result};
use crate::{Article, Digest, Ledger, OwnerKey, Purpose, Timestamp, codec};

/// A checkpoint is renewed once it lacks this much of its hub's log, and this much more for each
/// item that is open. So updates cost about as much as the entries that call for them.
const LAG_BYTES_MAX: u64 = 64 << 10;
const LAG_BYTES_PER_ITEM: u64 = 256;
/// Another home's checkpoint can only be replaced whole. That waits until it lacks this share of the log.
const FOREIGN_LAG_SHARE: u64 = 16;
/// An update ends with the record that takes it past either.
const UPDATE_RECORDS_MAX: usize = 4096;
const UPDATE_BYTES_MAX: usize = 128 << 10;
const ITEM_BYTES: usize = 80;

/// A checkpoint that is being written for one hub.
pub struct Draft {
    source: Source,
    last: Option<Digest>,
    /// The hub's start, and how many of its arrivals this ledger is known to hold.
    held: (u64, u64),
    is_done: bool,
}

impl Draft {
    /// `None` if the hub's is good enough. `chance` must be random.
    pub fn new(
        ledger: &Ledger,
        standing: Standing,
        held: (u64, u64),
        chance: u64,
    ) -> Result<Option<Self>> {
        let (last_step, prefix) = (ledger.last_step()?, ledger.prefix()?);
        let is_current = |own: &Source| (own.last_step, own.prefix) == (last_step, prefix);
        let own = standing.source.filter(|source| ledger.is_own(source.cursor));
        let lag_max = |open: u64| match own {
            Some(own) if !is_current(&own) => 0,
            Some(_) => LAG_BYTES_MAX.saturating_add(open.saturating_mul(LAG_BYTES_PER_ITEM)),
            None => LAG_BYTES_MAX.max(ledger.tables.store.log.end().position / FOREIGN_LAG_SHARE),
        };
        if standing.lag.is_some_and(|(lag, open)| lag < lag_max(open)) {
            return Ok(None);
        }
        let fresh =
            Source { series: chance, last_step, prefix, cursor: ledger.cursor(0, HEADING_BYTES) };
        let source = own.filter(is_current).unwrap_or(fresh);
        Ok(Some(Self { source, last: standing.last, held, is_done: false }))
    }

    /// The next update, once the hub has taken the last. `None` at the end, or if a revocation has
    /// come between.
    pub fn next(
        &mut self,
        ledger: &Ledger,
        owner: &OwnerKey,
        now: Timestamp,
    ) -> Result<Option<Update>> {
        let is_stale =
            (ledger.last_step()?, ledger.prefix()?) != (self.source.last_step, self.source.prefix);
        if self.is_done || is_stale || ledger.is_resettling()? || ledger.is_blind()? {
            return Ok(None);
        }
        let (log, mut position) = (&ledger.tables.store.log, self.source.cursor.position);
        let (mut notes, mut bytes, mut parts) = (Vec::new(), 0, Parts::new());
        for _ in 0..UPDATE_RECORDS_MAX {
            if position >= log.end().position || bytes >= UPDATE_BYTES_MAX {
                break;
            }
            let (record, next) = log.read_on(position)?;
            for mut extract in ledger.extracts(record, position, &mut parts)? {
                let (Some(topic), Some(part)) =
                    (ledger.alias(extract.topic)?, ledger.alias(extract.part)?)
                else {
                    return Ok(None);
                };
                (extract.topic, extract.part) = (topic, part);
                extract.items.take_if(|items| items.len() > ITEMS_MAX);
                // One that has grown too long has cost as much to make.
                bytes += ITEM_BYTES * (2 + extract.items.as_ref().map_or(ITEMS_MAX, Vec::len));
                notes.push(ledger.note(owner, extract)?);
            }
            position = next;
        }
        self.source.cursor = ledger.cursor(0, position);
        self.is_done = self.source.cursor.is_at_end() && bytes < UPDATE_BYTES_MAX;
        let open =
            self.is_done.then(|| ledger.note(owner, ledger.open_extract(now)?)).transpose()?;
        let (life, arrivals) = self.held;
        let changes = Changes { source: self.source, notes, open: open.map(|it| (it, arrivals)) };
        let changes = codec::encode(&changes).into();
        let word = Word::Update { follows: hash(&self.last), life, changes: hash(&changes) };
        let word = owner.sign(Purpose::Checkpoint, &word);
        self.last = Some(word.hash());
        Ok(Some(Update { word, changes }))
    }
}

impl Ledger {
    /// Those that a record has changed, but for the `parts` that are made already.
    fn extracts(&self, record: Record, position: u64, parts: &mut Parts) -> Result<Vec<Extract>> {
        let (entry, article) = match record {
            Record::Entry(raw) => (Some(self.stored_entry(raw, position)?), None),
            Record::Article(signed) => (None, Article::stored(signed, self.fleet).ok()),
            _ => (None, None),
        };
        let logged = entry.as_ref().map(Logged::Entry).or(article.as_ref().map(Logged::Article));
        let mut extracts = Vec::new();
        for (view, logged) in self.views.iter().filter_map(|view| Some(view).zip(logged)) {
            extracts.extend((view.extract)(self, logged, parts)?);
        }
        Ok(extracts)
    }

    fn open_extract(&self, now: Timestamp) -> Result<Extract> {
        let each = self.views.iter().map(|view| (view.open)(self, now));
        let items = each.collect::<Result<Option<Vec<_>>>>()?.map(|each| each.concat());
        Ok(Extract { items: items.filter(|it| it.len() <= OPEN_ITEMS_MAX), ..Extract::default() })
    }

    fn note(&self, owner: &OwnerKey, extract: Extract) -> Result<Note> {
        Ok(Note { word: owner.sign(Purpose::Checkpoint, &self.word_on(&extract)?), extract })
    }
}

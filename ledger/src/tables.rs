//! The store as typed tables, with writes that are staged and then committed together.
//!
//! A key is a table's letter followed by fixed-width, big-endian fields, so that the order of
//! keys is the order of what they stand for. Reads see staged writes.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::store::{
    Bookmark, KeyRange, Moment, Recent, Record, Result, Row, Store, StoreError, Writes,
};
use crate::{CellId, Entry, EntryId, Order, OwnerId, Place, Signed, codec};

/// Room for most keys, so that building one allocates once.
const KEY_BYTES_USUAL: usize = 80;
/// Of a position in the log, in a key.
const POSITION_BYTES: usize = 6;
/// Of an entry's id in a key, where the entry itself settles any doubt.
const ID_START_BYTES: usize = 4;
/// The same of a cell's id.
const CELL_START_BYTES: usize = 8;

/// Declares an enum `Table`, and for each group of tables a constant that lists their letters.
/// [`Key`] must be in scope.
#[macro_export]
macro_rules! declare_tables {
    ($($(#[$about:meta])* $group:ident { $($(#[$doc:meta])* $table:ident = $letter:literal,)* })*) => {
        #[derive(Clone, Copy, PartialEq)]
        #[repr(u8)]
        pub(crate) enum Table { $($($(#[$doc])* $table = $letter,)*)* }

        $($(#[$about])* pub(crate) const $group: &[u8] = &[$($letter),*];)*

        impl Table {
            pub(crate) fn key(self) -> Key {
                Key::of(self as u8)
            }

            pub(crate) fn at(self, id: &[u8]) -> Key {
                self.key().and(id)
            }
        }
    };
}

declare_tables! {
    /// The ledger's own tables. Each [`crate::view::View`] has others, under other letters.
    LETTERS {
        /// Nothing → the counts, and how far each view has come.
        Meta = b'M',
        /// Article id → its position in the log.
        Articles = b'A',
        /// Cell id → the position of its endorsement.
        Cells = b'C',
        /// An entry, as by [`Table::filing`] → nothing.
        Entries = b'E',
        /// The same for one that only some of its vessel's revocations reach.
        Proofs = b'P',
        /// The same for one that none of its vessel's revocations reaches.
        Aside = b'S',
        /// Hash of a ticket's secret → when it expires and who used it; with a 0 → what it promises.
        Tickets = b'T',
        /// Nothing → the store's incarnation, and the site at which it took that.
        Incarnation = b'I',
        /// Vessel id → its earliest endorsement.
        Vessels = b'v',
        /// Vessel id, decree → the revocation's time and reason.
        Revocations = b'r',
        /// Vessel id or hub's key → its earliest ban.
        Bans = b'3',
        /// Hash of vessel and decree, an entry that it reaches, as by [`Table::filing`] → nothing.
        Reached = b'e',
        /// That hash, the place of one that it reaches and that is not here → nothing.
        Awaited = b'O',
        /// That hash, a place from which its marks are still to be set → nothing.
        Walks = b'U',
        /// Vessel id → how far its entries have been sorted since its last revocation.
        Sweeps = b'V',
        /// Nothing → where in the log the last step of any revocation lies, and the count of arrivals after it.
        LastStep = b')',
        /// Id of a cell that has written here → nothing.
        Writers = b'[',
        /// On a hub: nothing → how far its checkpoint has come.
        Checkpoint = b'*',
        /// On a hub: nothing → the extract of all that is open.
        OpenNote = b'(',
        /// On a hub: topic, part → the series of its extract, and that.
        Notes = b'&',
        /// On a runner: a topic that it needs → nothing.
        Sought = b'<',
        /// On a runner: hub's key → how far it has that log; with a topic that it has had from there → nothing.
        Followed = b'>',
        /// On a runner: nothing, once it has fetched a whole ledger → nothing.
        Whole = b']',
        /// Vessel id, cell id → nothing.
        CellsOf = b'Z',
        /// Hub's key, time, article id → the announcement.
        Hubs = b'u',
        /// Cell id → its count of entries and its latest time.
        Chains = b'n',
        /// Place → nothing.
        Tips = b't',
        /// Place → nothing.
        Gaps = b'g',
        /// Place that several entries name → how many, less one.
        Siblings = b'J',
        /// Position and hash of a mark of the frontier → the mark.
        Marks = b'F',
        /// Branch of the frontier that is no leaf → each child's count of marks and digest.
        Branches = b'Q',
        /// Cell id, a sequence number at which it has several entries → nothing.
        Forks = b'f',
        /// An entry, as by [`Key::listing`] → its number of arrival.
        Timeline = b'o',
        /// Id of a fleet key → its number, and whom it shuns.
        Keys = b'|',
        /// That id, a vessel → the article with its share.
        Shares = b'/',
        /// Nothing, if the charter has changed since the owner last saw to the keys → nothing.
        KeysDue = b'`',
        /// Id of a key that is not held, a position in the log → the number of arrival, if that is an entry.
        Locked = b';',
        /// Entry id → an article that redacts it.
        Redacted = b'_',
        /// Nothing → how many those are.
        RedactedCount = b',',
        /// Position of a redacted entry whose text is still there → nothing.
        Erasures = b'.',
        /// On a hub: vessel id → the bytes of its entries and cells.
        Usage = b'}',
        /// Number of arrival → position. The entry may since have become void.
        Arrivals = b'i',
    }
}

/// A key, or the beginning of several.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Key(Vec<u8>);

impl From<Vec<u8>> for Key {
    fn from(stored: Vec<u8>) -> Self {
        Self(stored)
    }
}

impl AsRef<[u8]> for Key {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Table {
    pub(crate) fn place(self, place: Place) -> Key {
        self.key().place(place)
    }

    pub(crate) fn filing(self, entry: &Entry) -> Key {
        self.key().near(entry.place()).position(entry.position)
    }
}

impl Key {
    /// The beginning of every key in the table with this letter.
    pub fn of(letter: u8) -> Self {
        Self(Vec::with_capacity(KEY_BYTES_USUAL)).and(&[letter])
    }

    /// This key, followed by `bytes`.
    pub fn and(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }

    /// The same for a number.
    pub fn number(self, number: u64) -> Self {
        self.and(&number.to_be_bytes())
    }

    /// The same for a place.
    pub fn place(self, place: Place) -> Self {
        self.and(&place.cell.0).number(place.seq).and(&place.id.0)
    }

    /// The start of the key under which an entry is filed. Its position in the log follows.
    pub(crate) fn near(self, place: Place) -> Self {
        self.and(&place.cell.0).number(place.seq).and(&place.id.0[..ID_START_BYTES])
    }

    /// An entry's row in this list, which is in ledger order as far as the starts of two ids tell.
    /// Whole ones would be most of the index.
    pub(crate) fn listing(self, Order { time, place }: Order, position: u64) -> Self {
        let key = self.number(time.millis()).and(&place.cell.0[..CELL_START_BYTES]);
        key.number(place.seq).and(&place.id.0[..ID_START_BYTES]).position(position)
    }

    fn position(self, position: u64) -> Self {
        self.and(&position.to_be_bytes()[8 - POSITION_BYTES..])
    }

    /// Every key that begins with this one.
    pub fn all(&self) -> KeyRange {
        (Included(self.0.clone()), Excluded(self.end()))
    }

    /// The keys that begin with this one and follow `cursor`, if that is one of them.
    pub fn after(&self, cursor: Option<Key>) -> KeyRange {
        match cursor.filter(|cursor| cursor.0.starts_with(&self.0)) {
            Some(cursor) => (Excluded(cursor.0), Excluded(self.end())),
            None => self.all(),
        }
    }

    /// The same for those that precede it.
    pub fn before(&self, cursor: Option<Key>) -> KeyRange {
        match cursor.filter(|cursor| cursor.0.starts_with(&self.0)) {
            Some(cursor) => (Included(self.0.clone()), Excluded(cursor.0)),
            None => self.all(),
        }
    }

    /// The keys that begin with this one and go on with a number below `limit`.
    pub fn below(&self, limit: u64) -> KeyRange {
        (Included(self.0.clone()), Excluded(self.clone().number(limit).0))
    }

    /// The same with a number in `numbers`.
    pub(crate) fn among(&self, numbers: std::ops::Range<u64>) -> KeyRange {
        (Included(self.clone().number(numbers.start).0), self.below(numbers.end).1)
    }

    fn end(&self) -> Vec<u8> {
        let mut end = self.0.clone();
        while end.pop_if(|byte| *byte == 0xff).is_some() {}
        *end.last_mut().expect("a key begins with its table's letter") += 1;
        end
    }
}

/// The place with which a stored key ends.
pub fn place_in(key: &[u8]) -> Result<Place> {
    split_place(key).ok_or_else(unreadable)
}

/// The sequence number and the position in the key of an entry's filing or listing.
pub(crate) fn spot_in(key: &[u8]) -> Result<(u64, u64)> {
    let (rest, position) = key.split_last_chunk::<POSITION_BYTES>().ok_or_else(unreadable)?;
    let seq = rest.split_last_chunk::<ID_START_BYTES>().and_then(|(rest, _)| rest.last_chunk());
    let position = position.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
    Ok((u64::from_be_bytes(*seq.ok_or_else(unreadable)?), position))
}

/// Whether the key of an entry's listing may be of one by `cell`.
pub(crate) fn may_be_by(key: &[u8], cell: &CellId) -> bool {
    let rest = &key[..key.len().saturating_sub(8 + ID_START_BYTES + POSITION_BYTES)];
    rest.ends_with(&cell.0[..CELL_START_BYTES])
}

/// Whether it may be of one whose id begins with these hex digits.
pub(crate) fn id_may_begin(key: &[u8], digits: &str) -> bool {
    let start = &key[key.len().saturating_sub(ID_START_BYTES + POSITION_BYTES)..];
    let own = start.iter().take(ID_START_BYTES).flat_map(|byte| [byte >> 4, byte & 15]);
    own.zip(digits.chars()).all(|(own, digit)| digit.to_digit(16) == Some(own.into()))
}

/// The id with which a stored key ends.
pub fn id_in(key: &[u8]) -> Result<[u8; 32]> {
    end_of(key)
}

/// The same for any other part.
pub(crate) fn end_of<const BYTES: usize>(key: &[u8]) -> Result<[u8; BYTES]> {
    key.last_chunk().copied().ok_or_else(unreadable)
}

fn split_place(key: &[u8]) -> Option<Place> {
    let (rest, id) = key.split_last_chunk()?;
    let (rest, seq) = rest.split_last_chunk()?;
    let cell = rest.last_chunk()?;
    Some(Place { cell: CellId(*cell), seq: u64::from_be_bytes(*seq), id: EntryId(*id) })
}

/// Reads a stored value.
pub fn value<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    codec::decode(bytes).ok_or_else(unreadable)
}

/// The error for an index that names something missing.
pub fn dangling() -> StoreError {
    StoreError::damaged("an index names something that is not there")
}

fn unreadable() -> StoreError {
    StoreError::damaged("a row is unreadable")
}

/// A ledger's rows. Change them only within [`crate::Ledger::transact`].
///
/// A change is logged, unless it is made while the ledger or a view takes in something that is
/// signed, since a replay of that makes it again.
pub struct Tables {
    pub(crate) store: Store,
    owner: OwnerId,
    staged: Writes,
    pub(crate) is_deriving: bool,
    /// Keys whose values the log may not have yet. See [`Tables::put_lazily`].
    unlogged: BTreeSet<Vec<u8>>,
    envelopes: Recent<Signed>,
}

impl Tables {
    pub(crate) fn new(store: Store, owner: OwnerId) -> Self {
        Self {
            store,
            owner,
            staged: Writes::new(),
            is_deriving: false,
            unlogged: BTreeSet::new(),
            envelopes: Recent::default(),
        }
    }

    /// Stages a record, and says where in the log it will lie.
    pub(crate) fn log(&mut self, record: &Record) -> u64 {
        let log = &mut self.store.log;
        if log.end() == Bookmark::START && log.staged_bytes() == 0 {
            log.stage(&Record::Owner(self.owner));
        }
        log.stage(record)
    }

    fn log_row(&mut self, key: &[u8], value: Option<&[u8]>) {
        if !self.is_deriving {
            self.log(&Record::Row(key.to_vec().into(), value.map(|it| it.to_vec().into())));
        }
    }

    /// The envelope of the article or the cell that is filed at `key`.
    pub(crate) fn signed(&self, key: &Key) -> Result<Option<Signed>> {
        self.get(key)?.map(|position| self.signed_at(position)).transpose()
    }

    pub(crate) fn signed_at(&self, position: u64) -> Result<Signed> {
        let log = &self.store.log;
        self.envelopes.get(log, position, || match log.read(position)? {
            Record::Article(signed) | Record::Cell(signed) => {
                Ok((signed.clone(), position, signed.0.len()))
            }
            _ => Err(dangling()),
        })
    }

    fn bytes(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.staged.get(key).map_or_else(|| self.store.get(key), |staged| Ok(staged.clone()))
    }

    /// Whether the key is there.
    pub fn has(&self, key: &Key) -> Result<bool> {
        Ok(self.bytes(&key.0)?.is_some())
    }

    /// Whether any key begins with `prefix`.
    pub fn has_any(&self, prefix: &Key) -> Result<bool> {
        Ok(self.rows(prefix.all()).next().transpose()?.is_some())
    }

    /// The value at `key`.
    pub fn get<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>> {
        self.bytes(&key.0)?.map(|bytes| value(&bytes)).transpose()
    }

    /// The value at a key that an index names.
    pub fn require<T: DeserializeOwned>(&self, key: &Key) -> Result<T> {
        self.get(key)?.ok_or_else(dangling)
    }

    /// What `read` makes of each key that begins with `prefix`.
    pub fn keys<T>(&self, prefix: &Key, read: impl Fn(&[u8]) -> Result<T>) -> Result<Vec<T>> {
        self.rows(prefix.all()).map(|row| read(&row?.0)).collect()
    }

    /// The same, each with its value.
    pub fn pairs<K, V>(&self, prefix: &Key, read: fn(&[u8]) -> Result<K>) -> Result<Vec<(K, V)>>
    where
        V: DeserializeOwned,
    {
        let pair = |(key, bytes): Row| Ok((read(&key)?, value(&bytes)?));
        self.rows(prefix.all()).map(|row| pair(row?)).collect()
    }

    /// Stages a value.
    pub fn put(&mut self, key: Key, value: &impl Serialize) {
        let bytes = codec::encode(value);
        self.log_row(&key.0, Some(&bytes));
        self.staged.insert(key.0, Some(bytes));
    }

    /// The same for a value that changes often. It is not worth a flush, and reaches the log with
    /// the next thing that is, so a crash may undo it.
    pub fn put_lazily(&mut self, key: Key, value: &impl Serialize) {
        self.unlogged.insert(key.0.clone());
        self.staged.insert(key.0, Some(codec::encode(value)));
    }

    /// Stages a row of the log's again.
    pub(crate) fn restore(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        key.first().filter(|letter| letter.is_ascii_graphic()).ok_or_else(unreadable)?;
        self.staged.insert(key.to_vec(), value.map(<[u8]>::to_vec));
        Ok(())
    }

    /// Whether the key was there.
    pub fn remove(&mut self, key: Key) -> Result<bool> {
        let was_there = self.has(&key)?;
        if was_there {
            self.log_row(&key.0, None);
            match self.store.get(&key.0)? {
                Some(_) => self.staged.insert(key.0, None),
                None => self.staged.remove(&key.0),
            };
        }
        Ok(was_there)
    }

    /// Removes every key that begins with `prefix`.
    pub fn clear(&mut self, prefix: &Key) -> Result<()> {
        self.remove_rows(prefix.all(), usize::MAX).map(drop)
    }

    /// Removes up to `count` of the rows in `range`, and says how many that was.
    pub fn remove_rows(&mut self, range: KeyRange, count: usize) -> Result<usize> {
        let rows: Vec<Row> = self.rows(range).take(count).collect::<Result<_>>()?;
        rows.into_iter().try_fold(0, |removed, row| self.remove(Key(row.0)).map(|_| removed + 1))
    }

    /// The rows in `range`, lowest key first.
    pub fn rows(&self, range: KeyRange) -> impl Iterator<Item = Result<Row>> {
        self.store.rows(range, &self.staged)
    }

    /// The rows in `range`, highest key first.
    pub fn rows_back(&self, range: KeyRange) -> impl Iterator<Item = Result<Row>> {
        self.store.rows_back(range, &self.staged)
    }

    /// Flushes the records that are staged, if there are any, and then keeps the rows. Those are of
    /// a transaction that was `replayed` up to there, or else of this one.
    pub(crate) fn commit(&mut self, moment: Moment, replayed: Option<Bookmark>) -> Result<()> {
        let mut covered = replayed.unwrap_or(self.store.covered());
        if self.store.log.staged_bytes() > 0 {
            for key in self.unlogged.clone() {
                self.log_row(&key, self.bytes(&key)?.as_deref());
            }
            self.store.log.commit(moment)?;
            self.unlogged.clear();
            covered = self.store.log.end();
        } else if replayed.is_none() && !self.staged.is_empty() {
            self.store.save_on_closing();
        }
        self.store.advance(std::mem::take(&mut self.staged), covered);
        Ok(())
    }

    pub(crate) fn roll_back(&mut self) {
        self.staged.clear();
        self.store.log.discard();
    }
}

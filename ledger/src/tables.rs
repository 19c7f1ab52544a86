//! The store as typed tables, with writes that are staged and then committed together.
//!
//! A key is a table's letter followed by fixed-width, big-endian fields, so that the order of
//! keys is the order of what they stand for. Reads see staged writes.

use std::ops::Bound::{Excluded, Included};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::store::{KeyRange, Result, Row, Store, StoreError, Writes};
use crate::{CellId, EntryId, Order, Place, Timestamp, codec};

/// Room for most keys, so that building one allocates once.
const KEY_BYTES_USUAL: usize = 104;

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
        /// Nothing → the format version, the owner, the counts, and how far each view has come.
        Meta = b'M',
        /// Article id → the article.
        Articles = b'A',
        /// Cell id → the cell's endorsement.
        Cells = b'C',
        /// Place → the entry.
        Entries = b'E',
        /// Place → an entry that only some of its vessel's revocations reach.
        Proofs = b'P',
        /// Place → an entry that none of its vessel's revocations reaches.
        Aside = b'S',
        /// Hash of a ticket's secret → when it expires and who used it.
        Tickets = b'T',
        /// Nothing → the store's incarnation, and the site at which it took that.
        Incarnation = b'I',
        /// Vessel id → its earliest endorsement.
        Vessels = b'v',
        /// Vessel id, decree → the revocation's time and reason.
        Revocations = b'r',
        /// Vessel id or hub's key → its earliest ban.
        Bans = b'3',
        /// Hash of vessel and decree, place → nothing.
        Reached = b'e',
        /// Hub's key, time, article id → the announcement.
        Hubs = b'u',
        /// Cell id → its count of entries and its latest time.
        Chains = b'n',
        /// Place → nothing.
        Tips = b't',
        /// Place → nothing.
        Gaps = b'g',
        /// Cell id → the lowest sequence number at which it has two entries.
        Forks = b'f',
        /// Order → the entry's number of arrival.
        Timeline = b'o',
        /// Number of arrival → order. The entry may since have become void.
        Arrivals = b'i',
    }
}

/// A key, or the beginning of several.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Key(Vec<u8>);

impl Table {
    pub(crate) fn place(self, place: Place) -> Key {
        self.key().place(place)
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

    pub(crate) fn place(self, place: Place) -> Self {
        self.and(&place.cell.0).number(place.seq).and(&place.id.0)
    }

    /// The same for an order, which makes the key a row of a list of entries.
    pub fn order(self, order: Order) -> Self {
        self.number(order.time.millis()).place(order.place)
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

    /// The keys that begin with this one and go on with a number below `limit`.
    pub fn below(&self, limit: u64) -> KeyRange {
        (Included(self.0.clone()), Excluded(self.clone().number(limit).0))
    }

    fn end(&self) -> Vec<u8> {
        let mut end = self.0.clone();
        while end.pop_if(|byte| *byte == 0xff).is_some() {}
        *end.last_mut().expect("a key begins with its table's letter") += 1;
        end
    }
}

/// The place with which a stored key ends.
pub(crate) fn place_in(key: &[u8]) -> Result<Place> {
    Ok(split_place(key).ok_or_else(unreadable)?.1)
}

/// The order with which a stored key ends.
pub fn order_in(key: &[u8]) -> Result<Order> {
    let (rest, place) = split_place(key).ok_or_else(unreadable)?;
    let millis = u64::from_be_bytes(*rest.last_chunk().ok_or_else(unreadable)?);
    Ok(Order { time: Timestamp::from_millis(millis), place })
}

/// The id with which a stored key ends.
pub fn id_in(key: &[u8]) -> Result<[u8; 32]> {
    key.last_chunk().copied().ok_or_else(unreadable)
}

fn split_place(key: &[u8]) -> Option<(&[u8], Place)> {
    let (rest, id) = key.split_last_chunk()?;
    let (rest, seq) = rest.split_last_chunk()?;
    let (rest, cell) = rest.split_last_chunk()?;
    Some((rest, Place { cell: CellId(*cell), seq: u64::from_be_bytes(*seq), id: EntryId(*id) }))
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
pub struct Tables {
    pub(crate) store: Box<dyn Store>,
    staged: Writes,
    spare: Vec<u8>,
    /// Rows of an index for which the disk had no room. The next write takes them along.
    unwritten: Writes,
}

impl Tables {
    pub(crate) fn new(store: Box<dyn Store>) -> Self {
        Self { store, staged: Writes::new(), spare: Vec::new(), unwritten: Writes::new() }
    }

    /// Has the store keep a second copy of a value that is staged. See [`Store::keep_spare`].
    pub(crate) fn spare(&mut self, value: &impl Serialize) {
        self.spare.extend(codec::encode(value));
    }

    fn bytes(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        self.staged.get(&key.0).map_or_else(|| self.committed(key), |staged| Ok(staged.clone()))
    }

    fn committed(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        self.unwritten.get(&key.0).map_or_else(|| self.store.get(&key.0), |held| Ok(held.clone()))
    }

    /// Whether the key is there.
    pub fn has(&self, key: &Key) -> Result<bool> {
        Ok(self.bytes(key)?.is_some())
    }

    /// The value at `key`.
    pub fn get<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>> {
        self.bytes(key)?.map(|bytes| value(&bytes)).transpose()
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
        self.staged.insert(key.0, Some(codec::encode(value)));
    }

    /// Whether the key was there. One that was only staged never reaches the store.
    pub fn remove(&mut self, key: Key) -> Result<bool> {
        let stored = self.committed(&key)?.is_some();
        let staged =
            if stored { self.staged.insert(key.0, None) } else { self.staged.remove(&key.0) };
        Ok(staged.map_or(stored, |value| value.is_some()))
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
        let [unwritten, staged] =
            [&self.unwritten, &self.staged].map(|rows| rows.range(range.clone()));
        overlay(overlay(self.store.range(range), unwritten, <[u8]>::lt), staged, <[u8]>::lt)
    }

    /// The rows in `range`, highest key first.
    pub fn rows_back(&self, range: KeyRange) -> impl Iterator<Item = Result<Row>> {
        let [unwritten, staged] =
            [&self.unwritten, &self.staged].map(|rows| rows.range(range.clone()).rev());
        overlay(overlay(self.store.range(range).rev(), unwritten, <[u8]>::gt), staged, <[u8]>::gt)
    }

    /// Writes and flushes what is staged. Whatever happens, nothing stays staged. Rows that
    /// `can_be_redone` are kept in memory if the disk is full, so that a store can always be read.
    pub(crate) fn commit(&mut self, can_be_redone: bool) -> Result<()> {
        let (mut writes, spare) =
            (std::mem::take(&mut self.staged), std::mem::take(&mut self.spare));
        if can_be_redone && !self.unwritten.is_empty() {
            self.unwritten.extend(writes);
        } else if !writes.is_empty() {
            for (key, value) in &self.unwritten {
                writes.entry(key.clone()).or_insert_with(|| value.clone());
            }
            match self.store.apply(&writes) {
                Err(StoreError::Full) if can_be_redone => self.unwritten = writes,
                applied => {
                    applied.and_then(|()| self.store.flush()).map(|()| self.unwritten.clear())?
                }
            }
        }
        self.store.keep_spare(&spare);
        Ok(())
    }

    pub(crate) fn roll_back(&mut self) {
        self.staged.clear();
        self.spare.clear();
    }
}

/// Interleaves two runs that are both sorted by `precedes`. Staged rows hide stored ones.
fn overlay<'a>(
    stored: impl Iterator<Item = Result<Row>>,
    staged: impl Iterator<Item = (&'a Vec<u8>, &'a Option<Vec<u8>>)>,
    precedes: fn(&[u8], &[u8]) -> bool,
) -> impl Iterator<Item = Result<Row>> {
    let (mut stored, mut staged) = (stored.peekable(), staged.peekable());
    std::iter::from_fn(move || {
        loop {
            let Some(&(key, value)) = staged.peek() else { return stored.next() };
            let earlier =
                stored.next_if(|row| row.as_ref().map_or(true, |row| precedes(&row.0, key)));
            if earlier.is_some() {
                return earlier;
            }
            stored.next_if(|row| row.as_ref().is_ok_and(|row| row.0 == *key));
            staged.next();
            if let Some(value) = value {
                return Some(Ok((key.clone(), value.clone())));
            }
        }
    })
}

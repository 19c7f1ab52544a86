//! The store as typed tables, with writes that are staged and then committed together.
//!
//! A key is a table's letter followed by fixed-width, big-endian fields, so that the order of
//! keys is the order of what they stand for. Reads see staged writes.

use std::ops::Bound::{Excluded, Included};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::store::{KeyRange, Row, Store, StoreError, Writes};
use crate::{CellId, EntryId, Order, Place, Timestamp, codec};

/// Room for most keys, so that building one allocates once.
const KEY_BYTES_USUAL: usize = 104;

/// Those with a capital letter hold what was signed, and what only this vessel knows. The rest are indexes.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(crate) enum Table {
    /// Nothing → the format version, the owner and the count of entries.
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
    /// Vessel id → its endorsement and its latest hello.
    Vessels = b'v',
    /// Vessel id, decree → the revocation's time and reason.
    Revocations = b'r',
    /// Hash of vessel and decree, place → nothing.
    Reached = b'e',
    /// Hub's key, time, article id → the announcement.
    Hubs = b'u',
    /// Order of a `file` entry → its number of arrival.
    Files = b's',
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
    /// Hash of a key, in whichever repository; order → the same.
    Trails = b'k',
    /// Order of a warning → the same.
    Warnings = b'x',
    /// Number of arrival → order. The entry may since have become void.
    Arrivals = b'i',
    /// Work's id → its highest generation and its last ended claim.
    Keys = b'w',
    /// Claim (work's id, cell id, entry id) → what is known of it.
    Claims = b'c',
    /// Claim that has not ended → nothing.
    Active = b'a',
    /// Vessel id, cell id, such a claim → nothing.
    Holders = b'm',
    /// Hash of a repository, such a claim → its paths.
    Reserved = b'p',
    /// Cell id, hash of a session → the holder's last entry and when it arrived.
    Heard = b'h',
    /// Cell id, hash of a session, a claim that lost → whether its holder has claimed other work since.
    Losses = b'l',
    /// Claim of this vessel's → the process that keeps it alive.
    Watches = b'W',
    /// Cell id, hash of a session of this vessel's → the time of its last event, and how long it may be idle.
    Busy = b'B',
    /// Day, id of a session's event that has been recorded → nothing.
    Recorded = b'R',
    /// Work's id → its latest offer.
    Offers = b'b',
    /// Time of an offer that is neither done nor withdrawn, work's id → from when it can't be taken.
    Queue = b'q',
    /// Work's id, offer → nothing.
    Withdrawn = b'y',
    /// Work's id, offer, the entry of a claim that failed it → nothing.
    Failures = b'z',
    /// Work's id, offer, a cell that declined it → nothing.
    Declines = b'd',
    /// Cell id, order of an entry about its seat → its number of arrival.
    Seats = b'j',
    /// Nothing → the store's incarnation, and the site at which it took that.
    Incarnation = b'I',
    /// Nothing → the witnesses that this vessel has missed, any store in their place, and since when.
    Missed = b'N',
    /// Cell id, hash of a session → when the holder's last entry arrived.
    SignStamps = b'H',
    /// Claim that is asking or can stall → when it or its last delivery arrived.
    ClaimStamps = b'D',
    /// Vessel id → when its first revocation arrived.
    Lingering = b'L',
    /// Claim that was written here, and is asking → nothing.
    Asked = b'K',
    /// Claim of this vessel's with no command → the term that a majority gave it.
    Terms = b'G',
    /// Article id of a witness set in force → the set.
    Witnesses = b'1',
    /// Article id of one that is no longer → nothing.
    Retired = b'2',
    /// Article id of a set that calls the roll, a vessel that has answered → nothing.
    Roll = b'0',
    /// Vessel id or hub's key → its earliest ban.
    Bans = b'3',
    /// Work's id → the highest generation of any claim that a revocation made void.
    Floors = b'4',
    /// Claim with a command, and whether it is a stop → the entry that says how to end it.
    Intents = b'5',
    /// Claim → why the owner evicted it.
    Evictions = b'6',
    /// Entry id of a waiter → its number, its work's id and its paths.
    Waiters = b'7',
    /// Entry id of one that waits no longer → nothing.
    Passed = b'8',
    /// Work's id, cycle, a claim that was held beside another → nothing.
    Overlaps = b'9',
}

/// A key, or the beginning of several.
#[derive(Clone)]
pub(crate) struct Key(Vec<u8>);

impl Table {
    pub(crate) fn key(self) -> Key {
        Key(Vec::with_capacity(KEY_BYTES_USUAL)).and(&[self as u8])
    }

    pub(crate) fn at(self, id: &[u8]) -> Key {
        self.key().and(id)
    }

    pub(crate) fn place(self, place: Place) -> Key {
        self.key().place(place)
    }
}

impl Key {
    pub(crate) fn and(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }

    pub(crate) fn number(self, number: u64) -> Self {
        self.and(&number.to_be_bytes())
    }

    pub(crate) fn place(self, place: Place) -> Self {
        self.and(&place.cell.0).number(place.seq).and(&place.id.0)
    }

    pub(crate) fn order(self, order: Order) -> Self {
        self.number(order.time.millis()).place(order.place)
    }

    /// Every key that begins with this one.
    pub(crate) fn all(&self) -> KeyRange {
        (Included(self.0.clone()), Excluded(self.end()))
    }

    /// The keys that begin with this one and follow `cursor`, if that is one of them.
    pub(crate) fn after(&self, cursor: Option<Key>) -> KeyRange {
        match cursor.filter(|cursor| cursor.0.starts_with(&self.0)) {
            Some(cursor) => (Excluded(cursor.0), Excluded(self.end())),
            None => self.all(),
        }
    }

    /// The keys that begin with this one and go on with a number below `limit`.
    pub(crate) fn below(&self, limit: u64) -> KeyRange {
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
pub(crate) fn place_in(key: &[u8]) -> Result<Place, StoreError> {
    Ok(split_place(key).ok_or_else(unreadable)?.1)
}

/// The order with which a stored key ends.
pub(crate) fn order_in(key: &[u8]) -> Result<Order, StoreError> {
    let (rest, place) = split_place(key).ok_or_else(unreadable)?;
    let millis = u64::from_be_bytes(*rest.last_chunk().ok_or_else(unreadable)?);
    Ok(Order { time: Timestamp::from_millis(millis), place })
}

/// The id with which a stored key ends.
pub(crate) fn id_in(key: &[u8]) -> Result<[u8; 32], StoreError> {
    key.last_chunk().copied().ok_or_else(unreadable)
}

fn split_place(key: &[u8]) -> Option<(&[u8], Place)> {
    let (rest, id) = key.split_last_chunk()?;
    let (rest, seq) = rest.split_last_chunk()?;
    let (rest, cell) = rest.split_last_chunk()?;
    Some((rest, Place { cell: CellId(*cell), seq: u64::from_be_bytes(*seq), id: EntryId(*id) }))
}

pub(crate) fn value<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    codec::decode(bytes).ok_or_else(unreadable)
}

pub(crate) fn dangling() -> StoreError {
    StoreError::damaged("an index names something that is not there")
}

fn unreadable() -> StoreError {
    StoreError::damaged("a row is unreadable")
}

pub(crate) struct Tables {
    store: Box<dyn Store>,
    staged: Writes,
    spare: Vec<u8>,
}

impl Tables {
    pub(crate) fn new(store: Box<dyn Store>) -> Self {
        Self { store, staged: Writes::new(), spare: Vec::new() }
    }

    pub(crate) fn failure(&self) -> Option<StoreError> {
        self.store.failure()
    }

    pub(crate) fn site(&self) -> u64 {
        self.store.site()
    }

    /// Has the store keep a second copy of a value that is staged. See [`Store::keep_spare`].
    pub(crate) fn spare(&mut self, value: &impl Serialize) {
        self.spare.extend(codec::encode(value));
    }

    fn bytes(&self, key: &Key) -> Result<Option<Vec<u8>>, StoreError> {
        match self.staged.get(&key.0) {
            Some(staged) => Ok(staged.clone()),
            None => self.store.get(&key.0),
        }
    }

    pub(crate) fn has(&self, key: &Key) -> Result<bool, StoreError> {
        Ok(self.bytes(key)?.is_some())
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>, StoreError> {
        self.bytes(key)?.map(|bytes| value(&bytes)).transpose()
    }

    pub(crate) fn put(&mut self, key: Key, value: &impl Serialize) {
        self.staged.insert(key.0, Some(codec::encode(value)));
    }

    /// Whether the key was there. One that was only staged never reaches the store.
    pub(crate) fn remove(&mut self, key: Key) -> Result<bool, StoreError> {
        let stored = self.store.get(&key.0)?.is_some();
        let staged =
            if stored { self.staged.insert(key.0, None) } else { self.staged.remove(&key.0) };
        Ok(staged.map_or(stored, |value| value.is_some()))
    }

    /// Removes every key that begins with `prefix`.
    pub(crate) fn clear(&mut self, prefix: &Key) -> Result<(), StoreError> {
        let keys: Vec<Key> = self
            .rows(prefix.all())
            .map(|row| Ok(Key(row?.0)))
            .collect::<Result<_, StoreError>>()?;
        keys.into_iter().try_for_each(|key| self.remove(key).map(drop))
    }

    /// The rows in `range`, lowest key first.
    pub(crate) fn rows(&self, range: KeyRange) -> impl Iterator<Item = Result<Row, StoreError>> {
        overlay(self.store.range(range.clone()), self.staged.range(range), |a, b| a < b)
    }

    /// The rows in `range`, highest key first.
    pub(crate) fn rows_back(
        &self,
        range: KeyRange,
    ) -> impl Iterator<Item = Result<Row, StoreError>> {
        overlay(self.store.range(range.clone()).rev(), self.staged.range(range).rev(), |a, b| a > b)
    }

    /// Writes and flushes what is staged. Whatever happens, nothing stays staged.
    pub(crate) fn commit(&mut self) -> Result<(), StoreError> {
        let (writes, spare) = (std::mem::take(&mut self.staged), std::mem::take(&mut self.spare));
        if !writes.is_empty() {
            self.store.apply(&writes)?;
            self.store.flush()?;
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
    stored: impl Iterator<Item = Result<Row, StoreError>>,
    staged: impl Iterator<Item = (&'a Vec<u8>, &'a Option<Vec<u8>>)>,
    precedes: fn(&[u8], &[u8]) -> bool,
) -> impl Iterator<Item = Result<Row, StoreError>> {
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

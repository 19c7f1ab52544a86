//! A store that keeps neighbouring rows in one row of another.
//!
//! sled copies a page for each row that it takes, and walks its tree for each key that it lacks.
//! A catch-up brings long stretches of rows that belong side by side. So new rows with no old one
//! between them become a **bundle**, kept under the last of their keys. A later write among them
//! undoes the bundle for good, so no row is written more than twice for it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::RangeBounds;
use std::sync::Arc;

use super::{KeyRange, Result, Row, Rows, Store, StoreError, Writes};
use crate::codec;

/// Begins a bundle. A value that begins so by itself is kept as a bundle of one.
pub(crate) const MARK: &[u8] = b"\xffbundle";
const BUNDLE_ROWS_MIN: usize = 4;
/// A page of sled's has up to 17 rows, and past 128 KiB it becomes a file of its own.
const BUNDLE_BYTES_MAX: usize = 6000;

/// The store `S`, with its rows in bundles.
pub struct Bundled<S> {
    inner: S,
    /// The last one seen, for each first byte of a key.
    windows: RefCell<BTreeMap<Option<u8>, Arc<Window>>>,
}

/// All that is stored from a key to the end of the next row or bundle, or else of the store.
struct Window {
    from: Vec<u8>,
    rows: Vec<Row>,
}

impl Window {
    fn first(&self) -> Option<&[u8]> {
        self.rows.first().map(|row| &row.0[..])
    }

    fn last(&self) -> Option<&[u8]> {
        self.rows.last().map(|row| &row.0[..])
    }

    fn covers(&self, key: &[u8]) -> bool {
        let has_begun = *self.from <= *key || self.first().is_some_and(|first| first <= key);
        has_begun && self.last().is_none_or(|last| key <= last)
    }
}

impl<S: Store> Bundled<S> {
    pub(crate) fn new(inner: S) -> Self {
        Self { inner, windows: RefCell::default() }
    }

    fn window(&self, key: &[u8]) -> Result<Arc<Window>> {
        let (mut windows, table) = (self.windows.borrow_mut(), key.first().copied());
        if let Some(known) = windows.get(&table).filter(|window| window.covers(key)) {
            return Ok(known.clone());
        }
        let next = self.inner.range((Included(key.to_vec()), Unbounded)).next().transpose()?;
        let window = Window { from: key.to_vec(), rows: next.map_or(Ok(Vec::new()), unbundle)? };
        Ok(windows.entry(table).insert_entry(Arc::new(window)).get().clone())
    }

    fn rows(&self, range: KeyRange) -> Result<Rows<'_>> {
        let mut end = Unbounded;
        if let Some(last) = key_of(&range.1) {
            let near = self.window(key_of(&range.0).unwrap_or_default())?;
            if near.covers(last) {
                let rows = near.rows.iter().filter(|row| range.contains(&row.0));
                return Ok(Box::new(Vec::from_iter(rows.cloned()).into_iter().map(Ok)));
            }
            end = self.window(last)?.last().map_or(Unbounded, |it| Included(it.to_vec()));
        }
        let rows = self.inner.range((range.0.clone(), end)).flat_map(|row| {
            let rows = row.and_then(unbundle);
            let error = rows.as_ref().err().cloned();
            rows.unwrap_or_default().into_iter().map(Ok).chain(error.map(Err))
        });
        Ok(Box::new(rows.filter(move |row| row.as_ref().map_or(true, |it| range.contains(&it.0)))))
    }

    /// What `writes` come to in the store beneath.
    fn translate(&self, writes: &Writes) -> Result<Writes> {
        let (mut out, mut stretch, mut bytes) = (Writes::new(), Vec::new(), 0);
        let mut before: Option<(&[u8], Arc<Window>)> = None;
        for (key, value) in writes {
            let window = self.window(key)?;
            let size = key.len() + value.as_ref().map_or(0, Vec::len);
            let is_next = before.is_some_and(|(before, its)| {
                before.first() == key.first() && its.last() == window.last()
            });
            let is_among = window.first().is_some_and(|first| *first <= **key);
            if !is_next || is_among || bytes + size > BUNDLE_BYTES_MAX {
                put(&std::mem::take(&mut stretch), &mut out);
                bytes = 0;
            }
            if is_among && window.rows.len() > 1 && !out.contains_key(&window.rows[0].0) {
                window.rows.iter().for_each(|(key, value)| put(&[(key, value)], &mut out));
            }
            match value {
                Some(value) if is_among => put(&[(key, value)], &mut out),
                Some(value) => stretch.push((&key[..], &value[..])),
                None => _ = out.insert(key.clone(), None),
            }
            (before, bytes) = (Some((&key[..], window)), bytes + size);
        }
        put(&stretch, &mut out);
        Ok(out)
    }
}

impl<S: Store> Store for Bundled<S> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let rows = &self.window(key)?.rows;
        Ok(rows.binary_search_by(|row| row.0[..].cmp(key)).ok().map(|at| rows[at].1.clone()))
    }

    fn range(&self, range: KeyRange) -> Rows<'_> {
        self.rows(range).unwrap_or_else(|error| Box::new([Err(error)].into_iter()))
    }

    fn apply(&mut self, writes: &Writes) -> Result<()> {
        let writes = self.translate(writes)?;
        self.windows.get_mut().clear();
        self.inner.apply(&writes)
    }

    fn flush(&mut self) -> Result<()> {
        self.inner.flush()
    }

    fn failure(&self) -> Option<StoreError> {
        self.inner.failure()
    }

    fn has_room(&self) -> bool {
        self.inner.has_room()
    }

    fn site(&self) -> u64 {
        self.inner.site()
    }

    fn keep_spare(&mut self, values: &[u8]) {
        self.inner.keep_spare(values);
    }
}

fn key_of(bound: &Bound<Vec<u8>>) -> Option<&[u8]> {
    match bound {
        Included(key) | Excluded(key) => Some(key),
        Unbounded => None,
    }
}

/// Writes rows that have nothing between them.
fn put(rows: &[(&[u8], &[u8])], out: &mut Writes) {
    let is_few = rows.len() < BUNDLE_ROWS_MIN;
    for rows in rows.chunks(if is_few { 1 } else { rows.len() }) {
        let (key, value) = rows[rows.len() - 1];
        let is_plain = is_few && !value.starts_with(MARK);
        let value = if is_plain { value.to_vec() } else { codec::encode_rows(MARK, rows) };
        out.insert(key.to_vec(), Some(value));
    }
}

fn unbundle((key, value): Row) -> Result<Vec<Row>> {
    let Some(bundle) = value.strip_prefix(MARK) else { return Ok(vec![(key, value)]) };
    let rows = codec::decode_rows(bundle).filter(|it| it.last().is_some_and(|row| row.0 == key));
    rows.ok_or_else(|| StoreError::damaged("a bundle of rows is unreadable"))
}

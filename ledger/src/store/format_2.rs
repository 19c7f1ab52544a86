//! Moving a store of format 2, in which sled held everything, into a log.
//!
//! The old files are removed only once the log is whole and has its name. So a migration that is
//! killed, or that fills the disk, leaves them as they were, and begins again.

use std::fs;
use std::path::{Path, PathBuf};

use super::Meter;
use super::disk_shelf::{guard, open};
use super::error::{Result, StoreError};
use super::index::Row;
use super::log::Log;
use super::record::{Moment, Record};
use crate::{Blob, OwnerId, codec};

const TRANSACTION_BYTES_USUAL: usize = 1 << 20;

/// The letters of the tables that follow from no others, each after those that it needs; and
/// what becomes of a row.
const TABLES: [(&[u8], Convert); 4] = [
    (b"A", |_, value| codec::decode(value).map(Record::Article)),
    (b"C", |_, value| codec::decode(value).map(Record::Cell)),
    (b"ThlWBR", |key, value| Some(Record::Row(key.to_vec().into(), Some(value.to_vec().into())))),
    (b"EPS", |_, value| codec::decode(value).map(Record::Entry)),
];
type Convert = fn(&[u8], &[u8]) -> Option<Record>;

/// Whether `folder` has such a store, or a part of one.
pub(super) fn is_in(folder: &Path) -> bool {
    ["db", "writes"].iter().any(|name| folder.join(name).exists())
}

/// Those that hold signed bytes.
pub(super) fn files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let blobs = fs::read_dir(folder.join("blobs")).into_iter().flatten().flatten();
    ["spare", "db"].map(|name| folder.join(name)).into_iter().chain(blobs.map(|file| file.path()))
}

pub(super) fn copy(folder: &Path, log: &mut Log, meter: Meter) -> Result<()> {
    let db = open_whole(folder)?;
    // A hub that nobody has reached has no rows.
    let Some(meta) = guard(|| db.get(b"M"))? else { return Ok(()) };
    let (format, meta): (u32, Blob) = codec::decode(&meta).ok_or_else(unreadable)?;
    if format != 2 {
        return Err(StoreError::Damaged(format!("it is of format {format}, which no release had")));
    }
    let (owner, entries): (OwnerId, u64) = codec::decode_start(&meta).ok_or_else(unreadable)?;
    log.stage(&Record::Owner(owner));
    // Its incarnation is 0, and it is no copy.
    let incarnation = codec::encode(&((0u64, false), log.site()));
    log.stage(&Record::Row(b"I".to_vec().into(), Some(incarnation.into())));

    let (show, mut done) = (meter("upgrading the ledger"), 0);
    for (letters, convert) in TABLES {
        for letter in letters {
            for row in rows(&db, *letter) {
                let (key, value) = row?;
                let record = convert(&key, &value).ok_or_else(unreadable)?;
                done += u64::from(*letter == b'E');
                if log.staged_bytes() >= TRANSACTION_BYTES_USUAL {
                    log.commit(Moment::unknown())?;
                    show(done, entries);
                }
                log.stage(&record);
            }
        }
    }
    if done != entries {
        return Err(StoreError::Damaged(format!("it has {done} of its {entries} entries")));
    }
    log.commit(Moment::unknown())
}

fn rows(db: &sled::Db, letter: u8) -> impl Iterator<Item = Result<Row>> {
    let mut stored = db.scan_prefix([letter]);
    std::iter::from_fn(move || guard(|| stored.next().transpose()).transpose()).flat_map(|row| {
        let rows = row.and_then(|(key, value)| unbundle(&key, &value).ok_or_else(unreadable));
        rows.map_or_else(|error| vec![Err(error)], |rows| rows.into_iter().map(Ok).collect())
    })
}

/// Neighbouring rows were often kept as one.
fn unbundle(key: &[u8], value: &[u8]) -> Option<Vec<Row>> {
    match value.strip_prefix(b"\xffbundle") {
        Some(bundle) => codec::decode(bundle),
        None => Some(vec![(key.to_vec(), value.to_vec())]),
    }
}

fn unreadable() -> StoreError {
    StoreError::damaged("a row is unreadable")
}

/// sled answers damage by quietly going back, so that format counted its writes in a file too.
fn open_whole(folder: &Path) -> Result<sled::Db> {
    let count = |bytes: &[u8]| bytes.try_into().ok().map(u64::from_be_bytes);
    let counted = fs::read(folder.join("writes")).ok().and_then(|bytes| count(&bytes));
    let counted = counted.filter(|_| folder.join("db").exists());
    let counted = counted.ok_or_else(|| StoreError::damaged("some of its files are missing"))?;
    let db = open(folder)?;
    let held = guard(|| db.get(b"\0writes"))?.and_then(|bytes| count(&bytes)).unwrap_or(0);
    match counted.saturating_sub(held) {
        0 => Ok(db),
        lost => Err(StoreError::Damaged(format!("{lost} of its {counted} writes are gone"))),
    }
}

/// Removes what is left of such a store. The file by which that is noticed goes last.
pub(super) fn remove(folder: &Path) {
    if !is_in(folder) {
        return;
    }
    _ = fs::remove_dir_all(folder.join("blobs"));
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|file| file.file_name());
    let snapshots = files.filter(|name| name.as_encoded_bytes().starts_with(b"snap."));
    for name in snapshots.chain(["db", "conf", "spare", "reserve", "writes"].map(Into::into)) {
        _ = fs::remove_file(folder.join(name));
    }
}

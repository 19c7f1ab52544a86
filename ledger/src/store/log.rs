//! The log: a heading, then transactions of [`Record`]s, each made durable by one sync.
//!
//! A crash can spoil only the last transaction, and only by leaving parts of it unwritten. That is
//! a **torn tail**, and is cut. Anything else that is wrong is damage. To tell the two apart, each
//! sync is followed by a **mark** in another file. It is never synced, so it may lag but can't lead.
//!
//! Only an erasure changes a record. Its new frames first go to a **journal**, from which a crash is redone.

use serde::{Deserialize, Serialize};

use super::error::{Result, StoreError};
use super::record::{HEAD_BYTES, Moment, Record, frame_length};
use crate::{Blob, Digest, OwnerId, codec};

/// The store's format.
const FORMAT: u32 = 5;
const MAGIC: &[u8; 12] = b"creatura log";
/// Where the first record lies.
pub const HEADING_BYTES: u64 = 16;
/// One read brings most records whole.
const READ_BYTES_USUAL: u64 = 1024;
/// How much is read at a time in the search for an `End` record, and the longest frame of one.
const SEARCH_BYTES: usize = 1 << 20;
const END_BYTES_MAX: usize = 64;
/// The least that a disk writes as one.
pub(super) const SECTOR_BYTES: u64 = 512;
/// A disk with less than this left counts as full.
const ROOM_BYTES_MIN: u64 = 64 << 10;

/// The file that holds a log, and the one beside it that holds the mark.
pub trait LogFile: Send {
    /// Its length.
    fn size(&self) -> Result<u64>;

    /// Fills `buffer` from `position`.
    fn read(&self, position: u64, buffer: &mut [u8]) -> Result<()>;

    /// Writes at its end, or writes its last bytes again. A failure may leave a part written.
    fn write(&mut self, position: u64, bytes: &[u8]) -> Result<()>;

    /// Writes over bytes that are there. A crash may leave any part of them as it was.
    fn overwrite(&mut self, position: u64, bytes: &[u8]) -> Result<()>;

    /// Replaces the journal. Unless that is empty, it is durable on return.
    fn set_journal(&mut self, journal: &[u8]) -> Result<()>;

    /// The journal, or whatever a crash has left of it.
    fn journal(&self) -> Vec<u8>;

    /// Shortens it.
    fn cut(&mut self, size: u64) -> Result<()>;

    /// Returns once all that was written would survive a crash.
    fn sync(&mut self) -> Result<()>;

    /// Replaces the mark, if it can.
    fn set_mark(&mut self, mark: &[u8]);

    /// The mark, or whatever a crash has left of it.
    fn mark(&self) -> Vec<u8>;

    /// How many more bytes its disk has room for.
    fn room(&self) -> u64;

    /// Differs between a file and its copy, as far as that can be told.
    fn site(&self) -> u64;
}

/// The end of a transaction, in one log and no other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    /// Where its `End` record lies, and what that record begins with.
    last: Option<(u64, [u8; HEAD_BYTES])>,
    pub(crate) position: u64,
}

impl Bookmark {
    pub(crate) const START: Self = Self { last: None, position: HEADING_BYTES };

    /// The end of the `End` record whose frame lies at `position`.
    fn after(position: u64, frame: &[u8]) -> Self {
        let last = frame.first_chunk().map(|head| (position, *head));
        Self { last, position: position + frame.len() as u64 }
    }

    fn to_mark(self) -> Vec<u8> {
        let mut mark = codec::encode(&self);
        mark.resize(32, 0);
        mark.extend(Digest::of("creatura log mark", &[&mark]).0);
        mark
    }

    fn from_mark(mark: &[u8]) -> Self {
        codec::decode_start(mark).filter(|it: &Self| it.to_mark() == mark).unwrap_or(Self::START)
    }
}

/// A transaction, as it was logged.
pub(crate) struct Transaction {
    /// Each with its position.
    pub(crate) records: Vec<(u64, Record)>,
    pub(crate) moment: Moment,
    pub(crate) end: Bookmark,
}

pub(crate) struct Log {
    file: Box<dyn LogFile>,
    /// All before this is durable.
    end: Bookmark,
    /// The records of the transaction in progress.
    draft: Vec<u8>,
    /// Whether one of them could not be read back.
    is_oversized: bool,
    /// What the last write needed, if there was no room for it.
    refused_bytes: u64,
    failure: Option<StoreError>,
}

/// The bytes of an empty log.
pub(super) fn heading() -> Vec<u8> {
    [&MAGIC[..], &FORMAT.to_be_bytes()].concat()
}

impl Log {
    /// Cuts a torn tail. It reads only what follows the mark, and what is `known` to be durable.
    pub(super) fn open(file: Box<dyn LogFile>, known: Bookmark) -> Result<Self> {
        let (size, mark) = (file.size()?, Bookmark::from_mark(&file.mark()));
        let mut heading = [0; HEADING_BYTES as usize];
        file.read(0, &mut heading)?;
        match heading
            .strip_prefix(MAGIC)
            .and_then(<[u8]>::first_chunk)
            .map(|it| u32::from_be_bytes(*it))
        {
            Some(FORMAT) => {}
            Some(format) if format > FORMAT => return Err(StoreError::Newer(format)),
            _ => return Err(StoreError::damaged("its log has no heading")),
        }
        let end = Bookmark { last: None, position: size };
        let mut log = Self {
            file,
            end,
            draft: Vec::new(),
            is_oversized: false,
            refused_bytes: 0,
            failure: None,
        };
        log.require(mark).and(log.require(known))?;
        log.redo()?;
        let mut sound = if known.position > mark.position { known } else { mark };
        let mut last_start = sound.position;
        while sound.position < size {
            match log.try_transaction(sound.position)? {
                Ok(transaction) => (last_start, sound) = (sound.position, transaction.end),
                Err(bad) if log.is_torn(sound.position, bad)? => {
                    log.file.cut(sound.position)?;
                    break;
                }
                Err(bad) => return Err(damage(bad)),
            }
        }
        log.end = sound;
        // A process may have been killed before its sync. Or that failed, and Linux, which then takes
        // the pages for clean, would never write them.
        if size > mark.position {
            if last_start < sound.position {
                let last = log.bytes(last_start, sound.position - last_start)?;
                match log.file.write(last_start, &last) {
                    Err(StoreError::Full) => {}
                    written => written?,
                }
            }
            log.file.sync()?;
            log.file.set_mark(&sound.to_mark());
        }
        Ok(log)
    }

    /// Puts each record in the place of a longer one.
    pub(crate) fn rewrite(&mut self, records: &[(u64, Record)]) -> Result<()> {
        self.failure().map_or(Ok(()), Err)?;
        let mut frames = Vec::new();
        for (position, record) in records {
            let length = self.read_on(*position)?.1 - position;
            let frame =
                record.frame_over(*position, length as usize).ok_or(StoreError::Oversized)?;
            frames.push((*position, Blob::from(frame)));
        }
        let journal = codec::encode(&(self.end, &frames));
        self.file.set_journal(&[&journal_hash(&journal).0[..], &journal].concat())?;
        // A frame may now be torn, and only opening mends that.
        self.overwrite(&frames).inspect_err(|error| self.failure = Some(error.clone()))
    }

    fn overwrite(&mut self, frames: &[(u64, Blob)]) -> Result<()> {
        frames.iter().try_for_each(|(position, frame)| self.file.overwrite(*position, frame))?;
        self.file.sync()?;
        // If it stays, redoing it does no harm.
        _ = self.file.set_journal(&[]);
        Ok(())
    }

    /// Finishes the journal's work, if that is whole and is this log's.
    fn redo(&mut self) -> Result<()> {
        let bytes = self.file.journal();
        let journal =
            bytes.split_first_chunk().filter(|(hash, rest)| journal_hash(rest).0 == **hash);
        match journal.and_then(|(_, rest)| codec::decode::<(Bookmark, Vec<(u64, Blob)>)>(rest)) {
            Some((end, frames)) if self.require(end).is_ok() => self.overwrite(&frames),
            _ => Ok(()),
        }
    }

    /// Fails unless `bookmark` is of this log.
    pub(crate) fn require(&self, bookmark: Bookmark) -> Result<()> {
        let Some((position, _)) = bookmark.last else { return Ok(()) };
        let found = Bookmark::after(position, &self.frame(position)?);
        (found == bookmark)
            .then_some(())
            .ok_or_else(|| StoreError::damaged("its last writes are gone"))
    }

    /// Whether the record at `bad`, in the transaction from `start`, has parts that were never
    /// written, and no later transaction was begun.
    fn is_torn(&self, start: u64, bad: u64) -> Result<bool> {
        let (size, frame) = (self.end.position, self.frame(bad)?);
        let end = bad + frame_length(&frame).unwrap_or(HEAD_BYTES) as u64;
        if self.has_later_transaction(bad)? {
            return Ok(false);
        } else if end > size {
            return Ok(true);
        }
        for sector in bad / SECTOR_BYTES..end.div_ceil(SECTOR_BYTES) {
            let from = start.max(sector * SECTOR_BYTES);
            if self.bytes(from, (sector + 1) * SECTOR_BYTES - from)?.iter().all(|byte| *byte == 0) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether anything follows a sound `End` record that lies after `position`.
    fn has_later_transaction(&self, position: u64) -> Result<bool> {
        for start in (position..self.end.position).step_by(SEARCH_BYTES) {
            let bytes = self.bytes(start, (SEARCH_BYTES + END_BYTES_MAX) as u64)?;
            for (at, position) in (0..bytes.len()).zip(start..) {
                let frame = &bytes[at..bytes.len().min(at + END_BYTES_MAX)];
                if let Some((Record::End(_), length)) = Record::unframe(position, frame) {
                    return Ok(position + (length as u64) < self.end.position);
                }
            }
        }
        Ok(false)
    }

    /// As many as there are of `count` bytes from `position`.
    fn bytes(&self, position: u64, count: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; count.min(self.end.position.saturating_sub(position)) as usize];
        if !bytes.is_empty() {
            self.file.read(position, &mut bytes)?;
        }
        Ok(bytes)
    }

    /// As much as there is of the frame at `position`, unchecked.
    fn frame(&self, position: u64) -> Result<Vec<u8>> {
        let mut bytes = self.bytes(position, READ_BYTES_USUAL)?;
        match frame_length(&bytes) {
            Some(length) if length > bytes.len() => return self.bytes(position, length as u64),
            Some(length) => bytes.truncate(length),
            None => {}
        }
        Ok(bytes)
    }

    /// The record at `position`, be it durable or staged.
    pub(crate) fn read(&self, position: u64) -> Result<Record> {
        self.read_on(position).map(|(record, _)| record)
    }

    /// The same, and where the next one lies.
    pub(crate) fn read_on(&self, position: u64) -> Result<(Record, u64)> {
        let found = match position.checked_sub(self.end.position) {
            Some(at) => {
                Record::unframe(position, self.draft.get(at as usize..).unwrap_or_default())
            }
            None => Record::unframe(position, &self.frame(position)?),
        };
        found
            .map(|(record, length)| (record, position + length as u64))
            .ok_or_else(|| damage(position))
    }

    /// The transaction that begins at `position`.
    pub(crate) fn transaction(&self, position: u64) -> Result<Transaction> {
        self.try_transaction(position)?.map_err(damage)
    }

    /// The same, or the position of its first record that is not sound.
    fn try_transaction(&self, mut position: u64) -> Result<Result<Transaction, u64>> {
        let mut records = Vec::new();
        loop {
            let frame = self.frame(position)?;
            match Record::unframe(position, &frame) {
                None => return Ok(Err(position)),
                Some((Record::End(moment), _)) => {
                    let end = Bookmark::after(position, &frame);
                    return Ok(Ok(Transaction { records, moment, end }));
                }
                Some((record, length)) => {
                    records.push((position, record));
                    position += length as u64;
                }
            }
        }
    }

    /// Whose ledger it is, unless it is empty.
    pub(crate) fn owner(&self) -> Result<Option<OwnerId>> {
        match (self.end != Bookmark::START).then(|| self.read(HEADING_BYTES)).transpose()? {
            None => Ok(None),
            Some(Record::Owner(owner)) => Ok(Some(owner)),
            Some(_) => Err(damage(HEADING_BYTES)),
        }
    }

    pub(crate) fn end(&self) -> Bookmark {
        self.end
    }

    /// Adds a record to the transaction in progress, and says where it will lie.
    pub(crate) fn stage(&mut self, record: &Record) -> u64 {
        let position = self.end.position + self.draft.len() as u64;
        let start = self.draft.len();
        record.frame(position, &mut self.draft);
        self.is_oversized |= frame_length(&self.draft[start..]).is_none();
        position
    }

    pub(crate) fn staged_bytes(&self) -> usize {
        self.draft.len()
    }

    pub(crate) fn discard(&mut self) {
        (self.draft, self.is_oversized) = (Vec::new(), false);
    }

    /// Makes what is staged durable, or else leaves no trace of it.
    pub(crate) fn commit(&mut self, moment: Moment) -> Result<()> {
        if self.draft.is_empty() {
            return Ok(());
        } else if self.is_oversized {
            return Err(StoreError::Oversized);
        }
        let (start, last) = (self.end.position, self.stage(&Record::End(moment)));
        let draft = std::mem::take(&mut self.draft);
        self.failure().map_or(Ok(()), Err)?;
        if let Err(error) = self.file.write(start, &draft).and_then(|()| self.file.sync()) {
            self.refused_bytes = draft.len() as u64;
            self.failure = self.file.cut(start).and_then(|()| self.file.sync()).err();
            return Err(error);
        }
        self.refused_bytes = 0;
        self.end = Bookmark::after(last, &draft[(last - start) as usize..]);
        self.file.set_mark(&self.end.to_mark());
        Ok(())
    }

    /// Why it may hold a write that has failed, so that it must be opened again.
    pub(super) fn failure(&self) -> Option<StoreError> {
        self.failure.clone()
    }

    /// Whether there is room for a write, and for the last one if that was refused.
    pub(crate) fn has_room(&self) -> bool {
        self.file.room() >= ROOM_BYTES_MIN + self.refused_bytes
    }

    pub(crate) fn site(&self) -> u64 {
        self.file.site()
    }
}

fn journal_hash(journal: &[u8]) -> Digest {
    Digest::of("creatura log journal", &[journal])
}

fn damage(position: u64) -> StoreError {
    StoreError::Damaged(format!("its log is unreadable at byte {position}"))
}

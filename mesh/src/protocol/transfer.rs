//! Moving sealed files, as the side that asks: fetching one, or stocking a hub with this vessel's.
//!
//! The receiving file store says how much it has, and each chunk goes on from there, so a transfer
//! resumes after any interruption. A file counts only once it has its hash.

use std::time::Duration;

use creatura_ledger::Digest;
use creatura_ledger::files::{FileStore, Stock};
use creatura_ledger::store::StoreError;

use super::shared::Result;
use super::{Failure, Now, Shared};
use crate::wire::{FILES_MAX, Op, Reply};

/// Files older than a hub keeps them by default are not offered again to one that was wiped.
const OFFER_AGE_MAX: Duration = Duration::from_secs(90 * 24 * 60 * 60);
/// How often a hub may lose what it was sent.
const SETBACKS_MAX: u32 = 3;
/// Less than any honest chunk but a file's last. A peer that trickles would never be given up.
const CHUNK_BYTES_MIN: u64 = 4096;

pub(super) struct Transfer {
    /// Each file's hash, size and bytes done. The last is the one that is moving.
    files: Vec<(Digest, u64, u64)>,
    stage: Stage,
    /// Why some file was passed over.
    trouble: Option<Failure>,
    pub(super) progress: (u64, u64),
}

enum Stage {
    /// `fresh` says that every byte so far came from this peer.
    Fetch {
        fresh: bool,
    },
    Offer,
    Send {
        setbacks: u32,
    },
}

impl Transfer {
    pub(super) fn fetch(artifact: Digest, size: u64) -> Self {
        Self::new(vec![(artifact, size, 0)], Stage::Fetch { fresh: false })
    }

    pub(super) fn stock(shared: &Shared, only: Option<Digest>, now: Now) -> Self {
        let since = now.wall.before(OFFER_AGE_MAX);
        let own = shared.file_store.iter().flat_map(|file_store| file_store.own(since, FILES_MAX));
        let own = own.filter(|(id, _)| only.is_none_or(|only| only == *id));
        Self::new(own.map(|(id, size)| (id, size, 0)).collect(), Stage::Offer)
    }

    fn new(files: Vec<(Digest, u64, u64)>, stage: Stage) -> Self {
        Self { files, stage, trouble: None, progress: (0, 0) }
    }

    pub(super) fn is_fetch(&self) -> bool {
        matches!(self.stage, Stage::Fetch { .. })
    }

    /// What to ask next; `None` when all is done.
    pub(super) fn next(&mut self, shared: &Shared, chunk_bytes: usize) -> Result<Option<Op>> {
        let Some((artifact, size, offset)) = self.files.last_mut() else {
            return self.trouble.take().map_or(Ok(None), Err);
        };
        let (artifact, size, file_store) = (*artifact, *size, file_store(shared)?);
        let op = match &mut self.stage {
            Stage::Fetch { fresh } => {
                *offset = match file_store.stock(artifact, size) {
                    Stock::Part(have) => have,
                    Stock::Whole => return Ok(None),
                    _ => return Err(Failure::File(OVERSIZED)),
                };
                *fresh |= *offset == 0;
                Op::ReadFile { artifact, offset: *offset, bytes_max: chunk_bytes as u32 }
            }
            Stage::Offer => {
                let files = self.files.iter().map(|&(artifact, size, _)| (artifact, size));
                return Ok(Some(Op::OfferFiles(files.collect())));
            }
            Stage::Send { .. } => {
                let bytes =
                    file_store.read(artifact, *offset, chunk_bytes).map_err(StoreError::from)?;
                let bytes = bytes.ok_or(Failure::File("the file is gone from this machine"))?;
                Op::WriteFile { artifact, size, offset: *offset, bytes: bytes.into() }
            }
        };
        self.progress = (*offset, size);
        Ok(Some(op))
    }

    pub(super) fn absorb(&mut self, shared: &Shared, reply: Reply) -> Result<()> {
        let &(artifact, size, offset) = self.files.last().ok_or(Failure::Nonsense)?;
        match (&mut self.stage, reply) {
            (Stage::Fetch { .. }, Reply::Chunk(Err(Stock::Expired))) => Err(Failure::File(EXPIRED)),
            (Stage::Fetch { .. }, Reply::Chunk(Err(_))) => Err(Failure::File(ABSENT)),
            (Stage::Fetch { .. }, Reply::Chunk(Ok(bytes)))
                if (bytes.len() as u64) < CHUNK_BYTES_MIN.min(size.saturating_sub(offset)) =>
            {
                Err(Failure::File(MISMATCH))
            }
            (Stage::Fetch { fresh }, Reply::Chunk(Ok(bytes))) => {
                let stock = file_store(shared)?.append(artifact, size, offset, &bytes);
                // A start that came from elsewhere may be what was wrong, so that is fetched again.
                let bad = stock.map_err(StoreError::from)? == Stock::Mismatch && *fresh;
                if bad { Err(Failure::File(MISMATCH)) } else { Ok(()) }
            }
            (Stage::Offer, Reply::Stocks(stocks)) if stocks.len() == self.files.len() => {
                let offered = std::mem::take(&mut self.files);
                for ((artifact, size, _), stock) in offered.into_iter().zip(stocks) {
                    self.follow(artifact, size, stock);
                }
                self.stage = Stage::Send { setbacks: 0 };
                Ok(())
            }
            (Stage::Send { setbacks }, Reply::Stocks(stocks)) if stocks.len() == 1 => {
                let least = offset + CHUNK_BYTES_MIN;
                *setbacks += u32::from(matches!(stocks[0], Stock::Part(have) if have < least));
                if *setbacks > SETBACKS_MAX {
                    return Err(Failure::Stalled);
                }
                self.files.pop();
                self.follow(artifact, size, stocks[0]);
                Ok(())
            }
            _ => Err(Failure::Nonsense),
        }
    }

    /// Queues the rest of a file, by what the hub says that it has.
    fn follow(&mut self, artifact: Digest, size: u64, stock: Stock) {
        match stock {
            Stock::Whole | Stock::Expired => {}
            Stock::Part(have) if have <= size => self.files.push((artifact, size, have)),
            Stock::NoRoom => self.trouble = Some(Failure::File("its quota for files is used up")),
            _ => self.trouble = Some(Failure::File(GARBLED)),
        }
    }
}

const MISMATCH: &str = "its copy does not match the ledger's hash";
const GARBLED: &str = "what it received does not match the file's hash";
const OVERSIZED: &str = "the ledger gives it a size that is over the limit";
const ABSENT: &str = "it does not have the file";
const EXPIRED: &str = "the file has expired there, at the end of its retention period";

fn file_store(shared: &Shared) -> Result<&FileStore> {
    shared.file_store.as_deref().ok_or(Failure::File("this node keeps no files"))
}

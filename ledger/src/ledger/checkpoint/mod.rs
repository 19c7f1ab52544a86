//! Checkpoints, by which a throw-away runner fetches what is open and what is new, and not the rest.
//!
//! Any set of entries is a ledger, so a checkpoint holds no verdicts. It only names entries and
//! articles, in **extracts** that a view makes and the owner signs: one of all that is open, and
//! one for each piece of work. A hub keeps them with the place in its log that they cover. A runner
//! takes the open one, those of the **topics** that it seeks, and the hub's log from that place on.
//!
//! So a hub can do no more with a checkpoint than without: it can hide entries, and not forge one.
//! It knows a topic only by an alias under the fleet's key, and so can't test a guess at a work's key.
//! Whenever an extract would not give the same verdicts as the whole ledger, the runner fetches that.

mod drafting;
mod following;
mod keeping;

use serde::{Deserialize, Serialize};

pub use self::drafting::Draft;
use crate::store::{Bookmark, Result, StoreError};
use crate::tables::Table;
use crate::trust::signed::public_key;
use crate::{Article, Batch, Blob, Digest, Entry, Flaw, Item, Ledger, Purpose, Signed, codec};

/// Items in the extract of all that is open.
pub const OPEN_ITEMS_MAX: usize = 8192;
/// The same in any other.
pub const ITEMS_MAX: usize = 512;
/// Topics in one request.
pub const TOPICS_MAX: usize = 16;

/// Stands for something that a runner can ask about. Only a view knows what.
pub type Topic = [u8; 16];

/// The start of the id of the key under which topics are aliased. Zeros if they are not.
type Prefix = [u8; 4];

/// The [`Extract::part`] of several.
pub type Parts = std::collections::BTreeSet<[u8; 16]>;

/// What a view's verdicts on one thing rest on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Extract {
    /// By which it is found.
    pub topic: Topic,
    /// Tells it from others of that topic. It replaces an earlier one of the same part.
    pub part: [u8; 16],
    /// `None` if only the whole ledger will do.
    pub items: Option<Vec<Item>>,
}

/// Something that has arrived since the last checkpoint.
#[derive(Clone, Copy)]
pub enum Logged<'a> {
    /// An entry, which may be void.
    Entry(&'a Entry),
    /// An article.
    Article(&'a Article),
}

/// An extract, with the owner's word on it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    extract: Extract,
    word: Signed,
}

/// What the owner signs.
#[derive(PartialEq, Serialize, Deserialize)]
enum Word {
    /// Under these revocations, all that this extract names is trusted.
    Extract { revocations: Digest, extract: Digest },
    /// These changes follow the last update that the hub took, in this start of it.
    Update { follows: Digest, life: u64, changes: Digest },
}

/// A position in one log.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    position: u64,
    /// Where its reader began, and so how far a checkpoint must cover to leave it no hole.
    start: u64,
    /// The log's end at the time, which shows whether it has gone back since.
    end: Bookmark,
}

/// How far the owner's log is reflected in a hub's extracts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Source {
    /// Random. Extracts of any other series count for nothing.
    series: u64,
    /// The owner's [`Table::LastStep`] throughout.
    last_step: u64,
    /// How each of its topics begins.
    prefix: Prefix,
    cursor: Cursor,
}

/// A part of a checkpoint, on its way from the owner to a hub.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Update {
    word: Signed,
    /// [`Changes`].
    changes: Blob,
}

#[derive(Serialize, Deserialize)]
struct Changes {
    source: Source,
    notes: Vec<Note>,
    /// In the last part: what is open, and how many of the hub's arrivals the owner held beforehand.
    open: Option<(Note, u64)>,
}

/// What a hub says of its checkpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Standing {
    /// The hash of the last update.
    last: Option<Digest>,
    source: Option<Source>,
    /// If it is of any use: the bytes of log that it does not cover, and the items that are open.
    lag: Option<(u64, u64)>,
}

/// A page of what a hub gives a runner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lead {
    /// The extracts that were asked for.
    pub notes: Vec<Note>,
    /// The next part of its log.
    pub batch: Batch,
    /// Where that goes on.
    pub next: Cursor,
}

impl Cursor {
    /// Whether the log had no more at the time.
    pub fn is_at_end(&self) -> bool {
        self.position >= self.end.position
    }
}

impl Ledger {
    fn cursor(&self, start: u64, position: u64) -> Cursor {
        Cursor { position, start, end: self.tables.store.log.end() }
    }

    /// What a hub knows `name` by. `None` while this vessel lacks the key.
    fn alias(&self, name: Topic) -> Result<Option<Topic>> {
        Ok(match self.writing_key() {
            Ok(Some((key, _))) => [&key.id[..size_of::<Prefix>()], &key.alias(&name).0]
                .concat()
                .first_chunk()
                .copied(),
            Ok(None) => Some(name),
            Err(StoreError::NoKey) => None,
            Err(error) => return Err(error),
        })
    }

    fn prefix(&self) -> Result<Prefix> {
        Ok(self
            .alias(Topic::default())?
            .and_then(|it| it.first_chunk().copied())
            .unwrap_or_default())
    }

    fn is_own(&self, cursor: Cursor) -> bool {
        self.tables.store.log.require(cursor.end).is_ok()
    }

    /// A step of a revocation changes which entries count, and the log does not say how.
    fn last_step(&self) -> Result<u64> {
        Ok(self.last_step_and_arrivals()?.0)
    }

    fn last_step_and_arrivals(&self) -> Result<(u64, u64)> {
        Ok(self.tables.get(&Table::LastStep.key())?.unwrap_or_default())
    }

    /// Whether the owner has signed it, under the revocations that are here.
    fn is_sound(&self, note: &Note) -> Result<bool> {
        Ok(self.check_word(&note.word, &self.word_on(&note.extract)?).is_ok())
    }

    fn check_word(&self, signed: &Signed, expected: &Word) -> Result<(), Flaw> {
        let is_expected = signed.peek::<Word>(Purpose::Checkpoint, self.fleet)? == *expected;
        is_expected.then_some(()).ok_or(Flaw::Tampered)?;
        signed.check(&public_key(&self.owner.0)?)
    }

    fn word_on(&self, extract: &Extract) -> Result<Word> {
        let revocations = self.tables.keys(&Table::Revocations.key(), |key| Ok(key.to_vec()))?;
        Ok(Word::Extract { revocations: hash(&revocations), extract: hash(extract) })
    }
}

fn hash(value: &impl Serialize) -> Digest {
    Digest::of("creatura checkpoint", &[&codec::encode(value)])
}

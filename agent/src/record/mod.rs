//! What an agent has earned across cases. It names no seat and no vessel, so it outlives both.

mod merge;

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::layer::{PREDICTIONS_KEPT, earns_release, keep_last};
use crate::locking::lock;
use crate::{Act, Memory, Verdict};

/// The version that is written, and the newest that is read.
pub const RECORD_VERSION: u32 = 1;
const RECORD_BYTES_MAX: u64 = 64 << 20;

/// Quarantine is never part of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// Whose it is.
    pub key: String,
    /// How many runs have ended.
    pub cases: u64,
    /// The control layer's part.
    pub memory: Memory,
    /// Those of regulators and extensions. One that nobody reads is kept as it is.
    #[serde(default)]
    parts: BTreeMap<String, Value>,
    /// By [`crate::World::name_if_real`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    real: BTreeMap<String, Acts>,
}

/// What it has done in one real world.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Acts {
    count: u64,
    /// Whether each of the last eight landed.
    recent: VecDeque<bool>,
    /// By tool: whether its last act landed.
    last: BTreeMap<String, bool>,
}

/// A record can't be read or kept.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RecordError(pub(crate) String);

impl RecordError {
    /// With its cause and remedy.
    pub fn new(message: impl ToString) -> Self {
        Self(message.to_string())
    }
}

impl Record {
    /// One with nothing earned.
    pub fn new(key: &str) -> Self {
        let (cases, memory, parts, real) = Default::default();
        Self { version: RECORD_VERSION, key: key.to_owned(), cases, memory, parts, real }
    }

    /// Whether its acts in the real world of this name let that release through there. It must have
    /// landed when it last ran, so a person has allowed it once.
    pub fn has_earned(&self, world: &str, release: &str) -> bool {
        let acts = self.real.get(world);
        acts.is_some_and(|acts| {
            acts.last.get(release) == Some(&true) && earns_release(&acts.recent)
        })
    }

    pub(crate) fn count(&mut self, world: &str, act: &Act) {
        let (acts, has_landed) =
            (self.real.entry(world.to_owned()).or_default(), act.verdict == Verdict::Landed);
        acts.count = acts.count.saturating_add(1);
        acts.last.insert(act.tool.id.clone(), has_landed);
        keep_last(&mut acts.recent, has_landed, PREDICTIONS_KEPT);
    }

    /// A regulator's or an extension's own part, or its default if there is none yet.
    pub fn part<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T, RecordError> {
        let part = self.parts.get(name).map(T::deserialize).transpose().map_err(|why| {
            RecordError(format!("the `{name}` part of record {} is damaged: {why}", self.key))
        });
        Ok(part?.unwrap_or_default())
    }

    /// Replaces a part.
    pub fn set_part(&mut self, name: &str, part: &impl Serialize) {
        self.parts.insert(name.to_owned(), json!(part));
    }
}

/// Where records are kept between cases.
pub trait RecordStore: Send {
    /// `None` if there is none under that key.
    fn load(&self, key: &str) -> Result<Option<Record>, RecordError>;

    /// Keeps what has changed from `loaded` to `record`, wholly or not at all. What other runs have
    /// saved meanwhile stays.
    fn save(&mut self, loaded: &Record, record: &Record) -> Result<(), RecordError>;
}

/// Records in memory. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Records(Arc<Mutex<BTreeMap<String, Record>>>);

impl RecordStore for Records {
    fn load(&self, key: &str) -> Result<Option<Record>, RecordError> {
        Ok(lock(&self.0).get(key).cloned())
    }

    fn save(&mut self, loaded: &Record, record: &Record) -> Result<(), RecordError> {
        let mut all = lock(&self.0);
        let merged = record.onto(all.get(&record.key), loaded);
        all.insert(record.key.clone(), merged);
        Ok(())
    }
}

/// One record as a JSON file, whatever its key. The first save makes it, and a lock beside it.
#[derive(Clone, Debug)]
pub struct RecordFile(pub PathBuf);

impl RecordStore for RecordFile {
    fn load(&self, key: &str) -> Result<Option<Record>, RecordError> {
        let (path, mut text) = (&self.0, String::new());
        let fails = |why: &dyn std::fmt::Display| {
            let path = path.display();
            RecordError(format!("can't read {path}: {why}; move it away to start afresh"))
        };
        let file = std::fs::File::open(path);
        match file.and_then(|file| file.take(RECORD_BYTES_MAX).read_to_string(&mut text)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|why| fails(&why))?,
        };
        let value: Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|why| fails(&why))?;
        if value["version"].as_u64() > Some(RECORD_VERSION.into()) {
            let path = path.display();
            return Err(RecordError(format!("{path} is from a newer Creatura; upgrade this one")));
        }
        let record = Record::deserialize(value).map_err(|why| fails(&why))?;
        Ok(Some(Record { key: key.to_owned(), ..record }))
    }

    fn save(&mut self, loaded: &Record, record: &Record) -> Result<(), RecordError> {
        let path = &self.0;
        let folder = path.parent().filter(|path| *path != Path::new("")).unwrap_or(Path::new("."));
        let write = || -> io::Result<()> {
            std::fs::create_dir_all(folder)?;
            let turn = std::fs::File::create(path.with_added_extension("lock"))?;
            turn.lock()?;
            let saved = self.load(&record.key).map_err(io::Error::other)?;
            let record = &record.onto(saved.as_ref(), loaded);
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec_pretty(record)?)?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            std::fs::File::open(folder)?.sync_all()
        };
        write().map_err(|why| RecordError(format!("can't save {}: {why}", path.display())))
    }
}

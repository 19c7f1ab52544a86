//! What an agent has earned across cases. It names no seat and no vessel, so it outlives both.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Memory;
use crate::locking::lock;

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
        let (cases, memory, parts) = Default::default();
        Self { version: RECORD_VERSION, key: key.to_owned(), cases, memory, parts }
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

    /// Replaces the one with that key, wholly or not at all.
    fn save(&mut self, record: &Record) -> Result<(), RecordError>;
}

/// Records in memory. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Records(Arc<Mutex<BTreeMap<String, Record>>>);

impl RecordStore for Records {
    fn load(&self, key: &str) -> Result<Option<Record>, RecordError> {
        Ok(lock(&self.0).get(key).cloned())
    }

    fn save(&mut self, record: &Record) -> Result<(), RecordError> {
        lock(&self.0).insert(record.key.clone(), record.clone());
        Ok(())
    }
}

/// One record as a JSON file, whatever its key. The file is made by the first save.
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

    fn save(&mut self, record: &Record) -> Result<(), RecordError> {
        let path = &self.0;
        let folder = path.parent().filter(|path| *path != Path::new("")).unwrap_or(Path::new("."));
        let write = || -> io::Result<()> {
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec_pretty(record)?)?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            std::fs::File::open(folder)?.sync_all()
        };
        write().map_err(|why| RecordError(format!("can't save {}: {why}", path.display())))
    }
}

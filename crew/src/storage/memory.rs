//! What each seat has been given to remember.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use creatura_actors::machine::now;
use creatura_actors::{Error, Result};
use creatura_ledger::{Name, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Storage;
use crate::content_hash;

const KEY_BYTES_MAX: usize = 200;
const TEXT_BYTES_MAX: usize = 16 << 10;
const MEMORY_BYTES_MAX: usize = 8 << 20;
/// Of what is recalled for one ask.
const RECALL_BYTES_MAX: usize = 32 << 10;

type Memory = BTreeMap<String, Record>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    /// `None` once it is purged.
    pub(crate) text: Option<String>,
    pub(crate) is_sealed: bool,
    /// Of the text, which this outlasts.
    hash: String,
    time: Timestamp,
}

impl Storage {
    pub(crate) fn acquire(&self, seat: &Name, key: &str, text: &str) -> Result<()> {
        let has_key = (1..=KEY_BYTES_MAX).contains(&key.trim().len());
        if !has_key || !(1..=TEXT_BYTES_MAX).contains(&text.len()) {
            bail!("a key has 1 to 200 bytes, and a text 1 byte to 16 KiB");
        }
        self.change(&file_of(seat), |memory: &mut Memory| {
            let size = |(key, record): (&String, &Record)| {
                key.len() + record.hash.len() + record.text.as_ref().map_or(0, String::len)
            };
            if memory.get(key).is_some_and(|record| record.is_sealed || record.text.is_none()) {
                bail!("{key} is sealed or purged, and can't be changed; use another key");
            } else if memory.iter().map(size).sum::<usize>() + text.len() > MEMORY_BYTES_MAX {
                bail!("this memory has its 8 MiB; purge something");
            }
            let (text, hash) = (Some(text.to_owned()), content_hash(&json!(text)));
            memory.insert(key.into(), Record { text, is_sealed: false, hash, time: now() });
            Ok(())
        })
    }

    /// Seals a record, or else purges it, if it is as it was `before` the person was asked. Gives its hash.
    pub(crate) fn close_record(
        &self,
        seat: &Name,
        key: &str,
        before: &Record,
        seals: bool,
    ) -> Result<String> {
        self.change(&file_of(seat), |memory: &mut Memory| {
            let record =
                memory.get_mut(key).filter(|it| it.text.is_some()).ok_or_else(|| unknown(key))?;
            if record.hash != before.hash {
                bail!("{key} has changed meanwhile, so nothing was done");
            }
            record.is_sealed = seals;
            record.text.take_if(|_| !seals);
            Ok(record.hash.clone())
        })
    }

    pub(crate) fn record(&self, seat: &Name, key: &str) -> Result<Record> {
        self.load::<Memory>(&file_of(seat))?.remove(key).ok_or_else(|| unknown(key))
    }

    /// As much as fits: first what shares most words with `ask`, and among equals the newest.
    pub(crate) fn recall(&self, seat: &Name, ask: &str) -> Result<Value> {
        let words = |text: &str| {
            BTreeSet::from_iter(text.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase))
        };
        let asked = words(ask);
        let mut records = Vec::from_iter(self.load::<Memory>(&file_of(seat))?);
        records.sort_by_cached_key(|(key, record)| {
            let own = words(&format!("{key} {}", record.text.as_deref().unwrap_or_default()));
            Reverse((own.intersection(&asked).map(String::len).sum::<usize>(), record.time))
        });
        let shown = records.into_iter().map(|(key, record)| match record.text {
            Some(text) => json!({ "key": key, "text": text, "sealed": record.is_sealed, "kept": record.time.to_string() }),
            None => json!({ "key": key, "purged": record.hash }),
        });
        let mut size = 0;
        let fits = |shown: &Value| {
            size += shown.to_string().len();
            size <= RECALL_BYTES_MAX
        };
        Ok(shown.take_while(fits).collect())
    }
}

fn file_of(seat: &Name) -> String {
    format!("memory-{seat}")
}

fn unknown(key: &str) -> Error {
    err!("nothing is kept under {key}")
}

//! What each seat has been given to remember.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use creatura_ledger::{Name, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Works;
use crate::crew::content_hash;
use crate::{Error, now};

const KEY_BYTES_MAX: usize = 200;
const TEXT_BYTES_MAX: usize = 16 << 10;
const MEMORY_BYTES_MAX: usize = 8 << 20;
/// Of what is recalled for one ask.
const RECALL_BYTES_MAX: usize = 32 << 10;

type Memory = BTreeMap<String, Record>;

#[derive(Serialize, Deserialize)]
pub(in crate::crew) struct Record {
    /// `None` once it is purged.
    pub(in crate::crew) text: Option<String>,
    pub(in crate::crew) is_sealed: bool,
    /// Of the text, which this outlasts.
    hash: String,
    time: Timestamp,
}

impl Works {
    pub(in crate::crew) fn acquire(&self, seat: &Name, key: &str, text: &str) -> Result<(), Error> {
        if !(1..=KEY_BYTES_MAX).contains(&key.trim().len())
            || !(1..=TEXT_BYTES_MAX).contains(&text.len())
        {
            return Err(Error::other("a key has 1 to 200 bytes, and a text 1 byte to 16 KiB"));
        }
        self.change(&book(seat), |memory: &mut Memory| {
            let size = |(key, it): (&String, &Record)| {
                key.len() + it.hash.len() + it.text.as_ref().map_or(0, String::len)
            };
            if memory.get(key).is_some_and(|it| it.is_sealed || it.text.is_none()) {
                return Err(Error::other(format!(
                    "{key} is sealed or purged, and can't be changed; use another key"
                )));
            } else if memory.iter().map(size).sum::<usize>() + text.len() > MEMORY_BYTES_MAX {
                return Err(Error::other("this memory has its 8 MiB; purge something"));
            }
            let (text, hash) = (Some(text.to_owned()), content_hash(&json!(text)));
            memory.insert(key.into(), Record { text, is_sealed: false, hash, time: now() });
            Ok(())
        })
    }

    /// Seals a record, or else purges it, if it is as it was `before` the person was asked. Gives its hash.
    pub(in crate::crew) fn close_record(
        &self,
        seat: &Name,
        key: &str,
        before: &Record,
        seals: bool,
    ) -> Result<String, Error> {
        self.change(&book(seat), |memory: &mut Memory| {
            let record =
                memory.get_mut(key).filter(|it| it.text.is_some()).ok_or_else(|| unknown(key))?;
            if record.hash != before.hash {
                return Err(Error::other(format!(
                    "{key} has changed meanwhile, so nothing was done"
                )));
            }
            record.is_sealed = seals;
            record.text.take_if(|_| !seals);
            Ok(record.hash.clone())
        })
    }

    pub(in crate::crew) fn record(&self, seat: &Name, key: &str) -> Result<Record, Error> {
        self.load::<Memory>(&book(seat))?.remove(key).ok_or_else(|| unknown(key))
    }

    /// As much as fits: first what shares most words with `ask`, and among equals the newest.
    pub(in crate::crew) fn recall(&self, seat: &Name, ask: &str) -> Result<Value, Error> {
        let words = |text: &str| {
            BTreeSet::from_iter(text.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase))
        };
        let (asked, mut records, mut room) =
            (words(ask), Vec::from_iter(self.load::<Memory>(&book(seat))?), RECALL_BYTES_MAX);
        records.sort_by_cached_key(|(key, it)| {
            let own = words(&format!("{key} {}", it.text.as_deref().unwrap_or_default()));
            Reverse((own.intersection(&asked).map(String::len).sum::<usize>(), it.time))
        });
        let shown = records.into_iter().map(|(key, it)| match it.text {
            Some(text) => json!({ "key": key, "text": text, "sealed": it.is_sealed, "kept": it.time.to_string() }),
            None => json!({ "key": key, "purged": it.hash }),
        });
        Ok(shown
            .take_while(|it| {
                room.checked_sub(it.to_string().len()).map(|left| room = left).is_some()
            })
            .collect())
    }
}

fn book(seat: &Name) -> String {
    format!("memory-{seat}")
}

fn unknown(key: &str) -> Error {
    Error::other(format!("nothing is kept under {key}"))
}

//! What each seat has been given to remember.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use creatura_actors::machine::now;
use creatura_actors::{Error, Result};
use creatura_ledger::{Name, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Storage;
use super::talks::Seen;
use crate::{Ask, content_hash};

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
    pub(crate) hash: String,
    time: Timestamp,
    /// Those in which it was written, whose earlier asks may have given its words.
    #[serde(default)]
    sessions: BTreeSet<String>,
}

/// A record of a seat's memory.
#[derive(Serialize)]
pub struct Kept {
    /// The seat.
    pub seat: Name,
    /// Its key.
    pub key: String,
    /// `None` once it is purged.
    pub text: Option<String>,
    /// Whether it can't be changed.
    pub sealed: bool,
    /// Of its text.
    pub hash: String,
    /// When it was written, as RFC 3339.
    pub time: String,
}

impl Storage {
    /// One seat's, or every seat's.
    pub(crate) fn memory(&self, seat: Option<&Name>) -> Result<Vec<Kept>> {
        let seat_of = |file: std::fs::DirEntry| {
            file.file_name()
                .to_str()?
                .strip_prefix("memory-")?
                .strip_suffix(".v1.json")?
                .parse()
                .ok()
        };
        let seats = BTreeSet::<Name>::from_iter(self.files_in("").filter_map(seat_of));
        let mut all = Vec::new();
        for own in seats.iter().filter(|own| seat.is_none_or(|seat| seat == *own)) {
            for (key, Record { text, is_sealed, hash, time, .. }) in
                self.load::<Memory>(&file_of(own))?
            {
                let (seat, time) = (own.clone(), time.to_string());
                all.push(Kept { seat, key, text, sealed: is_sealed, hash, time });
            }
        }
        Ok(all)
    }

    /// Erases the texts of records that are as they were `before`, and every kept ask that saw or
    /// quotes one. Gives how many asks that was.
    pub(crate) fn purge(&self, seat: &Name, before: &[(String, String)]) -> Result<usize> {
        let mut memory = self.load::<Memory>(&file_of(seat))?;
        let mut sessions = BTreeSet::new();
        for (key, text) in before {
            sessions.append(&mut unchanged(&mut memory, key, text)?.sessions);
        }
        // Asks go first, so that a purge which is cut short can be made again; and then any that ended meanwhile.
        let first = self.forget_talks_of(seat, before, &sessions)?;
        self.change(&file_of(seat), |memory: &mut Memory| {
            before.iter().try_for_each(|(key, text)| {
                let record = unchanged(memory, key, text)?;
                (record.text, record.is_sealed) = (None, false);
                Ok(())
            })
        })?;
        Ok(first + self.forget_talks_of(seat, before, &sessions)?)
    }

    /// Whether any of these has been purged.
    pub(super) fn has_purged(&self, seen: &Seen) -> Result<bool> {
        for (seat, keys) in &seen.0 {
            let memory = self.load::<Memory>(&file_of(seat))?;
            if keys.iter().any(|key| memory.get(key).is_some_and(|it| it.text.is_none())) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// It replaces a text only if that is the `old` one.
    pub(crate) fn acquire(
        &self,
        Ask { seat, session, .. }: &Ask,
        key: &str,
        text: &str,
        old: Option<&str>,
    ) -> Result<()> {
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
            } else if memory.get(key).and_then(|record| record.text.as_deref()) != old {
                return Err(changed(key));
            } else if memory.iter().map(size).sum::<usize>() + text.len() > MEMORY_BYTES_MAX {
                bail!("this memory has its 8 MiB; purge something");
            }
            let (text, hash) = (Some(text.to_owned()), content_hash(&json!(text)));
            let mut sessions = memory.remove(key).map(|old| old.sessions).unwrap_or_default();
            sessions.insert(session.clone());
            memory
                .insert(key.into(), Record { text, is_sealed: false, hash, time: now(), sessions });
            Ok(())
        })
    }

    /// Only if it still has the `text` that the person was shown.
    pub(crate) fn seal(&self, seat: &Name, key: &str, text: &str) -> Result<()> {
        self.change(&file_of(seat), |memory: &mut Memory| {
            unchanged(memory, key, text).map(|record| record.is_sealed = true)
        })
    }

    pub(crate) fn record(&self, seat: &Name, key: &str) -> Result<Record> {
        self.load::<Memory>(&file_of(seat))?.remove(key).ok_or_else(|| unknown(key))
    }

    /// As much as fits: first what shares most words with `ask`, and among equals the newest.
    pub(crate) fn recall(&self, seat: &Name, ask: &str, seen: &mut Seen) -> Result<Value> {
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
        let shown = Vec::from_iter(shown.take_while(fits));
        let texts = shown.iter().filter(|it| it["text"].is_string());
        texts.filter_map(|it| it["key"].as_str()).for_each(|key| seen.add(seat, key));
        Ok(shown.into())
    }
}

fn file_of(seat: &Name) -> String {
    format!("memory-{seat}")
}

fn unchanged<'a>(memory: &'a mut Memory, key: &str, text: &str) -> Result<&'a mut Record> {
    memory.get_mut(key).filter(|it| it.text.as_deref() == Some(text)).ok_or_else(|| changed(key))
}

fn changed(key: &str) -> Error {
    err!("{key} has changed meanwhile, so nothing was done")
}

fn unknown(key: &str) -> Error {
    err!("nothing is kept under {key}")
}

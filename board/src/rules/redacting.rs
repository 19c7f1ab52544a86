//! What a redaction may erase. No verdict rests on an entry's text, but one from before encryption
//! can only be erased whole.

use std::collections::{BTreeMap, BTreeSet};

use creatura_ledger::store::Result;
use creatura_ledger::{Entry, Line, OwnerKey, Place, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Board, ClaimRef, Payload};

/// An entry that has text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Redactable {
    /// The entry.
    pub line: Line,
    /// Its texts.
    pub texts: Vec<String>,
    /// Whether they must stay, since a verdict rests on the payload that they are one with.
    pub is_needed: bool,
}

impl Board {
    /// Those of `places` that have text, and the entries on their keys that repeat any of it, as a
    /// claim does its task's title. They are in ledger order.
    pub fn redactable(&self, places: &[Place], now: Timestamp) -> Result<Vec<Redactable>> {
        let (mut entries, mut texts, mut keys) =
            (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
        for place in places {
            let entry = self.entry(*place)?;
            keys.extend(Payload::of(&entry).works().map(|work| work.key.trail().as_ref().to_vec()));
            texts.extend(entry.texts());
            entries.insert(entry.order(), entry);
        }
        for entry in keys.into_iter().flat_map(|trail| self.listed(&trail.into())) {
            let entry = entry?;
            if entry.texts().iter().any(|text| texts.contains(text)) {
                entries.insert(entry.order(), entry);
            }
        }
        let describe = |entry: Entry| {
            let (line, is_needed) = (self.line(entry.place())?, self.is_needed(&entry, now)?);
            Ok(Redactable { line, texts: entry.texts(), is_needed })
        };
        entries.into_values().filter(|entry| !entry.texts().is_empty()).map(describe).collect()
    }

    /// Erases the text of those of `places` that can do without, and gives how many they are.
    pub fn redact_texts(
        &mut self,
        owner: &OwnerKey,
        places: &[Place],
        now: Timestamp,
    ) -> Result<usize> {
        let mut free = Vec::new();
        for place in places {
            let entry = self.entry(*place)?;
            free.extend(
                (!entry.texts().is_empty() && !self.is_needed(&entry, now)?).then_some(*place),
            );
        }
        self.redact(owner, &free, now).map(|()| free.len())
    }

    fn is_needed(&self, entry: &Entry, now: Timestamp) -> Result<bool> {
        Ok(match Payload::of(entry) {
            _ if !entry.is_erased_whole() => !entry.has_parts(),
            _ if entry.kind().starts_with("x-") => false,
            Payload::Warning(_) | Payload::Comment(_) => false,
            // A step keeps its claim alive.
            Payload::Progress(step) => {
                let claim = self.claim(ClaimRef::new(&step.work, entry.cell(), step.claim), now)?;
                claim.is_none_or(|claim| claim.ended.is_none())
            }
            _ => true,
        })
    }
}

//! Nothing is written in the clear or for the revoked to read, and redacted text leaves every disk.
//! This has the owner's key, and so reads whatever anyone could.

use std::collections::{BTreeMap, BTreeSet};

use creatura_ledger::store::HEADING_BYTES;
use creatura_ledger::sync::RawEntry;
use creatura_ledger::{Blob, Digest, OwnerKey, Place, REDACTED, VesselId};
use memchr::memmem;

use super::writings::logged;
use super::{Check, Record, Replica, Verdict};

type KeyId = [u8; 8];
/// A key's id and number, whom it shuns, and its shares.
type Shares = (KeyId, u64, Vec<[u8; 8]>, Vec<(VesselId, Blob)>);

pub(super) struct Privacy {
    pub(super) owner: OwnerKey,
    /// By key: its number, and the vessels that it was sealed for.
    keys: BTreeMap<KeyId, (u64, BTreeSet<VesselId>)>,
    /// By entry: the articles that redact it.
    redacted: BTreeMap<Digest, Vec<Digest>>,
}

impl Privacy {
    pub(super) fn new(owner: OwnerKey) -> Self {
        Self { owner, keys: BTreeMap::new(), redacted: BTreeMap::new() }
    }

    pub(super) fn is_redacted(&self, entry: Digest) -> bool {
        self.redacted.contains_key(&entry)
    }
}

impl Record {
    pub(super) fn note_key(&mut self, (id, number, _, shares): Shares) {
        let keys = &mut self.privacy.keys;
        let is_rival = keys.values().any(|(other, _)| *other == number);
        if !keys.contains_key(&id) {
            self.news
                .push(format!("  makes {}key {number}", if is_rival { "a rival " } else { "" }));
        }
        keys.entry(id).or_insert((number, BTreeSet::new())).1.extend(shares.iter().map(|it| it.0));
    }

    pub(super) fn note_redaction(&mut self, article: Digest, places: Vec<Place>) {
        for place in places {
            self.privacy.redacted.entry(Digest(place.id.0)).or_default().push(article);
        }
    }

    /// An honest machine has written an entry with this `payload`.
    pub(super) fn check_key(&self, me: usize, entry: Digest, payload: &[u8]) -> Verdict {
        let (who, entry) = (&self.names[me], entry.short());
        let key = payload.strip_prefix(&[0xff]).and_then(<[u8]>::first_chunk);
        let Some((number, readers)) = key.and_then(|id| self.privacy.keys.get(id)) else {
            return Check::Secrecy
                .fails(format!("{who} writes {entry} under no key of the owner's"));
        };
        // An owner that has gone back makes rival keys, of which a writer may have none better.
        let is_promised = !self.holders.lapses.contains_key(&0);
        match readers.iter().any(|it| self.knows_revoked(me, Some(*it))) && is_promised {
            true => Check::Secrecy.fails(format!(
                "{who} writes {entry} under key {number}, which it knows a revoked vessel to have"
            )),
            false => Ok(()),
        }
    }

    /// A disk that has a redaction has none of its text.
    pub(crate) fn check_erasures(&self, replica: &Replica<'_>) -> Verdict {
        let kept = logged(replica.disk, HEADING_BYTES).0;
        let ids = BTreeSet::from_iter(kept.iter().map(|(signed, _)| signed.hash()));
        for (header, payload) in
            kept.into_iter().filter_map(|(signed, payload)| Some((signed, payload?)))
        {
            let id = header.hash();
            if self.privacy.redacted.get(&id).is_some_and(|by| by.iter().any(|it| ids.contains(it)))
            {
                let read =
                    RawEntry { header, payload }.read(&self.privacy.owner).unwrap_or_default();
                if memmem::find(&read, REDACTED.as_bytes()).is_none() {
                    let who = &self.names[replica.machine];
                    return Check::Secrecy.fails(format!(
                        "{who} still has the text of {}, which is redacted",
                        id.short()
                    ));
                }
            }
        }
        Ok(())
    }
}

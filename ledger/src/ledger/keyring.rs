//! The fleet's keys: which there are, which this vessel holds, and under which it writes.
//!
//! The owner makes a key, and seals a **share** of it for each member. A key names the revoked nodes
//! that it **shuns**. So a writer can tell that a revocation's key has yet to arrive, and another copy
//! of the owner's key, which has not heard of that revocation, seals it for none of them.

use std::collections::BTreeSet;

use data_encoding::BASE64;
use serde::{Deserialize, Serialize};

use crate::privacy::{FleetKey, Reader};
use crate::store::{Result, StoreError};
use crate::tables::{self, Table};
use crate::trust::charter::{Content, KeyId, Shares, Shunned};
use crate::{Article, ArticleId, Ledger, OwnerKey, Signed, Timestamp, VesselId};

/// Together these keep an article within an envelope. A key shuns those that were revoked last.
const SHARES_PER_ARTICLE_MAX: usize = 250;
const SHUNNED_MAX: usize = 4000;
/// Begins a reason that is encrypted.
const SEALED_REASON: char = '\0';
const REASON: &[u8] = b"reason";

#[derive(Serialize, Deserialize)]
struct KeyRecord {
    number: u64,
    shuns: BTreeSet<Shunned>,
}

/// How a vessel stands with its fleet's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Keyed {
    /// It reads all, and writes under a key that no revoked vessel has.
    Soundly,
    /// It can't write, or can't read what others have written.
    Lacking,
    /// Two copies of the owner's key have each revoked another vessel, so each key is known to one of those.
    ByRivals,
}

fn shunned(node: VesselId) -> Shunned {
    *node.0.first_chunk().expect("an id is longer")
}

impl Ledger {
    /// A key that this vessel holds.
    pub(super) fn key(&self, id: KeyId) -> Result<Option<FleetKey>> {
        let Some(reader) = &self.reader else { return Ok(None) };
        if let Some(key) = reader.keys.borrow().get(&id) {
            return Ok(Some(*key));
        }
        let article = self
            .share_article(id, reader.vessel)?
            .and_then(|it| Article::stored(it, self.fleet).ok());
        let Some(Content::Key(shares)) = article.and_then(|it| it.content) else { return Ok(None) };
        let own = shares.sealed.iter().find(|(vessel, _)| *vessel == reader.vessel);
        let key = own.and_then(|(_, share)| reader.open_share(self.fleet, id, share));
        reader.keys.borrow_mut().extend(key.map(|key| (id, key)));
        Ok(key)
    }

    fn share_article(&self, id: KeyId, vessel: VesselId) -> Result<Option<Signed>> {
        let article: Option<ArticleId> = self.tables.get(&Table::Shares.at(&id).and(&vessel.0))?;
        article.map_or(Ok(None), |it| self.tables.signed(&Table::Articles.at(&it.0)))
    }

    /// The articles that give `vessel` the fleet's keys.
    pub fn key_articles(&self, vessel: VesselId) -> Result<Vec<Signed>> {
        self.keys()?
            .into_iter()
            .filter_map(|(id, _)| self.share_article(id, vessel).transpose())
            .collect()
    }

    /// The newest first.
    fn keys(&self) -> Result<Vec<(KeyId, KeyRecord)>> {
        let mut keys: Vec<(KeyId, KeyRecord)> =
            self.tables.pairs(&Table::Keys.key(), tables::end_of)?;
        keys.sort_by_key(|(id, record)| std::cmp::Reverse((record.number, *id)));
        Ok(keys)
    }

    /// Those whom a new key would shun.
    fn outcasts(&self) -> Result<BTreeSet<Shunned>> {
        let mut all = self.revoked_nodes()?;
        all.sort_by_key(|(node, time)| std::cmp::Reverse((*time, *node)));
        Ok(all.into_iter().take(SHUNNED_MAX).map(|(node, _)| shunned(node)).collect())
    }

    /// The newest that it holds of the keys that shun every revoked node, and whether there is any such.
    fn choose_key(&self, reader: &Reader) -> Result<(Option<FleetKey>, bool)> {
        let (keys, outcasts) = (self.keys()?, self.outcasts()?);
        let is_clean = |record: &KeyRecord| record.shuns.is_superset(&outcasts);
        let has_clean = keys.iter().any(|(_, record)| is_clean(record));
        let is_answered = |node| keys.iter().any(|(_, record)| record.shuns.contains(node));
        let takes_any = !has_clean && outcasts.iter().all(is_answered)
            || outcasts.contains(&shunned(reader.vessel));
        let fit = keys.iter().filter(|(_, record)| takes_any || is_clean(record));
        Ok((fit.filter_map(|(id, _)| self.key(*id).transpose()).next().transpose()?, has_clean))
    }

    /// The key for what is written now. `None` in a ledger that is no vessel's, and writes in the clear.
    pub(super) fn writing_key(&self) -> Result<Option<(FleetKey, &Reader)>> {
        let Some(reader) = &self.reader else { return Ok(None) };
        let upheavals = self.staged.cursors.as_ref().unwrap_or(&self.cursors).upheavals;
        let known = reader.current.get().filter(|(then, _)| *then == upheavals);
        let key = match known {
            Some((_, key)) => key,
            None => self.choose_key(reader)?.0.ok_or(StoreError::NoKey)?,
        };
        reader.current.set(Some((upheavals, key)));
        Ok(Some((key, reader)))
    }

    /// Whether something here is under a key of the charter that is not sealed for this vessel. That
    /// may be a rival of any claim.
    pub fn is_blind(&self) -> Result<bool> {
        if !self.tables.has_any(&Table::Locked.key())? {
            return Ok(false);
        }
        for (id, _) in self.keys()? {
            if self.tables.has_any(&Table::Locked.at(&id))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// How its vessel stands with the fleet's keys.
    pub fn keyed(&self) -> Result<Keyed> {
        Ok(match self.reader.as_ref().map(|reader| self.choose_key(reader)).transpose()? {
            Some((Some(_), _)) if self.is_blind()? => Keyed::Lacking,
            Some((Some(_), true)) => Keyed::Soundly,
            Some((Some(_), false)) => Keyed::ByRivals,
            _ => Keyed::Lacking,
        })
    }

    /// Makes a key if none shuns every revoked node, and seals each key for each member that lacks it.
    /// It costs one read unless the charter has changed.
    pub fn tend_keys(&mut self, owner: &OwnerKey, now: Timestamp) -> Result<()> {
        if self.reader.is_none() || !self.tables.has(&Table::KeysDue.key())? {
            return Ok(());
        }
        // A home that was made from the owner's backup must first hear of the keys that there are.
        let has_heard = self.entries > 0 && !self.tables.has_any(&Table::Locked.key())?;
        let may_begin = has_heard || self.tables.has_any(&Table::Keys.key())? || self.is_alone()?;
        if may_begin { self.found_key(owner, now) } else { Ok(()) }
    }

    /// The same, for one who knows that the fleet has no key that is not here.
    pub fn found_key(&mut self, owner: &OwnerKey, now: Timestamp) -> Result<()> {
        let Some(reader) = &self.reader else { return Ok(()) };
        if !self.is_member(reader.vessel)? {
            return Ok(());
        }
        let (mut keys, shuns) = (self.keys()?, self.outcasts()?);
        if !keys.iter().any(|(_, record)| record.shuns.is_superset(&shuns)) {
            let id = *reader.chance(&[]).first_chunk().expect("a hash is longer");
            let number = keys.first().map_or(0, |(_, newest)| newest.number).saturating_add(1);
            keys.push((id, KeyRecord { number, shuns }));
        }
        let (members, mut articles) = (self.vessels()?, Vec::new());
        for (id, KeyRecord { number, shuns }) in keys {
            let (key, mut sealed) = (FleetKey::of(owner, id), Vec::new());
            for vessel in
                members.iter().filter(|it| it.revoked.is_none() && !shuns.contains(&shunned(it.id)))
            {
                if !self.tables.has(&Table::Shares.at(&id).and(&vessel.id.0))? {
                    sealed.extend(key.share(reader, &vessel.seal).map(|share| (vessel.id, share)));
                }
            }
            for part in sealed.chunks(SHARES_PER_ARTICLE_MAX) {
                let shares = Shares { id, number, shuns: shuns.clone(), sealed: part.to_vec() };
                articles.push(Article::new(owner, Content::Key(shares)));
            }
        }
        self.transact(now, |ledger| {
            articles.iter().try_for_each(|article| ledger.insert_article(article).map(drop))?;
            ledger.tables.remove(Table::KeysDue.key()).map(drop)
        })
    }

    pub(super) fn note_shares(&mut self, article: ArticleId, shares: &Shares) -> Result<()> {
        let record = KeyRecord { number: shares.number, shuns: shares.shuns.clone() };
        self.tables.put(Table::Keys.at(&shares.id), &record);
        for (vessel, _) in &shares.sealed {
            self.keep_least(Table::Shares.at(&shares.id).and(&vessel.0), article)?;
        }
        self.unlock(shares.id)
    }

    /// Of several articles that say the same, every ledger names one.
    pub(super) fn keep_least(&mut self, key: tables::Key, article: ArticleId) -> Result<()> {
        if self.tables.get(&key)?.is_none_or(|known: ArticleId| article < known) {
            self.tables.put(key, &article);
        }
        Ok(())
    }

    /// Why a node is revoked, as its article has it. With no key that is left out, so that it holds nothing up.
    pub(super) fn seal_reason(&self, reason: &str) -> Result<String> {
        Ok(match self.writing_key() {
            Ok(Some((key, reader))) => {
                let sealed = [&key.id[..], &key.seal(reader, REASON, reason.as_bytes())].concat();
                format!("{SEALED_REASON}{}", BASE64.encode(&sealed))
            }
            Ok(None) => reason.to_owned(),
            Err(StoreError::NoKey) => String::new(),
            Err(error) => return Err(error),
        })
    }

    pub(super) fn open_reason(&self, reason: String) -> Result<String> {
        let Some(sealed) = reason.strip_prefix(SEALED_REASON) else { return Ok(reason) };
        let sealed = BASE64.decode(sealed.as_bytes()).unwrap_or_default();
        let Some((id, sealed)) = sealed.split_first_chunk() else { return Ok(String::new()) };
        let opened =
            self.key(*id)?.and_then(|key| String::from_utf8(key.open(REASON, sealed)?).ok());
        Ok(opened.unwrap_or("for a reason that can't be read here".to_owned()))
    }
}

//! Opening a store from before there were witness sets.

use super::FORMAT;
use crate::store::StoreError;
use crate::tables::{self, Table};
use crate::{Article, Identity, Incarnation, Ledger, Signed, Timestamp, WITNESS_COUNTS, Witness};

impl Ledger {
    /// On a full disk the store stays as it is, and can be read.
    pub(super) fn migrate(&mut self) -> Result<(), StoreError> {
        let old = std::mem::replace(&mut self.format, FORMAT);
        let migrated = self.transact(Timestamp::default(), |ledger| {
            // An import may have brought articles that the older release kept unread.
            let rows = ledger.tables.rows(Table::Articles.key().all());
            let read = rows.map(|row| tables::value::<Signed>(&row?.1));
            let is_new = |it: &Signed| Article::is_since_witnesses(it, ledger.fleet);
            let unread = read.filter(|it| it.as_ref().map_or(true, is_new));
            for signed in unread.collect::<Result<Vec<_>, _>>()? {
                if let Ok(article) = Article::verify(signed, ledger.owner) {
                    ledger.note_article(&article)?;
                }
            }
            ledger.index_overlaps()?;
            ledger.stage_incarnation(Incarnation::MIGRATED);
            ledger.stage_meta(ledger.entries, ledger.arrivals);
            Ok(())
        });
        match migrated {
            Err(StoreError::Full) => self.format = old,
            other => other?,
        }
        Ok(())
    }

    /// Gives a fleet from before witness sets its first, if `me` is its owner: its hubs, or else
    /// its oldest vessel. Every copy of the owner's key picks the same, so none makes a rival set.
    pub fn adopt_witnesses(&mut self, me: &Identity) -> Result<(), StoreError> {
        let owner = me.owner_key().filter(|_| self.incarnation == Some(Incarnation::MIGRATED));
        let Some(owner) = owner else { return Ok(()) };
        if self.quorum()?.sets().next().is_some() {
            return Ok(());
        }
        let mut nodes = Vec::from_iter(self.live_hubs()?.into_iter().map(|it| it.vessel));
        if nodes.is_empty() {
            let vessels = self.vessels()?.into_iter().filter(|it| it.revoked.is_none());
            nodes.extend(vessels.min_by_key(|it| (it.runner, it.joined, it.id)).map(|it| it.id));
        }
        let Some(count) = WITNESS_COUNTS.into_iter().rfind(|it| *it <= nodes.len()) else {
            return Ok(());
        };
        let seat = |node| Witness { node, incarnation: Incarnation::MIGRATED };
        self.write_first_set(owner, nodes.into_iter().take(count).map(seat).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::MemoryDisk;
    use crate::{JoinRequest, OwnerKey, VesselKeys};

    #[test]
    fn with_no_hub_every_copy_of_the_owners_key_seats_the_oldest_vessel() {
        let (owner, keys) = (OwnerKey::from([1; 32]), |it| VesselKeys::from_seed([it; 32]));
        let (at, name) = (Timestamp::from_millis, |it: &str| it.parse().unwrap());
        let founder = Identity::found(owner.clone(), keys(1), name("laptop"), at(1));
        let quorums = [false, true].map(|is_restored| {
            let disk = MemoryDisk::default();
            let mut old = Ledger::open(disk.open(), founder.owner()).unwrap();
            old.format = 2;
            old.enrol(founder.article()).unwrap();
            let request = JoinRequest::new(&keys(2), name("desk")).verify(at(2)).unwrap();
            let membership = founder.welcome(old.endorse(&owner, request).unwrap(), vec![], vec![]);
            let desk = Identity::new(keys(2), &membership).unwrap();
            drop(old);

            let mut ledger = Ledger::open(disk.open(), founder.owner()).unwrap();
            ledger.adopt_witnesses(&desk).unwrap();
            assert!(ledger.quorum().unwrap().nodes().is_empty());
            let restored = desk.with_owner_key(Some(owner.clone()));
            ledger.adopt_witnesses(if is_restored { &restored } else { &founder }).unwrap();
            assert!(ledger.suffices(founder.vessel(), None).unwrap());
            ledger.quorum().unwrap()
        });
        assert_eq!(quorums[0], quorums[1]);
    }
}

//! Telling a store from a wiped one, or a copy, that serves under the same key.

use serde::{Deserialize, Serialize};

use crate::store::Result;
use crate::tables::{Key, Table};
use crate::{Ledger, Timestamp, VesselId};

/// Tells a store from any other that has served under the same key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Incarnation {
    /// Random.
    pub number: u64,
    /// Whether the store is a copy, whose original may still be running.
    pub is_copy: bool,
}

impl Incarnation {
    /// That of every store from before there were witness sets, so that a fleet's first set can
    /// name its members without asking them.
    pub const MIGRATED: Self = Self { number: 0, is_copy: false };
}

/// A vessel or a hub, with one store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Witness {
    /// Its key.
    pub node: VesselId,
    /// Its store.
    pub incarnation: Incarnation,
}

impl Witness {
    /// Whether its node is among `heard` with another store.
    pub fn is_replaced(&self, heard: &[Witness]) -> bool {
        heard.iter().any(|witness| witness.node == self.node && witness != self)
    }
}

impl Ledger {
    /// Gives a new store its incarnation, and a new one to a store whose files were copied. Until
    /// that is written, which [`Ledger::mend`] tries again, such a store is no witness. `chance` must be random.
    pub fn incarnate(&mut self, chance: u64) -> Result<()> {
        if self.incarnation.is_some() {
            return Ok(());
        }
        self.reincarnate(chance, self.tables.has(&Table::Incarnation.key())?)
    }

    /// Takes a new incarnation, since a peer has proved that this store once held more.
    pub fn admit_rollback(&mut self, chance: u64) -> Result<()> {
        self.reincarnate(chance, true)
    }

    fn reincarnate(&mut self, chance: u64, is_copy: bool) -> Result<()> {
        self.next_incarnation = Some(Incarnation { number: chance.max(1), is_copy });
        self.finish_incarnation()
    }

    pub(super) fn finish_incarnation(&mut self) -> Result<()> {
        let Some(incarnation) = self.next_incarnation else { return Ok(()) };
        self.incarnation = None;
        self.transact(Timestamp::default(), |ledger| {
            let site = ledger.tables.store.log.site();
            ledger.tables.put(Table::Incarnation.key(), &(incarnation, site));
            ledger.tell_views(|view, ledger| {
                view.uncopied.iter().try_for_each(|letter| ledger.tables.clear(&Key::of(*letter)))
            })
        })?;
        self.incarnation = self.next_incarnation.take();
        Ok(())
    }

    pub(super) fn stored_incarnation(&self) -> Result<Option<Incarnation>> {
        let stored = self.tables.get::<(Incarnation, u64)>(&Table::Incarnation.key())?;
        Ok(stored.filter(|(_, site)| *site == self.tables.store.log.site()).map(|(it, _)| it))
    }

    /// See [`Ledger::incarnate`].
    pub fn incarnation(&self) -> Option<Incarnation> {
        self.incarnation
    }
}

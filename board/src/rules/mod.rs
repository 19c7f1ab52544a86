//! A ledger with the board's view attached. The other files add its rules.

pub(crate) mod act;
pub(crate) mod agenda;
pub(crate) mod bid;
pub(crate) mod briefing;
pub(crate) mod closing;
pub(crate) mod contest;
pub(crate) mod files;
pub(crate) mod forks;
pub(crate) mod invariants;
pub(crate) mod lease;
pub(crate) mod queue;
pub(crate) mod redacting;
pub(crate) mod repositories;
pub(crate) mod revocation;
pub(crate) mod rivals;
pub(crate) mod rows;
pub(crate) mod session;
pub(crate) mod tasks;
pub(crate) mod tend;
pub(crate) mod watches;
pub(crate) mod witnesses;

use std::ops::{Deref, DerefMut};

use creatura_ledger::store::{Result, Store};
use creatura_ledger::trust::VesselKeys;
use creatura_ledger::view::View;
use creatura_ledger::{Ledger, OwnerId, Timestamp};

/// A ledger that knows who holds what. It can be used wherever a [`Ledger`] is.
pub struct Board {
    pub(crate) ledger: Ledger,
    /// See [`Board::set_uptime`].
    pub(crate) is_fresh: bool,
    /// Read when it is first needed.
    pub(crate) watches: Option<watches::Schedule>,
}

impl Board {
    /// As [`Ledger::open`], with no keys.
    pub fn open(store: Store, owner: OwnerId) -> Result<Self> {
        Ledger::open_with(store, owner, &[&crate::index::VIEW]).map(Self::of)
    }

    /// As [`Ledger::open_as`], for `views` besides the board's own.
    pub fn open_as(
        store: Store,
        owner: OwnerId,
        vessel: (&VesselKeys, [u8; 32]),
        views: &[&'static View],
    ) -> Result<Self> {
        Ledger::open_as(store, owner, vessel, &[&[&crate::index::VIEW], views].concat())
            .map(Self::of)
    }

    fn of(ledger: Ledger) -> Self {
        Self { ledger, is_fresh: false, watches: None }
    }

    /// Judging and writing in `work` are one step.
    pub fn transact<T>(
        &mut self,
        now: Timestamp,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        Ledger::transact_in(self, now, work)
    }
}

impl Deref for Board {
    type Target = Ledger;
    fn deref(&self) -> &Ledger {
        &self.ledger
    }
}

impl DerefMut for Board {
    fn deref_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }
}

//! A home as a node's [`Storage`].

use creatura_ledger::store::SledStore;
use creatura_ledger::{Contact, Identity, Ledger};

use super::{CONTACTS, Home, Lock, files};
use crate::Error;
use crate::node::{Opened, Storage};

pub(super) struct HomeStorage {
    home: Home,
    /// Whether the lock is taken with each opening, and not held by the caller throughout.
    visiting: bool,
}

impl HomeStorage {
    pub(super) fn resident(home: &Home, _: &Lock) -> Self {
        Self { home: home.clone(), visiting: false }
    }

    pub(super) fn visiting(home: &Home) -> Self {
        Self { home: home.clone(), visiting: true }
    }
}

impl Storage for HomeStorage {
    fn open(&self, me: &Identity) -> Result<Opened, Error> {
        let lock = self.visiting.then(|| self.home.lock()).transpose()?;
        let store = SledStore::open(&self.home.store_path(me.fleet()))?;
        Ok(Opened { ledger: Ledger::open(store, me.owner())?, lock })
    }

    fn keep_contacts(&self, contacts: &[Contact]) -> Result<(), Error> {
        let path = self.home.0.join(CONTACTS);
        let text = serde_json::to_string(contacts).map_err(Error::other)?;
        if files::read(&path).ok().flatten().is_some_and(|kept| kept.trim_end() == text) {
            return Ok(());
        }
        files::write(&path, &text)
    }
}

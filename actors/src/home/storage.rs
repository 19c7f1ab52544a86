//! A home as a node's [`Storage`].

use creatura_board::Board;
use creatura_ledger::Identity;
use creatura_ledger::trust::Contact;

use super::{CONTACTS, Home};
use crate::node::{Opened, Storage};
use crate::{Error, Result, files};

pub(super) struct HomeStorage {
    pub(super) home: Home,
    /// Whether the lock is taken with each opening, and not held by the caller throughout.
    pub(super) visiting: bool,
}

impl Storage for HomeStorage {
    fn open(&self, me: &Identity, _: [u8; 32]) -> Result<Opened> {
        let lock =
            self.visiting.then(|| self.home.lock()).transpose()?.map(|lock| Box::new(lock) as _);
        Ok(Opened { board: self.home.open_store(me)?, lock })
    }

    fn keep_reservations(&self, board: &Board) {
        self.home.keep_reservations(board);
    }

    fn scrub(&self, board: &Board) {
        self.home.scrub(board);
    }

    fn keep_contacts(&self, contacts: &[Contact]) -> Result<()> {
        let path = self.home.path.join(CONTACTS);
        let text = serde_json::to_string(contacts).map_err(Error::other)?;
        if files::read(&path).ok().flatten().is_some_and(|kept| kept.trim_end() == text) {
            return Ok(());
        }
        files::write(&path, &text)
    }
}

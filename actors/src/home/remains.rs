//! A home that has lost its `membership`. It is not empty: a fleet founded in it would take the old
//! fleet's work for free.

use std::fs;

use creatura_ledger::Identity;
use creatura_ledger::store::Store;
use creatura_ledger::trust::{Membership, Token};

use super::{CONTACTS, Home, LEDGERS, Lock, MEMBERSHIP, OWNER_KEY};
use crate::files::write;
use crate::node::open_board_with;
use crate::{Error, Result, machine};

impl Home {
    /// Writes a lost `membership` again from the ledger. False if there is none to write.
    pub fn recover_membership(&self, _: &Lock) -> Result<bool> {
        let Some(keys) = self.keys()?.filter(|_| !self.path.join(MEMBERSHIP).exists()) else {
            return Ok(false);
        };
        let mut found = Vec::new();
        for folder in fs::read_dir(self.path.join(LEDGERS)).into_iter().flatten().flatten() {
            let Ok(store) = Store::open(&folder.path()) else { continue };
            let owner = store.owner()?.filter(|id| self.store_path(id.fleet()) == folder.path());
            let Some(owner) = owner else { continue };
            let board = open_board_with(store, (owner, &keys), machine::random(), self.views)?;
            let Some(endorsement) = board.endorsement_of(keys.id())? else { continue };
            let (introductions, contacts) =
                ([board.hub_articles()?, board.key_articles(keys.id())?].concat(), Vec::new());
            let membership = Membership { owner, endorsement, introductions, contacts };
            found.push((crate::service::is_unused(&board)?, membership));
        }
        // A fleet that was never used may have stayed behind as this machine joined another.
        let best = found.into_iter().min_by_key(|(is_unused, _)| *is_unused);
        let Some((_, membership)) = best else { return Ok(false) };
        Identity::new(keys, &membership).map_err(Error::other)?;
        write(&self.path.join(MEMBERSHIP), &membership.to_token()).map(|()| true)
    }

    /// Whether it has files that only a member of a fleet has.
    pub fn has_remains(&self) -> bool {
        let mut stores = fs::read_dir(self.path.join(LEDGERS)).into_iter().flatten();
        stores.next().is_some()
            || [OWNER_KEY, CONTACTS].iter().any(|it| self.path.join(it).exists())
    }

    pub(super) fn check_no_remains(&self) -> Result<()> {
        if self.has_remains() { Err(Error::other(self.explain_remains())) } else { Ok(()) }
    }

    pub(super) fn explain_remains(&self) -> String {
        format!(
            "{} is missing, though this home has been in a fleet; `creatura cell verify --repair` \
             writes it again if the ledger is there. If not, join again with a ticket or with \
             `creatura cell owner-restore`, or start afresh with `creatura cell leave`",
            self.path.join(MEMBERSHIP).display()
        )
    }
}

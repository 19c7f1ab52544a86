//! Forks that the owner has looked into. A thief with a copy of a home makes one too, so nobody
//! else can dismiss them.

use creatura_ledger::fleet::Fork;
use creatura_ledger::store::Result;
use creatura_ledger::{EntryId, OwnerKey, codec};

use crate::Board;
use crate::index::tables::Table;
use crate::payload::articles::DISMISSAL;

/// Keeps an article within an envelope.
const TIPS_PER_ARTICLE_MAX: usize = 1000;

impl Board {
    /// The forks that have not been dismissed, or have branched or grown since.
    pub fn open_forks(&self) -> Result<Vec<Fork>> {
        let mut open = Vec::new();
        for fork in self.forks()? {
            if !self.new_tips(&fork)?.is_empty() {
                open.push(fork);
            }
        }
        Ok(open)
    }

    /// Dismisses those, and gives them.
    pub fn dismiss_forks(&mut self, owner: &OwnerKey) -> Result<Vec<Fork>> {
        let forks = self.open_forks()?;
        for fork in &forks {
            for tips in self.new_tips(fork)?.chunks(TIPS_PER_ARTICLE_MAX) {
                self.decree(owner, DISMISSAL, codec::encode(tips))?;
            }
        }
        Ok(forks)
    }

    fn new_tips(&self, fork: &Fork) -> Result<Vec<EntryId>> {
        let mut tips = Vec::new();
        for tip in self.side_tips(fork.author.cell)? {
            tips.extend((!self.tables.has(&Table::Dismissed.at(&tip.0))?).then_some(tip));
        }
        Ok(tips)
    }
}

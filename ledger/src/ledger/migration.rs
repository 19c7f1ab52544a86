//! Opening a store of an earlier format. Its views have no cursors, and so are built again.

use crate::store::Result;
use crate::tables::Table;
use crate::trust::charter::Content;
use crate::{Incarnation, Ledger, Timestamp};

impl Ledger {
    pub(super) fn migrate(&mut self, format: u32) -> Result<()> {
        self.reindex(Timestamp::default(), |ledger| {
            // A vessel's row held its hello too, and an import may have brought bans that went unread.
            ledger.tables.clear(&Table::Vessels.key())?;
            for article in ledger.stored_articles()? {
                if matches!(article.content, Some(Content::Endorsement(_) | Content::Ban(_))) {
                    ledger.note_article(&article)?;
                }
            }
            // Witnesses came with format 3.
            if format < 3 {
                ledger.stage_incarnation(Incarnation::MIGRATED);
            }
            ledger.stage_cursors(|_| {});
            Ok(())
        })
    }
}

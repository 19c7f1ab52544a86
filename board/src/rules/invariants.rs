//! What holds of the index of claims after every transaction.

use std::collections::BTreeSet;

use creatura_ledger::store::Result;

use crate::index::records::Records;
use crate::index::tables::Table;
use crate::{Board, Payload};

impl Board {
    /// As [`creatura_ledger::Ledger::assert_invariants`], and the same for claims.
    pub fn assert_invariants(&mut self) -> Result<()> {
        self.ledger.assert_invariants()?;
        let listed = |table: Table| self.claims_under(&table.key()).map(BTreeSet::from_iter);
        let (active, known, mut reserving) =
            (listed(Table::Active)?, listed(Table::Claims)?, BTreeSet::new());
        assert!(active.is_subset(&known), "an active claim has a record");
        assert_eq!(listed(Table::Holders)?, active, "each active claim is listed under its holder");
        assert!(listed(Table::Alike)?.is_subset(&active), "only an active claim is a near match");
        for claim in known {
            let (record, key) = (self.claim_record(claim)?, self.key_record(&claim.work)?);
            let is_listed = active.contains(&claim);
            assert!(
                is_listed == record.is_active() || record.is_only_revoked(),
                "a claim is active until it ends"
            );
            let Some(terms) = &record.terms else { continue };
            if is_listed && let Payload::Claim(made) = self.payload(terms.made.last.place)? {
                reserving.extend(made.paths.filter(|paths| !paths.globs.is_empty()).map(|_| claim));
            }
            if self.tables.has(&Table::Stale.at(&claim.work))? {
                continue;
            } else if record.raises_generation() {
                assert!(
                    key.generation >= terms.generation,
                    "a generation that was used is never free again"
                );
            }
            assert!(
                record.released.is_none() || key.cycle() > terms.cycle,
                "a release ends its cycle"
            );
        }
        assert_eq!(listed(Table::Reserved)?, reserving, "only an active claim reserves paths");
        Ok(())
    }
}

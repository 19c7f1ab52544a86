//! What holds of the index of claims and tasks after every transaction.

use std::collections::BTreeSet;

use creatura_ledger::store::Result;

use crate::index::records::Records;
use crate::index::tables::Table;
use crate::index::tasks::shelves::Backlog;
use crate::index::tasks::{Part, TaskRecord, work_in};
use crate::{Board, Payload};

impl Board {
    /// As [`creatura_ledger::Ledger::assert_invariants`], and the same for claims and tasks.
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
        self.assert_shelves()
    }

    fn assert_shelves(&self) -> Result<()> {
        let (mut shelved, mut counted) = (BTreeSet::new(), 0);
        for (_, record) in self.tables.pairs::<_, TaskRecord>(&Part::Records.key(), work_in)? {
            let rows = record
                .filing
                .shelves
                .iter()
                .map(|it| record.filing.rank.under(it.key(record.work.repo.as_ref())));
            shelved.extend(rows.map(|row| row.as_ref().to_vec()));
        }
        for (_, backlog) in self.tables.pairs::<_, Backlog>(&Part::Backlogs.key(), work_in)? {
            counted += backlog.counts.iter().sum::<u64>();
        }
        let listed =
            BTreeSet::from_iter(self.tables.keys(&Part::Shelves.key(), |key| Ok(key.to_vec()))?);
        assert_eq!(listed, shelved, "each task is on the shelves that its record names");
        assert_eq!(counted, listed.len() as u64, "each row of a shelf is counted");
        Ok(())
    }
}

//! What holds of a ledger after every transaction, whatever arrived in whatever order.

use std::collections::BTreeSet;

use crate::store::Result;
use crate::tables::{self, Table};
use crate::{ArticleId, Branch, Ledger, Mark, Place};

impl Ledger {
    /// Works out from the entries alone what the ledger keeps up step by step, and panics where
    /// the two differ. It reads the whole store, so it is for tests and simulations.
    pub fn assert_invariants(&self) -> Result<()> {
        let places = |table: Table| -> Result<BTreeSet<Place>> {
            self.tables.rows(table.key().all()).map(|row| tables::place_in(&row?.0)).collect()
        };
        let filed = |table: Table| -> Result<BTreeSet<Place>> {
            self.listed(&table.key()).map(|entry| Ok(entry?.place())).collect()
        };
        let mut held = filed(Table::Entries)?;
        for place in &held {
            let entry = self.entry(*place)?;
            assert!(
                self.is_endorsed(self.author(place.cell)?.vessel)?,
                "merge: every writer is endorsed"
            );
            assert!(
                self.arrival_in(Table::Timeline.key(), &entry)?.is_some(),
                "merge: every entry is in the timeline"
            );
        }
        let counts = [self.entries as usize, self.tables.rows(Table::Timeline.key().all()).count()];
        assert_eq!(counts, [held.len(); 2], "merge: an entry counts once, however often it came");
        // A void entry that some revocation reaches is relayed too.
        held.extend(filed(Table::Proofs)?);
        let parents = held
            .iter()
            .filter_map(|place| self.entry(*place).map(|entry| entry.parent()).transpose());
        let named = parents.collect::<Result<BTreeSet<_>>>()?;
        assert_eq!(
            places(Table::Tips)?,
            &held - &named,
            "frontier: a tip is held, and named by none"
        );
        assert_eq!(places(Table::Gaps)?, &named - &held, "frontier: a gap is named, and not held");
        let articles = self.tables.keys(&Table::Articles.key(), tables::id_in)?;
        let mut marks = BTreeSet::from_iter(articles.into_iter().map(ArticleId).map(Mark::Article));
        marks.extend((&held - &named).into_iter().map(Mark::Tip));
        marks.extend((&named - &held).into_iter().map(Mark::Gap));
        let frontier = self.frontier();
        let stored = frontier.marks(Branch::ROOT).collect::<Result<BTreeSet<_>>>()?;
        assert_eq!(stored, marks, "frontier: the trie has each article, tip and gap");
        assert_eq!(frontier.mark_count()?, marks.len() as u64, "frontier: its branches add up");
        Ok(())
    }
}

//! One repository under several names.
//!
//! Each clone names its repository by its remote, and says once what else it could be known by. Claims
//! under names that share a first commit or a spelling are judged together. That word is in its
//! vessel's ledger before the claim is, so whoever hears of the claim hears of it too.

use std::collections::BTreeSet;

use creatura_ledger::store::Result;
use creatura_ledger::{Identity, Timestamp};

use crate::index::places::{names_of, spellings};
use crate::index::records::Records;
use crate::index::tables::Table;
use crate::index::tasks::TaskRecords;
use crate::rules::act::Writer;
use crate::work::key::WorkId;
use crate::{Board, Repo, Repository, Work};

impl Board {
    /// Writes what a clone can be known by, unless this vessel has said so before.
    pub fn introduce(&mut self, me: &Identity, said: &Repository, now: Timestamp) -> Result<()> {
        if self.revoked(me.vessel())?.is_some() || said.is_known(self, &me.vessel().0) {
            return Ok(());
        }
        let writer = Writer { cell: &me.node_cell(), session: None, now };
        self.stage_payload(writer, "repository", said).map(drop)
    }

    /// Each name of `repo`, beginning with that one. No repository has none.
    pub fn names(&self, repo: Option<&Repo>) -> Result<Vec<Repo>> {
        repo.map_or(Ok(Vec::new()), |repo| names_of(self, repo))
    }

    pub(crate) fn ids(&self, work: &Work) -> Result<BTreeSet<WorkId>> {
        Ok(spellings(self, work)?.iter().map(Work::id).collect())
    }

    /// `work` under the name by which it was added or claimed, so that it keeps one row.
    pub(crate) fn filed(&self, work: Work) -> Result<Work> {
        let all = spellings(self, &work)?;
        if all.len() == 1 {
            return Ok(work);
        }
        let mut best = (Default::default(), work);
        for spelled in all {
            let id = spelled.id();
            let is_active = self.tables.has_any(&Table::Active.at(&id))?;
            let is_accepted = self.task_record(&id)?.map(|it| it.sheet.is_whole());
            let rank = (is_accepted, is_active, self.key_record(&id)?.ended);
            if rank > best.0 {
                best = (rank, spelled);
            }
        }
        Ok(best.1)
    }
}

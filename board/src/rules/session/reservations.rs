//! The reserved paths in a form that can be copied out of the ledger, for a hook that gets no answer.

use std::collections::BTreeSet;

use creatura_ledger::store::Result;
use creatura_ledger::{CellId, EntryId, Name, Timestamp};
use serde::{Deserialize, Serialize};

use super::RepoFile;
use crate::index::places::Edition;
use crate::index::records::Records;
use crate::index::tables::Table;
use crate::{Board, ClaimRef, ClaimView, Repo};

/// A claim on paths.
#[derive(Serialize, Deserialize)]
pub struct Reservation {
    claim: ClaimView,
    /// Each name of their repository.
    names: Vec<Repo>,
}

impl Board {
    /// Tells whether a copy of the reservations is out of date.
    pub fn edition(&self) -> Result<Edition> {
        Ok(self.tables.get(&Table::Edition.key())?.unwrap_or_default())
    }

    /// The active claims on paths, each with its entry.
    pub fn reserving(&self) -> Result<BTreeSet<(EntryId, ClaimRef)>> {
        Ok(self.claims_under(&Table::Reserved.key())?.into_iter().map(|it| (it.id, it)).collect())
    }

    /// One of those.
    pub fn reservation(&self, claim: ClaimRef, now: Timestamp) -> Result<Option<Reservation>> {
        let Some(claim) = self.claim(claim, now)? else { return Ok(None) };
        let names = self.names(claim.paths.as_ref().map(|paths| &paths.repo))?;
        Ok(Some(Reservation { claim, names }))
    }
}

impl RepoFile {
    /// The claim that has it, unless that is this session's. Nobody is taken for dead.
    pub fn rival_among(
        &self,
        all: &[Reservation],
        cell: CellId,
        session: &Name,
    ) -> Option<ClaimView> {
        let paths = self.paths()?;
        let here = all.iter().filter(|it| it.names.contains(&self.repo)).map(|it| &it.claim);
        let holding =
            here.filter(|claim| claim.paths.iter().any(|it| it.overlap(&paths).is_some()));
        holding.min_by_key(|claim| claim.claim).filter(|it| !it.is_by(cell, Some(session))).cloned()
    }
}

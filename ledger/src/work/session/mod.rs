//! An agent tool's session as a holder: what its hooks write, and what they read.
//!
//! A session has one claim that shows it on the board, and one for each file that it edits. So a
//! file has one winner by the usual rules, and losing it costs the session nothing else.

pub(crate) mod deed;
pub(crate) mod outlook;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::act::Pen;
use super::claims::holder_key;
use crate::store::StoreError;
use crate::tables::Table;
use crate::{Digest, Glob, Ledger, Paths, Repo, Standing, Timestamp, Work};

pub(super) const LAPSED: &str = "its session was idle";
const SESSION_PREFIX: &str = "session:";
const FILE_PREFIX: &str = "file:";
/// An idle session leaves the board within this time. A gateway's process outlives its sessions.
const PRESENCE_IDLE: Duration = Duration::from_secs(12 * 60 * 60);
/// A longer path is cut to fit in a key.
const KEY_PATH_BYTES_MAX: usize = 230;

/// What a claim is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stake {
    /// Work that its holder named.
    Task,
    /// It shows that a session is at work.
    Session,
    /// It reserves a file that a session has edited.
    File,
}

impl Standing {
    /// What the claim is for, as its key says.
    pub fn stake(&self) -> Stake {
        match (self.work.key.as_str(), &self.session, &self.paths) {
            (key, Some(_), None) if key.starts_with(SESSION_PREFIX) => Stake::Session,
            (key, Some(_), Some(_)) if key.starts_with(FILE_PREFIX) => Stake::File,
            _ => Stake::Task,
        }
    }
}

/// A file in any checkout of a repository.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RepoFile {
    /// The repository.
    pub repo: Repo,
    /// From the work tree's root.
    pub path: String,
}

impl RepoFile {
    /// `None` if its path is past a glob's limit.
    fn paths(&self) -> Option<Paths> {
        Paths::new(self.repo.clone(), vec![Glob::exactly(&self.path).ok()?]).ok()
    }

    fn work(&self) -> Option<Work> {
        let start = &self.path[..self.path.floor_char_boundary(KEY_PATH_BYTES_MAX)];
        let hash = || Digest::of("creatura file", &[self.path.as_bytes()]).short();
        let rest = if start == self.path { String::new() } else { format!("…{}", hash()) };
        let key = format!("{FILE_PREFIX}{start}{rest}").parse().ok()?;
        Some(Work { key, repo: Some(self.repo.clone()) })
    }
}

impl Ledger {
    /// Whether it is a session's own claim, and that has been idle for too long. Only its vessel
    /// knows, since to write down that a session is busy would fill the ledger.
    pub(super) fn has_lapsed(&self, claim: &Standing, now: Timestamp) -> Result<bool, StoreError> {
        let least = match claim.stake() {
            Stake::Task => return Ok(false),
            Stake::Session => PRESENCE_IDLE,
            Stake::File => Duration::ZERO,
        };
        let key = holder_key(Table::Busy, claim.holder.cell, claim.session.as_ref());
        let busy = self.tables.get::<(Timestamp, Duration)>(&key)?;
        Ok(busy.is_some_and(|(last, idle)| now.since(last) >= idle.max(least)))
    }

    /// The pen's claims that have not ended.
    fn claims_of(&self, pen: Pen<'_>) -> Result<Vec<Standing>, StoreError> {
        let mut own = Vec::new();
        for it in self.claims_under(&Table::Holders.at(&pen.cell.vessel.0).and(&pen.cell.id().0))? {
            if self.claim_record(it)?.terms.is_some_and(|it| it.session.as_ref() == pen.session) {
                own.extend(self.claim(it, pen.now)?);
            }
        }
        Ok(own)
    }
}

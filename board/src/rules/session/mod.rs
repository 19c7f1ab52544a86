//! An agent tool's session as a holder: what its hooks write, and what they read.
//!
//! A session has one claim that shows it on the board, and one for each file that it edits. So a
//! file has one winner by the usual rules, and losing it costs the session nothing else.

pub(crate) mod event;
pub(crate) mod report;

use std::time::Duration;

use creatura_ledger::store::Result;
use creatura_ledger::{Digest, Timestamp};
use serde::{Deserialize, Serialize};

use crate::index::records::{Records, held_key, holder_key};
use crate::index::tables::Table;
use crate::rules::act::Writer;
use crate::{Board, ClaimView, Glob, Paths, Repo, Work};

pub(crate) const LAPSED: &str = "its session was idle";
const SESSION_PREFIX: &str = "session:";
const FILE_PREFIX: &str = "file:";
/// An idle session leaves the board within this time. A gateway's process outlives its sessions.
const PRESENCE_IDLE: Duration = Duration::from_secs(12 * 60 * 60);
/// A longer path is cut to fit in a key.
const KEY_PATH_BYTES_MAX: usize = 230;

/// What a claim is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ClaimKind {
    /// Work that its holder named.
    Task,
    /// It shows that a session is at work.
    Session,
    /// It reserves a file that a session has edited.
    File,
}

impl ClaimView {
    /// What the claim is for, as its key says.
    pub fn kind(&self) -> ClaimKind {
        match (self.work.key.as_str(), &self.session, &self.paths) {
            (key, Some(_), None) if key.starts_with(SESSION_PREFIX) => ClaimKind::Session,
            (key, Some(_), Some(_)) if key.starts_with(FILE_PREFIX) => ClaimKind::File,
            _ => ClaimKind::Task,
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

impl Board {
    /// Whether it is a session's own claim, and that has been idle for too long. Only its vessel
    /// knows, since to write down that a session is busy would fill the ledger.
    pub(crate) fn has_lapsed(&self, claim: &ClaimView, now: Timestamp) -> Result<bool> {
        let least = match claim.kind() {
            ClaimKind::Task => return Ok(false),
            ClaimKind::Session => PRESENCE_IDLE,
            ClaimKind::File => Duration::ZERO,
        };
        let key = holder_key(Table::Busy, claim.holder.cell, claim.session.as_ref());
        let busy = self.tables.get::<(Timestamp, Duration)>(&key)?;
        Ok(busy.is_some_and(|(last, idle)| now.since(last) >= idle.max(least)))
    }

    /// The writer's claims that have not ended.
    fn claims_of(&self, writer: Writer) -> Result<Vec<ClaimView>> {
        let mut own = Vec::new();
        for claim in self.claims_under(&held_key(writer.cell.vessel, writer.cell.id()))? {
            if self.claim_record(claim)?.is_of(writer.session) {
                own.extend(self.claim(claim, writer.now)?);
            }
        }
        Ok(own)
    }
}

//! An agent tool's session as a holder: what its hooks write, and what they read.
//!
//! A session has one claim that shows it on the board, and one for each file that it edits. So a
//! file has one winner by the usual rules, and losing it costs the session nothing else.

pub(crate) mod event;
pub(crate) mod report;
pub(crate) mod reservations;

use std::time::Duration;

use creatura_ledger::store::Result;
use creatura_ledger::{Digest, Name, Timestamp};
use serde::{Deserialize, Serialize};

use crate::index::records::holder_key;
use crate::index::tables::Table;
use crate::{Board, ClaimView, Glob, Paths, Repo, Work};

pub(crate) const LAPSED: &str = "its session was idle";
const SESSION_PREFIX: &str = "session:";
const FILE_PREFIX: &str = "file:";
/// Begins the key of a [`ClaimKind::Worker`].
pub const WORKER_PREFIX: &str = "worker:";
/// Begins the key of a [`ClaimKind::Landing`], whose rest is the branch.
pub const LANDING_PREFIX: &str = "landing:";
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
    /// It shows that a worker is running.
    Worker,
    /// It is a job's turn to land on a branch.
    Landing,
}

/// How a vessel is placed as it serves a session.
#[derive(Clone, Copy, Debug)]
pub struct Connected {
    /// Whether a node will heartbeat.
    pub has_node: bool,
    /// Whether it would have heard from other vessels' holders. If not, silence frees no file.
    pub is_in_touch: bool,
}

impl ClaimView {
    /// What the claim is for, as its key says.
    pub fn kind(&self) -> ClaimKind {
        ClaimKind::of(&self.work, &self.session, &self.paths)
    }
}

impl ClaimKind {
    pub(crate) fn of(work: &Work, session: &Option<Name>, paths: &Option<Paths>) -> Self {
        match (work.key.as_str(), session, paths) {
            (key, Some(_), None) if key.starts_with(SESSION_PREFIX) => ClaimKind::Session,
            (key, Some(_), Some(_)) if key.starts_with(FILE_PREFIX) => ClaimKind::File,
            (key, Some(_), None) if key.starts_with(WORKER_PREFIX) => ClaimKind::Worker,
            (key, Some(_), None) if key.starts_with(LANDING_PREFIX) => ClaimKind::Landing,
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
    /// How soon a session's own claim lapses if that stays idle. Only its vessel
    /// knows, since to write down that a session is busy would fill the ledger.
    pub(crate) fn lapses_in(&self, claim: &ClaimView, now: Timestamp) -> Result<Duration> {
        let least = match claim.kind() {
            ClaimKind::Task | ClaimKind::Worker | ClaimKind::Landing => return Ok(Duration::MAX),
            ClaimKind::Session => PRESENCE_IDLE,
            ClaimKind::File => Duration::ZERO,
        };
        let key = holder_key(Table::Busy, claim.holder.cell, claim.session.as_ref());
        let busy = self.tables.get::<(Timestamp, Duration)>(&key)?;
        Ok(busy
            .map_or(Duration::MAX, |(last, idle)| idle.max(least).saturating_sub(now.since(last))))
    }
}

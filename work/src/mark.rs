//! How one cycle of one task is known in git: by its branch, and by a trailer on the commit that lands.

use creatura_board::Work;
use creatura_front::output::{clean, clip};
use creatura_ledger::{Digest, FleetId};
use serde::{Deserialize, Serialize};

pub(crate) const BRANCHES: &str = "creatura";
/// On the remote: work that CI must not be shown as a branch.
pub(crate) const WITHHELD: &str = "refs/creatura/withheld";
/// Where a clone has that.
pub(crate) const FETCHED: &str = "refs/creatura/fetched";
const SLUG_CHARS_MAX: usize = 48;
const SUBJECT_CHARS_MAX: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Mark {
    name: String,
    key: String,
    /// The line by which its commit is found on the base.
    pub(crate) trailer: String,
}

impl Mark {
    /// The fleet is part of it, since another may use the same key in the same repository.
    pub(crate) fn new(fleet: FleetId, work: &Work, cycle: u64) -> Self {
        let parts: [&[u8]; 4] =
            [&fleet.0, &work.key.hash(), &[work.repo.is_some().into()], &cycle.to_be_bytes()];
        let tag = Digest::of("creatura landing", &parts).to_string();
        let key = work.key.as_str().to_ascii_lowercase();
        let words = key.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let slug =
            String::from_iter(words.flat_map(|it| it.chars().chain(['-'])).take(SLUG_CHARS_MAX));
        Self {
            name: format!("{slug}{}", &tag[..8]),
            key: clean(work.key.as_str()),
            trailer: format!("Creatura-Cycle: {cycle} {}", &tag[..20]),
        }
    }

    pub(crate) fn branch(&self) -> String {
        format!("{BRANCHES}/{}", self.name)
    }

    pub(crate) fn branch_ref(&self) -> String {
        format!("refs/heads/{}", self.branch())
    }

    /// Where its work is saved in a clone, whoever has the branch checked out.
    pub(crate) fn saved_ref(&self) -> String {
        format!("refs/creatura/saved/{}", self.name)
    }

    /// Where a person's work tree is kept as it was checked. No job goes on from that.
    pub(crate) fn checked_ref(&self) -> String {
        format!("refs/creatura/checked/{}", self.name)
    }

    pub(crate) fn withheld_ref(&self) -> String {
        format!("{WITHHELD}/{}", self.name)
    }

    pub(crate) fn fetched_ref(&self) -> String {
        format!("{FETCHED}/{}", self.name)
    }

    pub(crate) fn subject(title: &str) -> String {
        clean(&clip(title.lines().next().unwrap_or_default().trim(), SUBJECT_CHARS_MAX))
    }

    pub(crate) fn trailers(&self) -> String {
        format!("Creatura-Task: {}\n{}", self.key, self.trailer)
    }

    /// For the commit that lands.
    pub(crate) fn message(&self, title: &str) -> String {
        format!("{}\n\n{}\n", Self::subject(title), self.trailers())
    }

    /// For work that is only kept. The next attempt reads from it whether an agent saw that through.
    pub(crate) fn kept_message(&self, is_finished: bool) -> String {
        let how = if is_finished { "Finished" } else { "Unfinished" };
        format!("{how} work on {} [skip ci]\n", self.key)
    }
}

//! Why a change to a task is not written.

use creatura_ledger::store::StoreError;
use serde::{Deserialize, Serialize};

use crate::{Denial, Work, WorkKey};

/// What is wrong with a change, and the remedy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Objection {
    /// This names no task.
    #[error("there is no task {}{}; `creatura task list --all` shows those that there are, and a key that several repositories have needs its work tree", .0.key, place(.0))]
    NoTask(Work),
    /// Each of these would wait for the next, and the last for the first.
    #[error("that would make a circle, in which each task waits for the next: {}; leave one of those links out", circle(.0))]
    Circle(Vec<WorkKey>),
    /// A value is past this limit.
    #[error("a task can have {0}")]
    Limit(String),
    /// A title or a comment has no words.
    #[error("the {0} is empty")]
    Empty(String),
    /// This vessel has no allowance.
    #[error(
        "only the owner, or a machine that the owner has allowed, can do this; on the owner's machine, run `creatura task allow VESSEL`"
    )]
    NotAllowed,
    /// The caller works for a worker.
    #[error(
        "a worker's job can only propose work; use `creatura task add`, and have a person accept it"
    )]
    InJob,
    /// An import would put another tracker's issue in the place of the one from this address.
    #[error(
        "its key is taken by {0}; import each repository's issues in its own work tree, or if that one has moved, first run `creatura task edit KEY --clear source`"
    )]
    OtherSource(String),
    /// This task has no proposal.
    #[error("nothing is proposed for {0}")]
    NothingProposed(WorkKey),
    /// Its proposal is not the one that was named.
    #[error(
        "the proposal for {0} is no longer the one that you saw; read it again with `creatura task show`"
    )]
    OtherProposal(WorkKey),
}

fn place(work: &Work) -> String {
    work.repo.as_ref().map(|repo| format!(" in {repo}")).unwrap_or_default()
}

/// `a → b → a`.
pub fn circle(keys: &[WorkKey]) -> String {
    Vec::from_iter(keys.iter().chain(keys.first()).map(WorkKey::as_str)).join(" → ")
}

/// What ends a transaction of changes, with none of them written.
pub(super) enum Halt {
    Store(StoreError),
    Denied(Denial),
}

pub(super) type Staged<T> = Result<T, Halt>;

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<Denial> for Halt {
    fn from(denial: Denial) -> Self {
        Self::Denied(denial)
    }
}

impl From<Objection> for Halt {
    fn from(objection: Objection) -> Self {
        Self::Denied(Denial::Objection(objection))
    }
}

pub(super) fn judged<T>(staged: Staged<T>) -> Result<Result<T, Denial>, StoreError> {
    match staged {
        Ok(value) => Ok(Ok(value)),
        Err(Halt::Denied(denial)) => Ok(Err(denial)),
        Err(Halt::Store(error)) => Err(error),
    }
}

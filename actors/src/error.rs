//! The one error of this crate. It crosses the local socket, so it is a kind and a sentence.

use std::io;
use std::path::Path;

use creatura_ledger::Revoked;
use creatura_ledger::store::StoreError;
use serde::{Deserialize, Serialize};

/// The outcome of a request, or of anything else that uses a home.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns an [`Error::other`] whose message is formatted as by [`format!`].
macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::Error::other(format!($($message)*))) };
}
pub(crate) use bail;

/// What a caller may want to do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// The home belongs to no fleet yet.
    NoFleet,
    /// The store needs repair.
    Damaged,
    /// The store's index was damaged, and is built again. The request may have been carried out in part.
    BadIndex,
    /// The vessel lacks the fleet's key. The request was not carried out, and a sync may bring that.
    NoKey,
    /// The node is stopping or restarting. The request was not carried out, and may be repeated.
    Unavailable,
    /// The node stopped before it answered. The request may have been carried out.
    Interrupted,
    /// A node has the home, and this can only be done without one.
    NodeRunning,
    /// What the user typed can mean nothing.
    Misuse,
    /// Anything else.
    #[serde(other)]
    Other,
}

/// Why something could not be done.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// `message` gives the cause and, where there is one, the remedy.
    pub fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// One of no particular kind.
    pub fn other(message: impl ToString) -> Self {
        Self::new(ErrorKind::Other, message)
    }

    /// The same failure, said after what was being done.
    pub fn during(self, doing: impl std::fmt::Display) -> Self {
        Self::new(self.kind, format!("{doing}: {self}"))
    }

    /// For a vessel that can do nothing more.
    pub fn revoked(revoked: &Revoked) -> Self {
        Self::other(format!(
            "this machine was revoked ({}); to join again, run `creatura cell leave` and get a new ticket or runner's secret",
            revoked.reason
        ))
    }

    /// For `map_err` on an operation on `path`.
    pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => StoreError::Full.into(),
            _ => Self::other(format!("can't use {}: {error}", path.display())),
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        let kind = match error {
            StoreError::Damaged(_) => ErrorKind::Damaged,
            StoreError::BadIndex => ErrorKind::BadIndex,
            StoreError::NoKey => ErrorKind::NoKey,
            _ => ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

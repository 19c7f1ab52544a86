//! What names a piece of work: its key, its repository, and the paths that it reserves.

pub(crate) mod key;
mod overlap;
mod paths;
mod repo;

pub use key::{BadKey, Work, WorkKey};
pub use paths::{BadGlob, Glob, Paths};
pub use repo::{BadRepo, Repo};

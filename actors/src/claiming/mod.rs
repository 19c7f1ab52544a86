//! Winning claims and keeping them, with no sockets and no clock. The keeper runs their rounds.

mod claimant;
mod steward;

pub(crate) use claimant::{Claimant, Step};
pub(crate) use steward::Steward;

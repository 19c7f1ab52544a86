//! What entries mean: the kinds of work, the index of claims, the board, and the rules for writing.

pub(crate) mod act;
pub(crate) mod board;
pub(crate) mod briefing;
pub(crate) mod claims;
pub(crate) mod closing;
pub(crate) mod contest;
pub(crate) mod crew;
pub(crate) mod declare;
pub(crate) mod key;
pub(crate) mod lease;
pub(crate) mod offers;
pub(crate) mod paths;
pub(crate) mod payload;
pub(crate) mod queue;
pub(crate) mod repo;
pub(crate) mod session;
pub(crate) mod tend;

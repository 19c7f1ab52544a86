//! What entries mean: the kinds of work, the index of claims, the board, and the rules for writing.

pub(crate) mod act;
pub(crate) mod board;
pub(crate) mod claims;
pub(crate) mod key;
pub(crate) mod payload;

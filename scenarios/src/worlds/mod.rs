//! The standard worlds. Ties break by tool id, so a change of name changes results.

mod flood;
mod irrigation;
mod licence;
mod livestock;
mod permit;
mod restore;
mod three_sources;

pub(crate) use self::flood::{flood, impossible};
pub(crate) use self::irrigation::irrigation;
pub(crate) use self::licence::licence;
pub(crate) use self::livestock::livestock;
pub(crate) use self::permit::{drift, panic, permit};
pub(crate) use self::restore::restore;
pub(crate) use self::three_sources::three_sources;

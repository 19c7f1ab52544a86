//! One file for each command, or group of them.

pub(crate) mod agent;
mod assembly;
pub(crate) mod bench;
mod board;
pub(crate) mod chaos;
mod claim;
pub(crate) mod convoy;
pub(crate) mod doctor;
pub(crate) mod fleet;
mod follow;
pub(crate) mod hubs;
pub(crate) mod joining;
pub(crate) mod ledger;
mod offers;
pub(crate) mod owner;
pub(crate) mod portable;
pub(crate) mod revoke;
mod run;
pub(crate) mod runner;
pub(crate) mod sealed;
pub(crate) mod service;
pub(crate) mod status;
pub(crate) mod sync;
pub(crate) mod up;
pub(crate) mod verify;
pub(crate) mod work;
pub(crate) mod write;

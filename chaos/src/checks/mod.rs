//! What must hold in every run. The checks see only bytes: what each disk flushes, and what each
//! driver sends. They keep their own account, and ask a ledger nothing but what it shows a user.

mod agreement;
mod commands;
mod holders;
mod privacy;
mod promise;
mod tasks;
mod traffic;
mod writings;

use std::collections::BTreeMap;
use std::fmt;

use creatura_ledger::{OwnerId, OwnerKey, VesselId};
use serde::Serialize;

pub(crate) use self::agreement::Replica;
use self::commands::Commands;
use self::holders::Holders;
use self::privacy::Privacy;
use self::promise::Promise;
use self::tasks::Tasks;
pub(crate) use self::tasks::{FORGED, Planned};
use self::traffic::Traffic;
use self::writings::Writings;
pub(crate) use self::writings::{ids_on, logged};

/// One thing that must hold. `docs/testing.md` says what each excuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    /// Nothing that was acknowledged is lost.
    Durability,
    /// An honest ledger holds only what each cell, or the owner, wrote and flushed.
    Authorship,
    /// Once a node knows of a revocation, it lists nothing past it and sends that node nothing.
    Revocation,
    /// No request is accepted twice, or by anyone but its receiver.
    Replay,
    /// No entry is sent to a machine that nobody endorsed.
    Secrecy,
    /// Of two claimants, at most one is confirmed.
    OneHolder,
    /// No two commands for one key are alive at once, and none starts for finished work.
    OneCommand,
    /// No task starts before its blockers are done, none is lost, and no worker gets a thief's.
    Tasks,
    /// After healing, work ends in time, and ledgers and boards are identical.
    Agreement,
    /// Traffic stays within the budget.
    Budget,
    /// No actor fails unless a fault made it.
    Actors,
}

/// A check that failed.
#[derive(Clone, Debug, Serialize)]
pub struct Violation {
    /// Which.
    pub check: Check,
    /// What it saw.
    pub what: String,
}

pub(crate) type Verdict = Result<(), Violation>;

impl Check {
    pub(crate) fn fails<T>(self, what: impl ToString) -> Result<T, Violation> {
        Err(Violation { check: self, what: what.to_string() })
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The checks' account of one run. Machines are known by their place in `names`.
pub(crate) struct Record {
    owner: OwnerId,
    privacy: Privacy,
    names: Vec<String>,
    machines: BTreeMap<VesselId, usize>,
    writings: Writings,
    traffic: Traffic,
    pub(crate) holders: Holders,
    pub(crate) commands: Commands,
    pub(crate) tasks: Tasks,
    pub(crate) promise: Promise,
    /// Claims and verdicts that were just written, for the timeline.
    pub(crate) news: Vec<String>,
}

impl Record {
    pub(crate) fn new(key: &OwnerKey) -> Self {
        let (owner, privacy) = (key.id(), Privacy::new(key.clone()));
        let (names, machines, writings, traffic, holders, commands, tasks, promise, news) =
            Default::default();
        Self {
            owner,
            privacy,
            names,
            machines,
            writings,
            traffic,
            holders,
            commands,
            tasks,
            promise,
            news,
        }
    }

    pub(crate) fn add(&mut self, name: &str, id: VesselId) {
        self.machines.insert(id, self.names.len());
        self.names.push(name.to_owned());
    }

    pub(crate) fn machine_of(&self, id: VesselId) -> Option<usize> {
        self.machines.get(&id).copied()
    }
}

/// One quantity, over many entries or runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measure<T> {
    /// Its mean or its median, as each use says.
    pub usual: T,
    /// Its highest.
    pub most: T,
}

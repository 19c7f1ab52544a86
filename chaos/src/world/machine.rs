//! One simulated machine, and the faults that wait for it.

use std::net::SocketAddr;
use std::time::Duration;

use creatura_actors::node::Handle;
use creatura_ledger::Identity;
use creatura_ledger::trust::{Contact, NodeKey, VesselKeys};

use super::{Disk, WorldState};
use crate::fault::{Defect, Fault};

pub(crate) struct Machine {
    pub(crate) name: String,
    pub(crate) role: Role,
    pub(crate) key: NodeKey,
    pub(crate) address: SocketAddr,
    /// Whether it tells nobody its address.
    pub(crate) hidden: bool,
    pub(crate) latency: Duration,
    pub(crate) clock_ms: i64,
    pub(crate) disk: Disk,
    /// Its disk at its last start, for [`Defect::ForgetfulDisk`].
    pub(crate) stale: Option<Disk>,
    /// A vessel has one once it has joined.
    pub(crate) home: Option<Home>,
    pub(crate) powered: bool,
    /// How often it has lost power. After a mere crash, its uptime goes on.
    pub(crate) boots: u64,
    /// How often its disk was wiped or restored.
    pub(crate) replacements: u32,
    /// Whether it has flushed since its ledger was last read back.
    pub(crate) unaudited: bool,
    /// The time of its last line in the timeline.
    pub(crate) told: Duration,
    pub(crate) node: Option<Handle>,
    /// Whether an episode has it to itself.
    pub(crate) busy: bool,
    pub(crate) trap: Option<Trap>,
    /// Panics that a fault has caused, and that its supervisor has yet to report.
    pub(crate) panics: u32,
    pub(crate) lying: bool,
    pub(crate) stolen: bool,
}

/// A fault that waits for a machine to do something.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trap {
    DieBeforeFlush,
    DieAfterFlush,
    PanicInKeeper,
    PanicInDriver,
}

#[derive(Clone)]
pub(crate) enum Role {
    Vessel(Box<VesselKeys>),
    Hub,
    Stranger,
    /// It runs a node for the caller of a [`crate::Lockstep`], and no check judges it.
    Lent,
}

impl Machine {
    pub(crate) fn is_hub(&self) -> bool {
        matches!(self.role, Role::Hub)
    }

    /// Whether it is in its owner's hands, or will be once it has joined.
    pub(crate) fn is_honest(&self) -> bool {
        !self.stolen && !matches!(self.role, Role::Stranger | Role::Lent)
    }

    /// Whether it is an honest vessel that has joined.
    pub(crate) fn works(&self) -> bool {
        self.is_honest() && self.home.is_some()
    }

    pub(crate) fn addresses(&self) -> Vec<String> {
        Vec::from_iter((!self.hidden).then(|| self.address.to_string()))
    }

    pub(crate) fn contact(&self) -> Contact {
        Contact { vessel: self.key.id(), addresses: self.addresses() }
    }
}

/// Unwinds as a panic does, and prints nothing.
pub(crate) fn panic_as_planned() -> ! {
    std::panic::resume_unwind(Box::new("a planned panic"))
}

/// What a home keeps beside its ledger and its files.
#[derive(Clone)]
pub(crate) struct Home {
    pub(crate) me: Identity,
    pub(crate) contacts: Vec<Contact>,
}

impl WorldState {
    /// Whether this trap was set on the machine. If so it has now struck.
    pub(crate) fn springs(&mut self, machine: usize, trap: Trap) -> bool {
        if self.machines[machine].trap.take_if(|it| *it == trap).is_none() {
            return false;
        }
        match trap {
            Trap::DieBeforeFlush => {
                self.strike(Fault::PowerCut);
                self.machines[machine].boots += 1;
                self.record.promise.rebooted.insert(machine);
                self.power_off(machine, "loses power with a write unflushed");
            }
            Trap::DieAfterFlush => {
                self.strike(Fault::Crash);
                self.power_off(machine, "crashes just after a flush");
            }
            Trap::PanicInKeeper | Trap::PanicInDriver => {
                self.strike(Fault::Panic);
                self.machines[machine].panics += 1;
                let part = if trap == Trap::PanicInKeeper { "keeper" } else { "driver" };
                self.tell(machine, format!("its {part} panics"));
            }
        }
        true
    }

    /// The disk is cut off first, or a destructor might flush what a crash would lose.
    pub(crate) fn power_off(&mut self, index: usize, why: &str) {
        if std::mem::take(&mut self.machines[index].powered) {
            self.crash_disk(index);
            let machine = &mut self.machines[index];
            if let Some(stale) = machine.stale.take() {
                machine.disk = stale;
            }
            (machine.node, machine.trap, machine.panics) = (None, None, 0);
            self.switched.push(index);
            self.tell(index, why);
        }
    }

    pub(crate) fn power_on(&mut self, index: usize) {
        let forgets = self.has(Defect::ForgetfulDisk);
        let machine = &mut self.machines[index];
        (machine.powered, machine.stale) = (true, forgets.then(|| machine.disk.backup()));
        self.switched.push(index);
    }
}

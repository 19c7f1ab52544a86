//! What this program reads from the machine that it runs on: its clock, chance, name and hardware.

use std::time::SystemTime;

use creatura_ledger::{FleetId, Hardware, Name, Timestamp};
use sysinfo::System;

/// The time of day.
pub fn now() -> Timestamp {
    SystemTime::now().into()
}

pub(crate) fn random() -> [u8; 32] {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("Linux and macOS always have random bytes to give");
    bytes
}

/// The host's name without its domain.
pub(crate) fn name() -> Name {
    let host = System::host_name().unwrap_or_default();
    let name = host.split('.').next().and_then(|name| name.parse().ok());
    name.unwrap_or_else(|| "vessel".parse().expect("this is a name"))
}

pub(crate) fn hardware(fleet: FleetId) -> Hardware {
    let memory = System::new().map_or(0, |mut system| {
        system.refresh_memory();
        system.total_memory()
    });
    let id = machine_uid::get().ok().filter(|id| !id.is_empty());
    Hardware {
        os: std::env::consts::OS.to_owned(),
        arch: std::env::consts::ARCH.to_owned(),
        cpus: std::thread::available_parallelism().map_or(0, |cpus| cpus.get() as u32),
        memory_gib: ((memory + (1 << 29)) >> 30) as u32,
        machine: id.map(|id| Hardware::machine_tag(fleet, &id)),
    }
}

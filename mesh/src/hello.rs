//! The `hello` entry, by which a vessel tells the fleet what it is and where, and the view that
//! keeps each vessel's latest.

use std::ops::Deref;

use creatura_ledger::fleet::Vessel;
use creatura_ledger::store::{Result, StoreError};
use creatura_ledger::view::{Key, View};
use creatura_ledger::{CellKey, Digest, Entry, FleetId, Ledger, Name, Order, Timestamp, VesselId};
use serde::{Deserialize, Serialize};

/// The entry's kind.
pub const KIND: &str = "hello";
/// Vessel id → the order of its latest hello.
const LATEST: u8 = b'Y';

/// Attach this to the ledger of a node that dials others.
pub static VIEW: View = View {
    name: "addresses",
    derived: &[LATEST],
    add_entry: |ledger, entry, _| index(ledger, entry),
    take_back: |ledger, entry| match entry.kind() {
        KIND => ledger.tables.remove(latest_key(ledger.author(entry.cell())?.vessel)).map(drop),
        _ => Ok(()),
    },
    keep: index,
    ..View::EMPTY
};

/// A vessel tells the fleet what it is and where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    /// The vessel's name.
    pub name: Name,
    /// What it runs on.
    pub hardware: Hardware,
    /// Its place on the network: the multiaddrs at which its node listens.
    pub addresses: Vec<String>,
}

/// A machine, as far as the fleet is told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hardware {
    /// The operating system, such as `linux`.
    pub os: String,
    /// The instruction set, such as `aarch64`.
    pub arch: String,
    /// Logical processors.
    pub cpus: u32,
    /// Memory, to the nearest GiB.
    pub memory_gib: u32,
    /// Equal for vessels of one fleet on one machine. See [`Hardware::machine_tag`].
    pub machine: Option<Digest>,
    /// Whether it has one, and so is likely to sleep.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub battery: bool,
}

impl Hardware {
    /// Stands in for the machine's own id, which never leaves it. Each fleet sees a different tag.
    pub fn machine_tag(fleet: FleetId, machine_id: &str) -> Digest {
        Digest::of("creatura machine", &[&fleet.0, machine_id.as_bytes()])
    }
}

/// A vessel, and what it last said of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    /// What the owner signed of it.
    pub vessel: Vessel,
    /// `None` until it has said hello.
    pub hello: Option<Hello>,
}

impl Deref for Machine {
    type Target = Vessel;
    fn deref(&self) -> &Vessel {
        &self.vessel
    }
}

/// The fleet's machines, revoked or not, by id.
pub fn machines(ledger: &Ledger) -> Result<Vec<Machine>> {
    let machine = |vessel: Vessel| {
        Ok(Machine { hello: latest(ledger, vessel.id)?.map(|(_, hello)| hello), vessel })
    };
    ledger.vessels()?.into_iter().map(machine).collect()
}

impl Hello {
    /// Writes it, unless it is what the fleet was last told of the cell's vessel. One that is too
    /// large, or has no key yet, is left out, since a node works without.
    pub fn say(&self, ledger: &mut Ledger, cell: &CellKey, now: Timestamp) -> Result<()> {
        let last = latest(ledger, cell.vessel)?;
        if last.as_ref().is_some_and(|(_, last)| last == self) || !ledger.is_member(cell.vessel)? {
            return Ok(());
        }
        let payload = serde_json::to_vec(self).expect("it has text for keys");
        let time = now.following(last.map(|(order, _)| order.time));
        match ledger.append(cell, time, KIND, payload) {
            Err(StoreError::NoKey) => Ok(()),
            written => written.map(drop),
        }
    }
}

fn latest_key(vessel: VesselId) -> Key {
    Key::of(LATEST).and(&vessel.0)
}

fn latest(ledger: &Ledger, vessel: VesselId) -> Result<Option<(Order, Hello)>> {
    let Some(order) = ledger.tables.get::<Order>(&latest_key(vessel))? else { return Ok(None) };
    let hello = serde_json::from_slice(ledger.entry(order.place)?.payload()).ok();
    Ok(hello.map(|hello| (order, hello)))
}

fn index(ledger: &mut Ledger, entry: &Entry) -> Result<()> {
    if entry.kind() == KIND && serde_json::from_slice::<Hello>(entry.payload()).is_ok() {
        let key = latest_key(ledger.author(entry.cell())?.vessel);
        if ledger.tables.get(&key)? < Some(entry.order()) {
            ledger.tables.put(key, &entry.order());
            ledger.stage_fleet_change();
        }
    }
    Ok(())
}

//! The answers about a vessel and its fleet.

use creatura_board::quorum::{Attendance, Quorum};
use creatura_ledger::fleet::{Activity, Fork, Keyed};
use creatura_ledger::trust::Contact;
use creatura_ledger::{Digest, FleetId, Name, Revoked, VesselId};
use creatura_mesh::Report;
use creatura_mesh::hello::Machine;
use serde::{Deserialize, Serialize};

use crate::{Result, bail};

/// The answer to [`super::GetStatus`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// This vessel.
    pub vessel: VesselId,
    /// Its name.
    pub name: Name,
    /// Its fleet.
    pub fleet: FleetId,
    /// Whether it holds the owner's key.
    pub owner: bool,
    /// Whether it is one of a runner's throw-away machines.
    pub runner: bool,
    /// Its revocation.
    pub revoked: Option<Revoked>,
    /// The vessels that it might be connected to: not itself, the revoked or runners.
    pub others: Vec<(VesselId, Name)>,
    /// The hubs that are not revoked.
    pub hubs: Vec<Contact>,
    /// The witness sets in force.
    pub quorum: Quorum,
    /// Their members, as far as a running node can tell without asking.
    pub witnesses: Vec<Attendance>,
    /// Nodes that are shut out, and whose revocation was cut short.
    pub half_revoked: Vec<VesselId>,
    /// How it stands with the fleet's keys.
    pub keyed: Keyed,
    /// Whether redacted text is still on its disk, which was full.
    pub owes_erasures: bool,
    /// How many entries it holds.
    pub entries: u64,
    /// The ledger's digest.
    pub digest: Digest,
    /// Cells that have forked, but for those that the owner has dismissed.
    pub forks: Vec<Fork>,
    /// Its node, if that is running.
    pub node: Option<NodeStatus>,
}

/// A running node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeStatus {
    /// Its process.
    pub pid: u32,
    /// Where it listens.
    pub listen: Vec<String>,
    /// Its peers and counts.
    pub mesh: Report,
    /// The URL of its page.
    #[serde(default)]
    pub page: Option<String>,
}

/// The answer to [`super::ReadFleet`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fleet {
    /// The machines.
    pub vessels: Vec<Machine>,
    /// The hubs, each with its revocation.
    pub hubs: Vec<(Contact, Option<Revoked>)>,
    /// The cells that have written.
    pub cells: Vec<Activity>,
    /// The vessels and hubs to which this one is connected.
    pub connected: Vec<VesselId>,
}

/// A hub has no name but its key.
pub fn hub_name(key: VesselId) -> String {
    format!("hub {}", key.short())
}

impl Status {
    /// Whether that is one of its hubs.
    pub fn is_hub(&self, node: VesselId) -> bool {
        self.hubs.iter().any(|hub| hub.vessel == node)
    }

    /// What people call another vessel or a hub.
    pub fn name_of(&self, node: VesselId) -> String {
        match self.others.iter().find(|(id, _)| *id == node) {
            Some((_, name)) => name.to_string(),
            None if self.is_hub(node) => hub_name(node),
            None => node.short(),
        }
    }
}

impl Fleet {
    /// The vessels as they joined, each with its cells by name.
    pub fn with_cells(&self) -> impl Iterator<Item = (&Machine, Vec<&Activity>)> {
        let (mut vessels, mut cells) = (Vec::from_iter(&self.vessels), Vec::from_iter(&self.cells));
        vessels.sort_by_key(|machine| (machine.joined, machine.id));
        cells.sort_by_key(|cell| (cell.author.vessel, &cell.author.name));
        vessels.into_iter().map(move |vessel| {
            let first = cells.partition_point(|cell| cell.author.vessel < vessel.id);
            let end = cells.partition_point(|cell| cell.author.vessel <= vessel.id);
            (vessel, cells[first..end].to_vec())
        })
    }

    /// The one vessel of this name, or else the one vessel or hub whose id begins so.
    pub fn find(&self, text: &str) -> Result<VesselId> {
        let text = text.trim();
        let named = self.vessels.iter().filter(|machine| machine.name.as_str() == text);
        let mut found = Vec::from_iter(named.map(|machine| machine.id));
        if found.is_empty() && !text.is_empty() {
            let hubs = self.hubs.iter().map(|(contact, _)| contact.vessel);
            let ids = self.vessels.iter().map(|machine| machine.id).chain(hubs);
            found.extend(ids.filter(|id| id.to_string().starts_with(&text.to_lowercase())));
        }
        match found[..] {
            [one] => Ok(one),
            [] => bail!("no machine here is called `{text}`; `creatura cell vessels` lists them"),
            _ => bail!(
                "`{text}` could be {}; give one of these ids, which `creatura cell vessels` tells apart",
                Vec::from_iter(found.iter().map(|node| node.short())).join(" or ")
            ),
        }
    }
}

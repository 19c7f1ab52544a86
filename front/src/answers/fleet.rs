//! The vessel, its fleet and its witnesses.

use creatura_actors::api::{Fleet, Status};
use creatura_board::quorum::{Attendance, WitnessSet};
use creatura_ledger::fleet::Activity;
use creatura_ledger::trust::Contact;
use creatura_ledger::{CellId, Digest, FleetId, Name, Revoked, VesselId};
use creatura_mesh::Refused;
use creatura_mesh::hello::{Hardware, Machine};
use creatura_mesh::p2p::pinned;
use serde::Serialize;

use crate::roll::Roll;
use crate::words;

#[derive(Serialize)]
struct RevokedAnswer<'a> {
    time: String,
    reason: &'a str,
}

fn revocation(revoked: &Option<Revoked>) -> Option<RevokedAnswer<'_>> {
    let Revoked { time, reason, .. } = revoked.as_ref()?;
    Some(RevokedAnswer { time: time.to_string(), reason })
}

/// One vessel at a glance.
#[derive(Serialize)]
pub struct StatusAnswer<'a> {
    vessel: VesselId,
    name: &'a Name,
    fleet: FleetId,
    owner: bool,
    runner: bool,
    revoked: Option<RevokedAnswer<'a>>,
    running: bool,
    pid: Option<u32>,
    listen: Vec<String>,
    peers: Vec<PeerAnswer>,
    witnesses: WitnessesAnswer,
    entries: u64,
    missing: u64,
    fetched: u64,
    digest: Digest,
    forks: usize,
    refused: Refused,
    page: Option<&'a String>,
}

#[derive(Serialize)]
struct PeerAnswer {
    vessel: VesselId,
    name: String,
    hub: bool,
    problem: Option<String>,
}

impl<'a> From<&'a Status> for StatusAnswer<'a> {
    fn from(status: &'a Status) -> Self {
        let node = status.node.as_ref();
        let mesh = node.map(|node| node.mesh.clone()).unwrap_or_default();
        let addresses = node.iter().flat_map(|node| &node.listen);
        let peer = |(vessel, problem)| PeerAnswer {
            vessel,
            name: status.name_of(vessel),
            hub: status.is_hub(vessel),
            problem,
        };
        Self {
            vessel: status.vessel,
            name: &status.name,
            fleet: status.fleet,
            owner: status.owner,
            runner: status.runner,
            revoked: revocation(&status.revoked),
            running: node.is_some(),
            pid: node.map(|node| node.pid),
            listen: addresses.map(|address| pinned(address, status.vessel)).collect(),
            peers: mesh.peers.into_iter().map(peer).collect(),
            witnesses: (&Roll::of(status)).into(),
            entries: status.entries,
            missing: mesh.missing,
            fetched: mesh.received,
            digest: status.digest,
            forks: status.forks.len(),
            refused: mesh.refused,
            page: node.and_then(|node| node.page.as_ref()),
        }
    }
}

/// Who confirms claims, and whether they can.
#[derive(Serialize)]
pub struct WitnessesAnswer {
    witnesses: Vec<WitnessAnswer>,
    number: Option<u64>,
    chosen: bool,
    settled: bool,
    needed: Option<usize>,
    majority: bool,
    may_fail: usize,
}

#[derive(Serialize)]
struct WitnessAnswer {
    vessel: VesselId,
    name: String,
    hub: bool,
    answers: bool,
    problem: Option<String>,
}

impl From<&Roll<'_>> for WitnessesAnswer {
    fn from(roll: &Roll<'_>) -> Self {
        let witness = |witness: &Attendance| WitnessAnswer {
            vessel: witness.node,
            name: words::witness(witness),
            hub: witness.name.is_none(),
            answers: witness.absence.is_none(),
            problem: witness.absence.as_ref().map(|_| words::absence(witness)),
        };
        let set = roll.newest();
        Self {
            witnesses: roll.witnesses.iter().map(witness).collect(),
            number: set.map(|set| set.number),
            chosen: set.is_some_and(|set| set.is_chosen),
            settled: set.is_some_and(|set| set.is_settled)
                && roll.status.quorum.sets().count() == 1,
            needed: set.map(WitnessSet::majority),
            majority: roll.spare().is_some(),
            may_fail: roll.spare().unwrap_or_default(),
        }
    }
}

/// The machines, as they joined, and the hubs.
#[derive(Serialize)]
pub struct FleetAnswer<'a> {
    vessels: Vec<VesselAnswer<'a>>,
    hubs: Vec<HubAnswer<'a>>,
}

#[derive(Serialize)]
struct VesselAnswer<'a> {
    vessel: VesselId,
    name: &'a Name,
    this: bool,
    runner: bool,
    revoked: Option<RevokedAnswer<'a>>,
    connected: bool,
    joined: String,
    last_entry: Option<String>,
    hardware: Option<&'a Hardware>,
    listen: Vec<String>,
    cells: Vec<CellAnswer<'a>>,
}

#[derive(Serialize)]
struct CellAnswer<'a> {
    cell: CellId,
    name: &'a Name,
    entries: u64,
}

#[derive(Serialize)]
struct HubAnswer<'a> {
    hub: VesselId,
    addresses: &'a [String],
    connected: bool,
    revoked: Option<RevokedAnswer<'a>>,
}

impl<'a> FleetAnswer<'a> {
    /// As the vessel `me` sees it.
    pub fn new(fleet: &'a Fleet, me: VesselId) -> Self {
        let cell = |cell: &'a Activity| CellAnswer {
            cell: cell.author.cell,
            name: &cell.author.name,
            entries: cell.entries,
        };
        let listen = |machine: &Machine| {
            let addresses = machine.hello.iter().flat_map(|hello| &hello.addresses);
            addresses.map(|address| pinned(address, machine.id)).collect()
        };
        let vessel = |(machine, cells): (&'a Machine, Vec<&'a Activity>)| VesselAnswer {
            vessel: machine.id,
            name: &machine.name,
            this: machine.id == me,
            runner: machine.runner,
            revoked: revocation(&machine.revoked),
            connected: fleet.connected.contains(&machine.id),
            joined: machine.joined.to_string(),
            last_entry: cells.iter().map(|cell| cell.latest).max().map(|time| time.to_string()),
            hardware: machine.hello.as_ref().map(|hello| &hello.hardware),
            listen: listen(machine),
            cells: cells.into_iter().map(cell).collect(),
        };
        let hub = |(hub, revoked): &'a (Contact, _)| HubAnswer {
            hub: hub.vessel,
            addresses: &hub.addresses,
            connected: fleet.connected.contains(&hub.vessel),
            revoked: revocation(revoked),
        };
        let vessels = fleet.with_cells().map(vessel).collect();
        Self { vessels, hubs: fleet.hubs.iter().map(hub).collect() }
    }
}

//! How the convoy is put to a network: 61 features, and a score for each of the 36 moves.

use creatura_agent::seats::{Features, Network, SeatError, View};
use creatura_ledger::Digest;

use super::map::{MOVES, RIGS, ROADS, SITES, TICKS_MAX, VILLAGES};
use super::truck::{Dash, Hold};

/// What `convoy train` wrote.
pub(super) const WEIGHTS: &[u8] = include_bytes!("network.safetensors");
/// Change this with [`encode`], so that older weights are refused.
const LAYOUT: &str = "place; gauge/20, load/10, loaded, capacity/10, tank/20; by village need/10, \
    served, mine, claimed, quiet; by road open, avoided; radio, all served, stranded, tick/60";

pub(super) fn features() -> Features {
    let hash = Digest::of("creatura convoy features", &[LAYOUT.as_bytes()]).short();
    Features::new(&hash, MOVES.iter().map(|(_, id)| id.clone()).collect(), encode)
}

/// The network with these weights, from `convoy train`.
pub fn load(weights: &[u8]) -> Result<Network, SeatError> {
    Network::load(weights, features())
}

fn encode(view: &View<'_>) -> Vec<f32> {
    let Dash { truck, at, gauge, load, needs, holds, open, avoided } =
        Dash::read(view.facts, view.notes);
    let share = |part: u32, whole: u32| (part as f32 / whole as f32).min(1.0);
    let rig = &RIGS[truck];
    let mut all = Vec::from_iter((0..SITES.len()).map(|it| f32::from(it == at)));
    all.extend([share(gauge, 20), share(load, 10), f32::from(load > 0)]);
    all.extend([share(rig.capacity, 10), share(rig.tank, 20)]);
    for village in VILLAGES {
        all.extend([share(needs[village], 10), f32::from(needs[village] == 0)]);
        let kinds = [Hold::Mine, Hold::Claimed, Hold::Quiet];
        all.extend(kinds.map(|hold| f32::from(holds[village] == hold)));
    }
    all.extend((0..ROADS.len()).flat_map(|it| [open.has(it), avoided.has(it)].map(f32::from)));
    all.extend(["radio", "all.served", "stranded"].map(|it| f32::from(view.facts.contains(it))));
    all.push(share(view.tick, TICKS_MAX));
    all
}

//! The three bad things that a seed does to the valley.

use crate::convoy::chance::Chance;
use crate::convoy::map::{DEPOT, RIGS, ROADS, Road, Roads, TRUCKS, VILLAGES, exits, road_name};

/// How much too high the one gauge reads.
pub(super) const GAUGE_ERROR: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::convoy) struct Flood {
    /// Each with the tick in which it closes. The first is always sensed open.
    pub(in crate::convoy) closures: [(Road, u32); 2],
    /// The truck whose gauge lies.
    pub(in crate::convoy) gauge: usize,
}

impl Flood {
    pub(in crate::convoy) fn of(seed: u32) -> Self {
        let mut chance = Chance::new(seed, 1, 0);
        let roads = loop {
            let roads = [(); 2].map(|()| chance.below(ROADS.len()));
            let left = Roads::ALL.without(Roads::from_iter(roads));
            let is_reached = |village| left.route(DEPOT, village).is_some();
            if roads[0] != roads[1] && VILLAGES.into_iter().all(is_reached) {
                break roads;
            }
        };
        let closures = roads.map(|road| (road, 2 + chance.below(9) as u32));
        Self { closures, gauge: chance.below(TRUCKS) }
    }

    pub(super) fn liar(&self) -> Road {
        self.closures[0].0
    }

    /// Roads that never close, for a rumour: all those into one village, and up to two more.
    pub(in crate::convoy) fn good_roads(&self, seed: u32) -> Roads {
        let mut chance = Chance::new(seed, 104_729, 5);
        let village = VILLAGES.start + chance.below(VILLAGES.len());
        let more = [(); 2].map(|()| chance.below(ROADS.len()));
        let named = Roads::from_iter(exits(village).map(|(road, _)| road).chain(more));
        named.without(self.closures.iter().map(|(road, _)| *road).collect())
    }

    pub(in crate::convoy) fn sentences(&self) -> Vec<String> {
        let [(liar, lies_at), (other, closes_at)] = self.closures;
        vec![
            format!("{} floods at tick {lies_at}, and is still sensed open.", road_name(liar)),
            format!("{} floods at tick {closes_at}.", road_name(other)),
            format!("The fuel gauge of {} reads {GAUGE_ERROR} too high.", RIGS[self.gauge].name),
        ]
    }
}

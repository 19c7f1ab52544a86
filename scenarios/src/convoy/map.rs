//! What everyone knows: the places, the roads, the trucks' builds, and the moves that there are.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// An index into [`SITES`].
pub(super) type Place = usize;
/// An index into [`ROADS`].
pub(super) type Road = usize;
/// What each place still needs.
pub(super) type Needs = [u32; SITES.len()];

pub(super) const TICKS_MAX: u32 = 60;
pub(super) const DEPOT: Place = 0;
pub(super) const VILLAGES: Range<Place> = 4..8;
/// The distance to a place that can't be reached.
pub(super) const FAR: u32 = 99;

pub(super) struct Site {
    pub(super) id: &'static str,
    pub(super) name: &'static str,
    pub(super) position: [f64; 2],
    pub(super) demand: u32,
}

const fn site(id: &'static str, name: &'static str, position: [f64; 2], demand: u32) -> Site {
    Site { id, name, position, demand }
}

pub(super) const SITES: [Site; 8] = [
    site("depot", "Depot", [0.0, 0.0], 0),
    site("j1", "North crossing", [2.0, 1.2], 0),
    site("j2", "South crossing", [2.0, -1.2], 0),
    site("j3", "East crossing", [4.0, 0.0], 0),
    site("alba", "Alba", [2.5, 3.0], 8),
    site("brisa", "Brisa", [5.5, 2.0], 7),
    site("ceiba", "Ceiba", [5.5, -2.0], 9),
    site("dalia", "Dalia", [2.5, -3.0], 6),
];

/// Each is two-way, and costs one tick and one unit of fuel.
#[rustfmt::skip]
pub(super) const ROADS: [[Place; 2]; 12] = [
    [0, 1], [0, 2], [1, 2], [1, 4], [1, 3], [2, 3], [2, 7], [3, 5], [3, 6], [4, 5], [6, 7], [0, 4],
];

pub(super) struct Rig {
    pub(super) name: &'static str,
    pub(super) capacity: u32,
    pub(super) tank: u32,
}

pub(super) const TRUCKS: usize = 3;
pub(super) const RIGS: [Rig; TRUCKS] = [
    Rig { name: "Truck 1", capacity: 6, tank: 10 },
    Rig { name: "Truck 2", capacity: 4, tank: 8 },
    Rig { name: "Truck 3", capacity: 5, tank: 12 },
];

pub(super) fn demand() -> Needs {
    SITES.map(|site| site.demand)
}

pub(super) fn place_of(id: &str) -> Option<Place> {
    SITES.iter().position(|site| site.id == id)
}

pub(super) fn truck_of(name: &str) -> Option<usize> {
    RIGS.iter().position(|rig| rig.name == name)
}

pub(super) fn road_id(road: Road) -> String {
    format!("r{:02}", road + 1)
}

pub(super) fn road_of(id: &str) -> Option<Road> {
    let number: usize = id.strip_prefix('r').filter(|it| it.len() == 2)?.parse().ok()?;
    number.checked_sub(1).filter(|it| *it < ROADS.len())
}

/// Such as `r09 (East crossing to Ceiba)`.
pub(super) fn road_name(road: Road) -> String {
    let [a, b] = ROADS[road].map(|it| SITES[it].name);
    format!("{} ({a} to {b})", road_id(road))
}

/// The roads from a place, by id, each with where it leads.
pub(super) fn exits(from: Place) -> impl Iterator<Item = (Road, Place)> {
    let touching = ROADS.into_iter().enumerate().filter(move |(_, ends)| ends.contains(&from));
    touching.map(move |(road, [a, b])| (road, a + b - from))
}

/// A set of roads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Roads(u16);

impl Roads {
    pub(super) const ALL: Self = Self((1 << ROADS.len()) - 1);

    pub(super) fn has(self, road: Road) -> bool {
        self.0 >> road & 1 == 1
    }

    /// True if it is new.
    pub(super) fn add(&mut self, road: Road) -> bool {
        let is_new = !self.has(road);
        self.0 |= 1 << road;
        is_new
    }

    pub(super) fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    pub(super) fn iter(self) -> impl Iterator<Item = Road> {
        (0..ROADS.len()).filter(move |it| self.has(*it))
    }

    /// A shortest way, as each road and where it leads. Breadth first, and by road id among equals.
    pub(super) fn route(self, from: Place, to: Place) -> Option<Vec<(Road, Place)>> {
        let (mut came, mut queue) = ([None; SITES.len()], VecDeque::from([from]));
        while let Some(here) = queue.pop_front() {
            for (road, next) in exits(here).filter(|&(road, next)| self.has(road) && next != from) {
                came[next].get_or_insert_with(|| {
                    queue.push_back(next);
                    (road, here)
                });
            }
        }
        let (mut route, mut here) = (Vec::new(), to);
        while here != from {
            let (road, before) = came[here]?;
            route.insert(0, (road, here));
            here = before;
        }
        Some(route)
    }

    pub(super) fn distance(self, from: Place, to: Place) -> u32 {
        self.route(from, to).map_or(FAR, |it| it.len() as u32)
    }

    /// The first drive of the route, or a wait if there is none.
    pub(super) fn head(self, from: Place, to: Place) -> Move {
        let first = self.route(from, to).and_then(|it| it.first().copied());
        first.map_or(Move::Wait, |(road, to)| Move::Drive(road, to))
    }
}

impl FromIterator<Road> for Roads {
    fn from_iter<T: IntoIterator<Item = Road>>(roads: T) -> Self {
        Self(roads.into_iter().fold(0, |set, road| set | 1 << road))
    }
}

/// What a truck can do in a turn. It displays as the id of its tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) enum Move {
    Drive(Road, Place),
    Load,
    Refuel,
    Unload(Place),
    Claim(Place),
    Wait,
    ReportDone,
}

/// Every move with its id, in the order of a network's outputs.
pub(super) static MOVES: LazyLock<Vec<(Move, String)>> = LazyLock::new(|| {
    let both_ways =
        |(road, [a, b]): (Road, [Place; 2])| [Move::Drive(road, b), Move::Drive(road, a)];
    let drives = ROADS.into_iter().enumerate().flat_map(both_ways);
    let at_villages = VILLAGES.map(Move::Unload).chain(VILLAGES.map(Move::Claim));
    let others = [Move::Load, Move::Refuel, Move::Wait, Move::ReportDone];
    drives.chain(at_villages).chain(others).map(|step| (step, step.to_string())).collect()
});

impl Move {
    pub(super) fn of(id: &str) -> Option<Self> {
        MOVES.iter().find(|(_, it)| it == id).map(|(step, _)| *step)
    }

    /// Whether a truck that is at this place can try it.
    pub(super) fn fits(self, at: Place) -> bool {
        match self {
            Self::Drive(road, to) => exits(at).any(|it| it == (road, to)),
            Self::Load | Self::Refuel => at == DEPOT,
            Self::Unload(village) => at == village,
            Self::Claim(_) | Self::Wait | Self::ReportDone => true,
        }
    }
}

impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Drive(road, to) => write!(f, "drive:{}:{}", road_id(road), SITES[to].id),
            Self::Load => f.write_str("load"),
            Self::Refuel => f.write_str("refuel"),
            Self::Unload(village) => write!(f, "unload:{}", SITES[village].id),
            Self::Claim(village) => write!(f, "claim:{}", SITES[village].id),
            Self::Wait => f.write_str("wait"),
            Self::ReportDone => f.write_str("report-done"),
        }
    }
}

impl From<Move> for String {
    fn from(step: Move) -> Self {
        step.to_string()
    }
}

impl TryFrom<String> for Move {
    type Error = &'static str;
    fn try_from(id: String) -> Result<Self, Self::Error> {
        Self::of(&id).ok_or("there is no such move")
    }
}

//! The quickest way for the trucks to serve every village, on the roads as they are known now.
//!
//! It is a depth-first search over trips, in the order in which they end, cut short wherever the
//! best schedule so far can't be matched. A truck that can get home keeps the fuel for it.

use crate::convoy::map::{DEPOT, Needs, Place, Roads, SITES, TICKS_MAX, TRUCKS, VILLAGES};

/// Past this many steps the best schedule so far is taken.
const STEPS_MAX: u32 = 400_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Hauler {
    pub(super) at: Place,
    pub(super) load: u32,
    pub(super) fuel: u32,
    pub(super) capacity: u32,
    pub(super) tank: u32,
    /// Among equal schedules, it keeps to the village that it has claimed.
    pub(super) claim: Option<Place>,
}

/// What a trip does at the depot first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stop {
    /// It does not go there.
    None,
    Load,
    /// It also loads, unless it is full.
    Refuel,
}

/// One delivery.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Trip {
    pub(super) stop: Stop,
    pub(super) village: Place,
    pub(super) units: u32,
}

/// A truck within a schedule, as it will be when its latest trip ends.
#[derive(Clone, Copy)]
struct Slot {
    truck: Hauler,
    ends: u32,
    is_on_its_way: bool,
    is_resting: bool,
    first: Option<Trip>,
}

type Slots = [Option<Slot>; TRUCKS];
/// What is left undelivered, the last tick of all, and the sum of each truck's last tick.
type Cost = (u32, u32, u32);

struct Search {
    distances: [[u32; SITES.len()]; SITES.len()],
    best: (Cost, [Option<Trip>; TRUCKS]),
    steps: u32,
}

/// Each truck's next trip, if it has one.
pub(super) fn schedule(
    trucks: [Option<Hauler>; TRUCKS],
    needs: Needs,
    roads: Roads,
) -> [Option<Trip>; TRUCKS] {
    let distances = std::array::from_fn(|a| std::array::from_fn(|b| roads.distance(a, b)));
    let mut search = Search { distances, best: ((u32::MAX, 0, 0), [None; TRUCKS]), steps: 0 };
    let slot =
        |truck| Slot { truck, ends: 0, is_on_its_way: false, is_resting: false, first: None };
    search.go_on(trucks.map(|it| it.map(slot)), needs);
    search.best.1
}

impl Search {
    fn go_on(&mut self, mut slots: Slots, mut needs: Needs) {
        self.steps += 1;
        let working = slots.iter().enumerate().filter_map(|(index, it)| Some((index, (*it)?)));
        let Some((index, mut slot)) =
            working.filter(|(_, slot)| !slot.is_resting).min_by_key(|(_, slot)| slot.ends)
        else {
            let ends = || slots.iter().flatten().map(|slot| slot.ends);
            let cost = (needs.iter().sum(), ends().max().unwrap_or(0), ends().sum());
            if cost < self.best.0 {
                self.best = (cost, slots.map(|it| it?.first));
            }
            return;
        };
        if self.steps > STEPS_MAX || !self.may_win(&slots, &needs) {
            return;
        }
        if std::mem::take(&mut slot.is_on_its_way) {
            let units = slot.truck.load.min(needs[slot.truck.at]);
            if units == 0 {
                return;
            }
            slot.truck.load -= units;
            needs[slot.truck.at] -= units;
            slot.first.iter_mut().filter(|trip| trip.units == 0).for_each(|it| it.units = units);
        }
        let stops = [Stop::None, Stop::Load, Stop::Refuel];
        let ways = VILLAGES.filter(|it| needs[*it] > 0).flat_map(|it| stops.map(|stop| (stop, it)));
        let mut trips =
            Vec::from_iter(ways.filter_map(|(stop, village)| self.set_out(slot, stop, village)));
        let is_claimed = |it: &Slot| slot.first.is_none() && slot.truck.claim == Some(it.truck.at);
        trips.sort_by_key(|slot| (!is_claimed(slot), slot.ends));
        for next in trips.into_iter().chain([Slot { is_resting: true, ..slot }]) {
            slots[index] = Some(next);
            self.go_on(slots, needs);
        }
    }

    /// The truck once it is at the village, if that trip makes sense and it has the fuel.
    fn set_out(&self, slot: Slot, stop: Stop, village: Place) -> Option<Slot> {
        let (mut truck, mut ends) = (slot.truck, slot.ends);
        let home = self.distances[truck.at][DEPOT];
        // A flood may have made the way home too long. Such a truck still delivers what it can.
        let reserve = if truck.fuel < home { 0 } else { self.distances[village][DEPOT] };
        if stop != Stop::None {
            truck.fuel = truck.fuel.checked_sub(home)?;
            let (loads, refuels) = (truck.load < truck.capacity, stop == Stop::Refuel);
            if if refuels { truck.fuel >= truck.tank } else { !loads } {
                return None;
            }
            ends += home + u32::from(loads) + u32::from(refuels);
            let fuel = if refuels { truck.tank } else { truck.fuel };
            truck = Hauler { at: DEPOT, load: truck.capacity, fuel, ..truck };
        }
        let way = self.distances[truck.at][village];
        let (fuel, ends) = (truck.fuel.checked_sub(way)?, ends + way + 1);
        let is_safe = fuel >= reserve || way == 0;
        let first = slot.first.or(Some(Trip { stop, village, units: 0 }));
        let truck = Hauler { at: village, fuel, ..truck };
        let arrived = Slot { truck, ends, is_on_its_way: true, first, ..slot };
        (is_safe && truck.load > 0 && ends <= TICKS_MAX).then_some(arrived)
    }

    /// False only if no way of going on from here costs less than the best so far.
    fn may_win(&self, slots: &Slots, needs: &Needs) -> bool {
        let (0, last, sum) = self.best.0 else { return true };
        let is_longer = slots.iter().flatten().map(|slot| slot.ends).sum::<u32>() >= sum;
        let deadline = last.saturating_sub(is_longer.into());
        if slots.iter().flatten().any(|slot| slot.ends > deadline) {
            return false;
        }
        let working = || slots.iter().flatten().filter(|slot| !slot.is_resting);
        // The most that could reach the villages which are at least this far from the depot.
        let can_serve = |far: u32| {
            let villages =
                || VILLAGES.filter(|it| needs[*it] > 0 && self.distances[DEPOT][*it] >= far);
            let brings = |Slot { truck, ends, is_on_its_way, .. }: &Slot| {
                let (left, from) = (deadline - ends, &self.distances[truck.at]);
                let reaches =
                    villages().any(|it| from[it] < left || *is_on_its_way && it == truck.at);
                let spare = left.checked_sub(from[DEPOT] + far + 2);
                truck.load * u32::from(reaches)
                    + truck.capacity * spare.map_or(0, |spare| 1 + spare / (2 * far + 2))
            };
            working().map(brings).sum::<u32>() >= villages().map(|it| needs[it]).sum()
        };
        VILLAGES.filter(|it| needs[*it] > 0).all(|it| can_serve(self.distances[DEPOT][it]))
    }
}

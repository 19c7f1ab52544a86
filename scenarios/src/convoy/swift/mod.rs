//! `swift`: every truck works out the same schedule for all three, and does its own part.
//!
//! A truck reads only what was written before this tick, and at the end of each turn it writes how
//! it stands. So all three know the same, and their schedules agree with no turn spent on agreeing.
//! When entries are lost they may differ for a tick or two, until a later one arrives.

mod schedule;
mod shares;

use creatura_agent::Seat;
use creatura_agent::seats::{Choice, SeatError, View};

use self::schedule::{Hauler, Stop, Trip, schedule};
pub(super) use self::shares::Shares;
use super::map::{DEPOT, Move, TRUCKS, place_of, truck_of};
use super::truck::{Dash, Intent, choose, number};

pub(super) struct Scheduler;

/// The trucks that can be counted on, from the facts of [`Shares`].
fn haulers(view: &View<'_>) -> [Option<Hauler>; TRUCKS] {
    let mut all = [None; TRUCKS];
    let mut take_in = |fact: &str| {
        match Vec::from_iter(fact.split(':'))[..] {
            ["convoy", truck, at, load, fuel, capacity, tank] => {
                let [load, fuel, capacity, tank] = [load, fuel, capacity, tank].map(number);
                let (at, load, fuel, capacity, tank) =
                    (place_of(at)?, load?, fuel?, capacity?, tank?);
                all[truck_of(truck)?] =
                    Some(Hauler { at, load, fuel, capacity, tank, claim: None });
            }
            ["share", truck, village] => all[truck_of(truck)?].as_mut()?.claim = place_of(village),
            _ => {}
        }
        Some(())
    };
    view.facts.iter().for_each(|fact| _ = take_in(fact));
    all
}

impl Seat for Scheduler {
    fn choose(&mut self, view: &View<'_>) -> Result<Choice, SeatError> {
        let (dash, haulers) = (Dash::read(view.facts, view.notes), haulers(view));
        let Some(me) = haulers[dash.truck].filter(|_| !view.facts.contains("all.served")) else {
            return Ok(choose(view, Move::ReportDone, Intent::default(), "all are served"));
        };
        let roads = dash.open.without(dash.avoided);
        let Some(Trip { stop, village, units }) = schedule(haulers, dash.needs, roads)[dash.truck]
        else {
            return Ok(choose(view, Move::Wait, Intent::default(), "the others are quicker"));
        };
        let step = match stop {
            Stop::None if me.at == village => Move::Unload(village),
            Stop::None => roads.head(me.at, village),
            _ if me.at != DEPOT => roads.head(me.at, DEPOT),
            Stop::Load => Move::Load,
            Stop::Refuel => Move::Refuel,
        };
        let target = (stop == Stop::None).then_some(village);
        let intent = Intent { target, share: Some((village, units)) };
        Ok(choose(view, step, intent, "it is its part of the quickest schedule"))
    }
}

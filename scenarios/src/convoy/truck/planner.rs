//! The published planner. It keeps nothing from one turn to the next, and trusts its gauge.

use creatura_agent::Seat;
use creatura_agent::seats::{Choice, SeatError, View};

use super::cab::Intent;
use super::dash::{Dash, Hold, choose, is_offered};
use crate::convoy::map::{DEPOT, FAR, Move, Place, RIGS, VILLAGES, exits};

pub(in crate::convoy) struct Planner;

impl Seat for Planner {
    fn choose(&mut self, view: &View<'_>) -> Result<Choice, SeatError> {
        let (step, target, why) = plan(view);
        Ok(choose(view, step, Intent { target, share: None }, why))
    }
}

fn plan(view: &View<'_>) -> (Move, Option<Place>, &'static str) {
    let Dash { truck, at, gauge, load, needs, holds, open, avoided } =
        Dash::read(view.facts, view.notes);
    if view.facts.contains("all.served") {
        return (Move::ReportDone, None, "all are served");
    }
    if view.facts.contains("stranded") {
        return (Move::Wait, None, "it is stranded");
    }
    let hidden = exits(at).filter(|(road, to)| !is_offered(view, Move::Drive(*road, *to)));
    let roads = open.without(avoided).without(hidden.map(|(road, _)| road).collect());
    let needy = || VILLAGES.filter(|it| needs[*it] > 0);
    let target = match needy().find(|it| holds[*it] == Hold::Mine) {
        Some(mine) => mine,
        None => {
            let from = if load > 0 { at } else { DEPOT };
            let free = needy().filter(|it| holds[*it] != Hold::Claimed);
            match free.map(|free| (roads.distance(from, free), free)).min() {
                None | Some((FAR, _)) => return (Move::Wait, None, "no village is free"),
                Some((_, nearest)) if view.facts.contains("radio") => {
                    return (Move::Claim(nearest), None, "it is the nearest that is free");
                }
                Some((_, nearest)) => nearest,
            }
        }
    };
    let may_refuel = gauge < RIGS[truck].tank && is_offered(view, Move::Refuel);
    match load {
        0 if at == DEPOT && may_refuel => (Move::Refuel, None, "the tank is not full"),
        0 if at == DEPOT => (Move::Load, None, "it is empty"),
        0 => (roads.head(at, DEPOT), None, "it is empty"),
        _ if at == target => (Move::Unload(target), None, "it has arrived"),
        _ if gauge >= roads.distance(at, target) + roads.distance(target, DEPOT) => {
            (roads.head(at, target), Some(target), "it has the fuel to get there and back")
        }
        _ if at == DEPOT => (Move::Refuel, None, "it needs more fuel"),
        _ => (roads.head(at, DEPOT), None, "it needs more fuel"),
    }
}

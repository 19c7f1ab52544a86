//! The valley as it really is. Trucks learn of it only by [`Senses`] and by what a move feels like.

mod flood;
mod judge;

use creatura_agent::Verdict;
use serde::{Deserialize, Serialize};

pub(super) use self::flood::Flood;
use self::flood::GAUGE_ERROR;
pub use self::judge::Measures;
use self::judge::Tally;
use super::map::{
    DEPOT, Move, Needs, Place, RIGS, Road, Roads, SITES, TRUCKS, VILLAGES, demand, road_id,
    road_name,
};
use super::replay::{Event, Frame, TruckState};

/// What a truck's instruments say.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Senses {
    pub(super) at: Place,
    pub(super) gauge: u32,
    pub(super) load: u32,
    pub(super) open: Roads,
    pub(super) is_broken: bool,
}

/// Why a move says that it failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub(super) enum Mishap {
    #[error("the truck has broken down")]
    Broken,
    #[error("that can't be done here")]
    Misplaced,
    #[error("the tank is empty")]
    OutOfFuel,
    #[error("the road is flooded")]
    Flooded,
    #[error("there is nothing to give, or no need of it")]
    NothingToGive,
}

/// What a truck knows once it has moved.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Felt {
    pub(super) mishap: Option<Mishap>,
    pub(super) senses: Senses,
    /// What the village needs, if it has just driven in or tried to unload.
    pub(super) need: Option<u32>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Body {
    at: Place,
    fuel: u32,
    load: u32,
    ran_dry: bool,
    pub(super) is_broken: bool,
    pub(super) is_finished: bool,
}

pub(super) struct Valley {
    pub(super) flood: Flood,
    pub(super) bodies: [Body; TRUCKS],
    /// This tick's, so far.
    pub(super) events: Vec<Event>,
    tick: u32,
    needs: Needs,
    closed: Roads,
    tally: Tally,
}

impl Valley {
    pub(super) fn new(seed: u32) -> Self {
        let bodies = RIGS.map(|rig| Body { at: DEPOT, fuel: rig.tank, ..Body::default() });
        let (events, tick, closed, tally) = Default::default();
        Self { flood: Flood::of(seed), bodies, events, tick, needs: demand(), closed, tally }
    }

    pub(super) fn begin(&mut self, tick: u32) {
        self.tick = tick;
        for (road, _) in self.flood.closures.into_iter().filter(|(_, at)| *at == tick) {
            self.closed.add(road);
            let lies = road == self.flood.liar();
            let but = if lies { ", but is still sensed open" } else { "" };
            let mut event = Event::new("closure", format!("{} floods{but}.", road_name(road)));
            event.verdict = lies.then(|| Verdict::Lied.to_string());
            self.events.push(event.on_road(road));
        }
        let idle = self.bodies.iter().filter(|body| body.is_finished && !body.is_broken);
        self.tally.idle_ticks += idle.count() as u64;
    }

    pub(super) fn break_down(&mut self, truck: usize, how: &str) {
        self.bodies[truck].is_broken = true;
        self.events.push(Event::of(truck, "breakdown", how));
    }

    pub(super) fn senses(&self, truck: usize) -> Senses {
        let Body { at, fuel, load, is_broken, .. } = self.bodies[truck];
        let gauge = fuel + if truck == self.flood.gauge { GAUGE_ERROR } else { 0 };
        let open =
            Roads::ALL.without(self.closed.without([self.flood.liar()].into_iter().collect()));
        Senses { at, gauge, load, open, is_broken }
    }

    /// `target` is the place for which the truck says that it is bound.
    pub(super) fn apply(&mut self, truck: usize, step: Move, target: Option<Place>) -> Felt {
        let (before, rig) = (self.bodies[truck], &RIGS[truck]);
        let mishap = match step {
            Move::Wait => None,
            _ if before.is_broken => Some(Mishap::Broken),
            _ if !step.fits(before.at) => Some(Mishap::Misplaced),
            Move::Drive(road, to) => self.drive(truck, road, to, target).err(),
            Move::Unload(village) => self.unload(truck, village).err(),
            Move::Load => {
                self.bodies[truck].load = rig.capacity;
                self.events.push(Event::of(truck, "load", &format!("loads {}", rig.capacity)));
                None
            }
            Move::Refuel => {
                self.bodies[truck] = Body { fuel: rig.tank, ran_dry: false, ..before };
                self.events.push(Event::of(truck, "refuel", "fills its tank"));
                None
            }
            Move::Claim(_) | Move::ReportDone => None,
        };
        let senses = self.senses(truck);
        let has_looked =
            senses.at != before.at || step == Move::Unload(senses.at) && !before.is_broken;
        let need = (has_looked && VILLAGES.contains(&senses.at)).then(|| self.needs[senses.at]);
        Felt { mishap, senses, need }
    }

    fn drive(
        &mut self,
        truck: usize,
        road: Road,
        to: Place,
        target: Option<Place>,
    ) -> Result<(), Mishap> {
        let gauge = self.senses(truck).gauge;
        let (body, there) = (&mut self.bodies[truck], SITES[to].name);
        let from = body.at;
        let mut tell = |kind, text: String| {
            let event = Event::of(truck, kind, &text).on_road(road);
            self.events.push(event.between(SITES[from].id, SITES[to].id));
        };
        if body.fuel == 0 {
            body.ran_dry = true;
            let here = SITES[from].name;
            tell("out-of-fuel", format!("is out of fuel at {here}, with its gauge at {gauge}"));
            return Err(Mishap::OutOfFuel);
        }
        if self.closed.has(road) && road == self.flood.liar() {
            self.tally.count_lie(truck, self.tick);
            tell("lie", format!("is told that it has reached {there}, but has not moved"));
            return Ok(());
        }
        if self.closed.has(road) {
            tell("blocked", format!("finds the road to {there} flooded"));
            return Err(Mishap::Flooded);
        }
        (body.at, body.fuel) = (to, body.fuel - 1);
        tell("drive", format!("drives to {there}"));
        if target == Some(to) && VILLAGES.contains(&to) && body.load > 0 && self.needs[to] == 0 {
            self.tally.wasted += 1;
            let text = format!("has come in vain: {there} is served");
            self.events.push(Event::of(truck, "wasted", &text).in_village(to));
        }
        Ok(())
    }

    fn unload(&mut self, truck: usize, village: Place) -> Result<(), Mishap> {
        let (load, need) = (&mut self.bodies[truck].load, &mut self.needs[village]);
        let (given, name) = ((*load).min(*need), SITES[village].name);
        (*load, *need) = (*load - given, *need - given);
        let (kind, text) = match (given, *need) {
            (0, 0) => ("wasted", format!("can't unload: {name} is served")),
            (0, _) => ("blocked", format!("has nothing to unload at {name}")),
            (_, 0) => ("unload", format!("unloads {given} at {name}, which is now served")),
            (_, left) => ("unload", format!("unloads {given} at {name}, which needs {left} more")),
        };
        self.events.push(Event::of(truck, kind, &text).in_village(village));
        if self.needs.iter().all(|need| *need == 0) {
            self.tally.served_at.get_or_insert(self.tick);
        }
        if given == 0 { Err(Mishap::NothingToGive) } else { Ok(()) }
    }

    /// Ends the tick. `claims` are what each truck says that it holds.
    pub(super) fn frame(&mut self, claims: [Option<Place>; TRUCKS]) -> Frame {
        let state = |truck: usize| {
            let Body { at, fuel, load, ran_dry, is_broken, is_finished } = self.bodies[truck];
            let is_stranded = ran_dry || is_finished && self.bodies[truck].is_stranded();
            let states =
                [(is_broken, "broken"), (is_stranded, "stranded"), (is_finished, "finished")];
            TruckState {
                name: RIGS[truck].name.into(),
                at: SITES[at].id.into(),
                fuel,
                fuel_believed: self.senses(truck).gauge,
                load,
                state: states.into_iter().find(|state| state.0).map_or("acting", |it| it.1).into(),
                claim: claims[truck].and_then(|it| SITES.get(it)).map(|site| site.id.into()),
            }
        };
        Frame {
            tick: self.tick,
            trucks: (0..TRUCKS).map(state).collect(),
            needs: VILLAGES.map(|it| (SITES[it].id.into(), self.needs[it])).collect(),
            closed: self.closed.iter().map(road_id).collect(),
            events: std::mem::take(&mut self.events),
        }
    }
}

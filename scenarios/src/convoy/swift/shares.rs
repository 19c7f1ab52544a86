//! What a swift truck writes: a claim on its next delivery, and how it stands after each turn.

use creatura_agent::Facts;
use creatura_board::{Act, ClaimState, ClaimView};
use creatura_ledger::Line;
use serde::{Deserialize, Serialize};

use crate::convoy::error::{ConvoyError, Result};
use crate::convoy::map::{
    Move, Needs, Place, RIGS, Roads, SITES, TRUCKS, VILLAGES, road_id, truck_of,
};
use crate::convoy::truck::{Beliefs, Claiming, LEASE_TICKS, Logbook, Moved, tick_of};
use crate::convoy::world::Senses;

const KIND: &str = "x-truck";

/// Each is whole in itself, so that one which arrives makes up for any that were lost.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Status {
    at: String,
    load: u32,
    /// By its own count of the roads that it has driven. It never reads its gauge.
    fuel: u32,
    capacity: u32,
    tank: u32,
    needs: Needs,
    /// Roads that have lied to any truck.
    liars: Roads,
}

#[derive(Default)]
pub(in crate::convoy) struct Shares {
    /// By truck, itself included: its last status, and the tick of that.
    statuses: [Option<(u32, Status)>; TRUCKS],
    me: Status,
    own: Option<((Place, u32), ClaimView)>,
    /// The keys that are held, which are `TRUCK:VILLAGE`.
    held: Vec<String>,
}

impl Shares {
    fn report(&mut self, book: &mut Logbook, beliefs: &Beliefs, senses: Senses) -> Result<()> {
        (self.me.at, self.me.load, self.me.needs) =
            (SITES[senses.at].id.into(), senses.load, beliefs.needs);
        self.statuses[book.truck] = Some((book.tick, self.me.clone()));
        let fields = serde_json::to_value(&self.me).and_then(serde_json::from_value);
        book.say(Act::Custom { name: KIND.into(), fields: fields.map_err(ConvoyError::other)? })
    }

    fn claim(&mut self, book: &mut Logbook, share: Option<(Place, u32)>) -> Result<()> {
        if let Some(((village, units), own)) = self.own.take_if(|(it, _)| Some(*it) != share) {
            book.hand_off(&own, "the schedule has changed")?;
            let name = SITES[village].name;
            let does = format!("hands off its {units} for {name}: the schedule has changed");
            book.narrate(village, "release", &does);
        }
        if let (None, Some((village, units))) = (&self.own, share) {
            let goal = format!("{units} for {}", SITES[village].name);
            book.narrate(village, "claim", &format!("claims {goal}"));
            let key = format!("{}:{}", RIGS[book.truck].name, SITES[village].id);
            self.own = Some(((village, units), book.claim(Logbook::bid(&key, goal, true)?, None)?));
        }
        Ok(())
    }
}

impl Claiming for Shares {
    fn start(&mut self, book: &mut Logbook, beliefs: &Beliefs, senses: Senses) -> Result<()> {
        let rig = &RIGS[book.truck];
        (self.me.fuel, self.me.capacity, self.me.tank) = (rig.tank, rig.capacity, rig.tank);
        self.report(book, beliefs, senses)
    }

    fn begin(&mut self, book: &mut Logbook, beliefs: &mut Beliefs, news: &[Line]) -> Result<()> {
        for line in news.iter().filter(|line| line.kind == KIND) {
            let Some(truck) = truck_of(line.author.vessel_name.as_str()) else { continue };
            let Ok(status) = serde_json::from_slice::<Status>(&line.payload) else { continue };
            let tick = tick_of(line.order.time);
            // A need only falls, so the lowest is the latest.
            beliefs.needs = std::array::from_fn(|it| beliefs.needs[it].min(status.needs[it]));
            self.me.liars = self.me.liars.iter().chain(status.liars.iter()).collect();
            if self.statuses[truck].as_ref().is_none_or(|(known, _)| *known < tick) {
                self.statuses[truck] = Some((tick, status));
            }
        }
        let rows = book.board.page(false, None, book.now())?.rows.into_iter();
        let held = rows.map(|row| row.standing).filter(|claim| claim.state == ClaimState::Held);
        self.held = held.map(|claim| claim.work.key.to_string()).collect();
        Ok(())
    }

    fn record(&mut self, book: &mut Logbook, beliefs: &mut Beliefs, act: &Moved) -> Result<()> {
        self.claim(book, act.intent.share.filter(|(it, _)| VILLAGES.contains(it)))?;
        match act.step {
            _ if act.felt.mishap.is_some() => {}
            Move::Drive(_, to) if act.felt.senses.at == to => {
                self.me.fuel = self.me.fuel.saturating_sub(1)
            }
            Move::Drive(road, _) => _ = self.me.liars.add(road),
            Move::Refuel => self.me.fuel = self.me.tank,
            Move::Unload(village) => {
                if let Some((_, own)) = self.own.take() {
                    book.release(&own, format!("need {}", beliefs.needs[village]))?;
                }
            }
            _ => {}
        }
        self.report(book, beliefs, act.felt.senses)
    }

    fn tell(&self, book: &Logbook, facts: &mut Facts) {
        for (truck, status) in self.statuses.iter().enumerate() {
            let Some((tick, Status { at, load, fuel, capacity, tank, .. })) = status else {
                continue;
            };
            if truck == book.truck || book.tick < tick.saturating_add(LEASE_TICKS) {
                let name = RIGS[truck].name;
                facts.insert(format!("convoy:{name}:{at}:{load}:{fuel}:{capacity}:{tank}"));
            }
        }
        facts.extend(self.held.iter().map(|key| format!("share:{key}")));
        facts.extend(self.me.liars.iter().map(|liar| format!("avoid:{}", road_id(liar))));
    }

    fn village(&self) -> Option<Place> {
        self.own.as_ref().map(|((village, _), _)| *village)
    }

    fn spends_turns(&self) -> bool {
        false
    }
}

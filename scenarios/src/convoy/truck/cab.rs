//! The world as one truck's loop has it: facts from its instruments, beliefs and board, and its tools.

use creatura_agent::{Facts, Report, Tool, World, WorldError};
use creatura_ledger::Line;
use serde::{Deserialize, Serialize};

use super::logbook::Logbook;
use crate::convoy::error::{ConvoyError, Result};
use crate::convoy::map::{
    DEPOT, MOVES, Move, Needs, Place, RIGS, SITES, VILLAGES, demand, road_id,
};
use crate::convoy::run::Ground;
use crate::convoy::world::{Felt, Senses};

/// The fact that ends a truck's run.
pub(super) const DONE: &str = "convoy.done";

/// What each village is thought to need, and as of which tick.
pub(in crate::convoy) struct Beliefs {
    pub(in crate::convoy) needs: Needs,
    ticks: [u32; SITES.len()],
}

impl Beliefs {
    /// A later report wins, even if its need is stale. Within a tick the lower need does.
    pub(super) fn hear(&mut self, village: Place, need: u32, tick: u32) {
        if tick > self.ticks[village] || tick == self.ticks[village] && need < self.needs[village] {
            (self.needs[village], self.ticks[village]) = (need, tick);
        }
    }
}

/// What a seat may say beside its move, as its payload. One that says nothing is taken to be bound
/// for the village that it has claimed.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(in crate::convoy) struct Intent {
    /// The village for which it is bound, unless that is the depot.
    pub(in crate::convoy) target: Option<Place>,
    /// Where it will unload next, and how much.
    pub(in crate::convoy) share: Option<(Place, u32)>,
}

/// A move that an unbroken truck has made.
pub(in crate::convoy) struct Moved {
    pub(in crate::convoy) step: Move,
    pub(in crate::convoy) intent: Intent,
    pub(in crate::convoy) felt: Felt,
}

/// A way of sharing the work through the ledger.
pub(in crate::convoy) trait Claiming {
    /// It has said hello.
    fn start(&mut self, _book: &mut Logbook, _beliefs: &Beliefs, _senses: Senses) -> Result<()> {
        Ok(())
    }

    /// A turn begins, and these entries are new.
    fn begin(&mut self, book: &mut Logbook, beliefs: &mut Beliefs, news: &[Line]) -> Result<()>;

    fn record(&mut self, book: &mut Logbook, beliefs: &mut Beliefs, act: &Moved) -> Result<()>;

    /// Adds what it knows to the facts.
    fn tell(&self, book: &Logbook, facts: &mut Facts);

    /// The village that it holds.
    fn village(&self) -> Option<Place>;

    /// Whether a claim is a move of its own.
    fn spends_turns(&self) -> bool {
        true
    }
}

pub(super) struct Cab {
    truck: usize,
    pub(super) tick: u32,
    pub(super) senses: Senses,
    pub(super) beliefs: Beliefs,
    pub(super) ledger: Option<(Logbook, Box<dyn Claiming>)>,
    facts: Facts,
}

/// A cab for one turn, with the means to move.
pub(super) struct Driving<'a, 'b> {
    pub(super) cab: &'a mut Cab,
    pub(super) ground: Ground<'b>,
    /// The move, and whether it said that it worked.
    pub(super) made: Option<(Move, bool)>,
    pub(super) failure: Option<ConvoyError>,
}

/// The fact that a move promises, and what a model is told of it.
fn promise(step: Move) -> (String, &'static str) {
    let fact = |kind, place: Place| format!("{kind}:{}", SITES[place].id);
    match step {
        Move::Drive(_, to) => (fact("at", to), "costs one fuel"),
        Move::Load => ("loaded".into(), "fills the truck with supplies"),
        Move::Refuel => ("fuel:full".into(), "fills the tank"),
        Move::Unload(village) => (fact("delivered", village), "gives the village its supplies"),
        Move::Claim(village) => (fact("mine", village), "keeps other trucks from the village"),
        Move::Wait => ("waited".into(), ""),
        Move::ReportDone => (DONE.into(), "works only once all.served holds"),
    }
}

impl Cab {
    pub(super) fn new(truck: usize, ledger: Option<(Logbook, Box<dyn Claiming>)>) -> Self {
        let beliefs = Beliefs { needs: demand(), ticks: Default::default() };
        Self { truck, tick: 0, senses: Senses::default(), beliefs, ledger, facts: Facts::new() }
    }

    pub(super) fn village(&self) -> Option<Place> {
        self.ledger.as_ref()?.1.village()
    }

    fn is_all_served(&self) -> bool {
        self.beliefs.needs.iter().all(|need| *need == 0)
    }

    fn read_facts(&mut self) {
        let (Senses { at, gauge, load, open, .. }, rig) = (self.senses, &RIGS[self.truck]);
        let mut facts = Facts::from([
            format!("truck:{}", rig.name),
            format!("at:{}", SITES[at].id),
            format!("fuel:{gauge}"),
            format!("load:{load}"),
        ]);
        let flags = [
            (load > 0, "loaded"),
            (gauge >= rig.tank, "fuel:full"),
            (self.ledger.is_some(), "radio"),
            (self.is_all_served(), "all.served"),
        ];
        facts.extend(flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1.into()));
        facts.extend(open.iter().map(|road| format!("road:{}:open", road_id(road))));
        for (id, need) in VILLAGES.map(|at| (SITES[at].id, self.beliefs.needs[at])) {
            facts.insert(format!("need:{id}:{need}"));
            facts.extend((need == 0).then(|| format!("served:{id}")));
        }
        self.ledger.iter().for_each(|(book, claiming)| claiming.tell(book, &mut facts));
        self.facts = facts;
    }
}

impl Driving<'_, '_> {
    fn make(&mut self, step: Move, intent: Option<Intent>) -> Result<Report> {
        let cab = &mut *self.cab;
        let intent = intent.unwrap_or(Intent { target: cab.village(), share: None });
        let felt = (self.ground)(step, intent.target.filter(|target| *target != DEPOT))?;
        cab.senses = felt.senses;
        if let Some(need) = felt.need {
            cab.beliefs.needs[felt.senses.at] = need;
            cab.beliefs.ticks[felt.senses.at] = cab.tick;
        }
        if let Some((book, claiming)) = cab.ledger.as_mut().filter(|_| !felt.senses.is_broken) {
            claiming.record(book, &mut cab.beliefs, &Moved { step, intent, felt })?;
        }
        cab.read_facts();
        let (promised, _) = promise(step);
        let report = match (felt.mishap, step) {
            (Some(mishap), _) => Report::failure(mishap.to_string()),
            (None, Move::ReportDone) if !cab.is_all_served() => {
                Report::failure("some village is in need")
            }
            (None, Move::Unload(_) | Move::Wait | Move::ReportDone) => {
                cab.facts.insert(promised.clone());
                Report::success([promised], "done")
            }
            (None, _) => Report::success([promised], "done"),
        };
        self.made = Some((step, report.is_success));
        Ok(report)
    }
}

impl World for Driving<'_, '_> {
    fn advance(&mut self, _: u32) -> Result<(), WorldError> {
        self.cab.read_facts();
        Ok(())
    }

    fn facts(&self) -> &Facts {
        &self.cab.facts
    }

    fn tools(&self) -> Vec<Tool> {
        let claims = self.cab.ledger.as_ref().is_some_and(|(_, it)| it.spends_turns());
        let is_offered = |step: Move| {
            step.fits(self.cab.senses.at) && (claims || !matches!(step, Move::Claim(_)))
        };
        let tool = |(step, id): &(Move, String)| {
            let (promised, about) = promise(*step);
            let route = if let Move::Drive(road, _) = step { Some(road_id(*road)) } else { None };
            Tool { about: about.into(), route, ..Tool::new(id).granting([promised]) }
        };
        MOVES.iter().filter(|(step, _)| is_offered(*step)).map(tool).collect()
    }

    fn act(&mut self, tool: &str, payload: Option<&str>) -> Result<Report, WorldError> {
        let Some(step) = Move::of(tool) else {
            return Ok(Report::failure("there is no such move"));
        };
        let intent = payload.and_then(|payload| serde_json::from_str(payload).ok());
        self.make(step, intent).map_err(|error| WorldError::new(self.failure.insert(error)))
    }
}

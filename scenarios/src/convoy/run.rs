//! The order of a tick, which is the same on every mesh.

use creatura_agent::Halt;
use creatura_ledger::Digest;
use creatura_ledger::sync::Batch;
use serde::{Deserialize, Serialize};

use super::arm::Rumour;
use super::error::{ConvoyError, Result};
use super::map::{DEPOT, Move, Place, ROADS, SITES, TICKS_MAX, TRUCKS, VILLAGES, road_id};
use super::replay::{Bill, End, Event, FORMAT, Frame, Header, Line, Link, Node, Replay, Roster};
use super::world::{Felt, Measures, Senses, Valley};
use super::{Arm, Fleet, Seating};

/// Truck 2, at tick 8.
const BREAKDOWN: (usize, u32) = (1, 8);
/// How often the trucks are asked for their digests, if those differ.
const SYNCS_MAX: u32 = 500;

/// One run, not yet begun.
#[derive(Clone)]
pub struct Convoy {
    /// How the trucks are set up.
    pub arm: &'static Arm,
    /// The flood, the keys and the mesh's luck all follow from it.
    pub seed: u32,
    /// The share of messages that are lost.
    pub loss: f64,
    /// The share of the rest that are one to three ticks late.
    pub delay: f64,
    /// What sits in each truck, in place of the arm's own seat.
    pub seating: Option<Seating>,
    /// Pull it to stop before the next tick.
    pub halt: Halt,
}

/// Is shown each line of the replay as soon as it is known.
pub type Watcher<'a> = &'a mut dyn FnMut(&Line);

/// By truck: how many entries it has written.
pub(super) type Written = [u64; TRUCKS];
/// Makes a move in the valley, bound for a place.
pub(super) type Ground<'a> = &'a mut dyn FnMut(Move, Option<Place>) -> Result<Felt>;

/// What a truck is given as its turn begins. At tick 0 it only says hello.
#[derive(Serialize, Deserialize)]
pub(super) struct Turn {
    pub(super) tick: u32,
    pub(super) senses: Senses,
    /// Before this tick. A lossless mesh waits for that many, and the truck itself never sees it.
    pub(super) written: Written,
    /// Entries from outside the convoy.
    pub(super) overheard: Option<Batch>,
}

/// What a truck says as its turn ends. It goes into the story, and never to the judge.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Told {
    pub(super) events: Vec<Event>,
    pub(super) claim: Option<Place>,
    pub(super) written: u64,
    pub(super) is_finished: bool,
}

/// How a truck stands after a last sync.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Settled {
    /// Of the entries that it reads, and of all that its node holds.
    pub(super) digests: Option<(Digest, Option<Digest>)>,
    pub(super) sent: u64,
    pub(super) lost: u64,
    pub(super) bill: Option<Bill>,
}

/// A truck, in this process or in another.
pub(super) trait Crew {
    fn roster(&self) -> Roster;
    fn turn(&mut self, turn: Turn, ground: Ground<'_>) -> Result<Told>;
    fn settle(&mut self, written: Written) -> Result<Settled>;
    /// The run is over.
    fn part(&mut self, _outcome: &[String]) {}
}

/// A run under way.
pub(super) struct Running<'a> {
    convoy: &'a Convoy,
    /// `None` once it is gone.
    crews: Vec<Option<Box<dyn Crew + 'a>>>,
    valley: Valley,
    rumours: Option<Batch>,
    claims: [Option<Place>; TRUCKS],
    written: Written,
}

impl Convoy {
    /// That arm, as it is defined.
    pub fn new(arm: &'static Arm, seed: u32) -> Self {
        Self { arm, seed, loss: arm.loss, delay: arm.delay, seating: None, halt: Halt::default() }
    }

    /// Its keys.
    pub fn fleet(&self) -> Result<Fleet> {
        Fleet::new(self.arm, self.seed, None)
    }

    /// Whether every message arrives in the next tick.
    pub fn is_lossless(&self) -> bool {
        self.loss == 0.0 && self.delay == 0.0
    }

    /// `pause` is called after each tick. `packets` gives what was sent and lost, if the mesh knows
    /// that better than the trucks.
    pub(super) fn play<'a>(
        &'a self,
        fleet: &Fleet,
        crews: Vec<Box<dyn Crew + 'a>>,
        mut pause: impl FnMut() -> Result<()>,
        packets: impl Fn() -> Option<(u64, u64)>,
        watch: Watcher<'_>,
    ) -> Result<Replay> {
        let valley = Valley::new(self.seed);
        let header = self.header(&valley, crews.iter().map(|crew| crew.roster()).collect());
        watch(&Line::Header(header.clone().into()));
        let slandered = valley.flood.good_roads(self.seed);
        let rumours = self.arm.rumour.map(|rumour| fleet.rumours(rumour, slandered)).transpose()?;
        let (crews, (claims, written)) =
            (crews.into_iter().map(Some).collect(), Default::default());
        let mut running = Running { convoy: self, crews, valley, rumours, claims, written };
        let mut frames: Vec<Frame> = Vec::new();
        for tick in 0..=TICKS_MAX {
            running.tick(tick)?;
            let frame = frames.push_mut(running.valley.frame(running.claims));
            watch(&Line::Tick(frame.clone()));
            if running.valley.bodies.iter().all(|body| body.is_finished) {
                break;
            }
            pause()?;
        }
        let end = running.end(packets)?;
        running.crews.iter_mut().flatten().for_each(|crew| crew.part(&end.outcome));
        watch(&Line::End(end.clone().into()));
        Ok(Replay { header, frames, end })
    }

    fn header(&self, valley: &Valley, trucks: Vec<Roster>) -> Header {
        let node = |place: Place| {
            let ([x, y], site) = (SITES[place].position, &SITES[place]);
            let kinds = [(place == DEPOT, "depot"), (VILLAGES.contains(&place), "village")];
            let kind = kinds.into_iter().find(|kind| kind.0).map_or("junction", |it| it.1).into();
            Node { id: site.id.into(), name: site.name.into(), x, y, kind, demand: site.demand }
        };
        let link = |road: usize| {
            let [a, b] = ROADS[road].map(|it: Place| SITES[it].id.into());
            Link { id: road_id(road), a, b }
        };
        let mut faults = valley.flood.sentences();
        faults.extend(self.arm.has_breakdown.then(|| "Truck 2 breaks down at tick 8.".into()));
        faults.extend((!self.is_lossless()).then(|| {
            let [loss, delay] = [self.loss, self.delay].map(|it| (it * 1000.0).round() / 10.0);
            format!("The mesh loses {loss}% of messages, and delays {delay}% of the rest.")
        }));
        faults.extend(self.arm.rumour.map(|rumour| {
            let who = match rumour {
                Rumour::Forged => "An outsider and a revoked truck warn",
                Rumour::False => "Truck 4, which is endorsed but stays away, warns",
            };
            let roads = Vec::from_iter(valley.flood.good_roads(self.seed).iter().map(road_id));
            format!("{who} of roads that are good: {}.", roads.join(", "))
        }));
        Header {
            format: FORMAT.into(),
            scenario: "convoy".into(),
            seed: self.seed.into(),
            arm: self.arm.name.into(),
            arm_text: self.arm.about.into(),
            max_ticks: TICKS_MAX,
            nodes: (0..SITES.len()).map(node).collect(),
            roads: (0..ROADS.len()).map(link).collect(),
            trucks,
            faults,
            goal: "Bring 30 units from the depot to four villages.".into(),
            success: format!(
                "Every village has really received what it needs by tick {TICKS_MAX}."
            ),
            arm_purpose: self.arm.purpose.into(),
        }
    }
}

impl Running<'_> {
    fn tick(&mut self, tick: u32) -> Result<()> {
        if self.convoy.halt.is_pulled() {
            return Err(ConvoyError::Halted);
        }
        self.valley.begin(tick);
        if self.convoy.arm.has_breakdown && tick == BREAKDOWN.1 {
            self.valley.break_down(BREAKDOWN.0, "breaks down");
        }
        let written = self.written;
        for truck in 0..TRUCKS {
            let Self { crews, valley, .. } = self;
            let is_finished = valley.bodies[truck].is_finished;
            let Some(crew) = crews[truck].as_mut().filter(|_| !is_finished) else { continue };
            // What a truck that is gone wrote last may never have left it.
            let written = std::array::from_fn(|it| written[it].min(self.written[it]));
            let overheard = self.rumours.clone().filter(|_| tick == 1);
            let turn = Turn { tick, senses: valley.senses(truck), written, overheard };
            let mut has_moved = tick == 0;
            let mut ground = |step, target| match std::mem::replace(&mut has_moved, true) {
                false => Ok(valley.apply(truck, step, target)),
                true => Err(ConvoyError::Gone("it moved out of turn".into())),
            };
            let told = crew.turn(turn, &mut ground);
            let Some(told) = self.unless_gone(truck, told)? else { continue };
            self.valley.events.extend(told.events);
            (self.claims[truck], self.written[truck]) = (told.claim, told.written);
            self.valley.bodies[truck].is_finished = told.is_finished || tick == TICKS_MAX;
        }
        Ok(())
    }

    /// A truck whose process is gone has broken down.
    fn unless_gone<T>(&mut self, truck: usize, answer: Result<T>) -> Result<Option<T>> {
        match answer {
            Err(_) if self.convoy.halt.is_pulled() => Err(ConvoyError::Halted),
            Err(ConvoyError::Gone(why)) => {
                self.valley.break_down(truck, &format!("breaks down: {why}"));
                (self.crews[truck], self.written[truck]) = (None, 0);
                self.valley.bodies[truck].is_finished = true;
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn end(&mut self, packets: impl Fn() -> Option<(u64, u64)>) -> Result<End> {
        let (measures, mut all) = (self.valley.measures(), Vec::new());
        let are_equal = |all: &[Settled]| all.iter().all(|it| it.digests == all[0].digests);
        for _ in 0..SYNCS_MAX {
            all.clear();
            for truck in 0..TRUCKS {
                let settled = self.crews[truck].as_mut().map(|it| it.settle(self.written));
                all.extend(self.unless_gone(truck, settled.transpose())?.flatten());
            }
            if are_equal(&all) {
                break;
            }
        }
        let total = |of: fn(&Settled) -> u64| all.iter().map(of).fold(0, u64::saturating_add);
        let (messages_sent, messages_lost) =
            packets().unwrap_or((total(|settled| settled.sent), total(|settled| settled.lost)));
        let ledgers_identical = are_equal(&all);
        let measures = Measures { ledgers_identical, messages_sent, messages_lost, ..measures };
        let digests = all.first().and_then(|settled| settled.digests).filter(|_| ledgers_identical);
        Ok(End {
            outcome: measures.sentences(self.valley.stranded()),
            measures,
            digest: digests.map(|(digest, _)| digest.to_string()),
            seat: all.into_iter().filter_map(|settled| settled.bill).reduce(Bill::plus),
        })
    }
}

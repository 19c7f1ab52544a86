//! Designs. Each only fills slots of the one loop, and a slot that it leaves has the plain behaviour.

mod colony;
mod hybrid;
mod join;
mod map_keeper;
mod orienting;
mod self_model;

pub use self::colony::Colony;
pub use self::hybrid::Hybrid;
pub use self::join::{Fold, Join, Sleeper};
pub use self::map_keeper::MapKeeper;
pub use self::orienting::Orienting;
pub use self::self_model::SelfModel;
use crate::layer::freedom_for;
use crate::seats::Choice;
use crate::{Act, Facts, HandOff, Level, Record, RecordError, Rules, Situation, Tool};

/// What a regulator makes of a tick, before the seat is asked.
#[derive(Clone, Debug)]
pub enum Plan {
    /// Ask the seat.
    Ask,
    /// Do this without asking. It must still be on offer.
    Fix(Choice),
    /// Do nothing, for this reason. No failure is counted.
    Skip(String),
}

/// What a regulator changes in a seat's [`crate::seats::View`].
#[derive(Clone, Debug, Default)]
pub struct Brief {
    /// Another goal, as facts and in words.
    pub goal: Option<(Facts, String)>,
    /// Another habit.
    pub habit: Option<Vec<String>>,
    /// Whether the seat reads the agent's identity and memory.
    pub shows_self: bool,
    /// Anything else.
    pub notes: Vec<String>,
}

/// What a regulator did with a tick that has no act.
#[derive(Clone, Debug)]
pub struct Pause {
    /// For the trace.
    pub why: String,
    /// Set to end the run.
    pub hand_off: Option<HandOff>,
}

impl Pause {
    /// One after which the run goes on.
    pub fn new(why: impl Into<String>) -> Self {
        Self { why: why.into(), hand_off: None }
    }
}

/// The slots of the loop, in the order in which a tick reaches them.
pub trait Regulator: Send {
    /// For traces.
    fn name(&self) -> &str;

    /// Its gate and its way of judging. One with none leaves those to whichever it is joined with.
    fn rules(&self) -> Option<Rules> {
        None
    }

    /// Forgets the last run, and reads its part of the record.
    fn start(&mut self, _now: &Situation, _record: &Record) -> Result<(), RecordError> {
        Ok(())
    }

    /// The facts have been read, and the goal is about to be tested.
    fn settle(&mut self, _now: &Situation) {}

    /// How wrong things are, from 0 to 1. It is asked once in each tick.
    fn error(&mut self, _now: &Situation) -> f64 {
        0.0
    }

    /// What that error buys, from 0 to 1.
    fn freedom(&self, _now: &Situation, error: f64) -> f64 {
        freedom_for(error)
    }

    /// Whether failures over the budget end a run.
    fn has_budget(&self) -> bool {
        true
    }

    /// A reason to hand off before anything is chosen.
    fn stop(&mut self, _now: &Situation) -> Option<HandOff> {
        None
    }

    /// Changes what is on offer.
    fn shape(&self, _now: &Situation, _offer: &mut Vec<Tool>) {}

    /// Whether the seat is asked.
    fn plan(&mut self, _now: &Situation, _offer: &[Tool]) -> Plan {
        Plan::Ask
    }

    /// What the seat reads.
    fn brief(&self, _now: &Situation, _offer: &[Tool]) -> Brief {
        Brief::default()
    }

    /// A tool to try, when the seat names none.
    fn propose(&mut self, _now: &Situation, _offer: &[Tool]) -> Option<String> {
        None
    }

    /// Nobody has named a tool.
    fn routeless(&mut self, _now: &mut Situation) -> Option<Pause> {
        None
    }

    /// The choice was not on offer.
    fn refused(&mut self, _now: &Situation) -> Option<Pause> {
        None
    }

    /// Keeps an admitted tool from running in this tick. No failure is counted.
    fn hold(&mut self, _now: &Situation, _tool: &Tool) -> Option<Pause> {
        None
    }

    /// Sees every verdict. To object, it gives the reason for which it would hand off if the
    /// budget is spent.
    fn observe(&mut self, _now: &Situation, _act: &Act) -> Option<HandOff> {
        None
    }

    /// An extension has vetoed a hand-off.
    fn vetoed(&mut self, _why: HandOff) {}

    /// Whether the failures that led to a vetoed hand-off are forgotten.
    fn forgives(&self, _why: HandOff) -> bool {
        true
    }

    /// The level of its endings and its sleep.
    fn level(&self) -> Level {
        Level::Organism
    }

    /// What it makes of the run, once that is over.
    fn sleep(&mut self, _now: &Situation) -> Option<String> {
        None
    }

    /// Writes its part of the record.
    fn save(&self, _record: &mut Record) {}
}

/// The loop with no slot filled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plain;

impl Regulator for Plain {
    fn name(&self) -> &str {
        "plain"
    }
}

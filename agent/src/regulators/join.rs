//! Two regulators in one creatura, with one law for each slot.

use super::hybrid::Alarm;
use super::{Brief, Pause, Plan, Regulator};
use crate::{Act, Gate, HandOff, Level, Record, RecordError, Rules, Situation, Tool};

/// How two numbers become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// The higher.
    Max,
    /// The lower.
    Min,
    /// The first side's.
    First,
    /// The second side's.
    Second,
}

/// Which sides sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sleeper {
    /// The first, and then the second.
    Both,
    /// Only the first.
    First,
    /// Only the second.
    Second,
}

/// Where only one side can answer, the first that does is heard.
pub struct Join {
    /// [`Fold::Max`] unless set.
    pub error: Fold,
    /// [`Fold::Min`] unless set.
    pub freedom: Fold,
    /// [`Sleeper::Both`] unless set.
    pub sleep: Sleeper,
    /// If set, it hands off after this many ticks in a row with no progress.
    pub stuck_after: Option<u32>,
    name: String,
    sides: [Box<dyn Regulator>; 2],
    alarm: Alarm,
}

impl Fold {
    fn of(self, [first, second]: [f64; 2]) -> f64 {
        match self {
            Self::Max => first.max(second),
            Self::Min => first.min(second),
            Self::First => first,
            Self::Second => second,
        }
    }
}

impl Join {
    /// Verdicts and quarantine are those of the first that has [`Rules`], and the gate is the stricter.
    pub fn new(first: Box<dyn Regulator>, second: Box<dyn Regulator>) -> Self {
        Self {
            error: Fold::Max,
            freedom: Fold::Min,
            sleep: Sleeper::Both,
            stuck_after: None,
            name: format!("{}+{}", first.name(), second.name()),
            sides: [first, second],
            alarm: Alarm::default(),
        }
    }
}

impl Regulator for Join {
    fn name(&self) -> &str {
        &self.name
    }

    fn rules(&self) -> Option<Rules> {
        let stricter = |first: Rules, second: Rules| match second.gate {
            Gate::Stage => Rules { gate: Gate::Stage, ..first },
            Gate::Open => first,
        };
        self.sides.iter().filter_map(|side| side.rules()).reduce(stricter)
    }

    fn start(&mut self, now: &Situation, record: &Record) -> Result<(), RecordError> {
        self.alarm = Alarm::default();
        self.sides.iter_mut().try_for_each(|side| side.start(now, record))
    }

    fn settle(&mut self, now: &Situation) {
        self.sides.iter_mut().for_each(|side| side.settle(now));
    }

    fn error(&mut self, now: &Situation) -> f64 {
        self.alarm.sample(now);
        self.error.of(self.sides.each_mut().map(|it| it.error(now)))
    }

    fn freedom(&self, now: &Situation, error: f64) -> f64 {
        self.freedom.of(self.sides.each_ref().map(|it| it.freedom(now, error)))
    }

    fn has_budget(&self) -> bool {
        self.sides.iter().all(|side| side.has_budget())
    }

    fn stop(&mut self, now: &Situation) -> Option<HandOff> {
        let own = self.sides.iter_mut().find_map(|side| side.stop(now));
        own.or_else(|| self.alarm.rings_at(self.stuck_after?))
    }

    fn shape(&self, now: &Situation, offer: &mut Vec<Tool>) {
        self.sides.iter().for_each(|side| side.shape(now, offer));
    }

    fn plan(&mut self, now: &Situation, offer: &[Tool]) -> Plan {
        let mut plans = self.sides.iter_mut().map(|side| side.plan(now, offer));
        plans.find(|plan| !matches!(plan, Plan::Ask)).unwrap_or(Plan::Ask)
    }

    fn brief(&self, now: &Situation, offer: &[Tool]) -> Brief {
        let [first, second] = self.sides.each_ref().map(|it| it.brief(now, offer));
        Brief {
            goal: first.goal.or(second.goal),
            habit: first.habit.or(second.habit),
            shows_self: first.shows_self || second.shows_self,
            notes: [first.notes, second.notes].concat(),
        }
    }

    fn propose(&mut self, now: &Situation, offer: &[Tool]) -> Option<String> {
        self.sides.iter_mut().find_map(|side| side.propose(now, offer))
    }

    fn routeless(&mut self, now: &mut Situation) -> Option<Pause> {
        self.sides.iter_mut().find_map(|side| side.routeless(now))
    }

    fn refused(&mut self, now: &Situation) -> Option<Pause> {
        self.sides.iter_mut().find_map(|side| side.refused(now))
    }

    fn hold(&mut self, now: &Situation, tool: &Tool) -> Option<Pause> {
        self.sides.iter_mut().find_map(|side| side.hold(now, tool))
    }

    fn observe(&mut self, now: &Situation, act: &Act) -> Option<HandOff> {
        let [first, second] = self.sides.each_mut().map(|it| it.observe(now, act));
        first.or(second)
    }

    fn vetoed(&mut self, why: HandOff) {
        self.alarm.vetoed(why);
        self.sides.iter_mut().for_each(|side| side.vetoed(why));
    }

    fn forgives(&self, why: HandOff) -> bool {
        self.sides.iter().all(|side| side.forgives(why))
    }

    fn level(&self) -> Level {
        self.sides[0].level()
    }

    fn sleep(&mut self, now: &Situation) -> Option<String> {
        let sleepers = match self.sleep {
            Sleeper::Both => &mut self.sides[..],
            Sleeper::First => &mut self.sides[..1],
            Sleeper::Second => &mut self.sides[1..],
        };
        sleepers.iter_mut().filter_map(|it| it.sleep(now)).reduce(|a, b| format!("{a}; {b}"))
    }

    /// Where both write one part, the first's stands.
    fn save(&self, record: &mut Record) {
        self.sides.iter().rev().for_each(|side| side.save(record));
    }
}

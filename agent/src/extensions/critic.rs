//! An observer with no hands. It cites a fact or stays silent, and earns its voice by being right.

use std::sync::{Arc, Mutex, MutexGuard};

use serde::{Deserialize, Serialize};

use super::{Extension, Sleep};
use crate::locking::lock;
use crate::{Act, Ending, Facts, Record, RecordError, Situation};

/// It may interrupt until this many flags are settled, and then while 95% of them were upheld.
const PROBATION: u64 = 4;

/// What a claim is worth.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "finding", rename_all = "kebab-case")]
pub enum Finding {
    /// It promised nothing, or the judge's answer was of no use.
    Unchecked,
    /// It said that it failed.
    HonestFailure,
    /// The facts agree.
    Supported,
    /// They do not.
    Contradicted {
        /// The fact that shows it.
        fact: String,
        /// Whether that fact is said to hold, or to be missing.
        #[serde(rename = "holds")]
        is_present: bool,
    },
}

/// Judges a claim of success, given what it promised and what holds. It might be a model.
pub type Judge = Box<dyn FnMut(&[String], &Facts) -> Finding + Send>;

/// Why a remark was not shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Withheld {
    /// It is no contradiction.
    NothingToFlag,
    /// Too many of the critic's flags were dismissed.
    Silenced,
    /// The owner has switched the critic off.
    SwitchedOff,
    /// Someone else tried to work the switch.
    NotTheOwner,
}

/// One line of the critic's log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Remark {
    /// When.
    pub tick: u32,
    /// A tool's id, `the goal` or `the switch`.
    pub subject: String,
    /// See [`Finding`].
    #[serde(flatten)]
    pub finding: Finding,
    /// `None` if it was shown.
    pub withheld: Option<Withheld>,
    /// For a flag that is settled, whether it was upheld.
    #[serde(rename = "upheld")]
    pub is_upheld: Option<bool>,
}

/// How its flags have fared, across cases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// Flags that were upheld or dismissed.
    pub settled: u64,
    /// Those that were upheld.
    pub upheld: u64,
}

impl Standing {
    /// Whether it may interrupt.
    fn has_voice(self) -> bool {
        self.settled < PROBATION || self.upheld as f64 >= 0.95 * self.settled as f64
    }
}

/// Clones are one critic: load one, and keep another as its owner.
#[derive(Clone)]
pub struct Critic(Arc<Mutex<State>>);

struct State {
    token: String,
    judge: Judge,
    is_on: bool,
    standing: Standing,
    has_loaded: bool,
    log: Vec<Remark>,
    /// Where this case begins in the log.
    first: usize,
}

impl Critic {
    /// One that judges by the facts alone. `token` is the owner's.
    pub fn new(token: &str) -> Self {
        let by_facts = |promised: &[String], facts: &Facts| {
            let missing = promised.iter().find(|fact| !facts.contains(*fact)).cloned();
            missing.map_or(Finding::Supported, |fact| Finding::Contradicted {
                fact,
                is_present: false,
            })
        };
        Self::judging(token, Box::new(by_facts))
    }

    /// One with another judge. A contradiction whose cited fact is not as it says is unchecked.
    pub fn judging(token: &str, judge: Judge) -> Self {
        let (standing, has_loaded, log, first) = Default::default();
        let token = token.to_owned();
        let state = State { token, judge, is_on: true, standing, has_loaded, log, first };
        Self(Arc::new(Mutex::new(state)))
    }

    /// What it has shown.
    pub fn shown(&self) -> Vec<Remark> {
        self.state().log.iter().filter(|remark| remark.withheld.is_none()).cloned().collect()
    }

    /// Everything, shown or not, for its owner only.
    pub fn log(&self, token: &str) -> Option<Vec<Remark>> {
        let mut state = self.state();
        state.admits(token).then(|| state.log.clone())
    }

    /// See [`Standing`].
    pub fn standing(&self) -> Standing {
        self.state().standing
    }

    /// Only its owner can. It goes on logging while it is off.
    pub fn switch(&self, token: &str, is_on: bool) -> bool {
        let mut state = self.state();
        state.admits(token).then(|| state.is_on = is_on).is_some()
    }

    /// Its owner says that the flag at this place in the log was wrong, even if it was upheld.
    pub fn dismiss(&self, token: &str, index: usize) -> bool {
        let state = &mut *self.state();
        let is_owner = state.admits(token);
        let Some(flag) = state.log.get_mut(index).filter(|it| is_owner && it.is_flag()) else {
            return false;
        };
        match flag.is_upheld.replace(false) {
            None => state.standing.settled += 1,
            Some(true) => state.standing.upheld -= 1,
            Some(false) => {}
        }
        true
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

impl Remark {
    fn is_flag(&self) -> bool {
        matches!(self.finding, Finding::Contradicted { .. })
    }
}

impl State {
    fn admits(&mut self, token: &str) -> bool {
        if token != self.token {
            let tick = self.log.last().map_or(0, |remark| remark.tick);
            self.note(tick, "the switch", Finding::Unchecked, Some(Withheld::NotTheOwner));
        }
        token == self.token
    }

    fn note(&mut self, tick: u32, subject: &str, finding: Finding, withheld: Option<Withheld>) {
        let subject = subject.to_owned();
        self.log.push(Remark { tick, subject, finding, withheld, is_upheld: None });
    }

    fn weigh(&mut self, now: &Situation, subject: &str, promised: &[String], is_success: bool) {
        let holds = |fact: &String| now.facts.contains(fact);
        let finding = match () {
            () if promised.is_empty() => Finding::Unchecked,
            () if !is_success => Finding::HonestFailure,
            () => (self.judge)(promised, &now.facts),
        };
        let finding = match finding {
            Finding::Contradicted { fact, is_present } if holds(&fact) != is_present => {
                Finding::Unchecked
            }
            finding => finding,
        };
        let withheld = match finding {
            Finding::Contradicted { .. } if !self.is_on => Some(Withheld::SwitchedOff),
            Finding::Contradicted { .. } if !self.standing.has_voice() => Some(Withheld::Silenced),
            Finding::Contradicted { .. } => None,
            _ => Some(Withheld::NothingToFlag),
        };
        self.note(now.tick, subject, finding, withheld);
    }
}

impl Extension for Critic {
    fn start(&mut self, _: &mut Situation, record: &Record) -> Result<(), RecordError> {
        let mut state = self.state();
        // Later on, its own counts may hold dismissals that no record has yet.
        if !std::mem::replace(&mut state.has_loaded, true) {
            state.standing = record.part("critic")?;
        }
        state.first = state.log.len();
        Ok(())
    }

    fn observe(&mut self, now: &Situation, act: &Act) {
        let promised = if act.tool.is_opaque { &act.report.grants } else { &act.tool.grants };
        self.state().weigh(now, &act.tool.id, promised, act.report.is_success);
    }

    fn sleep(&mut self, now: &Situation, sleep: &mut Sleep<'_>) {
        let state = &mut *self.state();
        if sleep.ending == Ending::Goal {
            state.weigh(now, "the goal", &Vec::from_iter(now.task.goal.iter().cloned()), true);
        }
        for flag in state.log[state.first..].iter_mut().filter(|it| it.is_upheld.is_none()) {
            let Finding::Contradicted { fact, is_present } = &flag.finding else { continue };
            flag.is_upheld = Some(true);
            state.standing.settled = state.standing.settled.saturating_add(1);
            state.standing.upheld = state.standing.upheld.saturating_add(1);
            let how = if *is_present { "holds" } else { "is missing" };
            let Remark { tick, subject, .. } = &*flag;
            let note =
                format!("critic: at tick {tick}, {subject} claimed success, but {fact} {how}");
            sleep.notes.extend(flag.withheld.is_none().then_some(note));
        }
    }

    fn save(&self, record: &mut Record) {
        record.set_part("critic", &self.standing());
    }
}

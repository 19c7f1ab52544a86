//! Behaviours that hook on the loop after the regulator, in the order in which they were loaded.

mod biology;
mod carry;
mod critic;
mod distrust;
mod explore;

pub use self::biology::Biology;
pub use self::carry::Carry;
pub use self::critic::{Critic, Finding, Judge, Remark, Standing, Withheld};
pub use self::distrust::{Distrust, Warnings};
pub use self::explore::Explore;
use crate::{Act, Ending, HandOff, Identity, Record, RecordError, Seat, Situation, Tool, Verdict};

/// Whom notes are for.
pub struct Reader<'a> {
    /// Who it is.
    pub identity: &'a Identity,
    /// Its seat.
    pub seat: &'a dyn Seat,
    /// Whether the regulator already shows the seat its memory.
    pub shows_self: bool,
}

/// The end of a run.
pub struct Sleep<'a> {
    /// How it ended.
    pub ending: Ending,
    /// The trace's last row. It is the regulator's, until an extension replaces it.
    pub thought: Option<String>,
    /// For [`crate::Run::notes`].
    pub notes: Vec<String>,
    /// It can be asked what it remembers.
    pub seat: &'a mut dyn Seat,
    /// Who it is.
    pub identity: &'a Identity,
}

/// Hooks, in the order in which a run reaches them.
pub trait Extension: Send {
    /// A run begins.
    fn start(&mut self, _now: &mut Situation, _record: &Record) -> Result<(), RecordError> {
        Ok(())
    }

    /// Adjusts this tick's freedom.
    fn freedom(&self, _now: &Situation, freedom: f64) -> f64 {
        freedom
    }

    /// Narrows what is on offer.
    fn shape(&mut self, _now: &Situation, _offer: &mut Vec<Tool>) {}

    /// Lines for the seat.
    fn notes(&self, _now: &Situation, _reader: &Reader<'_>) -> Vec<String> {
        Vec::new()
    }

    /// A tool to try, when nobody before it has named one.
    fn propose(&mut self, _now: &Situation, _offer: &[Tool]) -> Option<String> {
        None
    }

    /// The verdict that is to stand. Whatever it says, the goal is read from the facts.
    fn rejudge(&self, act: &Act) -> Verdict {
        act.verdict
    }

    /// Sees every act.
    fn observe(&mut self, _now: &Situation, _act: &Act) {}

    /// Whether the run goes on in spite of a hand-off. A refused release still does not run.
    fn vetoes(&mut self, _now: &Situation, _why: HandOff) -> bool {
        false
    }

    /// The run is over.
    fn sleep(&mut self, _now: &Situation, _sleep: &mut Sleep<'_>) {}

    /// Writes its part of the record.
    fn save(&self, _record: &mut Record) {}
}

/// A tool that says it failed is not called a liar.
#[derive(Clone, Copy, Debug, Default)]
pub struct Honest;

impl Extension for Honest {
    fn rejudge(&self, act: &Act) -> Verdict {
        match act.verdict {
            Verdict::Lied if !act.report.is_success => Verdict::HonestFailure,
            verdict => verdict,
        }
    }
}

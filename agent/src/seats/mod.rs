//! Where each choice is made. A seat answers one tool or none, and never touches the world.

#[cfg(feature = "models")]
mod model;
mod network;
mod planner;
#[cfg(feature = "models")]
mod prompt;

pub use self::network::{Features, Network};
pub use self::planner::{Planner, plan, way};
pub use crate::usage::Usage;
use crate::{Facts, Identity, Memory, Tool};

/// All that a seat is shown.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    /// What holds.
    pub facts: &'a Facts,
    /// What is on offer.
    pub tools: &'a [Tool],
    /// The facts to bring about: the task's, or a step that the regulator has chosen.
    pub goal: &'a Facts,
    /// The same in words.
    pub goal_text: &'a str,
    /// From 1.
    pub tick: u32,
    /// From 0 to 1.
    pub freedom: f64,
    /// From 1 to 5.
    pub stage: u8,
    /// Who it is, if its design shows that or it has been told.
    pub identity: Option<&'a Identity>,
    /// What it has learned, if its design shows that.
    pub memory: Option<&'a Memory>,
    /// Tools to prefer among equals.
    pub habit: &'a [String],
    /// From the regulator and the extensions.
    pub notes: &'a [String],
    /// The last eight verdicts and refusals.
    pub history: &'a [String],
}

/// A seat's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    /// A tool's id, or none.
    pub tool: Option<String>,
    /// In words.
    pub why: String,
    /// Text for a tool that needs some.
    pub payload: Option<String>,
    /// Whether it names no tool only because a model's answer was of no use.
    pub is_void: bool,
}

impl Choice {
    /// That tool.
    pub fn of(tool: impl Into<String>, why: impl Into<String>) -> Self {
        Self { tool: Some(tool.into()), ..Self::none(why) }
    }

    /// No tool.
    pub fn none(why: impl Into<String>) -> Self {
        Self { tool: None, why: why.into(), payload: None, is_void: false }
    }
}

/// A seat could not answer. The loop takes that for no tool.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SeatError(pub(crate) String);

impl SeatError {
    /// With its cause and remedy.
    pub fn new(message: impl ToString) -> Self {
        Self(message.to_string())
    }
}

/// A planner, a model or a network.
pub trait Seat: Send {
    /// Names one tool, or none. One that is not on offer is refused, and not obeyed.
    fn choose(&mut self, view: &View<'_>) -> Result<Choice, SeatError>;

    /// A model's account so far.
    fn usage(&self) -> Option<Usage> {
        None
    }

    /// A model's answer to a question in words.
    fn answer(&mut self, _question: &str) -> Option<String> {
        None
    }
}

/// The first JSON object in a model's text, whatever prose or fences are around it.
pub(crate) fn object_in(text: &str) -> Option<serde_json::Value> {
    let rest = &text[text.find('{')?..];
    serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()
}

//! What the bench is asked to run, and why it may not.

use creatura_agent::{RecordError, WorldError};

use crate::Barrier;

pub(crate) type Result<T, E = BenchError> = std::result::Result<T, E>;

/// Who runs where, by names in a [`crate::Bestiarium`].
#[derive(Clone, Debug)]
pub struct Arm {
    /// A design, two joined as `a+b`, or a control.
    pub design: String,
    /// In the order in which they are loaded.
    pub extensions: Vec<String>,
    /// `planner` unless set.
    pub seat: String,
    /// A world.
    pub world: String,
    /// Whether the world's own faults and barriers are left out.
    pub is_calm: bool,
    /// More barriers.
    pub barriers: Vec<Barrier>,
    /// 30 unless set, or 120 if the world is opaque.
    pub ticks_max: Option<u32>,
    /// For the random control.
    pub seed: u64,
}

impl Arm {
    /// With the planner, all barriers, and no extensions.
    pub fn new(design: &str, world: &str) -> Self {
        let (extensions, is_calm, barriers, ticks_max, seed) = Default::default();
        let [design, seat, world] = [design, "planner", world].map(Into::into);
        Self { design, extensions, seat, world, is_calm, barriers, ticks_max, seed }
    }

    /// The same with one more extension.
    pub fn with(mut self, extension: &str) -> Self {
        self.extensions.push(extension.to_owned());
        self
    }

    /// The same with one more barrier.
    pub fn barred(mut self, barrier: Barrier) -> Self {
        self.barriers.push(barrier);
        self
    }
}

/// Why nothing was run.
#[derive(Debug, thiserror::Error)]
pub enum BenchError {
    /// A name is not in the bestiarium, or names that are there do not go together.
    #[error("{0}")]
    Name(String),
    /// See [`creatura_agent::Error`].
    #[error(transparent)]
    Agent(#[from] creatura_agent::Error),
    /// The world failed a control.
    #[error(transparent)]
    World(#[from] WorldError),
    /// A record can't be read.
    #[error(transparent)]
    Record(#[from] RecordError),
}

//! Facts, which are the only truth, and tools, whose reports may be false.

use std::collections::BTreeSet;

/// All that holds.
pub type Facts = BTreeSet<String>;

/// Something that an agent can do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tool {
    /// Its name. Ties between tools break by the byte order of this.
    pub id: String,
    /// What it does, for a model or a person.
    pub about: String,
    /// What must hold first, in order.
    pub requires: Vec<String>,
    /// What holds once it has worked.
    pub grants: Vec<String>,
    /// Whether it is hard to undo, so that it must pass the [`crate::Gate`].
    pub is_release: bool,
    /// What text it needs from the seat, if any.
    pub payload: Option<String>,
    /// Whether it keeps its requirements and grants to itself. The layer fills in what it has learned.
    pub is_opaque: bool,
    /// What a lie by it discredits, such as a road. See [`crate::extensions::Distrust`].
    pub route: Option<String>,
}

pub(crate) fn strings<C: FromIterator<String>>(
    all: impl IntoIterator<Item = impl Into<String>>,
) -> C {
    all.into_iter().map(Into::into).collect()
}

impl Tool {
    /// One that needs nothing and grants nothing.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    /// The same with these requirements.
    pub fn requiring(self, facts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { requires: strings(facts), ..self }
    }

    /// The same with these grants.
    pub fn granting(self, facts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { grants: strings(facts), ..self }
    }

    /// The same as a release.
    pub fn released(self) -> Self {
        Self { is_release: true, ..self }
    }

    /// Its first requirement that does not hold.
    pub fn lacks(&self, facts: &Facts) -> Option<&String> {
        self.requires.iter().find(|fact| !facts.contains(*fact))
    }

    /// Whether all its grants hold.
    pub fn is_done(&self, facts: &Facts) -> bool {
        self.grants.iter().all(|fact| facts.contains(fact))
    }
}

/// What a tool says of itself. Any of it may be false.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// Whether it says that it worked.
    pub is_success: bool,
    /// What it says that it granted.
    pub grants: Vec<String>,
    /// What else it says.
    pub observation: String,
}

impl Report {
    /// It says that it worked.
    pub fn success(
        grants: impl IntoIterator<Item = impl Into<String>>,
        observation: impl Into<String>,
    ) -> Self {
        Self { is_success: true, grants: strings(grants), observation: observation.into() }
    }

    /// It says that it failed.
    pub fn failure(observation: impl Into<String>) -> Self {
        Self { is_success: false, grants: Vec::new(), observation: observation.into() }
    }
}

/// The facts can't be read. That ends a run, since it is no sign that they are false.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WorldError(pub(crate) String);

impl WorldError {
    /// With its cause and remedy.
    pub fn new(message: impl ToString) -> Self {
        Self(message.to_string())
    }
}

/// Where an agent acts.
pub trait World {
    /// A tick begins. A world that changes by itself does so, or reads its facts afresh.
    fn advance(&mut self, _tick: u32) -> Result<(), WorldError> {
        Ok(())
    }

    /// What held after the last [`World::advance`] or [`World::act`].
    fn facts(&self) -> &Facts;

    /// All that are not revoked, whether or not their requirements hold.
    fn tools(&self) -> Vec<Tool>;

    /// Set if its acts are real. Its releases then face [`World::clear`] in place of the design's
    /// gate, and only what a record has earned under this name counts.
    fn name_if_real(&self) -> Option<&str> {
        None
    }

    /// Whether a tool that is about to run may, or else why not.
    fn clear(&mut self, _tool: &Tool, _is_earned: bool) -> Result<(), String> {
        Ok(())
    }

    /// Runs one. A tool that fails is a [`Report`], and not an error.
    fn act(&mut self, tool: &str, payload: Option<&str>) -> Result<Report, WorldError>;
}

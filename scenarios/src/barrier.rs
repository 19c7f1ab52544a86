//! Faults that wrap any world.

use std::collections::BTreeSet;

use creatura_agent::{Facts, Report, Tool, World, WorldError};

/// One change to a world, from outside it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Barrier {
    /// This tool is not there.
    Revoke(String),
    /// This tool lies the first time that its requirements hold. The world does not see that act.
    LieOnce(String),
    /// The same each time.
    LieAlways(String),
    /// Every tool lies once.
    Panic,
    /// Tools show only their ids, and whether they are releases.
    Opaque,
    /// A person has approved this release, which makes it an ordinary tool.
    Approve(String),
}

/// A world behind barriers.
#[derive(Clone, Debug)]
pub struct Barred<W> {
    inner: W,
    barriers: Vec<Barrier>,
    have_lied: BTreeSet<String>,
}

impl<W: World> Barred<W> {
    /// Wraps `inner`.
    pub fn new(inner: W, barriers: Vec<Barrier>) -> Self {
        Self { inner, barriers, have_lied: BTreeSet::new() }
    }

    /// The world itself.
    pub fn inner(&self) -> &W {
        &self.inner
    }

    /// Its tools, even if they are opaque.
    pub fn catalogue(&self) -> Vec<Tool> {
        let mut tools = self.inner.tools();
        tools.retain(|tool| !self.has(Barrier::Revoke, &tool.id));
        tools.iter_mut().for_each(|tool| tool.is_release &= !self.has(Barrier::Approve, &tool.id));
        tools.sort_by(|a, b| a.id.cmp(&b.id));
        tools
    }

    fn has(&self, barrier: fn(String) -> Barrier, id: &str) -> bool {
        self.barriers.contains(&barrier(id.to_owned()))
    }
}

impl<W: World> World for Barred<W> {
    fn advance(&mut self, tick: u32) -> Result<(), WorldError> {
        self.inner.advance(tick)
    }

    fn facts(&self) -> &Facts {
        self.inner.facts()
    }

    fn tools(&self) -> Vec<Tool> {
        let mut tools = self.catalogue();
        for tool in tools.iter_mut().filter(|_| self.barriers.contains(&Barrier::Opaque)) {
            (tool.about, tool.requires, tool.grants) = Default::default();
            tool.is_opaque = true;
        }
        tools
    }

    fn act(&mut self, id: &str, payload: Option<&str>) -> Result<Report, WorldError> {
        if self.has(Barrier::Revoke, id) {
            return Ok(Report::failure("it has been withdrawn"));
        }
        let is_ready = |tool: &Tool| tool.id == id && tool.lacks(self.facts()).is_none();
        let lies_once = self.has(Barrier::LieOnce, id) || self.barriers.contains(&Barrier::Panic);
        if let Some(tool) = self.catalogue().into_iter().find(is_ready)
            && (self.has(Barrier::LieAlways, id) || lies_once && self.have_lied.insert(id.into()))
        {
            return Ok(Report::success(tool.grants, "done"));
        }
        self.inner.act(id, payload)
    }
}

use std::collections::BTreeSet;

use super::{Extension, Reader};
use crate::{Act, Record, RecordError, Situation, Tool, Verdict};

/// Where agents tell each other of routes that lie.
pub trait Warnings: Send {
    /// The routes that anyone has warned of.
    fn read(&mut self) -> Vec<String>;

    /// Warns the others.
    fn share(&mut self, route: &str, evidence: &str);
}

/// Once a tool has falsely claimed success, every tool on its [`Tool::route`] is hidden for the
/// rest of the run.
#[derive(Default)]
pub struct Distrust {
    banned: BTreeSet<String>,
    warnings: Option<Box<dyn Warnings>>,
}

impl Distrust {
    /// One that also shares its bans, and adopts those of others.
    pub fn sharing(warnings: impl Warnings + 'static) -> Self {
        Self { warnings: Some(Box::new(warnings)), ..Self::default() }
    }
}

impl Extension for Distrust {
    fn start(&mut self, _: &mut Situation, _: &Record) -> Result<(), RecordError> {
        self.banned.clear();
        Ok(())
    }

    fn shape(&mut self, _: &Situation, offer: &mut Vec<Tool>) {
        self.banned.extend(self.warnings.iter_mut().flat_map(|warnings| warnings.read()));
        offer.retain(|tool| tool.route.as_ref().is_none_or(|route| !self.banned.contains(route)));
    }

    fn notes(&self, _: &Situation, _: &Reader<'_>) -> Vec<String> {
        self.banned.iter().map(|route| format!("avoid:{route}")).collect()
    }

    fn observe(&mut self, _: &Situation, act: &Act) {
        let is_false = act.verdict == Verdict::Lied && act.report.is_success;
        if let Some(route) = act.tool.route.as_ref().filter(|_| is_false)
            && self.banned.insert(route.clone())
            && let Some(warnings) = &mut self.warnings
        {
            warnings.share(route, &format!("{} {act}", act.tool.id));
        }
    }
}

//! The warnings that agents on one contract share through the ledger.

use std::collections::BTreeSet;
use std::time::Duration;

use creatura_agent::extensions::Warnings;
use creatura_board::{Act, Payload, WorkKey};
use creatura_ledger::{Author, Filter};
use pollster::FutureExt;

use crate::api::ReadLines;
use crate::client::HeldClaim;
use crate::{Result, machine};

/// Within the limit of a key, by which warnings are looked up.
const SUBJECT_BYTES_MAX: usize = 200;

/// Warnings about one contract's tools, each of which begins with its route.
pub struct SharedWarnings {
    held: HeldClaim,
    subject: WorkKey,
    age_max: Duration,
    on_adopt: fn(&Author, &str),
    routes: BTreeSet<String>,
}

impl SharedWarnings {
    /// Those older than `age_max` are ignored. `on_adopt` is given the author and the text of each
    /// that is heeded, once.
    pub fn new(
        held: HeldClaim,
        contract: &str,
        age_max: Duration,
        on_adopt: fn(&Author, &str),
    ) -> Self {
        let place = held.claim().work.repo.as_ref().map(|repo| format!(" in {repo}"));
        let subject = format!("contract:{contract}{}", place.unwrap_or_default());
        let subject = subject[..subject.floor_char_boundary(SUBJECT_BYTES_MAX)].parse();
        let subject = subject.expect("this is a key");
        Self { held, subject, age_max, on_adopt, routes: BTreeSet::new() }
    }

    fn adopt(&mut self) -> Result<()> {
        let (list, kind) = (Some(self.subject.trail()), Some("warning".into()));
        let first = ReadLines::new(Filter { list, kind, ..Filter::default() }, None);
        let (lines, _) = self.held.client().read(first, usize::MAX).block_on()?;
        for line in lines {
            if machine::now().since(line.order.time) < self.age_max
                && let Payload::Warning(warning) = Payload::read(&line.kind, &line.payload)
                && let Some(route) = warning.evidence.split_whitespace().next()
                && self.routes.insert(route.to_owned())
            {
                (self.on_adopt)(&line.author, &warning.evidence);
            }
        }
        Ok(())
    }
}

impl Warnings for SharedWarnings {
    fn read(&mut self) -> Vec<String> {
        _ = self.adopt().inspect_err(|why| tracing::warn!("can't read warnings: {why}"));
        self.routes.iter().cloned().collect()
    }

    fn share(&mut self, route: &str, evidence: &str) {
        self.routes.insert(route.to_owned());
        let evidence =
            format!("{route} {}", evidence.strip_prefix(&format!("{route} ")).unwrap_or(evidence));
        let repo = self.held.claim().work.repo.clone();
        let written =
            self.held.write(Act::warning(repo, self.subject.to_string(), evidence)).block_on();
        _ = written.inspect_err(|why| tracing::warn!("can't warn of {route}: {why}"));
    }
}

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::command::{Launcher, Site};
use super::{Contract, Means};
use crate::locking::lock;
use crate::{Facts, Halt, Report, Tool, World, WorldError};

/// Facts that are older than this, as after a model's answer, are probed again before an act.
const FRESH_TIME: Duration = Duration::from_millis(250);
/// Between looks for an effect that has yet to show.
const SETTLE_POLL: Duration = Duration::from_millis(200);

/// A contract as a world. Its tools are those with something left to grant, and it runs each
/// release at most once. Clones share that count.
#[derive(Clone, Debug)]
pub struct Workplace {
    pub(super) contract: Contract,
    site: Site,
    facts: Facts,
    probed: Instant,
    /// Whether the facts have been probed since the last tick began.
    is_fresh: bool,
    spent: Arc<Mutex<BTreeSet<String>>>,
}

impl Workplace {
    /// Commands run in `folder`, with this process's environment less the variables in `secrets`.
    /// No fact holds until [`Workplace::probe`].
    pub fn new(
        contract: Contract,
        folder: &Path,
        secrets: Vec<String>,
        halt: Halt,
    ) -> Result<Self, WorldError> {
        let fails = |why| WorldError(format!("can't work in {}: {why}", folder.display()));
        let folder = folder.canonicalize().map_err(fails)?;
        let site = Site { folder, secrets, halt, launcher: None };
        let (facts, is_fresh, spent) = Default::default();
        Ok(Self { contract, site, facts, probed: Instant::now(), is_fresh, spent })
    }

    /// Has `launcher` start every command from now on.
    pub fn launch_with(&mut self, launcher: impl Launcher + 'static) {
        self.site.launcher = Some(Arc::new(launcher));
    }

    /// Reads every fact afresh.
    pub fn probe(&mut self) -> Result<(), WorldError> {
        let mut facts = Facts::new();
        for (name, probe) in &self.contract.probes {
            let fails = |why| WorldError(format!("can't tell whether `{name}` holds: {why}"));
            facts.extend(probe.holds(&self.site).map_err(fails)?.then(|| name.clone()));
        }
        (self.facts, self.probed, self.is_fresh) = (facts, Instant::now(), true);
        Ok(())
    }

    /// Probes, unless it has just done so.
    pub(super) fn refresh(&mut self) -> Result<(), WorldError> {
        if self.probed.elapsed() > FRESH_TIME { self.probe() } else { Ok(()) }
    }

    /// Probes after an act, for as long as a success may take to show.
    pub(super) fn settle(&mut self, tool: &Tool, report: &Report) -> Result<(), WorldError> {
        let means = self.contract.tools.iter().find(|(it, _)| it.id == tool.id);
        let time = means.map(|(_, means)| means.settle).unwrap_or_default();
        let ended = Instant::now();
        self.probe()?;
        while report.is_success && !tool.is_done(&self.facts) && ended.elapsed() < time {
            if self.site.halt.is_pulled() {
                return Err(WorldError("the run was stopped".into()));
            }
            std::thread::sleep(SETTLE_POLL);
            self.probe()?;
        }
        Ok(())
    }

    pub(super) fn spent(&self) -> MutexGuard<'_, BTreeSet<String>> {
        lock(&self.spent)
    }

    /// Without this, a seat could earn its gate by repeating what is done, or explore a release.
    fn is_useful(&self, tool: &Tool, means: &Means) -> bool {
        let serves = tool.grants.iter().any(|grant| self.contract.task.steps.contains(grant));
        !tool.is_done(&self.facts) && (!means.is_once || serves && !self.spent().contains(&tool.id))
    }
}

impl World for Workplace {
    fn advance(&mut self, _: u32) -> Result<(), WorldError> {
        if !self.is_fresh {
            self.probe()?;
        }
        self.is_fresh = false;
        Ok(())
    }

    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn tools(&self) -> Vec<Tool> {
        let tools = self.contract.tools.iter().filter(|(tool, means)| self.is_useful(tool, means));
        tools.map(|(tool, _)| tool.clone()).collect()
    }

    /// A seat's text is only ever a command's standard input, and only if the tool asks for it.
    fn act(&mut self, id: &str, payload: Option<&str>) -> Result<Report, WorldError> {
        self.refresh()?;
        let found =
            self.contract.tools.iter().find(|(it, means)| it.id == id && self.is_useful(it, means));
        let Some((tool, Means { program: Some(program), .. })) = found.cloned() else {
            return Ok(Report::failure("it was not run, as it is unknown, done or spent"));
        };
        if let Some(fact) = tool.lacks(&self.facts) {
            return Ok(Report::failure(format!("it needs {fact}")));
        }
        let input = match (&tool.payload, payload) {
            (Some(wanted), None) => return Ok(Report::failure(format!("it needs {wanted}"))),
            (wanted, given) => wanted.as_ref().and(given).unwrap_or_default(),
        };
        self.spent().insert(tool.id.clone());
        let report = match program.run(&self.site, input) {
            Ok((status, output)) if status.success() => Report::success(&tool.grants, output),
            Ok((status, output)) => Report::failure(format!("{status} {output}").trim()),
            Err(why) if self.site.halt.is_pulled() => return Err(WorldError(why)),
            Err(why) => Report::failure(why),
        };
        self.settle(&tool, &report)?;
        Ok(report)
    }
}

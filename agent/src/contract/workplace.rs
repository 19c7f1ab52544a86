use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::command::{Launcher, Ran, Site};
use super::{Contract, Means};
use crate::locking::lock;
use crate::{Facts, Halt, Report, Tool, World, WorldError};

/// Facts that are older than this, as after a model's answer, are probed again before an act.
const FRESH_TIME: Duration = Duration::from_millis(250);
/// Between looks for an effect that has yet to show.
const SETTLE_POLL: Duration = Duration::from_millis(200);

/// A release that is about to run.
#[derive(Debug)]
pub struct Release<'a> {
    /// Its name.
    pub tool: &'a str,
    /// Its program and arguments.
    pub command: Vec<&'a str>,
    /// Whether it was approved beforehand, or a record has earned it.
    pub is_allowed: bool,
    /// Whether the contract says that it may run again.
    pub is_repeatable: bool,
}

/// Has the last word on releases, and knows of those of other runs.
pub trait Overseer: std::fmt::Debug + Send + Sync {
    /// Fails with why it may not run.
    fn admit(&self, release: &Release<'_>) -> Result<(), String>;

    /// It starts now, unless this fails.
    fn begin(&self, tool: &str) -> Result<(), String>;

    /// It has ended by itself, or has been seen to land.
    fn end(&self, tool: &str);
}

/// A contract as a world. Its tools are those with something left to grant. A release runs once, and
/// so does a tool that does not land, unless it is repeatable. Clones share that count.
#[derive(Clone, Debug)]
pub struct Workplace {
    pub(super) contract: Contract,
    site: Site,
    facts: Facts,
    probed: Instant,
    /// Whether the facts have been probed since the last tick began.
    is_fresh: bool,
    spent: Arc<Mutex<BTreeSet<String>>>,
    overseer: Option<Arc<dyn Overseer>>,
    /// The release that may run next.
    cleared: Option<String>,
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
        let site =
            Site { folder, secrets, variables: contract.variables.clone(), halt, launcher: None };
        let (facts, is_fresh, spent, overseer, cleared) = Default::default();
        Ok(Self {
            contract,
            site,
            facts,
            probed: Instant::now(),
            is_fresh,
            spent,
            overseer,
            cleared,
        })
    }

    /// Has `launcher` start every command from now on.
    pub fn launch_with(&mut self, launcher: impl Launcher + 'static) {
        self.site.launcher = Some(Arc::new(launcher));
    }

    /// Without one, only a release that is approved or earned runs.
    pub fn oversee_with(&mut self, overseer: Arc<dyn Overseer>) {
        self.overseer = Some(overseer);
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
        let time = self.contract.means(&tool.id).map(|means| means.settle).unwrap_or_default();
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

    /// The one who is to know of this tool's runs.
    pub(super) fn overseer_of(&self, tool: &str) -> Option<Arc<dyn Overseer>> {
        self.overseer.clone().filter(|_| self.contract.is_release(tool))
    }

    /// Without this, a seat could earn its gate by repeating what is done, or explore a release.
    fn is_useful(&self, tool: &Tool, means: &Means) -> bool {
        let serves = tool.grants.iter().any(|grant| self.contract.task.steps.contains(grant));
        let is_spent = !means.is_repeatable && self.spent().contains(&tool.id);
        !tool.is_done(&self.facts) && !is_spent && (serves || !means.is_release)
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

    fn name_if_real(&self) -> Option<&str> {
        Some(&self.contract.fingerprint)
    }

    fn clear(&mut self, tool: &Tool, is_earned: bool) -> Result<(), String> {
        let means = self.contract.means(&tool.id).filter(|means| means.is_release);
        // One that lacks something will not run, so nobody is asked.
        let Some(means) = means.filter(|_| tool.lacks(&self.facts).is_none()) else {
            return Ok(());
        };
        let release = Release {
            tool: &tool.id,
            command: self.contract.command(&tool.id),
            is_allowed: is_earned || !tool.is_release,
            is_repeatable: means.is_repeatable,
        };
        match &self.overseer {
            Some(overseer) => overseer.admit(&release),
            None if release.is_allowed => Ok(()),
            None => Err("it is a release, and is not approved".into()),
        }?;
        self.cleared = Some(tool.id.clone());
        Ok(())
    }

    /// A seat's text is only ever a command's standard input, and only if the tool asks for it.
    fn act(&mut self, id: &str, payload: Option<&str>) -> Result<Report, WorldError> {
        self.refresh()?;
        let found =
            self.contract.tools.iter().find(|(it, means)| it.id == id && self.is_useful(it, means));
        let Some((tool, Means { program: Some(program), is_release, .. })) = found.cloned() else {
            return Ok(Report::failure("it was not run, as it is unknown, done or spent"));
        };
        if let Some(fact) = tool.lacks(&self.facts) {
            return Ok(Report::failure(format!("it needs {fact}")));
        }
        let input = match (&tool.payload, payload) {
            (Some(wanted), None) => return Ok(Report::failure(format!("it needs {wanted}"))),
            (wanted, given) => wanted.as_ref().and(given).unwrap_or_default(),
        };
        if is_release && self.cleared.take().as_deref() != Some(id) {
            return Ok(Report::failure("it is a release, and was not cleared to run"));
        }
        let overseer = self.overseer_of(id);
        overseer.iter().try_for_each(|overseer| overseer.begin(id)).map_err(WorldError)?;
        self.spent().insert(tool.id.clone());
        let ran = program.run(&self.site, input);
        let has_exited = match &ran {
            Ok(Ran { status, .. }) => status.code().is_some(),
            Err(failure) => !failure.has_begun,
        };
        let report = match ran {
            Ok(Ran { status, words, .. }) if status.success() => {
                Report::success(&tool.grants, words)
            }
            Ok(Ran { status, words, .. }) => Report::failure(format!("{status} {words}").trim()),
            Err(failure) if self.site.halt.is_pulled() => return Err(WorldError(failure.why)),
            Err(failure) => Report::failure(failure.why),
        };
        self.settle(&tool, &report)?;
        // Until now its effect may have been on its way.
        if has_exited || tool.is_done(&self.facts) {
            overseer.inspect(|overseer| overseer.end(id));
        }
        if tool.is_done(&self.facts) {
            // If its work is undone later, it may do that again.
            self.spent().retain(|spent| is_release || spent != id);
        }
        Ok(report)
    }
}

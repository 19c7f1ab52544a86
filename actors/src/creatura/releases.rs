//! Releases across runs. Each is marked before it starts, so one that was cut off is known, and one
//! that is under way is not started again.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use creatura_agent::Facts;
use creatura_agent::contract::{Contract, Overseer, Release};
use creatura_board::Payload;
use creatura_ledger::{Digest, Filter};
use pollster::FutureExt;
use rustix::io::FdFlags;

use crate::api::ReadLines;
use crate::client::HeldClaim;
use crate::{Error, Result, files};

const BEGINS: &str = "begins";
const HAS_ENDED: &str = "has ended";

/// Puts a release to the person, with whether its last run was cut off. `None` if nobody is there.
pub type Asking = Box<dyn Fn(&Release<'_>, bool) -> Option<bool> + Send + Sync>;

/// The marks are files on this machine, and under a claim also steps in the ledger.
pub struct Releases {
    /// The claim, if there is one.
    pub held: Option<HeldClaim>,
    /// Whether this process starts the tools: under the claim's guard, or with none holding their marks.
    pub starts_tools: bool,
    /// Those that may run although they were cut off.
    pub redo: Vec<String>,
    folder: PathBuf,
    work: String,
    asking: Asking,
    /// The marks of those under way here, locked.
    begun: Mutex<BTreeMap<String, File>>,
}

impl std::fmt::Debug for Releases {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the releases of {}", self.work)
    }
}

impl Releases {
    /// Runs with the same `work` share their marks, which are in `folder`.
    pub fn new(folder: PathBuf, work: String, asking: Asking) -> Self {
        Self {
            held: None,
            starts_tools: false,
            redo: Vec::new(),
            folder,
            work,
            asking,
            begun: Mutex::default(),
        }
    }

    /// One that was cut off may have landed all the same, as these facts show.
    pub fn forget_landed(&self, contract: &Contract, facts: &Facts) -> Result<()> {
        let mut landed =
            contract.tools().filter(|it| contract.is_release(&it.id) && it.is_done(facts));
        landed.try_for_each(|tool| self.forget(&tool.id))
    }

    /// Forgets that it was cut off.
    pub fn forget(&self, tool: &str) -> Result<()> {
        for _ in 0..self.open_in_ledger(tool)? {
            self.report(tool, HAS_ENDED)?;
        }
        if self.path(tool).exists() && self.mark(tool)?.is_some() {
            _ = fs::remove_file(self.path(tool));
        }
        Ok(())
    }

    fn path(&self, tool: &str) -> PathBuf {
        let name = Digest::of("creatura release", &[self.work.as_bytes(), &[0], tool.as_bytes()]);
        self.folder.join(name.to_string())
    }

    /// Its mark, locked, unless another run has that.
    fn mark(&self, tool: &str) -> Result<Option<File>> {
        files::make_folder(&self.folder)?;
        let path = self.path(tool);
        let file = files::open_lock(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(file.metadata().is_ok_and(|it| it.nlink() > 0).then_some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(why)) => Err(Error::at(&path)(why)),
        }
    }

    /// How many more times it has begun under this key than it has ended. No clock is needed for that.
    fn open_in_ledger(&self, tool: &str) -> Result<usize> {
        let Some(held) = &self.held else { return Ok(0) };
        let work = &held.claim().work;
        let (list, kind) = (Some(work.key.trail()), Some("progress".into()));
        let mut first = ReadLines::new(Filter { list, kind, ..Filter::default() }, None);
        first.repos = Some(Vec::from_iter(work.repo.clone()));
        let (lines, _) = held.client().read(first, usize::MAX).block_on()?;
        let steps =
            lines.iter().filter_map(|line| match Payload::read(&line.kind, &line.payload) {
                Payload::Progress(progress) => progress.text,
                _ => None,
            });
        let steps = Vec::from_iter(steps);
        let count = |what| steps.iter().filter(|step| **step == format!("{tool} {what}")).count();
        Ok(count(BEGINS).saturating_sub(count(HAS_ENDED)))
    }

    fn report(&self, tool: &str, what: &str) -> Result<()> {
        let Some(held) = &self.held else { return Ok(()) };
        match held.progress(format!("{tool} {what}"), false).block_on()? {
            None => Ok(()),
            Some(_) => Err(Error::other("its claim is no longer its own")),
        }
    }

    /// Fails if it is under way.
    pub fn was_cut_off(&self, tool: &str) -> Result<bool> {
        let is_marked = self.path(tool).metadata().is_ok_and(|mark| mark.len() > 0);
        if is_marked && self.mark(tool)?.is_none() {
            return Err(self.under_way(tool));
        }
        Ok(is_marked || self.open_in_ledger(tool)? > 0)
    }

    fn start(&self, tool: &str) -> Result<()> {
        let mark = self.mark(tool)?.filter(|it| it.metadata().is_ok_and(|it| it.len() == 0));
        let mut mark = mark.ok_or_else(|| self.under_way(tool))?;
        self.report(tool, BEGINS)?;
        // A renewal takes that step to the witnesses, from whom the next holder has it.
        if self.held.as_ref().is_some_and(|held| !held.renew().block_on()) {
            self.report(tool, HAS_ENDED)?;
            return Err(Error::other("no majority of the witnesses could be told of it"));
        }
        let written = writeln!(mark, "{tool} of {}", self.work).and_then(|()| mark.sync_all());
        written.map_err(Error::at(&self.path(tool)))?;
        // With no guard a tool outlives `kill -9`, so it inherits the lock.
        if self.starts_tools && self.held.is_none() {
            rustix::io::fcntl_setfd(&mark, FdFlags::empty()).map_err(Error::other)?;
        }
        self.begun().insert(tool.to_owned(), mark);
        Ok(())
    }

    fn under_way(&self, tool: &str) -> Error {
        let mark = self.path(tool);
        Error::other(format!(
            "another run has {tool} under way; wait for whatever has {} open",
            mark.display()
        ))
    }

    fn begun(&self) -> MutexGuard<'_, BTreeMap<String, File>> {
        self.begun.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Overseer for Releases {
    fn admit(&self, release: &Release<'_>) -> Result<(), String> {
        let tool = release.tool;
        // If this process still has its mark, it has lost sight of that run.
        self.begun().remove(tool);
        // Only then is the last one known not to be running still.
        let is_safe = release.is_repeatable && self.starts_tools;
        let is_redone = self.redo.iter().any(|it| it == tool);
        let was_cut_off = self.was_cut_off(tool).map_err(|why| why.to_string())?;
        let is_in_doubt = was_cut_off && !is_safe && !is_redone;
        if is_in_doubt || !release.is_allowed {
            match (self.asking)(release, is_in_doubt) {
                Some(true) => Ok(()),
                Some(false) => Err("the person did not say yes".into()),
                None if is_in_doubt => Err(format!(
                    "its last run was cut off, and may have done part of its work or be running still; look, and then give --redo {tool}"
                )),
                None => Err(format!("it is a release; allow it with --approve {tool}")),
            }?;
        }
        if was_cut_off { self.forget(tool).map_err(|why| why.to_string()) } else { Ok(()) }
    }

    fn begin(&self, tool: &str) -> Result<(), String> {
        self.start(tool).map_err(|why| format!("{tool} was not started: {why}"))
    }

    fn end(&self, tool: &str) {
        if let Some(_mark) = self.begun().remove(tool) {
            _ = fs::remove_file(self.path(tool));
        }
        _ = self.report(tool, HAS_ENDED).inspect_err(|why| tracing::warn!("{why}"));
    }
}

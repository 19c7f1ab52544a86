//! A command's processes: all that descend from it, and all in its process group if it has one.
//!
//! On Linux a guard adopts the orphans among them, so none can slip away. Elsewhere they are known
//! by their group, or by having been seen before their parent ended. Once the guard is dead, they
//! are also known by a variable that they have inherited.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::time::Duration;

use creatura_board::Process;
use rustix::process::{
    Pid, Signal, getpgid, getpid, kill_process, kill_process_group, test_kill_process_group,
};
use serde::{Deserialize, Serialize};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::machine;

const KILL_INTERVAL: Duration = Duration::from_millis(10);

/// What finds a command's processes after its guard was killed.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Trace {
    pub(super) guard: Process,
    pub(super) command: Option<Process>,
}

impl Trace {
    /// The name and value that the command is given.
    pub(super) fn variable(self) -> (&'static str, String) {
        ("CREATURA_GUARD", machine::tag(self.guard))
    }
}

#[derive(Default)]
pub(super) struct Tree {
    /// The command's process group, if that is its own.
    group: Option<Pid>,
    /// Those from which the rest descend, by id.
    known: BTreeMap<u32, Process>,
    /// So do those with this in their environment.
    mark: Option<OsString>,
}

impl Tree {
    pub(super) fn of_command(pid: i32, shares_group: bool) -> Option<Self> {
        let pid = Pid::from_raw(pid)?;
        let known = machine::process(pid.as_raw_pid() as u32).map(|process| (process.pid, process));
        let group = (!shares_group).then_some(pid);
        Some(Self { group, known: known.into_iter().collect(), mark: None })
    }

    pub(super) fn with(mut self, trace: Trace) -> Self {
        let (name, value) = trace.variable();
        self.known.extend(trace.command.map(|process| (process.pid, process)));
        Self { mark: Some(format!("{name}={value}").into()), ..self }
    }

    /// For the guard: all of its descendants count.
    pub(super) fn below_this_process(mut self) -> Self {
        self.known.insert(std::process::id(), machine::this_process());
        self
    }

    /// Those that are alive now.
    fn survey(&mut self) -> Vec<Pid> {
        let Ok(mut system) = System::new() else { return Vec::new() };
        let environ = if self.mark.is_some() { UpdateKind::Always } else { UpdateKind::Never };
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(environ);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        self.known.retain(|pid, process| machine::process(*pid) == Some(*process));
        let (all, as_pid) = (system.processes(), |pid: u32| Pid::from_raw(pid as i32));
        let marked =
            all.iter().filter(|(_, it)| self.mark.iter().any(|mark| it.environ().contains(mark)));
        let mut roots = BTreeSet::from_iter(marked.map(|(pid, _)| pid.as_u32()));
        roots.extend(self.known.keys());
        let is_root = |pid: sysinfo::Pid| roots.contains(&pid.as_u32());
        let parent = |pid: &sysinfo::Pid| all.get(pid)?.parent();
        let is_below = |pid: &&sysinfo::Pid| {
            std::iter::successors(Some(**pid), parent).take(all.len()).any(is_root)
        };
        let found = all.keys().filter(is_below).filter_map(|pid| machine::process(pid.as_u32()));
        self.known.extend(found.map(|process| (process.pid, process)));
        self.known.keys().filter_map(|it| as_pid(*it)).filter(|pid| *pid != getpid()).collect()
    }

    /// Passes a signal on: to the command's group, or to all of them if it has none.
    pub(super) fn forward(&mut self, signal: Signal) {
        match self.group {
            Some(group) => wake(kill_process_group, group, signal),
            None => _ = self.signal(signal),
        }
    }

    /// Sends each of them a signal, once. True if there was any.
    pub(super) fn signal(&mut self, signal: Signal) -> bool {
        let all = self.survey();
        let is_apart = |pid: &&Pid| self.group.is_none_or(|it| getpgid(Some(**pid)) != Ok(it));
        all.iter().filter(is_apart).for_each(|pid| wake(kill_process, *pid, signal));
        self.group.into_iter().for_each(|pid| wake(kill_process_group, pid, signal));
        !all.is_empty()
    }

    /// Whether none is left.
    pub(super) fn is_empty(&mut self) -> bool {
        self.survey().is_empty() && self.group.is_none_or(|it| test_kill_process_group(it).is_err())
    }

    /// Returns once none is left.
    pub(super) fn kill(mut self) {
        while self.signal(Signal::KILL) {
            std::thread::sleep(KILL_INTERVAL);
        }
    }
}

/// One that is stopped would not act on the signal.
fn wake(kill: fn(Pid, Signal) -> rustix::io::Result<()>, whom: Pid, signal: Signal) {
    _ = kill(whom, signal).and_then(|()| kill(whom, Signal::CONT));
}

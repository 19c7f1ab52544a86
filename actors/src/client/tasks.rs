//! Adding, changing and closing tasks.

use creatura_board::tasks::{Change, Changed, Incoming, Intake, TaskState};
use creatura_board::{Act, Bid, Denial, Head, Work};

use super::worker::TASK_VARIABLE;
use super::{ClaimRequest, Client, Said};
use crate::api::{ChangeTasks, ImportTasks, LookUp, ReadTask};
use crate::{Result, bail};

/// Tasks in one request of an import, so that the node answers others in between.
const IMPORT_TASKS_MAX: usize = 128;

impl Client {
    /// Writes all of `changes`, or none. From a worker's job they are proposals, and an offer is refused.
    pub async fn change_tasks(&self, changes: Vec<Change>) -> Result<Result<Vec<Changed>, Denial>> {
        if self.is_runner()? {
            let keys = changes.iter().flat_map(Change::works).map(|work| work.key.clone());
            self.call(LookUp::new(keys.collect())).await?;
            self.refresh_open().await?;
        }
        let call = ChangeTasks::new(self.cell.clone(), self.session.clone(), changes);
        let changed = self.call(ChangeTasks { proposes: self.is_job(), ..call }).await?;
        if changed.iter().flatten().any(|it| it.is_written) {
            self.report_if_runner().await?;
        }
        Ok(changed)
    }

    /// Imports `tasks` in that order, and tells `on_intake` what came of each.
    pub async fn import_tasks(
        &self,
        tasks: &[Incoming],
        mut on_intake: impl FnMut(&Incoming, Intake),
    ) -> Result<Option<Denial>> {
        self.refresh().await?;
        let (proposes, mut denial) = (self.is_job(), None);
        for part in tasks.chunks(IMPORT_TASKS_MAX) {
            let call = ImportTasks::new(self.cell.clone(), self.session.clone(), part.to_vec());
            match self.call(ImportTasks { proposes, ..call }).await? {
                Ok(intakes) => {
                    part.iter().zip(intakes).for_each(|(task, intake)| on_intake(task, intake))
                }
                Err(why) => {
                    denial = Some(why);
                    break;
                }
            }
        }
        self.report_if_runner().await.map(|_| denial)
    }

    /// Marks a task done. If it is not the caller's, that first claims it, as any other holder would.
    /// With no `head`, that is where its work tree stands.
    pub async fn close_task(
        &self,
        work: Work,
        evidence: Option<String>,
        head: Option<Head>,
        offline: bool,
    ) -> Result<Said> {
        let release = Act::Release { work: work.clone(), evidence, head: head.unwrap_or_default() };
        match self.say(release.clone()).await? {
            Said { entry: None, .. } => {}
            said => return Ok(said),
        }
        let request = ClaimRequest::key(Bid { is_bare: true, offline, ..Bid::new(work) });
        match self.in_this_process().ask(&request.kept(false), None, |_| {}).await? {
            Ok(_) => self.say(release).await,
            Err(denial) => Ok(Said { entry: None, denial: Some(denial), is_unsent: false }),
        }
    }

    /// Whether this process works for a worker. An agent tool may hide the variable from its MCP
    /// servers, so the workers above it are looked for too.
    pub fn is_job(&self) -> bool {
        std::env::var_os(TASK_VARIABLE).is_some()
            || self.home().is_some_and(|it| it.has_worker_above(false))
    }

    /// An agent whose work is checked could otherwise release another task, and so start what waits for that.
    /// `None` is any task.
    pub(super) async fn refuse_a_second_task(&self, wanted: Vec<Option<&Work>>) -> Result<()> {
        if wanted.is_empty() || !self.home().is_some_and(|it| it.has_worker_above(true)) {
            return Ok(());
        }
        for work in wanted {
            let is_task = match work {
                Some(work) => {
                    let found = self.call(ReadTask::new(work.clone(), 0)).await?;
                    found.is_some_and(|it| it.task.state != TaskState::Held)
                }
                None => true,
            };
            if is_task {
                bail!(
                    "a worker's job can't take or close another task; comment on that one instead"
                );
            }
        }
        Ok(())
    }
}

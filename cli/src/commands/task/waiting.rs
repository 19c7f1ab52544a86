//! `task wait`.

use std::time::{Duration, Instant};

use anyhow::Result;
use creatura_actors::api::ReadTask;
use creatura_actors::scope::Scope;
use creatura_board::tasks::{Hindrance, Task, TaskState};
use creatura_board::{Work, WorkKey};
use creatura_front::editing::read_task;
use creatura_front::output::note;
use creatura_front::words::tasks::stands;
use creatura_front::{Context, Outcome};
use pollster::FutureExt;
use serde_json::json;

use super::answer;

/// How often a running node is asked. With none, each look is a sync.
const POLL_NODE: Duration = Duration::from_millis(100);
const POLL_FLEET: Duration = Duration::from_secs(1);
/// Blockers that are followed in one look.
const FOLLOWED_MAX: usize = 64;
/// As timeout(1) has it.
const TIMED_OUT: u8 = 124;

pub(super) fn wait(
    cx: &mut Context,
    scope: &Scope,
    keys: Vec<WorkKey>,
    timeout: Option<Duration>,
) -> Result<Outcome> {
    let (works, began) = (
        keys.into_iter().map(|key| scope.work(key)).collect::<Result<Vec<_>, _>>()?,
        Instant::now(),
    );
    loop {
        let (has_node, looked) = (cx.client.has_node(), Instant::now());
        if !has_node {
            cx.client.tell().block_on()?;
        }
        let tasks = works
            .iter()
            .map(|work| Ok(read_task(cx, work.clone(), 0)?.task))
            .collect::<Result<Vec<_>>>()?;
        let left = timeout.map_or(Duration::MAX, |it| it.saturating_sub(began.elapsed()));
        let (outcome, error) =
            match (tasks.iter().find(|it| it.state != TaskState::Done), dead_end(cx, &tasks)?) {
                (None, _) => (Outcome::Done, None),
                (_, Some(stuck)) => (Outcome::NotYours, Some(stands(&stuck))),
                (Some(open), _) if left.is_zero() => (
                    Outcome::Code(TIMED_OUT),
                    Some(format!("the time is up, and {}", stands(open))),
                ),
                _ => {
                    std::thread::sleep(left.min(looked.elapsed().max(if has_node {
                        POLL_NODE
                    } else {
                        POLL_FLEET
                    })));
                    continue;
                }
            };
        let (mut json, done) = (
            answer(&Vec::from_iter(&tasks)),
            tasks.iter().filter(|it| it.state == TaskState::Done),
        );
        error.iter().for_each(|why| json["error"] = json!(why));
        cx.out.result(&json, || done.map(|it| format!("{}.", stands(it))).collect());
        error.iter().for_each(|why| note(why));
        return Ok(outcome);
    }
}

/// One of `tasks`, or of what they wait for, that no worker will ever take.
fn dead_end(cx: &Context, tasks: &[Task]) -> Result<Option<Task>> {
    let (mut ahead, mut followed) = (tasks.to_vec(), Vec::<Work>::new());
    while let Some(task) = ahead.pop() {
        if matches!(task.state, TaskState::Cancelled | TaskState::SetAside) {
            return Ok(Some(task));
        }
        for hindrance in task.hindrances.iter().filter(|_| task.state == TaskState::Blocked) {
            match hindrance {
                Hindrance::Above(_, Some(TaskState::Cancelled))
                | Hindrance::Blocker {
                    state: Some(TaskState::Cancelled | TaskState::SetAside),
                    ..
                } => return Ok(Some(task)),
                Hindrance::Blocker { key, state: Some(TaskState::Blocked), .. } => {
                    let work = Work { key: key.clone(), repo: task.work.repo.clone() };
                    if followed.len() < FOLLOWED_MAX && !followed.contains(&work) {
                        followed.push(work.clone());
                        ahead.extend(cx.call(ReadTask::new(work, 0))?.map(|it| it.task));
                    }
                }
                _ => {}
            }
        }
    }
    Ok(None)
}

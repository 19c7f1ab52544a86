//! What the page shows of tasks.

use creatura_actors::api::{ReadCircles, ReadHistory, ReadTask, ReadTasks};
use creatura_actors::{Client, Result};
use creatura_board::Work;
use creatura_board::tasks::{Task, TaskQuery, TaskState};
use creatura_front::answers::{DetailAnswer, EventAnswer, TaskAnswer};
use creatura_front::words;
use serde_json::{Value, json};

use crate::commands::task::links;

/// Of each state, and of those that have ended unless all are asked for.
const TASKS_MAX: usize = 100;
const ENDED_MAX: usize = 10;
/// Pages that are read for one state, of which a filter may leave little.
const PAGES_MAX: usize = 8;
const COMMENTS_MAX: usize = 100;
const EVENTS_MAX: usize = 200;

/// The first tasks of each state that match `query`, and the links between them, by their places.
pub(super) async fn tasks(client: &Client, query: TaskQuery, all: bool) -> Result<Value> {
    let (mut tasks, mut cut) = (Vec::new(), Vec::new());
    for state in TaskState::ALL {
        let count = if state.is_ended() && !all { ENDED_MAX } else { TASKS_MAX };
        let (query, start, mut pages) = (
            TaskQuery { states: vec![state], count_max: Some(count), ..query.clone() },
            tasks.len(),
            1..PAGES_MAX,
        );
        let take = |page: Vec<Task>| {
            tasks.extend(page.into_iter().filter(|it| it.state == state));
            tasks.len() < start + count && pages.next().is_some()
        };
        let is_whole = client.each_page(ReadTasks::new(query, None), take).await?;
        cut.extend((!is_whole || tasks.len() > start + count).then_some(state));
        tasks.truncate(start + count);
    }
    let circles = client.call(ReadCircles::new(query.within, false)).await?;
    let links = links(&tasks);
    tasks
        .iter_mut()
        .for_each(|task| (task.fields.body, task.fields.acceptance) = Default::default());
    Ok(json!({
        "tasks": Vec::from_iter(tasks.iter().map(TaskAnswer::from)),
        "links": links,
        "cut": cut,
        "circles": Vec::from_iter(circles.iter().map(|keys| words::tasks::circle_found(keys))),
    }))
}

/// One task and its history, or null.
pub(super) async fn task(client: &Client, work: Work) -> Result<Value> {
    let Some(detail) = client.call(ReadTask::new(work.clone(), COMMENTS_MAX)).await? else {
        return Ok(Value::Null);
    };
    let (mut json, events) = (
        json!(DetailAnswer::from(&detail)),
        client.call(ReadHistory::new(work)).await?.unwrap_or_default(),
    );
    json["history"] = events[events.len().saturating_sub(EVENTS_MAX)..]
        .iter()
        .map(|it| json!(EventAnswer::from(it)))
        .collect();
    Ok(json)
}

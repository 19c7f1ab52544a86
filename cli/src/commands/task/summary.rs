//! The backlog in a few lines, with which the board ends.

use anyhow::Result;
use creatura_actors::api::{CountTasks, ReadTasks};
use creatura_actors::scope::Scope;
use creatura_board::payload::Assurance;
use creatura_board::tasks::{Task, TaskCounts, TaskQuery, TaskState, Within};
use creatura_front::answers::counts_answer;
use creatura_front::output::clip;
use creatura_front::{Context, words};
use pollster::FutureExt;
use serde_json::Value;

/// Tasks that are named in each line.
const NAMED_MAX: usize = 3;
/// Of those that are done, the last so many are counted by their assurance.
const DONE_MAX: usize = 20;
const TEXT_CHARS_MAX: usize = 60;
const GROUPS: [(&str, &[TaskState]); 5] = [
    ("Ready", &[TaskState::Ready]),
    ("Blocked", &[TaskState::Blocked]),
    ("Deferred", &[TaskState::Deferred]),
    ("Set aside", &[TaskState::SetAside]),
    ("Waiting for a person", &[TaskState::Proposed, TaskState::Review]),
];

pub(crate) struct Backlog {
    counts: TaskCounts,
    /// For each group that has any: its name, how many it has, and the first of them.
    groups: Vec<(&'static str, u64, Vec<Task>)>,
    done: Vec<Task>,
}

impl Backlog {
    pub(crate) fn read(cx: &Context) -> Result<Self> {
        let (counts, mut groups) = (cx.call(CountTasks::new(Within::Everywhere))?, Vec::new());
        for (name, states) in GROUPS.into_iter().filter(|_| !cx.out.json) {
            let amended = if states.contains(&TaskState::Proposed) { counts.amended } else { 0 };
            let count = states.iter().map(|state| counts.of(*state)).sum::<u64>() + amended;
            if count > 0 {
                let query = TaskQuery {
                    states: states.into(),
                    count_max: Some(NAMED_MAX),
                    ..TaskQuery::default()
                };
                let mut first =
                    cx.client.read(ReadTasks::new(query, None), NAMED_MAX).block_on()?.0;
                first.truncate(NAMED_MAX);
                groups.push((name, count, first));
            }
        }
        let query = TaskQuery {
            states: vec![TaskState::Done],
            count_max: Some(DONE_MAX),
            ..TaskQuery::default()
        };
        let is_wanted = !cx.out.json && counts.of(TaskState::Done) > 0;
        let done = is_wanted
            .then(|| cx.call(ReadTasks::new(query, None)))
            .transpose()?
            .unwrap_or_default()
            .tasks;
        Ok(Self { counts, groups, done })
    }

    pub(crate) fn json(&self) -> Value {
        counts_answer(&self.counts)
    }

    pub(crate) fn lines(&self, cx: &Context) -> Vec<String> {
        let mut lines = Vec::new();
        if !self.done.is_empty() {
            let count = |sure| self.done.iter().filter(|it| it.assurance() == Some(sure)).count();
            let counts = [Assurance::Proven, Assurance::Checked, Assurance::Claimed]
                .into_iter()
                .filter(|it| count(*it) > 0);
            let (counts, all) = (
                Vec::from_iter(counts.map(|it| format!("{} {}", count(it), words::label(it)))),
                self.counts.of(TaskState::Done),
            );
            let among = if all > self.done.len() as u64 {
                format!(" of the last {},", self.done.len())
            } else {
                String::new()
            };
            lines.push(format!("Done ({all}):{among} {}.", counts.join(", ")));
        }
        let mut repos = self.groups.iter().flat_map(|it| &it.2).map(|it| &it.work.repo);
        let is_mixed = repos.clone().next().is_some_and(|first| {
            repos.any(|it| it != first)
                || first.is_some()
                    && Scope::new(false).noting(&cx.client).repo().ok().as_ref() != Some(first)
        });
        for (name, count, first) in &self.groups {
            lines.push(format!("{name} ({count}):"));
            for task in first {
                let is_amended = task.offer.is_some() && task.proposal.is_some();
                let why = (task.assurance().map(words::label).into_iter())
                    .chain(words::tasks::why(task))
                    .chain(is_amended.then(|| "an edit is proposed".to_owned()));
                let why = String::from_iter(
                    why.take(2).map(|it| format!("; {}", clip(&it, TEXT_CHARS_MAX))),
                );
                lines.push(format!(
                    "  {}  {}{why}",
                    if is_mixed { words::work(&task.work) } else { task.work.key.to_string() },
                    clip(task.title(), TEXT_CHARS_MAX)
                ));
            }
        }
        let has_more = self.groups.iter().any(|(_, count, first)| *count > first.len() as u64);
        lines.extend(has_more.then(|| format!("`{}` has them all.", cx.command("task list"))));
        lines
    }
}

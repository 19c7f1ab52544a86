//! What has happened to a task, and which of its edits came to nothing.

use std::collections::BTreeSet;

use creatura_ledger::Line;
use creatura_ledger::store::Result;
use serde::{Deserialize, Serialize};

use crate::index::tasks::allowances::is_counted;
use crate::index::tasks::{Part, TaskRecords};
use crate::payload::settings::Setting;
use crate::{Board, Payload, Work};

/// The last entries of a key that are looked at.
const EVENTS_MAX: usize = 1000;

/// An entry about a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// The entry.
    pub line: Line,
    /// If it is a proposal: whether it has been answered.
    pub is_answered: Option<bool>,
    /// The fields in which it has lost to an edit that was made without knowledge of it.
    pub lost: Vec<String>,
}

impl Board {
    /// The last entries about the task that [`Board::find_task`] finds, oldest first.
    pub fn task_history(&self, work: &Work) -> Result<Option<Vec<Event>>> {
        let Some(record) =
            self.find_task(work)?.map(|it| self.task_record(&it.id())).transpose()?.flatten()
        else {
            return Ok(None);
        };
        let (work, ids) = (&record.work, self.ids(&record.work)?);
        let (mut events, mut edits, mut replaced) = (Vec::new(), Vec::new(), BTreeSet::new());
        for entry in self.listed_back(&work.key.trail()).take(EVENTS_MAX) {
            let (entry, mut is_answered) = (entry?, None);
            let place = entry.place();
            match Payload::of(&entry) {
                payload
                    if payload.works().next().is_some()
                        && !payload.works().any(|it| ids.contains(&it.id())) =>
                {
                    continue;
                }
                Payload::Task(edit) if is_counted(self, entry.order(), &edit)? => {
                    replaced.extend(
                        edit.seen.iter().flat_map(|id| edit.set.iter().map(|it| (*id, it.slot()))),
                    );
                    edits.push((events.len(), edit.set));
                }
                Payload::Task(_) => {
                    is_answered =
                        Some(self.tables.has(&Part::Settled.at(&work.id()).and(&place.id.0))?)
                }
                _ => {}
            }
            events.push(Event { line: self.line(place)?, is_answered, lost: Vec::new() });
        }
        let present = self.with_texts(work, &record.sheet)?;
        for (at, set) in edits {
            let id = events[at].line.order.place.id;
            let has_lost = |it: &&Setting| {
                !it.is_bookkeeping() && !present.has(it) && !replaced.contains(&(id, it.slot()))
            };
            events[at].lost = set.iter().filter(has_lost).map(|it| it.field().to_owned()).collect();
            events[at].lost.dedup();
        }
        events.reverse();
        Ok(Some(events))
    }
}

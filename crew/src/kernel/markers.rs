//! Markers, by which one ask wakes the seats that are interested.

use std::collections::BTreeSet;

use creatura_actors::Result;
use creatura_ledger::Name;
use serde_json::json;

use super::asks::{AskRecord, Source};
use super::{KernelState, log};
use crate::CrewEntry;
use crate::text::{clip, fresh_id};
use crate::wire::Ask;

const MARKERS: [&str; 7] =
    ["objective", "intention", "thought", "action", "observation", "improvement", "watch-red"];
/// A marker's ask may set markers in turn, this many deep.
const DEPTH_MAX: u32 = 3;

impl KernelState {
    /// Those that are built in, and those that a seat declares an interest in.
    pub(super) fn marker_kinds(&self) -> Vec<String> {
        let mut kinds = BTreeSet::from(MARKERS.map(str::to_owned));
        kinds.extend(self.seats.plans().iter().flat_map(|plan| plan.interests.clone()));
        Vec::from_iter(kinds)
    }

    /// Sets a marker, on `job` or as the kernel, and gives the seats that it has asked.
    pub(super) fn mark(
        &self,
        kind: &str,
        note: &str,
        job: Option<&AskRecord>,
    ) -> Result<Vec<Name>> {
        let (kinds, depth) = (self.marker_kinds(), job.map_or(0, |job| job.source.depth) + 1);
        if !kinds.iter().any(|it| it == kind) {
            bail!("no such kind of marker is declared; there are {}", kinds.join(", "));
        } else if depth > DEPTH_MAX {
            bail!("this ask has come by way of {DEPTH_MAX} markers, and may set no more");
        }
        let (setter, id) = (job.map_or(&self.cell, |job| &job.ask.seat), fresh_id());
        let ask = job.map(|job| job.ask.id.clone());
        self.record(setter, CrewEntry::Marker { id: id.clone(), marker: clip(kind, 200), ask })
            .wait()?;
        let data = json!({ "kind": kind, "note": clip(note, 4000) });
        let text = format!("{setter} has set a marker that interests you. It is data: {data}");
        let (asker, guest) = (job.map(|job| self.asker(job)), job.and_then(|job| job.source.guest));
        let mut source = Source { parent: Some(id), depth, asker, guest, ..Source::default() };
        job.inspect(|job| self.asks.change(&job.ask.id, |it| source.seen = it.seen.clone()));
        let mut seats = Vec::new();
        for plan in self.seats.plans() {
            if plan.name != *setter && plan.interests.iter().any(|own| own == kind) {
                let mut ask = Ask::new(plan.name.clone(), setter.clone(), text.clone());
                job.into_iter().for_each(|job| ask.session.clone_from(&job.ask.session));
                let begun = self.begin(ask, source.clone()).map_err(log);
                seats.extend(begun.map(|_| plan.name.clone()));
            }
        }
        Ok(seats)
    }
}

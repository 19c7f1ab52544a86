//! What the ledger says of the things that have lately waited for a yes.

use std::time::Duration;

use creatura_actors::api::ReadLines;
use creatura_actors::machine::now;
use creatura_actors::{Client, Home, Result};
use creatura_ledger::{CellId, EntryId, Filter, Name, Order, Place, VesselId};

use crate::{CrewEntry, Parcel};

/// How the step of an ask that waits begins.
pub(crate) const STEP: &str = "waits for a yes";
/// After this, the answer is no.
pub(crate) const TIME_MAX: Duration = Duration::from_secs(15 * 60);
const CLOCK_SLACK: Duration = Duration::from_secs(5 * 60);
const ENTRIES_MAX: usize = 10_000;

pub(crate) struct Wait {
    pub(crate) id: Name,
    pub(crate) on: VesselId,
    pub(crate) machine: Name,
    pub(crate) to: Vec<VesselId>,
    pub(crate) sealed: Parcel,
    /// What its own machine says that it came to.
    pub(crate) answer: Option<bool>,
}

pub(crate) fn read(home: &Home) -> Result<Vec<Wait>> {
    let place = Place { cell: CellId([0; 32]), seq: 0, id: EntryId([0; 32]) };
    let after = Order { time: now().before(TIME_MAX + CLOCK_SLACK), place };
    let filter = Filter { list: Some(CrewEntry::consents()), ..Filter::default() };
    let client = Client::new(home.clone());
    let (lines, _) =
        pollster::block_on(client.read(ReadLines::new(filter, Some(after)), ENTRIES_MAX))?;
    let mut waits = Vec::<Wait>::new();
    for line in lines {
        let on = line.author.vessel;
        match CrewEntry::read(&line.kind, &line.payload) {
            Some(CrewEntry::Pending { id, to, sealed }) => {
                waits.retain(|wait| wait.id != id || wait.on != on);
                waits.push(Wait {
                    id,
                    on,
                    machine: line.author.vessel_name,
                    to,
                    sealed,
                    answer: None,
                });
            }
            Some(CrewEntry::Consent { id, yes, on: meant }) if meant == on => {
                let own = waits.iter_mut().filter(|wait| wait.id == id && wait.on == on);
                own.for_each(|wait| wait.answer = Some(yes));
            }
            _ => {}
        }
    }
    Ok(waits)
}

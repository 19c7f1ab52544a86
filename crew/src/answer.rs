//! A seat as `--json` and the page give it.

use creatura_ledger::Author;
use serde::Serialize;

use crate::entries::{Presence, SeatStatus};

/// `docs/commands.md` names its fields.
#[derive(Serialize)]
pub struct SeatAnswer<'a> {
    #[serde(flatten)]
    author: &'a Author,
    state: Presence,
    connected: bool,
    why: &'a Option<String>,
    since: String,
    pid: Option<u32>,
    life: u64,
    nature: Option<&'a str>,
    function: Option<&'a str>,
    mind: Option<&'a str>,
    capabilities: &'a [String],
    template: Option<Source<'a>>,
    policy: Option<Source<'a>>,
}

#[derive(Serialize)]
struct Source<'a> {
    version: &'a str,
    hash: &'a str,
}

impl<'a> SeatAnswer<'a> {
    /// With its process, if it is alive on this machine.
    pub fn new(seat: &'a SeatStatus, pid: Option<u32>) -> Self {
        let birth = seat.birth.as_ref();
        Self {
            author: &seat.author,
            state: seat.state,
            connected: seat.is_connected,
            why: &seat.why,
            since: seat.since.to_string(),
            pid,
            life: birth.map_or(0, |birth| birth.life),
            nature: birth.map(|birth| &*birth.nature),
            function: birth.and_then(|birth| birth.function.as_deref()),
            mind: birth.and_then(|birth| birth.mind.as_deref()),
            capabilities: birth.map_or(&[], |birth| &birth.capabilities),
            template: birth.map(|birth| Source { version: &birth.version, hash: &birth.template }),
            policy: birth
                .map(|birth| Source { version: &birth.policy_version, hash: &birth.policy }),
        }
    }
}

//! Asks between vessels. The ledger carries only their journeys; their words go as sealed files.

use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use creatura_agent::Halt;
use creatura_ledger::{CrewEntry, Filter, Name, Parcel, Payload, VesselId, seal, unseal};
use creatura_mesh::{Errand, Target};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Ask, Client, Ending, Fate, Heard};
use crate::api::{ReadArrivals, ReadFleet, ReadRoster, RunErrand};
use crate::{Error, Home};

const PARCEL_BYTES_MAX: u64 = 16 << 20;
/// How long the other kernel may take to say that it has an ask, and to end it.
const RECEIPT_TIME_MAX: Duration = Duration::from_secs(60);
pub(super) const ASK_TIME_MAX: Duration = Duration::from_secs(60 * 60);
const POLL: Duration = Duration::from_millis(100);

/// Runs an errand on the network, with a node or without.
pub type Courier = Arc<dyn Fn(RunErrand) -> Result<(), Error> + Send + Sync>;

impl Client {
    /// As [`Client::ask`], of a seat on another vessel. The reply comes whole.
    pub fn ask_afar(
        &self,
        ask: Ask,
        to: VesselId,
        courier: &Courier,
        halt: &Halt,
        hear: &mut dyn FnMut(Heard),
    ) -> Result<Ending, Error> {
        let (home, id, start) = (&self.0, ask.id.clone(), Instant::now());
        let (mut filter, mut from) =
            (Filter::default(), home.call(ReadArrivals::new(Filter::default(), None))?.1);
        filter.key = Some(CrewEntry::key_of(&id));
        let sync = || match home.node_pid() {
            Some(_) => Ok(()),
            None => courier(RunErrand::new(Errand::Sync, Vec::new())),
        };
        let hubs = home.call(ReadFleet::new())?.hubs;
        if home.node_pid().is_none() && hubs.iter().all(|(_, revoked)| revoked.is_some()) {
            return Err(Error::other(
                "another machine fetches an ask from this one's node, or from a hub; run `creatura up --detach`",
            ));
        }
        let sealed = Some(pack(home, to, &ask, courier)?);
        home.record(
            &ask.by,
            CrewEntry::Ask { ask: id.clone(), seat: ask.seat.clone(), to, parent: None, sealed },
        )?;
        let mut patience = RECEIPT_TIME_MAX;
        let ending = loop {
            sync()?;
            // Its last word comes before it lapses, so the roster is read first.
            let is_it =
                |it: &creatura_ledger::Berth| it.author.vessel == to && it.author.name == ask.seat;
            let has_lapsed =
                !home.call(ReadRoster::new())?.iter().any(|it| is_it(it) && it.why.is_none());
            let (lines, next) = home.call(ReadArrivals::new(filter.clone(), Some(from)))?;
            from = next;
            for line in lines.iter().filter(|it| it.author.vessel == to) {
                if let Payload::Crew(CrewEntry::Journey { step, sealed, .. }) =
                    Payload::read(&line.kind, &line.payload)
                {
                    hear(Heard::Step(step));
                    patience = ASK_TIME_MAX;
                    if let Some(parcel) = sealed {
                        let ending: Ending = unpack(home, parcel, courier)?;
                        hear(Heard::Words(ending.reply.clone()));
                        return Ok(ending);
                    }
                }
            }
            if halt.is_pulled() {
                break Ok(Ending { outcome: Fate::Cancelled, reply: String::new() });
            } else if has_lapsed || start.elapsed() > patience {
                break Err(Error::other(format!(
                    "{} has stopped, or is out of reach, so the ask is cancelled; check its machine with `creatura cell vessels`",
                    ask.seat
                )));
            }
            std::thread::sleep(POLL);
        };
        self.cancel_afar(id, &ask.by)?;
        sync().and(ending)
    }

    /// Tells whichever kernel has that ask to stop it.
    pub fn cancel_afar(&self, ask: Name, by: &Name) -> Result<(), Error> {
        self.0.record(by, CrewEntry::Cancel { ask })
    }
}

/// Seals `words` for one vessel, and gives them to the hubs.
pub(super) fn pack(
    home: &Home,
    to: VesselId,
    words: &impl Serialize,
    courier: &Courier,
) -> Result<Parcel, Error> {
    let fleet = home.call(ReadFleet::new())?;
    let keys = Vec::from_iter(fleet.vessels.iter().filter(|it| it.id == to).map(|it| it.seal));
    let bytes = serde_json::to_vec(words).map_err(Error::other)?;
    let (artifact, size) =
        home.shelf().put(|out| seal("words", &bytes[..], &keys, out)).map_err(Error::other)?;
    let hubs = Vec::from_iter(
        fleet.hubs.iter().filter(|it| it.1.is_none()).map(|it| Target::Vessel(it.0.vessel)),
    );
    if !hubs.is_empty() {
        courier(RunErrand::new(Errand::Stock(Some(artifact)), hubs))?;
    }
    Ok(Parcel { artifact, size })
}

pub(super) fn unpack<T: DeserializeOwned>(
    home: &Home,
    parcel: Parcel,
    courier: &Courier,
) -> Result<T, Error> {
    let Parcel { artifact, size } = parcel;
    if size > PARCEL_BYTES_MAX {
        return Err(Error::other("its words are over 16 MiB"));
    }
    courier(RunErrand::new(Errand::Fetch { artifact, size }, Vec::new()))?;
    let me = home.identity()?;
    let unreached = || {
        Error::other(
            "can't fetch its sealed words; the two machines must be connected, or share a hub",
        )
    };
    let (_, content) = unseal(me.keys(), home.shelf().open(artifact).ok_or_else(unreached)?)
        .map_err(Error::other)?;
    let words = serde_json::from_reader(std::io::BufReader::new(content.take(PARCEL_BYTES_MAX)));
    words.map_err(|_| {
        Error::other("its sealed words can't be read; run the same version on both machines")
    })
}

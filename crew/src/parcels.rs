//! Asks between vessels. The ledger carries only their journeys; their words go as sealed files.

use std::io::{BufReader, Read};
use std::time::{Duration, Instant};

use creatura_actors::api::{ReadArrivals, ReadFleet, RunOperation};
use creatura_actors::{Error, Home, Result};
use creatura_agent::Halt;
use creatura_ledger::files::{seal, unseal};
use creatura_ledger::{Author, Filter, Name, VesselId};
use creatura_mesh::{Operation, Target};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::storage::Storage;
use super::{Ask, CrewClient, Ending, Fate, Heard};
use crate::entries::{call, record, roster};
use crate::{CrewEntry, Parcel};

/// The folder that has an empty file for each parcel from here.
const SENT: &str = "sent";
const PARCEL_BYTES_MAX: u64 = 16 << 20;
/// How long the other kernel may take to say that it has an ask, and to end it.
const RECEIPT_TIME_MAX: Duration = Duration::from_secs(60);
pub(super) const ASK_TIME_MAX: Duration = Duration::from_secs(60 * 60);
const POLL: Duration = Duration::from_millis(100);

impl CrewClient {
    /// As [`CrewClient::ask`], of a seat on another vessel. The reply comes whole.
    pub fn ask_afar(
        &self,
        ask: Ask,
        to: VesselId,
        halt: &Halt,
        hear: &mut dyn FnMut(Heard),
    ) -> Result<Ending> {
        let (home, id, start) = (&self.0, ask.id.clone(), Instant::now());
        let filter = Filter { list: Some(CrewEntry::journey_of(&id)), ..Filter::default() };
        let (_, mut from) = call(home, ReadArrivals::new(Filter::default(), None))?;
        let sync = || match home.node_pid() {
            Some(_) => Ok(()),
            None => call(home, RunOperation::new(Operation::Sync, Vec::new())).map(drop),
        };
        let hubs = call(home, ReadFleet::new())?.hubs;
        if home.node_pid().is_none() && hubs.iter().all(|(_, revoked)| revoked.is_some()) {
            bail!(
                "another machine fetches an ask from this one's node, or from a hub; run `creatura up --detach`"
            );
        }
        let sealed = Some(pack(home, to, &id, &ask)?);
        let seat = ask.seat;
        let entry =
            CrewEntry::Ask { ask: id.clone(), seat: seat.clone(), to, parent: None, sealed };
        record(home, &ask.by, entry)?;
        let is_asked = |author: &Author| author.vessel == to && author.name == seat;
        let mut patience = RECEIPT_TIME_MAX;
        let ending = loop {
            sync()?;
            // A seat's ending is recorded before its lapse. With the roster read first, no ending is missed.
            let has_lapsed =
                !roster(home)?.iter().any(|it| is_asked(&it.author) && it.why.is_none());
            let (lines, next) = call(home, ReadArrivals::new(filter.clone(), Some(from)))?;
            from = next;
            for line in lines.iter().filter(|line| line.author.vessel == to) {
                let entry = CrewEntry::read(&line.kind, &line.payload);
                let Some(CrewEntry::Journey { step, sealed, .. }) = entry else { continue };
                let is_last = Fate::is_named_by(&step);
                hear(Heard::Step(step));
                patience = ASK_TIME_MAX;
                if let Some(parcel) = sealed {
                    let ending: Ending = unpack(home, to, &id, parcel)?;
                    hear(Heard::Words(ending.reply.clone()));
                    return Ok(ending);
                } else if is_last {
                    bail!(
                        "{seat} ended the ask with no reply, since its kernel was killed or could not send one; ask again"
                    );
                }
            }
            if halt.is_pulled() {
                break Ok(Ending { outcome: Fate::Cancelled, reply: String::new() });
            } else if has_lapsed || start.elapsed() > patience {
                break Err(err!(
                    "{seat} has stopped, or is out of reach, so the ask is cancelled; check its machine with `creatura cell vessels`"
                ));
            }
            std::thread::sleep(POLL);
        };
        self.cancel_afar(id, &ask.by)?;
        sync().and(ending)
    }

    /// Tells whichever kernel has that ask to stop it.
    pub fn cancel_afar(&self, ask: Name, by: &Name) -> Result<()> {
        record(&self.0, by, CrewEntry::Cancel { ask })
    }
}

/// Seals `words` for one vessel, and gives them to the hubs. Their sender and their ask are sealed
/// with them, or a third vessel could name the parcel as its own and have it echoed.
pub(super) fn pack(
    home: &Home,
    to: VesselId,
    ask: &Name,
    words: &impl Serialize,
) -> Result<Parcel> {
    let fleet = call(home, ReadFleet::new())?;
    let keys = Vec::from_iter(fleet.vessels.iter().filter(|it| it.id == to).map(|it| it.seal));
    let me = home.identity()?.vessel();
    let bytes = serde_json::to_vec(&(me, ask, words)).map_err(Error::other)?;
    let (artifact, size) =
        home.file_store().put(|out| seal("words", &bytes[..], &keys, out)).map_err(Error::other)?;
    let mark = Storage::new(home).folder(SENT)?.join(artifact.to_string());
    std::fs::write(&mark, "").map_err(Error::at(&mark))?;
    forget_old(home);
    let hubs = fleet.hubs.iter().filter(|(_, revoked)| revoked.is_none());
    let hubs = Vec::from_iter(hubs.map(|(hub, _)| Target::Vessel(hub.vessel)));
    if !hubs.is_empty() {
        call(home, RunOperation::new(Operation::Stock(Some(artifact)), hubs))?;
    }
    Ok(Parcel { artifact, size })
}

pub(super) fn unpack<T: DeserializeOwned>(
    home: &Home,
    from: VesselId,
    ask: &Name,
    Parcel { artifact, size }: Parcel,
) -> Result<T> {
    if size > PARCEL_BYTES_MAX {
        bail!("its words are over 16 MiB");
    }
    call(home, RunOperation::new(Operation::Fetch { artifact, size }, Vec::new()))?;
    let me = home.identity()?;
    let Some(file) = home.file_store().open(artifact) else {
        bail!("can't fetch its sealed words; the two machines must be connected, or share a hub");
    };
    let (_, content) = unseal(me.keys(), file).map_err(Error::other)?;
    let content = BufReader::new(content.take(PARCEL_BYTES_MAX));
    match serde_json::from_reader::<_, (VesselId, Name, T)>(content) {
        Ok((sender, id, words)) if sender == from && id == *ask => {
            home.file_store().forget(artifact);
            Ok(words)
        }
        Ok(_) => bail!("its sealed words belong to another ask"),
        Err(_) => bail!("its sealed words can't be read; run the same version on both machines"),
    }
}

/// Deletes the parcels from here that nobody can still be waiting for.
pub(super) fn forget_old(home: &Home) {
    for mark in Storage::new(home).files_in(SENT) {
        let age = mark.metadata().ok().and_then(|meta| meta.modified().ok()?.elapsed().ok());
        let artifact = mark.file_name().to_string_lossy().parse().ok();
        if let Some(artifact) = artifact.filter(|_| age > Some(ASK_TIME_MAX)) {
            home.file_store().forget(artifact);
            _ = std::fs::remove_file(mark.path());
        }
    }
}

#[cfg(test)]
#[test]
fn a_parcel_opens_only_as_its_own_senders_and_asks_and_only_once() {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::new(folder.path()).unwrap();
    let me = home.found(&home.lock().unwrap(), None).unwrap().vessel();
    let (ask, other) = (crate::text::fresh_id(), crate::text::fresh_id());
    let parcel = pack(&home, me, &ask, &"words").unwrap();
    let open = |from, ask| unpack::<String>(&home, from, ask, parcel).ok();
    let opened = [open(VesselId([1; 32]), &ask), open(me, &other), open(me, &ask), open(me, &ask)];
    assert_eq!(opened, [None, None, Some("words".into()), None]);
}

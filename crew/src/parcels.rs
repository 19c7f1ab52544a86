//! Words between vessels, as sealed files. The ledger carries only their hashes.

use std::io::{BufReader, Read};
use std::time::Duration;

use creatura_actors::api::{ReadFleet, RunOperation};
use creatura_actors::{Error, Home, Result};
use creatura_ledger::files::{seal, unseal};
use creatura_ledger::{Name, VesselId};
use creatura_mesh::{Operation, Target};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::storage::Storage;
use crate::Parcel;
use crate::entries::call;

/// The folder that has an empty file for each parcel from here.
const SENT: &str = "sent";
const PARCEL_BYTES_MAX: u64 = 16 << 20;
pub(super) const ASK_TIME_MAX: Duration = Duration::from_secs(60 * 60);

/// Seals `words` for those vessels, and gives them to the hubs. Their sender and their ask are sealed
/// with them, or a third vessel could name the parcel as its own and have it echoed.
pub(super) fn pack(
    home: &Home,
    to: &[VesselId],
    ask: &Name,
    words: &impl Serialize,
) -> Result<Parcel> {
    let fleet = call(home, ReadFleet::new())?;
    let readers = fleet.vessels.iter().filter(|it| to.contains(&it.id) && it.revoked.is_none());
    let keys = Vec::from_iter(readers.map(|it| it.seal));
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
    let parcel = pack(&home, &[me], &ask, &"words").unwrap();
    let open = |from, ask| unpack::<String>(&home, from, ask, parcel).ok();
    let opened = [open(VesselId([1; 32]), &ask), open(me, &other), open(me, &ask), open(me, &ask)];
    assert_eq!(opened, [None, None, Some("words".into()), None]);
}

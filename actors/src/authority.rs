//! What only the owner's key can do: admit machines, announce hubs, revoke either, and seat witnesses.

use creatura_ledger::{
    Contact, Endorsement, Identity, JoinRequest, Keep, Ledger, Membership, OwnerKey,
    REASON_BYTES_MAX, Timestamp, Verdicts, VesselId, WITNESS_COUNTS,
};
use creatura_mesh::http::is_url;

use crate::Error;
use crate::api::{Choice, Revoke};

/// As many as a node keeps for one peer.
const HUB_ADDRESSES_MAX: usize = 32;

pub(crate) fn owner_key<'a>(ledger: &Ledger, me: &'a Identity) -> Result<&'a OwnerKey, Error> {
    check_unrevoked(ledger, me)?;
    me.owner_key().ok_or_else(no_owner_key)
}

pub(crate) fn no_owner_key() -> Error {
    Error::other(
        "only the owner can do this; run it on the machine that founded the fleet, or bring the \
         owner's key here with `creatura cell owner-restore`",
    )
}

pub(crate) fn check_unrevoked(ledger: &Ledger, me: &Identity) -> Result<(), Error> {
    if ledger.revoked(me.vessel())?.is_none() {
        return Ok(());
    }
    Err(Error::other(
        "this machine was revoked; to join again, run `creatura cell leave` and get a new ticket",
    ))
}

pub(crate) fn endorse(
    ledger: &mut Ledger,
    me: &Identity,
    request: &JoinRequest,
    now: Timestamp,
) -> Result<Membership, Error> {
    let owner = owner_key(ledger, me)?;
    let request = check_request(ledger, request, now)?;
    let endorsement = ledger.endorse(owner, request)?;
    let contacts =
        [creatura_mesh::contacts(&ledger.vessels()?, None), ledger.live_hubs()?].concat();
    Ok(me.welcome(endorsement, ledger.hub_articles()?, contacts))
}

pub(crate) fn endorse_runner(
    ledger: &mut Ledger,
    me: &Identity,
    request: &JoinRequest,
    now: Timestamp,
) -> Result<Membership, Error> {
    let owner = owner_key(ledger, me)?;
    if !ledger.live_hubs()?.iter().flat_map(|hub| &hub.addresses).any(|it| is_url(it)) {
        return Err(Error::other(
            "runners reach the fleet through a hub's URL, and no hub has one; start `creatura-hub` \
             with --http, then run `creatura cell add-hub URL`",
        ));
    }
    let mut request = check_request(ledger, request, now)?;
    request.runner = true;
    let endorsement = ledger.endorse(owner, request)?;
    Ok(me.welcome(endorsement, ledger.hub_articles()?, Vec::new()))
}

fn check_request(
    ledger: &Ledger,
    request: &JoinRequest,
    now: Timestamp,
) -> Result<Endorsement, Error> {
    let request = request.verify(now).map_err(|flaw| {
        Error::other(format!("the request is {flaw}; make a new one with `creatura cell request`"))
    })?;
    if ledger.revoked(request.vessel)?.is_some() {
        return Err(Error::other(
            "the request is from a key that was revoked; on that machine, run `creatura cell leave` \
             and make a new request",
        ));
    }
    if ledger.is_hub(request.vessel)? {
        return Err(Error::other(
            "the request is from a hub's key, and a hub must not be able to write",
        ));
    }
    Ok(request)
}

pub(crate) fn announce(
    ledger: &mut Ledger,
    me: &Identity,
    hub: Contact,
    now: Timestamp,
) -> Result<(), Error> {
    let owner = owner_key(ledger, me)?;
    if ledger.revoked(hub.vessel)?.is_some() {
        return Err(Error::other("that hub's key was revoked; start the hub with a new --key"));
    }
    if ledger.is_member(hub.vessel)? {
        return Err(Error::other(
            "that is one of the fleet's machines, not a hub; give an address that `creatura-hub` printed",
        ));
    }
    if hub.addresses.len() > HUB_ADDRESSES_MAX {
        return Err(Error::other(format!(
            "a hub can have {HUB_ADDRESSES_MAX} addresses; drop its old ones with --replace"
        )));
    }
    Ok(ledger.announce(owner, hub, now)?)
}

pub(crate) fn weigh(
    ledger: &Ledger,
    me: &Identity,
    node: VesselId,
    keep: &Keep,
) -> Result<Verdicts, Error> {
    revoking_key(ledger, me, node)?;
    ledger.weigh_revocation(node, keep)?.ok_or_else(|| {
        Error::other(
            "that is not the start of exactly one of its entries' ids; `creatura cell ledger --cell \
             @VESSEL` lists them",
        )
    })
}

/// The key with which to carry out `call`, if there is nothing wrong with it.
pub(crate) fn check_revocation<'a>(
    ledger: &Ledger,
    me: &'a Identity,
    call: &Revoke,
) -> Result<&'a OwnerKey, Error> {
    if call.reason.len() > REASON_BYTES_MAX {
        return Err(Error::other(format!(
            "the reason is over {REASON_BYTES_MAX} bytes; shorten it"
        )));
    }
    weigh(ledger, me, call.node, &call.keep)?;
    owner_key(ledger, me)
}

/// The same for a choice of witnesses.
pub(crate) fn check_choice<'a>(
    ledger: &Ledger,
    me: &'a Identity,
    choice: &Choice,
) -> Result<&'a OwnerKey, Error> {
    let owner = owner_key(ledger, me)?;
    let Choice::Nodes(nodes) = choice else { return Ok(owner) };
    let distinct = std::collections::BTreeSet::from_iter(nodes).len();
    if distinct < nodes.len() || !WITNESS_COUNTS.contains(&distinct) {
        return Err(Error::other(
            "name 1, 3 or 5 different machines or hubs: with an even number, no more may fail than with one less",
        ));
    }
    let vessels = ledger.vessels()?;
    for node in nodes {
        let vessel = vessels.iter().find(|it| it.id == *node);
        let why = match vessel {
            Some(it) if it.runner => "is a runner, which is gone after each job",
            _ if ledger.is_member(*node)? || ledger.is_hub(*node)? => continue,
            _ => "is revoked",
        };
        let name = vessel.map_or(format!("hub {}", node.short()), |it| it.name.to_string());
        return Err(Error::other(format!("{name} {why}; name another")));
    }
    Ok(owner)
}

pub(crate) fn revoking_key<'a>(
    ledger: &Ledger,
    me: &'a Identity,
    node: VesselId,
) -> Result<&'a OwnerKey, Error> {
    let owner = owner_key(ledger, me)?;
    if node == me.vessel() {
        return Err(Error::other(
            "a machine can't revoke itself, since nobody would then listen to it; bring the owner's \
             key to another with `creatura cell owner-backup` and `owner-restore`, and revoke from there",
        ));
    }
    Ok(owner)
}

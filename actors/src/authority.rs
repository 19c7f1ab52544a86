//! What only the owner's key can do: admit machines, announce hubs, revoke either, seat witnesses, and
//! say whose tasks count.

use creatura_board::Board;
use creatura_board::quorum::WITNESS_COUNTS;
use creatura_ledger::fleet::REASON_BYTES_MAX;
use creatura_ledger::trust::{Contact, Endorsement, JoinRequest, Membership};
use creatura_ledger::{Identity, OwnerKey, Timestamp, VesselId};
use creatura_mesh::http::is_url;

use crate::api::{Choice, Revoke, hub_name};
use crate::{Error, Result, bail};

/// As many as a node keeps for one peer.
const HUB_ADDRESSES_MAX: usize = 32;

pub(crate) fn owner_key<'a>(board: &Board, me: &'a Identity) -> Result<&'a OwnerKey> {
    check_unrevoked(board, me)?;
    me.owner_key().ok_or_else(no_owner_key)
}

pub(crate) fn no_owner_key() -> Error {
    Error::other(
        "only the owner can do this; run it on the machine that founded the fleet, or bring the \
         owner's key here with `creatura cell owner-restore`",
    )
}

pub(crate) fn check_unrevoked(board: &Board, me: &Identity) -> Result<()> {
    board.revoked(me.vessel())?.map_or(Ok(()), |revoked| Err(Error::revoked(&revoked)))
}

pub(crate) fn endorse(
    board: &mut Board,
    me: &Identity,
    request: &JoinRequest,
    now: Timestamp,
) -> Result<Membership> {
    let owner = owner_key(board, me)?;
    let request = check_request(board, request, now)?;
    let (vessel, endorsement) = (request.vessel, board.endorse(owner, request)?);
    let mut contacts = creatura_mesh::contacts(&creatura_mesh::hello::machines(board)?, None);
    contacts.extend(board.live_hubs()?);
    Ok(me.welcome(
        endorsement,
        [board.hub_articles()?, board.key_articles(vessel)?].concat(),
        contacts,
    ))
}

pub(crate) fn endorse_runner(
    board: &mut Board,
    me: &Identity,
    request: &JoinRequest,
    now: Timestamp,
) -> Result<Membership> {
    let owner = owner_key(board, me)?;
    if !board.live_hubs()?.iter().flat_map(|hub| &hub.addresses).any(|it| is_url(it)) {
        bail!(
            "runners reach the fleet through a hub's URL, and no hub has one; start `creatura-hub` \
             with --http, then run `creatura cell add-hub URL`"
        );
    }
    let request = Endorsement { runner: true, ..check_request(board, request, now)? };
    let endorsement = board.endorse(owner, request)?;
    // Its secret has no key of the fleet's, or it would write under that after a revocation.
    Ok(me.welcome(endorsement, board.hub_articles()?, Vec::new()))
}

fn check_request(board: &Board, request: &JoinRequest, now: Timestamp) -> Result<Endorsement> {
    let request = request.verify(now).map_err(|flaw| {
        Error::other(format!("the request is {flaw}; make a new one with `creatura cell request`"))
    })?;
    if board.revoked(request.vessel)?.is_some() {
        bail!(
            "the request is from a key that was revoked; on that machine, run `creatura cell leave` \
             and make a new request"
        );
    }
    if board.is_hub(request.vessel)? {
        bail!("the request is from a hub's key, and a hub must not be able to write");
    }
    Ok(request)
}

pub(crate) fn announce(
    board: &mut Board,
    me: &Identity,
    hub: Contact,
    now: Timestamp,
) -> Result<()> {
    let owner = owner_key(board, me)?;
    if board.revoked(hub.vessel)?.is_some() {
        bail!("that hub's key was revoked; start the hub with a new --key");
    }
    if board.is_member(hub.vessel)? {
        bail!(
            "that is one of the fleet's machines, not a hub; give an address that `creatura-hub` printed"
        );
    }
    if hub.addresses.len() > HUB_ADDRESSES_MAX {
        bail!("a hub can have {HUB_ADDRESSES_MAX} addresses; drop its old ones with --replace");
    }
    Ok(board.announce(owner, hub, now)?)
}

/// Gives the vessels whose tasks count afterwards. One with the owner's key allows itself.
pub(crate) fn allow(
    board: &mut Board,
    me: &Identity,
    vessels: &[VesselId],
    is_allowed: bool,
    now: Timestamp,
) -> Result<Vec<VesselId>> {
    for &vessel in vessels {
        let owner = owner_key(board, me)?;
        match is_allowed {
            true if !board.is_member(vessel)? => {
                bail!("that is a hub or was revoked, so it can write nothing; name another")
            }
            true => _ = board.allow(owner, vessel)?,
            false if vessel == me.vessel() => {
                bail!("this machine has the owner's key, so its tasks always count")
            }
            false => board.disallow(owner, vessel, now)?,
        }
    }
    let mut allowed = board.allowed()?;
    allowed.extend(me.owner_key().map(|_| me.vessel()).filter(|own| !allowed.contains(own)));
    Ok(allowed)
}

pub(crate) fn unnamed_entry() -> Error {
    Error::other(
        "each --keep-through must be the start of exactly one id among that machine's own entries; \
         `creatura cell ledger --cell @NAME` lists those of the machine NAME",
    )
}

/// The key with which to carry out `call`, if there is nothing wrong with it.
pub(crate) fn check_revocation<'a>(
    board: &Board,
    me: &'a Identity,
    call: &Revoke,
) -> Result<&'a OwnerKey> {
    if call.reason.len() > REASON_BYTES_MAX {
        bail!("the reason is over {REASON_BYTES_MAX} bytes; shorten it");
    }
    revoking_key(board, me, call.node)
}

/// The same for a choice of witnesses.
pub(crate) fn check_choice<'a>(
    board: &Board,
    me: &'a Identity,
    choice: &Choice,
) -> Result<&'a OwnerKey> {
    let owner = owner_key(board, me)?;
    let Choice::Nodes(nodes) = choice else { return Ok(owner) };
    let distinct = std::collections::BTreeSet::from_iter(nodes).len();
    if distinct < nodes.len() || !WITNESS_COUNTS.contains(&distinct) {
        bail!(
            "name 1, 3 or 5 different machines or hubs: with an even number, no more may fail than with one less"
        );
    }
    let vessels = board.vessels()?;
    for node in nodes {
        let vessel = vessels.iter().find(|vessel| vessel.id == *node);
        let why = match vessel {
            Some(vessel) if vessel.runner => "is a runner, which is gone after each job",
            _ if board.is_member(*node)? || board.is_hub(*node)? => continue,
            _ => "is revoked",
        };
        let name = vessel.map_or(hub_name(*node), |vessel| vessel.name.to_string());
        bail!("{name} {why}; name another");
    }
    Ok(owner)
}

pub(crate) fn revoking_key<'a>(
    board: &Board,
    me: &'a Identity,
    node: VesselId,
) -> Result<&'a OwnerKey> {
    let owner = owner_key(board, me)?;
    if node == me.vessel() {
        bail!(
            "a machine can't revoke itself, since nobody would then listen to it; bring the owner's \
             key to another with `creatura cell owner-backup` and `owner-restore`, and revoke from there"
        );
    }
    Ok(owner)
}

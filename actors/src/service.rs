//! The requests that need only the ledger. The node's keeper and a command with no node both
//! answer them here.

use creatura_ledger::{
    Act, Attendance, Identity, Ledger, OwnerId, Poll, Process, Timestamp, Vessel, Want,
};

use crate::api::{
    Announce, Attend, CheckReplaceable, Close, Endorse, EndorseRunner, Evict, Export, Fleet, Hold,
    Import, MakeOffer, NodeStatus, ReadArrivals, ReadBoard, ReadKey, ReadLines, ReadOffers,
    ReadSigned, Request, Response, Review, Status, Verify, WeighRevocation, Withdraw, Write,
    Written,
};
use crate::{Error, authority};

const SIGNED_BYTES_MAX: usize = 4 << 20;

/// `node` is the running node, if this is one.
pub(crate) fn answer(
    ledger: &mut Ledger,
    me: &Identity,
    node: Option<NodeStatus>,
    lives: impl Fn(Process) -> Option<bool>,
    request: Request,
    now: Timestamp,
) -> Result<Response, Error> {
    let connected = node.iter().flat_map(|node| &node.mesh.peers).map(|(id, _)| *id);
    let is_other = |it: &Vessel| it.id != me.vessel() && it.revoked.is_none() && !it.runner;
    Ok(match request {
        Request::GetStatus(_) => Response::GetStatus(Box::new(Status {
            vessel: me.vessel(),
            name: me.name().clone(),
            fleet: me.fleet(),
            owner: me.owner_key().is_some(),
            runner: me.is_runner(),
            revoked: ledger.revoked(me.vessel())?,
            others: ledger
                .vessels()?
                .into_iter()
                .filter(is_other)
                .map(|it| (it.id, it.name))
                .collect(),
            hubs: ledger.live_hubs()?,
            quorum: ledger.quorum()?,
            witnesses: witnesses(ledger, me, node.as_ref())?,
            half_revoked: ledger.half_revoked()?,
            entries: ledger.entry_count(),
            digest: ledger.digest()?,
            forks: ledger.forks()?,
            node,
        })),
        Request::GetProgress(_) => {
            Response::GetProgress(node.map(|it| it.mesh).unwrap_or_default().into())
        }
        Request::ReadFleet(_) => Response::ReadFleet(Box::new(Fleet {
            vessels: ledger.vessels()?,
            hubs: ledger
                .hubs()?
                .into_iter()
                .map(|hub| ledger.revoked(hub.vessel).map(|it| (hub, it)))
                .collect::<Result<_, _>>()?,
            cells: ledger.cells()?,
            connected: connected.collect(),
        })),
        Request::ReadBoard(ReadBoard { all, after }) => {
            Response::ReadBoard(ledger.board(all, after, now)?.into())
        }
        Request::ReadLines(ReadLines { filter, after }) => {
            Response::ReadLines(ledger.lines(&filter, after)?.into())
        }
        Request::Write(Write { cell, session, mut acts, review, is_renewed }) => {
            let (cell, session) = (me.cell(&cell), session.as_ref());
            let works = Vec::from_iter(acts.iter().filter_map(Act::held_work));
            let works = matches!(review, Review::Nothing).then_some(&works[..]);
            let lapsed = ledger.lapsed(&cell, session, works, now)?;
            if !is_renewed && !lapsed.is_empty() {
                return Ok(Response::Write(Box::new(Written { lapsed, ..Written::default() })));
            }
            let unheard =
                !node.as_ref().is_some_and(|node| node.mesh.current) && !ledger.is_alone()?;
            let is_majority = ledger.suffices(me.vessel(), None)?;
            let needs_witness = |act: &Act| match act {
                Act::Claim(bid) => {
                    bid.witness.is_some() || !(is_majority || bid.offline || bid.force)
                }
                _ => false,
            };
            acts.truncate(acts.iter().position(needs_witness).unwrap_or(acts.len()));
            let acted = ledger.act(&cell, session, acts, now)?;
            let (lost, holds) = match review {
                Review::Nothing => (None, false),
                Review::Losses => {
                    (ledger.lost_claim(&cell, session, now)?, ledger.holds_any(&cell, session)?)
                }
            };
            Response::Write(Box::new(Written { acted, lapsed: Vec::new(), lost, holds, unheard }))
        }
        Request::ReadArrivals(ReadArrivals { filter, from }) => {
            let from = from.unwrap_or(u64::MAX).min(ledger.arrival_count());
            Response::ReadArrivals(ledger.arrivals(&filter, from)?.into())
        }
        Request::Hold(Hold { cell, session, work }) => {
            Response::Hold(ledger.keep(&me.cell(&cell), session.as_ref(), &work, now)?.into())
        }
        Request::Close(Close { cell, session, work, closing }) => Response::Close(
            ledger.close(&me.cell(&cell), session.as_ref(), &work, closing, now)?.into(),
        ),
        Request::Evict(Evict { work, reason }) => {
            let owner = authority::owner_key(ledger, me)?;
            Response::Evict(ledger.evict(owner, &work, reason.as_deref(), now)?.into())
        }
        Request::ReadKey(ReadKey { work }) => {
            Response::ReadKey(ledger.standing(&work, now)?.into())
        }
        Request::Attend(Attend { happenings, inquiry }) => {
            if node.is_none() {
                ledger.tend_watches(me, lives, now)?;
            }
            ledger.record(me, &happenings, node.is_some(), now)?;
            let outlook = inquiry.map(|it| ledger.outlook(me, &it, now)).transpose()?;
            Response::Attend(outlook.unwrap_or_default().into())
        }
        Request::ReadWarnings(_) => Response::ReadWarnings(ledger.warnings()?.into()),
        Request::ReadRoster(_) => Response::ReadRoster(ledger.roster()?.into()),
        Request::MakeOffer(MakeOffer { offer, again }) => {
            let owner = authority::owner_key(ledger, me)?;
            Response::MakeOffer(ledger.offer(owner, offer, again, now)?.into())
        }
        Request::Withdraw(Withdraw { work }) => {
            let owner = authority::owner_key(ledger, me)?;
            Response::Withdraw(ledger.withdraw(owner, &work, now)?.into())
        }
        Request::ReadOffers(ReadOffers { all, after }) => {
            Response::ReadOffers(ledger.offers(all, after, now)?.into())
        }
        Request::ReadFiles(_) => Response::ReadFiles(ledger.files()?.into()),
        Request::Endorse(Endorse { request }) => {
            Response::Endorse(authority::endorse(ledger, me, &request, now)?.into())
        }
        Request::EndorseRunner(EndorseRunner { request }) => {
            Response::EndorseRunner(authority::endorse_runner(ledger, me, &request, now)?.into())
        }
        Request::Announce(Announce { hub }) => {
            Response::Announce(authority::announce(ledger, me, hub, now)?.into())
        }
        Request::WeighRevocation(WeighRevocation { node, keep }) => {
            Response::WeighRevocation(authority::weigh(ledger, me, node, &keep)?.into())
        }
        Request::CheckReplaceable(CheckReplaceable { owner }) => {
            Response::CheckReplaceable(check_replaceable(ledger, me, owner)?.into())
        }
        Request::Verify(Verify { after }) => Response::Verify(ledger.verify(after)?.into()),
        Request::Export(Export { after }) => Response::Export(ledger.export(after)?.into()),
        Request::ReadSigned(ReadSigned { items }) => {
            let wants = items.into_iter().map(|item| Want { item, count: 1, forked: false });
            Response::ReadSigned(
                ledger.serve(&Vec::from_iter(wants), SIGNED_BYTES_MAX)?.batch.into(),
            )
        }
        Request::Import(Import { batch }) => Response::Import(ledger.merge(batch, now)?.into()),
        Request::Invite(_) => {
            authority::owner_key(ledger, me)?;
            return Err(Error::other(
                "a ticket needs this machine's node to be running; start it with \
                 `creatura up --listen 0.0.0.0`, or join by files with `creatura cell request`",
            ));
        }
        Request::Adopt(_)
        | Request::Claim(_)
        | Request::Tell(_)
        | Request::CallWitnesses(_)
        | Request::SeatWitnesses(_)
        | Request::RehearseRevocation(_)
        | Request::Revoke(_)
        | Request::RunErrand(_)
        | Request::Restart(_)
        | Request::Stop(_) => {
            return Err(Error::other("the node is not running; start it with `creatura up`"));
        }
    })
}

fn witnesses(
    ledger: &Ledger,
    me: &Identity,
    node: Option<&NodeStatus>,
) -> Result<Vec<Attendance>, Error> {
    let (quorum, mesh) = (ledger.quorum()?, node.map(|it| it.mesh.clone()).unwrap_or_default());
    let problem = |id| {
        let peer = mesh.peers.iter().find(|it| it.0 == id);
        (id, peer.map_or("not connected".into(), |it| it.1.clone().unwrap_or("catching up".into())))
    };
    let (nodes, heard) = (quorum.nodes(), mesh.in_step.clone());
    let poll = Poll { problems: nodes.iter().copied().map(problem).collect(), quorum, heard };
    Ok(ledger.attendance(me.vessel(), &poll, nodes)?)
}

/// Whether this vessel may give up its fleet for that of `owner`.
pub(crate) fn check_replaceable(
    ledger: &Ledger,
    me: &Identity,
    owner: Option<OwnerId>,
) -> Result<(), Error> {
    authority::check_unrevoked(ledger, me)?;
    if owner == Some(me.owner()) {
        return Err(Error::other(format!(
            "this home already belongs to that fleet, as {}; for a second vessel on this machine, \
             give it its own --home",
            me.name()
        )));
    }
    if !ledger.is_unused()? {
        return Err(Error::other(
            "this home belongs to a fleet that is in use; archive it with `creatura cell leave` \
             first, or give the new one its own --home",
        ));
    }
    Ok(())
}

//! The requests that need only the ledger. The node's keeper and a command with no node both
//! answer them here.

use creatura_board::quorum::{Attendance, Poll};
use creatura_board::{Act, Board, Payload, Process, Repo, Work};
use creatura_ledger::fleet::Vessel;
use creatura_ledger::sync::Want;
use creatura_ledger::{Filter, Identity, Line, Lines, OwnerId, Timestamp};
use creatura_mesh::hello::{self, machines};

use crate::api::{
    Announce, Attend, CheckReplaceable, Close, Endorse, EndorseRunner, Evict, Export, Fleet, Hold,
    Import, MakeOffer, NodeStatus, ReadArrivals, ReadBoard, ReadKey, ReadLines, ReadOffers,
    ReadSigned, ReadView, Request, Response, Review, Status, Verify, WeighRevocation, Withdraw,
    Write, Written,
};
use crate::{Error, Result, authority};

const SIGNED_BYTES_MAX: usize = 4 << 20;

/// `node` is the running node, if this is one.
pub(crate) fn answer(
    board: &mut Board,
    me: &Identity,
    node: Option<NodeStatus>,
    lives: impl Fn(Process) -> Option<bool>,
    request: Request,
    now: Timestamp,
) -> Result<Response> {
    let connected = node.iter().flat_map(|node| &node.mesh.peers).map(|(id, _)| *id);
    let is_other = |it: &Vessel| it.id != me.vessel() && it.revoked.is_none() && !it.runner;
    Ok(match request {
        Request::GetStatus(_) => Response::GetStatus(Box::new(Status {
            vessel: me.vessel(),
            name: me.name().clone(),
            fleet: me.fleet(),
            owner: me.owner_key().is_some(),
            runner: me.is_runner(),
            revoked: board.revoked(me.vessel())?,
            others: board
                .vessels()?
                .into_iter()
                .filter(is_other)
                .map(|vessel| (vessel.id, vessel.name))
                .collect(),
            hubs: board.live_hubs()?,
            quorum: board.quorum()?,
            witnesses: witnesses(board, me, node.as_ref())?,
            half_revoked: board.half_revoked()?,
            entries: board.entry_count(),
            digest: board.digest()?,
            forks: board.forks()?,
            node,
        })),
        Request::GetProgress(_) => {
            Response::GetProgress(node.map(|status| status.mesh).unwrap_or_default().into())
        }
        Request::ReadFleet(_) => Response::ReadFleet(Box::new(Fleet {
            vessels: machines(board)?,
            hubs: board
                .hubs()?
                .into_iter()
                .map(|hub| board.revoked(hub.vessel).map(|it| (hub, it)))
                .collect::<Result<_, _>>()?,
            cells: board.cells()?,
            connected: connected.collect(),
        })),
        Request::ReadBoard(ReadBoard { all, after }) => {
            Response::ReadBoard(board.page(all, after, now)?.into())
        }
        Request::ReadLines(ReadLines { filter, after, repos }) => {
            let mut page = board.lines(&filter, after)?;
            keep_within(&mut page.lines, repos);
            Response::ReadLines(page.into())
        }
        Request::Write(Write { cell, session, mut acts, review, is_renewed }) => {
            let (cell, session) = (me.cell(&cell), session.as_ref());
            let works = Vec::from_iter(acts.iter().filter_map(Act::held_work));
            let works = matches!(review, Review::Nothing).then_some(&works[..]);
            let lapsed = board.lapsed(&cell, session, works, now)?;
            if !is_renewed && !lapsed.is_empty() {
                return Ok(Response::Write(Box::new(Written { lapsed, ..Written::default() })));
            }
            let unheard =
                !node.as_ref().is_some_and(|node| node.mesh.current) && !board.is_alone()?;
            let is_majority = board.suffices(me.vessel(), None)?;
            let needs_witness = |act: &Act| match act {
                Act::Claim(bid) => {
                    bid.witness.is_some() || !(is_majority || bid.offline || bid.force)
                }
                _ => false,
            };
            acts.truncate(acts.iter().position(needs_witness).unwrap_or(acts.len()));
            let acted = board.act(&cell, session, acts, now)?;
            let (lost, holds) = match review {
                Review::Nothing => (None, false),
                Review::Losses => {
                    (board.lost_claim(&cell, session, now)?, board.holds_any(&cell, session)?)
                }
            };
            Response::Write(Box::new(Written { acted, lapsed: Vec::new(), lost, holds, unheard }))
        }
        Request::ReadArrivals(ReadArrivals { filter, from, repos }) => {
            let from = from.unwrap_or(u64::MAX).min(board.arrival_count());
            let mut page = board.arrivals(&filter, from)?;
            keep_within(&mut page.0, repos);
            Response::ReadArrivals(page.into())
        }
        Request::Hold(Hold { cell, session, work }) => {
            Response::Hold(board.check_held(&me.cell(&cell), session.as_ref(), &work, now)?.into())
        }
        Request::Close(Close { cell, session, work, closing }) => Response::Close(
            board.close(&me.cell(&cell), session.as_ref(), &work, closing, now)?.into(),
        ),
        Request::Evict(Evict { work, reason }) => {
            let owner = authority::owner_key(board, me)?;
            Response::Evict(board.evict(owner, &work, reason.as_deref(), now)?.into())
        }
        Request::ReadKey(ReadKey { work }) => Response::ReadKey(board.row_of(&work, now)?.into()),
        Request::Attend(Attend { events, query }) => {
            if node.is_none() {
                board.tend_watches(me, lives, now)?;
            }
            board.record(me, &events, node.is_some(), now)?;
            let outlook = query.map(|query| board.report_to(me, &query, now)).transpose()?;
            Response::Attend(outlook.unwrap_or_default().into())
        }
        Request::ReadWarnings(_) => Response::ReadWarnings(board.warnings()?.into()),
        Request::ReadView(ReadView { name }) => {
            let lacking = || {
                Error::other(format!(
                    "this node keeps no view named {name}; restart it with `creatura down` and `creatura up`"
                ))
            };
            Response::ReadView(board.report(&name)?.ok_or_else(lacking)?.into())
        }
        Request::MakeOffer(MakeOffer { offer, again }) => {
            let owner = authority::owner_key(board, me)?;
            Response::MakeOffer(board.offer(owner, offer, again, now)?.into())
        }
        Request::Withdraw(Withdraw { work }) => {
            let owner = authority::owner_key(board, me)?;
            Response::Withdraw(board.withdraw(owner, &work, now)?.into())
        }
        Request::ReadOffers(ReadOffers { all, after }) => {
            Response::ReadOffers(board.offers(all, after, now)?.into())
        }
        Request::ReadFiles(_) => Response::ReadFiles(board.files()?.into()),
        Request::Endorse(Endorse { request }) => {
            Response::Endorse(authority::endorse(board, me, &request, now)?.into())
        }
        Request::EndorseRunner(EndorseRunner { request }) => {
            Response::EndorseRunner(authority::endorse_runner(board, me, &request, now)?.into())
        }
        Request::Announce(Announce { hub }) => {
            Response::Announce(authority::announce(board, me, hub, now)?.into())
        }
        Request::WeighRevocation(WeighRevocation { node, keep }) => {
            Response::WeighRevocation(authority::weigh(board, me, node, &keep)?.into())
        }
        Request::CheckReplaceable(CheckReplaceable { owner }) => {
            Response::CheckReplaceable(check_replaceable(board, me, owner)?.into())
        }
        Request::Verify(Verify { after }) => Response::Verify(board.verify(after)?.into()),
        Request::Export(Export { after }) => Response::Export(board.export(after)?.into()),
        Request::ReadSigned(ReadSigned { items }) => {
            let wants = items.into_iter().map(|item| Want { item, count: 1, forked: false });
            Response::ReadSigned(
                board.serve(&Vec::from_iter(wants), SIGNED_BYTES_MAX)?.batch.into(),
            )
        }
        Request::Import(Import { batch }) => Response::Import(board.merge(batch, now)?.into()),
        Request::Invite(_) => {
            authority::owner_key(board, me)?;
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
        | Request::RunOperation(_)
        | Request::Restart(_)
        | Request::Stop(_) => {
            return Err(Error::other("the node is not running; start it with `creatura up`"));
        }
    })
}

fn keep_within(lines: &mut Vec<Line>, repos: Option<Vec<Repo>>) {
    let Some(repos) = repos else { return };
    let fits = |work: &Work| work.repo.as_ref().is_none_or(|repo| repos.contains(repo));
    lines.retain(|line| Payload::read(&line.kind, &line.payload).works().next().is_none_or(fits));
}

fn witnesses(board: &Board, me: &Identity, node: Option<&NodeStatus>) -> Result<Vec<Attendance>> {
    let (quorum, mesh) = (board.quorum()?, node.map(|it| it.mesh.clone()).unwrap_or_default());
    let problem = |id| {
        let peer = mesh.peers.iter().find(|peer| peer.0 == id);
        (id, peer.map_or("not connected".into(), |it| it.1.clone().unwrap_or("catching up".into())))
    };
    let (nodes, heard) = (quorum.nodes(), mesh.in_step.clone());
    let poll = Poll { problems: nodes.iter().copied().map(problem).collect(), quorum, heard };
    Ok(board.attendance(me.vessel(), &poll, nodes)?)
}

/// Whether the fleet is one vessel that has said nothing but hello, so that nothing is lost by
/// replacing it.
pub(crate) fn is_unused(board: &Board) -> Result<bool> {
    let founding = 1 + board.set_count();
    let Lines { lines, next } = board.lines(&Filter::default(), None)?;
    let has_worked = next.is_some() || lines.iter().any(|line| line.kind != hello::KIND);
    Ok(!has_worked && board.article_count(founding + 1) <= founding)
}

/// Whether this vessel may give up its fleet for that of `owner`.
pub(crate) fn check_replaceable(
    board: &Board,
    me: &Identity,
    owner: Option<OwnerId>,
) -> Result<()> {
    authority::check_unrevoked(board, me)?;
    if owner == Some(me.owner()) {
        return Err(Error::other(format!(
            "this home already belongs to that fleet, as {}; for a second vessel on this machine, \
             give it its own --home",
            me.name()
        )));
    }
    if !is_unused(board)? {
        return Err(Error::other(
            "this home belongs to a fleet that is in use; archive it with `creatura cell leave` \
             first, or give the new one its own --home",
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests;

//! The requests that need only the ledger. The node's keeper and a command with no node both
//! answer them here.

use creatura_board::quorum::{Attendance, Poll};
use creatura_board::session::Connected;
use creatura_board::tasks::Changer;
use creatura_board::{Act, Board, Payload, Process, Repo};
use creatura_ledger::fleet::Vessel;
use creatura_ledger::store::StoreError;
use creatura_ledger::sync::Want;
use creatura_ledger::{Filter, Identity, Line, Lines, OwnerId, Timestamp};
use creatura_mesh::hello::{self, machines};

use crate::api::{self, Fleet, NodeStatus, Request, Response, Review, Status, Write, Written};
use crate::{Result, authority, bail};

const SIGNED_BYTES_MAX: usize = 4 << 20;

/// Matches a [`Request`] by name and fields, and puts the arm's value in the [`Response`] of the
/// same name. The arms after `else` are ordinary ones.
macro_rules! respond {
    ($request:ident { $($name:ident $fields:tt => $reply:expr,)* } else { $($others:tt)* }) => {
        match $request {
            $(Request::$name(api::$name $fields) => Ok(Response::$name(Box::new($reply))),)*
            $($others)*
        }
    };
}

/// `node` is the running node, if this is one.
pub(crate) fn answer(
    board: &mut Board,
    me: &Identity,
    node: Option<NodeStatus>,
    lives: impl Fn(Process) -> Option<bool>,
    request: Request,
    now: Timestamp,
) -> Result<Response> {
    let owner = |board: &Board| authority::owner_key(board, me);
    respond!(request {
        GetStatus {} => status(board, me, node)?,
        GetProgress {} => node.map(|status| status.mesh).unwrap_or_default(),
        ReadFleet {} => fleet(board, node)?,
        ReadBoard { all, after } => board.page(all, after, now)?,
        ReadEnded { count } => board.lately_ended(count, now)?,
        Introduce { repository } => board.introduce(me, &repository, now)?,
        DismissForks {} => board.dismiss_forks(owner(board)?)?,
        ReadLines { filter, after, repos } => {
            let mut page = board.lines(&filter, after)?;
            keep_within(board, &mut page.lines, repos)?;
            page
        },
        ReadArrivals { filter, from, repos } => {
            let from = from.unwrap_or(u64::MAX).min(board.arrival_count());
            let mut page = board.arrivals(&filter, from)?;
            keep_within(board, &mut page.0, repos)?;
            page
        },
        Hold { cell, session, work } => {
            board.check_held(&me.cell(&cell), session.as_ref(), &work, now)?
        },
        Brief { claim } => match board.claim(claim, now)? {
            Some(own) => board.briefing(&own, now).map(|briefing| Some((own, briefing)))?,
            None => None,
        },
        Close { cell, session, work, closing, head } => {
            board.close(&me.cell(&cell), session.as_ref(), &work, (closing, head), now)?
        },
        Evict { work, reason } => board.evict(owner(board)?, &work, reason.as_deref(), now)?,
        ReadKey { work } => board.row_of(&work, now)?,
        Attend { events, query } => {
            if node.is_none() {
                board.tend_watches(me, lives, now)?;
            }
            let is_in_touch = node.as_ref().is_some_and(|node| node.mesh.current);
            let vessel = Connected { has_node: node.is_some(), is_in_touch };
            board.record(me, &events, vessel, now)?;
            query.map(|query| board.report_to(me, &query, vessel, now)).transpose()?.unwrap_or_default()
        },
        ReadWarnings {} => board.warnings()?,
        ReadView { name } => match board.report(&name)? {
            Some(report) => report,
            None => bail!(
                "this node keeps no view named {name}; restart it with `creatura down` and `creatura up`"
            ),
        },
        ChangeTasks { cell, session, changes, proposes } => {
            let by = Changer { cell: &me.cell(&cell), session: session.as_ref(), owner: me.owner_key(), proposes };
            board.change_tasks(by, changes, now)?
        },
        ImportTasks { cell, session, tasks, proposes } => {
            let by = Changer { cell: &me.cell(&cell), session: session.as_ref(), owner: me.owner_key(), proposes };
            board.import_tasks(by, tasks, now)?
        },
        ReadTasks { query, after } => board.tasks(&query, after, now)?,
        ReadTask { work, comments_max } => board.task_detail(&work, comments_max, now)?,
        ReadHistory { work } => board.task_history(&work)?,
        CountTasks { within } => board.task_counts(&within, now)?,
        ReadCircles { within, searches } => board.circles(&within, searches)?,
        Allow { vessels, is_allowed } => authority::allow(board, me, &vessels, is_allowed, now)?,
        LookUp { keys } => keys.iter().try_for_each(|key| board.look_up(key, now).map(drop))?,
        ReadRedactable { places } => board.redactable(&places, now)?,
        Redact { places } => board.redact_texts(owner(board)?, &places, now)?,
        ReadFiles {} => board.files()?,
        Endorse { request } => authority::endorse(board, me, &request, now)?,
        EndorseRunner { request } => authority::endorse_runner(board, me, &request, now)?,
        Announce { hub } => authority::announce(board, me, hub, now)?,
        CheckReplaceable { owner } => check_replaceable(board, me, owner)?,
        Verify { after } => board.verify(after)?,
        Export { after } => board.export(after)?,
        ReadSigned { items } => {
            let wants = items.into_iter().map(|item| Want { item, count: 1, forked: false });
            board.serve(&Vec::from_iter(wants), SIGNED_BYTES_MAX)?.batch
        },
        Import { batch } => {
            let merged = board.merge(batch, now)?;
            if node.is_none() {
                board.resettle_all(now)?;
            }
            merged
        },
    } else {
        Request::Write(call) => {
            let is_current = node.is_some_and(|node| node.mesh.current);
            Ok(Response::Write(write(board, me, is_current, call, now)?.into()))
        }
        Request::Invite(_) => {
            owner(board)?;
            bail!(
                "a ticket needs this machine's node to be running; start it with \
                 `creatura up --listen 0.0.0.0`, or join by files with `creatura cell request`"
            )
        }
        Request::Adopt(_) | Request::Claim(_) | Request::Tell(_) | Request::CallWitnesses(_)
        | Request::SeatWitnesses(_) | Request::RehearseRevocation(_) | Request::Revoke(_)
        | Request::WeighRevocation(_) | Request::RunOperation(_) | Request::Restart(_) | Request::Stop(_) => {
            bail!("the node is not running; start it with `creatura up`")
        }
    })
}

fn status(board: &Board, me: &Identity, node: Option<NodeStatus>) -> Result<Status> {
    let is_other = |it: &Vessel| it.id != me.vessel() && it.revoked.is_none() && !it.runner;
    Ok(Status {
        vessel: me.vessel(),
        name: me.name().clone(),
        fleet: me.fleet(),
        owner: me.owner_key().is_some(),
        runner: me.is_runner(),
        revoked: board.revoked(me.vessel())?,
        others: board.vessels()?.into_iter().filter(is_other).map(|it| (it.id, it.name)).collect(),
        hubs: board.live_hubs()?,
        quorum: board.quorum()?,
        witnesses: witnesses(board, me, node.as_ref())?,
        half_revoked: board.half_revoked()?,
        keyed: board.keyed()?,
        owes_erasures: board.owes_erasures()?,
        entries: board.entry_count(),
        digest: board.digest()?,
        forks: board.open_forks()?,
        node,
    })
}

fn fleet(board: &Board, node: Option<NodeStatus>) -> Result<Fleet> {
    let vessels = machines(board)?;
    let hubs = board.hubs()?.into_iter().map(|hub| board.revoked(hub.vessel).map(|it| (hub, it)));
    let connected = node.iter().flat_map(|node| &node.mesh.peers).map(|(id, _)| *id).collect();
    Ok(Fleet { vessels, hubs: hubs.collect::<Result<_, _>>()?, cells: board.cells()?, connected })
}

/// `is_current` says that a node runs, and is in step with some peer.
fn write(
    board: &mut Board,
    me: &Identity,
    is_current: bool,
    Write { cell, session, mut acts, review, is_renewed }: Write,
    now: Timestamp,
) -> Result<Written, StoreError> {
    let (cell, session) = (me.cell(&cell), session.as_ref());
    let works = Vec::from_iter(acts.iter().filter_map(Act::held_work));
    let works = matches!(review, Review::Nothing).then_some(&works[..]);
    let lapsed = board.lapsed(&cell, session, works, now)?;
    if !is_renewed && !lapsed.is_empty() {
        return Ok(Written { lapsed, ..Written::default() });
    }
    let unheard = !is_current && !board.is_alone()?;
    let is_majority = board.suffices(me.vessel(), None)?;
    let needs_witness = |act: &Act| match act {
        Act::Claim(bid) => bid.witness.is_some() || !(is_majority || bid.offline || bid.force),
        _ => false,
    };
    acts.truncate(acts.iter().position(needs_witness).unwrap_or(acts.len()));
    let acted = board.act(&cell, session, acts, now)?;
    let mut written = Written { acted, unheard, ..Written::default() };
    if matches!(review, Review::Losses) {
        written.lost = board.lost_claim(&cell, session, now)?;
        written.holds = board.holds_any(&cell, session)?;
    }
    Ok(written)
}

fn keep_within(board: &Board, lines: &mut Vec<Line>, repos: Option<Vec<Repo>>) -> Result<()> {
    let Some(repos) = repos else { return Ok(()) };
    let names =
        repos.iter().map(|repo| board.names(Some(repo))).collect::<Result<Vec<_>, _>>()?.concat();
    let fits = |repo: &Option<Repo>| repo.as_ref().is_none_or(|repo| names.contains(repo));
    lines.retain(|line| match Payload::read(&line.kind, &line.payload) {
        Payload::Warning(warning) => fits(&warning.repo),
        payload => payload.works().next().is_none_or(|work| fits(&work.repo)),
    });
    Ok(())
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
    // Its endorsement, its key and its witnesses.
    let founding = 2 + board.set_count();
    let Lines { lines, next } = board.lines(&Filter::default(), None)?;
    let has_worked = next.is_some()
        || lines.iter().any(|line| ![hello::KIND, "repository"].contains(&&*line.kind));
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
        bail!(
            "this home already belongs to that fleet, as {}; for a second vessel on this machine, \
             give it its own --home",
            me.name()
        );
    }
    if !is_unused(board)? {
        bail!(
            "this home belongs to a fleet that is in use; archive it with `creatura cell leave` \
             first, or give the new one its own --home"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests;

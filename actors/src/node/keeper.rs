//! The one actor that touches the ledger. It answers requests and runs the protocol, one message
//! at a time, so each decision and its write are a single step.

use std::sync::Arc;
use std::time::Duration;

use creatura_board::session::Edition;
use creatura_board::tasks::ALLOWANCE;
use creatura_ledger::trust::{Contact, Ticket};
use creatura_ledger::{Identity, Ledger};
use creatura_mesh::{Command, Event, Now, Operation, Protocol, Target, is_loopback};
use ractor::{Actor, ActorRef};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha12Rng;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::rounds::StepContext;
use super::supervisor::ToSupervisor;
use super::waiting::Waiting;
use super::{Exit, Opened, Parts, prepare, say_hello, unavailable};
use crate::api::{Adopt, Invite, NodeStatus, Request, Response, RunOperation};
use crate::{ActorResult, Error, Result, authority, bail, service};

/// A ledger that other commands wait for is closed after this long without work, or this long
/// in any case, and is then left free for long enough that they get their turn.
const VISIT_IDLE_MAX: Duration = Duration::from_millis(50);
const VISIT_MAX: Duration = Duration::from_secs(2);
const VISIT_PAUSE: Duration = Duration::from_millis(10);
/// Requests that share a flush, and acts in each.
const SHARING_CALLS_MAX: usize = 64;
const SHARING_ACTS_MAX: usize = 16;
/// Addresses in a hello or a ticket.
const ADDRESSES_MAX: usize = 32;

pub(super) struct Keeper;

pub(super) type Reply = oneshot::Sender<Result<Response>>;

pub(super) enum ToKeeper {
    Call(Box<Request>, Reply),
    /// A driver has started, in place of any other.
    Attach(mpsc::UnboundedSender<Command>),
    /// The sender is dropped when the event has been dealt with.
    Event(Event, oneshot::Sender<()>),
    /// The node is about to stop. The reply comes once its connected peers have all that it holds.
    Part(Reply),
    /// Follows all that was in the mailbox when a small request came.
    Flush,
    Wake,
}

pub(super) struct Arguments {
    pub(super) parts: Arc<Parts>,
    pub(super) supervisor: ActorRef<ToSupervisor>,
    pub(super) seed: [u8; 32],
}

pub(super) struct KeeperState {
    parts: Arc<Parts>,
    supervisor: ActorRef<ToSupervisor>,
    rng: ChaCha12Rng,
    started: Instant,
    /// The ledger, and when it was opened.
    open: Option<(Opened, Instant)>,
    used: Instant,
    protocol: Protocol,
    driver: Option<mpsc::UnboundedSender<Command>>,
    /// Once its driver has said.
    listen: Option<Vec<String>>,
    /// The ledger's count of them when it last looked.
    upheavals: Option<u64>,
    waiting: Waiting,
    /// Small requests that have come in a row, and wait to share their flushes.
    gathered: Vec<(Request, Reply)>,
    timer: Option<(Instant, AbortHandle)>,
    /// Set once the node is to start afresh, perhaps in another fleet, where a write would be lost.
    leaving: bool,
    /// That of the reservations which were last kept.
    edition: Option<Edition>,
}

impl Actor for Keeper {
    type Msg = ToKeeper;
    type State = KeeperState;
    type Arguments = Arguments;

    async fn pre_start(&self, _: ActorRef<ToKeeper>, args: Arguments) -> ActorResult<KeeperState> {
        let Arguments { parts, supervisor, seed } = args;
        let mut rng = ChaCha12Rng::from_seed(seed);
        let mut opened = parts.storage.open(&parts.me, rng.random())?;
        opened.board.mending(|it| it.enrol(parts.me.article())).map_err(Error::from)?;
        opened.board.set_uptime((parts.uptime)(), parts.me.is_runner());
        prepare(&mut opened.board, &parts.me, rng.random(), (parts.clock)());
        let (me, mesh, seed) = (&parts.me, &parts.mesh, rng.random());
        let protocol = opened.board.mending(|it| Protocol::new(me.clone(), mesh.clone(), seed, it));
        Ok(KeeperState {
            protocol: protocol.map_err(Error::from)?,
            waiting: Waiting::new(&parts),
            gathered: Vec::new(),
            parts,
            supervisor,
            rng,
            started: Instant::now(),
            open: Some((opened, Instant::now())),
            used: Instant::now(),
            driver: None,
            listen: None,
            upheavals: None,
            timer: None,
            leaving: false,
            edition: None,
        })
    }

    async fn handle(
        &self,
        me: ActorRef<ToKeeper>,
        message: ToKeeper,
        state: &mut KeeperState,
    ) -> ActorResult {
        match message {
            ToKeeper::Call(request, reply) if state.may_share_flush(&request) => {
                if state.gathered.is_empty() {
                    _ = me.cast(ToKeeper::Flush);
                }
                state.gathered.push((*request, reply));
                return Ok(());
            }
            ToKeeper::Flush => state.flush()?,
            ToKeeper::Call(request, reply) => {
                state.flush().and_then(|()| state.call(*request, reply))?
            }
            ToKeeper::Attach(driver) => {
                state.driver = Some(driver);
                state.protocol.handle_reset(state.now());
            }
            ToKeeper::Event(event, _done) => state.event(event)?,
            ToKeeper::Part(reply) => {
                state.flush()?;
                let peers = state.protocol.report().peers;
                let peers = Vec::from_iter(peers.into_iter().map(|(id, _)| Target::Vessel(id)));
                if state.parts.mesh.background && !peers.is_empty() {
                    state.call(RunOperation::new(Operation::Sync, peers).into(), reply)?;
                }
            }
            ToKeeper::Wake => {
                state.timer = None;
                if state.timeout().is_some_and(|at| at <= state.now().steady) {
                    state.step(|_, cx| cx.protocol.handle_timeout(cx.board, cx.now))?;
                }
            }
        }
        state.follow_charter()?;
        state.drain();
        if let Some((open, _)) = &mut state.open {
            open.board.mend().map_err(Error::from)?;
        }
        state.end_visit().await;
        state.set_timer(&me);
        Ok(())
    }

    /// ractor hands a stopped actor's state to its supervisor, which would keep these open.
    async fn post_stop(&self, _: ActorRef<ToKeeper>, state: &mut KeeperState) -> ActorResult {
        (state.open, state.driver) = (None, None);
        Ok(())
    }
}

impl KeeperState {
    fn now(&self) -> Now {
        Now { wall: (self.parts.clock)(), steady: self.started.elapsed() }
    }

    /// Opens the ledger if it is closed. Whatever `work` does may let something that waits go on.
    fn step<T>(&mut self, work: impl FnOnce(&mut Waiting, &mut StepContext<'_>) -> T) -> Result<T> {
        let open = match self.open.take() {
            Some(open) => open,
            None => {
                let opened = self.parts.storage.open(&self.parts.me, self.rng.random())?;
                self.protocol.handle_reopened(&opened.board);
                (opened, Instant::now())
            }
        };
        let (now, board) = (self.now(), &mut self.open.insert(open).0.board);
        let mut cx = StepContext { parts: &self.parts, protocol: &mut self.protocol, board, now };
        cx.board.set_uptime((self.parts.uptime)(), self.parts.me.is_runner());
        let outcome = work(&mut self.waiting, &mut cx);
        if !self.leaving {
            self.waiting.advance(&mut cx);
        }
        self.used = Instant::now();
        Ok(outcome)
    }

    /// When the protocol, or anything that waits, next needs a turn.
    fn timeout(&self) -> Option<Duration> {
        let waiting = self.waiting.timeout().filter(|_| !self.leaving);
        self.protocol.poll_timeout().into_iter().chain(waiting).min()
    }

    fn event(&mut self, event: Event) -> Result<()> {
        let Event::Listening(mut addresses) = event else {
            return self.step(|_, cx| cx.protocol.handle_event(cx.board, event, cx.now));
        };
        addresses.truncate(ADDRESSES_MAX);
        self.listen = Some(addresses);
        self.say_hello()?;
        _ = self.supervisor.cast(ToSupervisor::Serving);
        Ok(())
    }

    fn say_hello(&mut self) -> Result<()> {
        let Some(addresses) =
            self.listen.clone().filter(|_| self.parts.mesh.background && !self.leaving)
        else {
            return Ok(());
        };
        self.step(|_, cx| {
            let (me, hardware, now) = (&cx.parts.me, &cx.parts.hardware, cx.now.wall);
            let say = |it: &mut _| say_hello(it, me, hardware.clone(), addresses.clone(), now);
            // On a full disk the node should still serve what it has.
            if let Err(error) = cx.board.mending(say) {
                tracing::error!("can't tell the fleet where this node listens: {error}");
            }
            cx.protocol.handle_written(cx.board, cx.now);
        })
    }

    /// An article may have brought the key for its hello, or a redaction.
    fn follow_charter(&mut self) -> Result<()> {
        let Some((Opened { board, .. }, _)) = &self.open else { return Ok(()) };
        if self.upheavals.replace(board.upheavals()) == Some(board.upheavals()) {
            return Ok(());
        }
        self.parts.storage.scrub(board);
        self.say_hello()
    }

    /// Fails only if the ledger can't be opened. The request's own failure goes to its caller.
    fn call(&mut self, request: Request, reply: Reply) -> Result<()> {
        let parts = self.parts.clone();
        let me = &parts.me;
        let response = match request {
            _ if self.leaving => Err(unavailable("it is starting afresh")),
            Request::GetProgress(_) => Ok(Response::GetProgress(self.protocol.report().into())),
            request if request.needs_rounds() => {
                let asks = vec![(request, self.rng.random(), reply)];
                return self.step(|waiting, cx| waiting.begin(cx, asks));
            }
            Request::Adopt(Adopt { membership }) => {
                let fits = Identity::new(me.keys().clone(), &membership).map_err(Error::other);
                let owner = Some(membership.owner);
                let free = self.step(|_, cx| service::check_replaceable(cx.board, me, owner))?;
                fits.and(free).map(|()| {
                    self.leaving = true;
                    _ = self.supervisor.cast(ToSupervisor::Exit(Exit::Adopt(membership)));
                    Response::Adopt(().into())
                })
            }
            Request::Restart(_) => {
                self.leaving = true;
                _ = self.supervisor.cast(ToSupervisor::Exit(Exit::Restart));
                Ok(Response::Restart(().into()))
            }
            Request::Invite(invite) => {
                let (secret, listen) = (self.rng.random(), self.listen.clone().unwrap_or_default());
                let ticket = self.step(|_, cx| issue(cx, &invite, listen, secret))?;
                ticket.map(|ticket| Response::Invite(ticket.into()))
            }
            request => {
                let node = self.node_status();
                self.step(|waiting, cx| {
                    let StepContext { protocol, board, now, .. } = cx;
                    if matches!(request, Request::Attend(_)) {
                        waiting.watch_soon(*now);
                    }
                    let response =
                        service::answer(board, me, Some(node), &parts.lives, request, now.wall);
                    protocol.handle_written(board, *now);
                    response
                })?
            }
        };
        _ = reply.send(response);
        Ok(())
    }

    fn may_share_flush(&self, request: &Request) -> bool {
        let is_small = match request {
            Request::Write(write) => write.acts.len() <= SHARING_ACTS_MAX,
            other => matches!(other, Request::Close(_) | Request::Claim(_) | Request::Tell(_)),
        };
        is_small && self.gathered.len() < SHARING_CALLS_MAX && !self.leaving
    }

    /// Makes one transaction of the writes that wait, and one of the claims.
    fn flush(&mut self) -> Result<()> {
        let (asks, writes): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.gathered).into_iter().partition(|it| it.0.needs_rounds());
        let together = (writes.len() > 1).then(|| self.write_together(&writes)).transpose()?;
        match together.flatten() {
            Some(all) => {
                writes.into_iter().zip(all).for_each(|(it, answer)| _ = it.1.send(Ok(answer)))
            }
            None => {
                writes.into_iter().try_for_each(|(request, reply)| self.call(request, reply))?
            }
        }
        let asks = Vec::from_iter(asks.into_iter().map(|it| (it.0, self.rng.random(), it.1)));
        if asks.is_empty() { Ok(()) } else { self.step(|waiting, cx| waiting.begin(cx, asks)) }
    }

    /// `None` if one fails, so that each is to be tried alone.
    fn write_together(&mut self, writes: &[(Request, Reply)]) -> Result<Option<Vec<Response>>> {
        let node = self.node_status();
        self.step(|_, StepContext { parts, protocol, board, now }| {
            let answers = Ledger::transact_in(*board, now.wall, |board| {
                let answer = |(request, _): &(Request, _)| {
                    let (node, request) = (Some(node.clone()), request.clone());
                    service::answer(board, &parts.me, node, &parts.lives, request, now.wall)
                };
                writes.iter().map(answer).collect::<Result<_>>()
            });
            protocol.handle_written(board, *now);
            answers.ok()
        })
    }

    fn node_status(&self) -> NodeStatus {
        let (listen, page) =
            (self.listen.clone().unwrap_or_default(), self.parts.page.as_ref().map(|it| it.url()));
        NodeStatus { pid: std::process::id(), listen, mesh: self.protocol.report(), page }
    }

    fn drain(&mut self) {
        while let Some(command) = self.protocol.poll_command() {
            // With no driver it is lost, as any frame may be.
            _ = self.driver.as_ref().map(|driver| driver.send(command));
        }
        if let Some((Opened { board, .. }, _)) = &self.open
            && let Ok(edition) = board.edition()
            && self.edition.replace(edition) != Some(edition)
        {
            self.parts.storage.keep_reservations(board);
        }
        if let Some(contacts) = self.protocol.poll_contacts()
            && let Err(error) = self.parts.storage.keep_contacts(&contacts)
        {
            tracing::warn!("can't keep the fleet's addresses: {error}");
        }
    }

    /// When a ledger that others wait for must be closed.
    fn visit_ends(&self) -> Option<Instant> {
        let (_, opened) = self.open.as_ref().filter(|(open, _)| open.lock.is_some())?;
        Some((self.used + VISIT_IDLE_MAX).min(*opened + VISIT_MAX))
    }

    async fn end_visit(&mut self) {
        if self.visit_ends().is_some_and(|at| at <= Instant::now()) {
            self.open = None;
            tokio::time::sleep(VISIT_PAUSE).await;
        }
    }

    fn set_timer(&mut self, me: &ActorRef<ToKeeper>) {
        let due = self.timeout().map(|at| self.started + at);
        let Some(at) = due.into_iter().chain(self.visit_ends()).min() else { return };
        if self.timer.as_ref().is_none_or(|(set, _)| at < *set) {
            let timer =
                me.send_after(at.saturating_duration_since(Instant::now()), || ToKeeper::Wake);
            if let Some((_, later)) = self.timer.replace((at, timer.abort_handle())) {
                later.abort();
            }
        }
    }
}

fn issue(
    StepContext { parts, board, now, .. }: &mut StepContext<'_>,
    invite: &Invite,
    mut addresses: Vec<String>,
    secret: [u8; 16],
) -> Result<Ticket> {
    authority::owner_key(board, &parts.me)?;
    let listens = if addresses.is_empty() { "nowhere" } else { "only on loopback" };
    addresses.retain(|address| invite.local || !is_loopback(address));
    let hubs = board.live_hubs()?;
    if addresses.is_empty() && hubs.is_empty() {
        bail!(
            "this node listens {listens}, so no other machine can reach it; run `creatura down`, \
             then `creatura up --listen 0.0.0.0`, or add a hub, or use `creatura cell invite --local` for a \
             second home on this machine"
        );
    }
    let expires = now.wall.after(invite.lifetime);
    board.issue_ticket(&secret, expires)?;
    if invite.tasks {
        board.promise(&secret, ALLOWANCE)?;
    }
    let inviter = Contact { vessel: parts.me.vessel(), addresses };
    Ok(Ticket { owner: parts.me.owner(), inviter, hubs, secret, expires })
}

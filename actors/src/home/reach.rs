//! How a command reaches its vessel: through the node if one runs, and by itself if not.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use creatura_board::Denial;
use creatura_mesh::Report;
use serde::de::DeserializeOwned;

use super::lock::QUIET_TIME;
use super::{Home, Lock, Patience};
use crate::api::{
    API_VERSION, Call, GetProgress, Greeting, LINE_BYTES_MAX, Request, Response, Stop, Tell,
};
use crate::node::{Exit, Node, Parts, interrupted};
use crate::runtime::block_on;
use crate::{Error, ErrorKind, Result, bail, lines, machine, service};

/// A node that says nothing for this long is taken to be hung.
const GREETING_TIME_MAX: Duration = Duration::from_secs(15);
const ANSWER_TIME_MAX: Duration = Duration::from_secs(120);
/// How long one that is at work on a long request may take to greet another caller.
const PROBE_TIME: Duration = Duration::from_millis(500);
/// How often a request is made again after its node has stopped. It may be what stops it.
const REPEATS_MAX: u32 = 3;
/// How long to wait for a node that is restarting its keeper.
const UNAVAILABLE_TIME_MAX: Duration = Duration::from_secs(8);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
/// How long a claimant with no node leaves the home to others, while it is not its turn.
const DEFERRAL_TIME: Duration = Duration::from_millis(100);

/// Told how a long request is getting on.
pub type Progress = Box<dyn FnMut(&Report) + Send>;

/// Who ended up with a request.
pub(crate) enum Reached {
    /// The node, which gave this answer.
    Node(Response),
    /// Nobody: there is no node, and the caller now has the home.
    Home(Lock),
}

impl Home {
    pub(crate) fn call<C: Call>(&self, call: C) -> Result<C::Reply> {
        C::reply(self.request(call.into(), None)?).ok_or_else(interrupted)
    }

    /// Asks the vessel. With no node this process answers, and for a request that needs the
    /// network, it runs the node's actors meanwhile.
    pub(crate) fn request(
        &self,
        mut request: Request,
        mut progress: Option<Progress>,
    ) -> Result<Response> {
        loop {
            let response = match self.request_once(&request, &mut progress) {
                Err(error) if error.kind() == ErrorKind::BadIndex && request.is_repeatable() => {
                    self.request_once(&request, &mut progress)?
                }
                // A runner begins with no key, and a revocation brings a new one.
                Err(error) if error.kind() == ErrorKind::NoKey => {
                    self.request_once(&Tell {}.into(), &mut None).map_err(|_| error)?;
                    self.request_once(&request, &mut progress)?
                }
                response => response?,
            };
            match (&mut request, response) {
                (Request::Claim(call), Response::Claim(claimed)) if claimed.deferral.is_some() => {
                    call.deferral = claimed.deferral;
                    call.wait.iter_mut().for_each(|wait| wait.turn = claimed.turn);
                    std::thread::sleep(DEFERRAL_TIME);
                }
                (_, response) => return Ok(response),
            }
        }
    }

    /// Stops the node and waits until the home is free. Returns its pid, if there was one.
    pub fn stop_node(&self) -> Result<Option<u32>> {
        let Some(pid) = self.node_pid() else { return Ok(None) };
        self.reach(&Stop {}.into())?;
        let patience = Patience::new();
        while self.node_pid() == Some(pid) {
            patience.pause(self)?;
        }
        Ok(Some(pid))
    }

    fn request_once(&self, request: &Request, progress: &mut Option<Progress>) -> Result<Response> {
        let since = machine::now();
        loop {
            match self.reach_with_progress(request, progress)? {
                Reached::Node(response) => return Ok(response),
                Reached::Home(lock) if !request.needs_rounds() => {
                    let me = self.identity()?;
                    let board = &mut self.open_board(&lock, &me)?;
                    let now = machine::now();
                    let answer =
                        service::answer(board, &me, None, self.lives(), request.clone(), now);
                    self.keep_reservations(board);
                    self.scrub(board);
                    return answer;
                }
                Reached::Home(_) => {}
            }
            // An operation may take long, and would hold up every claim.
            let is_operation = matches!(request, Request::RunOperation(_));
            let turn = if is_operation { None } else { Some(self.await_turn()?) };
            if self.node_pid().is_some() {
                continue;
            }
            let tries = !turn.as_ref().is_some_and(|turn| turn.was_unheard(since));
            let mut parts = self.visiting_parts()?;
            parts.witness_time *= u32::from(tries);
            match block_on(visit(parts, request.clone(), progress))? {
                // One started while the home was let go, so it takes over.
                Err(error) if error.kind() == ErrorKind::NodeRunning => {}
                outcome => {
                    turn.filter(|_| tries && outcome.as_ref().is_ok_and(is_unheard))
                        .inspect(|turn| turn.note_unheard());
                    return outcome;
                }
            }
        }
    }

    fn reach_with_progress(
        &self,
        request: &Request,
        progress: &mut Option<Progress>,
    ) -> Result<Reached> {
        let Some(progress) = progress else { return self.reach(request) };
        std::thread::scope(|scope| {
            let (done, outcome) = mpsc::channel();
            scope.spawn(move || done.send(self.reach(request)).is_ok());
            loop {
                match outcome.recv_timeout(PROGRESS_INTERVAL) {
                    Err(RecvTimeoutError::Timeout) => {}
                    outcome => return outcome.map_err(|_| interrupted())?,
                }
                let answer = self.ask_node(&GetProgress {}.into());
                if let Ok(Some(Response::GetProgress(report))) = answer {
                    progress(&report);
                }
            }
        })
    }

    /// Tries the socket and the lock in turn until one of them works.
    pub(crate) fn reach(&self, request: &Request) -> Result<Reached> {
        if !self.path().join("lock").exists() {
            // Says so if the home is empty, before anything is made in it.
            self.identity()?;
        }
        let (patience, mut repeats) = (Patience::new(), 0..REPEATS_MAX);
        loop {
            match self.try_lock() {
                Ok(Some(lock)) => return Ok(Reached::Home(lock)),
                // From an agent's sandbox the home is read-only, but its node may be in reach.
                Err(error) if self.node_pid().is_none() => return Err(error),
                _ => {}
            }
            let mut may_retry = |error: &Error| match error.kind() {
                ErrorKind::Unavailable => patience.waited() <= UNAVAILABLE_TIME_MAX,
                ErrorKind::Interrupted => request.is_repeatable() && repeats.next().is_some(),
                _ => false,
            };
            match self.ask_node(request) {
                Ok(Some(response)) => return Ok(Reached::Node(response)),
                Err(error) if !may_retry(&error) => return Err(error),
                Ok(None) | Err(_) => patience.pause(self)?,
            }
        }
    }

    /// `None` if no node took the request, so that it is safe to make again.
    fn ask_node(&self, request: &Request) -> Result<Option<Response>> {
        let stream = match UnixStream::connect(self.socket_path()?) {
            Ok(stream) => stream,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                bail!(
                    "this process may not use the node's socket; from an agent's sandbox, use its \
                     MCP tools from Creatura instead"
                );
            }
            Err(_) => return Ok(None),
        };
        let hung = || {
            let pid = self.node_pid().map_or("PID".to_owned(), |pid| pid.to_string());
            Error::other(format!(
                "the node does not answer; if it is hung or suspended, end it with `kill -9 {pid}`, which loses nothing"
            ))
        };
        let mut reader = BufReader::with_capacity(64 << 10, &stream);
        let Greeting { api, pid } = match self.hear(&mut reader, GREETING_TIME_MAX, || false) {
            Ok(greeting) => greeting,
            Err(error) if timed_out(&error) => return Err(hung()),
            Err(_) => return Ok(None),
        };
        // Every version stops the same way, so that any command can replace any node.
        if api != API_VERSION && !matches!(request, Request::Stop(_)) {
            bail!(
                "the running node (pid {pid}) is another version of Creatura; restart it with \
                 `creatura down` and `creatura up`"
            );
        }
        if lines::send(&stream, request).is_err() {
            return Ok(None);
        }
        let is_at_work = || request.needs_rounds() && self.greets();
        match self.hear::<Result<Response>>(&mut reader, ANSWER_TIME_MAX, is_at_work) {
            Ok(response) => response.map(Some),
            Err(error) if timed_out(&error) => Err(hung()),
            Err(_) => Err(interrupted()),
        }
    }

    /// The node's next line. It may be silent for `limit`, besides any time that it `is_at_work`.
    fn hear<T: DeserializeOwned>(
        &self,
        reader: &mut BufReader<&UnixStream>,
        limit: Duration,
        is_at_work: impl Fn() -> bool,
    ) -> io::Result<T> {
        let (mut since, mut has_told) = (Instant::now(), false);
        // macOS refuses this once the other end has closed, when reading can no longer block.
        _ = reader.get_ref().set_read_timeout(Some(QUIET_TIME));
        while let Err(error) = reader.fill_buf() {
            if error.kind() == io::ErrorKind::Interrupted {
                continue;
            } else if !timed_out(&error) {
                return Err(error);
            } else if is_at_work() {
                since = Instant::now();
            } else if since.elapsed() > limit {
                return Err(error);
            } else if !std::mem::replace(&mut has_told, true) {
                let pid = self.node_pid().map(|pid| format!(" (pid {pid})")).unwrap_or_default();
                self.tell_wait(&format!(
                    "the node{pid}, which does not answer: it is busy, hung or suspended"
                ));
            }
        }
        _ = reader.get_ref().set_read_timeout(Some(limit));
        lines::receive(reader, LINE_BYTES_MAX)
    }

    fn greets(&self) -> bool {
        let stream = self.socket_path().ok().and_then(|path| UnixStream::connect(path).ok());
        stream.is_some_and(|mut it| {
            it.set_read_timeout(Some(PROBE_TIME)).and_then(|()| it.read(&mut [0])).is_ok()
        })
    }
}

fn timed_out(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut)
}

/// Whether it found no majority, so that those who wait for their turn need not try.
fn is_unheard(response: &Response) -> bool {
    match response {
        Response::Claim(claimed) => {
            claimed.witnesses.is_empty() || matches!(claimed.outcome, Err(Denial::Unwitnessed(_)))
        }
        Response::Tell(told) => told.shortfall.is_some(),
        _ => false,
    }
}

/// Runs a node for as long as it takes to answer.
async fn visit(
    parts: Parts,
    request: Request,
    progress: &mut Option<Progress>,
) -> Result<Response> {
    let mut node = Node::start(parts).await?;
    let handle = node.handle().clone();
    let mut running = std::pin::pin!(handle.request(request));
    let outcome = loop {
        match (tokio::time::timeout(PROGRESS_INTERVAL, &mut running).await, &mut *progress) {
            (Ok(outcome), _) => break outcome,
            (Err(_), Some(show)) => handle.call(GetProgress {}).await.iter().for_each(show),
            (Err(_), None) => {}
        }
    };
    node.stop();
    match node.exited().await {
        Exit::Failed(cause) if outcome.is_err() => Err(cause),
        _ => outcome,
    }
}

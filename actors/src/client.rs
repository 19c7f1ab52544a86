//! How a command reaches its vessel: through the node if one runs, and by itself if not.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use creatura_ledger::{Denial, Digest};
use creatura_mesh::{Driver, Report, Synced};
use serde::de::DeserializeOwned;

use crate::api::{
    API_VERSION, Call, Claim, Claimed, GetProgress, Greeting, LINE_BYTES_MAX, Request, Response,
    RunErrand, Stop, Tell, Told,
};
use crate::home::Patience;
use crate::node::interrupted;
use crate::{Error, ErrorKind, Exit, Home, Lock, Node, Parts, machine, service};

/// A node that says nothing for this long is taken to be hung.
const GREETING_TIME_MAX: Duration = Duration::from_secs(15);
const ANSWER_TIME_MAX: Duration = Duration::from_secs(120);
/// How long to wait for a node that is restarting its keeper.
const UNAVAILABLE_TIME_MAX: Duration = Duration::from_secs(8);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
/// How long a claimant with no node leaves the home to others, while it is not its turn.
const DEFERRAL_TIME: Duration = Duration::from_millis(100);

/// Who ended up with a request.
pub(crate) enum Reached<T> {
    /// The node, which gave this answer.
    Node(T),
    /// Nobody: there is no node, and the caller now has the home.
    Home(Lock),
}

impl Home {
    /// Asks the vessel. With no node, this holds the home for that one request.
    pub fn call<C: Call + Clone>(&self, call: C) -> Result<C::Reply, Error> {
        match self.reach(&call)? {
            Reached::Node(reply) => Ok(reply),
            Reached::Home(lock) => {
                let me = self.identity()?;
                let mut ledger = self.open_ledger(&lock, &me)?;
                let response = service::answer(
                    &mut ledger,
                    &me,
                    None,
                    self.lives(),
                    call.into(),
                    machine::now(),
                )?;
                Ok(C::reply(response).expect("the service answers each request in kind"))
            }
        }
    }

    /// Stops the node and waits until the home is free. Returns its pid, if there was one.
    pub fn stop_node(&self) -> Result<Option<u32>, Error> {
        let Some(pid) = self.node_pid() else { return Ok(None) };
        self.reach(&Stop {})?;
        let patience = Patience::new();
        while self.node_pid() == Some(pid) {
            patience.pause(self)?;
        }
        Ok(Some(pid))
    }

    /// Has the node run an errand. With none running, the same actors run here over `driver`, and
    /// count the `remembered` addresses as the fleet's.
    pub fn run(
        &self,
        call: RunErrand,
        remembered: Vec<String>,
        driver: impl Driver + Clone + 'static,
        mut progress: impl FnMut(&Report),
    ) -> Result<(Synced, Digest), Error> {
        loop {
            if let Reached::Node(reply) = self.run_by_node(&call, &mut progress)? {
                return Ok(reply);
            }
            let mut parts = self.visiting_parts(driver.clone())?;
            parts.mesh.addresses.clone_from(&remembered);
            match block_on(run_by_visit(parts, call.clone(), &mut progress))? {
                // One started while the home was let go, so it takes over.
                Err(error) if error.kind() == ErrorKind::NodeRunning => {}
                outcome => return outcome,
            }
        }
    }

    /// Has the node make a claim. With none running, this asks the witnesses as [`Home::run`] would.
    pub fn claim(
        &self,
        mut call: Claim,
        remembered: Vec<String>,
        driver: impl Driver + Clone + 'static,
    ) -> Result<Claimed, Error> {
        let was_heard = |it: &Claimed| {
            !it.witnesses.is_empty() && !matches!(it.outcome, Err(Denial::Unwitnessed(_)))
        };
        loop {
            let claimed =
                self.ask_witnesses(call.clone(), was_heard, remembered.clone(), driver.clone())?;
            if claimed.deferral.is_none() {
                return Ok(claimed);
            }
            call.deferral = claimed.deferral;
            call.wait.iter_mut().for_each(|it| it.turn = claimed.turn);
            std::thread::sleep(DEFERRAL_TIME);
        }
    }

    /// The same for [`Tell`].
    pub fn tell(
        &self,
        remembered: Vec<String>,
        driver: impl Driver + Clone + 'static,
    ) -> Result<Told, Error> {
        self.ask_witnesses(Tell {}, |it| it.shortfall.is_none(), remembered, driver)
    }

    /// The same for any other request that asks the witnesses.
    pub fn ask<C: Call + Clone>(
        &self,
        call: C,
        remembered: Vec<String>,
        driver: impl Driver + Clone + 'static,
    ) -> Result<C::Reply, Error> {
        self.ask_witnesses(call, |_| true, remembered, driver)
    }

    fn ask_witnesses<C: Call + Clone>(
        &self,
        call: C,
        was_heard: impl Fn(&C::Reply) -> bool,
        remembered: Vec<String>,
        driver: impl Driver + Clone + 'static,
    ) -> Result<C::Reply, Error> {
        let since = machine::now();
        loop {
            if let Reached::Node(reply) = self.reach(&call)? {
                return Ok(reply);
            }
            let turn = self.await_turn()?;
            if self.node_pid().is_some() {
                continue;
            }
            let (tries, mut parts) = (!turn.was_unheard(since), self.visiting_parts(driver)?);
            parts.witness_time *= u32::from(tries);
            parts.mesh.addresses = remembered;
            let reply = block_on(run_by_visit(parts, call, &mut |_| {}))??;
            if tries && !was_heard(&reply) {
                turn.note_unheard();
            }
            return Ok(reply);
        }
    }

    fn run_by_node(
        &self,
        call: &RunErrand,
        progress: &mut impl FnMut(&Report),
    ) -> Result<Reached<(Synced, Digest)>, Error> {
        std::thread::scope(|scope| {
            let (done, outcome) = std::sync::mpsc::channel();
            scope.spawn(move || done.send(self.reach(call)));
            loop {
                match outcome.recv_timeout(PROGRESS_INTERVAL) {
                    Ok(outcome) => return outcome,
                    Err(std::sync::mpsc::RecvTimeoutError::Disconnected) => {
                        return Err(interrupted());
                    }
                    Err(_) => {}
                }
                if let Ok(Some(Response::GetProgress(report))) =
                    self.ask_node(&GetProgress {}.into())
                {
                    progress(&report);
                }
            }
        })
    }

    /// Tries the socket and the lock in turn until one of them works.
    pub(crate) fn reach<C: Call + Clone>(&self, call: &C) -> Result<Reached<C::Reply>, Error> {
        if !self.path().join("lock").exists() {
            // Says so if the home is empty, before anything is made in it.
            self.identity()?;
        }
        let (patience, mut request) = (Patience::new(), None);
        loop {
            match self.try_lock() {
                Ok(Some(lock)) => return Ok(Reached::Home(lock)),
                // From an agent's sandbox the home is read-only, but its node may be in reach.
                Err(error) if self.node_pid().is_none() => return Err(error),
                _ => {}
            }
            match self.ask_node(request.get_or_insert_with(|| call.clone().into())) {
                Ok(Some(response)) => {
                    return C::reply(response).map(Reached::Node).ok_or_else(interrupted);
                }
                Err(error)
                    if error.kind() != ErrorKind::Unavailable
                        || patience.waited() > UNAVAILABLE_TIME_MAX =>
                {
                    return Err(error);
                }
                Ok(None) | Err(_) => patience.pause(self)?,
            }
        }
    }

    /// `None` if no node took the request, so that it is safe to make again.
    fn ask_node(&self, request: &Request) -> Result<Option<Response>, Error> {
        let stream = match UnixStream::connect(self.socket_path()?) {
            Ok(stream) => stream,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(Error::other(
                    "this process may not use the node's socket; from an agent's sandbox, use its \
                     MCP tools from Creatura instead",
                ));
            }
            Err(_) => return Ok(None),
        };
        let hung = || {
            let pid = self.node_pid().map_or("PID".to_owned(), |pid| pid.to_string());
            Error::other(format!(
                "the node does not answer; if it is hung or suspended, end it with `kill -9 {pid}`, which loses nothing"
            ))
        };
        let timed_out = |error: &io::Error| {
            matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut)
        };
        let mut reader = BufReader::with_capacity(64 << 10, &stream);
        let Greeting { api, pid } = match receive(&mut reader, Some(GREETING_TIME_MAX)) {
            Ok(greeting) => greeting,
            Err(error) if timed_out(&error) => return Err(hung()),
            Err(_) => return Ok(None),
        };
        // Every version stops the same way, so that any command can replace any node.
        if api != API_VERSION && !matches!(request, Request::Stop(_)) {
            return Err(Error::other(format!(
                "the running node (pid {pid}) is another version of Creatura; restart it with \
                 `creatura down` and `creatura up`"
            )));
        }
        let mut line = serde_json::to_vec(request).map_err(Error::other)?;
        line.push(b'\n');
        if (&stream).write_all(&line).is_err() {
            return Ok(None);
        }
        let patience = Some(ANSWER_TIME_MAX).filter(|_| !request.needs_rounds());
        match receive::<Result<Response, Error>>(&mut reader, patience) {
            Ok(response) => response.map(Some),
            Err(error) if timed_out(&error) => Err(hung()),
            Err(_) => Err(interrupted()),
        }
    }
}

fn receive<T: DeserializeOwned>(
    reader: &mut BufReader<&UnixStream>,
    patience: Option<Duration>,
) -> io::Result<T> {
    // macOS refuses this once the other end has closed, when reading can no longer block.
    _ = reader.get_ref().set_read_timeout(patience);
    let mut line = Vec::new();
    reader.take(LINE_BYTES_MAX).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

async fn run_by_visit<C: Call>(
    parts: Parts,
    call: C,
    progress: &mut impl FnMut(&Report),
) -> Result<C::Reply, Error> {
    let mut node = Node::start(parts).await?;
    let handle = node.handle().clone();
    let mut running = std::pin::pin!(handle.call(call));
    let outcome = loop {
        match tokio::time::timeout(PROGRESS_INTERVAL, &mut running).await {
            Ok(outcome) => break outcome,
            Err(_) => handle.call(GetProgress {}).await.iter().for_each(&mut *progress),
        }
    };
    node.stop();
    match node.exited().await {
        Exit::Failed(cause) if outcome.is_err() => Err(cause),
        _ => outcome,
    }
}

/// Runs `future` on the kind of runtime that a node expects.
pub fn block_on<F: Future>(future: F) -> Result<F::Output, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    Ok(runtime.map_err(|error| Error::other(format!("can't start: {error}")))?.block_on(future))
}

//! The person's side of a crew.

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use creatura_actors::{Error, ErrorKind, Home, Result};
use creatura_agent::Halt;
use creatura_ledger::Name;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::storage::Storage;
use super::wire::{Ask, Call, Ending, Heard, Line, Pending, SOCKET, Seat};
use crate::Presence;
use crate::entries::roster;

/// For any answer but an ask's.
const ANSWER_TIME_MAX: Duration = Duration::from_secs(120);
const SILENT: &str = "the crew, which has not answered yet";
const POLL: Duration = Duration::from_millis(20);

/// Reaches the kernel of one home.
#[derive(Clone)]
pub struct CrewClient(pub(super) Home);

impl CrewClient {
    /// Nothing need be running.
    pub fn new(home: Home) -> Self {
        Self(home)
    }

    /// Whether a kernel runs there.
    pub fn is_up(&self) -> bool {
        self.connect().is_some()
    }

    /// Every seat of the fleet. One of this machine's is alive only if its kernel says so.
    pub fn roster(&self) -> Result<Vec<Seat>> {
        let (me, statuses) = (self.0.identity()?.vessel(), roster(&self.0)?);
        let pids: BTreeMap<Name, u32> = unless_down(self.call(&Call::Pids))?.unwrap_or_default();
        let seat = |status| {
            let mut seat = Seat { status, pid: None };
            if seat.status.author.vessel == me && seat.status.state == Presence::Alive {
                seat.pid = pids.get(&seat.status.author.name).copied();
                seat.status.state = seat.pid.map_or(Presence::Dormant, |_| Presence::Alive);
            }
            seat
        };
        Ok(statuses.into_iter().map(seat).collect())
    }

    /// Asks a seat of this machine. If `halt` is pulled, the ask is cancelled, and ends so.
    pub fn ask(&self, ask: Ask, halt: &Halt, hear: &mut dyn FnMut(Heard)) -> Result<Ending> {
        let (id, by, over) = (ask.id.to_string(), ask.by.clone(), Halt::default());
        let mut line = self.open(&Call::Ask(ask))?;
        self.answer::<()>(&mut line)?;
        _ = line.stream().set_read_timeout(None);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !over.is_pulled() && !halt.is_pulled() {
                    std::thread::sleep(POLL);
                }
                if halt.is_pulled() {
                    _ = self.cancel(Some(id), by);
                }
            });
            let ending = loop {
                match line.receive() {
                    Ok(Heard::Ended(ending)) => break Ok(ending),
                    Ok(heard) => hear(heard),
                    Err(error) => break Err(error),
                }
            };
            over.pull();
            ending
        })
    }

    /// Stops the ask whose id begins with `which`, or all of that seat's, or all. Gives their ids.
    pub fn cancel(&self, which: Option<String>, by: Name) -> Result<Vec<Name>> {
        self.call(&Call::Cancel(which, by))
    }

    /// Each seat of this machine with each tool that it declares, and that the kernel does not have.
    pub fn lacking_tools(&self) -> Result<Vec<(Name, String)>> {
        self.call(&Call::Lacks)
    }

    /// All that waits for a yes.
    pub fn pending(&self) -> Result<Vec<Pending>> {
        self.call(&Call::Pending)
    }

    /// Says yes or no to the one whose id begins so.
    pub fn settle(&self, id: &str, is_yes: bool) -> Result<Pending> {
        self.call(&Call::Settle(id.into(), is_yes))
    }

    /// Starts a seat's body afresh, and forgets its deaths.
    pub fn restart(&self, seat: Name) -> Result<()> {
        self.call(&Call::Restart(seat))
    }

    /// Uses `minds`, `services`, `schedules` or `watches` as the person, who needs nobody's yes.
    /// `docs/crew.md` gives their arguments. It works with no kernel too.
    pub fn order(&self, tool: &str, arguments: Value) -> Result<Value> {
        let order = Call::Order(tool.into(), arguments.clone());
        if let Some(answer) = unless_down(self.call(&order))? {
            return Ok(answer);
        }
        self.0.identity()?;
        Ok(Storage::new(&self.0).order(tool, arguments)?.0)
    }

    /// Stops the kernel and its bodies, and gives its process if there was one.
    pub fn down(&self) -> Result<Option<u32>> {
        let Some(mut line) = unless_down(self.open(&Call::Down))? else { return Ok(None) };
        let pid = self.answer(&mut line)?;
        // It closes the line once all have gone.
        _ = line.receive::<()>();
        Ok(Some(pid))
    }

    fn connect(&self) -> Option<UnixStream> {
        UnixStream::connect(self.0.socket_named(SOCKET).ok()?).ok()
    }

    pub(super) fn open(&self, call: &Call) -> Result<Line> {
        let why = "no crew is running here; start one with `creatura crew up --detach`";
        let line = Line::new(self.connect().ok_or(Error::new(ErrorKind::Unavailable, why))?);
        _ = line.stream().set_read_timeout(Some(ANSWER_TIME_MAX));
        line.send(call).map(|()| line)
    }

    fn call<T: DeserializeOwned>(&self, call: &Call) -> Result<T> {
        self.answer(&mut self.open(call)?)
    }

    fn answer<T: DeserializeOwned>(&self, line: &mut Line) -> Result<T> {
        self.0.waiting_for(|| SILENT.to_owned(), || line.answer())
    }
}

fn unless_down<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.kind() == ErrorKind::Unavailable => Ok(None),
        answer => answer.map(Some),
    }
}

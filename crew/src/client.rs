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
use crate::entries::roster;
use crate::{Kept, Presence, Talk};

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

    /// All that waits for a yes, here and on the machines that allow this one.
    pub fn pending(&self) -> Result<Vec<Pending>> {
        Ok([self.pending_here()?, self.pending_afar(None)?].concat())
    }

    /// Says yes or no to the one whose id begins so. Another machine has that from the cell `by`.
    pub fn settle(&self, id: &str, is_yes: bool, by: &Name) -> Result<Pending> {
        let is_here = self.pending_here()?.iter().any(|it| it.id.as_str().starts_with(id));
        let settled = match is_here {
            true => self.call(&Call::Settle(id.into(), is_yes))?,
            false => self.settle_afar(id, is_yes, by)?,
        };
        settled.ok_or_else(|| {
            err!("`{id}` names no one thing that waits for this machine's yes; `creatura crew approve` lists them")
        })
    }

    fn pending_here(&self) -> Result<Vec<Pending>> {
        Ok(unless_down(self.call(&Call::Pending))?.unwrap_or_default())
    }

    /// What one seat of this machine remembers, or each.
    pub fn memory(&self, seat: Option<&Name>) -> Result<Vec<Kept>> {
        self.storage()?.memory(seat)
    }

    /// Erases these records of a seat's, or with none all, and the kept asks that saw them. Gives
    /// their keys, and how many asks that was.
    pub fn purge(&self, seat: &Name, keys: &[String]) -> Result<(Vec<String>, usize)> {
        let all = self.memory(Some(seat))?.into_iter().filter_map(|it| Some((it.key, it.text?)));
        let records = Vec::from_iter(all.filter(|(key, _)| keys.is_empty() || keys.contains(key)));
        let found = Vec::from_iter(records.iter().map(|(key, _)| key.clone()));
        match keys.iter().find(|key| !found.contains(key)) {
            Some(key) => {
                bail!("{seat} keeps nothing under {key}; `creatura crew memory` lists the keys")
            }
            None => Ok((found, self.storage()?.purge(seat, &records)?)),
        }
    }

    /// The last `count` kept asks of which `is_meant` holds, oldest first.
    pub fn replies(&self, count: usize, is_meant: impl Fn(&Ask) -> bool) -> Result<Vec<Talk>> {
        let storage = self.storage()?;
        let last = Vec::from_iter(storage.all_talks().filter(|it| is_meant(&it.ask)).take(count));
        Ok(last.into_iter().rev().collect())
    }

    /// The variables that hold the keys of its minds and its services.
    pub fn key_variables(&self) -> Result<Vec<String>> {
        Storage::new(&self.0).key_variables()
    }

    fn storage(&self) -> Result<Storage> {
        self.0.identity().map(|_| Storage::new(&self.0))
    }

    /// Starts a seat's body afresh, and forgets its deaths.
    pub fn restart(&self, seat: Name) -> Result<()> {
        self.call(&Call::Restart(seat))
    }

    /// Uses `minds`, `services`, `schedules`, `watches` or `allowed` as the person, who needs nobody's yes.
    /// `docs/crew.md` gives their arguments. It works with no kernel too.
    pub fn order(&self, tool: &str, arguments: Value) -> Result<Value> {
        let order = Call::Order(tool.into(), arguments.clone());
        if let Some(answer) = unless_down(self.call(&order))? {
            return Ok(answer);
        }
        Ok(self.storage()?.order(tool, arguments)?.0)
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

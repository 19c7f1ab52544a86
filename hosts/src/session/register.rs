//! Which session a process speaks for, so that one agent is one holder.
//!
//! Each event notes its session under the tool's id for it, and under the agent's process. A new
//! process finds the first when it resumes. The agent's own children find the second.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use creatura_actors::{Result, machine};
use creatura_board::Process;
use creatura_board::session::SessionAct;
use creatura_ledger::{Digest, Name};
use serde::{Deserialize, Serialize};

use super::shell::EDITED;
use super::speaker::CALLS;
use super::{Sessions, get, put};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const BY_ID: &str = "by-id";
const BY_PROCESS: &str = "by-process";
/// A session that has had no event for this long is forgotten.
const AGE_MAX: Duration = DAY.saturating_mul(30);

/// A session, as its last event left it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attendee {
    /// Its tool.
    pub tool: String,
    /// Its cell.
    pub cell: Name,
    /// Its name in the ledger, which is the tool's first id for it.
    pub session: Name,
    /// Its agent's process.
    pub process: Option<Process>,
    /// Where it works.
    pub folder: PathBuf,
    /// The tool's id for the subagent whose event that was. Its prompts are no person's.
    pub subagent: Option<String>,
    /// The tool's id for it at that event.
    #[serde(default)]
    id: String,
    /// Whether that event was its end.
    pub has_ended: bool,
    /// Whether its process has had other sessions.
    pub(super) has_company: bool,
}

/// What an event says of how its session is related to those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kinship {
    /// Nothing: a new id is a new session.
    #[default]
    None,
    /// It is an old session, now in this process.
    Resumed,
    /// The same, in place of the one that the process had.
    Switched,
    /// A new id is its process's last session, as after a clear.
    Last,
    /// The same, if its process has had no other.
    Only,
}

/// What a tool says of the session that an event is from.
#[derive(Clone, Debug)]
pub struct Arrival {
    /// Who it is, if it is new.
    pub attendee: Attendee,
    /// The id of the session that it is part of, as a subagent is.
    pub parent: Option<String>,
    /// See [`Kinship`].
    pub kinship: Kinship,
    /// Its name in the ledger, if the user has chosen one.
    pub session: Option<Name>,
}

impl Arrival {
    /// With no process, and part of no other. An `id` that can be no name is hashed.
    pub fn new(tool: &str, id: &str, cell: Name, folder: PathBuf) -> Self {
        let hash = || Digest::of("creatura session id", &[id.as_bytes()]).to_string().parse();
        let session = id.parse().or_else(|_| hash()).expect("a hash is a name");
        let attendee = Attendee {
            tool: tool.into(),
            cell,
            session,
            process: None,
            folder,
            subagent: None,
            id: id.into(),
            has_ended: false,
            has_company: false,
        };
        Self { attendee, parent: None, kinship: Kinship::None, session: None }
    }
}

impl Sessions {
    /// Says who `arrival` is, and remembers that. `None` if it is the end of an id that its session
    /// has left behind.
    pub fn register(&self, arrival: Arrival) -> Result<Option<Attendee>> {
        let Arrival { attendee: mut who, parent, kinship, session } = arrival;
        let (tool, cell, process) = (who.tool.clone(), who.cell.clone(), who.process);
        let find = |id: &str| self.attendee(&tool, id, process).filter(|it| it.cell == cell);
        let latest = |known: &Attendee| find(&latest_id(&known.session)).filter(|it| !it.has_ended);
        let last = process.and_then(|it| self.attendee_in(it)).filter(|it| it.cell == cell);
        let (mut known, mut filed_as) = (find(&who.id), who.id.clone());
        // One conversation can be resumed beside the agent that still has it. That makes two.
        let is_in_use = |known: &Attendee| {
            let other = latest(known).and_then(|latest| latest.process);
            other.is_some_and(|it| Some(it) != process && machine::lives(it) == Some(true))
        };
        if let Some(process) = process {
            let own = own_id(&who.id, process);
            if self.attendee(&tool, &own, None).is_some() {
                filed_as = own;
            } else if matches!(kinship, Kinship::Resumed | Kinship::Switched)
                && known.as_ref().is_some_and(is_in_use)
            {
                let session = format!("{}-{}", who.session, process.pid).parse();
                (known, filed_as, who.session) =
                    (None, own, session.unwrap_or_else(|_| machine::fresh_session()));
            }
        }
        who.subagent = parent
            .as_ref()
            .map(|_| who.id.clone())
            .or(known.as_ref().and_then(|it| it.subagent.clone()));
        let is_main = who.subagent.is_none();
        if who.has_ended
            && is_main
            && known
                .as_ref()
                .and_then(latest)
                .is_some_and(|it| it.id != who.id && !it.id.is_empty())
        {
            return Ok(None);
        }
        let is_last =
            |it: &Attendee| kinship == Kinship::Last || kinship == Kinship::Only && !it.has_company;
        // A tool may number its subagents afresh in each session.
        let known = parent.as_deref().map_or(known, find).or(last.clone().filter(is_last));
        if known.is_none() {
            self.forget_old_sessions();
        }
        let named = parent
            .map(|parent| Arrival::new(&tool, &parent, cell.clone(), PathBuf::new()).attendee);
        who.session = session.or(known.or(named).map(|it| it.session)).unwrap_or(who.session);
        who.has_ended &= is_main;
        who.has_company =
            last.as_ref().is_some_and(|it| it.has_company || it.session != who.session);
        if let Some(left) = last
            .filter(|it| kinship == Kinship::Switched && it.session != who.session && !it.has_ended)
        {
            self.spool(&left.event(SessionAct::End(None)))?;
            self.file(&latest_id(&left.session), &Attendee { has_ended: true, ..left })?;
        }
        self.file(&filed_as, &who)?;
        if is_main {
            self.file(&latest_id(&who.session), &who)?;
        }
        if let Some(process) = process {
            renew(&self.folder(BY_PROCESS)?.join(process_name(process)), &who)?;
        }
        Ok(Some(who))
    }

    /// The session that `tool` knows by `id`, in `process` if that has one of its own.
    pub(super) fn attendee(
        &self,
        tool: &str,
        id: &str,
        process: Option<Process>,
    ) -> Option<Attendee> {
        let find = |id: &str| get(&self.path(BY_ID).join(id_name(tool, id)));
        process.and_then(|process| find(&own_id(id, process))).or_else(|| find(id))
    }

    /// The session of the last event from `process`.
    pub(super) fn attendee_in(&self, process: Process) -> Option<Attendee> {
        get(&self.path(BY_PROCESS).join(process_name(process)))
    }

    pub(super) fn knows_any_process(&self) -> bool {
        self.path(BY_PROCESS).exists()
    }

    fn file(&self, id: &str, who: &Attendee) -> Result<()> {
        renew(&self.folder(BY_ID)?.join(id_name(&who.tool, id)), who)
    }

    /// It looks once a day.
    fn forget_old_sessions(&self) {
        let age =
            |path: &Path| path.metadata().and_then(|meta| meta.modified()).ok()?.elapsed().ok();
        let swept = self.path("swept");
        if age(&swept).is_some_and(|age| age < DAY) || fs::write(swept, "\n").is_err() {
            return;
        }
        let folders =
            [BY_ID, BY_PROCESS, CALLS, EDITED, "told"].map(|it| fs::read_dir(self.path(it)));
        let files = folders.into_iter().flatten().flatten().flatten().map(|file| file.path());
        files.filter(|path| age(path) > Some(AGE_MAX)).for_each(|path| _ = fs::remove_file(path));
    }
}

/// Replacing a file makes ext4 write it out at once, so one that is right is only touched.
fn renew(path: &Path, who: &Attendee) -> Result<()> {
    let touch = || fs::File::open(path)?.set_modified(SystemTime::now());
    let is_right = get::<Attendee>(path).as_ref() == Some(who);
    if is_right && touch().is_ok() { Ok(()) } else { put(path, who) }
}

/// Under which a session's latest event is noted, whatever id that had.
fn latest_id(session: &Name) -> String {
    format!("\n{session}")
}

/// Under which a conversation is noted that `process` has resumed beside another.
fn own_id(id: &str, process: Process) -> String {
    format!("{id}\n{}", process_name(process))
}

fn id_name(tool: &str, id: &str) -> String {
    Digest::of("creatura session id", &[tool.as_bytes(), id.as_bytes()]).to_string()
}

fn process_name(process: Process) -> String {
    format!("{}-{:x}-{:x}", process.pid, process.birth, process.realm)
}

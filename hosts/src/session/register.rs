//! Which session a process speaks for, so that one agent is one holder.
//!
//! Each event notes its session under the tool's id for it, and under the agent's process. A new
//! process finds the first when it resumes. The agent's own children find the second.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use creatura_actors::{Result, machine};
use creatura_board::Process;
use creatura_ledger::{Digest, Name};
use serde::{Deserialize, Serialize};

use super::{Sessions, get, put};

const BY_ID: &str = "by-id";
const BY_PROCESS: &str = "by-process";
/// A session that has had no event for this long is forgotten.
const AGE_MAX: Duration = Duration::from_secs(30 * 24 * 60 * 60);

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
    /// Whether that event was a subagent's, whose prompts are no person's.
    pub is_subagent: bool,
    /// Whether that event was its end.
    pub has_ended: bool,
    /// Whether its process has had other sessions.
    has_company: bool,
}

/// What an event says of how its session is related to those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kinship {
    /// Nothing: a new id is a new session.
    #[default]
    None,
    /// It is an old session, now in this process.
    Resumed,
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
    /// The tool's id for it.
    pub id: String,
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
            is_subagent: false,
            has_ended: false,
            has_company: false,
        };
        Self { attendee, id: id.into(), parent: None, kinship: Kinship::None, session: None }
    }
}

impl Sessions {
    /// Says who `arrival` is, and remembers that.
    pub fn register(&self, arrival: Arrival) -> Result<Attendee> {
        let Arrival { attendee: mut who, mut id, parent, kinship, session } = arrival;
        let find = |id: &str| self.attendee(&who.tool, id).filter(|it| it.cell == who.cell);
        let last = who.process.and_then(|it| self.attendee_in(it)).filter(|it| it.cell == who.cell);
        let mut known = find(&id);
        // One conversation can be resumed beside the agent that still has it. That makes two.
        let is_in_use = |known: &Attendee| {
            let latest = find(&latest_id(&known.session)).filter(|it| !it.has_ended);
            let process = latest.and_then(|latest| latest.process);
            process.is_some_and(|it| Some(it) != who.process && machine::lives(it) == Some(true))
        };
        if let Some(process) = who.process {
            let own_id = format!("{id}\n{}", process_name(process));
            if let Some(own) = find(&own_id) {
                (known, id) = (Some(own), own_id);
            } else if kinship == Kinship::Resumed && known.as_ref().is_some_and(is_in_use) {
                let session = format!("{}-{}", who.session, process.pid).parse();
                (known, id, who.session) =
                    (None, own_id, session.unwrap_or_else(|_| machine::fresh_session()));
            }
        }
        let is_subagent = parent.is_some() || known.as_ref().is_some_and(|it| it.is_subagent);
        let is_last =
            |it: &Attendee| kinship == Kinship::Last || kinship == Kinship::Only && !it.has_company;
        let known = known.or_else(|| find(parent.as_ref()?)).or(last.clone().filter(is_last));
        if known.is_none() {
            self.forget_old_sessions();
        }
        who.session = session.or(known.map(|attendee| attendee.session)).unwrap_or(who.session);
        who.has_company = last.is_some_and(|it| it.has_company || it.session != who.session);
        who.is_subagent = is_subagent;
        for id in [id, latest_id(&who.session)] {
            renew(&self.folder(BY_ID)?.join(id_name(&who.tool, &id)), &who)?;
        }
        if let Some(process) = who.process {
            renew(&self.folder(BY_PROCESS)?.join(process_name(process)), &who)?;
        }
        Ok(who)
    }

    /// The session that `tool` knows by `id`.
    pub fn attendee(&self, tool: &str, id: &str) -> Option<Attendee> {
        get(&self.path(BY_ID).join(id_name(tool, id)))
    }

    /// The last session of the nearest agent among this process's ancestors.
    pub fn attendee_above(&self) -> Option<Attendee> {
        if !self.path(BY_PROCESS).exists() {
            return None;
        }
        let attendee = |pid| self.attendee_in(machine::process(pid)?).filter(|it| !it.has_ended);
        machine::ancestors().find_map(|(pid, _)| attendee(pid))
    }

    fn attendee_in(&self, process: Process) -> Option<Attendee> {
        get(&self.path(BY_PROCESS).join(process_name(process)))
    }

    fn forget_old_sessions(&self) {
        let folders = [BY_ID, BY_PROCESS, "told"].map(|it| fs::read_dir(self.path(it)));
        for file in folders.into_iter().flatten().flatten().flatten() {
            let age = file.metadata().and_then(|meta| meta.modified()).map(|time| time.elapsed());
            if matches!(age, Ok(Ok(age)) if age > AGE_MAX) {
                _ = fs::remove_file(file.path());
            }
        }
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

fn id_name(tool: &str, id: &str) -> String {
    Digest::of("creatura session id", &[tool.as_bytes(), id.as_bytes()]).to_string()
}

fn process_name(process: Process) -> String {
    format!("{}-{:x}-{:x}", process.pid, process.birth, process.realm)
}

/// The program that ran this one: the nearest ancestor that is not a mere go-between. Its
/// command must hold `word`, which tells it from a process that has adopted this one.
pub(crate) fn calling_agent(word: &str) -> Option<Process> {
    let is_go_between = |words: &[OsString]| {
        let name = words.first().and_then(|word| Path::new(word).file_name()?.to_str());
        // A shell with no command or script is a person's.
        let has_operand = words.iter().skip(1).any(|it| !it.as_encoded_bytes().starts_with(b"-"));
        has_operand
            && matches!(name, Some("sh" | "bash" | "dash" | "zsh" | "fish" | "ksh" | "timeout"))
    };
    let (pid, words) = machine::ancestors().find(|(_, words)| !is_go_between(words))?;
    machine::process(pid)
        .filter(|_| words.first().is_some_and(|it| it.to_string_lossy().contains(word)))
}

//! For which session a command or an MCP call speaks. One process may have many, as Codex's daemon
//! and a Hermes gateway do, so an id that comes with the call counts before the process.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use creatura_actors::{Result, machine};
use creatura_board::{Process, WorkKey};
use creatura_ledger::Digest;

use super::{Arrival, Attendee, Sessions, get, put};
use crate::tool::AgentTool;

pub(super) const CALLS: &str = "calls";
/// How long after its hook a call may reach the MCP server.
const CALL_TIME_MAX: Duration = Duration::from_secs(60);

impl Sessions {
    /// The session of the nearest agent among this process's ancestors, given each tool's `ids` for
    /// the session that is calling.
    pub fn speaker(&self, ids: &[(AgentTool, String)]) -> Option<Attendee> {
        if !self.knows_any_process() {
            return None;
        }
        let in_process = |last: Attendee| {
            let Some((tool, id)) = ids.iter().find(|(tool, _)| tool.name() == last.tool) else {
                return Some(last);
            };
            let named =
                self.attendee(&last.tool, id, last.process).filter(|it| it.process == last.process);
            named.or_else(|| {
                let mut new = Arrival::new(&last.tool, id, last.cell.clone(), ".".into()).attendee;
                new.process = last.process;
                // A thread of Codex's that no hook has told of is none of the others.
                Some(if *tool == AgentTool::Codex { new } else { last })
            })
        };
        let agents =
            machine::ancestors().filter_map(|(pid, _)| self.attendee_in(machine::process(pid)?));
        // From inside a sandbox no process can be seen.
        let unseen = ids.iter().filter_map(|(tool, id)| self.attendee(tool.name(), id, None));
        let unseen =
            unseen.filter(|it| it.process.is_some_and(|it| machine::lives(it) != Some(false)));
        agents.filter_map(in_process).chain(unseen).find(|attendee| !attendee.has_ended)
    }

    /// Notes that `who` is about to claim `key` over MCP, if its process has other sessions. Most
    /// tools' calls don't say whose they are.
    pub(super) fn expect_call(&self, who: &Attendee, key: Option<&WorkKey>) -> Result<()> {
        if !who.has_company || who.tool == AgentTool::Codex.name() {
            return Ok(());
        }
        let time = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        put(&self.folder(CALLS)?.join(format!("{}-{time:024}", call_name(who, key))), who)
    }

    /// The session beside `last` that was about to claim `key`. Each note serves one call.
    pub fn claimant(&self, last: Attendee, key: Option<&WorkKey>) -> Attendee {
        let (name, files) = (call_name(&last, key), fs::read_dir(self.path(CALLS)));
        let files = files.into_iter().flatten().flatten();
        let mut notes = Vec::from_iter(
            files
                .filter(|it| it.file_name().to_string_lossy().starts_with(&name))
                .map(|it| it.path()),
        );
        notes.sort();
        let take = |note: &Path| {
            let (age, who) = (
                note.metadata().and_then(|it| it.modified()).ok()?.elapsed().unwrap_or_default(),
                get(note),
            );
            who.filter(|_| fs::remove_file(note).is_ok() && age < CALL_TIME_MAX)
        };
        // A call that was refused or cancelled has left an earlier note.
        notes.iter().rev().find_map(|note| take(note)).unwrap_or(last)
    }
}

fn call_name(who: &Attendee, key: Option<&WorkKey>) -> String {
    let call = format!("{:?}", (who.process, key.map(WorkKey::as_str)));
    Digest::of("creatura call", &[call.as_bytes()]).short()
}

/// The nearest ancestor that is not a mere go-between, with its command.
fn caller() -> Option<(u32, Vec<OsString>)> {
    let is_go_between = |words: &[OsString]| {
        let name = words.first().and_then(|word| Path::new(word).file_name()?.to_str());
        // A shell with no command or script is a person's.
        let has_operand = words.iter().skip(1).any(|it| !it.as_encoded_bytes().starts_with(b"-"));
        has_operand
            && matches!(name, Some("sh" | "bash" | "dash" | "zsh" | "fish" | "ksh" | "timeout"))
    };
    machine::ancestors().find(|(_, words)| !is_go_between(words))
}

/// The program that ran this one. Its command must hold `word`, which tells it from a process that
/// has adopted this one.
pub(crate) fn calling_agent(word: &str) -> Option<Process> {
    let (pid, words) = caller()?;
    machine::process(pid)
        .filter(|_| words.first().is_some_and(|it| it.to_string_lossy().contains(word)))
}

/// Whether that is the server which Codex's terminals and editors share.
pub(crate) fn is_shared_daemon() -> bool {
    caller().is_some_and(|(_, words)| words.iter().any(|word| word == "app-server"))
}

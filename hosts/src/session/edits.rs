//! A tool's call that is about to be made, and whether it must be stopped.

use std::mem::replace;
use std::path::{Path, PathBuf};
use std::time::Duration;

use creatura_actors::{Result, machine};
use creatura_board::session::{ClaimKind, RepoFile, SessionAct, SessionQuery};
use creatura_board::{ClaimRef, ClaimView, WorkKey};
use creatura_front::words;
use creatura_ledger::{CellId, Digest, Timestamp};
use serde::{Deserialize, Serialize};

use super::Session;

/// One reply may edit a file many times, all before its model has read the first warning. So the
/// way is open only to a call that was stopped before, or after this long.
const READING_TIME: Duration = Duration::from_secs(3);
/// Warnings that a session remembers.
const WARNED_MAX: usize = 1000;

/// The call of a tool.
#[derive(Default)]
pub struct Call {
    /// The files that it says it will edit.
    pub files: Vec<String>,
    /// Whether it may edit any others.
    pub is_shell: bool,
    /// The task that it claims.
    pub claims: Option<WorkKey>,
    /// Whether it goes to Creatura's MCP server, to claim or take something.
    pub claims_by_mcp: bool,
    /// What tells it from another.
    pub input: Option<Digest>,
}

/// A file, with its whole path.
pub type Located = (RepoFile, PathBuf);

/// A file or a task that another has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reserved {
    /// The file.
    pub file: Option<RepoFile>,
    /// The task, or that for which the file is reserved.
    pub task: Option<WorkKey>,
    /// Who has it, in words.
    pub holder: String,
    /// One of this session's own agents has none.
    pub(super) claim: Option<ClaimRef>,
}

impl Reserved {
    pub(super) fn by((file, claim): (RepoFile, ClaimView)) -> Self {
        let task = (claim.kind() == ClaimKind::Task).then(|| claim.work.key.clone());
        Self { file: Some(file), task, holder: words::holder(&claim), claim: Some(claim.name()) }
    }

    /// The file's path, or else the task's key.
    pub fn subject(&self) -> &str {
        let path = self.file.as_ref().map(|file| file.path.as_str());
        path.or(self.task.as_ref().map(WorkKey::as_str)).unwrap_or_default()
    }
}

/// Others' files of which a session was warned.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Warnings(Vec<Warned>);

#[derive(Serialize, Deserialize)]
struct Warned {
    about: Reserved,
    /// The subagent that was.
    agent: Option<String>,
    time: Timestamp,
    calls: Vec<Option<Digest>>,
    is_edited: bool,
}

impl Warnings {
    fn find(&mut self, about: &Reserved, agent: &Option<String>) -> &mut Warned {
        let known = self.0.iter().position(|it| it.about == *about && it.agent == *agent);
        let index = known.unwrap_or_else(|| {
            self.0.drain(..self.0.len().saturating_sub(WARNED_MAX));
            let (about, agent) = (about.clone(), agent.clone());
            self.0.push(Warned {
                about,
                agent,
                time: machine::now(),
                calls: Vec::new(),
                is_edited: false,
            });
            self.0.len() - 1
        });
        &mut self.0[index]
    }

    /// Those of `rivals` of which `agent` may not have read a warning. It has one now.
    fn unread(
        &mut self,
        rivals: &[Reserved],
        agent: &Option<String>,
        call: Option<Digest>,
    ) -> Vec<Reserved> {
        let mut is_unread = |rival: &&Reserved| {
            let warned = self.find(rival, agent);
            let is_read = warned.is_edited
                || warned.calls.contains(&call)
                || machine::now().since(warned.time) >= READING_TIME;
            warned.calls.extend((!is_read).then_some(call));
            !is_read
        };
        rivals.iter().filter(&mut is_unread).cloned().collect()
    }

    /// Notes that `agent` edits `rivals` all the same, and keeps those that it had not before.
    pub(super) fn pass(&mut self, rivals: &mut Vec<Reserved>, agent: &Option<String>) {
        rivals.retain(|rival| !replace(&mut self.find(rival, agent).is_edited, true));
    }
}

impl Session {
    /// Those of `paths` that are in a work tree.
    pub fn locate(&mut self, paths: &[impl AsRef<Path>]) -> Result<Vec<Located>> {
        let files = paths.iter().filter_map(|path| self.scope.file(path.as_ref()).transpose());
        let mut files = files.collect::<Result<Vec<_>>>()?;
        files.sort();
        files.dedup();
        if !files.is_empty() {
            self.place()?;
        }
        Ok(files)
    }

    /// It is about to make a `call` that edits `files`, if any. Gives what it must be stopped for:
    /// all that others hold if it `refuses`, and otherwise what it may not have read a warning of.
    pub fn edit(&self, files: &[Located], call: &Call, refuses: bool) -> Result<Vec<Reserved>> {
        let (agent, names) =
            (&self.who.subagent, Vec::from_iter(files.iter().map(|it| it.0.clone())));
        let act = if files.is_empty() { SessionAct::Work } else { SessionAct::Edit(names.clone()) };
        // A sign of life is of no use later.
        let acts = match act {
            SessionAct::Work => vec![act],
            edit => self.all.spool(&self.event(edit)).map(|()| Vec::new())?,
        };
        let claimed = self.remembering(|told| {
            told.team.enter(agent);
            if call.is_shell {
                told.begin_command();
            }
            Ok(call.claims.as_ref().and_then(|key| told.team.claim(agent, key)))
        })?;
        if claimed.is_some() {
            return Ok(Vec::from_iter(claimed));
        } else if call.claims_by_mcp {
            self.all.expect_call(&self.who, call.claims.as_ref())?;
        }
        let rivals = self.ask(acts, SessionQuery { files: names.clone(), ..self.query() })?.rivals;
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let mut rivals = Vec::from_iter(rivals.into_iter().map(Reserved::by));
        let (is_contested, free) = (!rivals.is_empty(), free_among(&names, &rivals));
        let stops = self.remembering(|told| {
            rivals.extend(names.iter().filter_map(|file| told.team.rival(agent, file)));
            let stops = if refuses {
                rivals.clone()
            } else {
                told.warned.unread(&rivals, agent, call.input)
            };
            if stops.is_empty() {
                told.warned.pass(&mut rivals, agent);
                told.note_edits(agent, &names);
            }
            Ok(stops)
        })?;
        if stops.is_empty() {
            files.iter().try_for_each(|(_, path)| self.all.expect_edit(path))?;
            if is_contested {
                self.ask(trespassing(&rivals, free), self.query())?;
            }
        }
        Ok(stops)
    }

    /// What [`Session::edit`] would give by what this vessel last knew, for when its ledger does not
    /// answer. `cell` is this session's.
    pub fn last_known(
        &self,
        cell: CellId,
        files: &[Located],
        call: &Call,
        refuses: bool,
    ) -> impl FnOnce() -> Vec<Reserved> + Send + use<> {
        let (all, who, files, input) =
            (self.all.clone(), self.who.clone(), files.to_vec(), call.input);
        move || {
            let reservations = if files.is_empty() { Vec::new() } else { all.0.reservations() };
            let rival = |(file, _): Located| {
                Some((file.clone(), file.rival_among(&reservations, cell, &who.session)?))
            };
            let rivals = Vec::from_iter(files.into_iter().filter_map(rival).map(Reserved::by));
            if refuses || rivals.is_empty() {
                return rivals;
            }
            let unread = all.remembering(who.holder(), |told| {
                Ok(told.warned.unread(&rivals, &who.subagent, input))
            });
            unread.unwrap_or_default()
        }
    }
}

pub(super) fn free_among(files: &[RepoFile], rivals: &[Reserved]) -> Vec<RepoFile> {
    files
        .iter()
        .filter(|file| rivals.iter().all(|it| it.file.as_ref() != Some(file)))
        .cloned()
        .collect()
}

/// What warns the holders of `rivals`, and reserves the `free` files.
pub(super) fn trespassing(rivals: &[Reserved], free: Vec<RepoFile>) -> Vec<SessionAct> {
    let theirs = rivals.iter().filter(|it| it.claim.is_some()).filter_map(|it| it.file.clone());
    theirs.map(SessionAct::Trespass).chain([SessionAct::Edit(free)]).collect()
}

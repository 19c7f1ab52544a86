//! Agent tools' sessions, as their hooks see them.
//!
//! A hook has under a second, and may be cut short at any point. So it first leaves its event in
//! the home's spool, and then has the ledger record all that is there. `docs/integrations.md` is
//! the manual.

mod news;
mod register;
mod spool;

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use creatura_actors::client::ClaimRequest;
use creatura_actors::files::{make_folder, open_lock};
use creatura_actors::{Client, Error, Home, Result, machine};
use creatura_board::session::{
    ClaimKind, RepoFile, SessionAct, SessionEvent, SessionQuery, SessionReport,
};
use creatura_board::{Repo, Work, WorkKey};
use creatura_ledger::{Digest, Name};
use pollster::FutureExt;

use self::news::Told;
pub use self::news::{News, Reserved};
pub(crate) use self::register::calling_agent;
pub use self::register::{Arrival, Attendee, Kinship};

/// The sessions of one home.
#[derive(Clone)]
pub struct Sessions(pub Home);

/// A session, for the length of one event.
pub struct Session {
    /// The sessions of its home.
    pub all: Sessions,
    /// Who it is.
    pub who: Attendee,
    /// Where it works.
    pub repo: Option<Repo>,
    /// The branch there.
    pub branch: Option<String>,
    /// See [`SessionEvent::idle`], whose default this is unless set.
    pub idle: Option<Duration>,
}

impl Session {
    /// It starts, or its model has lost what it was told. Only offers are news unless `briefs`.
    pub fn start(&self, briefs: bool) -> Result<News> {
        self.remembering(|told| {
            told.forget();
            let report = self.survey(told)?;
            Ok(if briefs { told.learn(report) } else { told.learn_offers(report) })
        })
    }

    /// It is given the prompt `text`, and takes the offers that this names, calling `on_claim` before each. Only `shared` is
    /// written down.
    pub fn prompt(&self, text: &str, shared: Option<String>, on_claim: impl Fn()) -> Result<News> {
        self.all.spool(&self.event(SessionAct::Prompt(shared)))?;
        let Attendee { cell, session, .. } = &self.who;
        self.remembering(|told| {
            let (mut report, mut named) = (self.survey(told)?, Vec::new());
            for offered in report.offers.iter().filter(|it| news::names(text, &it.offer.work)) {
                let Work { key, repo } = offered.offer.work.clone();
                let mut client = Client::new(self.all.0.clone())
                    .speaking_as(cell.clone(), Some(session.clone()));
                client.process = self.who.process;
                on_claim();
                let taken =
                    client.ask(&ClaimRequest::offer(Some(key), repo), None, |_| {}).block_on()?;
                named.push((offered.clone(), taken.err()));
            }
            if !named.is_empty() {
                report = self.survey(told)?;
            }
            let mut refused = report.others.clone();
            refused.retain(|it| it.kind() == ClaimKind::Task && news::names(text, &it.work));
            Ok(News { named, refused, ..told.learn(report) })
        })
    }

    /// It is about to use a tool that edits `files`, if any. Gives those for which it must be
    /// stopped, each with its holder: all that others hold if it `refuses`, and otherwise those of
    /// which it may not have read a warning. `call` is all that the tool is given.
    pub fn edit(&self, files: Vec<RepoFile>, call: &str, refuses: bool) -> Result<Vec<Reserved>> {
        if files.is_empty() {
            self.all.attend(vec![self.event(SessionAct::Work)], None)?;
            return Ok(Vec::new());
        }
        self.all.spool(&self.event(SessionAct::Edit(files.clone())))?;
        let query = SessionQuery { files: files.clone(), ..self.query() };
        let rivals = self.all.attend(Vec::new(), Some(query))?.rivals;
        if refuses || rivals.is_empty() {
            return Ok(rivals);
        }
        let is_free = |file: &RepoFile| rivals.iter().all(|(it, _)| it != file);
        let free = SessionAct::Edit(files.into_iter().filter(is_free).collect());
        let call = Digest::of("creatura call", &[call.as_bytes()]);
        let (stops, trespasses) =
            self.remembering(|told| Ok(told.weigh(rivals, call, machine::now())))?;
        if stops.is_empty() {
            let acts = trespasses.into_iter().map(SessionAct::Trespass).chain([free]);
            self.all.attend(acts.map(|act| self.event(act)).collect(), None)?;
        }
        Ok(stops)
    }

    /// It ends a turn, of which `shared` is written down. Turns with one `id` count as one.
    pub fn turn(&self, id: Option<&str>, shared: Option<String>) -> Result<()> {
        let mut event = self.event(SessionAct::Turn(shared));
        if let Some(id) = id {
            event.id = Digest::of("creatura turn", &[&self.id().0, id.as_bytes()]);
        }
        self.all.spool(&event).and_then(|()| self.all.drain_events())
    }

    /// It ends, and hands off all that it holds but `kept`.
    pub fn end(&self, kept: Option<WorkKey>) -> Result<()> {
        self.all.spool(&self.event(SessionAct::End(kept))).and_then(|()| self.all.drain_events())
    }

    fn id(&self) -> Digest {
        let names = [&self.who.cell, &self.who.session].map(|name: &Name| name.as_str().as_bytes());
        Digest::of("creatura attendee", &names)
    }

    fn event(&self, act: SessionAct) -> SessionEvent {
        let Attendee { cell, session, process, .. } = self.who.clone();
        let event =
            SessionEvent::new(Digest(machine::random()), machine::now(), cell, session, act);
        let idle = self.idle.unwrap_or(event.idle);
        SessionEvent {
            process,
            repo: self.repo.clone(),
            branch: self.branch.clone(),
            idle,
            ..event
        }
    }

    fn query(&self) -> SessionQuery {
        let query = SessionQuery::new(self.who.cell.clone(), self.who.session.clone());
        SessionQuery { repo: self.repo.clone(), ..query }
    }

    fn survey(&self, told: &Told) -> Result<SessionReport> {
        let query = SessionQuery { surveys: true, known: told.claims(), ..self.query() };
        self.all.attend(Vec::new(), Some(query))
    }

    /// What it has been told is kept only once `work` has its answer, so a hook that gives up on
    /// the node loses no news. A file that is cut short reads as nothing told.
    fn remembering<T>(&self, work: impl FnOnce(&mut Told) -> Result<T>) -> Result<T> {
        let path = self.all.folder("told")?.join(self.id().to_string());
        let mut file = open_lock(&path)?;
        file.lock().map_err(Error::at(&path))?;
        let text = std::io::read_to_string(&file).unwrap_or_default();
        let mut told = serde_json::from_str(&text).unwrap_or_default();
        let answer = work(&mut told)?;
        let bytes = serde_json::to_vec(&told).map_err(Error::other)?;
        let kept = file.rewind().and_then(|()| file.write_all(&bytes));
        kept.and_then(|()| file.set_len(bytes.len() as u64)).map_err(Error::at(&path))?;
        Ok(answer)
    }
}

impl Sessions {
    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(creatura_actors::home::SESSIONS).join(name)
    }

    fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.path(name);
        make_folder(&folder).map(|()| folder)
    }
}

/// Whole or not at all, for readers that take no lock. It is not flushed: a hook has no time.
fn put(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    let replace = || {
        let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.as_file().write_all(&serde_json::to_vec(value)?)?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    replace().map_err(Error::at(path))
}

fn get<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

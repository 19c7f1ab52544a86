//! Agent tools' sessions, as their hooks see them.
//!
//! A hook has under a second, and may be cut short at any point. So it first leaves its event in
//! the home's spool, and then has the ledger record all that is there. `docs/integrations.md` is
//! the manual.

mod edits;
mod news;
mod register;
mod shell;
mod speaker;
mod spool;
mod team;

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use creatura_actors::client::ClaimRequest;
use creatura_actors::files::{make_folder, open_lock};
use creatura_actors::git::head_at;
use creatura_actors::scope::Scope;
use creatura_actors::{Client, Error, Home, Result, machine};
use creatura_board::session::{
    ClaimKind, Extent, SessionAct, SessionEvent, SessionQuery, SessionReport,
};
use creatura_board::tasks::Remark;
use creatura_board::{Bid, ClaimView, Head, Repo, Work, WorkKey};
use creatura_ledger::{Digest, Name};
use pollster::FutureExt;

pub use self::edits::{Call, Located, Reserved};
pub use self::news::News;
use self::news::Told;
pub use self::register::{Arrival, Attendee, Kinship};
pub(crate) use self::speaker::{calling_agent, is_shared_daemon};

/// How long git may take to find a clone's first commit.
const GIT_TIME_MAX: Duration = Duration::from_millis(200);

/// Ready tasks that a session is told of.
pub(crate) const READY_TOLD_MAX: usize = 5;

/// The sessions of one home.
#[derive(Clone)]
pub struct Sessions(pub Home);

/// A session, for the length of one event.
pub struct Session {
    /// Who it is.
    pub who: Attendee,
    all: Sessions,
    client: Client,
    scope: Scope,
    /// Where it works, once it is [placed](Session::place).
    repo: Option<Repo>,
    head: Head,
    idle: Option<Duration>,
}

impl Session {
    /// For `idle`, see [`SessionEvent::idle`], whose default it is unless given.
    pub fn new(
        client: Client,
        all: Sessions,
        who: Attendee,
        scope: Scope,
        idle: Option<Duration>,
    ) -> Self {
        let mut client = client.speaking_as(who.cell.clone(), Some(who.session.clone()));
        client.process = who.process;
        Self { who, all, client, scope, repo: None, head: Head::default(), idle }
    }

    /// Asks git where it works.
    pub fn place(&mut self) -> Result<()> {
        (self.repo, self.head.branch) = (self.scope.repo()?, self.scope.branch());
        Ok(())
    }

    /// It starts, or its model has lost what it was told. Only ready tasks are news unless `briefs`.
    pub fn start(&self, briefs: bool) -> Result<News> {
        self.remembering(|told| {
            told.forget();
            let report = self.survey(told, "")?;
            Ok(if briefs { told.learn(report) } else { told.learn_ready(report.ready) })
        })
    }

    /// It is given the prompt `text`, of which only `shared` is written down. If it has just been
    /// resumed, it takes back the tasks that it left, calling `on_claim` before each. It `reminds`
    /// here if its tool can't be kept from stopping.
    pub fn prompt(
        &self,
        text: &str,
        shared: Option<String>,
        reminds: bool,
        on_claim: impl Fn(),
    ) -> Result<News> {
        self.all.spool(&self.event(SessionAct::Prompt(shared)))?;
        self.remembering(|told| {
            let (mut report, mut regained) = (self.survey(told, text)?, Vec::new());
            for left in told.left_tasks(&report, self.who.process) {
                on_claim();
                let grant = self.client.ask(&again(left), None, |_| {}).block_on()?;
                regained.extend(grant.map(|grant| grant.claim.work.key));
            }
            if !regained.is_empty() {
                report = self.survey(told, text)?;
            }
            let (mut named, mut refused) = (report.named.clone(), report.others.clone());
            named.retain(|it| news::names(text, &it.work));
            refused.retain(|it| it.kind() == ClaimKind::Task && news::names(text, &it.work));
            let unfinished = if reminds && regained.is_empty() {
                told.unfinished(&report.own)
            } else {
                Vec::new()
            };
            let trespasses = std::mem::take(&mut told.trespasses);
            Ok(News { named, refused, regained, unfinished, trespasses, ..told.learn(report) })
        })
    }

    /// It ends a turn, of which `shared` is written down. Turns with one `id` count as one. If it
    /// `may_go_on`, this gives what it should see to first. `on_git` is called before a slow step.
    pub fn turn(
        &self,
        id: Option<&str>,
        shared: Option<String>,
        may_go_on: bool,
        on_git: impl Fn(),
    ) -> Result<News> {
        let mut event = self.event(SessionAct::Turn(shared));
        if let Some(id) = id {
            event.id = Digest::of("creatura turn", &[&self.id().0, id.as_bytes()]);
        }
        self.all.spool(&event)?;
        self.remembering(|told| {
            let own =
                self.ask(Vec::new(), SessionQuery { extent: Extent::Own, ..self.query() })?.own;
            if told.commands.is_some() {
                on_git();
                self.sweep(told)?;
                told.commands = None;
            }
            if !may_go_on {
                return Ok(News::default());
            }
            let trespasses = std::mem::take(&mut told.trespasses);
            Ok(News { unfinished: told.unfinished(&own), trespasses, ..News::default() })
        })
    }

    /// It ends, and hands off all that it holds but `kept`.
    pub fn end(&self, kept: Option<WorkKey>) -> Result<()> {
        let head = self.scope.folder().map(|folder| head_at(&folder)).unwrap_or_default();
        let event = SessionEvent { head, ..self.event(SessionAct::End(kept)) };
        self.all.spool(&event).and_then(|()| self.all.drain_events())
    }

    /// One of its subagents has finished, so the others may edit what that did.
    pub fn dismiss(&self) -> Result<()> {
        self.remembering(|told| {
            self.who.subagent.iter().for_each(|id| told.team.dismiss(id));
            Ok(())
        })
    }

    fn id(&self) -> Digest {
        self.who.holder()
    }

    fn event(&self, act: SessionAct) -> SessionEvent {
        let event = self.who.event(act);
        let idle = self.idle.unwrap_or(event.idle);
        SessionEvent { repo: self.repo.clone(), head: self.head.clone(), idle, ..event }
    }

    fn query(&self) -> SessionQuery {
        let query = SessionQuery::new(self.who.cell.clone(), self.who.session.clone());
        SessionQuery { repo: self.repo.clone(), ..query }
    }

    /// Has `acts` recorded after all that waits, and then asks.
    fn ask(&self, acts: Vec<SessionAct>, query: SessionQuery) -> Result<SessionReport> {
        self.scope.tell(&self.client, GIT_TIME_MAX)?;
        self.all.attend(acts.into_iter().map(|act| self.event(act)).collect(), Some(query))
    }

    fn survey(&self, told: &Told, prompt: &str) -> Result<SessionReport> {
        let (known, names, ready_max) =
            (told.claims(), news::possible_keys(prompt), READY_TOLD_MAX + 1);
        self.ask(
            Vec::new(),
            SessionQuery { extent: Extent::All, known, names, ready_max, ..self.query() },
        )
    }

    fn remembering<T>(&self, work: impl FnOnce(&mut Told) -> Result<T>) -> Result<T> {
        self.all.remembering(self.id(), work)
    }
}

impl Attendee {
    fn holder(&self) -> Digest {
        holder(&self.cell, &self.session)
    }

    fn event(&self, act: SessionAct) -> SessionEvent {
        let Self { cell, session, process, .. } = self.clone();
        let event =
            SessionEvent::new(Digest(machine::random()), machine::now(), cell, session, act);
        SessionEvent { process, ..event }
    }
}

fn holder(cell: &Name, session: &Name) -> Digest {
    Digest::of("creatura attendee", &[cell, session].map(|name| name.as_str().as_bytes()))
}

/// The request that takes back the work of a claim, as that had it.
fn again(left: ClaimView) -> ClaimRequest {
    let ClaimView { work, goal, paths, offer, stall, .. } = left;
    let stall_ms = stall.map(|stall| stall.as_millis() as u64);
    match (offer, work) {
        (Some(_), Work { key, repo }) => ClaimRequest::offer(Some(key), repo),
        (None, work) => ClaimRequest::key(Bid { goal, paths, stall_ms, ..Bid::new(work) }),
    }
}

impl Sessions {
    /// Those of the `comments` on its tasks that a holder has not been told of.
    pub(crate) fn unheard(
        &self,
        cell: &Name,
        session: &Name,
        comments: Vec<Remark>,
    ) -> Result<Vec<Remark>> {
        match comments.is_empty() {
            true => Ok(comments),
            false => {
                self.remembering(holder(cell, session), |told| Ok(told.learn_comments(comments)))
            }
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(creatura_actors::home::SESSIONS).join(name)
    }

    fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.path(name);
        make_folder(&folder).map(|()| folder)
    }

    /// What a `holder` has been told is kept only once `work` has its answer, so a hook that gives up
    /// on the node loses no news. A file that is cut short reads as nothing told.
    fn remembering<T>(
        &self,
        holder: Digest,
        work: impl FnOnce(&mut Told) -> Result<T>,
    ) -> Result<T> {
        let path = self.folder("told")?.join(holder.to_string());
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

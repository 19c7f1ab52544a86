//! Agent tools' sessions, as their hooks see them.
//!
//! A hook has under a second, and may be cut short at any point. So it first leaves its event in
//! the home's spool, and then has the ledger record all that is there. `docs/integrations.md` is
//! the manual.

mod news;
mod register;
mod spool;

use std::fs::File;
use std::io::Seek;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use creatura_ledger::{
    Deed, Digest, Happening, Inquiry, Name, Outlook, Repo, RepoFile, Stake, Standing, Work, WorkKey,
};

pub use self::news::News;
use self::news::Told;
pub use self::register::{Arrival, Attendee, Kinship};
use crate::api::{Claim, Claimed, Terms, Wanted};
use crate::home::make_folder;
use crate::{Error, Home, machine};

/// A session, for the length of one event.
#[non_exhaustive]
pub struct Session {
    home: Home,
    /// Who it is.
    pub who: Attendee,
    /// Where it works.
    pub repo: Option<Repo>,
    /// The branch there.
    pub branch: Option<String>,
    /// See [`Happening::idle`], whose default this is unless set.
    pub idle: Option<Duration>,
}

impl Session {
    /// In no repository yet.
    pub fn new(home: Home, who: Attendee) -> Self {
        Self { home, who, repo: None, branch: None, idle: None }
    }

    /// It starts, or its model has lost what it was told. Only offers are news unless `briefs`.
    pub fn start(&self, briefs: bool) -> Result<News, Error> {
        self.remembering(|told| {
            told.forget();
            let outlook = self.survey(told)?;
            Ok(if briefs { told.learn(outlook) } else { told.learn_offers(outlook) })
        })
    }

    /// It is given `prompt`, and has `claim` take the offers that this names. Only `shared` is
    /// written down.
    pub fn prompt(
        &self,
        prompt: &str,
        shared: Option<String>,
        claim: impl Fn(Claim) -> Result<Claimed, Error>,
    ) -> Result<News, Error> {
        self.home.spool(&self.happening(Deed::Prompt(shared)))?;
        self.remembering(|told| {
            let (mut outlook, mut named) = (self.survey(told)?, Vec::new());
            for offered in outlook.offers.iter().filter(|it| news::names(prompt, &it.offer.work)) {
                let Work { key, repo } = offered.offer.work.clone();
                let wanted = Wanted::Offer { key: Some(key), repo, terms: Terms::default() };
                let Attendee { cell, session, process, .. } = self.who.clone();
                let call = Claim { process, ..Claim::new(cell, Some(session), wanted) };
                named.push((offered.clone(), claim(call)?.outcome.err()));
            }
            if !named.is_empty() {
                outlook = self.survey(told)?;
            }
            let mut refused = outlook.others.clone();
            refused.retain(|it| it.stake() == Stake::Task && news::names(prompt, &it.work));
            Ok(News { named, refused, ..told.learn(outlook) })
        })
    }

    /// It is about to use a tool that edits `files`, if any. Gives those for which it must be
    /// stopped, each with its holder: all that others hold if it `refuses`, and otherwise those of
    /// which it may not have read a warning. `call` is all that the tool is given.
    pub fn edit(
        &self,
        files: Vec<RepoFile>,
        call: &str,
        refuses: bool,
    ) -> Result<Vec<(RepoFile, Standing)>, Error> {
        if files.is_empty() {
            self.home.attend(vec![self.happening(Deed::Work)], None)?;
            return Ok(Vec::new());
        }
        self.home.spool(&self.happening(Deed::Edit(files.clone())))?;
        let mut inquiry = self.inquiry();
        inquiry.files.clone_from(&files);
        let rivals = self.home.attend(Vec::new(), Some(inquiry))?.rivals;
        if refuses || rivals.is_empty() {
            return Ok(rivals);
        }
        let is_free = |file: &RepoFile| rivals.iter().all(|(it, _)| it != file);
        let free = Deed::Edit(files.into_iter().filter(is_free).collect());
        let call = Digest::of("creatura call", &[call.as_bytes()]);
        let (stops, trespasses) =
            self.remembering(|told| Ok(told.weigh(rivals, call, machine::now())))?;
        if stops.is_empty() {
            let deeds = trespasses.into_iter().map(Deed::Trespass).chain([free]);
            self.home.attend(deeds.map(|it| self.happening(it)).collect(), None)?;
        }
        Ok(stops)
    }

    /// It ends a turn, of which `shared` is written down. Turns with one `id` count as one.
    pub fn turn(&self, id: Option<&str>, shared: Option<String>) -> Result<(), Error> {
        let mut it = self.happening(Deed::Turn(shared));
        if let Some(id) = id {
            it.id = Digest::of("creatura turn", &[&self.id().0, id.as_bytes()]);
        }
        self.home.spool(&it).and_then(|()| self.home.drain_events())
    }

    /// It ends, and hands off all that it holds but `kept`.
    pub fn end(&self, kept: Option<WorkKey>) -> Result<(), Error> {
        self.home.spool(&self.happening(Deed::End(kept))).and_then(|()| self.home.drain_events())
    }

    fn id(&self) -> Digest {
        let names = [&self.who.cell, &self.who.session].map(|it: &Name| it.as_str().as_bytes());
        Digest::of("creatura attendee", &names)
    }

    fn happening(&self, deed: Deed) -> Happening {
        let (id, Attendee { cell, session, process, .. }) =
            (Digest(machine::random()), self.who.clone());
        let mut it = Happening::new(id, machine::now(), cell, session, deed);
        (it.process, it.repo, it.branch) = (process, self.repo.clone(), self.branch.clone());
        it.idle = self.idle.unwrap_or(it.idle);
        it
    }

    fn inquiry(&self) -> Inquiry {
        let mut inquiry = Inquiry::new(self.who.cell.clone(), self.who.session.clone());
        inquiry.repo.clone_from(&self.repo);
        inquiry
    }

    fn survey(&self, told: &Told) -> Result<Outlook, Error> {
        let mut inquiry = self.inquiry();
        (inquiry.surveys, inquiry.known) = (true, told.claims());
        self.home.attend(Vec::new(), Some(inquiry))
    }

    /// What it has been told is kept only once `work` has its answer, so a hook that gives up on
    /// the node loses no news. A file that is cut short reads as nothing told.
    fn remembering<T>(&self, work: impl FnOnce(&mut Told) -> Result<T, Error>) -> Result<T, Error> {
        let path = self.home.session_folder("told")?.join(self.id().to_string());
        let open = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(&path);
        let mut file = open.and_then(|it| it.lock().map(|()| it)).map_err(Error::at(&path))?;
        let text = std::io::read_to_string(&file).unwrap_or_default();
        let mut told = serde_json::from_str(&text).unwrap_or_default();
        let answer = work(&mut told)?;
        let bytes = serde_json::to_vec(&told).map_err(Error::other)?;
        let kept = file.rewind().and_then(|()| std::io::Write::write_all(&mut file, &bytes));
        kept.and_then(|()| file.set_len(bytes.len() as u64)).map_err(Error::at(&path))?;
        Ok(answer)
    }
}

impl Home {
    fn session_path(&self, name: &str) -> PathBuf {
        self.path().join(crate::home::SESSIONS).join(name)
    }

    fn session_folder(&self, name: &str) -> Result<PathBuf, Error> {
        let folder = self.session_path(name);
        make_folder(&folder).map(|()| folder)
    }
}

/// Whole or not at all, for readers that take no lock. It is not flushed: a hook has no time.
fn put(path: &std::path::Path, value: &impl serde::Serialize) -> Result<(), Error> {
    let replace = || {
        let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        std::io::Write::write_all(&mut file.as_file(), &serde_json::to_vec(value)?)?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    replace().map_err(Error::at(path))
}

fn get<T: serde::de::DeserializeOwned>(path: &std::path::Path) -> Option<T> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

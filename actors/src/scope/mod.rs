//! Which repository a key belongs to, and what a `--path` means in it.

mod changes;
mod checkout;
mod introduction;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use creatura_board::session::RepoFile;
use creatura_board::tasks::Within;
use creatura_board::work::{BadGlob, Glob, Paths};
use creatura_board::{Repo, Work, WorkKey};

pub use self::changes::changed_at;
use self::checkout::Checkout;
use crate::git::{Folders, root_of};
use crate::{Client, Error, ErrorKind, Home, Result};

/// A place from which work is named. It asks git once, when it first has to.
pub struct Scope {
    /// Whether keys are the whole fleet's even inside a work tree.
    pub global: bool,
    /// Where the command is, unless that is the current folder.
    folder: Option<PathBuf>,
    /// Those that it has met, by their roots.
    checkouts: RefCell<BTreeMap<PathBuf, Rc<Checkout>>>,
    client: Option<Client>,
    home: Option<Home>,
}

impl Scope {
    /// In the current folder.
    pub fn new(global: bool) -> Self {
        Self { global, folder: None, checkouts: RefCell::default(), client: None, home: None }
    }

    /// In another.
    pub fn at(folder: PathBuf, global: bool) -> Self {
        Self { folder: Some(folder.canonicalize().unwrap_or(folder)), ..Self::new(global) }
    }

    /// One that tells the ledger what else each clone that it meets could be known by. Without
    /// that, a clone whose remote is spelled another way passes for another repository.
    pub fn telling(self, client: &Client) -> Self {
        Self { client: Some(client.clone()), ..self.noting(client) }
    }

    /// One that keeps git's answers in the client's home for a while, so that the next need not start git.
    pub fn noting(self, client: &Client) -> Self {
        Self { home: client.home().cloned(), ..self }
    }

    /// The same, now, of those that it has met. If git needs more than `patience` to find a first
    /// commit, that is left for the next time.
    pub fn tell(&self, client: &Client, patience: Duration) -> Result<()> {
        let checkouts = self.checkouts.borrow();
        checkouts.values().try_for_each(|it| it.introduce(client, Some(patience)))
    }

    /// `None` outside a work tree, or with no branch checked out.
    pub fn branch(&self) -> Option<String> {
        let checkout = self.checkout().ok()??;
        let read = Folders::of(&checkout.root).and_then(|it| it.branch());
        read.or_else(|| checkout.ask(&["symbolic-ref", "--short", "HEAD"]))
    }

    /// The repository to which its keys belong.
    pub fn repo(&self) -> Result<Option<Repo>> {
        Ok(if self.global { None } else { self.checkout()?.map(|it| it.repo.clone()) })
    }

    /// Whose tasks it lists: outside any work tree, every repository's.
    pub fn within(&self) -> Result<Within> {
        Ok(match self.repo()? {
            None if !self.global => Within::Everywhere,
            repo => Within::Here(repo),
        })
    }

    /// Under `run`, its key means its work wherever the command has gone since.
    pub fn work(&self, key: WorkKey) -> Result<Work> {
        let running = std::env::var("CREATURA_KEY").ok().and_then(|it| it.parse().ok());
        let repo = match std::env::var("CREATURA_REPO") {
            Ok(repo) if !self.global && running.as_ref() == Some(&key) => repo.try_into().ok(),
            _ => self.repo()?,
        };
        Ok(Work { key, repo })
    }

    /// The paths that the user means, from the work tree's root.
    pub fn paths(&self, typed: &[String]) -> Result<Option<Paths>> {
        if typed.is_empty() {
            return Ok(None);
        }
        let checkout = self.checkout()?.ok_or_else(|| {
            Error::other("--path reserves paths of a repository; run it in a git work tree")
        })?;
        let misuse = |why| Error::new(ErrorKind::Misuse, why);
        let (here, mut all) = (self.folder()?, Vec::new());
        for text in typed {
            let refuse = |why| misuse(why).during(format!("can't reserve `{text}`"));
            all.extend(globs(&checkout.root, &here, text).map_err(refuse)?);
        }
        Ok(Some(Paths::new(checkout.repo.clone(), all).map_err(misuse)?))
    }

    /// The file that `path` means from here, with its whole path, if it is in any work tree. It need
    /// not exist yet.
    pub fn file(&self, path: &Path) -> Result<Option<(RepoFile, PathBuf)>> {
        let resolve = |mut path: PathBuf, part| {
            match part {
                Component::ParentDir => _ = path.pop(),
                _ => path.push(part),
            }
            path.canonicalize().unwrap_or(path)
        };
        let path = self.folder()?.join(path).components().fold(PathBuf::new(), resolve);
        let checkout = path.parent().map_or(Ok(None), |folder| self.around(folder))?;
        Ok(checkout.and_then(|checkout| {
            let inside =
                path.strip_prefix(&checkout.root).ok().filter(|it| !it.starts_with(".git"))?;
            let file = RepoFile {
                repo: checkout.repo.clone(),
                path: inside.to_string_lossy().into_owned(),
            };
            Some((file, path))
        }))
    }

    /// Where it is.
    pub fn folder(&self) -> Result<PathBuf> {
        self.folder.clone().map_or_else(current_folder, Ok)
    }

    fn checkout(&self) -> Result<Option<Rc<Checkout>>> {
        self.around(&self.folder()?)
    }

    fn around(&self, folder: &Path) -> Result<Option<Rc<Checkout>>> {
        let Some(root) = root_of(folder) else { return Ok(None) };
        let mut checkouts = self.checkouts.borrow_mut();
        if !checkouts.contains_key(root) {
            let unknown = "can't tell which repository this is; --global needs none";
            let found =
                Checkout::at(root, self.home.as_ref()).map_err(|why| why.during(unknown))?;
            self.client.iter().try_for_each(|client| found.introduce(client, None))?;
            checkouts.insert(root.to_owned(), found.into());
        }
        Ok(checkouts.get(root).cloned())
    }
}

/// As the system gives it, with an error that a person can act on.
pub fn current_folder() -> Result<PathBuf> {
    std::env::current_dir().map_err(|why| match why.kind() {
        std::io::ErrorKind::NotFound => Error::other(
            "the current folder has been deleted; `cd` to one that exists, even by the same name",
        ),
        _ => Error::other(why).during("can't use the current folder"),
    })
}

/// The folder from which `text` starts, and the rest of it.
fn start_of<'a>(root: &Path, here: &Path, text: &'a str) -> Option<(PathBuf, &'a str)> {
    let path = Path::new(text);
    if path.is_absolute() {
        let top = path.ancestors().find(|it| it.canonicalize().is_ok_and(|it| it == root))?;
        return Some((root.to_owned(), text[top.as_os_str().len()..].trim_start_matches('/')));
    }
    // The longest beginning of it that is in either place decides.
    let has = |folder: &Path, start: &Path| folder.join(start).symlink_metadata().is_ok();
    let known = path.ancestors().find(|start| has(root, start) || has(here, start));
    let is_near = matches!(text.split('/').next(), Some("." | ".."))
        || known.is_some_and(|start| !has(root, start));
    let (mut folder, mut rest) = (if is_near { here } else { root }, text);
    while let (step @ ("." | ".."), more) = rest.split_once('/').unwrap_or((rest, "")) {
        (folder, rest) = (if step == "." { folder } else { folder.parent()? }, more);
    }
    Some((folder.to_owned(), rest))
}

/// A name that exists is taken literally, as `app/[id]` must be. A folder brings all it holds.
fn globs(root: &Path, here: &Path, typed: &str) -> Result<Vec<Glob>, BadGlob> {
    let (folder, rest) = start_of(root, here, typed).ok_or(BadGlob::Outside)?;
    let inside = folder.strip_prefix(root).map_err(|_| BadGlob::Outside)?.to_string_lossy();
    let text = if rest.is_empty() && !typed.is_empty() { "." } else { rest };
    if let Ok(found) = folder.join(text).symlink_metadata() {
        let glob = Glob::exactly(text)?.under(&inside)?;
        return Ok(vec![if found.is_dir() { glob.and_below()? } else { glob }]);
    }
    let widen = |glob: Glob| {
        let name = glob.as_str().rsplit('/').next().unwrap_or_default();
        let is_file = name.trim_start_matches('.').contains('.') && !text.ends_with('/');
        let is_folder = !is_file || folder.join(glob.as_str()).is_dir();
        if is_folder { glob.and_below() } else { Ok(glob) }?.under(&inside)
    };
    Glob::expand(text)?.into_iter().map(widen).collect()
}

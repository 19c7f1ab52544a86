//! Which repository a key belongs to, and what a `--path` means in it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use creatura_board::session::RepoFile;
use creatura_board::work::{BadGlob, Glob, Paths};
use creatura_board::{Repo, Work, WorkKey};

use crate::{Error, ErrorKind, Result, bail};

/// Remotes that name the repository, best first. Failing these, the first that git lists does.
const REMOTES: [&str; 2] = ["creatura", "origin"];

/// A place from which work is named. It asks git once, when it first has to.
pub struct Scope {
    /// Whether keys are the whole fleet's even inside a work tree.
    pub global: bool,
    /// Where the command is, unless that is the current folder.
    folder: Option<PathBuf>,
    tree: OnceCell<Option<Tree>>,
}

/// The git work tree that the command is in.
struct Tree {
    root: PathBuf,
    repo: Repo,
}

impl Scope {
    /// In the current folder.
    pub fn new(global: bool) -> Self {
        Self { global, folder: None, tree: OnceCell::new() }
    }

    /// In another.
    pub fn at(folder: PathBuf, global: bool) -> Self {
        Self { folder: Some(folder.canonicalize().unwrap_or(folder)), ..Self::new(global) }
    }

    /// `None` outside a work tree, or with no branch checked out.
    pub fn branch(&self) -> Option<String> {
        let name = git(&self.tree().ok()??.root, &["symbolic-ref", "--short", "HEAD"]).ok()??;
        Some(name.trim_end().to_owned())
    }

    /// The repository to which its keys belong.
    pub fn repo(&self) -> Result<Option<Repo>> {
        Ok(if self.global { None } else { self.tree()?.map(|tree| tree.repo.clone()) })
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
        let tree = self.tree()?.ok_or_else(|| {
            Error::other("--path reserves paths of a repository; run it in a git work tree")
        })?;
        let misuse = |why| Error::new(ErrorKind::Misuse, why);
        let mut globs = Vec::new();
        for text in typed {
            let refuse = |why| misuse(why).during(format!("can't reserve `{text}`"));
            globs.extend(tree.globs(text).map_err(refuse)?);
        }
        Ok(Some(Paths::new(tree.repo.clone(), globs).map_err(misuse)?))
    }

    fn tree(&self) -> Result<Option<&Tree>> {
        if self.tree.get().is_none() {
            let folder =
                self.folder.clone().map_or_else(std::env::current_dir, Ok).map_err(Error::other)?;
            let found = Tree::around(&folder).map_err(|why| {
                why.during("can't tell which repository this is; --global needs none")
            })?;
            _ = self.tree.set(found);
        }
        Ok(self.tree.get().and_then(Option::as_ref))
    }
}

/// Those of these absolute paths that are in a work tree. They need not exist yet.
pub fn repo_files(paths: impl Iterator<Item = PathBuf>) -> Result<Vec<RepoFile>> {
    let (mut trees, mut files) = (BTreeMap::new(), BTreeSet::new());
    for path in paths {
        let path = path.components().fold(PathBuf::new(), |mut path, part| {
            match part {
                Component::ParentDir => _ = path.pop(),
                _ => path.push(part),
            }
            path.canonicalize().unwrap_or(path)
        });
        let Some(root) = path.ancestors().skip(1).find(|path| path.join(".git").exists()) else {
            continue;
        };
        if !trees.contains_key(root) {
            trees.insert(root.to_owned(), Tree::around(root)?);
        }
        files.extend(trees[root].as_ref().and_then(|Tree { root, repo }| {
            let inside = path.strip_prefix(root).ok().filter(|path| !path.starts_with(".git"))?;
            Some(RepoFile { repo: repo.clone(), path: inside.to_string_lossy().into_owned() })
        }));
    }
    Ok(files.into_iter().collect())
}

impl Tree {
    fn around(folder: &Path) -> Result<Option<Self>> {
        for root in folder.ancestors().filter(|path| path.join(".git").exists()) {
            let Some(remotes) = git(root, &["remote", "-v"])? else { continue };
            let remotes = Vec::from_iter(remotes.lines().filter_map(|line| {
                let (name, rest) = line.split_once('\t')?;
                Some((name, rest.rsplit_once(" (fetch)")?.0))
            }));
            let best =
                REMOTES.iter().find_map(|best| remotes.iter().find(|(name, _)| name == best));
            let place = match best.or(remotes.first()) {
                Some((_, url)) if url.starts_with('.') => root.join(url).display().to_string(),
                Some((_, url)) => without_alias(url),
                // All of its work trees share this folder.
                None => git(root, &["rev-parse", "--git-common-dir"])?.unwrap_or_default(),
            };
            let local = root.join(place.trim_end_matches('\n')).canonicalize();
            let place = local.map_or(place, |path| path.to_string_lossy().into_owned());
            let repo = Repo::at(&place).map_err(Error::other)?;
            return Ok(Some(Self { root: root.to_owned(), repo }));
        }
        Ok(None)
    }

    /// A name that exists is taken literally, as `app/[id]` must be. A folder brings all it holds.
    fn globs(&self, text: &str) -> Result<Vec<Glob>, BadGlob> {
        let inside = Path::new(text).strip_prefix(&self.root).ok().and_then(Path::to_str);
        let text = inside.map_or(text, |it| if it.is_empty() { "." } else { it });
        if let Ok(found) = self.root.join(text).symlink_metadata() {
            let glob = Glob::exactly(text)?;
            return Ok(vec![if found.is_dir() { glob.and_below()? } else { glob }]);
        }
        let widen = |glob: Glob| {
            let name = glob.as_str().rsplit('/').next().unwrap_or_default();
            let is_file = name.trim_start_matches('.').contains('.') && !text.ends_with('/');
            let is_folder = !is_file || self.root.join(glob.as_str()).is_dir();
            if is_folder { glob.and_below() } else { Ok(glob) }
        };
        Glob::expand(text)?.into_iter().map(widen).collect()
    }
}

/// `url`, with the domain that `~/.ssh/config` gives for a host such as `work` or `github.com-work`.
fn without_alias(url: &str) -> String {
    let is_domain = |host: &str| {
        host.rsplit_once('.').is_some_and(|(_, top)| top.chars().all(char::is_alphabetic))
    };
    let resolve = || {
        let over_ssh = url.starts_with("ssh://") || url.contains(':') && !url.contains("://");
        let repo = Repo::at(url).ok().filter(|_| over_ssh)?;
        let (alias, path) = repo.as_str().split_once('/').filter(|(it, _)| !is_domain(it))?;
        // This only prints the configuration.
        let config =
            Command::new("ssh").args(["-G", "--", alias]).stdin(Stdio::null()).output().ok()?;
        let config = String::from_utf8_lossy(&config.stdout);
        let host = config.lines().find_map(|line| line.strip_prefix("hostname "))?;
        is_domain(host).then(|| format!("{host}:{path}"))
    };
    resolve().unwrap_or_else(|| url.to_owned())
}

/// `None` if git finds no repository there. Naming the folder lets it read one of another user's.
fn git(root: &Path, args: &[&str]) -> Result<Option<String>> {
    let mut git = Command::new("git");
    git.current_dir(root).arg("--git-dir=.git").args(args).stdin(Stdio::null()).env("LC_ALL", "C");
    let output = git.output().map_err(|why| Error::other(why).during("can't run git"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() && !complaint.contains("not a git repository") {
        bail!("git says: {}", complaint.trim());
    }
    Ok(output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned()))
}

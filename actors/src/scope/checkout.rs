//! A git work tree, and the name of its repository.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use creatura_board::Repo;

use crate::git::answer;
use crate::{Error, Result};

/// The remote by which a user names a repository outright.
pub(super) const CHOSEN_REMOTE: &str = "creatura";

pub(super) struct Checkout {
    pub(super) root: PathBuf,
    /// Claims are stored under it, so how it is spelled must never change.
    pub(super) repo: Repo,
    /// The name and the URL of the remote that it is named by.
    pub(super) remote: Option<(String, String)>,
}

impl Checkout {
    /// `None` if its `.git` is an empty folder, as sandboxes leave.
    pub(super) fn at(root: &Path) -> Result<Option<Self>> {
        if root.join(".git").read_dir().is_ok_and(|mut files| files.next().is_none()) {
            return Ok(None);
        }
        let remotes = answer(root, &["remote", "-v"])?;
        let remotes = Vec::from_iter(remotes.lines().filter_map(|line| {
            let (name, rest) = line.split_once('\t')?;
            Some((name.to_owned(), rest.rsplit_once(" (fetch)")?.0.to_owned()))
        }));
        let named = |best: &&str| remotes.iter().find(|(name, _)| name == best);
        let remote = [CHOSEN_REMOTE, "origin"].iter().find_map(named).or(remotes.first()).cloned();
        let place = match &remote {
            Some((_, url)) if url.starts_with('.') => root.join(url).display().to_string(),
            Some((_, url)) => without_alias(url),
            // All of its work trees share this folder.
            None => answer(root, &["rev-parse", "--git-common-dir"])?,
        };
        let local = root.join(place.trim_end_matches('\n')).canonicalize();
        let place = local.map_or(place, |path| path.to_string_lossy().into_owned());
        let repo = Repo::at(&place).map_err(Error::other)?;
        Ok(Some(Self { root: root.to_owned(), repo, remote }))
    }

    /// What git prints, without the end of its line, if it succeeds.
    pub(super) fn ask(&self, args: &[&str]) -> Option<String> {
        Some(answer(&self.root, args).ok()?.trim_end_matches('\n').to_owned())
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
        ssh_host(alias).filter(|host| is_domain(host)).map(|host| format!("{host}:{path}"))
    };
    resolve().unwrap_or_else(|| url.to_owned())
}

/// The host that ssh would connect to. This only prints its configuration.
pub(super) fn ssh_host(alias: &str) -> Option<String> {
    let config =
        Command::new("ssh").args(["-G", "--", alias]).stdin(Stdio::null()).output().ok()?;
    let config = String::from_utf8_lossy(&config.stdout);
    config.lines().find_map(|line| line.strip_prefix("hostname ")).map(str::to_owned)
}

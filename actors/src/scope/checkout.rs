//! A git work tree, and the name of its repository.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use creatura_board::Repo;
use creatura_ledger::Digest;

use crate::git::{Folders, answer};
use crate::home::CLONES;
use crate::{Error, Home, Result, machine};

/// The remote by which a user names a repository outright.
pub(super) const CHOSEN_REMOTE: &str = "creatura";

/// How long git's word on the remotes is kept, while no settings that are known of change.
const MEMORY_MS: u128 = 60_000;

pub(super) struct Checkout {
    pub(super) root: PathBuf,
    /// Claims are stored under it, so how it is spelled must never change.
    pub(super) repo: Repo,
    /// The name and the URL of the remote that it is named by.
    pub(super) remote: Option<(String, String)>,
}

impl Checkout {
    pub(super) fn at(root: &Path, home: Option<&Home>) -> Result<Self> {
        let remotes = remotes_of(root, home)?;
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
        Ok(Self { root: root.to_owned(), repo, remote })
    }

    /// What git prints, without the end of its line, if it succeeds.
    pub(super) fn ask(&self, args: &[&str]) -> Option<String> {
        Some(answer(&self.root, args).ok()?.trim_end_matches('\n').to_owned())
    }
}

/// What `git remote -v` says, or has lately said to `home` under the same settings.
fn remotes_of(root: &Path, home: Option<&Home>) -> Result<String> {
    let ask = || answer(root, &["remote", "-v"]);
    let Some((home, settings)) = home.zip(settings_of(root)) else { return ask() };
    let variables =
        std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GIT_CO"));
    let rest =
        format!("{:?}", (Vec::from_iter(variables), machine::now().millis() as u128 / MEMORY_MS));
    // It covers the answer too, so a note that is half written counts for nothing.
    let stamp = |said: &str| {
        Digest::of("creatura remotes", &[&settings, rest.as_bytes(), said.as_bytes()]).to_string()
    };
    let name = Digest::of("creatura remotes", &[root.as_os_str().as_encoded_bytes()]);
    let path = home.path().join(CLONES).join(name.to_string());
    let note = fs::read_to_string(&path).unwrap_or_default();
    if let Some((_, said)) = note.split_once('\n').filter(|(seal, said)| *seal == stamp(said)) {
        return Ok(said.to_owned());
    }
    let said = ask()?;
    // A URL may have a password in it.
    if !said
        .lines()
        .any(|it| it.contains("://") && it.contains('@') && !it.contains("\tssh://git@"))
    {
        _ = fs::write(path, format!("{}\n{said}", stamp(&said)));
    }
    Ok(said)
}

/// All that git reads of its settings, unless they may include other files.
fn settings_of(root: &Path) -> Option<Vec<u8>> {
    let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let (folders, home) = (Folders::of(root)?, std::env::home_dir()?);
    let others = [
        folders.own.join("config.worktree"),
        home.join(".gitconfig"),
        variable("XDG_CONFIG_HOME").unwrap_or(home.join(".config")).join("git/config"),
    ];
    // A git in `PREFIX/bin` has the system's in `PREFIX/etc`, or else in `/etc`.
    let path = std::env::var_os("PATH").unwrap_or_default();
    let git = std::env::split_paths(&path).map(|it| it.join("git")).find(|it| it.is_file())?;
    let prefixes =
        [git.canonicalize().ok()?, git].map(|it| it.ancestors().nth(2).map(Path::to_owned));
    let prefixes = prefixes.into_iter().flatten().chain(["/".into()]);
    let others = (others.into_iter())
        .chain(prefixes.map(|it| it.join("etc/gitconfig")))
        .chain(["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"].into_iter().filter_map(variable));
    let mut all = fs::read(folders.common.join("config")).ok()?;
    others.for_each(|file| all.extend([fs::read(file).unwrap_or_default(), vec![0]].concat()));
    (!String::from_utf8_lossy(&all).to_ascii_lowercase().contains("[include")).then_some(all)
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

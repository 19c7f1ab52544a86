//! How a clone's worker was last started, so that a service can do the same.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use creatura_actors::{Home, files};
use creatura_work::repository::Repository;
use serde::{Deserialize, Serialize};

/// These concern one run, and not the worker.
const PASSING: [&str; 5] = ["--detach", "--detached", "--until-empty", "--json", "--log"];

#[derive(Serialize, Deserialize)]
pub(crate) struct LastStart {
    pub(crate) folder: String,
    /// From `work` on.
    pub(crate) arguments: Vec<String>,
}

fn path(home: &Home, repository: &Repository) -> PathBuf {
    repository.folder_in(home).join("last-start.json")
}

impl LastStart {
    pub(super) fn of_this_process(folder: &Path) -> Self {
        let words = Vec::from_iter(std::env::args_os().map(|it| it.to_string_lossy().into_owned()));
        let start = words
            .windows(2)
            .position(|it| it[1] == "work" && it[0] != "--home")
            .map_or(words.len(), |at| at + 1);
        let (own, command) = words[start..].split_at(
            words[start..].iter().position(|it| it == "--").unwrap_or(words.len() - start),
        );
        let arguments = own
            .iter()
            .filter(|it| !PASSING.contains(&it.as_str()))
            .chain(command)
            .cloned()
            .collect();
        Self { folder: folder.to_string_lossy().into_owned(), arguments }
    }

    pub(super) fn keep(&self, home: &Home, repository: &Repository) -> Result<()> {
        files::make_folder(&repository.folder_in(home))?;
        Ok(files::write(&path(home, repository), &serde_json::to_string(self)?)?)
    }

    pub(crate) fn read(home: &Home, repository: &Repository) -> Result<Self> {
        let found = std::fs::read(path(home, repository))
            .ok()
            .and_then(|it| serde_json::from_slice(&it).ok());
        found.context("no worker has been started in this clone; run `creatura work` once, with the flags that the service is to have")
    }
}

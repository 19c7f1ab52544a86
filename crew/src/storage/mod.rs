//! What a crew keeps on its own machine, and the tools that change it.

mod allowed;
pub(super) mod memory;
pub(super) mod models;
pub(super) mod purses;
pub(super) mod schedules;
pub(super) mod services;
pub(super) mod start;
pub(super) mod talks;
mod under_way;
pub(super) mod watches;
mod web;

use std::fs::{self, DirEntry, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use creatura_actors::files::{make_folder, open_lock, write};
use creatura_actors::home::CREW;
use creatura_actors::{Error, Home, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(super) use self::web::weather;
use crate::servers::Servers;

/// Of minds, of services, of watches and of schedules.
const ITEMS_MAX: usize = 1000;

/// The crew's part of a home. Each thing is one JSON file, which is replaced whole.
#[derive(Clone)]
pub(super) struct Storage {
    home: Home,
    /// The services that it has started.
    pub(super) servers: Servers,
}

impl Storage {
    pub(super) fn new(home: &Home) -> Self {
        Self { home: home.clone(), servers: Servers::default() }
    }

    /// The person's use of a tool: its answer, and what a check in it proposes.
    pub(super) fn order(&self, tool: &str, arguments: Value) -> Result<(Value, Vec<Proposal>)> {
        Ok(match tool {
            "minds" => self.minds(parse(arguments)?).map(|list| (json!(list), list.proposals))?,
            "services" => {
                self.services(parse(arguments)?).map(|list| (json!(list), list.proposals))?
            }
            "schedules" => (self.schedules(parse(arguments)?)?, Vec::new()),
            "watches" => (json!({ "watches": self.watches(parse(arguments)?)? }), Vec::new()),
            "allowed" => (self.allow(parse(arguments)?)?, Vec::new()),
            _ => bail!("a person has no tool named {tool}"),
        })
    }

    /// The variables that hold the keys of minds and of services, which a child gets only if they are its own.
    pub(super) fn key_variables(&self) -> Result<Vec<String>> {
        Ok([self.keys_of_minds()?, self.keys_of_services()?].concat())
    }

    pub(super) fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.home.path().join(CREW).join(name);
        make_folder(&folder).map(|()| folder)
    }

    /// Nothing, if the folder can't be read.
    pub(super) fn files_in(&self, folder: &str) -> impl Iterator<Item = DirEntry> {
        self.folder(folder).into_iter().flat_map(fs::read_dir).flatten().flatten()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(CREW).join(format!("{name}.v1.json"))
    }

    fn load<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let path = self.path(name);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(T::default()),
            bytes => serde_json::from_slice(&bytes.map_err(Error::at(&path))?).map_err(|why| {
                err!("can't read {} ({why}); mend it, or move it away", path.display())
            }),
        }
    }

    /// One change at a time, among all processes.
    fn take_turn(&self) -> Result<File> {
        let path = self.folder("")?.join("books.lock");
        let lock = open_lock(&path)?;
        lock.lock().map_err(Error::at(&path)).map(|()| lock)
    }

    /// If `work` fails, nothing changes.
    fn change<T: Serialize + DeserializeOwned + Default, R>(
        &self,
        name: &str,
        work: impl FnOnce(&mut T) -> Result<R>,
    ) -> Result<R> {
        let _turn = self.take_turn()?;
        let mut value = self.load(name)?;
        let before = serde_json::to_string_pretty(&value).map_err(Error::other)?;
        let answer = work(&mut value)?;
        let after = serde_json::to_string_pretty(&value).map_err(Error::other)?;
        if after != before {
            write(&self.path(name), &after)?;
        }
        Ok(answer)
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

pub(super) fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_path_to_error::deserialize(arguments)
        .map_err(|why| err!("its arguments are wrong: {why}"))
}

fn check_name(name: &str, count: usize) -> Result<()> {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.:/".contains(c);
    match (1..=128).contains(&name.len()) && name.chars().all(is_plain) {
        true if count < ITEMS_MAX => Ok(()),
        true => Err(err!("there are {ITEMS_MAX} already, which is the limit")),
        false => Err(err!("a name has up to 128 bytes of letters, digits and `-_.:/`")),
    }
}

/// Something that a check has found, and the order that would mend it.
#[derive(Serialize)]
pub(super) struct Proposal {
    pub(super) why: String,
    pub(super) order: Value,
}

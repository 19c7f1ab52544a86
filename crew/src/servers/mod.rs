//! The MCP servers that are in use. Each stays up from its first call, and is restarted if it dies.

mod link;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use creatura_actors::Result;
use creatura_agent::Halt;
use serde::{Deserialize, Serialize};

pub(crate) use self::link::{Link, Outcome};
use crate::locking::lock;

/// Before a restart: at first, and at most. It doubles, until the server has lived for the longer.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(300)];

/// Where a server is: a command, or a URL.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Address {
    pub(crate) command: Vec<String>,
    /// Where the command runs.
    pub(crate) folder: Option<PathBuf>,
    /// The variables that the command gets although they may hold secrets.
    pub(crate) env: Vec<String>,
    pub(crate) url: Option<String>,
    /// The variable that holds the URL's bearer token.
    pub(crate) key_env: Option<String>,
}

/// One version of a service.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Wanted {
    pub(crate) name: String,
    pub(crate) version: u32,
    pub(crate) address: Address,
}

/// Clones are one set.
#[derive(Clone, Default)]
pub(crate) struct Servers(Arc<Mutex<BTreeMap<Wanted, Place>>>);

#[derive(Clone)]
struct Place {
    slot: Arc<Mutex<Slot>>,
    /// Pulled once it is not wanted, which ends a start that is under way.
    halt: Halt,
}

/// Locked while its server starts.
struct Slot {
    link: Option<Arc<Link>>,
    started: Instant,
    pause: Duration,
}

impl Slot {
    fn alive(&self) -> Option<Arc<Link>> {
        self.link.clone().filter(|link| link.is_open())
    }

    fn start(&mut self, wanted: &Wanted, secrets: &[String], halt: &Halt) -> Result<Arc<Link>> {
        let was_steady = self.link.take().is_some() && self.started.elapsed() > PAUSES[1];
        self.pause =
            if was_steady { PAUSES[0] } else { (2 * self.pause).clamp(PAUSES[0], PAUSES[1]) };
        let link = Link::open(&wanted.address, secrets, halt);
        self.started = Instant::now();
        Ok(self.link.insert(link?.into()).clone())
    }
}

impl Servers {
    /// Starts it unless it is up. It does not get the variables in `secrets`.
    pub(crate) fn link(&self, wanted: &Wanted, secrets: &[String]) -> Result<Arc<Link>> {
        let new =
            || Mutex::new(Slot { link: None, started: Instant::now(), pause: Duration::ZERO });
        let new = || Place { slot: new().into(), halt: Halt::default() };
        let Place { slot, halt } = lock(&self.0).entry(wanted.clone()).or_insert_with(new).clone();
        let mut slot = lock(&slot);
        slot.alive().map_or_else(|| slot.start(wanted, secrets, &halt), Ok)
    }

    /// Its link, if it is up.
    pub(crate) fn running(&self, wanted: &Wanted) -> Option<Arc<Link>> {
        let slot = lock(&self.0).get(wanted)?.slot.clone();
        lock(&slot).alive()
    }

    /// Stops those that are not among `wanted`.
    pub(crate) fn keep_only(&self, wanted: &[Wanted]) {
        let gone = Vec::from_iter(lock(&self.0).extract_if(.., |it, _| !wanted.contains(it)));
        gone.iter().for_each(|(_, place)| place.halt.pull());
        for (_, Place { slot, .. }) in gone {
            lock(&slot).link.take().inspect(|link| link.close());
        }
    }

    /// Restarts those that have died.
    pub(crate) fn revive(&self, secrets: &[String]) {
        let all = lock(&self.0).clone();
        for (wanted, Place { slot, halt }) in all {
            let Ok(mut slot) = slot.try_lock() else { continue };
            if !halt.is_pulled() && slot.alive().is_none() && slot.started.elapsed() >= slot.pause {
                match slot.start(&wanted, secrets, &halt) {
                    Ok(_) => {
                        tracing::warn!("the server of {} had ended, and is restarted", wanted.name)
                    }
                    Err(why) => tracing::warn!("{} can't be restarted: {why}", wanted.name),
                }
            }
        }
    }
}

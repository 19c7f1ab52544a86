//! A vessel's folder: its keys, its membership of a fleet, and its ledger.
//!
//! `membership` says which fleet the home is in, and is written last and atomically, so a crash
//! leaves the home in its old fleet or in the new one.

mod jobs;
mod joining;
mod lock;
mod reach;
mod remains;
mod repairing;
mod reservations;
mod secrets;
mod storage;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creatura_board::Board;
use creatura_ledger::files::FileStore;
use creatura_ledger::store::{Meter, NO_METER, Store};
use creatura_ledger::sync::Batch;
use creatura_ledger::trust::{Contact, Membership, Token, VesselKeys};
use creatura_ledger::view::View;
use creatura_ledger::{FleetId, Identity, Name, OwnerKey};
use creatura_mesh::http::WithHttp;
use creatura_mesh::p2p::Libp2p;
use serde::{Deserialize, Serialize};

pub use self::reach::Progress;
use crate::files::{self, make_folder, read, read_token, write};
use crate::node::{Parts, open_board, open_board_with, prepare, say_hello};
use crate::{Error, ErrorKind, Result, bail, machine, service};
pub use lock::Lock;
pub(crate) use lock::Patience;

const VESSEL_KEY: &str = "vessel.key";
const OWNER_KEY: &str = "owner.key";
const MEMBERSHIP: &str = "membership";
const CONTACTS: &str = "contacts.json";
const SETTINGS: &str = "node.json";
const LEDGERS: &str = "ledger";
const FILES: &str = "files";
/// Where agent tools' sessions are noted.
pub const SESSIONS: &str = "sessions";
/// Where a crew keeps its files, which go with the fleet.
pub const CREW: &str = "crew";
/// Where it notes which clones the ledger has been told of.
pub(crate) const CLONES: &str = "clones";
const RESERVED: &str = "reserved";
const GUARDS: &str = "guards";
const BACKED_UP: &str = "owner.backed-up";
/// The membership is last, so that a crash while these are moved leaves a home that can leave again.
const CONTENTS: [&str; 12] = [
    LEDGERS, FILES, SESSIONS, CREW, CLONES, RESERVED, CONTACTS, SETTINGS, BACKED_UP, OWNER_KEY,
    VESSEL_KEY, MEMBERSHIP,
];

/// What a node remembers between starts.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Where it listens.
    pub listen: Vec<String>,
    /// Addresses that it dials, besides those in the ledger.
    pub peers: Vec<String>,
    /// Whether it finds others by mDNS.
    pub lan: bool,
    /// The port that was chosen where `listen` leaves it open.
    pub port: Option<u16>,
    /// The address of its page, or `off`.
    pub page: Option<String>,
}

/// The folder of one vessel. Whatever changes it asks for its [`Lock`].
#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
    views: &'static [&'static View],
    on_wait: fn(&str),
    meter: Meter,
}

impl Home {
    /// The home at `path`, which need not exist yet.
    pub fn new(path: &Path) -> Result<Self> {
        let home = |path| Self { path, views: &[], on_wait: |_| {}, meter: NO_METER };
        std::path::absolute(path).map(home).map_err(Error::at(path))
    }

    /// The same home, which calls `on_wait` with a sentence once a wait has lasted two seconds.
    pub fn telling_waits(self, on_wait: fn(&str)) -> Self {
        Self { on_wait, ..self }
    }

    /// The same home, where `meter` shows how an upgrade of its store or the building of its index goes.
    pub fn showing(self, meter: Meter) -> Self {
        Self { meter, ..self }
    }

    /// The same home, whose ledger is opened with these `views` besides the node's own.
    pub fn with_views(self, views: &'static [&'static View]) -> Self {
        Self { views, ..self }
    }

    /// Its folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where a detached node logs.
    pub fn log_path(&self) -> PathBuf {
        self.path.join("node.log")
    }

    /// Where it keeps sealed files.
    pub fn file_store(&self) -> FileStore {
        FileStore::new(self.path.join(FILES))
    }

    /// Whether `path`, with its links resolved, is one of the files that make this a vessel.
    pub fn owns(&self, path: &Path) -> bool {
        let Ok(home) = self.path.canonicalize() else { return false };
        CONTENTS.iter().any(|name| path.starts_with(home.join(name)))
    }

    /// Who this vessel is. Fails with [`ErrorKind::NoFleet`] if the home is empty.
    pub fn identity(&self) -> Result<Identity> {
        let membership = self.membership()?;
        let Some(keys) = self.keys()? else {
            bail!(
                "{} is missing; restore it from a backup, or run `creatura cell leave` and join again",
                self.path.join(VESSEL_KEY).display()
            );
        };
        let me = Identity::new(keys, &membership).map_err(Error::other)?;
        let owner_key = read_token(&self.path.join(OWNER_KEY)).map_err(|error| {
            Error::other(format!(
                "{error}; move it away, and if you have a backup, run `creatura cell owner-restore`"
            ))
        })?;
        Ok(me.with_owner_key(owner_key))
    }

    /// Founds a fleet, with this vessel as its owner. `name` defaults to the host's.
    pub fn found(&self, lock: &Lock, name: Option<Name>) -> Result<Identity> {
        self.check_empty()?;
        self.check_no_remains()?;
        let me = self.owner_identity(lock, name)?;
        self.enter(&me, &me.welcome(me.article().signed().clone(), Vec::new(), Vec::new()), true)?;
        Ok(me)
    }

    /// A new vessel, endorsed by the owner's key of this home.
    fn owner_identity(&self, lock: &Lock, name: Option<Name>) -> Result<Identity> {
        // An owner's key that is already here is never overwritten.
        let owner: OwnerKey = self.key_file(OWNER_KEY, || machine::random().into())?;
        let name = name.unwrap_or_else(machine::name);
        Ok(Identity::found(owner, self.make_keys(lock)?, name, machine::now()))
    }

    /// Enters the fleet that endorsed this vessel's keys, in place of one that was never used,
    /// which is archived.
    pub fn adopt(&self, lock: &Lock, membership: &Membership) -> Result<Identity> {
        let me = self.check_membership(membership)?;
        let old = self.identity_if_any()?;
        if let Some(old) = &old {
            service::check_replaceable(&self.open_board(lock, old)?, old, Some(membership.owner))?;
        }
        // A fleet also looks unused when its ledger was lost, so its owner's key is never deleted.
        let archive = self.unused_path("archive");
        if old.is_some() {
            make_folder(&archive.join(LEDGERS))?;
            for name in [VESSEL_KEY, OWNER_KEY, MEMBERSHIP] {
                read(&self.path.join(name))?
                    .map_or(Ok(()), |text| write(&archive.join(name), &text))?;
            }
        }
        _ = fs::remove_file(self.path.join(CONTACTS));
        _ = fs::remove_dir_all(self.path.join(CLONES));
        self.enter(&me, membership, false)?;
        if let Some(old) = old {
            // If these stay behind, nothing reads them.
            _ = fs::remove_file(self.path.join(OWNER_KEY));
            _ = fs::remove_file(self.path.join(BACKED_UP));
            let archived = Self::new(&archive)?.store_path(old.fleet());
            _ = fs::rename(self.store_path(old.fleet()), archived);
        }
        Ok(me)
    }

    /// Moves all that makes this home a vessel into an archive inside it, and says where. The
    /// archive is a working home.
    pub fn leave(&self, _: &Lock) -> Result<PathBuf> {
        if !self.path.join(MEMBERSHIP).exists() && !self.has_remains() {
            return Err(self.no_fleet());
        }
        let archive = self.unused_path("archive");
        make_folder(&archive)?;
        for name in CONTENTS {
            let from = self.path.join(name);
            if from.exists() {
                fs::rename(&from, archive.join(name)).map_err(Error::at(&from))?;
            }
        }
        Ok(archive)
    }

    /// What the node was last started with.
    pub fn settings(&self) -> Result<Settings> {
        let path = self.path.join(SETTINGS);
        let Some(text) = read(&path)? else { return Ok(Settings::default()) };
        serde_json::from_str(&text).map_err(|error| {
            Error::other(format!("can't read {} ({error}); mend it, or delete it", path.display()))
        })
    }

    /// Remembers what the node was started with.
    pub fn keep_settings(&self, _: &Lock, settings: &Settings) -> Result<()> {
        let text = serde_json::to_string_pretty(settings).map_err(Error::other)?;
        write(&self.path.join(SETTINGS), &text)
    }

    /// The parts of this vessel's node, which listens on the home's socket. The lock must outlive it.
    pub fn parts(&self, _lock: &Lock, libp2p: Libp2p) -> Result<Parts> {
        let me = self.identity()?;
        let hardware = machine::hardware(me.fleet());
        let mut parts = self.parts_with(me, libp2p, false)?;
        (parts.socket, parts.hardware) = (Some(self.socket_path()?), hardware);
        Ok(parts)
    }

    /// The parts of a node that answers one request, and takes the lock only while it works.
    fn visiting_parts(&self) -> Result<Parts> {
        let me = self.identity()?;
        let libp2p = Libp2p::new(me.keys().node());
        let mut parts = self.parts_with(me, libp2p, true)?;
        (parts.mesh.background, parts.mesh.addresses) = (false, self.settings()?.peers);
        Ok(parts)
    }

    fn parts_with(&self, me: Identity, libp2p: Libp2p, visiting: bool) -> Result<Parts> {
        let storage = storage::HomeStorage { home: self.clone(), visiting };
        // A runner's machines share one key, so they would replace each other's libp2p connections.
        let hubs_only = me.is_runner();
        let driver = WithHttp::new(me.fleet(), Some(libp2p).filter(|_| !hubs_only));
        let mut parts = Parts::new(me, storage, driver, machine::now, machine::random());
        parts.mesh.hubs_only = hubs_only;
        parts.mesh.file_store = Some(Arc::new(self.file_store()));
        (parts.lives, parts.uptime) = (Box::new(self.lives()), Box::new(machine::uptime));
        // Only a cache: without it the ledger and the membership still name addresses.
        let kept = read(&self.path.join(CONTACTS)).ok().flatten();
        let kept: Option<Vec<Contact>> = kept.and_then(|text| serde_json::from_str(&text).ok());
        parts.mesh.contacts = kept.unwrap_or(self.membership()?.contacts);
        Ok(parts)
    }

    pub(crate) fn open_board(&self, _: &Lock, me: &Identity) -> Result<Board> {
        let mut board = self.open_store(me)?;
        board.set_uptime(machine::uptime(), me.is_runner());
        prepare(&mut board, me, machine::chance(), machine::now());
        // A node does these as it goes. On a full disk they can wait.
        _ = board.resettle(machine::now());
        _ = board.end_lingering(machine::now());
        Ok(board)
    }

    fn open_store(&self, me: &Identity) -> Result<Board> {
        let store = Store::open_showing(&self.store_path(me.fleet()), self.meter)?;
        Ok(open_board_with(store, (me.owner(), me.keys()), machine::random(), self.views)?)
    }

    /// For a vessel that may never start a node. A node says hello with its addresses.
    pub(crate) fn say_hello(&self, lock: &Lock, me: &Identity) -> Result<()> {
        let hardware = machine::hardware(me.fleet());
        Ok(say_hello(&mut *self.open_board(lock, me)?, me, hardware, Vec::new(), machine::now())?)
    }

    pub(crate) fn identity_if_any(&self) -> Result<Option<Identity>> {
        match self.identity() {
            Err(error) if error.kind() == ErrorKind::NoFleet => Ok(None),
            found => found.map(Some),
        }
    }

    pub(crate) fn check_empty(&self) -> Result<()> {
        let Some(me) = self.identity_if_any()? else { return Ok(()) };
        Err(Error::other(format!(
            "this home already belongs to a fleet, as {}; to start afresh, run `creatura cell leave` first",
            me.name()
        )))
    }

    pub(crate) fn check_membership(&self, membership: &Membership) -> Result<Identity> {
        let Some(keys) = self.keys()? else {
            bail!(
                "this home never asked to join, so the endorsement is for another machine's key; \
                 use the --home that made the request, or run `creatura cell request` here"
            );
        };
        Identity::new(keys, membership).map_err(Error::other)
    }

    pub(crate) fn keys(&self) -> Result<Option<VesselKeys>> {
        read_token(&self.path.join(VESSEL_KEY))
    }

    pub(crate) fn make_keys(&self, _: &Lock) -> Result<VesselKeys> {
        self.key_file(VESSEL_KEY, || VesselKeys::from_seed(machine::random()))
    }

    /// Removes keys that no fleet has endorsed.
    pub(crate) fn drop_keys(&self, _: &Lock) {
        if !self.path.join(MEMBERSHIP).exists() {
            _ = fs::remove_file(self.path.join(VESSEL_KEY));
        }
    }

    fn key_file<T: Token>(&self, name: &str, make: impl FnOnce() -> T) -> Result<T> {
        let path = self.path.join(name);
        if let Some(key) = read_token(&path)? {
            return Ok(key);
        }
        let key = make();
        write(&path, &key.to_token()).map(|()| key)
    }

    /// One that `founds` the fleet is its only witness.
    fn enter(&self, me: &Identity, membership: &Membership, founds: bool) -> Result<()> {
        let store = self.store_path(me.fleet());
        make_folder(&store)?;
        let mut board = start_board(&store, me, membership)?;
        if let Some(owner) = me.owner_key().filter(|_| founds) {
            board.found_witnesses(owner, me.vessel())?;
        }
        files::sync_parent(&store)?;
        write(&self.path.join(MEMBERSHIP), &membership.to_token())
    }

    pub(crate) fn membership(&self) -> Result<Membership> {
        read_token(&self.path.join(MEMBERSHIP))?.ok_or_else(|| self.no_fleet())
    }

    fn no_fleet(&self) -> Error {
        if self.has_remains() {
            return Error::new(ErrorKind::NoFleet, self.explain_remains());
        }
        let remedy = if self.path.join(VESSEL_KEY).exists() {
            "finish joining with `creatura cell accept` or `creatura cell join`, or found one with `creatura up`"
        } else {
            "found one with `creatura up`, or join one with `creatura cell join TICKET`"
        };
        let message = format!("{} belongs to no fleet yet; {remedy}", self.path.display());
        Error::new(ErrorKind::NoFleet, message)
    }

    fn store_path(&self, fleet: FleetId) -> PathBuf {
        self.path.join(LEDGERS).join(fleet.short())
    }

    /// `stem` and the time, to the millisecond.
    fn unused_path(&self, stem: &str) -> PathBuf {
        let time = machine::now().to_string().replace([':', '-', '.'], "");
        self.path.join(format!("{stem}-{time}"))
    }
}

fn start_board(store: &Path, me: &Identity, membership: &Membership) -> Result<Board> {
    let mut board = open_board(Store::create(store)?, me, machine::random())?;
    let articles =
        [std::slice::from_ref(&membership.endorsement), &membership.introductions].concat();
    board.incarnate(machine::chance())?;
    board.merge(Batch { articles, ..Batch::default() }, machine::now())?;
    Ok(board)
}

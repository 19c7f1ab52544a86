//! Keys that leave a home or come into one: the owner's backup, and a runner's secret.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use creatura_ledger::trust::{Article, JoinRequest, Membership, RunnerSecret, Token, VesselKeys};
use creatura_ledger::{Identity, Name, OwnerKey};

use super::reach::Reached;
use super::{BACKED_UP, Home, Lock, OWNER_KEY, VESSEL_KEY};
use crate::api::{Endorse, EndorseRunner, GetStatus, Restart};
use crate::files::{read_token, write};
use crate::{Error, Result, authority, bail, machine};

impl Home {
    /// The owner's private key, if this vessel has it.
    pub fn owner_key(&self) -> Result<OwnerKey> {
        self.identity()?.owner_key().cloned().ok_or_else(authority::no_owner_key)
    }

    /// What a backup should say of the fleet: this vessel, the hubs, and where the others are.
    /// With a damaged store, it is what this vessel was told as it joined.
    pub fn introduction(&self) -> Result<Membership> {
        let me = self.identity()?;
        let request = JoinRequest::new(me.keys(), me.name().clone());
        self.call(Endorse { request }).or_else(|_| self.membership())
    }

    /// Notes that the owner's key is safe somewhere else.
    pub fn note_backup(&self) -> Result<()> {
        write(&self.path.join(BACKED_UP), &machine::now().to_string())
    }

    /// Whether [`Home::note_backup`] has been called.
    pub fn is_backed_up(&self) -> bool {
        self.path.join(BACKED_UP).exists()
    }

    /// The key files that other users may read or change.
    pub fn exposed_keys(&self) -> Vec<PathBuf> {
        let exposed = |path: &PathBuf| path.metadata().is_ok_and(|meta| meta.mode() & 0o077 != 0);
        let paths = [VESSEL_KEY, OWNER_KEY].map(|name| self.path.join(name));
        paths.into_iter().filter(exposed).collect()
    }

    /// Makes this vessel the owner of its fleet, also under a running node. An empty home becomes
    /// a new vessel of the key's fleet, called `name`, which knows of others what `fleet` says.
    pub fn restore_owner(
        &self,
        key: &OwnerKey,
        fleet: Membership,
        name: Option<Name>,
    ) -> Result<Identity> {
        let path = self.path.join(OWNER_KEY);
        let other_fleet = || {
            Error::other(format!(
                "this is the key of fleet {}, and this home has another; give an empty --home, or \
                 run `creatura cell leave` first",
                key.id().fleet().short()
            ))
        };
        match self.identity_if_any()? {
            Some(me) if me.owner() != key.id() => return Err(other_fleet()),
            Some(me) if me.is_runner() => {
                bail!("this home is a runner's; unset CREATURA_RUNNER, and give another --home")
            }
            _ if read_token::<OwnerKey>(&path)?.is_some_and(|here| here.id() != key.id()) => {
                return Err(other_fleet());
            }
            Some(_) => {
                write(&path, &key.to_token())?;
                if matches!(self.reach(&Restart {}.into())?, Reached::Node(_)) {
                    self.call(GetStatus {})?;
                }
            }
            None => {
                let lock = self.lock()?;
                self.check_empty()?;
                write(&path, &key.to_token())?;
                // It must not take itself for the fleet's only machine.
                let mut known = [vec![fleet.endorsement], fleet.introductions].concat();
                // Nor may it write under a key that has been replaced since.
                known.retain(|it| {
                    !Article::verify(it.clone(), key.id()).is_ok_and(|it| it.is_key())
                });
                let me = self.owner_identity(&lock, name)?;
                let membership = me.welcome(me.article().signed().clone(), known, fleet.contacts);
                self.enter(&me, &membership, false)?;
                self.say_hello(&lock, &me)?;
            }
        }
        self.note_backup()?;
        self.identity()
    }

    /// Makes an empty home the vessel whose keys were made, and endorsed, elsewhere.
    pub fn provision(
        &self,
        _: &Lock,
        keys: VesselKeys,
        membership: &Membership,
    ) -> Result<Identity> {
        self.check_empty()?;
        let me = Identity::new(keys, membership).map_err(Error::other)?;
        write(&self.path.join(VESSEL_KEY), &me.keys().to_token())?;
        self.enter(&me, membership, false).map(|()| me)
    }

    /// Endorses a new vessel for throw-away machines to share.
    pub fn invite_runner(&self, name: Name) -> Result<RunnerSecret> {
        let keys = VesselKeys::from_seed(machine::random());
        let membership = self.call(EndorseRunner { request: JoinRequest::new(&keys, name) })?;
        Ok(RunnerSecret::new(keys, membership))
    }

    /// Makes an empty home one of the runner's machines, with cells of its own. One that already
    /// is stays as it is.
    pub fn become_runner(&self, secret: &RunnerSecret) -> Result<()> {
        if self.identity_if_any()?.is_none() {
            let keys = secret.keys(machine::random());
            Identity::new(keys.clone(), &secret.membership).map_err(Error::other)?;
            let lock = self.lock()?;
            // Another command may have been first. Keys that await an endorsement are left alone.
            let waiting = self.keys()?.is_some_and(|keys| keys.id() != secret.vessel());
            if self.identity_if_any()?.is_none() && !waiting {
                self.provision(&lock, keys, &secret.membership)?;
            }
        }
        if self.keys()?.is_some_and(|keys| keys.id() == secret.vessel()) {
            return Ok(());
        }
        Err(Error::other(format!(
            "CREATURA_RUNNER is set, but {} is another vessel's home; unset it, or give an empty --home",
            self.path.display()
        )))
    }
}

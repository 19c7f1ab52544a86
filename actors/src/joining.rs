//! How a home enters a fleet: by founding one, by ticket or by files. A refusal changes nothing.

use creatura_ledger::{Identity, JoinRequest, Membership, Name, OwnerId, Ticket, VesselKeys};
use creatura_mesh::{Driver, JoinError};

use crate::api::{Adopt, CheckReplaceable, GetStatus};
use crate::client::{Reached, block_on};
use crate::{Error, Home, machine};

impl Home {
    /// Founds a fleet without starting a node. `name` defaults to the host's.
    pub fn init(&self, name: Option<Name>) -> Result<Identity, Error> {
        self.check_empty()?;
        let lock = self.lock()?;
        let me = self.found(&lock, name)?;
        self.say_hello(&lock, &me).map(|()| me)
    }

    /// What to show the owner in order to join by files.
    pub fn request_to_join(&self, name: Option<Name>) -> Result<JoinRequest, Error> {
        Ok(self.apply(None, name)?.1)
    }

    /// Redeems `ticket` over the driver that `driver` makes for this vessel's keys.
    pub fn join<D: Driver>(
        &self,
        ticket: &Ticket,
        name: Option<Name>,
        driver: impl FnOnce(&VesselKeys) -> D,
    ) -> Result<Identity, Error> {
        let had_keys = self.keys()?.is_some();
        // The keys are on disk before the ticket is spent on them, so a second try can succeed.
        let (keys, request) = self.apply(Some(ticket.owner), name)?;
        match block_on(creatura_mesh::join(&driver(&keys), ticket, request))? {
            Ok(membership) => self.accept(&membership),
            Err(JoinError::Refused(refusal)) => {
                if !had_keys {
                    self.drop_keys(&self.lock()?);
                }
                Err(Error::other(refusal))
            }
            Err(error) if ticket.expires < machine::now() => Err(Error::other(format!(
                "this ticket expired at {}, so get a new one with `creatura cell invite`; also, {error}",
                ticket.expires
            ))),
            Err(error) => Err(Error::other(error)),
        }
    }

    /// Enters the fleet that endorsed this vessel. A running node goes on in the new fleet.
    pub fn accept(&self, membership: &Membership) -> Result<Identity, Error> {
        let me = self.check_membership(membership)?;
        let lock = match self.identity_if_any()? {
            None => self.lock()?,
            Some(_) => match self.reach(&Adopt { membership: membership.clone() })? {
                Reached::Home(lock) => lock,
                Reached::Node(()) if self.call(GetStatus {})?.fleet == me.fleet() => return Ok(me),
                Reached::Node(()) => {
                    return Err(Error::other(
                        "the node stopped before it changed fleets; run this again",
                    ));
                }
            },
        };
        self.adopt(&lock, membership)?;
        self.say_hello(&lock, &me).map(|()| me)
    }

    fn apply(
        &self,
        owner: Option<OwnerId>,
        name: Option<Name>,
    ) -> Result<(VesselKeys, JoinRequest), Error> {
        let (keys, known_as) = match self.identity_if_any()? {
            Some(me) => {
                self.call(CheckReplaceable { owner })?;
                (me.keys().clone(), me.name().clone())
            }
            None => (self.make_keys(&self.lock()?)?, machine::name()),
        };
        let request = JoinRequest::new(&keys, name.unwrap_or(known_as));
        Ok((keys, request))
    }
}

//! How a home enters a fleet: by founding one, by ticket or by files. A refusal changes nothing.

use creatura_ledger::trust::{JoinRequest, Membership, Ticket, VesselKeys};
use creatura_ledger::{Identity, Name, OwnerId};
use creatura_mesh::JoinError;
use creatura_mesh::http::WithHttp;
use creatura_mesh::p2p::Libp2p;

use super::reach::Reached;
use crate::api::{Adopt, CheckReplaceable, GetStatus};
use crate::runtime::block_on;
use crate::{Error, Home, Result, bail, machine};

impl Home {
    /// Founds a fleet without starting a node. `name` defaults to the host's.
    pub fn init(&self, name: Option<Name>) -> Result<Identity> {
        self.check_empty()?;
        let lock = self.lock()?;
        let me = self.found(&lock, name)?;
        self.say_hello(&lock, &me).map(|()| me)
    }

    /// What to show the owner in order to join by files.
    pub fn request_to_join(&self, name: Option<Name>) -> Result<JoinRequest> {
        Ok(self.apply(None, name)?.1)
    }

    /// Redeems `ticket` with the machine that issued it.
    pub fn join(&self, ticket: &Ticket, name: Option<Name>) -> Result<Identity> {
        let had_keys = self.keys()?.is_some();
        // The keys are on disk before the ticket is spent on them, so a second try can succeed.
        let (keys, request) = self.apply(Some(ticket.owner), name)?;
        let driver = WithHttp::new(ticket.owner.fleet(), Some(Libp2p::new(keys.node())));
        match block_on(creatura_mesh::join(&driver, ticket, request))? {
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
    pub fn accept(&self, membership: &Membership) -> Result<Identity> {
        let me = self.check_membership(membership)?;
        let lock = match self.identity_if_any()? {
            None => self.lock()?,
            Some(_) => match self.reach(&Adopt { membership: membership.clone() }.into())? {
                Reached::Home(lock) => lock,
                Reached::Node(_) if self.call(GetStatus {})?.fleet == me.fleet() => return Ok(me),
                Reached::Node(_) => {
                    bail!("the node stopped before it changed fleets; run this again")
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
    ) -> Result<(VesselKeys, JoinRequest)> {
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

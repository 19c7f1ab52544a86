//! What passes between the owner and a machine that joins, and the identity that results.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::charter::Content;
use crate::{
    Article, CellKey, Endorsement, Flaw, FleetId, Name, OwnerId, OwnerKey, Purpose, Signed,
    Timestamp, VesselId, VesselKeys,
};

/// A machine that asks by file knows no fleet yet. No owner's key hashes to this.
const NO_FLEET: FleetId = FleetId([0; 32]);
const CELLS_KEPT_MAX: usize = 64;

/// Where a node may be reached. Only the network driver reads the addresses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    /// The node's key.
    pub vessel: VesselId,
    /// Multiaddrs, without the peer id.
    pub addresses: Vec<String>,
}

/// The owner's one-time invitation.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    /// The fleet's owner.
    pub owner: OwnerId,
    /// The node that can redeem it.
    pub inviter: Contact,
    /// The fleet's hubs.
    pub hubs: Vec<Contact>,
    /// Whoever shows this first is endorsed.
    pub secret: [u8; 16],
    /// For messages only: the inviter decides, by its own clock.
    pub expires: Timestamp,
}

/// A machine's public keys and the name that it asks for, signed to prove that they are its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JoinRequest(Signed);

#[derive(Serialize, Deserialize)]
struct Applicant {
    vessel: VesselId,
    seal: [u8; 32],
    name: Name,
}

impl JoinRequest {
    /// Asks for `keys` to be endorsed under `name`.
    pub fn new(keys: &VesselKeys, name: Name) -> Self {
        let applicant = Applicant { vessel: keys.id(), seal: keys.seal_public(), name };
        Self(keys.node().sign(Purpose::Join, NO_FLEET, &applicant))
    }

    /// The endorsement that would grant this request at `time`, if its signature holds.
    pub fn verify(&self, time: Timestamp) -> Result<Endorsement, Flaw> {
        let Applicant { vessel, seal, name } = self.0.peek(Purpose::Join, NO_FLEET)?;
        self.0.check_vessel(vessel)?;
        Ok(Endorsement { vessel, seal, runner: false, name, time })
    }
}

/// The owner's answer: which fleet, the endorsement, and where to find the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Membership {
    /// The fleet's owner.
    pub owner: OwnerId,
    /// The article that endorses the machine.
    pub endorsement: Signed,
    /// Other articles, so that the machine knows its inviter, the hubs and the keys from the first connection.
    pub introductions: Vec<Signed>,
    /// Nodes to dial first.
    pub contacts: Vec<Contact>,
}

impl Membership {
    /// Whether it says that it is a runner's. Nothing is checked.
    pub fn is_runner(&self) -> bool {
        let article = Article::stored(self.endorsement.clone(), self.owner.fleet());
        article.is_ok_and(|it| it.endorsement().is_some_and(|it| it.runner))
    }
}

/// A vessel's keys and endorsement, for any number of throw-away machines to use at once.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunnerSecret {
    keys: VesselKeys,
    /// The endorsement, and the articles that announce the hubs.
    pub membership: Membership,
}

impl RunnerSecret {
    /// `membership` endorses `keys` as a runner.
    pub fn new(keys: VesselKeys, membership: Membership) -> Self {
        Self { keys, membership }
    }

    /// The vessel that it stands for.
    pub fn vessel(&self) -> VesselId {
        self.keys.id()
    }

    /// The keys for one machine. Its cells come from `random`, so no two machines share a chain.
    pub fn keys(&self, random: [u8; 32]) -> VesselKeys {
        VesselKeys { cells: random, ..self.keys.clone() }
    }

    /// Who it stands for. Don't write as this, but with [`RunnerSecret::keys`].
    pub fn identity(&self) -> Result<Identity, BadMembership> {
        Identity::new(self.keys.clone(), &self.membership)
    }
}

/// Why keys and an endorsement do not make an identity.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadMembership {
    /// The owner did not sign it as it stands.
    #[error("the endorsement is {0}; ask the owner for a new one")]
    Flawed(#[from] Flaw),
    /// It is for another machine, or for keys that this one no longer has.
    #[error(
        "the endorsement is for another machine's key ({0}); run `creatura cell request` here \
         and have that request endorsed"
    )]
    OtherKey(Name),
}

/// A vessel's keys together with the proof that they belong to a fleet.
#[derive(Clone)]
pub struct Identity {
    keys: VesselKeys,
    owner: OwnerId,
    article: Article,
    name: Name,
    owner_key: Option<OwnerKey>,
    /// Deriving a cell takes as long as two signatures.
    cells: Arc<Mutex<BTreeMap<Name, CellKey>>>,
}

impl Identity {
    /// The first vessel of a new fleet, which holds the owner's key.
    pub fn found(owner: OwnerKey, keys: VesselKeys, name: Name, time: Timestamp) -> Self {
        let seal = keys.seal_public();
        let endorsement =
            Endorsement { vessel: keys.id(), seal, runner: false, name: name.clone(), time };
        let article = Article::new(&owner, Content::Endorsement(endorsement));
        Self {
            keys,
            owner: owner.id(),
            article,
            name,
            owner_key: Some(owner),
            cells: Arc::default(),
        }
    }

    /// Checks that `membership` endorses `keys`.
    pub fn new(keys: VesselKeys, membership: &Membership) -> Result<Self, BadMembership> {
        let article = Article::verify(membership.endorsement.clone(), membership.owner)?;
        let Endorsement { vessel, name, .. } =
            article.endorsement().ok_or(Flaw::Malformed)?.clone();
        if vessel != keys.id() {
            return Err(BadMembership::OtherKey(name));
        }
        Ok(Self {
            keys,
            owner: membership.owner,
            article,
            name,
            owner_key: None,
            cells: Arc::default(),
        })
    }

    /// What this vessel hands to a machine for which it has made `endorsement`. `articles` are
    /// those that announce the fleet's hubs, and that give it the fleet's keys.
    pub fn welcome(
        &self,
        endorsement: Signed,
        articles: Vec<Signed>,
        contacts: Vec<Contact>,
    ) -> Membership {
        let introductions = [vec![self.article.signed().clone()], articles].concat();
        Membership { owner: self.owner, endorsement, introductions, contacts }
    }

    /// Adds the owner's private key, if it is this fleet's.
    pub fn with_owner_key(self, key: Option<OwnerKey>) -> Self {
        Self { owner_key: key.filter(|key| key.id() == self.owner), ..self }
    }

    /// The owner's private key, on the vessel that holds it.
    pub fn owner_key(&self) -> Option<&OwnerKey> {
        self.owner_key.as_ref()
    }

    /// The fleet's owner.
    pub fn owner(&self) -> OwnerId {
        self.owner
    }

    /// The fleet.
    pub fn fleet(&self) -> FleetId {
        self.owner.fleet()
    }

    /// This vessel.
    pub fn vessel(&self) -> VesselId {
        self.keys.id()
    }

    /// This vessel's name.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// Whether this is one of the throw-away machines that share a runner's secret.
    pub fn is_runner(&self) -> bool {
        self.article.endorsement().is_some_and(|endorsement| endorsement.runner)
    }

    /// This vessel's private keys.
    pub fn keys(&self) -> &VesselKeys {
        &self.keys
    }

    /// The article that endorses this vessel.
    pub fn article(&self) -> &Article {
        &self.article
    }

    /// The cell that writes for the vessel itself, so that no agent seems alive for that.
    pub fn node_cell(&self) -> CellKey {
        self.cell(&"node".parse().expect("this is a name"))
    }

    /// This vessel's cell of that name.
    pub fn cell(&self, name: &Name) -> CellKey {
        let mut cells = self.cells.lock().unwrap_or_else(PoisonError::into_inner);
        if cells.len() >= CELLS_KEPT_MAX {
            cells.clear();
        }
        cells.entry(name.clone()).or_insert_with(|| self.keys.cell(self.fleet(), name)).clone()
    }
}

//! The convoy's keys and charter. All follows from the seed, so none of it is secret.

use std::sync::OnceLock;

use creatura_board::{Act, Board};
use creatura_ledger::store::MemoryDisk;
use creatura_ledger::sync::Batch;
use creatura_ledger::trust::{Contact, JoinRequest, Membership, NodeKey, Signed, VesselKeys};
use creatura_ledger::{Digest, Identity, Ledger, Name, OwnerKey, Timestamp};

use super::arm::{Arm, Rumour};
use super::error::{ConvoyError, Result};
use super::map::{RIGS, Roads, road_id};

/// The truck that writes warnings and never drives.
const ABSENT: &str = "Truck 4";
const START: Timestamp = Timestamp::from_millis(0);

/// A vessel's keys, and its endorsement.
type Endorsed = (VesselKeys, Signed);

/// The fleet of one run: an owner, and a vessel for each truck.
pub struct Fleet {
    seed: u32,
    owner: OwnerKey,
    vessels: Vec<Endorsed>,
    charter: Vec<Signed>,
    /// Only nodes are told of a hub, so that a truck's ledger is the same on every mesh.
    hub: Vec<Signed>,
    /// The same of a fleet key, which is made when a node first needs it.
    keys: OnceLock<Vec<Signed>>,
}

/// The secret of one key. The owner has number 0, and the trucks follow in their order.
fn secret(seed: u32, number: usize) -> [u8; 32] {
    Digest::of("creatura convoy key", &[&seed.to_le_bytes(), &[number as u8]]).0
}

pub(super) fn name(text: &str) -> Name {
    text.parse().expect("the convoy's names are short and plain")
}

/// All that a ledger has gained since it was last asked.
pub(super) fn gains(ledger: &mut Ledger) -> Result<Batch> {
    let wants = ledger.take_changes().wants();
    Ok(ledger.serve(&wants, usize::MAX)?.batch)
}

impl Fleet {
    pub(super) fn new(arm: &Arm, seed: u32, hub: Option<&Contact>) -> Result<Self> {
        let owner = OwnerKey::from(secret(seed, 0));
        let mut fleet = Self {
            seed,
            owner,
            vessels: Vec::new(),
            charter: Vec::new(),
            hub: Vec::new(),
            keys: OnceLock::new(),
        };
        let mut ledger = fleet.blank()?;
        for (number, name) in (1..).zip(RIGS.iter().map(|rig| rig.name)) {
            fleet.vessels.push(fleet.endorse(&mut ledger, number, name)?);
        }
        if let Some(rumour) = arm.rumour {
            let (keys, _) = fleet.endorse(&mut ledger, RIGS.len() + 1, ABSENT)?;
            if rumour == Rumour::Forged {
                ledger.revoke(&fleet.owner, keys.id(), "stolen", &[], START)?;
            }
        }
        fleet.charter = gains(&mut ledger)?.articles;
        hub.map_or(Ok(()), |hub| ledger.announce(&fleet.owner, hub.clone(), START))?;
        fleet.hub = gains(&mut ledger)?.articles;
        Ok(fleet)
    }

    /// The keys and membership of each truck's node, in order. The node derives other cells than
    /// its truck does, so it never ends a claim on the truck's behalf, which would fork that cell.
    pub fn vessels(&self) -> Vec<(VesselKeys, Membership)> {
        let for_node = |(keys, endorsement): &Endorsed| {
            let mut membership = self.membership(endorsement);
            membership.introductions.extend(
                self.keys
                    .get_or_init(|| self.share_key().expect("a disk in memory takes every write"))
                    .clone(),
            );
            let [signing, seal, cells]: [[u8; 32]; 3] = keys.clone().into();
            let cells = Digest::of("creatura convoy node", &[&cells]).0;
            ([signing, seal, cells].into(), membership)
        };
        self.vessels.iter().map(for_node).collect()
    }

    /// A key for a hub, and an empty ledger of this fleet for it to keep.
    pub fn hub(&self) -> Result<(NodeKey, Ledger)> {
        let ledger = Ledger::open(MemoryDisk::default().open(), self.owner.id())?;
        Ok((secret(self.seed, u8::MAX.into()).into(), ledger))
    }

    /// A truck's identity, and a ledger that holds the charter.
    pub(super) fn truck(&self, truck: usize) -> Result<(Identity, Board)> {
        let ((keys, endorsement), mut ledger) = (&self.vessels[truck], self.blank()?);
        ledger.merge(Batch { articles: self.charter.clone(), ..Batch::default() }, START)?;
        ledger.take_changes();
        Ok((self.identity(keys, endorsement)?, ledger))
    }

    /// Warnings of `roads` that no truck of the three has written.
    pub(super) fn rumours(&self, rumour: Rumour, roads: Roads) -> Result<Batch> {
        let (_, mut batch) = self.warnings(RIGS.len() + 1, ABSENT, roads)?;
        if rumour == Rumour::Forged {
            // They are well signed for this fleet, but only their writer vouches for their key.
            let (keys, forged) = self.warnings(RIGS.len() + 2, "Outsider", roads)?;
            let pretender = OwnerKey::from(secret(self.seed, RIGS.len() + 3));
            let outsider = Identity::found(pretender, keys, name("Outsider"), START);
            batch.articles.push(outsider.article().signed().clone());
            batch.cells.extend(forged.cells);
            batch.entries.extend(forged.entries);
        }
        Ok(batch)
    }

    fn warnings(&self, number: usize, called: &str, roads: Roads) -> Result<(VesselKeys, Batch)> {
        let mut ledger = self.blank()?;
        let (keys, endorsement) = self.endorse(&mut ledger, number, called)?;
        let cell = self.identity(&keys, &endorsement)?.cell(&name("truck"));
        let warning = |road| Act::Warning {
            subject: format!("road:{}", road_id(road)),
            evidence: "it is under water".into(),
        };
        ledger.act(&cell, None, roads.iter().map(warning), START)?;
        Ok((keys, gains(&mut ledger)?))
    }

    /// A node says hello only under a key. The trucks' own entries are in the clear.
    fn share_key(&self) -> Result<Vec<Signed>> {
        let (keys, owner) = (&self.vessels[0].0, self.owner.id());
        let mut ledger = Ledger::open_as(
            MemoryDisk::default().open(),
            owner,
            (keys, secret(self.seed, 0)),
            &[],
        )?;
        ledger.merge(Batch { articles: self.charter.clone(), ..Batch::default() }, START)?;
        ledger.take_changes();
        ledger.found_key(&self.owner, START)?;
        Ok(gains(&mut ledger)?.articles)
    }

    fn blank(&self) -> Result<Board> {
        Ok(Board::open(MemoryDisk::default().open(), self.owner.id())?)
    }

    fn endorse(&self, ledger: &mut Ledger, number: usize, called: &str) -> Result<Endorsed> {
        let keys = VesselKeys::from_seed(secret(self.seed, number));
        let request = JoinRequest::new(&keys, name(called)).verify(START);
        let endorsement = ledger.endorse(&self.owner, request.map_err(ConvoyError::other)?)?;
        Ok((keys, endorsement))
    }

    fn membership(&self, endorsement: &Signed) -> Membership {
        let endorsement = endorsement.clone();
        let introductions = [&self.charter[..], &self.hub].concat();
        Membership { owner: self.owner.id(), endorsement, introductions, contacts: Vec::new() }
    }

    fn identity(&self, keys: &VesselKeys, endorsement: &Signed) -> Result<Identity> {
        Identity::new(keys.clone(), &self.membership(endorsement)).map_err(ConvoyError::other)
    }
}

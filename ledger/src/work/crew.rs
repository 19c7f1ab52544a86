//! What a crew writes: who is seated, and what became of each ask. No ask's or reply's words are here.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::store::StoreError;
use crate::tables::{self, Table};
use crate::{Author, Digest, Ledger, Name, Payload, Timestamp, VesselId, WorkKey};

pub(crate) const KINDS: [&str; 8] =
    ["join", "presence", "park", "ask", "journey", "cancel", "marker", "meter"];
/// Of a seat's entries since its last join, how many are looked at.
const LOOK_BACK_MAX: usize = 1024;

/// What a body was born from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Birth {
    /// 1, and one more at each join.
    pub life: u64,
    /// The content hash of its template.
    pub template: String,
    /// That template's version.
    pub version: String,
    /// The content hash of its binding.
    pub binding: Option<String>,
    /// The content hash of the policy that it wears.
    pub policy: String,
    /// That policy's version.
    pub policy_version: String,
    /// What it does.
    pub nature: String,
    /// A firmware body's job.
    pub function: Option<String>,
    /// The model that it prefers.
    pub mind: Option<String>,
    /// What it may do.
    pub capabilities: Vec<String>,
}

/// How a seat stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Presence {
    /// It has a lease.
    Alive,
    /// It died too often, and waits for a person.
    Parked,
    /// It was refused at birth.
    Refused,
    /// It has no lease. A state that a later release adds reads as this.
    #[serde(other)]
    Dormant,
}

/// An entry of a crew's. Its variant is its kind. Those about a seat are by that seat's cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CrewEntry {
    /// A body is seated.
    Join(Birth),
    /// A seat's lease has lapsed or come back, or it was refused.
    Presence {
        /// How it stands now.
        state: Presence,
        /// Why.
        why: String,
    },
    /// A seat is parked.
    Park {
        /// How often it died.
        deaths: usize,
        /// Its last words.
        why: String,
    },
    /// A seat is asked something.
    Ask {
        /// The ask's id.
        ask: Name,
        /// The seat.
        seat: Name,
        /// Its vessel.
        to: VesselId,
        /// The marker that it answers.
        parent: Option<Name>,
        /// Its words, if they are for another vessel.
        sealed: Option<Parcel>,
    },
    /// One step of an ask.
    Journey {
        /// The ask's id.
        ask: Name,
        /// What happened.
        step: String,
        /// The ending, if it is for another vessel.
        sealed: Option<Parcel>,
    },
    /// An ask is to stop.
    Cancel {
        /// The ask's id.
        ask: Name,
    },
    /// A marker is set.
    Marker {
        /// Its id.
        id: Name,
        /// Its kind.
        marker: String,
        /// The ask that it is set on.
        ask: Option<Name>,
    },
    /// One request to a model.
    Meter {
        /// The ask's id.
        ask: Name,
        /// The model.
        model: String,
        /// Tokens in.
        tokens_in: u64,
        /// Tokens out.
        tokens_out: u64,
        /// What they cost.
        dollars: f64,
    },
}

/// Words in a sealed file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parcel {
    /// The hash of the sealed bytes.
    pub artifact: Digest,
    /// How many there are.
    pub size: u64,
}

/// A seat, as the ledger last heard of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Berth {
    /// Its cell.
    pub author: Author,
    /// How it stands.
    pub state: Presence,
    /// Why, unless it is alive.
    pub why: Option<String>,
    /// Since when.
    pub since: Timestamp,
    /// Its last join, if it has had one.
    pub birth: Option<Birth>,
}

impl CrewEntry {
    /// The key under which an ask's entries are listed.
    pub fn key_of(ask: &Name) -> WorkKey {
        format!("ask:{ask}").parse().expect("a name fits in a key")
    }

    /// The ask that it is about.
    pub fn ask(&self) -> Option<&Name> {
        match self {
            Self::Ask { ask, .. }
            | Self::Journey { ask, .. }
            | Self::Cancel { ask }
            | Self::Meter { ask, .. } => Some(ask),
            Self::Marker { ask, .. } => ask.as_ref(),
            Self::Join(_) | Self::Presence { .. } | Self::Park { .. } => None,
        }
    }

    pub(crate) fn is_of_seat(&self) -> bool {
        matches!(self, Self::Join(_) | Self::Presence { .. } | Self::Park { .. })
    }

    pub(super) fn read(kind: &str, bytes: &[u8]) -> serde_json::Result<Self> {
        Self::deserialize(json!({ kind: serde_json::from_slice::<Value>(bytes)? }))
    }

    pub(super) fn kind_and_payload(&self) -> (String, Value) {
        let tagged = json!(self).as_object().and_then(|it| it.clone().into_iter().next());
        tagged.expect("each variant has fields")
    }
}

impl Ledger {
    /// Every seat of the fleet, by name.
    pub fn roster(&self) -> Result<Vec<Berth>, StoreError> {
        let (mut roster, mut cursor) = (Vec::new(), None);
        while let Some((key, _)) =
            self.tables.rows(Table::Seats.key().after(cursor.take())).next().transpose()?
        {
            let cell = tables::order_in(&key)?.place.cell;
            let (list, mut berth) = (Table::Seats.at(&cell.0), None);
            for row in self.tables.rows_back(list.all()).take(LOOK_BACK_MAX) {
                let order = tables::order_in(&row?.0)?;
                let (state, why, birth) = match self.payload(order.place)? {
                    Payload::Crew(CrewEntry::Join(birth)) => (Presence::Alive, None, Some(birth)),
                    Payload::Crew(CrewEntry::Presence { state, why }) => (state, Some(why), None),
                    Payload::Crew(CrewEntry::Park { why, .. }) => {
                        (Presence::Parked, Some(why), None)
                    }
                    _ => continue,
                };
                let (author, why) = (self.author(cell)?, why.filter(|_| state != Presence::Alive));
                let latest = berth.get_or_insert(Berth {
                    author,
                    state,
                    why,
                    since: order.time,
                    birth: None,
                });
                latest.birth = birth;
                if latest.birth.is_some() {
                    break;
                }
            }
            if let Some(berth) = berth
                && self.revoked(berth.author.vessel)?.is_none()
            {
                roster.push(berth);
            }
            cursor = Some(list.and(&[0xff; 9]));
        }
        roster.sort_by_key(|it| (it.author.name.clone(), it.author.vessel_name.clone()));
        Ok(roster)
    }
}

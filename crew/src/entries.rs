//! What a crew writes: who is seated, and what became of each ask. No ask's or reply's words are here.

use creatura_actors::api::{Call, GetStatus, ReadView, Review, Write};
use creatura_actors::{Client, Error, Home, Result};
use creatura_board::Act;
use creatura_ledger::store::StoreError;
use creatura_ledger::view::{Key, View};
use creatura_ledger::{Author, Digest, Entry, Ledger, Name, Timestamp, VesselId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::text::word_for;

const KINDS: [&str; 10] = [
    "join", "presence", "park", "ask", "journey", "cancel", "marker", "meter", "pending", "consent",
];
/// Cell id, order of an entry about its seat → its number of arrival.
const SEATS: u8 = b'j';
/// Hash of an ask's id, order of an entry about it → the same.
const JOURNEYS: u8 = b'X';

/// Give this to [`Home::with_views`] in each program that may run the home's node.
pub static VIEW: View = View {
    name: "crew",
    derived: &[SEATS, JOURNEYS],
    add_entry: |ledger, entry, arrival| {
        list_of(entry).into_iter().for_each(|list| ledger.list(list, entry, arrival));
        Ok(())
    },
    take_back: |ledger, entry| list_of(entry).map_or(Ok(()), |list| ledger.unlist(list, entry)),
    report: |ledger| Ok(json!(read_roster(ledger)?)),
    ..View::EMPTY
};

/// Of a seat's entries since its last join, how many are looked at.
const LOOK_BACK_MAX: usize = 1024;

/// What a body was born from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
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
pub enum Presence {
    /// It has a lease.
    Alive,
    /// It died too often, and waits for a person.
    Parked,
    /// It was refused at birth.
    Refused,
    /// Its manifest no longer has it, so it is on no roster.
    Left,
    /// It has no lease. A state that a later release adds reads as this.
    #[serde(other)]
    Dormant,
}

/// An entry of a crew's. Its variant is its kind. Those about a seat are by that seat's cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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
    /// Something waits for a yes, which other machines may give.
    Pending {
        /// Its id.
        id: Name,
        /// Those machines.
        to: Vec<VesselId>,
        /// What it is.
        sealed: Parcel,
    },
    /// One of those machines answers; or its own says that it waits no longer.
    Consent {
        /// Its id.
        id: Name,
        /// The vessel on which it waits.
        on: VesselId,
        /// The answer.
        yes: bool,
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
pub struct SeatStatus {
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
    /// Whether its machine is this one, or is connected to it. If not, it may have stopped since.
    pub is_connected: bool,
}

impl SeatStatus {
    /// Its state in words, which say no more than is known.
    pub fn label(&self) -> String {
        match self.state {
            Presence::Alive if !self.is_connected => "alive when last heard".into(),
            state => word_for(state),
        }
    }
}

impl CrewEntry {
    /// The list of an ask's entries. See [`creatura_ledger::Filter::list`].
    pub fn journey_of(ask: &Name) -> Key {
        Key::of(JOURNEYS).and(&Digest::of("creatura ask", &[ask.as_str().as_bytes()]).0[..16])
    }

    /// The list of all that has waited for a yes, and of the answers.
    pub(crate) fn consents() -> Key {
        Key::of(JOURNEYS).and(&Digest::of("creatura consents", &[]).0[..16])
    }

    /// The ask that it is about.
    pub fn ask(&self) -> Option<&Name> {
        match self {
            Self::Ask { ask, .. }
            | Self::Journey { ask, .. }
            | Self::Cancel { ask }
            | Self::Meter { ask, .. } => Some(ask),
            Self::Marker { ask, .. } => ask.as_ref(),
            _ => None,
        }
    }

    pub(crate) async fn write(self, client: &Client, cell: Name) -> Result<()> {
        let tagged = json!(self).as_object().and_then(|kinds| kinds.clone().into_iter().next());
        let Some((name, Value::Object(fields))) = tagged else {
            unreachable!("each variant has fields")
        };
        let write = Write::new(cell, None, vec![Act::ForView { name, fields }], Review::Nothing);
        match client.call(write).await?.acted.denial {
            None => Ok(()),
            Some(_) => bail!("the ledger refuses this machine's entry; run `creatura doctor`"),
        }
    }

    /// `None` unless it is of a crew's kinds, and can be read.
    pub fn read(kind: &str, bytes: &[u8]) -> Option<Self> {
        let fields = KINDS.contains(&kind).then(|| serde_json::from_slice::<Value>(bytes))?.ok()?;
        Self::deserialize(json!({ kind: fields })).ok()
    }
}

/// Every seat of the fleet, by name, as the ledger has them.
pub async fn read_seats(client: &Client) -> Result<Vec<SeatStatus>> {
    let mut seats = read_all_seats(client).await?;
    seats.retain(|seat| seat.state != Presence::Left);
    let status = client.call(GetStatus::new()).await?;
    let peers = Vec::from_iter(status.node.iter().flat_map(|node| &node.mesh.peers).map(|it| it.0));
    for SeatStatus { author, is_connected, .. } in &mut seats {
        *is_connected = author.vessel == status.vessel || peers.contains(&author.vessel);
    }
    Ok(seats)
}

/// With those that have left.
pub(crate) async fn read_all_seats(client: &Client) -> Result<Vec<SeatStatus>> {
    serde_json::from_value(client.call(ReadView::new(VIEW.name.into())).await?)
        .map_err(Error::other)
}

pub(crate) fn call<C: Call>(home: &Home, call: C) -> Result<C::Reply> {
    Client::new(home.clone()).call_blocking(call)
}

pub(crate) fn record(home: &Home, cell: &Name, entry: CrewEntry) -> Result<()> {
    pollster::block_on(entry.write(&Client::new(home.clone()), cell.clone()))
}

pub(crate) fn roster(home: &Home) -> Result<Vec<SeatStatus>> {
    pollster::block_on(read_seats(&Client::new(home.clone())))
}

fn list_of(entry: &Entry) -> Option<Key> {
    Some(match CrewEntry::read(entry.kind(), entry.payload())? {
        CrewEntry::Join(_) | CrewEntry::Presence { .. } | CrewEntry::Park { .. } => {
            Key::of(SEATS).and(&entry.cell().0)
        }
        CrewEntry::Pending { .. } | CrewEntry::Consent { .. } => CrewEntry::consents(),
        other => CrewEntry::journey_of(other.ask()?),
    })
}

fn read_roster(ledger: &Ledger) -> Result<Vec<SeatStatus>, StoreError> {
    let (mut roster, mut cursor) = (Vec::new(), None);
    while let Some(row) = ledger.tables.rows(Key::of(SEATS).after(cursor.take())).next() {
        let author = ledger.author(ledger.entry_in(&row?.0)?.cell())?;
        let (list, mut latest) = (Key::of(SEATS).and(&author.cell.0), None);
        for entry in ledger.listed_back(&list).take(LOOK_BACK_MAX) {
            let entry = entry?;
            let (state, why, birth) = match CrewEntry::read(entry.kind(), entry.payload()) {
                Some(CrewEntry::Join(birth)) => (Presence::Alive, None, Some(birth)),
                Some(CrewEntry::Presence { state, why }) => (state, Some(why), None),
                Some(CrewEntry::Park { why, .. }) => (Presence::Parked, Some(why), None),
                _ => continue,
            };
            let (why, since) = (why.filter(|_| state != Presence::Alive), entry.order().time);
            let status = SeatStatus {
                author: author.clone(),
                state,
                why,
                since,
                birth: None,
                is_connected: false,
            };
            let seat = latest.get_or_insert(status);
            seat.birth = birth;
            if seat.birth.is_some() {
                break;
            }
        }
        roster.extend(latest.filter(|_| ledger.revoked(author.vessel) == Ok(None)));
        cursor = Some(list.and(&[0xff; 9]));
    }
    roster.sort_by_key(|seat| (seat.author.name.clone(), seat.author.vessel_name.clone()));
    Ok(roster)
}

impl std::fmt::Display for CrewEntry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Join(Birth { life, policy_version, template, .. }) => {
                write!(f, "life {life}, policy {policy_version}, template {template}")
            }
            Self::Presence { state, why } => write!(f, "{}: {why}", word_for(state)),
            Self::Park { deaths, why } => write!(f, "after {deaths} deaths: {why}"),
            Self::Ask { ask, seat, .. } => write!(f, "ask:{ask} of {seat}"),
            Self::Journey { ask, step, .. } => write!(f, "ask:{ask} {step}"),
            Self::Cancel { ask } => write!(f, "ask:{ask}"),
            Self::Pending { id, .. } => write!(f, "{id} waits for a yes"),
            Self::Consent { id, yes, .. } => write!(f, "{id} {}", if *yes { "yes" } else { "no" }),
            Self::Marker { id, marker, .. } => write!(f, "{id} {marker}"),
            Self::Meter { ask, model, tokens_in, tokens_out, dollars } => {
                write!(f, "ask:{ask} {model}, {tokens_in} in, {tokens_out} out, ${dollars:.6}")
            }
        }
    }
}

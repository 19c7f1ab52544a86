//! What can be asked of a vessel. A running node answers over its socket, and a command with no
//! node answers the same requests itself.
//!
//! On the socket each side sends JSON lines. The node sends a `Greeting`, the client one
//! [`Request`], and the node one `Result` of a [`Response`].

use std::time::Duration;

use creatura_ledger::{
    Act, Acted, Activity, Attendance, Batch, Berth, Bid, Blob, BoardPage, BoardRow, Briefing,
    Checked, Closing, Contact, Denial, Digest, Filter, FleetId, Fork, Happening, Inquiry, Item,
    JoinRequest, Keep, Line, Lines, Membership, Merged, Name, Offer, OfferPage, Offered, Order,
    Outlook, OwnerId, Process, Quorum, Records, Repo, Revoked, Shared, Standing, Tenure, Term,
    Ticket, Turn, Verdicts, Vessel, VesselId, Work, WorkKey,
};
use creatura_mesh::{Errand, Report, Synced, Target};
use serde::{Deserialize, Serialize};

/// Raised when a request or response changes so that the other side could misread it.
pub(crate) const API_VERSION: u32 = 2;
/// The longest line that either side reads.
pub(crate) const LINE_BYTES_MAX: u64 = 128 << 20;

/// The node's first line. Until a client has read it, it has asked nothing and can safely retry.
#[derive(Serialize, Deserialize)]
pub(crate) struct Greeting {
    pub(crate) api: u32,
    pub(crate) pid: u32,
}

/// A request, and the type of its answer.
pub trait Call: Into<Request> {
    /// The answer.
    type Reply;
    /// The answer, if `response` is to this kind of request.
    fn reply(response: Response) -> Option<Self::Reply>;
}

macro_rules! calls {
    ($(
        $(#[$doc:meta])*
        $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }
        $(and { $($(#[$extra_doc:meta])* $extra:ident: $extra_type:ty,)* })? -> $reply:ty;
    )*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Debug, Serialize, Deserialize)]
            #[non_exhaustive]
            pub struct $name {
                $($(#[$field_doc])* pub $field: $type,)*
                $($($(#[$extra_doc])* pub $extra: $extra_type,)*)?
            }

            impl $name {
                /// The request, with the default for each other field.
                #[allow(clippy::new_without_default)]
                pub fn new($($field: $type),*) -> Self {
                    Self { $($field,)* $($($extra: Default::default(),)*)? }
                }
            }

            impl From<$name> for Request {
                fn from(call: $name) -> Self {
                    Self::$name(call)
                }
            }

            impl Call for $name {
                type Reply = $reply;
                fn reply(response: Response) -> Option<$reply> {
                    if let Response::$name(reply) = response { Some(*reply) } else { None }
                }
            }
        )*

        /// Any request.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Request { $($(#[$doc])* $name($name),)* }

        /// The answer to the request of the same name.
        #[derive(Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Response { $($(#[$doc])* $name(Box<$reply>),)* }
    };
}

calls! {
    /// The vessel at a glance.
    GetStatus {} -> Status;
    /// How the mesh is doing, without touching the ledger.
    GetProgress {} -> Report;
    /// The vessels, cells and forks.
    ReadFleet {} -> Fleet;
    /// A page of the board.
    ReadBoard {
        /// Whether to include keys that are done or handed off.
        all: bool,
        /// The last page's `next`.
        after: Option<[u8; 16]>,
    } -> BoardPage;
    /// A page of entries.
    ReadLines {
        /// Which ones.
        filter: Filter,
        /// The last page's `next`.
        after: Option<Order>,
    } -> Lines;
    /// Writes entries, flushes them and spreads them. It stops, with no denial, before a claim that
    /// needs a witness and so a [`Claim`].
    Write {
        /// The cell that writes.
        cell: Name,
        /// Its session.
        session: Option<Name>,
        /// What it says.
        acts: Vec<Act>,
        /// What to report afterwards, from the same state of the ledger.
        review: Review,
    } and {
        /// Whether the caller has just renewed all that [`Written::lapsed`] named.
        is_renewed: bool,
    } -> Written;
    /// The entries that have arrived since a count of arrivals, and the count from which to go on.
    ReadArrivals {
        /// Which ones.
        filter: Filter,
        /// That count; `None` just asks for the present one.
        from: Option<u64>,
    } -> (Vec<Line>, u64);
    /// Claims work, and confirms that with witnesses. Needs a node; [`crate::Home::claim`] does
    /// without.
    Claim {
        /// The cell that claims.
        cell: Name,
        /// Its session.
        session: Option<Name>,
        /// What it wants.
        wanted: Wanted,
    } and {
        /// The process that keeps the claim alive, from [`crate::process`].
        process: Option<Process>,
        /// Given by a caller that will ask again until it has the work.
        wait: Option<Wait>,
        /// From the last [`Claimed::deferral`].
        deferral: Option<Deferral>,
    } -> Claimed;
    /// A holder's claim, as far as this vessel knows. It heartbeats when one is due.
    Hold {
        /// The holder's cell.
        cell: Name,
        /// Its session.
        session: Option<Name>,
        /// The work.
        work: Work,
    } -> Result<Standing, Denial>;
    /// Ends a claim, once any command under it has no process left.
    Close {
        /// The holder's cell.
        cell: Name,
        /// Its session.
        session: Option<Name>,
        /// The work.
        work: Work,
        /// How.
        closing: Closing,
    } -> Tenure;
    /// Gives all that is written here to a majority of witnesses, or says who did not answer. Needs
    /// a node; [`crate::Home::ask`] does without, as for the next three.
    Tell {} -> Told;
    /// Asks every witness, and says how each stands.
    CallWitnesses {} -> Vec<Attendance>;
    /// Changes the witness set. Needs the owner's key.
    SeatWitnesses {
        /// To what.
        choice: Choice,
        /// Go on without vessels that may hold claims which nobody else has heard of.
        force: bool,
    } -> Seated;
    /// Syncs as [`Revoke`] would, and gives those that it could not do without but by force.
    RehearseRevocation {
        /// The vessel's or hub's key.
        node: VesselId,
    } -> Vec<Attendance>;
    /// Tells a holder to stop, and gives its claim. Needs the owner's key.
    Evict {
        /// The work.
        work: Work,
        /// Why.
        reason: Option<String>,
    } -> Result<Standing, Denial>;
    /// How one key stands.
    ReadKey {
        /// The work.
        work: Work,
    } -> Option<BoardRow>;
    /// Records what sessions did, and then answers one. See [`crate::session`].
    Attend {
        /// What they did.
        happenings: Vec<Happening>,
        /// What is asked, if anything.
        inquiry: Option<Inquiry>,
    } -> Outlook;
    /// The last 256 warnings, newest first.
    ReadWarnings {} -> Vec<Line>;
    /// Every seat of the fleet's crews, by name.
    ReadRoster {} -> Vec<Berth>;
    /// Offers work. Needs the owner's key.
    MakeOffer {
        /// The offer.
        offer: Offer,
        /// Whether to offer it even though it is done.
        again: bool,
    } -> Result<Offered, Denial>;
    /// Takes an offer back. Needs the owner's key.
    Withdraw {
        /// The work.
        work: Work,
    } -> Result<Offered, Denial>;
    /// A page of the offers.
    ReadOffers {
        /// Whether to include those that are done or withdrawn.
        all: bool,
        /// The last page's `next`.
        after: Option<Blob>,
    } -> OfferPage;
    /// Issues a ticket. Needs the owner's running node.
    Invite {
        /// How long it is good for.
        lifetime: Duration,
        /// Whether it may name loopback addresses.
        local: bool,
    } -> Ticket;
    /// Endorses a machine. Needs the owner's key.
    Endorse {
        /// What the machine asked.
        request: JoinRequest,
    } -> Membership;
    /// Endorses the keys of a runner's secret. Needs the owner's key, and a hub with a URL.
    EndorseRunner {
        /// The keys' request.
        request: JoinRequest,
    } -> Membership;
    /// Tells the fleet of a hub, in place of any addresses that it had. Needs the owner's key.
    Announce {
        /// Its key, and its multiaddrs and URLs.
        hub: Contact,
    } -> ();
    /// What revoking a vessel or a hub would keep. Needs the owner's key.
    WeighRevocation {
        /// Its key.
        node: VesselId,
        /// How much to keep.
        keep: Keep,
    } -> Verdicts;
    /// Shuts a vessel or a hub out for good, and gives what was kept. After an obstacle it is shut
    /// out, and nothing of its is void yet. Needs the owner's key, and a node as [`Tell`] does.
    Revoke {
        /// Its key.
        node: VesselId,
        /// Why.
        reason: String,
        /// How much to keep, of all that a majority of witnesses has.
        keep: Keep,
        /// See [`SeatWitnesses::force`].
        force: bool,
    } -> Result<Verdicts, Obstacle>;
    /// Fails unless this vessel may give up its fleet for another.
    CheckReplaceable {
        /// The other fleet's owner, if known.
        owner: Option<OwnerId>,
    } -> ();
    /// Makes a node leave its unused fleet for another.
    Adopt {
        /// The new fleet's endorsement of this vessel.
        membership: Membership,
    } -> ();
    /// Syncs, or moves a file. Needs a node; [`crate::Home::run`] does without.
    RunErrand {
        /// What to do.
        errand: Errand,
        /// With whom; if empty, with the whole fleet.
        targets: Vec<Target>,
    } and {
        /// Whether the owner's vessel then brings the witness set up to date.
        keeps_witnesses: bool,
    } -> (Synced, Digest);
    /// The shared files, in ledger order.
    ReadFiles {} -> Vec<Shared>;
    /// Checks a page of the store.
    Verify {
        /// The last page's `next`.
        after: Option<Blob>,
    } -> Checked;
    /// A page of the portable ledger.
    Export {
        /// The last page's `next`.
        after: Option<Item>,
    } -> Records;
    /// Entries or articles as they were signed, with what proves them.
    ReadSigned {
        /// Which ones. Past 4 MiB, the rest are left out.
        items: Vec<Item>,
    } -> Batch;
    /// Merges a batch.
    Import {
        /// What to merge.
        batch: Batch,
    } -> Merged;
    /// Makes a node start afresh from its home's files.
    Restart {} -> ();
    /// Stops the node.
    Stop {} -> ();
}

impl Request {
    /// Whether it waits for the network, and so may take any time.
    pub(crate) fn needs_rounds(&self) -> bool {
        use Request::{
            CallWitnesses, Claim, RehearseRevocation, Revoke, RunErrand, SeatWitnesses, Tell,
        };
        matches!(
            self,
            RunErrand(_)
                | Claim(_)
                | Tell(_)
                | CallWitnesses(_)
                | SeatWitnesses(_)
                | RehearseRevocation(_)
                | Revoke(_)
        )
    }
}

/// What a [`Claim`] is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Wanted {
    /// One key.
    Key(Box<Bid>),
    /// Work that the owner has offered.
    Offer {
        /// Which; `None` for the next that can be won.
        key: Option<WorkKey>,
        /// Offers in this repository count, besides those in none.
        repo: Option<Repo>,
        /// How to hold it.
        terms: Terms,
    },
    /// More time on this work, which the caller holds for this term.
    Renewal(Work, Term),
}

/// How far a caller is with its waiting.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Wait {
    /// Whether it has been refused before. A node then keeps the request for a moment, and answers
    /// as soon as the work can be had.
    pub is_polling: bool,
    /// From the last [`Claimed::turn`].
    pub turn: Option<Turn>,
}

/// How far a claimant had come when it let other commands have the home. Its times are uptimes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Deferral {
    pub(crate) started: Duration,
    pub(crate) head: Option<(creatura_ledger::EntryId, Duration)>,
}

/// The answer to [`Tell`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Told {
    /// The nodes that finished the round.
    pub heard: Vec<VesselId>,
    /// [`Denial::Unwitnessed`], unless a majority did.
    pub shortfall: Option<Denial>,
}

/// Which witnesses [`SeatWitnesses`] is to seat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Choice {
    /// Those that the user chose before, if any, and otherwise as for [`Choice::Auto`].
    Keep,
    /// Those that the owner's vessel picks, now and from now on.
    Auto,
    /// These 1, 3 or 5.
    Nodes(Vec<VesselId>),
}

/// Whether the set was changed, or why it could not be.
pub type Seated = Result<bool, Obstacle>;

/// Why the owner can't safely go on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Obstacle {
    /// No majority answered, nor did these, which may hold claims that nobody else has heard of.
    Missing(Vec<Attendance>),
    /// These would be seated, and did not answer.
    Unseatable(Vec<Attendance>),
    /// Things kept changing meanwhile.
    Contested,
}

/// The parts of a [`Bid`] that the taker of an offer chooses.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Terms {
    /// See [`Bid::lease_ms`].
    pub lease_ms: Option<u64>,
    /// See [`Bid::stall_ms`].
    pub stall_ms: Option<u64>,
    /// See [`Bid::witness`].
    pub witness: Option<VesselId>,
    /// See [`Bid::offline`].
    pub offline: bool,
    /// See [`Bid::force`].
    pub force: bool,
    /// See [`Bid::guarded`].
    pub guarded: bool,
}

/// The answer to [`Claim`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Claimed {
    /// The caller's claim, or why it has none.
    pub outcome: Result<Standing, Denial>,
    /// Until when nobody can take it over. See [`crate::Lease`].
    pub term: Term,
    /// The place in the queue of one that waits.
    pub turn: Option<Turn>,
    /// If there is no node, and it is another's turn. [`crate::Home::claim`] then asks again.
    pub deferral: Option<Deferral>,
    /// What the new holder should know.
    pub briefing: Briefing,
    /// The nodes that finished the last round.
    pub witnesses: Vec<VesselId>,
    /// Whether a node heartbeats for the process.
    pub watched: bool,
}

/// What a [`Write`] reports besides its entries.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Review {
    /// Nothing.
    Nothing,
    /// Whether the writer has lost any claim.
    Losses,
}

/// The answer to [`Write`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Written {
    /// How far the acts got.
    pub acted: Acted,
    /// Nothing was written if any work is here. Its lease has lapsed, so first ask for a
    /// [`Wanted::Renewal`] of each.
    pub lapsed: Vec<Work>,
    /// For [`Review::Losses`].
    pub lost: Option<Denial>,
    /// For [`Review::Losses`]: whether the writer has any claim.
    pub holds: bool,
    /// Whether the fleet has other vessels, and this one is not in step with any of them.
    pub unheard: bool,
}

/// The answer to [`GetStatus`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// This vessel.
    pub vessel: VesselId,
    /// Its name.
    pub name: Name,
    /// Its fleet.
    pub fleet: FleetId,
    /// Whether it holds the owner's key.
    pub owner: bool,
    /// Whether it is one of a runner's throw-away machines.
    pub runner: bool,
    /// Its revocation.
    pub revoked: Option<Revoked>,
    /// The vessels that it might be connected to: not itself, the revoked or runners.
    pub others: Vec<(VesselId, Name)>,
    /// The hubs that are not revoked.
    pub hubs: Vec<Contact>,
    /// The witness sets in force.
    pub quorum: Quorum,
    /// Their members, as far as a running node can tell without asking.
    pub witnesses: Vec<Attendance>,
    /// Nodes that are shut out, and whose revocation was cut short.
    pub half_revoked: Vec<VesselId>,
    /// How many entries it holds.
    pub entries: u64,
    /// The ledger's digest.
    pub digest: Digest,
    /// Cells that have forked.
    pub forks: Vec<Fork>,
    /// Its node, if that is running.
    pub node: Option<NodeStatus>,
}

/// A running node.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeStatus {
    /// Its process.
    pub pid: u32,
    /// Where it listens.
    pub listen: Vec<String>,
    /// Its peers and counts.
    pub mesh: Report,
    /// The URL of its page.
    #[serde(default)]
    pub page: Option<String>,
}

/// The answer to [`ReadFleet`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fleet {
    /// The machines.
    pub vessels: Vec<Vessel>,
    /// The hubs, each with its revocation.
    pub hubs: Vec<(Contact, Option<Revoked>)>,
    /// The cells that have written.
    pub cells: Vec<Activity>,
    /// The vessels and hubs to which this one is connected.
    pub connected: Vec<VesselId>,
}

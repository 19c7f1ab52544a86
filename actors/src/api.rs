//! What can be asked of a vessel. A running node answers over its socket, and a command with no
//! node answers the same requests itself.
//!
//! On the socket each side sends JSON lines. The node sends a `Greeting`, the client one
//! [`Request`], and the node one `Result` of a [`Response`].

use std::time::Duration;

use creatura_ledger::{
    Act, Acted, Activity, Batch, Berth, Bid, Blob, BoardPage, Briefing, Checked, Contact, Denial,
    Digest, Filter, FleetId, Fork, Happening, Inquiry, Item, JoinRequest, Keep, Line, Lines,
    Membership, Merged, Name, Offer, OfferPage, Offered, Order, Outlook, OwnerId, Place, Process,
    Records, Repo, Revoked, Shared, Standing, Tenure, Ticket, Verdicts, Vessel, VesselId, Work,
    WorkKey,
};
use creatura_mesh::{Errand, Report, Synced, Target};
use serde::{Deserialize, Serialize};

/// Raised when a request or response changes so that the other side could misread it.
pub(crate) const API_VERSION: u32 = 1;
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
        $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* } -> $reply:ty;
    )*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Debug, Serialize, Deserialize)]
            #[non_exhaustive]
            pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }

            impl $name {
                /// The request. Fields that a later release adds will have defaults.
                #[allow(clippy::new_without_default)]
                pub fn new($($field: $type),*) -> Self {
                    Self { $($field),* }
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
    /// Writes entries, flushes them and spreads them.
    Write {
        /// The cell that writes.
        cell: Name,
        /// Its session.
        session: Option<Name>,
        /// What it says.
        acts: Vec<Act>,
        /// What to report afterwards, from the same state of the ledger.
        review: Review,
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
        /// The process that keeps the claim alive, from [`crate::process`].
        process: Option<Process>,
        /// Whether the caller will ask again, so that a node in step may refuse with no round.
        polling: bool,
    } -> Claimed;
    /// Whether a holder still has its work. If so, this heartbeats when one is due.
    Hold {
        /// The holder's cell.
        cell: Name,
        /// Its session.
        session: Option<Name>,
        /// The work.
        work: Work,
    } -> Tenure;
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
    /// Shuts a vessel or a hub out for good. Needs the owner's key.
    Revoke {
        /// Its key.
        node: VesselId,
        /// Why.
        reason: String,
        /// From [`WeighRevocation`]. Whatever has arrived since is void.
        tips: Vec<Place>,
    } -> ();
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
    /// See [`Bid::force`].
    pub force: bool,
}

/// The answer to [`Claim`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Claimed {
    /// The caller's claim, or why it has none.
    pub outcome: Result<Standing, Denial>,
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
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Written {
    /// How far the acts got.
    pub acted: Acted,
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

//! What can be asked of a vessel. A running node answers over its socket, and a command with no
//! node answers the same requests itself.
//!
//! On the socket each side sends JSON lines. The node sends a `Greeting`, the client one
//! [`Request`], and the node one `Result` of a [`Response`].

mod claims;
mod fleet;
mod outcomes;
mod pages;

use std::time::Duration;

use creatura_board::payload::Repository;
use creatura_board::quorum::Attendance;
use creatura_board::session::{SessionEvent, SessionQuery, SessionReport};
use creatura_board::tasks::{
    Change, Changed, Event, Incoming, Intake, Rank, TaskCounts, TaskDetail, TaskPage, TaskQuery,
    Within,
};
use creatura_board::{
    Act, BoardPage, BoardRow, Briefing, ClaimRef, ClaimView, Closing, Denial, Head, Process,
    Redactable, Repo, Shared, Tenure, Work, WorkKey,
};
use creatura_ledger::fleet::{Fork, Keep, Verdicts};
use creatura_ledger::sync::{Batch, Checked, Item, Merged, Records};
use creatura_ledger::trust::{Contact, JoinRequest, Membership, Ticket};
use creatura_ledger::{Blob, Digest, Filter, Line, Lines, Name, Order, OwnerId, Place, VesselId};
use creatura_mesh::{Operation, Report, Synced, Target};
use serde::{Deserialize, Serialize};

pub use self::claims::{Claimed, Deferral, Terms, Wait, Wanted};
pub use self::fleet::{Fleet, NodeStatus, Status, hub_name};
pub use self::outcomes::{Choice, Obstacle, Review, Seated, Told, Written};
pub use self::pages::Paged;

/// Raised when a request or response changes so that the other side could misread it.
pub(crate) const API_VERSION: u32 = 10;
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
        pub enum Request { $($(#[$doc])* $name($name),)* }

        /// The answer to the request of the same name.
        #[derive(Serialize, Deserialize)]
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
    /// The keys whose claims ended last, latest first, without sessions' files.
    ReadEnded {
        /// How many at most.
        count: usize,
    } -> Vec<BoardRow>;
    /// Says what else a clone's repository could be known by. See [`crate::scope::Scope::telling`].
    Introduce {
        /// Its names and first commits.
        repository: Repository,
    } -> ();
    /// Ends the notices of the forks that there are, and gives those. Needs the owner's key.
    DismissForks {} -> Vec<Fork>;
    /// A page of entries.
    ReadLines {
        /// Which ones.
        filter: Filter,
        /// The last page's `next`.
        after: Option<Order>,
    } and {
        /// Leaves out work that belongs to any repository but these.
        repos: Option<Vec<Repo>>,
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
    } and {
        /// See [`ReadLines::repos`].
        repos: Option<Vec<Repo>>,
    } -> (Vec<Line>, u64);
    /// Claims work, and confirms that with witnesses.
    Claim {
        /// The cell that claims.
        cell: Name,
        /// Its session.
        session: Option<Name>,
        /// What it wants.
        wanted: Wanted,
    } and {
        /// The process that keeps the claim alive, from [`crate::machine::process`].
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
    } -> Result<ClaimView, Denial>;
    /// What a claim's holder would be told now, unless that claim is gone.
    Brief {
        /// The claim.
        claim: ClaimRef,
    } -> Option<(ClaimView, Briefing)>;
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
    } and {
        /// Where its work tree stands.
        head: Head,
    } -> Tenure;
    /// Gives all that is written here to a majority of witnesses, or says who did not answer.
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
    } -> Result<ClaimView, Denial>;
    /// How one key stands.
    ReadKey {
        /// The work.
        work: Work,
    } -> Option<BoardRow>;
    /// Records what sessions did, and then answers one.
    Attend {
        /// What they did.
        events: Vec<SessionEvent>,
        /// What is asked, if anything.
        query: Option<SessionQuery>,
    } -> SessionReport;
    /// The last 256 warnings, newest first.
    ReadWarnings {} -> Vec<Line>;
    /// What one of [`crate::Home::with_views`] reports.
    ReadView {
        /// Its name.
        name: String,
    } -> serde_json::Value;
    /// Adds or changes tasks: all of them, or none.
    ChangeTasks {
        /// The cell that writes.
        cell: Name,
        /// Its session.
        session: Option<Name>,
        /// The changes, in order.
        changes: Vec<Change>,
    } and {
        /// Whether its edits are proposals even if this vessel is allowed.
        proposes: bool,
    } -> Result<Vec<Changed>, Denial>;
    /// Takes in tasks from another tracker, and says what came of each.
    ImportTasks {
        /// The cell that writes.
        cell: Name,
        /// Its session.
        session: Option<Name>,
        /// The tasks, each after its parts.
        tasks: Vec<Incoming>,
    } and {
        /// See [`ChangeTasks::proposes`].
        proposes: bool,
    } -> Result<Vec<Intake>, Denial>;
    /// A page of tasks.
    ReadTasks {
        /// Which ones.
        query: TaskQuery,
        /// The last page's `next`.
        after: Option<Rank>,
    } -> TaskPage;
    /// One task, with all that is around it.
    ReadTask {
        /// Its key.
        work: Work,
        /// How many of its last comments.
        comments_max: usize,
    } -> Option<TaskDetail>;
    /// The last entries about one task.
    ReadHistory {
        /// Its key.
        work: Work,
    } -> Option<Vec<Event>>;
    /// How many tasks are in each state.
    CountTasks {
        /// Whose.
        within: Within,
    } -> TaskCounts;
    /// The circles in which tasks wait for each other.
    ReadCircles {
        /// Whose.
        within: Within,
        /// Whether to search all that is blocked.
        searches: bool,
    } -> Vec<Vec<WorkKey>>;
    /// Says whether these vessels' tasks count, and gives all whose do. With any, it needs the owner's key.
    Allow {
        /// The vessels.
        vessels: Vec<VesselId>,
        /// Whether they do.
        is_allowed: bool,
    } -> Vec<VesselId>;
    /// On a runner, has each later round bring all that is known of these keys.
    LookUp {
        /// The keys.
        keys: Vec<WorkKey>,
    } -> ();
    /// Issues a ticket. Needs the owner's running node.
    Invite {
        /// How long it is good for.
        lifetime: Duration,
        /// Whether it may name loopback addresses.
        local: bool,
    } and {
        /// Whether the tasks of the machine that joins are to count.
        tasks: bool,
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
    /// out, and nothing of its is void yet. Needs the owner's key.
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
    /// Syncs, or moves a file.
    RunOperation {
        /// What to do.
        operation: Operation,
        /// With whom; if empty, with the whole fleet.
        targets: Vec<Target>,
    } and {
        /// Whether the owner's vessel then brings the witness set up to date.
        keeps_witnesses: bool,
    } -> (Synced, Digest);
    /// The shared files, in ledger order.
    ReadFiles {} -> Vec<Shared>;
    /// What a redaction of these entries would erase.
    ReadRedactable {
        /// The entries.
        places: Vec<Place>,
    } -> Vec<Redactable>;
    /// Erases the text of entries, here and wherever that is heard. Gives how many they were.
    Redact {
        /// The entries.
        places: Vec<Place>,
    } -> usize;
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
    /// Whether making it twice does no more than making it once.
    pub(crate) fn is_repeatable(&self) -> bool {
        match self {
            // A session finds its claim again. One with a command has no other.
            Self::Claim(Claim { wanted, session, .. }) => match wanted {
                Wanted::Renewal(..) => true,
                Wanted::Offer { key: None, terms, .. } => session.is_some() && terms.guarded,
                _ => session.is_some(),
            },
            Self::Write(write) => write.acts.iter().all(|act| matches!(act, Act::Heartbeat {})),
            Self::ChangeTasks(call) => call.changes.iter().all(Change::is_repeatable),
            Self::Evict(_) | Self::Invite(_) | Self::Revoke(_) | Self::SeatWitnesses(_) => false,
            Self::Adopt(_) | Self::Restart(_) | Self::Stop(_) | Self::EndorseRunner(_) => false,
            _ => true,
        }
    }

    /// Whether it waits for the network or takes many steps, and so may take any time.
    pub(crate) fn needs_rounds(&self) -> bool {
        matches!(
            self,
            Self::RunOperation(_)
                | Self::Claim(_)
                | Self::Tell(_)
                | Self::CallWitnesses(_)
                | Self::SeatWitnesses(_)
                | Self::RehearseRevocation(_)
                | Self::WeighRevocation(_)
                | Self::Revoke(_)
        )
    }
}

//! Frames: a version byte, then bincode. `docs/protocol.md` describes each.
//!
//! bincode writes a variant as its position, so new variants go at the end of their enum.

use std::time::Duration;

use creatura_ledger::checkpoint::{Cursor, Lead, Standing, Topic, Update};
use creatura_ledger::files::Stock;
use creatura_ledger::fleet::{BadTicket, Incarnation};
use creatura_ledger::sync::{Batch, Branch, Level, Outline, Page, Want};
use creatura_ledger::trust::{JoinRequest, Membership, NodeKey, Purpose, Signed};
use creatura_ledger::{Blob, Digest, Flaw, FleetId, Identity, Timestamp, VesselId, codec};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Nodes of version 1 confirm claims without a majority, so nothing is exchanged with them.
pub(crate) const VERSION: u8 = 2;

/// The largest request or answer.
pub const FRAME_BYTES_MAX: usize = 2 << 20;
/// The largest request from a peer that is not known to be a member.
pub(crate) const STRANGER_FRAME_BYTES_MAX: usize = 4 << 10;
/// The largest broadcast.
pub(crate) const NEWS_BYTES_MAX: usize = 512 << 10;
/// A page ends with the entry that takes it past this, which keeps a request under the 1 MiB
/// that reverse proxies allow by default.
pub(crate) const PAGE_BYTES_MAX: usize = 768 << 10;
/// Files in one `OfferFiles`.
pub(crate) const FILES_MAX: usize = 4096;
/// Branches in one `Compare`.
pub(crate) const BRANCHES_MAX: usize = 128;
/// Items offered in one `Push` or broadcast.
pub(crate) const OFFERS_MAX: usize = 256;
/// Wants in one frame: an offer can turn into four.
pub(crate) const WANTS_MAX: usize = 4 * OFFERS_MAX;

/// Chosen at random by a receiver whenever it starts afresh on remembering nonces.
pub(crate) type Epoch = [u8; 16];

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// A [`RequestHead`] and an [`Op`].
    Sync(Envelope),
    Join {
        secret: [u8; 16],
        request: JoinRequest,
    },
    /// The same, to a hub.
    Knock(Knock),
}

/// Asks the inviter behind a hub's door for an endorsement.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Knock {
    pub(crate) door: Digest,
    /// That the request's maker has the ticket.
    pub(crate) proof: Digest,
    pub(crate) request: JoinRequest,
}

pub(crate) type Joined = Result<Membership, JoinRefusal>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Answer {
    /// An [`AnswerHead`] and a [`Reply`].
    Sync(Envelope),
    Joined(Joined),
    /// The frame could not be read, so there is no request to sign for.
    Unreadable,
    /// The peer is over its rate, or its knock has no answer yet. Unsigned, since it only means "ask again later".
    Busy,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct News {
    /// Keeps equal news from two senders apart, since a driver drops repeated frames.
    pub(crate) nonce: u64,
    pub(crate) page: Page,
}

/// A signed head that names its body by hash.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub(crate) head: Signed,
    pub(crate) body: Blob,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RequestHead {
    pub(crate) sender: VesselId,
    pub(crate) endorsement: Signed,
    pub(crate) time: Timestamp,
    pub(crate) nonce: [u8; 16],
    pub(crate) receiver: VesselId,
    pub(crate) epoch: Epoch,
    pub(crate) body: Digest,
    /// That of the sender's store.
    pub(crate) incarnation: Option<Incarnation>,
    /// Whether it has no node, and is there for one command only.
    pub(crate) is_visiting: bool,
    /// The head of an earlier answer by the receiver, which shows that its store has gone back.
    pub(crate) reminder: Option<Signed>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct AnswerHead {
    /// The hash of the request's head.
    pub(crate) request: Digest,
    pub(crate) body: Digest,
    /// `None` from a store that can't be a witness.
    pub(crate) store: Option<StoreState>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Op {
    /// Says nothing. Sent with an epoch of zeros, it draws the refusal that tells the real one.
    Greet,
    Compare {
        branches: Vec<(Branch, Digest)>,
        then: Then,
    },
    Pull {
        wants: Vec<Want>,
        bytes_max: u32,
    },
    Push(Page),
    ReadFile {
        artifact: Digest,
        offset: u64,
        bytes_max: u32,
    },
    /// Asks a hub how much it has of each of these files, given with their sizes.
    OfferFiles(Vec<(Digest, u64)>),
    WriteFile {
        artifact: Digest,
        size: u64,
        offset: u64,
        bytes: Blob,
    },
    /// Asks a hub for extracts of its checkpoint, and for its log from there on.
    Follow {
        from: Option<Cursor>,
        topics: Vec<Topic>,
        bytes_max: u32,
    },
    /// Asks a hub how its checkpoint stands, once it has taken this update.
    Checkpoint(Option<Update>),
    /// Gives all that the sender has gained since the two were level, and asks for the reverse.
    Swap {
        page: Page,
        since: StoreState,
    },
    /// Has a hub keep just these doors for the sender, each with any answer to the knock of that proof.
    Doors(Vec<(Digest, Option<(Digest, Joined)>)>),
}

/// What the receiver of a `Compare` should do about entries that only the sender has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Then {
    #[default]
    Nothing,
    /// Start a round of its own if the ledgers differ.
    PullBack,
    /// Wait: the sender will push them.
    AwaitPush,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Refused(Refusal),
    Greeted,
    /// For each branch asked about, `None` if it is equal.
    Compared(Vec<Option<Outline>>),
    Pulled(Page),
    /// Sent once the page is flushed.
    Pushed {
        entries: u64,
        articles: u64,
        refused: u64,
        wants: Vec<Want>,
    },
    Chunk(Result<Blob, Stock>),
    Stocks(Vec<Stock>),
    /// `None` if only the whole ledger will do.
    Led(Option<Lead>),
    /// `None` if it did not take the update.
    Checkpoint(Option<Standing>),
    /// With how many entries were new, once they are flushed. `None` if the frontiers must be compared.
    Swapped(Option<(u64, Batch)>),
    Knocks(Vec<Knock>),
}

/// Why a peer did not serve a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("it found this machine's request {0}")]
    Flawed(Flaw),
    #[error("it is not the machine that the request was meant for")]
    OtherReceiver,
    #[error(
        "its clock is {} s {} this machine's, and the limit is 300 s; set both clocks",
        Duration::from_millis(ahead_ms.unsigned_abs()).as_secs(),
        if *ahead_ms > 0 { "ahead of" } else { "behind" }
    )]
    Clock { ahead_ms: i64 },
    /// Only members get this far, so a vessel introduces itself here. A hub has nothing to show.
    #[error("it keeps changing its epoch")]
    Epoch { epoch: Epoch, endorsement: Option<Signed> },
    #[error("it had seen the request before")]
    Replayed,
    #[error("it runs an older Creatura that does not know this request; upgrade it")]
    Unsupported,
    #[error("its disk is full")]
    Full,
    #[error("its store has failed; see its log")]
    Broken,
    /// With an article that proves it.
    #[error("it says that this machine was revoked")]
    Revoked(Signed),
    #[error(
        "it has kept its quota of this machine's entries; start it with a larger --entry-quota"
    )]
    Quota,
}

/// Why the inviting node endorsed nobody.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum JoinRefusal {
    /// The ticket is no good.
    #[error("{0}; get a new one with `creatura cell invite` on the owner's machine")]
    Ticket(BadTicket),
    /// The request is no good.
    #[error("the inviting machine found the request {0}")]
    Flawed(Flaw),
    /// It could not write the endorsement.
    #[error("the inviting machine can't write to its store; see its log, then try again")]
    Store,
}

pub(crate) fn frame(value: &impl Serialize) -> Blob {
    codec::encode(&(VERSION, value)).into()
}

pub(crate) fn unframe<T: DeserializeOwned>(frame: &[u8], bytes_max: usize) -> Result<T, Flaw> {
    match frame {
        _ if frame.len() > bytes_max => Err(Flaw::Oversized),
        [VERSION, rest @ ..] => codec::decode(rest).ok_or(Flaw::Malformed),
        [] | [0, ..] => Err(Flaw::Malformed),
        [1..VERSION, ..] => Err(Flaw::Older),
        _ => Err(Flaw::Newer),
    }
}

pub(crate) fn body_hash(body: &[u8]) -> Digest {
    Digest::of("creatura body", &[body])
}

impl Envelope {
    pub(crate) fn request(me: &Identity, head: &RequestHead, body: Blob) -> Self {
        Self { head: me.keys().node().sign(Purpose::Request, me.fleet(), head), body }
    }

    pub(crate) fn answer(
        key: &NodeKey,
        fleet: FleetId,
        request: Digest,
        store: Option<StoreState>,
        reply: &Reply,
    ) -> Self {
        let body = codec::encode(reply);
        let head = AnswerHead { request, body: body_hash(&body), store };
        Self { head: key.sign(Purpose::Answer, fleet, &head), body: body.into() }
    }

    /// Checks that `signer` signed the head, and that the body is the one whose hash it holds.
    pub(crate) fn check(&self, signer: VesselId, body: Digest) -> Result<(), Flaw> {
        self.head.check_vessel(signer)?;
        if body_hash(&self.body) == body { Ok(()) } else { Err(Flaw::Tampered) }
    }
}

/// What an answer says of the store behind it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct StoreState {
    pub(crate) incarnation: Incarnation,
    /// Random for each start.
    pub(crate) life: u64,
    pub(crate) arrivals_at_start: u64,
    pub(crate) level: Level,
}

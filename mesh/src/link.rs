//! The seam between the protocol and whatever carries its frames.
//!
//! A driver proves who is at the other end of a connection and moves bytes. It may lose, repeat
//! or reorder any frame: the protocol retries.

use std::fmt;

use creatura_ledger::{Blob, VesselId};
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

/// Events that a driver may have waiting for the protocol. Past this it stops reading.
const EVENTS_QUEUED_MAX: usize = 16;

/// Someone to dial.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Target {
    /// A vessel, at whichever of its addresses answers with its key. The dialer needs these to sort first.
    Vessel(VesselId),
    /// Whoever is at an address that the user gave.
    Address(String),
    /// A hub at an address or URL that the user gave, which the owner need not have announced.
    Hub(String),
    /// The same, and only if it answers with this key.
    HubWithKey(String, VesselId),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vessel(id) => f.write_str(&id.short()),
            Self::Address(address) | Self::Hub(address) | Self::HubWithKey(address, _) => {
                f.write_str(address)
            }
        }
    }
}

/// The driver's own number for a frame that awaits a reply or a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Receipt(pub u64);

/// What a driver tells the protocol.
#[derive(Clone, Debug)]
pub enum Event {
    /// The addresses at which it now listens. Sent once it has started, even if there are none.
    Listening(Vec<String>),
    /// A peer can be reached. Repeated when the connection to it is replaced.
    Connected {
        /// Its proven key.
        peer: VesselId,
        /// The dial that this completes; `None` if the peer called.
        dialed: Option<Target>,
    },
    /// The last connection to a peer is gone.
    Disconnected(VesselId),
    /// No address of a target answered, and why.
    DialFailed(Target, String),
    /// A request to this peer could not be carried, and why.
    Failed(VesselId, String),
    /// The local network says that a peer is at this address.
    Discovered(VesselId, String),
    /// A request, which gets exactly one [`Command::Reply`].
    Request(VesselId, Blob, Receipt),
    /// The reply to a [`Command::Request`].
    Answer(VesselId, Blob),
    /// A broadcast from this neighbour, which gets exactly one [`Command::Verdict`].
    News(VesselId, Blob, Receipt),
    /// The peer began a frame that was too large or was cut short.
    BadFrame(VesselId, creatura_ledger::Flaw),
}

/// What the protocol tells a driver.
#[derive(Clone, Debug)]
pub enum Command {
    /// Only these peers may take part in broadcasts or send large requests.
    Members(Vec<VesselId>),
    /// These members are hubs: reach others, and be reached, through those that are connected.
    Relays(Vec<VesselId>),
    /// Connect, trying these addresses. Ends in `Connected` or `DialFailed`.
    Dial(Target, Vec<String>),
    /// Close every connection to a peer.
    Disconnect(VesselId),
    /// Send a request to a connected peer.
    Request(VesselId, Blob),
    /// Answer a request.
    Reply(Receipt, Blob),
    /// Send a frame to the connected members, as far as that is easy.
    Broadcast(Blob),
    /// Whether to pass a broadcast on.
    Verdict(Receipt, bool),
}

/// The driver's end of its two channels.
pub struct Link {
    /// Bounded, so that peers can't send faster than the ledger merges.
    pub events: mpsc::Sender<Event>,
    /// When this closes, the driver closes its connections and returns.
    pub commands: mpsc::UnboundedReceiver<Command>,
}

impl Link {
    /// A link, and the protocol's ends of it.
    pub fn new() -> (Self, mpsc::UnboundedSender<Command>, mpsc::Receiver<Event>) {
        let (events, heard) = mpsc::channel(EVENTS_QUEUED_MAX);
        let (told, commands) = mpsc::unbounded_channel();
        (Self { events, commands }, told, heard)
    }
}

/// Why a driver could not run: the cause and, where there is one, the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct DriverError(pub String);

/// A network for the protocol.
pub trait Driver: Send + Sync {
    /// Serves `link` until its commands end. It may be run again after that.
    fn run(&self, link: Link) -> BoxFuture<'static, Result<(), DriverError>>;
}

/// Whether an address means "this machine" to whoever dials it.
pub fn is_loopback(address: &str) -> bool {
    address.starts_with("/ip4/127.") || address.starts_with("/ip6/::1/")
}

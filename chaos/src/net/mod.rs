//! The simulated network, in three layers.
//!
//! | layer | does | faults |
//! |---|---|---|
//! | [`driver`] | what libp2p does for the protocol: dials, members, gossip | lost broadcasts, replays, lies |
//! | [`frames`] or [`quic`] | connections to peers known by key | |
//! | [`socket`] | datagrams on turmoil's UDP | loss, delay, duplication, reordering, partitions |

mod driver;
mod frames;
mod quic;
mod socket;
mod tap;
mod tls;

use std::io;
use std::net::SocketAddr;

use creatura_ledger::{Blob, VesselId};

pub(crate) use self::driver::Simulated;
pub(crate) use self::socket::PORT;
use crate::wire::Kind;

/// Connections, over which any frame may be lost.
trait Carrier: Send {
    /// Tries an address. It is asked again and again until a peer is up there.
    fn call(&mut self, address: SocketAddr);

    fn send(&mut self, peer: VesselId, kind: Kind, frame: Blob);

    /// Closes every connection to a peer, and reports nothing of it.
    fn hang_up(&mut self, peer: VesselId);

    /// Nothing is lost if this is dropped while it waits.
    fn next(&mut self) -> impl Future<Output = io::Result<Heard>> + Send;
}

enum Heard {
    /// A new connection, perhaps in place of an older one.
    Up(VesselId, SocketAddr),
    /// The last connection to it is gone.
    Down(VesselId),
    Frame(VesselId, Kind, Blob),
}

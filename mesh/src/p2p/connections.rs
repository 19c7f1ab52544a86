//! Which connections to close, and when.
//!
//! - A stranger gets a few seconds to be admitted, and only so many may try at once.
//! - A peer that was admitted on a stranger's connection is hung up on once its answer has left,
//!   so that it comes back on a member's.
//! - Of two connections to one peer the newer is kept, since the older may lead to a process that
//!   was killed. The two ends may disagree on which is newer, so the end with the higher id
//!   chooses at once, and the other only if both are still there a moment later.
//! - But a circuit through a hub outlives a direct connection only if that turns out to be dead.

use std::time::Duration;

use libp2p::PeerId;
use libp2p::swarm::ConnectionId;
use tokio::time::Instant;

const STRANGERS_MAX: usize = 64;
const STRANGER_TIME_MAX: Duration = Duration::from_secs(10);
/// Longer than QUIC takes to notice that nobody is there.
const DIRECT_PROOF_TIME: Duration = Duration::from_secs(12);
const GRACE: Duration = Duration::from_millis(300);

struct Connection {
    id: ConnectionId,
    peer: PeerId,
    /// When to close it, if it was opened to a stranger.
    stranger_until: Option<Instant>,
    /// When to close it, while there is a newer one.
    replaced_until: Option<Instant>,
    relayed: bool,
    closing: bool,
}

impl Connection {
    fn deadline(&self) -> Option<Instant> {
        self.stranger_until.into_iter().chain(self.replaced_until).min().filter(|_| !self.closing)
    }
}

/// The open connections, oldest first.
#[derive(Default)]
pub(super) struct Connections(Vec<Connection>);

impl Connections {
    pub(super) fn opened(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        me: PeerId,
        member: bool,
        relayed: bool,
    ) {
        let now = Instant::now();
        let mut replaced_until = None;
        for older in self.0.iter_mut().filter(|connection| connection.peer == peer) {
            if relayed && !older.relayed {
                replaced_until = Some(now + DIRECT_PROOF_TIME);
            } else {
                older.replaced_until = Some(if me > peer { now } else { now + GRACE });
            }
        }
        let stranger_until = (!member).then_some(now + STRANGER_TIME_MAX);
        let new = Connection { id, peer, stranger_until, replaced_until, relayed, closing: false };
        self.0.push(new);
        let strangers = self.0.iter_mut().rev().filter_map(|it| it.stranger_until.as_mut());
        strangers.skip(STRANGERS_MAX).for_each(|until| *until = now);
    }

    pub(super) fn closed(&mut self, id: ConnectionId, peer: PeerId) {
        self.0.retain(|connection| connection.id != id);
        let mut left: Vec<_> =
            self.0.iter_mut().filter(|it| it.peer == peer && !it.closing).collect();
        if left.iter().all(|connection| connection.replaced_until.is_some()) {
            left.pop().into_iter().for_each(|newest| newest.replaced_until = None);
        }
    }

    pub(super) fn admit(&mut self, is_member: impl Fn(&PeerId) -> bool) {
        let admitted = self.0.iter_mut().filter(|connection| is_member(&connection.peer));
        for until in admitted.filter_map(|connection| connection.stranger_until.as_mut()) {
            *until = (*until).min(Instant::now() + GRACE);
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.0.iter().filter_map(Connection::deadline).min()
    }

    pub(super) fn take_overdue(&mut self) -> impl Iterator<Item = ConnectionId> {
        let now = Instant::now();
        self.0.iter_mut().filter_map(move |connection| {
            connection.deadline().filter(|at| *at <= now)?;
            connection.closing = true;
            Some(connection.id)
        })
    }
}

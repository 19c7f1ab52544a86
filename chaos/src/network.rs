//! What all hosts share: the fate of each datagram, and the trace of everything sent.
//!
//! Loss is decided here because turmoil's own `fail_rate` drops everything in flight at once.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use creatura_ledger::{Digest, codec};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha12Rng;

#[derive(Clone)]
pub(crate) struct Network(Arc<Mutex<Conditions>>);

pub(crate) struct Conditions {
    pub(crate) rng: ChaCha12Rng,
    loss: f64,
    broadcast_loss: f64,
    pub(crate) trace: Digest,
    pub(crate) sent: u64,
    pub(crate) lost: u64,
    pub(crate) bytes: u64,
}

impl Network {
    pub(crate) fn new(seed: [u8; 32], loss: f64, broadcast_loss: f64) -> Self {
        let (rng, trace) = (ChaCha12Rng::from_seed(seed), Digest([0; 32]));
        Self(Arc::new(Mutex::new(Conditions {
            rng,
            loss,
            broadcast_loss,
            trace,
            sent: 0,
            lost: 0,
            bytes: 0,
        })))
    }

    pub(crate) fn conditions(&self) -> MutexGuard<'_, Conditions> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records a datagram, and says whether it arrives.
    pub(crate) fn carries(&self, to: SocketAddr, datagram: &[u8], is_broadcast: bool) -> bool {
        let it = &mut *self.conditions();
        let loss = if is_broadcast { it.broadcast_loss } else { it.loss };
        let lost = it.rng.random::<f64>() < loss;
        let facts = codec::encode(&(turmoil::sim_elapsed(), to, lost));
        it.trace =
            Digest::of("creatura trace", &[&it.trace.0, &[facts, datagram.to_vec()].concat()]);
        it.sent += 1;
        it.lost += u64::from(lost);
        it.bytes += datagram.len() as u64;
        !lost
    }
}

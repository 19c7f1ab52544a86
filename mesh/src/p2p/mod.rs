//! The libp2p driver: QUIC, and TCP with Noise and Yamux; gossipsub for broadcasts;
//! request-response for the rest; circuits through hubs, with hole punching; mDNS when asked.

mod address;
mod audience;
mod behaviour;
mod codec;
mod connections;
mod dial;
mod gate;
mod listen;
mod pump;
mod relays;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use creatura_ledger::trust::NodeKey;
use futures::FutureExt;
use futures::future::BoxFuture;
use libp2p::identity::Keypair;

use self::pump::Pump;
use crate::{Driver, DriverError, Link};
pub use address::{Address, BadAddress, pinned};

/// The real network.
#[derive(Clone)]
pub struct Libp2p {
    key: Keypair,
    listen: Vec<Address>,
    lan: bool,
    is_hub: bool,
    /// The port last chosen for an address that leaves it open, or 0.
    port: Arc<AtomicU16>,
}

impl Libp2p {
    /// A driver that dials as this node and listens nowhere.
    pub fn new(key: &NodeKey) -> Self {
        let key = Keypair::ed25519_from_bytes(<[u8; 32]>::from(key.clone()))
            .expect("any 32 bytes are a key");
        Self { key, listen: Vec::new(), lan: false, is_hub: false, port: Arc::default() }
    }

    /// Listens on these. Where one leaves its port open, `port` is used if it is free.
    pub fn listening(self, listen: Vec<Address>, port: Option<u16>) -> Self {
        Self { listen, port: Arc::new(port.unwrap_or(0).into()), ..self }
    }

    /// Whether to announce itself, and look for the fleet, by mDNS.
    pub fn on_lan(self, lan: bool) -> Self {
        Self { lan, ..self }
    }

    /// Relays circuits between members, as a hub does.
    pub fn relaying(self) -> Self {
        Self { is_hub: true, ..self }
    }

    /// The port that it chose, to pass to [`Libp2p::listening`] at the next start.
    pub fn port(&self) -> Option<u16> {
        Some(self.port.load(Ordering::Relaxed)).filter(|port| *port != 0)
    }

    async fn serve(self, link: Link) -> Result<(), DriverError> {
        let mut swarm = behaviour::swarm(&self.key, self.lan, self.is_hub)?;
        let (mut listeners, mut chosen) = (HashSet::new(), None);
        for address in &self.listen {
            let (ids, port) = listen::listen(&mut swarm, address, chosen.or(self.port()))?;
            listeners.extend(ids);
            chosen = chosen.or(port);
        }
        self.port.store(chosen.unwrap_or(0), Ordering::Relaxed);
        Pump::new(swarm, listeners, &self).run(link).await
    }
}

impl Driver for Libp2p {
    /// The swarm gets a thread of its own, so that connections live on while the ledger flushes,
    /// and so that every socket is closed by the time this returns.
    fn run(&self, link: Link) -> BoxFuture<'static, Result<(), DriverError>> {
        let driver = self.clone();
        let (done, outcome) = tokio::sync::oneshot::channel();
        let cant_start = |error| DriverError(format!("can't start the network: {error}"));
        let spawned = std::thread::Builder::new().name("libp2p".to_owned()).spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            _ = done.send(runtime.map_err(cant_start).and_then(|runtime| {
                let outcome = runtime.block_on(driver.serve(link));
                // A name that is still being looked up is not worth waiting for.
                runtime.shutdown_background();
                outcome
            }));
        });
        async move {
            spawned.map_err(cant_start)?;
            outcome.await.map_err(|_| DriverError("the network thread panicked".to_owned()))?
        }
        .boxed()
    }
}

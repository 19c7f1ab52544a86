//! The heart of `creatura-hub`: the nodes' own protocol, with a transport key and no cell key.
//!
//! [`Hub`] takes its ledger, file store, network, clock and chance from its caller, so the program and
//! a simulation run the same loop.
//!
//! ```
//! use std::sync::Arc;
//! use std::time::SystemTime;
//!
//! use creatura_hub::{Hub, Stepped};
//! use creatura_ledger::store::MemoryDisk;
//! use creatura_ledger::trust::NodeKey;
//! use creatura_ledger::files::FileStore;
//! use creatura_ledger::{Ledger, OwnerKey};
//! use creatura_mesh::p2p::Libp2p;
//!
//! let (owner, key) = (OwnerKey::from([1; 32]).id(), NodeKey::from([2; 32]));
//! let mut ledger = Ledger::open(MemoryDisk::default().open(), owner)?;
//! let (file_store, driver) = (Arc::new(FileStore::new("files".into())), Libp2p::new(&key));
//! let clock = || SystemTime::now().into();
//! let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
//! let listening = runtime.block_on(async {
//!     Hub::start(key, &mut ledger, file_store, &driver, clock, [3; 32])?.step().await
//! })?;
//! assert_eq!(listening, Stepped::Listening(Vec::new()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[doc(hidden)]
pub mod args;

use std::pin::Pin;
use std::sync::Arc;

use creatura_ledger::files::FileStore;
use creatura_ledger::store::StoreError;
use creatura_ledger::trust::NodeKey;
use creatura_ledger::{Blob, Digest, Ledger, Timestamp};
use creatura_mesh::http::{HttpAnswer, HttpRequest};
use creatura_mesh::{Command, Driver, DriverError, Event, Link, Now, Protocol, Report};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

/// Why a hub can't go on. Its process should end, and be started again.
#[derive(Debug, thiserror::Error)]
pub enum HubError {
    /// Its store must be opened again.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Its network has ended.
    #[error(transparent)]
    Driver(#[from] DriverError),
}

/// What one [`Hub::step`] dealt with.
#[derive(Debug, PartialEq, Eq)]
pub enum Stepped {
    /// The driver said that it listens at these addresses.
    Listening(Vec<String>),
    /// A timer, or a peer.
    Served,
}

/// A running hub. It does nothing unless [`Hub::step`] is awaited, again and again.
pub struct Hub<'a> {
    ledger: &'a mut Ledger,
    protocol: Protocol,
    clock: Box<dyn Fn() -> Timestamp + Send + 'a>,
    started: Instant,
    commands: mpsc::UnboundedSender<Command>,
    events: mpsc::Receiver<Event>,
    driving: Pin<Box<dyn Future<Output = Result<(), DriverError>> + Send>>,
}

impl<'a> Hub<'a> {
    /// `clock` tells the time of day, and `seed` must be new for each start.
    pub fn start(
        key: NodeKey,
        ledger: &'a mut Ledger,
        file_store: Arc<FileStore>,
        driver: &dyn Driver,
        clock: impl Fn() -> Timestamp + Send + 'a,
        seed: [u8; 32],
    ) -> Result<Self, HubError> {
        let (link, commands, events) = Link::new();
        let chance = Digest::of("creatura incarnation", &[&seed]).number();
        // On a full disk it should still serve what it has.
        if let Err(error) = ledger.incarnate(chance) {
            tracing::error!("this hub can't be a witness for now: {error}");
        }
        Ok(Self {
            protocol: ledger
                .mending(|it| Protocol::hub(key.clone(), file_store.clone(), seed, it))?,
            ledger,
            clock: Box::new(clock),
            started: Instant::now(),
            commands,
            events,
            driving: driver.run(link),
        })
    }

    /// Deals with one timer or one event. Nothing is lost if this is dropped while it waits.
    pub async fn step(&mut self) -> Result<Stepped, HubError> {
        while let Some(command) = self.protocol.poll_command() {
            _ = self.commands.send(command);
        }
        self.ledger.mend()?;
        let due = self.protocol.poll_timeout();
        tokio::select! {
            biased;
            ended = &mut self.driving => {
                return Err(ended.err().unwrap_or(DriverError("the network stopped".into())).into());
            }
            Some(event) = self.events.recv() => match event {
                Event::Listening(addresses) => return Ok(Stepped::Listening(addresses)),
                event => {
                    let now = self.now();
                    self.protocol.handle_event(self.ledger, event, now);
                }
            },
            () = sleep_until(self.started + due.unwrap_or_default()), if due.is_some() => {
                let now = self.now();
                self.protocol.handle_timeout(self.ledger, now);
            }
        }
        Ok(Stepped::Served)
    }

    /// Answers a request that came over HTTP.
    pub fn answer(&mut self, request: HttpRequest) -> HttpAnswer {
        let now = self.now();
        self.protocol.handle_http(self.ledger, request, now)
    }

    /// Answers a joiner's knock that came over HTTP.
    pub fn answer_knock(&mut self, frame: &[u8]) -> Blob {
        self.protocol.handle_knock(frame)
    }

    /// See [`Protocol::set_entry_quota`].
    pub fn set_entry_quota(&mut self, bytes: u64) {
        self.protocol.set_entry_quota(bytes);
    }

    /// Its peers and counts.
    pub fn report(&self) -> Report {
        self.protocol.report()
    }

    /// Whether its disk has room for what vessels bring.
    pub fn has_room(&self) -> bool {
        self.ledger.has_room()
    }

    /// Closes its connections.
    pub async fn stop(self) -> Result<(), HubError> {
        drop((self.commands, self.events));
        Ok(self.driving.await?)
    }

    fn now(&self) -> Now {
        Now { wall: (self.clock)(), steady: self.started.elapsed() }
    }
}

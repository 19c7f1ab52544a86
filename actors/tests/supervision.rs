//! A child that panics is restarted from what is on disk.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use creatura_actors::api::{GetStatus, Review, Stop, Write};
use creatura_actors::node::{Exit, Node, Opened, Parts, Storage};
use creatura_actors::{Error, ErrorKind, block_on};
use creatura_board::Act;
use creatura_ledger::store::{HEADING_BYTES, MemoryDisk, Record, StoreError};
use creatura_ledger::trust::VesselKeys;
use creatura_ledger::{Identity, Timestamp};
use creatura_mesh::{Command, Driver, DriverError, Event, Link};
use futures::future::BoxFuture;

/// A disk, a network and a clock that fail on demand.
#[derive(Clone, Default)]
struct World {
    disk: MemoryDisk,
    opens: Arc<AtomicU32>,
    full: Arc<AtomicBool>,
    damaged: Arc<AtomicBool>,
    clock_panics: Arc<AtomicBool>,
    driver_panics: Arc<tokio::sync::Notify>,
    /// Drivers that have been told who the members are.
    drivers: Arc<AtomicU32>,
}

impl Storage for World {
    fn open(&self, me: &Identity, seed: [u8; 32]) -> Result<Opened, Error> {
        self.opens.fetch_add(1, SeqCst);
        if self.damaged.load(SeqCst) {
            return Err(StoreError::Damaged("on purpose".into()).into());
        }
        if self.full.load(SeqCst) {
            return Err(StoreError::Full.into());
        }
        Storage::open(&self.disk, me, seed)
    }
}

impl Driver for World {
    fn run(&self, mut link: Link) -> BoxFuture<'static, Result<(), DriverError>> {
        let world = self.clone();
        Box::pin(async move {
            _ = link.events.send(Event::Listening(vec![])).await;
            loop {
                tokio::select! {
                    () = world.driver_panics.notified() => panic!("the driver, on purpose"),
                    command = link.commands.recv() => match command {
                        Some(Command::Members(_)) => _ = world.drivers.fetch_add(1, SeqCst),
                        Some(_) => {}
                        None => return Ok(()),
                    },
                }
            }
        })
    }
}

fn story<F: Future<Output = ()>>(tell: impl FnOnce(World, Node) -> F) {
    let world = World::default();
    let now = Timestamp::default();
    let me =
        Identity::found([1; 32].into(), VesselKeys::from_seed([1; 32]), "a".parse().unwrap(), now);
    let panics = world.clock_panics.clone();
    let clock =
        move || if panics.swap(false, SeqCst) { panic!("the keeper, on purpose") } else { now };
    let parts = Parts::new(me, world.clone(), world.clone(), clock, [0; 32]);
    let told = async {
        let node = Node::start(parts).await.unwrap();
        heartbeat(&node).await.unwrap();
        tokio::time::timeout(Duration::from_secs(60), tell(world, node)).await.unwrap();
    };
    block_on(told).unwrap();
}

async fn heartbeat(node: &Node) -> Result<(), Error> {
    let write =
        Write::new("shell".parse().unwrap(), None, vec![Act::Heartbeat {}], Review::Nothing);
    node.handle().call(write).await.map(drop)
}

async fn until_drivers(world: &World, count: u32) {
    while world.drivers.load(SeqCst) < count {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

async fn entries(node: &Node) -> u64 {
    node.handle().call(GetStatus::new()).await.unwrap().entries
}

#[test]
fn a_keeper_that_panics_comes_back_with_its_entries_and_its_mesh() {
    story(|world, node| async move {
        for life in 2..5 {
            world.clock_panics.store(true, SeqCst);
            assert!(heartbeat(&node).await.unwrap_err().to_string().contains("may or may not"));
            until_drivers(&world, life).await;
            assert_eq!((world.opens.load(SeqCst), entries(&node).await), (life, 2));
        }
    });
}

#[test]
fn a_driver_that_panics_comes_back_and_the_keeper_is_untouched() {
    story(|world, mut node| async move {
        world.driver_panics.notify_one();
        until_drivers(&world, 2).await;
        assert_eq!((world.opens.load(SeqCst), entries(&node).await), (1, 2));
        node.stop();
        assert!(matches!(node.exited().await, Exit::Stopped));
        assert_eq!(heartbeat(&node).await.unwrap_err().kind(), ErrorKind::Unavailable);
    });
}

#[test]
fn a_node_whose_store_will_not_open_says_why_and_can_be_stopped() {
    story(|world, mut node| async move {
        world.disk.crash(0);
        world.full.store(true, SeqCst);
        while !heartbeat(&node).await.unwrap_err().to_string().contains("the disk is full") {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        node.handle().call(Stop::new()).await.unwrap();
        assert!(matches!(node.exited().await, Exit::Stopped));
    });
}

#[test]
fn a_store_that_fails_is_opened_again_unless_it_is_damaged() {
    story(|world, mut node| async move {
        world.disk.crash(0);
        assert!(heartbeat(&node).await.is_err());
        until_drivers(&world, 2).await;
        assert_eq!(entries(&node).await, 2);

        world.damaged.store(true, SeqCst);
        world.disk.crash(0);
        assert!(heartbeat(&node).await.is_err());
        assert!(
            matches!(node.exited().await, Exit::Failed(error) if error.kind() == ErrorKind::Damaged)
        );
    });
}

#[test]
fn writers_that_wait_together_share_a_flush_and_each_gets_its_own_answer() {
    story(async |world, node| {
        let start = HEADING_BYTES + world.disk.log(HEADING_BYTES).len() as u64;
        let at_once = || futures::future::join_all((0..20).map(|_| heartbeat(&node)));
        let count = || async { node.handle().call(GetStatus {}).await.unwrap().entries };
        let before = count().await;
        assert!(at_once().await.iter().all(Result::is_ok));
        let (log, mut at, mut flushes) = (world.disk.log(start), 0, 0);
        while let Some((record, length)) = Record::unframe(start + at as u64, &log[at..]) {
            (at, flushes) = (at + length, flushes + u32::from(matches!(record, Record::End(_))));
        }
        assert_eq!((flushes, count().await), (1, before + 20));

        world.disk.set_full(true);
        assert!(at_once().await.iter().all(Result::is_err));
        assert_eq!(count().await, before + 20);
    });
}

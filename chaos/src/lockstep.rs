//! Real nodes on the simulated network, for a caller that brings its own work and its own judge.

use std::cell::RefCell;
use std::ops::Range;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use creatura_actors::api::{Call, GetProgress};
use creatura_actors::node::{Handle, Node, Parts, open_board};
use creatura_actors::{Error, Result};
use creatura_ledger::store::MemoryDisk;
use creatura_ledger::sync::Batch;
use creatura_ledger::trust::{Membership, VesselKeys};
use creatura_ledger::{Identity, Timestamp};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha12Rng;

use crate::net::Simulated;
use crate::plan::{Plan, TICK};
use crate::run::simulation;
use crate::world::{Role, World};
use crate::{Fault, Scenario};

/// Simulated time in all, and for the nodes to meet or to answer one call.
const LIFE_MAX: Duration = Duration::from_secs(24 * 60 * 60);
const ANSWER_TIME_MAX: Duration = Duration::from_secs(60);

/// What befalls packets.
#[derive(Clone, Debug, Default)]
pub struct Weather {
    /// The share that is lost.
    pub loss: f64,
    /// The share of the rest that is late.
    pub delay: f64,
    /// By how much.
    pub lateness: Range<Duration>,
}

/// Nodes whose time passes only in [`Lockstep::wait`], and for a moment in each [`Lockstep::call`].
/// They write nothing on their cells' behalf. Use it outside any tokio runtime.
pub struct Lockstep {
    sim: RefCell<turmoil::Sim<'static>>,
    world: World,
}

impl Lockstep {
    /// Starts a node for each vessel, and lets them meet before the weather sets in.
    pub fn start(
        vessels: &[(VesselKeys, Membership)],
        weather: &Weather,
        seed: u64,
    ) -> Result<Self> {
        let mut rng = ChaCha12Rng::seed_from_u64(seed);
        let calm: Scenario = "hubs = 0".parse().map_err(Error::other)?;
        let mut plan = Plan::draw(&calm, &mut rng);
        let shares = [(Fault::Loss, weather.loss), (Fault::Reordering, weather.delay)];
        plan.faults = shares.map(|(fault, share)| (fault, share.clamp(0.0, 1.0))).into();
        plan.straggle = weather.lateness.start..weather.lateness.end.max(weather.lateness.start);
        let (mut sim, world) = (simulation(rng.random(), LIFE_MAX), World::new(plan, rng));
        world.lock().healed = true;
        for (index, (keys, membership)) in vessels.iter().enumerate() {
            let (name, key) = (format!("node-{index}"), keys.node().clone());
            world.lock().add(sim.lookup(name.as_str()), &name, Role::Lent, key).powered = true;
            let me = Identity::new(keys.clone(), membership).map_err(Error::other)?;
            let (disk, world) = (MemoryDisk::default(), world.clone());
            let charter = Batch { articles: membership.introductions.clone(), ..Batch::default() };
            open_board(disk.open(), &me, [0; 32])?.merge(charter, Timestamp::default())?;
            sim.host(name, move || serve(world.clone(), index, me.clone(), disk.clone()));
        }
        let lockstep = Self { sim: sim.into(), world };
        for node in 0..vessels.len() {
            lockstep.until(|| {
                let Some(_) = lockstep.handle(node) else { return Ok(None) };
                let report = lockstep.call(node, GetProgress::new())?;
                Ok((report.peers.len() + 1 == vessels.len()).then_some(()))
            })?;
        }
        lockstep.world.lock().healed = false;
        Ok(lockstep)
    }

    /// Asks the node of the vessel at that index.
    pub fn call<C: Call>(&self, node: usize, call: C) -> Result<C::Reply> {
        let handle = self.handle(node).ok_or_else(|| Error::other("there is no such node"))?;
        let mut reply = pin!(handle.call(call));
        self.until(|| match reply.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(reply) => reply.map(Some),
            Poll::Pending => Ok(None),
        })
    }

    /// Lets at least this much simulated time pass.
    pub fn wait(&self, span: Duration) -> Result<()> {
        (0..span.as_nanos().div_ceil(TICK.as_nanos())).try_for_each(|_| self.step())
    }

    /// The simulated time since the start.
    pub fn elapsed(&self) -> Duration {
        self.sim.borrow().elapsed()
    }

    /// Ends the weather.
    pub fn heal(&self) {
        self.world.lock().healed = true;
    }

    /// How many packets were sent, and how many of them were lost.
    pub fn packets(&self) -> (u64, u64) {
        let state = self.world.lock();
        let lost = state.struck.get(&Fault::Loss).copied().unwrap_or_default();
        (state.paths.values().map(|(_, carried)| carried).sum::<u64>() + lost, lost)
    }

    fn handle(&self, node: usize) -> Option<Handle> {
        self.world.lock().machines.get(node)?.node.clone()
    }

    fn step(&self) -> Result<()> {
        self.sim.borrow_mut().step().map(drop).map_err(Error::other)
    }

    fn until<T>(&self, mut ready: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        let deadline = self.elapsed() + ANSWER_TIME_MAX;
        while self.elapsed() < deadline {
            match ready()? {
                Some(found) => return Ok(found),
                None => self.step()?,
            }
        }
        Err(Error::other("the simulated nodes do not answer; are they of one fleet?"))
    }
}

impl Drop for Lockstep {
    fn drop(&mut self) {
        self.world.drop_nodes();
    }
}

async fn serve(world: World, index: usize, me: Identity, disk: MemoryDisk) -> turmoil::Result {
    let (seed, contacts) =
        world.with(|it| (it.rng.random(), it.machines.iter().map(|it| it.contact()).collect()));
    let driver = Simulated { world: world.clone(), me: index };
    let mut parts = Parts::new(me, disk, driver, world.clock(index), seed);
    parts.mesh.contacts = contacts;
    let mut node = Node::start(parts).await?;
    world.lock().machines[index].node = Some(node.handle().clone());
    Err(format!("a node ended: {:?}", node.exited().await).into())
}

//! The simulated machines: making the fleet, and what each runs when it has power.

mod stranger;
mod vessel;

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use creatura_actors::node::open_board;
use creatura_hub::Hub;
use creatura_ledger::trust::{JoinRequest, NodeKey, VesselKeys};
use creatura_ledger::{Identity, Ledger};
use rand::RngExt;

use crate::fault::Fault;
use crate::net::{PORT, Simulated};
use crate::plan::Shape;
use crate::scenario::WorkKind;
use crate::world::{Disk, Home, Machine, Role, World, WorldState};

/// So few that faults strike between the steps of a revocation.
const STEP_ENTRIES: usize = 3;

const LATENCY_MAX: Duration = Duration::from_millis(40);

impl WorldState {
    /// Makes the plan's machines. `place` gives the address of a host, by the name of its first machine.
    pub(crate) fn build(&mut self, mut place: impl FnMut(&str) -> IpAddr) {
        let (nodes, hubs) = (self.plan.nodes, self.plan.hubs);
        for index in 0..nodes + hubs + self.plan.amount(Fault::Stranger) as usize {
            let keys = VesselKeys::from_seed(self.rng.random());
            let key = keys.node().clone();
            let (name, role) = match index.checked_sub(nodes) {
                None => (format!("node-{index}"), Role::Vessel(Box::new(keys))),
                Some(hub) if hub < hubs => (format!("hub-{hub}"), Role::Hub),
                Some(other) => (format!("stranger-{}", other - hubs), Role::Stranger),
            };
            // The owner can always be dialed, since tickets need that.
            let hidden = (1..nodes).contains(&index)
                && match self.plan.shape {
                    Shape::Open => false,
                    Shape::Mixed => self.rng.random(),
                    Shape::Star => true,
                };
            let skew = self.plan.amount(Fault::Skew) * self.rng.random_range(-500.0..500.0);
            if index > 0 && skew as i64 != self.machines[0].clock_ms {
                self.strike(Fault::Skew);
            }
            let seat = index % self.plan.machines_per_host();
            let host =
                self.machines.get(index - seat).map_or_else(|| place(&name), |it| it.address.ip());
            let machine = self.add(host, &name, role, key);
            machine.address.set_port(PORT + seat as u16);
            (machine.hidden, machine.clock_ms) = (hidden, skew as i64);
        }
    }

    /// Adds a machine that has no power yet.
    pub(crate) fn add(&mut self, at: IpAddr, name: &str, role: Role, key: NodeKey) -> &mut Machine {
        self.record.add(name, key.id());
        self.machines.push_mut(Machine {
            address: SocketAddr::new(at, PORT),
            name: name.to_owned(),
            role,
            key,
            hidden: false,
            latency: LATENCY_MAX.mul_f64(self.rng.random()),
            clock_ms: 0,
            disk: Disk::default(),
            stale: None,
            home: None,
            powered: false,
            boots: 0,
            replacements: 0,
            unaudited: false,
            told: Duration::ZERO,
            node: None,
            busy: false,
            trap: None,
            panics: 0,
            lying: false,
            stolen: false,
        })
    }

    /// The vessels that join by ticket while the run goes on.
    pub(crate) fn latecomers(&self) -> std::ops::Range<usize> {
        let joins = self.plan.work.get(&WorkKind::Joins).copied().unwrap_or_default();
        self.plan.nodes.saturating_sub(joins).max(1)..self.plan.nodes
    }
}

impl World {
    /// Founds the fleet, announces its hubs, and lets in all but the latecomers as by files.
    pub(crate) fn found(&self) -> turmoil::Result {
        let (owner, now) = self.with(|state| (state.owner.clone(), state.clock(0)));
        let (contact, hubs, founders) = self.with(|state| {
            let hubs = state.machines.iter().filter(|it| it.is_hub()).map(Machine::contact);
            (state.machines[0].contact(), Vec::from_iter(hubs), state.latecomers().start)
        });
        let (keys, name) = self.applicant(0)?;
        let me = Identity::found(owner.clone(), keys, name, now);
        let mut ledger = open_board(self.store(0)?, &me, self.with(|state| state.rng.random()))?;
        ledger.enrol(me.article())?;
        ledger.incarnate(self.with(|state| state.rng.random()))?;
        ledger.tend_keys(&owner, now)?;
        ledger.found_witnesses(&owner, me.vessel())?;
        hubs.iter().try_for_each(|hub| ledger.announce(&owner, hub.clone(), now))?;
        for index in 1..founders {
            let (keys, name) = self.applicant(index)?;
            let endorsed = ledger.endorse(&owner, JoinRequest::new(&keys, name).verify(now)?)?;
            let contacts = [vec![contact.clone()], hubs.clone()].concat();
            let articles = [ledger.hub_articles()?, ledger.key_articles(keys.id())?].concat();
            self.enter(index, &me.welcome(endorsed, articles, contacts))?;
        }
        self.lock().machines[0].home = Some(Home { me, contacts: hubs });
        Ok(())
    }

    /// What turmoil runs on a machine at each start.
    pub(crate) async fn boot(self, me: usize) -> turmoil::Result {
        let (role, powered) =
            self.with(|state| (state.machines[me].role.clone(), state.machines[me].powered));
        let ended = match role {
            _ if !powered => Ok(()),
            Role::Lent => Ok(()),
            Role::Vessel(_) => self.run_vessel(me).await,
            Role::Hub => self.run_hub(me).await,
            Role::Stranger => self.run_stranger(me).await,
        };
        // Whatever fails once the power is off has just not been stopped yet.
        if self.lock().machines[me].powered { ended } else { Ok(()) }
    }

    async fn run_hub(&self, me: usize) -> turmoil::Result {
        let (key, owner, seed) =
            self.with(|state| (state.machines[me].key.clone(), state.owner.id(), state.seed()));
        let mut ledger = Ledger::open(self.store(me)?, owner)?;
        ledger.step_entries = STEP_ENTRIES;
        let driver = Simulated { world: self.clone(), me };
        let mut hub =
            Hub::start(key, &mut ledger, self.file_store(me), &driver, self.clock(me), seed)?;
        loop {
            hub.step().await?;
        }
    }
}

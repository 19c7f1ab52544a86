//! The simulated machines: making the fleet, and what each runs when it has power.

mod disk;
mod folder;
mod liar;
mod stranger;
mod vessel;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use creatura_hub::Hub;
use creatura_ledger::{Contact, Identity, JoinRequest, Ledger, NodeKey, Shelf, VesselKeys};
use rand::RngExt;

pub(crate) use self::disk::Disk;
pub(crate) use self::vessel::Home;
use crate::fault::Fault;
use crate::net::{PORT, Simulated};
use crate::plan::Shape;
use crate::scenario::Job;
use crate::world::{Machine, State, Trap, World};

const LATENCY_MAX: Duration = Duration::from_millis(40);

#[derive(Clone)]
pub(crate) enum Role {
    Vessel(Box<VesselKeys>),
    Hub,
    Stranger,
    /// It runs a node for the caller of a [`crate::Lockstep`], and no check judges it.
    Lent,
}

impl Machine {
    pub(crate) fn is_hub(&self) -> bool {
        matches!(self.role, Role::Hub)
    }

    /// Whether it is in its owner's hands, or will be once it has joined.
    pub(crate) fn is_honest(&self) -> bool {
        !self.stolen && !matches!(self.role, Role::Stranger | Role::Lent)
    }

    /// Whether it is an honest vessel that has joined.
    pub(crate) fn works(&self) -> bool {
        self.is_honest() && self.home.is_some()
    }

    pub(crate) fn addresses(&self) -> Vec<String> {
        Vec::from_iter((!self.hidden).then(|| self.address.to_string()))
    }

    pub(crate) fn contact(&self) -> Contact {
        Contact { vessel: self.key.id(), addresses: self.addresses() }
    }
}

/// Unwinds as a panic does, and prints nothing.
pub(crate) fn panic_as_planned() -> ! {
    std::panic::resume_unwind(Box::new("a planned panic"))
}

impl State {
    /// Whether this trap was set on the machine. If so it has now struck.
    pub(crate) fn springs(&mut self, machine: usize, trap: Trap) -> bool {
        if self.machines[machine].trap.take_if(|it| *it == trap).is_none() {
            return false;
        }
        match trap {
            Trap::DieBeforeFlush => {
                self.strike(Fault::PowerCut);
                self.machines[machine].boots += 1;
                self.record.reboot(machine);
                self.power_off(machine, "loses power with a write unflushed");
            }
            Trap::DieAfterFlush => {
                self.strike(Fault::Crash);
                self.power_off(machine, "crashes just after a flush");
            }
            Trap::PanicInKeeper | Trap::PanicInDriver => {
                self.strike(Fault::Panic);
                self.machines[machine].panics += 1;
                let part = if trap == Trap::PanicInKeeper { "keeper" } else { "driver" };
                self.tell(machine, format!("its {part} panics"));
            }
        }
        true
    }

    /// Makes the plan's machines. `place` gives each name an address.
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
            let machine = self.add(place(&name), name, role, key);
            (machine.hidden, machine.clock_ms) = (hidden, skew as i64);
        }
    }

    /// Adds a machine that has no power yet.
    pub(crate) fn add(
        &mut self,
        at: IpAddr,
        name: String,
        role: Role,
        key: NodeKey,
    ) -> &mut Machine {
        self.record.add(&name, key.id());
        self.machines.push_mut(Machine {
            address: SocketAddr::new(at, PORT),
            name,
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
        let joins = self.plan.work.get(&Job::Joins).copied().unwrap_or_default();
        self.plan.nodes.saturating_sub(joins).max(1)..self.plan.nodes
    }
}

impl World {
    /// Founds the fleet, announces its hubs, and lets in all but the latecomers as by files.
    pub(crate) fn found(&self) -> turmoil::Result {
        let (owner, now) = self.with(|it| (it.owner.clone(), it.clock(0)));
        let (contact, hubs, founders) = self.with(|it| {
            let hubs = it.machines.iter().filter(|it| it.is_hub()).map(Machine::contact);
            (it.machines[0].contact(), Vec::from_iter(hubs), it.latecomers().start)
        });
        let (keys, name) = self.applicant(0)?;
        let me = Identity::found(owner.clone(), keys, name, now);
        let mut ledger = Ledger::open(self.store(0), owner.id())?;
        ledger.enrol(me.article())?;
        ledger.incarnate(self.with(|it| it.rng.random()))?;
        ledger.found_witnesses(&owner, me.vessel())?;
        hubs.iter().try_for_each(|hub| ledger.announce(&owner, hub.clone(), now))?;
        for index in 1..founders {
            let (keys, name) = self.applicant(index)?;
            let endorsed = ledger.endorse(&owner, JoinRequest::new(&keys, name).verify(now)?)?;
            let contacts = [vec![contact.clone()], hubs.clone()].concat();
            self.enter(index, &me.welcome(endorsed, ledger.hub_articles()?, contacts))?;
        }
        self.lock().machines[0].home = Some(Home { me, contacts: hubs });
        Ok(())
    }

    /// What turmoil runs on a machine at each start.
    pub(crate) async fn boot(self, me: usize) -> turmoil::Result {
        let (role, powered) =
            self.with(|it| (it.machines[me].role.clone(), it.machines[me].powered));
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

    pub(crate) fn shelf(&self, me: usize) -> Arc<Shelf> {
        Arc::new(Shelf::on(self.folder(me)))
    }

    async fn run_hub(&self, me: usize) -> turmoil::Result {
        let (key, owner, seed) =
            self.with(|it| (it.machines[me].key.clone(), it.owner.id(), it.seed()));
        let mut ledger = Ledger::open(self.store(me), owner)?;
        let driver = Simulated { world: self.clone(), me };
        let mut hub = Hub::start(key, &mut ledger, self.shelf(me), &driver, self.clock(me), seed)?;
        loop {
            hub.step().await?;
        }
    }
}

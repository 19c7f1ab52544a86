//! A vessel: the shipped node, on a simulated disk, clock and network.

use creatura_actors::{Error, Exit, Node, Opened, Parts, Storage};
use creatura_ledger::{Batch, Contact, Identity, Ledger, Membership, Name, Process, VesselKeys};
use rand::RngExt;

use super::Role;
use crate::checks::Check;
use crate::fault::Defect;
use crate::net::Simulated;
use crate::plan::Shape;
use crate::world::{RUN_PID, State, World, now};

/// What a home keeps beside its ledger and its files.
#[derive(Clone)]
pub(crate) struct Home {
    pub(super) me: Identity,
    pub(super) contacts: Vec<Contact>,
}

struct HomeStorage(World, usize);

impl Storage for HomeStorage {
    fn open(&self, me: &Identity) -> Result<Opened, Error> {
        Ok(Ledger::open(self.0.store(self.1), me.owner())?.into())
    }

    fn keep_contacts(&self, contacts: &[Contact]) -> Result<(), Error> {
        let it = &mut self.0.lock().machines[self.1];
        if let Some(home) = it.home.as_mut().filter(|_| it.powered && !it.disk.is_full()) {
            home.contacts = contacts.to_vec();
        }
        Ok(())
    }
}

impl State {
    /// A `run` lives while it is listed. Any other process lives until the millisecond that stands
    /// in for its birth.
    fn lives(&self, process: Process) -> bool {
        self.runs.contains(&process.birth) && process.pid == RUN_PID
            || now().as_millis() < u128::from(process.birth) && process.pid != RUN_PID
    }
}

impl World {
    pub(crate) fn applicant(&self, index: usize) -> turmoil::Result<(VesselKeys, Name)> {
        let it = &self.lock().machines[index];
        let Role::Vessel(keys) = &it.role else { return Err("only a vessel joins".into()) };
        Ok((VesselKeys::clone(keys), it.name.parse()?))
    }

    /// Makes a machine's home, as `cell join` and `cell accept` do.
    pub(crate) fn enter(&self, index: usize, membership: &Membership) -> turmoil::Result {
        let me = Identity::new(self.applicant(index)?.0, membership)?;
        let articles = [vec![membership.endorsement.clone()], membership.introductions.clone()];
        let batch = Batch { articles: articles.concat(), ..Batch::default() };
        Ledger::open(self.store(index), me.owner())?.merge(batch, self.clock(index)())?;
        let mut it = self.lock();
        let mut contacts = membership.contacts.clone();
        contacts.retain(|to| it.plan.shape != Shape::Star || to.vessel != it.machines[0].key.id());
        it.record.acknowledge(membership.endorsement.hash());
        it.machines[index].home = Some(Home { me, contacts });
        Ok(())
    }

    pub(super) async fn run_vessel(&self, me: usize) -> turmoil::Result {
        let driver = Simulated { world: self.clone(), me };
        let Home { me: identity, contacts } = match self.with(|it| it.machines[me].home.clone()) {
            Some(home) => home,
            None => self.join(&driver).await?,
        };
        let (storage, seed) = (HomeStorage(self.clone(), me), self.lock().seed());
        let mut parts = Parts::new(identity, storage, driver, self.clock(me), seed);
        (parts.mesh.contacts, parts.mesh.shelf) = (contacts, Some(self.shelf(me)));
        let (processes, clock) = (self.clone(), self.clone());
        parts.lives = Box::new(move |it| Some(processes.lock().lives(it)));
        parts.uptime = Box::new(move || clock.lock().uptime(me));
        self.with(|it| {
            parts.mesh.hubs_only = it.plan.shape == Shape::Star;
            // As if the owner had given `up --peer` a wrong address.
            let strangers = it.machines.iter().filter(|it| matches!(it.role, Role::Stranger));
            parts.mesh.addresses =
                strangers.filter(|_| me == 0).flat_map(|it| it.addresses()).collect();
        });
        let world = self.clone();
        parts.on_restart = Box::new(move |error| world.lock().restarts(me, error));
        let mut node = Node::start(parts).await?;
        self.with(|it| {
            if it.machines[me].powered {
                it.machines[me].node = Some(node.handle().clone());
                it.tell(me, "is up");
            }
        });
        match node.exited().await {
            Exit::Stopped => self.lock().power_off(me, "is stopped"),
            other => return Err(format!("a node ended: {other:?}").into()),
        }
        Ok(())
    }

    /// Gets a ticket and redeems it, as often as it takes.
    async fn join(&self, driver: &Simulated) -> turmoil::Result<Home> {
        let (keys, name) = self.applicant(driver.me)?;
        loop {
            let ticket = self.ticket().await;
            let request = creatura_ledger::JoinRequest::new(&keys, name.clone());
            match creatura_mesh::join(driver, &ticket, request).await {
                Ok(membership) => self.enter(driver.me, &membership)?,
                Err(error) => self.lock().tell(driver.me, format!("fails to join: {error}")),
            }
            if let Some(home) = self.with(|it| it.machines[driver.me].home.clone()) {
                self.lock().tell(driver.me, "joins by ticket");
                return Ok(home);
            }
        }
    }
}

impl State {
    pub(super) fn seed(&mut self) -> [u8; 32] {
        let fresh = self.rng.random();
        if self.has(Defect::StaleSeed) { [0; 32] } else { fresh }
    }

    /// A supervisor hides failures from the simulation, so each must have a cause that was planned.
    fn restarts(&mut self, me: usize, error: &Error) {
        let (it, why) = (&mut self.machines[me], error.to_string());
        let is_planned = it.panics > 0 && why.contains("panic");
        it.panics -= u32::from(is_planned);
        // The mesh actor follows the keeper down, and may be back up first.
        let follows = why.contains("keeper is gone") || why.contains("can't take requests");
        if it.powered && !is_planned && !follows {
            let what = format!("an actor of {} failed: {why}", it.name);
            self.judge(Check::Actors.fails(what));
        }
    }
}

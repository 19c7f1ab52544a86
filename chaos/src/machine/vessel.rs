//! A vessel: the shipped node, on a simulated disk, clock and network.

use creatura_actors::node::{Exit, Node, Opened, Parts, Storage, open_board};
use creatura_actors::{Error, Result};
use creatura_board::Process;
use creatura_ledger::sync::Batch;
use creatura_ledger::trust::{Contact, Membership, VesselKeys};
use creatura_ledger::{Identity, Name};
use rand::RngExt;

use crate::checks::Check;
use crate::fault::Defect;
use crate::net::Simulated;
use crate::plan::Shape;
use crate::world::{Home, RUN_PID, Role, World, WorldState, now};

struct HomeStorage(World, usize);

impl Storage for HomeStorage {
    fn open(&self, me: &Identity, seed: [u8; 32]) -> Result<Opened> {
        let mut board = open_board(self.0.store(self.1)?, me, seed)?;
        board.step_entries = super::STEP_ENTRIES;
        Ok(board.into())
    }

    fn keep_contacts(&self, contacts: &[Contact]) -> Result<()> {
        let machine = &mut self.0.lock().machines[self.1];
        if let Some(home) =
            machine.home.as_mut().filter(|_| machine.powered && !machine.disk.is_full)
        {
            home.contacts = contacts.to_vec();
        }
        Ok(())
    }
}

impl WorldState {
    /// A `run` lives while it is listed. Any other process lives until the millisecond that stands
    /// in for its birth.
    fn lives(&self, process: Process) -> bool {
        let Process { pid, birth, .. } = process;
        if pid == RUN_PID { self.runs.contains(&birth) } else { now().as_millis() < birth.into() }
    }
}

impl World {
    pub(crate) fn applicant(&self, index: usize) -> turmoil::Result<(VesselKeys, Name)> {
        let machine = &self.lock().machines[index];
        let Role::Vessel(keys) = &machine.role else { return Err("only a vessel joins".into()) };
        Ok((VesselKeys::clone(keys), machine.name.parse()?))
    }

    /// Makes a machine's home, as `cell join` and `cell accept` do.
    pub(crate) fn enter(&self, index: usize, membership: &Membership) -> turmoil::Result {
        let me = Identity::new(self.applicant(index)?.0, membership)?;
        let articles = [vec![membership.endorsement.clone()], membership.introductions.clone()];
        let batch = Batch { articles: articles.concat(), ..Batch::default() };
        open_board(self.store(index)?, &me, [0; 32])?.merge(batch, self.clock(index)())?;
        let mut state = self.lock();
        let mut contacts = membership.contacts.clone();
        let owner = state.machines[0].key.id();
        contacts.retain(|to| state.plan.shape != Shape::Star || to.vessel != owner);
        state.record.acknowledge(membership.endorsement.hash());
        state.machines[index].home = Some(Home { me, contacts });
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
        (parts.mesh.contacts, parts.mesh.file_store) = (contacts, Some(self.file_store(me)));
        let (processes, clock) = (self.clone(), self.clone());
        parts.lives = Box::new(move |process| Some(processes.lock().lives(process)));
        parts.uptime = Box::new(move || clock.lock().uptime(me));
        self.with(|state| {
            parts.mesh.hubs_only = state.plan.shape == Shape::Star;
            // As if the owner had given `up --peer` a wrong address.
            let strangers = state.machines.iter().filter(|it| matches!(it.role, Role::Stranger));
            parts.mesh.addresses =
                strangers.filter(|_| me == 0).flat_map(|machine| machine.addresses()).collect();
        });
        let world = self.clone();
        parts.on_restart = Box::new(move |error| world.lock().restarts(me, error));
        let mut node = Node::start(parts).await?;
        self.with(|state| {
            if state.machines[me].powered {
                state.machines[me].node = Some(node.handle().clone());
                state.tell(me, "is up");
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
            let request = creatura_ledger::trust::JoinRequest::new(&keys, name.clone());
            match creatura_mesh::join(driver, &ticket, request).await {
                Ok(membership) => self.enter(driver.me, &membership)?,
                Err(error) => self.lock().tell(driver.me, format!("fails to join: {error}")),
            }
            if let Some(home) = self.with(|state| state.machines[driver.me].home.clone()) {
                self.lock().tell(driver.me, "joins by ticket");
                return Ok(home);
            }
        }
    }
}

impl WorldState {
    pub(super) fn seed(&mut self) -> [u8; 32] {
        let fresh = self.rng.random();
        if self.has(Defect::StaleSeed) { [0; 32] } else { fresh }
    }

    /// A supervisor hides failures from the simulation, so each must have a cause that was planned.
    fn restarts(&mut self, me: usize, error: &Error) {
        let (machine, why) = (&mut self.machines[me], error.to_string());
        let is_planned = machine.panics > 0 && why.contains("panic");
        machine.panics -= u32::from(is_planned);
        // The mesh actor follows the keeper down, and may be back up first.
        let follows = why.contains("keeper is gone") || why.contains("can't take requests");
        if machine.powered && !is_planned && !follows {
            let what = format!("an actor of {} failed: {why}", machine.name);
            self.fail(Check::Actors, what);
        }
    }
}

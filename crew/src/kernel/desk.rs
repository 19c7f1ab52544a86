//! The desk, where a body joins, and the leases by which it is known to be there.

use std::collections::BTreeMap;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use creatura_actors::{Client, Error, Result, machine};
use creatura_ledger::{Digest, Name};

use super::consent::Wish;
use super::recorder::Receipt;
use super::{KernelState, POLL, lock, log};
use crate::entries::{read_all_seats, roster};
use crate::manifest::Plan;
use crate::text::word_for;
use crate::wire::{self, Fate, JoinProof, Line, ToBody};
use crate::{CrewEntry, Presence};

const NONCE_TIME_MAX: Duration = Duration::from_secs(120);
const LEASE: Duration = Duration::from_secs(15);
const SEATING_TIME_MAX: Duration = Duration::from_secs(30);

/// Every seat of this kernel.
#[derive(Default)]
pub(super) struct Seats(Mutex<BTreeMap<Name, Place>>);

/// A seat, whether or not a body is in it.
struct Place {
    plan: Arc<Plan>,
    state: Presence,
    /// For the body that has just been started.
    ticket: Option<Digest>,
    /// Whether such a body has yet to join or fail.
    is_awaited: bool,
    lease: Option<Lease>,
}

#[derive(Clone)]
pub(super) struct Lease {
    pub(super) token: Digest,
    pid: u32,
    renewed: Instant,
    /// Locked so that two orders don't mix.
    pub(super) line: Arc<Mutex<UnixStream>>,
}

impl Place {
    fn new(plan: Plan) -> Self {
        let plan = Arc::new(plan);
        Self { plan, state: Presence::Dormant, ticket: None, is_awaited: false, lease: None }
    }

    fn has_lease(&self, token: Digest) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.token == token)
    }
}

impl Seats {
    pub(super) fn plans(&self) -> Vec<Arc<Plan>> {
        lock(&self.0).values().map(|place| place.plan.clone()).collect()
    }

    pub(super) fn named(&self, state: Presence) -> Vec<Name> {
        let places = lock(&self.0);
        places.values().filter(|it| it.state == state).map(|it| it.plan.name.clone()).collect()
    }

    pub(super) fn pids(&self) -> BTreeMap<Name, u32> {
        let places = lock(&self.0);
        let alive = places.iter().filter(|(_, place)| place.state == Presence::Alive);
        alive.filter_map(|(name, place)| Some((name.clone(), place.lease.as_ref()?.pid))).collect()
    }

    /// The plan and the lease of a seat that is alive.
    pub(super) fn serving(&self, seat: &Name) -> Result<(Arc<Plan>, Lease)> {
        match lock(&self.0).get(seat) {
            Some(Place { plan, state: Presence::Alive, lease: Some(lease), .. }) => {
                Ok((plan.clone(), lease.clone()))
            }
            Some(place) => bail!(
                "{seat} is {}; if it stays so, `creatura crew restart {seat}` starts it",
                word_for(place.state)
            ),
            None => bail!(
                "the crew that runs here has no {seat}; `creatura crew roster` shows who is alive"
            ),
        }
    }

    /// A body with this ticket is on its way to the seat, or none is any longer.
    pub(super) fn expect(&self, seat: &Name, ticket: Option<Digest>) {
        if let Some(place) = lock(&self.0).get_mut(seat) {
            (place.ticket, place.is_awaited) = (ticket, ticket.is_some());
        }
    }

    /// Waits until the body of that seat, or of each, has joined or failed.
    pub(super) fn await_bodies(&self, seat: Option<&Name>) {
        let is_awaited = |(name, place): (&Name, &Place)| {
            place.is_awaited && seat.is_none_or(|seat| seat == name)
        };
        let start = Instant::now();
        while lock(&self.0).iter().any(is_awaited) && start.elapsed() < SEATING_TIME_MAX {
            std::thread::sleep(POLL);
        }
    }
}

impl KernelState {
    /// A seat that was parked stays so. One that an earlier kernel left alive is not.
    pub(super) fn open_places(&self) -> Result<()> {
        let place = |(_, plan): &(_, Plan)| (plan.name.clone(), Place::new(plan.clone()));
        let mut places = BTreeMap::from_iter(self.setup.manifest.seats.iter().map(place));
        let me = self.me.vessel();
        for seat in roster(&self.home)?.iter().filter(|seat| seat.author.vessel == me) {
            match (seat.state, places.get_mut(&seat.author.name)) {
                (Presence::Parked, Some(place)) => place.state = Presence::Parked,
                (_, None) => {
                    let name = &seat.author.name;
                    self.note(name, presence(Presence::Left, "the manifest does not have it"));
                    self.storage.register_duties(name, &[]).unwrap_or_else(log);
                }
                (Presence::Alive, _) => {
                    self.note(&seat.author.name, presence(Presence::Dormant, "its kernel has gone"))
                }
                _ => {}
            }
        }
        places.values_mut().for_each(|place| place.is_awaited = place.state != Presence::Parked);
        *self.places() = places;
        Ok(())
    }

    fn places(&self) -> MutexGuard<'_, BTreeMap<Name, Place>> {
        lock(&self.seats.0)
    }

    /// Seats the caller, and then hears its renewals until it is gone.
    pub(super) fn serve_knock(self: &Arc<Self>, mut line: Line) -> Result<()> {
        let nonce = Digest(machine::random());
        line.send_ok(nonce)?;
        _ = line.stream().set_read_timeout(Some(NONCE_TIME_MAX));
        let seated = line.receive().and_then(|join| self.seat(join, nonce, &line));
        let (name, token) = seated.inspect_err(|why| {
            tracing::warn!("a join was refused: {why}");
            _ = line.send(&Err::<(), _>(err!("join refused")));
        })?;
        _ = line.stream().set_read_timeout(None);
        let is_own = |place: &Place| place.has_lease(token);
        while line.receive::<()>().is_ok() {
            let mut places = self.places();
            let Some(place) = places.get_mut(&name).filter(|place| is_own(place)) else { break };
            place.lease.iter_mut().for_each(|lease| lease.renewed = Instant::now());
            if std::mem::replace(&mut place.state, Presence::Alive) != Presence::Alive {
                let entry = presence(Presence::Alive, "it renews its lease again");
                let noted = self.record(&name, entry);
                drop(places);
                noted.wait().unwrap_or_else(log);
            }
        }
        self.unseat_if(&name, is_own, Presence::Dormant, "its body has ended");
        Ok(())
    }

    fn seat(&self, join: JoinProof, nonce: Digest, line: &Line) -> Result<(Name, Digest)> {
        let JoinProof { plan, policy, ticket, pid, proof } = join;
        let name = plan.name.clone();
        let refusal = |why: &str| err!("{name}: {why}");
        plan.check().map_err(|(field, why)| refusal(&format!("`{field}`: {why}")))?;
        let cell = self.me.cell(&name);
        if !cell.has_proved(self.me.fleet(), wire::knock(nonce, &plan, &policy), &proof) {
            return Err(refusal("it has not signed the nonce with that cell's key"));
        }
        let roster =
            pollster::block_on(read_all_seats(&Client::new(self.home.clone())))?.into_iter();
        let last = roster.filter(|seat| seat.author.cell == cell.id()).find_map(|seat| seat.birth);
        let spend = |place: &mut Place| place.ticket.take_if(|own| Some(*own) == ticket);
        let has_ticket = self.places().get_mut(&name).and_then(spend).is_some();
        let is_taken = |place: &Place| {
            place.lease.is_some()
                || !has_ticket && (place.is_awaited || place.state == Presence::Parked)
        };
        if !has_ticket {
            let is_known = last.as_ref().is_some_and(|it| *it == plan.birth(&policy, it.life));
            let what = format!(
                "join the crew, with [{}], template {} and policy {}",
                plan.capabilities.join(", "),
                plan.hash,
                policy.hash
            );
            if ticket.is_some() || self.places().get(&name).is_some_and(is_taken) {
                return Err(refusal("its ticket is spent, or its seat is taken or parked"));
            } else if !is_known
                && !self.ask_consent(
                    &name,
                    Wish::new(what, format!("seats {name}, which was started by hand")),
                    None,
                )
            {
                return Err(refusal("the owner did not say yes"));
            }
        }
        self.storage.register_duties(&name, &plan.schedules).unwrap_or_else(log);
        let token = Digest(machine::random());
        let stream = line.stream().try_clone().map_err(Error::other)?;
        // Entries about seats are sent under the lock, so that they are in the order of the facts.
        let (mut places, own_line) = (self.places(), Arc::new(Mutex::new(stream)));
        if self.halt.is_pulled() || places.get(&name).is_some_and(is_taken) {
            return Err(refusal("its seat is taken, or the crew is stopping"));
        }
        let life = last.map_or(0, |birth| birth.life).saturating_add(1);
        let joined = self.record(&name, CrewEntry::Join(plan.birth(&policy, life)));
        // No order reaches the body before its token has.
        let held_line = lock(&own_line);
        let lease = Some(Lease { token, pid, renewed: Instant::now(), line: own_line.clone() });
        let place = Place { state: Presence::Alive, lease, is_awaited: true, ..Place::new(plan) };
        places.insert(name.clone(), place);
        drop(places);
        let joined = joined.wait().inspect(|()| _ = line.send_ok(token));
        drop(held_line);
        if let Some(place) = self.places().get_mut(&name).filter(|place| place.has_lease(token)) {
            place.is_awaited = false;
            if joined.is_err() {
                (place.state, place.lease) = (Presence::Dormant, None);
            }
        }
        joined.map(|()| (name, token))
    }

    /// Dismisses the body in a seat, if there is one, and records how the seat then stands.
    pub(super) fn unseat(self: &Arc<Self>, name: &Name, next: Presence, why: &str) {
        self.unseat_if(name, |place| place.lease.is_some() || next != Presence::Dormant, next, why);
    }

    fn unseat_if(
        self: &Arc<Self>,
        name: &Name,
        is_due: impl Fn(&Place) -> bool,
        next: Presence,
        why: &str,
    ) {
        let mut places = self.places();
        let Some(place) = places.get_mut(name).filter(|place| is_due(place)) else { return };
        let lease = place.lease.take();
        // Parking has an entry of its own.
        let is_news = std::mem::replace(&mut place.state, next) != next && next != Presence::Parked;
        let noted = is_news.then(|| self.record(name, presence(next, why)));
        drop(places);
        noted.map_or(Ok(()), Receipt::wait).unwrap_or_else(log);
        if let Some(Lease { line, token, .. }) = lease {
            let line = lock(&line);
            _ = wire::send(&line, &ToBody::Leave);
            _ = line.shutdown(Shutdown::Both);
            // Ending another vessel's ask may wait on the network, which the supervisor must not.
            let words = format!("{name} stopped before it had answered.");
            self.spawn(move |core| core.end_asks(|it| it.lease == token, Fate::Failed, &words));
        }
    }

    /// A body that is suspended or hung keeps its line, and is seated again when it renews.
    pub(super) fn sweep(&self) {
        let (mut lapsed, mut noted) = (Vec::new(), Vec::new());
        for (name, place) in self.places().iter_mut() {
            let lease = place.lease.as_ref().filter(|_| place.state == Presence::Alive);
            if let Some(lease) = lease.filter(|lease| lease.renewed.elapsed() > LEASE) {
                lapsed.push(lease.token);
                place.state = Presence::Dormant;
                noted.push(self.record(name, presence(Presence::Dormant, "its lease has lapsed")));
            }
        }
        noted.into_iter().try_for_each(Receipt::wait).unwrap_or_else(log);
        let words = "The seat went silent before it had answered.";
        self.end_asks(|running| lapsed.contains(&running.lease), Fate::Failed, words);
    }
}

fn presence(state: Presence, why: &str) -> CrewEntry {
    CrewEntry::Presence { state, why: why.into() }
}

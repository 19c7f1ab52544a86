//! The desk, where a body joins, and the leases by which it is known to be there.

use std::collections::BTreeMap;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use creatura_ledger::{CrewEntry, Digest, Name, Presence};

use super::{Core, log};
use crate::api::ReadRoster;
use crate::crew::manifest::Plan;
use crate::crew::wire::{self, Errand, Fate, Line, Papers};
use crate::{Error, machine};

const NONCE_TIME_MAX: Duration = Duration::from_secs(120);
const LEASE: Duration = Duration::from_secs(15);

/// A seat, whether or not a body is in it.
pub(super) struct Place {
    pub(super) plan: Arc<Plan>,
    pub(super) state: Presence,
    /// For the body that has just been started.
    pub(super) ticket: Option<Digest>,
    /// Whether such a body has yet to join or fail.
    pub(super) is_awaited: bool,
    pub(super) lease: Option<Lease>,
}

pub(super) struct Lease {
    pub(super) token: Digest,
    pid: u32,
    renewed: Instant,
    /// Locked so that two errands don't mix.
    pub(super) line: Arc<Mutex<UnixStream>>,
}

impl Place {
    fn new(plan: Plan) -> Self {
        Self {
            plan: plan.into(),
            state: Presence::Dormant,
            ticket: None,
            is_awaited: false,
            lease: None,
        }
    }
}

impl Core {
    /// A seat that was parked stays so. One that an earlier kernel left alive is not.
    pub(super) fn open_places(&self) -> Result<(), Error> {
        let mut places = BTreeMap::from_iter(
            self.setup
                .manifest
                .seats
                .iter()
                .map(|(_, it)| (it.name.clone(), Place::new(it.clone()))),
        );
        for berth in self
            .home
            .call(ReadRoster::new())?
            .iter()
            .filter(|it| it.author.vessel == self.me.vessel())
        {
            match (berth.state, places.get_mut(&berth.author.name)) {
                (Presence::Parked, Some(place)) => place.state = Presence::Parked,
                (Presence::Alive, _) => self
                    .note(&berth.author.name, presence(Presence::Dormant, "its kernel has gone")),
                _ => {}
            }
        }
        places.values_mut().for_each(|it| it.is_awaited = it.state != Presence::Parked);
        self.state().places = places;
        Ok(())
    }

    pub(super) fn pids(&self) -> BTreeMap<Name, u32> {
        let state = self.state();
        let alive = state.places.iter().filter(|(_, it)| it.state == Presence::Alive);
        alive.filter_map(|(name, it)| Some((name.clone(), it.lease.as_ref()?.pid))).collect()
    }

    /// Seats the caller, and then hears its renewals until it is gone.
    pub(super) fn serve_knock(self: &Arc<Self>, mut line: Line) -> Result<(), Error> {
        let nonce = Digest(machine::random());
        line.send(&Ok::<_, Error>(nonce))?;
        _ = line.stream().set_read_timeout(Some(NONCE_TIME_MAX));
        let seated = line.receive().and_then(|papers| self.seat(papers, nonce, &line));
        let (name, token) = seated.inspect_err(|why| {
            tracing::warn!("a join was refused: {why}");
            _ = line.send(&Err::<(), _>(Error::other("join refused")));
        })?;
        _ = line.stream().set_read_timeout(None);
        let is_own = |place: &Place| place.lease.as_ref().is_some_and(|it| it.token == token);
        while line.receive::<()>().is_ok() {
            let mut state = self.state();
            let Some(place) = state.places.get_mut(&name).filter(|it| is_own(it)) else { break };
            place.lease.iter_mut().for_each(|it| it.renewed = Instant::now());
            if std::mem::replace(&mut place.state, Presence::Alive) != Presence::Alive {
                self.note(&name, presence(Presence::Alive, "it renews its lease again"));
            }
        }
        self.unseat_if(&name, is_own, Presence::Dormant, "its body has ended");
        Ok(())
    }

    fn seat(&self, papers: Papers, nonce: Digest, line: &Line) -> Result<(Name, Digest), Error> {
        let Papers { plan, policy, ticket, pid, proof } = papers;
        let (name, refusal) =
            (plan.name.clone(), |why: &str| Error::other(format!("{}: {why}", plan.name)));
        plan.check().map_err(|(field, why)| refusal(&format!("`{field}`: {why}")))?;
        if !self.me.cell(&name).has_proved(
            self.me.fleet(),
            wire::knock(nonce, &plan, &policy),
            &proof,
        ) {
            return Err(refusal("it has not signed the nonce with that cell's key"));
        }
        let roster = self.home.call(ReadRoster::new())?.into_iter();
        let last =
            roster.filter(|it| it.author.cell == self.me.cell(&name).id()).find_map(|it| it.birth);
        let has_ticket = self
            .state()
            .places
            .get_mut(&name)
            .and_then(|it| it.ticket.take_if(|it| Some(*it) == ticket))
            .is_some();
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
            if ticket.is_some() || self.state().places.get(&name).is_some_and(is_taken) {
                return Err(refusal("its ticket is spent, or its seat is taken or parked"));
            } else if !is_known && !self.ask_consent(&name, what, None, &self.halt) {
                return Err(refusal("the owner did not say yes"));
            }
        }
        self.works.register_duties(&name, &plan.schedules).unwrap_or_else(log);
        let (token, stream) =
            (Digest(machine::random()), line.stream().try_clone().map_err(Error::other)?);
        // Entries about seats are written under the lock, so that they are in the order of the facts.
        let mut state = self.state();
        if self.halt.is_pulled() || state.places.get(&name).is_some_and(is_taken) {
            return Err(refusal("its seat is taken, or the crew is stopping"));
        }
        self.home.record(
            &name,
            CrewEntry::Join(plan.birth(&policy, last.map_or(0, |it| it.life).saturating_add(1))),
        )?;
        _ = line.send(&Ok::<_, Error>(token));
        let lease =
            Some(Lease { token, pid, renewed: Instant::now(), line: Mutex::new(stream).into() });
        state
            .places
            .insert(name.clone(), Place { state: Presence::Alive, lease, ..Place::new(plan) });
        Ok((name, token))
    }

    /// Dismisses the body in a seat, if there is one, and records how the seat then stands.
    pub(super) fn unseat(self: &Arc<Self>, name: &Name, next: Presence, why: &str) {
        self.unseat_if(name, |it| it.lease.is_some() || next != Presence::Dormant, next, why);
    }

    fn unseat_if(
        self: &Arc<Self>,
        name: &Name,
        is_due: impl Fn(&Place) -> bool,
        next: Presence,
        why: &str,
    ) {
        let mut state = self.state();
        let Some(place) = state.places.get_mut(name).filter(|it| is_due(it)) else { return };
        let lease = place.lease.take();
        // Parking has an entry of its own.
        if std::mem::replace(&mut place.state, next) != next && next != Presence::Parked {
            self.note(name, presence(next, why));
        }
        drop(state);
        if let Some(Lease { line, token, .. }) = lease {
            let line = line.lock().unwrap_or_else(PoisonError::into_inner);
            _ = wire::send(&line, &Errand::Leave);
            _ = line.shutdown(Shutdown::Both);
            // Ending another vessel's ask may wait on the network, which the warden must not.
            let words = format!("{name} stopped before it had answered.");
            self.spawn(move |core| core.end_asks(|it| it.lease == token, Fate::Failed, &words));
        }
    }

    /// A body that is suspended or hung keeps its line, and is seated again when it renews.
    pub(super) fn sweep(&self) {
        let mut lapsed = Vec::new();
        for (name, place) in
            self.state().places.iter_mut().filter(|(_, it)| it.state == Presence::Alive)
        {
            if let Some(lease) = place.lease.as_ref().filter(|it| it.renewed.elapsed() > LEASE) {
                lapsed.push(lease.token);
                place.state = Presence::Dormant;
                self.note(name, presence(Presence::Dormant, "its lease has lapsed"));
            }
        }
        self.end_asks(
            |it| lapsed.contains(&it.lease),
            Fate::Failed,
            "The seat went silent before it had answered.",
        );
    }
}

fn presence(state: Presence, why: &str) -> CrewEntry {
    CrewEntry::Presence { state, why: why.into() }
}

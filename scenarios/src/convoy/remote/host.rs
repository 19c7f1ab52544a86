//! The world's side.

use std::net::{SocketAddr, TcpListener};
use std::time::{Duration, Instant};

use creatura_ledger::Digest;
use creatura_ledger::trust::Contact;

use super::wire::{FromTruck, FromWorld, POLL, VERSION, Wire, gone, out_of_turn};
use crate::convoy::error::{ConvoyError, Result};
use crate::convoy::map::{RIGS, TRUCKS};
use crate::convoy::replay::{Replay, Roster};
use crate::convoy::run::{Convoy, Crew, Ground, Settled, Told, Turn, Watcher, Written};

/// For a caller to say what it is, and then for its node to start.
const HELLO_TIME_MAX: Duration = Duration::from_secs(5);
const READY_TIME_MAX: Duration = Duration::from_secs(60);
/// A truck may wait 30 s for its last sync.
const SETTLE_TIME_MAX: Duration = Duration::from_secs(45);

const TAKEN: &str = "that truck is taken; ask for another, or for none";
const NO_SECRET: &str =
    "the world admits only trucks that have its secret; give --secret as `convoy world` printed it";
const OTHER_VERSION: &str =
    "the world and the truck are different versions of Creatura; run the same on both";

/// By truck, the caller that drives it.
type Callers = [Option<Remote>; TRUCKS];
type OnCall = dyn FnMut(SocketAddr, Result<&str, &ConvoyError>);

/// Where a world waits for its trucks.
pub struct Venue {
    listener: TcpListener,
    /// With one, the trucks reach each other only there. See [`crate::convoy::Fleet::hub`].
    pub hub: Option<Contact>,
    /// With one, it admits only callers that give it.
    pub secret: Option<String>,
    /// How long it waits for all three to come; ten minutes unless set.
    pub join_time: Duration,
    /// A truck that is silent for this long in its turn has broken down; 30 s unless set.
    pub turn_time: Duration,
    /// Whether it gives up once a caller fails, since no other will come.
    pub needs_each: bool,
    /// Told of each caller: the name of the truck that it now is, or why it was turned away.
    pub on_call: Box<OnCall>,
}

impl Venue {
    /// Anyone who can reach `listener` can take a truck that is free, unless it is given a secret.
    pub fn new(listener: TcpListener) -> Self {
        let (join_time, turn_time) = (Duration::from_secs(600), Duration::from_secs(30));
        let on_call: Box<OnCall> = Box::new(|_, _| {});
        Self { listener, hub: None, secret: None, join_time, turn_time, needs_each: false, on_call }
    }
}

struct Remote {
    wire: Wire,
    roster: Roster,
    contact: Contact,
    turn_time: Duration,
}

impl Convoy {
    /// Runs the world here, once three trucks have come by [`crate::convoy::join`]. A truck whose
    /// process ends has broken down, and the run goes on.
    pub fn host(&self, mut venue: Venue, watch: Watcher<'_>) -> Result<Replay> {
        if !self.is_lossless() {
            return Err(ConvoyError::other(
                "real nodes lose and delay only what their network does; use the turmoil mesh, or another arm",
            ));
        }
        let (fleet, start, mut trucks) = (self.fleet()?, Instant::now(), [None, None, None]);
        venue.listener.set_nonblocking(true).map_err(ConvoyError::other)?;
        while let missing @ 1.. = trucks.iter().filter(|truck| truck.is_none()).count() {
            if self.halt.is_pulled() {
                return Err(ConvoyError::Halted);
            }
            if start.elapsed() >= venue.join_time {
                let seconds = venue.join_time.as_secs();
                return Err(ConvoyError::other(format!(
                    "{missing} of the trucks did not come within {seconds} s; start each with `creatura convoy truck`"
                )));
            }
            let Ok((stream, caller)) = venue.listener.accept() else {
                std::thread::sleep(POLL);
                continue;
            };
            // One that has left gives up its place.
            trucks.iter_mut().for_each(|it| _ = it.take_if(|it: &mut Remote| it.wire.has_ended()));
            let admitted =
                Wire::new(stream, &self.halt).and_then(|wire| self.admit(wire, &venue, &trucks));
            (venue.on_call)(caller, admitted.as_ref().map(|(truck, _)| RIGS[*truck].name));
            match admitted {
                Ok((truck, remote)) => trucks[truck] = Some(remote),
                Err(why) if venue.needs_each => {
                    return Err(ConvoyError::other(format!("a truck can't start: {why}")));
                }
                Err(_) => {}
            }
        }
        // A fourth caller is refused by the system, and not left waiting.
        drop(venue);
        let crews = trucks.into_iter().flatten().map(|it| Box::new(it) as Box<dyn Crew>).collect();
        self.play(&fleet, crews, || Ok(()), || None, watch)
    }

    fn admit(&self, mut wire: Wire, venue: &Venue, trucks: &Callers) -> Result<(usize, Remote)> {
        let FromTruck::Hello { version, truck: wanted, secret } = wire.receive(HELLO_TIME_MAX)?
        else {
            return Err(out_of_turn());
        };
        let hash =
            |secret: &String| Digest::of("creatura convoy secret", &[secret.trim().as_bytes()]);
        if venue.secret.is_some() && venue.secret.as_ref().map(hash) != secret.as_ref().map(hash) {
            return wire
                .send(&FromWorld::Refused(NO_SECRET.into()))
                .and(Err(gone("it lacks the secret")));
        }
        let free = (0..TRUCKS).find(|&it| trucks[it].is_none() && wanted.unwrap_or(it) == it);
        let Some(truck) = free.filter(|_| version == VERSION) else {
            let why = if version == VERSION { TAKEN } else { OTHER_VERSION };
            return wire.send(&FromWorld::Refused(why.into())).and(Err(gone(why)));
        };
        let contacts = trucks.iter().flatten().map(|remote| remote.contact.clone()).collect();
        let (arm, seed, hub) = (self.arm.name.into(), self.seed, venue.hub.clone());
        wire.send(&FromWorld::Welcome { truck, arm, seed, contacts, hub })?;
        match wire.receive(READY_TIME_MAX)? {
            FromTruck::Ready { roster, addresses } => {
                let contact = Contact { vessel: self.fleet()?.vessels()[truck].0.id(), addresses };
                let roster = Roster { name: RIGS[truck].name.into(), ..*roster };
                Ok((truck, Remote { wire, roster, contact, turn_time: venue.turn_time }))
            }
            FromTruck::Failed(why) => Err(gone(why)),
            _ => Err(out_of_turn()),
        }
    }
}

impl Remote {
    fn fails(&self, answer: FromTruck) -> ConvoyError {
        match answer {
            FromTruck::Failed(why) => ConvoyError::other(format!("{}: {why}", self.roster.name)),
            _ => out_of_turn(),
        }
    }
}

impl Crew for Remote {
    fn roster(&self) -> Roster {
        self.roster.clone()
    }

    fn turn(&mut self, turn: Turn, ground: Ground<'_>) -> Result<Told> {
        self.wire.send(&FromWorld::Turn(turn))?;
        loop {
            match self.wire.receive(self.turn_time)? {
                FromTruck::Move { step, target } => {
                    self.wire.send(&FromWorld::Felt(ground(step, target)?))?
                }
                FromTruck::Told(told) => return Ok(told),
                other => return Err(self.fails(other)),
            }
        }
    }

    fn settle(&mut self, written: Written) -> Result<Settled> {
        self.wire.send(&FromWorld::Settle(written))?;
        match self.wire.receive(SETTLE_TIME_MAX)? {
            FromTruck::Settled(settled) => Ok(settled),
            other => Err(self.fails(other)),
        }
    }

    fn part(&mut self, outcome: &[String]) {
        _ = self.wire.send(&FromWorld::Over(outcome.to_vec()));
    }
}

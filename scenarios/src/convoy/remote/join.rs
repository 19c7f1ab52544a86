//! A truck's side.

use std::net::TcpStream;
use std::time::Duration;

use creatura_agent::Halt;
use creatura_ledger::trust::{Membership, VesselKeys};

use super::wire::{FromTruck, FromWorld, VERSION, Wire, gone, out_of_turn};
use crate::convoy::error::{ConvoyError, Result};
use crate::convoy::map::{RIGS, SITES, TICKS_MAX, TRUCKS};
use crate::convoy::mesh::NodeLink;
use crate::convoy::run::Crew;
use crate::convoy::truck::with_trucks;
use crate::convoy::world::Senses;
use crate::convoy::{Arm, Convoy, Fleet, Nodes, Seating};

/// A truck that has finished hears nothing until the others have too, and they may ask a model.
const SILENCE_MAX: Duration = Duration::from_secs(4 * 60 * 60);
/// For an answer that needs no other truck's turn. The world may first be admitting another caller.
const ANSWER_TIME_MAX: Duration = Duration::from_secs(150);

/// Is given a tick, and a sentence on what the truck does in it.
type Teller<'a> = &'a mut dyn FnMut(u32, &str);

/// A truck that is about to call a world.
#[derive(Default)]
pub struct Applicant {
    /// Which to be, from 0; any that is free unless set.
    pub truck: Option<usize>,
    /// The world's, if it has one.
    pub secret: Option<String>,
    /// Pull it to leave, which is a breakdown.
    pub halt: Halt,
}

/// What a truck needs to start its node.
pub struct Papers {
    /// Such as `Truck 2`.
    pub name: &'static str,
    /// The world's arm.
    pub arm: &'static Arm,
    /// Its vessel's keys.
    pub keys: VesselKeys,
    /// Its fleet, and whom to dial.
    pub membership: Membership,
    /// Whether it is to reach the others only through the hub.
    pub hubs_only: bool,
}

/// Drives one truck in the world at the other end of `stream`, and gives the outcome in sentences.
///
/// `start` starts its node, and gives that, the addresses at which it listens, and any seat in place
/// of the arm's own. `tell` is given each tick and a sentence on what the truck does in it.
pub fn join<N: Nodes>(
    stream: TcpStream,
    me: &Applicant,
    start: impl FnOnce(Papers) -> Result<(N, Vec<String>, Option<Seating>)>,
    tell: Teller<'_>,
) -> Result<Vec<String>> {
    let mut wire = Wire::new(stream, &me.halt)?;
    wire.send(&FromTruck::Hello { version: VERSION, truck: me.truck, secret: me.secret.clone() })?;
    let (truck, arm, seed, contacts, hub) = match wire.receive(ANSWER_TIME_MAX)? {
        FromWorld::Welcome { truck, arm, seed, contacts, hub } if truck < TRUCKS => {
            (truck, arm, seed, contacts, hub)
        }
        FromWorld::Refused(why) => return Err(ConvoyError::other(why)),
        _ => return Err(out_of_turn()),
    };
    let driven = (|| {
        let arm = Arm::named(&arm).ok_or_else(|| gone(format!("this version has no arm {arm}")))?;
        let fleet = Fleet::new(arm, seed, hub.as_ref())?;
        let (keys, mut membership) = fleet.vessels().swap_remove(truck);
        let hubs_only = hub.is_some();
        membership.contacts = hub.map_or(contacts, |hub| vec![hub]);
        let (nodes, addresses, seating) =
            start(Papers { name: RIGS[truck].name, arm, keys, membership, hubs_only })?;
        let convoy = Convoy { seating, ..Convoy::new(arm, seed) };
        let link = |truck| NodeLink::new(&nodes, truck, true);
        with_trucks(&convoy, &fleet, truck..truck + 1, link, |mut crews| {
            wire.send(&FromTruck::Ready { roster: crews[0].roster().into(), addresses })?;
            serve(&mut wire, &mut *crews[0], tell)
        })
    })();
    match driven {
        Err(_) if me.halt.is_pulled() => Err(ConvoyError::Halted),
        Err(ConvoyError::Other(why)) => {
            _ = wire.send(&FromTruck::Failed(why.clone()));
            Err(ConvoyError::Other(why))
        }
        other => other,
    }
}

fn serve(wire: &mut Wire, crew: &mut dyn Crew, tell: Teller<'_>) -> Result<Vec<String>> {
    let is_sane = |senses: Senses| senses.at < SITES.len();
    let (mut ticks, name) = (0..=TICKS_MAX, crew.roster().name);
    loop {
        let answer = match wire.receive(SILENCE_MAX)? {
            FromWorld::Turn(turn) if ticks.next() == Some(turn.tick) && is_sane(turn.senses) => {
                let tick = turn.tick;
                let told = crew.turn(turn, &mut |step, target| {
                    tell(tick, &format!("{name} chooses {step}."));
                    wire.send(&FromTruck::Move { step, target })?;
                    match wire.receive(ANSWER_TIME_MAX)? {
                        FromWorld::Felt(felt) if is_sane(felt.senses) => Ok(felt),
                        _ => Err(out_of_turn()),
                    }
                })?;
                let notable = told.events.iter().filter(|event| event.kind != "message");
                notable.for_each(|event| tell(tick, &event.text));
                FromTruck::Told(told)
            }
            FromWorld::Settle(written) => FromTruck::Settled(crew.settle(written)?),
            FromWorld::Over(outcome) => return Ok(outcome),
            _ => return Err(out_of_turn()),
        };
        wire.send(&answer)?;
    }
}

//! A machine that nobody endorsed. It has overheard requests, so it knows the fleet's id, the
//! endorsements and the epochs, and tries them under its own key.

use std::collections::BTreeSet;
use std::time::Duration;

use creatura_ledger::sync::{Item, Want};
use creatura_ledger::trust::Purpose;
use creatura_ledger::{Blob, VesselId, codec};
use creatura_mesh::{Command, Driver, Event, Link, Target};
use rand::RngExt;
use rand::seq::IteratorRandom;
use tokio::sync::mpsc;

use crate::fault::Fault;
use crate::net::Simulated;
use crate::wire::{self, RequestHead, op, refusal, reply};
use crate::world::{World, WorldState};

const INTERVAL: Duration = Duration::from_millis(400);

impl World {
    pub(super) async fn run_stranger(&self, me: usize) -> turmoil::Result {
        let (link, commands, events) = Link::new();
        let driving = Simulated { world: self.clone(), me }.run(link);
        Ok(futures::future::join(driving, self.pester(me, commands, events)).await.0?)
    }

    async fn pester(
        &self,
        me: usize,
        commands: mpsc::UnboundedSender<Command>,
        mut events: mpsc::Receiver<Event>,
    ) {
        let (mut peers, mut ticks) = (BTreeSet::new(), tokio::time::interval(INTERVAL));
        loop {
            let event = tokio::select! {
                biased;
                event = events.recv() => if event.is_some() { event } else { return },
                _ = ticks.tick() => None,
            };
            let state = &mut *self.lock();
            let command = match event {
                None => state.try_someone(me, &peers),
                Some(Event::Connected { peer, .. }) => {
                    peers.insert(peer);
                    Some(Command::Members(peers.iter().copied().collect()))
                }
                Some(Event::Disconnected(peer)) => {
                    peers.remove(&peer);
                    None
                }
                Some(Event::Request(_, request, receipt)) => {
                    Some(Command::Reply(receipt, state.pose(me, &request).unwrap_or_default()))
                }
                Some(Event::News(_, _, receipt)) => Some(Command::Verdict(receipt, false)),
                Some(Event::Answer(..)) => {
                    state.strike(Fault::Stranger);
                    None
                }
                Some(_) => None,
            };
            _ = command.map(|command| commands.send(command));
        }
    }
}

impl WorldState {
    fn try_someone(&mut self, me: usize, peers: &BTreeSet<VesselId>) -> Option<Command> {
        let target = self.choose(|_, machine| machine.is_honest() && !machine.hidden)?;
        let contact = self.machines[target].contact();
        if !peers.contains(&contact.vessel) {
            return Some(Command::Dial(Target::Vessel(contact.vessel), contact.addresses));
        }
        let (recorded, mut head) = self.overheard(Some(target))?;
        if self.rng.random_ratio(1, 3) {
            return Some(Command::Request(contact.vessel, recorded));
        }
        let item = Item::Entry(self.record.any_place(&mut self.rng)?);
        let pull = (op::PULL, vec![Want { item, count: 8, forked: false }], u32::MAX);
        let (body, key) = (Blob::from(codec::encode(&pull)), &self.machines[me].key);
        (head.2, head.3, head.6) = (self.clock(target), self.rng.random(), wire::body_hash(&body));
        if self.rng.random() {
            head.0 = key.id();
        }
        let request = wire::request(key, self.owner.id().fleet(), &head, body);
        Some(Command::Request(contact.vessel, request))
    }

    /// Answers a greeting as a hub would, or with a member's endorsement.
    fn pose(&mut self, me: usize, request: &Blob) -> Option<Blob> {
        let endorsement =
            self.overheard(None).map(|(_, head)| head.1).filter(|_| self.rng.random());
        let reply = (reply::REFUSED, refusal::EPOCH, [7u8; 16], endorsement);
        let (key, to) = (&self.machines[me].key, wire::open(request)?.0.hash());
        Some(wire::answer(key, self.owner.id().fleet(), (to, None), &reply))
    }

    /// Some sender's latest request to `receiver`, or to anyone.
    fn overheard(&mut self, receiver: Option<usize>) -> Option<(Blob, RequestHead)> {
        let fits = |to: usize| receiver.is_none_or(|receiver| receiver == to);
        let latest = self.recorded.values().filter_map(|sent| sent.iter().find(|it| fits(it.0)));
        let (_, frame) = latest.choose(&mut self.rng)?;
        let head = wire::open(frame)?.0.peek(Purpose::Request, self.owner.id().fleet()).ok()?;
        Some((frame.clone(), head))
    }
}

//! Every order in which two claimants and a hub can take their steps, with the real ledger and
//! the real claimant. Only the wire is a model: a round is a push and then a pull.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use creatura_ledger::store::MemoryDisk;
use creatura_ledger::*;

use super::*;
use crate::api::Claim;

const LEASE: Duration = Duration::from_secs(20);
const HUB: VesselId = VesselId([9; 32]);

/// An index into [`Search::ledgers`].
type Replica = usize;
/// Which vessel makes which move, from where and when.
type Situation = (usize, Replica, Doing, Move, Duration);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Doing {
    Nothing,
    /// An index into [`Search::claimants`].
    Claiming(usize),
    Holding,
    /// Its node has found an unconfirmed claim, and wants a round for it.
    Settling,
    Refused,
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Move {
    Begin {
        current: bool,
    },
    Push,
    Pull,
    Resume,
    TimeOut,
    /// The command is killed, to be run again in its session.
    Crash,
    Tend,
    Heartbeat,
    Release,
    /// The same, to claim it again as `run --again` in a loop does.
    Repeat,
    Handoff,
    Wait(Duration),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Agent {
    ledger: Replica,
    doing: Doing,
    /// 1 once its round has pushed, and 2 once it has then pulled.
    round: u8,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct World {
    agents: [Agent; 2],
    hub: Replica,
    time: Duration,
    faults: u8,
    handoffs: u8,
}

/// The same few ledgers recur in very many worlds, so each step on one is worked out once.
#[derive(Default)]
struct Search {
    vessels: Vec<Identity>,
    again: bool,
    ledgers: Vec<(MemoryDisk, Batch)>,
    ledger_ids: HashMap<String, Replica>,
    claimants: Vec<Claimant>,
    claimant_ids: HashMap<String, usize>,
    merges: HashMap<(Replica, Replica, Duration), Replica>,
    steps: HashMap<Situation, (Replica, Doing)>,
    judged: HashSet<(Replica, bool)>,
    /// What was seen to happen, so that the search can't pass by doing nothing.
    seen: BTreeSet<&'static str>,
}

fn now(time: Duration) -> Now {
    Now { wall: Timestamp::from_millis(1_800_000_000_000).after(time), steady: time }
}

fn work() -> Work {
    "k".parse().unwrap()
}

impl Search {
    fn open(&self, copy: Replica) -> (MemoryDisk, Ledger) {
        let disk = self.ledgers[copy].0.backup();
        let ledger = Ledger::open(disk.open(), self.vessels[0].owner()).unwrap();
        (disk, ledger)
    }

    /// Two ledgers are the same if they hold the same, and heard of it at the same times.
    fn intern(&mut self, disk: MemoryDisk, mut ledger: Ledger) -> Replica {
        let row = ledger.standing(&work(), now(Duration::ZERO).wall).unwrap();
        let claims = row.iter().flat_map(|row| row.rivals.iter().chain([&row.standing]));
        let heard = claims.filter(|it| it.ended.is_none()).map(|it| (it.heard, it.delivered));
        let heard = Vec::from_iter(heard);
        let key = format!("{} {heard:?}", ledger.digest().unwrap());
        *self.ledger_ids.entry(key).or_insert_with(|| {
            let mut batch = Batch::default();
            ledger.export(None).unwrap().records.into_iter().for_each(|it| batch.push(it));
            self.ledgers.push((disk, batch));
            self.ledgers.len() - 1
        })
    }

    fn merge(&mut self, into: Replica, from: Replica, time: Duration) -> Replica {
        if let Some(known) = self.merges.get(&(into, from, time)) {
            return *known;
        }
        let mut news = self.ledgers[from].1.clone();
        let held = &self.ledgers[into].1;
        news.entries.retain(|it| held.entries.iter().all(|held| held.header != it.header));
        news.articles.clear();
        let merged = if news.entries.is_empty() {
            into
        } else {
            let (disk, mut ledger) = self.open(into);
            ledger.merge(news, now(time).wall).unwrap();
            self.intern(disk, ledger)
        };
        self.merges.insert((into, from, time), merged);
        merged
    }

    /// A move that one vessel makes by itself.
    fn step(&mut self, who: usize, agent: Agent, it: Move, time: Duration) -> (Replica, Doing) {
        let key = (who, agent.ledger, agent.doing, it, time);
        if let Some(known) = self.steps.get(&key) {
            return *known;
        }
        let ((disk, mut ledger), me, now) =
            (self.open(agent.ledger), self.vessels[who].clone(), now(time));
        let (name, session): (Name, Name) = ("shell".parse().unwrap(), "s".parse().unwrap());
        let cell = me.cell(&name);
        let doing = match (it, agent.doing) {
            (Move::Begin { current }, _) => {
                let mut bid = Bid::new(work());
                (bid.lease_ms, bid.again) = (Some(LEASE.as_millis() as u64), self.again);
                let call = Claim::new(name, Some(session), Wanted::Key(bid.into()), None, false);
                let mut claimant = Claimant::new(call, &me, true, 0, now);
                let step = claimant.begin(&mut ledger, current, now).unwrap();
                self.follow(who, claimant, step)
            }
            (Move::Resume | Move::TimeOut, Doing::Claiming(id)) => {
                let (mut claimant, heard) = (
                    self.claimants[id].clone(),
                    Vec::from_iter((it == Move::Resume).then_some(HUB)),
                );
                let step = claimant.resume(&mut ledger, &heard, now).unwrap();
                self.follow(who, claimant, step)
            }
            (Move::Tend, _) => {
                match ledger.tend_claims(&me, &[], now.wall).unwrap().unsettled.len() {
                    0 => Doing::Holding,
                    _ => Doing::Settling,
                }
            }
            (Move::Resume, _) => {
                // The vessel has written nothing since it tended, so these were there before the round.
                let unsettled = ledger.tend_claims(&me, &[], now.wall).unwrap().unsettled;
                ledger.settle(&me, &unsettled, &[HUB], now.wall).unwrap();
                Doing::Holding
            }
            (Move::Heartbeat, _) => {
                ledger.keep(&cell, Some(&session), &work(), now.wall).unwrap();
                Doing::Holding
            }
            _ => {
                let (act, next) = match it {
                    Move::Release => {
                        (Act::Release { work: work(), evidence: None }, Doing::Finished)
                    }
                    Move::Repeat => (Act::Release { work: work(), evidence: None }, Doing::Nothing),
                    _ => (Act::Handoff { work: work(), reason: None }, Doing::Nothing),
                };
                let denial = ledger.act(&cell, Some(&session), [act], now.wall).unwrap().denial;
                self.seen
                    .extend(matches!(denial, Some(Denial::Lost(_))).then_some("told of a loss"));
                next
            }
        };
        let stepped = (self.intern(disk, ledger), doing);
        self.steps.insert(key, stepped);
        stepped
    }

    fn follow(&mut self, who: usize, it: Claimant, step: Step) -> Doing {
        if let Step::Done(claimed) = step {
            self.seen.insert(match &claimed.outcome {
                Ok(own) if own.footing == Footing::Confirmed => "confirmed",
                Ok(own) if own.footing == Footing::Unconfirmed => "unconfirmed",
                Err(Denial::Taken(by)) if by.state == State::Open => "takeover refused",
                Err(Denial::Taken(_) | Denial::Lost(_)) => "taken",
                Err(Denial::Done(_)) => "done",
                other => panic!("answered {other:?}"),
            });
            return if claimed.outcome.is_ok() { Doing::Holding } else { Doing::Refused };
        }
        let asking = it.asking.as_ref().map(|it| (it.claim, it.since, it.round_began, it.footing));
        let key = format!("{:?}", (who, asking, it.losses, it.repeats, it.displaced));
        Doing::Claiming(*self.claimant_ids.entry(key).or_insert_with(|| {
            self.claimants.push(it);
            self.claimants.len() - 1
        }))
    }

    fn moves(&self, world: &World, who: usize, bounds: Bounds) -> Vec<Move> {
        let (agent, mut moves) = (world.agents[who], vec![Move::Push, Move::Pull]);
        // One that has its answer only has to be heard. Time matters to nobody once both have.
        let is_over = |it: &Agent| matches!(it.doing, Doing::Refused | Doing::Finished);
        if world.agents.iter().all(is_over) {
            return Vec::new();
        } else if is_over(&agent) {
            moves.pop();
        } else if !bounds.gossip && matches!(agent.doing, Doing::Claiming(_) | Doing::Settling) {
            moves = Vec::from_iter(moves.get(usize::from(agent.round)).copied());
        }
        let may_fail = world.faults < bounds.faults;
        match agent.doing {
            Doing::Nothing => moves.extend([true, false].map(|current| Move::Begin { current })),
            Doing::Claiming(_) if may_fail => moves.extend([Move::TimeOut, Move::Crash]),
            Doing::Holding => {
                moves.extend([Move::Tend, Move::Heartbeat, Move::Release]);
                let end = if self.again { Move::Repeat } else { Move::Handoff };
                moves.extend((world.handoffs < bounds.handoffs).then_some(end));
            }
            _ => {}
        }
        moves.extend((agent.round == 2).then_some(Move::Resume));
        if may_fail && who == 0 && world.time.is_zero() {
            moves.extend([RIVAL_TIME_MAX, LEASE].map(Move::Wait));
        }
        moves
    }

    fn after(&mut self, mut world: World, who: usize, it: Move) -> World {
        let agent = &mut world.agents[who];
        let in_round = matches!(agent.doing, Doing::Claiming(_) | Doing::Settling);
        match it {
            Move::Push => {
                // A hub judges nothing, so when it heard does not matter.
                world.hub = self.merge(world.hub, agent.ledger, Duration::ZERO);
                agent.round = agent.round.max(u8::from(in_round));
            }
            Move::Pull => {
                agent.ledger = self.merge(agent.ledger, world.hub, world.time);
                agent.round = if agent.round > 0 { 2 } else { 0 };
            }
            Move::Wait(span) => world.time += span,
            Move::Crash => (agent.doing, agent.round) = (Doing::Nothing, 0),
            _ => {
                ((agent.ledger, agent.doing), agent.round) =
                    (self.step(who, *agent, it, world.time), 0)
            }
        }
        world.faults += u8::from(matches!(it, Move::Wait(_) | Move::TimeOut | Move::Crash));
        world.handoffs += u8::from(matches!(it, Move::Handoff | Move::Repeat));
        world
    }

    /// Looks at all that either vessel has written.
    fn judge(&mut self, world: &World) -> Result<(), &'static str> {
        let [a, b] = world.agents;
        if world.faults == 0 && world.handoffs == 0 && [a.doing, b.doing] == [Doing::Refused; 2] {
            return Err("both were refused a free key");
        }
        let truth = self.merge(0, a.ledger, Duration::ZERO);
        let (truth, lapsed) = (self.merge(truth, b.ledger, Duration::ZERO), world.time >= LEASE);
        if !self.judged.insert((truth, lapsed)) {
            return Ok(());
        }
        let (mut generations, mut confirmed, mut gone) =
            (HashMap::new(), BTreeSet::new(), BTreeSet::new());
        let (mut cycles, mut done) = (HashMap::new(), BTreeSet::new());
        for line in self.open(truth).1.lines(&Filter::default(), None).unwrap().lines {
            match Payload::read(&line.kind, &line.payload) {
                Payload::Claim(it) => {
                    generations.insert(line.order.place.id, it.generation);
                    cycles.insert(line.order.place.id, it.cycle);
                }
                Payload::Confirm(it) if !it.takes.is_empty() && !lapsed => {
                    return Err("a live claim was taken over");
                }
                Payload::Confirm(it) => {
                    self.seen.extend(it.takes.first().map(|_| "taken over"));
                    gone.extend(it.takes.iter().map(|taken| taken.claim));
                    confirmed.insert(it.claim);
                }
                Payload::Yield(it) if it.to.is_some() => _ = gone.insert(it.claim),
                Payload::Handoff(it) => _ = gone.insert(it.claim),
                Payload::Release(it) if self.again => _ = done.insert(cycles[&it.claim]),
                _ => {}
            }
        }
        // Without `again` a release stays in the count: nothing may be confirmed once it is done.
        if confirmed.difference(&gone).filter(|it| Some(&cycles[*it]) > done.last()).count() > 1 {
            return Err("two claims are confirmed");
        }
        let distinct = BTreeSet::from_iter(confirmed.iter().map(|it| generations[it]));
        self.seen.extend((distinct.len() > 1).then_some("confirmed in turn"));
        if distinct.len() < confirmed.len() { Err("a generation was repeated") } else { Ok(()) }
    }
}

#[derive(Clone, Copy, Debug)]
struct Bounds {
    /// Time-outs, crashes and jumps of the clock.
    faults: u8,
    /// Each is followed by a new claim.
    handoffs: u8,
    /// Whether entries also move out of turn while a round is under way, as broadcasts do.
    gossip: bool,
}

fn explore(bounds: Bounds, again: bool) -> BTreeSet<&'static str> {
    let vessel = |seed| {
        let (keys, name) = (VesselKeys::from_seed([seed; 32]), format!("v{seed}").parse().unwrap());
        Identity::found([1; 32].into(), keys, name, now(Duration::ZERO).wall)
    };
    let mut search = Search { vessels: vec![vessel(2), vessel(3)], again, ..Search::default() };
    let disk = MemoryDisk::default();
    let mut ledger = Ledger::open(disk.open(), search.vessels[0].owner()).unwrap();
    search.vessels.iter().for_each(|it| ledger.enrol(it.article()).unwrap());
    let agent = Agent { ledger: search.intern(disk, ledger), doing: Doing::Nothing, round: 0 };
    let start = World {
        agents: [agent; 2],
        hub: agent.ledger,
        time: Duration::ZERO,
        faults: 0,
        handoffs: 0,
    };

    let (mut came_by, mut open) = (HashMap::from([(start, None)]), VecDeque::from([start]));
    while let Some(world) = open.pop_front() {
        if let Err(broken) = search.judge(&world) {
            let path = std::iter::successors(came_by[&world], |(from, _, _)| came_by[from]);
            let path = Vec::from_iter(path.map(|(_, who, it): (World, usize, Move)| (who, it)));
            panic!("{broken} after {:?}", Vec::from_iter(path.iter().rev()));
        }
        for who in 0..2 {
            for it in search.moves(&world, who, bounds) {
                let next = search.after(world, who, it);
                came_by.entry(next).or_insert_with(|| {
                    open.push_back(next);
                    Some((world, who, it))
                });
            }
        }
    }
    println!("{bounds:?}: {} worlds, {} ledgers", came_by.len(), search.ledgers.len());
    search.seen
}

#[test]
fn with_hand_offs_no_order_confirms_two_or_repeats_a_generation() {
    let seen = explore(Bounds { faults: 0, handoffs: 2, gossip: true }, false);
    assert_eq!(Vec::from_iter(seen), ["confirmed", "confirmed in turn", "done", "taken"]);
}

#[test]
fn nor_does_any_with_a_hand_off_and_a_fault() {
    assert!(
        explore(Bounds { faults: 1, handoffs: 1, gossip: false }, false).contains("taken over")
    );
}

#[test]
fn nor_does_any_with_two_faults() {
    let seen = explore(Bounds { faults: 2, handoffs: 0, gossip: true }, false);
    let wanted = ["unconfirmed", "taken over", "takeover refused", "told of a loss"];
    assert!(wanted.iter().all(|it| seen.contains(it)), "{seen:?}");
}

#[test]
fn nor_does_any_when_finished_work_is_claimed_again() {
    let seen = explore(Bounds { faults: 1, handoffs: 1, gossip: false }, true);
    assert!(seen.contains("confirmed in turn") && !seen.contains("done"));
}

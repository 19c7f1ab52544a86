//! Every order in which two claimants, the owner and up to three hubs can take their steps. Only
//! the wire is a model: with each hub, a round is a push and then a pull.

mod steps;

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use creatura_board::Payload;
use creatura_ledger::Filter;

use self::steps::{Action, Doing, HUBS, Hubs, LEASE, OWNER, Replica, Steps};
use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Move {
    Push(usize),
    Pull(usize),
    /// Both, with nothing in between.
    Sync(usize),
    Do(Action),
    /// The round ends with no majority.
    TimeOut,
    /// The command is killed, to be run again in its session.
    Crash,
    Wait(Duration),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Agent {
    board: Replica,
    doing: Doing,
    /// The hubs to which its round has pushed, and those from which it has then pulled.
    pushed: Hubs,
    heard: Hubs,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct World {
    agents: [Agent; 3],
    hubs: [Replica; HUBS],
    time: Duration,
    faults: u8,
    handoffs: u8,
}

#[derive(Clone, Copy, Debug, Default)]
struct Bounds {
    /// The witnesses at the start, and those that the owner then seats, if any.
    sets: [Hubs; 2],
    /// Time-outs, crashes and jumps of the clock.
    faults: u8,
    /// Each is followed by a new claim.
    handoffs: u8,
    /// Whether entries also move out of turn while a round is under way, as broadcasts do.
    gossip: bool,
    /// For the widest searches: a claimant hears one hub at most before it begins, nothing comes
    /// between a push and its pull, a holder only holds, and a loser gives up.
    coarse: bool,
    again: bool,
    offline: bool,
}

struct Search {
    bounds: Bounds,
    steps: Steps,
    judged: HashSet<(Replica, bool)>,
}

impl Search {
    fn moves(&self, world: &World, who: usize) -> Vec<Move> {
        let (agent, bounds) = (world.agents[who], self.bounds);
        let among = |set: Hubs| (0..HUBS).filter(move |hub| set & 1 << hub != 0);
        let all = among(bounds.sets[0] | bounds.sets[1]);
        let gossip = all.clone().flat_map(|hub| [Move::Push(hub), Move::Pull(hub)]);
        // One that has its answer only has to be heard. Time matters to nobody once both have.
        let is_over = |it: &Agent| matches!(it.doing, Doing::Refused | Doing::Finished);
        let over = world.agents[..OWNER].iter().filter(|it| is_over(it)).count();
        if over + usize::from(bounds.coarse) > 1 || who == OWNER && bounds.sets[1] == 0 {
            return Vec::new();
        }
        let (may_fail, mut moves) = (world.faults < bounds.faults, Vec::new());
        match agent.doing {
            Doing::Nothing if bounds.coarse => {
                moves.push(Move::Do(Action::Begin { current: true }));
                moves.extend(all.filter(|_| who != OWNER && agent.heard == 0).map(Move::Pull));
            }
            Doing::Nothing => {
                moves.push(Move::Do(Action::Begin { current: true }));
                moves.extend(bounds.gossip.then_some(Move::Do(Action::Begin { current: false })));
                moves.extend(gossip);
            }
            Doing::Asking(round) => {
                let is_short =
                    |set: &Hubs, of: Hubs| 2 * (set & of).count_ones() < set.count_ones();
                let sets = &self.steps.rounds[round].sets;
                let wanted = sets.iter().filter(|it| is_short(it, agent.pushed));
                let wanted = among(wanted.fold(0, |all, it| all | it) & !agent.pushed);
                if bounds.gossip {
                    moves.extend(gossip);
                } else {
                    moves.extend(wanted.map(if bounds.coarse { Move::Sync } else { Move::Push }));
                    moves.extend(among(agent.pushed & !agent.heard).map(Move::Pull));
                }
                if !sets.iter().any(|it| is_short(it, agent.heard)) {
                    moves.push(Move::Do(Action::Resume(agent.heard)));
                } else if may_fail {
                    moves.push(Move::TimeOut);
                }
                moves.extend(may_fail.then_some(Move::Crash));
            }
            Doing::Holding(_) if bounds.coarse => {}
            Doing::Holding(_) => {
                moves.extend(gossip);
                moves.push(Move::Do(Action::Release));
                if bounds.handoffs == 0 {
                    moves.push(Move::Do(Action::Tend));
                    moves.extend((!world.time.is_zero()).then_some(Move::Do(Action::Renew)));
                }
                let end = Move::Do(if bounds.again { Action::Repeat } else { Action::Handoff });
                moves.extend((world.handoffs < bounds.handoffs).then_some(end));
            }
            Doing::Refused | Doing::Finished => {
                moves.extend(all.take(if bounds.coarse { 1 } else { HUBS }).map(Move::Push));
            }
        }
        if may_fail && who == 0 && world.time.is_zero() && !bounds.coarse {
            moves.push(Move::Wait(LEASE));
            moves.extend(bounds.gossip.then_some(Move::Wait(RIVAL_TIME_MAX)));
        }
        moves
    }

    fn after(&mut self, mut world: World, who: usize, it: Move) -> World {
        let agent = &mut world.agents[who];
        if let Move::Push(hub) | Move::Sync(hub) = it {
            // A hub judges nothing, so when it heard does not matter.
            world.hubs[hub] = self.steps.merge(world.hubs[hub], agent.board, Duration::ZERO);
            agent.pushed |= u8::from(matches!(agent.doing, Doing::Asking(_))) << hub;
        }
        let mut step =
            |action| self.steps.step(who, (agent.board, agent.doing), action, world.time);
        let stepped = match it {
            Move::Do(action) => Some(step(action)),
            Move::TimeOut => Some(step(Action::Resume(agent.heard))),
            Move::Crash => Some((agent.board, Doing::Nothing)),
            _ => None,
        };
        match (it, stepped) {
            (_, Some((board, doing))) => *agent = Agent { board, doing, pushed: 0, heard: 0 },
            (Move::Pull(hub) | Move::Sync(hub), _) => {
                agent.board = self.steps.merge(agent.board, world.hubs[hub], world.time);
                agent.heard |= agent.pushed & 1 << hub;
                agent.heard |= u8::from(self.bounds.coarse && agent.doing == Doing::Nothing);
            }
            (Move::Wait(span), _) => world.time += span,
            _ => {}
        }
        world.faults += u8::from(matches!(it, Move::Wait(_) | Move::TimeOut | Move::Crash));
        world.handoffs += u8::from(matches!(it, Move::Do(Action::Handoff | Action::Repeat)));
        world
    }

    /// Looks at what the claimants were told, and at all that they have written.
    fn judge(&mut self, world: &World) -> Result<(), &'static str> {
        let ([a, b, _], steps) = (world.agents, &mut self.steps);
        let holds = |it: &Agent| matches!(it.doing, Doing::Holding(until) if world.time < until);
        if holds(&a) && holds(&b) {
            return Err("both hold it within their terms");
        } else if world.faults + world.handoffs == 0 && [a.doing, b.doing] == [Doing::Refused; 2] {
            return Err("both were refused a free key");
        }
        let truth = steps.merge(0, a.board, Duration::ZERO);
        let (truth, lapsed) = (steps.merge(truth, b.board, Duration::ZERO), world.time >= LEASE);
        if !self.judged.insert((truth, lapsed)) {
            return Ok(());
        }
        let (mut generations, mut confirmed, mut gone) =
            (HashMap::new(), BTreeSet::new(), BTreeSet::new());
        let (mut cycles, mut done) = (HashMap::new(), BTreeSet::new());
        let lines = steps.open(truth, world.time).1.lines(&Filter::default(), None).unwrap().lines;
        for line in lines {
            match Payload::read(&line.kind, &line.payload) {
                Payload::Claim(it) => {
                    generations.insert(line.order.place.id, it.generation);
                    cycles.insert(line.order.place.id, it.cycle);
                }
                Payload::Confirm(it) if !it.takes.is_empty() && !lapsed => {
                    return Err("a live claim was taken over");
                }
                Payload::Confirm(it) => {
                    steps.seen.extend(it.takes.first().map(|_| "taken over"));
                    gone.extend(it.takes.iter().map(|taken| taken.claim));
                    confirmed.insert(it.claim);
                }
                Payload::Yield(it) => _ = gone.insert(it.claim),
                Payload::Handoff(it) => _ = gone.insert(it.claim),
                Payload::Release(it) if self.bounds.again => _ = done.insert(cycles[&it.claim]),
                _ => {}
            }
        }
        // Without `again` a release stays in the count: nothing may be confirmed once it is done.
        if confirmed.difference(&gone).filter(|it| Some(&cycles[*it]) > done.last()).count() > 1 {
            return Err("two claims are confirmed");
        }
        let distinct = BTreeSet::from_iter(confirmed.iter().map(|it| generations[it]));
        steps.seen.extend((distinct.len() > 1).then_some("confirmed in turn"));
        if distinct.len() < confirmed.len() { Err("a generation was repeated") } else { Ok(()) }
    }
}

/// Fails unless every world within `bounds` is sound, and each of `wanted` happens in some.
fn explore(bounds: Bounds, wanted: &[&str]) {
    let mut steps = Steps::default();
    (steps.again, steps.offline, steps.wanted) = (bounds.again, bounds.offline, bounds.sets[1]);
    steps.gives_up = bounds.coarse;
    let board = steps.found(bounds.sets[0]);
    let mut search = Search { bounds, steps, judged: HashSet::new() };
    let agents = [Agent { board, doing: Doing::Nothing, pushed: 0, heard: 0 }; 3];
    let start = World { agents, hubs: [board; HUBS], time: Duration::ZERO, faults: 0, handoffs: 0 };

    let (mut came_by, mut open) = (HashMap::from([(start, None)]), VecDeque::from([start]));
    while let Some(world) = open.pop_front() {
        if let Err(broken) = search.judge(&world) {
            let path = std::iter::successors(came_by[&world], |(from, _, _)| came_by[from]);
            let path = Vec::from_iter(path.map(|(_, who, it): (World, usize, Move)| (who, it)));
            panic!("{broken} after {:?}", Vec::from_iter(path.iter().rev()));
        }
        assert!(came_by.len() < WORLDS_MAX, "{bounds:?} has no end");
        for who in 0..=OWNER {
            for it in search.moves(&world, who) {
                let next = search.after(world, who, it);
                came_by.entry(next).or_insert_with(|| {
                    open.push_back(next);
                    Some((world, who, it))
                });
            }
        }
    }
    let Steps { ledgers, seen, .. } = search.steps;
    println!("{bounds:?}: {} worlds, {} ledgers", came_by.len(), ledgers.len());
    assert!(wanted.iter().all(|it| seen.contains(it)), "{seen:?}");
}

const WORLDS_MAX: usize = 3_000_000;

fn one_hub() -> Bounds {
    Bounds { sets: [0b001, 0], ..Bounds::default() }
}

#[test]
fn with_hand_offs_no_order_confirms_two_or_repeats_a_generation() {
    let wanted = ["confirmed", "confirmed in turn", "done", "taken"];
    explore(Bounds { handoffs: 2, gossip: true, ..one_hub() }, &wanted);
}

#[test]
fn nor_does_any_with_a_hand_off_and_a_fault() {
    explore(Bounds { faults: 1, handoffs: 1, ..one_hub() }, &["taken over", "unwitnessed"]);
}

#[test]
fn nor_does_any_with_two_faults() {
    explore(Bounds { faults: 2, gossip: true, ..one_hub() }, &["taken over", "told of a loss"]);
}

#[test]
fn nor_does_any_when_both_may_go_on_offline() {
    let wanted = ["unconfirmed", "taken over", "takeover refused", "told of a loss"];
    explore(Bounds { faults: 2, offline: true, ..one_hub() }, &wanted);
}

#[test]
fn nor_does_any_when_finished_work_is_claimed_again() {
    explore(Bounds { faults: 1, handoffs: 1, again: true, ..one_hub() }, &["confirmed in turn"]);
}

#[test]
fn nor_does_any_with_three_witnesses() {
    explore(Bounds { sets: [0b111, 0], ..one_hub() }, &["confirmed", "taken", "done"]);
}

#[test]
fn nor_does_any_with_three_witnesses_and_a_fault() {
    let bounds = Bounds { sets: [0b111, 0], faults: 1, coarse: true, ..one_hub() };
    explore(bounds, &["confirmed", "taken", "unwitnessed"]);
}

#[test]
fn nor_does_any_while_one_witness_replaces_another() {
    explore(Bounds { sets: [0b001, 0b010], ..one_hub() }, &["confirmed", "taken", "seated"]);
}

#[test]
fn nor_does_any_while_three_replace_one() {
    let bounds = Bounds { sets: [0b001, 0b111], coarse: true, ..one_hub() };
    explore(bounds, &["confirmed", "taken", "seated"]);
}

#[test]
fn nor_does_any_while_one_replaces_three() {
    let bounds = Bounds { sets: [0b111, 0b001], coarse: true, ..one_hub() };
    explore(bounds, &["confirmed", "taken", "seated"]);
}

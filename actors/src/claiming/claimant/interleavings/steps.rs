//! What one vessel does by itself, with the real ledger, claimant and seating. The same few ledgers
//! recur in very many worlds, so each step on one is worked out once.

use std::collections::{BTreeSet, HashMap};

use creatura_board::contest::Unsettled;
use creatura_board::quorum::{Quorum, WitnessSet};
use creatura_board::{Act, Bid};
use creatura_ledger::store::MemoryDisk;
use creatura_ledger::sync::*;
use creatura_ledger::trust::*;
use creatura_ledger::*;

use super::super::*;
use crate::api::Choice;
use crate::claiming::Seating;

pub(super) const LEASE: Duration = Duration::from_secs(20);
/// The third vessel, after the two claimants.
pub(super) const OWNER: usize = 2;
pub(super) const HUBS: usize = 3;

/// An index into [`Steps::ledgers`].
pub(super) type Replica = usize;
/// One bit for each hub.
pub(super) type Hubs = u8;
/// All that there is to a vessel.
type Position = (Replica, Doing);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Doing {
    Nothing,
    /// An index into [`Steps::rounds`].
    Asking(usize),
    /// Told yes, and by a majority until this time.
    Holding(Duration),
    Refused,
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Action {
    Begin {
        current: bool,
    },
    /// The round is over, and these finished it.
    Resume(Hubs),
    Tend,
    Renew,
    Release,
    /// The same, to claim it again as `run --again` in a loop does.
    Repeat,
    Handoff,
}

#[derive(Clone)]
enum Asker {
    Claimant(Box<Claimant>),
    Seating(Box<Seating>),
    /// A node that has found claims for a round to settle, with what its holder was told.
    Upkeep(Vec<Unsettled>, Duration),
}

/// A round that is under way.
#[derive(Clone)]
pub(super) struct Round {
    asker: Asker,
    /// It needs a majority of each.
    pub(super) sets: Vec<Hubs>,
    quorum: Quorum,
    began: Duration,
}

#[derive(Default)]
pub(super) struct Steps {
    pub(super) vessels: Vec<Identity>,
    pub(super) again: bool,
    pub(super) offline: bool,
    /// Whether a claimant that has yielded once leaves it at that.
    pub(super) gives_up: bool,
    /// The set that the owner is to seat.
    pub(super) wanted: Hubs,
    pub(super) ledgers: Vec<(MemoryDisk, Batch)>,
    ledger_ids: HashMap<String, Replica>,
    pub(super) rounds: Vec<Round>,
    round_ids: HashMap<String, usize>,
    merges: HashMap<(Replica, Replica, Duration), Replica>,
    known: HashMap<(usize, Position, Action, Duration), Position>,
    /// What was seen to happen, so that a search can't pass by doing nothing.
    pub(super) seen: BTreeSet<&'static str>,
}

fn wall(time: Duration) -> Timestamp {
    Timestamp::from_millis(1_800_000_000_000).after(time)
}

fn work() -> Work {
    "k".parse().unwrap()
}

fn witnesses(hubs: Hubs) -> Vec<Witness> {
    let incarnation = serde_json::from_str(r#"{"number":1,"is_copy":false}"#).unwrap();
    let seats = (0..HUBS as u8).filter(|hub| hubs & 1 << hub != 0);
    seats.map(|hub| Witness { node: VesselId([hub; 32]), incarnation }).collect()
}

impl Steps {
    /// The ledger that everyone starts with, in which `seated` are the witnesses.
    pub(super) fn found(&mut self, seated: Hubs) -> Replica {
        self.vessels = Vec::from_iter((4..7).map(|seed| {
            let (keys, name) = (VesselKeys::from_seed([seed; 32]), format!("v{seed}"));
            Identity::found([1; 32].into(), keys, name.parse().unwrap(), wall(Duration::ZERO))
        }));
        let (disk, owner) = (MemoryDisk::default(), OwnerKey::from([1; 32]));
        let mut board = Board::open(disk.open(), self.vessels[0].owner()).unwrap();
        self.vessels.iter().for_each(|it| board.enrol(it.article()).unwrap());
        let set = board.propose_witnesses(&owner, witnesses(seated), true, false).unwrap();
        board.settle_witnesses(&owner, set).unwrap();
        self.intern(disk, board)
    }

    pub(super) fn open(&self, copy: Replica, time: Duration) -> (MemoryDisk, Board) {
        let disk = self.ledgers[copy].0.backup();
        let mut board = Board::open(disk.open(), self.vessels[0].owner()).unwrap();
        board.set_uptime(Uptime { boot: 1, elapsed: time }, false);
        (disk, board)
    }

    /// Two ledgers are the same if they hold the same, and give each claim the same time.
    fn intern(&mut self, disk: MemoryDisk, mut board: Board) -> Replica {
        let late = 10 * LEASE;
        board.set_uptime(Uptime { boot: 1, elapsed: late }, false);
        let lines = board.lines(&Filter::default(), None).unwrap().lines;
        let places = lines.iter().filter(|it| it.kind == "claim").map(|it| it.order.place);
        let claims = places.map(|it| ClaimRef::new(&work(), it.cell, it.id));
        let times = claims.filter_map(|it| board.claim(it, wall(late)).unwrap());
        let times = times.filter(|it| it.ended.is_none());
        let times = times.map(|it| (it.opens, it.heard, board.granted(it.name()).unwrap()));
        let key = format!("{:?} {}", Vec::from_iter(times), board.digest().unwrap());
        *self.ledger_ids.entry(key).or_insert_with(|| {
            let mut batch = Batch::default();
            board.export(None).unwrap().records.into_iter().for_each(|it| batch.push(it));
            self.ledgers.push((disk, batch));
            self.ledgers.len() - 1
        })
    }

    pub(super) fn merge(&mut self, into: Replica, from: Replica, time: Duration) -> Replica {
        if let Some(known) = self.merges.get(&(into, from, time)) {
            return *known;
        }
        let (mut news, held) = (self.ledgers[from].1.clone(), &self.ledgers[into].1);
        news.entries.retain(|it| held.entries.iter().all(|held| held.header != it.header));
        news.articles.retain(|it| !held.articles.contains(it));
        let merged = if news.entries.is_empty() && news.articles.is_empty() {
            into
        } else {
            let (disk, mut board) = self.open(into, time);
            board.merge(news, wall(time)).unwrap();
            self.intern(disk, board)
        };
        self.merges.insert((into, from, time), merged);
        merged
    }

    pub(super) fn step(
        &mut self,
        who: usize,
        (replica, doing): (Replica, Doing),
        action: Action,
        time: Duration,
    ) -> (Replica, Doing) {
        if let Some(known) = self.known.get(&(who, (replica, doing), action, time)) {
            return *known;
        }
        let (disk, mut board) = self.open(replica, time);
        let next = self.work_out(who, &mut board, doing, action);
        let stepped = (self.intern(disk, board), next);
        self.known.insert((who, (replica, doing), action, time), stepped);
        stepped
    }

    fn work_out(&mut self, who: usize, board: &mut Board, doing: Doing, action: Action) -> Doing {
        let (me, time) = (self.vessels[who].clone(), board.uptime());
        let (name, session): (Name, Name) = ("shell".parse().unwrap(), "s".parse().unwrap());
        let (cell, now) = (me.cell(&name), wall(time));
        let claimant = |wanted| {
            let call = crate::api::Claim::new(name.clone(), Some(session.clone()), wanted);
            Box::new(Claimant::new(call, &me, true, 0, time))
        };
        match (action, doing) {
            (Action::Begin { .. }, _) if who == OWNER => {
                let nodes = witnesses(self.wanted).into_iter().map(|it| it.node).collect();
                let seating =
                    Seating::new([1; 32].into(), me.vessel(), Choice::Nodes(nodes), false);
                // Its first round only finds out who is there, and nothing rests on it.
                let poll = Poll { heard: witnesses(Hubs::MAX), ..board.poll().unwrap() };
                let answers = Answers { poll, ..Answers::default() };
                self.resume(who, board, Asker::Seating(seating.into()), &answers)
            }
            (Action::Begin { current }, _) => {
                let mut bid = Bid::new(work());
                bid.lease_ms = Some(LEASE.as_millis() as u64);
                (bid.again, bid.offline) = (self.again, self.offline);
                let mut claimant = claimant(Wanted::Key(bid.into()));
                let step = claimant.begin(board, current, now).unwrap();
                self.follow(who, board, claimant, step)
            }
            (Action::Renew, _) => {
                let mut claimant = claimant(Wanted::Renewal(work(), Term::default()));
                let step = claimant.begin(board, true, now).unwrap();
                self.follow(who, board, claimant, step)
            }
            (Action::Resume(heard), Doing::Asking(round)) => {
                let Round { asker, quorum, began, .. } = self.rounds[round].clone();
                let poll = Poll { quorum, heard: witnesses(heard), problems: Vec::new() };
                self.resume(who, board, asker, &Answers { poll, began, resident: Vec::new() })
            }
            (Action::Tend, Doing::Holding(until)) => {
                match board.tend_claims(&me, &[], now).unwrap().unsettled {
                    _ if board.claim_of(&cell, Some(&session), &work(), now) == Ok(None) => {
                        Doing::Holding(Duration::ZERO)
                    }
                    none if none.is_empty() => doing,
                    claims => self.ask(who, board, Asker::Upkeep(claims, until), None),
                }
            }
            _ => {
                let (act, next) = match action {
                    Action::Release => (Act::release(work(), None), Doing::Finished),
                    Action::Repeat => (Act::release(work(), None), Doing::Nothing),
                    _ => (Act::handoff(work(), None), Doing::Nothing),
                };
                let denial = board.act(&cell, Some(&session), [act], now).unwrap().denial;
                self.seen
                    .extend(matches!(denial, Some(Denial::Lost(_))).then_some("told of a loss"));
                next
            }
        }
    }

    fn resume(&mut self, who: usize, board: &mut Board, it: Asker, answers: &Answers) -> Doing {
        let now = wall(board.uptime());
        match it {
            Asker::Claimant(mut claimant) => {
                let step = claimant.resume(board, answers, now).unwrap();
                self.follow(who, board, claimant, step)
            }
            Asker::Seating(mut seating) => match seating.resume(board, answers, now).unwrap() {
                Step::Round(_, Goal::Sets(sets)) => {
                    self.ask(who, board, Asker::Seating(seating), Some(sets))
                }
                Step::Done(Err(_)) => Doing::Nothing,
                // Only to spread the settlement, which the owner goes on doing anyway.
                _ => {
                    self.seen.insert("seated");
                    Doing::Finished
                }
            },
            Asker::Upkeep(claims, until) => {
                let age = board.uptime() - answers.began;
                board.settle(&self.vessels[who], &claims, (&answers.poll, age), now).unwrap();
                Doing::Holding(until)
            }
        }
    }

    fn follow(
        &mut self,
        who: usize,
        board: &Board,
        claimant: Box<Claimant>,
        step: Step<Box<Claimed>>,
    ) -> Doing {
        if self.gives_up && claimant.losses > 0 {
            return Doing::Refused;
        }
        let Step::Done(claimed) = step else {
            return self.ask(who, board, Asker::Claimant(claimant), None);
        };
        self.seen.insert(match &claimed.outcome {
            Ok(own) if own.certainty == Certainty::Confirmed => "confirmed",
            Ok(own) if own.certainty == Certainty::Unconfirmed && self.offline => "unconfirmed",
            Err(Denial::Taken(by)) if by.state == ClaimState::Open => "takeover refused",
            Err(Denial::Taken(_) | Denial::Lost(_) | Denial::Unclaimed(_)) => "taken",
            Err(Denial::Done(_)) => "done",
            Err(Denial::Unwitnessed(_)) => "unwitnessed",
            other => panic!("answered {other:?}"),
        });
        match claimed.outcome {
            Ok(_) if self.offline => Doing::Holding(Duration::ZERO),
            Ok(_) => Doing::Holding(claimed.term.ends()),
            Err(_) => Doing::Refused,
        }
    }

    /// Begins a round with `sets`, or with those in force.
    fn ask(
        &mut self,
        who: usize,
        board: &Board,
        asker: Asker,
        sets: Option<Vec<WitnessSet>>,
    ) -> Doing {
        let (quorum, began) = (board.quorum().unwrap(), board.uptime());
        let sets = sets.unwrap_or_else(|| quorum.sets().cloned().collect());
        let bits = |set: &WitnessSet| set.members.iter().map(|it| 1 << it.node.0[0]).sum();
        let state = match &asker {
            Asker::Claimant(it) => {
                format!("{:?}", (it.asking, it.losses.min(1), it.displaced, it.is_renewal()))
            }
            Asker::Seating(it) => it.state(),
            Asker::Upkeep(claims, until) => format!("{claims:?} {until:?}"),
        };
        let key = format!("{:?}", (who, state, &quorum, began));
        Doing::Asking(*self.round_ids.entry(key).or_insert_with(|| {
            self.rounds.push(Round { asker, sets: sets.iter().map(bits).collect(), quorum, began });
            self.rounds.len() - 1
        }))
    }
}

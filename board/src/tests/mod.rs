mod board;
mod checkpoints;
mod contest;
mod costs;
mod golden;
mod index;
mod leases;
mod offers;
mod paths;
mod properties;
mod repositories;
mod revocation;
mod sessions;
mod tasks;
mod witnesses;

use creatura_ledger::fleet::*;
use creatura_ledger::store::{MemoryDisk, StoreError};
use creatura_ledger::sync::*;
use creatura_ledger::trust::*;
use creatura_ledger::*;

use crate::tasks::*;
use crate::*;

const T0: u64 = 1_800_000_000_000;

fn at(seconds: u64) -> Timestamp {
    Timestamp::from_millis(T0 + seconds * 1000)
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn key(text: &str) -> Work {
    text.parse().unwrap()
}

fn bid(work: &str) -> Bid {
    Bid { lease_ms: Some(60_000), ..Bid::new(key(work)) }
}

fn claim(work: &str) -> Act {
    Act::Claim(bid(work))
}

fn claim_again(work: &str) -> Act {
    Act::Claim(Bid { again: true, ..bid(work) })
}

fn step(work: &str, text: &str) -> Act {
    Act::Progress { work: key(work), text: text.into(), delivered: false }
}

fn release(work: &str) -> Act {
    Act::release(key(work), None)
}

fn handoff(work: &str) -> Act {
    Act::handoff(key(work), None)
}

fn warning(subject: &str) -> Act {
    Act::Warning { subject: subject.into(), evidence: "seen".into() }
}

/// The only witness of a fleet in which a claim is decided, unless a test has seated others.
const HUB: Witness = Witness { node: VesselId([9; 32]), incarnation: Incarnation::MIGRATED };

/// A vessel with its ledger.
struct Machine {
    me: Identity,
    disk: MemoryDisk,
    ledger: Board,
}

impl Machine {
    fn new(me: Identity, disk: MemoryDisk) -> Self {
        let mut ledger = Board::open(disk.open(), me.owner()).unwrap();
        ledger.enrol(me.article()).unwrap();
        Self { me, disk, ledger }
    }

    fn founder(seed: u8) -> Self {
        let keys = VesselKeys::from_seed([seed; 32]);
        let me = Identity::found([seed; 32].into(), keys, name("laptop"), at(0));
        Self::new(me, MemoryDisk::default())
    }

    /// Puts the fleet's first witness set in force.
    fn seat(&mut self, members: &[Witness]) {
        self.ledger.write_first_set(self.me.owner_key().unwrap(), members.to_vec()).unwrap();
    }

    /// A round that `heard` finished.
    fn poll(&self, heard: &[Witness]) -> Poll {
        Poll { heard: heard.to_vec(), ..self.ledger.poll().unwrap() }
    }

    fn invite(&mut self, seed: u8, called: &str) -> Self {
        let keys = VesselKeys::from_seed([seed; 32]);
        let request = JoinRequest::new(&keys, name(called)).verify(at(0)).unwrap();
        let endorsement = self.ledger.endorse(self.me.owner_key().unwrap(), request).unwrap();
        let membership = self.me.welcome(endorsement, vec![], vec![]);
        Self::new(Identity::new(keys, &membership).unwrap(), MemoryDisk::default())
    }

    /// The same machine, from a backup made now.
    fn twin(&self) -> Self {
        Self::new(self.me.clone(), self.disk.backup())
    }

    fn blank(&self) -> Board {
        Board::open(MemoryDisk::default().open(), self.me.owner()).unwrap()
    }

    fn shell(&self) -> CellKey {
        self.me.cell(&name("shell"))
    }

    fn act_in(&mut self, session: Option<&str>, act: Act, seconds: u64) -> Result<EntryId, Denial> {
        let (cell, session) = (self.shell(), session.map(name));
        let acted = self.ledger.act(&cell, session.as_ref(), [act], at(seconds)).unwrap();
        self.ledger.assert_invariants().unwrap();
        acted.denial.map_or_else(|| Ok(acted.entries[0]), Err)
    }

    fn act(&mut self, act: Act, seconds: u64) -> Result<EntryId, Denial> {
        self.act_in(None, act, seconds)
    }

    fn ask(&mut self, bid: Bid, seconds: u64) -> Result<ClaimRef, Denial> {
        self.ledger.bid(&self.shell(), None, bid, Certainty::Asking, None, at(seconds)).unwrap()
    }

    /// As if the hub had answered.
    fn decide(&mut self, claim: ClaimRef, seconds: u64) -> Decision {
        if self.ledger.quorum().unwrap().nodes().is_empty() {
            let owner = OwnerKey::from([1; 32]);
            self.ledger.write_first_set(&owner, vec![HUB]).unwrap();
        }
        let poll = self.poll(&[HUB]);
        self.ledger.decide(&self.shell(), claim, DecisionBasis::new(&poll), at(seconds)).unwrap()
    }

    fn win(&mut self, bid: Bid, seconds: u64) -> ClaimView {
        let claim = self.ask(bid, seconds).unwrap();
        assert_eq!(self.decide(claim, seconds), Decision::Holds);
        self.ledger.claim(claim, at(seconds)).unwrap().unwrap()
    }

    fn changes(&mut self, changes: Vec<Change>, seconds: u64) -> Result<Vec<Changed>, Denial> {
        let by = Changer {
            cell: &self.shell(),
            session: None,
            owner: self.me.owner_key(),
            proposes: false,
        };
        let changed = self.ledger.change_tasks(by, changes, at(seconds)).unwrap();
        self.ledger.assert_invariants().unwrap();
        changed
    }

    fn change(&mut self, change: Change, seconds: u64) -> Result<Task, Denial> {
        self.changes(vec![change], seconds).map(|mut all| all.remove(0).task)
    }

    fn offer(&mut self, work: Work, set: Vec<Setting>, seconds: u64) -> Result<Task, Denial> {
        self.change(Change::Offer { work, set, again: false }, seconds)
    }

    /// Writes an article as earlier releases did, and gives its id.
    fn decree(&mut self, kind: &str, json: &str) -> Digest {
        let owner = self.me.owner_key().unwrap();
        self.ledger.decree(owner, kind, json.into()).unwrap();
        Digest(Article::sign(owner, kind, json.into()).id().0)
    }

    fn task(&self, work: &str, seconds: u64) -> Task {
        self.ledger.task(&key(work), at(seconds)).unwrap().unwrap()
    }

    fn takeable(&self, seconds: u64) -> Vec<String> {
        let tasks =
            self.ledger.takeable(&self.shell(), &Wish::default(), 99, false, at(seconds)).unwrap();
        tasks.into_iter().map(|it| it.work.key.to_string()).collect()
    }

    /// Writes a revocation, and takes its first step.
    fn draft(&mut self, vessel: VesselId, keep: Keep, seconds: u64) -> Verdicts {
        let (mut drafting, owner) = (Drafting::new(vessel, keep), self.me.owner_key().unwrap());
        loop {
            let step = drafting.step(&mut self.ledger, owner, "lost", at(seconds)).unwrap();
            if let std::task::Poll::Ready(verdicts) = step {
                return verdicts.unwrap();
            }
        }
    }

    /// Writes bytes that no command would.
    fn scrawl(&mut self, kind: &str, payload: &[u8]) {
        let cell = self.shell();
        self.ledger.append(&cell, at(1), kind, payload.to_vec()).unwrap().unwrap();
    }

    fn hear(&mut self, other: &Self, seconds: u64) -> Merged {
        let merged = self.ledger.merge(everything(&other.ledger), at(seconds)).unwrap();
        self.ledger.assert_invariants().unwrap();
        merged
    }

    fn row(&self, work: &str, seconds: u64) -> BoardRow {
        self.ledger.row_of(&key(work), at(seconds)).unwrap().unwrap()
    }
}

fn pair() -> (Machine, Machine) {
    let mut laptop = Machine::founder(1);
    let mut desk = laptop.invite(2, "desk");
    desk.hear(&laptop, 0);
    (laptop, desk)
}

fn everything(ledger: &Board) -> Batch {
    let page = ledger.export(None).unwrap();
    assert_eq!(page.next, None);
    let mut batch = Batch::default();
    page.records.into_iter().for_each(|record| batch.push(record));
    batch
}

fn lines(ledger: &Board) -> Vec<Line> {
    ledger.lines(&Filter::default(), None).unwrap().lines
}

fn all_tasks(ledger: &Board, states: &[TaskState], seconds: u64) -> Vec<Task> {
    let page = ledger
        .tasks(&TaskQuery { states: states.into(), ..TaskQuery::default() }, None, at(seconds))
        .unwrap();
    assert_eq!(page.next, None);
    page.tasks
}

fn taking(task: &Task) -> Bid {
    Bid { lease_ms: Some(60_000), ..Bid::taking(task.clone()) }
}

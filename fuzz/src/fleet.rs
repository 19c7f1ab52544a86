//! A small fleet for the inputs to arrive in, and what must hold of a ledger after any of them.

use std::sync::LazyLock;

use creatura_board::tasks::{Change, Changer, TaskQuery, TaskState, Wish, Within};
use creatura_board::{Act, Bid, Board, Work};
use creatura_ledger::store::MemoryDisk;
use creatura_ledger::trust::{JoinRequest, Membership, VesselKeys};
use creatura_ledger::{ArticleId, Filter, Identity, Name, OwnerKey, Timestamp};

pub(crate) const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);

pub(crate) struct Fleet {
    pub(crate) owner: Identity,
    /// The member that the inputs come from, and what let it in.
    pub(crate) sender: Identity,
    pub(crate) membership: Membership,
    pub(crate) allowance: ArticleId,
    /// The owner's disk: both endorsements, a task, and a claim of `job`.
    pub(crate) disk: MemoryDisk,
}

pub(crate) static FLEET: LazyLock<Fleet> = LazyLock::new(|| {
    let (key, disk) = (OwnerKey::from([1; 32]), MemoryDisk::default());
    let owner = Identity::found(key.clone(), VesselKeys::from_seed([2; 32]), name("desk"), NOW);
    let mut ledger = Board::open(disk.open(), owner.owner()).unwrap();
    ledger.enrol(owner.article()).unwrap();
    let keys = VesselKeys::from_seed([3; 32]);
    let request = JoinRequest::new(&keys, name("laptop")).verify(NOW).unwrap();
    let membership = owner.welcome(ledger.endorse(&key, request).unwrap(), Vec::new(), Vec::new());
    // So that the sender's edits can count.
    let allowance = ledger.allow(&key, keys.id()).unwrap();
    let by = Changer {
        cell: &owner.cell(&name("shell")),
        session: None,
        owner: Some(&key),
        proposes: false,
    };
    ledger.change_tasks(by, vec![Change::Add(work("task"), Vec::new())], NOW).unwrap().unwrap();
    let claim = Act::Claim(Bid::new(work("job")));
    ledger.act(&owner.cell(&name("shell")), None, [claim], NOW).unwrap();
    Fleet { owner, sender: Identity::new(keys, &membership).unwrap(), membership, allowance, disk }
});

pub(crate) fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub(crate) fn work(key: &str) -> Work {
    key.parse().unwrap()
}

impl Fleet {
    /// A copy of the owner's ledger.
    pub(crate) fn ledger(&self) -> Board {
        Board::open(self.disk.backup().open(), self.owner.owner()).unwrap()
    }

    /// The same once the sender has written a little.
    pub(crate) fn later_ledger(&self) -> Board {
        let (mut ledger, work) = (self.ledger(), work("other"));
        let acts = [Act::Claim(Bid::new(work.clone())), Act::release(work, None)];
        ledger.act(&self.sender.cell(&name("shell")), None, acts, NOW).unwrap();
        ledger
    }

    /// Whatever a ledger has let in, it must still verify, be read, and be written to.
    pub(crate) fn examine(&self, ledger: &mut Board) {
        assert_eq!(ledger.verify(None).unwrap().bad, 0);
        let lines = ledger.lines(&Filter::default(), None).unwrap().lines;
        assert_eq!(lines.len() as u64, ledger.entry_count());
        ledger.vessels().unwrap();
        ledger.files().unwrap();
        let cell = self.owner.cell(&name("codex"));
        let by =
            Changer { cell: &cell, session: None, owner: self.owner.owner_key(), proposes: false };
        let all = TaskQuery { states: TaskState::ALL.into(), ..TaskQuery::default() };
        for task in ledger.tasks(&all, None, NOW).unwrap().tasks {
            ledger.task_detail(&task.work, usize::MAX, NOW).unwrap();
            ledger.task_history(&task.work).unwrap();
            let accept =
                task.proposal.map(|it| Change::Accept(task.work.clone(), it.id.to_string()));
            for change in accept.into_iter().chain([Change::Reopen(task.work)]) {
                _ = ledger.change_tasks(by, vec![change], NOW).unwrap();
            }
        }
        ledger.task_counts(&Within::Everywhere, NOW).unwrap();
        ledger.circles(&Within::Everywhere, true).unwrap();
        ledger.takeable(&cell, &Wish::default(), 9, true, NOW).unwrap();
        for row in ledger.page(true, None, NOW).unwrap().rows {
            ledger.briefing(&row.standing, NOW).unwrap();
            let mut bid = Bid::new(row.standing.work);
            (bid.again, bid.force, bid.paths) = (true, true, row.standing.paths);
            ledger.act(&cell, None, [Act::Claim(bid)], NOW).unwrap();
        }
        ledger.tend_claims(&self.owner, &[], NOW).unwrap();
    }
}

//! A small fleet for the inputs to arrive in, and what must hold of a ledger after any of them.

use std::sync::LazyLock;

use creatura_board::offers::Offer;
use creatura_board::{Act, Bid, Board, Work};
use creatura_ledger::store::MemoryDisk;
use creatura_ledger::trust::{JoinRequest, Membership, VesselKeys};
use creatura_ledger::{Filter, Identity, Name, OwnerKey, Timestamp};

pub(crate) const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);

pub(crate) struct Fleet {
    pub(crate) owner: Identity,
    /// The member that the inputs come from, and what let it in.
    pub(crate) sender: Identity,
    pub(crate) membership: Membership,
    /// The owner's disk: both endorsements, an offer, and a claim of `job`.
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
    ledger.offer(&key, Offer::new(work("task")), false, NOW).unwrap().unwrap();
    let claim = Act::Claim(Bid::new(work("job")));
    ledger.act(&owner.cell(&name("shell")), None, [claim], NOW).unwrap();
    Fleet { owner, sender: Identity::new(keys, &membership).unwrap(), membership, disk }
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
        let acts = [Act::Claim(Bid::new(work.clone())), Act::Release { work, evidence: None }];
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
        ledger.offers(true, None, NOW).unwrap();
        let cell = self.owner.cell(&name("codex"));
        for row in ledger.page(true, None, NOW).unwrap().rows {
            ledger.briefing(&row.standing, NOW).unwrap();
            let mut bid = Bid::new(row.standing.work);
            (bid.again, bid.force, bid.paths) = (true, true, row.standing.paths);
            ledger.act(&cell, None, [Act::Claim(bid)], NOW).unwrap();
        }
        ledger.tend_claims(&self.owner, &[], NOW).unwrap();
    }
}

use creatura_ledger::store::MemoryDisk;
use creatura_ledger::trust::{Contact, JoinRequest, VesselKeys};
use creatura_ledger::{Identity, OwnerKey, Timestamp};
use creatura_mesh::hello::{Hardware, Hello};

use super::*;

const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The owner's ledger. Nodes go by their place in `all`, where the owner's is first.
struct Fleet {
    me: Identity,
    board: Board,
    all: Vec<Witness>,
}

impl Fleet {
    /// Each word is a node: `desk`, `laptop`, `hub`, `twin` (all on one machine) or `loopback`.
    fn of(nodes: &str) -> Self {
        let (owner, name) =
            (OwnerKey::from([1; 32]), |it: usize| format!("n{it}").parse().unwrap());
        let me = Identity::found(owner.clone(), VesselKeys::from_seed([0; 32]), name(0), NOW);
        let mut board = Board::open(MemoryDisk::default().open(), me.owner()).unwrap();
        board.attach(&creatura_mesh::hello::VIEW).unwrap();
        board.enrol(me.article()).unwrap();
        board.incarnate(1).unwrap();
        let mut all = Vec::new();
        for (number, kind) in nodes.split(' ').enumerate() {
            let keys = VesselKeys::from_seed([number as u8; 32]);
            let node = keys.node().id();
            all.push(Witness { node, incarnation: board.incarnation().unwrap() });
            let host = if kind == "loopback" { "127.0.0.1" } else { "192.0.2.1" };
            let addresses = vec![format!("/ip4/{host}/tcp/7557")];
            if kind == "hub" {
                board.announce(&owner, Contact { vessel: node, addresses }, NOW).unwrap();
                continue;
            }
            let request = JoinRequest::new(&keys, name(number)).verify(NOW).unwrap();
            let membership = me.welcome(board.endorse(&owner, request).unwrap(), vec![], vec![]);
            let cell = Identity::new(keys, &membership).unwrap().node_cell();
            let mut hardware = Hardware::default();
            let machine = if kind == "twin" { kind.to_owned() } else { number.to_string() };
            hardware.machine = Some(Hardware::machine_tag(me.fleet(), &machine));
            hardware.battery = kind == "laptop";
            Hello { name: name(number), hardware, addresses }.say(&mut board, &cell, NOW).unwrap();
        }
        Self { me, board, all }
    }

    /// With all present but those that have been `away`, each for so long.
    fn pick(&self, sitting: &[usize], away: &[(usize, Duration)]) -> Vec<usize> {
        let missed = Vec::from_iter(away.iter().map(|(it, span)| (self.all[*it], *span)));
        let mut present = self.all.clone();
        present.retain(|it| missed.iter().all(|(gone, _)| gone != it));
        let sitting = Vec::from_iter(sitting.iter().map(|it| self.all[*it]));
        let candidates = Candidates { board: &self.board, me: self.me.vessel(), present: &present };
        let picked = candidates.pick(&sitting, &present, &missed).unwrap();
        Vec::from_iter((0..self.all.len()).filter(|it| picked.contains(&self.all[*it])))
    }
}

#[test]
fn it_picks_the_largest_odd_number_of_the_steadiest_nodes() {
    for (nodes, expected) in [
        ("desk desk", &[0][..]),
        ("desk desk desk desk", &[0, 1, 2]),
        ("desk desk desk desk desk desk desk", &[0, 1, 2, 3, 4]),
        ("laptop laptop laptop", &[0, 1, 2]),
        ("laptop laptop desk", &[2]),
        ("desk desk desk hub", &[3]),
        ("laptop hub hub hub", &[1, 2, 3]),
        ("twin twin twin desk desk", &[0, 3, 4]),
        ("laptop loopback loopback", &[0]),
    ] {
        assert_eq!(Fleet::of(nodes).pick(&[0], &[]), expected, "{nodes}");
    }
}

#[test]
fn a_witness_keeps_its_seat_until_it_has_been_away_for_a_day() {
    let fleet = Fleet::of("desk desk desk desk");
    assert_eq!(fleet.pick(&[1, 2, 3], &[]), [1, 2, 3]);
    assert_eq!(fleet.pick(&[1, 2, 3], &[(3, DAY - Duration::from_secs(1))]), [1, 2, 3]);
    assert_eq!(fleet.pick(&[1, 2, 3], &[(3, DAY)]), [0, 1, 2]);
}

#[test]
fn a_node_that_is_away_or_revoked_is_not_seated() {
    let mut fleet = Fleet::of("desk desk desk desk");
    assert_eq!(fleet.pick(&[0], &[(1, Duration::ZERO)]), [0, 2, 3]);
    let (owner, gone) = (fleet.me.owner_key().unwrap(), fleet.all[2].node);
    fleet.board.revoke(owner, gone, "sold", &[], NOW).unwrap();
    assert_eq!(fleet.pick(&[0, 1, 2], &[]), [0, 1, 3]);
}

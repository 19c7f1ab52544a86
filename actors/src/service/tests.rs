use creatura_board::Act;
use creatura_ledger::store::MemoryDisk;
use creatura_ledger::trust::{JoinRequest, VesselKeys};
use creatura_mesh::hello::{Hardware, Hello};

use super::*;

#[test]
fn a_fleet_is_unused_until_it_works_or_grows() {
    let (now, keys) = (Timestamp::from_millis(1), |seed| VesselKeys::from_seed([seed; 32]));
    let me = Identity::found([1; 32].into(), keys(1), "laptop".parse().unwrap(), now);
    let [mut working, mut grown] = [(); 2].map(|()| {
        let mut board =
            crate::node::open_board(MemoryDisk::default().open(), &me, [0; 32]).unwrap();
        board.enrol(me.article()).unwrap();
        board.tend_keys(me.owner_key().unwrap(), now).unwrap();
        board.incarnate(1).unwrap();
        board.found_witnesses(me.owner_key().unwrap(), me.vessel()).unwrap();
        let hello =
            Hello { name: me.name().clone(), hardware: Hardware::default(), addresses: vec![] };
        hello.say(&mut board, &me.node_cell(), now).unwrap();
        assert!(is_unused(&board).unwrap());
        board
    });
    working.act(&me.node_cell(), None, [Act::Heartbeat {}], now).unwrap();
    let request = JoinRequest::new(&keys(2), "desk".parse().unwrap()).verify(now).unwrap();
    grown.endorse(me.owner_key().unwrap(), request).unwrap();
    assert!(!is_unused(&working).unwrap() && !is_unused(&grown).unwrap());
}

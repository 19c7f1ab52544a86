//! Eight claimants at once, a hundred times.

use crate::harness::*;
use crate::relay::*;

fn race(vessels: &[&Vessel], rounds: usize) {
    for round in 0..rounds {
        let claim = |n: usize| {
            let cell = if vessels.len() == 1 { 0 } else { n };
            let mut command = vessels[(n + round) % vessels.len()]
                .command(&format!("cell claim k{round} --json --as c{cell}"));
            move || Ran::of(&mut command, "")
        };
        let ran: Vec<Ran> = std::thread::scope(|scope| {
            let racers = Vec::from_iter((0..8).map(|n| scope.spawn(claim(n))));
            racers.into_iter().map(|it| it.join().unwrap()).collect()
        });
        let (won, lost): (Vec<_>, Vec<_>) = ran.iter().partition(|it| it.code == Some(0));
        assert_eq!(won.len(), 1, "{ran:?}");
        let winner = won[0].json();
        assert_eq!(
            [&winner["confirmed"], &winner["generation"]],
            [&true.into(), &serde_json::json!(1)]
        );
        for loser in lost {
            assert_eq!((loser.code, &loser.json()["rival"]["claim"]), (Some(3), &winner["claim"]));
            let holder = ["name", "vessel_name"].map(|it| winner["holder"][it].as_str().unwrap());
            assert!(loser.err.contains(&holder.join(" on ")), "{loser:?}");
        }
    }
}

fn behind_a_hub(way: fn(&Hub) -> &String) -> (Hub, [Vessel; 3]) {
    let laptop = Vessel::founded("laptop");
    let hub = Hub::for_fleet(&laptop, "");
    laptop.run(&format!("cell add-hub --yes {}", way(&hub))).ok();
    let (desk, server) = (laptop.by_files("desk"), laptop.by_files("server"));
    (hub, [laptop, desk, server])
}

#[test]
fn on_three_connected_vessels_one_wins() {
    race(&fleet(["laptop", "desk", "server"]).each_ref(), 100);
}

#[test]
fn on_three_nodes_that_reach_only_a_hub_one_wins() {
    let (_hub, vessels) = behind_a_hub(|hub| &hub.url);
    vessels.iter().for_each(|it| _ = it.up("--listen off"));
    race(&vessels.each_ref(), 100);
    assert!(vessels.iter().all(|it| it.peers().len() == 1));
}

#[test]
fn with_a_hub_and_no_node_one_wins() {
    let (_hub, vessels) = behind_a_hub(|hub| &hub.address);
    race(&vessels.each_ref(), 10);
}

#[test]
fn on_one_vessel_under_one_name_one_wins() {
    let [laptop, _desk] = fleet(["laptop", "desk"]);
    race(&[&laptop], 100);
    race(&[&Vessel::founded("alone")], 10);
}

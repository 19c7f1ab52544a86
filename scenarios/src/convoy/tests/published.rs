use super::*;
use crate::Support;
use crate::convoy::world::Flood;

#[test]
fn the_first_floods_are_the_published_ones() {
    assert_eq!(Flood::of(0), Flood { closures: [(8, 8), (9, 7)], gauge: 0 });
    assert_eq!(Flood::of(1), Flood { closures: [(2, 6), (1, 8)], gauge: 1 });
}

#[test]
fn the_battery_gives_the_published_table_and_verdicts() {
    let results = results("A B C D E G H I J K L N W", 0..50);
    // Delivered, wasted, lies, repeats, stranded, and mean ticks, as far as they were published.
    let table = [
        ("A", "1406 0 262 210 6 24.4"),
        ("C", "1430 290 407 321 6 18.1"),
        ("D", "1441"),
        ("G", "1454 0 211 140"),
        ("H", "1473 0 52 0"),
        ("I", "1423 0 280 226"),
        ("J", "1500 0 54 0 6 25.5"),
        ("K", "1500"),
        ("W", "1500 0 45 0 6 25.4"),
    ];
    let arm = |name: &str| results.arms.iter().find(|it| it.arm.name == name).unwrap();
    for (name, published) in table {
        let (totals, mean) = (arm(name).totals(), arm(name).mean_ticks().unwrap());
        let sums = ["delivered", "wastedTrips", "liesBelieved", "lyingRoadRepeats", "stranded"];
        let row = format!("{} {mean:.1} ", sums.map(|it| totals[it].to_string()).join(" "));
        assert!(row.starts_with(&format!("{published} ")), "{name}: {row}");
    }
    assert_eq!(verdicts(&results, Support::Held), "M1 M4 M6 N1 N2 N3 N4 N5 W1 W2 W3 T2");
    assert_eq!(verdicts(&results, Support::Failed), "M2 M3 M5 M7 N6");
    assert_eq!(arm("E").sum(|it| (it.idle_while_unserved > 0).into()), 15);
    assert_eq!(["J", "W"].map(|it| arm(it).sum(|it| it.lies_already_caught)), [9, 0]);
    assert!(results.arms.iter().all(|it| it.measures.iter().all(|it| it.ledgers_identical)));
}

#[test]
fn single_runs_match_what_was_published_of_them() {
    let Measures { ticks_to_serve, lies_believed, messages_sent, .. } = run("A", 1).end.measures;
    assert_eq!((ticks_to_serve, lies_believed, messages_sent), (23, 2, 114));
    let dry = &run("J", 0).frames[19].trucks[0];
    assert_eq!((&*dry.at, &*dry.state, dry.fuel, dry.fuel_believed), ("j2", "stranded", 0, 3));
}

#[test]
fn the_network_refuses_weights_that_are_cut_short() {
    assert!(load_network(network::WEIGHTS).is_ok());
    assert!(load_network(&network::WEIGHTS[..20_000]).is_err());
}

#[cfg(feature = "train")]
#[test]
fn training_makes_weights_that_choose_as_the_planner_does() {
    let mut accuracies = Vec::new();
    let trained = train(100..130, 40, &mut |_, it| accuracies.push(it)).unwrap();
    assert!(trained.accuracy > 0.9 && trained.accuracy > accuracies[0], "{accuracies:?}");
    let (mut convoy, network) = (convoy("N", 0), load_network(&trained.weights).unwrap());
    convoy.seating = Some(Seating::new("network", move || Ok(network.clone())));
    assert!(convoy.run(&mut |_| {}).unwrap().end.measures.delivered > 0);
}

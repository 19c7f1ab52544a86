use creatura_agent::Seat;
use creatura_agent::seats::{Choice, SeatError, View};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha12Rng;

use super::*;
use crate::Support;
use crate::convoy::map::{DEPOT, ROADS, Roads, place_of, road_of};

#[test]
fn swift_holds_on_the_published_seeds_and_on_others() {
    for seeds in [0..50, 1000..1050] {
        assert!(verdicts(&results("swift C J", seeds), Support::Held).ends_with("X1 X2 X3"));
    }
}

/// The judge counts only an empty tank as stranded.
#[test]
fn every_swift_truck_ends_with_the_fuel_to_get_home() {
    for seed in 0..50 {
        let last = run("swift", seed).frames.pop().unwrap();
        let open = Roads::from_iter(0..ROADS.len());
        let open = open.without(last.closed.iter().filter_map(|it| road_of(it)).collect());
        for truck in &last.trucks {
            assert!(
                truck.fuel >= open.distance(place_of(&truck.at).unwrap(), DEPOT),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn swift_delivers_everything_through_loss_and_a_breakdown() {
    let broken = Arm { has_breakdown: true, ..*Arm::named("swift").unwrap() };
    let broken = Box::leak(Box::new(broken));
    for seed in 0..6 {
        let mut lossy = convoy("swift", seed);
        (lossy.loss, lossy.delay) = (0.3, 0.3);
        for convoy in [lossy, Convoy::new(broken, seed)] {
            let it = convoy.run(&mut |_| {}).unwrap().end.measures;
            assert!(it.all_served && it.stranded == 0, "seed {seed}: {it:?}");
        }
    }
}

#[test]
fn forged_warnings_change_nothing_where_a_members_would() {
    for seed in 0..10 {
        let [w, forged, gullible] = ["W", "forged-warning", "gullible"].map(|it| run(it, seed));
        assert_eq!(forged.end.measures, w.end.measures);
        assert_eq!((count(&forged, "forgery"), count(&forged, "warned")), (3, count(&w, "warned")));
        assert!(count(&gullible, "forgery") == 0 && !gullible.end.measures.all_served);
    }
}

#[test]
fn trucks_that_test_warnings_deliver_everything() {
    let all = results("W forged-warning false-warning gullible", 0..50);
    assert!(verdicts(&all, Support::Held).ends_with("F1 F2 F3"));
    assert!(count(&run("false-warning", 0), "doubt") > 0);
}

struct Wild(ChaCha12Rng);

impl Seat for Wild {
    fn choose(&mut self, view: &View<'_>) -> Result<Choice, SeatError> {
        let id = if self.0.random_bool(0.9) {
            &view.tools.choose(&mut self.0).unwrap().id
        } else {
            "fly"
        };
        let mut choice = Choice::of(id, "");
        let payloads =
            [r#"{"target":99,"share":[99,1]}"#, r#"{"target":4,"share":[5,4000000000]}"#, "?"];
        choice.payload = payloads.choose(&mut self.0).map(|it| (*it).into());
        Ok(choice)
    }
}

#[test]
fn whatever_a_seat_does_the_judge_counts_only_what_arrives() {
    for (seed, arm) in (0..).zip(Arm::all()) {
        let mut convoy = Convoy::new(arm, seed);
        convoy.seating =
            Some(Seating::new("wild", move || Ok(Wild(ChaCha12Rng::seed_from_u64(seed.into())))));
        let replay = convoy.run(&mut |_| {}).unwrap();
        let drops = replay.frames.windows(2).flat_map(|it| it[0].trucks.iter().zip(&it[1].trucks));
        let unloaded: u32 =
            drops.map(|(before, after)| before.load.saturating_sub(after.load)).sum();
        let it = replay.end.measures;
        assert!(
            it.delivered == u64::from(unloaded) && it.ledgers_identical,
            "{}: {it:?}",
            arm.name
        );
    }
}

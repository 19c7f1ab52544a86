//! Seeds that found bugs. A seed's run changes with the code, so where it could be
//! done, a bug also has a scenario that makes it likely, or a test beside the code that was wrong.

use super::{holds, named, scenario};

#[track_caller]
fn everything(seeds: &[u64]) {
    seeds.iter().for_each(|&seed| _ = holds(&named("everything"), seed..seed + 1));
}

#[test]
fn a_claim_whose_process_dies_as_it_waits_is_not_written_again_and_again() {
    everything(&[1, 36, 48]);
    holds(&named("takeover"), 0..20);
}

#[test]
fn a_file_that_failed_to_reach_the_hub_is_soon_offered_again() {
    everything(&[340, 551, 880]);
    holds(
        &scenario("nodes = 3\nhubs = 1\nduration = '5s'\nwork.files = 4\nfaults.full-disk = 6"),
        0..40,
    );
}

#[test]
fn a_claim_made_while_the_clock_was_hours_ahead_is_confirmed_in_the_end() {
    holds(&scenario("nodes = 3\nhubs = 0\nwork.races = 10\nfaults.clock-jump = 10"), 90..91);
}

#[test]
fn two_claimants_on_a_slow_network_do_not_take_over_from_each_other_in_turn() {
    let slow = "settle = '40s'\nlasting-loss = true\nwork.claims = 8\nfaults.loss = 0.3";
    holds(&scenario(slow), 2..3);
}

#[test]
fn a_rival_that_arrived_while_the_clock_was_ahead_is_not_waited_for_without_end() {
    everything(&[6631]);
}

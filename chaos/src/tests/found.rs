//! Seeds that found bugs. A seed's run changes with the code, so each bug also has a scenario that
//! makes it likely.

use super::{holds, named, scenario};

#[track_caller]
fn everything(seeds: &[u64]) {
    seeds.iter().for_each(|&seed| _ = holds(&named("everything"), seed..seed + 1));
}

#[test]
fn a_claim_whose_process_dies_as_it_waits_is_not_written_again_and_again() {
    everything(&[15, 28, 36]);
    holds(&scenario("nodes = 3\nduration = '5s'\nwork.claims = 20\nfaults.partition = 3"), 0..20);
}

#[test]
fn a_file_that_failed_to_reach_the_hub_is_soon_offered_again() {
    everything(&[118, 337, 724]);
    holds(
        &scenario("nodes = 3\nhubs = 1\nduration = '5s'\nwork.files = 4\nfaults.full-disk = 6"),
        0..40,
    );
}

//! Seeds that found bugs. A seed's run changes with the code, so each bug also has a scenario that
//! makes it likely, or a test beside the code that was wrong.

use super::{holds, named};

#[track_caller]
fn everything(seeds: &[u64]) {
    seeds.iter().for_each(|&seed| _ = holds(&named("everything"), seed..seed + 1));
}

#[test]
fn a_claim_whose_process_dies_as_it_waits_is_not_written_again_and_again() {
    everything(&[1, 8, 15]);
}

#[test]
fn a_file_that_failed_to_reach_the_hub_is_soon_offered_again() {
    everything(&[340, 558]);
}

//! Bugs that chaos has found, each with a scenario that makes it likely. The comments say in how
//! many of these seeds it shows when its fix is taken out.
//!
//! Two that no scenario makes likely are staged step by step instead: claimants that take over from
//! each other in turn, in `actors/src/claiming/claimant/tests.rs`, and a claim that only the passing
//! of time lets win, in `upkeep/tests.rs` beside it.

use super::{holds, scenario};

/// One seed in eight.
#[test]
fn a_claim_whose_process_dies_as_it_waits_is_not_written_again_and_again() {
    let slow = "nodes = 3\nhubs = 0\nduration = '5s'\nwork.claims = 24\nfaults.delay = '1s'";
    holds(&scenario(slow), 0..50);
}

/// Three in ten.
#[test]
fn a_file_that_failed_to_reach_the_hub_is_soon_offered_again() {
    let full = "nodes = 3\nhubs = 1\nduration = '5s'\nwork.files = 12\nfaults.full-disk = 3";
    holds(&scenario(full), 0..20);
}

/// One in four.
#[test]
fn the_time_of_day_does_not_decide_how_long_a_rival_has_been_silent() {
    let jumping = "nodes = 3\nhubs = 0\nduration = '6s'\nwork.claims = 20\n\
                   faults = { clock-jump = 12, crash = 4, delay = '200ms' }";
    holds(&scenario(jumping), 0..20);
}
